"""What a code object can do, whatever its globals hold. Cached for the life of the code."""

from __future__ import annotations

import _string  # type: ignore[import-not-found]
import dis
import inspect
import weakref
from dataclasses import dataclass, field
from types import CodeType, EllipsisType, NoneType
from typing import Any, NamedTuple

from wsloop._isolation import allowed
from wsloop._isolation.refusal import MOVE_OUT, RETURN_IT, Refusal

# Types are compared by id: hashing a class would run its metaclass's code.
ATOMS = frozenset(
    map(id, (NoneType, EllipsisType, bool, int, float, complex, str, bytes, range, object))
)

_ATTRIBUTE_LOADS = ("LOAD_ATTR", "LOAD_METHOD")
_LOCAL_LOADS = ("LOAD_FAST", "LOAD_FAST_BORROW", "LOAD_FAST_CHECK", "LOAD_DEREF")
_FORBIDDEN = {
    "STORE_GLOBAL": ("writes the global `{}`", RETURN_IT),
    "DELETE_GLOBAL": ("deletes the global `{}`", RETURN_IT),
    "STORE_ATTR": ("sets the attribute `{}`", RETURN_IT),
    "DELETE_ATTR": ("deletes the attribute `{}`", RETURN_IT),
    "IMPORT_NAME": ("imports `{}`", "import it at the top of the module"),
    "LOAD_BUILD_CLASS": ("defines a class", "use tuples and dicts instead"),
    "BEFORE_ASYNC_WITH": ("uses `async with`", MOVE_OUT),
    "GET_AITER": ("uses `async for`", MOVE_OUT),
}


class GlobalUse(NamedTuple):
    """A global and the attributes read straight off it, as in `hashlib.sha256`."""

    name: str
    attributes: tuple[str, ...]
    line: int | None
    names_a_type: bool  # The use is `type(x).__name__`, which lets no class out.


@dataclass
class Summary:
    """Covers the code and all the functions and comprehensions defined inside it."""

    globals: list[GlobalUse] = field(default_factory=list)
    rebinds: dict[str, int | None] = field(default_factory=dict)  # Free variable: line.
    transcodes: bool = False  # It calls .encode() or .decode().
    computes: bool = False  # It has a loop, a method call or arithmetic that can take long.
    fault: tuple[int | None, str, str] | None = None  # Line, cause, remedy.


class _Op(NamedTuple):
    name: str
    argument: Any
    label: str
    line: int | None
    is_target: bool  # Control can arrive here other than from the previous instruction.


# Keyed by id because code objects from different files can compare equal. Any thread may fill
# it: the worst outcome of a race is a second scan.
_summaries: dict[int, tuple[weakref.ref[CodeType], Summary]] = {}


def summarise(code: CodeType) -> Summary:
    key = id(code)
    entry = _summaries.get(key)
    if entry is None:
        forget = _summaries.pop
        entry = _summaries[key] = (weakref.ref(code, lambda _: forget(key, None)), _scan(code))
    return entry[1]


def check(code: CodeType) -> Summary:
    summary = summarise(code)
    if summary.fault is not None:
        raise Refusal(code, *summary.fault)
    return summary


def attribute_fault(name: str) -> tuple[str, str]:
    if name in ("format", "format_map"):
        return f"calls `.{name}` on a template that could read attributes", "use an f-string"
    return f"uses the attribute `{name}`, which is not known to be safe", MOVE_OUT


def is_plain_template(template: object) -> bool:
    """Whether `template.format` looks up no attributes."""
    if type(template) is not str:
        return False
    try:
        return all(
            name is None or ("." not in name and is_plain_template(spec))
            for _, name, spec, _ in _string.formatter_parser(template)
        )
    except ValueError:
        return False


def _scan(code: CodeType) -> Summary:
    summary = Summary()
    if not allowed.KNOWN_PYTHON:
        summary.fault = None, "is bytecode of a Python that wsloop does not know", "upgrade wsloop"
    elif code.co_flags & (inspect.CO_ASYNC_GENERATOR | inspect.CO_ITERABLE_COROUTINE):
        cause = "is an async generator or a generator-based coroutine"
        summary.fault = code.co_firstlineno, cause, "return a list from an `async def` instead"
    else:
        _scan_instructions(code, summary)
    for constant in code.co_consts:
        if type(constant) is CodeType:
            inner = summarise(constant)
            summary.globals += inner.globals
            summary.transcodes |= inner.transcodes
            summary.computes = True
            summary.fault = summary.fault or inner.fault
            for name in inner.rebinds.keys() & code.co_freevars:
                summary.rebinds.setdefault(name, inner.rebinds[name])
        elif not _is_literal(constant):
            summary.fault = summary.fault or (None, "has a mutable constant", MOVE_OUT)
    return summary


