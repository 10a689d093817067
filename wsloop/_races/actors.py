"""Who does things, what each is known to come after, and which locks it holds."""

from __future__ import annotations

import cython

if not cython.compiled:
    from typing import Any

    from wsloop._races.clocks import advanced, merged, time_of

STATE: Any = []  # Its critical section guards everything of the finder's.
MOST_HOLDS = 64  # A semaphore that counts signals is acquired without end.

numbered = 0


class Signal:
    """What has been published through one object. For a lock, also who holds it."""

    if not cython.compiled:
        clock: Any
        items: dict[int, Signal] | None  # Of a queue: by the address of each item that it has.
        count: int  # Of an item: how often it is there. Of a semaphore: its most permits.
        holds: tuple[Hold, ...]  # Of a lock: its holders'. Of an item: its sender's.
        connection: Connection | None  # Of an item: its sender's.

    def __cinit__(self) -> None:
        self.holds = ()


class Hold:
    """One acquisition of a lock. What its holder starts shares it, for as long as it lasts."""

    if not cython.compiled:
        lock: Signal
        is_exclusive: bool
        has_ended: bool
        clock: Any  # Its holder's, at the end.


class Connection:
    """An accepted one. In service mode, its tasks and callbacks never overlap."""

    if not cython.compiled:
        inbound: Signal
        server: Signal

    def __init__(self, inbound: Signal, server: Signal) -> None:
        self.inbound = inbound
        self.server = server


class Span:
    """A run of one actor's accesses, with no change in their order or their locks."""

    if not cython.compiled:
        name: str
        actor: int
        time: int
        clock: Any
        holds: tuple[Hold, ...]
        has_loop_lock: bool
        strand: Connection | None
        thread: object
        run: int  # Which of that thread's runs of a loop; 0 for a plain thread.
        step: int
        stays_home: bool  # The mode keeps it on the calling thread.
        model: Any

    def excludes(self, other: Span) -> bool:
        if self.has_loop_lock and other.has_loop_lock and self.thread is other.thread:
            return True
        if self.strand is not None and self.strand is other.strand:
            return True
        for mine in self.holds:
            for theirs in other.holds:
                is_common = mine.lock is theirs.lock and mine is not theirs
                if is_common and (mine.is_exclusive or theirs.is_exclusive):
                    return True
        return False

    def is_as_exposed_as(self, other: Span) -> bool:
        return (
            self.has_loop_lock <= other.has_loop_lock
            and (self.strand is None or self.strand is other.strand)
            and len(self.holds) <= len(other.holds)
        )


class Actor:
    """A task, a callback or a thread. It gets a number, and so a place in clocks, on first need."""

    if not cython.compiled:
        name: str | None
        number: int
        time: int
        clock: Any  # Its own time is put in only as the clock is handed on.
        span: Span | None
        holds: tuple[Hold, ...]
        connection: Connection | None
        owed: Signal | None  # It waits in compiled code, and comes after this once it goes on.
        is_task: bool
        is_main: bool
        is_spawned: bool
        is_serial: bool
        has_news: bool  # Its server has not heard of its latest accesses.
        thread_locals: dict[Any, Any] | None

    def __cinit__(self) -> None:
        self.holds = ()

    def child(self) -> Actor:
        child: Actor = Actor.__new__(Actor)
        child.clock = self.release()
        child.holds = self.holds
        child.connection = self.connection
        return child

    def release(self) -> Any:
        """A clock that comes after all that it has done, and before all that it will do."""
        self.settle()
        self.span = None
        if self.time:
            self.clock = advanced(self.clock, self.number, self.time)
        return self.clock

    def acquire(self, clock: Any) -> int:
        clock = merged(self.clock, clock)
        if clock is not self.clock:
            self.clock = clock
            self.span = None
        return 0

    def publish(self, signal: Signal) -> int:
        clock = self.release()
        signal.clock = merged(signal.clock, clock)
        return 0

    def settle(self) -> int:
        owed = self.owed
        if owed is not None:
            self.owed = None
            self.acquire(owed.clock)
        return 0

    def begin_span(self) -> Span:
        global numbered
        self.settle()
        if not self.time:
            self.number = numbered
            numbered += 1
        self.time += 1
        self.has_news = True
        self.holds = lasting(self.holds)
        span: Span = Span.__new__(Span)
        span.actor, span.time, span.clock = self.number, self.time, self.clock
        span.holds = self.holds
        self.span = span
        return span

    def comes_after(self, span: Span, present: Span) -> bool:
        if span.actor == self.number:
            return True
        if span.thread is present.thread and span.run != present.run:
            return True  # A loop stops only between steps.
        return time_of(self.clock, span.actor) >= span.time

    def learn_from(self, span: Span) -> int:
        """It has read what was written in that span, under a lock that both held."""
        self.acquire(advanced(span.clock, span.actor, span.time))
        for hold in span.holds:
            if self.hold_on(hold.lock) is not None:
                self.acquire(hold.clock)
        return 0

    def hold_on(self, lock: Signal) -> Hold | None:
        for hold in reversed(self.holds):
            if hold.lock is lock and not hold.has_ended:
                return hold
        return None

    def lock(self, lock: Signal, is_exclusive: bool) -> int:
        self.acquire(lock.clock)
        self.span = None
        self.holds = lasting(self.holds)
        if len(self.holds) < MOST_HOLDS:
            hold: Hold = Hold.__new__(Hold)
            hold.lock, hold.is_exclusive = lock, is_exclusive
            self.holds += (hold,)
            lock.holds += (hold,)
        return 0

    def unlock(self, lock: Signal) -> int:
        hold = self.hold_on(lock)
        if hold is None:  # So the lock serves as a signal.
            self.publish(lock)
            hold = lock.holds[0] if lock.holds else None
        if hold is not None:
            hold.clock = self.release()
            hold.has_ended = True
            lock.holds = lasting(lock.holds)
        return 0


def lasting(holds: tuple[Hold, ...]) -> tuple[Hold, ...]:
    if not holds:
        return holds
    kept = []
    for hold in holds:
        if not hold.has_ended:
            kept.append(hold)
    return holds if len(kept) == len(holds) else tuple(kept)
