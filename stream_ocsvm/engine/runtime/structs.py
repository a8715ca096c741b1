"""Named fields in one block of memory, read by the same names from Python and from compiled code.

A whole model is then one address. That keeps a call into compiled code cheap, and lets one compiled
loop serve a batch whose rows belong to thousands of models.

A block is a header of 8-byte slots, one for each field, followed by the arrays. A scalar's slot
holds its value, and an array's slot holds its offset in the block.
"""

import math
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]

REAL = "real"  # stands for the precision that a block was created with
CACHE_LINE = 64


@dataclass
class Field:
    dtype: str
    shape: tuple[str | int, ...] = ()  # each extent is a number or the name of a dimension
    saved: bool = True
    slot: int = -1

    def __get__(self, struct: "Struct", owner: type) -> Any:
        if not self.shape:
            return (struct.floats if self.dtype == "f8" else struct.integers)[self.slot]
        shape, dtype, offset = struct.plan.arrays[self.slot]
        return np.ndarray(shape, dtype, struct.block, offset)

    def __set__(self, struct: "Struct", value: Any) -> None:
        if self.shape:
            self.__get__(struct, type(struct))[...] = value
        else:
            (struct.floats if self.dtype == "f8" else struct.integers)[self.slot] = value


def integer(*, saved: bool = True) -> Any:
    return Field("i8", saved=saved)


def number(*, saved: bool = True) -> Any:
    return Field("f8", saved=saved)


def array(dtype: str, *shape: str | int, saved: bool = True) -> Any:
    return Field(dtype, shape, saved)


@dataclass(frozen=True)
class Plan:
    """Where the arrays of one kind and size of struct lie."""

    dimensions: dict[str, int]
    arrays: dict[int, tuple[tuple[int, ...], np.dtype[Any], int]]  # shape, type and offset by slot
    slots: Array  # the header slots that describe the block, and their values
    values: Array
    size: int


def _aligned(offset: int) -> int:
    return -(-offset // CACHE_LINE) * CACHE_LINE


@lru_cache(maxsize=1024)
def _plan(kind_name: str, real: str, sizes: tuple[int, ...]) -> Plan:
    kind = Struct.kinds[kind_name]
    dimensions = dict(zip(kind.dimensions, sizes, strict=True))
    header = {kind.fields[name].slot: size for name, size in dimensions.items()}
    arrays = {}
    end = _aligned(8 * len(kind.fields))
    for field in kind.fields.values():
        if field.shape:
            shape = tuple(dimensions[size] if isinstance(size, str) else size for size in field.shape)
            dtype = np.dtype(real if field.dtype == REAL else field.dtype)
            arrays[field.slot] = (shape, dtype, end)
            header[field.slot] = end
            end += _aligned(math.prod(shape) * dtype.itemsize)
    return Plan(dimensions, arrays, np.array(list(header)), np.array(list(header.values())), end)


class Struct:
    """Subclasses declare fields with `integer`, `number` and `array`. All start at zero."""

    fields: ClassVar[dict[str, Field]]
    dimensions: ClassVar[tuple[str, ...]]
    kinds: ClassVar[dict[str, type["Struct"]]] = {}

    def __init_subclass__(cls) -> None:
        cls.fields = {name: field for name, field in vars(cls).items() if isinstance(field, Field)}
        for slot, field in enumerate(cls.fields.values()):
            field.slot = slot
        extents = {extent for field in cls.fields.values() for extent in field.shape}
        cls.dimensions = tuple(name for name in cls.fields if name in extents)
        Struct.kinds[cls.__name__] = cls

    def __init__(self, real: str = "f8", **dimensions: int) -> None:
        self.real = real
        self.plan = _plan(type(self).__name__, real, tuple(dimensions.get(name, 0) for name in self.dimensions))
        memory = np.zeros(self.plan.size + CACHE_LINE, np.uint8)
        start = memory.ctypes.data
        self.address = _aligned(start)
        self.block = memory[self.address - start :]
        header = self.block[: 8 * len(self.fields)].data
        self.integers, self.floats = header.cast("q"), header.cast("d")
        self._describe_block()

    def _describe_block(self) -> None:
        np.asarray(self.integers)[self.plan.slots] = self.plan.values

    def resized(self, **dimensions: int) -> Self:
        """Return a copy, in which arrays keep as much of their contents as fits."""
        copy = type(self)(self.real, **(self.plan.dimensions | dimensions))
        if copy.plan is self.plan:
            copy.block[: self.plan.size] = self.block[: self.plan.size]
            return copy
        copy.integers[:] = self.integers
        copy._describe_block()
        for slot, (shape, dtype, offset) in self.plan.arrays.items():
            new_shape, _, new_offset = copy.plan.arrays[slot]
            if all(shape):
                shared = tuple(map(slice, map(min, shape, new_shape)))
                old = np.ndarray(shape, dtype, self.block, offset)
                np.ndarray(new_shape, dtype, copy.block, new_offset)[shared] = old[shared]
        return copy

    def export(self) -> dict[str, Any]:
        """Return the saved fields by name, arrays as bytes."""
        return {
            name: getattr(self, name).tobytes() if field.shape else getattr(self, name)
            for name, field in self.fields.items()
            if field.saved
        }

    @classmethod
    def restore(cls, saved: dict[str, Any], real: str = "f8") -> Self:
        struct = cls(real, **{name: saved[name] for name in cls.dimensions})
        for name, field in cls.fields.items():
            if field.saved and field.shape:
                target = getattr(struct, name)
                target[...] = np.frombuffer(saved[name], target.dtype).reshape(target.shape)
            elif field.saved:
                setattr(struct, name, saved[name])
        return struct
