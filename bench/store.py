#!/usr/bin/env python3
"""Measures `chunkmill load` against DuckDB and Polars, and what a store then costs to open and look up.

Usage: bench/store.py BINARY CSV_FOLDER [speed] [index] [memory]

CSV_FOLDER holds files like the `orders` of scan/data.py. Run it with a Python that has duckdb and polars.
Exits 1 if a target is missed.
"""

import json
import re
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from figures import Cost, Figure, cost_of, report

RUNS = 3
LIMIT_MB = 256

# Each peer's clock covers only its work, not Python's start or the import.
PEERS = {
    "DuckDB": (
        "import duckdb",
        "duckdb.sql(f\"COPY (FROM '{files}') TO '{out}' (FORMAT parquet, COMPRESSION snappy, PER_THREAD_OUTPUT, OVERWRITE)\")",
    ),
    "Polars": ("import polars", "polars.scan_csv(files).sink_parquet(out, compression='snappy')"),
}


class Bench(NamedTuple):
    binary: str
    files: str
    scratch: Path

    def run(self, *args: str | Path) -> Cost:
        return cost_of([self.binary, *args])

    def load(self, store: str, *flags: str) -> Cost:
        return self.run("load", self.files, "--output", self.scratch / store, "--overwrite", *flags)

    def sql(self, query: str) -> str:
        command = [self.binary, "sql", query, "--format", "jsonl"]
        return subprocess.run(command, check=True, capture_output=True, text=True).stdout


def python(code: str) -> str:
    """The last line that `code` prints, since DuckDB may draw a progress bar first."""
    done = subprocess.run([sys.executable, "-c", code], check=True, capture_output=True, text=True)
    return done.stdout.splitlines()[-1]


def peer(bench: Bench, name: str) -> float:
    setup, work = PEERS[name]
    names = f"files, out = {bench.files!r}, {str(bench.scratch / name)!r}"
    clock = "time.perf_counter()"
    return float(python(f"import time; {setup}; {names}; t = {clock}; {work}; print(); print({clock} - t)"))


def megabytes(path: Path) -> float:
    return sum(file.stat().st_size for file in [path, *path.glob("*")] if file.is_file()) / 1e6


def speed(bench: Bench) -> Iterator[Figure]:
    loads = {"load": (), "load --chunks 100": ("--chunks", "100")}
    # Taking turns spreads any disturbance over all of them.
    rounds = [
        {name: peer(bench, name) for name in PEERS} | {name: bench.load("bin", *loads[name]).seconds for name in loads}
        for _ in range(RUNS)
    ]
    best = {name: min(times[name] for times in rounds) for name in rounds[0]}
    for name in PEERS:
        yield Figure(f"{name} to Parquet", f"{best[name]:.2f} s, {megabytes(bench.scratch / name):.0f} MB")
    store = bench.scratch / "bin"
    for name in loads:
        lead = min(best[other] for other in PEERS) / best[name]
        yield Figure(name, f"{best[name]:.2f} s, {lead:.2f}x", "1.5x the faster peer", lead >= 1.5)
    yield Figure("size of the store", f"{megabytes(store):.0f} MB")

    totals = "SELECT count(*), sum(units), count(DISTINCT customer) FROM '{}'"
    stored, raw = (
        python(f"import duckdb; print(chr(10), duckdb.sql({totals.format(files)!r}).fetchall())")
        for files in [f"{store}/*.parquet", bench.files]
    )
    yield Figure("DuckDB reads the store", stored, "as it reads the CSV", stored == raw)
    seconds = min(bench.run("info", store).seconds for _ in range(RUNS))
    yield Figure("info", f"{seconds * 1000:.0f} ms", "under 50 ms", seconds < 0.05)
    yield Figure("info --verify", f"{bench.run('info', store, '--verify').seconds * 1000:.0f} ms")


def index(bench: Bench) -> Iterator[Figure]:
    store = bench.scratch / "indexed"
    yield Figure(
        "load --index customer --chunks 100", f"{bench.load('indexed', '--index', 'customer', '--chunks', '100').seconds:.2f} s"
    )
    key = json.loads(bench.sql(f"SELECT customer FROM '{bench.files}' LIMIT 1"))["customer"]
    query = f"SELECT * FROM '{store}' WHERE customer = '{key}'"
    chunks = len(set(re.findall(r"chunk-\d+", bench.sql(f"EXPLAIN {query}"))))
    seconds = min(bench.run("sql", query).seconds for _ in range(RUNS))
    is_right = sorted(bench.sql(query).split()) == sorted(bench.sql(query.replace(str(store), bench.files)).split())
    yield Figure(
        "point query", f"{seconds * 1000:.0f} ms, {chunks} of 100 chunks", "1 chunk, right rows", chunks == 1 and is_right
    )


def memory(bench: Bench) -> Iterator[Figure]:
    load = ["load", bench.files, "--output", str(bench.scratch / "limited"), "--overwrite"]
    shards = ["sql", f"SELECT * FROM '{bench.files}'", "-o", str(bench.scratch / "shards"), "--overwrite"]
    for name, command in {
        "load": load,
        "load --index customer": [*load, "--index", "customer"],
        "stats": ["stats", bench.files],
        "stats --by store": ["stats", bench.files, "--by", "store"],
        "sql --partition-by store": [*shards, "--partition-by", "store"],
    }.items():
        free, limited = bench.run(*command), bench.run(*command, "--memory-limit", f"{LIMIT_MB}MB")
        measured = f"{limited.seconds:.2f} s, {limited.peak_mb:.0f} MB (no limit: {free.seconds:.2f} s, {free.peak_mb:.0f} MB)"
        met = limited.peak_mb < LIMIT_MB and limited.seconds <= 5 * free.seconds
        yield Figure(name, measured, f"under {LIMIT_MB} MB, 5x the time", met)


def main() -> None:
    if len(sys.argv) < 3:
        sys.exit(__doc__)
    with tempfile.TemporaryDirectory() as scratch:
        bench = Bench(sys.argv[1], f"{Path(sys.argv[2]).resolve()}/*.csv", Path(scratch))
        report({part.__name__: part for part in (speed, index, memory)}, sys.argv[3:], bench)


if __name__ == "__main__":
    main()
