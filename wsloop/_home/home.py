"""The home queue: making handles, queueing them in asyncio's order, and running one."""

from __future__ import annotations

import contextvars
import sys

import cython

from wsloop import _compat

if not cython.compiled:
    from typing import Any

    from wsloop._home.access import FOREIGN, Access
    from wsloop._home.handles import Handle, TimerHandle
    from wsloop._home.inbox import Inbox
    from wsloop._native.calls import hide_from_collector, show_to_collector
    from wsloop._native.objects import list_get, list_pop, list_push, list_size
    from wsloop._native.system import monotonic_ns, peek
    from wsloop._scheduler.fifo import Fifo

MAX_SPARE_HANDLES = 1024
BUDGET = 128  # Ready operations that one step may do before it must yield.


class Router:
    """Sends the steps of stealable tasks somewhere other than the home queue."""

    def divert(self, handle: Handle) -> bool:
        """Any thread. Return False if the handle belongs at home."""
        raise NotImplementedError

    def postpone(self, handle: Handle) -> bool:
        """Keep a handle whose context may be in use by a step on another thread."""
        raise NotImplementedError


class Home(Access):
    """Fields are under the loop lock, except as noted."""

    if not cython.compiled:
        ready: Fifo
        remaining: int  # How many of the ready handles belong to the present turn.
        inbox: Inbox  # Locks for itself.
        drained: list[Any] | None
        spare_handles: list[Handle]
        router: Router | None  # Set once, before any task is stealable; any thread reads it.
        clock: Any  # None, or a callable to use in place of time.monotonic. Never freed.
        ledger: Any  # None, or what records who holds the lock.
        wakes_at: float  # While the loop sleeps: when it will wake by itself.
        budget: int
        spare_wait: Any  # The last of wsloop.sync's to finish, for the next to reuse.
        closed: bool  # Any thread reads it.

    def __init__(self, loop: object) -> None:
        super().__init__(loop)
        self.ready = Fifo()
        self.inbox = Inbox()
        self.drained = []
        self.spare_handles = []

    def now(self) -> float:
        if self.clock is None:
            return monotonic_ns() / 1e9
        now: float = self.clock()
        return now

    def blank_handle(self) -> Handle:
        spares = self.spare_handles
        if list_size(spares):
            handle: Handle = cython.cast(Handle, list_pop(spares))
        else:
            handle = Handle.__new__(Handle)
            handle.access = self
        return handle

    def new_handle(self, callback: object, args: tuple[object, ...], context: object) -> Handle:
        """Any thread."""
        return self.prepare(Handle.__new__(Handle), callback, args, context)

    def prepare(
        self, handle: Handle, callback: object, args: tuple[object, ...], context: object
    ) -> Handle:
        handle.access = self
        handle.fill(callback, args, context)
        if self.debug:
            handle._source_traceback = _compat.extract_stack(sys._getframe())
        return handle

    def recycle(self, handle: Handle) -> int:
        """For a handle that has had its turn, and that nothing else refers to."""
        handle.callback = handle.first = handle.second = handle.context = handle.variables = None
        return self.keep(handle)

    def keep(self, blank: Handle) -> int:
        if type(blank) is Handle and not blank._cancelled and blank._source_traceback is None:
            spares = self.spare_handles
            if list_size(spares) < MAX_SPARE_HANDLES:
                list_push(spares, blank)
        return 0

    def schedule(self, handle: Handle) -> int:
        if peek(self.inbox.pending):
            self.drain_inbox()  # Those calls came first.
        # asyncio counts on a future's earlier callbacks running before its waiter resumes. So a
        # step goes straight to the workers only if nothing is ahead of it; else at its turn.
        if self.router is not None and not self.ready.size and self.router.divert(handle):
            return 0
        self.ready.push(handle)
        if peek(self.inbox.sleeping):
            self.inbox.wake()
        return 0

    def schedule_timer(self, timer: TimerHandle) -> int:
        if not timer._cancelled:
            self.wheel.insert(timer, timer._when)
            if peek(self.inbox.sleeping) and not timer._when >= self.wakes_at:
                self.inbox.wake()
        return 0

    def post(self, handle: Handle) -> int:
        """Any thread; never waits for the loop lock."""
        if self.lock.held():
            return self.admit(handle)
        if self.router is None or not self.router.divert(handle):
            # A running loop is not garbage, so scanning a long inbox would be time wasted.
            if not peek(self.lock.stopped):
                hide_from_collector(handle)
            self.inbox.put(handle)
        return 0

    def admit(self, handle: Handle) -> int:
        if type(handle) is TimerHandle:
            return self.schedule_timer(handle)
        return self.schedule(handle)

    def drain_inbox(self) -> int:
        empty = self.drained
        if empty is None:
            return 0  # A finalizer has re-entered.
        self.drained = None
        handles = self.inbox.swap(empty)
        try:
            for index in range(list_size(handles)):
                handle = list_get(handles, index)
                show_to_collector(handle)
                if type(handle) is TimerHandle:
                    self.schedule_timer(handle)
                else:
                    self.ready.push(handle)
        finally:
            while list_size(handles):
                list_pop(handles)
            self.drained = handles
        if peek(self.inbox.sleeping):
            self.inbox.wake()
        return 0

    def call_from_outside(self, function: Any, args: tuple[object, ...]) -> Any:
        """Call a function that needs the loop lock. From a foreign thread, queue the call.

        asyncio lets such calls through outside debug mode, and finalizers depend on that.
        """
        access = self.claim()
        if access == FOREIGN:
            if self.debug:
                self.loop._check_thread()
            self.post(self.new_handle(function, args, None))
            return None
        try:
            return function(*args)
        finally:
            self.unclaim(access)

    def run(self, handle: Handle) -> int:
        """For a handle whose turn in the home queue has come."""
        if self.router is not None and self.router.divert(handle):
            return 0
        return self.execute(handle)

    def execute(self, handle: Handle) -> int:
        """Raises only SystemExit and KeyboardInterrupt."""
        if handle._cancelled:
            return 0
        self.budget = BUDGET
        if self.debug or self.ledger is not None:
            return self.run_observed(handle)
        outcome = handle.run()
        if outcome is not None:
            self.handle_failure(handle, outcome)
        return 0

    def run_observed(self, handle: Handle) -> int:
        loop = self.loop
        if self.ledger is not None:
            self.ledger.charge_callback(handle.callback)
        began = self.now()
        loop._current_handle = handle if self.debug else None
        try:
            outcome = handle.run()
            if outcome is not None:
                self.handle_failure(handle, outcome)
        finally:
            loop._current_handle = None
            if self.ledger is not None:
                self.ledger.pause()
        # A step that let go of the lock was slow for nobody else.
        if peek(self.lock.acquired_ns) / 1e9 > began and self.router is not None:
            return 0
        took = self.now() - began
        if self.debug and took >= loop.slow_callback_duration:
            _compat.report_slow_callback(handle, took)
        return 0

    def handle_failure(self, handle: Handle, outcome: Any) -> int:
        if outcome is False:
            in_use = type(handle.context) is contextvars.Context
            if not (in_use and self.router is not None and self.router.postpone(handle)):
                handle._run()  # asyncio's way: it runs or reports whatever was given as a context.
            return 0
        if isinstance(outcome, (SystemExit, KeyboardInterrupt)):
            raise outcome
        source = _compat.format_callback(handle.callback, handle._args, self.debug)
        report = {"message": f"Exception in callback {source}", "exception": outcome}
        report["handle"] = handle
        if handle._source_traceback:
            report["source_traceback"] = handle._source_traceback
        self.loop.call_exception_handler(report)
        return 0

    def clear(self) -> None:
        for handle in self.inbox.swap([]):
            show_to_collector(handle)
        self.wheel.clear()
        self.remaining = 0
        while self.ready.pop() is not None:
            pass
        self.spare_handles = []
