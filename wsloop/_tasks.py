"""The ways for a task to say where it runs."""

from __future__ import annotations

import asyncio
import contextvars
import functools
import inspect
import sys
import types
from collections.abc import Callable, Coroutine, Generator
from typing import Any, ParamSpec, TypeVar

from wsloop._cpython.compat import Task
from wsloop._guard.thread import seem_to_await, stepping_thread
from wsloop._guard.waiter import StandInWaiter, Suspension
from wsloop._loop.loop import WSLoop
from wsloop._modes.runtime import Runtime
from wsloop._modes.steps import AT_HOME, ON_WORKERS, StepThread
from wsloop._modes.tagged import ASGIREF, Tagged

P = ParamSpec("P")
T = TypeVar("T")


def spawn(
    coro: Coroutine[Any, Any, T],
    *,
    name: str | None = None,
    context: contextvars.Context | None = None,
) -> asyncio.Task[T]:
    """Run a coroutine as a task that any worker may steal.

    It may share asyncio's objects and async libraries freely. Its other mutable objects are
    yours to protect, as with threads.
    """
    loop = asyncio._get_running_loop()
    if isinstance(loop, WSLoop):
        return loop.spawn(coro, name=name, context=context)
    raise RuntimeError(
        "wsloop.spawn needs a running wsloop loop; start the program with wsloop.run(main()), "
        "or from another thread call loop.spawn(coro)"
    )


def spawn_blocking(function: Callable[..., T], /, *args: Any) -> asyncio.Future[T]:
    """Start a call on the blocking pool, in a copy of the present context."""
    if not callable(function) or inspect.iscoroutinefunction(function):
        raise TypeError(
            f"spawn_blocking needs a plain function and its arguments, got {function!r}; "
            "for a coroutine, use spawn"
        )
    loop = asyncio.get_running_loop()
    return loop.run_in_executor(None, contextvars.copy_context().run, function, *args)


def block_in_place(function: Callable[..., T], /, *args: Any) -> T:
    """Call a blocking function on this thread, after moving its worker's queue to another."""
    thread = stepping_thread()
    loop = asyncio._get_running_loop()
    # A checked loop has no workers.
    if thread is None and (loop is None or (isinstance(loop, WSLoop) and loop._options.check)):
        return function(*args)
    if thread is None or not thread.unlock_to_block():
        raise RuntimeError(
            "block_in_place would stall the whole loop here: it works only in parallel code, "
            "such as a task from wsloop.spawn. Use `await wsloop.spawn_blocking(...)` instead"
        )
    # Making a thread can take the loop lock, and a worker moves only from a thread without it.
    # The new thread is then a spare for the next try, unless another worker gets it first.
    for _ in range(len(thread.loop._runtime.workers) + 1):
        thread.loop._runtime.pool.relieve(thread)
        if not thread.locked:
            break
        thread.unlock_to_block()
    return function(*args)


@types.coroutine
def _next_step() -> Generator[None, None, None]:
    yield


async def yield_now() -> None:
    """Let other tasks run. On a worker, this task waits until that worker's queue is served."""
    thread = stepping_thread()
    if isinstance(thread, StepThread) and thread.strand is not None:
        thread.strand.deferred = True
    await _next_step()


def parallel(function: Callable[P, Coroutine[Any, Any, T]]) -> Callable[P, Coroutine[Any, Any, T]]:
    """When awaited, the function's body moves to the workers; its task comes back after."""
    body = _body_of(function, "parallel")
    code, module = getattr(body, "__code__", None), body.__module__

    @functools.wraps(function)
    async def on_workers(*args: P.args, **kwargs: P.kwargs) -> T:
        runtime, task = _runtime_and_task()
        if runtime is None or task in runtime.serial_tasks:
            return await function(*args, **kwargs)
        runtime.allow_stealing(code, module)
        thread = stepping_thread()
        if thread.task is task if thread else runtime.steps.has_new_tool_at_home():
            return await function(*args, **kwargs)
        async with _Visit(runtime, task, ON_WORKERS):
            return await function(*args, **kwargs)

    return on_workers


def serial(function: Callable[P, Coroutine[Any, Any, T]]) -> Callable[P, Coroutine[Any, Any, T]]:
    """The function, and all that it awaits, runs on the calling thread by asyncio's rules."""
    _body_of(function, "serial")

    @functools.wraps(function)
    async def at_home(*args: P.args, **kwargs: P.kwargs) -> T:
        runtime, task = _runtime_and_task()
        if runtime is None or task in runtime.serial_tasks:
            return await function(*args, **kwargs)
        async with _Visit(runtime, task, AT_HOME):
            return await function(*args, **kwargs)

    return at_home


@types.coroutine
def _move(task: Any, is_patient: bool) -> Generator[None, None, None]:
    """Under asyncio this would be no suspension, so a cancellation waits for the next real one."""
    if not isinstance(task, Task):
        yield
        return
    loop = task.get_loop()
    waiter = StandInWaiter(loop, Suspension(task))
    waiter.is_patient = is_patient
    seem_to_await(task, waiter)
    tagged = Tagged() if ASGIREF in sys.modules else None
    try:
        yield
    finally:
        if tagged is not None:
            tagged.arrive()
        if waiter.requests:
            waiter.resume(task, stepping_thread())


class _Visit:
    """Move a task to the workers or home for a while."""

    def __init__(self, runtime: Runtime, task: object, place: int) -> None:
        self._runtime = runtime
        self._task = task
        self._place = place
        self._travels = place == ON_WORKERS or stepping_thread() is not None

    async def __aenter__(self) -> None:
        self._origin = self._runtime.steps.move(self._task, self._place)
        if self._place == AT_HOME:
            self._runtime.serial_began(self._task)
        if self._travels:
            try:
                await _move(self._task, is_patient=False)
            except BaseException as error:
                await self.__aexit__(type(error))
                raise

    async def __aexit__(self, error_type: type[BaseException] | None, *details: object) -> None:
        self._runtime.serial_tasks.discard(self._task)
        self._runtime.steps.move(self._task, self._origin)
        if self._travels and error_type is not GeneratorExit:
            await _move(self._task, is_patient=True)


def _runtime_and_task() -> tuple[Runtime | None, object]:
    loop = asyncio._get_running_loop()
    if isinstance(loop, WSLoop) and (task := asyncio.current_task()):
        return loop._runtime, task
    return None, None


def _body_of(function: Any, decorator: str) -> Any:
    if not inspect.iscoroutinefunction(function):
        raise TypeError(
            f"@wsloop.{decorator} needs an `async def` function that does not yield, got "
            f"{function!r}; put the work in one, and await that"
        )
    return inspect.unwrap(function)
