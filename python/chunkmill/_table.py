"""A table, and all that can be done with one."""

from __future__ import annotations

import contextlib
import operator
import os
import time
from collections.abc import Callable, Generator, Hashable, Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Literal, TypeVar

from ._link import Link
from ._nodes import Call, Given, Node, Pace, Read, Sql, Step
from ._wire import Header, decode
from .errors import RowFailure, UsageError

if TYPE_CHECKING:
    import pandas as pd
    import polars as pl
    import pyarrow as pa

State = TypeVar("State")
Row = dict[str, Any]
OnError = Literal["raise", "skip", "collect"]
Path = str | os.PathLike[str]
# A class, whose instance is the function. Each worker builds one.
Class = Callable[[], Callable[..., Any]]

_SHOWN_ROWS = 10
# A stream that was started for its schema and not read serves the next one within this time.
_PRIMED_SECONDS = 2.0


def _names(names: str | Iterable[str]) -> list[str]:
    return [names] if isinstance(names, str) else list(names)


def count(name: str, value: int, least: int = 1) -> int:
    if operator.index(value) < least:
        raise UsageError(f"{name} must be at least {least}, and is {value}")
    return operator.index(value)


def pace(portion: str | dict[str, int], workers: int | None, ordered: bool) -> Pace:
    return Pace(portion, None if workers is None else count("workers", workers), not ordered)


