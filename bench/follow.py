#!/usr/bin/env python3
"""Measures `--state`, `--follow` and upserts.

Usage: bench/follow.py BINARY [catch-up] [latency] [idle] [upsert] [rounds]

Exits 1 if a target is missed. It needs Linux.
"""

import contextlib
import random
import re
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import IO, NamedTuple

from figures import Figure, cost_of, report

RUNS = 3
EVENTS = 40_000_000
KEYS = 20_000_000
ROUNDS = 10_000


class Bench(NamedTuple):
    binary: str
    scratch: Path

    def seconds(self, *args: str | Path) -> float:
        return cost_of([self.binary, *args]).seconds

    @contextlib.contextmanager
    def following(self, query: str, *flags: str | Path) -> Iterator[tuple[IO[str], int]]:
        command: list[str | Path] = [self.binary, "sql", query, "--follow", *flags]
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
            assert process.stdout
            try:
                yield process.stdout, process.pid
            finally:
                process.terminate()


def append(path: Path, text: str | bytes) -> None:
    with path.open("ab") as file:
        file.write(text.encode() if isinstance(text, str) else text)


def events(start: int, count: int) -> str:
    return f"""SELECT TIMESTAMP '2024-03-01' + to_milliseconds(range * 2) AS ts, [200, 200, 200, 404, 500][1 + (hash(range) % 5)::INT] AS status,
               '/items/' || hash(range) % 9973 AS path, hash(range) % 50000 AS bytes FROM range({start}, {start + count})"""


def catch_up(bench: Bench) -> Iterator[Figure]:
    logs, new = bench.scratch / "logs", bench.scratch / "new.jsonl"
    logs.mkdir()
    for day in range(10):
        bench.seconds("sql", events(day * EVENTS // 10, EVENTS // 10), "-o", logs / f"{day}.jsonl")
    query = (
        f"SELECT time_bucket(INTERVAL 1 MINUTE, ts) AS m, status, count(*), sum(bytes) FROM '{logs}' GROUP BY ALL ORDER BY ALL"
    )
    kept, fresh = bench.scratch / "kept.csv", bench.scratch / "fresh.csv"
    round_: list[str | Path] = ["sql", query, "--state", bench.scratch / "state", "-o", kept]
    first, later = bench.seconds(*round_), []
    for run in range(RUNS):
        bench.seconds("sql", events(EVENTS + run * EVENTS // 100, EVENTS // 100), "-o", new)
        append(logs / "9.jsonl", new.read_bytes())
        later.append(bench.seconds(*round_))
    full = statistics.median(bench.seconds("sql", query, "-o", fresh) for _ in range(RUNS))
    assert kept.read_text() == fresh.read_text()
    size, share = sum(file.stat().st_size for file in logs.iterdir()), statistics.median(later) / full
    yield Figure(f"the full query on {size / 1e9:.1f} GB, and the first round", f"{full:.2f} s, {first:.2f} s")
    yield Figure("catching up on 1%", f"{share * full:.3f} s, {share:.1%}", "under 5%", share < 0.05)


def latency(bench: Bench) -> Iterator[Figure]:
    log, waits = bench.scratch / "live.csv", []
    log.write_text("n\n1\n")
    with bench.following(f"SELECT count(*) FROM '{log}'") as (printed, _):
        assert [printed.readline(), printed.readline()][1] == "1\n"
        for count in range(2, 32):
            time.sleep(random.uniform(0, 0.3))
            start = time.perf_counter()
            append(log, "1\n")
            assert int(printed.readline()) == count
            waits.append(time.perf_counter() - start)
    yield Figure(
        "a new line shows: median, slowest", f"{statistics.median(waits):.2f} s, {max(waits):.2f} s", "1 s", max(waits) < 1
    )


def idle(bench: Bench) -> Iterator[Figure]:
    many = bench.scratch / "many"
    for number in range(100_000):
        (many / str(number // 1000)).mkdir(parents=True, exist_ok=True)
        (many / str(number // 1000) / f"{number}.csv").write_text(f"n\n{number}\n")
    time.sleep(3)
    round_: list[str | Path] = ["sql", f"SELECT sum(n) FROM '{many}'", "--state", bench.scratch / "many.state"]
    first, seconds = bench.seconds(*round_), statistics.median(bench.seconds(*round_) for _ in range(RUNS))
    yield Figure("100,000 files: the first round, an idle run", f"{first:.2f} s, {seconds:.2f} s", "under 1 s", seconds < 1)


def upsert(bench: Bench) -> Iterator[Figure]:
    def write(name: str, start: int, count: int) -> None:
        query = f"SELECT range AS id, '{name}' AS day, hash(range) % 9973 AS customer, hash(range, 1) % 10000 / 100 AS total"
        bench.seconds("sql", f"{query} FROM range({start}, {start + count})", "-o", nightly / f"{name}.csv")

    nightly, later = bench.scratch / "nightly", []
    nightly.mkdir()
    write("day0", 0, KEYS)
    load: list[str | Path] = ["load", nightly, "-o", bench.scratch / "orders", "--append", "--index", "id", "--agg", "last"]
    full = bench.seconds(*load)
    for run in range(1, RUNS + 1):
        write(f"day{run}", KEYS + (run - 2) * KEYS // 200, KEYS // 100)
        later.append(bench.seconds(*load))
    share = statistics.median(later) / full
    yield Figure(
        f"an upsert of 1% of {KEYS:,} keys", f"{share * full:.2f} s of {full:.2f} s, {share:.1%}", "under 10%", share < 0.1
    )


def rounds(bench: Bench) -> Iterator[Figure]:
    log, state, groups = bench.scratch / "keys.csv", bench.scratch / "keys.state", 1_000_000
    log.write_text("k\n" + "".join(f"{key}\n" for key in range(groups)))
    query = f"SELECT sum(n) FROM (SELECT k, count(*) AS n FROM '{log}' GROUP BY k)"
    memory, sizes, start = [], [], time.perf_counter()
    with bench.following(query, "--state", state, "--interval", "1ms") as (printed, pid):
        printed.readline()
        for number in range(ROUNDS):
            # A round may see only a part of one write.
            wanted = groups + 100 * number
            assert next(total for total in map(int, printed) if total >= wanted) == wanted
            memory.append(int(re.findall(r"VmRSS:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())[0]) * 1024 / 1e6)
            with contextlib.suppress(FileNotFoundError):
                sizes.append(sum(file.stat().st_size for file in state.rglob("*")) / 1e6)
            append(log, "".join(f"{random.randrange(groups)}\n" for _ in range(100)))
    yield Figure("a round with a million groups", f"{(time.perf_counter() - start) / ROUNDS * 1000:.0f} ms")
    for name, values in [("memory", memory), ("the state", sizes)]:
        early, late = max(values[: len(values) // 5]), max(values[-len(values) // 5 :])
        yield Figure(
            f"{name} in the first and last fifth of {ROUNDS:,} rounds",
            f"{early:.1f} MB, {late:.1f} MB",
            "flat",
            late < 1.25 * early + 1,
        )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        parts = {"catch-up": catch_up, "latency": latency, "idle": idle, "upsert": upsert, "rounds": rounds}
        report(parts, sys.argv[2:], Bench(sys.argv[1], Path(folder)))
