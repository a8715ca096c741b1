"""Which windows there are, and what is in them."""

import json
import pickle

import numpy as np
import pandas as pd
import pytest

from stream_ocsvm import Monitor
from stream_ocsvm.gathering.tallies import Numbers
from tests.library.features.access_log import requests, window_of
from tests.library.samples import NEW_YEAR, events_of, reloaded

YEAR_2099 = 4_070_908_800


def at(*seconds, **fields):
    return [{"time": NEW_YEAR + second, **fields} for second in seconds]


def windowed(**chosen):
    return Monitor(window="10s", **chosen)


def all_lines(monitor, records, batch=10_000):
    return events_of(monitor, records, "all", batch) + monitor.flush("all").events


def counts(lines):
    return [(window_of(line), line["record"]["count"]) for line in lines]


def test_a_windows_figures_are_those_of_pandas():
    records = requests(5, 20, host="a") + requests(2, 20, seed=1, host="b")
    records.sort(key=lambda record: record["time"])
    for record in records[::7]:
        del record["bytes"]
    frame = pd.DataFrame(records).assign(window=[window_of(record) for record in records])
    lines = all_lines(windowed(key="host", categories="status"), records)
    lines.sort(key=lambda line: (window_of(line), line["key"]))
    groups = frame.groupby(["window", "host"])
    assert [(window_of(line), line["key"]) for line in lines] == list(groups.groups)
    for line, (_, own) in zip(lines, groups, strict=True):
        figures = line["record"]
        assert (figures["count"], figures["status.200"]) == (len(own), (own.status == 200).mean())
        assert figures["bytes.mean"] == pytest.approx(own.bytes.mean())
        assert figures["bytes.p95"] == np.quantile(own.bytes.dropna(), 0.95, method="inverted_cdf")


@pytest.mark.parametrize(
    "draw",
    [lambda rng: rng.lognormal(0, 2, 50_000), lambda rng: np.sort(rng.normal(-5, 1, 50_000))],
    ids=["heavy tail", "negative and rising"],
)
def test_the_sketch_is_close_and_the_same_at_any_batch_size(draw):
    values, closed = draw(np.random.default_rng(0)), []
    for batch in (50_000, 1024, 333):
        numbers = Numbers()
        for start in range(0, len(values), batch):
            numbers.add(values[start : start + batch].tolist())
        closed.append(numbers.closed())
    assert closed[0] == closed[1] == closed[2]
    assert (closed[0].mean, closed[0].variance) == pytest.approx((values.mean(), values.var()))
    assert closed[0].quantile(0.95) == pytest.approx(np.quantile(values, 0.95), rel=0.02)


def test_memory_does_not_grow_with_the_records_in_a_window(caplog):
    monitor, rng, sizes = windowed(categories="user"), np.random.default_rng(0), []
    for step in range(10):
        values = enumerate(rng.lognormal(0, 3, 5000).tolist())
        monitor.process([{"time": NEW_YEAR, "x": x, "user": f"{step}-{n}"} for n, x in values])
        sizes.append(len(monitor.dump_key(None)))
    blank = windowed()
    blank.process(at(0))
    assert max(sizes) - len(blank.dump_key(None)) < 30_000
    assert counts(monitor.flush("all").events) == [(0, 50_000)]
    assert caplog.text.count("'user' has more than 100 values") == 1


def test_empty_windows_count_nothing_for_one_key_or_for_all():
    records = at(1, 11, host="a") + at(12, 22, 33, 44, 55, 66, 115, 116, host="b")
    lines = all_lines(windowed(key="host"), records)
    assert counts(line for line in lines if line["key"] == "a") == list(enumerate([1, 1, 0, 0, 0]))
    assert counts(line for line in lines if line["key"] == "b") == list(enumerate([1] * 6 + [0] * 4 + [2], 1))


def test_a_stop_is_seen_beside_a_key_that_is_sparse():
    records = sorted(
        at(*np.arange(0, 500, 0.2).tolist(), host="a") + at(*range(0, 800, 60), host="b"),
        key=lambda record: record["time"],
    )
    [opened] = events_of(windowed(key="host"), records, "incidents")
    assert (opened["key"], opened["because"][0]["value"]) == ("a", 0)


