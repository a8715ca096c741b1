"""Watches fields as names, record by record: a value that is new or very rare for its key alerts."""

import logging
from collections.abc import Sequence
from copy import deepcopy
from typing import Any

import msgspec
from msgspec import Struct

from stream_ocsvm.config import durations
from stream_ocsvm.config.parameters import DEFAULTS
from stream_ocsvm.config.settings import MonitorSettings
from stream_ocsvm.gathering.gatherer import Gatherer, Rows
from stream_ocsvm.records import Key

from .contract import Detector, Findings, Objection, percent, reason

log = logging.getLogger(__name__)

MOST_VALUES = 500  # remembered of one key's category
FEW_ONE_OFFS = 5  # values seen only once; with more than this and the allowance, new ones are commonplace


class Counts(Struct, array_like=True):
    """One key's values of one category. All counts are halved together, so old ones fade."""

    by_value: dict[str, float] = {}
    total: float = 0.0
    others: float = 0.0  # records whose values found no room
    allowance: float = 0.0  # how many of the records `alert_rate` would let alert
    seen: int = 0
    latest_time: float | None = None
    latest_rare: str | None = None
    accepted: list[str] = []

    def is_rare(self, value: str) -> bool:
        """Whether all the values that are as rare as this one, taken together, stay within the allowance."""
        count = self.by_value.get(value, 0.0)
        most = self.allowance if count else max(self.allowance, FEW_ONE_OFFS)
        if count + self.others > most or value in self.accepted:
            return False
        rarity = max(count, 1.0)
        return self.others + sum(other for other in self.by_value.values() if other <= rarity) <= most

    def halve(self) -> None:
        self.by_value = {value: count / 2 for value, count in self.by_value.items() if count >= 0.5}
        self.accepted = [value for value in self.accepted if value in self.by_value]
        self.total, self.others, self.allowance = self.total / 2, self.others / 2, self.allowance / 2


Memory = dict[str, Counts]  # by category


class IdWarning:
    """Says once of each category that it has too many values."""

    def __init__(self) -> None:
        self._told: set[str] = set()

    def tell(self, field: str, key: Key, most: int) -> None:
        if field not in self._told:
            self._told.add(field)
            log.warning(
                "The category %.80r has more than %d values%s, like an id. Further ones are counted together, "
                "and new ones do not alert. If it is an id, take it out of `categories`.",
                field, most, "" if key is None else f" for the key {key!r:.80}",
            )  # fmt: skip


class Categories(Detector[Memory]):
    name = "categories"

    def __init__(self, settings: MonitorSettings, gatherer: Gatherer[Any]) -> None:
        super().__init__(settings, gatherer)
        self._id_warning = IdWarning()
        rate = settings.alert_rate or DEFAULTS.alert_rate or 0.0
        self._per_record, self._per_second = (0.0, durations.per_second(rate)) if isinstance(rate, str) else (rate, 0.0)
        half_life = DEFAULTS.half_life if isinstance(settings.half_life, str) else settings.half_life
        self._half_life = int(half_life or 0)
        self._categories = len(settings.categories)

    @classmethod
    def is_wanted(cls, settings: MonitorSettings, gatherer: Gatherer[Any]) -> bool:
        return bool(settings.categories) and not settings.window

    def start(self, key: Key) -> Memory:
        return {}

    def judge(self, rows: Rows, states: Sequence[Memory], wants_bands: bool) -> Findings:
        found = Findings.unscored(len(rows))
        found.objections = self._test(rows, states, learns=not self.settings.frozen)
        return found

    def study(self, rows: Rows, states: Sequence[Memory]) -> None:
        self._test(rows, states, learns=True)

    def _test(self, rows: Rows, states: Sequence[Memory], learns: bool) -> dict[int, list[Objection]]:
        """Judge and then count each row's values."""
        categories, seconds = (rows.table.categories or {}).items(), rows.table.seconds
        objections: dict[int, list[Objection]] = {}
        for row, owner in enumerate(rows.owners.tolist()):
            memory = states[owner]
            for field, values in categories:
                if (value := values[row]) is None:
                    continue
                counts = memory.get(field) or memory.setdefault(field, Counts())
                if counts.seen >= self.settings.warmup and counts.is_rare(value):
                    counts.latest_rare = value
                    objections.setdefault(row, []).append(_objection(field, value, counts))
                if learns:
                    self._count(counts, value, field, rows.keys[owner])
                    if self._per_second and seconds is not None:
                        self._allow_for_time(counts, seconds.item(row))
        return objections

    def is_warm(self, state: Memory) -> bool:
        return any(counts.seen >= self.settings.warmup for counts in state.values())

    def accept(self, state: Memory, evidence: Sequence[Any]) -> None:
        for counts in state.values():
            if counts.latest_rare is not None and counts.latest_rare not in counts.accepted:
                counts.accepted.append(counts.latest_rare)

    def export(self, state: Memory) -> Any:
        return state

    def restore(self, saved: Any) -> Memory:
        return msgspec.convert(saved, Memory)

    def borrow(self, state: Memory, is_same_key: bool) -> Memory:
        return deepcopy(state)

    def _count(self, counts: Counts, value: str, field: str, key: Key) -> None:
        if value in counts.by_value:
            counts.by_value[value] += 1
        elif len(counts.by_value) < MOST_VALUES:
            counts.by_value[value] = 1.0
        else:
            counts.others += 1
            self._id_warning.tell(field, key, MOST_VALUES)
        counts.seen += 1
        counts.total += 1
        counts.allowance += self._per_record / self._categories
        if self._half_life and not counts.seen % self._half_life:
            counts.halve()

    def _allow_for_time(self, counts: Counts, seconds: float) -> None:
        if seconds == seconds:
            passed = seconds - (seconds if counts.latest_time is None else counts.latest_time)
            counts.allowance += min(max(passed, 0.0) * self._per_second / self._categories, 1.0)
            counts.latest_time = seconds


def _objection(field: str, value: str, counts: Counts) -> Objection:
    count = counts.by_value.get(value, 0.0)
    share = count / max(counts.total, 1.0)
    wording = f"rare: {percent(share)} of earlier records had it" if count else "new"
    told = reason(field, f"{'rare' if count else 'new'} value {value}", 1.0, share, f"{field} {value} is {wording}")
    return Objection(1 + 1 / (1 + count), told | {"category": value})
