"""When a worker thread holds the loop lock. The adapters report events; the rules are here.

A step of a task begins and ends locked. In between, the lock is
- taken on entering affine code, and when control leaves the outermost parallel coroutine;
- dropped when a parallel coroutine starts or an await of its own completes, and when the
  library call that took it returns;
- kept, once a synchronous call into asyncio has taken it, until the next await.

In service mode a framework's coroutines are parallel too, but raise events only as they start and
resume. So the lock is also dropped when a coroutine returns to one of those. A connection's plain
callbacks begin unlocked.

A thread that closes a cycle by waiting (see `cycles`) overtakes the holder, for that one call.
"""

from __future__ import annotations

import asyncio
import sys
from types import CoroutineType

import cython

from wsloop._cpython import compat
from wsloop._cpython.compat import current_task
from wsloop._guard import cycles
from wsloop._guard.cycles import WARNINGS_HAVE_A_LOCK
from wsloop._guard.waiter import StandInWaiter

if not cython.compiled:
    from typing import Any

    from wsloop._cpython.compat import CORO_OFFSET, POINTER, mark_elsewhere, mark_running
    from wsloop._cpython.frames import (
        ASYNC_FLAGS,
        CO_GENERATOR,
        CO_ITERABLE_COROUTINE,
        SEES_THE_STACK,
        called_directly,
        caller,
        code_address,
        code_flags,
        current_frame,
        frame_code,
        frame_offset,
        stack_top,
    )
    from wsloop._cpython.interrupts import raise_in_thread
    from wsloop._cpython.objects import address, list_size, swap_field, uncounted
    from wsloop._cpython.sections import relock_task, unlock_task
    from wsloop._cpython.task_lists import lock_changes_hands
    from wsloop._cpython.threads import add_headroom
    from wsloop._guard.connections import Connection, Holder, blocker_of, detain, let_go
    from wsloop._guard.rules import (
        ASYNCIO,
        FRAMEWORK,
        HEADROOM,
        LIBRARY,
        LOCKING,
        PARALLEL,
        Rules,
        role_on_entry,
    )
    from wsloop._guard.stack import (
        call_from_a_framework,
        frames_leaving,
        is_awaited_down_to,
        is_called_by_free_code,
        outermost_shared,
        returns_to_free_code,
    )
    from wsloop._native.system import atomic, back_off, monotonic_ns, peek, publish
    from wsloop._scheduler.lock import FIRST_LOOK_NS, THOROUGH_LOOK_NS, LoopLock
    from wsloop._scheduler.shared import Shared
    from wsloop._scheduler.thread import WorkerThread, current_thread_address

# A stretch is long if it is worth waking another thread for, and brief if it is not worth
# interrupting the lock's holder for.
LONG_NS = 50_000
BRIEF_NS = 5_000
PATIENCE_NS = 1_000_000
LONG_MEMORY = 8  # This many short stretches in a row make a site count as short again.

# What these make is the connection's own until its step ends, so the lock need not be kept.
ONLY_CREATES = frozenset(["__init__", "create_task", "ensure_future", "gather", "shield"])
NO_TASK = object()  # In place of the task, during a plain callback that began unlocked.


