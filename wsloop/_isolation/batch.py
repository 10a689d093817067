"""Run neighbouring isolated steps on the workers, and replay their outcomes at home in order.

The handles stay in the home queue. Each task's coroutine is swapped for a Step, and workers run
the real coroutines, claiming them in queue order. When home comes to a handle, the Task resumes
its Step, which waits for the worker, puts the coroutine back and ends as the real step did.

This module is compiled so that neither a signal handler nor an exception sent to a worker can
strike in the middle of the protocol: those need a Python frame.
"""

from __future__ import annotations

import asyncio
import contextvars
import sys
import threading
from time import thread_time_ns

import cython

from wsloop._compat import set_running_loop
from wsloop._isolation.hush import effects_by_thread, hush
from wsloop._isolation.recorder import Recorder

if not cython.compiled:
    from collections.abc import Callable
    from typing import Any

    from wsloop._compat import must_cancel, swap_coroutine
    from wsloop._isolation.hush import Effects
    from wsloop._native.interrupts import raise_in_thread, withdraw_exception
    from wsloop._native.objects import builtin_self, check_signals
    from wsloop._native.steps import disown, raising, resume
    from wsloop._native.system import monotonic_ns, thread_id
    from wsloop._scheduler.job import Job
    from wsloop._scheduler.parker import Parker

    Outcome = Callable[[object], object]

# How often a waiting home looks for garbage.
TICK_NS = 50_000_000
# How long a step waits for a free worker before home runs it.
PATIENCE_NS = 50_000_000
# How long an interrupted step may stay inside a C call before it is left behind.
GRACE_NS = 100_000_000


class Runner(Job):
    """Keeps one worker busy with a batch, a step in each poll."""

    if not cython.compiled:
        batch: Batch

    def __init__(self, batch: Batch) -> None:
        self.batch = batch

    def poll(self, thread: Any) -> bool:
        step = self.batch.claim(thread)
        if step is None:
            return True
        step.run()
        with self.batch.lock:
            if self.batch.claimed == self.batch.limit:
                return True
        self.transition_to_notified()
        return False


class Batch:
    """Steps before `claimed` have gone to a worker; those from `limit` on never will."""

    if not cython.compiled:
        loop: asyncio.AbstractEventLoop
        headroom: int
        home_parker: Parker
        lock: threading.Lock
        left_behind: set[Any]  # Threads that closing must not wait for. A set locks for itself.
        steps: list[Step]  # Never changes.
        claimed: int  # Under the lock.
        limit: int  # Under the lock; only home writes it.
        # Home's.
        settled: int
        timings: list[tuple[int, int]]  # Wall and CPU nanoseconds of each step replayed.
        on_end: Callable[[list[tuple[int, int]]], object] | None

    def __init__(
        self,
        loop: asyncio.AbstractEventLoop,
        tasks: list[Any],
        headroom: int,
        left_behind: set[Any],
        on_end: Callable[[list[tuple[int, int]]], object],
    ) -> None:
        self.loop = loop
        self.headroom = headroom
        self.left_behind = left_behind
        self.on_end = on_end
        self.home_parker = Parker()
        self.lock = threading.Lock()
        self.timings = []
        self.steps = [Step(self, task) for task in tasks]

    def open(self) -> None:
        hush.enter(self)
        for step in self.steps:
            swap_coroutine(step.task, step)
        self.limit = len(self.steps)

    def is_settled(self) -> bool:
        return self.settled == self.limit

    def claim(self, thread: object) -> Step | None:
        with self.lock:
            if self.claimed == self.limit:
                return None
            step = self.steps[self.claimed]
            self.claimed += 1
            step.thread, step.thread_ident = thread, thread_id()
            return step

    def close(self) -> None:
        """Start no more steps. Those that are left become ordinary again."""
        with self.lock:
            end, self.limit = self.limit, self.claimed
        for step in self.steps[self.limit : end]:
            step.restore()

    def pause(self) -> int:
        """Sleep until a step ends, for a tick at most. Raises what a signal handler does."""
        check_signals()
        deadline = monotonic_ns() + TICK_NS
        with cython.nogil:
            woken = self.home_parker.park(TICK_NS, 0)
        if not woken and monotonic_ns() < deadline:
            self.close()  # A signal: its handler may change what the proof relied on.
        return check_signals()

    def settle(self, step: Step) -> None:
        if step.task is not None:
            step.restore()
            self.settled += 1
        if self.settled == self.limit:
            self.end()

    def end(self) -> None:
        """Also called when the run is cut short. Steps under way then wait for the next run."""
        self.close()
        on_end, self.on_end = self.on_end, None
        hush.leave(self)
        if on_end is not None:
            on_end(self.timings)

    def abandon(self) -> None:
        """The loop is closing: stop what is still under way, and do not wait for it."""
        self.end()
        for step in self.steps[self.settled : self.limit]:
            step.inject(asyncio.CancelledError())
            step.leave_behind()
            self.settle(step)


def carrier_of(exception: BaseException, deliveries: list[None]) -> type:
    """Only a class can be sent to another thread. This one's instance is `exception`."""

    def deliver(cls: type) -> BaseException:
        deliveries.append(None)
        return exception

    return type("Carrier", (BaseException,), {"__new__": deliver})


def without_our_frames(exception: BaseException) -> BaseException:
    traceback = exception.__traceback__
    while traceback is not None and traceback.tb_frame.f_globals is globals():
        traceback = traceback.tb_next
    return exception.with_traceback(traceback)


