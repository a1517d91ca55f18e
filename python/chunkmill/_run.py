"""One request to the engine, from its opening to its end."""

from __future__ import annotations

import contextlib
import os
import socket
import sys
import time
import warnings
from collections.abc import Callable, Iterator
from typing import Self

from ._engine import Engine
from ._nodes import Call, Given
from ._notebook import ProgressBar
from ._opening import Opening
from ._wire import Frame, Header
from .errors import Note, RowFailure, _of_kind

# How long a cancelled request is waited for.
_STOP_SECONDS = 2.0


def _note(message: str) -> None:
    """Warns at the first line that is the user's."""
    frame, level = sys._getframe(), 1
    while frame.f_back and frame.f_globals.get("__package__") == __package__:
        frame, level = frame.f_back, level + 1
    warnings.warn(message, Note, stacklevel=level)


class Run:
    """Leaving it cancels the request, if that has not ended, and waits for it."""

    def __init__(self, engine: Engine, opening: Opening, request: Header) -> None:
        self._engine, self._opening, self._request = engine, opening, request
        self._cursors: dict[int, Iterator[bytes | memoryview]] = {}
        self._bar, self._owner = ProgressBar(), os.getpid()

    def __enter__(self) -> Self:
        opening = self._opening
        for call in opening.nodes:
            for step in call.steps if isinstance(call, Call) else ():
                step.failures.clear()
        self.line = self._engine.connect()
        lengths = [len(attachment) for attachment in opening.attachments]
        header = {"folder": os.getcwd(), "attachments": lengths, "nodes": opening.described, "request": self._request}
        self.line.send(header, b"".join(opening.attachments))
        return self

    def __exit__(self, *_: object) -> None:
        with contextlib.closing(self.line), contextlib.suppress(OSError):
            self._bar.close()
            deadline = time.monotonic() + _STOP_SECONDS
            if os.getpid() == self._owner:
                self.line.socket.shutdown(socket.SHUT_WR)
                self.line.socket.settimeout(_STOP_SECONDS)
                while self.line.socket.recv(1 << 20) and time.monotonic() < deadline:
                    pass

    def answer(self, question: Header, body: bytes | memoryview, refusal: str | None = None) -> None:
        # If the engine has gone, reading says so.
        with contextlib.suppress(OSError):
            self.line.send({"to": question["question"], "refusal": refusal}, body)

    def frames(self, receive: Callable[[], Frame] | None = None) -> Iterator[Frame]:
        """Those that are for the caller, of which `done` is the last.

        The program's iterables are read here, so only on the caller's thread and while it waits for a result.
        """
        while True:
            try:
                header, body = (receive or self.line.receive)()
            except (EOFError, ConnectionError):
                raise self._engine.death() from None
            match header["is"]:
                case "progress":
                    self._bar.update(header["read"], header["total"])
                    for note in header["notes"]:
                        _note(note)
                case "pull":
                    self._give(header)
                case "passed":
                    self._collect(header, body)
                case "failed" if header["kind"] == "Raised":
                    from ._raised import unpack

                    raise unpack(body, header["message"]).exception
                case "failed":
                    raise _of_kind(header["kind"], header["message"])
                case kind:
                    yield header, body
                    if kind == "done":
                        return

    def _give(self, question: Header) -> None:
        node = self._opening.nodes[question["node"]]
        assert isinstance(node, Given)
        if question["cursor"] not in self._cursors:
            self._cursors[question["cursor"]] = node.start()
        body = next(self._cursors[question["cursor"]], None)
        self.answer(question, body or b"", "no more rows" if body is None else None)

    def _collect(self, header: Header, body: bytes) -> None:
        from ._raised import unpack

        call, place = self._opening.nodes[header["node"]], header["location"] or {}
        exception, stage, row = unpack(body, header["message"])
        assert isinstance(call, Call)
        call.steps[stage].failures.append(RowFailure(exception, row, place.get("file"), place.get("line")))
