"""Runs queries in DuckDB and in chunkmill, and compares answers."""

import json
import math
import re
import subprocess
from dataclasses import dataclass
from decimal import Decimal
from pathlib import Path

import duckdb
from tables import Tables, as_query

Rows = list[list[object]]
# Queries in one process. A refusal while binding costs the whole script, so more would not be faster.
SCRIPT_QUERIES = 25
SECONDS_FOR_A_SCRIPT = 30
NOT_FINITE = {"NaN": math.nan, "inf": math.inf, "-inf": -math.inf}


@dataclass(frozen=True)
class Refusal:
    message: str
    is_crash: bool = False


Answer = Rows | Refusal


class Peer:
    def __init__(self) -> None:
        self.tables: Tables = {}
        self.connect()
        self.functions: set[str] = {
            name for (name,) in self.db.execute("SELECT function_name FROM duckdb_functions()").fetchall()
        }

    def connect(self) -> None:
        self.db = duckdb.connect(config={"autoinstall_known_extensions": False, "threads": 1, "memory_limit": "1GB"})
        self.db.execute("SET TimeZone = 'UTC'")
        self.load(self.tables)

    def load(self, tables: Tables) -> None:
        self.tables = tables
        for name, rows in tables.items():
            self.db.execute(f"CREATE OR REPLACE TABLE {name} AS {as_query(rows)}")

    def save(self, folder: Path, extension: str) -> None:
        for name in self.tables:
            self.db.execute(f"COPY {name} TO '{folder / name}.{extension}'")

    def answer(self, sql: str) -> Answer:
        try:
            return [list(row) for row in self.db.execute(sql).fetchall()]
        except (duckdb.Error, OverflowError, UnicodeError) as error:
            if isinstance(error, duckdb.InternalException | duckdb.FatalException):
                self.connect()
            return Refusal(str(error).partition("\n")[0])

    def unoptimized(self, sql: str) -> Answer:
        self.db.execute("PRAGMA disable_optimizer")
        answer = self.answer(sql)
        self.db.execute("PRAGMA enable_optimizer")
        return answer


@dataclass(frozen=True)
class Chunkmill:
    binary: Path
    folder: Path
    # What each table is a view of.
    views: dict[str, str]
    flags: tuple[str, ...] = ("--threads", "1")

    def answers(self, queries: list[str]) -> list[Answer]:
        starts = range(0, len(queries), SCRIPT_QUERIES)
        return [answer for start in starts for answer in self.script(queries[start : start + SCRIPT_QUERIES])]

    def script(self, queries: list[str]) -> list[Answer]:
        if not queries:
            return []
        done, refusal = self.run(queries)
        if refusal is None:
            return list(done)
        if done or len(queries) == 1:
            return [*done, refusal, *self.script(queries[len(done) + 1 :])][: len(queries)]
        # A script is bound before it runs, so any query may be at fault. The message is only a hint of which to try alone.
        line = re.search(r"line (\d+)", refusal.message)
        at = min(max(int(line[1]) - 2, 0), len(queries) - 1) if line else 0
        alone, rest = self.script([queries[at]]), queries[:at] + queries[at + 1 :]
        others = self.script(rest) if line else self.script(rest[: len(rest) // 2]) + self.script(rest[len(rest) // 2 :])
        return others[:at] + alone + others[at:]

    def run(self, queries: list[str]) -> tuple[list[Rows], Refusal | None]:
        """The answers up to the first query that fails, and its refusal."""
        views = "".join(f"CREATE VIEW {name} AS {query};" for name, query in self.views.items())
        script = "\n".join([views, *(f"{query}; SELECT 1 AS finished;" for query in queries)])
        command = [str(self.binary), "sql", "-f", "-", "--format", "jsonl", *self.flags]
        try:
            ended = subprocess.run(
                command, input=script.encode(), capture_output=True, cwd=self.folder, timeout=SECONDS_FOR_A_SCRIPT, check=False
            )
            output, message = ended.stdout, ended.stderr.decode(errors="replace").strip()
            is_crash = ended.returncode < 0 or ended.returncode == 101 or "panicked" in message
            refusal = Refusal(message, is_crash) if ended.returncode else None
        except subprocess.TimeoutExpired as late:
            output, refusal = late.stdout or b"", Refusal("error: no answer in time", is_crash=True)
        results = output.split(b'{"finished":1}\n')[:-1]
        return [[list(json.loads(line, parse_float=Decimal).values()) for line in rows.splitlines()] for rows in results], refusal


def as_float(value: object) -> float | None:
    if isinstance(value, str):
        return NOT_FINITE.get(value)
    return float(value) if isinstance(value, int | float | Decimal) and not isinstance(value, bool) else None


def same_value(a: object, b: object, exact_decimals: bool) -> bool:
    if isinstance(a, list) and isinstance(b, list):
        return len(a) == len(b) and all(same_value(x, y, exact_decimals) for x, y in zip(a, b))
    if isinstance(a, str) and isinstance(b, str):
        # Which of the NaNs, or of the zeros, stands for them all is not fixed.
        return a == b or re.sub(r"-(nan|0\.0\b)", r"\1", a) == re.sub(r"-(nan|0\.0\b)", r"\1", b)
    is_inexact = any(isinstance(it, float) or (isinstance(it, Decimal) and not exact_decimals) for it in (a, b))
    x, y = as_float(a), as_float(b)
    if is_inexact and x is not None and y is not None:
        return math.isclose(x, y, rel_tol=1e-7, abs_tol=1e-7) or (math.isnan(x) and math.isnan(y))
    return a == b and isinstance(a, bool) == isinstance(b, bool)


def same_rows(a: Rows, b: Rows, is_ordered: bool, exact_decimals: bool = True) -> bool:
    """JSON does not tell floats from decimals, so `exact_decimals` needs one side to be DuckDB's."""
    if len(a) != len(b) or is_ordered:
        return same_value(a, b, exact_decimals)

    def rough(row: list[object]) -> list[str]:
        return [str(value) if (number := as_float(value)) is None else f"{number + 0.0:.5g}" for value in row]

    # Sorting brings the rows together unless they are at the edge of a rounding, so a match is nearly always the first.
    unmatched = sorted(b, key=rough, reverse=True)
    for row in sorted(a, key=rough):
        at = next((at for at in reversed(range(len(unmatched))) if same_value(row, unmatched[at], exact_decimals)), None)
        if at is None:
            return False
        del unmatched[at]
    return True
