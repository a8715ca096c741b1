"""How a name in the settings is matched with the fields of records."""

from collections.abc import Iterable, Mapping
from fnmatch import fnmatchcase
from functools import lru_cache
from typing import TypeVar

Value = TypeVar("Value")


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
