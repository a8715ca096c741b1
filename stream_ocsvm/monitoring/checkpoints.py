"""A monitor that a long-running program can store every few seconds, however large it is.

A scrape changes a little of every series' model, so no snapshot is small. But verdicts follow from the input alone.
So a checkpoint appends the calls since the last one to the journal's log, and `Monitor.load` makes them again.
Once the log is long, a forked process writes a new snapshot while this one goes on.
"""

import logging
import math
import os
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, Self

from stream_ocsvm.config import Emit, MonitorSettings
from stream_ocsvm.errors import InputError, SnapshotError
from stream_ocsvm.records import Key
from stream_ocsvm.snapshots import files, journal

from .call_log import Answers, CallLog
from .incidents import Event
from .monitor import Monitor
from .outcome import Outcome
from .pipeline import Pipeline

log = logging.getLogger(__name__)

SMALL_BYTES = 64_000  # a snapshot below this is no dearer than a log


class CheckpointedMonitor(Monitor):
    """Its records must hold only what JSON can, and it must be changed only by the methods that are logged here."""

    def _hold(self, pipeline: Pipeline, preset: str | None) -> None:
        super()._hold(pipeline, preset)
        self._calls: CallLog | None = None  # None while only a snapshot can store all
        self._logged_records, self._logged_seconds = 0, 0.0  # since the snapshot
        self._has_borrowed = False  # in this call, from the seed
        self._rewrite: journal.Rewrite[Key] | None = None

    @classmethod
    def load(cls, path: files.PathLike, settings: MonitorSettings | None = None, seed: Monitor | None = None) -> Self:
        return super().load(path)._go_on(settings, seed, str(path))

    def _go_on(self, settings: MonitorSettings | None, seed: Monitor | None, origin: str) -> Self:
        """The file's log goes on too, unless the settings or the seed change what it would be replayed on."""
        as_stored = self.dump_header()
        if settings is not None:
            self.change_settings(settings, origin)
        self._resume_with(seed)
        if self.dump_header() == as_stored:
            self._begin_log()
        return self

    def _begin_log(self) -> None:
        stored = self._journal
        is_worth_it = stored and stored.takes_log and stored.size >= SMALL_BYTES and hasattr(os, "fork")
        self._calls = CallLog() if is_worth_it else None
        # A log that a crash has left is due for a snapshot, or one crash after another would make it ever longer.
        self._logged_records, self._logged_seconds = 0, math.inf if self.has_log else 0.0

    def checkpoint(self, path: Path) -> None:
        """Store all that has happened. If this raises `OSError`, the file is as it was, and it can be tried again."""
        with self._lock:
            stored = self._journal
            if self._calls is None or stored is None or not stored.is_ours_at(path):
                self.save(path)
                return
            self._journal = stored.appended(self._calls.entry(self.position))
            self._calls = CallLog()
            try:
                self._shorten_log(self._journal)
            except (OSError, SnapshotError) as error:
                self._cancel_rewrite()
                log.warning(
                    "Cannot write a new snapshot to %s: %s. Nothing is lost, but the file grows until that succeeds.",
                    path, getattr(error, "strerror", None) or error,
                )  # fmt: skip

    def save(self, path: files.PathLike) -> None:
        """Store all without a log, so that the file opens quickly, and alike in every release."""
        with self._lock:
            self._cancel_rewrite()
            self._take(set())
            dump, changed = self.dump_key, self._unsaved
            self._journal = journal.save(path, self.dump_header(), self.keys, dump, self._journal, changed)
            changed.clear()
            self._begin_log()

    @property
    def has_log(self) -> bool:
        """Whether the file holds calls that a load would have to make again."""
        return self._journal is not None and self._journal.log_size > 0

    def _shorten_log(self, stored: journal.Journal[Key]) -> None:
        if self._rewrite is None:
            if journal.is_snapshot_due(stored.size, self._logged_records, self._logged_seconds):
                self._logged_records, self._logged_seconds = 0, 0.0  # so one that fails waits for as many more
                self._rewrite = journal.Rewrite(stored, self.dump_header, self.keys, self.dump_key)
        elif self._rewrite.is_written():
            self._journal, self._rewrite = self._rewrite.finish(stored), None

    def _cancel_rewrite(self) -> None:
        if self._rewrite:
            self._rewrite.cancel()
        self._rewrite = None

    def _logged(self, method: Callable[..., Any], **arguments: Any) -> Any:
        with self._lock:
            calls, self._calls, now = self._calls, None, self.wall_clock()  # a call that raises may be half done
            clock, self.wall_clock, self._has_borrowed = self.wall_clock, lambda: now, False
            started = time.thread_time()
            try:
                result = method(**arguments)
            except InputError:  # a refusal, which has changed nothing
                self._calls = calls
                raise
            finally:
                self.wall_clock = clock
            if calls is None or self._journal is None or self._has_borrowed:
                return result
            try:
                calls.add(method.__name__, arguments | {"now": now})
            except (TypeError, ValueError, OverflowError, RecursionError) as error:
                log.debug("The next checkpoint is a snapshot, since a call cannot be logged: %s", error)
                return result
            self._logged_records += len(arguments.get("records", ()))
            self._logged_seconds += time.thread_time() - started
            if calls.size <= self._journal.size:  # or else a snapshot is cheaper
                self._calls = calls
            return result

    def _start_from(self, seed: Monitor) -> None:
        """A replay may not have the seed."""
        super()._start_from(seed)
        lend = self._pipeline.lend

        def noting(key: Key) -> list[Any] | None:
            lent = lend(key)
            self._has_borrowed |= lent is not None
            return lent

        self._pipeline.lend = noting

    def process(self, records: Sequence[Any], emit: Emit = "alerts", **options: Any) -> Outcome:
        for name in ("source", "identify"):
            ask = options.get(name)
            options[name] = Answers(ask) if ask and self._calls else ask
        return self._logged(super().process, records=records, emit=emit, **options)

    def advance(self, seconds: float, emit: Emit = "alerts", source: Any = None, **options: Any) -> Outcome:
        return self._logged(super().advance, seconds=seconds, emit=emit, source=source, **options)

    def flush(self, emit: Emit = "alerts", source: Any = None, **options: Any) -> Outcome:
        return self._logged(super().flush, emit=emit, source=source, **options)

    def fit(self, *arguments: Any, **options: Any) -> Self:
        with self._lock:
            self._calls = None
            return super().fit(*arguments, **options)

    def accept(self, key: Key = None) -> list[Event]:
        return self._logged(super().accept, key=key)

    def reset(self, key: Key = None) -> list[Event]:
        return self._logged(super().reset, key=key)

    def pause(self, key: Key, seconds: float) -> list[Event]:
        return self._logged(super().pause, key=key, seconds=seconds)

    def drop(self, key: Key, keeps_models: bool = False) -> list[Event]:
        return self._logged(super().drop, key=key, keeps_models=keeps_models)

    def target_down(self, target: str, reason: str, time: str) -> list[Event]:
        return self._logged(super().target_down, target=target, reason=reason, time=time)

    def target_up(self, target: str, time: str) -> list[Event]:
        return self._logged(super().target_up, target=target, time=time)
