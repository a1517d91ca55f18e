"""Between Arrow's columns and Python's objects."""

from __future__ import annotations

import dataclasses
import datetime as dt
import itertools
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import lru_cache
from typing import Any

import pyarrow as pa

Row = dict[str, Any]

# The engine's type for sums of whole numbers.
HUGE = pa.decimal128(38, 0)
_NUMBERS = frozenset({int, float})


def objects(column: pa.Array) -> list[Any]:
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


def _columns(values: Sequence[Any]) -> dict[str, Sequence[Any]]:
    kinds = set(map(type, values))
    if kinds <= {int, float, str, bool}:
        return {"value": values} if values else {}
    rows = values if kinds == {dict} else [as_row(value) for value in values]
    names = dict.fromkeys(itertools.chain.from_iterable(rows))
    if odd := [name for name in names if not isinstance(name, str)]:
        raise TypeError(f"a row's keys name its columns and must be text, which {odd[0]!r} is not")
    return {name: [row.get(name) for row in rows] for name in names}


def _is_mixed(values: Sequence[Any]) -> bool:
    """Whether pyarrow would force the values into the type of the first, as a time into a date."""
    kinds = set(map(type, values)) - {type(None)}
    return len(kinds) > 1 and kinds != _NUMBERS


def array_of(name: str, values: Sequence[Any], declared: pa.DataType) -> pa.Array:
    """The values are read as what they are and then cast, since reading 1.5 as an integer would give 1."""
    try:
        if _is_mixed(values):
            if declared == pa.null():
                raise TypeError("they are of several types")
            return pa.concat_arrays([array_of(name, list(run), declared) for _, run in itertools.groupby(values, type)])
        try:
            array = pa.array(values)
        except OverflowError:
            array = pa.array(values, HUGE)
        # The hint `datetime` does not say whether there is a time zone.
        if declared == pa.null() or (pa.types.is_timestamp(declared) and pa.types.is_timestamp(array.type)):
            return array
        return array.cast(declared)
    except (pa.ArrowException, OverflowError, TypeError) as cause:
        kind = "a column" if declared == pa.null() else f"a column of {declared}"
        raise TypeError(f"the values of {name} do not fit in {kind}: {cause}") from None


def batches_of(values: Sequence[Any], declared: Mapping[str, pa.DataType]) -> Iterator[pa.RecordBatch]:
    """One batch, unless a column's types are mixed. Then each run has its own, and the engine finds the wider type."""
    columns: dict[str, Sequence[Any]] = {name: [None] * len(values) for name in declared}
    columns |= _columns(values)
    if mixed := [own for name, own in columns.items() if declared.get(name, pa.null()) == pa.null() and _is_mixed(own)]:
        start = 0
        for _, run in itertools.groupby(zip(*(map(type, own) for own in mixed), strict=True)):
            end = start + sum(1 for _ in run)
            yield from batches_of(values[start:end], declared)
            start = end
    elif columns:
        yield pa.record_batch({name: array_of(name, own, declared.get(name, pa.null())) for name, own in columns.items()})
    elif values:
        yield pa.RecordBatch.from_struct_array(pa.array([{}] * len(values), pa.struct([])))
