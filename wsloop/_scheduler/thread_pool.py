"""Start, replace and stop the scheduler's threads."""

from __future__ import annotations

import sys
import threading
import time
import warnings
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Protocol

from wsloop._native import usage
from wsloop._scheduler.launch import Launch
from wsloop._scheduler.monitor import Monitor
from wsloop._scheduler.shared import Shared
from wsloop._scheduler.thread import WorkerThread
from wsloop._scheduler.worker import Worker

# A worker whose thread has slept in one stretch for this long moves, if jobs are starving.
STUCK_SECONDS = 1.0
# For workers with reactors. While others are busy, one is stuck after this long, or after half as
# long if they all are. Any sooner, and ordinary requests would be spread over too many threads.
REACTOR_STUCK_SECONDS = 0.016
# How many threads may be finishing such stretches: when they sleep, and for each worker when they
# compute.
MOST_ASLEEP = 512
MOST_COMPUTING = 2


class Host(Protocol):
    """What the scheduler needs from the program that it runs jobs for."""

    def new_thread(self) -> WorkerThread: ...

    def furnish(self, thread: WorkerThread) -> AbstractContextManager[object]:
        """Entered on the thread itself, around all of its work."""

    def stretch_lasts(self, seconds: float) -> None:
        """Called on the monitor's thread."""


@dataclass(eq=False)
class Member:
    thread: WorkerThread
    assigned: Worker | None = None  # Under ThreadPool._lock: the worker to run next.
    cpu_clock: int | None = None  # Set by the thread itself, before it runs any job.
    visited_at: float = 0.0  # This and the next are the monitor's.
    cpu_seconds: float = 0.0

    def has_slept(self) -> bool:
        """Since the monitor's last visit."""
        before, since = self.cpu_seconds, self.visited_at
        self.visited_at = time.perf_counter()
        if self.cpu_clock is None:
            return True
        used = usage.seconds_on(self.cpu_clock)
        if used is None:
            return False  # It has just left.
        self.cpu_seconds = used
        return self.cpu_seconds - before < (self.visited_at - since) / 20


