"""The guard's events on Python 3.12 and later, from sys.monitoring.

Starts, resumes, throws and unwinds are heard everywhere; all else only in the code objects that
need it. Places that can never matter switch their event off after the first time.
"""

from __future__ import annotations

import sys
import types
from _thread import allocate_lock
from os import getpid

import cython

from wsloop._cpython.compat import Future
from wsloop._cpython.tool_ids import claim_tool, find_tool, tool_names

if not cython.compiled:
    from typing import Any

    from wsloop._cpython.frames import (
        ASYNC_FLAGS,
        CO_COROUTINE,
        END_ASYNC_FOR,
        END_SEND,
        GET_ANEXT,
        GET_AWAITABLE,
        PUSH_EXC_INFO,
        SEES_THE_STACK,
        code_address,
        code_flags,
        current_frame,
        event_detail,
        event_offset,
        filename_address,
        frame_code,
        instruction,
        is_listening,
    )
    from wsloop._cpython.objects import argument, arguments, keywords, new_method, uncounted
    from wsloop._cpython.threads import add_headroom
    from wsloop._guard.connections import Connection, Holder, current_holder
    from wsloop._guard.rules import (
        ASYNCIO,
        FLAGS,
        FRAMEWORK,
        HEADROOM,
        HOLDS,
        LIBRARY,
        LOCKING,
        NEUTRAL,
        PARALLEL,
        PINS,
        WATCHED,
        WAY_IN,
        Rules,
        is_from_the_toolkit,
    )
    from wsloop._guard.sites import (
        calls_a_future,
        is_always_this_callee,
        may_change_a_future,
        remember,
    )
    from wsloop._guard.table import AddressTable
    from wsloop._guard.thread import GuardedThread, stepping_thread
    from wsloop._scheduler.thread import current_thread_address

monitoring: Any = getattr(sys, "monitoring")  # noqa: B009 (mypy may be checking for 3.11)
events = monitoring.events
DISABLE = monitoring.DISABLE
CALLS = events.CALL
EXITS = events.PY_RETURN | events.PY_YIELD
IN_NEUTRAL_COROUTINES = CALLS | events.INSTRUCTION
IN_PARALLEL_CODE = CALLS | EXITS | events.INSTRUCTION
RESUMED_AFTER_YIELD = 1
MAP, FILTER = map, filter
NAME = "wsloop"

# Changed under the lock in `hooks`; callbacks read them from any thread.
tool = -1
live_rules: list[Rules] = []
rule_changes = 0  # A verdict from before a change must not switch an event off after it.
# By process, as a forked child runs hooks before its handlers could renew a held lock.
locks: dict[int, Any] = {}
instrumented: dict[int, tuple[Any, Any]] = {}  # Under `events_lock`.
# Places that have been judged and must keep their event. A stale entry costs only time.
needed_places = AddressTable()


def place(frame: int, offset: int) -> int:
    wide: int = cython.cast(cython.ulonglong, offset)
    return code_address(frame) ^ wide << 40


def events_lock() -> Any:
    """For changing a code object's events, or giving up `tool`. No Python code runs under it."""
    return locks.setdefault(getpid(), allocate_lock())


def listen_in(frame: int, wanted: int) -> int:
    number = tool
    if number >= 0 and not is_listening(frame, number, wanted):
        code = frame_code(frame)
        with events_lock():
            if tool == number:
                remember(instrumented, code, None)
                present = monitoring.get_local_events(number, code)
                monitoring.set_local_events(number, code, present | wanted)
    return 0


def judge_code(frame: int) -> Any:
    """Stop hearing of code that no live loop has a rule for."""
    verdict, changes = DISABLE, rule_changes
    is_async = code_flags(frame) & ASYNC_FLAGS
    for rules in live_rules[:]:
        role = rules.role_and_pin(frame)
        if role >= PINS or role == WAY_IN or (role > WATCHED and (role < FRAMEWORK or is_async)):
            verdict = None
        role &= ~FLAGS
        if role >= FRAMEWORK:
            if may_change_a_future(frame_code(frame)):
                listen_in(frame, CALLS)
        elif role <= WATCHED and is_async:
            listen_in(frame, IN_NEUTRAL_COROUTINES)
        elif role == WATCHED:
            listen_in(frame, CALLS)
    if changes != rule_changes:
        return None
    if verdict is None and not needed_places.get(place(frame, 0)):
        needed_places.put(place(frame, 0), 1)
    return verdict


def stays_affine(thread: GuardedThread | None, frame: int) -> bool:
    """By far the commonest event: affine code calls affine code."""
    if thread is None or not thread.locked or thread.cancelled_elsewhere or thread.is_writing():
        return False
    kind = thread.rules.code_kinds.get(filename_address(frame))
    return LIBRARY <= kind <= LOCKING and not thread.rules.has_marked_code


