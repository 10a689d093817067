"""Service mode: each connection's lock, and the order of the writes to it.

The order of locks is the loop lock, then one connection's. A thread that needs a second
connection's lets go of the first. One that needs the loop lock *lends* its connection while it
waits: the loop lock's holder may then use it, which is the only way that the two could deadlock.

A wait for it is brief: no code of the user's runs under it, but for overrides in such a protocol
as a stream's or a server's.
"""

from __future__ import annotations

import cython

if not cython.compiled:
    from typing import Any

    from wsloop._cpython.objects import address, list_pop, list_push, list_size, uncounted
    from wsloop._guard.rules import Rules
    from wsloop._native.system import (
        atomic,
        back_off,
        compare_and_swap,
        get_thread_cell,
        load,
        monotonic_ns,
        publish,
        set_thread_cell,
        spin_until,
        store,
    )
    from wsloop._scheduler.lock import LoopLock

SPIN_NS = 20_000  # Most holds are for one system call.


class Writes:
    """What one step asked of a connection while another's writes were going out."""

    if not cython.compiled:
        holder: Holder | None  # None once that step has finished writing.
        calls: list[tuple[Any, tuple[object, ...]]]


class Connection:
    """Fields are under its lock, except as noted."""

    if not cython.compiled:
        loop_lock: LoopLock  # Never changes.
        taken: atomic  # The publish in `release` releases; partner: the swap in `acquire`.
        # Set by the owner before it waits for the loop lock; partner: the load in `acquire`. It is
        # cleared under that lock, which hands the borrower's writes back.
        lent: atomic
        writer: Holder | None  # The step whose writes go out at once.
        waiting: list[Writes] | None

    def __init__(self, loop_lock: LoopLock) -> None:
        self.loop_lock = loop_lock

    def acquire(self) -> bool:
        """Return False if it is only borrowed."""
        sleep_at = 0
        while not compare_and_swap(self.taken, 0, 1):
            if load(self.lent) and self.loop_lock.held():
                return False
            now = monotonic_ns()
            sleep_at = sleep_at or now + SPIN_NS
            if now < sleep_at:
                spin_until(0)
            else:
                back_off()
        return True

    def release(self) -> None:
        publish(self.taken, 0)

    def may_write(self, holder: Holder) -> bool:
        """If not, the caller must `postpone`, so that one step's writes stay together."""
        if self.writer is None:
            list_push(holder.writing, self)
            self.writer = holder
        return self.writer is holder

    def postpone(self, holder: Holder, method: object, args: tuple[object, ...]) -> int:
        writes = self.writes_of(holder)
        if writes is None:
            writes = Writes.__new__(Writes)
            writes.holder = holder
            writes.calls = []
            self.waiting = [*(self.waiting or ()), writes]
            list_push(holder.writing, self)
        writes.calls.append((method, args))
        return 0

    def writes_of(self, holder: Holder) -> Writes | None:
        for writes in self.waiting or ():
            if writes.holder is holder:
                return writes
        return None

    def end_writes(self, holder: Holder) -> int:
        if self.writer is not holder:
            writes = self.writes_of(holder)
            if writes is not None:
                writes.holder = None
            return 0
        while self.waiting:
            writes = self.waiting[0]
            for method, args in writes.calls:
                method(*args)
            self.waiting = self.waiting[1:]
            if writes.holder is not None:
                self.writer = writes.holder  # That step is still writing.
                return 0
        self.writer = self.waiting = None
        return 0


class Holder:
    """What one of a service's threads is in the middle of. It belongs to that thread."""

    if not cython.compiled:
        loop_lock: LoopLock
        rules: Rules
        strand: Any  # The connection's strand that is running, if any.
        held: Connection | None
        borrowed: bool
        outer: list[Connection | None]  # What each `leave` goes back to.
        way_in: int  # The frame of the innermost way in that holds a connection's lock.
        outer_ways_in: list[int]
        writing: list[Connection]
        # The future whose callbacks were scheduled last, and the strands that they went to.
        future: Any
        path: tuple[Any, ...]
        read_buffer: bytearray | None

    def __init__(self, loop_lock: LoopLock, rules: Rules) -> None:
        self.loop_lock = loop_lock
        self.rules = rules
        self.outer = []
        self.outer_ways_in = []
        self.writing = []
        self.path = ()

    def enter(self, connection: Connection | None) -> int:
        """Until `leave`, hold this connection's lock and no other."""
        list_push(self.outer, self.held)
        self.swap_lock(connection)
        return 0

    def leave(self) -> int:
        self.swap_lock(list_pop(self.outer))
        return 0

    def swap_lock(self, connection: Connection | None) -> None:
        if connection is not self.held:
            if self.held is not None and not self.borrowed:
                self.held.release()
            self.held = None
            self.borrowed = connection is not None and not connection.acquire()
            self.held = connection

    def enter_by(self, way_in: int, connection: Connection) -> int:
        list_push(self.outer_ways_in, self.way_in)
        self.way_in = way_in
        return self.enter(connection)

    def leave_way_in(self) -> int:
        self.way_in = list_pop(self.outer_ways_in)
        return self.leave()

    def lend(self, lent: bool) -> None:
        if self.held is not None:
            store(self.held.lent, lent)

    def end_writes(self) -> int:
        """At the end of a callback, and at each await that may suspend it."""
        while list_size(self.writing):
            connection: Connection = list_pop(self.writing)
            self.enter(connection)
            try:
                connection.end_writes(self)
            finally:
                self.leave()
        return 0

    def end_callback(self) -> int:
        self.future = None
        self.path = ()
        while list_size(self.outer_ways_in):
            self.leave_way_in()  # Another tool has removed our hooks, or a greenlet has switched.
        return self.end_writes()


def current_holder() -> Holder | None:
    return cython.cast(Holder, uncounted(get_thread_cell()))  # type: ignore[no-any-return]


def set_current_holder(holder: Holder | None) -> Holder | None:
    """The caller keeps it alive. Return the one before."""
    before = current_holder()
    set_thread_cell(0 if holder is None else address(holder))
    return before
