"""The one way to wait that every primitive shares.

A *resource* has a mutex and queues of *waits*. A wait is one operation, and its own awaitable.

1. Each time the task runs it, the resource attempts it under the mutex. If it cannot happen yet,
   the wait joins a queue and the task suspends on a `Parking`.
2. Whoever changes the resource signals waits, which moves them to its `woken` queue. `let_go`
   empties that queue and wakes each task, with the mutex released.
3. Values change hands only in an attempt, by the task itself. Permits and notifications are set
   aside for a wait, and passed on if it is abandoned. So a cancellation loses nothing.

Under the mutex, no code may raise, build a container or drop a last reference: a finalizer
could run and come back for the mutex.
"""

from __future__ import annotations

import asyncio
import warnings

import cython

if not cython.compiled:
    from typing import Any

    from wsloop._core.home import BUDGET, Home
    from wsloop._cpython.objects import has_one_reference
    from wsloop._guard.thread import GuardedThread, stepping_thread
    from wsloop._native.system import (
        atomic,
        back_off,
        get_thread_cell,
        load,
        monotonic_ns,
        peek,
        publish,
        set_thread_cell,
        spin_until,
        swap_attached,
    )
    from wsloop.sync._parking import Parking, new_parking, thread_parking
    from wsloop.sync._resumable import flag, make_resumable, resumer

# The outcomes of an attempt.
PENDING = 0
READY = 1
CLOSED = 2
LAGGED = 3
FAILED = 4  # It raised.

# The states of a wait.
FINISHED = 0
FRESH = 1
STARTED = 2
RUNNING = 3  # Whoever set this owns the wait's own fields.

SPINS = 16
SPIN_NS = 100  # About as long as the mutex is held.

get_running_loop = asyncio._get_running_loop
observer: Any = None  # The race finder's `order` module, once a loop is checked. Set once.


def observe(order: Any) -> None:
    global observer
    observer = order


class Resource:
    if not cython.compiled:
        # The mutex, for the queues and the state of each subclass. It has no queue of waiters, so
        # it is freed with a plain store: publish; partner: the swap in hold.
        guard: atomic
        waiting: Queue
        woken: Queue
        home: Home | None  # Of the first wsloop loop to use this. Set once, before has_home.
        has_home: atomic  # Its publish hands on home; partners: is_at_home and running_home.

    def __cinit__(self) -> None:
        self.waiting = Queue.__new__(Queue)
        self.woken = Queue.__new__(Queue)

    # For subclasses.

    def attempt(self, wait: Wait) -> int:
        """Under the mutex: do the operation, or `add` the wait to a queue. Return the outcome."""
        return READY

    def withdraw(self, wait: Wait) -> int:
        """Under the mutex: the wait has left its queue for good. Pass on what it was given."""
        return 0

    def conclude(self, wait: Wait, outcome: int) -> Any:
        """With the mutex released: return the operation's result, or raise its error."""
        return wait.value

    def note_outcome(self, wait: Wait, outcome: int) -> int:
        """Tell the observer what an operation that has happened comes after."""
        return self.note_reading()

    def note_change(self) -> int:
        """Before a change that others may learn of, with the mutex released."""
        if observer is not None:
            observer.publish(self)
        return 0

    def note_reading(self) -> int:
        if observer is not None:
            observer.acquire(self)
        return 0

    # The protocol.

    def poll(self, wait: Wait, parking: Parking | None) -> int:
        self.hold()
        if wait.parking is not None:
            earlier = wait.parking  # noqa: F841 (it must outlive the mutex)
        try:
            if wait.queue is self.woken:
                wait.unlink()
            outcome = self.attempt(wait)
            if outcome != PENDING and wait.queue is not None:
                wait.unlink()
            if wait.parking is not parking:
                wait.parking = parking
        finally:
            self.let_go()
        if observer is not None and outcome != PENDING:
            self.note_outcome(wait, outcome)
        return outcome

    def abandon(self, wait: Wait) -> int:
        self.hold()
        wait.unlink()
        self.withdraw(wait)
        return self.let_go()

    def blank(self, operation: int) -> Wait:
        wait: Wait = Wait.__new__(Wait)
        wait.resource = self
        wait.operation = operation
        wait.wanted = 1
        return wait

    def start(self, operation: int, name: str) -> Wait:
        if self.is_at_home() and self.home is not None and self.home.spare_wait is not None:
            wait: Wait = cython.cast(Wait, self.home.spare_wait)
            self.home.spare_wait = None
            if not has_one_reference(wait):
                wait = Wait.__new__(Wait)
        else:
            wait = Wait.__new__(Wait)
        wait.resource = self
        wait.operation = operation
        wait.wanted = 1
        if wait.name is not name:
            wait.name = name
        publish(wait.state, FRESH)
        return wait

    def try_now(self, wait: Wait) -> Any:
        """For a blank wait. It joins no queue, so `conclude` may be told PENDING."""
        wait.impatient = True
        return self.conclude(wait, self.poll(wait, None))

    def block(self, wait: Wait, sleeper: Any) -> Any:
        """For a blank wait, on a plain thread."""
        outcome = FAILED
        try:
            while True:
                state = self.poll(wait, thread_parking(sleeper.wake))
                if state != PENDING:
                    outcome = state
                    break
                sleeper.sleep()
        finally:
            if outcome == FAILED:
                self.abandon(wait)
        return self.conclude(wait, outcome)

    def hold(self) -> None:
        if not swap_attached(self.guard, 0, 1):
            self.contend()

    def contend(self) -> None:
        while True:
            for _ in range(SPINS):
                spin_until(monotonic_ns() + SPIN_NS)
                if not peek(self.guard) and swap_attached(self.guard, 0, 1):
                    return
            back_off()  # Its holder has lost the CPU, or waits for a collection.

    def let_go(self) -> int:
        while self.woken.first is not None:
            wait: Wait | None = self.woken.first
            parking = self.woken.first.parking
            self.woken.first.unlink()
            is_last = self.woken.first is None
            publish(self.guard, 0)
            if parking is not None:
                parking.wake()
            if is_last:
                return 0
            wait = parking = None  # noqa: F841 (these must go while the mutex is free)
            self.hold()
        publish(self.guard, 0)
        return 0

    def signal(self, wait: Wait) -> None:
        wait.unlink()
        wait.signalled = True
        self.woken.link(wait, None)

    def signal_all(self, queue: Queue) -> None:
        while queue.first is not None:
            wait = queue.first
            self.signal(wait)

    def is_at_home(self) -> bool:
        return load(self.has_home) != 0 and self.home is not None and self.home.lock.held()

    def running_home(self, thread: GuardedThread | None) -> Home | None:
        """Asking asyncio would cost more than a whole ready operation."""
        home = self.home if load(self.has_home) else None
        if home is not None and (home.lock.held() if thread is None else home.loop is thread.loop):
            return home
        found = getattr(get_running_loop(), "_home", None)
        if not isinstance(found, Home):
            return None
        self.hold()
        if not peek(self.has_home):
            self.home = found
            publish(self.has_home, 1)
        publish(self.guard, 0)
        return found


