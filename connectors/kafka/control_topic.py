"""The topic that carries an operator's commands to every daemon of a group, and each partition's answer back."""

import logging
import time

import msgspec
from kafka.structs import TopicPartition

from ..control.commands import Command, Reply
from .outgoing import Message
from .reader import Reader
from .sender import Sender
from .settings import KafkaSettings
from .topics import Topics

log = logging.getLogger(__name__)

LIFETIME_SECONDS = 600  # much later, "the latest incident" would be another one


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
        self._reader = Reader(settings, settings.control_topic, patience)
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
        self._sender = self._sender or Sender(self._settings, self._topics)
        topic, key = self._settings.control_topic, self._settings.group_id.encode()
        self._sender.send(Message(topic, key, msgspec.json.encode(entry), partition=0) for entry in entries)
        self.catch_up()

    def close(self) -> None:
        self._reader.close()
        if self._sender:
            self._sender.close()
