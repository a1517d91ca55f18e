#!/usr/bin/env python3
"""Measures `chunkmill each` against a loopback server, and against xargs and GNU parallel.

Usage: bench/each.py BINARY [pace] [commands] [million] [kills]
       bench/each.py BINARY --against EARLIER_BINARY

Needs only Python's standard library. Exits 1 if a target is missed.
"""

import asyncio
import bisect
import json
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Iterator
from pathlib import Path
from typing import cast

from figures import Figure, cost_of, report

RUNS = 5


class Server:
    """Answers GET /N with {"id": N} after a delay, and counts what it sees."""

    def __init__(self, rows: int, delay: float = 0.0, timed: bool = False) -> None:
        self.delay = delay
        self.timed = timed
        self.calls = bytearray(rows)
        self.total = self.open = self.most_open = 0
        self.arrivals: list[float] = []
        self.loop = asyncio.new_event_loop()
        listening = self.loop.create_server(lambda: Connection(self), "127.0.0.1", 0, backlog=1024)
        port = self.loop.run_until_complete(listening).sockets[0].getsockname()[1]
        self.url = f"http://127.0.0.1:{port}/{{id}}"
        threading.Thread(target=self.loop.run_forever, daemon=True).start()

    def most_in_a_second(self) -> int:
        return max(bisect.bisect(self.arrivals, at + 1.0) - index for index, at in enumerate(self.arrivals))


class Connection(asyncio.Protocol):
    def __init__(self, server: Server) -> None:
        self.server = server
        self.head = b""

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self.transport = cast(asyncio.Transport, transport)

    def data_received(self, data: bytes) -> None:
        self.head += data
        if not self.head.endswith(b"\r\n\r\n"):
            return
        row = int(self.head[len(b"GET /") : self.head.index(b" HTTP")])
        self.head = b""
        server = self.server
        server.calls[row] += 1
        server.total += 1
        server.open += 1
        server.most_open = max(server.most_open, server.open)
        if server.timed:
            server.arrivals.append(time.monotonic())
        if server.delay:
            server.loop.call_later(server.delay, self.answer, row)
        else:
            self.answer(row)

    def answer(self, row: int) -> None:
        self.server.open -= 1
        body = b'{"id": %d}' % row
        self.transport.write(b"HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n%s" % (len(body), body))


def write_ids(rows: int) -> None:
    with open("ids.csv", "w") as file:
        file.write("id\n")
        file.writelines(f"{row}\n" for row in range(rows))
    for old in Path().glob("calls.db*"):
        old.unlink()


def each(binary: str, server: Server, *flags: str) -> list[str]:
    return [binary, "each", "ids.csv", "--url", server.url, "--journal", "calls.db", "-o", "out.jsonl", *flags]


def every_row_once(rows: int) -> bool:
    seen = bytearray(rows)
    with open("out.jsonl") as file:
        for row in map(json.loads, file):
            seen[row["id"]] += 1 if row["ok"] and json.loads(row["output"]) == {"id": row["id"]} else 2
    return seen.count(1) == rows


def pace(binary: str) -> Iterator[Figure]:
    times, most_open = [], 0
    for _ in range(RUNS):
        write_ids(2000)
        server = Server(2000, delay=0.05)
        times.append(cost_of(each(binary, server, "--jobs", "100")).seconds)
        most_open = max(most_open, server.most_open)
    seconds = statistics.median(times)
    yield Figure("2,000 calls of 50 ms, --jobs 100", f"{seconds:.3f} s", "1.15 s", seconds <= 1.15)
    yield Figure("most requests open at the server", str(most_open), "100", most_open == 100)
    for rate in 100, 1000:
        write_ids(5 * rate)
        server = Server(5 * rate, delay=0.01, timed=True)
        seconds, _ = cost_of(each(binary, server, "--jobs", "100", "--rate", f"{rate}/s"))
        most = server.most_in_a_second()
        measured = f"{most} ({5 * rate / seconds:.0f} on average)"
        yield Figure(f"most requests in any second, --rate {rate}/s", measured, str(rate), most <= rate)


