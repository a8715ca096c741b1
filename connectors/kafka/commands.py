"""Applies the control topic's commands to the partitions in our hands, each once."""

import difflib
import logging
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager

import msgspec
from kafka import errors

from ..control.commands import Command, Reply
from .backoff import Backoff
from .control_topic import Answer, ControlTopic
from .partition import Partition, label
from .settings import KafkaSettings
from .topics import Topics, warn_of_no_control

log = logging.getLogger(__name__)

PATIENCE_SECONDS = 5.0


class Commands:
    """A partition's receipt, which is committed with its offset, tells which commands it has dealt with."""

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
        message = f"The last owner of {label(partition.source)} {'applied' if receipt.is_applied else 'refused'} it."
        return self._answer(partition, request.command, Reply(receipt.command, message, not receipt.is_applied))

    def _answer(self, partition: Partition, command: Command, reply: Reply) -> Answer:
        keys = partition.monitor.keys
        names = [label(partition.source) if key is None else key for key in keys]
        has_key = not reply.is_refused or command.key in names or command.key in keys
        nearest = [] if has_key else difflib.get_close_matches(command.key or "", names, n=1)
        if len(msgspec.json.encode(reply)) > partition.room // 2:
            reply = Reply(reply.id, reply.message[:1000], reply.is_refused)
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
