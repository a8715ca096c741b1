"""accept, reset and pause, on a running watch and on stored state."""

import socket
import stat
import threading
from pathlib import Path

import pytest
from stream_ocsvm_connectors.cli import main
from stream_ocsvm_connectors.control.commands import Command, apply
from stream_ocsvm_connectors.control.sockets import ask, listening, socket_path
from stream_ocsvm_connectors.pipeline import storage

from stream_ocsvm import Monitor
from tests.connectors.commands import PATIENCE, Result, wait_until
from tests.connectors.samples import Host, json_lines, scrapes, written

KEPT = (*Host.FLAGS, "--emit", "incidents", "--state", "state")


def in_trouble(run, *flags):
    host = Host()
    (opened,) = run("watch", *KEPT, *flags, stdin=host.normal() + host.faulty(30)).events
    return host, opened


def test_a_running_watch_closes_the_incident_everywhere_and_does_not_page_for_it_again(start, run, hook):
    host, process = Host(), start("watch", *KEPT, "--webhook", hook.url)
    process.send(host.normal() + host.faulty(30))
    wait_until(lambda: hook.taken)
    assert stat.S_IMODE(socket_path(Path("state")).stat().st_mode) & 0o007 == 0
    assert "Did you mean 'web'?" in run("control", "accept", "wbe", "--state", "state", code=1).err
    (closed,) = run("control", "accept", "web", "--state", "state").events
    assert (closed["type"], closed["outcome"]) == ("incident_closed", "accepted")
    process.send(host.faulty(100))
    process.stdin.close()
    assert process.result().events[1:] == [closed]
    assert hook.taken[-1]["id"] == closed["id"]
    assert not socket_path(Path("state")).exists()


@pytest.mark.parametrize("action", ["accept", "reset"])
def test_an_acknowledged_command_outlives_kill_9_and_equals_one_on_stored_state(start, run, action):
    host = Host()
    before, after = host.normal() + host.faulty(30), host.faulty(300) + host.normal(50)
    flags = (*Host.FLAGS, "--emit", "all", "--checkpoint-every", 3600)
    process = start("watch", *flags, "--state", "live")
    process.send(before)
    process.out.until('"line":430}')
    live = run("control", action, "web", "--state", "live")
    process.kill()
    process.wait()
    for state in ("stored", "untouched"):
        run("watch", *flags, "--state", state, stdin=before)
    assert run("control", action, "web", "--state", "stored").events == live.events
    live, stored, untouched = (
        run("watch", *flags, "--state", state, stdin=after).out for state in ("live", "stored", "untouched")
    )
    assert live == stored != untouched


def test_the_next_watch_writes_and_pages_what_a_command_on_stored_state_closed(run, hook):
    host, opened = in_trouble(run, "--webhook", hook.url)
    (closed,) = run("control", "reset", "web", "--state", "state").events
    assert (closed["incident"], closed["outcome"]) == (opened["incident"], "reset")
    assert not Monitor.load("state").is_warm("web")
    assert run("watch", *KEPT, "--webhook", hook.url, stdin=host.faulty()).events == [closed]
    assert run("watch", *KEPT, "--webhook", hook.url, stdin=host.faulty()).events == []
    assert [post["id"] for post in hook.taken].count(closed["id"]) == 1


def test_a_command_on_stored_state_pages_at_once_if_it_knows_where(run, hook):
    config = written("watch.toml", f'state = "state"\nwebhook = "{hook.url}"\n')
    host, _ = in_trouble(run, "--config", config)
    (closed,) = run("control", "accept", "web", "--config", config).events
    assert hook.taken[-1]["id"] == closed["id"]
    run("watch", "--config", config, stdin=host.normal(1))
    assert [post["id"] for post in hook.taken].count(closed["id"]) == 1


