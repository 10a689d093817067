"""Snapshots of what a loop has been doing, with tokio's names. Times are in seconds."""

from __future__ import annotations

import asyncio
import time
from dataclasses import dataclass
from typing import Any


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
    io_driver_fd_registered_count: int
    io_driver_fd_deregistered_count: int
    io_driver_ready_count: int
    loop_lock_held_duration: float
    loop_lock_wait_duration: float
    loop_lock_share: float
    """The share of the time that the loop has run in which some thread held the loop lock."""
    workers: tuple[WorkerMetrics, ...]


def measure(loop: Any) -> Metrics:
    runtime, began = loop._runtime, loop._run_began
    held, waited = loop._home.lock.totals()
    seconds_run = loop._seconds_run + (0 if began is None else time.monotonic() - began)
    snapshots: list[Any] = [worker.snapshot() for worker in runtime.workers] if runtime else []
    return Metrics(
        num_workers=len(snapshots),
        num_alive_tasks=len(asyncio.all_tasks(loop)),
        global_queue_depth=runtime.shared.injector.size() if runtime else 0,
        **loop._pool.gauges(),
        spawned_tasks_count=runtime.steps.spawned_count() if runtime else 0,
        remote_schedule_count=runtime.shared.remote_schedule_count() if runtime else 0,
        io_driver_fd_registered_count=loop._driver.registered,
        io_driver_fd_deregistered_count=loop._driver.deregistered,
        io_driver_ready_count=loop._driver.ready_count,
        loop_lock_held_duration=held,
        loop_lock_wait_duration=waited,
        loop_lock_share=min(held / seconds_run, 1.0) if seconds_run else 0.0,
        workers=tuple(WorkerMetrics(**snapshot) for snapshot in snapshots),
    )
