"""How a caller gets the right to touch the loop's state.

Every compiled entry point starts with `lock.held()`. If that is false, it goes through
`Home.call_from_outside`, or through `claim` and `unclaim` here.
"""

from __future__ import annotations

import cython

if not cython.compiled:
    from typing import Any

    from wsloop._core.wheel import Entry, Wheel
    from wsloop._guard.thread import stepping_thread
    from wsloop._scheduler.lock import LoopLock

HELD = 0
BORROWED = 1  # The loop is stopped, and the caller has the lock until `unclaim`.
FOREIGN = 2  # The loop is running and this is not one of its threads.


class Access:
    if not cython.compiled:
        loop: Any
        lock: LoopLock
        wheel: Wheel  # Under the loop lock.
        debug: bool  # A flag that any thread may read or write.

    def __init__(self, loop: object) -> None:
        self.loop = loop
        self.lock = LoopLock()
        self.wheel = Wheel()

    def join(self) -> bool:
        """Return True if the lock is held now. Parallel code takes it, until its next await."""
        if self.lock.held():
            return True
        thread = stepping_thread()
        return thread is not None and thread.lock is self.lock and thread.claim()

    def claim(self) -> int:
        if self.join():
            return HELD
        return BORROWED if self.lock.borrow() else FOREIGN

    def unclaim(self, access: int) -> None:
        if access == BORROWED:
            self.lock.give_back()

    def withdraw(self, timer: Entry) -> bool:
        """Any thread, for a handle in a strand. True if it was a timer that will never fire now."""
        return False
