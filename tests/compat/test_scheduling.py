"""Timers, fairness, wake-ups and the default executor."""

import asyncio
import concurrent.futures
import contextvars
import gc
import math
import threading
import time
import weakref

import pytest

from tests.compat.support import since
from tests.io.support import tcp_pair, turns


class Token:
    pass


async def test_no_timer_is_early(loop):
    async def lateness(delay):
        deadline = time.monotonic() + delay
        await asyncio.sleep(delay)
        return time.monotonic() - deadline

    delays = [number * 77e-6 for number in range(1, 30)]
    alone = [await lateness(delay) for delay in delays]
    assert min(alone + await asyncio.gather(*map(lateness, delays))) > -1e-8


async def test_delays_that_overflow_a_counter_never_come_due(loop):
    fired = []
    delays = [2**bits / unit + 0.002 for bits in (31, 32, 36, 63, 64) for unit in (1, 1e3, 1e6)]
    timers = [loop.call_later(delay, fired.append, delay) for delay in [*delays, 10**30, math.inf]]
    await asyncio.sleep(0.01)
    await asyncio.to_thread(time.sleep, 0.01)  # The loop sleeps towards the nearest of those.
    assert fired == []
    assert not any(timer.cancelled() for timer in timers)


async def test_busy_tasks_hold_up_no_timer_socket_or_thread(loop):
    near, far = tcp_pair()
    others = asyncio.gather(
        asyncio.sleep(0.002, "timer"), loop.sock_recv(near, 9), asyncio.to_thread(far.send, b"io")
    )
    events = asyncio.Event(), asyncio.Event()

    async def volley(mine, theirs):
        while not others.done():
            theirs.set()
            await mine.wait()
            mine.clear()
        theirs.set()

    await asyncio.gather(volley(*events), volley(*reversed(events)))
    assert others.result() == ["timer", b"io", 2]


async def test_a_wake_up_from_a_thread_is_never_lost(loop):
    """Nothing else would wake the loop, so one lost wake-up is a hang."""

    def ask_repeatedly():
        asking = asyncio.run_coroutine_threadsafe
        return [asking(asyncio.sleep(0, number), loop).result(30) for number in range(500)]

    assert await asyncio.to_thread(ask_repeatedly) == list(range(500))


@pytest.mark.parametrize("end", ["fires", "is cancelled"])
async def test_a_finished_timer_lets_go_of_its_arguments(loop, end):
    token, fired = Token(), asyncio.Event()
    alive = weakref.ref(token)
    if end == "fires":
        loop.call_later(0.001, lambda _: fired.set(), token)
        await fired.wait()
    else:
        loop.call_later(3600, print, token).cancel()
    del token
    await turns()
    gc.collect()
    assert alive() is None


async def test_callbacks_keep_their_order_across_kinds_of_call(loop):
    order = []
    loop.call_later(0, order.append, "timer")
    loop.call_soon(lambda: loop.call_soon(order.append, "next turn"))
    loop.call_soon(order.append, "first")
    loop.call_soon_threadsafe(order.append, "second")
    loop.call_soon(order.append, "cancelled").cancel()
    loop.call_soon(order.append, "third")
    await turns()
    assert order == ["first", "second", "third", "timer", "next turn"]


async def test_the_default_executor_passes_on_results_errors_and_context(loop):
    variable = contextvars.ContextVar("variable", default="unset")
    variable.set("set")
    assert await asyncio.to_thread(variable.get) == "set"
    assert await loop.run_in_executor(None, threading.get_ident) != threading.get_ident()
    with pytest.raises(ZeroDivisionError):
        await loop.run_in_executor(None, divmod, 1, 0)


async def test_another_default_executor_takes_every_blocking_call(loop):
    await asyncio.to_thread(int)
    loop.set_default_executor(concurrent.futures.ThreadPoolExecutor(1, "mine"))
    thread = await asyncio.to_thread(threading.current_thread)
    assert thread.name == "mine_0"
    await loop.shutdown_default_executor()
    assert not thread.is_alive()


async def test_shutting_the_executor_down_waits_for_its_calls_and_refuses_more(loop):
    release = threading.Event()
    call = loop.run_in_executor(None, lambda: release.wait(30) and threading.current_thread())
    shutdown = asyncio.create_task(loop.shutdown_default_executor())
    await turns()
    with pytest.raises(RuntimeError, match="shutdown"):
        loop.run_in_executor(None, int)
    assert not shutdown.done()
    release.set()
    await shutdown
    assert not (await call).is_alive()


@since(3, 13)
async def test_that_wait_may_time_out(loop):
    release = threading.Event()
    call = loop.run_in_executor(None, release.wait, 30)
    with pytest.warns(RuntimeWarning, match="did not finish"):
        await loop.shutdown_default_executor(0.01)
    release.set()
    assert await call is True