class Queue:
    """Waits in order of arrival, linked through themselves. Under their resource's mutex."""

    if not cython.compiled:
        first: Wait | None
        last: Wait | None

    def add(self, wait: Wait) -> int:
        """One that was woken in vain keeps its turn."""
        if wait.queue is None and not wait.impatient:
            self.link(wait, self.first if wait.signalled else None)
        wait.signalled = False
        return PENDING

    def link(self, wait: Wait, before: Wait | None) -> None:
        wait.queue = self
        wait.following = before
        if before is None:
            wait.previous = self.last
            self.last = wait
        else:
            wait.previous = before.previous
            before.previous = wait
        if wait.previous is None:
            self.first = wait
        else:
            wait.previous.following = wait
        if wait.party is not None:
            wait.party.queued += 1


class Party:
    """One of a resource's users. Its waits keep it alive."""

    if not cython.compiled:
        queued: int  # How many of its waits are in a queue. Under the resource's mutex.


class Wait:
    """An operation that may have to wait. Await it once, or use it as a coroutine."""

    if not cython.compiled:
        state: atomic  # Each publish hands on its own fields; partner: the swap in claim.
        # Set before it is handed out:
        resource: Resource
        party: Party | None
        name: str
        operation: int
        wanted: int
        free: bool  # It costs no budget.
        impatient: bool
        iterates: bool  # Closed ends an `async for`.
        enters: bool  # Its result is a context manager.
        # For whoever runs it:
        value: Any  # The argument, then the result.
        entered: Any
        has_yielded: bool
        # Under the resource's mutex:
        held: int
        signalled: bool
        queue: Queue | None
        previous: Wait | None
        following: Wait | None
        parking: Parking | None

    def unlink(self) -> None:
        """The caller has a reference to the wait."""
        queue = self.queue
        if queue is None:
            return
        if self.previous is None:
            queue.first = self.following
        else:
            self.previous.following = self.following
        if self.following is None:
            queue.last = self.previous
        else:
            self.following.previous = self.previous
        self.queue = self.previous = self.following = None
        if self.party is not None:
            self.party.queued -= 1

    def claim(self) -> int:
        """Return the state that it was in."""
        state = peek(self.state)
        if state in (FINISHED, RUNNING) or not swap_attached(self.state, state, RUNNING):
            raise RuntimeError(f"{self.name}() can be awaited only once; call it again instead")
        return state

    def give_up(self) -> int:
        """For the wait's claimant."""
        try:
            self.resource.abandon(self)
        finally:
            publish(self.state, FINISHED)
        return 0

    def as_next(self) -> Wait:
        self.iterates = True
        return self

    def retire(self, home: Home) -> None:
        """Allocating a wait costs a fifth of a ready operation. This one never had to queue."""
        home.spare_wait = self
        self.iterates = self.enters = False
        if self.value is not None:
            self.value = None
        if self.party is not None:
            self.party = None
        self.resource = None  # type: ignore[assignment]

    def __await__(self) -> Any:
        if peek(self.state) == STARTED and self.has_yielded:
            raise RuntimeError(
                f"another task is awaiting this {self.name}(); call it again instead"
            )
        return self

    def __iter__(self) -> Any:
        return self

    def __next__(self) -> Any:
        suspends = cython.declare(flag)
        suspends[0] = False
        value = resume(self, suspends)
        if suspends[0]:
            return value
        raise StopIteration(value)

    def send(self, value: object) -> Any:
        return next(self)

    def throw(self, error: Any, value: Any = None, traceback: Any = None) -> Any:
        self.close()
        if value is not None:
            error = value if isinstance(value, BaseException) else error(value)
        try:
            raise error if traceback is None else error.with_traceback(traceback)
        finally:
            error = value = None

    def close(self) -> None:
        """Give up the operation, if it has not happened."""
        if peek(self.state) != FINISHED:
            self.claim()
            self.give_up()

    def enable(self) -> bool:
        """Join a Notify's queue before being awaited. Return whether it is notified already."""
        if self.name != "Notify.notified":
            raise TypeError(f"only Notify.notified() can be enabled, not {self.name}()")
        self.claim()
        try:
            return self.has_yielded is False and self.resource.poll(self, None) != PENDING
        finally:
            publish(self.state, STARTED)

    def __aenter__(self) -> Any:
        if not self.enters:
            self.close()
            raise TypeError(f"{self.name}() holds nothing to release; await it instead")
        self.entered = True
        return self

    def __aexit__(self, kind: object, error: object, traceback: object) -> Any:
        self.entered.release()
        return NOTHING_TO_WAIT_FOR

    def __del__(self) -> None:
        state = peek(self.state)
        if state == STARTED:
            self.close()
        elif state == FRESH:
            warnings.warn(f"{self.name}() was never awaited", RuntimeWarning, stacklevel=1)

    def __repr__(self) -> str:
        return f"<{self.name}()>"

    # For inspect.getcoroutinestate, which anyio asks before it cancels a task.

    @property
    def cr_running(self) -> bool:
        return peek(self.state) == RUNNING

    @property
    def cr_suspended(self) -> bool:
        return peek(self.state) == STARTED

    @property
    def cr_frame(self) -> None:
        return None


