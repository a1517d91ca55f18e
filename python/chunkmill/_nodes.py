"""What a table is made of: a tree of queries, functions and rows of the program's own."""

from __future__ import annotations

import itertools
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

from .errors import RowFailure, UsageError

if TYPE_CHECKING:
    import pyarrow as pa

T = TypeVar("T")

# Items are taken from an iterable for this long at a time, and at most so many.
_PULL_SECONDS = 0.02
_PULL_ITEMS = 4096


class Node:
    def inputs(self) -> Sequence[Node]:
        return ()

    def walk(self) -> list[Node]:
        """This node and all below it, each once and after its inputs."""
        ordered: dict[Node, None] = {}
        stack: list[Node] = [self]
        while stack:
            if waiting := [node for node in stack[-1].inputs() if node not in ordered]:
                stack += reversed(waiting)
            else:
                ordered[stack.pop()] = None
        return list(ordered)


class Read(Node):
    """Files, by a call of a table function."""

    def __init__(self, call: str, is_pipe: bool) -> None:
        self.call, self.is_pipe = call, is_pipe


class Files(Node):
    """The paths of files."""

    def __init__(self, pattern: str) -> None:
        self.pattern = pattern


class Step(NamedTuple):
    """A pickled stage, and what the program needs to know of it."""

    name: str
    code: bytes
    on_error: str
    # The columns that it looks at, if not all, and whether the user has named them.
    columns: Sequence[str] | None
    is_named: bool
    # Whether its input's other columns pass through it.
    keeps_rows: bool
    failures: list[RowFailure]


class SqlFunction(NamedTuple):
    step: Step
    signature: bytes


class Sql(Node):
    def __init__(
        self,
        text: str,
        tables: Mapping[str, Node],
        *,
        prelude: str = "",
        functions: Sequence[SqlFunction] = (),
        is_limit: bool = False,
    ) -> None:
        self.text, self.tables, self.prelude, self.functions, self.is_limit = text, tables, prelude, functions, is_limit

    def inputs(self) -> Sequence[Node]:
        return list(self.tables.values())


class Pace(NamedTuple):
    """How the engine deals rows to the workers."""

    portion: str | dict[str, int]
    workers: int | None
    is_unordered: bool


class Call(Node):
    def __init__(self, below: Node, steps: Sequence[Step], pace: Pace) -> None:
        self.below, self.steps, self.pace = below, steps, pace

    def inputs(self) -> Sequence[Node]:
        return (self.below,)

    def needed(self) -> list[str] | None:
        """The columns of its input that matter, if not all."""
        names: list[str] = []
        for step in self.steps:
            if step.columns is None:
                return None
            names += step.columns
            if not step.keeps_rows:
                return list(dict.fromkeys(names))
        return None


class Given(Node):
    """Rows that the program hands over when the engine asks."""

    def __init__(self, start: Callable[[], Iterator[bytes | memoryview]], is_one_shot: bool) -> None:
        self._start, self.is_one_shot, self._is_spent = start, is_one_shot, False

    @staticmethod
    def of_batches(start: Callable[[], Iterable[pa.RecordBatch]], is_one_shot: bool) -> Given:
        from ._wire import encode

        return Given(lambda: map(encode, start()), is_one_shot)

    def start(self) -> Iterator[bytes | memoryview]:
        if self._is_spent:
            raise UsageError("the table is made of an iterator, which has been read; make it of a list, or save it")
        self._is_spent = self.is_one_shot
        return self._start()


def portions(items: Iterable[T], most: int = _PULL_ITEMS) -> Iterator[list[T]]:
    """Few at first, and few if they come slowly."""
    rest, size = iter(items), 1
    while True:
        portion, deadline = list[Any](), time.monotonic() + _PULL_SECONDS
        for item in itertools.islice(rest, size):
            # A generator may change its dict and yield it again.
            portion.append(dict(item) if isinstance(item, dict) and type(item) is dict else item)
            if time.monotonic() > deadline:
                break
        if not portion:
            return
        yield portion
        size = min(2 * size, most)
