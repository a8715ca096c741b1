"""Queries and backfills against a server that fails and misbehaves, on a clock that the tests turn."""

import base64
import json
import re
import ssl
from urllib.parse import parse_qsl, urlsplit

import pytest
import trustme
from stream_ocsvm_connectors.formats.settings import InputSettings
from stream_ocsvm_connectors.prometheus import api, polled, querying, targets

from stream_ocsvm import Monitor, SettingsError, StreamOcsvmError
from tests.connectors.formats.telemetry.servers import scripted
from tests.connectors.samples import written

NOW = 1_714_521_607  # seven seconds past a whole minute
NEWEST = NOW - 67  # the last whole minute that is a minute ago
SECRET = "hunter2"


class Clock:
    now = NOW

    def time(self):
        return self.now

    monotonic = time

    def sleep(self, seconds):
        self.now += max(seconds, 1)


@pytest.fixture(autouse=True)
def clock(monkeypatch):
    clock = Clock()
    monkeypatch.setattr(querying, "time", clock)
    monkeypatch.setattr(targets, "time", clock)
    return clock


def error(status, message):
    return status, {"status": "error", "errorType": "execution", "error": message}


def answering(trouble=lambda query, times: None, hosts="ab"):
    """A series' value is its time. `trouble` may give a status and a body, or more fields for the answer."""

    def reply(request):
        body = request.rfile.read(int(request.headers.get("Content-Length", 0))).decode()
        form = request.form = dict(parse_qsl(body or urlsplit(request.path).query))
        times = request.times = range(int(form["start"]), int(form["end"]) + 1, int(form["step"]))
        result = [{"metric": {"host": host}, "values": [[at, str(at)] for at in times]} for host in hosts]
        answer = {"status": "success", "data": {"resultType": "matrix", "result": result}}
        found = trouble(form["query"], times) or {}
        status, answer = found if isinstance(found, tuple) else (200, answer | found)
        request.answer(json.dumps(answer).encode(), status)

    return scripted(reply)


class Run:
    """Takes batches as watch does, until the step at `until` or the batch that `stops` it."""

    def __init__(self, server, until=None, monitor=None, stops=lambda run: False, **settings):
        settings = {"prometheus": server.url, "query": ["x=x"], "every": "1m"} | settings
        self.source, self.monitor = polled(InputSettings(**settings), until is not None), monitor or Monitor()
        self.samples, self.scrapes, self.backfilled, self.sizes = [], [], [], []
        for batch in self.source.batches(self.monitor, resumes=True):
            self.samples += batch.records
            self.sizes.append(len(batch.records))
            self.backfilled += [sample["timestamp"] for sample in batch.records if self.source.is_backfilling]
            self.scrapes += filter(None, [batch.scrape])
            self.source.advance(batch.end)
            if stops(self) or (until and self.monitor.position["queries"]["judged_through"] >= 1000 * until):
                break

    def times(self, name="x"):
        own = [sample for sample in self.samples if sample.key == f'{name}{{host="a"}}']
        assert all(sample["value"] == sample["timestamp"] for sample in own)
        return [sample["timestamp"] for sample in own]

    @property
    def down(self):
        return {scrape.target for scrape in self.scrapes if scrape.is_down}

    def count(self, outcome, name="x"):
        counts = next(iter(self.source.collect())).samples
        return sum(each.value for each in counts if each.labels == {"query": name, "outcome": outcome})


def minutes(first, last):
    """Counted from the newest step at the start."""
    return list(range(NEWEST + 60 * first, NEWEST + 60 * last + 1, 60))


def test_history_and_the_live_stream_are_one_series_at_whole_steps_in_the_past(clock):
    def is_past(query, times):
        assert times[-1] <= clock.now - 60

    with answering(is_past) as server:
        run = Run(server, NEWEST + 300, backfill="2h", query=["x=x", "y=y"])
    assert run.times("x") == run.times("y") == minutes(-119, 5)
    assert [sample["timestamp"] for sample in run.samples] == sorted(4 * minutes(-119, 5))
    assert set(run.backfilled) == set(minutes(-119, 0))


def test_a_backfill_keeps_within_the_limits_of_the_server_and_of_memory(monkeypatch):
    with answering(hosts="a") as server:
        assert Run(server, backfill="21d").times() == minutes(1 - 21 * 1440, 0)
    assert max(len(request.times) for request in server.requests) == 11_000
    assert len(server.requests) < 10

    monkeypatch.setattr(querying, "SAMPLES_IN_MEMORY", 1000)
    monkeypatch.setattr(querying, "SAMPLES_IN_BATCH", 105)
    with answering(hosts="abcdefghij") as server:
        run = Run(server, backfill="10h")
    assert (run.times(), max(len(request.times) for request in server.requests)) == (minutes(-599, 0), 100)
    assert max(run.sizes) <= 120
    assert all(size % 10 == 0 for size in run.sizes)


