"""asyncio's private `_ready`, `_scheduled` and `_selector`, over wsloop's queues and poller.

With these, asyncio's own `call_soon`, `call_at` and `_run_once` work on a WSLoop. They are what a
tool's patch calls in the end.
"""

from __future__ import annotations

import contextvars
import heapq
import math
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, Any

from wsloop._core.handles import Handle, run_adopted
from wsloop._cpython import patches
from wsloop._cpython.compat import StockLoop, stepped_task
from wsloop._loop.turns import TurnsWanted

MAX_SLEEP_MS = 86_400_000


class Ready:
    """The home queue as a deque. Any thread may add to it, as with `call_soon_threadsafe`."""

    def __init__(self, home: Any) -> None:
        self._home = home

    def __len__(self) -> int:
        return int(self._home.ready.size)

    def __iter__(self) -> Iterator[Any]:
        yield from self._home.ready_handles()

    def __getitem__(self, index: int) -> Any:
        return list(self)[index]

    def append(self, handle: Any) -> None:
        self._home.post(self._ours(handle))

    def extend(self, handles: Iterable[Any]) -> None:
        for handle in handles:
            self.append(handle)

    def appendleft(self, handle: Any) -> None:
        self._home.call_from_outside(self._home.ready.push_front, (self._ours(handle),))

    def extendleft(self, handles: Iterable[Any]) -> None:
        for handle in handles:
            self.appendleft(handle)

    def popleft(self) -> Any:
        handle = self._home.take_next()
        if handle is None:
            raise IndexError("pop from an empty deque")
        return handle

    def clear(self) -> None:
        while self._home.take_next() is not None:
            pass

    def _ours(self, handle: Any) -> Any:
        if issubclass(type(handle), Handle):
            return handle
        home = self._home
        if home.loop._steps is not None and stepped_task(handle._callback) is not None:
            # It may be a stealable task's, and nothing cancels a step's handle.
            return home.new_handle(handle._callback, handle._args, handle._context)
        return home.new_handle(run_adopted, (handle,), contextvars.Context())


class Selector:
    """Its `select` queues the handles of ready descriptors itself, and so returns no events."""

    def __init__(self, loop: Any) -> None:
        self._loop = loop
        self.get_key = loop._driver.get_key
        self.get_map = loop._driver.get_map
        self.close = loop._driver.close

    def __setattr__(self, name: str, value: object) -> None:
        super().__setattr__(name, value)
        if name == "select":  # As virtual clocks do.
            self._loop._hand_turns_over()

    def select(self, timeout: float | None = None) -> list[Any]:
        home, turns = self._loop._home, self._loop._turns
        limit_ms = -1 if timeout is None else math.ceil(min(max(timeout, 0) * 1000, MAX_SLEEP_MS))
        # A tool's own `_run_once`, put in place of ours, has not started a run.
        starts_run = not home.join()
        if starts_run and not home.lock.unshelve():
            raise RuntimeError("This event loop is already running")
        before, turns.taken_by_caller = turns.taken_by_caller, True
        try:
            turns.collect(limit_ms)
        finally:
            turns.taken_by_caller = before
            if starts_run:
                home.lock.shelve()
        return []


class Internals:
    """A part of WSLoop."""

    if TYPE_CHECKING:

        def __getattr__(self, name: str) -> Any: ...

    _adopted_timers: dict[int, Any]  # By the id of asyncio's handle: ours, which holds that one.

    def _lends_timers(self) -> bool:
        """Whether timers wait in `_scheduled`, from which asyncio's turns take their timeout."""
        select = getattr(self._selector, "select", None)
        return getattr(select, "__func__", None) is not Selector.select

    def _turns_are_watched(self, own_run_once: object) -> bool:
        return (
            self._thread_id is None  # Not through run_forever: a GUI's main loop pumps this one.
            or getattr(self._run_once, "__func__", None) is not own_run_once
            or self._lends_timers()
            or not patches.turns_are_unpatched()
        )

    def _hand_turns_over(self) -> None:
        self._follow_timer_method()
        if self._lends_timers():
            self._home.call_from_outside(self._end_compiled_turns, ())

    def _end_compiled_turns(self) -> None:
        if self._run_began is not None and not self._turns.taken_by_caller:
            self._turns.fatal = self._turns.fatal or TurnsWanted()

    def _take_turn_as_asyncio(self) -> None:
        self._follow_timer_method()
        self._turns.taken_by_caller = True
        try:
            StockLoop._run_once(self)
        except IndexError:
            if self._ready:
                raise  # Else a nested run has taken the rest of this turn's handles.
        finally:
            self._turns.taken_by_caller = False

    def _call_at_as_asyncio(self, *args: Any, **options: Any) -> Any:
        timer = StockLoop.call_at(self, *args, **options)
        if not self._lends_timers():
            self._adopt_timers()
        return timer

    def _take_timers_back(self) -> None:
        if not self._plain_timers:
            self._follow_timer_method()
        if self._scheduled:
            self._adopt_timers()

    def _adopt_timers(self) -> None:
        while True:
            try:
                stock = heapq.heappop(self._scheduled)
            except IndexError:
                return
            if not stock._cancelled:
                ours = self._home.new_timer(
                    stock._when, run_adopted, (stock,), contextvars.Context()
                )
                self._adopted_timers[id(stock)] = ours
                self._home.post(ours)

    def _timer_handle_cancelled(self, stock: Any) -> None:
        ours = self._adopted_timers.pop(id(stock), None)
        if ours is None:
            StockLoop._timer_handle_cancelled(self, stock)
        else:
            stock._scheduled = False
            ours.cancel()
