"""Data frames in, and a frame of verdicts out. narwhals makes those of pandas and polars look alike."""

import logging
import math
from collections.abc import Callable, Iterator, Sequence
from itertools import count, pairwise
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from narwhals.dependencies import is_into_series
from narwhals.exceptions import DuplicateError

from stream_ocsvm.config import suggestion
from stream_ocsvm.engine.runtime.structs import Array
from stream_ocsvm.errors import InputError
from stream_ocsvm.records import (
    READ_BATCH,
    TIME_NAMES,
    Key,
    ParsedTimes,
    Problem,
    Schema,
    Table,
    UniformRecords,
    covers,
    folded,
    listed,
    looks_like_time,
    matches,
    name_problems,
    taken,
    uniform_seconds,
)

from .incidents import Event
from .lines import Batch
from .outcome import Outcome, OutcomeBuilder
from .pipeline import OnProblem, Pipeline
from .wording import explanation

log = logging.getLogger(__name__)

FIRST_BATCH = 8  # rows. A batch with new fields is read row by row, so the first is small.

_SAME_NAME = "The frame has two columns of the same name. Rename or drop one."
_SECOND = np.timedelta64(1, "s")


def is_frame(thing: Any) -> bool:
    return hasattr(type(thing), "columns") or is_into_series(thing)


def fit(pipeline: Pipeline, native: Any, on_problem: OnProblem) -> None:
    frame = Frame(native, pipeline.reader.schema)
    batches = (records for _, records in frame.batches())
    pipeline.fit(batches, lambda index, *problem: on_problem(frame.order.item(index), *problem))


def detect(pipeline: Pipeline, native: Any, as_batch: Callable[[Sequence[Any]], Batch]) -> Any:
    frame = Frame(native, pipeline.reader.schema)
    frame.refuse_absent_features()
    verdicts = _Verdicts(len(frame.order), pipeline.count + 1, pipeline.settings.window_seconds())
    for start, records in frame.batches():
        builder = OutcomeBuilder("alerts", wants_bands=False)
        verdicts.add(pipeline.process(as_batch(records), None, False, builder), start, builder.read)
    if len(frame.order):
        pipeline.reader.end()
        end = Batch((), lambda _: {"line": pipeline.count}, str)
        verdicts.add(pipeline.judge_gathered(pipeline.gatherer.flush(), end, OutcomeBuilder("alerts", False)), 0, [])
        _warn(pipeline, verdicts, frame.order)
    return frame.like(verdicts.columns())


def _warn(pipeline: Pipeline, verdicts: "_Verdicts", order: Array) -> None:
    for problem in name_problems(pipeline.reader.schema):
        if problem.setting != "model":  # the frame has that column, and it is empty
            log.warning("%s", problem.message)
    if problems := verdicts.problems:
        row, cause = min(problems)
        log.warning("%d of the frame's rows could not be read in full. Row %d: %s.", len(problems), order[row], cause)
    if not any(map(pipeline.is_warm, pipeline.store)):
        log.warning("The monitor is still warming up, so no row could alert. Give it more rows, or call fit first.")


