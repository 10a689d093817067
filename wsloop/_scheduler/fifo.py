"""An unbounded first-in, first-out queue with no lock of its own."""

from __future__ import annotations

import cython

if not cython.compiled:
    from typing import Any

    from wsloop._cpython.objects import list_get, list_push, list_size, list_swap


class Fifo:
    """A ring over a list, so that the garbage collector sees what is queued.

    No method runs Python code, so callers may hold a mutex and finalizers cannot re-enter.
    """

    if not cython.compiled:
        ring: list[Any]
        mask: int
        head: int
        size: int

    def __init__(self) -> None:
        self.ring = [None] * 4
        self.mask = 3

    def push(self, item: object) -> int:
        if self.size > self.mask:
            self.grow()
        list_swap(self.ring, (self.head + self.size) & self.mask, item)
        self.size += 1
        return 0

    def push_front(self, item: object) -> int:
        if self.size > self.mask:
            self.grow()
        self.head = (self.head - 1) & self.mask
        list_swap(self.ring, self.head, item)
        self.size += 1
        return 0

    def pop(self) -> Any:
        """Remove the oldest item, or return None if there is none."""
        if self.size == 0:
            return None
        index = self.head
        self.head = (index + 1) & self.mask
        self.size -= 1
        return list_swap(self.ring, index, None)

    def item(self, position: int) -> Any:
        """Look at an item without removing it; position must be under size."""
        return list_get(self.ring, (self.head + position) & self.mask)

    def grow(self) -> int:
        capacity = self.mask + 1
        while list_size(self.ring) < 2 * capacity:
            list_push(self.ring, None)
        for index in range(self.head):
            list_swap(self.ring, capacity + index, list_swap(self.ring, index, None))
        self.mask = 2 * capacity - 1
        return 0
