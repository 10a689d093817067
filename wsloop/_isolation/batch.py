"""Run neighbouring steps on the workers, and give them their turns at home, in order.

The handles stay in the home queue. Each task's coroutine is swapped for a Step, and workers run
the real coroutines, claiming them in queue order. When home comes to a handle, the Task resumes
its Step, which waits for the worker, puts the coroutine back and ends as the real step did.

Whenever something happens that the proof did not allow for, home *rewinds*: it stops and undoes the
steps that ran ahead, and they become ordinary again.

Compiled, for the reason that `step.py` gives.
"""

from __future__ import annotations

import asyncio
import threading

import cython

from wsloop._isolation import decimals, gates, heap, recorder, stand_ins, threads
from wsloop._isolation.interpreter import settings
from wsloop._native.host import clock_gettime_ns

if not cython.compiled:
    from collections.abc import Callable
    from typing import Any

    from wsloop._cpython.compat import must_cancel, swap_coroutine
    from wsloop._cpython.heap import signal_is_pending
    from wsloop._cpython.objects import check_signals
    from wsloop._cpython.steps import raising, resume
    from wsloop._isolation.proof import Plan
    from wsloop._isolation.step import Step
    from wsloop._native.system import monotonic_ns, thread_id
    from wsloop._scheduler.parker import Parker

# How often a waiting home looks for garbage.
TICK_NS = 5_000_000
# How long a step waits for a free worker before home runs it.
PATIENCE_NS = 50_000_000
# How long an interrupted step may stay inside a C call before it is left behind.
GRACE_NS = 100_000_000
# How long the output of the step whose turn it is may be held back.
STREAM_NS = 20_000_000


def read_clocks(clocks: list[Any]) -> Any:
    """Nanoseconds for each; or, if they cannot be read, something that equals nothing else."""
    try:
        return object() if None in clocks else [clock_gettime_ns(each) for each in clocks]
    except OSError:
        return object()


def without_our_frames(exception: BaseException) -> BaseException:
    traceback = exception.__traceback__
    while traceback is not None and traceback.tb_frame.f_globals is globals():
        traceback = traceback.tb_next
    return exception.with_traceback(traceback)


