"""How much stack a worker needs, so that whatever fits on the calling thread fits on it too."""

from __future__ import annotations

import threading

import cython

from wsloop._native import host

if not cython.compiled:
    from wsloop._native.thread_stack import own_stack_size

MIB = 1 << 20
LEAST = 8 * MIB
SPARE = MIB  # For the scheduler's frames, and the thread-local storage that shares the mapping.
SHARE_OF_ADDRESS_SPACE = 64


def depth_here() -> int:
    """The most that the running thread's stack can come to."""
    # The first thread's grows on demand, up to whatever the limit is by then.
    is_first = threading.current_thread() is threading.main_thread()
    size = 0 if is_first else own_stack_size()
    return min(size or host.stack_limit() or own_stack_size(), host.largest_stack())


def size_for_worker(depth: int) -> int:
    """Less than `depth` only if that would take much of a limited address space."""
    for room in host.address_space_limits():
        depth = min(depth, room // SHARE_OF_ADDRESS_SPACE)
    return (max(depth, LEAST) + SPARE + MIB - 1) // MIB * MIB
