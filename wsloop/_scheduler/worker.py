"""One worker's choices: what to run next, whom to rob, when to sleep. tokio calls it a core."""

from __future__ import annotations

import cython

if not cython.compiled:
    from wsloop._cpython.objects import list_pop, list_size
    from wsloop._native.system import atomic, count, load, monotonic_ns, peek
    from wsloop._scheduler.deque import Deque
    from wsloop._scheduler.job import Job, Mailbox
    from wsloop._scheduler.reactor import Reactor
    from wsloop._scheduler.shared import Shared
    from wsloop._scheduler.stats import Stats

# Long enough to cover another thread's hand-over, and short beside a sleep and a wake-up.
SPIN_BEFORE_PARKING_NS = 20_000
FORESEEN = 1  # The lowest bit of stretch_began: its jobs were exposed when it began.
# A linear congruential generator picks the first victim; these are Knuth's constants.
MULTIPLIER = 6364136223846793005
INCREMENT = 1442695040888963407


class Worker:
    """Used by one thread at a time: the holder of the lease in WorkerThread."""

    if not cython.compiled:
        shared: Shared
        deque: Deque
        stats: Stats
        reactor: Reactor | None  # Set before the worker starts, if at all.
        round_left: int  # Jobs to run before the reactor is asked again.
        slot: Job | None
        slot_allowed: bool
        slot_open: bool
        deferred: list[Job]
        searching: bool
        tick: int
        event_interval: int
        random_state: int
        # When its thread entered code that may block, or 0. Partners: see begin_stretch.
        stretch_began: atomic
        thread_ident: atomic  # Only reported and compared, so it orders nothing.

    def __init__(
        self,
        shared: Shared,
        index: int,
        global_queue_interval: int | None = None,
        event_interval: int = 61,
        lifo_slot: bool = True,
        seed: int = 0,
    ) -> None:
        self.shared = shared
        self.deque = shared.deques[index]
        self.stats = Stats(global_queue_interval)
        self.slot_allowed = self.slot_open = lifo_slot
        self.deferred = []
        self.event_interval = event_interval
        self.random_state = hash((seed, index)) % 2**64

    def schedule(self, job: Job, to_slot: bool) -> int:
        count(self.stats.local_schedules, 1)
        if to_slot and self.slot_open:
            displaced = self.slot
            self.slot = job
            if displaced is None:
                return 0
            job = displaced
        return self.push_back(job)

    def push_back(self, job: Job) -> int:
        if not self.deque.push_if_room(job) and self.deque.push(job, self.shared.injector):
            count(self.stats.overflows, 1)
        self.shared.idle.notify_one()
        return 0

    def take_slot(self) -> Job | None:
        job = self.slot
        self.slot = None
        return job

    def wake_deferred(self) -> bool:
        if not list_size(self.deferred):
            return False
        while list_size(self.deferred):
            job: Job = cython.cast(Job, list_pop(self.deferred))
            if job.pinned is None:
                self.schedule(job, True)
            else:
                job.pinned.deliver(job)
        return True

    def expose(self) -> int:
        """Move the jobs that no thief can see to where one can."""
        self.wake_deferred()
        job = self.take_slot()
        if job is not None:
            self.push_back(job)
        return 0

    def poll_events(self, mailbox: Mailbox) -> int:
        """As in asyncio's turns, the jobs that are ready now run before the next look."""
        if self.reactor is not None and self.reactor.wait(None):
            self.reactor.dispatch()
        self.begin_round(mailbox)
        return 0

    def begin_round(self, mailbox: Mailbox) -> int:
        if self.slot is not None and mailbox.jobs.size():
            # Pinned jobs cannot be stolen, so let them go first and leave this one in reach.
            self.expose()
            self.tick &= ~cython.cast(cython.ulonglong, 1)
        self.round_left = self.deque.size() + mailbox.jobs.size() + (self.slot is not None)
        return 0

    def next_job(self, mailbox: Mailbox) -> Job | None:
        if self.reactor is not None:
            if self.round_left <= 0:
                self.poll_events(mailbox)
            self.round_left -= 1
        self.tick += 1
        if self.tick % self.event_interval == 0:
            self.stats.end_run()
            self.wake_deferred()
        job: Job | None = None
        if self.tick % self.stats.interval == 0:
            self.stats.retune()
            job = self.shared.injector.pop()
        if job is None and self.tick & 1:
            job = mailbox.jobs.pop()  # Taking turns, neither kind of job starves the other.
        if job is None:
            job = self.take_slot()
        if job is None:
            job = self.deque.pop()
        if job is None:
            job = self.deque.refill(self.shared.injector, len(self.shared.deques))
        if job is None:
            job = mailbox.jobs.pop()
        return job

    def search(self) -> Job | None:
        self.stats.end_run()
        if not self.searching:
            self.searching = self.shared.idle.start_searching()
            if not self.searching:
                return None
        workers = len(self.shared.deques)
        self.random_state = self.random_state * MULTIPLIER + INCREMENT
        start = (self.random_state >> 33) % workers
        for step in range(workers):
            victim = self.shared.deques[(start + step) % workers]
            if victim is not self.deque:
                job: Job | None = self.deque.steal_from(victim)
                if job is not None:
                    count(self.stats.steals, self.deque.stolen)
                    count(self.stats.steal_operations, 1)
                    return job
        injected: Job | None = self.shared.injector.pop()
        return injected

    def found_work(self) -> int:
        if self.searching:
            self.searching = False
            if self.shared.idle.stop_searching():
                self.shared.idle.notify_one()
        return 0

    def prepare_to_park(self, mailbox: Mailbox) -> int:
        nobody_searches = self.shared.idle.join_sleepers(mailbox.parker, self.searching)
        self.searching = False
        if nobody_searches and self.shared.has_work():
            self.shared.idle.notify_one()  # Its producer saw a searcher, and woke nobody.
        return 0

    def should_leave_park(self, mailbox: Mailbox) -> bool:
        if mailbox.jobs.size() or load(self.shared.closed):
            self.searching = not self.shared.idle.leave_sleepers(mailbox.parker)
            return True
        self.searching = not self.shared.idle.is_sleeper(mailbox.parker)
        return self.searching

    def park(self, mailbox: Mailbox) -> int:
        self.prepare_to_park(mailbox)
        self.stats.parking()
        has_events = False
        self.slot_open = False  # A finalizer may wake a job in there, which must end the sleep.
        try:
            while not has_events and not self.should_leave_park(mailbox):
                if self.reactor is None:
                    with cython.nogil:
                        mailbox.parker.park(-1, SPIN_BEFORE_PARKING_NS)
                else:
                    has_events = True  # A failure must not leave it among the sleepers.
                    has_events = self.reactor.wait(mailbox.parker)
        finally:
            self.slot_open = self.slot_allowed
            if has_events:
                self.searching = not self.shared.idle.leave_sleepers(mailbox.parker)
            self.stats.unparked()
        if has_events and self.reactor is not None:
            self.reactor.dispatch()
            self.begin_round(mailbox)
        return 0

    def give_away_jobs(self, mailbox: Mailbox) -> int:
        """A busy worker never steals, but it does look at the injector."""
        self.poll_events(mailbox)
        self.expose()
        while self.reactor is not None and (job := self.deque.pop()) is not None:
            self.shared.inject(job)
        return 0

    def stretch_seconds(self) -> float:
        """Any thread. 0 outside a stretch."""
        began: int = cython.cast(cython.longlong, load(self.stretch_began))
        return (monotonic_ns() - began) / 1e9 if began else 0

    def snapshot(self) -> dict[str, float | None]:
        return {
            **self.stats.snapshot(),
            "local_queue_depth": self.deque.size(),
            "thread_id": peek(self.thread_ident) or None,
        }
