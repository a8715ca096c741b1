"""Teaches Numba to read the fields of a `Struct`.

In compiled code an array field is a bare pointer, and a matrix is indexed as `matrix[row][column]`.
There are no reference counts or shapes to carry, which is quicker both to run and to compile.
"""

import operator
from typing import Any

from llvmlite import ir
from numba.core import cgutils, types
from numba.core.imputils import lower_builtin, lower_getattr_generic, lower_setattr_generic
from numba.core.types.misc import CPointer
from numba.core.typing.templates import AbstractTemplate, AttributeTemplate, infer_getattr, infer_global
from numba.extending import intrinsic, models, register_model

from .structs import REAL, Field, Struct

_SCALARS = {"i8": types.int64, "f8": types.float64, "f4": types.float32}
_WORD = ir.IntType(64)


class StructType(types.Type):
    def __init__(self, kind: str, real: types.Type) -> None:
        self.kind, self.real = kind, real
        super().__init__(f"{kind}[{real}]")

    def field(self, name: str) -> Field:
        return Struct.kinds[self.kind].fields[name]

    def type_of(self, name: str) -> Any:
        field = self.field(name)
        item = self.real if field.dtype == REAL else _SCALARS[field.dtype]
        return (item, CPointer(item), MatrixType(item))[len(field.shape)]


class MatrixType(types.Type):
    def __init__(self, item: types.Type) -> None:
        self.row = CPointer(item)
        super().__init__(f"Matrix[{item}]")


register_model(StructType)(models.OpaqueModel)


@register_model(MatrixType)
class _MatrixModel(models.StructModel):  # type: ignore[misc]
    def __init__(self, manager: Any, matrix: MatrixType) -> None:
        super().__init__(manager, matrix, [("start", matrix.row), ("stride", types.int64)])


@infer_getattr
class _FieldTyping(AttributeTemplate):  # type: ignore[misc]
    key = StructType

    def generic_resolve(self, struct: StructType, name: str) -> types.Type:
        return struct.type_of(name)


@infer_global(operator.getitem)
class _RowTyping(AbstractTemplate):  # type: ignore[misc]
    def generic(self, arguments: Any, keywords: Any) -> Any:
        matrix = arguments[0]
        return matrix.row(matrix, types.int64) if isinstance(matrix, MatrixType) else None


def _slot(builder: Any, block: Any, field: Field, value_type: Any = _WORD) -> Any:
    return builder.bitcast(builder.gep(block, [_WORD(8 * field.slot)]), value_type.as_pointer())


@lower_getattr_generic(StructType)  # type: ignore[untyped-decorator]
def _get_field(context: Any, builder: Any, struct: StructType, block: Any, name: str) -> Any:
    field, result = struct.field(name), struct.type_of(name)
    if not field.shape:
        return builder.load(_slot(builder, block, field, context.get_value_type(result)))
    start = builder.gep(block, [builder.load(_slot(builder, block, field))])
    if len(field.shape) == 1:
        return builder.bitcast(start, context.get_value_type(result))
    width = field.shape[1]
    stride = builder.load(_slot(builder, block, struct.field(width))) if isinstance(width, str) else _WORD(width)
    return cgutils.make_anonymous_struct(builder, [builder.bitcast(start, context.get_value_type(result.row)), stride])


@lower_setattr_generic(StructType)  # type: ignore[untyped-decorator]
def _set_field(context: Any, builder: Any, signature: Any, arguments: Any, name: str) -> None:
    (struct, given), (block, value) = signature.args, arguments
    value = context.cast(builder, value, given, struct.type_of(name))
    builder.store(value, _slot(builder, block, struct.field(name), value.type))


@lower_builtin(operator.getitem, MatrixType, types.int64)  # type: ignore[untyped-decorator]
def _get_row(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    matrix, row = arguments
    return builder.gep(builder.extract_value(matrix, 0), [builder.mul(row, builder.extract_value(matrix, 1))])


def opener(kind: type[Struct]) -> Any:
    """Make the compiled function `(address, real)` that opens a block of the precision of `real`."""

    @intrinsic  # type: ignore[untyped-decorator]
    def open_block(typing: Any, address: Any, real: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            return builder.inttoptr(arguments[0], cgutils.voidptr_t)

        return StructType(kind.__name__, real)(types.int64, real), generate

    return open_block
