"""Fields watched as names, record by record."""

import numpy as np
import pytest

from stream_ocsvm import Monitor
from tests.library.samples import calm, events_of, reloaded, stamped


def methods(count, seed=0, **extra):
    drawn = np.random.default_rng(seed).choice(["GET", "POST", "HEAD"], count, p=[0.8, 0.19, 0.01])
    return [{"method": method, **extra} for method in drawn.tolist()]


def texts(monitor, records, batch=10_000):
    return [line["because"][0]["text"] for line in events_of(monitor, records, batch=batch)]


@pytest.mark.parametrize("count", [300, 5000])
def test_a_new_value_alerts_by_name_though_the_records_have_no_number(count):
    monitor = Monitor(categories="method")
    outcome = monitor.process([*methods(count), {"method": "PUT"}, {"method": "TRACE"}])
    assert (outcome.causes[-2:], outcome.rejected) == ([count, count + 1], [])
    assert outcome.alerts <= 3
    line = outcome.events[-1]
    assert (line["because"][0]["text"], line["because"][0]["feature"]) == ("method TRACE is new", "method")
    assert line["decision"] < 0 < line["score"]


def test_a_very_rare_value_alerts_until_it_is_common():
    monitor = Monitor(categories="method").fit([{"method": "PUT"}, *methods(10_000)])
    found = texts(monitor, [{"method": "PUT"}] * 100)
    assert (found[0], len(found)) == ("method PUT is rare: 0.01% of earlier records had it", 10)


def test_a_value_is_new_to_each_key_by_itself():
    monitor = Monitor(key="host", categories="method").fit(
        methods(500, host="a") + [{"method": "PUT", "host": "b"}] * 500
    )
    lines = events_of(monitor, [{"method": "PUT", "host": host} for host in "ba"])
    assert [line["key"] for line in lines] == ["a"]


def test_a_number_among_the_categories_is_a_name_however_it_is_written():
    monitor = Monitor(categories="status").fit(calm(500, status=200))
    assert monitor.fields == ["cpu", "latency"]
    typical = {"cpu": 50.0, "latency": 20.0}
    assert texts(monitor, [typical | {"status": status} for status in ("200", 200.0, None, 201)]) == [
        "status 201 is new"
    ]


def test_an_id_takes_bounded_memory_and_draws_a_warning_but_no_alert(caplog):
    monitor = Monitor(categories="user")
    assert not texts(monitor, [{"user": f"{n}-{'x' * 1000}"} for n in range(5000)])
    assert len(monitor.dump_key(None)) < 100_000
    assert caplog.text.count("'user' has more than 500 values") == 1


@pytest.mark.parametrize("alert_rate", [0.001, "1/1000m"])
def test_a_long_tail_of_values_keeps_to_the_alert_rate(alert_rate):
    records = stamped([{"path": int(path)} for path in np.random.default_rng(0).zipf(2.5, 20_000)])
    assert len(texts(Monitor(categories="path", alert_rate=alert_rate), records)) <= 40


def test_verdicts_survive_any_batching_and_a_restart(tmp_path):
    rng = np.random.default_rng(0)
    records = [{"host": f"h{rng.zipf(2) % 5}", "kind": int(rng.zipf(4))} for _ in range(3000)]
    chosen = {"key": "host", "categories": "kind", "max_keys": 4, "half_life": 500, "warmup": 50}
    whole, monitor = events_of(Monitor(**chosen), records), Monitor(**chosen)
    first = events_of(monitor, records[:1500], batch=7)
    assert first + events_of(reloaded(monitor, tmp_path), records[1500:]) == whole != []


def test_accept_makes_a_rare_value_normal():
    monitor = Monitor(categories="method").fit(methods(10_000))
    assert texts(monitor, [{"method": "PUT"}])
    monitor.accept()
    assert not texts(monitor, [{"method": "PUT"}])
