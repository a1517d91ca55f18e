#!/usr/bin/env python3
"""Times chunkmill, DuckDB, Polars, ClickHouse and DataFusion on the same files, and checks that they agree."""

import json
import math
import statistics
import tempfile
from typing import Any, NamedTuple

from jobs import JOBS, SOURCES, WRITTEN_TOTALS, Job
from peers import PEERS
from prepare import HERE, Bench, arguments, ask_duckdb, measure, prepare

US = "chunkmill"


class Result(NamedTuple):
    seconds: float
    peak_mb: float
    rows: list[list[Any]]


def run(bench: Bench, engine: str, name: str) -> Result:
    job = JOBS[name]
    with tempfile.TemporaryDirectory() as scratch:
        output = f"{scratch}/out.{job.output}"
        if engine == US:
            sql = job.sql.format(**{source: f"'{glob}'" for source, glob in SOURCES.items()})
            ran = measure([bench.binary, "sql", sql, *(["-o", output] if job.output else ["--format", "jsonl"])], bench.data)
            seconds, rows = ran.seconds, [list(json.loads(line).values()) for line in ran.printed.splitlines()]
        else:
            ran = measure([bench.python, HERE / "peers.py", engine, name, output], bench.data)
            told = json.loads(ran.printed.splitlines()[-1])
            seconds, rows = told["seconds"], told["rows"]
        if job.output:
            rows = [[ask_duckdb(bench, WRITTEN_TOTALS.format(output))]]
    return Result(seconds, ran.peak_mb, sorted(rows, key=lambda row: str(row[0])))


def agree(job: Job, ours: list[list[Any]], theirs: list[list[Any]]) -> bool:
    def is_same(a: Any, b: Any) -> bool:
        return math.isclose(a, b, rel_tol=1e-9) if isinstance(a, float) else bool(a == b)

    pairs = (pair for rows in zip(ours, theirs) for pair in zip(*rows, strict=True))
    return len(ours) == len(theirs) and (not job.has_one_answer or all(is_same(*pair) for pair in pairs))


def race(bench: Bench, name: str, rounds: int) -> None:
    engines = [US, *PEERS]
    # Brings the files into the page cache, so that the first engine does not pay for the disk.
    run(bench, US, name)
    results = [{engine: run(bench, engine, name) for engine in engines} for _ in range(rounds)]
    for peer in PEERS:
        if not all(agree(JOBS[name], each[US].rows, each[peer].rows) for each in results):
            raise SystemExit(f"{name}: the rows of {US} and {peer} differ")
    seconds = {engine: statistics.median(each[engine].seconds for each in results) for engine in engines}
    best = min(PEERS, key=lambda peer: seconds[peer])
    peaks = [f"{max(each[engine].peak_mb for each in results):.0f}" for engine in (US, best)]
    cells = [name, *(f"{seconds[engine]:.3f}" for engine in engines), f"{seconds[best] / seconds[US]:.1f}x", " / ".join(peaks)]
    print("|", " | ".join(cells), "|", flush=True)


def main() -> None:
    parser = arguments(__doc__)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("words", nargs="*", help="run only the jobs whose names hold one of these")
    options = parser.parse_args()
    bench = prepare(options.bin, options.home)
    print("| Job |", " | ".join([US, *PEERS]), "| Lead | Peak MB, ours / fastest peer's |")
    print("|---|" + "--:|" * (len(PEERS) + 3))
    names = [name for name in JOBS if not options.words or any(word in name for word in options.words)]
    for name in names:
        race(bench, name, options.rounds)


if __name__ == "__main__":
    main()
