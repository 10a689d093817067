"""One step of a batch: what its worker does, and what home does on its behalf.

A step runs *ahead* until home, having finished with all earlier steps, grants it its *turn*. Until
then it changes only what a snapshot can put back, and its effects on the world are only noted.

This module is compiled so that neither a signal handler nor an exception sent to a worker can
strike in the middle of the protocol: those need a Python frame.
"""

from __future__ import annotations

import itertools
import threading
from time import thread_time_ns

import cython

from wsloop._cpython.compat import set_running_loop

if not cython.compiled:
    import contextvars
    from collections.abc import Callable
    from typing import Any

    from wsloop._cpython.compat import enter_task, leave_task, swap_coroutine
    from wsloop._cpython.heap import pose_as_finished
    from wsloop._cpython.interrupts import raise_in_thread, withdraw_exception
    from wsloop._cpython.objects import address, builtin_self
    from wsloop._cpython.steps import disown, resume
    from wsloop._native.system import monotonic_ns, thread_id
    from wsloop._scheduler.parker import Parker

    Call = tuple[Callable[..., Any], tuple[Any, ...]]

MAX_ADDED = 4096

# Each thread sets its own entry.
steps_by_thread: dict[int, Step] = {}


class Abort(BaseException):
    """Unwinds a step that is to be undone."""


def current_step() -> Any:
    return steps_by_thread.get(thread_id())


class Gatekeeper:
    """The callback for instructions. `places` are code addresses with offsets."""

    if not cython.compiled:
        places: set[tuple[int, int]]  # It locks for itself.
        disable: object

    def __init__(self, disable: object) -> None:
        self.places, self.disable = set(), disable

    def __call__(self, code: object, offset: int) -> object:
        step = steps_by_thread.get(thread_id())
        if step is None:
            return None  # Its verdict could outlast the batch, and open a gate of the next.
        if (address(code), offset) not in self.places:
            return self.disable
        step.take_turn()
        return None


def newest_part(value: Any) -> Any:
    """Of a long list or dict: where a step has most likely added. The rest is only freed later."""
    if type(value) is list:
        return value[-MAX_ADDED:]
    if type(value) is dict and len(value) > MAX_ADDED:
        return list(itertools.islice(reversed(value.values()), MAX_ADDED))
    return value


def carrier_of(exception: BaseException, deliveries: list[None]) -> type:
    """Only a class can be sent to another thread. This one's instance is `exception`."""

    def deliver(cls: type) -> BaseException:
        deliveries.append(None)
        return exception

    return type("Carrier", (BaseException,), {"__new__": deliver})


