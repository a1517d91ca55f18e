"""Between Arrow and the tables of pandas, Polars and NumPy."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Mapping
from typing import Any

import pyarrow as pa

from ._values import HUGE

_BATCH_ROWS = 65_536


def narrowed(table: pa.Table) -> pa.Table:
    """Sums of whole numbers as 64-bit integers, where they fit."""
    for at, field in enumerate(table.schema):
        if field.type == HUGE:
            with contextlib.suppress(pa.ArrowInvalid):
                table = table.set_column(at, field.name, table.column(at).cast(pa.int64()))
    return table


def to_pandas(table: pa.Table) -> Any:
    import pandas as pd

    table = narrowed(table)
    frame = table.to_pandas(date_as_object=False)
    # As floats, which pandas makes of integers with nulls, large ids would change.
    nullable = {pa.int64(): pd.Int64Dtype(), pa.uint64(): pd.UInt64Dtype()}
    for name, column in zip(table.column_names, table.columns, strict=True):
        if column.null_count and column.type in nullable:
            frame[name] = column.to_pandas(types_mapper=nullable.get)
    return frame


def to_numpy(table: pa.Table) -> dict[str, Any]:
    """A column of integers that has nulls is a masked array."""
    import numpy as np

    def array(column: pa.ChunkedArray) -> Any:
        if column.null_count and pa.types.is_integer(column.type):
            return np.ma.masked_array(column.fill_null(0).to_numpy(), column.is_null().to_numpy(), copy=True)
        return np.require(column.to_numpy(), requirements="W")

    return dict(zip(table.column_names, map(array, narrowed(table).columns), strict=True))


def _plain(own: pa.DataType) -> pa.DataType:
    """A slice of views or of a dictionary would travel with the text of all its rows."""
    if pa.types.is_dictionary(own):
        return _plain(own.value_type)
    if pa.types.is_struct(own):
        return pa.struct([field.with_type(_plain(field.type)) for field in own])
    if pa.types.is_list(own) or pa.types.is_large_list(own):
        return pa.large_list(_plain(own.value_type))
    return {pa.string_view(): pa.large_string(), pa.binary_view(): pa.large_binary()}.get(own, own)


def _plain_column(column: pa.Array) -> pa.Array:
    if pa.types.is_dictionary(column.type):
        return _plain_column(column.dictionary).take(column.indices)
    wanted = _plain(column.type)
    return column if wanted == column.type else column.cast(wanted)


def is_table(value: object) -> bool:
    return hasattr(value, "__arrow_c_stream__") or isinstance(value, Mapping)


def batches_in(table: Any) -> Iterator[pa.RecordBatch]:
    """The batches of a dict of columns, or of anything with `__arrow_c_stream__`. There is one even with no rows."""
    if isinstance(table, Mapping):
        table = pa.table(dict(table))
    elif hasattr(table, "reset_index"):
        # An index of pandas that has no name only numbers the rows.
        table = pa.Table.from_pandas(table.reset_index() if any(table.index.names) else table, preserve_index=False)
    reader, is_empty = pa.RecordBatchReader.from_stream(table), True
    for batch in reader:
        for start in range(0, batch.num_rows, _BATCH_ROWS):
            is_empty = False
            yield pa.record_batch([_plain_column(it) for it in batch.slice(start, _BATCH_ROWS).columns], reader.schema.names)
    if is_empty:
        yield pa.record_batch([pa.nulls(0, _plain(own)) for own in reader.schema.types], reader.schema.names)
