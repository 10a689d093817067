"""asyncio's private names, and all that differs between its versions.

wsloop runs stock Tasks, Futures and Contexts. The few C fields of theirs that it uses have no
setter, so their places are found by experiment on import and checked through public calls.
"""

from __future__ import annotations

import asyncio
import contextvars
import gc
import sys
import threading
from asyncio import base_events, constants, events, format_helpers, futures, transports

import cython

from wsloop._cpython import layout

if not cython.compiled:
    from collections.abc import Callable
    from typing import Any

    from wsloop._cpython.objects import (
        address,
        borrow_raw,
        builtin_identity,
        builtin_self,
        field,
        int_at,
        is_builtin,
        set_int_at,
        swap_field,
        word_at,
    )

_events: Any = events
_base_events: Any = base_events
_futures: Any = futures
_tasks: Any = asyncio.tasks
_helpers: Any = format_helpers

if sys.platform == "win32":
    StockLoop: Any = asyncio.ProactorEventLoop
else:
    StockLoop: Any = asyncio.SelectorEventLoop
FlowControlMixin: Any = transports._FlowControlMixin
SENDFILE_NATIVELY = constants._SendfileMode.TRY_NATIVE
ThreadSafeHandle: Any = getattr(events, "_ThreadSafeHandle", events.Handle)
convert_future_exception = _futures._convert_future_exc
extract_stack = _helpers.extract_stack
set_nodelay = _base_events._set_nodelay
set_result_unless_cancelled = _futures._set_result_unless_cancelled
set_running_loop = events._set_running_loop
# The moment at which concurrent.futures waits for its threads: before any atexit function.
before_threads_are_joined = vars(threading)["_register_atexit"]

Task: Any = _tasks._CTask
Future: Any = _futures._CFuture
CURRENT_TASK_IS_PER_THREAD = sys.version_info >= (3, 14)
CURRENT_TASK_IS_PER_LOOP = not CURRENT_TASK_IS_PER_THREAD
current_task = asyncio.current_task
enter_task = _tasks._enter_task
leave_task = _tasks._leave_task
POINTER = 8
WAKEUP_IDENTITY = 0  # Any thread may fill this in: all find the same value.


def current_frames() -> dict[int, Any]:
    """Each thread's top frame. On 3.11, a collection in there can deadlock (gh-106883)."""
    if sys.version_info >= (3, 12) or not gc.isenabled():
        return sys._current_frames()
    gc.disable()  # Compiled code keeps the GIL throughout, so no other thread sees this.
    try:
        return sys._current_frames()
    finally:
        gc.enable()


def default_policy_class() -> Any:
    """None on a Python that has no policy API."""
    private = getattr(sys.modules[StockLoop.__module__], "_DefaultEventLoopPolicy", None)
    return private or vars(asyncio).get("DefaultEventLoopPolicy")


def set_policy(policy: object) -> None:
    """Without the deprecation warning, which would point at wsloop's own code."""
    (getattr(events, "_set_event_loop_policy", None) or _events.set_event_loop_policy)(policy)


def format_callback(callback: object, args: object, debug: bool) -> str:
    options = {"debug": debug} if sys.version_info >= (3, 13) else {}
    return str(_helpers._format_callback_source(callback, args, **options))


def report_slow_callback(handle: object, seconds: float) -> None:
    """Through `base_events.logger`, looked up now: that is the name that tests replace."""
    described = _base_events._format_handle(handle)
    _base_events.logger.warning("Executing %s took %.3f seconds", described, seconds)


def tell_server(method: Callable[..., None], transport: object) -> None:
    """Call a Server's _attach or _detach, which take the transport only from 3.13 on."""
    if sys.version_info >= (3, 13):
        method(transport)
    else:
        method()


def stepped_task(callback: object) -> Any:
    """The C Task that this callback would run a step of, or None."""
    global WAKEUP_IDENTITY
    if type(callback) is STEP_WRAPPER:
        return field(callback, STEP_TASK_OFFSET)
    if not is_builtin(callback):
        return None
    if builtin_identity(callback) == WAKEUP_IDENTITY:
        return builtin_self(callback)
    if WAKEUP_IDENTITY == 0 and getattr(callback, "__name__") == "task_wakeup":  # noqa: B009
        task = builtin_self(callback)
        if isinstance(task, Task):
            WAKEUP_IDENTITY = builtin_identity(callback)
            return task
    return None


def task_coroutine(task: Any) -> Any:
    return field(task, CORO_OFFSET)


def swap_coroutine(task: Any, coroutine: object) -> Any:
    return swap_field(task, CORO_OFFSET, coroutine)


def is_done(task: Any) -> bool:
    return int_at(task, STATE_OFFSET) != 0


def must_cancel(task: Any) -> bool:
    return int_at(task, CANCEL_OFFSET) & CANCEL_MASK != 0


