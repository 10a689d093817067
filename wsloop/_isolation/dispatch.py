"""All that isolation asks of the scheduler."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from wsloop._core.strand import start_strand


def start_workers(runtime: Any) -> set[Any]:
    """Return the set of threads that closing must not wait for. Raises RuntimeError."""
    runtime.start_workers()
    return runtime.pool.left_behind  # type: ignore[no-any-return]


def run_on_workers(runtime: Any, function: Callable[[Any], object], count: int) -> None:
    """Call `function(thread)` once on each of up to `count` workers, without the loop lock.

    No Python frame may lie between the worker and `function`: exceptions are sent to its thread.
    """
    for _ in range(count):
        start_strand(runtime.shared, function)
