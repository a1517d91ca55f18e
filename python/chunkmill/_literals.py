"""Python's values as SQL, in which they stay values."""

import datetime as dt
import os
from collections.abc import Mapping
from decimal import Decimal
from numbers import Integral, Real

from .errors import UsageError


def quoted(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def literal(value: object) -> str:
    match value:
        case None:
            return "NULL"
        case bool():
            return str(value).upper()
        case str():
            return "'" + value.replace("'", "''") + "'"
        case os.PathLike():
            return literal(os.fsdecode(value))
        case Integral():
            return str(int(value))
        case Real():
            return f"'{float(value)!r}'::DOUBLE"
        case Decimal() if value.is_finite():
            scale = len(f"{value:f}".partition(".")[2])
            return f"'{value:f}'::DECIMAL(38, {scale})"
        case bytes():
            return f"unhex('{value.hex()}')"
        case dt.datetime():
            return f"{'TIMESTAMP' if value.utcoffset() is None else 'TIMESTAMPTZ'} '{value.isoformat(' ')}'"
        case dt.date():
            return f"DATE '{value.isoformat()}'"
        case dt.time():
            return f"TIME '{value.isoformat()}'"
        case dt.timedelta():
            return f"INTERVAL '{value.days} days {value.seconds} seconds {value.microseconds} microseconds'"
        case list() | tuple() | set() | frozenset() | range():
            return "[" + ", ".join(map(literal, value)) + "]"
        case Mapping():
            return "{" + ", ".join(f"{literal(str(key))}: {literal(item)}" for key, item in value.items()) + "}"
    if tolist := getattr(value, "tolist", None):
        return literal(tolist())
    raise UsageError(f"SQL has no value for {value!r}")