def test_an_incident_that_has_closed_can_be_accepted_and_a_stream_needs_no_key(run):
    host, flags = Host(), KEPT[2:]
    run("watch", *flags, stdin=host.normal())
    assert "no incident" in run("control", "accept", "--state", "state", code=1).err
    assert run("watch", *flags, stdin=host.faulty(30) + host.normal(20)).events[-1]["outcome"] == "recovered"
    assert run("control", "accept", "--state", "state").out == ""
    assert run("watch", *flags, stdin=host.faulty(30)).out == ""


def test_a_command_that_is_sent_again_counts_once(run):
    in_trouble(run)
    command, monitor = Command("reset", "web"), Monitor.load("state")
    assert apply(command, monitor).lines
    monitor.process(Host().records(400))
    monitor.save("state")
    monitor = Monitor.load("state")
    assert not apply(command, monitor).is_refused
    assert monitor.is_warm("web")


@pytest.mark.parametrize("was_saved", [False, True])
def test_a_watch_that_dies_before_it_answers_leaves_the_command_applied_once(run, capfd, was_saved):
    host, opened = in_trouble(run)
    heard = []

    def die(command):
        heard.append(command)
        monitor = Monitor.load("state")
        apply(command, monitor)
        monitor.process(host.records(400))
        if was_saved:
            monitor.save("state")

    codes = []
    sender = threading.Thread(target=lambda: codes.append(main(["control", "reset", "web", "--state", "state"])))
    with storage.sole_writer(Path("state")), listening(Path("state")) as listener:
        sender.start()
        wait_until(lambda: listener.answer(die) or heard)
    sender.join(PATIENCE)
    assert codes == [0]
    assert Monitor.load("state").is_warm("web") == was_saved
    assert [line["incident"] for line in Result(*capfd.readouterr()).events] == [opened["incident"]] * (not was_saved)


def test_a_long_path_and_a_stranger_on_the_socket_do_no_harm(folder):
    state = folder / ("deep" * 40) / ("state" * 30)
    state.parent.mkdir()
    replies = []
    sender = threading.Thread(target=lambda: replies.append(ask(state, Command("reset", "web"), PATIENCE)))
    with listening(state) as listener, pytest.MonkeyPatch.context() as patch:
        patch.chdir(state.parent)
        with socket.socket(socket.AF_UNIX) as silent, socket.socket(socket.AF_UNIX) as garbled:
            for stranger in (silent, garbled):
                stranger.connect(socket_path(state).name)
            garbled.sendall(b"\xff{\n")
            assert b"not a command" in garbled.recv(1000)
            sender.start()
            wait_until(lambda: listener.answer(lambda command: apply(command, Monitor())) or replies)
    assert "There is no key 'web'" in replies[0].message
    assert list(state.parent.iterdir()) == []


def test_a_holder_that_does_not_answer_is_given_up_on(run):
    in_trouble(run)
    with storage.sole_writer(Path("state")):
        assert "did not answer" in run("control", "reset", "web", "--state", "state", "--timeout", 0.2, code=1).err


def test_a_command_needs_a_state_that_exists(run, folder):
    assert "--state" in run("control", "accept", "web", code=2).err
    assert "no state" in run("control", "accept", "web", "--state", "absent", code=1).err
    assert not (folder / "absent").exists()


def test_a_field_can_be_ignored_later_without_losing_what_was_learned(run):
    host = Host()
    run("watch", *KEPT, stdin=host.normal())
    noisy = "".join(line.replace('"load": ', '"load": 99') for line in host.normal(30).splitlines(keepends=True))
    assert run("watch", *KEPT, "--ignore", "load", stdin=noisy).out == ""
    assert run("watch", *KEPT, stdin=host.faulty()).events[0]["because"][0]["feature"] == "cpu"


@pytest.mark.parametrize("style", ["json", "text"])
def test_a_key_that_would_turn_the_line_around_is_spelt_out(run, style):
    host = Host("web\u202e")
    run("watch", *KEPT, stdin=host.normal() + host.faulty())
    result = run("control", "accept", "web\u202e", "--state", "state", "--style", style)
    assert "\u202e" not in result.out + result.err
    assert r"web\u202e" in result.out