class StretchHistory:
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
        loop_address: int  # Passing the loop itself would count a reference that all threads share.
        rules: Rules
        history: StretchHistory
        holder: Holder | None  # Set once, in service mode.
        lock_times: Any
        spare_handles: list[Any]
        waiter: Any  # Under the loop lock, as is the list that it shares with us:
        requests: list[Any]
        task: Any  # The task whose step is under way. With none, events are ignored.
        locked: bool
        keeps_lock: bool
        one_stretch: bool  # The job is one stretch from start to end, locked or not.
        thread_bound: bool  # The step's task has run code that ties it to this thread.
        base: int  # The frame below the step's.
        entry: int  # The frame whose exit drops the lock; one more for a compiled call from it.
        own_caller: int  # The frame that is between `begin_own_call` and `end_own_call`, or 0.
        python_await: int  # The frame whose last call gave an awaitable that guards itself.
        interludes: int
        locked_before_interlude: bool
        site: int
        dropped_at: atomic  # When the lock was dropped, or 0. To others, a hint with no ordering.
        patience_ns: int
        cancelled_elsewhere: bool  # This thread has seen that there are requests.
        overtaken: int  # The id of the thread whose hold on the lock this one is using, or 0.
        overtaken_task: Any
        overtaken_sleeps_for: Connection | None
        interrupted: bool  # Set by `interrupt`; cleared when the step ends.
        profile_hook: int  # This and the rest are for 3.11.
        other_profiler: int
        other_tracer: int
        tracing: bool

    def __init__(
        self, shared: Shared, lock: LoopLock, loop: Any, rules: Rules, history: StretchHistory
    ) -> None:
        super().__init__(shared)
        self.lock = lock
        self.loop, self.loop_address = loop, address(loop)
        self.rules = rules
        self.history = history
        self.spare_handles = []
        self.waiter = StandInWaiter(loop, self)
        self.requests = self.waiter.requests

    def acquire(self) -> None:
        """Take the lock between steps."""
        self.lock.acquire(monotonic_ns(), self.patience_ns)
        while peek(self.lock.stopping):
            self.lock.release()
            while peek(self.lock.stopping):
                back_off()
            self.lock.acquire(monotonic_ns(), 0)
        self.locked = True

    def release(self) -> None:
        self.locked = False
        self.lock.release()

    def begin_step(self, task: Any) -> None:
        self.task = task
        self.base = current_frame()
        self.keeps_lock = False
        self.entry = 0

    def begin_callback(self) -> None:
        """The lock is not held. Whether it is after `end_callback` depends on the callback."""
        self.begin_step(NO_TASK)
        self.site = 0
        publish(self.dropped_at, monotonic_ns())

    def is_in_step(self) -> bool:
        return self.task is not None and self.task is not NO_TASK

    def end_callback(self) -> None:
        self.task = None
        publish(self.dropped_at, 0)

    def end_step(self, task: Any) -> int:
        self.task = None
        if not self.locked:
            # Another tool removed our hook in mid-step. The task has already left.
            if not self.one_stretch:
                self.end_stretch()
            publish(self.dropped_at, 0)
            self.lock.acquire(monotonic_ns(), 0)
            self.locked = True
        if list_size(self.requests):
            self.cancelled_elsewhere = False
            self.waiter.step_ended(task, True)
        return 0

    def take(self, entry: int) -> int:
        """`entry` is as the field, and says where a lock had by overtaking goes back; or is 0."""
        now = monotonic_ns()
        duration = now - peek(self.dropped_at)
        publish(self.dropped_at, 0)
        self.patience_ns = PATIENCE_NS if duration < BRIEF_NS or self.one_stretch else 0
        if not self.one_stretch:
            self.end_stretch()
        if self.holder is not None:
            self.holder.lend(True)
        if not self.lock.try_acquire(now) and not self.wait(now, entry):
            return 0
        self.locked = True
        if self.holder is not None:
            self.holder.lend(False)
        if not self.one_stretch:
            self.history.record(self.site, duration)
        if self.task is not NO_TASK:
            relock_task(self.task)
            lock_changes_hands(self.task)
            mark_running(self.task, self.loop_address)
        if self.lock_times is not None or list_size(self.requests):
            self.catch_up()
        return 0

    def catch_up(self) -> int:
        add_headroom(HEADROOM)
        try:
            if self.lock_times is not None:
                self.lock_times.charge_caller()
            if list_size(self.requests):
                self.cancelled_elsewhere = True
                self.waiter.review(self.task, True)
        finally:
            add_headroom(-HEADROOM)
        return 0

    def wait(self, began_ns: int, entry: int) -> bool:
        """Return False if a finalizer has done the rest of `take` meanwhile."""
        lock = self.lock
        limit_ns, stalled_since, in_warnings = FIRST_LOOK_NS, began_ns, 0
        add_headroom(HEADROOM)
        try:
            if WARNINGS_HAVE_A_LOCK and entry and self.rules.role(current_frame()) == LOCKING:
                in_warnings = cycles.leave_warnings()
            while not lock.acquire_within(began_ns, self.patience_ns, limit_ns):
                in_warnings += cycles.leave_warnings()
                holder = lock.running_holder()
                if entry and holder:
                    blocker, thorough = blocker_of(holder), limit_ns == THOROUGH_LOOK_NS
                    is_stuck = self.finds_cycle(holder, blocker, entry, thorough)
                    if self.locked:
                        return False
                    if is_stuck and self.overtake(holder, blocker, entry):
                        break
                limit_ns = min(2 * limit_ns, THOROUGH_LOOK_NS)
                stalled_since = lock.still_waiting(stalled_since)
        finally:
            if in_warnings:
                cycles.reenter_warnings(in_warnings)
            add_headroom(-HEADROOM)
        return True

    def finds_cycle(self, holder: int, blocker: int, entry: int, thorough: bool) -> bool:
        """The look is Python code, so it may run finalizers, and those need the guard."""
        returning = frames_leaving(entry)
        publish(self.dropped_at, monotonic_ns())
        try:
            broke_the_rule = sys.call_tracing(cycles.find_cycle, (blocker, returning, thorough))
        finally:
            publish(self.dropped_at, 0)
            if not self.one_stretch:
                self.end_stretch()
            if self.holder is not None:
                self.holder.lend(not self.locked)
        if broke_the_rule and not (self.interludes or self.locked):
            watchdog: Any = self.lock.on_long_wait
            watchdog.cycle_found(holder)
        return broke_the_rule is not None

    def overtake(self, holder: int, blocker: int, entry: int) -> bool:
        connection = None if blocker == holder else detain(holder, blocker)
        if (connection is None and blocker != holder) or not self.lock.overtake(holder):
            let_go(holder, connection)
            return False
        self.overtaken, self.overtaken_sleeps_for, self.entry = holder, connection, entry
        if not entry & 1:
            self.expect_exit(entry)
        if not compat.CURRENT_TASK_IS_PER_THREAD:
            self.overtaken_task = current_task(self.loop)
            if self.overtaken_task is not None:
                asyncio.tasks._leave_task(self.loop, self.overtaken_task)
        return True

    def expect_exit(self, frame: int) -> int:
        """For subclasses: see that `frame_left` hears of it."""
        return 0

    def hand_back(self) -> int:
        """Return the present time."""
        task, self.overtaken_task = self.overtaken_task, None
        if task is not None:
            asyncio.tasks._enter_task(self.loop, task)
        self.lock.hand_back(self.overtaken)
        let_go(self.overtaken, self.overtaken_sleeps_for)
        self.overtaken, self.overtaken_sleeps_for = 0, None
        return monotonic_ns()

    def drop(self, frame: int) -> int:
        borrower = self.holder if self.holder is not None and self.holder.borrowed else None
        if borrower is not None and not self.overtaken:
            self.entry = 0
            return 0  # The connection's owner would wake up beside us.
        if self.lock_times is not None:
            self.lock_times.pause()
        expect_long = False
        if not self.one_stretch:
            self.site = ((code_address(frame) >> 4) * 31 + frame_offset(frame) // 2) & 4095
            expect_long = self.history.expects_long(self.site)
        self.dropping(expect_long)
        if self.task is not NO_TASK:
            mark_elsewhere(self.task, self.loop_address, self.waiter)
            lock_changes_hands(self.task)
            unlock_task(self.task)
        self.locked = False
        self.entry = 0
        now = self.hand_back() if self.overtaken else self.lock.release()
        publish(self.dropped_at, now)
        if not self.one_stretch:
            self.begin_stretch(now, expect_long)
        if borrower is not None:
            borrower.swap_lock(borrower.held, borrower.entry)  # The loan ended with the lock.
        return 0

    def dropping(self, expect_long: bool) -> int:
        """For subclasses; called while the lock is still held."""
        return 0

    def hold_back(self, cancellation: BaseException, cancels_before: int) -> None:
        """Treat a cancellation that was just thrown in like one that came during a stretch."""
        self.claim()
        self.waiter.hold_again(self.task, next(iter(cancellation.args), None), cancels_before)
        self.cancelled_elsewhere = True

    def adopt(self, requests: list[Any]) -> int:
        """With the lock: these came as the task's last step ended, and count as after this one."""
        self.requests[:0] = requests
        self.cancelled_elsewhere = True
        return 0

    def claim(self) -> bool:
        """For wsloop's own compiled calls, which count as calls into asyncio."""
        if self.task is None:
            return False
        if not self.locked:
            frame = current_frame()
            self.take(frame + 1 if frame and frame == self.own_caller else frame)
            self.keeps_lock = not (self.interludes or self.overtaken)
        return True

    def begin_own_call(self) -> int:
        """The lock is not held. Until `end_own_call`, which is given the result, a claim may
        overtake even under thread locks that the calling frame itself has taken."""
        outer, self.own_caller = self.own_caller, current_frame()
        return outer

    def end_own_call(self, outer: int) -> int:
        frame, self.own_caller = self.own_caller, outer
        return self.compiled_call_ended(frame) if self.overtaken else 0

    def keep_to_next_await(self) -> None:
        """The library call under way will return holding something that others may wait for."""
        if self.entry and not self.overtaken:
            self.entry = 0
            self.keeps_lock = True

    def affine_code_entered(self, role: int, frame: int) -> int:
        """The lock is not held. Return a frame whose exit `frame_left` must hear of, or 0."""
        flags = code_flags(frame)
        if flags & (ASYNC_FLAGS | CO_ITERABLE_COROUTINE) or (
            flags & CO_GENERATOR and frame_code(frame).co_name == "__await__"
        ):
            self.take(frame)
            return frame if self.rules.frees_frameworks else 0
        return self.call_began(role_on_entry(frame_code(frame), role), frame, False)

    def call_began(self, role: int, frame: int, compiled: bool) -> int:
        """`frame` is the callee's, or that of a compiled one's caller. Returns as the last."""
        is_connections = role == ASYNCIO and self.one_stretch and not compiled
        if is_connections and frame_code(frame).co_name in ONLY_CREATES:
            role = LIBRARY
        entry = frame + compiled if role == LIBRARY else 0
        if role == ASYNCIO and self.rules.frees_frameworks:
            entry = call_from_a_framework(self.rules, frame, self.base)
        if entry:
            self.take(entry)
            if not self.interludes:
                self.entry = entry
                return 0 if entry == frame + 1 else entry
        elif role == ASYNCIO:
            self.take(frame + compiled)
            self.keeps_lock = not (self.interludes or self.overtaken)
        return 0

    def compiled_call_ended(self, frame: int) -> int:
        if self.entry == frame + 1:
            self.drop(frame)
        return 0

    def frame_left(self, frame: int, yielded: bool) -> int:
        """It returned, yielded or raised."""
        if self.locked:
            if self.entry == frame:
                return self.drop(caller(frame) or frame)
            if self.rules.frees_frameworks and not yielded and self.returns_to_free_code(frame):
                self.await_completed(caller(frame))
        elif self.rules.frees_frameworks:
            is_free = code_flags(frame) & ASYNC_FLAGS and self.rules.role(frame) >= PARALLEL
            if is_free and not self.returns_to_free_code(frame):
                self.coroutine_left(frame)
        elif self.rules.role(frame) == PARALLEL:
            below = caller(frame)
            if called_directly(frame) and self.rules.role(below) == PARALLEL:
                return 0
            self.coroutine_left(frame)
        return 0

    def coroutine_left(self, frame: int) -> int:
        """Under a thread lock, one that nothing awaits is being finalized."""
        self.take(
            0 if caller(frame) == self.base or is_awaited_down_to(frame, self.base) else frame
        )
        return self.drop(frame) if self.overtaken else 0

    def returns_to_free_code(self, frame: int) -> bool:
        way_in = cython.cast(Holder, self.holder).way_in
        return code_flags(frame) & ASYNC_FLAGS != 0 and returns_to_free_code(
            self.rules, frame, self.base, way_in
        )

    def free_coroutine_entered(self, role: int, frame: int) -> int:
        """A framework's or a connection's, with the lock held."""
        way_in = cython.cast(Holder, self.holder).way_in
        if role == FRAMEWORK or is_called_by_free_code(self.rules, frame, self.base, way_in):
            self.await_completed(frame)
        return 0

    def greenlet_switched(self) -> int:
        """Into one that may be in the middle of shared code. Returns as `call_began` does."""
        frame = 0 if self.locked else outermost_shared(self.rules, current_frame(), self.base)
        if frame:
            self.take(0)
            if not (self.interludes or code_flags(frame) & ASYNC_FLAGS):
                self.entry = frame
        return frame

    def is_writing(self) -> bool:
        return self.holder is not None and list_size(self.holder.writing) != 0

    def may_suspend(self) -> int:
        """Other steps' writes may come between those before an await and those after."""
        return cython.cast(Holder, self.holder).end_writes() if self.is_writing() else 0

    def await_began(self, frame: int) -> int:
        self.keeps_lock = False
        if self.is_writing() and not (SEES_THE_STACK and type(stack_top(frame)) is CoroutineType):
            self.may_suspend()
        if not self.locked and not (
            self.rules.guards_itself(stack_top(frame))
            if SEES_THE_STACK
            else self.python_await == frame
        ):
            self.take(0)  # Compiled awaitables raise no event of their own.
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
            while frame != self.base and frame != 0:
                role = self.rules.role(frame)
                if LIBRARY <= role <= LOCKING:
                    break
                if role in (PARALLEL, FRAMEWORK) and code_flags(frame) & ASYNC_FLAGS:
                    self.await_completed(frame)
                    break
                frame = caller(frame)
        return not self.locked

    def is_worth_relieving(self) -> bool:
        return peek(self.dropped_at) != 0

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


def seem_to_await(task: Any, waiter: object) -> None:
    """For a C Task that is about to yield nothing. Its next step clears this."""
    swap_field(task, CORO_OFFSET - POINTER, waiter)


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
