"""Applies a command to a state that no process holds."""

import logging
from pathlib import Path

from ..control.commands import UNWRITTEN, Command, Reply, apply
from ..pipeline import storage
from ..pipeline.settings import Settings
from ..sinks.pager import Pager
from ..text.wording import counted

log = logging.getLogger(__name__)


def apply_unless_in_use(command: Command, state: Path, settings: Settings) -> Reply | None:
    try:
        with storage.sole_writer(state):
            return _apply(command, state, settings)
    except storage.InUse:
        return None


def _apply(command: Command, state: Path, settings: Settings) -> Reply:
    monitor = storage.load(state)
    with Pager(settings) as pager:
        reply = apply(command, monitor)
        if reply.is_refused:
            return reply
        unwritten = monitor.position[UNWRITTEN] = [*monitor.position.get(UNWRITTEN, ()), *reply.lines]
        outbox = pager.outbox(monitor, lines=unwritten)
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
