"""Whatever the records hold, the monitor judges or rejects each, alike in any batches, and can be saved."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from stream_ocsvm import Monitor

NAMES = st.sampled_from(["a", "A", "b", "a.b", "host", "time", "ts", "", "\ud800"])
VALUES = st.one_of(
    st.integers(-3, 3),
    st.floats(),
    st.sampled_from([None, True, 10**30, 10**400, "", " 7 ", "n/a", "true", "text", "\ud800", "2024-01-01", [], [1]]),
)
OBJECTS = st.dictionaries(NAMES, VALUES | st.dictionaries(NAMES, VALUES, max_size=2), max_size=5)
RUNS = st.lists(st.tuples(OBJECTS | VALUES, st.sampled_from([1, 1, 1, 3])), min_size=1, max_size=10)
SETTINGS = [{}, {"key": "host", "max_keys": 2, "silence_after": 2}, {"fields": "a,b", "half_life": "1h"}]


def told(monitor, batches):
    """Each record's line or the cause of its rejection, and the monitor as reloaded after every batch."""
    results = []
    for batch in batches:
        outcome = monitor.process(batch, "all")
        lines = [line | {"record": None} for line in outcome.events]
        by_index = dict(zip(outcome.causes, lines, strict=True)) | dict(outcome.rejected)
        results += [by_index[index] for index in range(len(batch))]
        monitor = Monitor.restore(monitor.dump_header(), map(monitor.dump_key, monitor.keys))
    return json.dumps(results, allow_nan=False), monitor.fields, monitor.keys


@pytest.mark.parametrize("chosen", SETTINGS, ids=["defaults", "keys", "in time"])
@settings(derandomize=True, deadline=None, database=None, max_examples=50)
@given(runs=RUNS, cut=st.integers(0, 30))
def test_any_records_get_the_same_lines_together_or_apart(chosen, runs, cut):
    records = [record for record, count in runs for _ in range(count)] * 2
    ways = [[records], [records[:cut], records[cut:]], [[record] for record in records]]
    whole, *parts = (told(Monitor(warmup=3, budget=4, alert_rate=None, **chosen), batches) for batches in ways)
    assert parts == [whole, whole]
