#!/usr/bin/env python3
"""Checks that queries with much state stay inside a memory limit, and what that costs in time."""

import tempfile
from pathlib import Path
from typing import NamedTuple

from prepare import Bench, Run, arguments, ask_duckdb, measure, prepare


class Job(NamedTuple):
    sql: str
    totals: str
    """Aggregates over the result, which must equal those over DuckDB's result."""
    is_sorted: bool = False


ORDERS, EVENTS = "'orders/*.csv'", "'events/*.jsonl'"
ROWS_BY_ID = "count(*), sum(id), sum(length(type))"
JOBS = {
    "GROUP BY, 3.5M groups": Job(
        f"SELECT customer, sum(units) AS u FROM {ORDERS} GROUP BY customer", "count(*), sum(u::BIGINT * hash(customer) % 997)"
    ),
    "ORDER BY, all columns": Job(
        f"SELECT * FROM {ORDERS} ORDER BY order_id", "count(*), sum(order_id * units)", is_sorted=True
    ),
    "self-join": Job(
        f"SELECT a.order_id, a.units, b.product FROM {ORDERS} a JOIN {ORDERS} b ON a.order_id = b.order_id",
        "count(*), sum(order_id + units * product)",
    ),
    "count(DISTINCT)": Job(f"SELECT count(DISTINCT order_id) AS n FROM {ORDERS}", "sum(n)"),
    "count(DISTINCT) of long text, 1,000 groups": Job(
        "SELECT id % 1000 AS k, count(*) AS n, count(DISTINCT change.text) AS texts "
        f"FROM (SELECT id, unnest(detail.changes) AS change FROM {EVENTS}) GROUP BY k",
        "sum(k * n), sum(k * texts)",
    ),
    "windows, nested rows": Job(
        f"SELECT *, lag(sender.home) OVER (ORDER BY id) AS before, count(*) OVER (PARTITION BY id % 1000) AS n FROM {EVENTS}",
        "count(*), sum(n), count(before)",
    ),
    "DISTINCT ON, nested rows": Job(f"SELECT DISTINCT ON (id) * FROM {EVENTS} ORDER BY id, type", ROWS_BY_ID),
    "QUALIFY, nested rows": Job(
        f"SELECT * FROM {EVENTS} QUALIFY row_number() OVER (PARTITION BY id ORDER BY type) = 1", ROWS_BY_ID
    ),
}


def run(bench: Bench, job: Job, flags: list[str], expected: str) -> Run:
    with tempfile.TemporaryDirectory() as scratch:
        output = Path(scratch) / "out.parquet"
        ran = measure([bench.binary, "sql", job.sql, "-o", output, *flags], bench.data)
        descents = f"SELECT count(*) FROM (FROM '{output}' QUALIFY order_id < lag(order_id) OVER ())"
        if ask_duckdb(bench, f"SELECT {job.totals} FROM '{output}'") != expected or (
            job.is_sorted and ask_duckdb(bench, descents).strip() != "[(0,)]"
        ):
            raise SystemExit(f"wrong rows for {job.sql} {flags}")
    return ran


def main() -> None:
    parser = arguments(__doc__)
    parser.add_argument("--limit-mb", type=int, default=256)
    parser.add_argument("--copies", type=int, default=1, help="read the orders this many times over")
    parser.add_argument("words", nargs="*", help="run only the jobs whose names hold one of these")
    options = parser.parse_args()
    bench = prepare(options.bin, options.home)
    print(f"| Job | Seconds with no limit | Seconds in {options.limit_mb} MB | Ratio | Peak MB |\n|---|--:|--:|--:|--:|")
    peaks = []
    for name, job in JOBS.items():
        if options.words and not any(word in name for word in options.words):
            continue
        job = job._replace(sql=job.sql.replace(ORDERS, f"read_csv([{', '.join([ORDERS] * options.copies)}])"))
        expected = ask_duckdb(bench, f"SELECT {job.totals} FROM ({job.sql})")
        free = run(bench, job, [], expected)
        bound = run(bench, job, ["--memory-limit", f"{options.limit_mb}MB"], expected)
        ratio = bound.seconds / free.seconds
        print(f"| {name} | {free.seconds:.2f} | {bound.seconds:.2f} | {ratio:.1f}x | {bound.peak_mb:.0f} |", flush=True)
        peaks.append(bound.peak_mb)
    if max(peaks) > options.limit_mb:
        raise SystemExit("the limit was passed")


if __name__ == "__main__":
    main()
