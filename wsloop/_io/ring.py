"""The io_uring poller: epoll says which sockets are ready, and one call reads them all.

No request outlives the call that submits it. So the kernel never keeps a closed socket open or
fills a buffer later, and there is nothing to cancel. Writes do not go through the ring: to
batch them is to hold them back, and asyncio has sent a write by the time that it returns.
Files do, but only those that can be read without waiting.
"""

from __future__ import annotations

import os
import sys

import cython

if not cython.compiled:
    from wsloop._io.pollers import Epoll, os_error
    from wsloop._io.uring import (
        EAGAIN,
        copy_bytes,
        memory_of,
        uring,
        uring_close,
        uring_open,
        uring_prepare_receive,
        uring_read_cached,
        uring_run,
    )

SLOTS = 64  # The length of Ring.results.
SLOT_SIZE = 16 * 1024
FILE_ROOM = 256 * 1024  # A larger copy would hold up the loop for longer than a thread costs it.


class Ring:
    """Under the loop lock. Add sockets, run, then take each outcome by its place in line."""

    if not cython.compiled:
        state: uring
        storage: bytearray
        results: list[int]
        used: int
        usable: bool
        searches: int  # For sockets to add.
        batches: int

    def __init__(self) -> None:
        self.storage = bytearray(SLOTS * SLOT_SIZE)
        result = uring_open(self.state, SLOTS)
        if result < 0:
            raise os_error(result)
        self.usable = True

    def __dealloc__(self) -> None:
        uring_close(self.state)

    def close(self) -> None:
        self.usable = False
        uring_close(self.state)

    def add(self, fd: int) -> None:
        """At most SLOTS times before a run, and only while the ring is usable."""
        place = memory_of(self.storage) + self.used * SLOT_SIZE
        uring_prepare_receive(self.state, fd, place, SLOT_SIZE, self.used)
        self.results[self.used] = -EAGAIN
        self.used += 1

    def run(self) -> None:
        uring_run(self.state, self.results)
        self.used = 0
        self.batches += 1

    def outcome(self, slot: int) -> bytes | int | None:
        """Bytes, empty at the end of the stream; a negated errno; or None if nothing was read."""
        result = self.results[slot]
        if result >= 0:
            return copy_bytes(memory_of(self.storage) + slot * SLOT_SIZE, result)
        return None if result == -EAGAIN else result


class Uring(Epoll):
    if not cython.compiled:
        ring: Ring

    def __init__(self, bell_fd: int) -> None:
        self.ring = Ring()
        super().__init__(bell_fd)

    def read_cached(self, path: str) -> bytes | None:
        name = os.fsencode(path)
        ring = self.ring
        if not ring.usable or b"\0" in name:
            return None
        size = uring_read_cached(ring.state, name, memory_of(ring.storage), FILE_ROOM)
        if not size:
            return None
        data = copy_bytes(memory_of(ring.storage), size)
        sys.audit("open", path, "r", os.O_RDONLY | os.O_CLOEXEC)
        return data

    def after_fork(self, bell_fd: int) -> None:
        self.ring.close()  # The queues are shared memory, and stay the parent's.
        super().after_fork(bell_fd)

    def close(self) -> None:
        self.ring.close()
        super().close()
