"""The blocking pool: threads start on demand and leave after an idle spell.

At most one thread at a time is on its way to the queue. When it gets there and leaves jobs
behind, it summons the next. So every job that blocks gets a thread, while a burst of quick
jobs is served by few.
"""

from __future__ import annotations

import threading
import weakref

import cython

from wsloop import _compat
from wsloop._scheduler.launch import Launch

if not cython.compiled:
    from typing import Any

    from wsloop._home.home import Home
    from wsloop._native.objects import list_get, list_pop, list_push, list_size
    from wsloop._native.system import mutex, mutex_init, mutex_lock, mutex_unlock
    from wsloop._scheduler.fifo import Fifo
    from wsloop._scheduler.parker import Parker

SPIN_NS = 20_000

_pools: weakref.WeakSet[Pool] = weakref.WeakSet()


class Call:
    """Handed from the submitter to a pool thread to the loop, by their queues."""

    if not cython.compiled:
        function: Any
        args: tuple[Any, ...]
        future: Any
        result: Any
        error: BaseException | None

    def run(self) -> int:
        try:
            self.result = self.function(*self.args)
        except BaseException as error:
            self.error = error
        self.function = None
        self.args = ()
        return 0

    def __call__(self) -> None:
        """Deliver the outcome, under the loop lock."""
        future, result, error = self.future, self.result, self.error
        self.future = self.result = self.error = None
        if future.done():
            return
        if error is None:
            future.set_result(result)
            return
        if isinstance(error, StopIteration):
            # A future cannot hold one, and the caller would wait for ever.
            cause, error = error, RuntimeError("a blocking call raised StopIteration")
            error.__cause__ = cause
        future.set_exception(_compat.convert_future_exception(error))


class Pool:
    if not cython.compiled:
        home: Home
        limit: int
        keep_alive_ns: int
        guard: mutex  # Guards the rest.
        calls: Fifo
        idle: list[Parker]
        thread_count: int
        summoned: bool
        closed: bool
        threads: set[threading.Thread]  # Each adds and removes itself; a set locks for itself.
        emptied: threading.Event

    def __init__(self, home: Home, limit: int, keep_alive: float) -> None:
        self.home = home
        self.limit = limit
        self.keep_alive_ns = int(min(keep_alive, 1e6) * 1e9)
        self.forget_threads()
        _pools.add(self)

    def forget_threads(self) -> None:
        """Start afresh, as a forked child must."""
        mutex_init(self.guard)
        self.calls = Fifo()
        self.idle = []
        self.thread_count = 0
        self.summoned = False
        self.threads = set()
        self.emptied = threading.Event()

    def submit(self, function: object, args: tuple[object, ...], future: object) -> int:
        """Any thread."""
        job: Call = Call.__new__(Call)
        job.function = function
        job.args = args
        job.future = future
        mutex_lock(self.guard)
        if self.closed:
            mutex_unlock(self.guard)
            raise RuntimeError("Executor shutdown has been called")
        self.calls.push(job)
        self.summon_and_unlock()
        return 0

    def summon_and_unlock(self) -> int:
        if self.summoned or not self.calls.size:
            mutex_unlock(self.guard)
        elif list_size(self.idle):
            self.summoned = True
            sleeper = list_pop(self.idle)
            mutex_unlock(self.guard)
            sleeper.unpark()
        elif self.thread_count < self.limit:
            self.summoned = True
            self.thread_count += 1
            mutex_unlock(self.guard)
            self.add_thread()
        else:
            mutex_unlock(self.guard)
        return 0

    def add_thread(self) -> None:
        launch = None
        try:
            launch = Launch(f"wsloop-blocking-{len(self.threads)}", self.serve)
            launch.begin()
        except BaseException as error:
            if launch is None or launch.call_off():
                self.thread_failed(error)
            if not isinstance(error, RuntimeError):
                raise

    def thread_failed(self, cause: BaseException) -> None:
        """Other threads will get to the queue. With none, its calls fail rather than hang."""
        orphans: list[Call] = []
        mutex_lock(self.guard)
        self.summoned = False
        self.thread_count -= 1
        while self.thread_count == 0 and self.calls.size:
            list_push(orphans, self.calls.pop())
        mutex_unlock(self.guard)
        for index in range(list_size(orphans)):
            job: Call = cython.cast(Call, list_get(orphans, index))
            job.error = RuntimeError(
                f"wsloop could not start a thread for a blocking call ({cause!r}); "
                "raise the limit on threads (ulimit -u)"
            )
            self.deliver(job)
        if self.closed and self.thread_count == 0:
            self.emptied.set()

    def deliver(self, job: Call) -> int:
        if not self.home.closed:
            self.home.post(self.home.new_handle(job, (), None))
        return 0

    def serve(self) -> None:
        thread = threading.current_thread()
        self.threads.add(thread)
        parker = Parker()
        mutex_lock(self.guard)
        self.summoned = False
        while self.calls.size or self.wait_for_calls(parker):
            job = cython.cast(Call, self.calls.pop())
            self.summon_and_unlock()
            if job is not None and not job.future.cancelled():
                job.run()
                self.deliver(job)
            job = None
            mutex_lock(self.guard)
        self.thread_count -= 1
        closed = self.closed
        last = self.thread_count == 0
        mutex_unlock(self.guard)
        if not closed:
            self.threads.discard(thread)
        elif last:
            self.emptied.set()

    def wait_for_calls(self, parker: Parker) -> bool:
        """Called and returns with the guard held. Return False if the thread should leave."""
        if self.closed:
            return False
        list_push(self.idle, parker)
        mutex_unlock(self.guard)
        with cython.nogil:
            woken = parker.park(self.keep_alive_ns, SPIN_NS)
        mutex_lock(self.guard)
        if parker in self.idle:
            self.idle.remove(parker)
            return woken
        self.summoned = False
        return True

    def close(self) -> None:
        """Refuse new calls. Those already queued still run, as with asyncio's executor."""
        mutex_lock(self.guard)
        self.closed = True
        empty = self.thread_count == 0
        for index in range(list_size(self.idle)):
            cython.cast(Parker, list_get(self.idle, index)).unpark()
        mutex_unlock(self.guard)
        if empty:
            self.emptied.set()

    def shutdown(self, wait: bool = True) -> None:
        """As concurrent.futures has it, so that asyncio's own code can wait for the pool."""
        self.close()
        if wait:
            self.emptied.wait()
            for thread in self.threads.copy():
                thread.join()

    def gauges(self) -> dict[str, int]:
        mutex_lock(self.guard)
        threads, idle, depth = self.thread_count, list_size(self.idle), self.calls.size
        mutex_unlock(self.guard)
        return {
            "num_blocking_threads": threads,
            "num_idle_blocking_threads": idle,
            "blocking_queue_depth": depth,
        }


def _finish_calls_at_exit() -> None:
    for pool in list(_pools):
        pool.shutdown()


_compat.before_threads_are_joined(_finish_calls_at_exit)
