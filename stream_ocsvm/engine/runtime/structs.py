"""Named fields in one block of memory, read by the same names from Python and from compiled code.

A whole model is then one address. That keeps a call into compiled code cheap, and lets one compiled
loop serve a batch whose rows belong to thousands of models.

A block is a header of 8-byte slots, one for each field, followed by its arrays and by its parts, which
are structs themselves. A scalar's slot holds its value. The slot of an array or a part holds its offset.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Sizes = Callable[..., dict[str, int] | None]  # a part's dimensions from its owner's, or None to leave it out

REAL = "real"  # stands for the precision that a block was created with
CACHE_LINE = 64


@dataclass
class Field:
    dtype: str  # or the name of a part's kind
    shape: tuple[str | int, ...] = ()  # each extent is a number or the name of a dimension
    saved: bool = True
    sizes: Sizes | None = None  # parts only
    is_dimension: bool = False
    slot: int = -1

    def __get__(self, struct: "Struct", owner: type) -> Any:
        if self.shape:
            shape, dtype, offset = struct.plan.arrays[self.slot]
            return np.ndarray(shape, dtype, struct.block, offset)
        if self.sizes:
            plan, offset = struct.plan.parts[self.slot]
            return Struct.kinds[self.dtype].at(struct.block[offset : offset + plan.size], plan)
        return (struct.floats if self.dtype == "f8" else struct.integers)[self.slot]

    def __set__(self, struct: "Struct", value: Any) -> None:
        if self.shape:
            self.__get__(struct, type(struct))[...] = value
        else:
            (struct.floats if self.dtype == "f8" else struct.integers)[self.slot] = value


def integer(*, saved: bool = True) -> Any:
    return Field("i8", saved=saved)


def dimension() -> Any:
    """An integer that sizes a part. One that sizes an array is known for a dimension anyway."""
    return Field("i8", is_dimension=True)


def number(*, saved: bool = True) -> Any:
    return Field("f8", saved=saved)


def array(dtype: str, *shape: str | int, saved: bool = True) -> Any:
    return Field(dtype, shape, saved)


def part(kind: type["Struct"], sizes: Sizes = lambda **dimensions: dimensions) -> Any:
    return Field(kind.__name__, sizes=sizes)


@dataclass(frozen=True)
class Plan:
    """Where the arrays and parts of one kind and size of struct lie."""

    fields: dict[str, Field]
    real: str
    dimensions: dict[str, int]
    arrays: dict[int, tuple[tuple[int, ...], np.dtype[Any], int]]  # shape, type and offset by slot
    parts: dict[int, tuple["Plan", int]]  # plan and offset by slot
    slots: Array  # the 8-byte words that describe the block and its parts, and their values
    values: Array
    size: int


def _aligned(offset: int) -> int:
    return -(-offset // CACHE_LINE) * CACHE_LINE


def _plan_for(kind: type["Struct"], real: str, dimensions: dict[str, int]) -> Plan:
    return _plan(kind.__name__, real, tuple([dimensions.get(name, 0) for name in kind.dimensions]))


@lru_cache(maxsize=1024)
def _plan(kind_name: str, real: str, sizes: tuple[int, ...]) -> Plan:
    kind = Struct.kinds[kind_name]
    dimensions = dict(zip(kind.dimensions, sizes, strict=True))
    if any(type(size) is not int or size < 0 for size in sizes):
        raise ValueError(f"{dimensions} are no sizes")
    words = {kind.fields[name].slot: size for name, size in dimensions.items()}
    arrays, parts = {}, {}
    end = _aligned(8 * len(kind.fields))
    for field in kind.fields.values():
        if field.shape:
            shape = tuple(dimensions[size] if isinstance(size, str) else size for size in field.shape)
            dtype = np.dtype(real if field.dtype == REAL else field.dtype)
            arrays[field.slot], words[field.slot] = (shape, dtype, end), end
            end += _aligned(math.prod(shape) * dtype.itemsize)
        elif field.sizes and (own := field.sizes(**dimensions)) is not None:
            plan = _plan_for(Struct.kinds[field.dtype], real, own)
            parts[field.slot], words[field.slot] = (plan, end), end
            words.update(zip((plan.slots + end // 8).tolist(), plan.values.tolist(), strict=True))
            end += plan.size
    return Plan(kind.fields, real, dimensions, arrays, parts, np.array(list(words)), np.array([*words.values()]), end)


def _copy_contents(source: Array, old: Plan, target: Array, new: Plan) -> None:
    if old is new:
        target[: new.size] = source[: old.size]
        return
    header = slice(8 * len(new.fields))
    target[header] = source[header]
    for slot, (shape, dtype, offset) in old.arrays.items():
        new_shape, _, new_offset = new.arrays[slot]
        if all(shape):
            shared = tuple(map(slice, map(min, shape, new_shape)))
            np.ndarray(new_shape, dtype, target, new_offset)[shared] = np.ndarray(shape, dtype, source, offset)[shared]
    for slot, (plan, offset) in old.parts.items():
        new_plan, new_offset = new.parts[slot]
        _copy_contents(source[offset:], plan, target[new_offset:], new_plan)


def _exported(block: memoryview, plan: Plan) -> dict[str, Any]:
    header = block[: 8 * len(plan.fields)]
    scalars: dict[str, Any] = {"i8": header.cast("q"), "f8": header.cast("d")}
    saved: dict[str, Any] = {}
    for name, field in plan.fields.items():
        if not field.saved:
            continue
        if field.shape:
            shape, dtype, offset = plan.arrays[field.slot]
            saved[name] = block[offset : offset + math.prod(shape) * dtype.itemsize].tobytes()
        elif not field.sizes:
            saved[name] = scalars[field.dtype][field.slot]
        elif field.slot in plan.parts:
            own, offset = plan.parts[field.slot]
            saved[name] = _exported(block[offset:], own)
    return saved


def _check_sizes(saved: dict[str, Any], plan: Plan) -> None:
    """Compiled code takes sizes on trust, and a wrong one must not be allocated either."""
    for name, field in plan.fields.items():
        if field.saved and field.shape:
            shape, dtype, _ = plan.arrays[field.slot]
            if len(saved[name]) != math.prod(shape) * dtype.itemsize:
                raise ValueError(f"{name} does not have the size {shape}")
        elif field.slot in plan.parts:
            _check_sizes(saved[name], plan.parts[field.slot][0])


class Struct:
    """Subclasses declare fields with `integer`, `number`, `array` and `part`. All start at zero."""

    fields: ClassVar[dict[str, Field]]
    dimensions: ClassVar[tuple[str, ...]]
    kinds: ClassVar[dict[str, type["Struct"]]] = {}

    address: int  # of a whole block, and valid only for as long as this object is kept

    def __init_subclass__(cls) -> None:
        cls.fields = {name: field for name, field in vars(cls).items() if isinstance(field, Field)}
        for slot, field in enumerate(cls.fields.values()):
            field.slot = slot
        extents = {extent for field in cls.fields.values() for extent in field.shape}
        cls.dimensions = tuple(name for name, field in cls.fields.items() if name in extents or field.is_dimension)
        Struct.kinds[cls.__name__] = cls

    def __init__(self, real: str = "f8", **dimensions: int) -> None:
        plan = _plan_for(type(self), real, dimensions)
        memory = np.zeros(plan.size + CACHE_LINE, np.uint8)
        start = memory.ctypes.data
        self.address = _aligned(start)
        self._lie_on(memory[self.address - start :][: plan.size], plan)
        self._describe_block()

    @classmethod
    def at(cls, block: Array, plan: Plan) -> Self:
        """A view of memory that another struct owns."""
        struct = cls.__new__(cls)
        struct._lie_on(block, plan)
        return struct

    def _lie_on(self, block: Array, plan: Plan) -> None:
        self.block, self.plan, self.real = block, plan, plan.real
        header = block.data[: 8 * len(self.fields)]
        self.integers, self.floats = header.cast("q"), header.cast("d")

    def _describe_block(self) -> None:
        if len(self.plan.slots):
            self.block.view(np.int64)[self.plan.slots] = self.plan.values

    def resized(self, **dimensions: int) -> Self:
        """Return a copy, in which arrays keep as much of their contents as fits."""
        copy = type(self)(self.real, **(self.plan.dimensions | dimensions))
        _copy_contents(self.block, self.plan, copy.block, copy.plan)
        copy._describe_block()
        return copy

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        return self.resized()

    def export(self) -> dict[str, Any]:
        """Return the saved fields by name, arrays as bytes and parts as dicts."""
        return _exported(self.block.data, self.plan)

    @classmethod
    def restore(cls, saved: dict[str, Any], real: str = "f8") -> Self:
        dimensions = {name: saved[name] for name in cls.dimensions}
        _check_sizes(saved, _plan_for(cls, real, dimensions))
        struct = cls(real, **dimensions)
        struct._fill(saved)
        return struct

    def _fill(self, saved: dict[str, Any]) -> None:
        for name, field in self.fields.items():
            if field.slot in self.plan.parts:
                getattr(self, name)._fill(saved[name])
            elif field.saved and field.shape:
                offset = self.plan.arrays[field.slot][2]
                self.block.data[offset : offset + len(saved[name])] = saved[name]
            elif field.saved and not field.sizes and name not in self.dimensions:
                setattr(self, name, saved[name])
