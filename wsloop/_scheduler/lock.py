"""The loop lock: whoever runs loop-affine code holds it.

It is dropped and taken again every few microseconds, and each change of hands costs a cache
migration, so it favours the thread that had it last. A waiter takes it only after seeing it
stay free for a moment, or after its patience runs out and it reserves the next turn. Waiters
queue at a gate, so only one of them watches the lock.

While the loop is stopped the lock is *shelved*: locked with no holder. Workers cannot have it,
but any thread may borrow it for one call.

A waiter that knows the holder to be blocked on a lock of the waiter's own may *overtake* it: the
lock stays locked, with that waiter for its holder, until it is handed back.
"""

from __future__ import annotations

import cython

if not cython.compiled:
    from collections.abc import Callable

    from wsloop._cpython.interrupts import raise_in_thread
    from wsloop._cpython.objects import check_signals
    from wsloop._native.system import (
        atomic,
        back_off,
        compare_and_swap,
        count,
        fetch_add,
        load,
        monotonic_ns,
        peek,
        publish,
        semaphore,
        semaphore_free,
        semaphore_new,
        semaphore_post,
        semaphore_wait,
        spin_until,
        store,
        thread_id,
    )
    from wsloop._scheduler.parker import Parker

LOCKED = 1
RESERVED = 2  # The next turn is the waiter's.
SLEEPER = 4  # The waiter wants an unpark when the lock is released.
TURN = 8  # The bits from here up count acquisitions.

NOBODY = 0
SHELVED = 1

LOOK_AGAIN_NS = 700
BARGE_NS = 10_000
SPIN_NS = 40_000
CHECK_IN_NS = 250_000_000
LONG_WAIT_NS = 1_000_000_000
# A wait is interrupted to look for a cycle, at intervals that double between these.
FIRST_LOOK_NS = 4_000_000
THOROUGH_LOOK_NS = 256_000_000


def class_that_raises(error: BaseException) -> type:
    """Only a class can be raised in another thread, and the error's own would lose an exit code."""
    return type(type(error).__name__, (type(error),), {"__new__": lambda *_: error})


