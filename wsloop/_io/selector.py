"""The poller for any Unix: the standard library's selector.

A selector is Python code, so on the main thread signal handlers run in the middle of its sleep,
and they need the loop lock. That thread therefore sleeps with the lock while no worker could want
it. Once one could, a helper thread does the sleeping.
"""

from __future__ import annotations

import contextlib
import errno
import os
import selectors
import sys
import threading
import time

import cython

from wsloop._scheduler.launch import Launch

if not cython.compiled:
    from wsloop._core.home import Home
    from wsloop._io.pollers import Poller
    from wsloop._native.io import READABLE, ring_bell
    from wsloop._scheduler.parker import Parker

Selector = getattr(selectors, "PollSelector", selectors.DefaultSelector)


def select_in_parts(
    keys: list[selectors.SelectorKey], may_sleep: bool
) -> list[tuple[selectors.SelectorKey, int]]:
    """poll() takes no more descriptors than the process may open, and that limit can be lowered."""
    ready: list[tuple[selectors.SelectorKey, int]] = []
    size = max(os.sysconf("SC_OPEN_MAX"), 1)
    for start in range(0, len(keys), size):
        part = Selector()
        for key in keys[start : start + size]:
            part.register(key.fd, key.events, key.data)
        ready += part.select(0)
    if may_sleep and not ready:
        time.sleep(0.005)
    return ready


class Poll(Poller):
    """Fields belong to the thread that waits, which lends them to the helper for one sleep."""

    if not cython.compiled:
        changes: dict[int, tuple[int, int]]  # Under the lock: events and a token, by descriptor.
        unapplied: dict[int, tuple[int, int]]
        selector: selectors.BaseSelector
        listen_fd: int
        ready: list[tuple[int, int]]
        error: BaseException | None
        helper: Launch | None
        asked: Parker
        answered: Parker
        helpers_bell: int  # If the next sleep is the helper's, the descriptor that ends it; or -1.
        timeout_ms: int

    def __init__(self, bell_fd: int) -> None:
        self.after_fork(bell_fd)

    def after_fork(self, bell_fd: int) -> None:
        self.changes, self.unapplied, self.ready = {bell_fd: (READABLE, 0)}, {}, []
        self.selector, self.listen_fd = Selector(), bell_fd
        self.helper, self.helpers_bell = None, -1

    def update(self, fd: int, before: int, after: int, token: int) -> int:
        try:
            if after:
                os.fstat(fd)  # epoll refuses a closed descriptor here, and callers count on it.
        except OSError as error:
            return -(error.errno or 0)
        self.changes[fd] = after, token
        return 0

    def prepare(self) -> int:
        self.unapplied.update(self.changes)
        self.changes.clear()
        return 0

    def apply_changes(self) -> None:
        """Safe to repeat, should a signal handler raise."""
        for fd, (events, token) in self.unapplied.items():
            if fd in self.selector.get_map():
                self.selector.unregister(fd)
            if events:
                self.selector.register(fd, events, token)
        self.unapplied.clear()

    def descriptors(self) -> dict[int, int]:
        self.prepare()
        self.apply_changes()
        return {key.fd: key.events for key in self.selector.get_map().values()}

    def needs_lock_to_sleep(self, home: Home) -> bool:
        if threading.get_ident() != threading.main_thread().ident:
            return False
        if home.router is None:
            return True
        with contextlib.suppress(RuntimeError):  # With no thread to be had, handlers go unlocked.
            self.start_helper()
            self.helpers_bell = home.inbox.bell_fd
        return False

    def start_helper(self) -> None:
        if self.helper is None:
            self.asked, self.answered = Parker(), Parker()
            helper = Launch("wsloop-poller", self.help, deaf=True)
            try:
                helper.begin()
            except BaseException:
                self.helper = None if helper.call_off() else helper
                raise
            self.helper = helper

    def help(self) -> None:
        while True:
            with cython.nogil:
                while not self.asked.park(-1, 0):
                    pass
            if not self.timeout_ms:
                return
            self.select(self.timeout_ms)
            self.answered.unpark()

    def wait(self, timeout_ms: int) -> int:
        bell, self.helpers_bell = self.helpers_bell, -1
        if bell >= 0 and timeout_ms:
            self.timeout_ms = timeout_ms
            self.asked.unpark()
            while not self.answered.park(-1, 0):
                ring_bell(bell)  # A signal has come.
        else:
            with cython.gil:
                self.select(timeout_ms)
        with cython.gil:
            return len(self.ready)

    def select(self, timeout_ms: int) -> None:
        try:
            self.apply_changes()
            try:
                found = self.selector.select(None if timeout_ms < 0 else timeout_ms / 1e3)
            except OSError as error:
                keys = list(self.selector.get_map().values())
                if error.errno != errno.EINVAL or len(keys) <= os.sysconf("SC_OPEN_MAX"):
                    raise
                found = select_in_parts(keys, timeout_ms != 0)
            self.ready = [(events, key.data) for key, events in found if self.is_news(key.fd)]
        except BaseException as error:
            self.error, self.ready = error, [(0, 0)]  # For `mask`, as `wait` cannot raise.

    def is_news(self, fd: int) -> bool:
        if fd == self.listen_fd:
            os.read(fd, 4096)
            return False
        try:
            os.fstat(fd)
        except OSError as error:
            if error.errno == errno.EBADF:
                # Closed behind the loop's back: forget it, as epoll does, or poll() would spin.
                self.selector.unregister(fd)
                return False
        return True

    def mask(self, index: int) -> int:
        error, self.error = self.error, None
        if error is not None:
            raise error
        return self.ready[index][0]

    def token(self, index: int) -> int:
        return self.ready[index][1]

    def close(self) -> None:
        helper, self.helper = self.helper, None
        if helper is not None and not sys.is_finalizing():
            self.timeout_ms = 0
            self.asked.unpark()
            helper.join()