@pytest.mark.parametrize("skew", [25, 3600, -25, -3600, YEAR_2099 - NEW_YEAR])
@pytest.mark.parametrize("since", [0, 333])
def test_a_bad_clock_changes_no_other_keys_windows(skew, since):
    def records(bad):
        return [
            {"time": NEW_YEAR + second + bad * (host == "c" and second >= since), "host": host}
            for second in range(600)
            for host in "cab"
        ]

    right, wrong = (all_lines(windowed(key="host"), records(bad)) for bad in (0, skew))
    for host in "ab":
        own, same = (counts(line for line in lines if line["key"] == host) for lines in (right, wrong))
        assert own == same == [(number, 10) for number in range(60)]


def test_a_late_record_is_counted_and_its_key_is_named(caplog):
    monitor = windowed(key="host")
    monitor.process(at(1, 15, 25, 3, host="web"))
    assert (monitor.late_records, "key 'web'" in caplog.text) == (1, True)


def test_a_pause_of_the_whole_stream_erases_nothing():
    before = [record | {"host": host} for record in at(*range(500)) for host in "ab"]
    after = [record | {"host": host, "time": record["time"] + 8 * 86_400} for record in at(*range(50)) for host in "ab"]
    monitor = windowed(key="host")
    monitor.process(before + after)
    assert ([monitor.is_warm(key) for key in "ab"], monitor.late_records) == ([True, True], 0)


def test_short_lived_keys_give_windows_in_step_with_their_records():
    records = [record for pod in range(300) for record in at(*range(30 * pod, 30 * pod + 30, 5), host=pod)]
    assert len(all_lines(windowed(key="host", algorithm="ocsvm"), records)) <= 300 * (3 + 10)


@pytest.mark.parametrize(("lateness", "first", "left_out"), [(None, 2, 1), ("0", 1, 2), ("1m", 3, 0)])
def test_a_late_record_counts_within_the_allowance(lateness, first, left_out, caplog):
    lines = all_lines(windowed(lateness=lateness), at(1, 15, 2, 25, 3))
    assert counts(lines) == [(0, first), (1, 1), (2, 1)]
    assert ("raise `lateness`" in caplog.text) == bool(left_out)


@pytest.mark.parametrize("place", [0, 50, 100])
@pytest.mark.parametrize("wrong", [YEAR_2099, 0])
def test_one_absurd_date_changes_no_other_window(place, wrong):
    records = at(*range(100))
    lines = all_lines(windowed(), [*records[:place], {"time": wrong}, *records[place:]])
    assert [pair for pair in counts(lines) if pair[1] and pair[0] >= 0] == [(number, 10) for number in range(10)]
    assert len([line for line in lines if window_of(line) >= 0]) == 10 >= len(lines) - 1


def test_an_absurd_gap_gives_a_bounded_number_of_windows_and_time_can_come_back(caplog):
    keys = [{"host": str(n)} for n in range(3)]
    ahead = [{"time": YEAR_2099 + n} | key for n, key in enumerate(keys)]
    records = [record | key for record in at(*range(20)) for key in keys]
    lines = all_lines(windowed(key="host", expire_after="1h"), records + ahead + at(*range(20, 100), host="0"))
    assert len(lines) < 60
    assert counts(line for line in lines if line["key"] == "0") == [(number, 10) for number in range(10)]
    lines = all_lines(windowed(), at(*range(20)) + ahead + at(*range(20, 100)))
    assert len(lines) < 30
    assert counts(lines)[-4:] == [(number, 10) for number in range(6, 10)]
    assert len({line["id"] for line in lines}) == len(lines)
    assert "time has gone back" in caplog.text


@pytest.mark.parametrize(("gap", "empty"), [(1000, 998), (10**8, 9)])
def test_only_an_absurd_gap_is_cut_short(gap, empty):
    lines = all_lines(windowed(lateness="0"), at(1, 11, 10 * gap, 10 * gap + 1))
    assert [count for _, count in counts(lines)] == [1, 1, *[0] * empty, 2]


def test_the_wall_clock_closes_windows_when_no_record_does():
    monitor = windowed(lateness="2s")
    monitor.process(at(1, 5))
    before = monitor.dump_header()
    assert not monitor.advance(6, "all").events
    assert monitor.dump_header() == before
    assert counts(monitor.advance(1.5, "all").events) == [(0, 2)]
    assert counts(monitor.advance(20, "all").events) == [(1, 0), (2, 0)]
    assert counts(all_lines(monitor, at(33, 41))) == [(3, 1), (4, 1)]


def test_the_first_and_last_windows_are_not_judged_by_their_counts():
    monitor = windowed()
    lines = all_lines(monitor, at(*np.arange(8, 1001, 0.1).tolist()))
    assert (counts(lines)[-1][0], [line for line in lines if line["alert"]]) == (100, [])


