"""Reads an estimator's table, which may be a data frame, and answers in kind. narwhals makes frames look alike."""

from typing import Any

import narwhals.stable.v2 as nw
import numpy as np

from stream_ocsvm.engine.runtime.structs import Array
from stream_ocsvm.errors import InputError
from stream_ocsvm.records import Columns


def _as_frame(table: Any) -> nw.DataFrame[Any] | None:
    if not hasattr(type(table), "columns"):
        return None
    try:
        return nw.from_native(table, eager_only=True)
    except nw.exceptions.DuplicateError:
        raise InputError("The data frame has two columns of the same name. Rename or drop one.") from None
    except TypeError:
        raise InputError(f"A {type(table).__name__} cannot be read. Pass a pandas or polars data frame.") from None


def read(table: Any, columns: Columns, learns: bool, is_warm: bool = False) -> tuple[Array, Array | None]:
    """Return a table's rows in the engine's order, and a frame's own times: its index or its first datetime column."""
    if (frame := _as_frame(table)) is None:
        return columns.read(table, learns, is_warm), None
    values: dict[Any, Array | list[Any]] = {}
    stamps = []
    if (index := nw.maybe_get_index(frame)) is not None and index.dtype.kind == "M":
        stamps.append(nw.from_native(index.to_series(), series_only=True))
    for column in frame.iter_columns():
        if column.dtype == nw.Datetime:
            stamps.append(column)
        elif column.dtype.is_numeric() or column.dtype == nw.Boolean:
            values[column.name] = column.cast(nw.Float64).to_numpy()
        else:
            values[column.name] = column.to_list()
    seconds = stamps[0].dt.timestamp("us").cast(nw.Float64).to_numpy() / 1e6 if stamps else None
    return columns.read_columns(values, len(frame), learns), seconds


def like(table: Any, values: Array, names: list[Any]) -> Any:
    """Return the values as a frame of the table's kind, with its index, or as they are if it is no frame."""
    if (frame := _as_frame(table)) is None:
        return values
    if (index := nw.maybe_get_index(frame)) is not None:
        return nw.get_native_namespace(frame).DataFrame(values, index, names)
    by_name = dict(zip(map(str, names), np.transpose(values), strict=True))
    return nw.from_dict(by_name, backend=frame.implementation).select(nw.all().fill_nan(None)).to_native()