def commands(binary: str) -> Iterator[Figure]:
    write_ids(2000)
    Path("ids.txt").write_text("".join(f"{row}\n" for row in range(2000)))
    contenders = {
        "chunkmill": [binary, "each", "ids.csv", "--jobs", "8", "--", "true", "{id}"],
        "xargs": ["sh", "-c", "exec xargs -P8 -n1 true < ids.txt"],
        "parallel": ["parallel", "-j8", "true", "::::", "ids.txt"],
    }
    times: dict[str, list[float]] = {name: [] for name, command in contenders.items() if shutil.which(command[0])}
    for _ in range(RUNS):
        for name, taken in times.items():
            taken.append(cost_of(contenders[name]).seconds)
    ours = statistics.median(times["chunkmill"])
    for name, lead in ("xargs", 1), ("parallel", 4):
        theirs = statistics.median(times.get(name, [0.0]))
        measured = f"{ours:.2f} s against {theirs:.2f} s: {theirs / ours:.2f}x" if theirs else "not installed"
        yield Figure(f"2,000 runs of true, against {name}", measured, f"{lead}x", theirs >= lead * ours)


def million(binary: str) -> Iterator[Figure]:
    rows = 1_000_000
    write_ids(rows)
    server = Server(rows)
    for name in "a million calls", "the same again, all from the journal":
        seconds, peak = cost_of(each(binary, server, "--jobs", "100"))
        right = server.calls.count(1) == rows and every_row_once(rows)
        yield Figure(name, f"{peak:.0f} MB, {seconds:.1f} s", "150 MB", peak < 150 and right)


def kills(binary: str) -> Iterator[Figure]:
    rows, jobs = 100_000, 100
    write_ids(rows)
    server = Server(rows, delay=0.001)
    command = each(binary, server, "--jobs", str(jobs))
    for quarter in 1, 2, 3:
        with subprocess.Popen(command) as child:
            while server.total < quarter * rows // 4 and child.poll() is None:
                time.sleep(0.005)
            child.kill()
    cost_of(command)
    once, repeated = every_row_once(rows), server.total - rows
    yield Figure("100,000 rows, killed three times: each once in the output", str(once), "True", once)
    yield Figure("calls repeated by the three kills", str(repeated), str(3 * jobs), 0 <= repeated <= 3 * jobs)


def against(binaries: list[str]) -> Iterator[Figure]:
    """The least of several runs, taken in turn, since noise only ever adds. It moves them by about 5%."""
    rows = 50_000
    requests: list[list[float]] = [[], []]
    resumes: list[list[float]] = [[], []]
    programs: list[list[float]] = [[], []]
    for _ in range(RUNS):
        for index, binary in enumerate(binaries):
            write_ids(rows)
            command = each(binary, Server(rows), "--jobs", "100")
            requests[index].append(cost_of(command).seconds)
            resumes[index].append(cost_of(command).seconds)
            write_ids(2000)
            programs[index].append(cost_of([binary, "each", "ids.csv", "--", "true", "{id}"]).seconds)
    for name, times in ("50,000 requests", requests), ("the same, from the journal", resumes), ("2,000 runs of true", programs):
        now, earlier = map(min, times)
        yield Figure(name, f"{now:.3f} s against {earlier:.3f} s: {now / earlier:.2f}x", "1.05x", now <= 1.05 * earlier)


def main() -> None:
    if len(sys.argv) < 2:
        sys.exit(__doc__)
    binary = os.path.abspath(sys.argv[1])
    earlier = [os.path.abspath(path) for path in sys.argv[3:4] if sys.argv[2] == "--against"]
    os.environ["NO_PROXY"] = "127.0.0.1"
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        if earlier:
            report({"against": against}, [], [binary, *earlier])
        report({part.__name__: part for part in (pace, commands, million, kills)}, sys.argv[2:], binary)


if __name__ == "__main__":
    main()
