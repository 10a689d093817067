"""Turns bytecode into operations on registers. Cached for the life of the code.

Each instruction's result has a register. A variable or stack slot is a bit mask of the registers
that may have filled it, so rebinding a name forgets its old value. The mask 0 is C's NULL.
"""

from __future__ import annotations

import dis
import inspect
import sys
import weakref
from collections.abc import Callable, Container
from types import CodeType
from typing import Any, NamedTuple

from wsloop._isolation.refusal import MOVE_OUT

KNOWN_PYTHON = sys.implementation.name == "cpython" and (3, 11) <= sys.version_info[:2] <= (3, 15)

# Registers: any atom, any exception, the frame's slots on entry, then one for each operation.
ATOM, RAISED, FIRST_SLOT = 0, 1, 2
_ATOM = 1 << ATOM

_VERSION = sys.version_info[:2]
_UNKNOWN = object()
_dis: Any = dis


class Operation(NamedTuple):
    """A call of the Site method `name`: with the result, the operands, then the details."""

    name: str
    result: int
    operands: tuple[int, ...]
    details: tuple[Any, ...]


def _names(text: str) -> frozenset[str]:
    return frozenset(text.split())


# These only drop values, or push atoms.
_PLAIN = _names("""
    COPY_FREE_VARS DELETE_FAST END_FOR EXTENDED_ARG JUMP_BACKWARD JUMP_BACKWARD_NO_INTERRUPT
    JUMP_FORWARD MATCH_MAPPING MATCH_SEQUENCE NOP NOT_TAKEN POP_EXCEPT POP_ITER
    POP_JUMP_BACKWARD_IF_NONE POP_JUMP_BACKWARD_IF_NOT_NONE POP_JUMP_FORWARD_IF_NONE
    POP_JUMP_FORWARD_IF_NOT_NONE POP_JUMP_IF_NONE POP_JUMP_IF_NOT_NONE POP_TOP RESUME
    GET_AWAITABLE GET_YIELD_FROM_ITER RERAISE
""")
_ENDS = _names("""
    JUMP_BACKWARD JUMP_BACKWARD_NO_INTERRUPT JUMP_FORWARD RAISE_VARARGS RERAISE RETURN_CONST
    RETURN_VALUE
""")
# The operation, how many values it pops, and whether it pushes its result.
_SIMPLE = {
    "BINARY_SUBSCR": ("get_item", 2, True),
    "COMPARE_OP": ("compare", 2, True),
    "CONTAINS_OP": ("contains", 2, True),
    "CONVERT_VALUE": ("show", 1, True),
    "DELETE_SUBSCR": ("delete_item", 2, False),
    "FORMAT_SIMPLE": ("show", 1, True),
    "INTRINSIC_LIST_TO_TUPLE": ("to_tuple", 1, True),
    "INTRINSIC_UNARY_POSITIVE": ("unary", 1, True),
    "LIST_TO_TUPLE": ("to_tuple", 1, True),
    "RETURN_VALUE": ("give_back", 1, False),
    "STORE_SUBSCR": ("set_item", 3, False),
    "TO_BOOL": ("test", 1, True),
    "UNARY_INVERT": ("unary", 1, True),
    "UNARY_NEGATIVE": ("unary", 1, True),
    "UNARY_NOT": ("test", 1, True),
    "UNARY_POSITIVE": ("unary", 1, True),
    "YIELD_VALUE": ("give", 1, True),
}
# The same, for those that name something.
_NAMED = {
    "DELETE_ATTR": ("delete_attribute", 1, False),
    "STORE_ATTR": ("set_attribute", 2, False),
    "STORE_GLOBAL": ("set_global", 1, False),
}
_BUILT = {"BUILD_LIST": list, "BUILD_SET": set, "BUILD_SLICE": slice, "BUILD_TUPLE": tuple}
_ADDING = {
    "DICT_MERGE": "merge",
    "DICT_UPDATE": "merge",
    "LIST_APPEND": "put",
    "LIST_EXTEND": "put_all",
    "SET_ADD": "put",
    "SET_UPDATE": "put_all",
}
_FORBIDDEN = {
    "DELETE_GLOBAL": ("deletes the global `{}`", MOVE_OUT),
    "GET_AITER": ("uses `async for`", MOVE_OUT),
    "LOAD_BUILD_CLASS": ("defines a class", "define it at the top of the module"),
}


