"""An operator's commands: the topic that carries them to every daemon, and each partition's answer back."""

import difflib
import logging
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress

import msgspec
from kafka import errors
from kafka.structs import TopicPartition

from stream_ocsvm import InputError

from ..control.commands import Command, Reply
from ..http.backoff import Backoff
from .clients import Sender, TopicReader
from .messages import Message, name_of
from .partition import Partition
from .settings import KafkaSettings
from .topics import Topics, warn_of_no_control

log = logging.getLogger(__name__)

LIFETIME_SECONDS = 600  # much later, "the latest incident" would be another one

PATIENCE_SECONDS = 5.0


class Request(msgspec.Struct, tag="command"):
    group: str
    command: Command
    expires: float

    @property
    def is_live(self) -> bool:
        return time.time() < self.expires


class Answer(msgspec.Struct, tag="answer"):
    group: str
    topic: str
    partition: int
    reply: Reply
    has_key: bool
    nearest: str | None = None  # of the partition's keys, if it lacks the one named


_decode = msgspec.json.Decoder(Request | Answer).decode


class ControlTopic:
    """Holds the group's requests in the order of the topic's first partition, and the answers to live ones."""

    def __init__(self, settings: KafkaSettings, topics: Topics, patience: float) -> None:
        self.requests: dict[str, Request] = {}
        self.answers: dict[str, dict[TopicPartition, Answer]] = {}
        self._settings, self._topics = settings, topics
        self._reader = TopicReader(settings, settings.control_topic, patience)
        self._sender: Sender | None = None  # its own, since a refused send disables a producer
        self._position = 0

    def catch_up(self) -> None:
        ends = self._reader.ends([0])
        for message in self._reader.between({0: self._position}, ends):
            self._position = message.offset + 1
            self._take(message.offset, message.value or b"")
        self._position = max(self._position, ends[0])

    def _take(self, offset: int, value: bytes) -> None:
        try:
            entry = _decode(value)
        except (ValueError, msgspec.DecodeError, RecursionError):
            log.debug("%s offset %d is no command, and is ignored.", self._settings.control_topic, offset)
            return
        if entry.group != self._settings.group_id:
            return
        if isinstance(entry, Request):
            self.requests.setdefault(entry.command.id, entry)
        elif entry.reply.id in self.requests and self.requests[entry.reply.id].is_live:
            self.answers.setdefault(entry.reply.id, {})[TopicPartition(entry.topic, entry.partition)] = entry

    def send(self, entries: list[Request] | list[Answer]) -> None:
        self._sender = self._sender or Sender(self._settings, self._topics.room)
        topic, key = self._settings.control_topic, self._settings.group_id.encode()
        self._sender.send(Message(topic, key, msgspec.json.encode(entry), partition=0) for entry in entries)
        self.catch_up()

    def close(self) -> None:
        self._reader.close()
        if self._sender:
            self._sender.close()


class Commands:
    """Applies the topic's commands to the partitions in our hands, each once.

    A partition's receipt, which is committed with its offset, tells which commands it has dealt with.
    """

    def __init__(self, settings: KafkaSettings, topics: Topics) -> None:
        self._settings = settings
        is_on = settings.control_topic in topics.facts
        self._topic = ControlTopic(settings, topics, min(PATIENCE_SECONDS, settings.patience)) if is_on else None
        self._backoff = Backoff()
        self._retry_at: float | None = None  # while the topic does not answer, so that we may have missed a command

    def catch_up(self) -> None:
        if self._topic and time.monotonic() >= (self._retry_at or 0):
            with self._without_stopping_the_daemon():
                self._topic.catch_up()
                self._retry_at = None
                self._backoff.reset()

    def obey(self, partitions: Iterable[Partition], checkpoint: Callable[[Sequence[Partition]], bool]) -> None:
        """Let each partition deal with its next command, and answer once `checkpoint` has made that durable."""
        if self._topic is None or self._retry_at or not any(each.is_live for each in self._topic.requests.values()):
            return
        ready = [each for each in partitions if not (each.progress.is_replaying or each.refusal)]
        answers = [answer for each in ready if (answer := self._answer_owed(self._topic, each))]
        due = {each: command for each in ready if (command := self._next_command(self._topic, each))}
        # The commit before fixes the offset at which a new owner would apply the command too.
        if due and checkpoint(list(due)):
            replies = {partition: partition.obey(command) for partition, command in due.items()}
            if checkpoint(list(due)):
                answers += [self._answer(each, due[each], reply) for each, reply in replies.items()]
        if answers:
            with self._without_stopping_the_daemon():
                self._topic.send(answers)

    def is_due(self, partition: Partition) -> bool:
        return self._topic is not None and self._next_command(self._topic, partition) is not None

    @staticmethod
    def _next_command(topic: ControlTopic, partition: Partition) -> Command | None:
        receipt, first = partition.progress.receipt, None
        for identity, request in reversed(topic.requests.items()):
            if receipt and identity == receipt.command:
                break
            first = request.command if request.is_live else first
        return first

    def _answer_owed(self, topic: ControlTopic, partition: Partition) -> Answer | None:
        """The owner before may have died between its commit and its answer."""
        receipt = partition.progress.receipt
        request = topic.requests.get(receipt.command) if receipt else None
        if not (receipt and request and request.is_live) or partition.source in topic.answers.get(receipt.command, {}):
            return None
        message = f"The last owner of {name_of(partition.source)} {'applied' if receipt.is_applied else 'refused'} it."
        return self._answer(partition, request.command, Reply(receipt.command, message, not receipt.is_applied))

    def _answer(self, partition: Partition, command: Command, reply: Reply) -> Answer:
        names = [partition.name if key is None else key for key in partition.monitor.keys]
        has_key = not reply.is_refused or command.key in names
        with suppress(InputError):
            has_key |= bool(partition.monitor.matching(command.key))
        nearest = [] if has_key else difflib.get_close_matches(command.key or "", names, n=1)
        if len(msgspec.json.encode(reply)) > partition.room // 2:
            reply = msgspec.structs.replace(reply, message=reply.message[:1000], lines=[])
        return Answer(
            self._settings.group_id, partition.source.topic, partition.source.partition, reply, has_key, *nearest
        )

    @contextmanager
    def _without_stopping_the_daemon(self) -> Iterator[None]:
        try:
            yield
        except errors.AuthorizationError as error:
            warn_of_no_control(self._settings, error)
            self.close()
        except errors.RetriableError as error:
            if self._retry_at is None:
                log.warning(
                    "Commands wait, since the topic %r is unavailable (%s).", self._settings.control_topic, error
                )
            self._retry_at = time.monotonic() + self._backoff.next_wait()

    def close(self) -> None:
        if self._topic:
            self._topic.close()
        self._topic = None
