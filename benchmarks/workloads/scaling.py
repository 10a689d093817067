"""`wsloop.spawn` on several workers, and the other ways to use several cores."""

import asyncio
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import wsloop

from .harness import Batches, Sample, check, rate, spin, spin_result, spins

STEPPERS = 48


async def _stepper(count: int, times: int) -> int:
    total = 0
    for _ in range(times):
        total += spin(count)
        await asyncio.sleep(0)
    return total


async def steps(milliseconds: float, times: int) -> Sample:
    count, tasks = spins(milliseconds), STEPPERS

    async def batch() -> None:
        totals = await asyncio.gather(*(wsloop.spawn(_stepper(count, times)) for _ in range(tasks)))
        check(totals, [spin_result(count) * times] * tasks)

    return await rate(batch, tasks * times)


def steps_on_threads(milliseconds: float, times: int) -> Sample:
    """The same work with no loop at all: what this machine's two cores allow."""
    count = spins(milliseconds)

    def share(steps: int) -> int:
        return sum(spin(count) for _ in range(steps))

    half, batches = STEPPERS * times // 2, Batches()
    with ThreadPoolExecutor(2) as threads:
        for _ in batches:
            check(list(threads.map(share, [half] * 2)), [spin_result(count) * half] * 2)
    return batches.rate(2 * half)


async def _one() -> int:
    return 1


async def _spawn_and_join(count: int, spawn: Callable[[Any], Any] = wsloop.spawn) -> int:
    total = 0
    for task in [spawn(_one()) for _ in range(count)]:
        total += await task
    return total


async def empty_tasks() -> Sample:
    count = 5000

    async def batch() -> None:
        check(await _spawn_and_join(count), count)

    return await rate(batch, count)


async def _branch(leaves: int, work: Callable[[], object]) -> int:
    if leaves == 1:
        work()
        return 1
    small = max(1, leaves // 5)
    left, right = wsloop.spawn(_branch(small, work)), wsloop.spawn(_branch(leaves - small, work))
    return await left + await right


async def tree(blocking: bool) -> Sample:
    leaves, count = 64, spins(2)

    def work() -> None:
        if blocking:
            time.sleep(0.002)
        else:
            check(spin(count), spin_result(count))

    async def batch() -> None:
        check(await wsloop.spawn(_branch(leaves, work)), leaves)

    return await rate(batch, leaves)


# Steps of 1 ms for each of 16 jobs. Dealt out in turn, one thread of two gets 3/4 of the work.
UNEVEN_JOBS = (9, 3) * 8


async def _run_jobs(start: Callable[[Any], Any], jobs: tuple[int, ...], count: int) -> None:
    totals = await asyncio.gather(*(start(_stepper(count, times)) for times in jobs))
    check(totals, [spin_result(count) * times for times in jobs])


async def uneven() -> Sample:
    count = spins(1)
    return await rate(lambda: _run_jobs(wsloop.spawn, UNEVEN_JOBS, count), sum(UNEVEN_JOBS))


def uneven_per_thread() -> Sample:
    import uvloop

    count = spins(1)
    loops = [uvloop.new_event_loop() for _ in range(2)]

    def run_share(index: int) -> None:
        jobs = UNEVEN_JOBS[index::2]
        loops[index].run_until_complete(_run_jobs(asyncio.create_task, jobs, count))

    batches = Batches()
    with ThreadPoolExecutor(2) as threads:
        for _ in batches:
            list(threads.map(run_share, range(2)))
    for loop in loops:
        loop.close()
    return batches.rate(sum(UNEVEN_JOBS))


PARENTS, CHILDREN = 50, 100


async def spawn_join(spawn: Callable[[Any], Any] = wsloop.spawn) -> Sample:
    async def batch() -> None:
        parents = [spawn(_spawn_and_join(CHILDREN, spawn)) for _ in range(PARENTS)]
        check([await parent for parent in parents], [CHILDREN] * PARENTS)

    return await rate(batch, PARENTS * CHILDREN)


async def create_join() -> Sample:
    return await spawn_join(asyncio.create_task)


def spawn_join_mt_asyncio() -> Sample:
    import mt_asyncio.asyncio as mt

    sample: Sample = mt.run(spawn_join(mt.create_task), threads=2)
    return sample


def spawn_join_tonio() -> Sample:
    import tonio.colored as tonio

    async def parent() -> int:
        return sum(await tonio.spawn(*(_one() for _ in range(CHILDREN))))

    async def batch() -> None:
        check(list(await tonio.spawn(*(parent() for _ in range(PARENTS)))), [CHILDREN] * PARENTS)

    sample: Sample = tonio.run(rate(batch, PARENTS * CHILDREN), threads=2)
    return sample


async def many_tasks(count: int) -> Sample:
    start = time.perf_counter()
    check(await _spawn_and_join(count), count)
    return {"cost": (time.perf_counter() - start) / count * 1e6}


async def many_timers(count: int) -> Sample:
    """CPU time to set, hold and fire each timer, in scattered order over a tenth of a second."""
    loop = asyncio.get_running_loop()
    fired: list[None] = []
    start = time.process_time()
    for index in range(count):
        loop.call_later(index * 7919 % 1000 / 10_000, fired.append, None)
    await asyncio.sleep(0.101)
    check(len(fired), count)
    return {"cost": (time.process_time() - start) / count * 1e6}
