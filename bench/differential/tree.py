"""Queries as trees, so that they can be made smaller part by part."""

from collections.abc import Iterator
from dataclasses import dataclass

from tables import SQL_TYPES

# A part that may be left out, and one that is there only when the query is asked for one more column.
OPTIONAL, EXTRA = "optional", "extra"


@dataclass(frozen=True)
class Node:
    """A piece of SQL. Any other of its kind can take its place, and the answer is still one that SQL fixes."""

    kind: str
    parts: tuple["str | Node", ...]

    def sql(self, wider: bool = False) -> str:
        if self.kind == EXTRA and not wider:
            return ""
        return "".join(part if isinstance(part, str) else part.sql(wider) for part in self.parts)

    def descendants(self) -> Iterator["Node"]:
        for part in self.parts:
            if isinstance(part, Node):
                yield part
                yield from part.descendants()

    def simpler(self) -> Iterator["Node"]:
        """The trees that differ from this one in one place, those with the largest changes first."""
        if self.kind == OPTIONAL:
            yield node(OPTIONAL)
        elif self.kind:
            yield from (inner for inner in self.descendants() if inner.kind == self.kind)
            if self.kind in SQL_TYPES:
                yield node(self.kind, "true" if self.kind == "boolean" else f"NULL::{SQL_TYPES[self.kind]}")
        for place, part in enumerate(self.parts):
            if isinstance(part, Node):
                yield from (Node(self.kind, (*self.parts[:place], new, *self.parts[place + 1 :])) for new in part.simpler())


def node(kind: str, *parts: str | Node) -> Node:
    return Node(kind, parts)


def optional(*parts: str | Node) -> Node:
    return Node(OPTIONAL, parts)


def joined(parts: list[Node], separator: str = ", ") -> Node:
    return Node("", tuple(piece for part in parts for piece in (separator, part))[1:])
