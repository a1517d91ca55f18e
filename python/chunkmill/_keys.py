"""Which columns a function looks at, as far as its bytecode proves it."""

import dis
from types import CodeType

_CALLS = ("PRECALL", "CALL")
_CONSTANTS = ("LOAD_CONST", "LOAD_SMALL_INT")
_INTROSPECTION = {"locals", "vars", "eval", "exec", "f_locals", "breakpoint"}


def _key(following: list[dis.Instruction]) -> object:
    """The constant in `row[constant]`, `row.get(constant)` or `row.get(constant, constant)`."""
    match following:
        case [key, use, *_] if key.opname == "LOAD_CONST" and (use.opname == "BINARY_SUBSCR" or use.argrepr == "[]"):
            return key.argval
        case [get, key, *rest] if get.opname in ("LOAD_METHOD", "LOAD_ATTR") and get.argval == "get":
            has_default = bool(rest) and rest[0].opname in _CONSTANTS
            is_called = any(it.opname in _CALLS and it.arg == 1 + has_default for it in rest[has_default:][:1])
            return key.argval if key.opname == "LOAD_CONST" and is_called else None
    return None


def keys_of(code: CodeType, position: int) -> list[str] | None:
    """`None` if the parameter at `position` is used in any other way than to look up constant keys."""
    if code.co_argcount <= position or _INTROSPECTION.intersection(code.co_names):
        return None
    row, instructions = code.co_varnames[position], list(dis.get_instructions(code))
    if row in code.co_cellvars:
        return None
    keys: dict[str, None] = {}
    for at, instruction in enumerate(instructions):
        # One instruction may load two variables.
        names = instruction.argval if isinstance(instruction.argval, tuple) else (instruction.argval,)
        if "FAST" not in instruction.opname or row not in names:
            continue
        key = _key(instructions[at + 1 : at + 5])
        if not isinstance(key, str) or "LOAD" not in instruction.opname or row in names[:-1]:
            return None
        keys[key] = None
    return list(keys)
