"""A hierarchical timer wheel: 6 levels of 64 slots, 1 ms a tick, O(1) insert and cancel.

The wheel only sorts roughly. Entries whose tick has begun move to a small heap, which releases
them in deadline order, neither early nor rounded up. Entries beyond the top level wait in a
slot of their own, where they cannot hide nearer ones. The wheel reads no clock and takes no
lock: its caller passes the time in and serialises the calls.
"""

from __future__ import annotations

import cython

if not cython.compiled:
    from typing import Any

    from wsloop._cpython.objects import (
        borrowed,
        list_get,
        list_peek,
        list_pop,
        list_push,
        list_remove,
        list_size,
        list_swap,
    )
    from wsloop._native.system import highest_bit, lowest_bit

LEVELS = 6
FAR = 384  # The slot after the last level's.
SPAN_BITS = 36
SWOLLEN_SIZE = 1024
LAST_TICK = 2**62
INFINITY = float("inf")

UNFILED = 0  # Otherwise Entry.place is IN_HEAP, or one more than its slot.
IN_HEAP = -1


def tick_of(seconds: float) -> int:
    if not seconds > 0:
        return 0
    return cython.cast(cython.ulonglong, seconds * 1000) if seconds < 4e15 else LAST_TICK


def precedes(first: Entry, second: Entry) -> bool:
    if first.deadline == second.deadline:
        return first.sequence < second.sequence
    return first.deadline < second.deadline


class Entry:
    if not cython.compiled:
        deadline: float
        sequence: int
        place: int
        index: int  # In its slot or the heap.