def _is_literal(value: Any) -> bool:
    kind = type(value)
    if kind is slice:
        return _is_literal((value.start, value.stop, value.step))
    if kind is tuple or kind is frozenset:
        return all(map(_is_literal, value))
    return id(kind) in ATOMS


def _decode(code: CodeType) -> list[_Op]:
    ops = []
    is_target = False
    for each in dis.get_instructions(code):
        is_target |= each.is_jump_target
        if each.opname not in ("EXTENDED_ARG", "PRECALL"):
            line = each.positions.lineno if each.positions else None
            ops.append(_Op(each.opname, each.argval, each.argrepr, line, is_target))
            is_target = False
    return ops


def _scan_instructions(code: CodeType, summary: Summary) -> None:
    ops = _decode(code)
    vetted = 0  # Instructions before this index belong to a global's use.
    for index, op in enumerate(ops):
        if op.name in _ATTRIBUTE_LOADS and op.argument in ("encode", "decode"):
            summary.transcodes = True
        if index < vetted:
            continue
        summary.computes |= _computes(op)
        if op.name == "LOAD_GLOBAL":
            use, vetted = _global_use(ops, index)
            summary.globals.append(use)
        elif op.name in ("STORE_DEREF", "DELETE_DEREF"):
            if op.argument in code.co_freevars:
                summary.rebinds.setdefault(op.argument, op.line)
        elif fault := _fault(op, ops[index - 1]):
            # A write says more about a task than the first unknown attribute does.
            if op.name in _FORBIDDEN:
                summary.fault = op.line, *fault
                return
            summary.fault = summary.fault or (op.line, *fault)


def _computes(op: _Op) -> bool:
    if op.name == "BINARY_OP":
        return op.label.startswith(("*", "<<"))
    is_loop = "BACKWARD" in op.name and op.name != "JUMP_BACKWARD_NO_INTERRUPT"  # That is `await`.
    return is_loop or op.name in _ATTRIBUTE_LOADS


def _global_use(ops: list[_Op], index: int) -> tuple[GlobalUse, int]:
    """The use that starts at `index`, and the index after it."""
    load = ops[index]
    if load.argument == "type" and _reads_type_name(ops[index + 1 : index + 4]):
        return GlobalUse("type", (), load.line, True), index + 4
    end = index + 1
    while ops[end].name in _ATTRIBUTE_LOADS and not ops[end].is_target:
        end += 1
    attributes = tuple(op.argument for op in ops[index + 1 : end])
    return GlobalUse(load.argument, attributes, load.line, False), end


def _reads_type_name(ops: list[_Op]) -> bool:
    return (
        len(ops) == 3
        and not any(op.is_target for op in ops)
        and ops[0].name in _LOCAL_LOADS
        and ops[1][:2] == ("CALL", 1)
        and ops[2][:2] == ("LOAD_ATTR", "__name__")
    )


def _fault(op: _Op, previous: _Op) -> tuple[str, str] | None:
    if op.name in allowed.OPCODES:
        return None
    constant = previous.argument if previous.name == "LOAD_CONST" and not op.is_target else None
    if op.name in _ATTRIBUTE_LOADS:
        if op.argument in allowed.ATTRIBUTES:
            return None
        if op.argument == "format" and is_plain_template(constant):
            return None
        return attribute_fault(op.argument)
    if op.name == "MATCH_CLASS" and type(constant) is tuple:
        unknown = [name for name in constant if name not in allowed.ATTRIBUTES]
        return attribute_fault(unknown[0]) if unknown else None
    if op.name in ("CALL_INTRINSIC_1", "CALL_INTRINSIC_2") and op.label in allowed.INTRINSICS:
        return None
    if op.name in _FORBIDDEN:
        cause, remedy = _FORBIDDEN[op.name]
        return cause.format(op.argument), remedy
    return f"uses the instruction {op.name}, which is not known to be safe", MOVE_OUT
