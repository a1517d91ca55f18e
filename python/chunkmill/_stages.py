"""What a worker does with a chunk: a chain of stages, each around one function of the user's."""

from __future__ import annotations

import functools
import inspect
import itertools
import pickle
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import cloudpickle
import pyarrow as pa

from . import _dataframes
from ._values import Row, array_of, as_row, batches_of, objects, rows_of

# A generator's rows are handed on when they are this many, or have waited this long.
_PIECE_ROWS = 4096
_PIECE_SECONDS = 0.05


class Piece(NamedTuple):
    """Some rows, still in Arrow or as a function has returned them."""

    rows: pa.RecordBatch | list[Any]
    # For each, the row of the chunk that it comes from.
    origins: Sequence[int]
    declared: Mapping[str, pa.DataType]

    def batches(self) -> Iterable[pa.RecordBatch]:
        return batches_of(self.rows, self.declared) if isinstance(self.rows, list) else [self.rows]


# Is told of an exception, with the origin and the row. It raises `Fatal`, unless the work goes on.
Report = Callable[[BaseException, int | None, object], None]


class Fatal(BaseException):
    """Ends a chunk. Its arguments are the origin and the packed exception."""


def class_of(function: object) -> type | None:
    """The class, perhaps with arguments, whose instance is the function."""
    own = function.func if isinstance(function, functools.partial) else function
    return own if inspect.isclass(own) and any("__call__" in vars(base) for base in own.__mro__) else None


def pickles(values: Iterable[object]) -> pa.RecordBatch:
    return pa.record_batch({"pickle": pa.array([cloudpickle.dumps(value) for value in values], pa.large_binary())})


def unpickled(batch: pa.RecordBatch) -> Iterator[Any]:
    return map(pickle.loads, batch.column(0).to_pylist())


@dataclass
class Stage:
    function: Callable[..., Any]
    # The columns that it is given, if not all.
    columns: Sequence[str] | None = None
    declared: Mapping[str, pa.DataType] = field(default_factory=dict)

    def prepare(self) -> None:
        if class_of(self.function):
            self.function = self.function()

    def run(self, pieces: Iterable[Piece], report: Report) -> Iterator[Piece]:
        for piece in pieces:
            yield from self.run_on(piece, report)

    def run_on(self, piece: Piece, report: Report) -> Iterator[Piece]:
        raise NotImplementedError

    def selected(self, batch: pa.RecordBatch) -> pa.RecordBatch:
        if self.columns is None:
            return batch
        return batch.select([at for at, name in enumerate(batch.schema.names) if name in self.columns])

    def arguments(self, piece: Piece) -> Iterator[Any]:
        return map(as_row, piece.rows) if isinstance(piece.rows, list) else rows_of(self.selected(piece.rows))

    def results(self, piece: Piece, report: Report) -> Iterator[tuple[list[Any], range]]:
        """The results between failures, each with the positions of their rows."""
        function, rows, start = self.function, self.arguments(piece), 0
        while True:
            results: list[Any] = []
            add, row, failure = results.append, None, None
            try:
                for row in rows:
                    add(function(row))
            except Exception as exception:  # noqa: BLE001 - It goes to the program.
                failure = exception
            end = start + len(results)
            yield results, range(start, end)
            if failure is None:
                return
            report(failure, piece.origins[end], row)
            start = end + 1

    def gathered(self, piece: Piece, report: Report) -> Iterator[tuple[list[Any], list[int] | range]]:
        """The same in one part, which is given even if a failure then ends the chunk."""
        parts: list[tuple[list[Any], range]] = []
        fatal = None
        try:
            parts.extend(self.results(piece, report))
        except Fatal as ended:
            fatal = ended
        yield parts[0] if len(parts) == 1 else ([it for own, _ in parts for it in own], [at for _, own in parts for at in own])
        if fatal:
            raise fatal


def _picked(origins: Sequence[int], positions: list[int] | range) -> Sequence[int]:
    return origins[positions.start : positions.stop] if isinstance(positions, range) else [origins[at] for at in positions]


class Map(Stage):
    def run_on(self, piece: Piece, report: Report) -> Iterator[Piece]:
        for results, positions in self.gathered(piece, report):
            yield Piece(results, _picked(piece.origins, positions), self.declared)


class Filter(Stage):
    def run_on(self, piece: Piece, report: Report) -> Iterator[Piece]:
        for results, positions in self.gathered(piece, report):
            kept, rows = list(itertools.compress(positions, results)), piece.rows
            rows = [rows[at] for at in kept] if isinstance(rows, list) else rows.take(pa.array(kept, pa.int64()))
            yield Piece(rows, _picked(piece.origins, kept), piece.declared)


