"""Decides what each field of a stream is: a feature, the key, the time, a category, or nothing of interest."""

import logging
import math
from collections.abc import Callable, Container, Iterable, Mapping, Sequence
from typing import Any

from stream_ocsvm.config.parameters import MAX_FEATURES
from stream_ocsvm.config.settings import MonitorSettings
from stream_ocsvm.errors import InputError
from stream_ocsvm.snapshots.container import can_hold

from .allocation import ColumnAllocator
from .names import MAX_NAMES, covers, folded, in_natural_order, listed, matches
from .numbers import as_number
from .times import SERIAL_1970, SERIAL_2100, SPREADSHEET, looks_like_time

log = logging.getLogger(__name__)

# A field's role is its column among the features, or one of these. KEY_PART is one of several fields of a key.
KEY, TIME, TEXT, SKIPPED, CATEGORY, KEY_PART = -1, -2, -3, -4, -5, -6

MOST_NEWS = 10  # warnings of new fields
TIME_NAMES = (
    "timestamp", "@timestamp", "datetime", "date_time", "event_time", "eventtime", "time", "ts",
    "epoch", "unixtime", "unix_time", "timestamp_ms", "time_ms", "ts_ms", "created_at", "date",
    "time_iso8601", "time_local", "_time",
)  # fmt: skip


class NeedsColumns(Exception):
    """A record has more new fields than there are free columns, so it is time to look for fields that have gone."""

    def __init__(self, index: int, is_crowded: bool) -> None:
        self.index, self.is_crowded = index, is_crowded  # the latter if no more columns can be added


