"""What watch shows over HTTP."""

import re
import socket

import urllib3
from prometheus_client.parser import text_string_to_metric_families

from tests.connectors.commands import wait_until
from tests.connectors.receivers import get
from tests.connectors.samples import Host, json_lines, readings


def figures(url):
    families = text_string_to_metric_families(get(f"{url}/metrics").data.decode())
    return {sample.name.removeprefix("stream_ocsvm_"): sample.value for each in families for sample in each.samples}


def test_metrics_probes_and_incidents_follow_the_run(start, hook):
    hook.status, web, db = 503, Host(), Host("db")
    process = start("watch", *Host.FLAGS, "--http-port", 0, "--webhook", f"{hook.url}/hunter2", "--state", "state")
    url = "http://" + re.search(r"127\.0\.0\.1:\d+", process.err.until("Paging"))[0]
    wait_until(lambda: get(f"{url}/readyz").status == 200)
    assert get(f"{url}/incidents").json() == []

    process.send(web.normal() + db.normal(5) + "{\n" + web.faulty())
    expected = {"records_total": 416, "bad_records_total": 1, "warm_keys": 1, "warming_keys": 1, "open_incidents": 1}
    wait_until(lambda: expected.items() <= figures(url).items() and get(f"{url}/readyz").status == 503)
    (incident,) = get(f"{url}/incidents").json()
    assert (incident["key"], incident["outcome"], incident["alerts"]) == ("web", "open", 10)
    assert get(f"{url}/readyz").data == b"Trouble with webhook 1: it answered 503 Service Unavailable\n"
    assert get(f"{url}/healthz").status == 200
    now = figures(url)
    assert min(now[name] for name in ("page_failures_total", "pages_pending", "snapshots_total", "alerts_total")) > 0
    assert b"hunter2" not in get(f"{url}/metrics").data
    assert urllib3.request("POST", f"{url}/incidents").status == 405
    assert get(f"{url}/other").status == 404

    hook.status = 200
    process.send(web.normal(20))
    expected = {"open_incidents": 0, "pages_pending": 0}
    wait_until(lambda: expected.items() <= figures(url).items() and get(f"{url}/readyz").status == 200)
    assert figures(url)["pages_delivered_total"] == len(hook.taken) >= 2


def test_a_port_that_is_taken_names_the_flag(run):
    with socket.create_server(("127.0.0.1", 0)) as holder:
        assert "--http-port" in run("watch", "--http-port", holder.getsockname()[1], stdin="1\n", code=1).err


def served(process):
    return "http://" + re.search(r"127\.0\.0\.1:\d+", process.err.until("readyz on 127.0.0.1:"))[0]


def test_refused_keys_make_it_unready_and_are_counted_like_late_records(start):
    process = start("watch", "--key", "host", "--max-keys", 2, "--window", "10s", "--http-port", 0)
    url = served(process)
    wait_until(lambda: get(f"{url}/readyz").status == 200)
    places = [(second, host) for second in range(100) for host in "abc"] + [(50, "b")]
    process.send(json_lines({"time": 1714521600 + second, "host": host} for second, host in places))
    wait_until(lambda: {"refused_records_total": 100, "late_records_total": 1}.items() <= figures(url).items())
    wait_until(lambda: b"max_keys" in get(f"{url}/readyz").data)
    process.err.until("of the key 'b' that came after its window had closed")


def test_series_shows_each_fields_latest_value_in_its_band(start):
    process, name = start("watch", "--key", "host", "--preset", "metrics", "--http-port", 0), 'a"\\\n}'
    url, records = served(process), readings(spikes=(400,), host=name)
    process.send(json_lines(records))

    def shown():
        families = text_string_to_metric_families(get(f"{url}/series").data.decode())
        samples = [sample for family in families for sample in family.samples]
        assert all(sample.labels["host"] == sample.labels["ocsvm_key"] == name for sample in samples)
        return {(each.labels.get("ocsvm_metric"), each.name.rpartition("_")[2]): each.value for each in samples}

    wait_until(lambda: shown().get(("cpu", "value")) == records[-1]["cpu"])
    now = shown()
    assert 25 < now["cpu", "low"] < now["cpu", "expected"] < now["cpu", "high"] < 55
    assert now["load", "low"] < now["load", "value"] < now["load", "high"]
    assert now[None, "excess"] > 1