def rescind_cancellation(task: Any) -> None:
    set_int_at(task, CANCEL_OFFSET, int_at(task, CANCEL_OFFSET) & ~CANCEL_MASK)


def mark_elsewhere(task: Any, loop_address: int, finished_future: object) -> int:
    """Make a running task look like one that has been woken but has not run yet.

    asyncio and anyio both know that state. They know none in which another task is running.
    """
    if CURRENT_TASK_IS_PER_LOOP:
        leave_task(borrow_raw(loop_address), task)
    swap_field(task, CORO_OFFSET - POINTER, finished_future)
    return 0


def mark_running(task: Any, loop_address: int) -> int:
    swap_field(task, CORO_OFFSET - POINTER, None)
    if CURRENT_TASK_IS_PER_LOOP:
        enter_task(borrow_raw(loop_address), task)
    return 0


class ProbeLoop:
    step: Any

    def get_debug(self) -> bool:
        return False

    def call_soon(self, step: object, context: object) -> None:
        self.step = step


def _find(holder: object, start: int, value: object) -> int:
    for offset in range(start, type(holder).__basicsize__, POINTER):
        if word_at(holder, offset) == address(value):
            return offset
    raise _unknown_layout()


def _unknown_layout() -> ImportError:
    return ImportError(
        f"wsloop does not know the asyncio of Python {sys.version.split()[0]}. "
        "Upgrade wsloop, or use a Python that it supports"
    )


def _probe_future() -> int:
    """Return where a Future keeps its loop, which is all that tells a new one from a blank."""
    loop = ProbeLoop()
    built, blank = Future(loop=loop), Future.__new__(Future)
    place = _find(built, 0, loop)
    swap_field(blank, place, loop)
    for offset in range(object.__basicsize__, Future.__basicsize__, POINTER):
        if word_at(built, offset) != word_at(blank, offset):
            raise _unknown_layout()
    return place


def _probe_state() -> int:
    """Return where a Future keeps its state: 0 while pending, 1 if cancelled and 2 if finished."""
    samples = [Future(loop=ProbeLoop()) for _ in range(3)]
    samples[1].cancel()
    samples[2].set_result(None)
    for offset in range(object.__basicsize__, Future.__basicsize__, 4):
        if [int_at(future, offset) for future in samples] == [0, 1, 2]:
            return offset
    raise _unknown_layout()


def _probe_context() -> int:
    """Return where a Context keeps its variables: an immutable map, which copies share."""
    variable: contextvars.ContextVar[bool] = contextvars.ContextVar("wsloop-probe")
    original, blank = contextvars.Context(), contextvars.Context()
    original.run(variable.set, True)
    copy = original.copy()
    for offset in range(object.__basicsize__, type(copy).__basicsize__ - POINTER, POINTER):
        if word_at(original, offset) == word_at(copy, offset) != word_at(blank, offset):
            swap_field(blank, offset, field(original, offset))
            if blank.get(variable):
                return offset
    raise _unknown_layout()


def _probe_task() -> None:
    global STEP_WRAPPER, STEP_TASK_OFFSET, CORO_OFFSET, CANCEL_OFFSET, CANCEL_MASK
    loop: Any = ProbeLoop()
    coroutine = asyncio.sleep(0)
    task: Any = Task(coroutine, loop=loop, name="wsloop-probe")
    task._log_destroy_pending = False
    coroutine.close()
    own_fields = Future.__basicsize__
    STEP_WRAPPER = type(loop.step)
    STEP_TASK_OFFSET = _find(loop.step, 0, task)
    CORO_OFFSET = _find(task, own_fields, coroutine)
    del loop.step

    # The first cancel() sets the flag and the count; the second changes only the count.
    # The flag may share a word with the last of the Future's fields.
    offsets = range(own_fields - POINTER, Task.__basicsize__, 4)
    states = []
    for _ in range(3):
        states.append([int_at(task, offset) for offset in offsets])
        task.cancel()
    for offset, before, once, twice in zip(offsets, *states, strict=True):
        if before != once == twice:
            CANCEL_OFFSET, CANCEL_MASK = offset, before ^ once
    rescind_cancellation(task)
    if task._must_cancel or word_at(task, CORO_OFFSET - POINTER):
        raise _unknown_layout()
    swap_field(task, CORO_OFFSET - POINTER, loop)
    waiter = task._fut_waiter
    swap_field(task, CORO_OFFSET - POINTER, None)
    if waiter is not loop:
        raise _unknown_layout()


STEP_WRAPPER: Any = None
STEP_TASK_OFFSET = CORO_OFFSET = CANCEL_OFFSET = CANCEL_MASK = 0
layout.check()
_probe_task()
FUTURE_LOOP_OFFSET = _probe_future()
STATE_OFFSET = _probe_state()
VARIABLES_OFFSET = _probe_context()
