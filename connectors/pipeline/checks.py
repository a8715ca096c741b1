"""What is wrong with an input, and where: records that cannot be used, and fields or keys that it lacks."""

import logging
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Self

import numpy as np

from stream_ocsvm import InputError, Monitor, Outcome, SettingsError
from stream_ocsvm.records import Sample, listed

from ..text.wording import counted

log = logging.getLogger(__name__)

REPORTED_AT_ONCE = 10  # bad records
SECONDS_BETWEEN_REPORTS = 10.0
PATIENCE = 100  # records in which a field may yet appear, since JSON records of several kinds may take turns
MOST_COMPARED = 20_000  # series or keys, of a stream and of a saved model

_ALWAYS_NEEDED = ("key", "time")
_NEVER_NEEDED = ("ignore", "views")


@dataclass(frozen=True)
class Origin:
    """A record's place is a number: by default its line, and in a partition its offset."""

    name: str = ""  # tells this input from others that are read beside it
    unit: str = "line"
    noun: str = "line"  # what stands at a place
    shared: dict[str, Any] = field(default_factory=dict)

    @classmethod
    def of_partition(cls, topic: str, partition: int) -> Self:
        return cls(f"{topic}:{partition}", "offset", "message", {"topic": topic, "partition": partition})

    def source(self, place: int) -> dict[str, Any]:
        """The `source` of an output line."""
        return {**self.shared, self.unit: place}

    def describe(self, place: int) -> str:
        """The start of a sentence about a place."""
        return f"{self.name} {self.unit} {place}" if self.name else f"{self.unit.capitalize()} {place}"

    def about(self, message: str) -> str:
        """A message about the whole input."""
        return f"{self.name}: {message}" if self.name else message


LINES = Origin()


class BadRecord(NamedTuple):
    place: int
    cause: str
    is_skipped: bool = True  # or else it was judged, but with a value that had to count as missing


class BadRecords:
    """Counts them, and reports them without flooding the log. `fate` tells what becomes of one that is skipped."""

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


class NameCheck:
    """Stops a run whose settings or model name fields that the input does not have."""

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


_Labels = frozenset[tuple[str, str]]


class SeedCheck:
    """Warns if a saved model knows none of the stream's keys or series, as when /federate has added a label."""

    def __init__(self, monitor: Monitor, origin: Origin = LINES) -> None:
        self._monitor, self._origin = monitor, origin
        seed = monitor.seed
        # A model without keys is the start for any.
        known = list(_series_of(seed)) if seed and not monitor.count and None not in seed.keys else []
        self._known_labels = {labels for _, labels in known}
        # A histogram's or a measurement's name is followed by one of its fields.
        self._known_names = {name for metric, _ in known for name in (metric, metric.rpartition(".")[0])} - {""}
        self._is_settled = not known
        self._seen: dict[str | None, _Labels] = {}
        self._names: set[str] = set()  # of the stream's series
        self._repeats = 0

    def see(self, records: Sequence[Any], outcome: Outcome) -> None:
        """It judges once the stream has come round to its first series or keys again."""
        if self._is_settled:
            return
        heard: list[tuple[str | None, dict[str, str]]]
        if self._monitor.by_scrape:
            samples = [one for one in records[:MOST_COMPARED] if isinstance(one, Sample)]
            heard = [(one.key, one.labels) for one in samples]
            self._names.update(one.name for one in samples)
        else:
            keys = (outcome.table.keys or ())[:MOST_COMPARED]
            labels_of = {key: self._monitor.expectations(key).labels for key in set(keys) & set(self._monitor.keys)}
            heard = [(key, labels_of[key]) for key in keys if key in labels_of]
        for key, labels in heard:
            self._repeats += key in self._seen
            self._seen[key] = _without_name(labels)
        if self._repeats > len(self._seen) or len(self._seen) >= MOST_COMPARED:
            self.finish()

    def finish(self) -> None:
        if not self._is_settled and self._seen and (difference := self._difference()):
            message = f"The saved model knows none of the keys or series so far, so they warm up anew. {difference}"
            log.warning("%s", self._origin.about(message))
        self._is_settled = True

    def _difference(self) -> str | None:
        if self._known_labels.isdisjoint(self._seen.values()):
            ours = next(iter(self._seen.values()))
            return _how(ours, min(self._known_labels, key=lambda labels: (len(labels ^ ours), sorted(labels))))
        if self._names and self._known_names and self._known_names.isdisjoint(self._names):
            ours_named, theirs_named = (listed(sorted(names), 3) for names in (self._names, self._known_names))
            return f"They are called {ours_named}, and the model's {theirs_named}."
        return None


def _without_name(labels: dict[str, str]) -> _Labels:
    """A series has its metric's name among its labels."""
    return frozenset(pair for pair in labels.items() if pair[0] not in ("name", "__name__"))


def _series_of(seed: Monitor) -> Iterator[tuple[str, _Labels]]:
    for key in seed.keys:
        labels, _, fields = seed.expectations(key)
        yield from ((field.name, _without_name(labels | field.labels)) for field in fields)
        if not fields:
            yield "", _without_name(labels)


def _how(of_stream: _Labels, of_model: _Labels) -> str:
    ours, theirs = dict(of_stream), dict(of_model)
    if added := sorted(ours.keys() - theirs.keys()):
        return (
            f"They have the label {listed(added, 3)}, which the model's lack, as when /federate adds external labels. "
            "Fit the model from the same source."
        )
    if missing := sorted(theirs.keys() - ours.keys()):
        return f"They lack the label {listed(missing, 3)}, which the model's have. Fit the model from the same source."
    name = min(name for name in ours if ours[name] != theirs[name])
    return f"Their {name!r:.80} is {ours[name]!r:.80}, where the model has {theirs[name]!r:.80}."