@pytest.mark.parametrize("refusal", [error(422, "would load too many samples"), error(503, "query timed out"), None])
def test_a_range_that_is_too_much_is_asked_for_in_parts(monkeypatch, refusal):
    monkeypatch.setattr(api, "MAX_REPLY", 1 << 20 if refusal else 6000)
    with answering(lambda query, times: len(times) > 100 and refusal) as server:
        run = Run(server, backfill="1d")
    assert (run.times(), run.down) == (minutes(-1439, 0), set())
    assert len(server.requests) < 50


@pytest.mark.parametrize("stop_after", [1, 40, 500])
def test_an_interrupted_backfill_resumes_and_what_came_since_is_not_history(clock, stop_after):
    with answering() as server:
        first = Run(server, NEWEST, backfill="1d", stops=lambda run: len(run.samples) >= stop_after)
        clock.now += 600
        second = Run(server, NEWEST + 600, first.monitor, backfill="1d")
    assert second.backfilled
    assert first.times() + second.times() == minutes(-1439, 10)
    assert max(second.backfilled) == NEWEST


def test_a_restart_catches_up_also_at_another_step(clock):
    with answering() as server:
        first = Run(server, NEWEST + 60)
        clock.now += 3600
        second = Run(server, NEWEST + 3600, first.monitor, every="30s", backfill="21d")
    assert first.times() == minutes(0, 1)
    assert (second.times(), second.backfilled) == (list(range(NEWEST + 90, NEWEST + 3661, 30)), [])


@pytest.mark.parametrize("status", [401, 429, 502, 503])
def test_an_outage_is_one_incident_and_loses_no_step(clock, status):
    with answering(lambda query, times: NOW + 100 < clock.now < NOW + 1000 and (status, "")) as server:
        run = Run(server, NEWEST + 1200, query=["x=x", "y=y"])
    assert run.times("x") == run.times("y") == minutes(0, 20)
    assert run.down == {server.url}
    assert run.scrapes[-1].failure is None


def test_a_server_that_is_down_at_the_start_is_waited_for(clock):
    with answering(lambda query, times: clock.now < NOW + 200 and (503, "")) as server:
        run = Run(server, NEWEST + 300, backfill="10m")
    assert (run.times(), run.down) == (minutes(-9, 5), {server.url})


@pytest.mark.parametrize("status", [422, 500])
def test_a_query_that_fails_later_is_an_incident_and_does_not_hold_up_the_others(caplog, status):
    def trouble(query, times):
        return query == "x" and set(times) & set(minutes(3, 12)) and error(status, "many-to-many matching")

    with answering(trouble) as server:
        run = Run(server, NEWEST + 1800, query=["x=x", "y=y"])
    assert run.times("y") == minutes(0, 30)
    assert run.times("x") == minutes(0, 2) + minutes(13, 30)
    assert "query x" in run.down
    assert [scrape.failure for scrape in run.scrapes if scrape.target == "query x"][-1] is None
    assert run.count("failed") >= 3
    assert "many-to-many matching" in caplog.text


def test_a_bad_stretch_of_history_is_a_gap_and_no_incident(caplog):
    bad = set(minutes(-2000, -1000))
    with answering(lambda query, times: bad & set(times) and error(422, "many-to-many matching")) as server:
        run = Run(server, NEWEST, backfill="2d")
    assert set(minutes(-2879, -2001) + minutes(-1000 + querying.LONGEST_GAP, 0)) <= set(run.times())
    assert (run.down, caplog.text.count("That leaves a gap")) == (set(), 1)
    assert len(server.requests) < 100


def test_a_partial_answer_is_asked_for_again_before_it_is_judged(clock, caplog):
    partial = {"warnings": ["store 1 is unreachable"], "data": {"resultType": "matrix", "result": []}}
    with answering(lambda query, times: NOW + 100 < clock.now < NOW + 150 and partial) as server:
        run = Run(server, NEWEST + 300)
    assert (run.times(), run.count("partial")) == (minutes(0, 5), 2)
    assert caplog.text.count("store 1 is unreachable") == 1

    with answering(lambda query, times: {"warnings": partial["warnings"]}) as server:
        assert Run(server, NEWEST + 900).times() == minutes(5, 15)
    assert "stay partial" in caplog.text


def test_a_warning_of_the_query_engine_is_shown_but_is_not_a_partial_answer(caplog):
    with answering(lambda query, times: {"warnings": ['PromQL warning: bucket label "le" is missing']}) as server:
        assert Run(server, NEWEST + 60).count("partial") == 0
    assert 'bucket label "le"' in caplog.text


def test_an_empty_answer_is_told_once_and_counted(caplog):
    nothing = {"data": {"resultType": "matrix", "result": []}}
    with answering(lambda query, times: times[0] in minutes(2, 5) and nothing) as server:
        run = Run(server, NEWEST + 420)
    assert (run.count("empty"), caplog.text.count("returns nothing")) == (4, 1)
    assert run.source.summary() == ["8 requests (4 empty)"]
    with answering(lambda query, times: nothing) as server, pytest.raises(StreamOcsvmError, match="No query gave"):
        Run(server, backfill="1h")


