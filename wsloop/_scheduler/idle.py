"""Which workers sleep and how many search, so that new work wakes just enough of them.

A producer wakes nobody while a worker is searching. In return, the last searcher to stop
must wake another if it found work, or look at every queue once more if it did not. So must a
worker that was refused a search, if the searchers have stopped by the time that it parks: they
saw it awake, and woke nobody.
"""

from __future__ import annotations

import cython

if not cython.compiled:
    from wsloop._cpython.objects import list_get, list_pop, list_push, list_size, list_swap
    from wsloop._native.system import (
        atomic,
        fetch_add,
        load,
        mutex,
        mutex_init,
        mutex_lock,
        mutex_unlock,
        store,
    )
    from wsloop._scheduler.parker import Parker

ONE_SEARCHING = 1
ONE_UNPARKED = 1 << 16


class Idle:
    if not cython.compiled:
        workers: int
        # Searching workers in the low 16 bits, unparked ones above. A producer stores a queue's
        # length and then loads this; a parking worker changes this and then loads each length.
        # All four are sequentially consistent, so one of the two sees the other.
        state: atomic
        guard: mutex  # Guards sleepers, and changes to the unparked count.
        sleepers: list[Parker]

    def __init__(self, workers: int) -> None:
        self.workers = workers
        mutex_init(self.guard)
        self.sleepers = []
        store(self.state, workers * ONE_UNPARKED)

    def searching(self) -> int:
        return load(self.state) % ONE_UNPARKED

    def parked(self) -> int:
        return self.workers - load(self.state) // ONE_UNPARKED

    def should_wake(self) -> bool:
        state = load(self.state)
        return state % ONE_UNPARKED == 0 and state // ONE_UNPARKED < self.workers

    def notify_one(self) -> bool:
        """Wake the latest sleeper as a searcher, unless one is searching already."""
        if not self.should_wake():
            return False
        mutex_lock(self.guard)
        if not self.should_wake():
            mutex_unlock(self.guard)
            return False
        fetch_add(self.state, ONE_UNPARKED + ONE_SEARCHING)
        sleeper = list_pop(self.sleepers)
        mutex_unlock(self.guard)
        sleeper.unpark()
        return True

    def start_searching(self) -> bool:
        # Racy on purpose: a searcher too many costs only a little contention.
        if 2 * self.searching() >= self.workers:
            return False
        fetch_add(self.state, ONE_SEARCHING)
        return True

    def stop_searching(self) -> bool:
        """Return True for the last searcher."""
        return fetch_add(self.state, -ONE_SEARCHING) % ONE_UNPARKED == 1

    def join_sleepers(self, parker: Parker, searching: bool) -> bool:
        """Return True if no worker is left searching."""
        mutex_lock(self.guard)
        try:
            list_push(self.sleepers, parker)
            before = fetch_add(self.state, -ONE_UNPARKED - (ONE_SEARCHING if searching else 0))
        finally:
            mutex_unlock(self.guard)
        return before % ONE_UNPARKED == (1 if searching else 0)

    def is_sleeper(self, parker: Parker) -> bool:
        mutex_lock(self.guard)
        found = self.position(parker) >= 0
        mutex_unlock(self.guard)
        return found

    def leave_sleepers(self, parker: Parker) -> bool:
        """Return False if a notifier was first, and so made this worker a searcher."""
        mutex_lock(self.guard)
        position = self.position(parker)
        if position >= 0:
            last = list_pop(self.sleepers)
            if last is not parker:
                list_swap(self.sleepers, position, last)
            fetch_add(self.state, ONE_UNPARKED)
        mutex_unlock(self.guard)
        return position >= 0

    def position(self, parker: Parker) -> int:
        for position in range(list_size(self.sleepers)):
            if list_get(self.sleepers, position) is parker:
                return position
        return -1
