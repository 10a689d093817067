"""A worker's counters, and the injector interval that it tunes from its poll times."""

from __future__ import annotations

import cython

if not cython.compiled:
    from wsloop._native.system import atomic, count, monotonic_ns, peek, publish

# tokio's figures, which it calls guesses: look at the injector about every 200 microseconds.
TARGET_NS = 200_000.0
FIRST_INTERVAL = 61
MIN_INTERVAL = 2
MAX_INTERVAL = 127
KEEP = 0.9  # The share of the average that one poll leaves unchanged.


class Stats:
    """The worker's thread writes; any thread may read the atomic fields."""

    if not cython.compiled:
        polls: atomic
        lifo_polls: atomic
        steals: atomic
        steal_operations: atomic
        local_schedules: atomic
        overflows: atomic
        parks: atomic
        parks_and_unparks: atomic
        noops: atomic
        busy_ns: atomic
        mean_poll_ns: atomic
        polls_at_park: int
        average_ns: float
        run_began: int
        run_length: int
        interval: int
        tunes: bool

    def __init__(self, interval: int | None) -> None:
        self.tunes = interval is None
        self.interval = FIRST_INTERVAL if interval is None else interval
        self.average_ns = TARGET_NS / FIRST_INTERVAL
        self.run_began = monotonic_ns()

    def end_run(self) -> None:
        """Account for the polls since the last call, or since the worker woke."""
        now = monotonic_ns()
        count(self.busy_ns, now - self.run_began)
        if self.run_length:
            self.record_run(self.run_length, now - self.run_began)
        self.run_began = now
        self.run_length = 0

    def record_run(self, polls: int, duration_ns: int) -> None:
        kept = KEEP ** cython.cast(cython.double, polls)
        self.average_ns = (1 - kept) * duration_ns / polls + kept * self.average_ns
        publish(self.mean_poll_ns, cython.cast(cython.ulonglong, self.average_ns))

    def retune(self) -> None:
        if self.tunes:
            ideal = cython.cast(cython.long, TARGET_NS / max(self.average_ns, 1.0))
            ideal = max(MIN_INTERVAL, min(ideal, MAX_INTERVAL))
            if abs(ideal - self.interval) > 2:
                self.interval = ideal

    def parking(self) -> None:
        count(self.parks, 1)
        count(self.parks_and_unparks, 1)
        if self.polls_at_park == peek(self.polls):
            count(self.noops, 1)
        self.polls_at_park = peek(self.polls)

    def unparked(self) -> None:
        count(self.parks_and_unparks, 1)
        self.run_began = monotonic_ns()

    def snapshot(self) -> dict[str, float]:
        return {
            "poll_count": peek(self.polls),
            "lifo_poll_count": peek(self.lifo_polls),
            "steal_count": peek(self.steals),
            "steal_operations": peek(self.steal_operations),
            "local_schedule_count": peek(self.local_schedules),
            "overflow_count": peek(self.overflows),
            "park_count": peek(self.parks),
            "park_unpark_count": peek(self.parks_and_unparks),
            "noop_count": peek(self.noops),
            "total_busy_duration": peek(self.busy_ns) / 1e9,
            "mean_poll_time": peek(self.mean_poll_ns) / 1e9,
        }
