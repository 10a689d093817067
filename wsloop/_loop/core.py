"""The loop methods that are called most, compiled.

`call_soon` and its kin take their arguments as a C array. Their common case is handled here in
a few lines; every other case goes to a method with asyncio's own signature.
"""

from __future__ import annotations

from types import CoroutineType

import cython

from wsloop._compat import FUTURE_LOOP_OFFSET, VARIABLES_OFFSET, Future, Task

if not cython.compiled:
    from typing import Any

    from wsloop._blocking.pool import Pool
    from wsloop._home.access import FOREIGN
    from wsloop._home.handles import Handle, ThreadSafeHandle, TimerHandle
    from wsloop._home.home import Home
    from wsloop._io.driver import Driver
    from wsloop._loop.steps import Steps
    from wsloop._loop.turns import Turns
    from wsloop._native.calls import allocate, fill_call, is_keyword
    from wsloop._native.objects import (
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
    from wsloop._native.system import monotonic_ns

NOT_SIMPLE = object()


class Core:
    """These never change once the loop is built."""

    if not cython.compiled:
        _home: Home
        _driver: Driver
        _turns: Turns
        _pool: Pool
        _steps: Steps | None
        spawned_code: dict[int, object]  # A dict locks for itself.
        loop_keyword: dict[str, object]
        _plain_tasks: bool  # Whether create_task has nothing to do but build a Task.

    def __cinit__(self) -> None:
        self._home = Home(self)
        self.spawned_code = {}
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
        # Diverting needs no lock, so that spawn takes none.
        if router is None or self._home.lock.held() or not router.divert(handle):
            self.admit(handle)
        return handle

    def _call_at_slowly(
        self, when: Any, callback: Any, *args: object, context: object = None
    ) -> Handle:
        if when is None:
            raise TypeError("when cannot be None")
        timer: TimerHandle = cython.cast(TimerHandle, TimerHandle.__new__(TimerHandle))
        timer._when = when
        self.admit(self.checked(timer, "call_at", callback, args, context))
        return timer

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
        loop = self._home.loop
        if self._steps is None:
            return loop._spawn_at_home(coro, name, context)
        if type(coro) is not CoroutineType or address(coro.cr_code) not in self.spawned_code:
            loop._runtime.prepare_to_spawn(coro)
            if type(coro) is CoroutineType:
                self.spawned_code[address(coro.cr_code)] = coro.cr_code
        if name is None and context is None:
            return self._steps.spawn(coro, self.loop_keyword)
        return self._steps.spawn(coro, {"loop": loop, "name": name, "context": context})


def context_in(values: arguments, count: int, names: keywords) -> Any:
    """The `context` argument, or NOT_SIMPLE if there is any other keyword."""
    given = keyword_count(names)
    if given == 0:
        return None
    if given == 1 and is_keyword(names, 0, b"context"):
        return argument(values, count)
    return NOT_SIMPLE


def new_future(core: Core) -> Any:
    if core._home.debug:
        return call(Future, (), core.loop_keyword)  # It records where it was made.
    future = allocate(Future)
    swap_field(future, FUTURE_LOOP_OFFSET, core)
    return future


def is_simple(home: Home, context: object) -> bool:
    return context is not NOT_SIMPLE and not (home.debug or home.closed)


def call_soon(loop: Any, values: arguments, count: int, names: keywords) -> Any:
    home = cython.cast(Core, loop)._home
    context = context_in(values, count, names)
    if count < 1 or not is_simple(home, context):
        return forward(loop._call_soon_slowly, values, count, names)
    if not home.lock.held():
        unlocked: Handle = Handle.__new__(Handle)
        unlocked.access = home
        fill_call(unlocked.call, values, 0, count, context, VARIABLES_OFFSET)
        return cython.cast(Core, loop).send(unlocked)
    handle = home.blank_handle()
    fill_call(handle.call, values, 0, count, context, VARIABLES_OFFSET)
    home.schedule(handle)
    return handle


def call_soon_threadsafe(loop: Any, values: arguments, count: int, names: keywords) -> Any:
    home = cython.cast(Core, loop)._home
    context = context_in(values, count, names)
    if count < 1 or not is_simple(home, context):
        return forward(loop._call_soon_threadsafe_slowly, values, count, names)
    handle: Handle = ThreadSafeHandle.__new__(ThreadSafeHandle)
    handle.access = home
    fill_call(handle.call, values, 0, count, context, VARIABLES_OFFSET)
    home.post(handle)
    return handle


def set_timer(home: Home, origin: float, values: arguments, count: int, context: object) -> Any:
    """Return None if this is not the common case."""
    if count < 2 or not is_simple(home, context) or not home.lock.held():
        return None
    seconds = argument(values, 0)
    if type(seconds) is not float and type(seconds) is not int:
        return None
    timer: TimerHandle = TimerHandle.__new__(TimerHandle)
    timer.access = home
    timer._when = origin + cython.cast(cython.double, seconds)
    fill_call(timer.call, values, 1, count, context, VARIABLES_OFFSET)
    home.schedule_timer(timer)
    return timer


def call_at(loop: Any, values: arguments, count: int, names: keywords) -> Any:
    home = cython.cast(Core, loop)._home
    timer = set_timer(home, 0, values, count, context_in(values, count, names))
    return forward(loop._call_at_slowly, values, count, names) if timer is None else timer


def call_later(loop: Any, values: arguments, count: int, names: keywords) -> Any:
    home = cython.cast(Core, loop)._home
    timer = set_timer(home, home.now(), values, count, context_in(values, count, names))
    return forward(loop._call_later_slowly, values, count, names) if timer is None else timer


def time(loop: Any, values: arguments, count: int, names: keywords) -> Any:
    home = cython.cast(Core, loop)._home
    # A replacement for this very method may be the clock, and may call it.
    return monotonic_ns() / 1e9 if home.clock is None or loop._time_is_replaced else home.now()


def get_debug(loop: Any, values: arguments, count: int, names: keywords) -> Any:
    return cython.cast(Core, loop)._home.debug


def create_future(loop: Any, values: arguments, count: int, names: keywords) -> Any:
    return new_future(cython.cast(Core, loop))


def create_task(loop: Any, values: arguments, count: int, names: keywords) -> Any:
    core = cython.cast(Core, loop)
    home = core._home
    if core._turns is not None and core._turns.lookout is not None:
        core._turns.lookout.countdown = 0
    if count != 1 or not core._plain_tasks or not is_simple(home, None):
        return forward(loop._create_task_slowly, values, count, names)
    for index in range(keyword_count(names)):
        # Passing None means the default, for these two alone on every version.
        is_known = is_keyword(names, index, b"name") or is_keyword(names, index, b"context")
        if not is_known or argument(values, 1 + index) is not None:
            return forward(loop._create_task_slowly, values, count, names)
    home.join()
    return call(Task, (argument(values, 0),), core.loop_keyword)


def run_in_executor(loop: Any, values: arguments, count: int, names: keywords) -> Any:
    core = cython.cast(Core, loop)
    if (
        count < 2
        or keyword_count(names)
        or not is_simple(core._home, None)
        or argument(values, 0) is not None
        or loop._default_executor is not None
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
