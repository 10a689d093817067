"""The queue that any thread may push jobs to and pop jobs from."""

from __future__ import annotations

import cython

if not cython.compiled:
    from typing import Any

    from wsloop._native.system import (
        atomic,
        load,
        mutex,
        mutex_init,
        mutex_lock,
        mutex_unlock,
        store,
    )
    from wsloop._scheduler.fifo import Fifo


class Injector:
    """An unbounded FIFO under a mutex. Once closed, `push` discards its job."""

    if not cython.compiled:
        guard: mutex  # Guards jobs and closed.
        jobs: Fifo
        closed: bool
        length: atomic  # Written under guard; read without it. Partner: see `unlock`.

    def __init__(self) -> None:
        mutex_init(self.guard)
        self.jobs = Fifo()

    def size(self) -> int:
        return load(self.length)

    def push(self, job: object) -> int:
        self.lock()
        try:
            if not self.closed:
                self.jobs.push(job)
        finally:
            self.unlock()
        return 0

    def pop(self) -> Any:
        if load(self.length) == 0:
            return None
        self.lock()
        job = self.jobs.pop()
        self.unlock()
        return job

    def close(self) -> None:
        self.lock()
        self.closed = True
        self.unlock()

    def lock(self) -> None:
        """Begin a batch of `jobs.push` or `jobs.pop`."""
        mutex_lock(self.guard)

    def unlock(self) -> None:
        store(self.length, self.jobs.size)  # Partner: the last searcher's recheck, in Shared.
        mutex_unlock(self.guard)
