"""Handles on their way in from threads that do not hold the loop lock, and the loop's doorbell."""

from __future__ import annotations

import cython

from wsloop._native.host import close_bell, open_bell

if not cython.compiled:
    from typing import Any

    from wsloop._cpython.objects import list_push
    from wsloop._native.io import ring_bell
    from wsloop._native.system import (
        atomic,
        exchange,
        load,
        mutex,
        mutex_init,
        mutex_lock,
        mutex_unlock,
        peek,
        publish,
        store,
    )


class Inbox:
    """The doorbell rings only while the loop sleeps, and only once for each sleep."""

    if not cython.compiled:
        guard: mutex  # Guards items, and bell_fd against being closed in mid-write.
        items: list[Any]
        pending: atomic  # Whether items has any. Set before sleeping is read...
        sleeping: atomic  # ...and this is set before pending is read, so one side sees the other.
        # Peeks at sleeping are under the loop lock, which the sleeper released after setting it.
        bell_fd: int
        listen_fd: int

    def __cinit__(self) -> None:
        mutex_init(self.guard)
        self.items = []
        self.listen_fd = self.bell_fd = -1

    def open(self) -> None:
        self.listen_fd, self.bell_fd = open_bell()

    def close(self) -> None:
        descriptors = {self.listen_fd, self.bell_fd} - {-1}
        mutex_lock(self.guard)
        self.listen_fd = self.bell_fd = -1
        mutex_unlock(self.guard)
        for descriptor in descriptors:
            close_bell(descriptor)

    def after_fork(self) -> None:
        """With the parent's doorbell, each process would hear, and swallow, the other's rings."""
        mutex_init(self.guard)
        self.close()
        self.open()

    def put(self, item: object) -> int:
        mutex_lock(self.guard)
        try:
            list_push(self.items, item)
            if not peek(self.pending):
                store(self.pending, 1)
        finally:
            mutex_unlock(self.guard)
        self.wake()
        return 0

    def swap(self, empty: list[Any]) -> list[Any]:
        mutex_lock(self.guard)
        items = self.items
        self.items = empty
        publish(self.pending, 0)
        mutex_unlock(self.guard)
        return items

    def wake(self) -> None:
        if load(self.sleeping) and exchange(self.sleeping, 0):
            self.ring()

    def ring(self) -> None:
        mutex_lock(self.guard)
        if self.bell_fd >= 0:
            ring_bell(self.bell_fd)
        mutex_unlock(self.guard)
