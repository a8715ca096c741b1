"""Starts new keys from another monitor's models."""

from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from typing import Any

from stream_ocsvm.config import MonitorSettings, Parameters, resuming
from stream_ocsvm.errors import SettingsMismatch
from stream_ocsvm.features.context import copy_context
from stream_ocsvm.features.intake import Intake
from stream_ocsvm.records import Key

from .keys import KeyState, KeyStore
from .view_models import ViewModels

ORIGIN = "The starting model"


@dataclass
class Seed:
    """One monitor's view of the monitor that it starts from."""

    settings: MonitorSettings
    preset: str | None
    intake: Intake
    store: KeyStore
    lock: AbstractContextManager[Any]
    unwanted: set[int] = field(default_factory=set)  # columns whose fields the borrower ignores, or has dropped

    def settings_under(self, given: MonitorSettings) -> MonitorSettings:
        """Return the settings of a monitor that starts from this seed."""
        settings = resuming.resumed(given, self.settings, self.preset, ORIGIN, is_seed=True)
        chosen, ignoring = (
            Intake(settings),
            Intake(MonitorSettings(**settings.model_dump(include={"ignore", "window"}))),
        )
        for intake in (chosen, ignoring):
            intake.start_from(self.intake)
        if lost := [name for name in self.intake.watched if chosen.rules_out(name) and not ignoring.rules_out(name)]:
            raise SettingsMismatch(
                f"{ORIGIN} watches {lost[0]!r}, which these settings (fields, key or time) leave out. "
                "Watch it too, name it in `ignore`, or fit the model again without it."
            )
        return settings

    def require_fit(self, settings: MonitorSettings, fields: list[str]) -> None:
        """Raise unless stored state with these settings and fields can take in the seed's models."""
        self.settings_under(settings)
        if self.intake.fields != fields[: len(self.intake.fields)]:
            raise SettingsMismatch(f"{ORIGIN} has other fields than the saved state.")

    def lend(
        self, key: Key, labels: dict[str, str], parameters: list[Parameters], models: ViewModels
    ) -> KeyState | None:
        """Return a copy of the seed's models for this key, or else of its unkeyed ones."""
        with self.lock:
            start = self.store.by_key.get(key) or self.store.by_key.get(None)
            if start is None:
                return None
            detectors = [detector.copy(own) for detector, own in zip(start.detectors, parameters, strict=True)]
            stream = KeyState(key, labels, detectors, copy_context(start.context) if start.key == key else None)
        if self.unwanted:
            models.forget(stream, sorted(self.unwanted))
        return stream
