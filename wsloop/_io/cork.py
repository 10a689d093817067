"""Keep packets out of the time under the loop lock.

A packet costs the kernel more than a short response costs its library, all of it under the loop
lock, and servers write a head and then a body. In whole-app mode, once a connection has shown that
pattern, its first write is sent with MSG_MORE. The kernel has the bytes at once, so errors and flow
control are as ever; it transmits them with the second write, or when the step lets go of the lock.

Service mode holds back a client's query likewise, until just after the lock is released. Sending
it wakes the database, which may take this very core while the other workers wait for the lock.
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


class WritePattern:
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
        pattern: WritePattern | None
        first_write_ns: int  # 0 once the second has come.
        holding: bool
        query: Any  # The socket of a client that the running connection's step has written to.

    def __init__(self, lock: LoopLock) -> None:
        self.lock = lock

    def send(self, pattern: WritePattern, data: Any, size: Any) -> int:
        """As `send_buffer`."""
        if pattern is not self.pattern:
            return self.send_first(pattern, data, size)
        if self.first_write_ns:
            self.learn(pattern, True)
        sent = send_buffer(fileno(pattern.sock), data, size)
        if sent > 0:
            self.holding = False
        return sent

    def send_query(self, sock: Any, data: Any, size: Any) -> int:
        """As `send_buffer`."""
        thread = stepping_thread()
        if thread is None or thread.lock is not self.lock or not thread.one_stretch:
            return send_buffer(fileno(sock), data, size)
        if self.query is not sock:
            transmit_query(self.take_query())
            self.query = sock
        return send_part(fileno(sock), data, size)

    def take_query(self) -> Any:
        sock, self.query = self.query, None
        return sock

    def send_first(self, pattern: WritePattern, data: Any, size: Any) -> int:
        self.pull()
        thread = stepping_thread()
        if thread is None or thread.lock is not self.lock:
            return send_buffer(fileno(pattern.sock), data, size)  # Nothing would pull the cork.
        self.pattern = pattern
        self.holding = pattern.quick_pairs >= TRUSTED
        fd = fileno(pattern.sock)
        sent = send_part(fd, data, size) if self.holding else send_buffer(fd, data, size)
        self.first_write_ns = monotonic_ns()
        return sent

    def learn(self, pattern: WritePattern, paired: bool) -> None:
        quick = monotonic_ns() - self.first_write_ns < QUICK_NS
        self.first_write_ns = 0
        if paired and quick:
            pattern.quick_pairs = min(pattern.quick_pairs + 1, TRUSTED)
        elif self.holding and not quick:
            pattern.quick_pairs = DISTRUSTED
        else:
            pattern.quick_pairs = min(pattern.quick_pairs, 0)

    def pull(self) -> None:
        """The step has ended, let go of the lock, or turned to another connection."""
        if self.query is not None and stepping_thread() is not None:
            transmit_query(self.take_query())  # At a step's end, its strand does this.
        pattern = self.pattern
        if pattern is None:
            return
        self.pattern = None
        if self.first_write_ns:
            self.learn(pattern, False)
        if self.holding:
            self.holding = False
            transmit(fileno(pattern.sock))


def transmit_query(sock: Any) -> None:
    if sock is not None:
        transmit(fileno(sock))
