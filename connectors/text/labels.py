"""Labels as Prometheus and Alertmanager take them. An alert and the series that it is about get the same ones."""

import hashlib
import re
from collections.abc import Mapping
from functools import lru_cache

LONGEST_VALUE = 512  # bytes

Labels = dict[str, str]


@lru_cache(maxsize=4096)
def _name(text: str) -> str:
    return re.sub(r"\W|^(?=\d)|^$", "_", text, flags=re.ASCII)


def _value(text: str) -> str:
    """A value that is too long ends in a hash of the whole, so that two never become one."""
    data = text.encode(errors="backslashreplace")
    if len(data) <= LONGEST_VALUE:
        return data.decode()
    return f"{data[: LONGEST_VALUE - 20].decode(errors='ignore')}…{hashlib.blake2b(data, digest_size=8).hexdigest()}"


def joined(ours: Mapping[str, str], theirs: Mapping[str, str], reserved: str) -> Labels:
    """As in Prometheus, a label of the data gives way to one of ours with `exported_`, and an empty one is none."""
    labels = dict(ours)
    for name, value in theirs.items():
        name = _name(name[:LONGEST_VALUE])
        while name == reserved or labels.get(name, value) != value:
            name = f"exported_{name}"
        labels[name] = value
    return {name: _value(value) for name, value in labels.items() if value}


def metric_of(field: str, key_labels: Mapping[str, str]) -> str:
    """Where a key is one series, its number is called "value", and its name is among the labels."""
    return key_labels.get("__name__") or (key_labels.get("name", field) if field == "value" else field)
