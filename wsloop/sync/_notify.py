"""A wake-up that carries no value."""

from __future__ import annotations

import cython

if not cython.compiled:
    from typing import Any

    from wsloop.sync._wait import READY, Resource, Wait

# What a wait holds: a single notification, with the order to pass it on in.
OLDEST = 1
NEWEST = 2


class Notify(Resource):
    """Wakes one waiting task, or all of them. Any thread may notify."""

    if not cython.compiled:
        stored: bool
        rounds: int  # Calls of notify_waiters. A wait has the number that it saw in `wanted`.

    def attempt(self, wait: Wait) -> int:
        if wait.held or wait.wanted != self.rounds:
            return READY
        if not self.stored:
            return self.waiting.add(wait)
        self.stored = False
        wait.held = OLDEST
        return READY

    def withdraw(self, wait: Wait) -> int:
        if wait.held:
            self.hand_on(wait.held)
        return 0

    def hand_on(self, order: int) -> None:
        wait = self.waiting.first if order == OLDEST else self.waiting.last
        if wait is None:
            self.stored = True
        else:
            wait.held = order
            self.signal(wait)

    def notified(self) -> Any:
        """Wait for a notification. `notify_waiters` counts from this call, not from the await."""
        wait = self.start(0, "Notify.notified")
        wait.free = True
        self.hold()
        wait.wanted = self.rounds
        self.let_go()
        return wait

    def notify_one(self) -> None:
        """Wake the task that has waited longest. With none, the next wait ends at once."""
        self.note_change()
        self.hold()
        self.hand_on(OLDEST)
        self.let_go()

    def notify_last(self) -> None:
        """As `notify_one`, for the newest wait."""
        self.note_change()
        self.hold()
        self.hand_on(NEWEST)
        self.let_go()

    def notify_waiters(self) -> None:
        """End every wait made so far. Nothing is stored for later ones."""
        self.note_change()
        self.hold()
        self.rounds += 1
        self.signal_all(self.waiting)
        self.let_go()
