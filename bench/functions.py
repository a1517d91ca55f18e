#!/usr/bin/env python3
"""Measures Python functions from CSV to Parquet, beside Polars, DuckDB, multiprocessing, Dask and Daft.

Usage: bench/functions.py [slow] [trivial] [start] [memory]

Run it with a Python that has chunkmill, pandas, polars, duckdb, dask[bag] and daft. Each job has a new process, and its
clock leaves out the imports but not the start of any workers. Exits 1 if a target is missed. It needs Linux.
"""

import os
import re
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from figures import Figure, report

RUNS = 3
SLOW_ROWS = 500_000
TRIVIAL_ROWS = 10_000_000

FUNCTION = """
def work(x):
    for _ in range({steps}):
        x = (x * 31 + 7) % 1000003
    return x + 1
"""
TRIVIAL = "def work(x):\n    return x + 1\n"

# What each imports, and its job.
JOBS = {
    "chunkmill": (
        "import chunkmill as cm, pyarrow, pandas",
        "cm.read('in.csv').map(lambda row: work(row['x'])).save('out.parquet')",
    ),
    "Polars": (
        "import polars as pl",
        "pl.scan_csv('in.csv').select(pl.col('x').map_elements(work, pl.Int64)).sink_parquet('out.parquet')",
    ),
    "DuckDB": (
        "import duckdb, pandas",
        "duckdb.create_function('f', work, ['BIGINT'], 'BIGINT'); duckdb.sql(\"COPY (SELECT f(x) FROM 'in.csv') TO 'out.parquet'\")",
    ),
    "Pool.imap": (
        "import multiprocessing, pandas, pyarrow as pa, pyarrow.csv, pyarrow.parquet",
        (
            "xs = pa.csv.read_csv('in.csv')['x'].to_pylist(); "
            "pa.parquet.write_table(pa.table({'y': list(multiprocessing.Pool().imap(work, xs, 2000))}), 'out.parquet')"
        ),
    ),
    "Dask": (
        "import dask.bag, pandas, pyarrow as pa, pyarrow.parquet",
        (
            "lines = dask.bag.read_text('in.csv', blocksize='2MB').filter(lambda line: line[0] != 'i'); "
            "ys = lines.map(lambda line: work(int(line.split(',')[1]))).compute(scheduler='processes'); "
            "pa.parquet.write_table(pa.table({'y': ys}), 'out.parquet')"
        ),
    ),
    "Daft": (
        "import daft, pandas",
        (
            "f = daft.func(work, return_dtype=daft.DataType.int64(), use_process=True); "
            "daft.read_csv('in.csv').select(f(daft.col('x'))).write_parquet('out.parquet')"
        ),
    ),
}


def python(folder: Path, program: str) -> str:
    """The last line that it prints."""
    (folder / "job.py").write_text(program)
    environment = os.environ | {"DO_NOT_TRACK": "1", "DAFT_PROGRESS_BAR": "0"}
    command = [sys.executable, "-W", "ignore", "job.py"]
    return subprocess.run(
        command, cwd=folder, env=environment, stdout=subprocess.PIPE, text=True, check=True
    ).stdout.splitlines()[-1]


def write_rows(folder: Path, rows: int) -> None:
    query = f"SELECT range AS id, hash(range) % 1000000 AS x, 'name ' || range % 977 AS name, range / 8 AS y FROM range({rows})"
    python(folder, f"import chunkmill as cm; print(cm.sql({query!r}).save('in.csv'))")


def race(folder: Path, function: str, names: list[str]) -> dict[str, float]:
    """The median seconds of each, whose answers must agree."""
    times: dict[str, list[float]] = {name: [] for name in names}
    totals = set()
    for name in names * RUNS:
        imports, job = JOBS[name]
        main = f"if __name__ == '__main__':\n    {imports}; import time\n    start = time.perf_counter()\n    {job}\n"
        total = "__import__('pyarrow.parquet').parquet.read_table('out.parquet').to_pandas().sum().sum()"
        seconds, answer = python(folder, f"{function}\n{main}    print(time.perf_counter() - start, {total})").split()
        subprocess.run(["rm", "-r", folder / "out.parquet"], check=True)
        times[name].append(float(seconds))
        totals.add(answer)
    assert len(totals) == 1, totals
    return {name: statistics.median(own) for name, own in times.items()}


