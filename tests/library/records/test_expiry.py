"""Fields that have gone for good give up their columns."""

import numpy as np
import pytest

from stream_ocsvm import Monitor
from stream_ocsvm.config import MonitorSettings
from stream_ocsvm.records import MAX_FEATURES, RecordReader, Table
from tests.library.samples import calm, events_of, reloaded, stamped


def with_pods(count, every=5):
    rng = np.random.default_rng(0)
    return [{"cpu": rng.normal(50, 2), "pods": {f"p{n // every}": rng.normal()}} for n in range(count)]


def read(records, batch, **chosen):
    """Return the reader, and each row's numbers by the names that its columns had at the time."""
    reader, named, tables = RecordReader(MonitorSettings(**chosen)), [], []
    for start in range(0, len(records), batch):
        for table in reader.read(records[start : start + batch]):
            tables.append(table)
            named += [
                {reader.schema.features[at]: row[at] for at in np.flatnonzero(np.isfinite(row))} for row in table.rows
            ]
    assert not Table.joined(tables).rejected
    return reader, named


@pytest.mark.parametrize("every", [1, 2])
def test_names_that_keep_changing_never_crowd_out_a_record_or_a_field(every, caplog):
    records = with_pods(3000, every)
    reader, named = read(records, 4096)
    assert named == [{"cpu": record["cpu"]} | {f"pods.{k}": v for k, v in record["pods"].items()} for record in records]
    assert len(reader.schema.features) == MAX_FEATURES
    assert caplog.text.count("New numeric field") == 10


@pytest.mark.parametrize("expire_after", [100, "100m"])
def test_expire_after_keeps_the_columns_few_at_any_batch_size(expire_after):
    records = stamped(with_pods(2000))
    (whole, named), (apart, same) = (read(records, batch, expire_after=expire_after) for batch in (2000, 7))
    assert (named, whole.schema.features, whole.export()) == (same, apart.schema.features, apart.export())
    assert len(whole.schema.features) < 80
    assert "pods.p0" not in whole.schema.features


def test_the_lasting_field_is_still_judged_and_a_restart_changes_nothing(tmp_path):
    records = [*with_pods(1500), {"cpu": 500.0}]
    whole = events_of(Monitor(expire_after=50), records, "all")
    assert whole[-1]["because"][0]["feature"] == "cpu"
    assert sum(line["alert"] for line in whole) < 30
    monitor = Monitor(expire_after=50)
    first = events_of(monitor, records[:777], "all", 100)
    assert first + events_of(reloaded(monitor, tmp_path), records[777:], "all", 33) == whole


def test_with_every_column_in_use_a_further_field_is_left_out(caplog):
    full = dict.fromkeys(map(str, range(MAX_FEATURES)), 1.0)
    _, named = read([full, full | {"more": 2.0}], 2)
    assert named == [full, full]
    assert "Leaving out 'more'" in caplog.text


def test_a_field_newly_ignored_frees_its_column(tmp_path):
    monitor = reloaded(Monitor().fit(calm(500)), tmp_path, ignore="cpu")
    outcome = monitor.process([record | {"cpu": 1e6} for record in calm(20, seed=1, disk=3.0)])
    assert (outcome.alerts, monitor.columns) == (0, ["disk", "latency"])


def test_fit_gives_a_reused_column_only_its_last_fields_values():
    records = [{"cpu": 1.0, "old": 2.0}] * 10 + [{"cpu": 1.0}] * 300 + [{"cpu": 1.0, "new": 3.0}] * 5
    monitor = Monitor(expire_after=100, algorithm="ocsvm").fit(records)
    assert monitor.columns == ["cpu", "new"]
    assert 2.0 not in monitor.estimator().points_[:, 1]
    assert monitor.process([{"cpu": 1.0, "new": 3.0}]).alerts == 0