class Frame:
    """A frame's columns as the fields of records, oldest first. Record i is the row at `order[i]`."""

    def __init__(self, native: Any, schema: Schema) -> None:
        self._frame, self._schema, settings = _eager(native), schema, schema.settings
        if schema.has_samples:
            raise InputError("This monitor watches telemetry, which comes as samples. Use a new one for a frame.")
        self._index = nw.maybe_get_index(self._frame)  # polars has none
        self._named = {"key": settings.key_fields(), "fields": settings.fields, "categories": settings.categories}
        self._cells = {_name(label): _cells(self._frame.get_column(label)) for label in self._frame.columns}
        if len(self._cells) < len(self._frame.columns):
            raise InputError(_SAME_NAME)
        levels = dict(_levels(self._index))
        # An index only labels the rows, unless it holds the times or the settings name it.
        needed = [*settings.key_fields(), *settings.categories, *settings.fields, *schema.features]
        self._cells |= {name: cells for name, cells in levels.items() if name in needed and name not in self._cells}
        seconds = _seconds(self._take_times(levels, set(map(folded, needed))))
        self._refuse_absent_names()
        self.order = np.arange(len(self._frame))
        if (np.diff(seconds) < 0).any():
            self.order = np.argsort(seconds, kind="stable")
            self._cells = {name: taken(cells, self.order) for name, cells in self._cells.items()}

    def _take_times(self, levels: dict[str, Any], needed: set[str]) -> Any:
        """Return the times, and leave no other field that the monitor could take for them."""
        chosen, known = self._schema.settings.time, self._schema.time_field
        fields = {name: cells for name, cells in (levels | self._cells).items() if folded(name) not in needed}
        by_name = [name for usual in TIME_NAMES for name in fields if folded(name) == usual]
        dated = [name for name in (*levels, *by_name, *fields) if isinstance(fields.get(name), ParsedTimes)]
        wanted = [name for name in (*self._cells, *levels) if matches(chosen or known or "", name)]
        found = wanted + ([name for name in dated if not name] if chosen else dated + by_name)
        if not found:
            return []
        times = (levels | self._cells)[found[0]]
        rivals = {*found, *by_name, *(name for name, cells in fields.items() if any(map(looks_like_time, cells[:1])))}
        self._cells = {name: cells for name, cells in self._cells.items() if name not in rivals.union(dated)}
        self._cells[known or found[0] or chosen or ("timestamp" if "time" in self._cells else "time")] = times
        return times

    def _refuse_absent_names(self) -> None:
        time = self._schema.settings.time
        for setting, names in (self._named | {"time": [time] if time else []}).items():
            for name in names:
                if not any(covers(name, own) or covers(own, name) for own in self._cells):
                    hint = suggestion(name, self._cells) or f" It has {listed(self._cells)}."
                    raise InputError(f"The frame has no column {name!r}, named in {setting}.{hint}")

    def refuse_absent_features(self) -> None:
        """One record may lack a value. A frame that lacks a whole field would hide its faults."""
        schema = self._schema
        for name in (schema.features[column] for column in schema.columns.live()):
            if name not in self._cells and not any(name.startswith(f"{own}.") for own in self._cells):
                raise InputError(
                    f"The frame has no column {name!r}, which the monitor watches."
                    f"{suggestion(name, (own for own in self._cells if own not in schema.features))} "
                    "Give a column of that name, with NaN where a value is missing."
                )

    def batches(self) -> Iterator[tuple[int, UniformRecords]]:
        """Each after the index of its first record."""
        if size := len(self.order):
            records = UniformRecords(self._cells)
            starts = [0, *range(FIRST_BATCH, size, READ_BATCH), size]
            yield from ((start, records[start:stop]) for start, stop in pairwise(starts))

    def like(self, columns: dict[str, Array]) -> Any:
        """Return a frame of the same kind and index, from columns that have an entry for each record."""
        backend, places = self._frame.implementation, np.argsort(self.order)
        if self._index is not None:
            rows = {name: cells[places] for name, cells in columns.items()}
            return backend.to_native_namespace().DataFrame(rows, index=self._index)

        def series(name: str, cells: Array) -> nw.Series[Any]:
            if cells.dtype == object:
                return nw.new_series(name, cells.tolist(), nw.String, backend=backend)
            numbers = nw.new_series(name, cells, backend=backend)
            return numbers if cells.dtype == bool else numbers.fill_nan(None)  # to polars, NaN is above any number

        return nw.from_dict({name: series(name, cells[places]) for name, cells in columns.items()}).to_native()


def _eager(native: Any) -> nw.DataFrame[Any]:
    try:
        frame = nw.from_native(native, pass_through=True, allow_series=True)
    except DuplicateError:
        raise InputError(_SAME_NAME) from None
    if isinstance(frame, nw.Series):
        return (frame if frame.name else frame.alias("value")).to_frame()
    if not isinstance(frame, nw.DataFrame):
        remedy = "Call its collect() first." if isinstance(frame, nw.LazyFrame) else "For records, call process."
        raise InputError(f"Expected a data frame of pandas or polars, not a {type(native).__name__}. {remedy}")
    if not frame.columns:
        raise InputError("The frame has no columns. Give it at least one to watch.")
    return frame


def _name(label: Any) -> str:
    """The levels of a pandas column are joined as the names of nested fields are."""
    return ".".join(filter(None, map(str, label))) if isinstance(label, tuple) else str(label)


def _levels(index: Any) -> Iterator[tuple[str, Any]]:
    for level in range(0 if index is None else index.nlevels):
        values = index.get_level_values(level)
        values = values.to_timestamp() if hasattr(values, "to_timestamp") else values  # periods
        cells = _cells(nw.from_native(values.to_series(), series_only=True))
        if values.dtype.kind in "mM":
            yield _name(values.name or ""), ParsedTimes(cells) if values.dtype.kind == "m" else cells
        elif values.name is not None:
            yield _name(values.name), cells


def _cells(column: nw.Series[Any]) -> Any:
    """An array of numbers, `ParsedTimes`, or else a list with None for what is missing."""
    kind = column.dtype
    if isinstance(kind, nw.Datetime) and kind.time_zone:
        seconds = _since_1970(column.dt.convert_time_zone("UTC").dt.replace_time_zone(None))
        return ParsedTimes(seconds, np.nan_to_num(_since_1970(column.dt.replace_time_zone(None)) - seconds).round())
    if isinstance(kind, nw.Datetime | nw.Date):
        return ParsedTimes(_since_1970(column.cast(nw.Datetime()) if kind == nw.Date else column))
    if kind == nw.Duration:
        return column.to_numpy() / _SECOND
    if kind.is_float() or ((kind.is_integer() or kind == nw.Boolean) and not column.null_count()):
        return column.to_numpy()
    cells = np.fromiter((column.cast(nw.String) if kind == nw.Time else column).to_list(), object, len(column))
    cells[column.is_null().to_numpy()] = None
    return cells.tolist()


