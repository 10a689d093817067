"""Runs inside runs, once the program has asked for them by applying nest_asyncio."""

from __future__ import annotations

import asyncio
import contextlib
import threading
from asyncio import base_events
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, cast

from wsloop._cpython import compat
from wsloop._guard.connections import current_holder
from wsloop._scheduler.thread import current_thread

_STOP_OUTER_RUN = vars(base_events)["_run_until_complete_cb"]
# Where tasks written in Python say which is current. Up to 3.13, the C ones do too.
_current_tasks: dict[Any, Any] = vars(asyncio.tasks)["_current_tasks"]
_enter_task = vars(asyncio.tasks)["_enter_task"]
_leave_task = vars(asyncio.tasks)["_leave_task"]


class Nesting:
    """A part of WSLoop."""

    if TYPE_CHECKING:

        def __getattr__(self, name: str) -> Any: ...

    # Keeps nest_asyncio from putting its own turns in place of ours. Libraries apply it just in
    # case, and only a run that really nests need be slow.
    _nest_patched = True

    def _nests(self) -> bool:
        return hasattr(asyncio, "_nest_patched") and asyncio._get_running_loop() is not None

    def run_forever(self) -> None:
        if not self._nests():
            super().run_forever()  # type: ignore[misc]
        elif not self.is_running():
            with _set_aside():
                self.run_forever()
        else:
            self._run_nested(None)
            self._stopping = False

    def run_until_complete(self, future: Any) -> Any:
        if not self._nests():
            return super().run_until_complete(future)  # type: ignore[misc]
        if not self.is_running():
            with _set_aside():
                return self.run_until_complete(future)
        self._check_can_nest()
        task = asyncio.ensure_future(future, loop=cast(Any, self))
        if task is not future:
            task._log_destroy_pending = False
        self._run_nested(task)
        if not task.done():
            raise RuntimeError("Event loop stopped before Future completed.")
        return task.result()

    def _check_can_nest(self) -> None:
        holder = current_holder()
        if holder is not None and holder.strand is not None:
            raise RuntimeError(
                "a nested run cannot start inside a connection, whose tasks would wait for it to "
                "end; await the coroutine, or give it a loop of its own in asyncio.to_thread"
            )
        if current_thread() is not None:
            raise RuntimeError(
                "a nested run needs the thread that started the loop, but this task runs on a "
                "worker; await the coroutine, or mark the caller @wsloop.serial"
            )
        if self._thread_id != threading.get_ident():
            raise RuntimeError("This event loop is already running")

    def _run_nested(self, until: asyncio.Future[Any] | None) -> None:
        self._check_can_nest()
        held_back: list[Any] = []
        try:
            with _set_aside():
                compat.set_running_loop(cast(Any, self))
                while until is None or not until.done():
                    self._take_turn(held_back)
                    if self._stopping:
                        break
        finally:
            self._ready.extendleft(reversed(held_back))

    def _take_nested_turn(self) -> None:
        self._check_can_nest()
        held_back: list[Any] = []
        try:
            self._take_turn(held_back)
        finally:
            self._ready.extendleft(reversed(held_back))

    def _take_turn(self, held_back: list[Any]) -> None:
        self._adopt_timers()
        ready = self._ready
        self._selector.select(None)
        for _ in range(len(ready)):
            if not ready:
                break  # A run nested in this one has done the rest.
            handle = ready.popleft()
            if handle._callback is _STOP_OUTER_RUN or _is_entered(handle._context):
                # A descriptor's handle comes up in every turn, and one place is enough for it.
                if not any(handle is other for other in held_back):
                    held_back.append(handle)
            else:
                handle._run()


def _is_entered(context: Any) -> bool:
    """By a callback further down the stack, which must end first."""
    try:
        context.run(int)
    except RuntimeError:
        return True
    return False


@contextlib.contextmanager
def _set_aside() -> Iterator[None]:
    """Hide the running loop and its current task, as asyncio would refuse to start others."""
    outer = asyncio._get_running_loop()
    python_task = _current_tasks.pop(outer, None)
    task = compat.current_task(outer)
    if task is not None:
        _leave_task(outer, task)
    compat.set_running_loop(None)
    try:
        yield
    finally:
        compat.set_running_loop(outer)
        if task is not None:
            _enter_task(outer, task)
        if python_task is not None:
            _current_tasks[outer] = python_task