# It never changes, so every task and thread can await the same one.
NOTHING_TO_WAIT_FOR = Wait.__new__(Wait)
NOTHING_TO_WAIT_FOR.name = "__aexit__"


def resume(wait: Wait, suspends: list[int]) -> Any:
    """Split from `advance`, since arguments, unlike locals, cost no reference counting."""
    if wait is NOTHING_TO_WAIT_FOR:
        return None
    is_fresh = wait.claim() == FRESH
    thread = stepping_thread()
    if thread is None and wait.resource.is_at_home():
        return advance(wait, None, wait.resource.home, is_fresh and not wait.free, suspends)
    try:
        home = wait.resource.running_home(thread)
    except BaseException:
        wait.give_up()
        raise
    return advance(wait, thread, home, False, suspends)


def advance(
    wait: Wait, thread: GuardedThread | None, home: Home | None, reusable: bool, suspends: list[int]
) -> Any:
    outcome = FAILED
    try:
        if not (wait.free or wait.has_yielded or has_budget(thread, home)):
            force_yield(thread, home)
            parking = None
            outcome = PENDING
        else:
            outcome = wait.resource.poll(wait, None)
            if outcome == PENDING:
                outcome = FAILED
                parking = new_parking(home if observer is None else None)  # It watches call_soon.
                outcome = wait.resource.poll(wait, parking)
    finally:  # Unlike `except`, it costs nothing when all goes well.
        if outcome == FAILED:
            wait.give_up()
    if outcome == PENDING:
        if home is None:
            set_thread_cell(0)
        suspends[0] = wait.has_yielded = True
        publish(wait.state, STARTED)
        return parking
    publish(wait.state, FINISHED)
    if not wait.free:
        charge(thread, home)
    if wait.iterates and outcome == CLOSED:
        raise StopAsyncIteration
    result = wait.resource.conclude(wait, outcome)
    if wait.entered is not None:
        wait.entered = result
    elif reusable and wait.parking is None and home is not None and home.lock.held():
        wait.retire(home)
    return result


# The cooperative budget. wsloop refills it for each step. On another loop, this thread's cell
# counts the operations since one of ours last suspended.


def has_budget(thread: GuardedThread | None, home: Home | None) -> bool:
    if thread is not None:
        return thread.budget > 0
    return cython.cast(cython.int, get_thread_cell()) < BUDGET if home is None else home.budget > 0


def charge(thread: GuardedThread | None, home: Home | None) -> None:
    if thread is not None:
        thread.budget -= 1
    elif home is not None:
        home.budget -= 1
    else:
        set_thread_cell(get_thread_cell() + 1)


def force_yield(thread: GuardedThread | None, home: Home | None) -> int:
    if home is not None:
        home.loop._instruments.forced_yields.add()
    if thread is not None:
        strand = getattr(thread, "strand", None)
        if strand is not None:
            strand.deferred = True
    return 0


make_resumable(Wait, cython.cast(resumer, resume))
