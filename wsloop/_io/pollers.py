"""Ask the system which descriptors are ready: epoll on Linux, poll() elsewhere.

Both are level-triggered. Every call needs the loop lock except `wait`, which one thread at a
time makes without the lock or the GIL.
"""

from __future__ import annotations

import os
import select

import cython

if not cython.compiled:
    from typing import Any

    from wsloop._native.io import (
        READABLE,
        as_poll_entries,
        epoll_events,
        epoll_mask,
        epoll_token,
        epoll_update,
        epoll_wait,
        poll_entries,
        poll_entry_size,
        poll_is_closed,
        poll_mask,
        poll_set,
        poll_wait,
    )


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

    def wait(self, timeout_ms: int) -> int:
        """Return a count for `mask` and `token` to index, or a negated errno."""
        return 0

    def mask(self, index: int) -> int:
        raise NotImplementedError

    def token(self, index: int) -> int:
        raise NotImplementedError

    def read_cached(self, path: str) -> bytes | None:
        """A whole file, if this poller can read it without waiting. Any failure gives None."""
        return None

    def after_fork(self) -> None:
        """In the child, let go of what is shared with the parent. Watches may be forgotten."""

    def close(self) -> None:
        pass


class Epoll(Poller):
    if not cython.compiled:
        bell_fd: int
        epoll: Any
        fd: int
        events: epoll_events

    def __init__(self, bell_fd: int) -> None:
        self.sees_changes_while_waiting = True
        self.bell_fd = bell_fd
        self.open()

    def open(self) -> None:
        self.epoll = select.epoll()
        self.fd = self.epoll.fileno()
        # Edge-triggered, so that it need never be read. Its token names no watch.
        self.epoll.register(self.bell_fd, select.EPOLLIN | select.EPOLLET)

    def update(self, fd: int, before: int, after: int, token: int) -> int:
        return epoll_update(self.fd, fd, before, after, token)

    def wait(self, timeout_ms: int) -> int:
        return epoll_wait(self.fd, self.events, timeout_ms)

    def mask(self, index: int) -> int:
        return epoll_mask(self.events, index)

    def token(self, index: int) -> int:
        return epoll_token(self.events, index)

    def after_fork(self) -> None:
        Epoll.close(self)
        self.open()

    def close(self) -> None:
        self.fd = -1
        self.epoll.close()


class Poll(Poller):
    if not cython.compiled:
        bell_fd: int
        watched: dict[int, tuple[int, int]]
        changed: bool
        # What the waiting thread sees: a snapshot of `watched`, after the doorbell.
        storage: bytearray
        entries: poll_entries
        tokens: list[int]
        size: int

    def __init__(self, bell_fd: int) -> None:
        self.bell_fd = bell_fd
        self.watched = {bell_fd: (READABLE, 0)}
        self.changed = True

    def update(self, fd: int, before: int, after: int, token: int) -> int:
        if after:
            try:
                os.fstat(fd)  # epoll refuses a closed descriptor here, and callers count on it.
            except OSError as error:
                return -(error.errno or 0)
            self.watched[fd] = after, token
        else:
            self.watched.pop(fd, None)
        self.changed = True
        return 0

    def prepare(self) -> int:
        while self.changed:
            self.changed = False
            watched = list(self.watched.items())
            self.size = len(watched)
            self.storage = bytearray(self.size * poll_entry_size())
            self.entries = as_poll_entries(self.storage)
            self.tokens = [token for _, (_, token) in watched]
            for index, (fd, (mask, _)) in enumerate(watched):
                poll_set(self.entries, index, fd, mask)
        return 0

    def wait(self, timeout_ms: int) -> int:
        result = poll_wait(self.entries, self.size, timeout_ms)
        return self.size if result > 0 else result

    def mask(self, index: int) -> int:
        mask = poll_mask(self.entries, index)
        if mask and index == 0:
            os.read(self.bell_fd, 4096)
        elif poll_is_closed(self.entries, index):
            # Closed behind the loop's back: forget it, as epoll does, or poll() would spin.
            token = self.token(index)
            fd = cython.cast(cython.uint, token)
            if self.watched.get(fd, (0, 0))[1] == token:
                self.update(fd, mask, 0, 0)
            return 0
        return mask

    def token(self, index: int) -> int:
        return self.tokens[index]
