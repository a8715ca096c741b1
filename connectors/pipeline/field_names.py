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
    """Store nothing until `is_settled`: a misspelt name in the state could not be put right later."""

    def __init__(self, monitor: Monitor, origin: Origin = LINES) -> None:
        self.is_settled = False
        self._monitor, self._origin = monitor, origin
        self._learned = monitor.fields  # of a saved model, until a record has one of them
        self.records = 0
        self._warned_of: str | None = None

    def see(self, records: int, outcome: Outcome, is_table: bool) -> None:
        if self.is_settled:
            return
        if np.isfinite(outcome.table.rows[:, : len(self._learned)]).any():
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

    def settle(self, has_all_fields: bool) -> None:
        """Raise `SettingsError` for what must be a mistake, and warn of a field that may yet come."""
        if self.is_settled:
            return
        for problem in self._monitor.name_problems():
            is_needed = problem.setting in _ALWAYS_NEEDED or (has_all_fields and problem.setting not in _NEVER_NEEDED)
            if problem.has_suggestion or is_needed:
                raise SettingsError(self._origin.about(problem.message))
            if problem.message != self._warned_of:
                log.warning("%s", self._origin.about(problem.message))
        if self._learned and self.records and len(self._monitor.fields) > len(self._learned):
            others = self._monitor.fields[len(self._learned) :]
            raise SettingsError(
                f"The saved model watches {', '.join(self._learned):.200}, but the records have "
                f"{', '.join(others):.200}. Use the same names, or start without the saved model."
            )
        self.is_settled = True
