"""A state or a model that meets other series than it knows."""

import pytest

from stream_ocsvm import Monitor
from tests.connectors.samples import Host, json_lines, scrapes

KEPT = ("--emit", "incidents", "--state", "state")


@pytest.mark.parametrize("keys", [(), ("--per-series",)], ids=["hosts", "series"])
@pytest.mark.parametrize("narrower", [("--series", "memory"), ("--series", "!load"), ("--ignore", "load")])
def test_what_is_no_longer_watched_closes_at_once_and_keeps_its_model(run, hook, keys, narrower):
    flags = (*KEPT, "--webhook", hook.url, "--page-max-age", "none", "--preset", "metrics", *keys)
    (opened,) = run("watch", *flags, stdin=scrapes(0, 300) + scrapes(300, 320, faulty="load")).events
    assert run("watch", *flags, "--series", "load,memory", stdin=scrapes(320, 322, faulty="load")).events == []
    (closed,) = run("watch", *flags, *narrower).events
    assert (closed["incident"], closed["outcome"]) == (opened["incident"], "dropped")
    assert hook.taken[-1]["id"] == closed["id"]
    assert Monitor.load("state").is_warm(opened["key"])
    assert run("watch", *flags, *narrower, stdin=scrapes(322, 340, faulty="load")).events == []


def test_an_incident_of_an_ignored_field_closes_but_not_one_of_another(run):
    web, db = Host("web"), Host("db")
    run(
        "watch",
        *Host.FLAGS,
        *KEPT,
        stdin=web.normal() + db.normal() + web.faulty() + json_lines(db.records(9, load=90)),
    )
    (closed,) = run("watch", *KEPT, "--ignore", "cpu", stdin=db.normal(1)).events
    assert (closed["key"], closed["outcome"]) == ("web", "dropped")


@pytest.mark.parametrize(
    ("labels", "told"),
    [
        ('instance="a",job="x",replica="1"', "They have the label 'replica'"),
        ('instance="a"', "They lack the label 'job'"),
        ('instance="b",job="x"', "Their 'instance' is 'b', where the model has 'a'"),
        ('instance="a",job="x"', None),
    ],
)
def test_a_model_that_knows_none_of_the_series_names_the_label(run, labels, told):
    run("fit", "-", "-o", "model", stdin=scrapes(0, 100, labels='instance="a",job="x"'))
    warned = run("watch", "--model", "model", stdin=scrapes(100, 105, labels=labels)).err
    assert told in warned if told else "knows none" not in warned


def test_one_new_key_beside_a_known_one_is_no_mismatch(run):
    run("fit", "-", "-o", "model", "--key", "host", stdin=Host("web").normal())
    assert "where the model has 'web'" in run("watch", "--model", "model", stdin=Host("db").normal(3)).err
    assert "knows none" not in run("watch", "--model", "model", stdin=Host("db").normal(1) + Host("web").normal(1)).err


def test_a_model_says_so_if_the_series_have_other_names_and_is_warm_from_the_start_if_not(run):
    counts = "".join(f'hits_total{{instance="a"}} {7 * at + at % 2} {15_000 * (10**8 + at)}\n' for at in range(300))
    *history, first, second, third = counts.splitlines(keepends=True)
    run("fit", "-", "-o", "model", stdin="".join(history))
    told = run("watch", "--model", "model", stdin=first + second + third).err
    assert "warm" not in told.lower()
    told = run("watch", "--model", "model", stdin=(first + second + third).replace("hits", "calls")).err
    assert "called 'calls_total', and the model's 'hits_total'" in told
