"""The loop's turns: poll, collect due timers, then run the handles that were ready by then."""

from __future__ import annotations

from sys import getprofile

import cython

from wsloop._cpython.compat import VARIABLES_OFFSET
from wsloop._loop.profilers import woke

if not cython.compiled:
    from typing import Any

    from wsloop._core.handles import Handle
    from wsloop._core.home import BUDGET, Home
    from wsloop._cpython.calls import new_context, use_up_call
    from wsloop._cpython.guards import still_open
    from wsloop._cpython.objects import check_signals, is_unshared
    from wsloop._cpython.patches import GUARDS, RUN_HANDLE, RUN_ONCE, is_open, sweep
    from wsloop._io.driver import Driver
    from wsloop._io.pollers import os_error
    from wsloop._isolation.sampler import Sampler
    from wsloop._native.io import EINTR
    from wsloop._native.system import load, monotonic_ns, peek, publish, store

MAX_SLEEP_SECONDS = 86400.0
CLOCK_RESOLUTION = 1e-9
SCAN_LIMIT = 16
HOME_PATIENCE_NS = 200_000
SWEEP_INTERVAL = 256  # Polls.


class TurnsWanted(BaseException):
    """Ends a run of compiled turns, for a tool that has patched asyncio's way of taking them."""


class Turns:
    """Under the loop lock."""

    if not cython.compiled:
        home: Home
        driver: Driver
        sampler: Sampler | None  # Set once, in the default mode. It finds steps worth moving.
        stopping: bool
        fatal: BaseException | None  # Raised on a worker; to be raised again by the calling thread.
        polls_for_signals: bool
        event_interval: int
        turns_unpolled: int
        polls_unswept: int
        taken_by_caller: bool  # Python code takes the turns, through `collect`.
        sleep_with: Any  # None, or a callable to wait for the poller, given its descriptors.
        skip_ahead: Any  # None, or a test clock's: called when idle, returns the ms to sleep.

    def __init__(self, home: Home, driver: Driver, event_interval: int) -> None:
        self.home = home
        self.driver = driver
        self.event_interval = event_interval

    def run(self) -> None:
        """Run turns on the calling thread until the loop is stopped."""
        try:
            self.take_turns()
        finally:
            self.home.drain_inbox()  # Or an abandoned loop could not be collected.

    def take_turns(self) -> None:
        home = self.home
        sampler = self.sampler
        lock, ready, spares = home.lock, home.ready, home.spare_handles
        scratch = new_context()
        self.begin()
        while True:
            while home.remaining and self.fatal is None:
                if sampler is not None:
                    sampler.countdown -= 1
                if sampler is None or sampler.countdown > 0 or not sampler.look():
                    home.remaining -= 1
                    handle = cython.cast(Handle, ready.pop())
                    if (  # Would `Home.run` do no more than call it?
                        is_unshared(handle)
                        and home.router is None
                        and home.lock_times is None
                        and not (home.debug or handle._cancelled)
                        and still_open(GUARDS[RUN_HANDLE])
                    ):
                        home.budget = BUDGET
                        outcome = use_up_call(handle.call, scratch, VARIABLES_OFFSET, ())
                        if not is_unshared(scratch):
                            scratch = new_context()
                        if outcome is None:
                            handle.add_to(spares)
                        else:
                            home.handle_failure(handle, outcome)
                            outcome = None
                    else:
                        home.run(handle)
                        if is_unshared(handle):
                            home.recycle(handle)
                    handle = None
                if lock.wanted():
                    self.give_way()
            if self.fatal is not None:
                self.raise_fatal()
            if self.stopping:
                return
            self.begin()

    def give_way(self) -> None:
        self.home.lock.acquire(self.home.lock.release(), HOME_PATIENCE_NS)

    def raise_fatal(self) -> None:
        error, self.fatal = self.fatal, None
        if error is not None:
            raise error

    def begin(self) -> int:
        home = self.home
        if peek(home.inbox.pending):
            home.drain_inbox()
        if not (home.ready.size or self.stopping or self.fatal is not None):
            self.poll(self.sleep_ms())
        elif self.must_poll():
            self.poll(0)
        if home.wheel.size:
            self.queue_due_timers()
        home.remaining = home.ready.size
        return 0

    def collect(self, limit_ms: int) -> None:
        """As `begin`, for a caller that runs the handles itself. A negative limit is none."""
        home = self.home
        home.drain_inbox()
        self.raise_fatal()
        own_ms = 0 if home.ready.size or self.stopping or not limit_ms else self.sleep_ms()
        self.poll(own_ms if limit_ms < 0 or 0 <= own_ms < limit_ms else limit_ms)
        self.queue_due_timers()
        home.remaining = 0
        if home.lock.wanted():
            self.give_way()

    def queue_due_timers(self) -> int:
        home = self.home
        now = home.now() + CLOCK_RESOLUTION
        while True:
            timer = home.wheel.pop_due(now)
            if timer is None:
                return 0
            home.ready.push(timer)

    def must_poll(self) -> bool:
        """With only asyncio's signal socket to watch, a busy loop can skip most polls."""
        self.turns_unpolled += 1
        return (
            self.driver.registered - self.driver.deregistered > 1
            or self.polls_for_signals
            or self.turns_unpolled >= self.event_interval
        )

    def sleep_ms(self) -> int:
        home = self.home
        if self.skip_ahead is not None and home.wheel.size:
            return int(self.skip_ahead())
        home.wakes_at = home.wheel.next_deadline(SCAN_LIMIT)
        if not home.wheel.size:
            return -1
        seconds = min(home.wakes_at - home.now(), MAX_SLEEP_SECONDS)
        return cython.cast(cython.int, seconds * 1000 + 0.999999) if seconds > 0 else 0

    def poll(self, timeout_ms: int) -> int:
        home = self.home
        poller = self.driver.poller
        self.turns_unpolled = 0
        self.polls_unswept += 1
        if self.polls_unswept >= SWEEP_INTERVAL:
            self.polls_unswept = sweep()
        if not (still_open(GUARDS[RUN_ONCE]) or is_open(RUN_ONCE) or self.taken_by_caller):
            self.fatal = self.fatal or TurnsWanted()
            return 0
        if self.sleep_with is not None:
            self.sleep_cooperatively(timeout_ms)
            timeout_ms = 0
        if timeout_ms:
            store(home.inbox.sleeping, 1)
        unlocks = timeout_ms != 0 and not poller.needs_lock_to_sleep(home)
        poller.prepare()
        if timeout_ms:
            # Finalizers and signal handlers may have queued something since we last looked.
            check_signals()
            if load(home.inbox.pending) or home.ready.size:
                timeout_ms, unlocks = 0, False
        if unlocks:
            home.lock.release()
        with cython.nogil:
            result = poller.wait(timeout_ms)
        publish(home.inbox.sleeping, 0)
        if unlocks:
            home.lock.acquire(monotonic_ns(), HOME_PATIENCE_NS)
        if result < 0 and result != -EINTR:
            raise os_error(result)
        if peek(home.inbox.pending):
            home.drain_inbox()
        self.driver.queue_ready(result)
        if timeout_ms and getprofile() is not None:
            woke()
        return check_signals()

    def sleep_cooperatively(self, timeout_ms: int) -> int:
        """Let this thread's other greenlets run until there are events."""
        home = self.home
        watched = self.driver.poller.descriptors()
        store(home.inbox.sleeping, 1)
        if load(home.inbox.pending) or home.ready.size:
            timeout_ms = 0
        home.lock.release()
        try:
            self.sleep_with(watched, timeout_ms)
        finally:
            publish(home.inbox.sleeping, 0)
            home.lock.acquire(monotonic_ns(), HOME_PATIENCE_NS)
        return 0
