"""Whole-app and service mode: threads take turns to run the loop's own strand, the home queue.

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

    from wsloop._core.handles import Handle
    from wsloop._core.home import Home
    from wsloop._core.strand import start_strand
    from wsloop._cpython.compat import stepped_task
    from wsloop._cpython.objects import check_signals, is_unshared
    from wsloop._io.cork import Cork
    from wsloop._loop.turns import Turns
    from wsloop._modes.steps import AT_HOME, IN_TURN, ON_WORKERS, Steps, StepThread
    from wsloop._native.system import atomic, exchange, load, monotonic_ns, peek, publish, store
    from wsloop._scheduler.parker import Parker
    from wsloop._scheduler.shared import Shared
    from wsloop._scheduler.worker import Worker

OVERTAKE_AFTER_NS = 10_000_000
LYING_TOO_LONG_NS = 1_000_000
SPIN_NS = 30_000
CALLBACKS_FOR_AN_EVENT = 8
TURNS_ON_A_WORKER_LOOP = 16

CALLING_THREAD = object()


class WholeAppThread(StepThread):
    if not cython.compiled:
        loop_strand: LoopStrand

    def dropping(self, expect_long: bool) -> int:
        self.loop_strand.cork.pull()
        if self.loop_strand.runner is self:
            self.loop_strand.put_down()
            self.keeps_wakes = True
            if expect_long:
                self.loop_strand.offer()
        elif self.loop_strand.runner is None and (expect_long or self.loop_strand.has_lain_long()):
            self.loop_strand.offer()  # A step of many short stretches never draws the monitor.
        return 0


class LoopStrand:
    """Under the loop lock, except for the atomic fields and the parker."""

    if not cython.compiled:
        home: Home
        turns: Turns
        steps: Steps
        cork: Cork
        shared: Shared
        workers: list[Worker]
        start_workers: Any
        runner: object | None
        # When the baton was put down, or 0 while it is held. Written under the lock. Partner: the
        # monitor's read of stretch_began, which is stored after this.
        lying_since: atomic
        offered: atomic  # The exchange in `offer` pairs with the store in `steal`.
        turns_taken: int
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
        self.runner = CALLING_THREAD
        self.home_parker = Parker()

    def put_down(self) -> None:
        self.runner = None
        self.steps.poller_is_worker = False
        publish(self.lying_since, monotonic_ns())

    def pick_up(self, runner: object) -> None:
        self.runner = runner
        self.steps.poller_is_worker = runner is not CALLING_THREAD
        publish(self.lying_since, 0)

    def has_lain_long(self) -> bool:
        since: int = cython.cast(cython.longlong, peek(self.lying_since))
        return monotonic_ns() - since >= LYING_TOO_LONG_NS

    def pass_home(self) -> None:
        self.pick_up(CALLING_THREAD)
        self.home_parker.unpark()

    def offer(self) -> int:
        """Any thread: let a worker steal the rest of the strand."""
        if not exchange(self.offered, 1):
            start_strand(self.shared, self.steal)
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
            while not self.drive(None):
                self.wait_for_baton()
        finally:
            self.take_back()

    def drive(self, thread: WholeAppThread | None) -> bool:
        """Run the strand while this thread has the baton. Return True if the loop has stopped."""
        home, turns = self.home, self.turns
        me = CALLING_THREAD if thread is None else thread
        self.turns_taken = 0
        while self.runner is me or self.may_pick_up(thread):
            if thread is None:
                turns.raise_fatal()
            if thread is not None and (self.recalled or turns.fatal is not None):
                self.pass_home()
            elif home.remaining:
                if not self.run_next(thread, False):
                    self.pass_on(thread)
                elif home.lock.wanted():
                    turns.give_way()
            elif thread is None and turns.stopping:
                return True
            elif thread is not None and (turns.stopping or self.has_other_work(thread)):
                self.pass_home()
            else:
                turns.begin()
        return False

    def may_pick_up(self, thread: WholeAppThread | None) -> bool:
        if self.runner is not None or thread is None or thread.worker is None:
            return False
        self.pick_up(thread)
        thread.keeps_wakes = False
        return True

    def pass_on(self, thread: WholeAppThread | None) -> int:
        if thread is None:
            self.start_workers()
            self.overtaking = False
            self.put_down()
            return self.offer()
        self.pass_home()
        return 0

    def run_next(self, thread: WholeAppThread | None, visiting: bool) -> bool:
        """Return False if the next callback is not for this thread."""
        home = self.home
        handle = home.ready.item(0)
        task = stepped_task(handle.callback)
        place = ON_WORKERS if task is None else self.steps.place_of(task, handle)
        if place == AT_HOME and thread is not None:
            return False
        overtakes = thread is None and self.overtaking and load(self.offered)
        if place == IN_TURN and (visiting or thread is None) and not overtakes:
            return False
        home.remaining -= home.remaining > 0
        home.ready.pop()
        route = self.steps.route_of(task) if place == IN_TURN else None
        if place != IN_TURN:
            home.run(handle)
        elif thread is None or (route is not None and route.pinned not in (None, thread.mailbox)):
            route = self.steps.new_route(IN_TURN) if route is None else route
            route.submit(handle)
        else:
            thread.count_poll()
            self.steps.run(thread, handle, task, None)
            thread.stopwatch.stop()
        if is_unshared(handle) and type(handle) is Handle:
            home.recycle(handle)
        return True

    def steal(self, thread: WholeAppThread) -> None:
        """On the worker that takes an offer: pick up the baton, if it is still lying there."""
        store(self.offered, 0)
        thread.acquire()
        try:
            while True:
                try:
                    self.drive(thread)
                    break
                except BaseException as error:
                    self.steps.fail(error)
            if self.runner is None:
                self.offer()  # This thread has lost its worker to block_in_place or the monitor.
        finally:
            thread.keeps_wakes = True
            thread.release()

    def visit(self, thread: WholeAppThread, handles: list[Handle]) -> int:
        """Run the callbacks of clients that a worker polls, and what comes of them, on the spot.

        Waking the baton's holder would cost more than most of them do.
        """
        home = self.home
        thread.acquire()
        try:
            if peek(home.inbox.pending):
                home.drain_inbox()
            home.visited = not (home.ready.size or load(self.shared.closed))
            for handle in handles:
                home.ready.push(handle)
            for _ in range(len(handles) * CALLBACKS_FOR_AN_EVENT if home.visited else 0):
                if not home.ready.size or not self.run_next(thread, True):
                    break
        except BaseException as error:
            self.steps.fail(error)
        finally:
            home.visited = False
            if home.ready.size:
                home.inbox.wake()
            thread.release()
        return 0

    def wait_for_baton(self) -> int:
        lock = self.home.lock
        timeout = OVERTAKE_AFTER_NS
        while self.runner is not CALLING_THREAD:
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
        while self.runner is not None and self.runner is not CALLING_THREAD:
            self.home.inbox.wake()
            lock.release()
            with cython.nogil:
                self.home_parker.park(OVERTAKE_AFTER_NS, 0)
            lock.acquire(monotonic_ns(), 0)
        self.recalled = False
        self.pick_up(CALLING_THREAD)
        return self.home.drain_inbox()  # Or an abandoned loop could not be collected.

    def has_other_work(self, thread: WholeAppThread) -> bool:
        worker = thread.worker
        if worker is not None and worker.reactor is not None:
            self.turns_taken += 1  # Its own sockets are waiting, so it must not sleep on these.
            return not self.home.ready.size or self.turns_taken > TURNS_ON_A_WORKER_LOOP
        if not self.home.ready.size:
            # This turn may sleep, so a job queued after the looks below must ring the bell.
            # Partner: the wake in Route.submit.
            store(self.home.inbox.sleeping, 1)
        if thread.mailbox.jobs.size():
            return True
        if worker is not None:
            worker.expose()
        jobs = self.shared.injector.size() - cython.cast(cython.Py_ssize_t, load(self.offered))
        if jobs <= 0 and not self.shared.deques_have_work():
            return False
        return not (self.shared.idle.parked() or self.shared.idle.searching())
