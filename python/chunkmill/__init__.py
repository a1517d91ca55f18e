"""Queries, and your own functions on every core, over more data than memory."""

from ._default import channel_load, configure, each, pmap, read, sql
from ._each import Outcome
from ._session import Session
from ._table import Table
from ._version import __version__
from .errors import (
    Cancelled,
    DataError,
    Error,
    FileError,
    MemoryLimitError,
    Note,
    RowFailure,
    SqlNameError,
    SqlSyntaxError,
    SqlTypeError,
    UnsupportedError,
    UsageError,
    WorkerError,
)

__all__ = [
    "Cancelled",
    "DataError",
    "Error",
    "FileError",
    "MemoryLimitError",
    "Note",
    "Outcome",
    "RowFailure",
    "Session",
    "SqlNameError",
    "SqlSyntaxError",
    "SqlTypeError",
    "Table",
    "UnsupportedError",
    "UsageError",
    "WorkerError",
    "__version__",
    "channel_load",
    "configure",
    "each",
    "pmap",
    "read",
    "sql",
]