class ThreadPool:
    def __init__(
        self, shared: Shared, workers: list[Worker], host: Host, keep_alive: float
    ) -> None:
        self._shared = shared
        self._workers = workers
        self._host = host
        self._keep_alive_ns = int(min(keep_alive, 1e6) * 1e9)
        # Stuck in work that nobody wants any more, so not waited for. A set locks for itself.
        self.left_behind: set[WorkerThread] = set()
        # Guards all that follows. Reentrant, as a finalizer may spawn while it is held.
        self._lock = threading.RLock()
        self._closed = False
        self._members: dict[Member, Launch] = {}
        self._running: dict[Worker, Member] = {}
        self._spares: list[Member] = []
        self._monitor: Launch | None = None

    def start(self) -> None:
        """Give every worker a thread. Fewer will do if the system refuses; none will not."""
        with self._lock:
            if self._closed:
                return
            try:
                if self._monitor is None:
                    self._start_monitor()
                for worker in self._workers:
                    if worker not in self._running:
                        self._assign(self._recruit(), worker)
            except RuntimeError as error:
                fix = "raise the limit on threads (ulimit -u), or pass"
                if not self._running:
                    raise RuntimeError(
                        f"wsloop could not start a worker thread ({error}); {fix} parallel=False"
                    ) from error
                warnings.warn(
                    f"wsloop could start only {len(self._running)} of {len(self._workers)} worker "
                    f"threads ({error}); {fix} workers={len(self._running)}",
                    RuntimeWarning,
                    stacklevel=1,
                )

    def threads(self) -> list[WorkerThread]:
        with self._lock:
            return [member.thread for member in self._members]

    def relieve(self, thread: WorkerThread) -> None:
        """Move the worker of a thread that is in a stretch to another, if one can be had."""
        with self._lock:
            if self._closed:
                return
            try:
                member = self._spares.pop() if self._spares else self._recruit()
            except RuntimeError:
                thread.expose_jobs()  # The monitor tries again while jobs are starving.
                return
            worker = thread.take_worker()
            if worker is None:
                self._spares.append(member)
            else:
                self._assign(member, worker)

    def close(self) -> None:
        """Refuse new jobs, wake every thread, and wait for the polls under way to end."""
        if sys.is_finalizing():
            return  # No other thread will run again, not even to release a lock.
        with self._lock:
            self._closed = True
            members = dict(self._members)
        self._shared.close()
        for member in members:
            member.thread.mailbox.parker.wake()
        awaited = [members[each] for each in members if each.thread not in self.left_behind]
        for thread in [*awaited, self._monitor]:
            if thread is not None and thread is not threading.current_thread():
                thread.join()

    def after_fork(self) -> None:
        """In a child forked by one of these threads: it leaves when its poll ends."""
        self._lock = threading.RLock()
        self._closed = True
        self._shared.after_fork()

    def _start_monitor(self) -> None:
        self._monitor = monitor = Launch("wsloop-monitor", self._watch, deaf=True)
        try:
            monitor.begin()
        except BaseException:
            if monitor.call_off():
                self._monitor = None
            raise

    def _recruit(self) -> Member:
        member = Member(self._host.new_thread())
        name = f"wsloop-worker-{len(self._members)}"
        self._members[member] = launch = Launch(name, lambda: self._serve(member), deaf=True)
        try:
            launch.begin()
        except BaseException:
            if launch.call_off():
                del self._members[member]
            raise
        return member

    def _assign(self, member: Member, worker: Worker) -> None:
        member.assigned = worker
        self._running[worker] = member
        member.thread.mailbox.parker.wake()

    def _serve(self, member: Member) -> None:
        member.cpu_clock = usage.own_clock()
        with self._host.furnish(member.thread):
            while True:
                try:
                    return self._take_assignments(member)
                except BaseException as error:
                    # Out of memory, or interrupted between steps. The other jobs need this thread.
                    with self._lock:
                        member.assigned = member.thread.reclaim_worker() or member.assigned
                    where = type(error), error, error.__traceback__, threading.current_thread()
                    threading.excepthook(threading.ExceptHookArgs(where))

    def _take_assignments(self, member: Member) -> None:
        thread = member.thread
        needed = True
        while True:
            with self._lock:
                worker, member.assigned = member.assigned, None
                if self._closed:
                    return
                if worker is None and member not in self._spares:
                    self._spares.append(member)
                elif worker is None and not needed and not thread.pins:
                    self._spares.remove(member)
                    del self._members[member]
                    return
            if worker is None:
                needed = thread.rest(-1 if thread.pins else self._keep_alive_ns)
            else:
                thread.work(worker)
                needed = True

    def _watch(self) -> None:
        monitor = Monitor(self._shared, self._workers)
        while stalls := monitor.next_stalls():
            for worker, seconds in stalls:
                with self._lock:
                    member = self._running[worker]
                if worker.reactor is None:
                    self._visit(member, seconds)
                else:
                    self._visit_reactor(member, seconds)
                self._host.stretch_lasts(seconds)

    def _visit(self, member: Member, seconds: float) -> None:
        member.thread.expose_jobs()
        # More threads help those who wait, but would only slow those who compute.
        if member.has_slept() and seconds >= STUCK_SECONDS and self._jobs_are_starving():
            self.relieve(member.thread)

    def _visit_reactor(self, member: Member, seconds: float) -> None:
        """Nobody else can tell whether its sockets and timers are starving."""
        # A collection stops the monitor too, so its first look at an old stretch proves nothing.
        was_seen = time.perf_counter() - member.visited_at < seconds
        asleep = member.has_slept()
        youngest = min(worker.stretch_seconds() for worker in self._workers)
        all_stuck = was_seen and youngest >= REACTOR_STUCK_SECONDS / 2
        stuck = was_seen and seconds >= REACTOR_STUCK_SECONDS
        if all_stuck or stuck or self._shared.idle.parked():
            member.thread.expose_jobs()
        if (all_stuck or (stuck and asleep)) and member.thread.is_worth_relieving():
            with self._lock:
                relieved = len(self._members) - len(self._spares) - len(self._workers)
            if relieved < (MOST_ASLEEP if asleep else MOST_COMPUTING * len(self._workers)):
                self.relieve(member.thread)

    def _jobs_are_starving(self) -> bool:
        return self._shared.has_work() and not self._shared.idle.parked()
