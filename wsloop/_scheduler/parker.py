"""Put one thread to sleep until another wakes it. A wake-up that comes first is kept."""

from __future__ import annotations

import cython

if not cython.compiled:
    from wsloop._native.system import (
        atomic,
        compare_and_swap,
        exchange,
        monotonic_ns,
        peek,
        semaphore,
        semaphore_free,
        semaphore_new,
        semaphore_post,
        semaphore_wait,
        spin_until,
    )

EMPTY = 0
PARKED = 1
NOTIFIED = 2


class Parker:
    """One thread at a time parks, without the GIL; any thread unparks."""

    if not cython.compiled:
        state: atomic  # The exchange in unpark releases; partner: the exchange that ends park.
        sleep: semaphore  # Posted once by whoever turns PARKED into NOTIFIED.

    def __cinit__(self) -> None:
        self.sleep = semaphore_new()

    def __dealloc__(self) -> None:
        if self.sleep:
            semaphore_free(self.sleep)

    def park(self, timeout_ns: int, spin_ns: int) -> bool:
        """Return True if unparked; False after a signal or the timeout (negative: none).

        Spinning first saves both threads a system call when the wake-up is imminent.
        """
        if spin_ns:
            deadline = monotonic_ns() + spin_ns
            while peek(self.state) != NOTIFIED and monotonic_ns() < deadline:
                spin_until(0)
        if compare_and_swap(self.state, EMPTY, PARKED) and not semaphore_wait(
            self.sleep, timeout_ns
        ):
            if compare_and_swap(self.state, PARKED, EMPTY):
                return False
            # An unpark won the race, so its post is on the way and must not be left over.
            while not semaphore_wait(self.sleep, -1):
                pass
        # A swap, not a store: it must see all that a second, merged unpark published.
        exchange(self.state, EMPTY)
        return True

    def unpark(self) -> None:
        if exchange(self.state, NOTIFIED) == PARKED:
            semaphore_post(self.sleep)

    def wake(self) -> None:
        """`unpark`, for code that is not compiled."""
        self.unpark()
