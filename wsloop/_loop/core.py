"""The loop methods that are called most, compiled.

`call_soon` and its kin take their arguments as a C array. Their common case is handled here in
a few lines; every other case goes to a method with asyncio's own signature. If a tool has
patched asyncio's method, or what that calls, the call goes to asyncio's. `LoopLock.held` is
written out in them, as a call to another module is never inlined.
"""

from __future__ import annotations

from asyncio import wrap_future
from concurrent.futures import ThreadPoolExecutor
from types import CoroutineType

import cython

from wsloop._cpython.compat import FUTURE_LOOP_OFFSET, VARIABLES_OFFSET, Future, StockLoop, Task

if not cython.compiled:
    from typing import Any

    from wsloop._blocking.pool import Pool
    from wsloop._core.access import FOREIGN
    from wsloop._core.handles import Handle, ThreadSafeHandle, TimerHandle
    from wsloop._core.home import Home
    from wsloop._cpython.calls import allocate, fill_call, initialise, is_keyword
    from wsloop._cpython.guards import still_open, wholly_open
    from wsloop._cpython.objects import (
        address,
        argument,
        arguments,
        call,
        forward,
        keyword_count,
        keywords,
        new_method,
        pack,
        swap_field,
    )
    from wsloop._cpython.patches import (
        CALL_AT,
        CALL_LATER,
        CALL_SOON,
        CALL_SOON_THREADSAFE,
        CREATE_FUTURE,
        CREATE_TASK,
        GET_DEBUG,
        GUARDS,
        is_open,
        pool_is_unpatched,
    )
    from wsloop._guard.table import AddressTable
    from wsloop._io.driver import Driver
    from wsloop._loop.turns import Turns
    from wsloop._modes.steps import Steps
    from wsloop._native.system import peek, thread_id

NOT_SIMPLE = object()


class Core:
    """These never change once the loop is built."""

    if not cython.compiled:
        _home: Home
        _driver: Driver
        _turns: Turns
        _pool: Pool
        _steps: Steps | None
        spawned_code: dict[int, object]  # A dict locks for itself. It keeps these addresses:
        spawned_places: AddressTable
        loop_keyword: dict[str, object]
        _plain_tasks: bool  # Whether create_task has nothing to do but build a Task.
        _plain_timers: bool  # Whether call_later may pass call_at by, and that `_scheduled`.

    def __cinit__(self) -> None:
        self._home = Home(self)
        self.spawned_code = {}
        self.spawned_places = AddressTable()
        self.loop_keyword = {"loop": self}

    # asyncio's inherited code reads and writes these three by name.

    @property
    def _debug(self) -> bool:
        return self._home.debug

    @_debug.setter
    def _debug(self, value: bool) -> None:
        self._home.debug = value

    @property
    def _closed(self) -> bool:
        return self._home.closed

    @_closed.setter
    def _closed(self, value: bool) -> None:
        self._home.closed = value

    @property
    def _stopping(self) -> bool:
        return self._turns is not None and self._turns.stopping

    @_stopping.setter
    def _stopping(self, value: bool) -> None:
        if self._turns is not None:
            self._turns.stopping = value
            self._home.inbox.wake()

    def _call_soon_slowly(self, callback: Any, *args: object, context: object = None) -> Handle:
        return self.send(self.checked(Handle.__new__(Handle), "call_soon", callback, args, context))

    def send(self, handle: Handle) -> Handle:
        router = self._home.router
        # Routing needs no lock, so that neither spawn nor a connection's callback takes it.
        is_queued_behind = type(handle) is not TimerHandle and self._home.lock.held()
        if router is None or is_queued_behind or not router.admit(handle):
            self.admit(handle)
        return handle

    def _call_at_slowly(
        self, when: Any, callback: Any, *args: object, context: object = None
    ) -> Handle:
        if when is None:
            raise TypeError("when cannot be None")
        timer: TimerHandle = cython.cast(TimerHandle, TimerHandle.__new__(TimerHandle))
        timer._when = when
        return self.send(self.checked(timer, "call_at", callback, args, context))

    def _call_later_slowly(
        self, delay: Any, callback: Any, *args: object, context: object = None
    ) -> Handle:
        if delay is None:
            raise TypeError("delay must not be None")
        return self._call_at_slowly(self._home.now() + delay, callback, *args, context=context)

    def _call_soon_threadsafe_slowly(
        self, callback: Any, *args: object, context: object = None
    ) -> Handle:
        handle: Handle = ThreadSafeHandle.__new__(ThreadSafeHandle)
        self._home.post(self.checked(handle, "call_soon_threadsafe", callback, args, context))
        return handle

    def checked(
        self, handle: Handle, method: str, callback: Any, args: tuple[object, ...], context: object
    ) -> Handle:
        home = self._home
        if home.closed:
            raise RuntimeError("Event loop is closed")
        if home.debug:
            home.loop._check_callback(callback, method)
        return home.prepare(handle, callback, args, context)

    def admit(self, handle: Handle) -> int:
        home = self._home
        access = home.claim()
        try:
            if access == FOREIGN and home.debug:
                home.loop._check_thread()
            return home.post(handle)
        finally:
            home.unclaim(access)

    def spawn(self, coro: Any, *, name: str | None = None, context: Any = None) -> Any:
        """Run a coroutine as a task that any worker may steal. Any thread may call this."""
        if self._home.closed:
            raise RuntimeError("Event loop is closed")
        if self._steps is None:
            return self._home.loop._spawn_at_home(coro, name, context)
        if type(coro) is not CoroutineType:
            self._home.loop._runtime.prepare_to_spawn(coro)
        elif not self.spawned_places.get(address(code := coro.cr_code)):
            self._home.loop._runtime.prepare_to_spawn(coro)
            self.spawned_code[address(code)] = code
            self.spawned_places.put(address(code), 1)
        if name is None and context is None:
            return self._steps.spawn(coro, self.loop_keyword)
        return self._steps.spawn(coro, {"loop": self, "name": name, "context": context})


