"""The loop's turns: poll, collect due timers, then run the handles that were ready by then."""

from __future__ import annotations

import cython

from wsloop._compat import VARIABLES_OFFSET

if not cython.compiled:
    from typing import Any

    from wsloop._home.handles import Handle
    from wsloop._home.home import BUDGET, Home
    from wsloop._io.driver import Driver
    from wsloop._io.pollers import os_error
    from wsloop._isolation.lookout import Lookout
    from wsloop._native.calls import new_context, use_up_call
    from wsloop._native.io import EINTR
    from wsloop._native.objects import check_signals, is_unshared
    from wsloop._native.system import load, monotonic_ns, peek, publish, store

MAX_SLEEP_SECONDS = 86400.0
CLOCK_RESOLUTION = 1e-9
SCAN_LIMIT = 16
HOME_PATIENCE_NS = 200_000


def is_ordinary(home: Home, handle: Handle) -> bool:
    """Whether `Home.run` would do no more than call it."""
    return home.router is None and home.ledger is None and not (home.debug or handle._cancelled)


class Turns:
    """Under the loop lock."""

    if not cython.compiled:
        home: Home
        driver: Driver
        lookout: Lookout | None  # Set once, in the default mode. It finds steps worth moving.
        stopping: bool
        fatal: BaseException | None  # Raised on a worker; to be raised again by the calling thread.
        polls_for_signals: bool
        event_interval: int
        turns_unpolled: int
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
        lookout = self.lookout
        lock, ready = home.lock, home.ready
        scratch = new_context()
        self.begin()
        while True:
            while home.remaining and self.fatal is None:
                if lookout is not None:
                    lookout.countdown -= 1
                if lookout is None or lookout.countdown > 0 or not lookout.look():
                    home.remaining -= 1
                    handle = cython.cast(Handle, ready.pop())
                    if is_unshared(handle) and is_ordinary(home, handle):
                        home.budget = BUDGET
                        outcome = use_up_call(handle.call, scratch, VARIABLES_OFFSET, ())
                        if not is_unshared(scratch):
                            scratch = new_context()
                        if outcome is None:
                            home.keep(handle)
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
            now = home.now() + CLOCK_RESOLUTION
            while True:
                timer = home.wheel.pop_due(now)
                if timer is None:
                    break
                home.ready.push(timer)
        home.remaining = home.ready.size
        return 0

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
        poller.prepare()
        if timeout_ms:
            store(home.inbox.sleeping, 1)
            # Finalizers and signal handlers may have queued something since we last looked.
            check_signals()
            if load(home.inbox.pending) or home.ready.size:
                timeout_ms = 0
        if timeout_ms:
            home.lock.release()
        with cython.nogil:
            result = poller.wait(timeout_ms)
        publish(home.inbox.sleeping, 0)
        if timeout_ms:
            home.lock.acquire(monotonic_ns(), HOME_PATIENCE_NS)
        if result < 0 and result != -EINTR:
            raise os_error(result)
        if peek(home.inbox.pending):
            home.drain_inbox()
        self.driver.queue_ready(result)
        return check_signals()
