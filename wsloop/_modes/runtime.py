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

from wsloop._core.home import Home
from wsloop._cpython import compat
from wsloop._guard import hooks
from wsloop._guard.classifier import Classifier, is_users_own
from wsloop._guard.connections import Holder, set_current_holder
from wsloop._guard.rules import Rules
from wsloop._guard.thread import GuardedThread, StretchHistory
from wsloop._io.worker_loop import WorkerLoop
from wsloop._isolation.planner import Planner
from wsloop._isolation.sampler import Sampler
from wsloop._loop.turns import Turns
from wsloop._loop.watchdog import Watchdog
from wsloop._modes.loop_strand import LoopStrand, WholeAppThread
from wsloop._modes.service import Service
from wsloop._modes.steps import AT_HOME, Steps, StepThread
from wsloop._options import Mode, Options
from wsloop._scheduler.launch import hear_signals
from wsloop._scheduler.shared import Shared
from wsloop._scheduler.thread import WorkerThread
from wsloop._scheduler.thread_pool import ThreadPool
from wsloop._scheduler.worker import Worker

# Ctrl-C interrupts a step on a worker only if it is in no hurry to end by itself.
INTERRUPT_AFTER_SECONDS = 0.25
# The loop stops without a step that lasts this long.
STUCK_AFTER_SECONDS = 1.0

STRANDED = (
    "this loop cannot run in a forked child, as its tasks belong to the parent's worker threads; "
    "run a new loop in the child, and leave it with os._exit"
)


