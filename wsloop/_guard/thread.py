"""When a worker thread holds the loop lock. The adapters report events; the rules are here.

A step of a task begins and ends locked. In between, the lock is
- taken on entering affine code, and when control leaves the outermost parallel coroutine;
- dropped when a parallel coroutine starts or an await of its own completes, and when the
  library call that took it returns;
- kept, once a synchronous call into asyncio has taken it, until the next await.
"""

from __future__ import annotations

import cython

from wsloop._compat import current_task
from wsloop._guard.waiter import StandInWaiter

if not cython.compiled:
    from typing import Any

    from wsloop._compat import mark_elsewhere, mark_running, must_cancel, rescind_cancellation
    from wsloop._guard.rules import ASYNCIO, LIBRARY, PARALLEL, WATCHED, Rules, role_on_entry
    from wsloop._native.frames import (
        ASYNC_FLAGS,
        CO_COROUTINE,
        CO_GENERATOR,
        CO_ITERABLE_COROUTINE,
        RESUME,
        SEES_THE_STACK,
        SEND,
        YIELD_VALUE,
        called_directly,
        caller,
        code_address,
        code_flags,
        current_frame,
        frame_code,
        frame_offset,
        instruction,
        stack_top,
    )
    from wsloop._native.interrupts import raise_in_thread
    from wsloop._native.objects import uncounted
    from wsloop._native.sections import relock_task, unlock_task
    from wsloop._native.system import atomic, monotonic_ns, peek, publish
    from wsloop._scheduler.lock import LoopLock
    from wsloop._scheduler.shared import Shared
    from wsloop._scheduler.thread import WorkerThread, current_thread_address

# A stretch is long if it is worth waking another thread for, and brief if it is not worth
# interrupting the lock's holder for.
LONG_NS = 50_000
BRIEF_NS = 5_000
PATIENCE_NS = 1_000_000
LONG_MEMORY = 8  # This many short stretches in a row make a site count as short again.


class Forecast:
    """For places where the lock is dropped: will the stretch be long? Under the loop lock."""

    if not cython.compiled:
        short_runs: list[int]

    def expects_long(self, site: int) -> bool:
        return self.short_runs[site] < LONG_MEMORY

    def record(self, site: int, duration_ns: int) -> None:
        if duration_ns >= LONG_NS:
            self.short_runs[site] = 0
        elif self.short_runs[site] < LONG_MEMORY:
            self.short_runs[site] += 1


