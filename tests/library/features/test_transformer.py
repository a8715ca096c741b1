"""`TimeContext` among river's own parts."""

import copy
import pickle

import numpy as np
import pytest
from river import checks

from stream_ocsvm import InputError, Monitor, OneClassSVM, SettingsError, TimeContext

RECORDS = [{"a": a, "b": b} for a, b in np.random.default_rng(0).normal(size=(700, 2)).tolist()]


def taught(records=RECORDS[:100]):
    context = TimeContext()
    for record in records:
        context.learn_one(record)
    return context


@pytest.mark.parametrize("check", list(checks.yield_checks(TimeContext())), ids=lambda check: check.__name__)
def test_rivers_checks_pass(check):
    check(TimeContext())


def test_a_pipeline_scores_as_the_monitor_does():
    pipeline, scores = TimeContext(["change:1", "mean:8"]) | OneClassSVM(), []
    for record in RECORDS:
        scores.append(pipeline.score_one(record))
        pipeline.learn_one(record)
    # The two order their features differently, so each solves its dual to `tol` by another path.
    assert scores == pytest.approx(Monitor(views="change:1+mean:8").process(RECORDS).score.tolist(), rel=1e-3)
    assert scores[-1] > 0


def test_transforming_changes_nothing():
    context = taught()
    first = context.transform_one(RECORDS[100])
    context.transform_one({"a": 1e6, "new": 1.0})
    assert context.transform_one(RECORDS[100]) == first
    assert set(first) == {"a", "a:mean:32", "a:spread:32", "b", "b:mean:32", "b:spread:32"}


def test_an_equal_record_is_a_new_one():
    context = TimeContext(["change:1"])
    context.learn_one({"a": 1})
    context.learn_one({"a": 5})
    assert context.transform_one({"a": 5}) == {"a:change:1": 0}


def test_a_dict_that_is_refilled_is_a_new_record():
    context, record = TimeContext(["change:1"]), {"a": 1}
    context.learn_one(record)
    record["a"] = 4
    assert context.transform_one(record) == {"a:change:1": 3}


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda context: pickle.loads(pickle.dumps(context))])
def test_a_copy_keeps_the_past(duplicate):
    context = taught()
    assert duplicate(context).transform_one(RECORDS[100]) == context.transform_one(RECORDS[100])


def test_a_clone_has_no_past():
    assert taught().clone().transform_one({"a": 1.0}) == {"a": 1.0}


def test_the_time_is_read_and_left_out():
    context = TimeContext(["value"], time="at", counters=["sent"])
    context.learn_one({"at": "2024-05-01T10:00:00Z", "sent": 100})
    assert context.transform_one({"at": "2024-05-01T10:00:10Z", "sent": 150}) == {"sent": 5.0}


def test_a_lack_of_time_is_named():
    with pytest.raises(SettingsError, match="time="):
        TimeContext(["daily"])
    with pytest.raises(InputError, match="no time field 'at'"):
        TimeContext(["daily"], time="at").learn_one({"a": 1})
