"""One call for each row. The engine sets the pace and keeps the journal, and the calls run in this process."""

from __future__ import annotations

import contextlib
import json
import threading
from collections.abc import Callable, Iterable, Iterator
from typing import TYPE_CHECKING, Any, Generic, TypeVar

from ._link import Link
from ._nodes import Given, portions
from ._wire import Frame, Header
from .errors import Error

if TYPE_CHECKING:
    from concurrent.futures import Future

    from ._run import Run

In = TypeVar("In")
Out = TypeVar("Out")


class Outcome(Generic[In, Out]):
    """What came of one row."""

    def __init__(self, row: In, result: Out, error: BaseException | None, attempts: int) -> None:
        self.row, self._result, self.error, self.attempts = row, result, error, attempts

    @property
    def result(self) -> Out:
        """Raises the last attempt's exception if the row has failed."""
        if self.error:
            raise self.error
        return self._result

    def __repr__(self) -> str:
        return f"Outcome({self.row!r}, {self.error or self._result!r})"


def _plain(value: object) -> str:
    """The text of what a table's rows hold beside JSON's own values."""
    import datetime as dt
    from decimal import Decimal
    from pathlib import PurePath
    from uuid import UUID

    if isinstance(value, dt.date | dt.time | dt.timedelta | Decimal | UUID | PurePath | bytes):
        return str(value)
    raise TypeError(f"a journal knows a row by its JSON, and {type(value).__name__} has none")


@contextlib.contextmanager
def _caller(function: Callable[[Any], Any], jobs: int) -> Iterator[Callable[[Any], Future[Any]]]:
    """A way to start a call. The calls of a plain function have threads, and what they give to await has one loop."""
    import asyncio
    import inspect
    from concurrent.futures import ThreadPoolExecutor

    loop, threads, stop = asyncio.new_event_loop(), ThreadPoolExecutor(jobs), asyncio.Event()

    async def call(row: Any) -> Any:
        is_async = inspect.iscoroutinefunction(function)
        result = function(row) if is_async else await loop.run_in_executor(threads, function, row)
        return await result if inspect.isawaitable(result) else result

    def serve() -> None:
        with asyncio.Runner(loop_factory=lambda: loop) as runner:
            runner.run(stop.wait())

    thread = threading.Thread(target=serve, daemon=True)
    thread.start()
    try:
        yield lambda row: asyncio.run_coroutine_threadsafe(call(row), loop)
    finally:
        loop.call_soon_threadsafe(stop.set)
        # A plain function cannot be stopped in the middle.
        threads.shutdown(wait=False, cancel_futures=True)
        thread.join(0.5)


class _Calls:
    """The rows that the engine has been given and has not finished."""

    def __init__(self, has_journal: bool) -> None:
        self._has_journal = has_journal
        self._rows: dict[int, tuple[Any, str]] = {}
        # By the JSON that the engine knows a row by, which equal rows share.
        self._waiting: dict[str, list[Any]] = {}
        self._results: dict[str, Any] = {}
        self._errors: dict[str, BaseException] = {}

    def lines(self, rows: Iterable[Any], jobs: int) -> Iterator[bytes]:
        for portion in portions(enumerate(row.copy() if type(row) is dict else row for row in rows), jobs):
            for position, row in portion:
                key = json.dumps(row if self._has_journal else position, sort_keys=True, default=_plain)
                self._rows[position] = row, key
                self._waiting.setdefault(key, []).append(row)
            yield "\n".join(self._rows[position][1] for position, _ in portion).encode()

    def call(self, run: Run, question: Header, key: str, start: Callable[[Any], Future[Any]]) -> None:
        def answer(call: Future[Any]) -> None:
            try:
                result = call.result()
                if not self._has_journal:
                    self._results[key], result = result, None
                run.answer(question, json.dumps(result).encode())
            except BaseException as exception:  # noqa: BLE001 - It is the row's outcome.
                self._errors[key] = exception
                run.answer(question, b"", f"{type(exception).__name__}: {exception}")

        start(self._waiting[key][-1]).add_done_callback(answer)

    def outcome(self, header: Header, body: bytes) -> Outcome[Any, Any]:
        row, key = self._rows.pop(header["position"])
        error, result = self._errors.get(key), self._results.pop(key, None)
        self._waiting[key].pop(0)
        if not self._waiting[key]:
            del self._waiting[key]
            self._errors.pop(key, None)
        if header["error"] is not None:
            return Outcome(row, None, error or Error(header["error"]), header["attempts"])
        return Outcome(row, json.loads(body) if self._has_journal else result, None, header["attempts"])


def outcomes(link: Link, rows: Iterable[Any], function: Callable[[Any], Any], request: Header) -> Iterator[Outcome[Any, Any]]:
    import queue

    calls, frames = _Calls(request["journal"] is not None), queue.SimpleQueue[Frame | Exception]()

    def listen(run: Run, start: Callable[[Any], Future[Any]]) -> None:
        """Calls start here, so that a slow reader of the outcomes does not bunch them against the rate."""
        try:
            while True:
                header, body = run.line.receive()
                if header["is"] == "call":
                    calls.call(run, header, body.decode(), start)
                else:
                    frames.put((header, body))
        except Exception as ended:  # noqa: BLE001 - The caller's thread raises it.
            frames.put(ended)

    def receive() -> Frame:
        frame = frames.get()
        if isinstance(frame, Exception):
            raise frame
        return frame

    node = Given(lambda: calls.lines(rows, request["jobs"]), is_one_shot=True)
    with _caller(function, request["jobs"]) as start, link.run(node, request, reads_all=True) as run:
        threading.Thread(target=listen, args=(run, start), daemon=True).start()
        yield from (calls.outcome(header, body) for header, body in run.frames(receive) if header["is"] == "outcome")