class Schema:
    """Roles are given record by record, so that they do not depend on how records were batched."""

    def __init__(
        self, settings: MonitorSettings, features: Iterable[str] = (), saved: Mapping[str, Any] | None = None
    ) -> None:
        saved = saved or {}
        self.settings = settings
        self.columns = ColumnAllocator(features, saved.get("free", ()))
        self.features = self.columns.names
        self.has_samples: bool = saved.get("has_samples", False)  # then `fields` and `ignore` may name series
        self.roles = self._still_valid(saved.get("roles") or {})
        self.blank_names: set[str] = set()
        self.needs_numbers = not (settings.window or settings.categories)
        # The index in the batch from which a record may raise `NeedsColumns`: with room to add columns, and without.
        self.next_sweep = [math.inf, math.inf]
        self._by_folded_name = {folded(self.features[column]): column for column in reversed(self.columns.live())}
        self._news: list[tuple[int, str]] = []  # log levels and messages
        self._told = 0
        self._is_bare = bool(self.features) and self.features == list(map(str, range(len(self.features))))

    def _still_valid(self, roles: Mapping[str, int]) -> dict[str, int]:
        """The settings may have changed since these roles were given."""
        settings, valid = self.settings, {}
        spelt = {*settings.fields, *settings.ignore, *settings.categories, *settings.key_fields(), settings.time or ""}
        spelt.intersection_update(roles)
        for name, role in roles.items():
            named = self._named_role(name, {other for other in spelt if roles[other] != role})
            is_still_chosen = role != SKIPPED and named == SKIPPED and not self.is_ignored(name)  # `fields` is fixed
            if (is_still_chosen and role != TIME) or (role == TIME and not settings.time):
                valid[name] = role
            elif named is not None:
                valid[name] = named
            elif role >= 0 or role == TEXT or (role == SKIPPED and folded(name) in TIME_NAMES):
                valid[name] = role
        return valid

    def export(self) -> dict[str, Any]:
        return {"roles": self.roles, "free": self.columns.free, "has_samples": self.has_samples}

    @property
    def time_field(self) -> str | None:
        return next(iter(self.named(TIME)), None)

    def named(self, *roles: int) -> list[str]:
        return [name for name, role in self.roles.items() if role in roles]

    @property
    def free(self) -> list[int]:
        return self.columns.free

    def unwanted_columns(self) -> list[int]:
        """Those of a saved or starting model whose fields the settings now ignore, or take for something else."""
        met = set(self.roles.values())
        unmet = ((column, self.features[column]) for column in self.columns.live() if column not in met)
        return [column for column, name in unmet if name in self.roles or self.is_ignored(name)]

    def column_of(self, name: str) -> int | None:
        role = self.roles.get(name, SKIPPED)
        return role if role >= 0 else None

    def release(self, columns: Iterable[int]) -> None:
        """Free these columns for other fields."""
        gone = set(columns)
        self.roles = {name: role for name, role in self.roles.items() if role not in gone}
        self._by_folded_name = {name: column for name, column in self._by_folded_name.items() if column not in gone}
        self.columns.release(gone)

    def bookmark(self) -> Callable[[], None]:
        """Return a function that forgets every field met after now."""
        features, free, told = list(self.features), list(self.free), self._told
        met = dict(self.roles), dict(self._by_folded_name), set(self.blank_names)

        def go_back() -> None:
            self.roles, self._by_folded_name, self.blank_names = met
            self._told, self._news = told, []
            self.columns.reset(features, free)

        return go_back

    def announce(self) -> None:
        """Log the fields chosen since the last call."""
        while self._news:
            log.log(*self._news.pop(0))

    def stays_blank(self, name: str, cells: Sequence[Any]) -> bool:
        """Whether a field that has so far been blank, and so has no role, is given none by these cells either."""
        if name not in self.blank_names:
            return False
        if cells.count(None) == len(cells):
            return True
        if not self.roles or self.rules_out(name) or folded(name) in (*TIME_NAMES, *self._by_folded_name):
            return False  # here any value at all, even an empty one, settles the role
        try:
            numbers = map(as_number, set(cells))
        except TypeError:  # a list
            return False
        return all(number is not None and math.isnan(number) for number in numbers)

    def rules_out(self, name: str) -> bool:
        """Whether the settings keep a field from being a feature."""
        return self.column_of(name) is None and self._named_role(name, {name, *self.named(KEY)}) is not None

    def is_ignored(self, name: str) -> bool:
        return any(covers(pattern, name) for pattern in self.settings.ignore)

    def _named_role(self, name: str, record: Container[str]) -> int | None:
        settings = self.settings

        def among(patterns: Iterable[str | None], fits: Callable[[str, str], bool]) -> bool:
            # Two fields that differ only in letter case are told apart when a record has both.
            return any(named and fits(named, name) and (named == name or named not in record) for named in patterns)

        if among([settings.key], lambda named, name: folded(named) == folded(name)):
            return KEY
        if among([settings.time], matches):
            return TIME
        if among(settings.key_fields(), covers) and name not in (*settings.fields, *settings.categories):
            return KEY_PART
        if among(settings.ignore, covers):
            return SKIPPED
        if among(settings.categories, covers):
            return CATEGORY
        return SKIPPED if settings.fields and not self.has_samples and not among(settings.fields, covers) else None

    def _find_time(self, record: Mapping[str, Any], names: list[str]) -> str | None:
        settings = self.settings
        if settings.time or self.time_field:
            return None
        named = set(map(folded, (*settings.fields, *self.features, *settings.key_fields(), *settings.categories)))
        free = {folded(name): name for name in names if folded(name) not in named}
        by_name = (free[name] for name in TIME_NAMES if name in free)
        by_form = [name for name in free.values() if looks_like_time(record[name])]
        # A time with its date is longer than a bare clock time, which may also be a duration.
        return next(by_name, None) or min(by_form, key=lambda name: record[name][2:3] == ":", default=None)

    def _role_by_value(self, name: str, record: Mapping[str, Any]) -> int | None:
        """Return a role, `len(features)` for a new feature, or None if the value is blank."""
        column = self._by_folded_name.get(folded(name))
        if column is not None and (self.features[column] == name or self.features[column] not in record):
            return column
        is_named = name in self.settings.fields
        if folded(name) in TIME_NAMES and not is_named:
            return SKIPPED
        number = as_number(record[name])
        if number is None and not is_named:
            return TEXT
        return None if number is not None and math.isnan(number) else len(self.features)

    def meet(self, record: Mapping[str, Any], index: int) -> None:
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
            elif len(self.blank_names) < MAX_NAMES:
                self.blank_names.add(name)
        self._assign(roles, record, index)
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

    def _assign(self, roles: dict[str, int], record: Mapping[str, Any], index: int) -> None:
        if broken := [name for name in roles if not can_hold(name)]:
            raise InputError(f"the name of its field {listed(broken, 1)} is not valid Unicode; correct it")
        known = len(self.features)
        new = [name for name, role in roles.items() if role == known]
        is_crowded = len(new) > self.columns.room
        if known and len(self.free) < len(new) <= MAX_FEATURES and index >= self.next_sweep[is_crowded]:
            raise NeedsColumns(index, is_crowded)
        if is_crowded:
            if not any(0 <= roles.get(name, self.roles.get(name, SKIPPED)) < known for name in record):
                raise InputError(f"it takes the stream past the limit of {MAX_FEATURES} features; choose with `fields`")
            self._tell(f"Leaving out {listed(new, 3)}: the limit is {MAX_FEATURES} features. Choose with `fields`.")
            roles, new = {name: role for name, role in roles.items() if role != known}, []
        if new and self._is_bare and not any(0 <= role < known for role in (*roles.values(), *self.roles.values())):
            raise InputError(
                f"it has {listed(new, 3)}, but the model learned from a bare array, so its fields are named "
                f"'0' to '{known - 1}'; fit it on dicts or a data frame"
            )
        if self.needs_numbers and not known and not new:
            self.blank_names.update(list(roles)[: MAX_NAMES - len(self.blank_names)])
            return  # a record with no number says nothing reliable about the stream's fields
        for name in new:
            roles[name] = self.columns.take(name)
            self._by_folded_name.setdefault(folded(name), roles[name])
        is_first = not self.roles
        for name, role in roles.items():
            if role >= TIME or len(self.roles) < MAX_NAMES * (1 if role in (TEXT, SKIPPED) else 2):
                self.roles[name] = role
        if is_first and self.roles:
            self._news.append((logging.INFO, self.describe()))
        if new and known and not self.has_samples:
            self._tell(f"New numeric field {listed(new)}: it counts once enough values have shown its scale.")

    def _tell(self, message: str) -> None:
        self._told += 1
        if self._told == MOST_NEWS:
            message += " Further fields come without a warning. If names keep changing, leave them out with `ignore`."
        if self._told <= MOST_NEWS:
            self._news.append((logging.WARNING, message))

    def describe(self) -> str:
        watched = listed(self.features[column] for column in self.columns.live())
        window = self.settings.window
        if self.has_samples and not window:
            parts = [f"Watching the numbers of each {'key' if self.settings.key else 'series'}, counters as rates."]
        elif window:
            parts = [f"Watching the count of records{f', and {watched},' * bool(watched)} in windows of {window}."]
        else:
            parts = [f"Watching {watched or 'no number'}."]
        for label, names in (
            ("Categories", self.named(CATEGORY)),
            ("Time", self.named(TIME)),
            ("Key", self.named(KEY, KEY_PART)),
            ("Left out as not numeric", [] if self.has_samples else self.named(TEXT)),
            ("Ignored", self.named(SKIPPED)),
        ):
            if names:
                parts.append(f"{label}: {listed(names)}.")
        return " ".join(parts)
