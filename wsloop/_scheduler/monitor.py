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
# All three, for a worker with a reactor: its sockets and timers wait for each visit.
REACTOR_TICK_NS = 4_000_000
NEVER = 2**63 - 1


class Probe:
    """The monitor's notes on one worker. A chain, because a list cannot be read without the GIL."""

    if not cython.compiled:
        worker: Worker
        rest: Probe | None
        began: int
        due: int
        tick_ns: int
        lasting_ns: int
        repeat_ns: int

    def __init__(self, worker: Worker, rest: Probe | None) -> None:
        self.worker = worker
        self.rest = rest
        self.due = NEVER
        if self.worker.reactor is None:
            self.tick_ns, self.lasting_ns, self.repeat_ns = TICK_NS, LASTING_NS, REPEAT_NS
        else:
            self.tick_ns = self.lasting_ns = self.repeat_ns = REACTOR_TICK_NS

    def earliest_due(self) -> int:
        began = load(self.worker.stretch_began)
        if began != self.began:
            self.began = began
            first_ns = self.lasting_ns if began & FORESEEN else self.tick_ns
            self.due = began + first_ns if began else NEVER
        if self.rest is None:
            return self.due
        return min(self.due, self.rest.earliest_due())


class Monitor:
    """Belongs to the monitor's thread."""

    if not cython.compiled:
        shared: Shared
        first: Probe

    def __init__(self, shared: Shared, workers: list[Worker]) -> None:
        self.shared = shared
        first = None
        for worker in workers:
            first = Probe(worker, first)
        assert first is not None
        self.first = first

    def next_stalls(self) -> list[tuple[Worker, float]]:
        """Wait for stretches to come due; return each one's worker and age. Empty once closed."""
        with cython.nogil:
            now = self.wait()
        stalls = []
        probe: Probe | None = self.first
        while probe is not None and now:
            if probe.due <= now:
                age = now - probe.began
                lasting = probe.began + probe.lasting_ns
                probe.due = lasting if now < lasting else now + probe.repeat_ns
                stalls.append((probe.worker, age / 1e9))
            probe = probe.rest
        return stalls

    def wait(self) -> int:
        while not load(self.shared.closed):
            may_sleep = self.shared.monitor_may_sleep()
            due = self.first.earliest_due()
            now = monotonic_ns()
            if due <= now:
                return now
            if not may_sleep:
                due = min(due, now + self.first.tick_ns)
            self.shared.monitor_parker.park(-1 if due == NEVER else due - now, 0)
        return 0
