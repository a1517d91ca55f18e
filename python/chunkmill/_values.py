"""Between Arrow's columns and Python's objects."""

from __future__ import annotations

import dataclasses
import datetime as dt
import itertools
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import lru_cache
from typing import Any

import pyarrow as pa

Row = dict[str, Any]

# The engine's type for sums of whole numbers.
HUGE = pa.decimal128(38, 0)
_NUMBERS = frozenset({int, float})
# Telling pyarrow the type saves it a pass.
_TYPES: dict[frozenset[type], pa.DataType] = {
    frozenset({int}): pa.int64(),
    frozenset({float}): pa.float64(),
    frozenset({str}): pa.string(),
}


class _Column:
    """Values, with their types but that of `None`."""

    def __init__(self, values: Sequence[Any]) -> None:
        self.values, self.kinds = values, frozenset(map(type, values)) - {type(None)}
        # pyarrow would force such values into the type of the first, as a time into a date.
        self.is_mixed = len(self.kinds) > 1 and self.kinds != _NUMBERS

    def array(self, declared: pa.DataType) -> pa.Array:
        """The values are read as what they are and then cast, since reading 1.5 as an integer would give 1."""
        if self.is_mixed:
            return pa.concat_arrays([_Column(list(run)).array(declared) for _, run in itertools.groupby(self.values, type)])
        try:
            array = pa.array(self.values, _TYPES.get(self.kinds))
        except OverflowError:
            array = pa.array(self.values, HUGE)
        # The hint `datetime` does not say whether there is a time zone.
        if declared == pa.null() or (pa.types.is_timestamp(declared) and pa.types.is_timestamp(array.type)):
            return array
        return array.cast(declared)


def objects(column: pa.Array) -> Iterable[Any]:
    if column.type in (pa.int64(), pa.float64()) and len(column) and not column.null_count:
        # Python reads its own numbers several times as fast as pyarrow makes them.
        numbers = memoryview(column.buffers()[1])[8 * column.offset : 8 * (column.offset + len(column))]
        return numbers.cast("q") if column.type == pa.int64() else numbers.cast("d")
    values: list[Any] = column.to_pylist(maps_as_pydicts="strict") if column.type.num_fields else column.to_pylist()
    if column.type == HUGE:
        return [None if value is None else int(value) for value in values]
    return [_duration(value) for value in values] if pa.types.is_interval(column.type) else values


def _duration(interval: Any) -> Any:
    """Months have no fixed length, so an interval with some stays as pyarrow has it."""
    if interval is None or interval.months:
        return interval
    return dt.timedelta(days=interval.days, microseconds=interval.nanoseconds // 1000)


@lru_cache(maxsize=64)
def _row_maker(count: int) -> Callable[..., Iterator[Row]]:
    """A dict display is three times as fast as `dict(zip(...))`. Only the count goes into its text."""
    keys, values = (", ".join(f"{letter}{at}" for at in range(count)) for letter in "kv")
    display = ", ".join(f"k{at}: v{at}" for at in range(count))
    maker: Callable[..., Iterator[Row]] = eval(f"lambda columns, {keys}: ({{{display}}} for {values}, in zip(*columns))")
    return maker


def rows_of(batch: pa.RecordBatch) -> Iterator[Row]:
    if batch.num_columns == 0:
        return ({} for _ in range(batch.num_rows))
    return _row_maker(batch.num_columns)([objects(column) for column in batch.columns], *batch.schema.names)


def as_row(value: Any) -> Row:
    """What is not a record is the one column `value`."""
    if type(value) is dict:
        return value
    if value is None:
        return {}
    if isinstance(value, Mapping):
        return dict(value)
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return dataclasses.asdict(value)
    return dict(value._asdict()) if hasattr(value, "_asdict") else {"value": value}


def _columns(values: Sequence[Any]) -> dict[str, _Column]:
    whole = _Column(values)
    if whole.kinds <= {int, float, str, bool}:
        return {"value": whole} if whole.kinds else {}
    rows = values if whole.kinds == {dict} and None not in values else [as_row(value) for value in values]
    names = dict.fromkeys(itertools.chain.from_iterable(rows))
    if odd := [name for name in names if not isinstance(name, str)]:
        raise TypeError(f"a row's keys name its columns and must be text, which {odd[0]!r} is not")
    return {name: _Column([row.get(name) for row in rows]) for name in names}


def _fitted(name: str, column: _Column, declared: pa.DataType) -> pa.Array:
    try:
        return column.array(declared)
    except (pa.ArrowException, OverflowError, TypeError) as cause:
        kind = "a column" if declared == pa.null() else f"a column of {declared}"
        raise TypeError(f"the values of {name} do not fit in {kind}: {cause}") from None


def array_of(name: str, values: Sequence[Any], declared: pa.DataType) -> pa.Array:
    return _fitted(name, _Column(values), declared)


def batches_of(values: Sequence[Any], declared: Mapping[str, pa.DataType]) -> Iterator[pa.RecordBatch]:
    """One batch, unless a column's types are mixed. Then each run has its own, and the engine finds the wider type."""
    found = _columns(values)
    columns = {name: found.get(name) or _Column([None] * len(values)) for name in declared} | found
    if mixed := [own for name, own in columns.items() if declared.get(name, pa.null()) == pa.null() and own.is_mixed]:
        start = 0
        for _, run in itertools.groupby(zip(*(map(type, own.values) for own in mixed), strict=True)):
            end = start + sum(1 for _ in run)
            yield from batches_of(values[start:end], declared)
            start = end
    elif columns:
        yield pa.record_batch({name: _fitted(name, own, declared.get(name, pa.null())) for name, own in columns.items()})
    elif values:
        yield pa.RecordBatch.from_struct_array(pa.array([{}] * len(values), pa.struct([])))
