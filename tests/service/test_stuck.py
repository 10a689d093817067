"""Which lock a handler holds when it gets stuck, by what it did just before."""

import asyncio
import contextlib
import logging

import anyio
import pytest

from tests.service.support import (
    Overlaps,
    Trap,
    answering,
    ask,
    asking,
    connected,
    needs_free_frameworks,
)

PRELUDES = {}
# Plain calls into asyncio are atomic together, so these keep the loop lock until the next await.
KEEP_THE_LOCK = {"set_an_event", "put_nowait"}


def prelude(function):
    PRELUDES[function.__name__] = function
    return function


@prelude
async def create_task(stick):
    task = asyncio.create_task(asyncio.sleep(0))
    stick()
    await task


@prelude
async def call_later(stick):
    asyncio.get_running_loop().call_later(60, int).cancel()
    stick()


@prelude
async def create_future(stick):
    asyncio.get_running_loop().create_future()
    stick()


@prelude
async def current_task(stick):
    asyncio.current_task().get_name()
    stick()


@prelude
async def make_a_lock(stick):
    asyncio.Lock()
    stick()


@prelude
async def set_an_event(stick):
    asyncio.Event().set()
    stick()


@prelude
async def put_nowait(stick):
    asyncio.Queue().put_nowait(1)
    stick()


@prelude
async def log(stick):
    logging.getLogger(__name__).warning("about to compute")
    stick()


@prelude
async def inside_a_lock(stick):
    async with asyncio.Lock():
        stick()


@prelude
async def after_a_lock(stick):
    async with asyncio.Lock():
        pass
    stick()


@prelude
async def inside_a_timeout(stick):
    async with asyncio.timeout(60):
        stick()


@prelude
async def after_timing_out(stick):
    with contextlib.suppress(TimeoutError):
        await asyncio.wait_for(asyncio.Event().wait(), 0.001)
    stick()


@prelude
async def under_wait_for(stick):
    async def inner():
        await asyncio.sleep(0)
        stick()

    await asyncio.wait_for(inner(), 60)


@prelude
async def while_cancelled(stick):
    async def inner():
        try:
            await asyncio.Event().wait()
        finally:
            stick()

    with contextlib.suppress(TimeoutError):
        await asyncio.wait_for(inner(), 0.001)


@prelude
async def inside_a_cancel_scope(stick):
    with anyio.fail_after(60):
        stick()


@prelude
async def inside_an_exit_stack(stick):
    @contextlib.asynccontextmanager
    async def resource():
        yield
        stick()

    async with contextlib.AsyncExitStack() as stack:
        await stack.enter_async_context(resource())


@prelude
async def inside_an_async_generator(stick):
    async def numbers():
        stick()
        yield 1

    async for _ in numbers():
        pass


@prelude
async def after_a_thread(stick):
    await asyncio.to_thread(int)
    stick()


@prelude
async def in_a_done_callback(stick):
    task = asyncio.create_task(asyncio.sleep(0))
    task.add_done_callback(lambda _: stick())
    await task


@prelude
async def in_a_timer(stick):
    asyncio.get_running_loop().call_later(0.001, lambda: stick())
    await asyncio.sleep(0.002)


@needs_free_frameworks
@pytest.mark.parametrize("name", [name for name in PRELUDES if name not in KEEP_THE_LOCK])
def test_others_are_served_while_it_is_stuck(service, name):
    trap = Trap()

    async def handler(request):
        await (PRELUDES[name](trap.enter) if request == "stick" else asyncio.sleep(0.001))
        return request

    async def client(port):
        async with connected(port, 2) as [victim, other]:
            stuck = asyncio.create_task(ask(victim, "stick"))
            await trap.caught_one()
            answer = await ask(other, "hello")
            trap.open()
            return answer, await stuck

    assert service(answering(handler), client) == ("hello", "stick")


@pytest.mark.parametrize("name", sorted(KEEP_THE_LOCK))
def test_run_of_calls_into_asyncio_overlaps_no_other(service, name):
    overlaps = Overlaps()

    async def handler(number):
        await PRELUDES[name](overlaps.visit)
        return number

    assert service(answering(handler), asking(8, 5)) == list(range(40))
    assert overlaps.count == 0
