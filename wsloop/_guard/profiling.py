"""The guard's events on Python 3.11, from a profile hook on each worker thread.

A profile hook cannot see an await begin or complete. So while a coroutine that is not affine
runs, a trace hook watches its instructions: on lines that await, and on all while it is locked.
It passes all else on to any tracer that was there, as the profile hook does to any profiler.
"""

from __future__ import annotations

import cython

if not cython.compiled:
    from typing import Any

    from wsloop._cpython.frames import (
        ASYNC_FLAGS,
        GET_ANEXT,
        GET_AWAITABLE,
        JUMP_BACKWARD_NO_INTERRUPT,
        RESUME,
        SEND,
        YIELD_VALUE,
        PyTrace_C_CALL,
        PyTrace_CALL,
        PyTrace_LINE,
        PyTrace_OPCODE,
        PyTrace_RETURN,
        caller,
        code_flags,
        current_frame,
        frame_code,
        frame_offset,
        hook_address,
        instruction,
        maybe_object,
        or_none,
        pass_on,
        set_profile_hook,
        swap_trace_hook,
    )
    from wsloop._cpython.threads import add_headroom, profile_hook, replace_profile_hook
    from wsloop._guard.rules import FLAGS, HEADROOM, HOLDS, PARALLEL, PINS, WATCHED
    from wsloop._guard.sites import awaiting_lines
    from wsloop._guard.thread import GuardedThread, stepping_thread
    from wsloop._scheduler.thread import current_thread


def trace_instructions(thread: GuardedThread, wanted: bool) -> None:
    if wanted and not thread.tracing:
        thread.other_tracer = swap_trace_hook(hook_address(on_trace))
    elif thread.tracing and not wanted:
        replaced = swap_trace_hook(thread.other_tracer)
        if replaced != hook_address(on_trace):
            swap_trace_hook(replaced)  # The task has set a tracer of its own since.
    thread.tracing = wanted


def watch(thread: GuardedThread, frame: int, frame_object: Any) -> int:
    """`frame` is the one that runs next."""
    wanted = False
    if frame not in (0, thread.base) and code_flags(frame) & ASYNC_FLAGS:
        role = thread.rules.role(frame)
        wanted = (role == PARALLEL or role <= WATCHED) and (
            thread.locked or bool(awaiting_lines(frame_code(frame)))
        )
    if wanted:
        running = frame_object if frame == current_frame() else frame_object.f_back
        running.f_trace_opcodes = True
    trace_instructions(thread, wanted)
    return 0


def on_profile(profiler: maybe_object, frame_object: Any, event: int, detail: maybe_object) -> int:
    thread = stepping_thread()
    if thread is not None:
        add_headroom(HEADROOM)
        try:
            profiled(thread, frame_object, event, detail)
        finally:
            add_headroom(-HEADROOM)
    else:
        thread = current_thread()
    other = 0 if thread is None else thread.other_profiler
    return pass_on(other, profiler, frame_object, event, detail)


def profiled(thread: GuardedThread, frame_object: Any, event: int, detail: maybe_object) -> int:
    frame = current_frame()
    if event == PyTrace_CALL:
        role = thread.rules.role_and_pin(frame)
        flags = role & FLAGS
        thread.thread_bound |= flags & PINS != 0
        role -= flags
        if role > WATCHED and role != PARALLEL:
            if code_flags(frame) & ASYNC_FLAGS:
                thread.may_suspend()
            if not thread.locked:
                thread.affine_code_entered(role, frame)
            if flags & HOLDS:
                thread.keep_to_next_await()
        elif role == PARALLEL and instruction(frame, frame_offset(frame), -2) == RESUME:
            thread.await_completed(frame)  # RESUME with no argument is a start.
    elif event == PyTrace_RETURN:
        if thread.cancelled_elsewhere and thread.locked:
            raises = cython.cast(cython.size_t, detail) == 0
            thread.waiter.frame_ending(BaseException if raises else or_none(detail))
        thread.frame_left(frame, False)
        if code_flags(frame) & ASYNC_FLAGS:
            thread.keeps_lock = False  # Its caller's await has completed, or is suspending.
        frame = caller(frame)
    elif event == PyTrace_C_CALL:
        if not thread.locked:
            thread.call_began(thread.rules.role_of_callee(or_none(detail)), frame, True)
    else:
        thread.compiled_call_ended(frame)
    return watch(thread, frame, frame_object)


def on_trace(tracer: maybe_object, frame_object: Any, event: int, detail: maybe_object) -> int:
    thread: GuardedThread = current_thread()
    if thread is None:
        return 0
    add_headroom(HEADROOM)
    try:
        is_ours = traced(thread, frame_object, event)
    finally:
        add_headroom(-HEADROOM)
    return 0 if is_ours else pass_on(thread.other_tracer, tracer, frame_object, event, detail)


def traced(thread: GuardedThread, frame_object: Any, event: int) -> bool:
    frame = current_frame()
    if event != PyTrace_OPCODE or stepping_thread() is None:
        if event == PyTrace_LINE and not thread.locked:
            frame_object.f_trace_opcodes = frame_object.f_lineno in awaiting_lines(
                frame_code(frame)
            )
        return False
    opcode = instruction(frame, frame_offset(frame), -2) & 0xFF
    if opcode in (GET_AWAITABLE, GET_ANEXT):
        thread.await_began(frame)
    elif opcode == SEND:
        thread.keeps_lock = False
    elif (
        thread.locked
        and opcode not in (YIELD_VALUE, RESUME, JUMP_BACKWARD_NO_INTERRUPT)
        and instruction(frame, frame_offset(frame) + 2, 2) & 0xFF != SEND
        and thread.rules.role(frame) == PARALLEL
        and profile_hook() == thread.profile_hook  # Else nothing would take the lock again.
    ):
        thread.try_to_drop(frame)
    return True


def install() -> None:
    """Nothing to do for the process as a whole."""


def uninstall() -> None:
    """Each hook goes with its thread."""


def use_rules(rules: list[Any]) -> None:
    """No event is ever switched off, so none needs switching on."""


def greenlet_switched() -> None:
    """Code that starts greenlets keeps the lock here."""


def expect_exit(frame: int) -> None:
    """Every exit is reported."""


def hook_thread(thread: GuardedThread) -> None:
    """Again after a step that has set or cleared a profiler, and so has kept the lock."""
    thread.other_profiler = profile_hook()
    thread.profile_hook = hook_address(on_profile)
    if thread.other_profiler:
        replace_profile_hook(thread.profile_hook)
    else:
        set_profile_hook(on_profile)
