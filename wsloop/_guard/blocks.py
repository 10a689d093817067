"""Which `with` and `try` blocks a frame is in, and what it is about to enter or acquire.

A `with` block keeps its manager on the frame's stack, at a depth that the exception table gives.
"""

from __future__ import annotations

import dis
import functools
import inspect
import sys
from types import BuiltinMethodType, CellType, MemberDescriptorType, MethodType

import cython

if not cython.compiled:
    from types import CodeType, FrameType
    from typing import Any

    from wsloop._cpython.threads import frame_slot, variable_count

EXIT_SLOTS = 2 if sys.version_info >= (3, 14) else 1  # The method and its object may be apart.
ATTRIBUTES = "LOAD_ATTR", "LOAD_METHOD"
VARIABLES = "LOAD_FAST", "LOAD_FAST_BORROW", "LOAD_FAST_CHECK", "LOAD_DEREF"
NEVER_FALL_THROUGH = "RETURN_VALUE", "RETURN_CONST", "RAISE_VARARGS", "RERAISE", "JUMP_"


def owner_of(value: Any) -> Any:
    return value.__self__ if type(value) in (BuiltinMethodType, MethodType) else value


def managers(frame: FrameType) -> list[Any]:
    """Of the `with` blocks that it is in. It must be this thread's, or unable to run."""
    offset, found = frame.f_lasti, []
    for slots in blocks_at(frame.f_code, offset)[0]:
        values = [frame_slot(frame, offset, slot, False) for slot in slots]
        found.append(owner_of(values[0]) if values[-1] is None else owner_of(values[-1]))
    return found


def to_be_released(frame: FrameType) -> list[Any]:
    """Each `x` for which it is in a `try` whose `finally` begins with `x.release()`."""
    offset, found = frame.f_lasti, []
    for variable, names in blocks_at(frame.f_code, offset)[1]:
        if isinstance(variable, str):
            value = frame.f_globals.get(variable)
        else:
            value = frame_slot(frame, offset, variable, False)
            if type(value) is CellType:
                try:
                    value = value.cell_contents
                except ValueError:  # It has not been assigned yet.
                    continue
        for name in names:
            member = inspect.getattr_static(value, name, None)
            value = getattr(value, name, None) if type(member) is MemberDescriptorType else member
        found.append(value)
    return found


def being_acquired(frame: FrameType) -> Any:
    """Any thread's frame: the object that it is entering, or acquiring with no timeout."""
    offset = frame.f_lasti
    for slot in acquisitions(frame.f_code).get(offset, ()):
        value = frame_slot(frame, offset, slot, True)
        if value is not None:
            return owner_of(value)
    return None


def is_calling(frame: FrameType) -> bool:
    begun = [step for step in listing(frame.f_code)[0] if step.offset <= frame.f_lasti]
    return "CALL" in begun[-1].opname


@functools.lru_cache(maxsize=256)
def listing(code: CodeType) -> tuple[list[Any], dict[int, int], list[Any]]:
    """Its instructions, the index of the one at each offset, and its exception table."""
    bytecode: Any = dis.Bytecode(code)
    steps = list(bytecode)
    places = {step.offset: index for index, step in enumerate(steps)}
    return steps, places, list(bytecode.exception_entries)


@functools.lru_cache(maxsize=4096)
def blocks_at(code: CodeType, offset: int) -> tuple[list[range], list[tuple[Any, list[str]]]]:
    exits: list[range] = []
    releases: list[tuple[Any, list[str]]] = []
    if not code.co_exceptiontable:
        return exits, releases
    steps, places, entries = listing(code)
    for _ in entries:  # Each handler is covered by those of the blocks around it.
        covering = [entry for entry in entries if entry.start <= offset < entry.end]
        if not covering:
            break
        offset = covering[0].target
        first = places[offset] + 1
        if steps[first - 1].opname != "PUSH_EXC_INFO":
            continue
        if steps[first].opname == "WITH_EXCEPT_START":
            top = variable_count(code) + covering[0].depth
            exits.append(range(top - EXIT_SLOTS, top))
            continue
        names, load = [], steps[first]
        while steps[first + 1].opname in ATTRIBUTES:
            first += 1
            names.append(steps[first].argval)
        if names[-1:] == ["release"] and load.opname == "LOAD_GLOBAL":
            releases.append((load.argval, names[:-1]))
        elif names[-1:] == ["release"] and load.opname in VARIABLES:
            releases.append((load.arg, names[:-1]))
    return exits, releases


@functools.lru_cache(maxsize=256)
def acquisitions(code: CodeType) -> dict[int, tuple[int, ...]]:
    """By offset: the slots that may hold the object, the likelier first."""
    steps = listing(code)[0]
    depths, found, follows_a_method = stack_depths(code), {}, False
    for step in steps:
        top = variable_count(code) + depths.get(step.offset, 0) - 1
        if step.offset not in depths:
            continue
        if step.opname == "BEFORE_WITH":
            found[step.offset] = (top,)
        elif follows_a_method and step.opname in ("PRECALL", "CALL") and not step.arg:
            found[step.offset] = (top, top - 1)  # type: ignore[assignment]
        if step.opname not in ("PRECALL", "PUSH_NULL"):
            is_method = step.opname in (*ATTRIBUTES, "LOAD_SPECIAL")
            name = step.argrepr if step.opname == "LOAD_SPECIAL" else step.argval
            follows_a_method = is_method and name in ("acquire", "__enter__")
    return found  # type: ignore[return-value]


def stack_depths(code: CodeType) -> dict[int, int]:
    """Before each instruction that can be reached."""
    steps, places, entries = listing(code)
    start = min([step.offset for step in steps if step.opname == "RESUME"], default=0)
    pending = [(entry.target, entry.depth + 1 + entry.lasti) for entry in entries] + [(start, 0)]
    depths: dict[int, int] = {}
    while pending:
        offset, depth = pending.pop()
        for step in steps[places[offset] :]:
            if step.offset in depths:
                break
            depths[step.offset] = depth
            if step.opcode in dis.hasjrel and step.opname != "END_ASYNC_FOR":
                jumped = depth + dis.stack_effect(step.opcode, step.arg, jump=True)
                pending.append((step.argval, jumped))
            if step.opname.startswith(NEVER_FALL_THROUGH) and "_IF_" not in step.opname:
                break
            depth += dis.stack_effect(step.opcode, step.arg, jump=False)
    return depths
