"""Snapshots of what a loop has been doing, with tokio's names. Times are in seconds."""

from __future__ import annotations

from dataclasses import dataclass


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
