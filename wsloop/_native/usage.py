"""What a thread has used of the processor, as read from another, and the process of memory."""

from __future__ import annotations

import cython

if not cython.compiled:
    from wsloop._native.memory_use import peak_memory
    from wsloop._native.system import cpu_clock, cpu_ns


def own_clock() -> int:
    """Only a thread may ask for its own, as asking about one that has ended can crash."""
    return cpu_clock()


def seconds_on(clock: int) -> float | None:
    """None once the thread has gone."""
    used_ns = cpu_ns(clock)
    return None if used_ns < 0 else used_ns / 1e9


def peak_bytes() -> int:
    return peak_memory()
