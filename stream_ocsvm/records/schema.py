"""Decides what each field of a stream is: a feature, the key, the time, or nothing of interest."""

import logging
import math
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from stream_ocsvm.config.parameters import MAX_FEATURES, suggestion
from stream_ocsvm.config.settings import MonitorSettings
from stream_ocsvm.errors import InputError
from stream_ocsvm.snapshots.container import can_hold

from .columns import in_natural_order
from .names import covers, folded, listed
from .times import SERIAL_1970, SERIAL_2100, SPREADSHEET

log = logging.getLogger(__name__)

# A field's role is its column among the features, or one of these.
KEY, TIME, TEXT, SKIPPED = -1, -2, -3, -4

MAX_NAMES = 4 * MAX_FEATURES  # of all roles
TIME_NAMES = (
    "timestamp", "@timestamp", "datetime", "date_time", "event_time", "eventtime", "time", "ts",
    "epoch", "unixtime", "unix_time", "timestamp_ms", "time_ms", "ts_ms", "created_at", "date",
)  # fmt: skip
_ISO_TIME = re.compile(r"\d{4}-\d\d-\d\d([T ]\d\d:\d\d.{0,25})?")
_BLANKS = frozenset({"", "-", "?", "na", "n/a", "#n/a", "nan", "null", "none", "nil"})
_TRUTHS = {"true": 1.0, "false": 0.0}


class NameProblem(NamedTuple):
    """A field that the settings rely on but no record has had so far."""

    message: str
    has_suggestion: bool  # a similar name is there, so this is very likely a typo
    setting: str  # the one that names it, or "model" for a field of the starting model


def as_number(value: Any) -> float | None:
    """Return a cell as a number, NaN if it is blank, or None if it is something else."""
    try:
        return math.nan if value is None else float(value)
    except OverflowError:
        return math.nan
    except (TypeError, ValueError):
        word = value.strip().lower() if isinstance(value, str) else "other"
        return math.nan if word in _BLANKS else _TRUTHS.get(word)


