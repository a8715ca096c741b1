"""A group with its topics, the daemons that serve it, and what they ought to produce."""

import itertools
import json
import random
import secrets
from collections import defaultdict
from contextlib import closing, suppress
from pathlib import Path

from kafka import KafkaAdminClient, KafkaConsumer, KafkaProducer, errors
from kafka.admin import MemberToRemove
from kafka.structs import OffsetAndMetadata, TopicPartition
from stream_ocsvm_connectors.kafka.workarounds import forget_coordinators

from stream_ocsvm import Monitor, MonitorSettings

from .daemons import Daemon
from .waiting import PATIENCE, wait_until

# Frequent alerts, since each one's score is a check on all that the model has learned.
MODEL = {"key": "host", "warmup": 32, "budget": 32, "alert_rate": 0.05}
QUICK_GROUP = {
    "session_timeout_ms": 10_000,
    "heartbeat_interval_ms": 200,
    "retry_backoff_ms": 10,
    "fetch_max_wait_ms": 100,
}
IMPATIENT = {"request_timeout_ms": 3000, "bootstrap_timeout_ms": 3000}
COMPACTED = {"cleanup.policy": "compact"}
EAGERLY_COMPACTED = COMPACTED | {
    "segment.ms": "100",
    "min.cleanable.dirty.ratio": "0",
    "delete.retention.ms": "100",
}
DELIVERIES = ["at-least-once", "exactly-once"]


def without_repeats(events):
    """Keep the first event with each id, having checked that any other is the same."""
    first = {}
    for event in events:
        assert first.setdefault(event["id"], event) == event
    return list(first.values())


def by_id(events):
    return sorted(events, key=lambda event: event["id"])


def survivors(messages):
    """What compaction keeps of the daemon's messages: each key's last, unless that is a tombstone."""
    last = {message.key: message for message in messages if message.key != b"filler"}
    return [message for message in last.values() if message.value is not None]