class Runtime:
    """Any thread may call these methods. The flags only ever turn on."""

    def __init__(self, home: Home, turns: Turns, options: Options) -> None:
        self._home = home
        self.mode = options.mode
        self.whole_app = options.whole_app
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
        self.pool = ThreadPool(self.shared, self.workers, self, options.thread_keep_alive)
        self.serial_tasks: set[object] = set()  # Each task adds and removes only itself.
        self.started = False
        self._stranded = False  # In a forked child: tasks were left with the parent's workers.
        self._own = threading.local()  # On a worker, `thread` is its GuardedThread.
        self._stealing = False
        self.has_serial_tasks = False
        self._rules = Rules(
            Classifier(
                options.whole_app,
                options.parallel_modules,
                options.neutral,
                options.serial,
                self.mode is Mode.SERVICE and compat.CURRENT_TASK_IS_PER_THREAD,
            )
        )
        # Where libraries build eager Tasks without asking the loop, or with no hook to see it.
        self.defers_eager_tasks = self._rules.frees_frameworks or (
            self.whole_app and not compat.CURRENT_TASK_IS_PER_THREAD
        )
        self._history = StretchHistory()
        home.lock.on_long_wait = Watchdog()
        self.loops: list[WorkerLoop] = []
        self.service = self.loop_strand = self.planner = None
        if self.mode is Mode.SERVICE:
            self._open_worker_loops()
            self.service = Service(home, turns, self.shared, self._rules, self.loops)
        self.steps = self.service or Steps(home, turns, self.shared, self.whole_app)
        if self.whole_app:
            self.loop_strand = LoopStrand(self.steps, self.workers, self.start_workers)
        else:
            turns.sampler = Sampler(home)
            self.planner = Planner(home.loop, turns.sampler, options.workers)
        if self.service is not None and self.loop_strand is not None:
            self.service.loop_strand = self.loop_strand

    def _open_worker_loops(self) -> None:
        try:
            for worker in self.workers:
                worker.reactor = loop = WorkerLoop(self._home)
                self.loops.append(loop)
        except BaseException:
            self.close_worker_loops()
            raise

    def close_worker_loops(self) -> None:
        for loop in self.loops:
            loop.close()

    def activate(self) -> None:
        """The last step in making a loop, so that one that fails leaves no hook behind."""
        if self.whole_app:
            hooks.enable(self._rules)
            self.steps.activate(False)

    @contextlib.contextmanager
    def on_calling_thread(self) -> Iterator[None]:
        before = set_current_holder(None if self.service is None else self.service.holder)
        self.steps.begin_run()
        try:
            yield
            if self.service is not None and self._home.loop._stopping:
                self.service.catch_up()
            if self._home.loop._stopping and self.steps.under_way:
                self.steps.wait_for_steps(self.pool.threads, STUCK_AFTER_SECONDS)
        except (KeyboardInterrupt, SystemExit):
            if self.steps.under_way and not self._stranded:
                self.steps.wait_for_steps(self.pool.threads, INTERRUPT_AFTER_SECONDS)
            raise
        finally:
            set_current_holder(before)
            if self.planner is not None:
                self.planner.pause()

    def start_workers(self) -> None:
        if not self.started:
            self.pool.start()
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
        if self.whole_app:
            self.has_serial_tasks = True
            self._home.loop._plain_tasks = False  # The tasks that it creates must be serial too.

    def task_created(self, task: asyncio.Task[Any]) -> None:
        if self.has_serial_tasks and asyncio.current_task(self._home.loop) in self.serial_tasks:
            self.steps.move(task, AT_HOME)
            self.serial_tasks.add(task)
            task.add_done_callback(self.steps.forget)
            task.add_done_callback(self.serial_tasks.discard)
        self.steps.task_created(task)

    def is_library(self, frame: FrameType) -> bool:
        module = str(frame.f_globals.get("__name__"))
        return self._rules.is_library(module, frame.f_code.co_filename)

    def interrupt_long_steps(self) -> None:
        for thread in self.pool.threads():
            cast(GuardedThread, thread).interrupt(INTERRUPT_AFTER_SECONDS)

    def after_fork(self) -> bool:
        """In the child. Return True if the loop should go on without this runtime."""
        loop = self._home.loop
        for worker_loop in self.loops:
            worker_loop.after_fork()
        may_hold_tasks = self.started and (self._stealing or self.whole_app)
        if not (may_hold_tasks and (loop.is_running() or asyncio.all_tasks(loop))):
            return self.started or self.service is not None
        self._stranded = True
        loop._turns.fatal = RuntimeError(STRANDED)
        if hasattr(self._own, "thread"):
            self._own.forker = self._own.thread.task
            self.pool.after_fork()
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
                self.pool.close()
            finally:
                lock.acquire_now()
                lock.shelve()
        self.shared.discard_jobs()
        self.steps.clear()
        self.close_worker_loops()
        hooks.disable(self._rules)
        for name in self._rules.classifier.unmatched_names():
            warnings.warn(
                f"wsloop's parallel option names {name!r}, but no such module was imported, so "
                "nothing ran in parallel for it; give the name that `import` would use",
                RuntimeWarning,
                stacklevel=3,
            )

    # The scheduler's Host.

    def new_thread(self) -> WorkerThread:
        arguments = self.shared, self._home.lock, self._home.loop, self._rules, self._history
        if self.loop_strand is None:
            return StepThread(*arguments)
        thread = WholeAppThread(*arguments)
        thread.loop_strand = self.loop_strand
        if self.service is not None:
            thread.holder = Holder(self._home.lock, self._rules)
        return thread

    @contextlib.contextmanager
    def furnish(self, thread: WorkerThread) -> Iterator[None]:
        loop = self._home.loop
        if self.whole_app:
            hear_signals()  # It will run callbacks too.
        compat.set_running_loop(loop)
        sys.set_asyncgen_hooks(loop._asyncgen_firstiter_hook, loop._asyncgen_finalizer_hook)
        self._own.thread = thread
        thread.attach()
        set_current_holder(cast(GuardedThread, thread).holder)
        try:
            yield
        finally:
            set_current_holder(None)
            thread.detach()
            compat.set_running_loop(None)
            if self._stranded:
                _end_child(self._own.forker)

    def stretch_lasts(self, seconds: float) -> None:
        if self.loop_strand is not None:
            self.loop_strand.stretch_lasts(seconds)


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