def fleet(hosts, count, **levels):
    return "".join(json_lines(host.records(count, **levels)) for host in hosts)


def test_a_pause_closes_and_spares_the_keys_that_match_and_teaches_them_nothing(run):
    hosts = [Host(name) for name in ("web-1", "web-2", "db")]
    run("watch", *KEPT, stdin=fleet(hosts, 400) + hosts[0].faulty())
    paused = run("control", "pause", "web-*", "--for", "1h", "--state", "state")
    assert [(line["key"], line["outcome"]) for line in paused.events] == [("web-1", "paused")]
    assert "'web-*' (2 keys) for 60 min" in paused.err
    before = Monitor.load("state").estimator("web-2").n_records_
    during = run("watch", *KEPT, stdin=fleet(hosts, 30, cpu=400)).events
    assert [line["key"] for line in during if line["type"] == "incident_opened"] == ["db"]
    assert Monitor.load("state").estimator("web-2").n_records_ == before
    run("control", "resume", "*", "--state", "state")
    assert [line["key"] for line in run("watch", *KEPT, stdin=fleet(hosts, 5, cpu=400)).events] == ["web-1", "web-2"]


def test_a_pause_of_a_running_watch_ends_by_the_records_own_time(start, run):
    host, process = Host(), start("watch", *Host.FLAGS, "--emit", "all", "--state", "state")
    records = [
        {"time": 1714521600 + 60 * minute} | record
        for minute, record in enumerate(host.records(400) + host.records(20, cpu=400))
    ]
    process.send(json_lines(records[:400]))
    process.out.until('"line":400}')
    run("control", "pause", "web", "--for", "10m", "--state", "state")
    process.send(json_lines(records[400:]))
    process.stdin.close()
    assert [line["source"]["line"] for line in process.result().events[400:] if line["alert"]] == [*range(410, 421)]


def test_a_pattern_accepts_only_open_incidents_and_resets_all_its_keys(run):
    hosts = [Host(name) for name in ("web-1", "web-2", "db")]
    run("watch", *KEPT, stdin=fleet(hosts, 400) + fleet(hosts, 30, cpu=400) + hosts[1].normal(20))
    assert [line["key"] for line in run("control", "accept", "web*", "--state", "state").events] == ["web-1"]
    assert "no open incident" in run("control", "accept", "web*", "--state", "state", code=1).err
    opened = run("watch", *KEPT, stdin=fleet(hosts[:2], 30, cpu=400)).events[1:]
    assert [line["key"] for line in opened] == ["web-2"]
    run("control", "reset", "web*", "--state", "state")
    assert [Monitor.load("state").is_warm(name) for name in ("web-1", "web-2", "db")] == [False, False, True]
    assert "no key 'mail*'" in run("control", "reset", "mail*", "--state", "state", code=1).err


@pytest.mark.parametrize(
    "words", [("pause", "web"), ("pause", "web", "--for", "soon"), ("reset", "web", "--for", "1h")]
)
def test_only_a_pause_has_a_length(run, words):
    assert "--for" in run("control", *words, "--state", "state", code=2).err


def test_after_accept_a_hosts_change_pages_no_more_but_a_far_worse_one_does(run, hook):
    flags = ("--state", "state", "--webhook", hook.url, "--page-max-age", "none")

    def pages(first, last, rise):
        before = len(hook.taken)
        run("watch", *flags, stdin=scrapes(first, last, "load", rise=rise))
        return [post["type"] for post in hook.taken[before:] if post["type"] != "incident_updated"]

    assert (pages(0, 300, 0), pages(300, 330, 50)) == ([], ["incident_opened"])
    run("control", "accept", "*", "--state", "state")
    assert (pages(330, 600, 50), pages(600, 630, 1000)) == (["incident_closed"], ["incident_opened"])
