"""The quick ways of reading agree with the general one, and names that nobody knows are refused."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest

from stream_ocsvm import InputError, Monitor, OneClassSVM
from stream_ocsvm.config import MonitorSettings
from stream_ocsvm.records import HistoryBuilder, RecordReader, UniformRecords
from tests.library.samples import NEW_YEAR, as_dicts, calm, gaussian

PLAIN = {"cpu": 1.0, "mem": 2, "host": "a", "note": "x", "time": NEW_YEAR, "id": 5}
ODD_CELLS = [None, "3", "oops", float("inf"), 10**400, True, {"inner": 1}, [1], "é\ud800", 7, "2024-01-01T00:00+01:00"]


def told(monitor, batches):
    outcomes = [monitor.process(batch, "all") for batch in batches]
    lines = [line for outcome in outcomes for line in outcome.events]
    problems = [cause for outcome in outcomes for _, cause in sorted(outcome.rejected + outcome.flawed)]
    return repr(lines), problems, monitor.fields, monitor.dump_header()


@pytest.mark.parametrize("name", [*PLAIN, "new"])
def test_one_record_at_a_time_and_by_column_read_as_a_batch_does(name):
    for odd in ODD_CELLS:
        records = [
            PLAIN | {"cpu": float(n), "new": None} if name == "new" else PLAIN | {"cpu": float(n)} for n in range(6)
        ]
        records[3][name] = odd
        by_column = [
            UniformRecords({field: [own[field] for own in part] for field in part[0]})
            for part in (records[:2], records[2:])
        ]
        whole, *others = (
            told(Monitor(key="host", ignore="id", half_life="1h", warmup=2, algorithm="ocsvm"), batches)
            for batches in ([records], [[record] for record in records], by_column)
        )
        assert others == [whole, whole]


def test_records_of_one_length_may_have_different_names():
    monitor = Monitor()
    monitor.process([{"a": 1, "b": 2}])
    rows = monitor.process([{"a": 1, "b": 2}, {"a": 3, "c": 4}]).table.rows
    np.testing.assert_array_equal(rows, [[1, 2, np.nan], [3, np.nan, 4]])


def test_a_history_takes_about_twice_its_numbers():
    batch = [
        record | {"host": f"host-{n % 7}", "time": NEW_YEAR + n}
        for n, record in enumerate(as_dicts(gaussian(4096, 10)))
    ]
    reader = RecordReader(MonitorSettings(key="host", half_life="1d"))
    list(reader.read(batch))
    tracemalloc.start()
    builder = HistoryBuilder()
    for _ in range(20):
        builder.add(*reader.read(batch))
    history = builder.finish(10)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert history.rows.shape == (20 * 4096, 10)
    assert peak < 2.5 * history.rows.nbytes


SHOUTED = [{"CPU": 50.0, "LATENCY": 20.0}] * 2


@pytest.mark.parametrize(
    "call",
    [
        lambda model: model.decision_many(pd.DataFrame(SHOUTED)),
        lambda model: model.score_many(SHOUTED),
        lambda model: model.score_one(SHOUTED[0]),
        lambda model: model.score_learn_many(pd.DataFrame(SHOUTED)),
        lambda model: model.score_many([{"load": 1.0}] * 2),
    ],
)
def test_an_estimator_refuses_to_score_what_has_no_feature_that_it_knows(call):
    model = OneClassSVM().fit(calm(300))
    with pytest.raises(InputError, match=r"has the features \['cpu', 'latency'\]"):
        call(model)
    assert model.feature_names_ == ["cpu", "latency"]


def test_a_sparse_record_may_have_only_new_features():
    model = OneClassSVM(warmup=20)
    for n in range(60):
        words = {f"word{n // 2}": 1.0}
        assert np.isfinite(model.score_one(words))
        model.learn_one(words)
    assert len(model.feature_names_) == 30
