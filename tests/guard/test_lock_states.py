"""Where the loop lock is held and where it is not, line by line."""

import asyncio
import contextlib
import functools
import gc
import json
import logging
import sys

import asynclib
import purelib
import pytest

import wsloop


def locked():
    return asyncio.get_running_loop()._home.lock.held()


def test_dropped_at_the_start_and_after_every_kind_of_await(mode):
    async def helper():
        return locked()

    async def task():
        seen = {"start": locked(), "in helper": await helper(), "after helper": locked()}
        await asyncio.sleep(0)
        seen["bare yield"] = locked()
        await asyncio.sleep(0.001)
        seen["timer"] = locked()
        future = asyncio.get_running_loop().create_future()
        future.get_loop().call_soon(future.set_result, None)
        await future
        seen["pending future"] = locked()
        future.done()
        await future
        seen["finished future"] = locked()
        async with asyncio.Lock():
            seen["async with"] = locked()
        try:
            await asyncio.wait_for(asyncio.Event().wait(), 0.001)
        except TimeoutError:
            seen["await that raised"] = locked()
        async for _ in asynclib.stream():
            seen["async for"] = locked()
        seen["after async for"] = locked()
        return seen

    seen = mode.run_task(task())
    assert len(seen) == 11
    assert [place for place, held in seen.items() if held] == []


def test_taken_for_each_way_into_a_library_and_dropped_after(mode):
    async def task():
        inside = [asynclib.locked(), asynclib.Counter().seen_locked, asynclib.call(locked)]
        after = [locked()]
        for held in asynclib.numbers():
            inside.append(held)
            after.append(locked())
        inside += [held async for held in asynclib.stream()]
        with contextlib.suppress(LookupError):
            asynclib.fail()
        after.append(locked())
        with contextlib.suppress(LookupError):
            async with asynclib.scope(inside):
                after.append(locked())
                raise LookupError
        return inside, after

    assert mode.run_task(task()) == ([True] * 9, [False] * 5)


def test_dropped_after_a_library_call_from_a_plain_function(mode):
    def helper():
        return asynclib.locked(), locked()

    async def task():
        return helper()

    assert mode.run_task(task()) == (True, False)


def test_library_coroutine_is_locked_on_both_sides_of_user_code(mode):
    async def returns():
        await asyncio.sleep(0)
        return locked()

    async def cancels_itself():
        asyncio.current_task().cancel()
        await asyncio.sleep(10)

    assert mode.run_task(asynclib.around(returns())) == (True, False, True)
    assert mode.run_task(asynclib.around(cancels_itself())) == (True, "cancelled", True)


CALLS_INTO_ASYNCIO = {
    "python method": lambda loop, future: asyncio.Queue().empty(),
    "compiled method": lambda loop, future: future.done(),
    "loop method": lambda loop, future: loop.call_soon(int),
    "call that raises": lambda loop, future: asyncio.Queue().get_nowait(),
}


@pytest.mark.parametrize("call", CALLS_INTO_ASYNCIO.values(), ids=CALLS_INTO_ASYNCIO)
def test_kept_from_a_call_into_asyncio_to_the_next_await(mode, call):
    async def task():
        loop = asyncio.get_running_loop()
        future = loop.create_future()
        await asyncio.sleep(0)
        try:
            call(loop, future)
        except asyncio.QueueEmpty:
            pass
        seen = [locked()]
        asynclib.locked()
        seen.append(locked())
        await asyncio.sleep(0)
        return [*seen, locked()]

    assert mode.run_task(task()) == [True, True, False]


@pytest.mark.parametrize("kind", [asyncio.Lock, asyncio.Semaphore, asyncio.BoundedSemaphore])
def test_acquire_and_release_are_locked_from_their_first_lines(mode, kind):
    """logging's `release` must not wait for the loop lock. asyncio's shares only its name."""
    seen = []

    class Watched(kind):
        def __setattr__(self, name, value):
            seen.append(locked())
            super().__setattr__(name, value)

    async def task():
        primitive = Watched()
        await asyncio.sleep(0)
        seen.clear()
        await primitive.acquire()
        primitive.release()

    mode.run_task(task())
    assert seen == [True, True]


