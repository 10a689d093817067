"""Scheduled callbacks. They pass for asyncio's handles, which C types cannot inherit from."""

from __future__ import annotations

import asyncio
import threading
import time

import cython

from wsloop._cpython import compat
from wsloop._cpython.compat import VARIABLES_OFFSET

if not cython.compiled:
    from typing import Any

    from wsloop._core.access import FOREIGN, Access
    from wsloop._core.wheel import Entry
    from wsloop._cpython.calls import call_fields, new_context, run_in_context
    from wsloop._cpython.guards import still_open
    from wsloop._cpython.objects import copy_context, list_push, list_size, swap_field
    from wsloop._cpython.patches import GUARDS, RUN_HANDLE, is_open
    from wsloop._native.system import atomic, compare_and_swap, load, peek, publish, thread_id

MAX_SPARES = 8192  # About a megabyte, after a burst of as many callbacks.

PENDING = 0  # Otherwise ThreadSafeHandle.state is one of these two, or the running thread's id.
FINISHED = 1
CANCELLED = 2

# Flags. A handle in a strand runs without the loop lock, so other threads leave its fields alone.
IN_STRAND = 1
GUARDS_ITSELF = 2  # Its callback is wsloop's own, and takes the locks that it needs.


def run_adopted(stock: Any) -> None:
    """The callback of a handle that stands in the queue for one of asyncio's own."""
    if stock._loop._adopted_timers.pop(id(stock), None) is not None:
        stock._scheduled = False
    if not stock._cancelled:
        stock._run()


class Handle(Entry):
    """Fields are under the loop lock once the handle is queued; any thread may set the flag."""

    if not cython.compiled:
        access: Access
        call: call_fields  # call[0] counts the arguments. calls.h reads the next five through it.
        callback: Any
        first: Any  # With more than two arguments, a tuple of them all.
        second: Any
        # Most handles need a copy of the scheduler's context only while they run. Those hold its
        # variables, and no context until then.
        context: Any
        variables: Any
        _cancelled: bool
        flags: int
        # In debug mode: where it was made, and its repr once cancelled. They share a field, as
        # one more would put timers in the allocator's next size class.
        notes: tuple[Any, str | None] | None
        # For a timer: the connection's strand that set it, if any. In a subclass, an object field
        # would add a layer to making, traversing and freeing every timer.
        strand: Any

    def __init__(self) -> None:
        raise TypeError("handles are made by the loop; use loop.call_soon or loop.call_later")

    def fill(self, callback: object, args: tuple[object, ...], context: object) -> int:
        self.callback = callback
        self.call[0] = len(args)
        if len(args) > 2:
            self.first = args
        elif args:
            self.first = args[0]
            self.second = args[1] if len(args) == 2 else None
        self.context = copy_context() if context is None else context
        return 0

    def empty_into(self, spares: list[Any]) -> int:
        """For one that has had its turn, and that nothing else refers to."""
        self.callback = self.first = self.second = self.context = self.variables = None
        return self.add_to(spares)

    def add_to(self, spares: list[Any]) -> int:
        """For a blank one."""
        if type(self) is Handle and not self._cancelled and self.notes is None:
            self.flags = 0
            if list_size(spares) < MAX_SPARES:
                list_push(spares, self)
        return 0

    def run(self) -> Any:
        """Return None, the exception raised, or False if the context could not be entered."""
        if self.context is None:
            self.context = self.copy_of_context()
        if not (still_open(GUARDS[RUN_HANDLE]) or is_open(RUN_HANDLE)):
            return self.run_twin()
        return run_in_context(
            self.context, self.callback, self.first, self.second, self.call[0], ()
        )

    def run_twin(self) -> Any:
        """A tool has patched asyncio's `Handle._run`, and must see this callback go through it."""
        if self.callback is run_adopted:
            return run_in_context(self.context, self.callback, self.first, None, 1, ())
        if run_in_context(self.context, int, None, None, 0, ()) is False:
            return False
        try:
            self._twin()._run()
        except BaseException as error:
            return error
        return None

    def copy_of_context(self) -> Any:
        context = new_context()
        swap_field(context, VARIABLES_OFFSET, self.variables)
        return context

    @cython.always_allow_keywords(False)  # type: ignore[untyped-decorator]
    def cancel(self) -> None:
        # `LoopLock.held` is written out, as a call to another module is never inlined.
        if self.access is None or self.flags or peek(self.access.lock.holder) == thread_id():
            self.forget()
            return
        access = self.access.claim()
        if access == FOREIGN:
            self._cancelled = True  # It is dropped when its turn comes.
            return
        try:
            self.forget()
        finally:
            self.access.unclaim(access)

    def forget(self) -> int:
        if self.flags:
            self._cancelled = True
            if self.access.withdraw(self):
                self.callback = self.first = self.second = None
        elif self.callback is not None:
            self._cancelled = True
            if self.access.debug:
                self.notes = self._source_traceback, repr(self)
            if self.place:
                self.access.wheel.cancel(self)
            self.callback = self.first = self.second = None
        return 0

    def cancelled(self) -> bool:
        return self._cancelled

    def get_context(self) -> Any:
        if self.context is not None or self.access is None:
            return self.context
        context = self.copy_of_context()
        access = self.access.claim()
        if access != FOREIGN and not self.flags:  # Else it may be starting, and the copy must do.
            if self.context is None:
                self.context = context
            context = self.context
        self.access.unclaim(access)
        return context

    def _run(self) -> None:
        """For whoever takes handles from `loop._ready` and runs them."""
        if self.access is not None and self.access.lock.held():
            self.access.loop._home.run_for_caller(self)
        else:
            self._twin()._run()

    def _twin(self) -> Any:
        """A copy of asyncio's own class, which knows how this version describes itself."""
        twin: Any = object.__new__(self.__class__)
        twin._callback, twin._args, twin._context = self.callback, self._args, self._context
        twin._loop, twin._cancelled = self._loop, self._cancelled
        twin._source_traceback, twin._repr = self._source_traceback, self._repr
        return twin

    def __repr__(self) -> str:
        return repr(self._twin())

    @property  # type: ignore[misc]
    def __class__(self) -> Any:
        return asyncio.Handle

    @property
    def _source_traceback(self) -> Any:
        return None if self.notes is None else self.notes[0]

    @property
    def _repr(self) -> str | None:
        return None if self.notes is None else self.notes[1]

    @property
    def _loop(self) -> Any:
        return None if self.access is None else self.access.loop

    @property
    def _context(self) -> Any:
        return self.get_context()

    @property
    def _callback(self) -> Any:
        return self.callback

    @property
    def _args(self) -> Any:
        if self.callback is None:
            return None
        if self.call[0] > 2:
            return self.first
        return (self.first, self.second)[: self.call[0]]


