"""Records DuckDB's values in the sqllogictest files `duckdb-*.slt`, in place.

    python bench/record_sql_cases.py

To add a case, write `query T`, its SQL and a blank line, and run this. It needs the `duckdb` package.
"""

import os
import sys
from pathlib import Path

import duckdb

CASES = Path(__file__).resolve().parents[1] / "crates/table/tests/table/sql/cases"


def cell(text: str | None) -> str:
    """A value as the test's runner writes it."""
    if text is None:
        return "NULL"
    return text.replace("-nan", "nan").replace("\t", "\\t").replace("\n", "\\n") or "(empty)"


def recorded(database: duckdb.DuckDBPyConnection, record: str) -> str:
    """Runs one record, and gives it back with the values of its query."""
    lines = record.partition("\n----")[0].split("\n")
    at = next((at for at, line in enumerate(lines) if line.startswith(("query", "statement", "include"))), None)
    if at is None or "skipif duckdb" in lines[:at]:
        return record
    command, _, argument = lines[at].partition(" ")
    sql = "\n".join(lines[at + 1 :])
    if command == "include":
        record_all(database, CASES / argument)
    elif command == "statement":
        database.execute(sql)
    else:
        result = database.sql(sql)
        width = len(result.columns)
        rows = result.project(", ".join(f"#{place + 1}::VARCHAR" for place in range(width))).fetchall()
        values = ["\t".join(map(cell, row)) for row in rows]
        return "\n".join([*lines[:at], f"query {'T' * width}", sql, "----", *values])
    return record


def record_all(database: duckdb.DuckDBPyConnection, path: Path) -> str:
    records = []
    for record in path.read_text().strip("\n").split("\n\n"):
        try:
            records.append(recorded(database, record))
        except duckdb.Error as error:
            sys.exit(f"{path.name}: DuckDB refuses\n{record}\n{error}")
    return "\n\n".join(records) + "\n"


def main() -> None:
    os.chdir(CASES)
    for path in sorted(CASES.glob("duckdb-*.slt")):
        database = duckdb.connect(config={"autoinstall_known_extensions": False, "threads": 1})
        database.execute("SET TimeZone = 'UTC'")
        path.write_text(record_all(database, path))


if __name__ == "__main__":
    main()
