"""Snapshots of what a loop has been doing, with tokio's names. Times are in seconds."""

from __future__ import annotations

import asyncio
import time
from collections.abc import Callable
from dataclasses import asdict, dataclass, field
from typing import Any

from wsloop._scheduler.stats import BUCKET_BOUNDS, Counter

TaskHook = Callable[[asyncio.Task[Any]], object]


@dataclass(frozen=True, kw_only=True)
class Histogram:
    """Bucket `i` counts the durations over `bounds[i - 1]` and up to `bounds[i]`."""

    bounds: tuple[float, ...]
    counts: tuple[int, ...]

    @property
    def num_buckets(self) -> int:
        return len(self.counts)

    def bucket_range(self, index: int) -> tuple[float, float]:
        return (0.0, *self.bounds[:-1])[index], self.bounds[index]

    def bucket_count(self, index: int) -> int:
        return self.counts[index]


@dataclass(frozen=True, kw_only=True)
class WorkerMetrics:
    poll_count: int
    lifo_poll_count: int
    steal_count: int
    steal_operations: int
    local_schedule_count: int
    overflow_count: int
    park_count: int
    park_unpark_count: int
    noop_count: int
    total_busy_duration: float
    mean_poll_time: float
    local_queue_depth: int
    thread_id: int | None
    poll_time_histogram: Histogram | None
    schedule_latency_histogram: Histogram | None


@dataclass(frozen=True, kw_only=True)
class Metrics:
    num_workers: int
    num_alive_tasks: int
    global_queue_depth: int
    num_blocking_threads: int
    num_idle_blocking_threads: int
    blocking_queue_depth: int
    spawned_tasks_count: int
    remote_schedule_count: int
    budget_forced_yield_count: int
    io_driver_fd_registered_count: int
    io_driver_fd_deregistered_count: int
    io_driver_ready_count: int
    loop_lock_held_duration: float
    loop_lock_wait_duration: float
    loop_lock_share: float
    """The share of the time that the loop has run in which some thread held the loop lock."""
    loop_lock_held_by_package: dict[str, float] = field(default_factory=dict, hash=False)
    """Empty without the `stats` option."""
    workers: tuple[WorkerMetrics, ...]

    def as_dict(self) -> dict[str, Any]:
        """The same names, in dicts and lists."""
        return asdict(self, dict_factory=_with_lists)


def _with_lists(fields: list[tuple[str, Any]]) -> dict[str, Any]:
    return {name: list(value) if type(value) is tuple else value for name, value in fields}


class Instruments:
    """What a loop measures on request. Any thread may use it; its fields never change."""

    def __init__(self, options: Any, runtime: Any) -> None:
        self.forced_yields = Counter()
        self._on_spawn: TaskHook | None = options.on_task_spawn
        self._on_terminate: TaskHook | None = options.on_task_terminate
        self.watches_tasks = self._on_spawn is not None or self._on_terminate is not None
        if runtime is not None and self.watches_tasks:
            runtime.steps.on_spawn = self.task_spawned
        if runtime is not None and options.histograms:
            runtime.shared.stamps_jobs = True
            for worker in runtime.workers:
                worker.stats.keep_histograms()

    def task_spawned(self, task: asyncio.Task[Any]) -> None:
        """On the thread that made the task, before any other can run it."""
        if self._on_spawn is not None:
            try:
                self._on_spawn(task)
            except Exception as error:
                task.get_loop().call_exception_handler(
                    {"message": "Exception in on_task_spawn", "exception": error, "task": task}
                )
        if self._on_terminate is not None:
            task.add_done_callback(self._on_terminate)


def _histogram(live: Any) -> Histogram | None:
    if live is None:
        return None
    return Histogram(bounds=(*BUCKET_BOUNDS, float("inf")), counts=live.counts())


def _measure_worker(worker: Any) -> WorkerMetrics:
    return WorkerMetrics(
        **worker.snapshot(),
        poll_time_histogram=_histogram(worker.stats.poll_times),
        schedule_latency_histogram=_histogram(worker.stats.schedule_latencies),
    )


def measure(loop: Any) -> Metrics:
    runtime, began = loop._runtime, loop._run_began
    held, waited = loop._home.lock.totals()
    seconds_run = loop._seconds_run + (0 if began is None else time.monotonic() - began)
    workers = tuple(map(_measure_worker, runtime.workers)) if runtime else ()
    packages = {} if loop._home.lock_times is None else loop._home.lock_times.by_package.copy()
    pollers = [loop._driver, *(runtime.loops if runtime else ())]
    return Metrics(
        num_workers=len(workers),
        num_alive_tasks=len(asyncio.all_tasks(loop)),
        global_queue_depth=runtime.shared.injector.size() if runtime else 0,
        **loop._pool.gauges(),
        spawned_tasks_count=runtime.steps.spawned_count() if runtime else 0,
        remote_schedule_count=runtime.shared.remote_schedule_count() if runtime else 0,
        budget_forced_yield_count=loop._instruments.forced_yields.value(),
        io_driver_fd_registered_count=sum(poller.registered for poller in pollers),
        io_driver_fd_deregistered_count=sum(poller.deregistered for poller in pollers),
        io_driver_ready_count=sum(poller.ready_count for poller in pollers),
        loop_lock_held_duration=held,
        loop_lock_wait_duration=waited,
        loop_lock_share=min(held / seconds_run, 1.0) if seconds_run else 0.0,
        loop_lock_held_by_package=packages,
        workers=workers,
    )
