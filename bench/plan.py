#!/usr/bin/env python3
"""Measures how long queries take to plan: the processor time of EXPLAIN, less that of starting the program.

Usage: bench/plan.py BINARY [tpch] [wide] [long]

That includes opening and sampling the files, and printing the plan. `tpch` takes its queries and tables from DuckDB's
extension, so run it with a Python that has duckdb. Exits 1 if a target is missed.
"""

import resource
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from figures import Figure, cost_of, report

TPCH_SCALE = 0.1
TPCH_MS = 5
LARGE_MS = 1000
COLUMNS = 10_000


def processor_seconds(command: list[str | Path]) -> float:
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    cost_of(command)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


class Bench(NamedTuple):
    binary: str
    scratch: Path

    def least_ms(self, script: str, runs: int) -> float:
        file = self.scratch / "query.sql"
        file.write_text(script)
        return 1000 * min(processor_seconds([self.binary, "sql", "-f", file]) for _ in range(runs))

    def figure(self, name: str, query: str, target_ms: int, views: str = "", runs: int = 3) -> Figure:
        ms = self.least_ms(f"{views}EXPLAIN {query}", runs) - self.least_ms("EXPLAIN SELECT 1", runs)
        return Figure(name, f"{ms:.1f} ms", f"under {target_ms} ms", ms < target_ms)


def tpch(bench: Bench) -> Iterator[Figure]:
    import duckdb

    duckdb.sql(f"CALL dbgen(sf = {TPCH_SCALE})")
    tables = [name for (name,) in duckdb.sql("SHOW TABLES").fetchall()]
    for kind in ("csv", "parquet"):
        for table in tables:
            duckdb.sql(f"COPY {table} TO '{bench.scratch / table}.{kind}'")
        views = "".join(f"CREATE VIEW {table} AS FROM '{bench.scratch / table}.{kind}';" for table in tables)
        for number, query in duckdb.sql("FROM tpch_queries()").fetchall():
            yield bench.figure(f"TPC-H {number} from {kind}", query, TPCH_MS, views, runs=5)


def wide(bench: Bench) -> Iterator[Figure]:
    names, file = [f"c{column}" for column in range(COLUMNS)], bench.scratch / "wide.csv"
    rows = [names] + [[str(row + column) for column in range(COLUMNS)] for row in range(20)]
    file.write_text("".join(",".join(row) + "\n" for row in rows))
    queries = {
        "a star": f"FROM '{file}'",
        "a limit": f"FROM '{file}' LIMIT 5",
        "a filter": f"FROM '{file}' WHERE c7 > 10",
        "a sort": f"FROM '{file}' ORDER BY c7",
        "expressions": f"SELECT {', '.join(f'{name} + 1' for name in names)} FROM '{file}'",
        "aggregates": f"SELECT {', '.join(f'max({name})' for name in names)} FROM '{file}'",
        "a join": f"FROM '{file}' JOIN range(9) ON c7 = range",
    }
    for name, query in queries.items():
        yield bench.figure(f"{COLUMNS:,} columns, {name}", query, LARGE_MS)


def long(bench: Bench) -> Iterator[Figure]:
    file = bench.scratch / "small.csv"
    file.write_text("a,b\n" + "".join(f"{row},{row % 7}\n" for row in range(100)))
    table = f"'{file}'"
    steps = ", ".join(f"s{n} AS (SELECT a + b AS a, b FROM s{n - 1} WHERE a > {n})" for n in range(1, 31))
    queries = {
        "30 chained steps": f"WITH s0 AS (FROM {table}), {steps} FROM s30",
        "4,000 conditions": f"FROM {table} WHERE " + " AND ".join(f"a <> {n}" for n in range(4000)),
        "900 branches": " UNION ALL ".join(f"SELECT a + {n} FROM {table}" for n in range(900)),
        "60 joins": f"SELECT count(*) FROM {table} t" + "".join(f" JOIN {table} t{n} USING (a)" for n in range(60)),
    }
    for name, query in queries.items():
        yield bench.figure(name, query, LARGE_MS)


if __name__ == "__main__":
    if len(sys.argv) < 2:
        sys.exit(__doc__)
    with tempfile.TemporaryDirectory() as folder:
        report({"tpch": tpch, "wide": wide, "long": long}, sys.argv[2:], Bench(sys.argv[1], Path(folder)))
