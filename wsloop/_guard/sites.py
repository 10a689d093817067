"""What the bytecode says about places in a code object. Any thread may ask."""

from __future__ import annotations

import asyncio
import dis
import types
import weakref

import cython

if not cython.compiled:
    from typing import Any

    from wsloop._cpython.objects import address

TASK_METHODS = frozenset(dir(asyncio.Task))
FUTURE_CHANGES = frozenset(["cancel", "uncancel", "set_result", "set_exception"])
FUTURE_CALLS = FUTURE_CHANGES | {"done", "cancelled"}
NAMED_CALLABLES = (types.FunctionType, types.BuiltinFunctionType, types.MethodDescriptorType, type)
SHIFTED_NAMES = {dis.opmap["LOAD_GLOBAL"], dis.opmap["LOAD_ATTR"]}
VARIABLES = {code for name, code in dis.opmap.items() if name in ("LOAD_DEREF", "LOAD_FAST")}
VARIABLES.add(dis.opmap.get("LOAD_FAST_BORROW", -1))
KEYWORD_CALL = "LOAD_CONST", "CALL_KW"

# By address, as a code object is slow to hash. Each entry holds the weak reference that removes it.
_called_names: dict[int, tuple[object, Any]] = {}
_awaiting_lines: dict[int, tuple[object, Any]] = {}


def remember(cache: dict[int, tuple[object, Any]], code: types.CodeType, value: Any) -> Any:
    """It runs no Python code, as `id` would in an audit hook, and frees no entry in use."""
    key = address(code)
    cache.setdefault(key, (weakref.ref(code, lambda _: cache.pop(key, None)), value))
    return value


def forget() -> None:
    """For leak checks, which would count these caches."""
    _called_names.clear()
    _awaiting_lines.clear()


def is_always_this_callee(code: types.CodeType, offset: int, callee: Any) -> bool:
    """Guess whether a call site that has made one harmless call will only make such calls.

    It must call by the callee's own name, and not by one that a Future's or Task's methods have.
    """
    if type(callee) is types.MethodType:
        callee = callee.__func__
    if not isinstance(callee, NAMED_CALLABLES):
        return False
    name = callee.__name__
    if name == "<genexpr>":
        return True
    return bool(called_name(code, offset) == name) and name not in TASK_METHODS


def may_change_a_future(code: types.CodeType) -> bool:
    return not FUTURE_CHANGES.isdisjoint(code.co_names)


def calls_a_future(code: types.CodeType, offset: int) -> bool:
    """Whether a call may change a Future, or be the check before that."""
    name = called_name(code, offset)
    return name is None or name in FUTURE_CALLS


def called_name(code: types.CodeType, offset: int) -> Any:
    known = _called_names.get(address(code))
    names = known[1] if known else remember(_called_names, code, find_called_names(code))
    return names.get(offset)


def find_called_names(code: Any) -> dict[int, str]:
    """For each call's offset, the last name loaded from where the call starts in the source."""
    names, loaded = {}, {}
    bytecode = code.co_code
    extension = 0
    for index, (line, _, column, _) in enumerate(code.co_positions()):
        opcode, argument = bytecode[2 * index], bytecode[2 * index + 1] | extension
        extension = argument << 8 if opcode == dis.EXTENDED_ARG else 0
        if column is None or not opcode:
            continue
        if opcode in SHIFTED_NAMES:
            loaded[line, column] = code.co_names[argument >> 1]
        elif opcode in VARIABLES:
            loaded[line, column] = code._varname_from_oparg(argument)
        elif dis.opname[opcode].startswith("CALL") and (line, column) in loaded:
            names[2 * index] = loaded.pop((line, column))
    return names


def passes_eager_start(frame: types.FrameType) -> bool:
    """True if the call that a frame is making has that keyword. From Python 3.12."""
    code, before = frame.f_code, frame.f_lasti - 2
    bytecode = code.co_code
    opcode = dis.opname[bytecode[before]]
    if opcode != "KW_NAMES" and (opcode, dis.opname[bytecode[before + 2]]) != KEYWORD_CALL:
        return False
    extension = bytecode[before - 1] if bytecode[before - 2] == dis.EXTENDED_ARG else 0
    return "eager_start" in code.co_consts[extension << 8 | bytecode[before + 1]]


def awaiting_lines(code: types.CodeType) -> Any:
    known = _awaiting_lines.get(address(code))
    if known:
        return known[1]
    lines = {
        step.positions.lineno
        for step in dis.get_instructions(code)
        if step.opname in ("GET_AWAITABLE", "GET_ANEXT") and step.positions
    }
    return remember(_awaiting_lines, code, lines)
