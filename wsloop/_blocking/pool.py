"""The blocking pool: threads start on demand and leave after an idle spell.

At most one thread at a time is on its way to the queue. When it gets there and leaves jobs
behind, it summons the next. So every job that blocks gets a thread, while a burst of quick
jobs is served by few.
"""

from __future__ import annotations

import threading
import weakref

import cython

from wsloop._cpython import compat
from wsloop._scheduler.launch import Launch, threads_are_green

if not cython.compiled:
    from typing import Any

    from wsloop._core.handles import Handle
    from wsloop._core.home import Home
    from wsloop._cpython.calls import new_context
    from wsloop._cpython.objects import list_get, list_pop, list_push, list_size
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
        # Takes the outcome to the loop; None if the call settles its own future. The submitter
        # makes it, since without the GIL an object is dear to free on another thread.
        handle: Handle | None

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
        future.set_exception(compat.convert_future_exception(error))


class Pool:
    if not cython.compiled:
        home: Home
        limit: int
        keep_alive_ns: int
        guard: mutex  # Guards the rest.
        calls: Fifo
        idle: list[Parker]
        thread_count: int
        summoned: int  # Threads that are on their way to the queue.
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
        self.summoned = 0
        self.threads = set()
        self.emptied = threading.Event()

    def submit(self, function: object, args: tuple[object, ...], future: object) -> int:
        """Any thread."""
        job: Call = Call.__new__(Call)
        job.function = function
        job.args = args
        job.future = future
        job.handle = self.home.new_handle(None, (), new_context())
        self.lock_and_push(job)
        return self.summon_and_unlock()

    def submit_item(self, run: object, args: tuple[object, ...], future: object) -> None:
        """For a concurrent future, which `run` settles itself.

        As in ThreadPoolExecutor, the submitter starts the thread that the call needs: a patch of
        `Thread.start` takes its context from there.
        """
        job: Call = cython.cast(Call, Call.__new__(Call))
        job.function = run
        job.args = args
        job.future = future
        self.lock_and_push(job)
        if (
            self.calls.size > list_size(self.idle) + self.summoned
            and self.thread_count < self.limit
        ):
            self.summoned += 1
            self.thread_count += 1
            mutex_unlock(self.guard)
            self.add_thread(True)
        else:
            self.summon_and_unlock()

    def lock_and_push(self, job: Call) -> int:
        mutex_lock(self.guard)
        if self.closed:
            mutex_unlock(self.guard)
            raise RuntimeError("Executor shutdown has been called")
        return self.calls.push(job)

    def summon_and_unlock(self) -> int:
        if self.summoned or not self.calls.size:
            mutex_unlock(self.guard)
        elif list_size(self.idle):
            self.summoned += 1
            sleeper = list_pop(self.idle)
            mutex_unlock(self.guard)
            sleeper.unpark()
        elif self.thread_count < self.limit:
            self.summoned += 1
            self.thread_count += 1
            mutex_unlock(self.guard)
            self.add_thread(False)
        else:
            mutex_unlock(self.guard)
        return 0

    def add_thread(self, for_submitter: bool) -> None:
        launch = None
        try:
            launch = Launch(f"wsloop-blocking-{len(self.threads)}", self.serve)
            launch.start() if for_submitter else launch.start_without_context()
        except BaseException as error:
            if launch is None or launch.call_off():
                self.thread_failed(error)
            if not isinstance(error, RuntimeError):
                raise

    def thread_failed(self, cause: BaseException) -> None:
        """Other threads will get to the queue. With none, its calls fail rather than hang."""
        orphans: list[Call] = []
        mutex_lock(self.guard)
        self.summoned -= 1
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
            if job.handle is None:
                job()
            else:
                self.deliver(job)
        if self.closed and self.thread_count == 0:
            self.emptied.set()

    def deliver(self, job: Call) -> int:
        handle: Handle = cython.cast(Handle, job.handle)
        job.handle = None
        handle.callback = job  # Only now, so that a cancelled call is left in no cycle.
        if not self.home.closed:
            self.home.post(handle)
        return 0

    def serve(self) -> None:
        thread = threading.current_thread()
        self.threads.add(thread)
        # A greenlet that parked would stop all the others, and a new one costs little.
        parker = None if threads_are_green() else Parker()
        mutex_lock(self.guard)
        self.summoned -= 1
        while self.calls.size or (parker is not None and self.wait_for_calls(parker)):
            job = cython.cast(Call, self.calls.pop())
            self.summon_and_unlock()
            if job is not None and job.handle is None:
                job.run()
            elif job is not None and not job.future.cancelled():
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
        self.summoned -= 1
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


compat.before_threads_are_joined(_finish_calls_at_exit)
