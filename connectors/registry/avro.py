"""Reads Avro with fastavro, through a copy of the writer's schema that gives plain values and bounds the work."""

import io
import struct
from collections.abc import Callable, Mapping
from typing import Any
from uuid import UUID

import fastavro
import orjson
from fastavro.read import LOGICAL_READERS

from .values import from_bytes, from_decimal, from_epoch

DEEPEST = 32  # records within records

Type = Any  # a name, a union as a list, or a definition as a dict
Conversion = Callable[[Any, dict[str, Any]], Any]  # takes the value and its type

_PRIMITIVES = ("null", "boolean", "int", "long", "float", "double", "bytes", "string")
_NAMED = ("record", "error", "enum", "fixed")
_BIG_DECIMAL = fastavro.parse_schema(  # what its bytes hold, since each value has a scale of its own
    {
        "type": "record",
        "name": "BigDecimal",
        "fields": [{"name": "unscaled", "type": "bytes"}, {"name": "scale", "type": "int"}],
    }
)
_PER_SECOND = {"millis": 10**3, "micros": 10**6, "nanos": 10**9}


def _part_of_time(ticks_a_second: int, part: slice) -> Conversion:
    def convert(ticks: int, _: object) -> str | None:
        text = from_epoch(ticks * 10**6 // ticks_a_second)
        return text and text[part]

    return convert


def _date(days: int, _: object) -> str | None:
    text = from_epoch(days * 86_400 * 10**6)
    return text and text.partition("T")[0]


def _decimal(data: bytes, kind: dict[str, Any]) -> float:
    return from_decimal(data, kind.get("scale", 0))


def _big_decimal(data: bytes, _: object) -> float:
    parts = fastavro.schemaless_reader(io.BytesIO(data), _BIG_DECIMAL, None)
    assert isinstance(parts, dict)
    return from_decimal(parts["unscaled"], parts["scale"])


def _duration(data: bytes, _: object) -> dict[str, int]:
    return dict(zip(("months", "days", "milliseconds"), struct.unpack("<3I", data), strict=True))


def _refuse(value: object, kind: dict[str, Any]) -> None:
    raise ValueError(kind["cause"])


_WITHOUT_ZONE, _TIME_OF_DAY = slice(-len("+00:00")), slice(len("1970-01-01T"), -len("+00:00"))
_CONVERSIONS: dict[tuple[str, str], Conversion] = {
    ("bytes", ""): lambda data, _: from_bytes(data),
    ("fixed", ""): lambda data, _: from_bytes(data),
    ("bytes", "decimal"): _decimal,
    ("bytes", "big-decimal"): _big_decimal,
    ("fixed", "decimal"): _decimal,
    ("fixed", "uuid"): lambda data, _: str(UUID(bytes=data)),
    ("fixed", "duration"): _duration,
    ("int", "date"): _date,
    ("int", "time-millis"): _part_of_time(_PER_SECOND["millis"], _TIME_OF_DAY),
    ("long", "time-micros"): _part_of_time(_PER_SECOND["micros"], _TIME_OF_DAY),
    **{("long", f"timestamp-{unit}"): _part_of_time(per, slice(None)) for unit, per in _PER_SECOND.items()},
    **{("long", f"local-timestamp-{unit}"): _part_of_time(per, _WITHOUT_ZONE) for unit, per in _PER_SECOND.items()},
    ("null", "refused"): _refuse,
}


def _own(logical: str) -> str:
    """Our logical types have names of their own, since fastavro's table of them serves the whole process."""
    return f"stream-ocsvm-{logical}"


LOGICAL_READERS.update(
    {
        f"{base}-{_own(logical)}": lambda value, kind, _, convert=convert: convert(value, kind)
        for (base, logical), convert in _CONVERSIONS.items()
    }
)


def _refused(cause: str) -> Type:
    return {"type": "null", "logicalType": _own("refused"), "cause": cause}


def _full_name(name: str, namespace: str) -> str:
    return name if "." in name or not namespace else f"{namespace}.{name}"


class _Copier:
    """fastavro recurses in C, so a deep enough linked list would crash it, and it takes any count for an array whose
    items have no bytes. The copy has one definition of a record for each depth, and none past the deepest.
    """

    def __init__(self, sources: list[Type]) -> None:
        self._definitions: dict[str, dict[str, Any]] = {}
        self._copies: dict[tuple[str, int], str] = {}  # the copy's name, by full name and depth
        self._empty: set[str] = {"null"}  # types that take no bytes
        for source in sources:
            self._collect(source, "")

    def _collect(self, kind: Type, namespace: str) -> None:
        if isinstance(kind, list):
            for branch in kind:
                self._collect(branch, namespace)
        elif isinstance(kind, dict):
            if kind["type"] in _NAMED:
                name = _full_name(kind["name"], kind.get("namespace", namespace))
                self._definitions.setdefault(name, kind)
                namespace = name.rpartition(".")[0]
            for part in (kind["type"], kind.get("items"), kind.get("values"), kind.get("fields")):
                self._collect(part, namespace)

    def _is_empty(self, copy: Type) -> bool:
        name = copy.get("name") if isinstance(copy, dict) else copy
        return isinstance(name, str) and name in self._empty

    def copy(self, kind: Type, namespace: str = "", depth: int = 0) -> Type:
        if isinstance(kind, list):
            return [self.copy(branch, namespace, depth) for branch in kind]
        if isinstance(kind, str):
            kind = {"type": kind}
        base = kind["type"]
        if not isinstance(base, str):
            return self.copy(base, namespace, depth)
        if base in _PRIMITIVES:
            return self._converted({"type": base}, kind)
        if base == "map":
            return {"type": base, "values": self.copy(kind["values"], namespace, depth)}
        if base == "array":
            items = self.copy(kind["items"], namespace, depth)
            return {"type": base, "items": _refused("an array's items are empty") if self._is_empty(items) else items}
        if base in _NAMED:
            return self._named(_full_name(kind["name"], kind.get("namespace", namespace)), depth)
        name = _full_name(base, namespace)
        return self._named(name if name in self._definitions else base, depth)

    def _named(self, name: str, depth: int) -> Type:
        if name not in self._definitions:
            raise ValueError(f"it does not define the type {name!r:.80}")
        if depth > DEEPEST:
            return _refused(f"it is nested more than {DEEPEST} levels deep")
        if (name, depth) in self._copies:
            return self._copies[name, depth]
        kind = self._definitions[name]
        own_name = self._copies[name, depth] = f"Type{len(self._copies)}"
        if kind["type"] == "enum":
            return {"type": "enum", "name": own_name, "symbols": kind["symbols"]}
        if kind["type"] == "fixed":
            if kind["size"] <= 0:
                self._empty.add(own_name)
            return self._converted({"type": "fixed", "name": own_name, "size": kind["size"]}, kind)
        namespace = name.rpartition(".")[0]
        fields = [{"name": own["name"], "type": self.copy(own["type"], namespace, depth + 1)} for own in kind["fields"]]
        if all(self._is_empty(field["type"]) for field in fields):
            self._empty.add(own_name)
        return {"type": "record", "name": own_name, "fields": fields}

    @staticmethod
    def _converted(copy: dict[str, Any], original: dict[str, Any]) -> Type:
        # Avro's rule is that an unknown logical type is read as the type beneath it.
        for logical in (original.get("logicalType", ""), ""):
            if (copy["type"], logical) in _CONVERSIONS:
                return copy | {"logicalType": _own(logical), "scale": original.get("scale", 0)}
        return copy["type"]


def reader(schema: str, references: Mapping[str, str]) -> Callable[[bytes], Any]:
    """Return a function from a payload to its value. Both raise ValueError."""
    try:
        sources = [orjson.loads(text) for text in (schema, *references.values())]
        parsed = fastavro.parse_schema(_Copier(sources).copy(sources[0]))
    except (LookupError, TypeError, RecursionError, fastavro.schema.SchemaParseException) as error:
        raise ValueError(f"it is not valid Avro: {error!r:.200}") from None

    def read(payload: bytes) -> Any:
        stream = io.BytesIO(payload)
        try:
            value = fastavro.schemaless_reader(stream, parsed, None)
        except (EOFError, OverflowError):
            raise ValueError("it ends too soon") from None
        except (IndexError, struct.error):
            raise ValueError("a value is out of range") from None
        if stream.tell() < len(payload):
            raise ValueError("bytes are left over")
        return value

    return read
