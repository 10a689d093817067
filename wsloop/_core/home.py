"""The home queue: making handles, queueing them in asyncio's order, and running one."""

from __future__ import annotations

import contextvars
import sys

import cython

from wsloop._cpython import compat
from wsloop._cpython.compat import VARIABLES_OFFSET

if not cython.compiled:
    from typing import Any

    from wsloop._core.access import FOREIGN, Access
    from wsloop._core.handles import Handle, TimerHandle
    from wsloop._core.inbox import Inbox
    from wsloop._cpython.calls import fill_call, hide_from_collector, show_to_collector
    from wsloop._cpython.guards import same_global, still_open, wholly_open
    from wsloop._cpython.objects import arguments, list_get, list_pop, list_push, list_size
    from wsloop._cpython.patches import CLOCK, GUARDS, is_open
    from wsloop._guard.thread import stepping_thread
    from wsloop._native.system import loop_time_ns, peek
    from wsloop._scheduler.fifo import Fifo

BUDGET = 128  # Ready operations that one step may do before it must yield.


class Router:
    """Sends handles to strands other than the loop's own, which is the home queue."""

    def admit(self, handle: Handle) -> bool:
        """Any thread, for a new handle. Return False to leave it to the home queue or wheel."""
        raise NotImplementedError

    def divert(self, handle: Handle) -> bool:
        """For one whose turn in the home queue has come. Return False to have it run there."""
        raise NotImplementedError

    def postpone(self, handle: Handle) -> bool:
        """Keep a handle whose context may be in use by a step on another thread."""
        raise NotImplementedError

    def prepare_task(self, context: object) -> bool:
        """Before a task is made. Return True if making it needs no lock."""
        return False

    def task_created(self, task: Any) -> int:
        return 0

    def callback_began(self) -> int:
        return 0

    def is_in_callback(self) -> bool:
        return False

    def callback_ended(self) -> int:
        return 0

    def run_events(self, handles: list[Handle]) -> int:
        """For the loop's own sockets, where a worker polls them."""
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
        lock_times: Any  # None, or what records who holds the lock.
        wakes_at: float  # While the loop sleeps: when it will wake by itself.
        budget: int
        spare_wait: Any  # The last of wsloop.sync's to finish, for the next to reuse.
        visited: bool  # A worker is running the queue, and will ring if it leaves anything.
        closed: bool  # Any thread reads it.

    def __init__(self, loop: object) -> None:
        super().__init__(loop)
        self.ready = Fifo()
        self.inbox = Inbox()
        self.drained = []
        self.spare_handles = []

    def now(self) -> float:
        if self.clock is None:
            now_ns = loop_time_ns()  # First, as reading the clock waits for every earlier load.
            if still_open(GUARDS[CLOCK]) and same_global(GUARDS[CLOCK]):
                return now_ns / 1e9
            return self.system_time()
        now: float = self.clock()
        return now

    def has_system_clock(self) -> bool:
        return self.clock is None and (wholly_open(GUARDS[CLOCK]) or is_open(CLOCK))

    def system_time(self) -> float:
        """What asyncio's own `time` returns, patches included."""
        if wholly_open(GUARDS[CLOCK]) or is_open(CLOCK):
            return loop_time_ns() / 1e9
        return float(compat.StockLoop.time(self.loop))

    def blank_handle(self) -> Handle:
        if self.router is not None or not list_size(self.spare_handles):
            return self.own_blank_handle()
        handle: Handle = cython.cast(Handle, list_pop(self.spare_handles))
        return handle

    def own_blank_handle(self) -> Handle:
        """Any thread. Without the GIL, an object is cheapest on the thread that made it."""
        handle: Handle
        thread = stepping_thread()
        if thread is not None and thread.lock is self.lock and list_size(thread.spare_handles):
            handle = cython.cast(Handle, list_pop(thread.spare_handles))
        elif self.lock.held() and list_size(self.spare_handles):
            handle = cython.cast(Handle, list_pop(self.spare_handles))
        else:
            handle = Handle.__new__(Handle)
            handle.access = self
        return handle

    def new_handle(self, callback: object, args: tuple[object, ...], context: object) -> Handle:
        """Any thread."""
        return self.prepare(self.own_blank_handle(), callback, args, context)

    def new_timer(
        self, when: float, callback: object, args: tuple[object, ...], context: object
    ) -> Handle:
        """Any thread."""
        timer: TimerHandle = cython.cast(TimerHandle, TimerHandle.__new__(TimerHandle))
        timer._when = when
        return self.prepare(timer, callback, args, context)

    def prepare(
        self, handle: Handle, callback: object, args: tuple[object, ...], context: object
    ) -> Handle:
        handle.access = self
        handle.fill(callback, args, context)
        if self.debug:
            handle.notes = compat.extract_stack(sys._getframe()), None
        return handle

    def recycle(self, handle: Handle) -> int:
        return handle.empty_into(self.spare_handles)

    def schedule_call(self, values: arguments, count: int, context: object) -> Handle:
        handle = self.blank_handle()
        fill_call(handle.call, values, 0, count, context, VARIABLES_OFFSET)
        self.schedule(handle)
        return handle

    def schedule(self, handle: Handle) -> int:
        if peek(self.inbox.pending):
            self.drain_inbox()  # Those calls came first.
        if self.router is not None and self.router.admit(handle):
            return 0
        self.ready.push(handle)
        if peek(self.inbox.sleeping) and not self.visited:
            self.inbox.wake()
        return 0

    def enqueue(self, handle: Handle) -> int:
        """Any thread, for a handle that is known to belong here."""
        if not self.lock.held():
            # A running loop is not garbage, so scanning a long inbox would be time wasted.
            if not peek(self.lock.stopped):
                hide_from_collector(handle)
            return self.inbox.put(handle)
        if peek(self.inbox.pending):
            self.drain_inbox()
        self.ready.push(handle)
        if peek(self.inbox.sleeping) and not self.visited:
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
        if self.router is None or not self.router.admit(handle):
            self.enqueue(handle)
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

    def take_next(self) -> Any:
        """Any thread. The handle at the head of the queue; None if empty, or out of reach."""
        access = self.claim()
        if access == FOREIGN:
            return None
        self.remaining -= self.remaining > 0
        handle = self.ready.pop()
        self.unclaim(access)
        return handle

    def ready_handles(self) -> list[Any]:
        """Any thread. A foreign one sees none."""
        handles: list[Any] = []
        access = self.claim()
        try:
            for index in range(0 if access == FOREIGN else self.ready.size):
                list_push(handles, self.ready.item(index))
        finally:
            self.unclaim(access)
        return handles

    def run(self, handle: Handle) -> int:
        """For a handle whose turn in the home queue has come."""
        if self.router is None:
            return self.execute(handle)
        if not self.router.divert(handle):
            self.router.callback_began()
            try:
                self.execute(handle)
            finally:
                self.router.callback_ended()
        return 0

    def run_for_caller(self, handle: Handle) -> int:
        """As `run`, for a caller that does debug mode's timing itself."""
        is_nested = self.router is not None and self.router.is_in_callback()
        if not (handle._cancelled or (self.router is not None and self.router.divert(handle))):
            self.budget = BUDGET
            if self.router is not None:
                self.router.callback_began()
            outcome = handle.run()
            if self.router is not None:
                self.router.callback_ended()
            if outcome is not None:
                self.handle_failure(handle, outcome)
        if is_nested:
            cython.cast(Router, self.router).callback_began()  # The outer one goes on.
        return 0

    def execute(self, handle: Handle) -> int:
        """Raises only SystemExit and KeyboardInterrupt."""
        if handle._cancelled:
            return 0
        self.budget = BUDGET
        if self.debug or self.lock_times is not None:
            return self.run_observed(handle)
        outcome = handle.run()
        if outcome is not None:
            self.handle_failure(handle, outcome)
        return 0

    def run_observed(self, handle: Handle) -> int:
        loop = self.loop
        if self.lock_times is not None:
            self.lock_times.charge_callback(handle.callback)
        began, acquired_ns = self.now(), peek(self.lock.acquired_ns)
        loop._current_handle = handle if self.debug else None
        try:
            outcome = handle.run()
            if outcome is not None:
                self.handle_failure(handle, outcome)
        finally:
            loop._current_handle = None
            if self.lock_times is not None:
                self.lock_times.pause()
        # A step that let go of the lock was slow for nobody else.
        if peek(self.lock.acquired_ns) != acquired_ns and self.router is not None:
            return 0
        took = self.now() - began
        if self.debug and took >= loop.slow_callback_duration:
            compat.report_slow_callback(handle, took)
        return 0

    def handle_failure(self, handle: Handle, outcome: Any) -> int:
        if outcome is False:
            in_use = type(handle.context) is contextvars.Context
            if not (in_use and self.router is not None and self.router.postpone(handle)):
                # asyncio's way: it runs or reports whatever was given as a context.
                handle._twin()._run()
            return 0
        if isinstance(outcome, (SystemExit, KeyboardInterrupt)):
            raise outcome
        source = compat.format_callback(handle.callback, handle._args, self.debug)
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