class Table:
    """Rows that are made afresh, and only as far as needed, each time that they are asked for."""

    def __init__(self, link: Link, node: Node) -> None:
        self._link, self._node = link, node
        self._primed: list[tuple[float, pa.Schema, Iterator[pa.RecordBatch]]] = []

    def map(
        self,
        function: Callable[[Row], Any] | Class,
        *,
        columns: str | Iterable[str] | None = None,
        schema: pa.Schema | Mapping[str, Any] | None = None,
        on_error: OnError = "raise",
        ordered: bool = True,
        workers: int | None = None,
    ) -> Table:
        """A row for each row. A result that is not a dict, a dataclass or a named tuple is the column `value`."""
        from ._functions import row_step
        from ._stages import Map

        step = row_step(Map, function, None if columns is None else _names(columns), schema, on_error)
        return self._then(step, pace("timed", workers, ordered))

    def flat_map(
        self,
        function: Callable[[Row], Iterable[Any]] | Class,
        *,
        columns: str | Iterable[str] | None = None,
        schema: pa.Schema | Mapping[str, Any] | None = None,
        on_error: OnError = "raise",
        ordered: bool = True,
        workers: int | None = None,
    ) -> Table:
        """All the rows that the function returns or yields for each row."""
        from ._functions import row_step
        from ._stages import FlatMap

        step = row_step(FlatMap, function, None if columns is None else _names(columns), schema, on_error)
        return self._then(step, pace("timed", workers, ordered))

    def filter(
        self,
        function: Callable[[Row], object] | Class,
        *,
        columns: str | Iterable[str] | None = None,
        on_error: OnError = "raise",
        ordered: bool = True,
        workers: int | None = None,
    ) -> Table:
        """The rows, whole, for which the function is true."""
        from ._functions import row_step
        from ._stages import Filter

        step = row_step(Filter, function, None if columns is None else _names(columns), None, on_error)
        return self._then(step, pace("timed", workers, ordered))

    def map_batches(
        self,
        function: Callable[[Any], Any] | Class,
        *,
        format: Literal["arrow", "pandas", "numpy"] = "arrow",
        batch_size: int | None = None,
        columns: str | Iterable[str] | None = None,
        schema: pa.Schema | Mapping[str, Any] | None = None,
        on_error: OnError = "raise",
        ordered: bool = True,
        workers: int | None = None,
    ) -> Table:
        """The function gets a `pyarrow.Table`, a `DataFrame` or a dict of arrays, and returns any of those."""
        from ._functions import declared, step
        from ._stages import MapBatches

        if format not in ("arrow", "pandas", "numpy"):
            raise UsageError(f"format is one of arrow, pandas, numpy, and not {format}")
        stage = MapBatches(function, None if columns is None else _names(columns), declared(schema), format)
        portion = "batch" if batch_size is None else {"rows": count("batch_size", batch_size)}
        return self._then(step(stage, on_error, is_named=True), pace(portion, workers, ordered))

    def take(self, rows: int) -> Table:
        """The first rows. Once they are there, the work stops."""
        limit = f"LIMIT {count('rows', rows, least=0)}"
        if isinstance(self._node, Read) and not self._node.is_pipe:
            return Table(self._link, Sql(f"FROM {self._node.call} {limit}", {}))
        return Table(self._link, Sql(f"FROM taken {limit}", {"taken": self._node}, is_limit=True))

    def reduce(
        self, step: Callable[[State, Row], State], *, start: Callable[[], State], merge: Callable[[State, State], State]
    ) -> State:
        """Folds each chunk from `start()` with `step`, and merges the chunks' states in order."""
        states = self._reduce(None, [], step, start, merge)
        return states[None] if states else start()

    def group_reduce(
        self,
        key: str | Sequence[str] | Callable[[Row], Hashable],
        step: Callable[[State, Row], State],
        *,
        start: Callable[[], State],
        merge: Callable[[State, State], State],
    ) -> dict[Any, State]:
        """`reduce` for each value of a column, of several columns, or of a function. The states are held in memory."""
        from ._functions import keys_used

        if callable(key):
            return self._reduce(key, keys_used(key), step, start, merge)
        return self._reduce(operator.itemgetter(*_names(key)), _names(key), step, start, merge)

    @property
    def errors(self) -> list[RowFailure]:
        """What `on_error="collect"` has left out in the last run, here and in the tables that this is made of."""
        calls = [node for node in self._node.walk() if isinstance(node, Call)]
        return [failure for call in calls for step in call.steps for failure in step.failures]

    def __iter__(self) -> Iterator[Row]:
        """The rows as they come. Unlike in `batches`, a later value may be of a wider type than an earlier one."""
        from ._values import rows_of

        seen: dict[str, None] = {}
        with contextlib.closing(self._batches({"do": "stream"}, reads_all=False)) as batches:
            for batch in batches:
                seen |= dict.fromkeys(batch.schema.names)
                yield from rows_of(batch) if batch.num_columns == len(seen) else (seen | row for row in rows_of(batch))

    def batches(self) -> Iterator[pa.RecordBatch]:
        """The rows in batches of one schema."""
        return (batch for batch in self._batches({"do": "rows", "can_restart": False}, reads_all=True) if batch.num_rows)

    def to_arrow(self) -> pa.Table:
        return self._collect({"do": "rows", "can_restart": True})

    def to_pandas(self) -> pd.DataFrame:
        from ._dataframes import to_pandas

        frame: pd.DataFrame = to_pandas(self.to_arrow())
        return frame

    def to_polars(self) -> pl.DataFrame:
        import polars as pl

        from ._dataframes import narrowed

        return pl.DataFrame(narrowed(self.to_arrow()))

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        import pyarrow as pa

        def primed() -> tuple[float, pa.Schema, Iterator[pa.RecordBatch]]:
            with contextlib.suppress(IndexError):
                run = self._primed.pop()
                if time.monotonic() - run[0] < _PRIMED_SECONDS or self._is_one_shot():
                    return run
            batches = self._batches({"do": "rows", "can_restart": False}, reads_all=True)
            schema = next(batches).schema
            return time.monotonic(), schema, batches

        def read() -> Iterator[pa.RecordBatch]:
            yield from primed()[2]

        # A reader may ask several times for the schema alone, which must not call a function each time.
        run = primed()
        self._primed.append(run)
        return pa.RecordBatchReader.from_batches(run[1], read()).__arrow_c_stream__(requested_schema)

    def save(
        self,
        path: Path,
        *,
        format: str | None = None,
        compression: Literal["gzip", "zstd"] | None = None,
        partition_by: str | Iterable[str] = (),
        chunks: int | None = None,
        if_exists: Literal["refuse", "append", "overwrite_partitions", "overwrite"] | None = None,
    ) -> int:
        """Writes a file, or with `partition_by` or `chunks` a folder, whole or not at all. Returns the number of rows."""
        request = {"do": "save", "path": os.fspath(path), "format": format, "compression": compression}
        shards = {"partition_by": _names(partition_by), "chunks": chunks, "if_exists": if_exists}
        return int(self._link.result(self._node, {**request, **shards}))

    def load(
        self,
        path: Path,
        *,
        index: str | Iterable[str] = (),
        agg: str | None = None,
        chunks: int | None = None,
        if_exists: Literal["refuse", "append", "overwrite"] = "refuse",
        changed: Literal["refuse", "replace", "add"] = "refuse",
    ) -> Table:
        """Writes the rows to a store, and returns that."""
        from ._sources import files

        request = {"do": "load", "path": os.fspath(path), "index": _names(index), "agg": agg, "chunks": chunks}
        self._link.result(self._node, {**request, "if_exists": if_exists, "changed": changed})
        return Table(self._link, files([path], None, {}))

    def stats(self, *, by: str | Iterable[str] = (), select: str | Iterable[str] = ()) -> Table:
        """A profile of each column, or of those in `select`, in each group of `by`."""
        from ._sources import given

        return Table(self._link, given(self._collect({"do": "profile", "by": _names(by), "select": _names(select)})))

    def __repr__(self) -> str:
        return "<chunkmill.Table>"

    def _repr_html_(self) -> str | None:
        from . import _notebook
        from ._values import rows_of

        if self._is_one_shot():
            return None
        first = self.take(_SHOWN_ROWS + 1).to_arrow()
        rows = [row for batch in first.to_batches() for row in rows_of(batch)]
        return _notebook.table(first.column_names, first.schema.types, rows[:_SHOWN_ROWS], len(rows) > _SHOWN_ROWS)

    def _is_one_shot(self) -> bool:
        return any(
            (isinstance(it, Given) and it.is_one_shot) or (isinstance(it, Read) and it.is_pipe) for it in self._node.walk()
        )

    def _then(self, step: Step, own: Pace) -> Table:
        """Functions of rows that follow each other run in one worker."""
        below = self._node
        if isinstance(below, Call) and below.pace == own and own.portion == "timed":
            return Table(self._link, Call(below.below, [*below.steps, step], own))
        return Table(self._link, Call(below, [step], own))

    def _reduce(
        self,
        key: Callable[[Row], Hashable] | None,
        key_columns: list[str] | None,
        step: Callable[[State, Row], State],
        start: Callable[[], State],
        merge: Callable[[State, State], State],
    ) -> dict[Any, State]:
        from . import _functions
        from ._stages import Reduce, unpickled

        if not callable(start):
            raise UsageError("start must make an empty state for each chunk, as int, list and Counter do")
        used = _functions.keys_used(step, position=1)
        stage = Reduce(step, None if used is None or key_columns is None else key_columns + used, {}, start, key)
        partial = self._then(_functions.step(stage), pace("timed", None, ordered=True))
        states: dict[Any, State] = {}
        with contextlib.closing(partial._batches({"do": "stream"}, reads_all=True)) as batches:
            for chunk in (chunk for batch in batches for chunk in unpickled(batch)):
                for own, state in chunk.items():
                    states[own] = merge(states[own], state) if own in states else state
        return states

    def _batches(self, request: Header, reads_all: bool) -> Generator[pa.RecordBatch]:
        with contextlib.closing(self._link.frames(self._node, request, reads_all)) as frames:
            yield from (decode(body) for header, body in frames if header["is"] != "done")

    def _collect(self, request: Header) -> pa.Table:
        import pyarrow as pa

        batches: list[pa.RecordBatch] = []
        with contextlib.closing(self._link.frames(self._node, request, reads_all=True)) as frames:
            for header, body in frames:
                # The rows begin again when a column turns out to be wider.
                if header["is"] == "begin":
                    batches.clear()
                if header["is"] != "done":
                    batches.append(decode(body))
        return pa.Table.from_batches(batches[1:], batches[0].schema)
