"""What watch shows over HTTP."""

import re
import socket

import urllib3
from prometheus_client.parser import text_string_to_metric_families

from tests.connectors.commands import wait_until
from tests.connectors.receivers import get
from tests.connectors.samples import Host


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
