"""A command, its reply, and how it is applied once however often it is sent."""

import secrets
from typing import TYPE_CHECKING, Any, Literal

from msgspec import Struct, field

from stream_ocsvm import InputError

if TYPE_CHECKING:
    from stream_ocsvm import Monitor

REMEMBERED = 100  # commands; a sender repeats only its own latest one
# In `Monitor.position`: the ids of applied commands, and the lines they caused that the output may not have had yet.
_APPLIED, UNWRITTEN = "commands", "unwritten"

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


def apply(command: Command, monitor: "Monitor") -> Reply:
    """The command's id goes into the monitor's state. So save the monitor before passing the reply on."""
    applied = monitor.position.get(_APPLIED, [])
    whose = "the stream" if command.key is None else repr(command.key)
    if command.id in applied:
        return Reply(command.id, _done(command.action, whose))
    try:
        lines = monitor.accept(command.key) if command.action == "accept" else monitor.reset(command.key)
    except InputError as error:
        return Reply(command.id, str(error), is_refused=True)
    if command.action == "accept" and not lines and not monitor.latest_incident(command.key):
        return Reply(command.id, f"There is no incident of {whose} to accept.", is_refused=True)
    monitor.position[_APPLIED] = [*applied, command.id][-REMEMBERED:]
    return Reply(command.id, _done(command.action, whose), lines=lines)


def _done(action: Action, whose: str) -> str:
    if action == "accept":
        return f"Accepted the latest incident of {whose}: what it showed is normal from here on."
    return f"Reset {whose}: it warms up again from its next record."
