"""--scrape against exporters that work, fail and misbehave."""

import base64
import gzip
import signal
import socket
import ssl
import time
from itertools import islice
from pathlib import Path

import pytest
import trustme
from stream_ocsvm_connectors.formats.settings import InputSettings
from stream_ocsvm_connectors.prometheus import polled, scraping

from stream_ocsvm import Monitor
from tests.connectors.commands import wait_until
from tests.connectors.formats.telemetry import servers, spellings
from tests.connectors.formats.telemetry.servers import scripted
from tests.connectors.samples import written

PAGE = spellings.page(spellings.ROWS[0], has_times=False)
SECRET = "hunter2"


@pytest.fixture(autouse=True)
def _patient(monkeypatch):
    monkeypatch.setattr(scraping, "SHORTEST_TIMEOUT", scraping.LONGEST_TIMEOUT)


def scrapes(url, count, monitor=None, **settings):
    source = polled(InputSettings(scrape=url, every="1ms", **settings), is_live=True)
    return list(islice((batch for batch in source.batches(monitor or Monitor()) if batch.scrape), count))


def test_a_target_is_down_after_three_failures_in_a_row():
    with scripted(PAGE, 500, 500, PAGE, 500, 500, 500, 500, PAGE) as server:
        batches = scrapes(server.url, 9)
    assert [len(batch.records) for batch in batches] == [6, 0, 0, 6, 0, 0, 0, 0, 6]
    assert [index for index, batch in enumerate(batches) if batch.scrape.is_down] == [6, 7]


def drip(request, start=b"HTTP/1.0 200 OK\r\n\r\n"):
    request.wfile.write(start)
    while not request.server.is_over.wait(0.02):
        request.wfile.write(b"x")


@pytest.mark.parametrize("reply", [drip, lambda request: drip(request, b"HTTP/1.0 200 OK\r\nSlow: ")])
def test_the_time_limit_covers_the_whole_reply(monkeypatch, reply):
    monkeypatch.setattr(scraping, "LONGEST_TIMEOUT", 0.3)
    with scripted(reply) as server:
        assert scrapes(server.url, 1)[0].scrape.failure == "it did not answer within 0.3 s"


BAD_REPLIES = {
    "401 Unauthorized; check the credentials": 401,
    "holds no metrics": "<html>Node Exporter</html>",
    "cut short": lambda request: request.answer(PAGE.encode(), Content_Length=len(PAGE) + 1),
    "malformed": lambda request: request.answer(PAGE.encode(), Content_Encoding="gzip"),
    "larger than the limit": lambda request: request.answer(b"#" * (scraping.MAX_REPLY + 1)),
    "limit of 32 MiB": lambda request: request.answer(gzip.compress(bytes(1 << 24), 1) * 64, Content_Encoding="gzip"),
    "redirects too often": lambda request: request.answer(b"", 302, Location=request.path),
}


@pytest.mark.parametrize("cause", BAD_REPLIES)
def test_a_bad_reply_is_a_gap_with_its_cause_and_no_secret(caplog, cause):
    with scripted(BAD_REPLIES[cause]) as server:
        (batch,) = scrapes(server.url.replace("//", f"//ann:{SECRET}@") + f"?token={SECRET}", 1)
    assert cause in batch.scrape.failure
    assert (len(batch.records), batch.scrape.target) == (0, server.url)
    assert cause in caplog.text
    assert SECRET not in caplog.text


def test_a_closed_port_is_named_as_such():
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        assert "connection refused" in scrapes(f"http://127.0.0.1:{unheard.getsockname()[1]}", 1)[0].scrape.failure


def test_a_packed_page_behind_a_redirect_is_read_and_credentials_stay_with_their_host():
    with (
        scripted(lambda request: request.answer(gzip.compress(PAGE.encode()), Content_Encoding="gzip")) as other,
        scripted(lambda request: request.answer(b"", 307, Location=other.url)) as server,
    ):
        assert len(scrapes(server.url.replace("//", "//ann:a%2Fb@"), 1)[0].records) == 6
    assert server.requests[0].headers["Authorization"] == f"Basic {base64.b64encode(b'ann:a/b').decode()}"
    assert "Authorization" not in other.requests[0].headers


def test_https_needs_a_certificate_that_is_trusted(folder, monkeypatch):
    authority, tls = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("127.0.0.1").configure_cert(tls)
    authority.cert_pem.write_to_path("authority.pem")
    with scripted(PAGE, tls=tls) as server:
        assert "TLS failed (unable to get local issuer" in scrapes(server.url, 1)[0].scrape.failure
        monkeypatch.setenv("SSL_CERT_FILE", "authority.pem")
        assert len(scrapes(server.url, 1)[0].records) == 6


def test_the_interval_must_be_a_duration(run):
    assert "such as" in run("watch", "--every", "15", code=2).err


