"""A session's way to its engine."""

from __future__ import annotations

import os
import threading
from collections.abc import Generator
from typing import TYPE_CHECKING, Any

from ._nodes import Node, Read, Sql
from ._wire import Frame, Header, decode

if TYPE_CHECKING:
    from ._engine import Engine
    from ._run import Run

_starting = threading.Lock()


def _after_fork() -> None:
    global _starting
    _starting = threading.Lock()


os.register_at_fork(after_in_child=_after_fork)


class Link:
    """Starts the engine when it is first needed, and again if it has ended."""

    def __init__(self, **flags: object) -> None:
        self.configure(**flags)

    def configure(self, **flags: object) -> None:
        """Work that is under way keeps the engine that it has."""
        self._flags = {name: value for name, value in flags.items() if value is not None}
        self._engine: Engine | None = None

    def engine(self) -> Engine:
        from ._engine import Engine

        with _starting:
            if self._engine is None or not self._engine.is_usable():
                self._engine = Engine([f"--{name.replace('_', '-')}={value}" for name, value in self._flags.items()])
            return self._engine

    def close(self) -> None:
        engine, self._engine = self._engine, None
        if engine:
            engine.stop()

    def run(self, node: Node, request: Header, reads_all: bool) -> Run:
        from ._opening import Opening
        from ._run import Run

        return Run(self.engine(), Opening(node, reads_all, None if "cluster" in self._flags else self._columns), request)

    def frames(self, node: Node, request: Header, reads_all: bool) -> Generator[Frame]:
        with self.run(node, request, reads_all) as run:
            yield from run.frames()

    def result(self, node: Node, request: Header) -> Any:
        *_, (header, _) = self.frames(node, request, reads_all=True)
        return header["result"]

    def _columns(self, files: Read) -> list[str]:
        frames = self.frames(Sql(f"FROM {files.call} LIMIT 0", {}), {"do": "rows", "can_restart": True}, reads_all=False)
        return list(decode([body for header, body in frames if header["is"] == "begin"][-1]).schema.names)
