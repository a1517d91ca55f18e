"""A Python function on NumPy arrays as a `command` kernel or step of `chunkmill run`."""

from __future__ import annotations

import json
import os
import traceback
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa


@dataclass(frozen=True)
class Chunk:
    # As [channel, sample], or with `input = "spectra"` complex and as [channel, segment, frequency].
    data: np.ndarray[Any, Any]
    channels: list[str]
    number: int
    start_time: float
    sample_rate: float
    # Only with spectra.
    frequencies: np.ndarray[Any, Any] | None
    params: dict[str, Any]
    source: Any


def _chunk(table: pa.Table) -> Chunk:
    facts = {key.decode(): value.decode() for key, value in table.schema.metadata.items()}
    data, frequencies = np.array([column.to_numpy() for column in table.columns]), None
    if "segments" in facts:
        data = data.view(complex).reshape(len(data), int(facts["segments"]), -1)
        frequencies = np.array(json.loads(facts["frequencies"]))
    start, rate = float(facts["start_time"]), float(facts["sample_rate"])
    params, source = json.loads(facts["params"]), json.loads(facts.get("source", "null"))
    return Chunk(data, table.column_names, int(facts["chunk"]), start, rate, frequencies, params, source)


def _reply(result: Any) -> pa.Table:
    if isinstance(result, Mapping):
        return pa.table({name: np.atleast_1d(values) for name, values in result.items()})
    array = np.atleast_1d(result)
    return pa.table({"value": array.ravel()}, metadata={"shape": json.dumps(array.shape)})


def serve(function: Callable[[Chunk], Any]) -> None:
    """Calls the function on each chunk until the run ends. It returns an array, or a dict of columns."""
    # What the function or its libraries print must not land among the replies.
    with os.fdopen(os.dup(1), "wb") as replies, open(0, "rb", closefd=False) as requests:
        os.dup2(2, 1)
        while requests.peek(1):
            table = pa.ipc.open_stream(requests).read_all()
            try:
                reply = _reply(function(_chunk(table)))
            except Exception:  # noqa: BLE001 - Any error fails this chunk alone.
                reply = pa.table({}, metadata={"error": traceback.format_exc()})
            with pa.ipc.new_stream(replies, reply.schema) as writer:
                writer.write_table(reply)
            replies.flush()