class Schema:
    """Roles are given record by record, so that they do not depend on how records were batched."""

    def __init__(
        self, settings: MonitorSettings, features: Iterable[str] = (), roles: Mapping[str, int] | None = None
    ) -> None:
        self.settings = settings
        self.features = list(features)
        self.roles = dict(roles or {})
        self.reads_time = bool(settings.timed() or settings.counters)
        self._columns = {folded(name): column for column, name in enumerate(self.features)}
        self._blank_names: set[str] = set()
        self._news: list[tuple[int, str]] = []  # log levels and messages
        self._is_bare = bool(self.features) and self.features == list(map(str, range(len(self.features))))

    @property
    def time_field(self) -> str | None:
        return next((name for name, role in self.roles.items() if role == TIME), None)

    def bookmark(self) -> Callable[[], None]:
        """Return a function that forgets every field met after now."""
        count, met = len(self.features), (dict(self.roles), dict(self._columns), set(self._blank_names))

        def go_back() -> None:
            self.roles, self._columns, self._blank_names = met
            del self.features[count:], self._news[:]

        return go_back

    def announce(self) -> None:
        """Log the fields chosen since the last call."""
        while self._news:
            log.log(*self._news.pop(0))

    def stays_blank(self, name: str, cells: Sequence[Any]) -> bool:
        """Whether a field that has so far been blank, and so has no role, is given none by these cells either."""
        if name not in self._blank_names:
            return False
        if cells.count(None) == len(cells):
            return True
        if not self.roles or self.rules_out(name) or folded(name) in (*TIME_NAMES, *self._columns):
            return False  # here any value at all, even an empty one, settles the role
        try:
            numbers = map(as_number, set(cells))
        except TypeError:  # a list
            return False
        return all(number is not None and math.isnan(number) for number in numbers)

    def rules_out(self, name: str) -> bool:
        """Whether the settings keep a field from being a feature."""
        return self._named_role(name, {name: 0}) is not None

    def _named_role(self, name: str, record: Mapping[str, Any]) -> int | None:
        settings = self.settings

        def means(named: str | None, matches: bool) -> bool:
            # Two fields that differ only in letter case are told apart when a record has both.
            return matches and (named == name or named not in record)

        for named, role in ((settings.key, KEY), (settings.time, TIME)):
            if named is not None and means(named, folded(named) == folded(name)):
                return role
        is_ignored = any(means(named, covers(named, name)) for named in settings.ignore)
        is_chosen = any(means(named, covers(named, name)) for named in settings.fields)
        return SKIPPED if is_ignored or (settings.fields and not is_chosen) else None

    def _find_time(self, record: Mapping[str, Any], names: list[str]) -> str | None:
        if self.settings.time or self.time_field:
            return None
        named = {folded(name) for name in (*self.settings.fields, *self.features, self.settings.key or "")}
        free = {folded(name): name for name in names if folded(name) not in named}
        by_name = (free[name] for name in TIME_NAMES if name in free)
        by_form = (
            name for name in free.values() if isinstance(record[name], str) and _ISO_TIME.fullmatch(record[name])
        )
        return next(by_name, None) or next(by_form, None)

    def _role_by_value(self, name: str, record: Mapping[str, Any]) -> int | None:
        """Return a role, `len(features)` for a new feature, or None if the value is blank."""
        column = self._columns.get(folded(name))
        if column is not None and (self.features[column] == name or self.features[column] not in record):
            return column
        is_named = name in self.settings.fields
        if folded(name) in TIME_NAMES and not is_named:
            return SKIPPED
        number = as_number(record[name])
        if number is None and not is_named:
            return TEXT
        return None if number is not None and math.isnan(number) else len(self.features)

    def meet(self, record: Mapping[str, Any]) -> None:
        """Give roles to a flat record's new fields. A field that was text becomes a feature on a true number."""
        names = [
            name
            for name, value in record.items()
            if name not in self.roles or (self.roles[name] == TEXT and isinstance(value, int | float))
        ]
        if not names:
            return
        names = in_natural_order(names)
        time = self._find_time(record, [name for name in names if record[name] is not None])
        roles: dict[str, int] = {}
        for name in names:
            role = None
            if record[name] is not None:
                role = TIME if name == time else self._named_role(name, record)
                role = self._role_by_value(name, record) if role is None else role
            if role is not None:
                roles[name] = role
            elif len(self._blank_names) < MAX_NAMES:
                self._blank_names.add(name)
        self._assign(roles)
        for name in names:
            if self.roles.get(name) == TIME:
                self._doubt_serial_date(name, as_number(record[name]))

    def _doubt_serial_date(self, name: str, first: float | None) -> None:
        if first is not None and SERIAL_1970 <= first < SERIAL_2100 and not self.settings.time_format:
            message = (
                f"The time {first} in {name!r:.80} is read as seconds. If it is a spreadsheet's date, "
                f"which counts days, set `time_format` to '{SPREADSHEET}'."
            )
            self._news.append((logging.WARNING, message))

    def _assign(self, roles: dict[str, int]) -> None:
        if broken := [name for name in roles if not can_hold(name)]:
            raise InputError(f"the name of its field {listed(broken, 1)} is not valid Unicode; correct it")
        known = len(self.features)
        new = [name for name, role in roles.items() if role == known]
        if known + len(new) > MAX_FEATURES:
            raise InputError(f"it takes the stream past the limit of {MAX_FEATURES} features; choose with `fields`")
        if new and self._is_bare and not any(0 <= role < known for role in (*roles.values(), *self.roles.values())):
            raise InputError(
                f"it has {listed(new, 3)}, but the model learned from a bare array, so its fields are named "
                f"'0' to '{known - 1}'; fit it on dicts or a data frame"
            )
        if not known and not new and not any(role >= 0 for role in roles.values()):
            self._blank_names.update(list(roles)[: MAX_NAMES - len(self._blank_names)])
            return  # a record with no number says nothing reliable about the stream's fields
        for column, name in enumerate(new, known):
            roles[name] = column
            self._columns.setdefault(folded(name), column)
        is_first = not self.roles
        self.features += new
        self.roles |= {name: role for name, role in roles.items() if role >= TIME or len(self.roles) < MAX_NAMES}
        if is_first:
            self._news.append((logging.INFO, self.describe()))
        if new and known:
            message = f"New numeric field {listed(new)}: it counts once enough values have shown its scale."
            self._news.append((logging.WARNING, message))

    def describe(self) -> str:
        parts = [f"Watching {listed(self.features)}."]
        for label, wanted in (("Time", TIME), ("Key", KEY), ("Left out as not numeric", TEXT), ("Ignored", SKIPPED)):
            if names := [name for name, role in self.roles.items() if role == wanted]:
                parts.append(f"{label}: {listed(names)}.")
        return " ".join(parts)

    def name_problems(self) -> list[NameProblem]:
        settings, seen = self.settings, [*self.roles, *self._blank_names]
        named = [
            (setting, name)
            for setting in ("fields", "ignore", "counters", "tolerance", "direction")
            for name in getattr(settings, setting)
        ] + [(setting, name) for setting in ("key", "time") if (name := getattr(settings, setting))]
        unclaimed = [name for name in seen if not any(covers(pattern, name) for _, pattern in named)]
        problems = []
        for setting, name in named:
            if not any(covers(name, other) for other in seen):
                hint = suggestion(name, unclaimed)
                remedy = hint or f" The records have {listed(seen)}."
                problems.append(
                    NameProblem(f"No record has the field {name!r}, named in {setting}.{remedy}", bool(hint), setting)
                )
        met = {role for role in self.roles.values() if role >= 0}
        if absent := [name for column, name in enumerate(self.features) if self.roles and column not in met]:
            message = f"No record has {listed(absent)}, which the starting model watches. It counts as missing."
            problems.append(NameProblem(message, False, "model"))
        if (timed := settings.timed()) and not settings.time and not self.time_field:
            if settings.can_do_without_time():
                message = f"No time field was found, so {timed[0]} is idle. If there is one, name it with `time`."
                problems.append(NameProblem(message, False, "views"))
            else:
                message = f"No time field was found, and {timed[0]} needs one. Name it with `time`."
                problems.append(NameProblem(message, False, "time"))
        return problems
