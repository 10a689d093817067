"""The instructions that may touch shared state, and where in the frame their operands are."""

from __future__ import annotations

import dis
import enum
import sys
from collections.abc import Iterator
from types import CodeType
from typing import Any, NamedTuple


class Operation(enum.IntEnum):
    GLOBAL = enum.auto()
    CELL = enum.auto()
    ATTRIBUTE = enum.auto()
    ITEM = enum.auto()  # The key is in the slot after the container's.
    MEMBER = enum.auto()  # `in`: the key is in the slot before.
    WHOLE = enum.auto()
    SIZE = enum.auto()
    CALL = enum.auto()  # Two slots, of which either may be empty, then the arguments.
    WITH = enum.auto()
    WITH_FAILED = enum.auto()  # The bound __exit__ is about to be called.
    AWAIT = enum.auto()


class Use(NamedTuple):
    offset: int  # As hooks are told it.
    operation: Operation
    changes: str  # "", "store" or "delete".
    slot: int
    slots: int  # How many are in use.
    arguments: int  # For a call: the slot after its last positional or keyword argument.
    is_sole_argument: bool  # For a call: its result goes straight to the call in the slots below.
    name: str
    positions: Any


# The operation, its change, and how far from the top of the stack its subject is.
_USES: dict[str, tuple[Operation, str, int]] = {
    "LOAD_GLOBAL": (Operation.GLOBAL, "", 0),
    "STORE_GLOBAL": (Operation.GLOBAL, "store", 0),
    "DELETE_GLOBAL": (Operation.GLOBAL, "delete", 0),
    "LOAD_DEREF": (Operation.CELL, "", 0),
    "STORE_DEREF": (Operation.CELL, "store", 0),
    "DELETE_DEREF": (Operation.CELL, "delete", 0),
    "LOAD_ATTR": (Operation.ATTRIBUTE, "", 1),
    "STORE_ATTR": (Operation.ATTRIBUTE, "store", 1),
    "DELETE_ATTR": (Operation.ATTRIBUTE, "delete", 1),
    "BINARY_SUBSCR": (Operation.ITEM, "", 2),
    "STORE_SUBSCR": (Operation.ITEM, "store", 2),
    "DELETE_SUBSCR": (Operation.ITEM, "delete", 2),
    "CONTAINS_OP": (Operation.MEMBER, "", 1),
    "BINARY_SLICE": (Operation.WHOLE, "", 3),
    "STORE_SLICE": (Operation.WHOLE, "store", 3),
    "BEFORE_WITH": (Operation.WITH, "", 1),
    "GET_AWAITABLE": (Operation.AWAIT, "", 1),
    "GET_ANEXT": (Operation.AWAIT, "", 1),
    **dict.fromkeys(
        "GET_ITER UNPACK_SEQUENCE UNPACK_EX LIST_EXTEND SET_UPDATE DICT_UPDATE DICT_MERGE".split(),  # noqa: SIM905
        (Operation.WHOLE, "", 1),
    ),
}
_NEVER_GO_ON = {
    "RETURN_VALUE",
    "RETURN_CONST",
    "RAISE_VARARGS",
    "RERAISE",
    "JUMP_FORWARD",
    "JUMP_BACKWARD",
    "JUMP_BACKWARD_NO_INTERRUPT",
}
_GIVE_A_BOOL = "COMPARE_OP", "IS_OP", "CONTAINS_OP", "UNARY_NOT", "CHECK_EXC_MATCH"
_JUMPS = {*dis.hasjrel, *dis.hasjabs}
# 3.11 has its arguments in place at PRECALL, and counts them as gone after it.
_CALLS = ("PRECALL",) if sys.version_info < (3, 12) else ("CALL", "CALL_KW")


def variable_names(code: CodeType) -> list[str]:
    """In the order of their slots."""
    cells = [name for name in code.co_cellvars if name not in code.co_varnames]
    return [*code.co_varnames, *cells, *code.co_freevars]


