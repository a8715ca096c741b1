"""What lies in the state topic, and what is left of it after compaction."""

import json
import threading

import pytest
from stream_ocsvm_connectors.kafka.partition import BACKGROUND_BYTES
from stream_ocsvm_connectors.kafka.schedule import Retention, Unstored, replays_to_answer_for

from .gateway import FETCH, LIST_OFFSETS, OFFSET_COMMIT, PRODUCE
from .kills import STATIC_MEMBER, die_waiting_for
from .pipeline import COMPACTED, DELIVERIES, EAGERLY_COMPACTED, by_id, survivors
from .waiting import PATIENCE, wait_until

WEEK = {"retention.ms": "604800000"}


def wait_for_compaction(pipeline):
    def is_compacted():
        pipeline.producer.send(pipeline.state_topic, b"closes the segment", b"filler").get()
        messages = [message for message in pipeline.read(pipeline.state_topic) if message.key != b"filler"]
        return len(survivors(messages)) == len(messages)

    wait_until(is_compacted, pause=0.2)


def parts(messages):
    """The (epoch, owner, generation, part) of each message. Part 0 is a manifest."""
    return {tuple(json.loads(message.key)[3:7]) for message in messages}


def test_only_changed_models_are_written_in_chunks_that_fit(single):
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
    assert "loaded 3 models at offset 4600" in single.run().log
    assert by_id(single.alerts()) == single.reference()


def test_a_kill_before_the_manifest_leaves_the_last_snapshot_whole_after_compaction(apache_kafka, gateway, single):
    def is_manifest(api, request):
        return api == PRODUCE and b"uses_message_key" in request

    single.create_topic(single.state_topic, 1, EAGERLY_COMPACTED)
    die_waiting_for(gateway, single, is_manifest, snapshot_every=0.001)
    assert len(parts(survivors(single.read(single.state_topic)))) > 1 + 3

    single.feed(300)
    wait_for_compaction(single)
    assert "loaded 3 models at offset 300" in single.run(consumer=STATIC_MEMBER).log
    assert by_id(single.alerts()) == single.reference()
    assert len(parts(survivors(single.read(single.state_topic)))) == 1 + 3  # the heir has swept the half-written one


def test_a_whole_snapshot_that_no_commit_names_is_passed_over(apache_kafka, gateway, single):
    manifests = []

    def is_commit_after_manifest(api, request):
        if api == PRODUCE and b"uses_message_key" in request:
            manifests.append(request)
        return api == OFFSET_COMMIT and manifests

    single.create_topic(single.state_topic, 1, EAGERLY_COMPACTED)
    die_waiting_for(gateway, single, is_commit_after_manifest, snapshot_every=0.001)
    assert sum(part == 0 for *_, part in parts(survivors(single.read(single.state_topic)))) == 2

    single.feed(300)
    wait_for_compaction(single)
    assert "loaded 3 models at offset 300" in single.run(consumer=STATIC_MEMBER).log
    assert by_id(single.alerts()) == single.reference()


@pytest.mark.parametrize("delivery", DELIVERIES)
def test_a_snapshot_that_a_zombie_finishes_late_is_never_used(apache_kafka, gateway, single, delivery):
    is_held, may_go_on = threading.Event(), threading.Event()

    def delay_models(api, request):
        if api == PRODUCE and b"SOCSVM" in request:
            is_held.set()
            may_go_on.wait(PATIENCE)

    single.delivery = delivery
    single.create_topic(single.state_topic, 1, EAGERLY_COMPACTED)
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
    wait_for_compaction(single)
    assert "loaded 3 models at offset 1200" in single.run().log
    assert by_id(single.alerts()) == single.reference()


def test_a_large_snapshot_is_written_while_judging_goes_on(gateway, single):
    is_held, may_go_on = threading.Event(), threading.Event()

    def delay_models(api, request):
        if api == PRODUCE and b"SOCSVM" in request:
            is_held.set()
            may_go_on.wait(PATIENCE)

    single.feed(2000, hosts=range(40))
    single.run()
    assert sum(len(message.value) for message in survivors(single.read(single.state_topic))) > BACKGROUND_BYTES
    gateway.withhold = delay_models
    options = {"alert_topic": None, "producer": {"max_request_size": 16_384}, "consumer": STATIC_MEMBER}
    daemon = single.start(bootstrap_servers=gateway.address, snapshot_every=0.001, **options)
    single.feed(400, hosts=range(40))
    wait_until(is_held.is_set, daemon)
    single.feed(400, hosts=range(40))
    wait_until(lambda: daemon.metric("records_total") == 800, daemon)
    assert daemon.metric("snapshots_total") == 0

    may_go_on.set()
    wait_until(lambda: daemon.metric("snapshots_total") >= 2, daemon)
    daemon.kill()
    single.feed(400, hosts=range(40))
    assert "loaded 40 models at offset 2800" in single.run(consumer=STATIC_MEMBER).log
    assert by_id(single.alerts() + daemon.output) == single.reference()
    assert len(parts(survivors(single.read(single.state_topic)))) == 1 + 40


