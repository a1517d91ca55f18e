"""A kernel for `chunkmill run` in Python: the RMS and the peak of each channel.

[[task]]
name = "level"
kernel = "command"
params = { command = ["python3", "command_kernel.py"], gain = 2.0 }
"""

import json
import sys
import traceback
from io import BufferedReader, IOBase

import numpy as np
import pyarrow as pa


def calculate(chunk: pa.Table) -> pa.Table:
    """The chunk has a column per channel. Its metadata has task, chunk, start_time, sample_rate and params."""
    params = json.loads(chunk.schema.metadata[b"params"])
    samples = params.get("gain", 1.0) * np.array([column.to_numpy() for column in chunk.columns])
    return pa.table({"rms": np.sqrt((samples**2).mean(axis=1)), "peak": np.abs(samples).max(axis=1)})


def main() -> None:
    requests, replies = sys.stdin.buffer, sys.stdout.buffer
    assert isinstance(requests, BufferedReader) and isinstance(replies, IOBase)
    sys.stdout = sys.stderr  # A stray print must not land among the replies.
    while requests.peek(1):
        chunk = pa.ipc.open_stream(requests).read_all()
        try:
            reply = calculate(chunk)
        except Exception:  # noqa: BLE001 - Any error fails this chunk alone.
            reply = pa.table({}, metadata={"error": traceback.format_exc()})
        with pa.ipc.new_stream(replies, reply.schema) as writer:
            writer.write_table(reply)
        replies.flush()


if __name__ == "__main__":
    main()
