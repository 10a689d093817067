"""Everything that a loop needs to run tasks in parallel. No thread starts before it is needed."""

from __future__ import annotations

import asyncio
import contextlib
import os
import sys
import threading
import traceback
import warnings
from collections.abc import Iterator
from types import CodeType, FrameType
from typing import Any, cast

from wsloop import _compat
from wsloop._guard import hooks
from wsloop._guard.rules import Rules
from wsloop._guard.survey import Survey, is_users_own
from wsloop._guard.thread import Forecast, GuardedThread
from wsloop._home.home import Home
from wsloop._isolation.lookout import Lookout
from wsloop._isolation.planner import Planner
from wsloop._loop.relay import Relay, RelayThread
from wsloop._loop.steps import Steps, StepThread
from wsloop._loop.turns import Turns
from wsloop._loop.watchdog import Watchdog
from wsloop._options import Options
from wsloop._scheduler.crew import Crew
from wsloop._scheduler.shared import Shared
from wsloop._scheduler.thread import WorkerThread
from wsloop._scheduler.worker import Worker

# Ctrl-C interrupts a step on a worker only if it is in no hurry to end by itself.
INTERRUPT_AFTER_SECONDS = 0.25

STRANDED = (
    "this loop cannot run in a forked child, as its tasks belong to the parent's worker threads; "
    "run a new loop in the child, and leave it with os._exit"
)