class Step:
    """Stands in for a task's coroutine.

    `send` and `throw` are properties that do the work and return a C function with the outcome,
    so that no frame of ours is on the stack when an exception is raised again.
    """

    if not cython.compiled:
        # These never change.
        index: int
        headroom: int
        holds_locks: bool  # So it is let run to its end, even if it is doomed.
        repr_guards: list[set[Any]]
        lock: threading.Lock  # The batch's.
        home_parker: Parker
        replied: threading.Lock  # Held, but from home's reply until the worker has read it.
        # Home's.
        batch: Any
        task: Any  # None once the task has its coroutine back.
        snapshots: list[Any]
        decimals: Any
        emitted: int  # Outputs that home has made.
        reported: int
        failure: BaseException | None  # What the next one raised.
        is_rerun: bool
        # The worker's while `thread` is set and there is no request; otherwise home's.
        coroutine: Any
        context: contextvars.Context | None
        recorder: Any
        contested: list[Any]
        queued: dict[int, list[Any]]  # By address: what each queue held when the batch began.
        guessed: set[object]  # And the warnings that it has noted.
        effects: list[Call]
        checks: list[Callable[[], bool]]
        has_turn: bool  # From then on it cannot be undone.
        disturbs: bool  # An output runs the program's code.
        reply: tuple[Any, BaseException | None] | None
        # Home reads these three at any time, but only for a hint.
        began_ns: int
        cpu_began_ns: int
        clock: int | None  # The worker's.
        paused_ns: int  # When it last made a request, or finished.
        wall_ns: int
        cpu_ns: int
        waited_ns: int  # For home.
        # Under the lock.
        outputs: list[Call]
        request: Call | None
        thread: Any
        thread_ident: int
        interrupted: bool
        is_doomed: bool  # Only home writes it.
        outcome: Callable[[object], object] | None

    def __init__(self, batch: Any, index: int, task: Any, snapshots: list[Any]) -> None:
        self.batch, self.index, self.task, self.snapshots = batch, index, task, snapshots
        pose_as_finished(self)
        self.coroutine = task.get_coro()
        self.outputs, self.effects, self.checks, self.guessed = [], [], [], set()
        self.replied = threading.Lock()
        self.replied.acquire()

    def __getattr__(self, name: str) -> Any:
        with self.lock:
            coroutine = self.coroutine
        return getattr(coroutine, name)  # For whoever inspects the task meanwhile.

    @property
    def send(self) -> Any:
        return self.batch.finish(self)

    @property
    def throw(self) -> Any:
        return self.batch.cancel(self)

    # On the worker.

    def run(self, loop: Any, clock: int | None) -> None:
        task, recorder = self.task, self.recorder
        roots = [each.target for each in self.snapshots]
        self.clock, self.cpu_began_ns = clock, thread_time_ns()
        self.began_ns = monotonic_ns()
        steps_by_thread[self.thread_ident] = self
        set_running_loop(recorder)
        enter_task(recorder, task)
        outcome = self.context.run(self._advance)  # type: ignore[union-attr]
        leave_task(recorder, task)
        set_running_loop(loop)
        del steps_by_thread[self.thread_ident]
        self.paused_ns = monotonic_ns()
        self.wall_ns = self.paused_ns - self.began_ns - self.waited_ns
        self.cpu_ns = thread_time_ns() - self.cpu_began_ns
        if self.has_turn:
            roots += map(newest_part, self.contested)
        # Or this thread would free the results, late, with whatever the program has put in them.
        disown([outcome, builtin_self(outcome), self.effects, *roots])
        task = roots = None  # type: ignore[assignment]
        with self.lock:
            if self.interrupted:
                withdraw_exception(self.thread_ident)  # It may have come too late.
            self.thread = None
            self.outcome = outcome
            del outcome  # Home may be done with it before this method returns.
        self.home_parker.unpark()

    def _advance(self) -> Any:
        return resume(self.coroutine, None, self.headroom)

    def output(self, function: Callable[..., Any], args: tuple[Any, ...]) -> None:
        """A call whose result does not matter, and which can fail only by mishap."""
        if self.is_rerun and self.emitted:
            self.emitted -= 1
        elif self.is_rerun and self.failure is not None:
            failure, self.failure = self.failure, None
            raise failure.with_traceback(None)
        elif self.has_turn or self.is_doomed:
            self.call_at_home(function, args)
        else:
            with self.lock:
                self.outputs.append((function, args))

    def report(self, hook: Callable[..., Any], report: object) -> None:
        """An output that calls the program's code, which must not see what later steps did."""
        if self.is_rerun and self.reported:
            self.reported -= 1
        elif self.is_rerun:
            self.call_at_home(hook, (report,))
        elif not self.is_doomed:
            self.disturbs = True
            self.output(self._make_report, (hook, report))

    def _make_report(self, hook: Callable[..., Any], report: object) -> None:
        """These are counted apart, as a warning need not come again when the step does."""
        hook(report)
        self.emitted -= 1
        self.reported += 1

    def defer(self, function: Callable[..., Any], args: tuple[Any, ...]) -> None:
        """A call that cannot fail."""
        if self.is_rerun:
            self.call_at_home(function, args)
        else:
            self.effects.append((function, args))

    def may_guess(self, target: object) -> bool:
        return not self.has_turn and id(target) not in self.guessed

    def expect(self, check: Callable[[], bool]) -> None:
        self.checks.append(check)

    def take_turn(self) -> None:
        if not self.has_turn:
            self.call_at_home(bool, ())

    def call_at_home(self, function: Callable[..., Any], args: tuple[Any, ...]) -> Any:
        if self.is_rerun:
            del steps_by_thread[thread_id()]
            try:
                return function(*args)
            finally:
                steps_by_thread[thread_id()] = self
        self.paused_ns = monotonic_ns()
        with self.lock:
            if self.is_doomed:
                raise Abort
            self.request = function, args
        self.home_parker.unpark()
        self.replied.acquire()
        self.waited_ns += monotonic_ns() - self.paused_ns
        (result, error), self.reply = self.reply, None  # type: ignore[misc]
        if error is not None:
            raise error
        return result

    # At home.

    def is_running(self) -> bool:
        with self.lock:
            return self.thread is not None

    def catch_up(self, outputs: list[Call]) -> bool:
        """Make outputs that it has noted. Return False if one failed."""
        for function, args in outputs:
            try:
                function(*args)
            except BaseException as error:
                self.failure = error
                return False
            self.emitted += 1
        return True

    def serve(self) -> None:
        """Do what it has deferred, and answer its request if it has one. It must be waiting."""
        self.has_turn = True
        self.checks.clear()
        while self.effects:
            function, args = self.effects.pop(0)
            function(*args)
        with self.lock:
            request, self.request = self.request, None
        if request is not None:
            try:
                self.reply = request[0](*request[1]), None
            except BaseException as error:
                self.reply = None, error
            self.replied.release()

    def inject(self, exception: BaseException) -> list[None]:
        """Raise inside the step, if it is running. The result fills when that happens."""
        deliveries: list[None] = []
        carrier = carrier_of(exception, deliveries)
        with self.lock:
            if self.thread is not None:
                self.interrupted = True
                raise_in_thread(self.thread_ident, carrier)
        return deliveries

    def doom(self, at_any_cost: bool) -> None:
        """Have it stop. A step can catch the exception, so this may need repeating."""
        with self.lock:
            self.is_doomed = True
            if self.request is not None:
                self.request, self.reply = None, (None, Abort())
                self.replied.release()
            elif self.thread is not None and (at_any_cost or not self.holds_locks):
                self.interrupted = True
                raise_in_thread(self.thread_ident, Abort)

    def undo(self) -> None:
        """It must have stopped. Its generators may run their handlers as they are freed."""
        steps_by_thread[thread_id()] = self
        try:
            self.outcome, snapshots, self.snapshots = None, self.snapshots, []
            for _ in range(2):
                dropped: list[Any] = []
                for snapshot in snapshots:
                    snapshot.restore(dropped)
                del dropped
        finally:
            del steps_by_thread[thread_id()]
        for running in self.repr_guards:  # It may have been stopped just outside their `try`.
            running.difference_update([key for key in list(running) if key[1] == self.thread_ident])

    def rerun(self) -> Any:
        """After `undo`: the means to run it at home, without repeating what it has put out."""
        if not (self.emitted or self.reported) and self.failure is None:
            return self.coroutine.send
        self.is_rerun = self.has_turn = True
        self.is_doomed = False
        steps_by_thread[thread_id()] = self
        try:
            return resume(self.coroutine, None, self.headroom)
        finally:
            del steps_by_thread[thread_id()]

    def release(self) -> None:
        """Give the task its coroutine back, and keep nothing of the program's alive."""
        swap_coroutine(self.task, self.coroutine)
        with self.lock:
            is_running = self.thread is not None
        self.task = self.batch = self.decimals = None
        if not is_running:
            self.coroutine = self.context = self.outcome = self.failure = None
            self.snapshots, self.contested, self.outputs = [], [], []
            self.effects, self.checks = [], []
            self.queued = {}
