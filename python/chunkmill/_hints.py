"""Type hints as Arrow's types."""

from __future__ import annotations

import dataclasses
import datetime as dt
import inspect
import types
import typing
from collections.abc import Callable, Iterable
from typing import Any

import pyarrow as pa

_PLAIN: dict[object, pa.DataType] = {
    bool: pa.bool_(),
    int: pa.int64(),
    float: pa.float64(),
    str: pa.string(),
    bytes: pa.binary(),
    dt.date: pa.date32(),
    dt.datetime: pa.timestamp("us"),
    dt.time: pa.time64("us"),
    dt.timedelta: pa.duration("us"),
}


def hints(annotated: Any) -> dict[str, Any]:
    try:
        return typing.get_type_hints(annotated)
    except (NameError, TypeError):
        # It names something that only a type checker imports, or is a callable that has no hints.
        return {}


def is_optional(hint: object) -> bool:
    return typing.get_origin(hint) in (typing.Union, types.UnionType) and type(None) in typing.get_args(hint)


def _required(hint: Any) -> Any:
    others = [each for each in typing.get_args(hint) if each is not type(None)]
    return others[0] if is_optional(hint) and len(others) == 1 else hint


def _fields(hint: Any) -> dict[str, Any] | None:
    """Those of a `TypedDict`, a dataclass or a `NamedTuple`."""
    is_record = typing.is_typeddict(hint) or dataclasses.is_dataclass(hint) or hasattr(hint, "_fields")
    return hints(hint) if is_record and inspect.isclass(hint) else None


def arrow_type(hint: Any, around: tuple[object, ...] = ()) -> pa.DataType:
    """Null where the hint does not settle the type."""
    hint = _required(hint)
    if isinstance(hint, pa.DataType):
        return hint
    if typing.get_origin(hint) is list:
        item = arrow_type(typing.get_args(hint)[0], around)
        return item if item == pa.null() else pa.list_(item)
    if hint not in around and (fields := _fields(hint)):
        members = {name: arrow_type(own, (*around, hint)) for name, own in fields.items()}
        return pa.null() if pa.null() in members.values() else pa.struct(members.items())
    return _PLAIN.get(hint, pa.null())


def columns_of(function: Callable[..., Any], gives_many: bool) -> dict[str, pa.DataType]:
    """The columns that the hint of its result declares."""
    hint = hints(function).get("return")
    if gives_many:
        origin = typing.get_origin(hint)
        is_iterable = inspect.isclass(origin) and issubclass(origin, Iterable) and origin is not tuple
        hint = typing.get_args(hint)[0] if is_iterable else None
    if fields := _fields(_required(hint)):
        return {name: arrow_type(own) for name, own in fields.items()}
    return {} if arrow_type(hint) == pa.null() else {"value": arrow_type(hint)}
