"""A worker's counters and histograms, and the injector interval that it tunes from poll times."""

from __future__ import annotations

import cython

if not cython.compiled:
    from wsloop._native.system import (
        atomic,
        count,
        fetch_add,
        highest_bit,
        monotonic_ns,
        peek,
        publish,
    )

# tokio's figures, which it calls guesses: look at the injector about every 200 microseconds.
TARGET_NS = 200_000.0
FIRST_INTERVAL = 61
MIN_INTERVAL = 2
MAX_INTERVAL = 127
KEEP = 0.9  # The share of the average that one poll leaves unchanged.

LAST_BUCKET = 25
# In seconds: 1 microsecond, doubling up to about 17 seconds. Each is its bucket's upper end.
BUCKET_BOUNDS = tuple([(1 << power) / 1e6 for power in range(LAST_BUCKET)])


class Counter:
    """Any thread may add to it."""

    if not cython.compiled:
        total: atomic

    def add(self) -> None:
        fetch_add(self.total, 1)

    def value(self) -> int:
        return peek(self.total)


class Histogram:
    """Any thread may record: one that loses its worker in mid-poll still reports that poll."""

    if not cython.compiled:
        buckets: list[atomic]

    def record(self, duration_ns: int) -> None:
        bucket = highest_bit((duration_ns - 1) // 1000) + 1 if duration_ns > 1000 else 0
        fetch_add(self.buckets[min(bucket, LAST_BUCKET)], 1)

    def counts(self) -> tuple[int, ...]:
        return tuple([peek(self.buckets[bucket]) for bucket in range(LAST_BUCKET + 1)])


class Stopwatch:
    """Times one thread's polls, for workers that keep histograms."""

    if not cython.compiled:
        poll_times: Histogram | None  # None between polls.
        began: int

    def start(self, stats: Stats, queued_ns: int) -> None:
        """`queued_ns` is 0 if it is not known."""
        if stats.schedule_latencies is not None:
            self.poll_times = stats.poll_times
            self.began = monotonic_ns()
            if queued_ns:
                stats.schedule_latencies.record(self.began - queued_ns)

    def stop(self) -> None:
        if self.poll_times is not None:
            self.poll_times.record(monotonic_ns() - self.began)
            self.poll_times = None


class Stats:
    """The worker's thread writes; any thread may read the atomic fields, which order nothing."""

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
        poll_times: Histogram | None  # These two are set once, before the worker starts.
        schedule_latencies: Histogram | None

    def __init__(self, interval: int | None) -> None:
        self.tunes = interval is None
        self.interval = FIRST_INTERVAL if interval is None else interval
        self.average_ns = TARGET_NS / FIRST_INTERVAL
        self.run_began = monotonic_ns()

    def keep_histograms(self) -> None:
        self.poll_times = Histogram()
        self.schedule_latencies = Histogram()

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
