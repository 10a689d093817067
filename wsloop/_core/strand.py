"""A strand: callbacks that run in order, on one worker at a time. The scheduler's only job."""

from __future__ import annotations

import cython

if not cython.compiled:
    from typing import Any

    from wsloop._core.handles import Handle
    from wsloop._native.system import (
        atomic,
        count,
        load,
        mutex,
        mutex_init,
        mutex_lock,
        mutex_unlock,
    )
    from wsloop._scheduler.fifo import Fifo
    from wsloop._scheduler.job import Job
    from wsloop._scheduler.shared import Shared
    from wsloop._scheduler.thread import enqueue


class Strand(Job):
    """Its callbacks run with no lock and no guard, unless a subclass gives them those."""

    if not cython.compiled:
        shared: Shared
        guard: mutex  # Guards the three that follow.
        first: Handle | None  # Most strands never hold a second, and are spared the queue.
        rest: Fifo | None
        # Also read bare, by the poll that the wake after each push brings about. Its writes are
        # relaxed: the swap in that wake releases them; partner: the exchange that begins a poll.
        size: atomic
        pins: dict[Any, list[Any]] | None  # Its runner's: what ties each task to the thread.

    def __cinit__(self) -> None:
        mutex_init(self.guard)

    def submit(self, handle: Handle) -> int:
        """Any thread."""
        self.push(handle)
        # As `wake`, but a strand that is running already counts no reference to `shared`.
        return enqueue(self.shared, self, True) if self.transition_to_notified() else 0

    def push(self, handle: Handle) -> int:
        """Any thread. The caller sees to it that the strand is polled."""
        spare = None
        while True:
            mutex_lock(self.guard)
            if self.first is None or self.rest is not None or spare is not None:
                break
            mutex_unlock(self.guard)
            spare = Fifo()  # Making one can run a finalizer, which may push.
        try:
            if self.first is None:
                self.first = handle
            else:
                self.rest = spare if self.rest is None else self.rest
                cython.cast(Fifo, self.rest).push(handle)
            count(self.size, 1)
        finally:
            mutex_unlock(self.guard)
        return 0

    def pop(self) -> Handle:
        """For the thread that runs the strand, which has seen that it is not empty."""
        mutex_lock(self.guard)
        handle: Handle = cython.cast(Handle, self.first)
        self.first = None if self.rest is None else self.rest.pop()
        count(self.size, -1)
        mutex_unlock(self.guard)
        return handle

    def discard(self) -> None:
        while load(self.size):
            self.pop()

    def poll(self, thread: Any) -> bool:
        """One turn: what is queued meanwhile waits behind the worker's other strands."""
        for _ in range(load(self.size)):
            self.run_next(thread)
        return False

    def run_next(self, thread: Any) -> int:
        handle = self.pop()
        handle.callback(thread)
        return 0


def start_strand(shared: Shared, callback: object) -> None:
    """Any thread: have some worker call this with its thread, whatever is in its own queue."""
    handle: Handle = Handle.__new__(Handle)
    handle.callback = callback
    strand: Strand = Strand.__new__(Strand)
    strand.shared = shared
    strand.push(handle)
    strand.transition_to_notified()
    shared.injector.push(strand)
    shared.idle.notify_one()
