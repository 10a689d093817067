"""WSLoop: asyncio's default loop, with wsloop's parts in place of its queues and transports."""

from __future__ import annotations

import asyncio
import contextlib
import sys
import threading
import time
import weakref
from collections.abc import Awaitable, Callable, Coroutine, Generator
from contextvars import Context
from typing import TYPE_CHECKING, Any, TypeVar, Unpack, cast

from wsloop import _lifecycle, _options
from wsloop._blocking.executor import executor_for
from wsloop._blocking.pool import Pool
from wsloop._cpython import compat, patches
from wsloop._guard.sites import passes_eager_start
from wsloop._io.choice import new_poller
from wsloop._io.driver import Driver
from wsloop._loop import green
from wsloop._loop.core import Core, add_fast_methods
from wsloop._loop.internals import Internals, Ready, Selector
from wsloop._loop.metrics import Instruments, Metrics, measure
from wsloop._loop.nesting import Nesting
from wsloop._loop.signals import Signals
from wsloop._loop.turns import Turns, TurnsWanted
from wsloop._modes.runtime import Runtime, require_coroutine
from wsloop._modes.steps import AT_HOME, ON_WORKERS
from wsloop._native.host import register_at_fork

if sys.platform == "win32":
    from wsloop._io.proactor import Endpoints
else:
    from wsloop._io.endpoints import Endpoints

if TYPE_CHECKING:
    StockLoop = asyncio.SelectorEventLoop
else:
    StockLoop = compat.StockLoop

T = TypeVar("T")

_open_loops: weakref.WeakSet[BaseLoop] = weakref.WeakSet()


