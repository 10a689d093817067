"""The guard's events on Python 3.12 and later, from sys.monitoring.

Starts, resumes, throws and unwinds are heard everywhere; all else only in the code objects that
need it. Places that can never matter switch their event off after the first time.
"""

from __future__ import annotations

import sys
import types
import weakref

import cython

if not cython.compiled:
    from typing import Any

    from wsloop._guard.rules import (
        LIBRARY,
        LOCKING,
        NEUTRAL,
        PARALLEL,
        WATCHED,
        Rules,
        is_from_the_toolkit,
    )
    from wsloop._guard.sites import is_always_this_callee
    from wsloop._guard.table import AddressTable
    from wsloop._guard.thread import GuardedThread, stepping_thread
    from wsloop._native.frames import (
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
    from wsloop._native.objects import argument, arguments, keywords, new_method, uncounted
    from wsloop._scheduler.thread import current_thread_address

monitoring: Any = getattr(sys, "monitoring")  # noqa: B009 (mypy may be checking for 3.11)
events = monitoring.events
DISABLE = monitoring.DISABLE
CALLS = events.CALL
EXITS = events.PY_RETURN | events.PY_YIELD
IN_NEUTRAL_COROUTINES = CALLS | events.INSTRUCTION
IN_PARALLEL_CODE = CALLS | EXITS | events.INSTRUCTION
RESUMED_AFTER_YIELD = 1

# Changed under the lock in `hooks`; callbacks read them from any thread.
tool = -1
live_rules: list[Rules] = []
instrumented: weakref.WeakValueDictionary[int, types.CodeType] = weakref.WeakValueDictionary()
# Places that have been judged and must keep their event. A stale entry costs only time.
needed_places = AddressTable()


def place(frame: int, offset: int) -> int:
    wide: int = cython.cast(cython.ulonglong, offset)
    return code_address(frame) ^ wide << 47


def listen_in(frame: int, wanted: int) -> int:
    number = tool
    if number >= 0 and not is_listening(frame, number, wanted):
        code = instrumented[code_address(frame)] = frame_code(frame)
        present = monitoring.get_local_events(number, code)
        monitoring.set_local_events(number, code, present | wanted)
    return 0


def judge_code(frame: int) -> Any:
    """Stop hearing of code that every live loop thinks neutral."""
    verdict = DISABLE
    for rules in live_rules[:]:
        role = rules.role(frame)
        if role > WATCHED:
            verdict = None
        elif code_flags(frame) & ASYNC_FLAGS:
            listen_in(frame, IN_NEUTRAL_COROUTINES)
        elif role == WATCHED:
            listen_in(frame, CALLS)
    if verdict is None and not needed_places.get(place(frame, 0)):
        needed_places.put(place(frame, 0), 1)
    return verdict


def stays_affine(thread: GuardedThread | None, frame: int) -> bool:
    """By far the commonest event: affine code calls affine code."""
    if thread is None or not thread.locked or thread.cancelled_elsewhere:
        return False
    kind = thread.rules.code_kinds.get(filename_address(frame))
    return LIBRARY <= kind <= LOCKING and not thread.rules.has_marked_code


def entered(resumed_at: int, thrown: object) -> Any:
    frame = current_frame()
    if stays_affine(cython.cast(GuardedThread, uncounted(current_thread_address())), frame):
        return None
    thread = stepping_thread()
    if thread is None:
        judged = thrown is not None or needed_places.get(place(frame, 0))
        return None if judged else judge_code(frame)
    role = thread.rules.role(frame)
    if role <= WATCHED:
        return judge_code(frame) if thrown is None else None
    if role == PARALLEL:
        listen_in(frame, IN_PARALLEL_CODE)
        if thrown is not None:
            if isinstance(thrown, GeneratorExit):
                thread.keeps_lock = thread.locked  # A finalizer, maybe in the middle of anything.
        elif resumed_at < 0 or instruction(frame, resumed_at, 2) >> 8 & 3 == RESUMED_AFTER_YIELD:
            thread.await_completed(frame)
    elif (not thread.locked and thread.affine_code_entered(role, frame)) or (
        thread.cancelled_elsewhere and "uncancel" in frame_code(frame).co_names
    ):
        listen_in(frame, EXITS)
    return None


def on_start(_: Any, values: arguments, count: int, names: keywords) -> Any:
    return entered(-1, None)


def on_resume(_: Any, values: arguments, count: int, names: keywords) -> Any:
    return entered(event_offset(values), None)


def on_throw(_: Any, values: arguments, count: int, names: keywords) -> Any:
    return entered(-1, argument(values, 2))


def on_leave(_: Any, values: arguments, count: int, names: keywords) -> Any:
    thread = stepping_thread()
    if thread is not None:
        if thread.cancelled_elsewhere and thread.locked:
            thread.finished_future.frame_ending(argument(values, 2))
        thread.frame_left(current_frame())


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
    elif thread.rules.role(frame) != PARALLEL:
        return None
    elif opcode == PUSH_EXC_INFO:
        thread.try_to_drop(frame)  # An await may have completed by raising.
    else:
        thread.await_completed(frame)
    return None


def on_call(_: Any, values: arguments, count: int, names: keywords) -> Any:
    callee = event_detail(values)  # Uncounted: every thread may be calling this very function.
    return calling(current_frame(), event_offset(values), cython.cast(object, callee))


def calling(frame: int, offset: int, callee: Any) -> Any:
    thread = stepping_thread()
    if not SEES_THE_STACK and instruction(frame, offset + 2, 2) & 0xFF == GET_AWAITABLE:
        if thread is not None:
            thread.python_await = frame if result_guards_itself(callee) else 0
    elif not needed_places.get(place(frame, offset)):
        if is_harmless_call(frame, offset, callee):
            return DISABLE
        needed_places.put(place(frame, offset), 1)
    if thread is not None and not thread.locked:
        thread.call_began(thread.rules.role_of_callee(callee), frame + 1)
    return None


def is_harmless_call(frame: int, offset: int, callee: Any) -> bool:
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
    events.PY_YIELD: _leave,
    events.PY_UNWIND: _leave,
    events.INSTRUCTION: new_method(None, b"on_instruction", on_instruction, b""),
    events.CALL: new_method(None, b"on_call", on_call, b""),
    events.C_RETURN: _compiled_return,
    events.C_RAISE: _compiled_return,
}


