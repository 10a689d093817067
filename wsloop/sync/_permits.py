"""Permits handed out in strict order, and the three locks that are made of them."""

from __future__ import annotations

import cython

from wsloop.sync._errors import Closed, whole_number

if not cython.compiled:
    from typing import Any

    from wsloop.sync._wait import (
        CLOSED,
        NOTHING_TO_WAIT_FOR,
        PENDING,
        READY,
        Resource,
        Wait,
        observer,
    )

MAX_PERMITS = 2**61 - 1

# What an acquisition returns.
ENTER = 0
GUARD = 1
PERMIT = 2
WRITE = 3


class Permits:
    """Under the mutex of the resource that is passed in; they wait in its `waiting` queue.

    While any wait is queued none is available: each goes to the first wait, in part if need be.
    """

    if not cython.compiled:
        available: int
        closed: bool

    def take(self, resource: Resource, wait: Wait) -> int:
        if self.closed:
            self.take_back(resource, wait)
            return CLOSED
        missing = wait.wanted - wait.held
        if missing <= self.available:
            self.available -= missing
            wait.held = 0
            return READY
        if not wait.impatient:
            wait.held += self.available
            self.available = 0
        return resource.waiting.add(wait)

    def take_back(self, resource: Resource, wait: Wait) -> None:
        held = wait.held
        wait.held = 0
        self.give(resource, held)

    def give(self, resource: Resource, count: int) -> None:
        while count and resource.waiting.first is not None:
            wait = resource.waiting.first
            share = min(count, wait.wanted - wait.held)
            wait.held += share
            count -= share
            if wait.held == wait.wanted:
                resource.signal(wait)
        self.available += count

    def close(self, resource: Resource) -> None:
        self.closed = True
        resource.signal_all(resource.waiting)


class Lock(Resource):
    if not cython.compiled:
        permits: Permits
        total: int  # Available, set aside or held.

    def __cinit__(self) -> None:
        self.permits = Permits.__new__(Permits)

    def attempt(self, wait: Wait) -> int:
        return self.permits.take(self, wait)

    def withdraw(self, wait: Wait) -> int:
        self.permits.take_back(self, wait)
        return 0

    def conclude(self, wait: Wait, outcome: int) -> Any:
        if outcome == CLOSED:
            raise Closed("the semaphore is closed")
        if outcome == PENDING or wait.operation == ENTER:
            return None
        if wait.operation == GUARD:
            return new_guard(Guard, self, wait.wanted)
        return new_guard(Permit if wait.operation == PERMIT else WriteGuard, self, wait.wanted)

    def note_outcome(self, wait: Wait, outcome: int) -> int:
        if outcome == READY:
            observer.lock(self, wait.wanted == self.total)
        return 0

    def request(self, operation: int, count: int, name: str) -> Wait:
        wait = self.start(operation, name)
        wait.wanted = count
        wait.enters = True
        return wait

    def try_request(self, operation: int, count: int) -> Any:
        wait = self.blank(operation)
        wait.wanted = count
        return self.try_now(wait)

    def leave(self) -> Wait:
        if observer is not None:
            observer.unlock(self)
        self.hold()
        is_held = self.permits.available < self.total
        if is_held:
            self.permits.give(self, 1)
        self.let_go()
        if not is_held:
            raise RuntimeError(f"this {type(self).__name__} is not held, so it cannot be released")
        return NOTHING_TO_WAIT_FOR

    def count_available(self) -> int:
        self.hold()
        available = self.permits.available
        self.let_go()
        return available


class Guard:
    """A lock that is held until `release`, or the end of a `with` block. Any thread may use it."""

    if not cython.compiled:
        source: Lock
        count: int  # Under the source's mutex.

    def __init__(self) -> None:
        raise TypeError(f"a {type(self).__name__} comes from acquiring a lock or a semaphore")

    def shed(self, keep: int, forgets: bool) -> int:
        source = self.source
        if source is None:
            return 0
        if observer is not None and self.count > keep:
            observer.unlock(source)
            if keep:
                observer.lock(source, False)
        source.hold()
        given = max(self.count - keep, 0)
        self.count -= given
        if forgets:
            source.total -= given
        else:
            source.permits.give(source, given)
        source.let_go()
        return given

    def release(self) -> None:
        """Only the first call does anything."""
        self.shed(0, False)

    def __enter__(self) -> Any:
        return self

    def __exit__(self, kind: object, error: object, traceback: object) -> None:
        self.shed(0, False)


class WriteGuard(Guard):
    def downgrade(self) -> None:
        """Keep the lock for reading only, with no gap in which a writer could get in."""
        self.shed(1, False)