@pytest.mark.parametrize(
    ("size", "unstored", "minutes", "topic", "is_due"),
    [
        (50_000, Unstored(10**6), 0.5, {}, False),
        (50_000, Unstored(1), 1, {}, True),
        (12_000_000, Unstored(4000 * 60), 60, {"retention.ms": "-1", "retention.bytes": "-1"}, False),
        (12_000_000, Unstored(4000 * 60), 60, {}, True),  # the broker does not say
        (12_000_000, Unstored(4000 * 95), 95, WEEK, True),  # a node exporter's thousand series, at 15 s
        (12_000_000, Unstored(1), 100, WEEK, True),
        (12_000_000, Unstored(1, seconds=60), 2, {}, True),
        (12_000_000, Unstored(1), 15, {"retention.ms": "3600000"}, True),
        (12_000_000, Unstored(1, size=300_000), 2, {"retention.bytes": "1000000"}, True),
        (12_000_000, Unstored(1), 1, {"cleanup.policy": "compact,delete"}, True),
    ],
)
def test_a_large_state_waits_for_its_snapshot_but_not_beyond_retention(size, unstored, minutes, topic, is_due):
    assert unstored.is_worth_a_snapshot(size, 60 * minutes, Retention.of(topic)) == is_due


def test_the_replays_of_many_partitions_add_up_to_no_more_than_that_of_one():
    seconds = [0.0] * 12
    for _ in range(600):  # a busy core, and states too large for any other rule
        seconds = [own + 1 / 12 for own in seconds]
        is_due = [
            Unstored(seconds=own).is_worth_a_snapshot(10**9, 60, Retention()) for own in replays_to_answer_for(seconds)
        ]
        seconds = [own * (not due) for own, due in zip(seconds, is_due, strict=True)]
        assert sum(seconds) < 61 and sum(is_due) <= 1


def test_snapshots_stop_while_nothing_arrives(single):
    single.feed(300)
    daemon = single.start(snapshot_every=0.001)
    wait_until(lambda: daemon.metric("records_total") == 300, daemon)
    written = single.read(single.state_topic)
    wait_until(lambda: (daemon.metric("snapshot_age_seconds") or 0) > 2, daemon, pause=0.2)
    daemon.stop()
    assert len(single.read(single.state_topic)) == len(written)


def test_a_copy_of_the_state_topic_with_other_offsets_serves_as_well(learned):
    learned.feed(300)
    learned.run()
    copy = f"{learned.state_topic}.copy"
    learned.create_topic(copy, 1, COMPACTED)
    for message in survivors(learned.read(learned.state_topic)):
        learned.producer.send(copy, message.value, message.key).get()
    learned.feed(300)
    assert "loaded 3 models at offset 600" in learned.run(state_topic=copy).log
    assert by_id(learned.alerts()) == learned.reference()


def fetched_at_takeover(gateway, pipeline):
    """Bytes of the state topic that a new owner reads."""
    sizes = []

    def measure(api, answer):
        if api == FETCH and pipeline.state_topic.encode() in answer:
            sizes.append(len(answer))
        return answer

    gateway.alter = measure
    pipeline.run(bootstrap_servers=gateway.address)
    return sum(sizes)


def test_a_takeover_reads_the_live_state_and_not_its_history(gateway, single):
    single.model["algorithm"] = "ocsvm"  # so small that every batch waits for its snapshot
    single.create_topic(single.state_topic, 1, COMPACTED)  # with segments of a week, it is never compacted
    single.feed(100, hosts=[0])  # this model stays in use, and never changes again
    single.feed(6000, hosts=range(1, 21))
    single.run(snapshot_every=0.001, consumer={"max_poll_records": 50})
    history = single.read(single.state_topic)
    live = sum(len(message.value) for message in survivors(history))
    assert sum(len(message.value or b"") for message in history) > 50 * live
    assert live < fetched_at_takeover(gateway, single) < 12 * live

    single.feed(300, hosts=[0, 1])
    single.run()
    assert by_id(single.alerts()) == single.reference()
    assert len(parts(survivors(single.read(single.state_topic)))) == 1 + 21


def test_a_first_start_on_many_partitions_asks_a_fixed_amount_for_each(apache_kafka, gateway, new_pipeline):
    def traffic(partitions):
        pipeline, sizes = new_pipeline(partitions), []
        pipeline.feed(10 * partitions)

        def measure(api, request):
            if api in (FETCH, LIST_OFFSETS) and pipeline.state_topic.encode() in request:
                sizes.append(len(request))

        gateway.withhold = measure
        pipeline.run(bootstrap_servers=gateway.address)
        return sum(sizes)

    assert traffic(40) < 1.25 * 4 * traffic(10)