class Wheel:
    """No method drops the last reference to an entry, so no finalizer can re-enter one."""

    if not cython.compiled:
        slots: list[list[Entry]]
        occupied: list[int]  # A bit for each slot of each level.
        swollen: list[bool]  # For each slot: its list has grown enough to be worth freeing.
        heap: list[Entry]
        elapsed: int
        inserted: int
        size: int

    def __init__(self) -> None:
        # All at once: allocating later could run a finalizer that sets or cancels a timer.
        self.slots = [[] for _ in range(FAR + 2)]
        self.heap = []

    def insert(self, entry: Entry, deadline: float) -> int:
        """An entry is inserted once. A deadline of NaN is due at once, as in asyncio."""
        entry.deadline = deadline if deadline == deadline else -INFINITY
        entry.sequence = self.inserted
        self.inserted += 1
        self.file(entry)
        self.size += 1
        return 0

    def cancel(self, entry: Entry) -> int:
        if entry.place == UNFILED:
            return 0
        slot = entry.place - 1
        entry.place = UNFILED
        self.size -= 1
        if slot < 0:
            last = list_pop(self.heap)
            return 0 if last is entry else self.settle(last, entry.index)
        entries = self.entries_in(slot)
        others = list_size(cython.cast(list, entries)) - 1
        cython.cast(Entry, list_peek(entries, others)).index = entry.index
        list_remove(entries, entry.index)
        if not others:
            self.mark_empty(slot)
            self.trim(slot, cython.cast(list, entries))
        return 0

    def pop_due(self, now: float) -> Entry | None:
        """Remove the earliest entry whose deadline is not after `now`."""
        tick = tick_of(now)
        if tick > self.elapsed:
            self.advance(tick)
        first = self.first_in_heap()
        if first is None or first.deadline > now:
            return None
        self.cancel(first)
        return first

    def next_deadline(self, scan_limit: int) -> float:
        """The earliest deadline, or a bound below it if that takes over `scan_limit` looks."""
        first = self.first_in_heap()
        if first is not None:
            return first.deadline
        slot = self.next_slot()
        if slot < 0:
            return INFINITY
        entries = list_get(self.slots, slot)
        if list_size(entries) > scan_limit:
            return self.start_of(slot) / 1000.0
        earliest = INFINITY
        for index in range(list_size(entries)):
            entry = list_get(entries, index)
            earliest = min(earliest, entry.deadline)
        return earliest

    def clear(self) -> list[Entry]:
        """Return the entries, so that their finalizers run only once the wheel is in order."""
        removed = [entry for entries in [self.heap, *self.slots] for entry in entries]
        for entry in removed:
            self.cancel(entry)
        return removed

    def file(self, entry: Entry) -> int:
        tick = tick_of(entry.deadline)
        if tick <= self.elapsed:
            self.push_heap(entry)
            return 0
        # The level comes from the highest bit that differs, not from the distance.
        level = highest_bit(tick ^ self.elapsed) // 6
        if level >= LEVELS:
            level = LEVELS
            slot = FAR
        else:
            slot = level * 64 + (tick >> 6 * level & 63)
        entries = self.entries_in(slot)
        entry.index = list_size(cython.cast(list, entries))
        list_push(cython.cast(list, entries), entry)
        entry.place = slot + 1
        if entry.index == SWOLLEN_SIZE:
            self.swollen[slot] = True
        self.occupied[level] |= cython.cast(cython.ulonglong, 1) << slot % 64
        return 0

    def entries_in(self, slot: int) -> borrowed:
        """Counting references would be half the cost of setting and cancelling a timer here."""
        return list_peek(cython.cast(borrowed, self.slots), slot)

    def mark_empty(self, slot: int) -> None:
        self.occupied[slot // 64] &= ~(cython.cast(cython.ulonglong, 1) << slot % 64)

    def trim(self, slot: int, empty: Any) -> int:
        """Bursts land in each slot in turn, and would leave every list at its greatest size."""
        if self.swollen[slot]:
            self.swollen[slot] = False
            empty.clear()
        return 0

    def next_slot(self) -> int:
        """No level wraps around, so its lowest occupied slot is its next."""
        for level in range(LEVELS + 1):
            if self.occupied[level]:
                return level * 64 + lowest_bit(self.occupied[level])
        return -1

    def start_of(self, slot: int) -> int:
        if slot == FAR:
            return ((self.elapsed >> SPAN_BITS) + 1) << SPAN_BITS
        shift = slot // 64 * 6
        return ((self.elapsed >> shift + 6 << 6) + slot % 64) << shift

    def advance(self, tick: int) -> int:
        """Jump from slot to slot, refiling each one's entries lower down."""
        while True:
            slot = self.next_slot()
            if slot < 0 or self.start_of(slot) > tick:
                self.elapsed = max(self.elapsed, tick)
                return 0
            # With only far entries left there is nothing to skip over.
            self.elapsed = tick if slot == FAR else self.start_of(slot)
            entries = list_get(self.slots, slot)
            if slot == FAR:
                # Some will be filed there again, so it trades places with an empty spare.
                list_swap(self.slots, FAR, list_swap(self.slots, FAR + 1, entries))
            self.mark_empty(slot)
            while list_size(entries):
                self.file(list_pop(entries))
            self.trim(slot, entries)

    def first_in_heap(self) -> Entry | None:
        return list_get(self.heap, 0) if list_size(self.heap) else None

    def push_heap(self, entry: Entry) -> int:
        list_push(self.heap, entry)
        entry.place = IN_HEAP
        return self.settle(entry, list_size(self.heap) - 1)

    def settle(self, entry: Entry, index: int) -> int:
        """Put an entry in the heap's gap at `index`, moving the gap up or down to suit."""
        while index:
            other = list_get(self.heap, (index - 1) // 2)
            if not precedes(entry, other):
                break
            index = self.fill_gap(index, other)
        size = list_size(self.heap)
        while 2 * index + 1 < size:
            other = list_get(self.heap, 2 * index + 1)
            if 2 * index + 2 < size:
                sibling = list_get(self.heap, 2 * index + 2)
                if precedes(sibling, other):
                    other = sibling
            if not precedes(other, entry):
                break
            index = self.fill_gap(index, other)
        self.fill_gap(index, entry)
        return 0

    def fill_gap(self, index: int, entry: Entry) -> int:
        """Return the gap that the entry leaves."""
        left = entry.index
        entry.index = index
        list_swap(self.heap, index, entry)
        return left
