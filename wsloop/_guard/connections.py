"""Service mode: each connection's lock, and the order of the writes to it.

The order of locks is the loop lock, then one connection's. A thread that needs a second
connection's lets go of the first. One that needs the loop lock *lends* its connection while it
waits: the loop lock's holder may then use it, which is the only way that the two could deadlock.

A wait for it is brief, unless it is lent, or its owner is in the user's code: a finalizer, or an
override in a stream's or a server's protocol. If that owner, or the loop lock's holder that it
waits for, is blocked on a thread lock of the waiter's, the waiter *overtakes* it (see `cycles`).
The loop lock's holder counts as blocked on whatever blocks the connection that it waits for.
"""

from __future__ import annotations

import sys

import cython

from wsloop._guard import cycles
from wsloop._scheduler.lock import class_that_raises

if not cython.compiled:
    from typing import Any

    from wsloop._cpython.frames import current_frame
    from wsloop._cpython.interrupts import raise_in_thread
    from wsloop._cpython.objects import address, list_pop, list_push, list_size, uncounted
    from wsloop._cpython.threads import add_headroom
    from wsloop._guard.rules import HEADROOM, Rules
    from wsloop._guard.stack import frames_leaving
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
        thread_id,
    )
    from wsloop._scheduler.lock import FIRST_LOOK_NS, THOROUGH_LOOK_NS, LoopLock

SPIN_NS = 20_000  # Most holds are for one system call.
OWNED = 0  # With the next, what `acquire` returns if it overtook no thread.
BORROWED = 1

# By thread id: the connection that a loop lock's holder sleeps for. A dict locks for itself.
# The sleeper cannot go on until it has removed its entry, so an overtaker removes that first.
sleepers: dict[int, Connection] = {}


class Writes:
    """What one step asked of a connection while another's writes were going out."""

    if not cython.compiled:
        holder: Holder | None  # None once that step has finished writing.
        calls: list[tuple[Any, tuple[object, ...]]]


