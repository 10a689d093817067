"""The finder's hooks: sys.monitoring's from Python 3.12, and each thread's trace hook on 3.11."""

from __future__ import annotations

import sys
import threading

import cython

from wsloop._cpython.tool_ids import claim_tool
from wsloop._races import order

if not cython.compiled:
    from typing import Any

    from wsloop._cpython.frames import (
        ASYNC_FLAGS,
        YIELD_VALUE,
        PyTrace_CALL,
        PyTrace_OPCODE,
        PyTrace_RETURN,
        caller,
        code_address,
        code_flags,
        current_frame,
        event_offset,
        frame_offset,
        instruction,
        maybe_object,
        or_none,
    )
    from wsloop._cpython.objects import address, argument, arguments, keywords, new_method
    from wsloop._cpython.slots import set_exit_status, set_trace_hook, slot
    from wsloop._races.accesses import perform
    from wsloop._races.actors import STATE
    from wsloop._races.codes import Code, code_of
    from wsloop._races.threads import current_thread

RESULT = -1  # In place of a slot.
# An instruction that has run so often in one step is muted until a step ends, and so are a
# function's exits. That bounds the cost of a long computation, whose first rounds stand for all.
MOST_RUNS = 1000

monitoring: Any = getattr(sys, "monitoring", None)
DISABLE: Any = monitoring and monitoring.DISABLE
tool = -1
is_over = False
recent: Code | None = None
muted: list[Code] = []


def running_code(frame: int) -> Code:
    global recent
    code = recent
    if code is None or address(code.code) != code_address(frame):
        code = recent = code_of(frame)
    return code


def crossed(code: Code, frame: int) -> int:
    """Control has entered or left the user's code. Its caller may be a library, or another task."""
    thread = current_thread()
    if thread.is_placed:
        below = caller(frame)
        is_plain = not (code.mark or code_flags(frame) & ASYNC_FLAGS) and below != 0
        is_own = is_plain and code_address(below) == code_address(frame)
        thread.is_placed = is_own or (is_plain and is_alike(code, code_of(below)))
    return 0


def is_alike(code: Code, other: Code) -> bool:
    return other.is_checked and code.module == other.module


def follow(rule: Any, frame: int, result: object) -> int:
    values = []
    for index, is_cell in rule[1]:
        value = result if index == RESULT else slot(frame, index)
        values.append(contents(value) if is_cell else value)
    rule[0](*values)
    return 0


def contents(cell: Any) -> Any:
    try:
        return cell.cell_contents
    except ValueError:
        return None


def entered(code: Code, frame: int) -> bool:
    """Return False if the code is of no interest."""
    if code.is_checked or code.mark:
        crossed(code, frame)
    elif code.on_entry is None and code.on_return is None and code.on_exit is None:
        return False
    if code.on_entry is not None:
        follow(code.on_entry, frame, None)
    return True


def left(code: Code, frame: int, has_ended: bool, has_returned: bool, result: object) -> int:
    if code.is_checked or code.mark:
        crossed(code, frame)
    if has_returned and code.on_return is not None:
        follow(code.on_return, frame, result)
    if has_ended and code.on_exit is not None:
        follow(code.on_exit, frame, None)
    return 0


def executing(frame: int, offset: int) -> bool:
    """Return False if the instruction is of no interest for now."""
    code = running_code(frame)
    sites = code.sites
    site = None if sites is None else sites[offset >> 1]
    if sites is None or site is None:
        return False
    thread = current_thread()
    if code.step != thread.step:
        code.refresh(thread.step)
    if site.runs >= MOST_RUNS:
        return mute(code)
    site.runs += 1
    if perform(thread, code, site, frame):
        return True
    sites[offset >> 1] = None
    return False


def mute(code: Code) -> bool:
    if not code.is_muted:
        code.is_muted = True
        muted.append(code)
    return False


def is_worth_following(code: Code, frame: int) -> bool:
    """For an exit or a resumption, once it has been heard."""
    if not code.is_checked or code_flags(frame) & ASYNC_FLAGS:
        return True
    thread = current_thread()
    if code.step != thread.step:
        code.refresh(thread.step)
    code.runs += 1
    return code.runs < MOST_RUNS or mute(code)


def unmute() -> int:
    while muted:
        code = muted.pop()
        code.is_muted = False
        code.refresh(0)
        if monitoring is not None:
            monitoring.set_local_events(tool, code.code, 0)  # Only this undoes a DISABLE.
            listen_in(code)
    return 0


# From Python 3.12