class FlatMap(Stage):
    def run_on(self, piece: Piece, report: Report) -> Iterator[Piece]:
        made, since = Piece([], [], self.declared), time.monotonic()
        results: list[Any] = []
        origins: list[int] = []
        for row, origin in zip(self.arguments(piece), piece.origins, strict=True):
            try:
                many = self.function(row)
                if isinstance(many, str | bytes | Mapping):
                    raise TypeError(f"the function must return or yield rows, and gave one {type(many).__name__}")
                for result in many:
                    # A generator may change its dict and yield it again.
                    results.append(result.copy() if type(result) is dict else result)
                    origins.append(origin)
                    if len(results) >= _PIECE_ROWS or time.monotonic() - since > _PIECE_SECONDS:
                        yield made._replace(rows=results, origins=origins)
                        results, origins, since = [], [], time.monotonic()
            except Exception as exception:  # noqa: BLE001 - It goes to the program.
                yield made._replace(rows=results, origins=origins)
                results, origins = [], []
                report(exception, origin, row)
        yield made._replace(rows=results, origins=origins)


class Load(FlatMap):
    """The function is given a file's path."""

    def arguments(self, piece: Piece) -> Iterator[Any]:
        return (row["path"] for row in super().arguments(piece))


class MapObjects(Stage):
    """Arguments and results are any objects, as pickles."""

    def arguments(self, piece: Piece) -> Iterator[Any]:
        return unpickled(piece.rows)

    def run_on(self, piece: Piece, report: Report) -> Iterator[Piece]:
        for results, positions in self.gathered(piece, report):
            yield Piece(pickles(results), positions, {})


@dataclass
class MapBatches(Stage):
    format: str = "arrow"

    def run_on(self, piece: Piece, report: Report) -> Iterator[Piece]:
        table = pa.table(self.selected(piece.rows))
        if table.num_rows == 0:
            return
        given = {"pandas": _dataframes.to_pandas, "numpy": _dataframes.to_numpy}.get(self.format, pa.table)(table)
        try:
            result = self.function(given)
            if not _dataframes.is_table(result):
                raise TypeError(f"the function must return a table or a dict of columns, and gave {type(result).__name__}")
            batches = list(_dataframes.batches_in(result))
        except Exception as exception:  # noqa: BLE001 - It goes to the program.
            report(exception, None, table)
            return
        for batch in batches:
            types = zip(batch.schema.names, batch.schema.types, strict=True)
            yield Piece(batch.cast(pa.schema([(name, self.declared.get(name, own)) for name, own in types])), [], {})


@dataclass
class Scalar(Stage):
    """A function in SQL. It is not called with a null, unless that parameter `takes_none`."""

    takes_none: Sequence[bool] = ()

    def prepare(self) -> None:
        super().prepare()
        own, strict = self.function, [at for at, takes in enumerate(self.takes_none) if not takes]

        def call(values: tuple[Any, ...]) -> Any:
            return None if None in values and any(values[at] is None for at in strict) else own(*values)

        self.function = call

    def arguments(self, piece: Piece) -> Iterator[Any]:
        assert not isinstance(piece.rows, list)
        columns = [objects(column) for column in piece.rows.columns]
        return zip(*columns, strict=True) if columns else itertools.repeat((), len(piece.origins))

    def run_on(self, piece: Piece, report: Report) -> Iterator[Piece]:
        [(name, declared)] = self.declared.items()
        for results, positions in self.gathered(piece, report):
            values = [as_row(it) if it is not None else it for it in results] if pa.types.is_struct(declared) else results
            array = array_of(name, values, declared)
            if pa.types.is_timestamp(declared) and (array.type.tz is None) != (declared.tz is None):
                raise TypeError(f"{name} gave {array.type}, but its hint says {declared}")
            yield Piece(pa.record_batch([array], [name]), positions, {})


@dataclass
class Reduce(Stage):
    """Gives one pickle for the chunk: a dict from each key to its state."""

    start: Callable[[], Any] = dict
    key: Callable[[Row], Any] | None = None

    def run(self, pieces: Iterable[Piece], report: Report) -> Iterator[Piece]:
        states: dict[Any, Any] = {}
        step, start, key_of = self.function, self.start, self.key
        for piece in pieces:
            for row, origin in zip(self.arguments(piece), piece.origins, strict=True):
                try:
                    key = key_of(row) if key_of else None
                    states[key] = step(states[key] if key in states else start(), row)
                except Exception as exception:  # noqa: BLE001 - It goes to the program.
                    report(exception, origin, row)
        yield Piece(pickles([states]), [], {})