def stack_depths(code: CodeType) -> dict[int, int]:
    """Before each instruction that can be reached. 3.12 and 3.13 do not tell this to a hook."""
    bytecode: Any = dis.Bytecode(code)
    instructions = list(bytecode)
    indexes = {instruction.offset: index for index, instruction in enumerate(instructions)}
    starts = [(entry.target, entry.depth + entry.lasti + 1) for entry in bytecode.exception_entries]
    starts.append((0, 0))
    depths: dict[int, int] = {}
    while starts:
        offset, depth = starts.pop()
        for index in range(indexes[offset], len(instructions)):
            instruction = instructions[index]
            if instruction.offset in depths:
                break
            depths[instruction.offset] = depth
            if instruction.opcode in _JUMPS and instruction.opname != "END_ASYNC_FOR":
                effect = dis.stack_effect(instruction.opcode, instruction.arg, jump=True)
                starts.append((instruction.argval, depth + effect))
            if instruction.opname in _NEVER_GO_ON:
                break
            if instruction.opname == "RETURN_GENERATOR":
                depth += 1  # What the first send gives it, which older versions do not count.
            else:
                depth += dis.stack_effect(instruction.opcode, instruction.arg, jump=False)
    return depths


def uses(code: CodeType) -> Iterator[Use]:
    depths, variables = stack_depths(code), len(variable_names(code))
    instructions = list(dis.get_instructions(code))
    # `x += 1` loads and stores at one position, and the store says it all.
    stored = {
        each.positions
        for each in instructions
        if each.opname.startswith("STORE_") and each.positions and each.positions.col_offset
    }
    prefix, previous = None, ""
    for index, instruction in enumerate(instructions):
        offset = instruction.offset if prefix is None else prefix
        prefix = offset if instruction.opname == "EXTENDED_ARG" else None
        use = _use(instruction, previous)
        previous = previous if prefix is not None else instruction.opname
        if use is None or offset not in depths:
            continue
        operation, changes, distance = use
        if operation <= Operation.ITEM and not changes and instruction.positions in stored:
            continue
        slots = variables + depths[offset]
        slot = instruction.arg or 0 if operation is Operation.CELL else slots - distance
        name = instruction.argval if isinstance(instruction.argval, str) else ""
        end = slot + 2 if instruction.opname == "WITH_EXCEPT_START" else slots
        end -= instruction.opname == "CALL_KW"
        following = instructions[index + 1 + (instruction.opname == "PRECALL")]
        is_sole = (following.opname, following.arg) == (_CALLS[0], 1)
        yield Use(
            offset, operation, changes, slot, slots, end, is_sole, name, instruction.positions
        )


def _use(instruction: dis.Instruction, previous: str) -> tuple[Operation, str, int] | None:
    name, argument = instruction.opname, instruction.arg or 0
    if name in _CALLS:
        return Operation.CALL, "", argument + 2 + (name == "CALL_KW")
    if name == "WITH_EXCEPT_START":
        is_a_pair = sys.version_info >= (3, 14)  # The function and its object, as for a call.
        return (Operation.CALL, "", 5) if is_a_pair else (Operation.WITH_FAILED, "", 4)
    if name == "BINARY_OP" and instruction.argrepr == "[]":
        return Operation.ITEM, "", 2
    if name == "BINARY_OP" and instruction.argrepr in ("+=", "-=", "*=", "|=", "&=", "^="):
        return Operation.WHOLE, "store", 2
    if sys.version_info >= (3, 13):
        is_a_test = name == "TO_BOOL"
    else:
        is_a_test = "IF_TRUE" in name or "IF_FALSE" in name or name == "UNARY_NOT"
    if is_a_test and previous not in _GIVE_A_BOOL:
        return Operation.SIZE, "", 1
    if name == "LOAD_ATTR" and sys.version_info >= (3, 12) and argument & 1:
        return None  # A method.
    return _USES.get(name)
