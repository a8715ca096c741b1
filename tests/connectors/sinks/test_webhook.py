"""Each incident line reaches a webhook in order and at least once, whatever the receiver does."""

import base64
import ssl
import time

import pytest
import trustme
from stream_ocsvm_connectors.http import backoff, client
from stream_ocsvm_connectors.sinks import delivery, webhook

from stream_ocsvm import Monitor
from tests.connectors.commands import wait_until
from tests.connectors.receivers import Hook, free_port
from tests.connectors.samples import Host, written

NOWHERE = "http://127.0.0.1:1"  # refused before anything is sent


@pytest.fixture(autouse=True)
def quick_retries(monkeypatch):
    monkeypatch.setattr(backoff, "FIRST_SECONDS", 0.01)


def episodes(count=1, name="web"):
    host = Host(name)
    return host.normal() + "".join(host.faulty() + host.normal(20) for _ in range(count))


def without_text(posts):
    return [{name: value for name, value in post.items() if name != "text"} for post in posts]


@pytest.mark.parametrize("emit", ["alerts", "incidents", "all"])
def test_every_incident_line_is_posted_with_a_text_whatever_is_emitted(run, hook, emit):
    lines = run("watch", *Host.FLAGS, "--emit", "updates", stdin=episodes(2)).events
    paged = run("watch", *Host.FLAGS, "--emit", emit, "--webhook", hook.url, stdin=episodes(2))
    assert without_text(hook.taken) == lines
    assert paged.out == run("watch", *Host.FLAGS, "--emit", emit, stdin=episodes(2)).out
    assert hook.taken[0]["text"].startswith("Incident opened (critical) for `web`: `cpu is ")
    assert "recovered after 10 records and 10 alerts" in hook.taken[-1]["text"]
    assert [request.headers["Idempotency-Key"] for request in hook.requests] == [line["id"] for line in lines]


def test_labels_are_added_to_each_post(run, hook):
    run("watch", *Host.FLAGS, "--webhook", hook.url, "--labels", "team=db,tier=1", stdin=episodes())
    assert hook.taken[0]["labels"] == {"host": "web", "team": "db", "tier": "1"}


@pytest.mark.parametrize("status", [408, 429, 500, 503])
def test_a_passing_failure_is_tried_again_in_order_and_reported_once(run, hook, status):
    hook.script.extend([(status, {})] * 3)
    result = run("watch", *Host.FLAGS, "--emit", "updates", "--webhook", hook.url, stdin=episodes())
    assert without_text(hook.taken) == result.events
    assert [request.body for request in hook.requests[:3]] == [hook.taken[0]] * 3
    assert result.err.count(f"Trouble with webhook 1: it answered {status}") == 1
    assert "taking pages again" in result.err


def test_retry_after_is_obeyed(run, hook):
    hook.script.append((429, {"Retry-After": "1"}))
    started = time.monotonic()
    run("watch", *Host.FLAGS, "--webhook", hook.url, stdin=episodes())
    assert time.monotonic() - started >= 1
    assert hook.taken[0] == hook.requests[0].body


def test_a_retry_after_beyond_the_wait_at_exit_is_not_waited_for(run, hook):
    hook.script.append((503, {"Retry-After": "Fri, 31 Dec 2100 23:59:59 GMT"}))
    result = run("watch", *Host.FLAGS, "--webhook", hook.url, "--drain-timeout", 600, stdin=episodes())
    assert len(hook.requests) == 1
    assert "could not be delivered. With --state" in result.err


@pytest.mark.parametrize("status", [302, 400, 401, 404])
def test_a_permanent_refusal_is_reported_once_and_not_repeated(run, hook, status):
    hook.script.extend([(status, {"Location": f"{hook.url}/elsewhere"})] * 3)
    result = run("watch", *Host.FLAGS, "--emit", "updates", "--webhook", hook.url, stdin=episodes(3))
    assert without_text(request.body for request in hook.requests) == result.events
    assert result.err.count("refused a page") == 1


def test_a_receiver_that_stalls_holds_up_neither_the_judging_nor_another_receiver(run, hook, monkeypatch):
    monkeypatch.setattr(delivery, "TIMEOUT_SECONDS", 0.5)
    hook.is_awake.clear()
    with Hook() as healthy:
        flags = ("--emit", "updates", "--webhook", hook.url, "--webhook", healthy.url, "--drain-timeout", 2)
        result = run("watch", *Host.FLAGS, *flags, stdin=episodes(2))
    assert list({post["id"]: None for post in healthy.taken}) == [line["id"] for line in result.events]
    assert "Trouble with webhook 1: it did not answer" in result.err


