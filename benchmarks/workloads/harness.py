"""Timing, checking and calibrated CPU work, shared by the workloads."""

import os
import statistics
import time
from collections.abc import Awaitable, Callable, Iterator

Sample = dict[str, float]  # Keyed as catalog.METRICS is.

SECONDS = float(os.environ.get("BENCH_SECONDS", "0.3"))
HOST = "127.0.0.1"


class WrongResult(Exception):
    pass


def check(actual: object, expected: object) -> None:
    if actual != expected:
        raise WrongResult(f"expected {expected!r:.80}, got {actual!r:.80}")


class Batches:
    """Iterate to time the loop's body: once to warm up, then until the sample's time is spent."""

    def __init__(self) -> None:
        self._durations: list[float] = []

    def __iter__(self) -> Iterator[None]:
        yield
        while sum(self._durations) < SECONDS:
            start = time.perf_counter()
            yield
            self._durations.append(time.perf_counter() - start)

    def rate(self, operations: int) -> Sample:
        """That of the typical batch: the fastest would hide collections and stalls."""
        return {"rate": operations / statistics.median(self._durations)}


async def rate(batch: Callable[[], Awaitable[None]], operations: int) -> Sample:
    batches = Batches()
    for _ in batches:
        await batch()
    return batches.rate(operations)


def spin(count: int) -> int:
    total = 0
    for number in range(count):
        total += number
    return total


def spin_result(count: int) -> int:
    return count * (count - 1) // 2


def calibrate() -> int:
    """The argument with which `spin` takes a millisecond."""
    durations = []
    for _ in range(300):
        start = time.thread_time()
        spin(50_000)
        durations.append(time.thread_time() - start)
    return round(50 / min(durations))


def spins(milliseconds: float) -> int:
    """The runner calibrates once, so that every contender does the very same work."""
    return round(milliseconds * int(os.environ.get("BENCH_SPINS_PER_MS") or calibrate()))
