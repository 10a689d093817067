"""The default mode beside parallel=False, in one process: drift would hide a few per cent."""

import asyncio
import gc
import statistics
import time
from collections.abc import Callable, Coroutine
from typing import Any

import wsloop

from . import scheduling
from .harness import SECONDS, Sample

Batch = Callable[[], Coroutine[Any, Any, None]]


def _seconds(runner: asyncio.Runner, batch: Batch) -> float:
    gc.collect()  # Or the full collections could keep falling to the same loop.
    start = time.perf_counter()
    runner.run(batch())
    return time.perf_counter() - start


def _relative_speed(batch: Batch) -> Sample:
    with (
        asyncio.Runner(loop_factory=lambda: wsloop.new_event_loop(parallel=False)) as plain,
        asyncio.Runner(loop_factory=lambda: wsloop.new_event_loop(workers=2)) as default,
    ):
        ratios: list[float] = []
        end = time.perf_counter() + 10 * SECONDS
        while not ratios or time.perf_counter() < end:
            times = [_seconds(runner, batch) for runner in (plain, default, default, plain)]
            ratios.append((times[0] + times[3]) / (times[1] + times[2]))
    return {"relative": statistics.median(ratios)}


def creation() -> Sample:
    return _relative_speed(scheduling.gather_once)


def switching() -> Sample:
    return _relative_speed(scheduling.sleep0_once)
