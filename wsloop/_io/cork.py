"""Whole-app mode: send a step's first two writes to a connection in one packet.

A packet costs the kernel more than a short response costs its library, all of it under the loop
lock, and servers write a head and then a body. Once a connection has shown that habit, its first
write is sent with MSG_MORE. The kernel has the bytes at once, so errors and flow control are as
ever; it transmits them with the second write, or when the step lets go of the lock.
"""

from __future__ import annotations

import cython

if not cython.compiled:
    from typing import Any

    from wsloop._guard.thread import stepping_thread
    from wsloop._io.sockets import fileno, send_buffer, send_part, transmit
    from wsloop._native.system import monotonic_ns
    from wsloop._scheduler.lock import LoopLock

QUICK_NS = 200_000
TRUSTED = 3  # Quick pairs in a row.
DISTRUSTED = -100  # After bytes were kept waiting.


class Habit:
    """How one TCP connection is written to. Under the loop lock."""

    if not cython.compiled:
        sock: Any
        quick_pairs: int

    def __init__(self, sock: Any) -> None:
        self.sock = sock


class Cork:
    """Follows the connection that the running step wrote to last. Under the loop lock."""

    if not cython.compiled:
        lock: LoopLock
        habit: Habit | None
        first_write_ns: int  # 0 once the second has come.
        holding: bool

    def __init__(self, lock: LoopLock) -> None:
        self.lock = lock

    def send(self, habit: Habit, data: Any, size: Any) -> int:
        """As `send_buffer`."""
        if habit is not self.habit:
            return self.send_first(habit, data, size)
        if self.first_write_ns:
            self.learn(habit, True)
        sent = send_buffer(fileno(habit.sock), data, size)
        if sent > 0:
            self.holding = False
        return sent

    def send_first(self, habit: Habit, data: Any, size: Any) -> int:
        self.pull()
        thread = stepping_thread()
        if thread is None or thread.lock is not self.lock:
            return send_buffer(fileno(habit.sock), data, size)  # Nothing would pull the cork.
        self.habit = habit
        self.holding = habit.quick_pairs >= TRUSTED
        fd = fileno(habit.sock)
        sent = send_part(fd, data, size) if self.holding else send_buffer(fd, data, size)
        self.first_write_ns = monotonic_ns()
        return sent

    def learn(self, habit: Habit, paired: bool) -> None:
        quick = monotonic_ns() - self.first_write_ns < QUICK_NS
        self.first_write_ns = 0
        if paired and quick:
            habit.quick_pairs = min(habit.quick_pairs + 1, TRUSTED)
        elif self.holding and not quick:
            habit.quick_pairs = DISTRUSTED
        else:
            habit.quick_pairs = min(habit.quick_pairs, 0)

    def pull(self) -> None:
        """The step has ended, let go of the lock, or turned to another connection."""
        habit = self.habit
        if habit is None:
            return
        self.habit = None
        if self.first_write_ns:
            self.learn(habit, False)
        if self.holding:
            self.holding = False
            transmit(fileno(habit.sock))