def entered(resumed_at: int, thrown: object) -> Any:
    frame = current_frame()
    if stays_affine(cython.cast(GuardedThread, uncounted(current_thread_address())), frame):
        return None
    thread = stepping_thread()
    if thread is None:
        holder = current_holder()
        if holder is not None and holder.rules.role(frame) == WAY_IN:
            way_in_entered(holder, None, frame)
        judged = thrown is not None or needed_places.get(place(frame, 0))
        return None if judged else judge_code(frame)
    role = thread.rules.role_and_pin(frame)
    flags = role & FLAGS
    if flags:
        thread.thread_bound |= flags & PINS != 0
        role -= flags
    is_async = code_flags(frame) & ASYNC_FLAGS
    if role <= WATCHED or (role >= FRAMEWORK and role != WAY_IN and not is_async):
        return judge_code(frame) if thrown is None else None
    if role >= FRAMEWORK and not thread.rules.judged.get(code_address(frame)):
        judge_code(frame)
        thread.rules.remember(thread.rules.judged, frame_code(frame), 1)
    if role == WAY_IN:
        if is_async:
            thread.may_suspend()
        if way_in_entered(cython.cast(Holder, thread.holder), thread, frame):
            return None
        role = LIBRARY
    if role >= PARALLEL and isinstance(thrown, GeneratorExit):
        thread.keeps_lock = thread.locked  # A finalizer, maybe in the middle of anything.
        listen_in(frame, IN_PARALLEL_CODE if role == PARALLEL else 0)
    elif role == PARALLEL:
        listen_in(frame, IN_PARALLEL_CODE)
        if thrown is None and (
            resumed_at < 0 or instruction(frame, resumed_at, 2) >> 8 & 3 == RESUMED_AFTER_YIELD
        ):
            thread.await_completed(frame)
    elif role >= FRAMEWORK:
        if thread.locked:
            listen_in(frame, EXITS)
            thread.free_coroutine_entered(role, frame)
    else:
        if is_async:
            thread.may_suspend()
        if not thread.locked:
            listen_for_exit(thread.affine_code_entered(role, frame))
        if flags & HOLDS:
            thread.keep_to_next_await()
        if thread.cancelled_elsewhere and "uncancel" in frame_code(frame).co_names:
            listen_in(frame, EXITS)
    return None


def listen_for_exit(frame: int) -> int:
    return listen_in(frame, EXITS) if frame else 0


def way_in_entered(holder: Holder, thread: GuardedThread | None, frame: int) -> bool:
    """Return False if it leads to none of this loop's connections."""
    listen_in(frame, EXITS)
    connection = holder.rules.connection_of(frame)
    if not isinstance(connection, Connection):
        return False
    if cython.cast(Connection, connection).loop_lock is not holder.loop_lock:
        return False
    if thread is not None and thread.locked and code_flags(frame) & ASYNC_FLAGS:
        thread.free_coroutine_entered(WAY_IN, frame)
    holder.enter_by(frame, connection)
    return True


def on_start(_: Any, values: arguments, count: int, names: keywords) -> Any:
    return entered(-1, None)


def on_resume(_: Any, values: arguments, count: int, names: keywords) -> Any:
    return entered(event_offset(values), None)


def on_throw(_: Any, values: arguments, count: int, names: keywords) -> Any:
    return entered(-1, argument(values, 2))


def left(values: arguments, yielded: bool) -> int:
    holder = current_holder()
    if holder is not None and holder.way_in == current_frame():
        holder.leave_way_in()
    thread = stepping_thread()
    if thread is None:
        return 0
    was_locked = thread.locked
    if thread.cancelled_elsewhere and was_locked:
        add_headroom(HEADROOM)
        try:
            thread.waiter.frame_ending(argument(values, 2))
        finally:
            add_headroom(-HEADROOM)
    thread.frame_left(current_frame(), yielded)
    if yielded and thread.locked and not was_locked and holder is not None:
        awaited = argument(values, 2)
        # A framework set this without the lock, and another waiter may have cleared it since.
        if isinstance(awaited, Future) and code_flags(current_frame()) & ASYNC_FLAGS:
            awaited._asyncio_future_blocking = True
    return 0


def on_leave(_: Any, values: arguments, count: int, names: keywords) -> Any:
    left(values, False)


def on_yield(_: Any, values: arguments, count: int, names: keywords) -> Any:
    left(values, True)


def expect_exit(frame: int) -> None:
    listen_for_exit(frame)


def greenlet_switched() -> None:
    thread = stepping_thread()
    if thread is not None and thread.rules.frees_frameworks:
        listen_for_exit(thread.greenlet_switched())


def on_instruction(_: Any, values: arguments, count: int, names: keywords) -> Any:
    frame = current_frame()
    opcode = instruction(frame, event_offset(values), 2) & 0xFF
    if opcode not in (GET_AWAITABLE, GET_ANEXT, END_SEND, END_ASYNC_FOR, PUSH_EXC_INFO):
        return DISABLE
    thread = stepping_thread()
    if thread is None:
        return None
    if opcode in (GET_AWAITABLE, GET_ANEXT):
        thread.await_began(frame)
    elif thread.rules.role(frame) != PARALLEL and not (
        thread.locked and thread.rules.frees_frameworks and thread.returns_to_free_code(frame)
    ):
        return None
    elif opcode == PUSH_EXC_INFO:
        thread.try_to_drop(frame)  # An await may have completed by raising.
    else:
        thread.await_completed(frame)
    return None


