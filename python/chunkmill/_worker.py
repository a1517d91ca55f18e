"""A process that calls functions for the engine, which it reaches on the socket that is its standard input."""

from __future__ import annotations

import functools
import importlib
import os
import pickle
import socket
import sys
import sysconfig
import time
from collections.abc import Iterable
from typing import TYPE_CHECKING

from ._wire import Line, decode, encode

if TYPE_CHECKING:
    from ._stages import Piece, Stage

# There is a worker for each core already.
_ONE_THREAD = {"OMP_NUM_THREADS": "1", "POLARS_MAX_THREADS": "1"}
_INSTALLED = (*{sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib")}, os.path.dirname(__file__))


def _forget_edited_modules(since: float) -> None:
    """A worker outlives a query, and must not run yesterday's version of the user's own modules."""
    paths = {name: getattr(module, "__dict__", {}).get("__file__") or "" for name, module in list(sys.modules.items())}
    own = {name: path for name, path in paths.items() if path.endswith(".py") and not path.startswith(_INSTALLED)}
    if any(not os.path.exists(path) or os.stat(path).st_ctime >= since for path in own.values()):
        for name in own:
            del sys.modules[name]
    importlib.invalidate_caches()


class Worker:
    def __init__(self, line: Line) -> None:
        self.line = line
        self.code = b""
        # Each with its `on_error`. They are loaded in the first call, so that an exception has someone to go to.
        self.stages: list[tuple[Stage, str]] | None = None
        self.loaded_at = time.time()

    def serve(self) -> None:
        while True:
            header, body = self.line.receive()
            if header["do"] == "load":
                self.code, self.stages = body, None
            else:
                self.call(body)

    def load(self) -> list[tuple[Stage, str]]:
        version, path, folder, environment, code = pickle.loads(self.code)
        if version != sys.version_info[:2]:
            raise RuntimeError(f"the function is of Python {version[0]}.{version[1]}, and the worker has {sys.version}")
        if environment is None:
            sys.path += [entry for entry in path if entry not in sys.path]
        else:
            sys.path[:] = path
            os.environ.clear()
            os.environ.update(_ONE_THREAD | environment)
        if os.path.isdir(folder):
            os.chdir(folder)
        # A file's times are coarser than the clock.
        since, self.loaded_at = self.loaded_at, time.time() - 0.02
        _forget_edited_modules(since)
        stages: list[tuple[Stage, str]] = [(pickle.loads(stage), on_error) for stage, on_error in code]
        for stage, _ in stages:
            stage.prepare()
        return stages

    def call(self, body: bytes) -> None:
        from ._raised import pack
        from ._stages import Fatal, Piece

        start = time.perf_counter()
        try:
            if self.stages is None:
                self.stages = self.load()
                start = time.perf_counter()
            batch = decode(body)
            pieces: Iterable[Piece] = [Piece(batch, range(batch.num_rows), {})]
            for position, (stage, on_error) in enumerate(self.stages):
                pieces = stage.run(pieces, functools.partial(self.report, position, on_error))
            for piece in pieces:
                for results in piece.batches():
                    self.line.send({"is": "rows"}, encode(results))
        except Fatal as fatal:
            self.line.send({"is": "failed", "row": fatal.args[0], "is_fatal": True}, fatal.args[1])
        except Exception as exception:  # noqa: BLE001 - It goes to the program.
            self.line.send({"is": "failed", "row": None, "is_fatal": True}, pack(exception))
        sys.stdout.flush()
        self.line.send({"is": "done", "seconds": time.perf_counter() - start})

    def report(self, stage: int, on_error: str, exception: BaseException, origin: int | None, row: object) -> None:
        from ._raised import pack
        from ._stages import Fatal

        if on_error == "raise":
            raise Fatal(origin, pack(exception))
        if on_error == "collect":
            self.line.send({"is": "failed", "row": origin, "is_fatal": False}, pack(exception, stage, row))


def main() -> None:
    # Before pyarrow and NumPy are imported, which start their threads.
    os.environ.update(_ONE_THREAD | dict(os.environ))
    line = Line(socket.socket(fileno=os.dup(0)))
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    try:
        Worker(line).serve()
    except (EOFError, ConnectionError):
        os._exit(0)


if __name__ == "__main__":
    main()
