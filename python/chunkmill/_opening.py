"""A tree of nodes as the engine is told of it."""

from __future__ import annotations

import os
import pickle
import sys
from collections.abc import Callable, Sequence

from ._literals import quoted
from ._nodes import Call, Files, Given, Node, Read, Sql, Step
from ._wire import Header


def _sql(text: str) -> Header:
    return {"kind": "sql", "text": text, "prelude": "", "tables": [], "functions": []}


class Opening:
    """`columns_of` looks at files. It is `None` on a cluster, which deals out whole files and has its own environment."""

    def __init__(self, top: Node, reads_all: bool, columns_of: Callable[[Read], list[str]] | None) -> None:
        self.described: list[Header] = []
        self.attachments: list[bytes] = []
        # The node at each position.
        self.nodes: list[Node] = []
        self._columns_of, self._positions = columns_of, dict[Node, int]()
        nodes, whole = top.walk(), {top} if reads_all else set[Node]()
        for node in reversed(nodes):
            if node in whole and not (isinstance(node, Sql) and node.is_limit):
                whole.update(node.inputs())
        for node in nodes:
            self._positions[node] = self._add(node, self._describe(node, node in whole))

    def _add(self, node: Node, description: Header) -> int:
        self.nodes.append(node)
        self.described.append(description)
        return len(self.nodes) - 1

    def _attach(self, data: bytes) -> int:
        self.attachments.append(data)
        return len(self.attachments) - 1

    def _code(self, steps: Sequence[Step]) -> int:
        environment = dict(os.environ) if self._columns_of else None
        stages = [(step.code, step.on_error) for step in steps]
        return self._attach(pickle.dumps((sys.version_info[:2], sys.path, os.getcwd(), environment, stages)))

    def _input(self, call: Call) -> int:
        """Files are parsed only for the columns that matter."""
        below, needed = call.below, call.needed()
        if needed is not None and self._columns_of and isinstance(below, Read):
            # A column that the user has named must be there. For any other, the function may expect a KeyError.
            is_named = bool(needed) and all(step.is_named for step in call.steps)
            known = needed if is_named else [] if below.is_pipe else self._columns_of(below)
            if known and set(needed) <= set(known):
                names = ", ".join(f"{quoted(name)} AS {quoted(name)}" for name in needed or known[:1])
                return self._add(below, _sql(f"SELECT {names} FROM {below.call}"))
        return self._positions[below]

    def _describe(self, node: Node, reads_all: bool) -> Header:
        match node:
            case Read():
                return _sql(f"FROM {node.call}")
            case Sql():
                functions = [
                    {"function": {"name": step.name}, "code": self._code([step]), "signature": self._attach(signature)}
                    for step, signature in node.functions
                ]
                tables = [(name, self._positions[table]) for name, table in node.tables.items()]
                return _sql(node.text) | {"prelude": node.prelude, "tables": tables, "functions": functions}
            case Call():
                function = {"name": " or ".join(dict.fromkeys(step.name for step in node.steps)), **node.pace._asdict()}
                code = self._code(node.steps)
                return {"kind": "call", "input": self._input(node), "function": function, "code": code, "reads_all": reads_all}
            case Files():
                return {"kind": "files", "pattern": node.pattern}
        assert isinstance(node, Given)
        return {"kind": "given"}