class Pipeline:
    def __init__(self, address, folder: Path, partitions=3, replicas=1):
        self.group = f"test-{secrets.token_hex(4)}"
        self.topic, self.alert_topic, self.dead_letter_topic, self.state_topic, self.control_topic = (
            f"{self.group}.{role}" for role in ("in", "alerts", "dead", "state", "control")
        )
        self.address, self.partitions, self.delivery, self.model = address, partitions, DELIVERIES[0], dict(MODEL)
        self.sent = defaultdict(dict)  # the readable records, by partition and offset
        self._ends = dict.fromkeys(range(partitions), 0)
        self._folder, self._daemons, self._random = folder, [], random.Random(0)
        self._clock = itertools.count(1_700_000_000)
        self._replicas, self._client_options = replicas, {"bootstrap_servers": address}
        self.connect()
        for topic, count in ((self.topic, partitions), (self.alert_topic, 2), (self.dead_letter_topic, 1)):
            self.create_topic(topic, count)

    def connect(self, **producer_options):
        self.admin = KafkaAdminClient(**self._client_options)
        self.producer = KafkaProducer(**self._client_options, **producer_options, linger_ms=20, batch_size=65_536)

    def disconnect(self):
        self.producer.close()
        self.admin.close()

    def close(self):
        for daemon in self._daemons:
            daemon.kill()
        self.disconnect()

    def create_topic(self, name, partitions=1, configs=None):
        shape = {"num_partitions": partitions, "replication_factor": self._replicas, "configs": configs or {}}
        self.admin.create_topics({name: shape})
        wait_until(lambda: self.has_topic(name))

    def has_topic(self, name):
        return bool(self.admin.describe_topics([name])[0]["partitions"])

    def wait_until_in_sync(self):
        def is_in_sync():
            with suppress(errors.RetriableError):
                partitions = [each for topic in self.admin.describe_topics() for each in topic["partitions"]]
                return all(len(each["isr_nodes"]) == len(each["replica_nodes"]) for each in partitions)

        wait_until(is_in_sync, pause=0.2)

    def delete_topic(self, name):
        self.admin.delete_topics([name])
        wait_until(lambda: not self.has_topic(name))

    def create_input_anew(self):
        """The records sent so far are forgotten."""
        self.delete_topic(self.topic)
        self.create_topic(self.topic, self.partitions)
        self.sent, self._ends = defaultdict(dict), dict.fromkeys(range(self.partitions), 0)
        self.disconnect()
        self.connect()

    def add_partition(self):
        self._ends[self.partitions] = 0
        self.partitions += 1
        self.admin.create_partitions({self.topic: self.partitions})
        wait_until(lambda: len(self.admin.describe_topics([self.topic])[0]["partitions"]) == self.partitions)
        self.disconnect()
        self.connect()

    def start(self, *flags, **options):
        return self._launch(["kafka", *flags], **options)

    def control(self, *arguments, **options):
        """Start `stream-ocsvm control`, with the daemons' settings."""
        return self._launch(["control", *arguments], **options)

    def _launch(self, command, settings=None, consumer=None, variables=None, is_cold=False, is_piped=False, **kafka):
        table = {
            "bootstrap_servers": self.address,
            "topics": [self.topic],
            "group_id": self.group,
            "alert_topic": self.alert_topic,
            "dead_letter_topic": self.dead_letter_topic,
            "delivery": self.delivery,
            "http_port": 0,
            "consumer": QUICK_GROUP | (consumer or {}),
        }
        config = self.model | (settings or {}) | {"kafka": table | kafka}
        folder = self._folder / f"{self.group}-{len(self._daemons)}"
        self._daemons.append(Daemon(folder, config, command, variables, is_cold, is_piped))
        return self._daemons[-1]

    def run(self, *flags, **options):
        """Run a daemon until it has committed all that was sent, and stop it."""
        daemon = self.start(*flags, **options)
        daemon.wait_until_ready()
        self.wait_until_committed(daemon)
        daemon.stop()
        return daemon

    def send(self, messages):
        """Send (partition, key, value) triples. A value is a record, or else raw bytes or None."""
        futures = [
            self.producer.send(
                self.topic, json.dumps(value).encode() if isinstance(value, dict) else value, key, partition=partition
            )
            for partition, key, value in messages
        ]
        self.producer.flush()
        for (partition, _, value), future in zip(messages, futures, strict=True):
            offset = future.get(PATIENCE).offset
            self._ends[partition] = offset + 1
            if isinstance(value, dict):
                self.sent[partition][offset] = value

    def readings(self, count, hosts=None):
        """Messages from hosts that each have a partition and a level of their own, and now and then a spike."""
        messages = []
        for host in self._random.choices(hosts or range(3 * self.partitions), k=count):
            spike = self._random.uniform(10, 40) if self._random.random() < 0.02 else 0
            cpu, memory = self._random.gauss(100 * host + spike, 1), self._random.gauss(50, 2)
            record = {
                "time": next(self._clock),
                "host": f"web-{host}",
                "cpu": round(cpu, 3),
                "memory": round(memory, 3),
            }
            messages.append((host % self.partitions, record["host"].encode(), record))
        return messages

    def feed(self, count, hosts=None):
        self.send(self.readings(count, hosts))

    def _about_group(self, question):
        def answer():
            forget_coordinators(self.admin)
            with suppress(errors.RetriableError):  # the coordinator is starting or moving
                return question()

        return wait_until(answer)[self.group]

    def commits(self):
        sources = [TopicPartition(self.topic, number) for number in range(self.partitions)]
        offsets = self._about_group(lambda: self.admin.list_group_offsets({self.group: sources}))
        return {source.partition: commit for source, commit in offsets.items() if commit.offset >= 0}

    def backlog(self):
        commits = self.commits()
        return sum(self._ends.values()) - sum(commit.offset for commit in commits.values())

    def wait_until_committed(self, *daemons):
        wait_until(lambda: self.backlog() == 0, *daemons)

    def reset_offset(self, offset, metadata=""):
        self.commits()  # waits for the coordinator, which a new cluster has yet to start
        self.admin.alter_group_offsets(
            self.group, {TopicPartition(self.topic, 0): OffsetAndMetadata(offset, metadata, -1)}
        )

    def members(self):
        return self._about_group(lambda: self.admin.describe_groups([self.group]))["members"]

    def expel_members(self):
        """Do at once what the session timeout does to members that have died."""
        self.admin.remove_group_members(self.group, [MemberToRemove(each["member_id"]) for each in self.members()])

    def read(self, topic):
        """Everything that a `read_committed` reader sees."""
        options = {"isolation_level": "read_committed", "fetch_max_wait_ms": 20, "max_poll_records": 10_000}
        with closing(KafkaConsumer(**self._client_options, **options)) as reader:
            ends = reader.end_offsets([TopicPartition(topic, number) for number in reader.partitions_for_topic(topic)])
            reader.assign(list(ends))
            reader.seek_to_beginning()
            messages = []

            def has_reached_the_end():
                messages.extend(message for batch in reader.poll(100).values() for message in batch)
                return all(reader.position(partition) >= end for partition, end in ends.items())

            wait_until(has_reached_the_end, pause=0)
        return messages

    def alerts(self):
        return [json.loads(message.value) for message in self.read(self.alert_topic)]

    def monitor(self, partition=0, seed=None):
        monitor = Monitor(MonitorSettings(**self.model), seed)
        monitor.identity = f"{self.topic}:{partition}"
        return monitor

    def judged(self, partition, offsets, emit="alerts", seed=None, monitor=None):
        """What one monitor, never interrupted, makes of the records at these offsets."""
        outcome = (monitor or self.monitor(partition, seed)).process(
            [self.sent[partition][offset] for offset in offsets],
            emit,
            source=lambda index: {"topic": self.topic, "partition": partition, "offset": offsets[index]},
            identify=lambda index: f"{self.topic}:{partition}:{offsets[index]}",
        )
        return json.loads(json.dumps(outcome.events))

    def reference(self, emit="alerts", seed=None):
        events = [event for number, sent in self.sent.items() for event in self.judged(number, list(sent), emit, seed)]
        assert events
        return by_id(events)

    def assert_as_if_uninterrupted(self, emit="alerts"):
        alerts = self.alerts()
        assert by_id(alerts if self.delivery == "exactly-once" else without_repeats(alerts)) == self.reference(emit)
