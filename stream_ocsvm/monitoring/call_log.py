"""The calls that a monitor has had since its snapshot, in a form from which they can be made again."""

from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from operator import attrgetter
from typing import Any

import msgspec
import numpy as np

from stream_ocsvm.errors import InputError
from stream_ocsvm.records import Sample, SampleColumns, Series, UniformRecords
from stream_ocsvm.snapshots import container

_ARRAY_OF = b"\xdd"  # in MessagePack, followed by the count in four bytes


class Answers:
    """Stands in for `source` or `identify`, and keeps what it was asked. That is little: mostly about alerts."""

    def __init__(self, ask: Callable[[int], Any]) -> None:
        self._ask = ask
        self.given: dict[int, Any] = {}

    def __call__(self, index: int) -> Any:
        self.given[index] = answer = self._ask(index)
        return answer


class CallLog:
    """Holds the calls that have yet to be stored, compressed."""

    def __init__(self) -> None:
        import zstandard  # slow to import, and only needed with a state

        self._packed, self._count = bytearray(), 0
        self._packer = zstandard.ZstdCompressor().compressobj()
        self._to_here = zstandard.COMPRESSOBJ_FLUSH_BLOCK

    def add(self, method: str, arguments: dict[str, Any]) -> None:
        """Raise `TypeError`, `ValueError` or `OverflowError` for what MessagePack cannot hold."""
        if "records" in arguments:
            arguments = arguments | {"records": _exported(arguments["records"])}
        self._packed += self._packer.compress(_encode((method, arguments)))
        self._count += 1

    @property
    def size(self) -> int:
        return len(self._packed)

    def entry(self, position: dict[str, Any]) -> bytes:
        """Return all as one container."""
        self._packed += self._packer.flush(self._to_here)
        return container.encode({"kind": "Calls", "count": self._count, "calls": self._packed, "position": position})


def replay(entries: Iterable[bytes], monitor: Any, origin: str) -> None:
    """Bring a monitor from its snapshot to where it was when the last entry was made."""
    known: dict[bytes, Series] = {}  # readers look a series up by its identity
    for entry in entries:
        import zstandard

        with container.decoding(entry, origin) as content:
            unpacked = zstandard.ZstdDecompressor().decompressobj().decompress(content["calls"])
            calls = _ARRAY_OF + content["count"].to_bytes(4) + unpacked
            for call in msgspec.msgpack.decode(calls, type=list[msgspec.Raw]):
                method, arguments = msgspec.msgpack.decode(call)
                _call(monitor, method, arguments, known)
            monitor.position = content["position"]


def _call(monitor: Any, method: str, arguments: dict[str, Any], known: dict[bytes, Series]) -> None:
    if method not in ("process", "advance", "flush", "accept", "reset", "pause", "drop", "target_down", "target_up"):
        raise ValueError(f"a monitor has no call {method!r}")
    if method == "process":
        # Another release or CPU may find other alerts, and so ask about other records.
        first, sources, ids = monitor.count + 1, arguments["source"], arguments["identify"]
        arguments["records"] = _restored(*arguments["records"], known=known)
        if sources is not None:
            arguments["source"] = lambda index: sources.get(index) or {"line": first + index}
        if ids is not None:
            arguments["identify"] = lambda index: ids.get(index) or f"{monitor.identity}-{first + index}"
    clock, now = monitor.wall_clock, arguments.pop("now")
    monitor.wall_clock = lambda: now
    with suppress(InputError):  # likewise, it may have dropped the key of a command
        getattr(monitor, method)(**arguments)
    monitor.wall_clock = clock


def _plain(thing: Any) -> Any:
    if isinstance(thing, Answers):
        return thing.given
    if isinstance(thing, Series):
        return _describe(thing)
    raise TypeError(f"a {type(thing).__name__} cannot be logged")


_OF_SERIES = ("name", "key", "counters", "is_histogram", "former")  # their order is part of the format
_describe = attrgetter(*_OF_SERIES)  # it serves for a sample too
_encode = msgspec.msgpack.Encoder(enc_hook=_plain).encode


def _exported(records: Sequence[Any]) -> tuple[Any, ...]:
    """Records keep their form, so that a replay is as fast as the first time."""
    if isinstance(records, UniformRecords):
        return "uniform", records.cells
    if isinstance(records, SampleColumns):
        values, sums = (own if own is None else own.astype("<f8").tobytes() for own in (records.values, records.sums))
        return "columns", list(map(_describe, records.series)), values, records.times, sums
    if Sample not in set(map(type, records)):
        return "plain", list(records)
    return "samples", [(one, _describe(one), one.start) if type(one) is Sample else (one,) for one in records]


def _restored(form: str, *parts: Any, known: dict[bytes, Series]) -> Sequence[Any]:
    def series_of(description: list[Any]) -> Series:
        if (series := known.get(name := _encode(description))) is None:
            series = known[name] = Series.__new__(Series)
            for slot, value in zip(_OF_SERIES, description, strict=True):
                if isinstance(value, list):
                    value = series_of(value) if slot == "former" else tuple(value)
                setattr(series, slot, value)
        return series

    def sample_of(fields: Any, description: list[Any] | None = None, start: float | None = None) -> Any:
        if description is None:
            return fields
        sample = series_of(description).sample(fields)
        sample.start = start
        return sample

    if form == "uniform":
        return UniformRecords(parts[0])
    if form == "columns":
        series, values, times, sums = parts
        sums = None if sums is None else np.frombuffer(sums, "<f8").copy()
        return SampleColumns(list(map(series_of, series)), np.frombuffer(values, "<f8").copy(), times, sums)
    return parts[0] if form == "plain" else [sample_of(*one) for one in parts[0]]