def test_a_key_that_has_gone_expires_and_closes_its_incident():
    records = sorted(requests(3, 50, host="gone") + requests(3, 90, 1, host="on"), key=lambda record: record["time"])
    monitor = windowed(key="host", expire_after="2m")
    opened, closed = events_of(monitor, records, "incidents")
    assert (opened["key"], opened["because"][0]["value"], closed["outcome"]) == ("gone", 0, "expired")
    assert monitor.is_warm("gone")


def test_keys_past_the_limit_wait_for_an_idle_one_to_go(caplog):
    monitor = windowed(key="host", max_keys=2, lateness="0", expire_after="20s")
    lines = all_lines(monitor, at(1, host="a") + [r | {"host": host} for r in at(*range(2, 400)) for host in "bc"])
    assert counts(line for line in lines if line["key"] == "b")[1:] == [(number, 10) for number in range(1, 40)]
    assert (monitor.keys, counts(line for line in lines if line["key"] == "c")[-1]) == (["b", "c"], (39, 10))
    assert "`max_keys`" in caplog.text


def test_a_record_without_a_time_is_rejected():
    [(index, cause)] = windowed().process([*at(1), {"x": 1}]).rejected
    assert (index, "`time`" in cause) == (1, True)


def test_a_window_is_stamped_in_local_time():
    assert all_lines(windowed(timezone="Asia/Kolkata"), at(13))[0]["time"] == "2024-01-01T05:30:10+05:30"


@pytest.mark.parametrize("seed", range(4))
def test_lines_are_the_same_at_any_batch_size_and_after_any_restart(seed, tmp_path):
    rng = np.random.default_rng(seed)
    steps = rng.choice([0.5, 7, -9, 200, -900], 1500, p=[0.95, 0.025, 0.02, 0.004, 0.001])
    records = [
        {"time": NEW_YEAR + second, "host": f"h{rng.zipf(2) % 6}", "x": rng.normal(), "kind": int(rng.zipf(1.5))}
        for second in steps.cumsum().tolist()
    ]
    records[1200:1200] = [records[1200] | {"host": "h1", "kind": 1}] * 200
    records[700:700] = [None, {"time": YEAR_2099, "host": "h1"}, {"time": "soon"}]
    chosen = {"key": "host", "categories": "kind", "max_keys": 4, "expire_after": "2m", "warmup": 8, "lateness": "5s"}
    whole = all_lines(windowed(**chosen), records)
    assert any(line["alert"] for line in whole)
    assert all_lines(windowed(**chosen), records, 1 if seed == 0 else 23) == whole
    monitor, lines = windowed(**chosen), []
    for start in range(0, len(records), 301):
        lines += events_of(monitor, records[start : start + 301], "all")
        monitor = reloaded(monitor, tmp_path) if start % 2 else pickle.loads(pickle.dumps(monitor))
    assert lines + monitor.flush("all").events == whole


@pytest.mark.parametrize("views", ["value", "surprise"])
def test_odd_values_give_plain_lines_at_any_batch_size(views):
    rng = np.random.default_rng(0)
    odd = [None, "", "x", 1e308, -1e308, 5e-324, 0, float("inf"), True, [1], {"count": 1}, "\ud800", 10**400, "(other)"]
    records = [
        {"time": NEW_YEAR + n / 3, "count": 1.0, "x": 2.0, "kind": "a"}
        | {name: odd[rng.integers(len(odd))] for name in ("count", "x", "kind", "time") if rng.random() < n / 20_000}
        for n in range(3000)
    ]
    whole, apart = (
        all_lines(windowed(categories="kind", views=views, warmup=8), records, batch) for batch in (3000, 41)
    )
    assert json.loads(json.dumps(whole, allow_nan=False)) == apart


def test_a_store_of_changed_keys_holds_the_open_windows():
    records = sorted(requests(1, 12, host="a") + requests(1, 6, 1, host="b"), key=lambda record: record["time"])
    store, monitor, lines = {}, windowed(key="host"), []
    for start in range(0, len(records), 9):
        lines += events_of(monitor, records[start : start + 9], "all")
        store |= {key: monitor.dump_key(key) for key in monitor.take_changed_keys()}
        monitor = Monitor.restore(monitor.dump_header(), [store[key] for key in reversed(monitor.keys)])
    assert lines + monitor.flush("all").events == all_lines(windowed(key="host"), records)
