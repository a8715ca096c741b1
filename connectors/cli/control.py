"""Gives a command to the Kafka daemons or to the watch that holds a state, or else applies it to the stored state."""

import logging
import time
from contextlib import suppress
from pathlib import Path

from stream_ocsvm import InputError, SettingsError, SnapshotError, StreamOcsvmError
from stream_ocsvm.config import durations

from ..control.commands import Action, Command, CommandLog, Reply, apply
from ..control.sockets import ask, socket_path
from ..pipeline.settings import Settings
from ..sinks.output import Output
from ..text.wording import counted

log = logging.getLogger(__name__)

SECONDS_BETWEEN_TRIES = 0.1


def command_of(action: Action, key: str | None, length: str | None) -> Command:
    if (action == "pause") != (length is not None):
        raise SettingsError("--for goes only with pause." if length else "Say how long the pause is, as in --for 1h.")
    try:
        return Command(action, key, seconds=durations.seconds(length) if length is not None else 0.0)
    except ValueError as error:
        raise SettingsError(f"--for cannot be {length!r:.40}: {error}.") from None


def run(command: Command, settings: Settings, is_for_kafka: bool, timeout: float) -> None:
    if is_for_kafka:
        from ..kafka import deliver

        reply = deliver(command, settings, timeout)
    elif settings.state:
        reply = _deliver(command, settings.state, settings, timeout)
    else:
        raise SettingsError("Say whom the command is for: give the --state of a watch, or the --config of a daemon.")
    if reply.is_refused:
        raise InputError(reply.message)
    Output(settings.style).events(reply.lines)
    log.info("%s", reply.message)


def _deliver(command: Command, state: Path, settings: Settings, timeout: float) -> Reply:
    """If watch starts, stops or dies meanwhile, the same command is sent again. Its id keeps it from counting twice."""
    deadline = time.monotonic() + timeout
    while (left := deadline - time.monotonic()) > 0:
        try:
            if reply := ask(state, command, left):
                return reply
        except TimeoutError:
            break
        except OSError as error:
            raise StreamOcsvmError(
                f"Cannot connect to {socket_path(state)}: {error.strerror}. Run control as the user who runs watch."
            ) from None
        if not state.exists():
            raise SnapshotError(f"There is no state {state}. Name the file that watch has as its --state.")
        if reply := _apply_unless_in_use(command, state, settings):
            return reply
        time.sleep(SECONDS_BETWEEN_TRIES)
    raise StreamOcsvmError(
        f"The process that holds {state} did not answer within {timeout:g} s, though it may yet apply the command. "
        "Check that something reads its stdout, or raise --timeout."
    )


def _apply_unless_in_use(command: Command, state: Path, settings: Settings) -> Reply | None:
    from ..pipeline import storage  # these need the engine, which is slow to import
    from ..sinks.pager import Pager

    with suppress(storage.InUse), storage.sole_writer(state), Pager(settings) as pager:
        monitor = storage.load(state)
        reply = apply(command, monitor, keeps_lines=True)
        if reply.is_refused:
            return reply
        outbox = pager.outbox(monitor, lines=CommandLog.of(monitor).unwritten)
        outbox.store()
        storage.save(monitor, state)
        log.info("No watch is running, so this changes the stored state.")
        outbox.send()
        if undelivered := pager.drain(settings.drain_timeout):
            log.warning("%s could not be delivered. The next watch sends them.", counted(undelivered, "page"))
        if outbox.is_unsaved:
            outbox.store()
            storage.save(monitor, state)
        return reply
    return None
