"""The binary, running as a session's engine."""

from __future__ import annotations

import os
import shutil
import socket
import subprocess
import sys
import tempfile
import weakref

from ._version import __version__
from ._wire import Line
from .errors import Error, UsageError, WorkerError, _of_kind

_USAGE = 2


def _binary() -> str:
    if named := os.environ.get("CHUNKMILL_BINARY"):
        return named
    from importlib.metadata import files

    for file in files("chunkmill") or []:
        if file.name == "chunkmill":
            return str(file.locate())
    raise Error("the package was installed without its binary; set CHUNKMILL_BINARY to one")


def _stop(owner: int, lifeline: Line, process: subprocess.Popen[bytes]) -> None:
    if os.getpid() == owner:
        # Closing alone would not reach the engine while a fork has the socket too.
        lifeline.socket.shutdown(socket.SHUT_WR)
        process.wait()
    lifeline.close()


class Engine:
    """It ends when this is dropped, or when its first connection closes in any other way."""

    def __init__(self, flags: list[str]) -> None:
        command = [_binary(), "python-session", "--python", sys.executable, "--package", __version__, *flags]
        # Only this user can enter the folder, and so reach the socket. The engine removes both.
        self._address = os.path.join(tempfile.mkdtemp(prefix="chunkmill-"), "socket")
        self._owner = os.getpid()
        with socket.socket(socket.AF_UNIX) as listener:
            listener.bind(self._address)
            listener.listen(socket.SOMAXCONN)
            lifeline = self.connect()
            # In a session of its own, it is spared Ctrl-C.
            self._process = subprocess.Popen(command, stdin=listener.fileno(), start_new_session=True)
        self.stop = weakref.finalize(self, _stop, self._owner, lifeline, self._process)
        try:
            header, _ = lifeline.receive()
        except (EOFError, ConnectionError):
            shutil.rmtree(os.path.dirname(self._address), ignore_errors=True)
            death = self.death()
            # The binary has printed what is wrong with them.
            raise UsageError(f"the settings are refused: {flags}") if self._process.returncode == _USAGE else death from None
        if header["is"] == "failed":
            raise _of_kind(header["kind"], header["message"])

    def is_usable(self) -> bool:
        """A fork needs an engine of its own."""
        return os.getpid() == self._owner and self._process.poll() is None

    def connect(self) -> Line:
        connection = socket.socket(socket.AF_UNIX)
        connection.connect(self._address)
        return Line(connection)

    def death(self) -> Error:
        """The error for a connection that has broken."""
        try:
            status = self._process.wait(1)
        except subprocess.TimeoutExpired:
            return WorkerError("the engine has dropped the request")
        return WorkerError(f"the engine has ended with {f'signal {-status}' if status < 0 else f'status {status}'}")
