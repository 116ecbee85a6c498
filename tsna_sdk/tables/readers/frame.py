"""Reads a pandas or polars data frame, through narwhals. NaN and null are blank cells."""

from collections.abc import Collection
from decimal import Decimal
from typing import Any

import numpy as np
lazy import narwhals

from tsna_sdk.model.errors import InvalidInput, TableError
from tsna_sdk.tables.readers import limits
from tsna_sdk.tables.readers.numeric import convert_float, convert_integer
from tsna_sdk.tables.readers.sheet import HEAD_ROWS, NumberedRows, Sheet

NAME = "a data frame"


def read_frame(native: Any) -> Sheet:
    """Return a sheet whose row 0 is the column names."""
    if narwhals.dependencies.is_pandas_dataframe(native):
        # A named index is a column that was made the index, and often holds the ids.
        index_names = [name for name in native.index.names if name is not None and name not in native.columns]
        native = native.reset_index(index_names) if index_names else native
        native = native.reset_index(drop=True)
    try:
        frame = narwhals.from_native(native).lazy().collect()
    except TypeError:
        raise InvalidInput(
            f"A table is needed here, not this {type(native).__name__}. Pass a path or a data frame."
        ) from None
    except narwhals.exceptions.DuplicateError:
        raise TableError("Two columns of the data frame have one name. Rename one.") from None
    limits.check_limit("The data frame", len(frame), limits.MAX_ROWS, "rows")

    def iter_rows(used_columns: Collection[int] | None) -> NumberedRows:
        yield 0, list(map(str, frame.columns))
        part = frame.head(HEAD_ROWS) if used_columns is None else frame
        # Only a whole row can tell an empty one from one that lacks its id.
        yield from enumerate(zip(*map(_convert_column, part.iter_columns()), strict=True), 1)

    return Sheet("", iter_rows, len(frame))


def _convert_column(column: Any) -> list[Any]:
    is_float32 = str(column.dtype) == "Float32"
    values = zip(column.to_list(), column.is_null().to_list(), strict=True)
    return [None if is_null else _convert_cell(value, is_float32) for value, is_null in values]


def _convert_cell(value: Any, is_float32: bool) -> Any:
    if isinstance(value, str):
        return value
    if isinstance(value, int):
        return convert_integer(value)
    if isinstance(value, np.integer | np.bool_):
        return value.item()
    if not isinstance(value, float | np.floating | Decimal):
        return str(value)
    if value != value:
        return None
    if isinstance(value, Decimal) and value.is_finite() and value == value.to_integral_value():
        return convert_integer(int(value))
    return convert_float(float(value), is_float32 or isinstance(value, np.float32))
