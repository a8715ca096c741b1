"""Teaches Numba to read the fields of a `Struct`.

In compiled code an array field is a pointer and a length, and a matrix is indexed as `matrix[row][column]`.
There are no reference counts or strides to carry, which is quicker both to run and to compile.
With NUMBA_BOUNDSCHECK=1 every index is checked against its length. Otherwise lengths are left out.
"""

import operator
from typing import Any

from llvmlite import ir
from numba.core import cgutils, types
from numba.core.imputils import lower_builtin, lower_getattr_generic, lower_setattr_generic
from numba.core.types.misc import CPointer
from numba.core.typing.templates import AbstractTemplate, AttributeTemplate, infer_getattr, infer_global
from numba.extending import intrinsic, models, register_model

from .compiler import CHECKS_BOUNDS
from .structs import REAL, Field, Struct

_SCALARS = {"i8": types.int64, "f8": types.float64, "f4": types.float32}
_WORD = ir.IntType(64)


class StructType(types.Type):
    def __init__(self, kind: str, real: types.Type) -> None:
        self.kind, self.real = kind, real
        super().__init__(f"{kind}[{real}]")

    def field(self, name: str) -> Field:
        return Struct.kinds[self.kind].fields[name]

    def item_of(self, field: Field) -> Any:
        return self.real if field.dtype == REAL else _SCALARS[field.dtype]

    def type_of(self, name: str) -> Any:
        field = self.field(name)
        if field.sizes:
            return StructType(field.dtype, self.real)
        item = self.item_of(field)
        vector = ArrayType(item, item) if CHECKS_BOUNDS else CPointer(item)
        return (item, vector, ArrayType(item, vector))[len(field.shape)]


class ArrayType(types.Type):
    """A matrix, whose elements are rows, or a vector that knows its length."""

    def __init__(self, item: types.Type, element: types.Type) -> None:
        self.item, self.element = item, element
        super().__init__(f"Array[{element}]")


register_model(StructType)(models.OpaqueModel)


@register_model(ArrayType)
class _ArrayModel(models.StructModel):  # type: ignore[misc]
    def __init__(self, manager: Any, array: ArrayType) -> None:
        members = [("start", CPointer(array.item)), ("length", types.int64), ("stride", types.int64)]
        super().__init__(manager, array, members)


@infer_getattr
class _FieldTyping(AttributeTemplate):  # type: ignore[misc]
    key = StructType

    def generic_resolve(self, struct: StructType, name: str) -> types.Type:
        return struct.type_of(name)


@infer_global(operator.getitem)
class _ReadTyping(AbstractTemplate):  # type: ignore[misc]
    def generic(self, arguments: Any, keywords: Any) -> Any:
        array: Any = arguments[0]
        return array.element(array, types.int64) if type(array) is ArrayType else None


@infer_global(operator.setitem)
class _WriteTyping(AbstractTemplate):  # type: ignore[misc]
    def generic(self, arguments: Any, keywords: Any) -> Any:
        array = arguments[0]
        return types.none(array, types.int64, array.element) if isinstance(array, ArrayType) else None


def _slot(builder: Any, block: Any, field: Field, value_type: Any = _WORD) -> Any:
    return builder.bitcast(builder.gep(block, [_WORD(8 * field.slot)]), value_type.as_pointer())


def _array(builder: Any, kind: Any, start: Any, length: Any, stride: Any) -> Any:
    return cgutils.make_anonymous_struct(builder, [start, length, stride]) if isinstance(kind, ArrayType) else start


@lower_getattr_generic(StructType)  # type: ignore[untyped-decorator]
def _get_field(context: Any, builder: Any, struct: StructType, block: Any, name: str) -> Any:
    field, result = struct.field(name), struct.type_of(name)
    if not field.shape and not field.sizes:
        return builder.load(_slot(builder, block, field, context.get_value_type(result)))
    start = builder.gep(block, [builder.load(_slot(builder, block, field))])
    if field.sizes:
        return start
    length, stride = (
        builder.load(_slot(builder, block, struct.field(extent))) if isinstance(extent, str) else _WORD(extent)
        for extent in (*field.shape, 1)[:2]
    )
    pointer = builder.bitcast(start, context.get_value_type(struct.item_of(field)).as_pointer())
    return _array(builder, result, pointer, length, stride)


@lower_setattr_generic(StructType)  # type: ignore[untyped-decorator]
def _set_field(context: Any, builder: Any, signature: Any, arguments: Any, name: str) -> None:
    (struct, given), (block, value) = signature.args, arguments
    value = context.cast(builder, value, given, struct.type_of(name))
    builder.store(value, _slot(builder, block, struct.field(name), value.type))


def _element_at(context: Any, builder: Any, array: Any, index: Any) -> Any:
    start, length, stride = (builder.extract_value(array, member) for member in range(3))
    if CHECKS_BOUNDS:
        with cgutils.if_unlikely(builder, builder.icmp_unsigned(">=", index, length)):
            context.call_conv.return_user_exc(builder, IndexError, ("an index of the engine is out of bounds",))
    return builder.gep(start, [builder.mul(index, stride)])


@lower_builtin(operator.getitem, ArrayType, types.int64)  # type: ignore[untyped-decorator]
def _read(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    kind, pointer = signature.args[0], _element_at(context, builder, *arguments)
    if kind.element == kind.item:
        return builder.load(pointer)
    return _array(builder, kind.element, pointer, builder.extract_value(arguments[0], 2), _WORD(1))


@lower_builtin(operator.setitem, ArrayType, types.int64, types.Any)  # type: ignore[untyped-decorator]
def _write(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
    builder.store(arguments[2], _element_at(context, builder, *arguments[:2]))


def opener(kind: type[Struct]) -> Any:
    """Make the compiled function `(address, real)` that opens a block of the precision of `real`."""

    @intrinsic  # type: ignore[untyped-decorator]
    def open_block(typing: Any, address: Any, real: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            return builder.inttoptr(arguments[0], cgutils.voidptr_t)

        return StructType(kind.__name__, real)(types.int64, real), generate

    return open_block
