"""The series of one key: which slot each has, their forecasters, and how they come and go."""

import math
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from stream_ocsvm.engine.runtime.structs import Array
from stream_ocsvm.engine.series.evidence import MISSED_SCRAPES, STALE
from stream_ocsvm.engine.series.roster import Roster
from stream_ocsvm.features import forecasts
from stream_ocsvm.features.forecasts import Forecaster
from stream_ocsvm.records import Key

_BY_SLOT = [name for name, field in Roster.fields.items() if field.shape]


class KeySeries:
    __slots__ = ("__weakref__", "by_role", "forecasters", "has_heirs", "key", "roster", "scrapes", "slots")

    def __init__(self, key: Key) -> None:
        self.key, self.scrapes, self.has_heirs = key, 0, False
        self.slots: dict[str, int] = {}  # in their order
        self.by_role: dict[str, list[int]] | None = None  # worked out when a new series first looks for its kin
        self.forecasters: list[Forecaster] = []
        self.roster = Roster()
        self.roster.latest_time = math.nan

    def add(self, names: Sequence[str]) -> slice:
        """Give these series slots, and return those."""
        new = slice(len(self.slots), len(self.slots) + len(names))
        if new.stop > self.roster.room:
            self.roster = self.roster.resized(room=new.stop + new.start // 4)
        roster = self.roster
        roster.reading[new] = roster.latest[new] = math.nan
        roster.born_at[new] = roster.heard_at[new] = roster.clock
        roster.forecaster[new] = -1
        self.slots.update(zip(names, range(new.start, new.stop), strict=True))
        return new

    def keep(self, is_kept: Array, also: Iterable[str] = ()) -> None:
        """Forget the series of the other slots, but for those named."""
        if not is_kept.all():
            is_kept[[self.slots[name] for name in also if name in self.slots]] = True
        if is_kept.all():
            return
        old, kept = self.roster, np.flatnonzero(is_kept)
        roster = old.resized(room=len(kept))
        for name in _BY_SLOT:
            setattr(roster, name, getattr(old, name)[kept])
        roster.has_fault &= bool(is_kept[old.leader])
        roster.leader = int(is_kept[: old.leader].sum()) * roster.has_fault
        varying = np.flatnonzero(roster.forecaster >= 0)
        forecasters = [self.forecasters[place] for place in roster.forecaster[varying].tolist()]
        roster.forecaster[varying], roster.forecasters = np.arange(len(varying)), len(varying)
        names = [name for name, stays in zip(self.slots, is_kept.tolist(), strict=True) if stays]
        self.roster, self.forecasters, self.by_role = roster, forecasters, None
        self.slots = {name: slot for slot, name in enumerate(names)}

    def patience(self, slots: int | slice) -> Any:
        """The seconds after which a series that is not heard has gone."""
        return np.maximum(STALE, MISSED_SCRAPES * self.roster.gap[slots])

    def is_heard(self, slots: int | slice) -> Any:
        roster = self.roster
        return (roster.clock - roster.heard_at[slots] < self.patience(slots)) & (not roster.is_gone)

    def forecaster_of(self, slot: int) -> Forecaster | None:
        place = self.roster.forecaster.item(slot)
        return self.forecasters[place] if place >= 0 else None

    def end_fault(self) -> None:
        roster = self.roster
        roster.blame[:] = roster.run[:] = 0
        roster.has_fault = 0

    def export(self) -> dict[str, Any]:
        return {
            "key": self.key,
            "scrapes": self.scrapes,
            "series": list(self.slots),
            "roster": self.roster.export(),
            "forecasters": [forecaster.export() for forecaster in self.forecasters],
        }

    @classmethod
    def restore(cls, saved: dict[str, Any]) -> "KeySeries":
        """Compiled code takes slots and places on trust."""
        state = cls(saved["key"])
        state.scrapes, state.slots = int(saved["scrapes"]), {name: slot for slot, name in enumerate(saved["series"])}
        state.roster = roster = Roster.restore(saved["roster"])
        state.forecasters = list(map(forecasts.restored, saved["forecasters"]))
        count, places = len(state.forecasters), roster.forecaster[: len(state.slots)]
        has_slots = len(saved["series"]) == len(state.slots) <= roster.room and 0 <= roster.leader < max(roster.room, 1)
        if not (has_slots and roster.forecasters == count and places.max(initial=-1) < count):
            raise ValueError("its series do not fit their forecasters")
        state.has_heirs = bool(roster.trial.any())
        return state
