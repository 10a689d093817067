"""WSLoop: asyncio's selector loop, with wsloop's parts in place of its queues and transports."""

from __future__ import annotations

import asyncio
import os
import sys
import threading
import time
import weakref
from collections.abc import Awaitable, Callable, Coroutine, Generator
from contextvars import Context
from typing import TYPE_CHECKING, Any, ClassVar, TypeVar, Unpack, cast

from wsloop import _compat, _options
from wsloop._blocking.pool import Pool
from wsloop._guard.sites import passes_eager_start
from wsloop._io.choice import new_poller
from wsloop._io.driver import Driver
from wsloop._io.endpoints import Endpoints
from wsloop._loop.core import Core, add_fast_methods
from wsloop._loop.metrics import Instruments, Metrics, measure
from wsloop._loop.runtime import Runtime, require_coroutine
from wsloop._loop.signals import Signals
from wsloop._loop.steps import AT_HOME, ON_WORKERS
from wsloop._loop.turns import Turns

T = TypeVar("T")

_stock: Any = asyncio.SelectorEventLoop  # Its private names have no type stubs.
_open_loops: weakref.WeakSet[BaseLoop] = weakref.WeakSet()


class BaseLoop(Core, Endpoints, Signals, asyncio.SelectorEventLoop):  # type: ignore[misc]
    if TYPE_CHECKING:

        def __getattr__(self, name: str) -> Any: ...

        def spawn(
            self,
            coro: Coroutine[Any, Any, T],
            *,
            name: str | None = None,
            context: Context | None = None,
        ) -> asyncio.Task[T]: ...

    _on_creation: ClassVar[Callable[[Any], None] | None] = None  # For --stats.
    # Keeps nest_asyncio from putting its own turns in place of ours, which would run nothing.
    # Libraries apply it just in case, and only a run that really nests need fail.
    _nest_patched = True

    # CPython stops specialising method calls on an object whose dict has 30 entries, and
    # asyncio's own attributes take 24.
    __slots__ = (
        "_hears_signals",
        "_instruments",
        "_joins_threads",
        "_last_sockname",
        "_options",
        "_run_began",
        "_runtime",
        "_seconds_run",
        "_spawning_threads",
        "_time_is_replaced",
    )

    def __init__(self, **options: Unpack[_options.LoopOptions]) -> None:
        self._closed = True  # If this fails, __del__ must find nothing to close.
        self._options = _options.parse(options)
        self._runtime: Runtime | None = None
        self._time_is_replaced = False
        self._last_sockname = None  # Guarded by the loop lock.
        self._joins_threads = False  # Likewise. A paused clock must not jump to the timeout.
        # These three belong to the thread that runs the loop.
        self._hears_signals = False
        self._run_began: float | None = None
        self._seconds_run = 0.0
        self._spawning_threads: set[int] = set()  # Each thread adds and removes itself.
        home = self._home
        try:
            home.inbox.open()
            self._driver = Driver(home, new_poller(home.inbox.listen_fd))
            self._turns = Turns(home, self._driver, self._options.event_interval)
            self._pool = Pool(
                home, self._options.max_blocking_threads, self._options.thread_keep_alive
            )
            if self._options.parallel is not False:
                self._runtime = Runtime(home, self._turns, self._options)
                self._steps = self._runtime.steps
            self._instruments = Instruments(self._options, self._runtime)
            _stock.__init__(self, self._driver)
        except BaseException:
            self._closed = True
            self._release_parts()
            raise
        self._follow_time_method()
        _open_loops.add(self)
        if WSLoop._on_creation is not None:
            WSLoop._on_creation(self)

    def __setattr__(self, name: str, value: object) -> None:
        super().__setattr__(name, value)
        if name == "time":
            self._follow_time_method()
        elif name == "_task_factory":
            self._follow_task_class()

    def __delattr__(self, name: str) -> None:
        super().__delattr__(name)
        if name == "time":
            self._follow_time_method()

    def _follow_task_class(self) -> None:
        """Debuggers and tests put a class of their own in place of asyncio.Task."""
        self._plain_tasks = (
            self._task_factory is None
            and asyncio.tasks.Task is _compat.Task
            and not self._instruments.watches_tasks
        )

    def _follow_time_method(self) -> None:
        """Timers obey a `time` that a subclass or a test has replaced, as asyncio's do."""
        self._time_is_replaced = self.time != _own_time.__get__(self)
        self._home.clock = self.time if self._time_is_replaced else None

    # Running and closing

    def _run_once(self) -> None:
        """asyncio calls this until the loop is stopped; here one call does it all."""
        lock, runtime = self._home.lock, self._runtime
        if runtime is not None:
            runtime.check_usable()
        if not lock.unshelve():
            raise RuntimeError("This event loop is already running")
        try:
            self._run_began = time.monotonic()
            self._follow_task_class()
            if runtime is not None and (runtime.started or runtime.relay is not None):
                self._hear_signals()
            relay = runtime.relay if runtime else None
            (relay or self._turns).run()
        except KeyboardInterrupt:
            if runtime is not None:
                runtime.interrupt_long_steps()
            raise
        finally:
            lock.shelve()
            if runtime is not None and runtime.planner is not None:
                runtime.planner.pause()
            if self._run_began is not None:
                self._seconds_run += time.monotonic() - self._run_began
            self._run_began = None
            self._stop_hearing_signals()

    def run_until_complete(self, future: Awaitable[T] | Generator[Any, None, T]) -> T:
        if self._runtime is None or self._runtime.relay is None:
            return super().run_until_complete(future)
        # In whole-app mode, this one task stays on the calling thread.
        self._check_closed()
        self._check_running()
        steps = self._runtime.steps
        root: Any = asyncio.ensure_future(cast(Any, future), loop=self)
        if root is not future:
            root._log_destroy_pending = False
        route = steps.route_of(root)
        if route is None or route.place != ON_WORKERS:
            steps.move(root, AT_HOME)
        try:
            result: T = super().run_until_complete(root)
            return result
        finally:
            if root.done():
                steps.forget(root)
                if root is not future and not root.cancelled():
                    root.exception()  # The caller cannot retrieve it.
            elif route is None:
                root.add_done_callback(steps.forget)

    def close(self) -> None:
        if self.is_running():
            raise RuntimeError("Cannot close a running event loop")
        if self.is_closed():
            return
        try:
            if self._runtime is not None:
                self._runtime.close()  # First, as the steps under way still need the loop.
        finally:
            super().close()
            self._release_parts()

    def _release_parts(self) -> None:
        self._home.call_from_outside(self._home.clear, ())
        self._home.inbox.close()
        if self._pool is not None:
            self._pool.close()
        if self._driver is not None:
            self._driver.close()

    def _after_fork(self) -> None:
        """In the child, none of the loop's threads exist."""
        if self.is_closed():
            return
        self._home.inbox.after_fork()
        self._home.lock.after_fork()
        self._driver.after_fork()
        self._pool.forget_threads()
        if self._runtime is not None and self._runtime.after_fork():
            self._runtime = self._steps = None

    def _check_thread(self) -> None:
        if not self._home.join() and threading.get_ident() not in self._spawning_threads:
            _stock._check_thread(self)

    # Tasks

    if (3, 12) <= sys.version_info < (3, 14):

        def is_running(self) -> bool:
            """Libraries build eager Tasks directly here. One starts lazily if this says no."""
            runtime = self._runtime
            if runtime is not None and runtime.relay is not None:
                caller = sys._getframe().f_back
                if caller and passes_eager_start(caller) and runtime.is_library(caller):
                    return False
            return self._thread_id is not None

    def _create_task_slowly(self, coro: Any, **options: Any) -> Any:
        runtime = self._runtime
        whole_app = runtime is not None and runtime.relay is not None
        if runtime and whole_app and options.get("eager_start") and _called_by_library(runtime):
            del options["eager_start"]  # An eager step could never drop the lock.
        task = super().create_task(coro, **options)
        if self._debug and self._task_factory is None and task._source_traceback:  # type: ignore[attr-defined]
            del task._source_traceback[-1]  # type: ignore[attr-defined]
        if runtime and whole_app and asyncio.current_task(self) in runtime.serial_tasks:
            runtime.steps.move(task, AT_HOME)
            runtime.serial_tasks.add(task)
            task.add_done_callback(runtime.steps.forget)
            task.add_done_callback(runtime.serial_tasks.discard)
        if self._instruments.watches_tasks:
            self._instruments.task_spawned(task)
        try:
            return task
        finally:
            del task  # An eager task's traceback would hold it through this frame.

    def _spawn_at_home(self, coro: Any, name: str | None, context: Context | None) -> Any:
        require_coroutine(coro)
        if self._home.lock.held():
            return self.create_task(coro, name=name, context=context)
        self._spawning_threads.add(threading.get_ident())
        try:
            task = _compat.Task(coro, loop=self, name=name, context=context)
        finally:
            self._spawning_threads.discard(threading.get_ident())
        if self._instruments.watches_tasks:
            self.call_soon_threadsafe(self._instruments.task_spawned, task)
        return task

    def metrics(self) -> Metrics:
        """A snapshot of the scheduler's counters. Any thread may ask."""
        return measure(self)

    # The blocking pool

    def _run_in_executor_slowly(self, executor: Any, func: Callable[..., T], *args: Any) -> Any:
        if executor is not None or self._default_executor is not None:
            return super().run_in_executor(executor, func, *args)
        self._check_closed()
        if self._debug:
            self._check_callback(func, "run_in_executor")
        future = self.create_future()
        self._pool.submit(func, args, future)
        return future

    async def shutdown_default_executor(self, *args: Any, **kwargs: Any) -> None:
        self._pool.close()
        executor = self._default_executor
        self._joins_threads = True
        try:
            await super().shutdown_default_executor(*args, **kwargs)
            if self._pool.thread_count:
                # asyncio knows how to wait for an executor, and how each version times out.
                self._default_executor = self._pool
                await super().shutdown_default_executor(*args, **kwargs)
            else:
                self._pool.shutdown()
        finally:
            self._default_executor = executor
            self._joins_threads = False

    _default_executor: Any


# Empty, because CPython reserves a dict entry for each attribute that a class's own methods set.
class WSLoop(BaseLoop):
    """An asyncio event loop with work-stealing workers. `new_event_loop` lists the options."""


def _called_by_library(runtime: Runtime) -> bool:
    frame = sys._getframe(2)
    while frame.f_back and str(frame.f_globals.get("__name__")).startswith("asyncio."):
        frame = frame.f_back
    return runtime.is_library(frame)


def _after_fork_in_child() -> None:
    for loop in list(_open_loops):
        loop._after_fork()


add_fast_methods(WSLoop)
_own_time: Any = vars(WSLoop)["time"]
os.register_at_fork(after_in_child=_after_fork_in_child)
