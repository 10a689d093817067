"""The part of the scheduler that every thread can reach."""

from __future__ import annotations

import cython

if not cython.compiled:
    from wsloop._native.system import (
        atomic,
        compare_and_swap,
        exchange,
        fetch_add,
        load,
        mutex_init,
        peek,
        store,
    )
    from wsloop._scheduler.deque import Deque
    from wsloop._scheduler.idle import Idle
    from wsloop._scheduler.injector import Injector
    from wsloop._scheduler.job import Job
    from wsloop._scheduler.parker import Parker

MONITOR_ASLEEP = 0
MONITOR_AWAKE = 1
MONITOR_NEEDED = 2


class Shared:
    """Fields that are not atomic never change; the objects in them lock for themselves."""

    if not cython.compiled:
        deques: tuple[Deque, ...]
        injector: Injector
        idle: Idle
        closed: atomic  # Stored before the last unparks; partner: the load after each park.
        remote_schedules: atomic  # A statistic.
        monitor_state: atomic  # Ordered against Worker.stretch_began: see begin_stretch.
        monitor_parker: Parker
        stamps_jobs: bool  # For the histograms. Set before any worker starts.

    def __init__(self, workers: int, capacity: int = 256) -> None:
        self.deques = tuple([Deque(capacity) for _ in range(workers)])
        self.injector = Injector()
        self.idle = Idle(workers)
        self.monitor_parker = Parker()

    def inject(self, job: Job) -> int:
        """Queue a job from outside a worker."""
        fetch_add(self.remote_schedules, 1)
        self.injector.push(job)
        self.idle.notify_one()
        return 0

    def has_work(self) -> bool:
        # In this order: jobs that move from the injector to a deque are then seen in one.
        return self.injector.size() != 0 or self.deques_have_work()

    def deques_have_work(self) -> bool:
        for deque in self.deques:  # noqa: SIM110 (a generator would allocate)
            if deque.size():
                return True
        return False

    def rouse_monitor(self) -> None:
        if load(self.monitor_state) == MONITOR_NEEDED:
            return
        if exchange(self.monitor_state, MONITOR_NEEDED) == MONITOR_ASLEEP:
            self.monitor_parker.unpark()

    def monitor_may_sleep(self) -> bool:
        """True once a whole tick has passed with no call to rouse_monitor."""
        if compare_and_swap(self.monitor_state, MONITOR_NEEDED, MONITOR_AWAKE):
            return False
        compare_and_swap(self.monitor_state, MONITOR_AWAKE, MONITOR_ASLEEP)
        return load(self.monitor_state) == MONITOR_ASLEEP

    def remote_schedule_count(self) -> int:
        return peek(self.remote_schedules)

    def discard_jobs(self) -> None:
        """Once no worker runs."""
        while self.injector.pop() is not None:
            pass
        for deque in self.deques:
            while deque.pop() is not None:
                pass

    def after_fork(self) -> None:
        """Close it in a child, where a thread that held a mutex will never release it."""
        mutex_init(self.injector.guard)
        self.idle = Idle(len(self.deques))
        self.close()

    def close(self) -> None:
        self.injector.close()
        store(self.closed, 1)
        self.monitor_parker.unpark()
