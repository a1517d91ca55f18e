"""What can go wrong. An exception in your own function is none of these: it arrives as itself."""

from typing import Any, NamedTuple


class Error(Exception):
    """The base of chunkmill's own errors."""


class SqlSyntaxError(Error):
    """The text is not SQL."""


class SqlNameError(Error):
    """A column, table or function is unknown or ambiguous."""


class SqlTypeError(Error):
    """An operation does not take values of this type."""


class DataError(Error):
    """A value cannot be converted or computed, as in an overflow."""


class UnsupportedError(Error):
    """The SQL is valid, but chunkmill does not run it."""


class FileError(Error):
    """A file or store is missing or broken, or cannot be written."""


class MemoryLimitError(Error):
    """The session's memory limit is too low for the work."""


class Cancelled(Error):
    """The session was closed under the work."""


class UsageError(Error, ValueError):
    """A setting or an argument is wrong, whatever the data."""


class WorkerError(Error):
    """A process has died, or could not hand over what it had."""


class Note(UserWarning):
    """Something about the input that did not stop the work."""


class RowFailure(NamedTuple):
    """A row that `on_error="collect"` has left out."""

    exception: BaseException
    row: Any
    file: str | None
    line: int | None


_KINDS: dict[str, type[Error]] = {
    "Syntax": SqlSyntaxError,
    "Name": SqlNameError,
    "Type": SqlTypeError,
    "Value": DataError,
    "Unsupported": UnsupportedError,
    "File": FileError,
    "Memory": MemoryLimitError,
    "Cancelled": Cancelled,
    "Usage": UsageError,
    "Worker": WorkerError,
}


def _of_kind(kind: str, message: str) -> Error:
    return _KINDS.get(kind, Error)(message)
