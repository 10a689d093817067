"""Cancellations that reach a task while it runs unlocked: each lands once, or is withdrawn."""

import asyncio
import contextlib
import threading

import anyio
import pytest

WAIT = 20


def meanwhile(loop, action):
    """Run `action` on the loop, in the middle of the caller's stretch."""
    done = threading.Event()
    loop.call_soon_threadsafe(lambda: (action(), loop.call_soon(loop.call_soon, done.set)))
    assert done.wait(WAIT)


async def next_suspension():
    try:
        await asyncio.sleep(0.001)
    except asyncio.CancelledError:
        return "cancelled"
    return "undisturbed"


async def fail():
    raise LookupError


@contextlib.asynccontextmanager
async def anyio_deadline():
    with anyio.move_on_after(0):
        yield


def test_task_group_takes_back_only_its_own_cancellation(mode):
    async def task():
        loop, me = asyncio.get_running_loop(), asyncio.current_task()
        with pytest.raises(ExceptionGroup):
            async with asyncio.TaskGroup() as group:
                group.create_task(fail())
                try:
                    await asyncio.sleep(WAIT)
                finally:
                    meanwhile(loop, me.cancel)
        return await next_suspension(), await next_suspension()

    assert mode.run_task(task()) == ("cancelled", "undisturbed")


def test_inner_scope_does_not_take_back_an_outer_timeout(mode):
    async def task():
        loop = asyncio.get_running_loop()
        async with asyncio.timeout(None) as outer:
            async with asyncio.timeout(0):
                with contextlib.suppress(asyncio.CancelledError):
                    await asyncio.sleep(WAIT)
                await asyncio.sleep(0)
                meanwhile(loop, lambda: outer.reschedule(0))
            await asyncio.sleep(WAIT)

    with pytest.raises(TimeoutError):
        mode.run_task(task())


@pytest.mark.parametrize("scope", [lambda: asyncio.timeout(0), anyio_deadline])
def test_cancellation_that_joins_one_under_way_lands_once(mode, scope):
    async def task():
        loop, me = asyncio.get_running_loop(), asyncio.current_task()
        try:
            async with scope():
                try:
                    await asyncio.sleep(WAIT)
                finally:
                    meanwhile(loop, me.cancel)
        except asyncio.CancelledError:
            return await next_suspension()

    assert mode.run_task(task()) == "undisturbed"


@pytest.mark.parametrize("earlier_cancels", [0, 1])
def test_timeout_in_an_exit_stack_is_withdrawn_before_the_next_exit(mode, earlier_cancels):
    async def task():
        loop = asyncio.get_running_loop()
        for _ in range(earlier_cancels):
            asyncio.current_task().cancel()
            assert await next_suspension() == "cancelled"
        async with contextlib.AsyncExitStack() as stack:
            stack.push_async_callback(asyncio.sleep, 0.001)
            scope = await stack.enter_async_context(asyncio.timeout(None))
            meanwhile(loop, lambda: scope.reschedule(0))
        return scope.expired(), await next_suspension()

    assert mode.run_task(task()) == (False, "undisturbed")
