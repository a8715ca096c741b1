"""`stream-ocsvm control`, with daemons that run, that die, and with none."""

import json
from collections import Counter

import pytest

from .gateway import END_TXN, LIST_OFFSETS, OFFSET_COMMIT, PRODUCE
from .incidents import Hosts
from .kills import STATIC_MEMBER
from .pipeline import IMPATIENT, by_id, without_repeats
from .waiting import wait_until

INCIDENTS = ("--emit", "incidents")


def obeyed(pipeline, action, offset, emit="incidents"):
    """The lines of an uninterrupted run of partition 0, in which the command for `web` came before this offset."""
    monitor, offsets = pipeline.monitor(), list(pipeline.sent[0])
    lines = pipeline.judged(0, offsets[:offset], emit, monitor=monitor)
    caused = json.loads(json.dumps(getattr(monitor, action)("web")))
    return by_id(lines + caused * (emit == "incidents") + pipeline.judged(0, offsets[offset:], emit, monitor=monitor))


def test_the_owner_of_the_key_accepts_and_that_outlasts_a_kill_straight_after(either):
    hosts = Hosts(either, ("web", "db", "cache"))
    hosts.faulty()
    doomed = either.start(*INCIDENTS, consumer=STATIC_MEMBER)
    either.wait_until_committed(doomed)
    command = either.control("accept", "web")
    assert command.exit_status() == 0, command.log
    doomed.kill()
    assert [line["outcome"] for line in command.output] == ["accepted"]

    hosts.faulty(count=50)
    either.run(*INCIDENTS, consumer=STATIC_MEMBER)
    assert [line["type"] for line in either.alerts()] == ["incident_opened", "incident_closed"]
    assert by_id(either.alerts()) == obeyed(either, "accept", 410)


@pytest.mark.parametrize(
    ("delivery", "step"),
    [
        ("at-least-once", "log"),
        ("at-least-once", "commit"),
        ("exactly-once", "commit"),
        ("exactly-once", "answer"),
    ],
)
def test_a_kill_in_the_midst_of_a_command_leaves_it_applied_once(gateway, single, delivery, step):
    single.delivery, hosts = delivery, Hosts(single)
    hosts.faulty()
    doomed = single.start(*INCIDENTS, bootstrap_servers=gateway.address, consumer=STATIC_MEMBER)
    wait_until(lambda: doomed.metric("records_total") == 410, doomed)
    gateway.withhold = {
        "log": lambda api, request: api == PRODUCE and single.state_topic.encode() in request,
        "commit": lambda api, request: api in (OFFSET_COMMIT, END_TXN),
        "answer": lambda api, request: api == PRODUCE and single.control_topic.encode() in request,
    }[step]
    command = single.control("reset", "web")
    wait_until(gateway.has_withheld.is_set, doomed)
    doomed.kill()
    assert command.process.is_alive()  # nothing has been acknowledged

    for _ in range(2):
        hosts.normal(count=100)
        hosts.faulty()
        single.run(*INCIDENTS, consumer=STATIC_MEMBER)
    assert command.exit_status() == 0, command.log
    lines = single.alerts()
    assert by_id(lines if delivery == "exactly-once" else without_repeats(lines)) == obeyed(single, "reset", 410)


def test_a_wrong_key_gets_the_nearest_and_is_not_obeyed_once_it_exists(pipeline):
    hosts = Hosts(pipeline, ("web-1", "database", "cache"))
    doomed = pipeline.start(consumer=STATIC_MEMBER)
    pipeline.wait_until_committed(doomed)
    assert "Did you mean 'database'?" in pipeline.control("reset", "databse").last_words()
    assert "no incident of 'cache'" in pipeline.control("accept", "cache").last_words()
    hosts.faulty("cache")
    pipeline.wait_until_committed(doomed)
    doomed.kill()
    hosts.faulty("cache")
    pipeline.run(consumer=STATIC_MEMBER)
    assert by_id(pipeline.alerts()) == pipeline.reference()