def on_call(_: Any, values: arguments, count: int, names: keywords) -> Any:
    callee = event_detail(values)  # Uncounted: every thread may be calling this very function.
    if cython.cast(object, callee) is MAP or cython.cast(object, callee) is FILTER:
        return mapping(argument(values, 3))
    return calling(current_frame(), event_offset(values), cython.cast(object, callee))


def mapping(function: object) -> None:
    """The calls that a `map` makes raise no event, and come at any time up to the next await."""
    thread = stepping_thread()
    if thread is not None and thread.rules.role_of_callee(function) != NEUTRAL:
        thread.claim()


def calling(frame: int, offset: int, callee: Any) -> Any:
    thread = stepping_thread()
    if not SEES_THE_STACK and instruction(frame, offset + 2, 2) & 0xFF == GET_AWAITABLE:
        if thread is not None:
            thread.python_await = frame if result_guards_itself(callee) else 0
    elif not needed_places.get(place(frame, offset)):
        changes = rule_changes
        add_headroom(HEADROOM)
        try:
            if is_harmless_call(frame, offset, callee) and changes == rule_changes:
                return DISABLE
        finally:
            add_headroom(-HEADROOM)
        needed_places.put(place(frame, offset), 1)
    if thread is not None and not thread.locked:
        role = thread.rules.role_of_callee(callee)
        only_creates = role == ASYNCIO and thread.one_stretch and isinstance(callee, type)
        if only_creates and thread.rules.role(frame) < FRAMEWORK:
            role = LIBRARY
        if role == ASYNCIO or (role == LIBRARY and thread.rules.role(frame) < FRAMEWORK):
            listen_for_exit(thread.call_began(role, frame, True))
    return None


def is_harmless_call(frame: int, offset: int, callee: Any) -> bool:
    is_frameworks = True
    for rules in live_rules[:]:
        is_frameworks &= rules.role(frame) >= FRAMEWORK
    if is_frameworks:
        return not calls_a_future(frame_code(frame), offset)
    for rules in live_rules[:]:
        if rules.role_of_callee(callee) != NEUTRAL:
            return False
    return is_always_this_callee(frame_code(frame), offset, callee)


def on_compiled_return(_: Any, values: arguments, count: int, names: keywords) -> Any:
    thread = stepping_thread()
    if thread is not None:
        thread.compiled_call_ended(current_frame())


def result_guards_itself(callee: Any) -> bool:
    if type(callee) is types.MethodType:
        callee = callee.__func__
    if type(callee) is types.FunctionType:
        return bool(callee.__code__.co_flags & CO_COROUTINE)
    return is_from_the_toolkit(getattr(callee, "__objclass__", callee))


_leave = new_method(None, b"on_leave", on_leave, b"")
_compiled_return = new_method(None, b"on_compiled_return", on_compiled_return, b"")
_CALLBACKS = {
    events.PY_START: new_method(None, b"on_start", on_start, b""),
    events.PY_RESUME: new_method(None, b"on_resume", on_resume, b""),
    events.PY_THROW: new_method(None, b"on_throw", on_throw, b""),
    events.PY_RETURN: _leave,
    events.PY_YIELD: new_method(None, b"on_yield", on_yield, b""),
    events.PY_UNWIND: _leave,
    events.INSTRUCTION: new_method(None, b"on_instruction", on_instruction, b""),
    events.CALL: new_method(None, b"on_call", on_call, b""),
    events.C_RETURN: _compiled_return,
    events.C_RAISE: _compiled_return,
}


def install() -> None:
    global tool
    # Ids with no customary owner come first; 1 and 2 are coverage's and cProfile's.
    tool = claim_tool(NAME, (4, 3, 5, 0, 2, 1))
    if tool < 0:
        holders = ", ".join(map(str, tool_names()))
        raise RuntimeError(
            f"wsloop needs a sys.monitoring tool id to run parallel code, but all six are in use "
            f"({holders}); stop one of those tools, or pass parallel=False"
        )
    for event, callback in _CALLBACKS.items():
        monitoring.register_callback(tool, event, callback)
    monitoring.set_events(
        tool, events.PY_START | events.PY_RESUME | events.PY_THROW | events.PY_UNWIND
    )


def uninstall() -> None:
    """However much is installed."""
    global tool
    number = find_tool(NAME)
    if number < 0:
        return
    with events_lock():
        tool = -1
    monitoring.set_events(number, 0)
    for reference, _ in instrumented.copy().values():
        code = reference()
        if code is not None:
            monitoring.set_local_events(number, code, 0)
    instrumented.clear()
    for event in _CALLBACKS:
        monitoring.register_callback(number, event, None)
    monitoring.free_tool_id(number)


def use_rules(rules: list[Rules]) -> None:
    """Ask again about every place that earlier rules switched off."""
    global rule_changes
    live_rules[:] = rules
    rule_changes += 1
    needed_places.clear()
    monitoring.restart_events()


def hook_thread(thread: GuardedThread) -> None:
    """Nothing to do: sys.monitoring covers every thread."""
