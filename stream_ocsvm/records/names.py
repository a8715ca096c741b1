"""The names of fields: how nested ones are spelt, and how a name in the settings is matched with them."""

import re
from collections.abc import Iterable, Mapping
from fnmatch import fnmatchcase
from functools import lru_cache
from typing import Any, TypeVar

from stream_ocsvm.config.parameters import MAX_FEATURES
from stream_ocsvm.errors import InputError

MAX_NAMES = 4 * MAX_FEATURES  # of a stream's fields, watched or not
MAX_DEPTH = 16

Value = TypeVar("Value")


def flatten(record: Mapping[Any, Any], prefix: str = "", depth: int = 1) -> dict[str, Any]:
    """Give nested fields their dotted names."""
    if depth > MAX_DEPTH:
        raise InputError(f"it is nested more than {MAX_DEPTH} levels deep; flatten it first")
    flat = {}
    for name, value in record.items():
        if isinstance(value, dict):
            flat.update(flatten(value, f"{prefix}{name}.", depth + 1))
        else:
            flat[f"{prefix}{name}"] = value
        if len(flat) > MAX_NAMES:
            raise InputError(f"it has more than {MAX_NAMES} fields; trim it first")
    return flat


def in_natural_order(names: Iterable[Any]) -> list[Any]:
    """Sort names of any type, with "f2" before "f10"."""
    return sorted(names, key=lambda name: (re.sub(r"\d+", lambda run: run[0].zfill(20), str(name).lower()), repr(name)))


def folded(name: str) -> str:
    return name.strip().casefold()


def matches(pattern: str, name: str) -> bool:
    """Whether a name in the settings is this field's, in any letter case and with `*` for any text."""
    pattern, name = folded(pattern), folded(name)
    if "*" not in pattern:
        return name == pattern
    return fnmatchcase(name, pattern.replace("[", "[[]").replace("?", "[?]"))  # as in "memory [MiB]": no wildcards


def covers(pattern: str, name: str) -> bool:
    """Whether a name in the settings means this field, or an object around it."""
    if "*" in pattern:
        return matches(pattern, name) or matches(f"{pattern.strip()}.*", name)
    pattern, name = folded(pattern), folded(name)
    return name == pattern or name.startswith(f"{pattern}.")


@lru_cache(maxsize=16_384)
def any_covers(patterns: tuple[str, ...], name: str) -> bool:
    return any(covers(pattern, name) for pattern in patterns)


def setting_for(name: str, by_pattern: Mapping[str, Value], default: Value) -> Value:
    """Return a field's entry in a setting such as `tolerance`. The longest name wins, not counting wildcards."""
    found = [pattern for pattern in by_pattern if covers(pattern, name)]
    if not found:
        return default
    return by_pattern[max(found, key=lambda pattern: (len(pattern.replace("*", "")), "*" not in pattern))]


def listed(names: Iterable[str], most: int = 12) -> str:
    names = list(names)
    more = f" and {len(names) - most} more" if len(names) > most else ""
    return ", ".join(f"{name!r:.80}" for name in names[:most]) + more
