"""Where tables come from, and the limits that their work shares."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Awaitable, Callable, Iterable, Iterator, Mapping
from typing import TYPE_CHECKING, Any, Self, TypeVar

from ._each import Outcome, outcomes
from ._link import Link
from ._nodes import Call, Files, Given, Node, Sql, portions
from ._table import Class, OnError, Path, Table, count, pace
from .errors import UsageError

if TYPE_CHECKING:
    import pyarrow as pa

In = TypeVar("In")
Out = TypeVar("Out")

# `pmap` takes at most so many items from its input at a time.
_PMAP_ITEMS = 256


class Session:
    """One engine, whose queries and workers share its threads and its memory limit."""

    def __init__(
        self,
        *,
        threads: int | None = None,
        memory_limit: int | str | None = None,
        tmp_dir: Path | None = None,
        cluster: str | None = None,
    ) -> None:
        self._link = Link()
        self.configure(threads=threads, memory_limit=memory_limit, tmp_dir=tmp_dir, cluster=cluster)

    def configure(
        self,
        *,
        threads: int | None = None,
        memory_limit: int | str | None = None,
        tmp_dir: Path | None = None,
        cluster: str | None = None,
    ) -> None:
        """Replaces all the settings, for the work that starts from now on."""
        threads = None if threads is None else count("threads", threads)
        self._link.configure(threads=threads, memory_limit=memory_limit, tmp_dir=tmp_dir, cluster=cluster)

    def close(self) -> None:
        """Stops its work and its processes."""
        self._link.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def read(self, source: Any, *, format: str | None = None, **options: Any) -> Table:
        """A table of a path, a glob or a list of them, an iterable of rows, or anything with `__arrow_c_stream__`.

        The options are those of `read_csv` and its kin in SQL, such as `delim`, `types` and `nullstr`.
        """
        return Table(self._link, _node(source, format, options))

    def sql(
        self,
        query: str,
        /,
        *,
        params: Mapping[str, object] | None = None,
        functions: Mapping[str, Callable[..., Any]] | None = None,
        **tables: Any,
    ) -> Table:
        """A query's rows. It knows `tables` and `functions` by their names, and each of `params` as `$name`."""
        from ._literals import literal, quoted

        prelude = "".join(f"SET VARIABLE {quoted(name)} = {literal(value)};" for name, value in (params or {}).items())
        own = []
        if functions:
            from ._functions import in_sql

            own = [in_sql(name, function) for name, function in functions.items()]
        nodes = {name: _node(table, None, {}) for name, table in tables.items()}
        return Table(self._link, Sql(query, nodes, prelude=prelude, functions=own))

    def channel_load(
        self,
        pattern: Path,
        function: Callable[[str], Iterable[Any]] | Class,
        *,
        schema: pa.Schema | Mapping[str, Any] | None = None,
        on_error: OnError = "raise",
        ordered: bool = True,
        workers: int | None = None,
    ) -> Table:
        """The rows that a generator yields for each file, given its path."""
        from ._functions import row_step
        from ._stages import Load

        step = row_step(Load, function, None, schema, on_error)
        return Table(self._link, Call(Files(os.fspath(pattern)), [step], pace({"rows": 1}, workers, ordered)))

    def pmap(
        self, function: Callable[[In], Out], items: Iterable[In], *, ordered: bool = True, workers: int | None = None
    ) -> Iterator[Out]:
        """`map` in worker processes, for any objects. It reads only a little ahead of the results that are taken."""
        from ._functions import step
        from ._stages import MapObjects, pickles, unpickled

        given = Given.of_batches(lambda: map(pickles, portions(items, _PMAP_ITEMS)), is_one_shot=True)
        table = Table(self._link, Call(given, [step(MapObjects(function))], pace("timed", workers, ordered)))

        def results() -> Iterator[Out]:
            with contextlib.closing(table._batches({"do": "stream"}, reads_all=False)) as batches:
                for batch in batches:
                    yield from unpickled(batch)

        return results()

    def each(
        self,
        rows: Iterable[In],
        function: Callable[[In], Awaitable[Out]] | Callable[[In], Out],
        *,
        jobs: int = 8,
        rate: float | str | None = None,
        retries: int = 0,
        journal: Path | None = None,
        ordered: bool = True,
        name: str | None = None,
    ) -> Iterator[Outcome[In, Out]]:
        """Calls a plain or `async` function on each row as the outcomes are taken, `jobs` at a time.

        `rate` is calls a second, or such as "600/m". With a `journal`, a later run makes only the calls that have not
        succeeded. It knows the function by `name`, which is the function's own unless given.
        """
        name = name or getattr(function, "__name__", "<lambda>")
        if journal is not None and name == "<lambda>":
            raise UsageError("a journal must tell this function from another: pass name=, or use def")
        request = {
            "do": "each",
            "name": name,
            "jobs": count("jobs", jobs),
            "rate": rate if rate is None or isinstance(rate, str) else f"{rate}/s",
            "retries": count("retries", retries, least=0),
            "journal": journal and os.fspath(journal),
            "is_ordered": ordered,
        }
        return outcomes(self._link, rows, function, request)


def _node(source: Any, format: str | None, options: Mapping[str, Any]) -> Node:
    from ._sources import files, given

    paths = source if isinstance(source, list | tuple) else [source]
    if paths and all(isinstance(path, str | os.PathLike) for path in paths):
        return files(paths, format, options)
    if format or options:
        raise UsageError("only files are read with options")
    return source._node if isinstance(source, Table) else given(source)
