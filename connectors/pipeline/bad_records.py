"""Counts the records that could not be used, and reports them without flooding the log."""

import logging
import time
from typing import NamedTuple

from stream_ocsvm import InputError

from ..text.wording import counted
from .origin import LINES, Origin

log = logging.getLogger(__name__)

REPORTED_AT_ONCE = 10
SECONDS_BETWEEN_REPORTS = 10.0


class BadRecord(NamedTuple):
    place: int
    cause: str
    is_skipped: bool = True  # or else it was judged, but with a value that had to count as missing


class BadRecords:
    """`fate` tells what becomes of a record that is skipped."""

    def __init__(self, is_strict: bool, origin: Origin = LINES, fate: str = "Skipped") -> None:
        self.is_strict = is_strict
        self.skipped = self.flawed = 0
        self._origin, self._fate = origin, fate
        self._first: str | None = None
        self._unreported = 0
        self._reported_at = 0.0

    def note(self, bad: BadRecord) -> None:
        self._first = self._first or self._sentence(bad)
        if self.is_strict:
            raise InputError(f"{self._first} Stopped there because of --strict.")
        self.skipped += bad.is_skipped
        self.flawed += not bad.is_skipped
        count, noun = self.skipped + self.flawed, f"bad {self._origin.noun}"
        if count > REPORTED_AT_ONCE and time.monotonic() < self._reported_at + SECONDS_BETWEEN_REPORTS:
            self._unreported += 1
            return
        effect = self._fate if bad.is_skipped else "The value counts as missing"
        unreported = f" {counted(self._unreported, noun)} before it went unreported." if self._unreported else ""
        log.warning("%s %s.%s", self._sentence(bad), effect, unreported)
        self._unreported, self._reported_at = 0, time.monotonic()
        if count == REPORTED_AT_ONCE:
            notice = f"From here on all {noun}s are counted, but only one in {SECONDS_BETWEEN_REPORTS:.0f} s is shown."
            log.warning("%s", self._origin.about(notice))

    def _sentence(self, bad: BadRecord) -> str:
        return f"{self._origin.describe(bad.place)}: {bad.cause.rstrip('.')}."

    def summary(self) -> list[str]:
        skipped = [f"{counted(self.skipped, f'bad {self._origin.noun}')} skipped"] if self.skipped else []
        return skipped + ([f"{counted(self.flawed, 'record')} with an unreadable value"] if self.flawed else [])

    def nothing_usable(self, name: str) -> InputError:
        cause = self._first or "It is empty. Give JSON Lines, CSV or rows of numbers."
        return InputError(f"No usable record in {name}. {cause}")
