"""Start, replace and stop the scheduler's threads."""

from __future__ import annotations

import sys
import threading
import time
import warnings
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Protocol

from wsloop._scheduler.launch import Launch
from wsloop._scheduler.monitor import Monitor
from wsloop._scheduler.shared import Shared
from wsloop._scheduler.thread import WorkerThread
from wsloop._scheduler.worker import Worker

# A worker whose thread has slept in one stretch for this long moves, if jobs are starving.
STUCK_SECONDS = 1.0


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
    assigned: Worker | None = None  # Under Crew._lock: the worker to run next.
    cpu_clock: int | None = None  # Set by the thread itself, before it runs any job.
    cpu_seconds: float = 0.0  # The monitor's: as of its last visit.

    def has_slept(self) -> bool:
        """Since the monitor's last visit. True where the system cannot tell."""
        if self.cpu_clock is None:
            return True
        before = self.cpu_seconds
        try:
            self.cpu_seconds = time.clock_gettime(self.cpu_clock)
        except OSError:
            return False  # It has just left.
        return self.cpu_seconds - before < STUCK_SECONDS / 20


class Crew:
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
        self._monitor = monitor = Launch("wsloop-monitor", self._watch)
        try:
            monitor.begin()
        except BaseException:
            if monitor.call_off():
                self._monitor = None
            raise

    def _recruit(self) -> Member:
        member = Member(self._host.new_thread())
        name = f"wsloop-worker-{len(self._members)}"
        self._members[member] = launch = Launch(name, lambda: self._serve(member))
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
        if hasattr(time, "pthread_getcpuclockid"):
            # Here, as asking about a thread that has ended can crash.
            member.cpu_clock = time.pthread_getcpuclockid(threading.get_ident())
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
                member.thread.expose_jobs()
                self._host.stretch_lasts(seconds)
                # More threads help those who wait, but would only slow those who compute.
                if member.has_slept() and seconds >= STUCK_SECONDS and self._jobs_are_starving():
                    self.relieve(member.thread)

    def _jobs_are_starving(self) -> bool:
        return self._shared.has_work() and not self._shared.idle.parked()