class GuardedThread(WorkerThread):
    """Fields belong to the thread itself unless they say otherwise."""

    if not cython.compiled:
        lock: LoopLock
        loop: Any
        rules: Rules
        forecast: Forecast
        ledger: Any
        finished_future: Any
        task: Any  # The task whose step is under way. With none, events are ignored.
        locked: bool
        keeps_lock: bool
        base: int  # The frame below the step's.
        entry: int  # The frame whose exit drops the lock; one more for a compiled call from it.
        python_await: int  # The frame whose last call gave an awaitable that guards itself.
        interludes: int
        locked_before_interlude: bool
        site: int
        dropped_at: atomic  # When the lock was dropped, or 0. To others, a hint with no ordering.
        patience_ns: int
        cancels_before: int
        cancelled_elsewhere: bool
        interrupted: bool  # Set by `interrupt`; cleared when the step ends.
        other_tracer: int
        tracing: bool

    def __init__(
        self, shared: Shared, lock: LoopLock, loop: Any, rules: Rules, forecast: Forecast
    ) -> None:
        super().__init__(shared)
        self.lock = lock
        self.loop = loop
        self.rules = rules
        self.forecast = forecast
        self.finished_future = StandInWaiter(loop)

    def acquire(self) -> None:
        """Take the lock between steps."""
        self.lock.acquire(monotonic_ns(), self.patience_ns)
        self.locked = True

    def release(self) -> None:
        self.locked = False
        self.lock.release()

    def begin_step(self, task: Any) -> None:
        self.task = task
        self.base = current_frame()
        self.keeps_lock = False
        if self.cancelled_elsewhere:
            self.cancelled_elsewhere = False
            self.finished_future.senders.clear()
        self.entry = 0

    def end_step(self) -> None:
        self.task = None
        if not self.locked:
            # Another tool removed our hook in mid-step. The task has already left.
            self.end_stretch()
            publish(self.dropped_at, 0)
            self.acquire()

    def take(self) -> int:
        now = monotonic_ns()
        duration = now - peek(self.dropped_at)
        publish(self.dropped_at, 0)
        self.end_stretch()
        self.patience_ns = PATIENCE_NS if duration < BRIEF_NS else 0
        self.lock.acquire(now, self.patience_ns)
        self.locked = True
        self.forecast.record(self.site, duration)
        relock_task(self.task)
        mark_running(self.task, self.loop)
        if must_cancel(self.task):
            if self.cancels_before >= 0:
                self.cancelled_elsewhere = True
            else:
                self.finished_future.senders.clear()
        if self.ledger is not None:
            self.ledger.charge_caller()
        return 0

    def drop(self, frame: int) -> int:
        if self.cancelled_elsewhere:
            self.review_cancellation()
        if not self.cancelled_elsewhere:
            self.cancels_before = -1 if must_cancel(self.task) else self.task.cancelling()
        if self.ledger is not None:
            self.ledger.pause()
        self.site = ((code_address(frame) >> 4) * 31 + frame_offset(frame) // 2) & 4095
        expect_long = self.forecast.expects_long(self.site)
        self.dropping(expect_long)
        mark_elsewhere(self.task, self.loop, self.finished_future)
        unlock_task(self.task)
        self.locked = False
        self.entry = 0
        now = self.lock.release()
        publish(self.dropped_at, now)
        return self.begin_stretch(now, expect_long)

    def dropping(self, expect_long: bool) -> int:
        """For subclasses; called while the lock is still held."""
        return 0

    def review_cancellation(self) -> int:
        """A timeout or a task group that cancelled a running task may have taken it back."""
        left, senders = self.task.cancelling(), self.finished_future.senders
        if left == 0 or (left <= self.cancels_before and not senders):
            senders.clear()
            rescind_cancellation(self.task)
            self.cancelled_elsewhere = False
        return 0

    def hold_back(self, cancellation: BaseException, cancels_before: int) -> None:
        """Treat a cancellation that was just thrown in like one that came during a stretch."""
        self.task.cancel(*cancellation.args[:1])
        self.task.uncancel()
        self.cancels_before = cancels_before
        self.cancelled_elsewhere = cancels_before >= 0

    def claim(self) -> bool:
        """For wsloop's own compiled calls, which count as calls into asyncio."""
        if self.task is None:
            return False
        if not self.locked:
            self.take()
            self.keeps_lock = not self.interludes
        return True

    def affine_code_entered(self, role: int, frame: int) -> bool:
        """The lock is not held. Return True if `frame_left` must hear of this frame's exit."""
        flags = code_flags(frame)
        if flags & (ASYNC_FLAGS | CO_ITERABLE_COROUTINE) or (
            flags & CO_GENERATOR and frame_code(frame).co_name == "__await__"
        ):
            self.take()
            return False
        return self.call_began(role_on_entry(frame_code(frame), role), frame)

    def call_began(self, role: int, entry: int) -> bool:
        if role == ASYNCIO:
            self.claim()
        elif role == LIBRARY:
            self.take()
            if not self.interludes:
                self.entry = entry
                return True
        return False

    def compiled_call_ended(self, frame: int) -> int:
        if self.entry == frame + 1:
            self.drop(frame)
        return 0

    def frame_left(self, frame: int) -> int:
        """It returned, yielded or raised."""
        if self.locked:
            if self.entry == frame:
                self.drop(caller(frame))
            elif self.cancelled_elsewhere:
                self.review_cancellation()
        elif self.rules.role(frame) == PARALLEL:
            below = caller(frame)
            if called_directly(frame) and self.rules.role(below) == PARALLEL:
                return 0
            self.take()
        return 0

    def await_began(self, frame: int) -> int:
        self.keeps_lock = False
        if not self.locked and not (
            self.rules.guards_itself(stack_top(frame))
            if SEES_THE_STACK
            else self.python_await == frame
        ):
            self.take()  # Compiled awaitables raise no event of their own.
        self.python_await = 0
        return 0

    def await_completed(self, frame: int) -> int:
        """Also when a parallel coroutine starts, which is its caller's await beginning."""
        self.keeps_lock = False
        return self.try_to_drop(frame)

    def try_to_drop(self, frame: int) -> int:
        if (
            self.locked
            and not (self.keeps_lock or self.interludes)
            and is_awaited_down_to(frame, self.base)
            and current_task(self.loop) is self.task  # Not so in an eager first step.
        ):
            self.drop(frame)
        return 0

    def unlock_to_block(self) -> bool:
        """The task asks to block, which ends a run of asyncio calls just as an await does."""
        if self.locked:
            frame = current_frame()
            while frame != self.base and self.rules.role(frame) <= WATCHED:
                frame = caller(frame)
                if frame == 0:
                    return False
            if frame != self.base and self.rules.role(frame) == PARALLEL:
                self.await_completed(frame)
        return not self.locked

    def interrupt(self, unlocked_for: float) -> None:
        """Any thread: raise KeyboardInterrupt in this one, if it has run unlocked for so long."""
        began = peek(self.dropped_at)
        if began and monotonic_ns() - began >= unlocked_for * 1e9:
            self.interrupted = True
            raise_in_thread(self.ident, KeyboardInterrupt)

    def interlude_began(self) -> None:
        """The task is interrupted, by the garbage collector or a fork: never drop the lock."""
        if not self.interludes:
            self.locked_before_interlude = self.locked
        self.interludes += 1

    def interlude_ended(self) -> None:
        if self.interludes:
            self.interludes -= 1
            if not self.interludes and self.locked and not self.locked_before_interlude:
                self.drop(current_frame())


def stepping_thread() -> GuardedThread | None:
    # A loop starts no other kind of thread.
    return if_stepping(cython.cast(GuardedThread, uncounted(current_thread_address())))


def if_stepping(thread: GuardedThread | None) -> GuardedThread | None:
    if thread is None or thread.task is None:
        return None
    # With neither, it waits in `take`, whose check-ins can run a finalizer. That must not take too.
    return thread if thread.locked or peek(thread.dropped_at) else None


def on_collection(phase: str, info: object) -> None:
    thread = stepping_thread()
    if thread is None:
        return
    if phase == "start":
        thread.interlude_began()
    else:
        thread.interlude_ended()


def is_awaited_down_to(frame: int, base: int) -> bool:
    """True if every frame between these two is at an await, where other tasks may run."""
    while True:
        below = caller(frame)
        if below == base or below == 0:
            return below == base
        if not (called_directly(frame) and code_flags(frame) & CO_COROUTINE):
            opcode = instruction(below, frame_offset(below), -2) & 0xFF
            # While an exception is thrown down a chain of awaits, its frames stay suspended.
            suspended = code_flags(below) & ASYNC_FLAGS and opcode in (YIELD_VALUE, RESUME)
            if opcode != SEND and not suspended:
                return False
        frame = below