def test_with_no_daemon_the_stored_state_is_replayed_and_changed_and_no_new_record_is_judged(hook, either):
    hosts, flags = Hosts(either, ("web", "db")), (*INCIDENTS, "--webhook", hook.url)
    either.run(*flags)
    hosts.faulty()
    doomed = either.start(*flags)
    wait_until(lambda: json.loads(either.commits()[0].metadata).get("paged_until") == 410, doomed)
    doomed.kill()
    either.expel_members()
    hosts.faulty(count=50)

    command = either.control("accept", "web", *flags)
    assert command.exit_status() == 0, command.log
    assert either.backlog() == 50
    assert either.members() == []
    assert [line["type"] for line in hook.taken] == ["incident_opened", "incident_closed"]
    assert "Did you mean 'web'?" in either.control("reset", "wbe").last_words()
    either.run(*flags)
    assert by_id(either.alerts()) == obeyed(either, "accept", 410)


def test_a_partition_without_keys_goes_by_its_name_and_stray_messages_are_ignored(single):
    single.model = {"warmup": 32}
    single.feed(100, hosts=[0])
    daemon = single.start()
    wait_until(lambda: daemon.metric("warm_keys") == 1, daemon)
    stale = {
        "type": "command",
        "group": single.group,
        "command": {"action": "reset", "key": None, "id": "1"},
        "expires": 1,
    }
    for stray in (
        b"{",
        b"\xff",
        None,
        json.dumps(stale).encode(),
        json.dumps(stale | {"group": "other", "expires": 1e12}).encode(),
    ):
        single.producer.send(single.control_topic, stray, b"stray").get()
    assert single.control("reset", f"{single.topic}:0").exit_status() == 0
    wait_until(lambda: daemon.metric("warm_keys") == 0, daemon)
    assert daemon.log.count("Reset the stream") == 1


def test_a_control_topic_that_does_not_answer_holds_up_only_commands(apache_kafka, gateway, single):
    def leaderless(api, answer):
        """Its one partition answers with NOT_LEADER_OR_FOLLOWER."""
        healthy = single.control_topic.encode() + b"\x02" + bytes(6)
        return answer.replace(healthy, healthy[:-1] + b"\x06") if api == LIST_OFFSETS else answer

    hosts = Hosts(single)
    daemon = single.start(bootstrap_servers=gateway.address, consumer=IMPATIENT)
    single.wait_until_committed(daemon)
    gateway.alter = leaderless
    daemon.wait_for_log("Commands wait")
    hosts.faulty()
    single.wait_until_committed(daemon)
    gateway.alter = lambda api, answer: answer
    assert single.control("accept", "web").exit_status() == 0
    assert daemon.metric("outages_total") == 0


def test_a_pattern_pauses_keys_on_every_partition_and_a_replay_ends_the_pause_at_the_same_record(pipeline):
    hosts = Hosts(pipeline, ("web-1", "web-2", "db"))
    doomed = pipeline.start("--emit", "all", consumer=STATIC_MEMBER)
    pipeline.wait_until_committed(doomed)
    assert "no open incident of 'web-*'" in pipeline.control("accept", "web-*").last_words()
    command = pipeline.control("pause", "web-*", "--for", "1h")
    assert command.exit_status() == 0 and "'web-*' (2 keys)" in command.log
    for name in ("web-1", "web-2", "db"):
        hosts.faulty(name)
    pipeline.wait_until_committed(doomed)
    assert pipeline.control("pause", "web-1", "--for", "1s").exit_status() == 0
    while not (resumed := [line for line in pipeline.alerts() if line["key"] == "web-1"][400:]):
        hosts.normal("web-1", 1)
        pipeline.wait_until_committed(doomed)
    assert doomed.metric("snapshots_total") == 3  # the first of each partition
    doomed.kill()
    hosts.faulty("web-1")
    hosts.faulty("web-2")
    pipeline.run("--emit", "all", consumer=STATIC_MEMBER)
    lines = pipeline.alerts()
    assert Counter(line["key"] for line in lines if line["key"] != "web-1") == {"web-2": 400, "db": 410}
    offsets = [*range(400), *range(resumed[0]["source"]["offset"], len(pipeline.sent[0]))]
    assert offsets[400] >= 410
    assert by_id(line for line in lines if line["key"] == "web-1") == by_id(pipeline.judged(0, offsets, "all"))
