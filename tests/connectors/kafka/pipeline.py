"""A group with its topics, the daemons that serve it, and what they ought to produce."""

import itertools
import json
import random
import secrets
from collections import defaultdict
from contextlib import closing
from pathlib import Path

from kafka import KafkaAdminClient, KafkaConsumer, KafkaProducer
from kafka.admin import MemberToRemove
from kafka.structs import OffsetAndMetadata, TopicPartition

from stream_ocsvm import Monitor, MonitorSettings

from .daemons import PATIENCE, Daemon, wait_until

# Frequent alerts, since each one's score is a check on all that the model has learned.
MODEL = {"key": "host", "warmup": 32, "budget": 32, "alert_rate": 0.05}
QUICK_GROUP = {"session_timeout_ms": 10_000, "heartbeat_interval_ms": 200}
DELIVERIES = ["at-least-once", "exactly-once"]


def without_repeats(events):
    """Keep the first event with each id, having checked that any other is the same."""
    first = {}
    for event in events:
        assert first.setdefault(event["id"], event) == event
    return list(first.values())


def by_id(events):
    return sorted(events, key=lambda event: event["id"])


class Pipeline:
    def __init__(self, address, folder: Path, partitions=3, create_topic=None, **client_options):
        self.group = f"test-{secrets.token_hex(4)}"
        self.topic, self.alert_topic, self.dead_letter_topic, self.state_topic = (
            f"{self.group}.{role}" for role in ("in", "alerts", "dead", "state")
        )
        self.address, self.partitions, self.delivery, self.model = address, partitions, DELIVERIES[0], dict(MODEL)
        self.sent = defaultdict(dict)  # the readable records, by partition and offset
        self._ends = dict.fromkeys(range(partitions), 0)
        self._folder, self._daemons, self._random = folder, [], random.Random(0)
        self._clock = itertools.count(1_700_000_000)
        self._client_options = client_options | {"bootstrap_servers": address}
        self.connect()
        create_topic = create_topic or self.create_topic
        for topic, count in ((self.topic, partitions), (self.alert_topic, 2), (self.dead_letter_topic, 1)):
            create_topic(topic, count)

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
        self.admin.create_topics({name: {"num_partitions": partitions, "configs": configs or {}}})
        self.admin.wait_for_topics([name])

    def start(self, *flags, settings=None, consumer=None, variables=None, is_cold=False, is_piped=False, **kafka):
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
        self._daemons.append(Daemon(folder, config, flags, variables, is_cold, is_piped))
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

    def commits(self):
        sources = [TopicPartition(self.topic, number) for number in range(self.partitions)]
        offsets = self.admin.list_group_offsets({self.group: sources})[self.group]
        return {source.partition: commit for source, commit in offsets.items() if commit.offset >= 0}

    def backlog(self):
        commits = self.commits()
        return sum(self._ends.values()) - sum(commit.offset for commit in commits.values())

    def wait_until_committed(self, *daemons):
        wait_until(lambda: self.backlog() == 0, *daemons)

    def reset_offset(self, offset, metadata=""):
        self.admin.alter_group_offsets(
            self.group, {TopicPartition(self.topic, 0): OffsetAndMetadata(offset, metadata, -1)}
        )

    def members(self):
        return self.admin.describe_groups([self.group])[self.group]["members"]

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

    def judged(self, partition, offsets, emit="alerts", seed=None):
        """What one monitor, never interrupted, makes of the records at these offsets."""
        outcome = Monitor(MonitorSettings(**self.model), seed).process(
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
