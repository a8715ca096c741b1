"""What an on-call engineer gets from watch --scrape with no other flag."""

import socket
from urllib.parse import urlsplit

import numpy as np

from stream_ocsvm import Monitor
from tests.connectors.commands import wait_until
from tests.connectors.formats.telemetry.servers import scripted
from tests.connectors.samples import written

MIB = 1 << 20


def page(used, random, time=""):
    return (
        f"node_memory_AnonPages_bytes {(used + random.normal()) * MIB} {time}\n"
        f'node_hwmon_temp_celsius{{chip="cpu"}} {50 + random.normal()} {time}\n'
    )


def exporter(is_faulty):
    """Its samples are 15 s apart, however often it is asked. Each replica gets its own run of them."""
    random, asked = np.random.default_rng(0), {}

    def reply(request):
        count = asked[request.path] = asked.get(request.path, 0) + 1
        used = 3482 if is_faulty and count > 150 else 210
        request.answer(page(used, random, 1714521600_000 + 15_000 * count).encode())

    return scripted(reply), asked


def test_two_replicas_give_one_alert_that_names_the_machine_and_the_series_in_its_unit(start, alertmanager, hook):
    (ill, asked), (well, _) = exporter(is_faulty=True), exporter(is_faulty=False)
    with ill as ill, well as well:
        flags = ("--every", "10ms", "--page-max-age", "none", "--alertmanager", alertmanager.url, "--webhook", hook.url)
        flags += ("--emit", "incidents")
        replicas = [start("watch", "--scrape", f"{ill.url}?{name}", "--scrape", well.url, *flags) for name in "ab"]
        wait_until(lambda: len(asked) == 2 and min(asked.values()) > 250)
        for replica in replicas:
            replica.terminate()
            replica.result()
    assert [post["type"] for post in hook.taken].count("incident_opened") == 2
    wait_until(lambda: len(alertmanager.notified("firing")) == len(alertmanager.firing()))
    (alert,) = (each for each in alertmanager.notified("firing") if each["labels"]["severity"] == "critical")
    expected = {"instance": urlsplit(ill.url).netloc, "hostname": socket.gethostname()}
    assert (expected | {"ocsvm_metric": "node_memory_AnonPages_bytes"}).items() <= alert["labels"].items()
    assert "node_memory_AnonPages_bytes is 3.4 GiB, expected 21" in alert["annotations"]["summary"]
    assert expected["hostname"] in alert["annotations"]["summary"]


def test_a_pipe_that_pauses_has_its_last_scrape_judged(start):
    process, random = start("watch", "--emit", "all"), np.random.default_rng(0)
    process.send("".join(page(210, random, 1714521600_000 + 15_000 * at) for at in range(3)))
    process.out.until("1714521630")
    assert process.poll() is None


def test_so_has_each_run_with_a_state(run):
    random = np.random.default_rng(0)
    pages = [page(210, random, 1714521600_000 + 15_000 * at) for at in range(3)]
    run("watch", written("in", "".join(pages[:2])), "--state", "state")
    result = run("watch", "--state", "state", "--emit", "all", stdin=pages[2])
    assert len(result.events) == len(Monitor.load("state").keys)
    assert result.out.count("1714521630") >= len(result.events)
