"""The stored form of a snapshot. `layout_N.json` pins version N, which every later release must still read."""

import json
from pathlib import Path

import msgspec
import pytest
from kafka.structs import OffsetAndMetadata, TopicPartition
from stream_ocsvm_connectors.kafka.layout import (
    MANIFEST,
    ChunkKeys,
    Manifest,
    Part,
    Pointer,
    Receipt,
    SnapshotName,
    StateLog,
)

from stream_ocsvm import SnapshotError

KEYS = ChunkKeys("group", TopicPartition("metrics", 1))
OLD, NEW = SnapshotName(1, "aaaa", 7), SnapshotName(2, "bbbb", 1)
MODELS = {Part(OLD, 1): b"unchanged since the last owner", Part(NEW, 1): bytes(range(100))}
SNAPSHOT = Manifest(1234, 1.5e9, False, b"header", [("web-1", Part(OLD, 1)), (None, Part(NEW, 1))])
STORED = json.loads(Path(__file__).with_name("layout_1.json").read_text())
MESSAGES = [(key.encode(), bytes.fromhex(value)) for key, value in STORED["messages"].items()]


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


def test_version_2_is_written_and_read():
    stored = json.loads(Path(__file__).with_name("layout_2.json").read_text())
    receipt = Receipt("0123", is_applied=True)
    manifest = msgspec.structs.replace(SNAPSHOT, topic_id="a-topic-id", has_own_keys=True, receipt=receipt)
    pointer = Pointer(NEW, 3, 1300, 2, state_offset=40, paged_until=1250, receipt=receipt)
    parts = MODELS | {Part(NEW, MANIFEST): msgspec.msgpack.encode(manifest)}
    messages = [message for part, content in parts.items() for message in KEYS.split(part, content, 100)]
    assert {key.decode(): value.hex() for key, value in messages} == stored["messages"]
    assert pointer.as_commit().metadata == stored["commit_metadata"]
    assert state_of(messages).manifest(NEW) == manifest
    assert Pointer.in_commit(pointer.as_commit()) == pointer


@pytest.mark.parametrize("lost", range(len(MESSAGES)))
def test_a_snapshot_that_lacks_any_message_is_not_used(lost):
    state = state_of([*MESSAGES, (MESSAGES[lost][0], None)])
    assert state.manifest(NEW) is None
    assert state.newest_whole() is None


def test_a_zombie_with_the_same_epoch_and_generation_overwrites_nothing():
    zombie = Part(NEW._replace(owner="cccc"), 1)
    state = state_of([*MESSAGES, *KEYS.split(zombie, b"stale", 100)])
    assert state.content(Part(NEW, 1)) == MODELS[Part(NEW, 1)]


@pytest.mark.parametrize("other", [("group", "metrics", 10), ("group", "metric", 1), ("group2", "metrics", 1)])
def test_the_messages_of_others_in_the_same_topic_are_left_alone(other):
    theirs = ChunkKeys(other[0], TopicPartition(*other[1:])).split(Part(NEW, 1), b"theirs", 100)
    assert state_of([*theirs, (None, b"no key"), (b"not JSON", b"")]).chunks() == {}


@pytest.mark.parametrize("metadata", ["", None, "{}", "a tool's note", STORED["commit_metadata"]])
def test_an_offset_that_a_tool_has_set_names_no_snapshot(metadata):
    assert Pointer.in_commit(OffsetAndMetadata(5, metadata, -1)) is None


def test_a_newer_version_is_refused():
    with pytest.raises(SnapshotError, match=r"layout version 3, newer.*Upgrade"):
        state_of([(key, b"\x03" + value[1:]) for key, value in MESSAGES]).require_known_version()
