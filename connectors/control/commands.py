"""A command, its reply, and how it is applied once however often it is sent."""

import secrets
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Literal, Self

import msgspec
from msgspec import Struct, field

from stream_ocsvm import InputError
from stream_ocsvm.monitoring import duration

from ..text.wording import counted

if TYPE_CHECKING:
    from stream_ocsvm import Monitor

REMEMBERED = 100  # commands; a sender repeats only its own latest one

Action = Literal["accept", "reset", "pause", "resume"]


class Command(Struct, frozen=True):
    action: Action
    key: str | None  # or a pattern, in which * stands for any text
    id: str = field(default_factory=lambda: secrets.token_hex(8))
    seconds: float = 0.0  # of a pause


class Reply(Struct):
    id: str
    message: str
    is_refused: bool = False
    lines: list[dict[str, Any]] = []  # the incident lines that the command caused
    matched: int = 0  # how many keys it was applied to, if it has a pattern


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
    if command.id in past.applied:
        return _done(command)
    try:
        keys = monitor.matching(command.key)
    except InputError as error:
        return Reply(command.id, str(error), is_refused=True)
    is_pattern = keys != [command.key]
    if command.action == "accept":
        # A pattern leaves closed incidents alone, since some other key's real fault may be among them.
        in_trouble = {line["key"] for line in monitor.open_incidents()}
        keys = [key for key in keys if key in in_trouble or (not is_pattern and monitor.latest_incident(key))]
        if not keys:
            incident = "open incident" if is_pattern else "incident"
            return Reply(command.id, f"There is no {incident} of {_whose(command)} to accept.", is_refused=True)
    lines = [line for key in dict.fromkeys(keys) for line in _apply_to(key, command, monitor)]
    CommandLog([*past.applied, command.id], past.unwritten + (lines if keeps_lines else [])).store(monitor)
    return _done(command, lines, len(keys) * is_pattern)


def _apply_to(key: str | None, command: Command, monitor: "Monitor") -> list[dict[str, Any]]:
    if command.action == "accept":
        return monitor.accept(key)
    return monitor.reset(key) if command.action == "reset" else monitor.pause(key, command.seconds)


def merged(command: Command, replies: Sequence[Reply]) -> Reply:
    """One reply for all the monitors that have applied a command."""
    lines = [line for reply in replies for line in reply.lines]
    return _done(command, lines, sum(reply.matched for reply in replies))


def take_unwritten(monitor: "Monitor") -> list[dict[str, Any]]:
    past = CommandLog.of(monitor)
    if past.unwritten:
        CommandLog(past.applied).store(monitor)
    return past.unwritten


def _whose(command: Command, matched: int = 0) -> str:
    if command.key is None:
        return "the stream"
    return f"{command.key!r} ({counted(matched, 'key')})" if matched else repr(command.key)


def _done(command: Command, lines: Sequence[dict[str, Any]] = (), matched: int = 0) -> Reply:
    whose = _whose(command, matched)
    messages = {
        "accept": f"Accepted the latest incident of {whose}: what it showed is normal from here on.",
        "reset": f"Reset {whose}: it warms up again from its next record.",
        "pause": f"Paused {whose} for {duration(command.seconds)}: until then it neither learns nor pages.",
        "resume": f"Resumed {whose}: it is judged again from its next record.",
    }
    return Reply(command.id, messages[command.action], lines=list(lines), matched=matched)
