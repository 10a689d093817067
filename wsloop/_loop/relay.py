"""Whole-app mode: threads take turns to drive the home queue.

The thread that holds the *baton* polls and runs handles, in asyncio's order. A worker that
drops the lock in a step leaves the baton lying; it picks it up again after a short stretch, and
offers it to another worker for a long one. The calling thread never runs a stealable step, so
that it is always free for the tasks that stay at home. If every worker is stuck, it drives past
the steps that wait for them.
"""

from __future__ import annotations

import cython

if not cython.compiled:
    from typing import Any

    from wsloop._compat import stepped_task
    from wsloop._home.handles import Handle
    from wsloop._home.home import Home
    from wsloop._io.cork import Cork
    from wsloop._loop.steps import AT_HOME, IN_TURN, Steps, StepThread
    from wsloop._loop.turns import Turns
    from wsloop._native.objects import check_signals, is_unshared
    from wsloop._native.system import atomic, exchange, load, monotonic_ns, peek, publish, store
    from wsloop._scheduler.job import Job
    from wsloop._scheduler.parker import Parker
    from wsloop._scheduler.shared import Shared
    from wsloop._scheduler.worker import Worker

OVERTAKE_AFTER_NS = 10_000_000
LYING_TOO_LONG_NS = 1_000_000
SPIN_NS = 30_000

CALLING_THREAD = object()


class RelayThread(StepThread):
    if not cython.compiled:
        relay: Relay

    def dropping(self, expect_long: bool) -> int:
        self.relay.cork.pull()
        if self.relay.driver is self:
            self.relay.put_down()
            self.keeps_wakes = True
            if expect_long:
                self.relay.offer()
        elif self.relay.driver is None and (expect_long or self.relay.has_lain_long()):
            self.relay.offer()  # A step of many short stretches never draws the monitor.
        return 0


class Offer(Job):
    """Asks a worker to pick up the baton, if it is still lying there."""

    if not cython.compiled:
        relay: Relay

    def poll(self, thread: Any) -> bool:
        runner: RelayThread = thread
        store(self.relay.offered, 0)
        runner.acquire()
        try:
            self.relay.drive_on_worker(runner)
        finally:
            runner.keeps_wakes = True
            runner.release()
        return True


