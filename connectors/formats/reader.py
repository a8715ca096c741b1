"""Chooses the format from the first lines, then turns every chunk of lines into a batch."""

import logging
import time
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, Protocol

from stream_ocsvm import InputError, SettingsError

from . import line_formats
from .batch import Batch
from .cells import SPACES
from .objects import ObjectReader, has_indented_object, looks_like_json
from .settings import Format, InputSettings
from .source import MAX_LINE, PAUSE, Source, damage
from .table import TableReader
from .table_shape import TableShape, detect
from .telemetry.documents import Documents, has_own_keys
from .telemetry.selection import Selection

if TYPE_CHECKING:
    from stream_ocsvm import Monitor

log = logging.getLogger(__name__)

SAMPLE_LINES = 100


class FormatReader(Protocol):
    def read(self, lines: list[str], is_last: bool) -> Iterator[Batch]:
        """Yield at least one batch."""


class DetectingReader:
    """`lines_before` is added to every line's number. With `may_grow`, a header with no rows is no error."""

    def __init__(
        self,
        source: Source,
        settings: InputSettings,
        monitor: "Monitor",
        lines_before: int = 0,
        may_grow: bool = False,
        label: str | None = None,
    ) -> None:
        self._source, self._settings, self._watching = source, settings, monitor.settings
        self._learned = monitor.fields
        named = (*monitor.fields, *monitor.settings.fields, *monitor.settings.ignore, monitor.settings.key or "")
        self._expects_table = bool(settings.delimiter) or any(name.startswith("column_") for name in named)
        self._selection = Selection(settings.series)
        self._documents = Documents(self._selection, keeps_telegraf_plain=has_own_keys(monitor))
        self._may_grow, self._label = may_grow, label
        self._to_skip = settings.skip_lines
        self._before_head = lines_before
        self._head: list[str] = []  # lines that wait for the format to be chosen
        self._examined, self._due = 0, 0.0
        self._format: FormatReader | None = None

    @property
    def is_table(self) -> bool:
        """Whether the first record already has every field there will be."""
        return isinstance(self._format, TableReader)

    def batches(self, chunks: Iterable[list[str]]) -> Iterator[Batch]:
        """Yield a batch for every chunk, even an empty one, so that the caller has its turn during a pause."""
        for lines in chunks:
            yield from self._read(lines, is_last=False)
            if not lines and self._selection.has_refused_all:
                self._selection.warn_of_unmatched()
        if self._source.has_ended or not self._source.path:  # what is held back from a file can be read next time
            yield from self._read([], is_last=True)
            self._selection.warn_of_unmatched()
            if self._source.has_ended and self._selection.has_refused_all:
                raise SettingsError(self._selection.refusal(self._source.name))

    def _read(self, lines: list[str], is_last: bool) -> Iterator[Batch]:
        if self._format is not None:
            return self._format.read(lines, is_last)
        if not self._head:
            self._due = time.monotonic() + PAUSE
        self._add_to_head(lines)
        # A steady trickle never pauses, and its first alert should not wait for a whole sample.
        self._format = self._choose(is_due=not lines or time.monotonic() >= self._due, is_last=is_last)
        if self._format is None:
            return iter([Batch()])
        head, self._head = self._head, []
        return self._format.read(head, is_last)

    def _add_to_head(self, lines: list[str]) -> None:
        start = min(self._to_skip, len(lines))
        self._to_skip -= start
        while not self._head and start < len(lines) and not lines[start].strip():
            start += 1
        self._before_head += start
        self._head += lines[start:]

    def _sample(self) -> list[str]:
        sample, length = [], 0
        for line in self._head[:SAMPLE_LINES]:
            sample.append(line)
            if (length := length + len(line)) > MAX_LINE:
                break
        return sample

    def _line_format(self, sample: list[str]) -> Format | None:
        named = self._settings.format
        if named == "auto":
            return None if self._expects_table else line_formats.detect(sample)
        return named if named in line_formats.TITLES and not self._is_json(sample) else None

    def _is_json(self, sample: list[str]) -> bool:
        settings = self._settings
        if settings.format == "prometheus":  # its queries are answered in JSON
            return looks_like_json(sample[0]) and not line_formats.detect(sample)
        if settings.format != "auto" or settings.delimiter:
            return settings.format in ("json", "otlp")
        if has_indented_object(sample):
            return True
        # One odd line does not make a table JSON, and a program's greeting does not make JSON a table.
        objects = sum(map(looks_like_json, sample))
        return objects > 0 and (looks_like_json(sample[0]) or objects * 2 > len(sample) or not self._detect(sample))

    def _detect(self, sample: list[str]) -> TableShape | None:
        needs_numbers = not (self._watching.window or self._watching.categories)
        shape = detect(sample, self._before_head + 1, self._settings, needs_numbers)
        is_in_json = shape is not None and any(map(looks_like_json, sample)) and not shape.is_convincing
        return None if is_in_json else shape

    def _choose(self, is_due: bool, is_last: bool) -> FormatReader | None:
        sample = self._sample()
        if sample and (name := self._line_format(sample)):
            log.info("Reading %s.", line_formats.TITLES[name])
            return line_formats.reader(name, self._selection, self._before_head, bool(self._watching.window))
        if sample and self._is_json(sample):
            return ObjectReader(self._documents, self._before_head, only_otlp=self._settings.format == "otlp")
        is_final = is_last or len(sample) < len(self._head)
        if not sample or not (is_final or (is_due and len(sample) > self._examined)):
            return None
        self._examined = len(sample)
        shape = self._detect(sample)
        may_come_later = is_last and (not self._source.has_ended or (self._may_grow and len(sample) == 1))
        if shape is None and is_final and not may_come_later:
            raise self._no_numbers(sample)
        if shape is None:
            return None
        wants_names = self._settings.header is None and not self._expects_table
        is_doubtful = shape.misfit and (wants_names or shape.dialect.delimiter != SPACES)
        if not is_final and (is_doubtful or not shape.is_convincing):
            return None
        del self._head[: shape.first_line - self._before_head - 1]
        return TableReader(shape, self._settings.decimal, self._watching, self._learned, self._label, wants_names)

    def _no_numbers(self, sample: list[str]) -> InputError:
        for number, line in enumerate(sample, self._before_head + 1):
            if cause := damage(line):
                return InputError(f"No usable record in {self._source.name}. Line {number}: {cause}.")
        return InputError(
            f"No usable record in {self._source.name}: there is no JSON object and no row of numbers in lines "
            f"{self._before_head + 1} to {self._before_head + len(sample)}, which start with {sample[0]!r:.60}. "
            "If the data comes later use --skip-lines; otherwise see --format and --delimiter."
        )
