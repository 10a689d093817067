"""wsloop's channel and lock, and the same programs with asyncio's, from ordinary tasks."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import Any

from .harness import Sample, check, rate

CAPACITY = 128


async def _pipe(
    send: Callable[[int], Awaitable[None]], receive: Callable[[], Awaitable[Any]]
) -> Sample:
    producers, each = 4, 5000

    async def produce() -> None:
        for value in range(each):
            await send(value)

    async def batch() -> None:
        sending = asyncio.gather(*(produce() for _ in range(producers)))
        total = 0
        for _ in range(producers * each):
            total += await receive()
        await sending
        check(total, producers * each * (each - 1) // 2)

    return await rate(batch, producers * each)


async def queue() -> Sample:
    channel: asyncio.Queue[int] = asyncio.Queue(CAPACITY)
    return await _pipe(channel.put, channel.get)


async def mpsc() -> Sample:
    import wsloop.sync

    sender, receiver = wsloop.sync.mpsc(CAPACITY)
    return await _pipe(sender.send, receiver.recv)


async def _count_under(guard: Any, contended: bool) -> Sample:
    tasks, each = 10, 1000
    counter = 0

    async def increment() -> None:
        nonlocal counter
        for _ in range(each):
            async with guard:
                seen = counter
                if contended:
                    await asyncio.sleep(0)
                counter = seen + 1

    async def batch() -> None:
        before = counter
        await asyncio.gather(*(increment() for _ in range(tasks)))
        check(counter - before, tasks * each)

    return await rate(batch, tasks * each)


async def lock(contended: bool) -> Sample:
    return await _count_under(asyncio.Lock(), contended)


async def mutex(contended: bool) -> Sample:
    import wsloop.sync

    return await _count_under(wsloop.sync.Mutex(), contended)