class Connection:
    """Fields are under its lock, except as noted."""

    if not cython.compiled:
        loop_lock: LoopLock  # Never changes.
        # A thread id, or 0. The publish in `release` releases; partner: the swap in `acquire`.
        # An overtaken owner sees its overtaker's writes through the thread lock that it waits for.
        owner: atomic
        # Set by the owner before it waits for the loop lock; partner: the loads in `wait` and
        # `blocker`. It is cleared under that lock, which hands the borrower's writes back.
        lent: atomic
        writer: Holder | None  # The step whose writes go out at once.
        waiting: list[Writes] | None

    def __init__(self, loop_lock: LoopLock) -> None:
        self.loop_lock = loop_lock

    def acquire(self, entry: int) -> int:
        """Return OWNED, BORROWED or the id of the thread overtaken. `entry` is as `Holder`'s."""
        return OWNED if compare_and_swap(self.owner, 0, thread_id()) else self.wait(entry)

    def wait(self, entry: int) -> int:
        """Never raises, as its caller may be going back to a hold that it must have."""
        began = monotonic_ns()
        interval, look_at = FIRST_LOOK_NS, began + FIRST_LOOK_NS
        outcome, interruption = OWNED, None
        while not outcome and not compare_and_swap(self.owner, 0, thread_id()):
            now = monotonic_ns()
            if load(self.lent) and self.loop_lock.held():
                outcome = BORROWED
            elif now < began + SPIN_NS:
                spin_until(0)
            elif now < look_at:
                self.sleep()
            else:
                add_headroom(HEADROOM)
                try:
                    outcome = self.overtake(entry, now - began, interval == THOROUGH_LOOK_NS)
                except BaseException as error:
                    interruption = class_that_raises(error)
                add_headroom(-HEADROOM)
                interval = min(2 * interval, THOROUGH_LOOK_NS)
                look_at = monotonic_ns() + interval
        if interruption is not None:
            raise_in_thread(thread_id(), interruption)
        return outcome

    def sleep(self) -> None:
        has_loop_lock = self.loop_lock.held()
        if has_loop_lock:
            sleepers[thread_id()] = self
        back_off()
        while has_loop_lock and sleepers.pop(thread_id(), None) is None:
            back_off()

    def blocker(self, owner: int) -> int:
        return blocker_of(self.loop_lock.running_holder()) if load(self.lent) else owner

    def overtake(self, entry: int, waited_ns: int, thorough: bool) -> int:
        """Return the owner's id if it could be overtaken, or else 0."""
        owner = load(self.owner)
        blocker = self.blocker(owner)
        if not (owner and blocker and current_frame()):
            return 0
        # The look is Python code, so it may run finalizers, and those need the guard.
        evidence = sys.call_tracing(cycles.find_cycle, (blocker, frames_leaving(entry), thorough))
        if evidence is not None and self.blocker(owner) == blocker:
            return owner if compare_and_swap(self.owner, owner, thread_id()) else 0
        watchdog: Any = self.loop_lock.on_long_wait
        if thorough and watchdog is not None:
            sys.call_tracing(watchdog, (blocker, waited_ns / 1e9, "a connection's lock"))
        return 0

    def release(self) -> None:
        publish(self.owner, 0)

    def hand_back(self, owner: int, lent: bool) -> None:
        """If a signal has broken the owner's wait, it may have gone on and released the lock."""
        if compare_and_swap(self.owner, thread_id(), owner) and lent:
            store(self.lent, True)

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
        entry: int  # The frame whose exit ends the hold; one more for a compiled call from it.
        borrowed: bool
        overtaken: int  # The id of the thread whose hold this one is using, or 0.
        overtaken_had_lent: bool
        outer: list[Connection | None]  # What each `leave` goes back to.
        outer_entries: list[int]  # Of the holds among those that were let go meanwhile.
        way_in: int  # The frame of the innermost way in that holds a connection's lock.
        outer_ways_in: list[int]
        writing: list[Connection]
        in_callback: bool  # If not, as in a finalizer between two, nothing would end its writes.
        # The future whose callbacks were scheduled last, and the strands that they went to.
        future: Any
        path: tuple[Any, ...]
        read_buffer: bytearray | None

    def __init__(self, loop_lock: LoopLock, rules: Rules) -> None:
        self.loop_lock = loop_lock
        self.rules = rules
        self.outer = []
        self.outer_entries = []
        self.outer_ways_in = []
        self.writing = []
        self.path = ()

    def enter(self, connection: Connection | None) -> int:
        """Until `leave`, hold this connection's lock and no other."""
        return self.enter_from(0 if connection is None else current_frame() + 1, connection)

    def enter_from(self, entry: int, connection: Connection | None) -> int:
        list_push(self.outer, self.held)
        if connection is not self.held:
            if self.held is not None:
                list_push(self.outer_entries, self.entry)
            self.swap_lock(connection, entry)
        return 0

    def leave(self) -> int:
        connection: Connection | None = list_pop(self.outer)
        if connection is not self.held:
            self.swap_lock(connection, 0 if connection is None else list_pop(self.outer_entries))
        return 0

    def swap_lock(self, connection: Connection | None, entry: int) -> None:
        if self.held is not None:
            if self.overtaken:
                self.held.hand_back(self.overtaken, self.overtaken_had_lent)
            elif not self.borrowed:
                self.held.release()
        self.held, self.borrowed, self.overtaken = None, False, 0
        if connection is not None:
            outcome = connection.acquire(entry)
            self.held, self.entry = connection, entry
            if outcome == BORROWED:
                self.borrowed = True
            elif outcome != OWNED:
                self.overtaken, self.overtaken_had_lent = outcome, load(connection.lent) != 0

    def enter_by(self, way_in: int, connection: Connection) -> int:
        list_push(self.outer_ways_in, self.way_in)
        self.way_in = way_in
        return self.enter_from(way_in, connection)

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
        return self.end_all_writes()

    def end_all_writes(self) -> int:
        self.in_callback = True  # Or each write that waited for ours would start this again.
        try:
            return self.end_writes()
        finally:
            self.in_callback = False


def blocker_of(holder: int) -> int:
    """A loop lock's holder itself, or the owner of the connection that it sleeps for."""
    connection: Connection | None = sleepers.get(holder)
    return holder if connection is None else load(connection.owner)


def detain(holder: int, blocker: int) -> Connection | None:
    """If it still sleeps for a connection of `blocker`'s, keep it so until `let_go`."""
    connection: Connection | None = sleepers.pop(holder, None)
    if connection is not None and load(connection.owner) != blocker:
        let_go(holder, connection)
        return None
    return connection


def let_go(holder: int, connection: Connection | None) -> int:
    if connection is not None:
        sleepers[holder] = connection
    return 0


def current_holder() -> Holder | None:
    return cython.cast(Holder, uncounted(get_thread_cell()))  # type: ignore[no-any-return]


def set_current_holder(holder: Holder | None) -> Holder | None:
    """The caller keeps it alive. Return the one before."""
    before = current_holder()
    set_thread_cell(0 if holder is None else address(holder))
    return before