class Step:
    """Stands in for a task's coroutine.

    `send` and `throw` are properties that do the work and return a C function with the outcome,
    so that no frame of ours is on the stack when an exception is raised again.
    """

    if not cython.compiled:
        batch: Batch
        task: Any  # Home's; None once the task has its coroutine back.
        is_first: bool
        # The worker's while `thread` is set; otherwise home's.
        coroutine: Any
        context: contextvars.Context | None
        recorder: Any
        effects: Effects
        wall_ns: int
        cpu_ns: int
        # Under the batch's lock.
        thread: Any
        thread_ident: int
        interrupted: bool
        outcome: Outcome | None

    def __init__(self, batch: Batch, task: Any) -> None:
        self.batch = batch
        self.task = task
        self.coroutine = task.get_coro()
        self.is_first = not self.coroutine.cr_suspended
        self.effects = []
        self.recorder = Recorder(self.batch.loop, self.effects)
        if sys.version_info >= (3, 14):
            self.context = task.get_context().copy()  # It may hold the warning filters.

    def __getattr__(self, name: str) -> Any:
        with self.batch.lock:
            coroutine = self.coroutine
        return getattr(coroutine, name)  # For whoever inspects the task meanwhile.

    def run(self) -> None:
        began, cpu_began = monotonic_ns(), thread_time_ns()
        effects_by_thread[self.thread_ident] = self.effects
        set_running_loop(self.recorder)
        outcome = self._advance() if self.context is None else self.context.run(self._advance)
        set_running_loop(self.batch.loop)
        del effects_by_thread[self.thread_ident]
        # Or this thread would free the results, late, with whatever the program has put in them.
        disown((outcome, builtin_self(outcome), self.coroutine, self.effects))
        self.wall_ns, self.cpu_ns = monotonic_ns() - began, thread_time_ns() - cpu_began
        with self.batch.lock:
            if self.interrupted:
                withdraw_exception(self.thread_ident)  # It may have come too late.
                self.batch.left_behind.discard(self.thread)
            self.thread = None
            self.outcome = outcome
            del outcome  # Home may be done with it before this method returns.
        self.batch.home_parker.unpark()

    def _advance(self) -> Outcome:
        return resume(self.coroutine, None, self.batch.headroom)

    # The rest runs at home.

    def restore(self) -> None:
        """Give the task its coroutine back, and keep nothing of the program's alive."""
        swap_coroutine(self.task, self.coroutine)
        self.task = None
        with self.batch.lock:
            if self.thread is not None:
                return
            held = self.coroutine, self.context, self.outcome  # Freed after unlocking.
            self.coroutine = self.context = self.outcome = None
        del held
        self.effects.clear()

    def is_finished(self) -> bool:
        with self.batch.lock:
            return self.outcome is not None

    @property
    def send(self) -> Any:
        coroutine = self.coroutine
        try:
            try:
                outcome = self.wait(coroutine)
            except BaseException as error:
                interruption = without_our_frames(error)
            else:
                return self.replay() if outcome is None else outcome
            return self.interrupt(coroutine, interruption, False)
        finally:
            self.batch.settle(self)

    @property
    def throw(self) -> Any:
        """The task was cancelled during the batch, so in asyncio's order this step never ran."""
        coroutine, message = self.coroutine, self.task._cancel_message
        error = asyncio.CancelledError() if message is None else asyncio.CancelledError(message)
        try:
            self.batch.close()
            if self.task is None:
                return coroutine.throw
            # An unstarted coroutine has no handler that could have caught the cancellation.
            return self.interrupt(coroutine, error, self.is_first)
        finally:
            self.batch.settle(self)

    def wait(self, coroutine: Any) -> Any:
        """Return None when the step has finished, or the means to run it here if it never will."""
        patience_ends = monotonic_ns() + PATIENCE_NS
        while not self.is_finished():
            if monotonic_ns() >= patience_ends and not self.thread_ident:
                self.batch.close()  # Every worker is busy with spawned tasks.
            if self.task is None:
                return coroutine.send
            self.batch.pause()
            if self.task is not None and must_cancel(self.task):
                self.batch.close()  # By a signal that came between two sleeps.
            hush.collect_if_due()
        return None

    def replay(self) -> Any:
        self.batch.timings.append((self.wall_ns, self.cpu_ns))
        for function, *arguments in self.effects:
            function(*arguments)
        return self.outcome

    def inject(self, exception: BaseException) -> list[None]:
        """Raise inside the step, if it is running. The result fills when that happens."""
        deliveries: list[None] = []
        carrier = carrier_of(exception, deliveries)
        with self.batch.lock:
            if self.thread is not None:
                self.interrupted = True
                raise_in_thread(self.thread_ident, carrier)
        return deliveries

    def interrupt(self, coroutine: Any, exception: BaseException, undo: bool) -> Any:
        """The outcome when `exception` hits this step. With `undo`, it gets no say in that."""
        self.batch.close()
        if self.task is None:
            return resume(coroutine, exception, self.batch.headroom)
        deliveries = self.inject(exception)
        grace_ends = monotonic_ns() + GRACE_NS
        while not self.is_finished():
            # A step may well catch an ordinary exception, so that one is worth waiting for.
            worth_waiting = not undo and (deliveries or isinstance(exception, Exception))
            if not worth_waiting and monotonic_ns() >= grace_ends:
                self.leave_behind()
                return raising(exception)
            try:
                self.batch.pause()
                continue
            except BaseException as error:
                exception = without_our_frames(error)
            return self.interrupt(coroutine, exception, undo)
        if undo:
            return raising(exception.with_traceback(None))
        outcome = self.replay()
        if deliveries:
            return outcome
        if coroutine.cr_suspended:
            return resume(coroutine, exception, self.batch.headroom)
        return raising(exception)

    def leave_behind(self) -> None:
        with self.batch.lock:
            if self.thread is not None:
                self.batch.left_behind.add(self.thread)