def test_a_token_may_come_from_a_file(folder):
    with scripted(PAGE) as server:
        scrapes(server.url, 1, scrape_token_file=written("token", f"{SECRET}\n"))
    assert server.requests[0].headers["Authorization"] == f"Bearer {SECRET}"


def test_a_sample_that_comes_again_with_its_old_time_is_judged_once():
    first, second = map(spellings.page, spellings.ROWS[:2])
    with scripted(first, first, second) as server:
        assert [len(batch.records) for batch in scrapes(server.url, 3)] == [6, 0, 6]


def test_each_target_is_a_key_and_a_key_for_each_series_keeps_its_name():
    def keys(urls, monitor):
        for batch in scrapes(urls, 3 * len(urls), monitor):
            monitor.process(batch.records)
        return sorted(monitor.keys)

    with scripted("load 1\nfree 2\n") as one, scripted("load 1\n") as other:
        here, there = (f"instance=127.0.0.1:{server.server_port}" for server in (one, other))
        assert keys([one.url], Monitor()) == [here]
        assert keys([one.url, other.url], Monitor()) == sorted([here, there])
        assert keys([one.url, f"{one.url}/more"], Monitor()) == [f"{here},job=/metrics", f"{here},job=/metrics/more"]
        assert keys([one.url], by_series := Monitor(per_series=True)) == ["free", "load"]
        assert keys([one.url], Monitor(seed=by_series)) == keys([one.url], by_series) == ["free", "load"]
        assert len(keys([one.url, other.url], Monitor(per_series=True))) == 3


@pytest.mark.parametrize(
    "url",
    [
        f"ann:{SECRET}@exporter.invalid",
        f"http://ann:{SECRET}/x@exporter.invalid",
        f"http://ann:1/{SECRET}@exporter.invalid",
    ],
)
def test_a_wrong_address_is_refused_without_being_shown(run, url):
    refusal = run("watch", "--scrape", url, code=2).err
    assert "--scrape needs an address" in refusal
    assert SECRET not in refusal


def test_an_outage_from_the_start_opens_an_incident_that_closes_in_the_next_run(start):
    with scripted(503) as server:
        flags = (
            "--scrape",
            server.url.replace("//", f"//ann:{SECRET}@"),
            "--every",
            "20ms",
            "--emit",
            "incidents",
            "--state",
            "state",
        )
        down = start("watch", *flags)
        down.out.until("incident_opened")
        down.terminate()
        before = down.result()
        server.replies = (PAGE,)
        up = start("watch", *flags)
        up.out.until("incident_closed")
        up.terminate()
        after = up.result()
    (opened,), (closed,) = before.events, after.events
    assert (opened["cause"], opened["key"], opened["incident"]) == ("target_down", server.url, closed["incident"])
    assert "scrapes failed" in before.err
    assert SECRET not in before.out + before.err + after.out + after.err
    assert SECRET.encode() not in Path("state").read_bytes()


def test_a_signal_waits_for_neither_the_reply_nor_the_next_scrape(start):
    with scripted(drip) as server:
        process = start("watch", "--scrape", server.url, "--every", "1h")
        wait_until(lambda: server.requests)
        process.send_signal(signal.SIGINT)
        assert "0 of 0 scrapes failed" in process.result(130).err


def test_the_real_node_exporter_and_prometheus(start, run, program, folder):
    with servers.node_exporter(program) as exporter, servers.prometheus(program, folder, exporter) as prometheus:
        process = start(
            "watch", "--scrape", f"http://{exporter}/metrics", "--every", "200ms", "--emit", "all", "--strict"
        )
        process.out.until("node_cpu_seconds_total")
        process.terminate()
        direct = process.result().events

        (federated,) = scrapes(f'{prometheus}/federate?match[]={{job="node"}}', 1, series="*")
        now = time.time()
        query = '{__name__=~"node_load1|node_cpu_seconds_total|go_gc_duration_seconds.*"}'
        answer = servers.get(f"{prometheus}/api/v1/query_range", query=query, start=now - 1, end=now, step=0.2)

    assert [event["labels"] for event in direct] == [{"instance": exporter}] * len(direct)
    assert 'node_cpu_seconds_total{cpu=\\"0\\",mode=\\"idle\\"}' in process.out.all()
    assert "go_gc_duration_seconds" not in process.out.all()
    by_name = {sample.name: sample for sample in federated.records}
    assert not federated.bad
    assert by_name["node_cpu_seconds_total"].counters == ("value",)
    assert by_name["go_gc_duration_seconds"].is_histogram
    assert by_name["node_load1"].labels == {"name": "node_load1", "job": "node", "instance": exporter}
    replayed = run("watch", "--emit", "all", "--strict", "--per-series", "--series", "*", stdin=answer).events
    assert {event["labels"]["name"] for event in replayed} == {
        "node_load1",
        "node_cpu_seconds_total",
        "go_gc_duration_seconds",
    }
