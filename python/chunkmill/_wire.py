"""The messages between the package, the engine and the workers: two lengths, a header in JSON, and a body."""

from __future__ import annotations

import json
import struct
import threading
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from socket import socket

    import pyarrow as pa

Header = dict[str, Any]
Frame = tuple[Header, bytes]

_LENGTHS = struct.Struct("<QQ")


class Line:
    """A socket that one thread reads, and any may write."""

    def __init__(self, connected: socket) -> None:
        self.socket = connected
        self._reader = connected.makefile("rb")
        self._writing = threading.Lock()

    def send(self, header: Header, body: bytes | memoryview = b"") -> None:
        text = json.dumps(header).encode()
        with self._writing:
            self.socket.sendall(_LENGTHS.pack(len(text), len(body)) + text)
            if body:
                self.socket.sendall(body)

    def receive(self) -> Frame:
        header, body = _LENGTHS.unpack(self._read(_LENGTHS.size))
        return json.loads(self._read(header)), self._read(body)

    def close(self) -> None:
        self._reader.close()
        self.socket.close()

    def _read(self, length: int) -> bytes:
        data = self._reader.read(length)
        if len(data) < length:
            raise EOFError
        return data


def encode(batch: pa.RecordBatch) -> memoryview:
    import pyarrow as pa

    sink = pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, batch.schema) as writer:
        writer.write_batch(batch)
    return memoryview(sink.getvalue())


def decode(body: bytes) -> pa.RecordBatch:
    import pyarrow as pa

    return pa.ipc.open_stream(body).read_next_batch()