class Relay:
    """Under the loop lock, except for the atomic fields and the parker."""

    if not cython.compiled:
        home: Home
        turns: Turns
        steps: Steps
        cork: Cork
        shared: Shared
        workers: list[Worker]
        start_workers: Any
        driver: object | None
        # When the baton was put down, or 0 while it is held. Written under the lock. Partner: the
        # monitor's read of stretch_began, which is stored after this.
        lying_since: atomic
        offered: atomic  # The exchange in `offer` pairs with the store in Offer.poll.
        overtaking: bool
        recalled: bool
        home_parker: Parker

    def __init__(self, steps: Steps, workers: list[Worker], start_workers: object) -> None:
        self.steps = steps
        self.home = self.steps.home
        self.turns = self.steps.turns
        self.cork = self.turns.driver.cork = Cork(self.home.lock)
        self.shared = self.steps.shared
        self.workers = workers
        self.start_workers = start_workers
        self.driver = CALLING_THREAD
        self.home_parker = Parker()

    def put_down(self) -> None:
        self.driver = None
        self.steps.poller_is_worker = False
        publish(self.lying_since, monotonic_ns())

    def pick_up(self, driver: object) -> None:
        self.driver = driver
        self.steps.poller_is_worker = driver is not CALLING_THREAD
        publish(self.lying_since, 0)

    def has_lain_long(self) -> bool:
        since: int = cython.cast(cython.longlong, peek(self.lying_since))
        return monotonic_ns() - since >= LYING_TOO_LONG_NS

    def pass_home(self) -> None:
        self.pick_up(CALLING_THREAD)
        self.home_parker.unpark()

    def offer(self) -> int:
        """Any thread."""
        if not exchange(self.offered, 1):
            offer: Offer = Offer.__new__(Offer)
            offer.relay = self
            self.shared.injector.push(offer)
            self.shared.idle.notify_one()
        return 0

    def stretch_lasts(self, seconds: float) -> None:
        """On the monitor's thread."""
        if load(self.lying_since):
            self.offer()
            if seconds * 1e9 >= OVERTAKE_AFTER_NS:
                self.home_parker.unpark()

    def run(self) -> None:
        """The calling thread's part, until the loop is stopped."""
        self.pick_up(CALLING_THREAD)
        try:
            self.turns.begin()
            while not self.drive_at_home():
                self.wait_for_baton()
        finally:
            self.take_back()

    def drive_at_home(self) -> bool:
        """Return True if the loop has stopped, False if a worker must go on."""
        home = self.home
        while True:
            self.turns.raise_fatal()
            if not home.remaining:
                if self.turns.stopping:
                    return True
                self.turns.begin()
                continue
            handle = home.ready.item(0)
            task = stepped_task(handle.callback)
            route = None if task is None else self.steps.route_of(task)
            stealable = task is not None and (route is None or route.place == IN_TURN)
            if stealable and not (self.overtaking and load(self.offered)):
                self.start_workers()
                self.overtaking = False
                self.put_down()
                self.offer()
                return False
            home.remaining -= 1
            home.ready.pop()
            if stealable:
                if route is None:
                    route = self.steps.new_route(IN_TURN)
                route.submit(handle)
            else:
                home.run(handle)
            handle = task = None
            if home.lock.wanted():
                self.turns.give_way()

    def wait_for_baton(self) -> int:
        lock = self.home.lock
        timeout = OVERTAKE_AFTER_NS
        while self.driver is not CALLING_THREAD:
            lock.release()
            with cython.nogil:
                self.home_parker.park(timeout, SPIN_NS)
            now = lock.acquire(monotonic_ns(), 0)
            check_signals()
            since = peek(self.lying_since)
            overdue = now - since >= OVERTAKE_AFTER_NS
            if since and (self.turns.fatal is not None or (overdue and self.all_are_stuck())):
                self.overtaking = True
                self.offer()
                self.pick_up(CALLING_THREAD)
            timeout = OVERTAKE_AFTER_NS if since else -1
        return 0

    def all_are_stuck(self) -> bool:
        """A worker that is only slow to wake is no reason to leave asyncio's order."""
        stuck = False
        for worker in self.workers:
            if load(worker.stretch_began):
                stuck = True
            elif load(worker.thread_ident):
                return False
        return stuck

    def take_back(self) -> int:
        """A run may end by an exception while a worker is driving, perhaps inside a poll."""
        lock = self.home.lock
        self.recalled = True
        while self.driver is not None and self.driver is not CALLING_THREAD:
            self.home.inbox.wake()
            lock.release()
            with cython.nogil:
                self.home_parker.park(OVERTAKE_AFTER_NS, 0)
            lock.acquire(monotonic_ns(), 0)
        self.recalled = False
        self.pick_up(CALLING_THREAD)
        return self.home.drain_inbox()  # Or an abandoned loop could not be collected.

    def drive_on_worker(self, thread: RelayThread) -> int:
        home = self.home
        while self.driver is thread or (self.driver is None and thread.worker is not None):
            if self.driver is None:
                self.pick_up(thread)
                thread.keeps_wakes = False
            if self.recalled or self.turns.fatal is not None:
                self.pass_home()
            elif home.remaining:
                self.run_next(thread)
                if home.lock.wanted():
                    self.turns.give_way()
            elif self.turns.stopping or self.has_other_work(thread):
                self.pass_home()
            else:
                try:
                    self.turns.begin()
                except BaseException as error:
                    self.steps.fail(error)
        if self.driver is None:
            self.offer()  # This thread has lost its worker to block_in_place or the monitor.
        return 0

    def has_other_work(self, thread: RelayThread) -> bool:
        if not self.home.ready.size:
            # This turn may sleep, so a job queued after the looks below must ring the bell.
            # Partner: the wake in Route.submit.
            store(self.home.inbox.sleeping, 1)
        if thread.mailbox.jobs.size():
            return True
        worker = thread.worker
        if worker is not None:
            worker.expose()
        jobs = self.shared.injector.size() - cython.cast(cython.Py_ssize_t, load(self.offered))
        if jobs <= 0 and not self.shared.deques_have_work():
            return False
        return not (self.shared.idle.parked() or self.shared.idle.searching())

    def run_next(self, thread: RelayThread) -> int:
        home = self.home
        handle = home.ready.item(0)
        task = stepped_task(handle.callback)
        route = None if task is None else self.steps.route_of(task)
        if route is not None and route.place == AT_HOME:
            self.pass_home()
            return 0
        home.remaining -= 1
        home.ready.pop()
        if task is None:
            try:
                home.run(handle)
            except BaseException as error:
                self.steps.fail(error)
        elif route is not None and (
            route.place != IN_TURN or route.pinned not in (None, thread.mailbox)
        ):
            route.submit(handle)
        else:
            thread.count_poll()
            self.steps.run(thread, handle, task)
            thread.stopwatch.stop()
        if is_unshared(handle) and type(handle) is Handle:
            home.recycle(handle)
        return 0
