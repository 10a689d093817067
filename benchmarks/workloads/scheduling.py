"""Callbacks, tasks, timers and threads, with no I/O."""

import asyncio
import threading

from .harness import Sample, check, rate

GATHERED = list(range(5000))
SWITCHERS, SWITCHES = 100, 300


async def call_soon() -> Sample:
    loop = asyncio.get_running_loop()
    chains, length = 100, 500

    def link(left: int, done: asyncio.Future[int]) -> None:
        if left:
            loop.call_soon(link, left - 1, done)
        else:
            done.set_result(left)

    async def batch() -> None:
        ends = [loop.create_future() for _ in range(chains)]
        for end in ends:
            loop.call_soon(link, length - 1, end)
        check([await end for end in ends], [0] * chains)

    return await rate(batch, chains * length)


async def _identity(value: int) -> int:
    return value


async def gather_once() -> None:
    check(await asyncio.gather(*map(_identity, GATHERED)), GATHERED)


async def gather() -> Sample:
    return await rate(gather_once, len(GATHERED))


async def _switch(times: int) -> int:
    switched = 0
    for _ in range(times):
        await asyncio.sleep(0)
        switched += 1
    return switched


async def sleep0_once() -> None:
    switched = await asyncio.gather(*(_switch(SWITCHES) for _ in range(SWITCHERS)))
    check(switched, [SWITCHES] * SWITCHERS)


async def sleep0() -> Sample:
    return await rate(sleep0_once, SWITCHERS * SWITCHES)


async def queue() -> Sample:
    trips = 3000
    there: asyncio.Queue[int] = asyncio.Queue()
    back: asyncio.Queue[int] = asyncio.Queue()

    async def answer() -> None:
        for _ in range(trips):
            await back.put(await there.get() + 1)

    async def batch() -> None:
        partner = asyncio.create_task(answer())
        value = 0
        for _ in range(trips):
            await there.put(value)
            value = await back.get()
        await partner
        check(value, trips)

    return await rate(batch, trips)


async def call_later() -> Sample:
    loop = asyncio.get_running_loop()
    delays = [30 + index % 1000 / 100 for index in range(10_000)]
    fired: list[None] = []

    async def batch() -> None:
        timers = [loop.call_later(delay, fired.append, None) for delay in delays]
        for timer in timers:
            timer.cancel()
        await asyncio.sleep(0)  # Loops that cancel lazily pay here.
        check((fired, timers[-1].cancelled()), ([], True))

    return await rate(batch, len(delays))


async def executor() -> Sample:
    loop = asyncio.get_running_loop()
    tasks, trips = 10, 100

    async def caller() -> int:
        total = 0
        for _ in range(trips):
            total += await loop.run_in_executor(None, abs, -1)
        return total

    async def batch() -> None:
        check(await asyncio.gather(*(caller() for _ in range(tasks))), [trips] * tasks)

    return await rate(batch, tasks * trips)


async def threadsafe() -> Sample:
    loop = asyncio.get_running_loop()
    expected = list(range(20_000))

    async def batch() -> None:
        received: list[int] = []
        done = loop.create_future()

        def produce() -> None:
            for value in expected:
                loop.call_soon_threadsafe(received.append, value)
            loop.call_soon_threadsafe(done.set_result, None)

        thread = threading.Thread(target=produce)
        thread.start()
        await done
        thread.join()
        check(received, expected)

    return await rate(batch, len(expected))