class Runtime:
    """Any thread may call these methods. The flags only ever turn on."""

    def __init__(self, home: Home, turns: Turns, options: Options) -> None:
        self._home = home
        self.shared = Shared(options.workers)
        self.workers = [
            Worker(
                self.shared,
                index,
                options.global_queue_interval,
                options.event_interval,
                options.lifo_slot,
                options.seed,
            )
            for index in range(options.workers)
        ]
        self.crew = Crew(self.shared, self.workers, self, options.thread_keep_alive)
        self.steps = Steps(home, turns, self.shared)
        self.serial_tasks: set[object] = set()  # Each task adds and removes only itself.
        self.started = False
        self._stranded = False  # In a forked child: tasks were left with the parent's workers.
        self._own = threading.local()  # On a worker, `thread` is its GuardedThread.
        self._stealing = False
        names = options.parallel if isinstance(options.parallel, tuple) else ()
        self._rules = Rules(Survey(options.whole_app, names, options.neutral))
        self._forecast = Forecast()
        self.relay = self.planner = None
        if options.whole_app:
            self.relay = Relay(self.steps, self.workers, self.start_workers)
        else:
            turns.lookout = Lookout(home)
            self.planner = Planner(home.loop, turns.lookout, options.workers)
        home.lock.on_long_wait = Watchdog()
        if self.relay is not None:
            hooks.enable(self._rules)
            self.steps.activate(False)

    def start_workers(self) -> None:
        if not self.started:
            self.crew.start()
            self.started = True
            self._home.loop._workers_started()

    def allow_stealing(self, code: CodeType | None, module: str) -> None:
        """Get ready for a marked task or function. `code`, if any, is vouched for."""
        if not self._stealing:
            hooks.enable(self._rules)
            self.steps.activate(True)
            self.start_workers()
            self._stealing = True
        if code is not None:
            hooks.mark(self._rules, code, module)

    def prepare_to_spawn(self, coro: Any) -> None:
        require_coroutine(coro)
        frame = getattr(coro, "cr_frame", None)
        module = "" if frame is None else str(frame.f_globals.get("__name__"))
        # Spawning a library's coroutine says nothing about the library, unless it does so itself.
        vouched = frame is not None and (
            is_users_own(module, frame.f_code.co_filename)
            or module.partition(".")[0] == _spawning_package()
        )
        self.allow_stealing(coro.cr_code if vouched else None, module)

    def serial_began(self, task: object) -> None:
        self.serial_tasks.add(task)
        if self.relay is not None:
            self._home.loop._plain_tasks = False  # The tasks that it creates must be serial too.

    def is_library(self, frame: FrameType) -> bool:
        module = str(frame.f_globals.get("__name__"))
        return self._rules.is_library(module, frame.f_code.co_filename)

    def interrupt_long_steps(self) -> None:
        for thread in self.crew.threads():
            cast(GuardedThread, thread).interrupt(INTERRUPT_AFTER_SECONDS)

    def after_fork(self) -> bool:
        """In the child. Return True if the loop should go on without this runtime."""
        loop = self._home.loop
        may_hold_tasks = self.started and (self._stealing or self.relay is not None)
        if not (may_hold_tasks and (loop.is_running() or asyncio.all_tasks(loop))):
            return self.started
        self._stranded = True
        loop._turns.fatal = RuntimeError(STRANDED)
        if hasattr(self._own, "thread"):
            self._own.forker = self._own.thread.task
            self.crew.after_fork()
        return False

    def check_usable(self) -> None:
        if self._stranded:
            raise RuntimeError(STRANDED)

    def close(self) -> None:
        """Stop the workers, let the steps under way finish, then drop what never ran."""
        if self._stranded:
            return
        lock = self._home.lock
        if self.planner is not None:
            self.planner.close()
        if self.started and lock.unshelve():
            self.shared.close()
            lock.release()
            try:
                self.crew.close()
            finally:
                lock.acquire_now()
                lock.shelve()
        self.shared.discard_jobs()
        self.steps.clear()
        hooks.disable(self._rules)
        for name in self._rules.survey.unmatched_names():
            warnings.warn(
                f"wsloop's parallel option names {name!r}, but no such module was imported, so "
                "nothing ran in parallel for it; give the name that `import` would use",
                RuntimeWarning,
                stacklevel=3,
            )

    # The scheduler's Host.

    def new_thread(self) -> WorkerThread:
        arguments = self.shared, self._home.lock, self._home.loop, self._rules, self._forecast
        if self.relay is None:
            return StepThread(*arguments)
        thread = RelayThread(*arguments)
        thread.relay = self.relay
        return thread

    @contextlib.contextmanager
    def furnish(self, thread: WorkerThread) -> Iterator[None]:
        loop = self._home.loop
        _compat.set_running_loop(loop)
        sys.set_asyncgen_hooks(loop._asyncgen_firstiter_hook, loop._asyncgen_finalizer_hook)
        self._own.thread = thread
        thread.attach()
        try:
            yield
        finally:
            thread.detach()
            _compat.set_running_loop(None)
            if self._stranded:
                _end_child(self._own.forker)

    def stretch_lasts(self, seconds: float) -> None:
        if self.relay is not None:
            self.relay.stretch_lasts(seconds)


def require_coroutine(coro: object) -> None:
    if not asyncio.iscoroutine(coro):
        fix = (
            "call it first, as in spawn(work())" if callable(coro) else "pass work(), not a result"
        )
        raise TypeError(
            f"spawn needs a coroutine, got {coro!r}; {fix}. For a plain function, use "
            "spawn_blocking"
        )


def _end_child(forker: asyncio.Task[object] | None) -> None:
    """A worker forked, and its step has ended. The child has no main thread to return to."""
    ended = forker is not None and forker.done() and not forker.cancelled()
    error = forker.exception() if forker is not None and ended else None
    code = error.code or 0 if isinstance(error, SystemExit) else None
    try:
        if not isinstance(code, int):
            traceback.print_exception(error or RuntimeError(STRANDED))
        sys.stdout.flush()
        sys.stderr.flush()
    finally:
        os._exit(code & 0xFF if isinstance(code, int) else 1)


def _spawning_package() -> str | None:
    frame: FrameType | None = sys._getframe()
    while frame is not None:
        package = str(frame.f_globals.get("__name__")).partition(".")[0]
        if package != "wsloop":
            return package
        frame = frame.f_back
    return None
