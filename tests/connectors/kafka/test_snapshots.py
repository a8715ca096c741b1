"""What lies in the state topic, and what is left of it after compaction."""

import json
import threading

import pytest

from .daemons import PATIENCE, wait_until
from .gateway import OFFSET_COMMIT, PRODUCE
from .kills import STATIC_MEMBER, die_waiting_for
from .pipeline import DELIVERIES, by_id

COMPACTED = {"cleanup.policy": "compact"}


def survivors(messages):
    """What compaction keeps: each key's last message, unless that is a tombstone."""
    last = {message.key: message for message in messages}
    return [message for message in messages if last[message.key] is message and message.value is not None]


def compact(pipeline):
    """Copy the survivors to a new topic, and return its name."""
    messages, copy = pipeline.read(pipeline.state_topic), f"{pipeline.state_topic}.compacted"
    assert 0 < len(survivors(messages)) < len(messages)
    pipeline.create_topic(copy, pipeline.partitions, COMPACTED)
    for message in survivors(messages):
        pipeline.producer.send(copy, message.value, message.key, partition=message.partition)
    pipeline.producer.flush()
    return copy


def parts(messages):
    """The (epoch, owner, generation, part) of each message. Part 0 is a manifest."""
    return {tuple(json.loads(message.key)[3:7]) for message in messages}


def test_only_changed_models_are_written_in_chunks_that_fit_and_survive_compaction(single):
    single.model["budget"] = 1024
    single.create_topic(single.state_topic, 1, COMPACTED | {"max.message.bytes": "16384"})
    single.feed(4500)
    single.run()
    before = single.read(single.state_topic)
    assert max(len(message.key) + len(message.value or b"") for message in before) < 16384
    assert len(survivors(before)) > len(parts(survivors(before))) == 1 + 3

    single.feed(100, hosts=[1])
    single.run()
    after = single.read(single.state_topic)
    assert len(parts(survivors(after[len(before) :]))) == 1 + 1
    assert len(parts(survivors(after))) == 1 + 3

    single.feed(600)
    assert "loaded 3 models at offset 4600" in single.run(state_topic=compact(single)).log
    assert by_id(single.alerts()) == single.reference()


def test_a_kill_before_the_manifest_leaves_the_last_snapshot_whole_after_compaction(gateway, single):
    def is_manifest(api, request):
        return api == PRODUCE and b"uses_message_key" in request

    single.create_topic(single.state_topic, 1, COMPACTED)
    die_waiting_for(gateway, single, is_manifest, snapshot_every=0.001)
    assert len(parts(survivors(single.read(single.state_topic)))) > 1 + 3

    single.feed(300)
    copy = compact(single)
    assert "loaded 3 models at offset 300" in single.run(state_topic=copy, consumer=STATIC_MEMBER).log
    assert by_id(single.alerts()) == single.reference()
    assert len(parts(survivors(single.read(copy)))) == 1 + 3  # the heir has swept the half-written one


def test_a_whole_snapshot_that_no_commit_names_is_passed_over(gateway, single):
    manifests = []

    def is_commit_after_manifest(api, request):
        if api == PRODUCE and b"uses_message_key" in request:
            manifests.append(request)
        return api == OFFSET_COMMIT and manifests

    single.create_topic(single.state_topic, 1, COMPACTED)
    die_waiting_for(gateway, single, is_commit_after_manifest, snapshot_every=0.001)
    assert sum(part == 0 for *_, part in parts(survivors(single.read(single.state_topic)))) == 2

    single.feed(300)
    assert "loaded 3 models at offset 300" in single.run(state_topic=compact(single), consumer=STATIC_MEMBER).log
    assert by_id(single.alerts()) == single.reference()


@pytest.mark.parametrize("delivery", DELIVERIES)
def test_a_snapshot_that_a_zombie_finishes_late_is_never_used(gateway, single, delivery):
    is_held, may_go_on = threading.Event(), threading.Event()

    def delay_models(api, request):
        if api == PRODUCE and b"SOCSVM" in request:
            is_held.set()
            may_go_on.wait(PATIENCE)

    single.delivery = delivery
    single.create_topic(single.state_topic, 1, COMPACTED)
    single.feed(300)
    patient = {"request_timeout_ms": PATIENCE * 1000}
    zombie = single.start(bootstrap_servers=gateway.address, snapshot_every=0.001, consumer=patient)
    wait_until(lambda: zombie.metric("records_total") == 300, zombie)
    gateway.withhold = delay_models
    single.feed(300)
    wait_until(is_held.is_set, zombie)
    single.expel_members()
    single.feed(300)
    single.run()

    may_go_on.set()
    zombie.wait_for_log(r"(?s)Fenced off.*loaded 3 models at offset 900")
    single.feed(300)
    single.wait_until_committed(zombie)
    zombie.stop()
    single.feed(300)
    assert "loaded 3 models at offset 1200" in single.run(state_topic=compact(single)).log
    assert by_id(single.alerts()) == single.reference()


def test_snapshots_stop_while_nothing_arrives(single):
    single.feed(300)
    daemon = single.start(snapshot_every=0.001)
    wait_until(lambda: daemon.metric("records_total") == 300, daemon)
    written = single.read(single.state_topic)
    wait_until(lambda: (daemon.metric("snapshot_age_seconds") or 0) > 2, daemon, pause=0.2)
    daemon.stop()
    assert len(single.read(single.state_topic)) == len(written)
