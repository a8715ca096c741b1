"""Counts the lines that could not be used, and reports them without flooding stderr."""

import logging
import time

from stream_ocsvm import InputError

from ..text.wording import counted

log = logging.getLogger(__name__)

REPORTED_AT_ONCE = 10
SECONDS_BETWEEN_REPORTS = 10.0


class BadLines:
    def __init__(self, is_strict: bool) -> None:
        self.is_strict = is_strict
        self.skipped = 0
        self.flawed = 0  # judged, but with a value that had to count as missing
        self.first: str | None = None
        self._unreported = 0
        self._reported_at = 0.0

    def note(self, line: int, cause: str, is_skipped: bool = True) -> None:
        self.first = self.first or f"Line {line}: {cause.rstrip('.')}."
        if self.is_strict:
            raise InputError(f"{self.first} Stopped there because of --strict.")
        self.skipped += is_skipped
        self.flawed += not is_skipped
        count = self.skipped + self.flawed
        if count > REPORTED_AT_ONCE and time.monotonic() < self._reported_at + SECONDS_BETWEEN_REPORTS:
            self._unreported += 1
            return
        effect = "Skipped" if is_skipped else "The value counts as missing"
        unreported = f" {counted(self._unreported, 'bad line')} before it went unreported." if self._unreported else ""
        log.warning("Line %d: %s. %s.%s", line, cause.rstrip("."), effect, unreported)
        self._unreported, self._reported_at = 0, time.monotonic()
        if count == REPORTED_AT_ONCE:
            log.warning(
                "From here on all bad lines are counted, but only one in %d s is shown.", SECONDS_BETWEEN_REPORTS
            )

    def summary(self) -> list[str]:
        skipped = [f"{counted(self.skipped, 'bad line')} skipped"] if self.skipped else []
        return skipped + ([f"{counted(self.flawed, 'record')} with an unreadable value"] if self.flawed else [])

    def nothing_usable(self, name: str) -> InputError:
        cause = self.first or "It is empty. Give JSON Lines, CSV or rows of numbers."
        return InputError(f"No usable record in {name}. {cause}")