def slot_count(code: CodeType) -> int:
    return len({*code.co_varnames, *code.co_cellvars}) + len(code.co_freevars)


class Routine:
    """A code object from one point on: its start, or where a paused frame will resume."""

    def __init__(self, code: CodeType, offset: int | None, stack: tuple[bool, ...]) -> None:
        listing = dis.Bytecode(code)
        self.instructions = list(listing)
        self.operations: dict[int, list[Operation]] = {}
        self.after_await: dict[int, int] = {}  # From a SEND to where it goes when it is done.
        self.has_handlers = any(each.opname == "PUSH_EXC_INFO" for each in self.instructions)
        self.slots = slot_count(code)
        self._index = {each.offset: at for at, each in enumerate(self.instructions)}
        self._handlers = {
            offset: entry
            for entry in listing.exception_entries  # type: ignore[attr-defined]
            for offset in range(entry.start, entry.end, 2)
        }
        self._successors: dict[int, set[int]] = {}
        self._regions: dict[int, list[int]] = {}
        self._states: dict[int, list[int]] = {}
        self._pending: set[int] = set()
        self._constants: dict[int, object] = {}  # By mask.
        self._tuples: dict[int, tuple[int, ...]] = {}  # By mask: what BUILD_TUPLE put in it.
        self._globals: dict[int, str] = {}  # By mask.
        self._registers: dict[tuple[int, int], int] = {}  # By instruction and operation.
        self._keywords: tuple[str, ...] = ()
        self._base = FIRST_SLOT + self.slots + len(stack) + 1
        self._paused = (1 << len(stack)) - 1 << FIRST_SLOT + self.slots  # The stack's registers.
        self._code: Any = code

        present = (True,) * self.slots + stack
        state = [is_there << (FIRST_SLOT + at) for at, is_there in enumerate(present)]
        self.start = 0
        if offset is not None:
            self.start = self._index[offset]
            self.start += self.instructions[self.start].opname in (
                "RETURN_GENERATOR",
                "YIELD_VALUE",
            )
            state.append(1 << (self._base - 1))
        self.sent = self._base - 1  # The register for what resumes a paused frame.
        self._at, self._state = self.start, state
        cause = None
        if not KNOWN_PYTHON:
            cause = "is bytecode of a Python that wsloop does not know", "upgrade wsloop"
        elif code.co_flags & (inspect.CO_ASYNC_GENERATOR | inspect.CO_ITERABLE_COROUTINE):
            cause = "is an async generator or a generator-based coroutine", MOVE_OUT
        if cause is None:
            self._merge(self.start, state)
        else:
            self.operations[self.start] = [Operation("refuse", 0, (), cause)]
        while self._pending:
            self._pending.remove(at := min(self._pending))
            self._follow(at)
        del self._code, self._states, self._constants

    def region(self, start: int) -> list[int]:
        """The instructions that can run from `start` on, unless an await ends."""
        if start not in self._regions:
            found = {start, *self.reach(start)}
            self._regions[start] = sorted(at for at in found if self.operations.get(at))
        return self._regions[start]

    def reach(self, start: int, ended: Container[int] | None = None) -> set[int]:
        """What can follow `start`: with the awaits in `ended` over at once, or with all waiting."""
        found: set[int] = set()
        pending = [start]
        while pending:
            at = pending.pop()
            new = self._successors.get(at, set())
            if ended is not None and at in self.after_await:
                new = new - {at + 1} | ({self.after_await[at]} if at in ended else set())
            pending += new - found
            found |= new
        return found

    def _merge(self, target: int, state: list[int]) -> None:
        known = self._states.get(target)
        merged = state[:] if known is None else [a | b for a, b in zip(known, state, strict=True)]
        if merged != known:
            self._states[target] = merged
            self._pending.add(target)

    def _branch(self, offset: int, state: list[int]) -> None:
        self._successors[self._at].add(self._index[offset])
        self._merge(self._index[offset], state)

    def _follow(self, at: int) -> None:
        self._state = state = self._states[at][:]
        while True:
            each = self.instructions[at]
            self._at = at
            self.operations[at] = []
            successors = self._successors.setdefault(at, set())
            if handler := self._handlers.get(each.offset):
                # In 3.15, a generator expression's handler starts before its stack is that deep.
                kept = (state + [0] * handler.depth)[: self.slots + handler.depth]
                self._branch(handler.target, kept + [_ATOM] * handler.lasti + [1 << RAISED])
            if not self._translate(each) or each.opname in _ENDS:
                return
            at += 1
            successors.add(at)
            if self.instructions[at].is_jump_target or at in self._states:
                return self._merge(at, state)

    def _emit(self, name: str, *operands: int, details: tuple[Any, ...] = ()) -> int:
        emitted = self.operations[self._at]
        result = self._registers.setdefault(
            (self._at, len(emitted)), self._base + len(self._registers)
        )
        emitted.append(Operation(name, result, operands, details))
        return 1 << result

    def _pop(self, count: int) -> list[int]:
        popped = self._state[len(self._state) - count :]
        del self._state[len(self._state) - count :]
        return popped

    def _push(self, *masks: int) -> None:
        self._state += masks

    def _resize(self, state: list[int], change: int) -> list[int]:
        state[len(state) + min(change, 0) :] = [_ATOM] * change
        return state

    def _translate(self, each: dis.Instruction) -> bool:
        name, state = each.opname, self._state
        if name.startswith("CALL_INTRINSIC"):
            name = each.argrepr
        if name == "CLEANUP_THROW":
            return False  # It goes on only as its SEND would.
        effect = dis.stack_effect(each.opcode, each.arg, jump=False)
        depth = len(state) + effect
        method: Callable[[Any], None] | None = getattr(self, f"_on_{name.lower()}", None)
        is_jump = each.opcode in dis.hasjrel
        if name.endswith(("_IF_TRUE", "_IF_FALSE", "_OR_POP")):
            self._emit("test", state[-1])
        elif name not in _PLAIN and method is None:
            return self._translate_by_table(name, each)
        if method is None:
            if is_jump:
                change = dis.stack_effect(each.opcode, each.arg, jump=True)
                self._branch(each.argval, self._resize(state[:], change))
                # An await is a loop too, but one that cannot be interrupted.
                if "BACKWARD" in name and "INTERRUPT" not in name:
                    self._emit("repeat")
            self._resize(state, effect)
        else:
            method(each)
            # Before 3.13, `dis` counts these in another instruction's effect.
            is_irregular = name in ("CALL", "PRECALL", "RETURN_GENERATOR") and _VERSION < (3, 13)
            assert is_irregular or name in _ENDS or len(state) == depth, (name, len(state), depth)
        return True

    def _translate_by_table(self, name: str, each: Any) -> bool:
        state = self._state
        if entry := _SIMPLE.get(name) or _NAMED.get(name):
            details = (each.argval,) if name in _NAMED else ()
            result = self._emit(entry[0], *self._pop(entry[1]), details=details)
            state += [result] * entry[2]
        elif name in _BUILT:
            parts = self._pop(each.arg)
            self._push(self._emit("build", *parts, details=(_BUILT[name],)))
            self._tuples[state[-1]] = tuple(parts)
        elif name in _ADDING:
            value = state.pop()
            self._emit(_ADDING[name], state[-each.arg], value)
        elif name.startswith(("LOAD_FAST", "STORE_FAST", "LOAD_CLOSURE")):
            verbs = [word for word in name.split("_") if word in ("LOAD", "STORE")]
            slots = divmod(each.arg, 16) if len(verbs) == 2 else (each.arg,)
            for verb, slot in zip(verbs, slots, strict=True):
                if verb == "LOAD":
                    state.append(state[slot])
                else:
                    state[slot] = state.pop()
        else:
            unknown = f"uses the instruction {name}, which is not known to be safe", MOVE_OUT
            cause, remedy = _FORBIDDEN.get(name, unknown)
            self._emit("refuse", details=(cause.format(each.argval), remedy))
            return False
        return True

    # Constants, variables and the stack.

    def _push_constant(self, value: object) -> None:
        self._push(self._emit("constant", details=(value,)))
        self._constants[self._state[-1]] = value

    def _on_load_const(self, each: Any) -> None:
        self._push_constant(each.argval)

    _on_load_small_int = _on_load_const

    def _on_load_common_constant(self, each: Any) -> None:
        self._push_constant(_dis._common_constants[each.arg])

    def _on_load_assertion_error(self, each: Any) -> None:
        self._push_constant(AssertionError)

    def _on_return_const(self, each: Any) -> None:
        self._emit("give_back", self._emit("constant", details=(each.argval,)))

    def _on_return_generator(self, each: Any) -> None:
        self._push(_ATOM)

    def _on_push_null(self, each: Any) -> None:
        self._push(0)

    def _on_copy(self, each: Any) -> None:
        self._push(self._state[-each.arg])

    def _on_swap(self, each: Any) -> None:
        state = self._state
        state[-1], state[-each.arg] = state[-each.arg], state[-1]

    def _on_load_global(self, each: Any) -> None:
        result = self._emit("get_global", details=(each.argval,))
        self._globals[result] = each.argval
        self._push(*((result,) if not each.arg & 1 else self._with_null(result)))

    def _with_null(self, mask: int) -> tuple[int, int]:
        return (mask, 0) if _VERSION >= (3, 13) else (0, mask)

    def _on_make_cell(self, each: Any) -> None:
        self._state[each.arg] = self._emit("make_cell", self._state[each.arg])

    def _on_load_deref(self, each: Any) -> None:
        self._push(self._emit("get_cell", self._state[each.arg]))

    def _on_store_deref(self, each: Any) -> None:
        self._emit("set_cell", self._state[each.arg], self._state.pop(), details=(each.argval,))

    def _on_delete_deref(self, each: Any) -> None:
        self._emit("set_cell", self._state[each.arg], _ATOM, details=(each.argval,))

    def _on_import_name(self, each: Any) -> None:
        level, names = self._pop(2)
        is_absolute = self._constants.get(level) == 0
        is_whole = self._constants.get(names, _UNKNOWN) is None
        self._push(self._emit("import_module", details=(each.argval, is_absolute, is_whole)))

    def _on_import_from(self, each: Any) -> None:
        self._push(self._emit("get_attribute", self._state[-1], details=(each.argval,)))

    # Attributes, items and operators.

    def _on_load_attr(self, each: Any) -> None:
        result = self._emit("get_attribute", self._state.pop(), details=(each.argval,))
        is_method = dis.stack_effect(each.opcode, each.arg)
        self._push(*(self._with_null(result) if is_method else (result,)))

    _on_load_method = _on_load_attr

    def _on_load_super_attr(self, each: Any) -> None:
        proxy = self._emit("call_with", *self._pop(3), details=((), ()))
        result = self._emit("get_attribute", proxy, details=(each.argval,))
        self._push(*(self._with_null(result) if each.arg & 1 else (result,)))

    def _on_binary_op(self, each: Any) -> None:
        if each.argrepr == "[]":
            self._push(self._emit("get_item", *self._pop(2)))
        else:
            left, right = self._pop(2)
            is_number = type(self._constants.get(right)) in (int, float)
            self._push(self._emit("binary", left, right, details=(each.argrepr, is_number)))

    def _on_binary_slice(self, each: Any) -> None:
        key = self._emit("build", *self._pop(2), details=(slice,))
        self._push(self._emit("get_item", self._state.pop(), key))

    def _on_store_slice(self, each: Any) -> None:
        key = self._emit("build", *self._pop(2), details=(slice,))
        self._emit("set_item", *self._pop(2), key)

    def _on_is_op(self, each: Any) -> None:
        self._state[-2:] = [_ATOM]

    def _on_build_string(self, each: Any) -> None:
        parts = self._pop(each.arg)
        self._push(parts[0] if len(parts) == 1 else _ATOM)

    def _on_build_map(self, each: Any) -> None:
        self._push(self._emit("build_dict", *self._pop(2 * each.arg)))

    def _on_build_const_key_map(self, each: Any) -> None:
        *values, _ = self._pop(each.arg + 1)
        self._push(self._emit("build_dict", *(part for v in values for part in (_ATOM, v))))

    def _on_map_add(self, each: Any) -> None:
        key, value = self._pop(2)
        self._emit("set_item", value, self._state[-each.arg], key)

    def _on_format_value(self, each: Any) -> None:
        if each.arg & 4:
            self._on_format_with_spec(each)
        else:
            self._push(self._emit("show", self._state.pop()))

    def _on_format_with_spec(self, each: Any) -> None:
        value, spec = self._pop(2)
        text = self._constants.get(spec)
        if type(text) is not str or text.endswith("n") or "%" in text[:-1]:
            self._emit("format_by_locale")
        self._push(self._emit("show", value | spec))

    # Iteration.

    def _on_get_iter(self, each: Any) -> None:
        """An iterable stands for its iterator. 3.15 keeps an index above it."""
        self._emit("iterate", self._state[-1])
        self._resize(self._state, dis.stack_effect(each.opcode, each.arg))

    def _on_for_iter(self, each: Any) -> None:
        result = self._emit("iterate", self._state[-2 if _VERSION >= (3, 15) else -1])
        change = dis.stack_effect(each.opcode, each.arg, jump=True)
        self._branch(each.argval, self._resize(self._state[:], change))
        self._push(result)

    def _on_unpack_sequence(self, each: Any) -> None:
        value = self._state.pop()
        if not 0 < each.arg <= 6:
            self._push(*[self._emit("iterate", value)] * each.arg)
        else:
            parts = [self._emit("unpack", value, details=(at, each.arg)) for at in range(each.arg)]
            self._push(*reversed(parts))

    def _on_unpack_ex(self, each: Any) -> None:
        item = self._emit("iterate", self._state.pop())
        rest = self._emit("build", item, details=(list,))
        self._push(*[item] * (each.arg >> 8), rest, *[item] * (each.arg & 255))

    def _on_send(self, each: Any) -> None:
        state = self._state
        result = self._emit("delegate", state[-3 if _VERSION >= (3, 15) else -2])
        done = self._resize(state[:], dis.stack_effect(each.opcode, each.arg, jump=True))
        done[-1] = result
        self.after_await[self._at] = self._index[each.argval]
        self._merge(self._index[each.argval], done)
        state[-1] = _ATOM

    def _on_end_send(self, each: Any) -> None:
        self._state[dis.stack_effect(each.opcode, each.arg) - 1 : -1] = []

    # Calls and functions.

    def _on_precall(self, each: Any) -> None:
        """3.11's CALL does all that matters."""

    def _on_kw_names(self, each: Any) -> None:
        self._keywords = self._code.co_consts[each.arg]

    def _on_call_kw(self, each: Any) -> None:
        self._keywords = self._constants[self._state.pop()]  # type: ignore[assignment]
        self._on_call(each)

    def _callees(self, first: int, second: int) -> list[list[int]]:
        """A paused frame keeps a method apart from its receiver. Elsewhere they are one value."""
        kept = first & self._paused
        pairs = [(kept, second & self._paused or second)] if kept else []
        pairs.append((first & ~kept, second & ~self._paused if kept else second))
        if kept and not pairs[1][0] and not second & self._paused:
            del pairs[1]
        return [[mask for mask in pair if mask] for pair in pairs if any(pair)]

    def _on_call(self, each: Any) -> None:
        arguments = self._pop(each.arg)
        callees = self._callees(*self._pop(2))
        code, state = self._code, self._state
        is_super = any(self._globals.get(callee[0]) == "super" for callee in callees)
        if is_super and "__class__" in code.co_freevars and not arguments and code.co_argcount:
            cell = self.slots - len(code.co_freevars) + code.co_freevars.index("__class__")
            is_cell = code.co_varnames[0] in code.co_cellvars
            first = self._emit("get_cell", state[0]) if is_cell else state[0]
            arguments = [self._emit("get_cell", state[cell]), first]
        result = 0
        for callee in callees or [[0]]:
            operands = callee + arguments
            details = self._keywords, tuple(map(self._constants.get, operands[1:]))
            result |= self._emit("call_with", *operands, details=details)
        self._keywords = ()
        self._push(result)

    def _on_call_function_ex(self, each: Any) -> None:
        keywords = self._state.pop() if _VERSION >= (3, 14) or each.arg & 1 else 0
        first, second, arguments = self._pop(3)
        self._push(self._emit("call_spread", first | second, arguments, keywords))

    def _on_make_function(self, each: Any) -> None:
        code = self._constants[self._state.pop()]
        function = self._emit("make_function", details=(code,))
        for flag in (8, 4, 2, 1):
            if (each.arg or 0) & flag:
                self._furnish(function, flag, self._state.pop())
        self._push(function)

    def _on_set_function_attribute(self, each: Any) -> None:
        value, function = self._pop(2)
        self._furnish(function, each.arg, value)
        self._push(function)

    def _furnish(self, function: int, flag: int, value: int) -> None:
        if flag == 8:
            self._emit("set_closure", function, *self._tuples[value])
        elif flag in (1, 2):
            self._emit("set_defaults", function, value)

    # Exceptions and `with`.

    def _on_raise_varargs(self, each: Any) -> None:
        for value in self._pop(each.arg):
            self._emit("throw", value)

    def _on_push_exc_info(self, each: Any) -> None:
        self._state.insert(-1, 1 << RAISED)

    def _on_check_exc_match(self, each: Any) -> None:
        self._state[-1] = _ATOM

    def _on_check_eg_match(self, each: Any) -> None:
        self._emit("split_group")
        self._state[-2:] = [1 << RAISED | _ATOM] * 2

    def _on_prep_reraise_star(self, each: Any) -> None:
        self._state[-2:] = [1 << RAISED | _ATOM]

    _on_intrinsic_prep_reraise_star = _on_prep_reraise_star

    def _on_intrinsic_stopiteration_error(self, each: Any) -> None:
        self._state[-1] = 1 << RAISED

    def _on_before_with(self, each: Any, prefix: str = "") -> None:
        manager = self._state.pop()
        leave = self._emit("get_special", manager, details=(f"__{prefix}exit__",))
        enter = self._emit("get_special", manager, details=(f"__{prefix}enter__",))
        self._push(leave, self._emit("call_with", enter, details=((), ())))

    def _on_before_async_with(self, each: Any) -> None:
        self._on_before_with(each, "a")

    def _on_load_special(self, each: Any) -> None:
        self._push(self._emit("get_special", self._state.pop(), details=(each.argrepr,)), 0)

    def _on_with_except_start(self, each: Any) -> None:
        leave = self._state[-5:-3] if _VERSION >= (3, 14) else [self._state[-4], 0]
        results = [self._emit("leave_with_error", *callee) for callee in self._callees(*leave)]
        self._push(sum(results))

    # `match`.

    def _on_get_len(self, each: Any) -> None:
        self._push(self._emit("test", self._state[-1]))

    def _on_match_keys(self, each: Any) -> None:
        self._push(self._emit("match_keys", *self._state[-2:]))

    def _on_match_class(self, each: Any) -> None:
        subject, cls, names = self._pop(3)
        details = self._constants[names], each.arg
        self._push(self._emit("match_class", subject, cls, details=details))


# Keyed by id because code objects from different files can compare equal. Any thread may fill
# it: the worst outcome of a race is a second translation.
_routines: dict[int, tuple[weakref.ref[CodeType], dict[object, Routine]]] = {}


def routine_of(code: CodeType, offset: int | None = None, stack: tuple[bool, ...] = ()) -> Routine:
    """`stack` says which of a paused frame's stack slots are not NULL."""
    key = id(code)
    entry = _routines.get(key)
    if entry is None:
        forget = _routines.pop
        entry = _routines[key] = weakref.ref(code, lambda _: forget(key, None)), {}
    if (offset, stack) not in entry[1]:
        entry[1][offset, stack] = Routine(code, offset, stack)
    return entry[1][offset, stack]


def translation_ns(code: CodeType, offset: int | None, stack: tuple[bool, ...]) -> int:
    """How long `routine_of` will take, at the least: about half of what was measured."""
    entry = _routines.get(id(code))
    return 0 if entry and (offset, stack) in entry[1] else 3000 * len(code.co_code)