def as_asyncio(loop: Any, method: str) -> Any:
    return getattr(super(Core, loop), method)


def context_in(values: arguments, count: int, names: keywords) -> Any:
    """The `context` argument, or NOT_SIMPLE if there is any other keyword."""
    given = keyword_count(names)
    if given == 0:
        return None
    if given == 1 and is_keyword(names, 0, b"context"):
        return argument(values, count)
    return NOT_SIMPLE


def new_future(core: Core) -> Any:
    if not (wholly_open(GUARDS[CREATE_FUTURE]) or is_open(CREATE_FUTURE)):
        return StockLoop.create_future(core)
    if core._home.debug:
        return call(Future, (), core.loop_keyword)  # It records where it was made.
    future = allocate(Future)
    swap_field(future, FUTURE_LOOP_OFFSET, core)
    return future


def is_simple(home: Home, context: object) -> bool:
    return context is not NOT_SIMPLE and not (home.debug or home.closed)


def call_soon(loop: Any, values: arguments, count: int, names: keywords) -> Any:
    if not (still_open(GUARDS[CALL_SOON]) or is_open(CALL_SOON)):
        return forward(as_asyncio(loop, "call_soon"), values, count, names)
    return schedule_call(cython.cast(Core, loop)._home, loop, values, count, names)


def schedule_call(home: Home, loop: Any, values: arguments, count: int, names: keywords) -> Any:
    """An argument is borrowed, where a local variable would count a reference."""
    context = context_in(values, count, names)
    if count < 1 or not is_simple(home, context):
        return forward(loop._call_soon_slowly, values, count, names)
    if peek(home.lock.holder) != thread_id():
        unlocked = home.own_blank_handle()
        fill_call(unlocked.call, values, 0, count, context, VARIABLES_OFFSET)
        return cython.cast(Core, loop).send(unlocked)
    return home.schedule_call(values, count, context)


def call_soon_threadsafe(loop: Any, values: arguments, count: int, names: keywords) -> Any:
    if not (still_open(GUARDS[CALL_SOON_THREADSAFE]) or is_open(CALL_SOON_THREADSAFE)):
        return forward(as_asyncio(loop, "call_soon_threadsafe"), values, count, names)
    home = cython.cast(Core, loop)._home
    context = context_in(values, count, names)
    if count < 1 or not is_simple(home, context):
        return forward(loop._call_soon_threadsafe_slowly, values, count, names)
    handle: Handle = ThreadSafeHandle.__new__(ThreadSafeHandle)
    handle.access = home
    fill_call(handle.call, values, 0, count, context, VARIABLES_OFFSET)
    home.post(handle)
    return handle


def set_timer(core: Core, origin: float, values: arguments, count: int, context: object) -> Any:
    """Return None if this is not the common case."""
    if count < 2 or context is NOT_SIMPLE or core._home.debug or core._home.closed:
        return None
    seconds = argument(values, 0)
    if type(seconds) is not float and type(seconds) is not int:
        return None
    timer: TimerHandle = TimerHandle.__new__(TimerHandle)
    timer.access = core._home
    timer._when = origin + cython.cast(cython.double, seconds)
    fill_call(timer.call, values, 1, count, context, VARIABLES_OFFSET)
    if core._home.router is not None or peek(core._home.lock.holder) != thread_id():
        return core.send(timer)
    core._home.schedule_timer(timer)
    return timer


def call_at(loop: Any, values: arguments, count: int, names: keywords) -> Any:
    if not (
        cython.cast(Core, loop)._plain_timers and (still_open(GUARDS[CALL_AT]) or is_open(CALL_AT))
    ):
        return forward(loop._call_at_as_asyncio, values, count, names)
    timer = set_timer(cython.cast(Core, loop), 0, values, count, context_in(values, count, names))
    return forward(loop._call_at_slowly, values, count, names) if timer is None else timer


