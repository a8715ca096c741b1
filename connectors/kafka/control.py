"""`stream-ocsvm control` for Kafka: sends a command, and waits until the partitions have answered."""

import difflib
import logging
import time
from collections.abc import Collection
from contextlib import ExitStack, closing

from stream_ocsvm import compile_engine

from ..control.commands import Command, Reply, merged
from ..pipeline.settings import Settings
from ..sinks.pager import Pager
from ..text.wording import counted
from . import workarounds
from .clients import Admin
from .commands import LIFETIME_SECONDS, Answer, ControlTopic, Request
from .configuration import Configuration
from .failures import DaemonError, first_contact
from .member import Member
from .metrics import DaemonMetrics
from .settings import KafkaSettings
from .topics import Topics, partitions_of, survey

log = logging.getLogger(__name__)

LOOK_EVERY_SECONDS = 0.2
STRAGGLER_SECONDS = 3  # to wait for the other partitions once one has applied a command for a single key


def deliver(command: Command, settings: Settings, timeout: float) -> Reply:
    """While the group has no member, this process joins it and obeys in a daemon's place."""
    kafka = KafkaSettings.checked(settings.kafka)
    workarounds.install()
    with first_contact(kafka.bootstrap_servers), closing(Admin(kafka)) as admin:
        topics = survey(kafka, admin)
        if kafka.control_topic not in topics.facts:
            raise DaemonError(f"Cannot send the command without the topic {kafka.control_topic!r}.")
        with closing(ControlTopic(kafka, topics, kafka.patience)) as topic:
            topic.send([Request(kafka.group_id, command, time.time() + LIFETIME_SECONDS)])
            answers = _Answers(topic, command, len(partitions_of(kafka.topics, topics.facts)))
            deadline = time.monotonic() + timeout
            while not answers.suffice() and time.monotonic() < deadline:
                if not admin.has_members():
                    _obey_in_place_of_a_daemon(settings, kafka, admin, topics, answers)
                    break
                time.sleep(LOOK_EVERY_SECONDS)
            return answers.reply()


class _Answers:
    def __init__(self, topic: ControlTopic, command: Command, partitions: int) -> None:
        self._topic, self._command, self._partitions = topic, command, partitions
        self._applied_at: float | None = None
        self._is_for_many = command.key is None or "*" in command.key

    def _so_far(self) -> Collection[Answer]:
        self._topic.catch_up()
        return self._topic.answers.get(self._command.id, {}).values()

    def are_awaited(self) -> bool:
        return len(self._so_far()) < self._partitions and self._topic.requests[self._command.id].is_live

    def suffice(self) -> bool:
        if self._applied_at is None and any(not answer.reply.is_refused for answer in self._so_far()):
            self._applied_at = time.monotonic()
        has_waited = self._applied_at is not None and time.monotonic() - self._applied_at > STRAGGLER_SECONDS
        return (has_waited and not self._is_for_many) or not self.are_awaited()

    def reply(self) -> Reply:
        command, answers = self._command, self._so_far()
        missing = self._partitions - len(answers)
        applied = [answer.reply for answer in answers if not answer.reply.is_refused]
        if applied and not (missing > 0 and self._is_for_many):
            return merged(command, applied)
        if missing > 0:
            so_far = f"It is applied on {counted(len(applied), 'partition')}. " * bool(applied)
            raise DaemonError(
                f"{so_far}No answer for {counted(missing, 'partition')}. Check that the daemons are ready, and that "
                "their log does not say that control is off. "
                f"They may still obey for {LIFETIME_SECONDS // 60} minutes."
            )
        for answer in answers:
            if answer.has_key:
                return answer.reply
        if command.key is None:
            return Reply(command.id, "Every model has a key. Name the one that you mean.", is_refused=True)
        nearest = difflib.get_close_matches(command.key, [each.nearest for each in answers if each.nearest], n=1)
        hint = f"Did you mean {nearest[0]!r}?" if nearest else "Give it as the alerts have it."
        return Reply(command.id, f"No partition has the key {command.key!r}. {hint}", is_refused=True)


def _obey_in_place_of_a_daemon(
    settings: Settings, kafka: KafkaSettings, admin: Admin, topics: Topics, answers: _Answers
) -> None:
    """As a member, so that the group keeps a daemon that starts meanwhile from the same partitions."""
    log.info("No daemon is running, so the command goes to the stored state.")
    consumer = {name: value for name, value in kafka.consumer.items() if name != "group_instance_id"}
    kafka = kafka.model_copy(update={"consumer": consumer, "unusable_state": "stop"})
    configuration = Configuration.checked(settings, kafka)
    compile_engine()
    with Pager(settings) as pager, ExitStack() as cleanup:
        member = Member(configuration, admin, topics, pager, DaemonMetrics(pager), cleanup)
        while answers.are_awaited():
            member.step_without_judging()
        member.finish()