def begin(frame: int) -> bool:
    if is_over:
        return False
    with cython.critical_section(STATE):
        code = running_code(frame)
        if not entered(code, frame):
            return False
        if code.is_heard:
            return True
    listen_in(code)
    code.is_heard = True
    return True


def listen_in(code: Code) -> int:
    events = monitoring.events
    wanted = events.PY_RESUME | events.PY_RETURN | events.PY_YIELD
    monitoring.set_local_events(tool, code.code, wanted | events.INSTRUCTION * code.is_checked)
    return 0


def end(frame: int, has_ended: bool, has_returned: bool, result: object) -> Any:
    if is_over:
        return None
    with cython.critical_section(STATE):
        code = running_code(frame)
        left(code, frame, has_ended, has_returned, result)
        return None if is_worth_following(code, frame) else DISABLE


def on_start(_: Any, values: arguments, count: int, names: keywords) -> Any:
    return None if begin(current_frame()) else DISABLE


def on_resume(_: Any, values: arguments, count: int, names: keywords) -> Any:
    frame = current_frame()
    with cython.critical_section(STATE):
        return None if begin(frame) and is_worth_following(running_code(frame), frame) else DISABLE


def on_throw(_: Any, values: arguments, count: int, names: keywords) -> Any:
    begin(current_frame())


def on_return(_: Any, values: arguments, count: int, names: keywords) -> Any:
    return end(current_frame(), True, True, argument(values, 2))


def on_yield(_: Any, values: arguments, count: int, names: keywords) -> Any:
    return end(current_frame(), False, False, None)


def on_unwind(_: Any, values: arguments, count: int, names: keywords) -> Any:
    end(current_frame(), True, False, None)


def on_instruction(_: Any, values: arguments, count: int, names: keywords) -> Any:
    with cython.critical_section(STATE):
        return None if not is_over and executing(current_frame(), event_offset(values)) else DISABLE


def monitor() -> None:
    global tool
    tool = claim_tool("wsloop's race finder", (3, 5, 4, 0, 2, 1))
    if tool < 0:
        raise RuntimeError(
            "wsloop's check option needs a sys.monitoring tool id, but all six are in use; stop "
            "a debugger, a profiler or a coverage tool"
        )
    events = monitoring.events
    for event, callback in (
        (events.PY_START, new_method(None, b"on_start", on_start, b"")),
        (events.PY_RESUME, new_method(None, b"on_resume", on_resume, b"")),
        (events.PY_THROW, new_method(None, b"on_throw", on_throw, b"")),
        (events.PY_RETURN, new_method(None, b"on_return", on_return, b"")),
        (events.PY_YIELD, new_method(None, b"on_yield", on_yield, b"")),
        (events.PY_UNWIND, new_method(None, b"on_unwind", on_unwind, b"")),
        (events.INSTRUCTION, new_method(None, b"on_instruction", on_instruction, b"")),
    ):
        monitoring.register_callback(tool, event, callback)
    monitoring.set_events(tool, events.PY_START | events.PY_THROW | events.PY_UNWIND)


# Python 3.11, which always has a GIL


def on_trace(_: maybe_object, frame_object: Any, event: int, detail: maybe_object) -> int:
    if is_over:
        return 0
    frame = current_frame()
    if event == PyTrace_OPCODE:
        executing(frame, frame_offset(frame))
    elif event == PyTrace_CALL:
        code = running_code(frame)
        frame_object.f_trace_lines = False
        if entered(code, frame) and code.is_checked:
            frame_object.f_trace_opcodes = True
    elif event == PyTrace_RETURN:
        raises = cython.cast(cython.size_t, detail) == 0
        yields = not raises and instruction(frame, frame_offset(frame), -2) & 0xFF == YIELD_VALUE
        left(running_code(frame), frame, not yields, not (raises or yields), or_none(detail))
    return 0


def hook_thread() -> None:
    if monitoring is None:
        set_trace_hook(on_trace)


def hook_new_thread(frame: Any, event: str, detail: object) -> None:
    """threading calls this as the thread's `run` starts."""
    order.begin_thread(threading.current_thread())
    on_trace(cython.cast(maybe_object, None), frame, PyTrace_CALL, cython.cast(maybe_object, None))
    hook_thread()


def install() -> None:
    if monitoring is None:
        threading.settrace(hook_new_thread)
        hook_thread()
    else:
        monitor()


def uninstall() -> None:
    """At exit, before the modules that the hooks use are cleared."""
    global is_over
    is_over = True


def fail_at_exit(status: int) -> None:
    set_exit_status(status)