class Batch:
    """Steps before `claimed` have gone to a worker; those from `limit` on never will."""

    if not cython.compiled:
        loop: asyncio.AbstractEventLoop
        headroom: int
        home_parker: Parker
        lock: threading.Lock
        left_behind: set[Any]  # Threads that closing must not wait for. A set locks for itself.
        steps: list[Step]  # Never changes once it is open.
        claimed: int  # Under the lock.
        limit: int  # Under the lock; only home writes it.
        # Home's.
        unsettled: int  # Steps whose tasks do not have their coroutines back.
        takes_signals: bool
        others: tuple[list[Any], object]  # Other threads' clocks, as they were before the proof.
        bindings: list[Any] | None
        installed: list[Any]
        suspect_ns: int  # A step that takes longer is probably being slowed by the others.
        suspected_ns: int  # How long one had taken when the batch was given up for that.
        timings: list[tuple[int, int]]  # Wall and CPU nanoseconds of each step that finished.
        on_end: Callable[[Batch], object] | None

    def __init__(
        self,
        loop: asyncio.AbstractEventLoop,
        headroom: int,
        left_behind: set[Any],
        others: tuple[list[Any], object],
        on_end: Callable[[Batch], object],
    ) -> None:
        self.loop = loop
        self.headroom = headroom
        self.left_behind = left_behind
        self.others = others
        self.on_end = on_end
        self.takes_signals = threading.current_thread() is threading.main_thread()
        self.home_parker = Parker()
        self.lock = threading.Lock()
        self.steps, self.timings, self.installed = [], [], []

    def open(self, tasks: list[Any], contexts: list[Any], plan: Plan) -> bool:
        """Return False if it cannot be run after all. In any case, `end` must follow."""
        settings.enter(self)
        if plan.gates and not gates.arm(self, plan.gates):
            return False
        stand_ins.install(plan.stand_ins, self.installed)
        for timeout in plan.timeouts:
            if type(timeout._timeout_handler) is not recorder.Timer and timeout._timeout_handler:
                timeout._timeout_handler = recorder.Timer(timeout._timeout_handler)
        self.bindings = plan.bindings
        self.prepare(tasks, contexts, plan)
        for step in self.steps:
            swap_coroutine(step.task, step)
        self.limit = self.unsettled = len(self.steps)
        return True

    def prepare(self, tasks: list[Any], contexts: list[Any], plan: Plan) -> None:
        clock = recorder.Clock(self.loop) if plan.sets_timeouts else None
        # A wrong guess could make a step endless, so it must be one that can be stopped.
        queued = {} if plan.holds_locks else stand_ins.queued(plan.stand_ins, len(tasks))
        for index, task in enumerate(tasks):
            step = Step(self, index, task, plan.snapshots[index])
            step.lock, step.home_parker, step.headroom = self.lock, self.home_parker, self.headroom
            step.queued, step.contested = queued, plan.contested
            step.holds_locks, step.repr_guards = plan.holds_locks, plan.repr_guards
            step.recorder = recorder.Recorder(self.loop, clock)
            step.context = contexts[index].copy()
            step.decimals = decimals.private_context(step.context)
            self.steps.append(step)

    def is_settled(self) -> bool:
        return not self.unsettled

    def work(self, thread: object) -> None:
        """Keep a worker busy until no step is left."""
        clock = threads.clock_of(threading.current_thread())
        while True:
            step = self.claim(thread)
            if step is None:
                return
            step.run(self.loop, clock)
            self.left_behind.discard(thread)

    def claim(self, thread: object) -> Step | None:
        with self.lock:
            if self.claimed == self.limit:
                return None
            step = self.steps[self.claimed]
            self.claimed += 1
            step.thread, step.thread_ident = thread, thread_id()
            return step

    # The rest runs at home.

    def close(self) -> None:
        """Start no more steps. Those that are left become ordinary again."""
        with self.lock:
            self.limit = self.claimed
        for step in self.steps[self.limit :]:
            self.release(step)

    def rewind(self, start: int, is_patient: bool, current: Step | None) -> None:
        """Undo the steps from `start` on. All but `current` go back to their tasks.

        A step that is stuck in a C call stays doomed, to be undone in its turn.
        """
        self.close()
        deadline = monotonic_ns() + GRACE_NS
        while True:
            is_waiting = False
            for step in self.steps[start : self.limit]:
                if step.task is None or step.has_turn:
                    continue
                step.doom(False)
                if step.is_running():
                    is_waiting = True
                elif step is not current:
                    step.undo()
                    self.release(step)
            is_signalled = self.takes_signals and signal_is_pending()
            if not is_waiting or (monotonic_ns() >= deadline and (is_signalled or not is_patient)):
                return
            self.sleep(1_000_000)

    def sleep(self, ns: int) -> None:
        with cython.nogil:
            self.home_parker.park(ns, 0)

    def take_signals(self, step: Step) -> int:
        """A handler must not see, or be missed by, the steps after this one."""
        if self.takes_signals and signal_is_pending():
            self.rewind(step.index + 1, False, None)
        return check_signals()

    def is_disturbed(self) -> bool:
        """Whether another thread may have changed what the steps read."""
        clocks, readings = self.others
        if not clocks or read_clocks(clocks) == readings:
            return False
        return self.bindings is None or not heap.are_unchanged(self.bindings)

    def finish(self, step: Step) -> Any:
        """Its turn has come. Return the function that the task is to call for the outcome."""
        coroutine, began = step.coroutine, monotonic_ns()
        interruption: BaseException | None = None
        deliveries: list[None] = []
        is_checked, grace_ends = False, 0
        try:
            while True:
                try:
                    self.take_signals(step)
                    if not is_checked and self.is_disturbed():
                        self.rewind(step.index, True, step)
                    is_checked = True
                    if interruption is not None:
                        self.rewind(step.index + 1, False, None)
                    if step.task is None or self.attend(step, began):
                        break
                    # A step may well catch an ordinary exception, so that one is worth waiting for.
                    is_urgent = interruption is not None and not isinstance(interruption, Exception)
                    if is_urgent and not deliveries and monotonic_ns() >= grace_ends:
                        self.leave_behind(step)
                        return raising(interruption)  # type: ignore[arg-type]
                    self.watch(step, began)
                except BaseException as error:
                    interruption = without_our_frames(error)
                    deliveries = [] if step.is_doomed else step.inject(interruption)
                    grace_ends = monotonic_ns() + GRACE_NS
            if step.task is None or step.is_doomed:
                if interruption is not None:
                    return resume(coroutine, interruption, self.headroom)
                return coroutine.send if step.task is None else step.rerun()
            self.timings.append((step.wall_ns, step.cpu_ns))
            if len(self.timings) == 2 and step.cpu_ns < self.suspect_ns:
                self.suspect_ns = 0  # Contention slows every step, so a long one is a larger job.
            if interruption is None or deliveries:
                return step.outcome
            if coroutine.cr_suspended:
                return resume(coroutine, interruption, self.headroom)
            return raising(interruption)
        finally:
            self.settle(step)

    def attend(self, step: Step, began: int) -> bool:
        """Do what the step needs done. Return True once it has finished, or has been undone."""
        with self.lock:
            is_finished, is_asking = step.outcome is not None, step.request is not None
        if step.is_doomed:
            if is_finished:
                step.undo()
            else:
                step.doom(False)
            return is_finished
        is_waiting = is_finished or is_asking
        outputs = []
        if is_waiting or monotonic_ns() - began >= STREAM_NS:
            with self.lock:  # First, so that the guesses which led to them are checked.
                outputs, step.outputs = step.outputs, []
        is_odd = is_finished and step.decimals is not None and not step.decimals.is_as_it_was()
        is_wrong = is_odd and not step.has_turn
        for check in step.checks[:]:
            is_wrong = is_wrong or not check()
        if step.disturbs or is_odd:
            self.rewind(step.index + 1, True, None)
        if is_wrong or not step.catch_up(outputs):
            self.rewind(step.index, True, step)
            return False
        if is_waiting:
            step.serve()
        if is_finished and step.decimals is not None:
            step.decimals.hand_back()
        return is_finished

    def watch(self, step: Step, began: int) -> None:
        """Sleep until a step ends or asks for something, for a tick at most."""
        if not step.thread_ident and monotonic_ns() - began >= PATIENCE_NS:
            self.close()  # Every worker is busy with spawned tasks.
            return
        if must_cancel(step.task):
            self.rewind(step.index + 1, False, None)  # By a handler that ran unannounced.
        elif self.suspect_ns and step.is_running() and self.time_taken(step) > self.suspect_ns:
            self.suspected_ns, self.suspect_ns = self.suspect_ns, 0
            if step.holds_locks:
                self.close()
            else:
                self.rewind(step.index + 1, False, None)
        elif not step.is_running() and step.thread_ident:
            return
        if step.request is None:
            self.sleep(TICK_NS)
            self.take_signals(step)
            settings.collect_if_due()

    def time_taken(self, step: Step) -> int:
        """So far. CPU time tells contention from a busy machine."""
        if not step.began_ns:
            return 0
        readings = read_clocks([step.clock])
        if type(readings) is list:
            return readings[0] - step.cpu_began_ns  # type: ignore[no-any-return]
        return monotonic_ns() - step.began_ns - step.waited_ns

    def cancel(self, step: Step) -> Any:
        """The task was cancelled during the batch, so in asyncio's order this step never ran."""
        coroutine, message = step.coroutine, step.task._cancel_message
        try:
            self.rewind(step.index, False, None)
            if step.task is None:
                return coroutine.throw
            self.leave_behind(step)
            error = asyncio.CancelledError() if message is None else asyncio.CancelledError(message)
            return raising(error)
        finally:
            self.settle(step)

    def leave_behind(self, step: Step) -> None:
        with self.lock:
            step.is_doomed = True
            if step.thread is not None:
                self.left_behind.add(step.thread)
        step.doom(True)

    def release(self, step: Step) -> None:
        if step.task is not None:
            step.release()
            self.unsettled -= 1

    def settle(self, step: Step) -> None:
        self.release(step)
        if not self.unsettled:
            self.end()

    def end(self) -> None:
        """Also called when the run is cut short, and it may be called again."""
        self.rewind(0, False, None)
        stand_ins.remove(self.installed)
        gates.disarm(self)
        settings.leave(self)
        on_end, self.on_end, self.bindings = self.on_end, None, None
        if on_end is not None:
            on_end(self)

    def abandon(self) -> None:
        """The loop is closing: do not wait for what is still under way."""
        self.end()
        for step in self.steps:
            if step.task is not None:
                self.leave_behind(step)
                self.release(step)
