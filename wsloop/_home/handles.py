"""Scheduled callbacks. They pass for asyncio's handles, which C types cannot inherit from."""

from __future__ import annotations

import asyncio
import time

import cython

from wsloop import _compat
from wsloop._compat import VARIABLES_OFFSET

if not cython.compiled:
    from typing import Any

    from wsloop._home.access import FOREIGN, Access
    from wsloop._native.calls import call_fields, new_context, run_in_context
    from wsloop._native.objects import copy_context, swap_field
    from wsloop._native.system import atomic, compare_and_swap, load, publish, thread_id
    from wsloop.time._wheel import Entry

PENDING = 0  # Otherwise ThreadSafeHandle.state is one of these two, or the running thread's id.
FINISHED = 1
CANCELLED = 2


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
        _source_traceback: Any
        _repr: str | None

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

    def run(self) -> Any:
        """Return None, the exception raised, or False if the context could not be entered."""
        if self.context is None:
            self.context = self.copy_of_context()
        return run_in_context(
            self.context, self.callback, self.first, self.second, self.call[0], ()
        )

    def copy_of_context(self) -> Any:
        context = new_context()
        swap_field(context, VARIABLES_OFFSET, self.variables)
        return context

    def cancel(self) -> None:
        if self.access is None or self.access.lock.held():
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
        if self.callback is not None:
            self._cancelled = True
            if self.access.debug:
                self._repr = repr(self)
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
        if access != FOREIGN:  # Else it may be starting to run, and the copy must do.
            if self.context is None:
                self.context = context
            context = self.context
            self.access.unclaim(access)
        return context

    def _run(self) -> None:
        twin = self._twin()
        twin._run()

    def _twin(self) -> Any:
        """A copy of asyncio's own class, which knows how this version describes itself."""
        twin: Any = object.__new__(self.__class__)
        for name in asyncio.Handle.__slots__:
            if name != "__weakref__":
                setattr(twin, name, getattr(self, name))
        return twin

    def __repr__(self) -> str:
        return repr(self._twin())

    @property  # type: ignore[misc]
    def __class__(self) -> Any:
        return asyncio.Handle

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
        twin._when = self._when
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

    def _wait_for_callback(self) -> None:
        if _compat.ThreadSafeHandle is not asyncio.Handle:
            while load(self.state) > CANCELLED and load(self.state) != thread_id():
                time.sleep(0.001)  # Too rare to give every handle a lock for.

    @property  # type: ignore[misc]
    def __class__(self) -> Any:
        return _compat.ThreadSafeHandle
