"""Stops a run whose settings or model name fields that the input does not have."""

import logging

import numpy as np

from stream_ocsvm import Monitor, Outcome, SettingsError

from .origin import LINES, Origin

log = logging.getLogger(__name__)

PATIENCE = 100  # records; JSON records of several kinds may take turns
_ALWAYS_NEEDED = ("key", "time")
_NEVER_NEEDED = ("ignore", "views")


class NameCheck:
    def __init__(self, monitor: Monitor, origin: Origin = LINES) -> None:
        self.is_settled = False
        self._monitor, self._origin = monitor, origin
        self._learned = monitor.fields  # of a saved model, until a record has one of them
        self._learned_columns = len(monitor.columns)
        self.records = 0
        self._warned_of: str | None = None

    def see(self, records: int, outcome: Outcome, is_table: bool) -> None:
        if self.is_settled:
            return
        if np.isfinite(outcome.table.rows[:, : self._learned_columns]).any():
            self._learned = []
        self.records += records
        has_usable = records > len(outcome.rejected)
        problems = self._monitor.name_problems()
        is_hopeless = not self._monitor.fields and any(problem.has_suggestion for problem in problems)
        if self.records >= PATIENCE or is_hopeless or (is_table and has_usable):
            self.settle(has_all_fields=is_table)
        elif problems and has_usable and not self._warned_of:
            self._warned_of = problems[0].message
            log.warning("%s", self._origin.about(f"So far: {problems[0].message}"))
        elif not problems and not self._learned and has_usable:
            self.is_settled = True

    def may_be_stored(self) -> bool:
        """Whether nothing so far looks like a mistake. A misspelt name in the state could not be put right later."""
        return self.is_settled or not self._monitor.count or self._mistake(has_all_fields=False) is None

    def settle(self, has_all_fields: bool) -> None:
        """Raise `SettingsError` for what must be a mistake, and warn of a field that may yet come."""
        if self.is_settled:
            return
        if mistake := self._mistake(has_all_fields):
            raise SettingsError(self._origin.about(mistake))
        for problem in self._monitor.name_problems():
            if problem.message != self._warned_of:
                log.warning("%s", self._origin.about(problem.message))
        self.is_settled = True

    def _mistake(self, has_all_fields: bool) -> str | None:
        for problem in self._monitor.name_problems():
            is_needed = problem.setting in _ALWAYS_NEEDED or (has_all_fields and problem.setting not in _NEVER_NEEDED)
            if problem.has_suggestion or is_needed:
                return problem.message
        others = self._monitor.columns[self._learned_columns :]
        if self._learned and self.records and others:
            return (
                f"The saved model watches {', '.join(self._learned):.200}, but the records have "
                f"{', '.join(others):.200}. Use the same names, or start without the saved model."
            )
        return None