def install() -> None:
    global tool
    # Ids with no customary owner come first; 1 and 2 are coverage's and cProfile's.
    free = [number for number in (4, 3, 5, 0, 2, 1) if monitoring.get_tool(number) is None]
    if not free:
        holders = ", ".join([monitoring.get_tool(number) for number in range(6)])
        raise RuntimeError(
            f"wsloop needs a sys.monitoring tool id to run parallel code, but all six are in use "
            f"({holders}); stop one of those tools, or pass parallel=False"
        )
    monitoring.use_tool_id(free[0], "wsloop")
    tool = free[0]
    for event, callback in _CALLBACKS.items():
        monitoring.register_callback(tool, event, callback)
    monitoring.set_events(
        tool, events.PY_START | events.PY_RESUME | events.PY_THROW | events.PY_UNWIND
    )


def uninstall() -> None:
    global tool
    number, tool = tool, -1
    monitoring.set_events(number, 0)
    for reference in instrumented.valuerefs():
        code = reference()
        if code is not None:
            monitoring.set_local_events(number, code, 0)
    instrumented.clear()
    for event in _CALLBACKS:
        monitoring.register_callback(number, event, None)
    monitoring.free_tool_id(number)


def use_rules(rules: list[Rules]) -> None:
    """Ask again about every place that earlier rules switched off."""
    live_rules[:] = rules
    needed_places.clear()
    monitoring.restart_events()


def hook_thread() -> None:
    """Nothing to do: sys.monitoring covers every thread."""
