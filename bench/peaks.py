#!/usr/bin/env python3
"""Reads the true peak memory of each operator under small limits, on tables of awkward shapes and two sizes.

It fails if a peak is over its limit, if an answer differs from that with no limit, or if ten times the rows take
more than thirteen times as long.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

MOST_SLOWDOWN = 13
KEY = "(hash(i) % ({rows} // 4))::BIGINT"
TEXT = "md5(i::VARCHAR)"


class Shape(NamedTuple):
    rows: int
    """At the usual size, at which the table takes about 150 MB in memory."""
    columns: str


# Each has a unique `id`, a `key`, a number `x` and a `text`.
SHAPES = {
    "narrow": Shape(4_000_000, f"{KEY} AS key, (hash(i, 1) % 99991)::BIGINT AS x, (i % 977)::VARCHAR AS text"),
    "wide": Shape(
        40_000,
        f"{KEY} AS key, i % 991 AS x, {TEXT} AS text, "
        + ", ".join(f"i * {n} % 9973 AS n{n}, md5((i + {n})::VARCHAR)[:14] AS t{n}" for n in range(100)),
    ),
    "skewed": Shape(2_000_000, f"CASE WHEN i % 10 > 0 THEN 7 ELSE {KEY} END AS key, i % 99991 AS x, {TEXT} AS text"),
    "huge": Shape(20_000, f"{KEY} AS key, i % 991 AS x, repeat({TEXT}, CASE WHEN i % 700 = 0 THEN 150000 ELSE 1 END) AS text"),
}

# `{all}` needs every column of every row.
JOBS = {
    "sort": "SELECT {all} FROM (SELECT *, row_number() OVER (ORDER BY x, id) AS place FROM t) r WHERE place % 2 = 0",
    "join": "SELECT {all} FROM (SELECT a.*, b.text AS other FROM t a JOIN t b ON a.key = b.id) r",
    "window": "SELECT {all} FROM (SELECT *, sum(x) OVER (PARTITION BY key) AS s, "
    "lag(text) OVER (PARTITION BY key ORDER BY id) AS l FROM t) r",
    "top": "SELECT {all} FROM (FROM t QUALIFY row_number() OVER (PARTITION BY key ORDER BY x, id) <= 2) r",
    "group": "SELECT {all} FROM (SELECT key, text, sum(x) AS s FROM t GROUP BY ALL) r",
    "values": "SELECT {all} FROM (SELECT median(x) AS a, mode(text) AS b, count(DISTINCT id) AS c FROM t GROUP BY key % 3) r",
    "write": "FROM t",
}


class Run(NamedTuple):
    seconds: float
    peak_mb: float
    answer: str


def run(binary: Path, sql: str, *flags: str | Path) -> Run:
    start = time.perf_counter()
    with subprocess.Popen([binary, "sql", sql, *flags], stdout=subprocess.PIPE, text=True) as child:
        answer = child.stdout.read() if child.stdout else ""
        _, status, usage = os.wait4(child.pid, 0)
        child.returncode = os.waitstatus_to_exitcode(status)
    # Linux counts in KiB, and macOS in bytes.
    peak_mb = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e6
    return Run(time.perf_counter() - start, peak_mb, "failed" if child.returncode else answer)


def table(binary: Path, folder: Path, name: str, times: int) -> Path:
    path, rows = folder / f"{name}-{times}.parquet", SHAPES[name].rows * times
    if not path.exists():
        columns = SHAPES[name].columns.format(rows=rows)
        subprocess.run([binary, "sql", f"SELECT i AS id, {columns} FROM range({rows}) t(i)", "-o", path], check=True)
    return path


def measure(binary: Path, source: Path, job: str, limits: list[int]) -> list[Run]:
    """The runs under each limit. The answer of one that differs from that with no limit is `wrong`."""
    sql = f"CREATE VIEW t AS FROM '{source}'; " + JOBS[job].format(all="count(*), bit_xor(hash(COLUMNS(*)))")
    with tempfile.TemporaryDirectory(dir=source.parent) as scratch:
        flags: list[str | Path] = ["--tmp-dir", scratch, *(["-o", f"{scratch}/out.parquet"] if job == "write" else [])]
        expected = run(binary, sql, *flags).answer
        runs = [run(binary, sql, *flags, "--memory-limit", f"{limit}MB") for limit in limits]
    return [it if it.answer in (expected, "failed") else it._replace(answer="wrong") for it in runs]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("binary", type=Path)
    parser.add_argument("folder", type=Path, help="where the tables are kept")
    parser.add_argument("--limits", type=int, nargs="+", default=[128, 256], metavar="MB")
    parser.add_argument("--sizes", type=int, nargs="+", default=[1, 10], metavar="TIMES")
    parser.add_argument("--shapes", nargs="+", choices=SHAPES, default=list(SHAPES))
    parser.add_argument("--jobs", nargs="+", choices=JOBS, default=list(JOBS))
    options = parser.parse_args()
    options.folder.mkdir(parents=True, exist_ok=True)
    heads = [f"{times}x in {limit} MB" for times in options.sizes for limit in options.limits]
    print("| Table | Job |", " | ".join(heads), "|\n|---|---|" + "--:|" * len(heads))
    is_met = True
    for shape in options.shapes:
        for job in options.jobs:
            cells, usual = [], list[Run]()
            for times in options.sizes:
                runs = measure(options.binary, table(options.binary, options.folder, shape, times), job, options.limits)
                usual = usual or runs
                for it, first, limit in zip(runs, usual, options.limits):
                    is_slow = it.seconds / first.seconds > MOST_SLOWDOWN / 10 * times / options.sizes[0]
                    faults = [it.answer] * (it.answer in ("failed", "wrong")) + ["over"] * (it.peak_mb > limit) + ["slow"] * is_slow
                    cells.append(", ".join([f"{it.peak_mb:.0f} MB", f"{it.seconds:.1f} s", *map(str.upper, faults)]))
                    is_met &= not faults
            print(f"| {shape} | {job} |", " | ".join(cells), "|", flush=True)
    return int(not is_met)


if __name__ == "__main__":
    sys.exit(main())
