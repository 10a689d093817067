import asyncio
import socket
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

import wsloop
from wsloop.time import MissedTickBehavior, advance, interval, pause, resume

DAY = 86400


def now():
    return asyncio.get_running_loop().time()


@pytest.mark.parametrize(
    ("missed", "completed", "returned"),
    [
        (MissedTickBehavior.BURST, [350, 350, 350, 400, 500], [100, 200, 300, 400, 500]),
        (MissedTickBehavior.DELAY, [350, 450, 550, 650, 750], [100, 450, 550, 650, 750]),
        (" Skip ", [350, 400, 500, 600, 700], [100, 400, 500, 600, 700]),
    ],
)
async def test_tokios_worked_example(missed, completed, returned):
    pause()
    start, ticks = now(), interval(0.1, missed)
    assert await ticks.tick() == now() == start
    await advance(0.35)
    seen = [(await ticks.tick(), now()) for _ in range(5)]
    assert [round((due - start) * 1000) for due, _ in seen] == returned
    assert [round((at - start) * 1000) for _, at in seen] == completed


async def test_tick_within_5_ms_is_not_missed():
    pause()
    start = now()
    ticks = interval(1, "delay", start=start + 1)
    await advance(1.004)
    assert [await ticks.tick(), await anext(ticks)] == [start + 1, start + 2]


async def test_cancelled_tick_is_not_used_up_and_reset_postpones():
    pause()
    ticks = interval(10)
    start = await ticks.tick()
    assert await wsloop.select(ticks.tick(), asyncio.sleep(3)) == (1, None)
    assert await ticks.tick() == start + 10
    await advance(4)
    ticks.reset()
    assert await ticks.tick() == start + 24


@pytest.mark.parametrize("arguments", [(0,), (float("nan"),), ("1",), (1, "catch up")])
def test_bad_interval(arguments):
    with pytest.raises((TypeError, ValueError), match="must be"):
        interval(*arguments)


@pytest.mark.parametrize("pinned", [False, True])
def test_thirty_day_timeout(run_in_each_mode, pinned):
    async def sleep_daily(days):
        while True:
            await asyncio.sleep(DAY)
            days.append(now())

    async def main():
        if pinned:
            pytest.importorskip("asgiref.local").Local().language = "fr"
        pause()
        start, days = now(), []
        with pytest.raises(TimeoutError):
            await asyncio.wait_for(wsloop.spawn(sleep_daily(days)), 30 * DAY + 1)
        return [(day - start) / DAY for day in days], now() - start

    assert run_in_each_mode(main()) == (list(range(1, 31)), 30 * DAY + 1)


def test_clock_waits_for_workers_the_pool_and_ready_sockets(run_in_each_mode):
    async def compute():
        time.sleep(0.02)

    async def main():
        loop = asyncio.get_running_loop()
        pause()
        start = now()
        async with asyncio.timeout(1):
            await wsloop.spawn(compute())
            await asyncio.to_thread(time.sleep, 0.02)
            left, right = socket.socketpair()
            with left, right:
                left.setblocking(False)
                for _ in range(3):
                    loop.call_soon(right.send, b"x")
                    await loop.sock_recv(left, 1)
        return now() - start

    assert run_in_each_mode(main()) == 0


def test_clock_waits_for_the_executor_to_shut_down(run_in_each_mode):
    async def main():
        loop = asyncio.get_running_loop()
        loop.set_default_executor(ThreadPoolExecutor(1))
        pause()
        start = now()
        loop.run_in_executor(None, time.sleep, 0.02)
        async with asyncio.timeout(1):
            await loop.shutdown_default_executor()
        return now() - start

    assert run_in_each_mode(main()) == 0


async def test_advance_fires_what_is_due_and_resume_goes_on_from_there(begin):
    pause()
    start = now()
    due, later = await begin(asyncio.sleep(DAY)), await begin(asyncio.sleep(DAY + 1000))
    await advance(DAY)
    assert (due.done(), later.done(), now()) == (True, False, start + DAY)
    resume()
    await asyncio.sleep(0.001)
    assert start + DAY < now() < start + DAY + 60
    assert not later.done()


async def test_clock_misuse():
    with pytest.raises(RuntimeError, match="not paused"):
        await advance(1)
    pause()
    with pytest.raises(RuntimeError, match="paused already"):
        pause()
    with pytest.raises(ValueError, match="cannot go back"):
        await advance(-1)
    with pytest.raises(RuntimeError, match="running wsloop loop"):
        await asyncio.to_thread(pause)


@pytest.mark.options(service=True)
async def test_a_paused_clock_waits_for_a_workers_connection():
    async def echo(reader, writer):
        while line := await reader.readline():
            writer.write(line)
        writer.close()

    loop = asyncio.get_running_loop()
    async with await asyncio.start_server(echo, "127.0.0.1", 0) as server:
        reader, writer = await asyncio.open_connection(*server.sockets[0].getsockname())
        writer.write(b"\n")
        await reader.readline()
        pause()
        began = loop.time()
        for _ in range(200):
            writer.write(b"\n")
            async with asyncio.timeout(DAY):
                await reader.readline()
        writer.write_eof()
        await reader.read()
        await asyncio.sleep(DAY)
        assert loop.time() == began + DAY
        writer.close()
