"""The thread that runs a worker's jobs.

A *stretch* is a span in which the thread runs code that may take any time. During one, its
worker is only lent to it: the monitor may borrow the worker to expose hidden jobs, or give it
to another thread. A thread that loses its worker finishes its poll and becomes a spare.
"""

from __future__ import annotations

import cython

if not cython.compiled:
    from typing import Any

    from wsloop._cpython.objects import address, borrow_raw, list_push
    from wsloop._native.system import (
        atomic,
        back_off,
        compare_and_swap,
        count,
        get_thread_cell,
        load,
        monotonic_ns,
        publish,
        set_thread_cell,
        store,
        thread_id,
    )
    from wsloop._scheduler.job import Job, Mailbox
    from wsloop._scheduler.shared import Shared
    from wsloop._scheduler.stats import Stopwatch
    from wsloop._scheduler.worker import FORESEEN, Worker

MAX_LIFO_POLLS = 3
BUDGET = 128

OWNED = 0  # Only this thread touches its worker, if it has one.
LENT = 1  # In a stretch: whoever swaps this for BORROWED may use the worker.
BORROWED = 2
TAKEN = 3  # The worker went to another thread during this stretch.


def current_thread() -> Any:
    raw = get_thread_cell()
    return borrow_raw(raw) if raw else None


def current_thread_address() -> int:
    """For hot paths. Another thread made the object, so each reference to it costs two atomics."""
    return get_thread_cell()


def forget_current_thread() -> None:
    """In a forked child, the one thread that is left belongs to no scheduler."""
    set_thread_cell(0)


def wake(shared: Shared, job: Job) -> int:
    """Make a job runnable, from any thread."""
    if job.transition_to_notified():
        enqueue(shared, job, True)
    return 0


def enqueue(shared: Shared, job: Job, to_slot: bool) -> int:
    """Queue a job that the caller has won the right to queue."""
    if shared.stamps_jobs:
        job.queued_ns = monotonic_ns()
    if job.pinned is not None:
        return job.pinned.deliver(job)
    thread: WorkerThread | None = current_thread()
    if thread is None or thread.shared is not shared or not thread.schedule_locally(job, to_slot):
        shared.inject(job)
    return 0


