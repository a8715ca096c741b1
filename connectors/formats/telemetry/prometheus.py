"""Reads the text format of Prometheus and OpenMetrics."""

import re
from collections.abc import Iterator
from functools import lru_cache

from stream_ocsvm import InputError

from ..batch import Batch
from ..source import damage
from .families import Families, Series, Time
from .selection import Selection

LONGEST_SERIES = 8192  # characters; the parser's time grows with the square of the number of labels
REMEMBERED_SERIES = 1 << 15

_TYPE = re.compile(
    r'#\s*TYPE\s+("[^"]+"|\S+)\s+(counter|gauge|histogram|summary|untyped|unknown|info|stateset|gaugehistogram)'
)
_NUMBER = r"[-+]?(?:[\d.]++(?:e[-+]?\d++)?|inf(?:inity)?|nan)"
_SAMPLE = re.compile(
    rf"""(?P<series> [a-z_:][\w:]*+ (?!\s*\{{) | [\w:]*+ \s*+ \{{ (?: [^"}}]++ | "(?:[^"\\]++|\\.)*+" )*+ \}} )
    \s*+ (?P<value>{_NUMBER}) (?: \s++ (?P<time>{_NUMBER}) )? (?P<exemplar> \s++\#.* )?""",
    re.VERBOSE | re.IGNORECASE | re.ASCII,
)
_NOT_A_SAMPLE = 'it is not a Prometheus sample; write it as name{label="text"} 1.5'


def looks_like_prometheus(lines: list[str]) -> bool:
    """A bare name and a number could be a table's row, so it takes a label or a declared type."""
    lines = [line.strip() for line in lines]
    rows = [line for line in lines if line and not line.startswith("#")]
    samples = list(filter(_SAMPLE.fullmatch, rows))
    is_marked = any(map(_TYPE.fullmatch, lines)) or any("{" in sample for sample in samples)
    return is_marked and len(samples) * 2 >= len(rows)


def has_samples(lines: list[str]) -> bool:
    return any(_SAMPLE.fullmatch(line.strip()) for line in lines)


@lru_cache(REMEMBERED_SERIES)
def _series(text: str) -> Series:
    """The same series come in every scrape, and parsing one takes many times as long as the rest of its line."""
    from prometheus_client.parser import text_string_to_metric_families  # other formats start sooner without it

    if len(text) > LONGEST_SERIES:
        raise InputError(f"its name and labels are longer than {LONGEST_SERIES:,} characters; drop a label")
    (family,) = text_string_to_metric_families(f"{text} 0")
    return Series.of(family.name, family.samples[0].labels)


class PrometheusReader:
    """`time` is that of the samples which have none."""

    def __init__(self, selection: Selection, lines_before: int = 0, time: Time = None) -> None:
        self._families, self._end, self._time = Families(selection), lines_before, time

    def read(self, lines: list[str], is_last: bool) -> Iterator[Batch]:
        bad = []
        for line in lines:
            self._end += 1
            try:
                self._read_line(line.strip())
            except InputError as error:
                bad.append((self._end, str(error)))
        if is_last:
            self._families.end_family()
        waits_from = self._families.waits_from
        yield Batch.of(self._families.take(), bad, waits_from - 1 if waits_from else self._end)

    def _read_line(self, line: str) -> None:
        if not line or line[0] == "#":
            if declared := _TYPE.fullmatch(line):
                self._families.declare(declared[1].strip('"'), declared[2])
            elif line == "# EOF":
                self._families.end_family()
            return
        if (cause := damage(line)) or not (sample := _SAMPLE.fullmatch(line)):
            raise InputError(cause or _NOT_A_SAMPLE)
        written = sample["time"]
        try:
            series, value = _series(sample["series"]), float(sample["value"])
            time = self._time if written is None else int(written) if written.isdigit() else float(written)
        except InputError:
            raise
        except (ValueError, IndexError):
            raise InputError(_NOT_A_SAMPLE) from None
        self._families.add(self._end, series, value, time)