class LoopLock:
    if not cython.compiled:
        word: atomic  # The subtraction in `release` releases; partner: the swap that sets LOCKED.
        # A thread id or a constant above. Only the holder writes its own id, so `held` needs no
        # ordering. Publishing SHELVED releases; partner: the swap in `borrow`.
        holder: atomic
        # Set from shelve to unshelve, when any holder is only a borrower. It hands nothing over:
        # a borrower that reads it late tries again, or queues its call.
        stopped: atomic
        # Set while a stop waits for the steps under way: no other may begin. Written by the holder.
        stopping: atomic
        gate: semaphore
        waiter: Parker  # Used by whoever is through the gate.
        acquired_ns: atomic  # This and the two totals: statistics, written by the holder.
        held_ns: atomic
        waited_ns: atomic
        on_long_wait: Callable[[int, float], object] | None  # Called with holder and seconds.

    def __cinit__(self) -> None:
        self.gate = semaphore_new()
        semaphore_post(self.gate)
        self.waiter = Parker()
        store(self.word, LOCKED)
        store(self.holder, SHELVED)
        store(self.stopped, 1)

    def __dealloc__(self) -> None:
        if self.gate:
            semaphore_free(self.gate)

    def held(self) -> bool:
        return peek(self.holder) == thread_id()

    def wanted(self) -> bool:
        return peek(self.word) & RESERVED != 0

    def acquire(self, now_ns: int, patience_ns: int) -> int:
        """Never raises: callers are often between a task's instructions, with nowhere to go."""
        if self.try_acquire(now_ns):
            return now_ns
        stalled_since = now_ns
        while not self.acquire_within(now_ns, patience_ns, CHECK_IN_NS):
            stalled_since = self.still_waiting(stalled_since)
        return peek(self.acquired_ns)

    def try_acquire(self, now_ns: int) -> bool:
        word = peek(self.word)
        if word & (LOCKED | RESERVED) or not compare_and_swap(
            self.word, word, word + TURN + LOCKED
        ):
            return False
        publish(self.holder, thread_id())
        publish(self.acquired_ns, now_ns)
        return True

    def acquire_within(self, began_ns: int, patience_ns: int, limit_ns: int) -> bool:
        """Give up when one holder has kept it for about `limit_ns`."""
        acquired = False
        with cython.nogil:
            acquired = not patience_ns and self.barge()
            if not acquired and semaphore_wait(self.gate, limit_ns):
                acquired = self.contend(monotonic_ns() + patience_ns, limit_ns)
                # Also after a timeout: the caller may run code that waits for the lock.
                semaphore_post(self.gate)
        if acquired:
            now_ns = monotonic_ns()
            count(self.waited_ns, now_ns - began_ns)
            publish(self.holder, thread_id())
            publish(self.acquired_ns, now_ns)
        return acquired

    def acquire_now(self) -> None:
        self.acquire(monotonic_ns(), 0)

    def release(self) -> int:
        """Return the present time, which callers need too."""
        now_ns = monotonic_ns()
        count(self.held_ns, now_ns - peek(self.acquired_ns))
        publish(self.holder, NOBODY)
        if fetch_add(self.word, -LOCKED) & SLEEPER:
            self.waiter.unpark()
        return now_ns

    def running_holder(self) -> int:
        """The holder's thread id, or 0 if there is none or the loop is stopped."""
        holder = peek(self.holder)
        return NOBODY if holder == SHELVED or peek(self.stopped) else holder

    def still_waiting(self, since_ns: int) -> int:
        """Return when the present stall began."""
        holder = self.running_holder()
        if holder == NOBODY:
            return monotonic_ns()
        if monotonic_ns() - since_ns >= LONG_WAIT_NS:
            self.check_in(holder, (monotonic_ns() - since_ns) / 1e9)
        return since_ns

    def check_in(self, holder: int, seconds: float) -> None:
        try:
            check_signals()
            if self.on_long_wait is not None:
                self.on_long_wait(holder, seconds)
        except BaseException as error:
            # In asyncio, the code that hogs the loop would have been the one interrupted.
            # Nothing may escape: the waiter would go on without the lock.
            try:
                raise_in_thread(holder, class_that_raises(error))
            except BaseException:
                raise_in_thread(holder, type(error))

    def barge(self) -> bool:
        """Wait a moment outside the gate. With more threads than cores, one that sleeps at it
        is woken too late, and the others pile up behind it."""
        give_up_at = monotonic_ns() + BARGE_NS
        while monotonic_ns() < give_up_at:
            word = peek(self.word)
            if not word & (LOCKED | RESERVED) and compare_and_swap(
                self.word, word, word + TURN + LOCKED
            ):
                return True
            spin_until(0)
        return False

    def contend(self, impatient_at: int, limit_ns: int) -> bool:
        """Return False when it is time to check in."""
        spin_end = monotonic_ns() + SPIN_NS
        previous = first = load(self.word)
        while True:
            word = load(self.word)
            now = monotonic_ns()
            if not word & LOCKED and (word == previous or word & RESERVED):
                if compare_and_swap(self.word, word, (word & -TURN) + TURN + LOCKED):
                    return True
            elif now >= impatient_at and not word & RESERVED:
                compare_and_swap(self.word, word, word | RESERVED)
                spin_end = now + SPIN_NS
                continue
            elif now >= spin_end:
                if word // TURN != first // TURN and not word & RESERVED:
                    # It changes hands too often for a wake-up at each release.
                    self.waiter.park(impatient_at - now, 0)
                elif word & LOCKED and compare_and_swap(self.word, word, word | SLEEPER):
                    limit = limit_ns if word & RESERVED else impatient_at - now
                    woken = self.waiter.park(limit, 0)
                    self.clear(SLEEPER)
                    if not woken and word & RESERVED:
                        self.clear(RESERVED)
                        return False
                spin_end = monotonic_ns() + LOOK_AGAIN_NS * 4
                word = first = load(self.word)
            previous = word
            spin_until(monotonic_ns() + (0 if word & RESERVED else LOOK_AGAIN_NS))

    def clear(self, flag: int) -> None:
        """Only the waiter sets or clears its flags, so it knows that this one is set."""
        fetch_add(self.word, -flag)

    def overtake(self, holder: int) -> bool:
        return compare_and_swap(self.holder, holder, thread_id())

    def hand_back(self, holder: int) -> None:
        """If a signal has broken the holder's wait, it may have gone on and released the lock."""
        compare_and_swap(self.holder, thread_id(), holder)

    def borrow(self) -> bool:
        """Hold the shelved lock for one call. Return False if the loop is running."""
        while not compare_and_swap(self.holder, SHELVED, thread_id()):
            if not load(self.stopped):
                return False
            back_off()  # Two threads are using a stopped loop; correct beats quick.
            check_signals()
        return True

    def give_back(self) -> None:
        publish(self.holder, SHELVED)

    def unshelve(self) -> bool:
        """Start a run. Return False if another thread has started one."""
        if not self.borrow():
            return False
        store(self.stopped, 0)
        publish(self.acquired_ns, monotonic_ns())
        return True

    def shelve(self) -> None:
        count(self.held_ns, monotonic_ns() - peek(self.acquired_ns))
        store(self.stopped, 1)
        publish(self.holder, SHELVED)

    def after_fork(self) -> None:
        """In the child, where no thread that was waiting or borrowing will ever finish."""
        self.gate = semaphore_new()  # The old one may be torn, so it is not even freed.
        semaphore_post(self.gate)
        self.waiter = Parker()
        store(self.word, load(self.word) & ~(RESERVED | SLEEPER))
        if load(self.stopped) and not self.held():
            store(self.holder, SHELVED)

    def totals(self) -> tuple[float, float]:
        """Seconds held, the present hold included, and seconds waited."""
        held_ns = peek(self.held_ns)
        if peek(self.holder) != NOBODY and not peek(self.stopped):
            held_ns += monotonic_ns() - peek(self.acquired_ns)
        return held_ns / 1e9, peek(self.waited_ns) / 1e9
