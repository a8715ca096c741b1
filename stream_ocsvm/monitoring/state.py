"""All that a monitor holds. The modules beside this one run it, seed it, answer for it and store it."""

import logging
import threading
from collections.abc import Iterable, Sequence
from typing import Any, Literal, get_args

from stream_ocsvm.config import MonitorSettings
from stream_ocsvm.errors import SettingsMismatch
from stream_ocsvm.features.intake import Intake
from stream_ocsvm.model.detector import Detector
from stream_ocsvm.records import Key
from stream_ocsvm.snapshots.journal import Journal

from .expiry import Expiry, ExpiryClock
from .health import HealthCheck
from .keys import KeyState, KeyStore
from .outages import Outages
from .seeding import Seed
from .silence import Silence, SilenceClock
from .tracker import Rules
from .view_models import ViewModels

log = logging.getLogger(__name__)

Reader = Literal["caller", "file"]  # who asks what has changed: a store of the caller's own, or `save`


class MonitorState:
    def __init__(
        self,
        settings: MonitorSettings,
        preset: str | None,
        features: Iterable[str] = (),
        saved_intake: dict[str, Any] | None = None,
    ) -> None:
        self.settings, self.preset = settings, preset
        self.lock = threading.RLock()
        self.count = 0  # records given to `process`, usable or not
        self.identity = ""
        self.position: dict[str, Any] = {}
        self.parameters = settings.per_view()
        self.intake = Intake(settings, features, saved_intake)
        self.models = ViewModels(settings, self.intake.fields)
        self.rules = Rules(settings)
        self.store = KeyStore(settings.max_keys, self.new_stream)
        self.outages = Outages()
        self.health = HealthCheck(settings, self.models)
        self.seed: Seed | None = None
        self.journal: Journal[Key] | None = None  # the file of many keys that was last saved or loaded
        self.is_midway = False  # still True after a call that was interrupted
        self._untrained = [Detector.untrained(own, settings.algorithm) for own in self.parameters]
        self._unread: dict[Reader, set[Key]] = {reader: set() for reader in get_args(Reader)}
        self.set_clocks(SilenceClock(), ExpiryClock())

    def set_clocks(self, silence_clock: SilenceClock, expiry_clock: ExpiryClock) -> None:
        """Watch for keys that go silent or go for good, from the keys that are in the store now."""
        self.silence_clock, self.expiry_clock = silence_clock, expiry_clock
        silent, gone, read_time = self.settings.silence_after, self.settings.expire_after, self.intake.seconds_of
        self.silence = Silence(silent, silence_clock, self.store, read_time) if silent else None
        # A key's windows go on when it has gone, so there only the intake can tell.
        self.expiry = Expiry(gone, expiry_clock, read_time) if gone and not self.settings.window else None

    def reindex(self) -> None:
        """Put the keys back in order after an interrupt, or after one was replaced."""
        self.store.adopt(self.store.by_key.values())
        self.set_clocks(self.silence_clock, self.expiry_clock)

    @property
    def keys(self) -> list[Key]:
        """A key whose first window is still open has no models yet."""
        return [*self.store.by_key, *(key for key in self.intake.keys if key not in self.store.by_key)]

    def is_warm(self, stream: KeyState) -> bool:
        """Whether a key can alert. One that has only categories has no model to warm up."""
        return stream.is_warm or (not self.intake.fields and self.intake.is_warm(stream.key))

    def take_changed_keys(self, reader: Reader) -> set[Key]:
        """Return the keys that have changed since this reader last asked."""
        changed, present = self.store.changed, set(self.keys)
        changed |= self.intake.take_changed_keys()
        for unread in self._unread.values():
            unread |= changed
            unread &= present
        changed.clear()
        taken, self._unread[reader] = self._unread[reader], set()
        return taken

    def cold_stream(self, key: Key) -> KeyState:
        return KeyState(key, self.intake.labels(key), [detector.copy() for detector in self._untrained])

    def new_stream(self, key: Key) -> KeyState:
        lent = self.seed.lend(key, self.intake.labels(key), self.parameters, self.models) if self.seed else None
        return lent or self.cold_stream(key)

    def as_seed(self) -> Seed:
        return Seed(self.settings, self.preset, self.intake, self.store, self.lock)

    def resume_with(self, seed: Seed) -> None:
        """Start new keys of stored state from a seed, unless the two no longer fit together."""
        try:
            seed.require_fit(self.settings, self.intake.fields)
        except SettingsMismatch as mismatch:
            log.warning("New keys will warm up by themselves. %s", mismatch)
        else:
            self.start_from(seed)

    def start_from(self, seed: Seed | None) -> None:
        self.seed = seed
        self.intake.start_from(seed.intake if seed else None)
        if seed:
            watched = set(self.intake.watched)
            seed.unwanted.update(self.ignored_columns())
            seed.unwanted.update(column for column, name in enumerate(self.intake.fields) if name not in watched)

    def ignored_columns(self) -> list[int]:
        return [column for column, name in enumerate(self.intake.fields) if self.intake.rules_out(name)]

    def forget(self, columns: Sequence[int]) -> None:
        """Make every key, and every key to come, forget the fields in these columns."""
        if self.seed:
            self.seed.unwanted.update(columns)
        self.store.changed.update(self.store.by_key)
        for stream in self.store.by_key.values():
            self.models.forget(stream, columns)
