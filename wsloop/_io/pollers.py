"""Ask the system which descriptors are ready, or on Windows which operations are complete.

Readiness is level-triggered. Every call needs the loop lock except `wait`, which one thread at a
time makes without the GIL and, unless `needs_lock_to_sleep`, sleeps in without the lock.
"""

from __future__ import annotations

import os

import cython

if not cython.compiled:
    from typing import Any

    from wsloop._core.home import Home
    from wsloop._native.io import (
        EVENTS_PER_DESCRIPTOR,
        QUEUE_NAME,
        READABLE,
        as_queue_events,
        packet,
        port_wait,
        queue_add_bell,
        queue_close,
        queue_event_size,
        queue_events,
        queue_mask,
        queue_open,
        queue_owner,
        queue_token,
        queue_update,
        queue_wait,
        take_packet,
    )


def queue_name() -> str:
    """Either "epoll", "kqueue" or "". The `select` module cannot say: gevent removes both."""
    return QUEUE_NAME.decode()


def os_error(result: int) -> OSError:
    return OSError(-result, os.strerror(-result))


class Poller:
    if not cython.compiled:
        sees_changes_while_waiting: bool

    def update(self, fd: int, before: int, after: int, token: int) -> int:
        """Change the events watched. Return 0 or a negated errno."""
        raise NotImplementedError

    def prepare(self) -> int:
        return 0

    def needs_lock_to_sleep(self, home: Home) -> bool:
        """Asked before each `wait` that may sleep, by the thread that drives the home queue."""
        return False

    def wait(self, timeout_ms: int) -> int:
        """Return a count for `mask` and `token` to index, or a negated errno."""
        return 0

    def mask(self, index: int) -> int:
        raise NotImplementedError

    def token(self, index: int) -> int:
        raise NotImplementedError

    def descriptors(self) -> dict[int, int]:
        """What another selector must watch, and for which events, to know that `wait` will not."""
        raise NotImplementedError

    def read_cached(self, path: str) -> bytes | None:
        """A whole file, if this poller can read it without waiting. Any failure gives None."""
        return None

    def after_fork(self, bell_fd: int) -> None:
        """In the child, let go of what is shared with the parent, and forget every watch."""

    def close(self) -> None:
        pass


class KernelQueue(Poller):
    if not cython.compiled:
        fd: int
        owner: int  # Tells whether a fork has taken `fd` away.
        highest: int  # Of the descriptors ever watched.
        # Room for an event from each of them, so that none has to wait until after the timers.
        storage: bytearray
        events: queue_events
        room: int

    def __cinit__(self) -> None:
        self.fd = -1

    def __init__(self, bell_fd: int) -> None:
        self.sees_changes_while_waiting = True
        self.open(bell_fd)

    def __dealloc__(self) -> None:
        if self.fd >= 0 and self.owner == queue_owner():
            queue_close(self.fd)

    def open(self, bell_fd: int) -> None:
        result = queue_open()
        if result >= 0:
            self.fd, self.owner = result, queue_owner()
            result = queue_add_bell(self.fd, bell_fd)
        if result < 0:
            raise os_error(result)

    def update(self, fd: int, before: int, after: int, token: int) -> int:
        result = queue_update(self.fd, fd, before, after, token)
        if fd > self.highest and not result:
            self.highest = fd
        return result

    def prepare(self) -> int:
        if self.room < EVENTS_PER_DESCRIPTOR * (self.highest + 2):
            room = EVENTS_PER_DESCRIPTOR * (2 * self.highest + 2)
            self.storage = bytearray(room * queue_event_size())
            self.events = as_queue_events(self.storage)
            self.room = room
        return 0

    def wait(self, timeout_ms: int) -> int:
        return queue_wait(self.fd, self.events, self.room, timeout_ms)

    def descriptors(self) -> dict[int, int]:
        return {self.fd: READABLE}

    def mask(self, index: int) -> int:
        return queue_mask(self.events, index)

    def token(self, index: int) -> int:
        return queue_token(self.events, index)

    def after_fork(self, bell_fd: int) -> None:
        KernelQueue.close(self)
        self.open(bell_fd)

    def close(self) -> None:
        fd, self.fd = self.fd, -1
        if fd >= 0 and self.owner == queue_owner():
            queue_close(fd)


class Epoll(KernelQueue):
    """Linux's."""


class Kqueue(KernelQueue):
    """That of macOS and the BSDs."""


class CompletionPort(Poller):
    """Windows'. A wait takes one completion, and asyncio's proactor handles it and the rest."""

    if not cython.compiled:
        port: int  # The doorbell, which the inbox closes.
        first: packet
        proactor: Any

    def __init__(self, bell_fd: int) -> None:
        self.sees_changes_while_waiting = True
        self.port = bell_fd

    def wait(self, timeout_ms: int) -> int:
        return port_wait(self.port, self.first, timeout_ms)

    def mask(self, index: int) -> int:
        self.proactor.select(0)
        return 0

    def take_first(self) -> tuple[int, int, int, int] | None:
        return take_packet(self.first)

    def close(self) -> None:
        self.proactor = None
