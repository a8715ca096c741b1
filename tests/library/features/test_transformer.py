"""`TimeContext` among river's own parts."""

import contextlib
import copy
import itertools
import pickle
import re
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from river import checks

from stream_ocsvm import InputError, Monitor, OneClassSVM, SettingsError, TimeContext

RECORDS = [{"a": a, "b": b} for a, b in np.random.default_rng(0).normal(size=(700, 2)).tolist()]


def trained_clone(model):
    return model.clone(include_attributes=True)


def taught(records=RECORDS[:100], **parameters):
    context = TimeContext(**parameters)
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
    monitor = Monitor(views="change:1+mean:8", algorithm="ocsvm")
    assert scores == pytest.approx(monitor.process(RECORDS).score.tolist(), rel=1e-3)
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


@pytest.mark.parametrize(
    "duplicate", [copy.deepcopy, lambda context: pickle.loads(pickle.dumps(context)), trained_clone]
)
def test_a_copy_keeps_the_past(duplicate):
    context = taught(aspects=("mean:8", "surprise"))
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


def test_a_trained_clone_of_a_pipeline_scores_alike_and_learns_apart():
    pipeline = TimeContext() | OneClassSVM()
    for record in RECORDS[:400]:
        pipeline.learn_one(record)
    clone, before = trained_clone(pipeline), pipeline.score_one(RECORDS[400])
    assert clone.score_one(RECORDS[400]) == before > 0
    clone.learn_one({"a": 50.0, "b": 50.0})
    assert pipeline.score_one(RECORDS[400]) == before


def test_a_trained_clone_cannot_change_its_aspects():
    with pytest.raises(SettingsError, match="untrained"):
        taught().clone({"aspects": ["daily"], "time": "at"}, include_attributes=True)


def test_threads_lose_no_record():
    context = TimeContext(["mean:1000000000"])
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda n: (context.learn_one({"a": n}), context.transform_one({f"b{n}": 1})), range(1, 400)))
    assert context.transform_one({"a": 400})["a:mean:1000000000"] == pytest.approx(200.5, rel=1e-4)


def test_an_interrupt_leaves_a_record_learned_whole_or_not_at_all():
    record, probe = {"a": 9.0, "new": 1.0}, {"a": 0.0, "new": 2.0}
    allowed = [taught(records).transform_one(probe) for records in (RECORDS[:30], [*RECORDS[:30], record])]
    start, outcomes = taught(RECORDS[:30]), set()
    for calls in [*range(0, 300, 7), 10**6]:
        context, countdown = trained_clone(start), itertools.count(calls, -1)

        def trace(frame, event, argument, countdown=countdown):
            if event == "call" and next(countdown) == 0:
                raise KeyboardInterrupt

        previous = sys.gettrace()
        with contextlib.suppress(KeyboardInterrupt):
            sys.settrace(trace)
            context.learn_one(record)
        sys.settrace(previous)
        outcomes.add(allowed.index(context.transform_one(probe)))
    assert outcomes == {0, 1}


def test_a_pickle_names_only_the_public_class():
    named = re.findall(rb"stream_ocsvm[\w.]*", pickle.dumps(taught(), protocol=2))
    assert named == [b"stream_ocsvm"]
