"""Small tables of awkward values."""

from dataclasses import dataclass
from random import Random

SQL_TYPES = {
    "integer": "BIGINT",
    "float": "DOUBLE",
    "decimal": "DECIMAL(9, 2)",
    "text": "VARCHAR",
    "boolean": "BOOLEAN",
    "date": "DATE",
    "timestamp": "TIMESTAMP",
    "time": "TIME",
    "interval": "INTERVAL",
    "integer[]": "BIGINT[]",
    "text[]": "VARCHAR[]",
}


@dataclass(frozen=True)
class Column:
    name: str
    kind: str
    values: tuple[str, ...]
    # Arithmetic on these overflows, or loses digits that depend on the order of the rows.
    is_extreme: bool = False


COLUMNS = [
    Column("i", "integer", ("0", "1", "2", "3", "-1", "7")),
    Column("j", "integer", ("1", "2", "3", "5", "-4", "12", "100")),
    Column("big", "integer", ("0", "1", "9223372036854775807", "-9223372036854775808", "9007199254740993"), is_extreme=True),
    Column("f", "float", ("0.0", "0.5", "1.0", "2.5", "-1.5", "3.0", "100.25")),
    Column("odd", "float", ("nan", "inf", "-inf", "-0.0", "0.0", "0.1", "1e300", "5e-324", "1.0"), is_extreme=True),
    Column("d", "decimal", ("0.00", "1.00", "2.50", "-0.05", "19.99", "-1234.56")),
    Column("s", "text", ("", "a", "A", "ab", " a b ", "é,ß", "a_b%", "42", "it's", "more than twelve bytes")),
    Column("b", "boolean", ("true", "false")),
    Column("day", "date", ("2024-01-31", "2024-02-29", "2024-02-01", "2023-12-31", "1969-12-31", "2021-01-03")),
    Column("ts", "timestamp", ("2024-01-31 00:00:00", "2024-02-29 23:59:59.5", "2024-02-01 08:30:00", "1969-12-31 23:59:59.25")),
    Column("l", "integer[]", ("[]", "[1]", "[1, 2]", "[2, 1, 2]", "[1, NULL]", "[NULL]", "[3, -1, 0, 7]")),
]
NAMES = ["t", "u", "v"]

Row = tuple[str | None, ...]
# Each row starts with its `id`, which no other row of its table has.
Tables = dict[str, list[Row]]


def generate_tables(random: Random) -> Tables:
    def rows(count: int) -> list[Row]:
        nulls = [random.choice([0, 0.15, 0.15, 0.15, 0.3, 0.3, 0.6]) if random.random() < 0.98 else 1 for _ in COLUMNS]
        pools = [random.sample(column.values, random.randint(2, len(column.values))) for column in COLUMNS]
        values = [
            [None if random.random() < share else random.choice(pool) for share, pool in zip(nulls, pools)] for _ in range(count)
        ]
        return [(str(number), *random.choice([row] * 6 + values[:1])) for number, row in enumerate(values, 1)]

    sizes = {"t": [5, 8, 8, 12, 12, 12, 90], "u": [3, 5, 8], "v": [0, 1, 2, 4]}
    return {name: rows(random.choice(sizes[name])) for name in NAMES}


def quoted(text: str | None) -> str:
    return "NULL" if text is None else "'" + text.replace("'", "''") + "'"


def as_query(rows: list[Row]) -> str:
    """A query that gives these rows, in DuckDB and in chunkmill."""
    columns = [("id", "integer"), *((column.name, column.kind) for column in COLUMNS)]
    casts = ", ".join(f"{name}::VARCHAR::{SQL_TYPES[kind]} AS {name}" for name, kind in columns)
    values = ", ".join("(" + ", ".join(map(quoted, row)) + ")" for row in rows or [(None,) * len(columns)])
    names = ", ".join(name for name, _ in columns)
    return f"SELECT {casts} FROM (VALUES {values}) AS given ({names})" + ("" if rows else " WHERE false")
