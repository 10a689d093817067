"""The blocking pool, through the loop's own methods."""

import asyncio
import concurrent.futures
import gc
import threading
import weakref

import pytest

import wsloop
from tests.scheduler.parts import WAIT, eventually


def gauges():
    metrics = asyncio.get_running_loop().metrics()
    return (
        metrics.num_blocking_threads,
        metrics.num_idle_blocking_threads,
        metrics.blocking_queue_depth,
    )


@pytest.fixture(autouse=True)
def no_thread_is_left():
    before = set(threading.enumerate())
    yield
    eventually(lambda: set(threading.enumerate()) <= before)


@pytest.mark.parametrize(
    ("options", "limit"),
    [({"max_blocking_threads": 5}, 5), pytest.param({}, 512, marks=pytest.mark.slow)],
)
def test_each_blocked_call_gets_a_thread_up_to_the_limit(options, limit):
    arrived, release = threading.Semaphore(0), threading.Event()

    def block(number):
        arrived.release()
        assert release.wait(WAIT)
        return number

    async def main():
        assert gauges() == (0, 0, 0)
        calls = [wsloop.spawn_blocking(block, number) for number in range(limit + 3)]
        assert all(arrived.acquire(timeout=WAIT) for _ in range(limit))
        at_the_limit = gauges()
        release.set()
        return at_the_limit, await asyncio.gather(*calls)

    assert wsloop.run(main(), **options) == ((limit, 0, 3), list(range(limit + 3)))


def test_idle_thread_is_used_again():
    async def main():
        threads = set()
        for _ in range(5):
            threads.add(await wsloop.spawn_blocking(threading.current_thread))
            eventually(lambda: gauges() == (1, 1, 0))
        return len(threads)

    assert wsloop.run(main()) == 1


@pytest.mark.parametrize("keep_alive", [0, 0.01])
def test_thread_leaves_after_the_keep_alive_and_another_can_start(keep_alive):
    async def main():
        for _ in range(3):
            thread = await wsloop.spawn_blocking(threading.current_thread)
            thread.join(WAIT)
            assert (thread.is_alive(), gauges()) == (False, (0, 0, 0))

    wsloop.run(main(), thread_keep_alive=keep_alive)


def test_queued_calls_run_in_order_unless_cancelled():
    release, ran = threading.Event(), []

    async def main():
        first = wsloop.spawn_blocking(release.wait, WAIT)
        calls = [wsloop.spawn_blocking(ran.append, number) for number in range(5)]
        calls.pop(2).cancel()
        release.set()
        await asyncio.gather(first, *calls)

    wsloop.run(main(), max_blocking_threads=1)
    assert ran == [0, 1, 3, 4]


@pytest.mark.parametrize("cancelled", [False, True])
def test_a_finished_call_frees_its_argument_without_the_collector(cancelled):
    release, freed = threading.Event(), threading.Event()

    async def main():
        first = wsloop.spawn_blocking(release.wait, WAIT)
        argument = set()
        weakref.finalize(argument, freed.set)
        call = wsloop.spawn_blocking(len, argument)
        del argument
        if cancelled:
            call.cancel()
        release.set()
        await asyncio.wait([first, call])

    gc.disable()
    try:
        wsloop.run(main(), max_blocking_threads=1)
        assert freed.is_set()
    finally:
        gc.enable()


def test_shutdown_runs_what_is_queued_joins_the_threads_and_refuses_more():
    release = threading.Event()

    def block():
        assert release.wait(WAIT)
        return threading.current_thread()

    async def main():
        loop = asyncio.get_running_loop()
        calls = [wsloop.spawn_blocking(block) for _ in range(4)]
        shutdown = asyncio.create_task(loop.shutdown_default_executor())
        await asyncio.sleep(0)
        with pytest.raises(RuntimeError, match="Executor shutdown has been called"):
            loop.run_in_executor(None, int)
        assert not shutdown.done()
        release.set()
        await shutdown
        return [thread.is_alive() for thread in await asyncio.gather(*calls)]

    assert wsloop.run(main(), max_blocking_threads=2) == [False] * 4


def test_closing_the_loop_does_not_wait_for_a_call_or_drop_a_queued_one():
    release, ran = threading.Event(), threading.Event()
    loop = wsloop.new_event_loop(max_blocking_threads=1)
    loop.run_in_executor(None, release.wait, WAIT)
    loop.run_in_executor(None, ran.set)
    loop.close()
    assert not ran.is_set()
    release.set()
    assert ran.wait(WAIT)


@pytest.mark.parametrize(
    "error",
    [LookupError, SystemExit, concurrent.futures.CancelledError, concurrent.futures.TimeoutError],
)
def test_errors_arrive_as_in_asyncio(error):
    def fail():
        raise error("why")

    async def main():
        call = asyncio.get_running_loop().run_in_executor(None, fail)
        await asyncio.wait([call])
        return type(call.exception()), call.exception().args

    assert wsloop.run(main()) == asyncio.run(main())


def test_stop_iteration_is_an_error_and_not_a_hang():
    async def main():
        with pytest.raises(RuntimeError, match="StopIteration"):
            await wsloop.spawn_blocking(next, iter(()))

    wsloop.run(main())


def test_thread_started_by_a_call_is_no_daemon_as_in_asyncio():
    async def main():
        return await asyncio.to_thread(lambda: threading.Thread().daemon)

    assert wsloop.run(main()) is asyncio.run(main()) is False


def test_default_executor_can_be_replaced():
    async def main():
        executor = concurrent.futures.ThreadPoolExecutor(thread_name_prefix="mine")
        asyncio.get_running_loop().set_default_executor(executor)
        thread = await asyncio.to_thread(threading.current_thread)
        return thread.name, gauges()

    assert wsloop.run(main()) == ("mine_0", (0, 0, 0))