class TimerHandle(Handle):
    if not cython.compiled:
        _when: float

    def when(self) -> float:
        return self._when

    def _twin(self) -> Any:
        twin = Handle._twin(self)
        twin._when, twin._scheduled = self._when, False
        return twin

    def __hash__(self) -> int:
        return hash(self._when)

    def __eq__(self, other: object) -> bool:
        return bool(isinstance(other, asyncio.TimerHandle) and self._twin() == other)

    def __lt__(self, other: Any) -> Any:
        return self._twin().__lt__(other)

    def __le__(self, other: Any) -> Any:
        return self._twin().__le__(other)

    def __gt__(self, other: Any) -> Any:
        return self._twin().__gt__(other)

    def __ge__(self, other: Any) -> Any:
        return self._twin().__ge__(other)

    @property  # type: ignore[misc]
    def __class__(self) -> Any:
        return asyncio.TimerHandle

    @property
    def _scheduled(self) -> bool:
        return self.place != 0


class ThreadSafeHandle(Handle):
    """Any thread may cancel it. Where asyncio does so, that waits for a running callback."""

    if not cython.compiled:
        # Whoever moves it off PENDING owns the other fields. The publish in `run` releases;
        # partners: the swap in `cancel` and the load in `_wait_for_callback`.
        state: atomic

    def run(self) -> Any:
        if not compare_and_swap(self.state, PENDING, thread_id()):
            return None
        outcome = Handle.run(self)
        publish(self.state, PENDING if outcome is False else FINISHED)
        return outcome

    def cancel(self) -> None:
        if compare_and_swap(self.state, PENDING, CANCELLED):
            self.forget()
        else:
            self._wait_for_callback()
            self._cancelled = True

    def cancelled(self) -> bool:
        self._wait_for_callback()
        return self._cancelled

    def _twin(self) -> Any:
        twin = Handle._twin(self)
        if compat.ThreadSafeHandle is not asyncio.Handle:
            twin._lock = threading.RLock()
        return twin

    def _wait_for_callback(self) -> None:
        if compat.ThreadSafeHandle is not asyncio.Handle:
            while load(self.state) > CANCELLED and load(self.state) != thread_id():
                time.sleep(0.001)  # Too rare to give every handle a lock for.

    @property  # type: ignore[misc]
    def __class__(self) -> Any:
        return compat.ThreadSafeHandle