def _since_1970(times: nw.Series[Any]) -> Array:
    return (times.to_numpy().astype("datetime64[us]") - np.datetime64(0, "us")) / _SECOND


def _seconds(times: Any) -> Array:
    """What rows are sorted by. One with no time stays behind the row before it."""
    if not isinstance(times, ParsedTimes):
        seconds = uniform_seconds(times.tolist() if isinstance(times, np.ndarray) else times)
        return np.empty(0) if seconds is None else seconds
    known = np.maximum.accumulate(np.where(np.isnan(times.seconds), 0, np.arange(len(times))))
    return np.nan_to_num(times.seconds[known], nan=-math.inf)


class _Verdicts:
    """An entry for each record. `first_line` is the `source` of the first, and `width` a window's seconds."""

    def __init__(self, size: int, first_line: int, width: float | None) -> None:
        self.problems: list[Problem] = []
        self._size, self._first_line, self._width = size, first_line, width
        self._rejected: list[Problem] = []
        # Tables, each after the index of its batch's first record: of the records, and of what was judged.
        self._read: list[tuple[int, Table]] = []
        self._judged: list[tuple[int, Table]] = []
        self._scores: list[Array] = []
        self._alerts: list[Event] = []
        self._conditions: list[tuple[int, Event]] = []

    def add(self, outcome: Outcome, start: int, read: list[Table]) -> None:
        self._rejected += [(start + index, cause) for index, cause in outcome.rejected]
        self.problems += [(start + index, cause) for index, cause in outcome.rejected + outcome.flawed]
        self._read += [(start, table) for table in read] if self._width else []
        self._judged.append((start, outcome.table))
        self._scores.append(np.stack([outcome.score, outcome.decision]))
        self._alerts += outcome.events
        for cause, line in zip(outcome.incident_causes, outcome.incidents, strict=True):
            if line["type"] == "incident_opened" and line["cause"] != "anomaly":
                self._conditions.append((start + cause, line))

    def columns(self) -> dict[str, Array]:
        # The entry after the last verdict is for the records that have none.
        score, decision = np.concatenate([*self._scores, np.full((2, 1), np.nan)], axis=1)
        incident, because = np.full((2, len(score)), None)
        is_alert = decision < 0
        incident[is_alert] = [line["incident"] for line in self._alerts]
        because[is_alert] = list(map(explanation, self._alerts))
        verdict_of = np.full(self._size, -1)
        if self._width and self._size:
            self._place_windows(verdict_of, is_alert, self._width)
        elif self._size:
            used = _used(self._judged)
            verdict_of[used] = np.arange(len(used))
        columns = {"score": score, "decision": decision, "alert": is_alert, "incident": incident, "because": because}
        columns = {name: cells[verdict_of] for name, cells in columns.items()}
        self._annotate(columns["incident"], columns["because"])
        return columns

    def _place_windows(self, verdict_of: Array, is_alert: Array, width: float) -> None:
        """A record takes the verdict of its window. A key's last record before a stop takes the stop's alert."""
        numbers: dict[Key, int] = {}

        def places(tables: list[tuple[int, Table]], shift: float) -> Array:
            """Complex numbers sort by their real part, here the key, and then by the other, here the window."""
            keys = [key for _, table in tables for key in table.keys or [None] * len(table.used)]
            numbers.update(zip(set(keys) - numbers.keys(), count(len(numbers))))
            seconds = np.concatenate([[], *(table.seconds for _, table in tables if table.seconds is not None)])
            return np.fromiter(map(numbers.__getitem__, keys), float) + 1j * np.floor(seconds / width + shift)

        records, of_records, of_windows = _used(self._read), places(self._read, 0.0), places(self._judged, 0.5)
        if not len(of_windows) or not len(records):
            return
        by_place = np.argsort(of_windows)
        windows = by_place[of_windows[by_place].searchsorted(of_records).clip(max=len(by_place) - 1)]
        verdict_of[records] = np.where(of_windows[windows] == of_records, windows, -1)
        by_place = np.argsort(of_records, kind="stable")
        empty = np.setdiff1d(np.flatnonzero(is_alert), verdict_of)
        before = by_place[(of_records[by_place].searchsorted(of_windows[empty]) - 1).clip(min=0)]
        for window, record in zip(empty.tolist(), records[before].tolist(), strict=True):
            if not is_alert[verdict_of[record]]:
                verdict_of[record] = window

    def _annotate(self, incident: Array, because: Array) -> None:
        """Drift and silence have no row that alerts, so each is told on the row at which it started."""
        for record, cause in self._rejected:
            because[record] = f"not judged: {cause}"
        for noticed, line in self._conditions:
            record, reason = line["source"].get("line", 0) - self._first_line, explanation(line)
            if record < 0:  # in an earlier frame, and this row may be another key's
                record, reason = noticed, f"{line['key']}: {reason}"
            incident[record] = incident[record] or line["incident"]
            because[record] = "; ".join(filter(None, [because[record], reason]))


def _used(tables: list[tuple[int, Table]]) -> Array:
    return np.concatenate([start + table.used for start, table in tables])
