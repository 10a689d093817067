"""What the scheduler runs, and the state word that keeps a job on one thread at a time."""

from __future__ import annotations

import cython

if not cython.compiled:
    from wsloop._native.system import atomic, compare_and_swap, exchange, fetch_add, peek, publish
    from wsloop._scheduler.injector import Injector
    from wsloop._scheduler.parker import Parker

RUNNING = 1
COMPLETE = 2
NOTIFIED = 4


class Mailbox:
    """Jobs that only one thread may run, and the means to wake that thread."""

    if not cython.compiled:
        jobs: Injector
        parker: Parker

    def __init__(self) -> None:
        self.jobs = Injector()
        self.parker = Parker()

    def deliver(self, job: Job) -> int:
        self.jobs.push(job)
        self.parker.unpark()
        return 0


class Job:
    """RUNNING locks the job's body. NOTIFIED means queued, or to be queued when the poll ends."""

    if not cython.compiled:
        # The subtraction that ends a poll releases the body; partner: the exchange that begins
        # the next, by way of the waker's swap and a queue.
        state: atomic
        # Written by the thread that polls; read by whoever wins the right to queue the job.
        pinned: Mailbox | None
        deferred: bool  # The present poll yields to everything else on its worker.
        queued_ns: int  # Written by whoever queues it, if the scheduler stamps jobs.

    def poll(self, thread: object) -> bool:
        """Run up to the next suspension. Return True when the job is finished."""
        raise NotImplementedError

    def transition_to_notified(self) -> bool:
        """Return True if the caller must queue the job."""
        while True:
            state = peek(self.state)
            # Even if it changes nothing, so that the coming poll sees what the caller wrote.
            # Partner: the exchange in transition_to_running.
            if compare_and_swap(self.state, state, state | NOTIFIED):
                return state == 0

    def transition_to_running(self) -> None:
        """For the thread that took the job from a queue, or the one that is creating it."""
        exchange(self.state, RUNNING)

    def transition_to_idle(self) -> bool:
        """Return True if the job was woken while running: the caller must queue it."""
        return fetch_add(self.state, -RUNNING) & NOTIFIED != 0

    def transition_to_complete(self) -> None:
        publish(self.state, COMPLETE)  # No partner needed: nothing follows from seeing it.
