"""When watch closes a window that no later record closes."""

import json

from tests.connectors.samples import json_lines

START = 1714521600


def requests(seconds, first=0):
    return json_lines({"time": START + second, "ms": 20 + second % 7} for second in range(first, first + seconds))


def counts(events):
    return [event["record"]["count"] for event in events]


def test_the_last_window_is_judged_at_the_end_unless_a_state_goes_on_with_it(run):
    flags = ("--window", "10s", "--lateness", "8s", "--emit", "all")
    whole = run("watch", *flags, stdin=requests(100)).events
    assert counts(whole) == [10] * 10
    first = run("watch", *flags, "--state", "state", stdin=requests(42)).events
    second = run("watch", *flags, "--state", "state", stdin=requests(58, first=42)).events
    assert (len(first), len(second)) == (3, 6)  # the latest windows wait for late records
    assert first + second == whole[:9]


def test_the_wall_clock_closes_windows_when_a_live_stream_stops(start):
    process = start("watch", "--window", "1s", "--lateness", 0, "--emit", "all")
    process.send(requests(5))
    lines = process.out.until('"count":0').split("\n")[:-1]
    assert counts(map(json.loads, lines))[:5] == [1] * 5