def test_call_site_that_began_harmless_still_guards_a_future(mode):
    class Harmless:
        def cancel(self):
            pass

    async def task():
        futures = [asyncio.get_running_loop().create_future() for _ in range(2)]
        seen = []
        for target in [Harmless(), Harmless(), futures[0]]:
            await asyncio.sleep(0)
            target.cancel()
            seen.append(locked())
        for callback in [dict, functools.partial(futures[1].set_result, 1)]:
            await asyncio.sleep(0)
            callback()
            seen.append(locked())
        return seen

    seen = mode.run_task(task())
    assert seen[:4] == [False, False, True, False]
    assert seen[4] or sys.version_info < (3, 12)  # 3.11 reports no call made by a partial.


def test_pure_getters_and_neutral_code_leave_it_dropped(mode):
    async def task():
        loop = asyncio.get_running_loop()
        loop.time(), loop.get_debug(), loop.is_running(), loop.metrics()
        name = asyncio.current_task().get_name()
        loop.call_soon_threadsafe(int)
        child = wsloop.spawn(asyncio.sleep(0))
        logging.getLogger("quiet").debug("%s", name)
        seen = [locked(), purelib.call(locked), json.dumps(object(), default=lambda _: locked())]
        await child
        return seen

    assert mode.run_task(task()) == [False, False, "false"]


def test_never_dropped_under_a_synchronous_library_frame(mode):
    async def inner():
        return locked()

    async def outer():
        return [await inner(), locked()]

    async def task():
        return asynclib.drive(outer()), locked()

    assert mode.run_task(task()) == ([True, True], False)


def test_users_async_generator_is_parallel(mode):
    async def generate():
        yield locked()
        yield locked()
        await asyncio.sleep(0)
        yield locked()

    async def task():
        return [(held, locked()) async for held in generate()]

    assert mode.run_task(task()) == [(False, False)] * 3


def test_finalizers_are_locked_and_leave_no_trace(mode):
    async def closed_by_the_collector(seen, cycle):
        try:
            await asyncio.sleep(0)
        finally:
            seen.append(locked())

    async def task():
        seen = []
        asynclib.Finalized(seen)
        cycle = [asynclib.Finalized(seen)]
        cycle.append(cycle)
        del cycle
        gc.collect()
        after = locked()

        cycle = []
        cycle.append(closed_by_the_collector(seen, cycle))
        cycle[0].send(None)
        del cycle
        asyncio.Queue().empty()
        gc.collect()
        return seen, after

    assert mode.run_task(task()) == ([True, True, True], False)


def test_neutral_option_overrides_the_guess(mode):
    async def task():
        return asynclib.locked()

    assert mode.run_task(task(), neutral=["asynclib"]) is False
    assert mode.run_task(task()) is True


def test_installed_package_vouches_for_what_it_spawns_itself(mode):
    async def by_the_user():
        return await wsloop.spawn(asynclib.own_coroutine())

    async def by_the_package():
        return await asynclib.spawn_own_coroutine()

    assert mode.run(by_the_user()) is True
    assert mode.run(by_the_package()) is False


def test_ordinary_tasks_never_drop_it():
    async def job():
        await asyncio.sleep(0)
        return locked()

    async def main():
        return await wsloop.spawn(job()), await asyncio.create_task(job()), await job()

    assert wsloop.run(main()) == (False, True, True)


def test_names_choose_the_parallel_modules():
    async def job():
        return locked()

    async def main():
        return await asyncio.gather(job(), asynclib.own_coroutine())

    assert wsloop.run(main(), parallel=[__name__]) == [False, True]
    assert wsloop.run(main(), parallel=["asynclib"]) == [True, False]
    with pytest.warns(RuntimeWarning, match="names 'myapp.hadnlers', but no such module"):
        assert wsloop.run(main(), parallel="myapp.hadnlers") == [True, True]


def test_loops_with_different_rules_run_side_by_side():
    async def job():
        return asynclib.locked()

    async def main():
        return await wsloop.spawn(job())

    with (
        asyncio.Runner(loop_factory=lambda: wsloop.new_event_loop(neutral="asynclib")) as lax,
        asyncio.Runner(loop_factory=wsloop.new_event_loop) as strict,
    ):
        assert [runner.run(main()) for runner in (lax, strict, lax, strict)] == [False, True] * 2


@pytest.mark.skipif(sys.version_info < (3, 12), reason="3.11 reports no call of a class")
def test_kept_for_a_map_over_a_compiled_method(mode):
    async def task():
        futures = [asyncio.get_running_loop().create_future()]
        seen = []
        for function in (id, asyncio.Future.cancel):
            await asyncio.sleep(0)
            list(map(function, futures))
            seen.append(locked())
        return seen

    assert mode.run_task(task()) == [False, True]