def call_later(loop: Any, values: arguments, count: int, names: keywords) -> Any:
    if not (
        cython.cast(Core, loop)._plain_timers
        and (still_open(GUARDS[CALL_LATER]) or is_open(CALL_LATER))
    ):
        return forward(as_asyncio(loop, "call_later"), values, count, names)
    now = cython.cast(Core, loop)._home.now()
    timer = set_timer(cython.cast(Core, loop), now, values, count, context_in(values, count, names))
    return forward(loop._call_later_slowly, values, count, names) if timer is None else timer


def time(loop: Any, values: arguments, count: int, names: keywords) -> Any:
    home = cython.cast(Core, loop)._home
    # A replacement for this very method may be the clock, and may call it.
    return home.system_time() if home.clock is None or loop._time_is_replaced else home.now()


def get_debug(loop: Any, values: arguments, count: int, names: keywords) -> Any:
    if not (still_open(GUARDS[GET_DEBUG]) or is_open(GET_DEBUG)):
        return StockLoop.get_debug(loop)
    return cython.cast(Core, loop)._home.debug


def create_future(loop: Any, values: arguments, count: int, names: keywords) -> Any:
    return new_future(cython.cast(Core, loop))


def create_task(loop: Any, values: arguments, count: int, names: keywords) -> Any:
    core = cython.cast(Core, loop)
    home = core._home
    if core._turns is not None and core._turns.sampler is not None:
        core._turns.sampler.countdown = 0
    plain = core._plain_tasks and (wholly_open(GUARDS[CREATE_TASK]) or is_open(CREATE_TASK))
    if count != 1 or not plain or not is_simple(home, None):
        return forward(loop._create_task_slowly, values, count, names)
    context = None
    for index in range(keyword_count(names)):
        # Passing None means the default, for these two alone on every version.
        value = argument(values, 1 + index)
        if is_keyword(names, index, b"context"):
            context = value
        elif value is not None or not is_keyword(names, index, b"name"):
            return forward(loop._create_task_slowly, values, count, names)
    options = core.loop_keyword if context is None else {"loop": loop, "context": context}
    router = home.router
    is_free = router is not None and router.prepare_task(context)
    if not is_free and peek(home.lock.holder) != thread_id():
        home.join()
    task = allocate(Task)
    initialise(task, (argument(values, 0),), options)
    if router is not None:
        router.task_created(task)
    return task


def submits_unlocked(core: Core, executor: object) -> bool:
    """Django makes an executor for each request, and starting its thread would hold the lock."""
    return (
        type(executor) is ThreadPoolExecutor
        and core._driver.service is not None
        and is_simple(core._home, None)
        and pool_is_unpatched()
    )


def run_in_executor(loop: Any, values: arguments, count: int, names: keywords) -> Any:
    core = cython.cast(Core, loop)
    if count > 1 and not keyword_count(names) and submits_unlocked(core, argument(values, 0)):
        future = argument(values, 0).submit(*pack(values, 1, count))
        return wrap_future(future, loop=loop)
    if (
        count < 2
        or keyword_count(names)
        or not is_simple(core._home, None)
        or argument(values, 0) is not None
        or loop._default_executor is not None
        or not pool_is_unpatched()
    ):
        return forward(loop._run_in_executor_slowly, values, count, names)
    future = new_future(core)
    core._pool.submit(argument(values, 1), pack(values, 2, count), future)
    return future


def add_fast_methods(loop_class: type[Core]) -> None:
    """They are made for the final class, as the interpreter calls them fastest that way."""
    for method in (
        new_method(
            loop_class,
            b"call_soon",
            call_soon,
            b"call_soon($self, callback, *args, context=None)\n--\n\n",
        ),
        new_method(
            loop_class,
            b"call_soon_threadsafe",
            call_soon_threadsafe,
            b"call_soon_threadsafe($self, callback, *args, context=None)\n--\n\n",
        ),
        new_method(
            loop_class,
            b"call_at",
            call_at,
            b"call_at($self, when, callback, *args, context=None)\n--\n\n",
        ),
        new_method(
            loop_class,
            b"call_later",
            call_later,
            b"call_later($self, delay, callback, *args, context=None)\n--\n\n",
        ),
        new_method(
            loop_class, b"create_task", create_task, b"create_task($self, coro, **kwargs)\n--\n\n"
        ),
        new_method(
            loop_class,
            b"run_in_executor",
            run_in_executor,
            b"run_in_executor($self, executor, func, *args)\n--\n\n",
        ),
        new_method(loop_class, b"create_future", create_future, b"create_future($self)\n--\n\n"),
        new_method(loop_class, b"get_debug", get_debug, b"get_debug($self)\n--\n\n"),
        new_method(loop_class, b"time", time, b"time($self)\n--\n\n"),
    ):
        setattr(loop_class, method.__name__, method)