def test_the_next_run_delivers_only_to_the_receiver_that_lacks_the_lines(run, hook):
    hook.status = 500
    with Hook() as healthy:
        flags = (*Host.FLAGS, "--state", "state", "--webhook", f"{healthy.url},{hook.url}")
        first = run("watch", written("in", episodes(2)), *flags, "--emit", "updates", "--drain-timeout", 1)
        assert "The next run sends them" in first.err
        run("watch", "in", "--state", "state")  # a run that pages nobody loses nothing
        hook.status = 200
        run("watch", "in", *flags)
        run("watch", "in", *flags)
    assert without_text(hook.taken) == without_text(healthy.taken) == first.events


def test_lines_for_a_wrong_address_go_to_the_corrected_one(run, hook):
    flags = (written("in", episodes()), *Host.FLAGS, "--state", "state", "--emit", "updates")
    first = run("watch", *flags, "--webhook", f"http://127.0.0.1:{free_port()}", "--drain-timeout", 0)
    run("watch", *flags, "--webhook", hook.url)
    assert without_text(hook.taken) == first.events


def test_a_full_queue_drops_the_oldest_and_says_so(run, hook, monkeypatch):
    monkeypatch.setattr(webhook, "MOST_LINES", 3)
    result = run("watch", *Host.FLAGS, "--emit", "updates", "--webhook", hook.url, stdin=episodes(4))
    assert without_text(hook.taken) == result.events[-3:]
    assert result.err.count("is full") == 1


def test_a_line_from_stdin_outlives_kill_9_without_waiting_for_a_checkpoint(start, run, hook):
    hook.status, host = 503, Host()
    flags = (*Host.FLAGS, "--state", "state", "--checkpoint-every", 3600, "--webhook", hook.url)
    process = start("watch", *flags)
    process.send(host.normal() + host.faulty())
    wait_until(lambda: hook.requests)
    process.kill()
    process.wait()
    hook.status = 200
    run("watch", *flags, stdin=host.normal(20))
    assert hook.taken[0] == hook.requests[0].body
    assert (hook.taken[-1]["type"], hook.taken[-1]["incident"]) == ("incident_closed", hook.taken[0]["incident"])


def test_users_text_cannot_become_a_mention_a_link_or_markup(run, hook):
    name = "<!channel> @everyone `[x](http://127.0.0.1)` &\r\nX-Injected: 1\x1b"
    run("watch", *Host.FLAGS, "--webhook", hook.url, stdin=episodes(name=name))
    post = hook.taken[0]
    before, key, after, _reasons, end = post["text"].split("`")
    assert (before, after, end) == ("Incident opened (critical) for ", ": ", "")
    assert key.startswith("&lt;!channel&gt; @\u200beveryone '[x]")
    assert not set(post["text"]) & set("<>\r\n\x1b")
    assert post["key"] == name


def test_a_token_comes_from_a_variable_a_file_or_the_url(run, hook, monkeypatch):
    def authorisation(*flags):
        run("watch", *Host.FLAGS, *flags, stdin=episodes())
        return hook.requests[-1].headers["Authorization"]

    assert authorisation("--webhook", hook.url, "--webhook-token-file", written("token", "one\n")) == "Bearer one"
    with_login = hook.url.replace("//", "//me:p%40ss@")
    assert authorisation("--webhook", with_login) == f"Basic {base64.b64encode(b'me:p@ss').decode()}"
    monkeypatch.setenv("STREAM_OCSVM_WEBHOOK", hook.url)
    monkeypatch.setenv("STREAM_OCSVM_WEBHOOK_TOKEN", "two")
    assert authorisation() == "Bearer two"


def test_https_needs_a_trusted_certificate(run, monkeypatch):
    authority, tls = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("127.0.0.1").configure_cert(tls)
    authority.cert_pem.write_to_path("authority.pem")
    with Hook(tls=tls) as hook:
        flags = (*Host.FLAGS, "--webhook", hook.url)
        assert "SSL_CERT_FILE" in run("watch", *flags, "--drain-timeout", 1, stdin=episodes()).err
        assert hook.requests == []
        monkeypatch.setenv("SSL_CERT_FILE", "authority.pem")
        run("watch", *flags, stdin=episodes())
    assert hook.taken


def test_a_receiver_elsewhere_is_reached_through_the_proxy(run, hook, monkeypatch):
    monkeypatch.setattr(client, "is_loopback", lambda url: False)
    monkeypatch.setenv("http_proxy", hook.url)
    monkeypatch.setenv("no_proxy", "")
    with Hook() as behind:
        run("watch", *Host.FLAGS, "--webhook", f"{behind.url}/in", stdin=episodes())
    assert (hook.requests[0].path, behind.requests) == (f"{behind.url}/in", [])


