"""Series and keys that come and go."""

import numpy as np
import pytest

from stream_ocsvm import Monitor
from tests.library.detectors.hosts import at, columns, host, incidents, leader, lines_of, nth, series
from tests.library.samples import reloaded

SCRAPES = 700
# The labels beside a pod's name, and the settings. A pod is a part of its deployment's key, or a key of its own.
LAYOUTS = {
    "deployment": (lambda pod: {"deployment": "api"}, {"key": "deployment"}),
    "target": (lambda pod: {"job": "pods", "instance": f"10.0.0.{pod}:80"}, {}),
    "pod": (lambda pod: {"deployment": "api"}, {"key": "pod"}),
}


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture(params=LAYOUTS)
def layout(request):
    return LAYOUTS[request.param]


def pods(rng, layout, *lives, scrapes=SCRAPES):
    """Each life is a level, a first scrape and a last."""
    when = np.arange(scrapes)
    return {
        series("latency", pod=f"api-{pod}", **layout[0](pod)): np.where(
            (first <= when) & (when < last), rng.normal(level, level / 25, scrapes), np.nan
        )
        for pod, (level, first, last) in enumerate(lives)
    }


@pytest.mark.parametrize("others", [[(20, 0, 700), (22, 0, 700)], [(20, 0, 290)]], ids=["siblings", "predecessor"])
@pytest.mark.parametrize(("level", "pages"), [(200, 1), (28, 0)])
def test_a_new_pod_pages_if_it_is_far_from_its_kin(rng, layout, others, level, pages):
    found = incidents(pods(rng, layout, *others, (level, 300, 450)), **layout[1])
    assert len(found) == pages
    for line in found:
        assert 300 <= at(line) <= 305
        assert f"api-{len(others)}" in line["key"] + leader(line)


def test_kin_that_disagree_teach_nothing(rng, layout):
    assert not incidents(pods(rng, layout, (20, 0, 700), (90, 0, 700), (900, 300, 700)), **layout[1])


def test_a_new_host_is_not_held_to_the_others(rng):
    values = host(rng, "a") | host(rng, "b") | {name: 10 * own for name, own in host(rng, "c").items()}
    for number in range(20, 30):
        nth(values, number)[:300] = np.nan
    assert not incidents(values)


def test_kin_are_found_after_a_restart(rng, layout, tmp_path):
    values, monitor = pods(rng, layout, (20, 0, 700), (21, 0, 700), (200, 300, 400)), Monitor(**layout[1])
    before = monitor.process(columns(values, stop=250), "all").events
    after = lines_of(reloaded(monitor, tmp_path), columns(values, 250), "all", 11)
    assert before + after == lines_of(Monitor(**layout[1]), columns(values), "all")
    assert any(line["alert"] for line in after)


def test_pods_that_were_replaced_take_up_no_room(rng, layout):
    lives = [(20, max(30 * pod - 60, 0), 30 * pod + 100) for pod in range(60)]
    monitor = Monitor(**layout[1])
    assert not lines_of(monitor, columns(pods(rng, layout, *lives, scrapes=1800)))
    assert sum(len(state.learned[0].forecasters) for state in monitor._pipeline.store) <= 12


def test_an_idle_key_keeps_the_series_of_a_host_but_not_of_a_pod(rng):
    values = host(rng, "stays", 1) | host(rng, "host", 1) | pods(rng, LAYOUTS["target"], (20, 0, 100), scrapes=500)
    nth(values, 1)[100:] = np.nan
    lines_of(monitor := Monitor(expire_after="1h"), columns(values))
    kept = {state.tracker.labels["instance"]: len(state.learned[0].slots) for state in monitor._pipeline.store}
    assert kept == {"stays": 1, "host": 1, "10.0.0.0:80": 0}


@pytest.mark.parametrize("gone", [1, 5], ids=["series", "host"])
def test_an_incident_whose_series_have_gone_closes_within_minutes(rng, gone):
    values, monitor = host(rng, "a", 5) | host(rng, "b", 5), Monitor()
    nth(values, 0)[300:310] *= 9
    for number in range(gone):
        nth(values, number)[310:] = np.nan
    lines = monitor.process(columns(values, stop=319), "incidents").events
    assert [line.get("outcome") for line in lines] == [None, "gone"]
    assert len(monitor.expectations(lines[0]["key"]).fields) == 5 - gone


def test_it_closes_by_the_wall_clock_if_nothing_comes_at_all(rng):
    values, monitor = host(rng, scrapes=310), Monitor()
    nth(values, 0)[300:] *= 9
    lines_of(monitor, columns(values))
    assert not monitor.advance(240).incidents
    assert [line["outcome"] for line in monitor.advance(120).incidents] == ["gone"]


@pytest.mark.parametrize("is_own_key", [True, False])
def test_a_series_that_is_scraped_seldom_has_not_gone(rng, is_own_key):
    slow = np.where(np.arange(2000) % 15, np.nan, rng.normal(100, 4, 2000))
    slow[1700:1900] *= 9
    values = host(rng, "a", 3, 2000) | {series("slow", job="node", instance="b" if is_own_key else "a"): slow}
    assert [(line["outcome"], line["severity"]) for line in incidents(values)] == [("recovered", "critical")]
