"""An exception on its way from a worker to the program."""

from __future__ import annotations

import contextlib
import os
import pickle
import traceback
from typing import Any, NamedTuple

import cloudpickle

from .errors import WorkerError


class WorkerTraceback(Exception):
    """Where in the worker the exception was raised."""


class Raised(NamedTuple):
    exception: BaseException
    # The position in its chain of the function that raised it, and what that was given.
    stage: int
    row: Any


def _rebuilt(kind: type[BaseException], args: tuple[Any, ...], attributes: dict[str, Any]) -> BaseException:
    exception = kind.__new__(kind)
    exception.args = args
    vars(exception).update(attributes)
    return exception


class _WithoutInit:
    """Pickles an exception whose `__init__` does not take its own `args`, or that holds a connection."""

    def __init__(self, exception: BaseException) -> None:
        self.exception = exception

    def __reduce__(self) -> tuple[Any, ...]:
        own = self.exception
        args = tuple(each if _pickled(each) else str(each) for each in own.args)
        return _rebuilt, (type(own), args, {name: each for name, each in vars(own).items() if _pickled(each)})


def _pickled(value: object, text: str | None = None) -> bytes | None:
    """`None` unless it comes back, and reads as `text`."""
    with contextlib.suppress(Exception):
        data: bytes = cloudpickle.dumps(value)
        back = pickle.loads(data)
        return data if text is None or str(back) == text else None
    return None


def pack(exception: BaseException, stage: int = 0, row: object = None) -> bytes:
    said = "".join(traceback.format_exception_only(exception))
    data = _pickled(exception, str(exception)) or _pickled(_WithoutInit(exception)) or pickle.dumps(WorkerError(said))
    frames = traceback.extract_tb(exception.__traceback__)
    own = [(it.filename, it.lineno, it.name, it.line or None) for it in frames if os.path.dirname(it.filename) != _FOLDER]
    before = exception.__cause__ or (None if exception.__suppress_context__ else exception.__context__)
    earlier = "".join(traceback.format_exception(before)) + "\nThat led to:\n\n" if before else ""
    return pickle.dumps((data, earlier, own, said, stage, _pickled(row)))


def unpack(body: bytes, place: str) -> Raised:
    data, earlier, frames, said, stage, row = pickle.loads(body)
    exception = pickle.loads(data)
    # Only this process has the lines of a notebook's cells.
    lines = "".join(traceback.StackSummary.from_list(frames).format())
    exception.__cause__ = WorkerTraceback(f"\n{earlier}Traceback (most recent call last):\n{lines}{said}")
    exception.add_note(place)
    return Raised(exception, stage, row and pickle.loads(row))


_FOLDER = os.path.dirname(__file__)
