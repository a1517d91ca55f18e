"""Where a table's rows start."""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from ._literals import literal
from ._nodes import Given, Read, portions
from .errors import UsageError

_FORMATS = ("csv", "json", "parquet", "arrow", "excel", "lines", "log")
_LOG_FORMATS = ("common", "combined", "syslog", "logfmt")
_TYPE_NAMES: dict[object, str] = {str: "VARCHAR", int: "BIGINT", float: "DOUBLE", bool: "BOOLEAN"}


def files(paths: Sequence[str | os.PathLike[str]], format: str | None, options: Mapping[str, Any]) -> Read:
    names, options = [os.fspath(path) for path in paths], dict(options)
    if "-" in names:
        raise UsageError("read standard input as an iterable, or by its path if it is a named pipe")
    if format in _LOG_FORMATS:
        format, options["format"] = "log", format
    elif format is not None and format not in _FORMATS:
        raise UsageError(f"format is one of {', '.join(_FORMATS + _LOG_FORMATS)}, and not {format}")
    if isinstance(types := options.get("types"), Mapping):
        options["types"] = {name: _TYPE_NAMES.get(own, own) for name, own in types.items()}
    if odd := [name for name in options if not name.isidentifier()]:
        raise UsageError(f"read has no option {odd[0]}")
    arguments = [literal(names[0] if len(names) == 1 else names), *(f"{name} => {literal(it)}" for name, it in options.items())]
    is_pipe = any(os.path.exists(name) and not (os.path.isfile(name) or os.path.isdir(name)) for name in names)
    return Read(f"read_{format or 'files'}({', '.join(arguments)})", is_pipe)


def given(source: Any) -> Given:
    import pyarrow as pa

    from ._dataframes import batches_in, is_table
    from ._values import batches_of

    is_one_shot = isinstance(source, Iterator | pa.RecordBatchReader)
    if is_table(source):
        return Given.of_batches(lambda: batches_in(source), is_one_shot)
    if isinstance(source, bytes) or not hasattr(source, "__iter__"):
        raise UsageError(f"a table is made of paths, an iterable or Arrow's stream, and not of {type(source).__name__}")
    return Given.of_batches(lambda: (batch for rows in portions(source) for batch in batches_of(rows, {})), is_one_shot)
