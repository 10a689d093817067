"""A worker's bounded run queue. Its owner pushes and pops; other workers steal half.

`head` packs two 32-bit positions. `real` is the next job to take. `steal` lags behind it while
a thief copies jobs out, which keeps the owner from overwriting them and other thieves away.
Positions wrap around.
"""

from __future__ import annotations

import cython

if not cython.compiled:
    from typing import Any

    from wsloop._cpython.objects import from_raw, into_raw
    from wsloop._native.system import atomic, compare_and_swap, load, peek, store
    from wsloop._scheduler.injector import Injector

MAX_CAPACITY = 256
LOW = 0xFFFFFFFF


def packed(steal: int, real: int) -> int:
    return (steal & LOW) << 32 | (real & LOW)


class Deque:
    if not cython.compiled:
        # Moved by compare-and-swap: the owner and one thief. The thief's last one releases the
        # slots that it has copied; partner: the owner's load before it writes a slot.
        head: atomic
        tail: atomic  # The owner's store releases a slot; partner: the thief's load.
        slots: list[int]  # Owned references. The owner writes only outside steal..tail.
        capacity: int
        stolen: int  # Owner: how many jobs its latest theft took.

    def __init__(self, capacity: int = 256, start: int = 0) -> None:
        """Tests shrink the ring, and start it near the point where positions wrap."""
        if not 2 <= capacity <= MAX_CAPACITY or capacity & (capacity - 1):
            raise ValueError(f"capacity must be a power of two from 2 to 256, got {capacity}")
        self.capacity = capacity
        store(self.head, packed(start, start))
        store(self.tail, start)

    def __dealloc__(self) -> None:
        while self.pop() is not None:
            pass

    def size(self) -> int:
        """Any thread. Head is read first, so that a race cannot put it past the tail."""
        head = load(self.head)
        return (load(self.tail) - head) & LOW

    def room(self) -> int:
        """Owner only."""
        return self.capacity - ((peek(self.tail) - (load(self.head) >> 32)) & LOW)

    def push_if_room(self, job: object) -> bool:
        """Owner only. Unlike `push`, it counts no reference to what all workers share."""
        if not self.room():
            return False
        tail = peek(self.tail)
        self.slots[tail & (self.capacity - 1)] = into_raw(job)
        # Not just a release: the load in Idle.notify_one must not pass it.
        store(self.tail, (tail + 1) & LOW)
        return True

    def push(self, job: object, injector: Injector) -> bool:
        """Owner only. Return True if the newest half of the ring overflowed to the injector."""
        tail = peek(self.tail)
        while True:
            head = load(self.head)
            steal = head >> 32
            if (tail - steal) & LOW < self.capacity:
                self.push_if_room(job)
                return False
            if steal != head & LOW:
                injector.push(job)  # A thief is making room already.
                return False
            if compare_and_swap(self.head, head, packed(tail, tail)):
                self.overflow(tail, job, injector)
                return True

    def overflow(self, tail: int, job: object, injector: Injector) -> int:
        """The owner has claimed the whole ring, which looks empty to thieves meanwhile."""
        half = self.capacity // 2
        injector.lock()
        try:
            # Even if it is closed: dropping a job here could run finalizers under its mutex.
            for offset in range(half, self.capacity):
                injector.jobs.push(from_raw(self.slots[(tail + offset) & (self.capacity - 1)]))
            injector.jobs.push(job)
        finally:
            injector.unlock()
            # A full ring begins where it ends, so this puts the oldest half back.
            store(self.tail, (tail + half) & LOW)
        return 0

    def refill(self, injector: Injector, workers: int) -> Any:
        """Owner only. Take a fair share of the injector: return one job and queue the rest."""
        if injector.size() == 0:
            return None
        tail = peek(self.tail)
        limit = min(self.room(), self.capacity // 2)
        injector.lock()
        share = min(cython.cast(cython.ulonglong, injector.jobs.size // workers + 1), limit)
        first = injector.jobs.pop()
        while share > 1 and injector.jobs.size:
            self.slots[tail & (self.capacity - 1)] = into_raw(injector.jobs.pop())
            tail += 1
            share -= 1
        # Before the injector shrinks, so that no job is ever in neither place.
        store(self.tail, tail & LOW)
        injector.unlock()
        return first

    def pop(self) -> Any:
        """Owner only."""
        while True:
            head = load(self.head)
            steal = head >> 32
            real = head & LOW
            if real == peek(self.tail):
                return None
            if steal == real:
                steal += 1
            if compare_and_swap(self.head, head, packed(steal, real + 1)):
                return from_raw(self.slots[real & (self.capacity - 1)])

    def steal_from(self, victim: Deque) -> Any:
        """Owner only. Move the victim's older half here, and return the last of those jobs."""
        if self.room() < self.capacity // 2:
            return None
        while True:
            head = load(victim.head)
            first = head & LOW
            if head >> 32 != first:
                return None
            available = (load(victim.tail) - first) & LOW
            taken = available - available // 2
            if taken == 0:
                return None
            if compare_and_swap(victim.head, head, packed(first, first + taken)):
                break

        tail = peek(self.tail)
        mask = self.capacity - 1
        for offset in range(taken):
            self.slots[(tail + offset) & mask] = victim.slots[(first + offset) & mask]

        head = load(victim.head)
        while not compare_and_swap(victim.head, head, packed(head, head)):
            head = load(victim.head)

        self.stolen = taken
        tail += taken - 1
        job = from_raw(self.slots[tail & mask])
        store(self.tail, tail & LOW)
        return job
