"""@parallel and @serial, and which thread runs what."""

import asyncio
import contextvars
import inspect
import os
import signal
import sqlite3
import threading

import pytest

import wsloop

WAIT = 20
ROUNDS = int(os.environ.get("GUARD_ROUNDS", "250"))  # For each task.


def where():
    at_home = threading.current_thread() is threading.main_thread()
    return ("home" if at_home else "worker"), asyncio.get_running_loop()._home.lock.held()


HOME, UNLOCKED = ("home", True), ("worker", False)


@wsloop.parallel
async def on_a_worker(awaitable=None):
    return (where(), await awaitable, where()) if awaitable else where()


@wsloop.serial
async def at_home(awaitable=None):
    return (where(), await awaitable, where()) if awaitable else where()


def test_parallel_body_moves_in_the_same_task_and_comes_back(mode):
    label = contextvars.ContextVar("label")

    @wsloop.parallel
    async def body(suffix, *, times):
        label.set(label.get() + suffix * times)
        await asyncio.sleep(0.001)
        return where(), asyncio.current_task()

    async def main():
        label.set("a")
        assert await body("b", times=2) == (UNLOCKED, asyncio.current_task())
        return where(), label.get()

    assert mode.run(main()) == (HOME, "abb")


def test_parallel_bodies_of_ordinary_tasks_overlap():
    meeting = threading.Barrier(4, timeout=WAIT)

    @wsloop.parallel
    async def meet():
        return meeting.wait()

    async def main():
        indexes = await asyncio.gather(*[meet() for _ in range(4)])
        return sorted(indexes), len(asyncio.get_running_loop().metrics().workers)

    assert wsloop.run(main(), workers=4) == ([0, 1, 2, 3], 4)


@pytest.mark.parametrize("turns", range(4))
def test_task_is_home_again_however_the_body_ends(turns):
    @wsloop.parallel
    async def fail():
        raise LookupError

    async def cancelled():
        try:
            await on_a_worker(asyncio.get_running_loop().create_future())
        except asyncio.CancelledError:
            return where()

    async def main():
        with pytest.raises(LookupError):
            await fail()
        task = asyncio.create_task(cancelled())
        for _ in range(turns + 1):
            await asyncio.sleep(0)
        task.cancel()
        return where(), await task

    assert wsloop.run(main()) == (HOME, HOME)


def test_marks_nest(mode):
    async def task():
        return await on_a_worker(at_home(on_a_worker())), where()

    assert mode.run_task(task()) == ((UNLOCKED, (HOME, HOME, HOME), UNLOCKED), UNLOCKED)


def test_tasks_made_under_serial_are_serial(mode):
    async def child(depth):
        await asyncio.sleep(0)
        return await asyncio.create_task(child(depth - 1)) if depth else where()

    @wsloop.serial
    async def parent():
        return await asyncio.gather(child(2), wsloop.spawn(child(0)))

    assert mode.run_task(parent()) == [HOME, UNLOCKED]


def test_serial_makes_a_counter_and_sqlite_safe(mode):
    database, counter = sqlite3.connect(":memory:"), 0
    database.execute("create table seen (number)")

    @wsloop.serial
    async def record():
        nonlocal counter
        before = counter
        database.execute("insert into seen values (?)", [before])
        counter = before + 1

    async def work(_):
        for _ in range(ROUNDS):
            await record()
            assert where() == UNLOCKED

    async def main():
        await mode.together(work)

    mode.run(main())
    assert counter == 8 * ROUNDS
    assert database.execute("select count(distinct number) from seen").fetchone() == (counter,)
    database.close()


@pytest.mark.parametrize("run", [asyncio.run, lambda main: wsloop.run(main, parallel=False)])
def test_marks_do_nothing_where_there_are_no_workers(run):
    @wsloop.parallel
    async def outer():
        return await inner()

    @wsloop.serial
    async def inner():
        return threading.current_thread()

    assert run(outer()) is threading.main_thread()


@pytest.mark.parametrize("mark", [wsloop.parallel, wsloop.serial])
def test_marks_keep_the_signature_and_refuse_other_functions(mark):
    async def handler(number: int = 3):
        """Text."""

    async def generator():
        yield

    marked = mark(handler)
    assert inspect.iscoroutinefunction(marked)
    assert (inspect.signature(marked), marked.__doc__) == (inspect.signature(handler), "Text.")
    for wrong in (len, generator):
        with pytest.raises(TypeError, match=f"@wsloop.{mark.__name__} needs an `async def`"):
            mark(wrong)


def test_whole_app_starts_steps_and_callbacks_in_asyncios_order():
    async def main():
        loop, order = asyncio.get_running_loop(), []
        queue = asyncio.Queue()
        tasks = []
        for number in range(0, 400, 2):
            tasks.append(asyncio.create_task(queue.put(number)))
            loop.call_soon(queue.put_nowait, number + 1)
        while len(order) < 400:
            order.append(await queue.get())
        return order, where()

    assert wsloop.run(main(), parallel=True, workers=4) == (list(range(400)), HOME)


def test_whole_app_keeps_a_ready_made_task_on_the_calling_thread():
    async def job():
        await asyncio.sleep(0)
        return where()

    loop = wsloop.new_event_loop(parallel=True)
    try:
        assert loop.run_until_complete(loop.create_task(job())) == HOME
        other = loop.create_task(job())
        assert loop.run_until_complete(asyncio.gather(other)) == [UNLOCKED]
    finally:
        loop.close()


def test_signal_handlers_from_a_worker_name_the_fix(mode):
    async def add():
        loop = asyncio.get_running_loop()
        loop.add_signal_handler(signal.SIGUSR1, int)
        return loop.remove_signal_handler(signal.SIGUSR1)

    with pytest.raises(RuntimeError, match=r"@wsloop\.serial"):
        mode.run_task(add())
    assert mode.run_task(wsloop.serial(add)()) is True