@pytest.mark.parametrize("kind", ["webhook", "alertmanager"])
def test_secrets_reach_no_log_state_or_inspection(run, hook, folder, monkeypatch, kind):
    hook.script.append((403, {}))
    hook.status = 500
    monkeypatch.setenv(f"STREAM_OCSVM_{kind.upper()}_TOKEN", "hunter2")
    addresses = (hook.url, f"http://127.0.0.1:{free_port()}", hook.url.replace("http", "https"))
    urls = ",".join(f"{address.replace('//', '//me:hunter2@')}/hunter2?key=hunter2,3" for address in addresses)
    told = run("watch", *Host.FLAGS, f"--{kind}", urls, "--state", "state", "--drain-timeout", 1, stdin=episodes()).err
    assert hook.requests[0].path.endswith("?key=hunter2,3")
    assert "does not accept connections" in told
    assert "hunter2" not in told + run("inspect", "state").out + run("inspect", "state", "--style", "json").out
    assert b"hunter2" not in (folder / "state").read_bytes()
    assert Monitor.load("state").count


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (("--webhook", "hooks/hunter2"), "http://"),
        (("--alertmanager", "http://127.0.0.1:hunter2"), "http://"),
        (("in", "--webhook", NOWHERE, f"{NOWHERE}/hunter2"), "Did not expect"),
        (("--webhook", NOWHERE, "--webhook-token-file", "absent"), "webhook_token_file"),
        (("--webhook", NOWHERE, "--webhook-token-file", "token"), "one line"),
        (("http://me:hunter2@127.0.0.1:1/metrics",), "--scrape"),
        (("me:hunter2@127.0.0.1:1/metrics",), "--scrape"),
        (("--labels", "a b=c"), "letters, digits and underscores"),
        (("--resolve-timeout", "5s"), "1m"),
    ],
)
def test_a_wrong_setting_is_refused_without_repeating_a_secret(run, flags, words):
    written("token", "hunter2\nhunter2")
    told = run("watch", *flags, stdin="1\n", code=2).err
    assert words in told
    assert "hunter2" not in told


def test_backtest_and_fit_never_page(run, hook):
    config = written("shared.toml", f'webhook = "{hook.url}"\nalertmanager = ["{hook.url}"]\n')
    assert "incident" in run("backtest", written("in", episodes()), "--config", config).out
    run("fit", "in", "-o", "model", "--config", config)
    assert hook.requests == []


def test_a_chat_gets_only_the_text_also_of_the_pages_that_were_left_over(run, hook):
    hook.chokes_on = lambda body: "type" in body
    flags = (written("in", episodes()), *Host.FLAGS, "--state", "state", "--webhook", hook.url)
    lines = run("watch", *flags, "--emit", "updates", "--drain-timeout", 0).events
    run("watch", *flags, "--webhook-style", "chat")
    assert [list(body) for body in hook.taken] == [["text"]] * len(lines)
    assert hook.taken[0]["text"].startswith("Incident opened (critical) for `web`")


def test_pages_that_always_fail_are_passed_by_the_others_and_then_dropped(run, hook, monkeypatch):
    monkeypatch.setattr(backoff, "LONGEST_SECONDS", 0.01)
    hook.chokes_on = lambda body: body["key"] == "poison"
    flags = ("--emit", "updates", "--webhook", hook.url, "--drain-timeout", 60)
    result = run("watch", *Host.FLAGS, *flags, stdin=episodes(name="poison") + episodes(2))
    assert without_text(hook.taken) == [line for line in result.events if line["key"] == "web"]
    assert "while it took others. It is dropped" in result.err
    assert "could not be delivered" not in result.err


def test_no_page_is_dropped_while_all_fail(run, hook, monkeypatch):
    monkeypatch.setattr(backoff, "LONGEST_SECONDS", 0.001)
    hook.script.extend([(500, {})] * 60)
    result = run("watch", *Host.FLAGS, "--emit", "updates", "--webhook", hook.url, stdin=episodes(2))
    assert sorted(post["id"] for post in hook.taken) == sorted(line["id"] for line in result.events)


def test_a_restart_with_nothing_on_stdin_sends_what_was_left(run, hook):
    hook.status, flags = 503, (*Host.FLAGS, "--state", "state", "--webhook", hook.url)
    first = run("watch", *flags, "--emit", "updates", "--drain-timeout", 0, stdin=episodes())
    hook.status = 200
    run("watch", *flags)
    assert "It is empty" in run("watch", *flags, code=1).err
    assert without_text(hook.taken) == first.events


def test_a_file_whose_results_find_no_room_still_pages_and_is_judged_again(start, hook, folder):
    with open("/dev/full", "wb") as full:
        process = start(
            "watch", written("in", episodes()), *Host.FLAGS, "--state", "state", "--webhook", hook.url, stdout=full
        )
    assert "Cannot write the results" in process.result(1).err
    assert hook.taken[-1]["type"] == "incident_closed"
    assert not (folder / "state").exists()
