#!/usr/bin/env python3
"""Measures the count_events example against Polars, and its memory on ten times the input.

Usage: bench/count_events.py EXAMPLE_BINARY FOLDER

FOLDER holds headerless *.tsv files. Needs Linux, GNU time and Polars. Exits 1 if a target is missed.
"""

import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

import polars

ROUNDS = 5
MOST_MIB = 64
# Peak memory differs by a few batches from run to run.
MIB_TOLERANCE = 2


class Run(NamedTuple):
    seconds: float
    mib: float
    counts: dict[str, int]


def example(binary: str, folder: Path, *flags: str) -> Run:
    # A child of this process would report Python's own peak memory, so GNU time starts it.
    command = ["time", "--format=%M", binary, f"{folder}/*.tsv", *flags]
    start = time.perf_counter()
    done = subprocess.run(command, check=True, capture_output=True, text=True)
    seconds = time.perf_counter() - start
    rows = (line.split("\t") for line in done.stdout.splitlines())
    return Run(seconds, int(done.stderr) / 1024, {kind: int(count) for kind, count in rows})


def peer(folder: Path) -> tuple[float, dict[str, int]]:
    """The clock covers the query alone, without Python's start or the import."""
    start = time.perf_counter()
    events = polars.scan_csv(f"{folder}/*.tsv", separator="\t", has_header=False, quote_char=None)
    rows = events.group_by(polars.nth(1)).len().collect(engine="streaming").rows()
    return time.perf_counter() - start, dict(rows)


def report(name: str, runs: tuple[Run, ...], expected: dict[str, int]) -> tuple[float, float]:
    if any(run.counts != expected for run in runs):
        sys.exit(f"{name}: the counts differ from Polars'")
    seconds, mib = statistics.median(run.seconds for run in runs), max(run.mib for run in runs)
    print(f"{name}: {seconds:.3f} s, {mib:.1f} MiB")
    return seconds, mib


def main(binary: str, folder: Path) -> bool:
    rounds = [(peer(folder), example(binary, folder), example(binary, folder, "--regex")) for _ in range(ROUNDS)]
    peers, by_column, by_regex = zip(*rounds)
    peer_seconds, counts = statistics.median(seconds for seconds, _ in peers), peers[0][1]
    print(f"Polars {polars.__version__}: {peer_seconds:.3f} s")
    seconds, mib = report("count_events", by_column, counts)
    report("count_events --regex", by_regex, counts)
    with tempfile.TemporaryDirectory() as links:
        for copy in range(10):
            for file in folder.glob("*.tsv"):
                Path(links, f"{copy}-{file.name}").symlink_to(file)
        runs = tuple(example(binary, Path(links)) for _ in range(ROUNDS))
    _, larger_mib = report("ten times the input", runs, {kind: 10 * count for kind, count in counts.items()})
    return seconds < peer_seconds and mib < MOST_MIB and larger_mib <= mib + MIB_TOLERANCE


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    sys.exit(not main(sys.argv[1], Path(sys.argv[2]).resolve()))
