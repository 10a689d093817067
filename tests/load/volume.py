"""Very many tasks, timers and loops."""

import asyncio
import contextlib
import itertools
import random
import socket

import wsloop
from tests.load.gauges import History, leak_a_little, peak_mb, require, resident_mb
from tests.load.modes import MODES, run_strictly, worker_polls

BYTES_PER_TASK = 1500  # 1.5 GB for a million.
WORKERS_MB = 16  # Eight threads' stacks and heaps.


def tasks(count):
    """All are alive and suspended at once, and each runs exactly twice."""
    steps = bytearray(count)

    async def task(number, gate):
        steps[number] += 1
        await gate
        steps[number] += 1
        return number

    async def main():
        loop = asyncio.get_running_loop()
        gate = loop.create_future()
        spawned = [wsloop.spawn(task(number, gate)) for number in range(count)]
        while 0 in steps:
            await asyncio.sleep(0.01)
        gate.set_result(None)
        for number, each in enumerate(spawned):
            require(await each == number, f"task {number} gave another's result")
        return [worker.poll_count for worker in loop.metrics().workers]

    before = resident_mb()
    polls = run_strictly(main(), workers=8, parallel="auto")
    require(steps.count(2) == count, "a step was lost or repeated")
    require(sum(polls) >= count, "the tasks did not run on the workers")
    # Fixed costs count in full against a million tasks, and in proportion against fewer.
    used = (peak_mb() - (before + WORKERS_MB) * (1 - count / 1e6)) * 2**20
    require(used < count * BYTES_PER_TASK, f"{used / count:.0f} bytes for each task")
    return {"bytes_each": round(used / count), "workers_used": sum(map(bool, polls))}


def timers(count, spread):
    """All are pending at once. A third are cancelled; the rest fire once, in order, never early."""

    async def main():
        loop = asyncio.get_running_loop()
        choose = random.Random(0)
        fired = bytearray(count)
        latest = began = loop.time()

        def fire(number, when):
            nonlocal latest
            require(latest <= when <= loop.time() + 1e-9, f"timer {number} is early or out of turn")
            latest = when
            fired[number] += 1

        deadlines = (began + choose.random() * spread for _ in range(count))
        handles = [loop.call_at(when, fire, number, when) for number, when in enumerate(deadlines)]
        for handle in handles[::3]:
            handle.cancel()
        del handles
        end = loop.create_future()
        loop.call_at(began + spread, end.set_result, None)
        await end
        require(all(fired[n] == (n % 3 != 0) for n in range(count)), "a timer was lost or repeated")
        return {"fired": fired.count(1)}

    return run_strictly(main())


async def _heavy_and_isolated():
    return sum(range(30_000))


async def _use_every_part(start):
    loop = asyncio.get_running_loop()
    # Else only a chance delay would bring in the prover, whose first run allocates for good.
    await asyncio.gather(*(start(_heavy_and_isolated()) for _ in range(6)))
    near, far = socket.socketpair()
    with far:
        reader, writer = await asyncio.open_connection(sock=near)
        await loop.run_in_executor(None, far.sendall, b"ping")
        require(await start(reader.readexactly(4)) == b"ping", "wrong bytes")
        writer.close()
        await writer.wait_closed()

    async def nap(seconds):
        await asyncio.sleep(seconds)

    await asyncio.gather(*(start(nap(0.0001)) for _ in range(4)))
    start(nap(3600))  # Left for asyncio.run to cancel.
    loop.call_later(3600, print, bytes(1000))  # Left for close to drop.
    return worker_polls(loop)


def loops(count, leak=False):
    """Each loop starts its threads and uses a socket, timers and the blocking pool."""
    readings = 8
    history = History(readings)
    modes = itertools.cycle(MODES.items())
    # The proof loads its tables when a step is first slow, which may be at any time.
    with contextlib.closing(_use_every_part(None)) as coroutine:
        wsloop.explain(coroutine)
    for _ in range(readings):
        for mode, (options, start) in itertools.islice(modes, count // readings):
            polls = run_strictly(_use_every_part(start), workers=3, **options)
            require(polls or mode in ("serial", "default"), f"{mode} used no worker")
            if leak:
                leak_a_little()
        history.read()
    return history.require_flat()
