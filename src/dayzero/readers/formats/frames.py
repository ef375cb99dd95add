"""In-memory tables: pandas, polars, Arrow, and plain lists and dicts."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import chain, zip_longest
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from dayzero.errors import InputError
from dayzero.readers.batches import RowBatch, SourceTable, build_text_array
from dayzero.readers.columns import TableSchema


def convert_frame(data: Any, schema: TableSchema) -> SourceTable:
    """Convert `data` to Arrow columns. `schema` names the columns of tuples and single values."""
    source = f"The {schema.table_name} table"
    header, cells = _extract_columns(data, schema, source)
    if len(set(map(len, cells))) > 1:
        raise InputError(f"{source} has columns of different lengths.")
    if not cells:
        raise InputError(f"{source} has no rows.")
    arrays = [_convert_column(column) for column in cells]

    def read_batches(indices: Sequence[int]) -> Iterator[RowBatch]:
        yield RowBatch({index: arrays[index] for index in indices}, range(1, len(arrays[0]) + 1))

    dtypes = {
        index: dtype for index, array in enumerate(arrays) if (dtype := _infer_integer_dtype(array))
    }
    return SourceTable(
        source, header, read_batches, is_list=header == [schema.list_role], integer_dtypes=dtypes
    )


def _extract_columns(data: Any, schema: TableSchema, source: str) -> tuple[list[str], list[Any]]:
    if isinstance(data, pd.DataFrame):
        has_named_index = any(name is not None and name not in data for name in data.index.names)
        frame = data.reset_index() if has_named_index else data
        return list(map(str, frame.columns)), [column for _, column in frame.items()]
    if hasattr(data, "collect_schema"):  # polars, which may be lazy
        data = data.lazy().collect().to_arrow()
    if isinstance(data, pa.Table | pa.RecordBatch):
        return data.column_names, data.columns
    if isinstance(data, Mapping):
        if all(isinstance(value, str) for value in data.values()):
            return ["item_id", "title"], [list(data), list(data.values())]
        if all(map(pd.api.types.is_list_like, data.values())):
            return list(map(str, data)), [list(column) for column in data.values()]
    elif pd.api.types.is_list_like(data):
        return _transpose_rows(list(data), schema)
    raise InputError(f"{source} must be a path, a DataFrame or a list, not {data!r:.60}.")


def _transpose_rows(rows: list[Any], schema: TableSchema) -> tuple[list[str], list[Any]]:
    """Return the header and columns of dicts, tuples in `schema.tuple_roles` order, or scalars."""
    rows = [row._asdict() if hasattr(row, "_asdict") else row for row in rows]
    if all(isinstance(row, Mapping) for row in rows):
        keys = list(dict.fromkeys(chain.from_iterable(rows)))
        return list(map(str, keys)), [[row.get(key) for row in rows] for key in keys]
    if all(isinstance(row, list | tuple | np.ndarray) for row in rows):
        cells = list(zip_longest(*rows))
        names = chain(schema.tuple_roles, map(str, range(len(schema.tuple_roles) + 1, 1000)))
        return [name for name, _ in zip(names, cells, strict=False)], cells
    return [schema.list_role or "item_id"], [rows]


def _convert_column(column: Iterable[Any]) -> pa.Array:
    try:
        array = column if isinstance(column, pa.Array | pa.ChunkedArray) else None
        array = pa.array(column, from_pandas=True) if array is None else array
    except pa.ArrowException, OverflowError, UnicodeError, TypeError:  # of mixed types
        return build_text_array(list(column))
    return array.cast(array.type.value_type) if pa.types.is_dictionary(array.type) else array


def _infer_integer_dtype(array: pa.Array) -> Any:
    """Return the dtype in which ids from `array` are returned, or None unless all are integers."""
    if pa.types.is_integer(array.type):
        return np.dtype(array.type.to_pandas_dtype())
    if pa.types.is_floating(array.type):
        with suppress(pa.ArrowInvalid):
            pc.cast(array, pa.int64())
            return np.dtype(np.int64)
    return None
