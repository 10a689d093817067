"""Notice stretches that last, without costing short ones a system call.

The monitor's thread ticks only while stretches keep beginning, and takes the GIL only when it
has something to report.
"""

from __future__ import annotations

import cython

if not cython.compiled:
    from wsloop._native.system import load, monotonic_ns
    from wsloop._scheduler.shared import Shared
    from wsloop._scheduler.worker import FORESEEN, Worker

# A stretch is reported at these two ages, then once in every REPEAT_NS. One that was foreseen
# skips the first: there is nothing left to expose, and the visit would take a worker's core.
TICK_NS = 1_000_000
LASTING_NS = 10_000_000
REPEAT_NS = 1_000_000_000
NEVER = 2**63 - 1


class Watch:
    """The monitor's notes on one worker. A chain, because a list cannot be read without the GIL."""

    if not cython.compiled:
        worker: Worker
        rest: Watch | None
        began: int
        due: int

    def __init__(self, worker: Worker, rest: Watch | None) -> None:
        self.worker = worker
        self.rest = rest
        self.due = NEVER

    def earliest_due(self) -> int:
        began = load(self.worker.stretch_began)
        if began != self.began:
            self.began = began
            self.due = began + (LASTING_NS if began & FORESEEN else TICK_NS) if began else NEVER
        if self.rest is None:
            return self.due
        return min(self.due, self.rest.earliest_due())


class Monitor:
    """Belongs to the monitor's thread."""

    if not cython.compiled:
        shared: Shared
        first: Watch

    def __init__(self, shared: Shared, workers: list[Worker]) -> None:
        self.shared = shared
        first = None
        for worker in workers:
            first = Watch(worker, first)
        assert first is not None
        self.first = first

    def next_stalls(self) -> list[tuple[Worker, float]]:
        """Wait for stretches to come due; return each one's worker and age. Empty once closed."""
        with cython.nogil:
            now = self.wait()
        stalls = []
        watch: Watch | None = self.first
        while watch is not None and now:
            if watch.due <= now:
                age = now - watch.began
                watch.due = watch.began + LASTING_NS if age < LASTING_NS else now + REPEAT_NS
                stalls.append((watch.worker, age / 1e9))
            watch = watch.rest
        return stalls

    def wait(self) -> int:
        while not load(self.shared.closed):
            may_sleep = self.shared.monitor_may_sleep()
            due = self.first.earliest_due()
            now = monotonic_ns()
            if due <= now:
                return now
            if not may_sleep:
                due = min(due, now + TICK_NS)
            self.shared.monitor_parker.park(-1 if due == NEVER else due - now, 0)
        return 0
