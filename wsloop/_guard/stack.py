"""What the frames under one say about the loop lock. `base` is the frame below the step's."""

from __future__ import annotations

import cython

if not cython.compiled:
    from wsloop._cpython.frames import (
        ASYNC_FLAGS,
        CO_COROUTINE,
        RESUME,
        SEND,
        YIELD_VALUE,
        called_directly,
        caller,
        code_flags,
        current_frame,
        frame_code,
        frame_offset,
        instruction,
    )
    from wsloop._guard.rules import (
        CONNECTION,
        FRAMEWORK,
        LIBRARY,
        LOCKING,
        NEUTRAL,
        PARALLEL,
        WAY_IN,
        Rules,
        role_on_entry,
    )


def is_awaited_down_to(frame: int, base: int) -> bool:
    """True if every frame between these two is at an await, where other tasks may run."""
    while True:
        below = caller(frame)
        if below == base or below == 0:
            return below == base
        if not (called_directly(frame) and code_flags(frame) & CO_COROUTINE):
            opcode = instruction(below, frame_offset(below), -2) & 0xFF
            # While an exception is thrown down a chain of awaits, its frames stay suspended.
            suspended = code_flags(below) & ASYNC_FLAGS and opcode in (YIELD_VALUE, RESUME)
            if opcode != SEND and not suspended:
                return False
        frame = below


def frames_leaving(entry: int) -> int:
    """How many frames exit before a hold ends. `entry` is as `GuardedThread`'s."""
    frame, leaving = current_frame(), 0
    while frame != 0 and frame + 1 != entry:
        leaving += 1
        if frame == entry:
            break
        frame = caller(frame)
    return leaving


def is_called_by_free_code(rules: Rules, frame: int, base: int, way_in: int) -> bool:
    """A connection's code has the same lock as its caller: a client runs some of it too."""
    while True:
        frame = caller(frame)
        if frame == base or frame == 0:
            return frame == base
        role = rules.role(frame)
        if role == WAY_IN:
            return frame == way_in
        if LIBRARY <= role <= LOCKING:
            return False
        if role in (PARALLEL, FRAMEWORK) and code_flags(frame) & ASYNC_FLAGS:
            return True


def returns_to_free_code(rules: Rules, frame: int, base: int, way_in: int) -> bool:
    """True if a coroutine that runs unlocked is certain to get control when this one exits."""
    while True:
        below = caller(frame)
        if below == base or below == 0:
            return False
        role = rules.role(below)
        # Compiled code in between may be shared, unless a framework awaits it. And under a
        # thrown exception `below` is still suspended, and may stay so.
        if not called_directly(frame) and (
            role < FRAMEWORK or instruction(below, frame_offset(below), -2) & 0xFF != SEND
        ):
            return False
        if LIBRARY <= role <= LOCKING:
            return False
        if code_flags(below) & ASYNC_FLAGS:
            if role in (PARALLEL, FRAMEWORK):
                return True
            if role == WAY_IN:
                return below == way_in
            if role == CONNECTION:
                return is_called_by_free_code(rules, below, base, way_in)
        frame = below


def call_from_a_framework(rules: Rules, frame: int, base: int) -> int:
    """The function that is a framework's, or that one has called, with no await on the way.

    A framework's awaits raise no event, so a run of calls into asyncio ends with that function.
    """
    while not code_flags(frame) & ASYNC_FLAGS:
        below = caller(frame)
        if rules.role(frame) >= FRAMEWORK:
            return frame
        if below == base or below == 0:
            break
        if rules.role(below) >= FRAMEWORK:
            return frame
        frame = below
    return 0


def outermost_shared(rules: Rules, frame: int, base: int) -> int:
    """The frame that would have taken the lock on the way to this one, or 0."""
    found = 0
    while frame != base and frame != 0:
        role = rules.role(frame)
        if code_flags(frame) & ASYNC_FLAGS:
            if role in (PARALLEL, FRAMEWORK):
                break
            found = frame if LIBRARY <= role <= LOCKING else found
        elif LIBRARY <= role <= LOCKING and role_on_entry(frame_code(frame), role) != NEUTRAL:
            found = frame
        frame = caller(frame)
    return found