class BaseLoop(  # type: ignore[misc]
    Core, Endpoints, Signals, Internals, Nesting, StockLoop
):
    if TYPE_CHECKING:

        def __getattr__(self, name: str) -> Any: ...

        def spawn(
            self,
            coro: Coroutine[Any, Any, T],
            *,
            name: str | None = None,
            context: Context | None = None,
        ) -> asyncio.Task[T]: ...

    # CPython stops specialising method calls on an object whose dict has 30 entries, and
    # asyncio's own attributes take 24.
    __slots__ = (
        "_adopted_timers",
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
        self._adopted_timers = {}  # A dict locks for itself.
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
            self._turns.sleep_with = green.sleeper()
            if self._options.parallel is not False and green.allows_workers(self._options):
                self._runtime = Runtime(home, self._turns, self._options)
                self._steps = self._runtime.steps
                self._driver.service = self._runtime.service
            self._instruments = Instruments(self._options, self._runtime)
            if sys.platform == "win32":
                self._init_proactor(Selector(self))
            else:
                compat.StockLoop.__init__(self, Selector(self))
            self._ready = Ready(home)
            if self._runtime is not None:
                self._runtime.activate()
        except BaseException:
            self._closed = True
            if self._runtime is not None:
                self._runtime.close_worker_loops()
            if getattr(self, "_ssock", None) is not None:
                self._close_self_pipe()
            self._release_parts()
            raise
        self._follow_time_method()
        self._follow_timer_method()
        _open_loops.add(self)
        _lifecycle.created(self)

    def __setattr__(self, name: str, value: object) -> None:
        super().__setattr__(name, value)
        if name == "time":
            self._follow_time_method()
        elif name == "_task_factory":
            self._follow_task_factory()
        elif name == "call_at":
            self._follow_timer_method()

    def __delattr__(self, name: str) -> None:
        super().__delattr__(name)
        if name == "time":
            self._follow_time_method()
        elif name == "call_at":
            self._follow_timer_method()

    def _follow_task_factory(self) -> None:
        has_serial_tasks = self._runtime is not None and self._runtime.has_serial_tasks
        is_watched = has_serial_tasks or self._instruments.watches_tasks
        self._plain_tasks = self._task_factory is None and not is_watched

    def _follow_timer_method(self) -> None:
        own = self.call_at == _own_call_at.__get__(self)
        self._plain_timers = own and not self._lends_timers()

    def _follow_time_method(self) -> None:
        """Timers obey a `time` that a subclass or a test has replaced, as asyncio's do."""
        self._time_is_replaced = self.time != _own_time.__get__(self)
        self._home.clock = self.time if self._time_is_replaced else None

    # Running and closing

    def _run_once(self) -> None:
        """asyncio calls this until the loop is stopped. Unless a tool counts on a call for each
        turn, one call does it all.
        """
        lock, runtime = self._home.lock, self._runtime
        if runtime is not None:
            runtime.check_usable()
        if self._run_began is not None and self._home.join():
            self._take_nested_turn()  # A callback pumps the loop.
            return
        if not lock.unshelve():
            raise RuntimeError("This event loop is already running")
        try:
            self._run_began = time.monotonic()
            _lifecycle.started(self)
            self._follow_task_factory()
            patches.sweep()
            if runtime is not None and (runtime.started or runtime.whole_app):
                self._hear_signals()
            with runtime.on_calling_thread() if runtime else contextlib.nullcontext():
                if self._turns_are_watched(BaseLoop._run_once):
                    self._take_turn_as_asyncio()
                else:
                    self._take_timers_back()
                    ((runtime and runtime.loop_strand) or self._turns).run()
        except TurnsWanted:
            pass
        except KeyboardInterrupt:
            if runtime is not None:
                runtime.interrupt_long_steps()
            raise
        finally:
            lock.shelve()
            if self._run_began is not None:
                self._seconds_run += time.monotonic() - self._run_began
            self._run_began = None
            self._stop_hearing_signals()

    def run_until_complete(self, future: Awaitable[T] | Generator[Any, None, T]) -> T:
        if self._runtime is None or not self._runtime.whole_app or self._nests():
            return cast(T, super().run_until_complete(future))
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
            _lifecycle.closed(self)

    def _release_parts(self) -> None:
        self._home.call_from_outside(self._home.clear, ())
        self._home.inbox.close()
        self._adopted_timers.clear()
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
        self._renew_signal_sockets()
        self._driver.after_fork()
        self._pool.forget_threads()
        if self._runtime is not None and self._runtime.after_fork():
            self._runtime = self._steps = self._driver.service = None

    def _check_thread(self) -> None:
        if not self._home.join() and threading.get_ident() not in self._spawning_threads:
            compat.StockLoop._check_thread(self)

    # Tasks

    if sys.version_info >= (3, 12):

        def is_running(self) -> bool:
            """Libraries build eager Tasks directly here. One starts lazily if this says no."""
            runtime = self._runtime
            if runtime is not None and runtime.defers_eager_tasks:
                caller = sys._getframe().f_back
                if caller and passes_eager_start(caller) and runtime.is_library(caller):
                    return False
            return self._thread_id is not None

    def _create_task_slowly(self, coro: Any, **options: Any) -> Any:
        runtime = self._runtime
        whole_app = runtime is not None and runtime.whole_app
        if runtime and whole_app and options.get("eager_start") and _called_by_library(runtime):
            del options["eager_start"]  # An eager step could never drop the lock.
        if runtime and whole_app:
            runtime.steps.prepare_task(options.get("context"))
        task = super().create_task(coro, **options)
        if self._debug and self._task_factory is None and task._source_traceback:  # type: ignore[attr-defined]
            del task._source_traceback[-1]  # type: ignore[attr-defined]
        if runtime:
            runtime.task_created(task)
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
            task = compat.Task(coro, loop=self, name=name, context=context)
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
        if executor is None and self._default_executor is None and not patches.pool_is_unpatched():
            self._check_closed()
            self._check_default_executor()
            self._default_executor = executor_for(self._pool, self._options.max_blocking_threads)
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
_own_call_at: Any = vars(WSLoop)["call_at"]
register_at_fork(after_in_child=_after_fork_in_child)
