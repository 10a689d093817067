"""Put one thread to sleep until another wakes it. A wake-up that comes first is kept."""

from __future__ import annotations

import cython

if not cython.compiled:
    from wsloop._native.io import ring_bell
    from wsloop._native.system import (
        atomic,
        back_off,
        compare_and_swap,
        exchange,
        fetch_add,
        load,
        monotonic_ns,
        peek,
        semaphore,
        semaphore_free,
        semaphore_new,
        semaphore_post,
        semaphore_wait,
        spin_until,
        store,
    )

EMPTY = 0
PARKED = 1
NOTIFIED = 2
POLLING = 3  # Asleep in a poller that listens to `bell`.


class Parker:
    """One thread at a time parks, without the GIL; any thread unparks."""

    if not cython.compiled:
        state: atomic  # The exchange in unpark releases; partner: the exchange that ends park.
        sleep: semaphore  # Posted once by whoever turns PARKED into NOTIFIED.
        # One more than a descriptor, or 0. A ringer counts itself and then loads the bell, while
        # forget_bell clears it and then loads the count, so one of the two sees the other.
        bell: atomic
        ringers: atomic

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

    def begin_polling(self, bell_fd: int) -> bool:
        """Until `end_polling`, an unpark rings the bell. Return False if one has come already."""
        store(self.bell, bell_fd + 1)
        return compare_and_swap(self.state, EMPTY, POLLING)

    def end_polling(self) -> None:
        exchange(self.state, EMPTY)

    def forget_bell(self) -> None:
        """After this, the bell may be closed."""
        store(self.bell, 0)
        while load(self.ringers):
            back_off()

    def unpark(self) -> None:
        before = exchange(self.state, NOTIFIED)
        if before == PARKED:
            semaphore_post(self.sleep)
        elif before == POLLING:
            fetch_add(self.ringers, 1)
            bell = load(self.bell)
            if bell:
                ring_bell(bell - 1)
            fetch_add(self.ringers, -1)

    def wake(self) -> None:
        """`unpark`, for code that is not compiled."""
        self.unpark()