class Permit(Guard):
    """Some of a semaphore's permits. It may be passed to another task or thread."""

    def num_permits(self) -> int:
        if self.source is None:
            return 0
        self.source.hold()
        count = self.count
        self.source.let_go()
        return count

    def forget(self) -> None:
        """Never give these back: the semaphore shrinks."""
        self.shed(0, True)

    def split(self, count: Any) -> Any:
        """Move some of these permits to a new Permit."""
        wanted = cython.declare(
            cython.longlong, whole_number("count", count, 0, self.num_permits())
        )
        part = new_guard(Permit, self.source, 0)
        if wanted:
            self.source.hold()
            part.count = min(wanted, self.count)
            self.count -= part.count
            self.source.let_go()
        return part

    def merge(self, other: Any) -> None:
        """Take over another Permit's permits."""
        if not isinstance(other, Permit):
            raise TypeError(f"merge needs another Permit, got {other!r}")
        giver = cython.cast(Guard, other)
        if giver.source is not self.source or self.source is None:
            raise ValueError("these permits come from different semaphores, so they cannot merge")
        self.source.hold()
        moved = giver.count
        giver.count = 0
        self.count += moved
        self.source.let_go()


def new_guard(kind: Any, source: Lock, count: int) -> Guard:
    guard: Guard = kind.__new__(kind)
    guard.source = source
    guard.count = count
    return guard


class Semaphore(Lock):
    """A count of permits, given out in the order asked for. `async with` holds one."""

    def __init__(self, permits: Any) -> None:
        self.add_permits(permits)

    def __aenter__(self) -> Any:
        return self.start(ENTER, "Semaphore.__aenter__")

    def __aexit__(self, kind: object, error: object, traceback: object) -> Any:
        return self.leave()

    def acquire(self, count: Any = 1) -> Any:
        """Wait for an owned Permit."""
        wanted = whole_number("count", count, 0, MAX_PERMITS)
        return self.request(PERMIT, wanted, "Semaphore.acquire")

    def try_acquire(self, count: Any = 1) -> Any:
        """A Permit, or None if that would mean waiting."""
        return self.try_request(PERMIT, whole_number("count", count, 0, MAX_PERMITS))

    def available_permits(self) -> int:
        return self.count_available()

    def add_permits(self, count: Any) -> None:
        added = cython.declare(cython.longlong, whole_number("permits", count, 0, MAX_PERMITS))
        self.note_change()
        self.hold()
        fits = self.total + added <= MAX_PERMITS
        if fits:
            self.total += added
            self.permits.give(self, added)
        self.let_go()
        if not fits:
            raise ValueError(f"a semaphore has at most {MAX_PERMITS} permits; cannot add {count}")

    def forget_permits(self, count: Any) -> int:
        """Remove up to so many of the available permits. Return how many went."""
        wanted = cython.declare(cython.longlong, whole_number("count", count, 0, MAX_PERMITS))
        self.hold()
        removed = min(wanted, self.permits.available)
        self.permits.available -= removed
        self.total -= removed
        self.let_go()
        return removed

    def close(self) -> None:
        """Present and future acquisitions raise Closed. Permits that are held stay valid."""
        self.hold()
        self.permits.close(self)
        self.let_go()

    def is_closed(self) -> bool:
        self.hold()
        closed = self.permits.closed
        self.let_go()
        return closed


class Mutex(Lock):
    """A fair lock that may be held across an await. It is not reentrant."""

    def __cinit__(self) -> None:
        self.total = self.permits.available = 1

    def __aenter__(self) -> Any:
        return self.start(ENTER, "Mutex.__aenter__")

    def __aexit__(self, kind: object, error: object, traceback: object) -> Any:
        return self.leave()

    def lock(self) -> Any:
        """Wait for a Guard."""
        return self.request(GUARD, 1, "Mutex.lock")

    def try_lock(self) -> Any:
        """A Guard, or None if that would mean waiting."""
        return self.try_request(GUARD, 1)

    def locked(self) -> bool:
        return self.count_available() == 0


class RwLock(Lock):
    """Many readers or one writer, in order: a waiting writer holds up later readers."""

    def __cinit__(self) -> None:
        self.total = self.permits.available = MAX_PERMITS

    def read(self) -> Any:
        return self.request(GUARD, 1, "RwLock.read")

    def write(self) -> Any:
        return self.request(WRITE, MAX_PERMITS, "RwLock.write")

    def try_read(self) -> Any:
        return self.try_request(GUARD, 1)

    def try_write(self) -> Any:
        return self.try_request(WRITE, MAX_PERMITS)
