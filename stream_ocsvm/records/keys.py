"""A key's text and its labels. Each can be had from the other, so only the text is stored.

one field         web-1
several fields    host=web-1,region="eu, west"
a series          load{host="web-1"}
"""

import json
import re
from collections.abc import Iterable, Mapping
from functools import lru_cache
from typing import Any

Key = str | None

_BARE = r'[^\s,={}"]+'
_WORD = rf'{_BARE}|"(?:[^"\\]|\\.)*"'
_IS_BARE = re.compile(_BARE).fullmatch
_PAIR = re.compile(rf"({_WORD})=({_WORD})")
_PAIRS = re.compile(rf"{_PAIR.pattern}(?:,{_PAIR.pattern})*")
_SERIES = re.compile(rf"({_WORD})(?:\{{(.*)\}})?", re.DOTALL)


def as_name(cell: Any) -> str | None:
    """7, 7.0 and "7" are one name, as a CSV file and its JSON twin would have it."""
    if isinstance(cell, float):
        return str(int(cell)) if cell.is_integer() else None if cell != cell else str(cell)
    return cell if cell is None else str(cell)


def _quoted(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)


def _word(text: str) -> str:
    return text if _IS_BARE(text) else _quoted(text)


def _unquoted(word: str) -> str:
    return json.loads(word) if word.startswith('"') else word


def _joined(pairs: Iterable[tuple[str, str]]) -> str:
    return ",".join(f"{_word(name)}={value}" for name, value in sorted(pairs))


def key_labels(cells: Iterable[tuple[str, Any]]) -> dict[str, str]:
    """Return several fields' values as labels. A field that is missing or empty is left out."""
    return dict(sorted((name, value) for name, cell in cells if (value := as_name(cell))))


def fields_key(labels: Mapping[str, str]) -> Key:
    return _joined((name, _word(value)) for name, value in labels.items()) or None


def fields_labels(key: str) -> dict[str, str]:
    """Nothing if the key is not of several fields."""
    if not _PAIRS.fullmatch(key):
        return {}
    return {_unquoted(name): _unquoted(value) for name, value in _PAIR.findall(key)}


@lru_cache(maxsize=1 << 17)
def series_key(name: str, labels: tuple[tuple[str, str], ...]) -> str:
    """Spell a series as Prometheus does, to which an empty label is no label."""
    inner = _joined((label, _quoted(str(value))) for label, value in labels if value != "")
    return f"{_word(name)}{{{inner}}}" if inner else _word(name)


def series_name(key: str) -> str:
    return _unquoted(match[1]) if (match := _SERIES.fullmatch(key)) else key


def series_labels(key: str) -> dict[str, str]:
    """The series' name is under "name", or under "__name__" if it has a label of that name."""
    if not (match := _SERIES.fullmatch(key)):
        return {}
    labels = fields_labels(match[2] or "")
    return {"__name__" if "name" in labels else "name": _unquoted(match[1])} | labels
