"""A command, its reply, and how it is applied once however often it is sent."""

import secrets
from typing import TYPE_CHECKING, Any, Literal, Self

import msgspec
from msgspec import Struct, field

from stream_ocsvm import InputError

if TYPE_CHECKING:
    from stream_ocsvm import Monitor

REMEMBERED = 100  # commands; a sender repeats only its own latest one

Action = Literal["accept", "reset"]


class Command(Struct, frozen=True):
    action: Action
    key: str | None
    id: str = field(default_factory=lambda: secrets.token_hex(8))


class Reply(Struct):
    id: str
    message: str
    is_refused: bool = False
    lines: list[dict[str, Any]] = []  # the incident lines that the command caused


class CommandLog(Struct):
    """What `Monitor.position` keeps of past commands."""

    applied: list[str] = field(default=[], name="commands")  # their ids
    unwritten: list[dict[str, Any]] = []  # the lines they caused, which the output may not have had yet

    @classmethod
    def of(cls, monitor: "Monitor") -> Self:
        return msgspec.convert(monitor.position, cls)

    def store(self, monitor: "Monitor") -> None:
        monitor.position.update(commands=self.applied[-REMEMBERED:], unwritten=self.unwritten)


def apply(command: Command, monitor: "Monitor", keeps_lines: bool = False) -> Reply:
    """The command's id goes into the monitor's state. So save the monitor before passing the reply on.

    With `keeps_lines` its lines go there too, until `take_unwritten` is called.
    """
    past = CommandLog.of(monitor)
    whose = "the stream" if command.key is None else repr(command.key)
    if command.id in past.applied:
        return Reply(command.id, _done(command.action, whose))
    try:
        lines = monitor.accept(command.key) if command.action == "accept" else monitor.reset(command.key)
    except InputError as error:
        return Reply(command.id, str(error), is_refused=True)
    if command.action == "accept" and not lines and not monitor.latest_incident(command.key):
        return Reply(command.id, f"There is no incident of {whose} to accept.", is_refused=True)
    CommandLog([*past.applied, command.id], past.unwritten + (lines if keeps_lines else [])).store(monitor)
    return Reply(command.id, _done(command.action, whose), lines=lines)


def take_unwritten(monitor: "Monitor") -> list[dict[str, Any]]:
    past = CommandLog.of(monitor)
    if past.unwritten:
        CommandLog(past.applied).store(monitor)
    return past.unwritten


def _done(action: Action, whose: str) -> str:
    if action == "accept":
        return f"Accepted the latest incident of {whose}: what it showed is normal from here on."
    return f"Reset {whose}: it warms up again from its next record."
