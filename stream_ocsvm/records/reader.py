"""Reads the records of one stream, in order, into tables."""

import logging
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from typing import Any

from stream_ocsvm.config.settings import MonitorSettings

from .advice import ChoiceCheck, CountingCheck
from .allocation import LastSeen
from .keys import fields_labels, series_labels
from .names import listed
from .rates import Rates
from .samples import Sample, SampleColumns
from .schema import KEY_PART, NeedsColumns, Schema
from .series import Opened, Series
from .table import Key, Table
from .tabulation import SingleRecordTabulator, UniformRecords, tabulate
from .times import TimeReader

log = logging.getLogger(__name__)

SWEEP_EVERY = 256  # records, at most, since each look for fields that have gone cuts a batch in two


class RecordReader:
    def __init__(
        self, settings: MonitorSettings, features: Iterable[str] = (), saved: Mapping[str, Any] | None = None
    ) -> None:
        saved = saved or {}
        self.schema = schema = Schema(settings, features, saved)
        self.clock = TimeReader(settings.time_format, settings.zone())
        self.clock.restore(saved)
        self._has_met_time = False
        self.count: int = saved.get("count", 0)  # records read, usable or not
        self.start = self.count  # the number of the latest batch's first record
        self.rates = Rates(schema)
        self.rated: dict[int, Collection[str]] = {}  # the fields of the latest table that are rates, by row
        self._settings = settings
        # Models stored in format 2 go on with the names and the types, counter or gauge, that they learned.
        self._keeps_former_types: bool = saved.get("keeps_former_types", schema.has_samples)
        self._is_timed = bool(settings.timed() or settings.counters)
        self._has_counters = bool(settings.counters)
        self._swept_at: list[int] = saved.get("swept_at", [0, 0])  # as `Schema.next_sweep`
        self._last_seen = LastSeen(saved.get("usage", ()))
        self._series = Series(settings)
        self._counting, self._choice = CountingCheck(schema), ChoiceCheck(schema, self.clock)
        self._single: SingleRecordTabulator | None = None
        self._freed = schema.unwanted_columns()
        schema.release(self._freed)

    def export(self) -> dict[str, Any]:
        return (
            self.schema.export()
            | self.clock.export()
            | {
                "count": self.count,
                "keeps_former_types": self._keeps_former_types,
                "swept_at": self._swept_at,
                "usage": self._last_seen.export(),
            }
        )

    def start_from(self, seed: "RecordReader") -> None:
        """Read records as they were read for the models that this stream's keys start from."""
        self.schema.has_samples |= seed.schema.has_samples
        self.clock.order = self.clock.order or seed.clock.order
        self._keeps_former_types |= seed._keeps_former_types

    def labels(self, key: Key) -> dict[str, str]:
        """Return the fields and values that make up a key of which only the text was stored."""
        if key is None:
            return {}
        if name := self._settings.key:
            return (KEY_PART in self.schema.roles.values() and fields_labels(key)) or {name: key}
        return series_labels(key) if self.schema.has_samples else {}

    def end(self) -> None:
        self._choice.end()

    def read(self, records: Sequence[Any], keys: Sequence[Key] | None = None, strict: bool = False) -> Iterable[Table]:
        """Give one table, or more if columns pass to other fields on the way.

        With `strict`, the first record with a problem is rejected, and neither it nor those after it leave a trace.
        """
        if len(records) == 1 and self._single and (table := self._single.read(records[0], keys)):
            self._last_seen.see_full(self.count, table.times[0], len(self.schema.features))
            return (self._finished(table, records),)
        return self._read_in_parts(records, None if keys is None else list(keys), strict)

    def _read_in_parts(self, records: Sequence[Any], keys: Sequence[Key] | None, strict: bool) -> Iterator[Table]:
        self._single, self.start, start = None, self.count, 0
        if self._keeps_former_types and _has_sample(records):
            records = [_as_stored(record) if isinstance(record, Sample) else record for record in records]
        swept_at = self._swept_at
        while True:
            rest = records[start:] if start else records
            table, need = self._tabulate(rest, keys[start:] if keys else None, strict)
            self._last_seen.see(table.rows, self.count + table.used, table.times)
            self._finished(table, rest)
            if not table.consumed and not self._freed:  # a strict read ended at the record that the sweep was for
                self._swept_at = swept_at
            table.freed, self._freed, swept_at = self._freed, [], self._swept_at
            yield _shifted(table, start)
            if need is None:
                break
            start += table.consumed
            self._sweep(need.is_crowded)
        if len(records) == 1:
            clock = self.clock if self._is_timed or self.schema.time_field else None
            self._single = SingleRecordTabulator.like(records[0], self.schema, clock)

    def _finished(self, table: Table, records: Sequence[Any]) -> Table:
        table.clock, table.key_field = self.clock, self._settings.key
        table.has_series_keys = self.schema.has_samples and not table.key_field
        if not self._has_met_time:
            self._meet_time(table)
        if table.seconds is None and self.schema.time_field:  # no setting needs them, so a bad one is no problem
            table.seconds, table.offsets = self.clock.read_many(table.times, {})
        if self._has_counters or self.schema.has_samples:
            self.rated = self.rates.apply(table, records, self.count)
        self.count += table.consumed
        self._counting.see(table)
        self._choice.see(table, records)
        return table

    def _meet_time(self, table: Table) -> None:
        for time in table.times if self.schema.time_field else ():
            if time is not None and str(time).strip():
                self._has_met_time, self.clock.cycle = True, self.clock.cycle_of(time)
                return

    def _tabulate(
        self, records: Sequence[Any], keys: Sequence[Key] | None, strict: bool
    ) -> tuple[Table, NeedsColumns | None]:
        """Read as far as a record that needs more columns, if any does."""
        schema, clock = self.schema, self.clock
        schema.has_samples = schema.has_samples or _has_sample(records)
        opened = self._series.open(records, keys) if schema.has_samples else Opened(records, keys, [])
        schema.next_sweep = [count + SWEEP_EVERY - self.count for count in self._swept_at]

        def up_to(stop: int) -> Table:
            own_clock = clock if self._is_timed or schema.has_samples else None
            own = opened.records if stop == len(records) else opened.records[:stop]
            return tabulate(schema, own_clock, own, opened.keys and opened.keys[:stop], opened.skipped)

        stop, need, rejected = len(records), None, None
        while True:
            go_back, placed = schema.bookmark(), clock.export()
            try:
                table = up_to(stop)
                if not strict or not (problems := table.rejected + table.flawed):
                    break
                rejected = min(problems)
                stop, need = rejected[0], None
            except NeedsColumns as raised:
                stop, need = raised.index, raised
            go_back()
            clock.restore(placed)
        table.rejected += [rejected] if rejected else []
        schema.announce()
        return table, need

    def _sweep(self, is_crowded: bool) -> None:
        schema, live = self.schema, self.schema.columns.live()
        self._swept_at = [self.count, self.count if is_crowded else self._swept_at[1]]
        self._freed = self._last_seen.gone(live, self._settings.expire_after, is_crowded, self.clock.peek)
        if self._freed:
            names = listed((schema.features[column] for column in self._freed), 3)
            log.info("Dropping %s, which no record has had for long.", names)
            schema.release(self._freed)


def _as_stored(sample: Sample) -> Sample:
    if sample.former is None:
        return sample
    stored = sample.former.sample(sample)
    stored.start = sample.start
    return stored


def _has_sample(records: Sequence[Any]) -> bool:
    if isinstance(records, SampleColumns):
        return bool(records)
    return not isinstance(records, UniformRecords) and Sample in set(map(type, records))


def _shifted(table: Table, start: int) -> Table:
    """Count a table's indices from the start of the whole batch."""
    if start:
        table.used += start
        table.rejected, table.flawed = (
            [(start + index, cause) for index, cause in problems] for problems in (table.rejected, table.flawed)
        )
    return table
