"""The user's functions, made ready for the workers."""

from __future__ import annotations

import functools
import inspect
import io
import marshal
from collections.abc import Callable, Mapping, Sequence
from types import CodeType
from typing import Any

import cloudpickle
import pyarrow as pa

from . import _hints
from ._keys import keys_of
from ._nodes import SqlFunction, Step
from ._stages import Filter, FlatMap, Load, Map, Scalar, Stage, class_of
from ._wire import encode
from .errors import UsageError


class _Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    """Keeps the file's name in code that goes by value, which cloudpickle drops and a traceback needs."""

    def reducer_override(self, value: object) -> Any:
        return (marshal.loads, (marshal.dumps(value),)) if isinstance(value, CodeType) else super().reducer_override(value)


def name_of(function: object) -> str:
    own = function.func if isinstance(function, functools.partial) else function
    return str(getattr(own, "__name__", type(own).__name__))


def _body(function: Callable[..., Any]) -> tuple[Callable[..., Any], int]:
    """What runs in a call, and how many of its parameters come before the arguments."""
    if own := class_of(function):
        return own.__call__, int(not isinstance(inspect.getattr_static(own, "__call__"), staticmethod))
    if inspect.ismethod(function):
        return function.__func__, 1
    return function, 0


def keys_used(function: Callable[..., Any], position: int = 0) -> list[str] | None:
    body, skipped = _body(function)
    return keys_of(body.__code__, skipped + position) if inspect.isfunction(body) else None


def declared(schema: pa.Schema | Mapping[str, Any] | None) -> dict[str, pa.DataType]:
    hints = dict(zip(schema.names, schema.types, strict=True)) if isinstance(schema, pa.Schema) else schema or {}
    types = {name: _hints.arrow_type(hint) for name, hint in hints.items()}
    if unknown := [name for name, own in types.items() if own == pa.null()]:
        raise UsageError(f"the type of {unknown[0]} must be one of pyarrow's, or such as int, str or list[float]")
    return types


def step(stage: Stage, on_error: str = "raise", *, is_named: bool = False, name: str | None = None) -> Step:
    """The function is pickled now, so it keeps the values that its variables have now."""
    name = name or name_of(stage.function)
    if on_error not in ("raise", "skip", "collect"):
        raise UsageError(f"on_error is one of raise, skip, collect, and not {on_error}")
    if not callable(stage.function):
        raise UsageError(f"{stage.function!r} is not a function")
    if inspect.iscoroutinefunction(_body(stage.function)[0]):
        raise UsageError(f"{name} is async, and only each() awaits a function")
    code = io.BytesIO()
    try:
        _Pickler(code).dump(stage)
    except Exception as cause:
        advice = "open such things in the __init__ of a class, which each worker builds"
        raise UsageError(f"{name} cannot be sent to a worker: {cause}; {advice}") from cause
    return Step(name, code.getvalue(), on_error, stage.columns, is_named, isinstance(stage, Filter), [])


def row_step(
    kind: type[Map | Filter | FlatMap],
    function: Callable[..., Any],
    columns: Sequence[str] | None,
    schema: pa.Schema | Mapping[str, Any] | None,
    on_error: str,
) -> Step:
    types = declared(schema) or _hints.columns_of(_body(function)[0], gives_many=issubclass(kind, FlatMap))
    used = keys_used(function) if columns is None and kind is not Load else columns
    return step(kind(function, used, types), on_error, is_named=columns is not None)


def in_sql(name: str, function: Callable[..., Any]) -> SqlFunction:
    body, skipped = _body(function)
    hints, parameters = _hints.hints(body), list(inspect.signature(body).parameters.values())[skipped:]
    own = [hints.get(it.name) for it in parameters if it.default is it.empty and it.kind <= it.POSITIONAL_OR_KEYWORD]
    result = _hints.arrow_type(hints.get("return"))
    if result == pa.null():
        raise UsageError(f"SQL needs the type of {name} before it runs: give it a hint, as in def {name}(x) -> float")
    types = [*map(_hints.arrow_type, own), result]
    signature = pa.record_batch([pa.nulls(0, it) for it in types], [str(at) for at in range(len(types))])
    stage = Scalar(function, None, {name: result}, [_hints.is_optional(hint) for hint in own])
    return SqlFunction(step(stage, name=name), bytes(encode(signature)))