def test_history_that_is_shorter_than_was_asked_for_is_told(caplog):
    def retained(query, times):
        values = [[at, str(at)] for at in times if at >= NEWEST - 15 * 3600]
        return {"data": {"resultType": "matrix", "result": [{"metric": {"host": "a"}, "values": values}]}}

    with answering(retained) as server:
        Run(server, backfill="15h")
        assert "history" not in caplog.text
        assert Run(server, backfill="21h").times() == minutes(-900, 0)
    assert "has only 15 h of history" in caplog.text


def test_steps_that_were_not_asked_for_are_not_judged_twice():
    def widened(query, times):
        values = [[at, str(at)] for at in range(times[0] - 60, times[-1] + 61, 60)]
        return {"data": {"resultType": "matrix", "result": [{"metric": {"host": "a"}, "values": values}]}}

    with answering(widened) as server:
        assert Run(server, NEWEST + 120, backfill="1h").times() == minutes(-59, 2)


@pytest.mark.parametrize(
    ("reply", "words"),
    [
        (error(400, "1:5: parse error: unclosed left parenthesis"), "query x: 1:5: parse error"),
        (error(422, "many-to-many matching"), "query x: many-to-many"),
        ((401, f"bad token {SECRET}"), "check the credentials and --prometheus-tenant"),
        ((404, ""), "for Mimir ends in /prometheus"),
        ((200, "<html>"), "not an answer of Prometheus's API"),
    ],
)
def test_a_mistake_stops_the_start_and_shows_no_secret(reply, words):
    with answering(lambda query, times: reply) as server, pytest.raises(SettingsError, match=words) as refusal:
        Run(server, NEWEST, prometheus=server.url.replace("//", f"//ann:{SECRET}@") + f"?token={SECRET}")
    assert SECRET not in str(refusal.value)


def test_a_query_that_has_worked_does_not_stop_a_restart_but_a_changed_one_does(clock):
    with answering(lambda query, times: clock.now > NOW + 100 and error(422, "many-to-many matching")) as server:
        monitor = Run(server, NEWEST).monitor
        clock.now += 120
        assert Run(server, NEWEST + 300, monitor).down == {"query x"}
        with pytest.raises(SettingsError, match="many-to-many"):
            Run(server, NEWEST + 600, monitor, query="x=other")


def test_fit_and_backtest_give_up_on_a_server_that_stays_away():
    with (
        answering(lambda query, times: times[0] < NEWEST and (502, "")) as server,
        pytest.raises(StreamOcsvmError, match=r"Gave up.*502"),
    ):
        Run(server, backfill="1h")


def test_credentials_and_the_tenant_are_sent_and_never_shown(folder, caplog):
    caplog.set_level("INFO")
    with answering() as server:
        url = server.url.replace("//", f"//ann:{SECRET}@") + "?dedup=true"
        run = Run(server, NEWEST, prometheus=url, prometheus_tenant=SECRET)
        Run(server, NEWEST, prometheus_token_file=written("token", f"{SECRET}\n"))
    first, last = server.requests[0], server.requests[-1]
    assert first.headers["Authorization"] == f"Basic {base64.b64encode(f'ann:{SECRET}'.encode()).decode()}"
    assert first.headers["X-Scope-OrgID"] == first.headers["THANOS-TENANT"] == SECRET
    assert (first.form["dedup"], first.form["timeout"]) == ("true", "30")
    assert last.headers["Authorization"] == f"Bearer {SECRET}"
    link = run.source.link({"key": "a", "because": [{"feature": 'x{host="a"}'}]})
    assert link == f"{server.url}/graph?g0.expr=x&g0.tab=0"
    assert SECRET not in caplog.text + json.dumps(run.monitor.position)


def test_a_private_authority_and_a_client_certificate(folder):
    authority, tls = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("127.0.0.1").configure_cert(tls)
    authority.configure_trust(tls)
    tls.verify_mode = ssl.CERT_REQUIRED
    authority.cert_pem.write_to_path("ca.pem")
    authority.issue_cert("client.test").private_key_and_cert_chain_pem.write_to_path("client.pem")
    with answering() as plain, scripted(*plain.replies, tls=tls) as server:
        with pytest.raises(SettingsError, match="TLS failed"):
            Run(server, NEWEST)
        assert Run(server, NEWEST, prometheus_ca_file="ca.pem", prometheus_cert_file="client.pem").times() == [NEWEST]


def test_a_long_query_is_posted():
    expression = " + ".join(['x{a="b&c=d"}'] * 400)
    with answering() as server:
        Run(server, NEWEST, query={"x": expression})
    assert {(request.command, request.form["query"]) for request in server.requests} == {("POST", expression)}


@pytest.mark.parametrize(
    "query", ['up{job="a"}', "sum(up)", "up == 1", "a=", "a b=up", ["a=up", "a=down"], {"a-b": "up"}]
)
def test_a_query_needs_a_name_of_its_own(query):
    with pytest.raises(ValueError, match=re.compile("NAME=EXPR|name of its own")):
        InputSettings(query=query)