class WorkerThread:
    """Fields belong to the thread itself unless they say otherwise."""

    if not cython.compiled:
        shared: Shared
        mailbox: Mailbox
        ident: int  # Written once, before any job.
        lease: atomic  # Each publish hands the worker on; partner: the swap in borrow_worker.
        worker: Worker | None  # Others read it only under a BORROWED lease.
        stalled: bool  # Under the lease: the monitor has been here during this stretch.
        in_stretch: bool
        stopwatch: Stopwatch
        keeps_wakes: bool  # False while the present job may run for long with no stretch.
        runs_as_spare: bool  # Others read it after the mailbox, whose pop follows the write.
        budget: int
        pins: int

    def __init__(self, shared: Shared) -> None:
        self.shared = shared
        self.mailbox = Mailbox()
        self.stopwatch = Stopwatch()
        self.keeps_wakes = True

    def attach(self) -> None:
        self.ident = thread_id()
        set_thread_cell(address(self))

    def detach(self) -> None:
        set_thread_cell(0)
        self.mailbox.parker.forget_bell()

    def work(self, worker: Worker) -> None:
        """Run the worker until the scheduler closes, another thread takes it, or a job raises."""
        self.worker = worker
        worker.slot_open = worker.slot_allowed  # Its last chain may have been cut short.
        if not load(worker.thread_ident):
            worker.stats.run_began = monotonic_ns()  # Threads start on demand, maybe much later.
        publish(worker.thread_ident, thread_id())
        while self.worker is not None and not load(self.shared.closed):
            job = worker.next_job(self.mailbox)
            if job is None:
                job = worker.search()
            if job is not None:
                worker.found_work()
                self.run_chain(worker, job)
            elif not worker.wake_deferred():
                worker.park(self.mailbox)
        self.worker = None

    def reclaim_worker(self) -> Worker | None:
        """After `work` has raised: the worker, if this thread still has it."""
        self.end_stretch()
        return self.worker

    def rest(self, timeout_ns: int) -> bool:
        """As a spare: run pinned jobs, then sleep. Return False on timeout."""
        self.runs_as_spare = True
        try:
            job: Job | None = self.mailbox.jobs.pop()
            if job is not None:
                self.budget = BUDGET
                self.poll(job)
                return True
        finally:
            self.runs_as_spare = False
        with cython.nogil:
            woken = self.mailbox.parker.park(timeout_ns, 0)
        return woken

    def has_pinned_work(self) -> bool:
        """Any thread: work that neither the shared queues nor the count of idle workers shows."""
        return self.mailbox.jobs.size() != 0 or self.runs_as_spare

    def run_chain(self, worker: Worker, job: Job) -> int:
        """Poll a job, then the jobs that it hands on through the LIFO slot."""
        self.budget = BUDGET
        worker.stats.run_length += 1
        count(worker.stats.polls, 1)
        self.poll(job)
        lifo_polls = 0
        while self.worker is not None:
            successor = worker.take_slot()
            if successor is None or self.budget <= 0:
                if successor is not None:
                    worker.push_back(successor)
                worker.slot_open = worker.slot_allowed
                break
            lifo_polls += 1
            if lifo_polls == MAX_LIFO_POLLS:
                worker.slot_open = False
            count(worker.stats.polls, 1)
            count(worker.stats.lifo_polls, 1)
            self.poll(successor)
        return 0

    def poll(self, job: Job) -> int:
        if self.worker is not None:
            self.stopwatch.start(self.worker.stats, job.queued_ns)
        job.transition_to_running()
        finished = job.poll(self)
        self.stopwatch.stop()
        if finished:
            job.transition_to_complete()
            return 0
        deferred = job.deferred
        job.deferred = False
        if job.transition_to_idle():
            if deferred and self.worker is not None:
                job.queued_ns = monotonic_ns() if self.shared.stamps_jobs else 0
                list_push(self.worker.deferred, job)
            elif self.shared.stamps_jobs or job.pinned is not None:
                enqueue(self.shared, job, False)
            elif not self.schedule_locally(job, False):  # `enqueue` would count `shared`.
                self.shared.inject(job)
        return 0

    def count_poll(self) -> None:
        """For a job that runs many tasks' steps within its own poll."""
        self.budget = BUDGET
        if self.worker is not None:
            count(self.worker.stats.polls, 1)
            self.stopwatch.start(self.worker.stats, 0)

    def schedule_locally(self, job: Job, to_slot: bool) -> bool:
        if self.worker is None or not self.keeps_wakes:
            return False
        if not self.in_stretch:
            self.worker.schedule(job, to_slot)
            return True
        worker = self.borrow_worker()
        if worker is None:
            return False
        try:
            worker.schedule(job, to_slot and not self.stalled)
        finally:
            self.return_worker()
        return True

    def begin_stretch(self, now_ns: int, expect_long: bool) -> int:
        if self.worker is not None:
            if expect_long:
                self.worker.expose()
            self.in_stretch = True
            self.stalled = expect_long
            # Not just a release: the load in rouse_monitor must not pass it. Partner: the
            # monitor's look at each worker, after it has said that it will sleep.
            store(self.worker.stretch_began, (now_ns + 1) & ~FORESEEN | expect_long * FORESEEN)
            publish(self.lease, LENT)
            self.shared.rouse_monitor()
        return 0

    def end_stretch(self) -> None:
        if self.in_stretch:
            self.in_stretch = False
            worker = self.borrow_worker()
            if worker is None:
                self.worker = None
            else:
                publish(worker.stretch_began, 0)
            publish(self.lease, OWNED)

    def borrow_worker(self) -> Worker | None:
        """Any thread. Return None unless this one is in a stretch and still has its worker."""
        while not compare_and_swap(self.lease, LENT, BORROWED):
            lease = load(self.lease)
            if lease in (OWNED, TAKEN):
                return None
            back_off()
        return self.worker

    def return_worker(self) -> None:
        publish(self.lease, LENT)

    def expose_jobs(self) -> None:
        """Any thread: let thieves reach the jobs and events that wait behind this stretch."""
        worker = self.borrow_worker()
        if worker is not None:
            self.stalled = True
            try:
                worker.give_away_jobs(self.mailbox)
            finally:
                self.return_worker()

    def is_worth_relieving(self) -> bool:
        """Any thread. Not if a thread that took its place would wait for the same thing."""
        return True

    def take_worker(self) -> Worker | None:
        """Any thread: take the worker for good, if this thread is in a stretch."""
        worker = self.borrow_worker()
        if worker is not None:
            publish(worker.stretch_began, 0)
            publish(self.lease, TAKEN)
        return worker
