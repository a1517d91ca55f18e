"""Writes a short run of the generator, with DuckDB's answers, as the test cases `duckdb-generated.slt`.

    python bench/differential/record.py target/release/chunkmill

It leaves out the queries that either engine refuses, and writes nothing if an answer differs.
"""

import argparse
import subprocess
import sys
from pathlib import Path

from hunt import CRASHES, DIFFERS, SAME, compare, describe, generate, loaded, the_peer
from tables import as_query

BENCH = Path(__file__).resolve().parents[1]
CASES = BENCH.parent / "crates/table/tests/table/sql/cases/duckdb-generated.slt"
MOST_ROWS = 15


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("binary", type=lambda path: Path(path).resolve())
    parser.add_argument("--queries", type=int, default=300)
    parser.add_argument("--seed", type=int, default=9)
    options = parser.parse_args()

    tables, queries = generate(options.seed, 2 * options.queries)
    with loaded(options.binary, tables) as ours:
        answers = [(query, the_peer().answer(query.sql)) for query in queries]
        short = [query for query, rows in answers if isinstance(rows, list) and len(rows) <= MOST_ROWS]
        cases = compare(ours, options.seed, short[: options.queries])
    if faults := [describe(case, 1) for case in cases if case.verdict in (DIFFERS, CRASHES)]:
        sys.exit("\n\n".join(faults))

    records = [f"# Written by `python bench/differential/record.py BINARY --seed {options.seed}`."]
    records += [f"statement ok\nCREATE VIEW {name} AS {as_query(rows)}" for name, rows in tables.items()]
    records += [f"query T\nFROM ({case.query.sql}) ORDER BY ALL" for case in cases if case.verdict == SAME]
    CASES.write_text("\n\n".join(records) + "\n")
    subprocess.run([sys.executable, BENCH / "record_sql_cases.py"], check=True)


if __name__ == "__main__":
    main()
