"""The stored form of a snapshot. `layout_N.json` pins version N, which every later release must still read."""

import io
import json
from pathlib import Path

import msgspec
import pytest
from kafka.structs import OffsetAndMetadata, TopicPartition
from msgspec.structs import replace
from stream_ocsvm_connectors.kafka.layout import (
    LOG,
    ChunkKeys,
    Entry,
    Manifest,
    Part,
    Pointer,
    Receipt,
    SnapshotName,
    StateLog,
    Step,
)
from stream_ocsvm_connectors.kafka.steps import StepLog

from stream_ocsvm import SnapshotError

KEYS = ChunkKeys("group", TopicPartition("metrics", 1))
OLD, NEW = SnapshotName(1, "aaaa", 7), SnapshotName(2, "bbbb", 1)
MODELS = {Part(OLD, 1): b"unchanged since the last owner", Part(NEW, 1): bytes(range(100))}
SNAPSHOT = Manifest(1234, 1.5e9, False, b"header", [("web-1", Part(OLD, 1)), (None, Part(NEW, 1))])
STORED = json.loads(Path(__file__).with_name("layout_1.json").read_text())
MESSAGES = [(key.encode(), bytes.fromhex(value)) for key, value in STORED["messages"].items()]


def split(part, content, keys=KEYS):
    return keys.split(part, io.BytesIO(content), len(content), 100)


def state_of(messages):
    state = StateLog(KEYS, "The state")
    for offset, (key, value) in enumerate(messages):
        state.add(offset, key, value)
    return state


def test_version_1_is_read():
    pointer = Pointer.in_commit(OffsetAndMetadata(1300, STORED["commit_metadata"], -1))
    state = state_of(MESSAGES)
    assert pointer == Pointer(NEW, state_partition=3, offset=1300, stream_ocsvm=1)
    assert state.manifest(pointer.snapshot) == SNAPSHOT
    assert {part: state.content(part) for _, part in SNAPSHOT.models} == MODELS


def test_version_2_is_read():
    stored = json.loads(Path(__file__).with_name("layout_2.json").read_text())
    receipt = Receipt("0123", is_applied=True)
    pointer = Pointer.in_commit(OffsetAndMetadata(1300, stored["commit_metadata"], -1))
    state = state_of((key.encode(), bytes.fromhex(value)) for key, value in stored["messages"].items())
    assert pointer == Pointer(NEW, 3, 1300, 2, state_offset=40, paged_until=1250, receipt=receipt)
    assert state.manifest(NEW) == replace(SNAPSHOT, topic_id="a-topic-id", has_own_keys=True, receipt=receipt)
    assert {part: state.content(part) for _, part in SNAPSHOT.models} == MODELS


class Written(list):
    """The messages of a log of steps."""

    def append(self, entry):
        part = Part(NEW._replace(generation=LOG), len(self) + 1)
        self += split(part, msgspec.msgpack.encode(entry))
        return part


@pytest.mark.parametrize("taken", range(5))
def test_a_new_owner_replays_the_steps_that_the_snapshot_lacks_and_misses_none(taken):
    steps, messages = [Step(offset, 1.5e9, idle=1.0) for offset in (5, 5, 8, 9)], Written()
    log = StepLog({}, 0, messages.append)
    for step in steps:
        log.add(step)
        if step.offset != 8:
            log.write()
    log.forget(taken)
    manifest = replace(SNAPSHOT, steps=taken)
    heir = StepLog(state_of(messages).entries(log.latest, manifest), taken, messages.append)
    assert [*heir.replay(7), *heir.replay(9)] == steps[taken:]
    assert (heir.count, heir.parts) == (4, log.parts)
    for part in log.parts:
        assert state_of([*messages, (KEYS.key(part, 0), None)]).entries(log.latest, manifest) is None


def test_idle_time_in_which_nothing_is_judged_is_written_once_and_only_when_a_record_follows():
    messages = Written()
    log = StepLog({}, 0, messages.append)
    for _ in range(1000):
        log.add(Step(5, 1.5e9, idle=1.0), is_quiet=True)
        log.write(position=5)
    assert not messages
    log.write(position=6)
    assert list(state_of(messages).entries(log.latest, None).values()) == [Entry(None, 0, [Step(5, 1.5e9, 1000.0)])]


@pytest.mark.parametrize("lost", range(len(MESSAGES)))
def test_a_snapshot_that_lacks_any_message_is_not_used(lost):
    state = state_of([*MESSAGES, (MESSAGES[lost][0], None)])
    assert state.manifest(NEW) is None
    assert state.newest_whole() is None


def test_a_zombie_with_the_same_epoch_and_generation_overwrites_nothing():
    zombie = Part(NEW._replace(owner="cccc"), 1)
    state = state_of([*MESSAGES, *split(zombie, b"stale")])
    assert state.content(Part(NEW, 1)) == MODELS[Part(NEW, 1)]


@pytest.mark.parametrize("other", [("group", "metrics", 10), ("group", "metric", 1), ("group2", "metrics", 1)])
def test_the_messages_of_others_in_the_same_topic_are_left_alone(other):
    theirs = split(Part(NEW, 1), b"theirs", ChunkKeys(other[0], TopicPartition(*other[1:])))
    assert state_of([*theirs, (None, b"no key"), (b"not JSON", b"")]).chunks() == {}


@pytest.mark.parametrize("metadata", ["", None, "{}", "a tool's note", STORED["commit_metadata"]])
def test_an_offset_that_a_tool_has_set_names_no_snapshot(metadata):
    assert Pointer.in_commit(OffsetAndMetadata(5, metadata, -1)) is None


def test_a_newer_version_is_refused():
    with pytest.raises(SnapshotError, match=r"layout version 4, newer.*Upgrade"):
        state_of([(key, b"\x04" + value[1:]) for key, value in MESSAGES]).require_known_version()