def slow(folder: Path) -> Iterator[Figure]:
    timing = "import timeit; print(min(timeit.repeat(lambda: work(123456), number=100, repeat=9)) / 100)"
    steps = round(1000 * 20e-6 / float(python(folder, FUNCTION.format(steps=1000) + timing)))
    write_rows(folder, SLOW_ROWS)
    seconds = race(folder, FUNCTION.format(steps=steps), list(JOBS))
    ours = seconds.pop("chunkmill")
    yield Figure(f"{SLOW_ROWS:,} rows of 20 µs: chunkmill", f"{ours:.2f} s")
    for name, theirs in seconds.items():
        target = 1.7 if name in ("Polars", "DuckDB") else 1.0
        yield Figure(name, f"{theirs:.2f} s, {theirs / ours:.2f}x", f"{target}x", theirs / ours >= target)


def trivial(folder: Path) -> Iterator[Figure]:
    write_rows(folder, TRIVIAL_ROWS)
    for name, seconds in race(folder, TRIVIAL, ["chunkmill", "Polars", "DuckDB"]).items():
        each, is_ours = seconds / TRIVIAL_ROWS * 1e6, name == "chunkmill"
        yield Figure(f"x + 1: {name}", f"{each:.2f} µs a row", "under 0.5" * is_ours, each < 0.5 or not is_ours)


def start(folder: Path) -> Iterator[Figure]:
    write_rows(folder, 1000)
    importing = "import time; start = time.perf_counter(); import chunkmill; print(time.perf_counter() - start)"
    query = "cm.sql('SELECT name, sum(x) FROM \\'in.csv\\' GROUP BY 1').to_pandas()"
    again = f"import chunkmill as cm, timeit; print(sorted(timeit.repeat(lambda: {query}, number=1, repeat=21))[10])"
    for name, program, target in [("import chunkmill", importing, 50), ("a small query to pandas", again, 30)]:
        ms = statistics.median(float(python(folder, program)) for _ in range(5)) * 1000
        yield Figure(name, f"{ms:.0f} ms", f"under {target} ms", ms < target)


def resident_mb(pid: int) -> float:
    """That of a process and all below it."""
    try:
        own = sum(map(int, re.findall(r"VmRSS:\s*(\d+)", Path(f"/proc/{pid}/status").read_text()))) * 1024 / 1e6
        children = [child for task in Path(f"/proc/{pid}/task").iterdir() for child in (task / "children").read_text().split()]
    except OSError:
        return 0
    return own + sum(resident_mb(int(child)) for child in children)


def memory(folder: Path) -> Iterator[Figure]:
    peaks = []
    for rows in (TRIVIAL_ROWS // 5, 2 * TRIVIAL_ROWS):
        write_rows(folder, rows)
        peaks.append(0.0)
        program = f"import chunkmill as cm\n{TRIVIAL}\n{JOBS['chunkmill'][1]}"
        with subprocess.Popen([sys.executable, "-c", program], cwd=folder) as job:
            while job.poll() is None:
                peaks[-1] = max(peaks[-1], resident_mb(job.pid))
                time.sleep(0.02)
        assert job.returncode == 0
    yield Figure(
        "all processes, for 2M and 20M rows", f"{peaks[0]:.0f} MB, {peaks[1]:.0f} MB", "the same", peaks[1] < 1.15 * peaks[0]
    )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        report({"slow": slow, "trivial": trivial, "start": start, "memory": memory}, sys.argv[1:], Path(scratch))
