"""Brings what the models say of their own health to the log."""

import logging
from collections.abc import Iterator
from typing import NamedTuple

from stream_ocsvm.config import MonitorSettings
from stream_ocsvm.config.views import SURPRISE
from stream_ocsvm.records import Key

from .keys import KeyState, KeyStore
from .view_models import ViewModels

log = logging.getLogger(__name__)

ROWS_PER_CHECK = 128
MOST_LOGGED = 5  # of each kind; after that only the count is, at each power of ten


class ModelWarning(NamedTuple):
    key: Key
    view: str
    kind: str
    message: str


class HealthCheck:
    """Looks at the keys in turn, one for every so many rows, so that its cost does not grow with their number."""

    def __init__(self, settings: MonitorSettings, models: ViewModels) -> None:
        self._views, self._models = settings.views, models
        # For windows and surprises, other tests add alerts and withdraw them, so a model's own counts would mislead.
        self._checked = [number for number, view in enumerate(self._views) if view != SURPRISE and not settings.window]
        self._waiting: list[Key] = []
        self._counts: dict[str, int] = {}

    def warnings_of(self, stream: KeyState) -> Iterator[ModelWarning]:
        for number in self._checked:
            detector = stream.detectors[number]
            if detector.warnings():  # the names are dear, and seldom needed
                for kind, message in detector.warnings(self._models.feature_names(number)).items():
                    yield ModelWarning(stream.key, self._views[number], kind, message)

    def after(self, store: KeyStore, new_rows: int) -> None:
        due = store.rows // ROWS_PER_CHECK - (store.rows - new_rows) // ROWS_PER_CHECK
        for _ in range(min(due, len(store.by_key))):
            self._waiting = self._waiting or list(store.by_key)
            if stream := store.by_key.get(self._waiting.pop()):
                for warning in self.warnings_of(stream):
                    if warning.kind not in stream.warned:
                        stream.warned += (warning.kind,)
                        self._log(warning)

    def _log(self, warning: ModelWarning) -> None:
        count = self._counts[warning.kind] = self._counts.get(warning.kind, 0) + 1
        if count <= MOST_LOGGED or str(count).rstrip("0") == "1":
            key = "" if warning.key is None else f" of the key {warning.key!r:.80}"
            view = f" for the view {warning.view!r}" if len(self._views) > 1 else ""
            tally = f" This has been so for {count:,} keys; inspect lists them." if count >= MOST_LOGGED else ""
            log.warning("Check the model%s%s. %s%s", key, view, warning.message, tally)
