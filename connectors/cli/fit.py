"""The batch warm start: normal history in, a saved model out."""

import logging
from array import array
from collections.abc import Iterator
from pathlib import Path

from stream_ocsvm import Monitor
from stream_ocsvm.records import READ_BATCH, SampleColumns

from ..backtest.ordering import OldestFirst
from ..formats.batch import Record
from ..formats.inputs import Input
from ..pipeline import progress, storage
from ..pipeline.checks import BadRecord, BadRecords, NameCheck
from ..pipeline.settings import Settings
from ..text.wording import counted

log = logging.getLogger(__name__)


def _fitted(source: Input, settings: Settings, bad_records: BadRecords) -> tuple[Monitor, int]:
    monitor = Monitor(settings.for_monitor())
    names = NameCheck(monitor)
    lines = array("q")
    rejected = 0

    def records() -> Iterator[Record | SampleColumns]:
        with progress.shown(source, "Reading") as show_progress:
            for batch in source.batches(monitor):
                is_by_column = isinstance(batch.records, SampleColumns)  # of those it reads several batches ahead
                # Once the monitor has met the fields, a typo need not wait for the end.
                if monitor.by_scrape if is_by_column else len(lines) >= READ_BATCH:
                    names.settle(has_all_fields=source.is_table)
                for line, cause in batch.bad:
                    bad_records.note(BadRecord(line, cause))
                lines.extend(batch.lines)
                yield from [batch.records] if isinstance(batch.records, SampleColumns) else batch.records
                show_progress(len(lines))
        if not lines:
            raise bad_records.nothing_usable(source.name)

    def note_problem(index: int, cause: str, is_rejected: bool) -> None:
        nonlocal rejected
        names.settle(has_all_fields=source.is_table or source.has_ended)
        bad_records.note(BadRecord(lines[index], cause, is_rejected))
        rejected += is_rejected

    monitor.fit(records(), note_problem)
    names.settle(has_all_fields=True)
    return monitor, len(lines) - rejected


def run(source: Input, settings: Settings, output: Path) -> None:
    bad_records = BadRecords(settings.strict)
    with storage.sole_writer(output):
        monitor, records = _fitted(OldestFirst(source), settings, bad_records)
        storage.save(monitor, output)
    if monitor.by_scrape:
        size = f"{sum(len(monitor.expectations(key).fields) for key in monitor.keys):,} series"
    elif support_vectors := monitor.support_vectors():
        size = counted(support_vectors, "support vector")
    else:  # not every preset has an SVM
        size = counted(len(monitor.fields), "field")
    parts = [size, *bad_records.summary(), *source.summary()]
    if has_keys := monitor.keys != [None]:
        parts.insert(0, counted(len(monitor.keys), "key"))
    log.info("Fitted on %s: %s. Saved in %s.", counted(records, "record"), ", ".join(parts), output)
    if cold := sum(not monitor.is_warm(key) for key in monitor.keys):
        who = counted(cold, "key") if has_keys else "The model"
        log.warning("%s had too few records, and will finish the warm-up on the stream.", who)
