"""Running, stopping and closing loops, alone and several at once."""

import asyncio
import concurrent.futures
import contextvars
import gc
import threading
import weakref

import pytest

from tests.compat.support import address_of, echo, exchange
from tests.io.support import tcp_pair


def test_stop_ends_the_turn_and_the_next_run_carries_on(loop):
    order = []
    loop.call_soon(loop.stop)
    loop.call_soon(lambda: loop.call_soon(order.append, "next turn"))
    loop.call_soon(order.append, "same turn")
    loop.run_forever()
    assert (order, loop.is_running()) == (["same turn"], False)
    loop.stop()
    loop.run_forever()  # One turn.
    assert order == ["same turn", "next turn"]


def test_tasks_timers_and_sockets_wait_while_the_loop_is_stopped(loop):
    near, far = tcp_pair()
    reading = loop.create_task(loop.sock_recv(near, 9))
    loop.run_until_complete(asyncio.sleep(0))
    timer = loop.create_future()
    loop.call_later(0.001, timer.set_result, "timer")
    far.send(b"socket")
    call = loop.run_in_executor(None, str, "thread")
    assert not (reading.done() or timer.done() or call.done())
    results = loop.run_until_complete(asyncio.gather(reading, timer, call))
    assert results == [b"socket", "timer", "thread"]


def test_each_run_may_be_on_another_thread(loop):
    async def where():
        await asyncio.sleep(0.001)
        return threading.get_ident(), asyncio.get_running_loop()

    def run():
        assert loop.run_until_complete(where()) == (threading.get_ident(), loop)

    for _ in range(2):
        run()
        with concurrent.futures.ThreadPoolExecutor(1) as thread:
            thread.submit(run).result()


@pytest.mark.parametrize("error", [SystemExit, KeyboardInterrupt])
def test_an_exit_in_a_callback_leaves_the_rest_for_the_next_run(loop, error):
    def leave():
        raise error

    order = []
    loop.call_soon(leave)
    loop.call_soon(order.append, "after")
    with pytest.raises(error):
        loop.run_forever()
    assert order == []
    loop.run_until_complete(asyncio.sleep(0))
    assert order == ["after"]


def test_stopping_before_the_future_is_done(loop):
    loop.call_soon(loop.stop)
    with pytest.raises(RuntimeError, match="stopped before Future completed"):
        loop.run_until_complete(loop.create_future())


async def test_a_running_loop_can_be_neither_run_nor_closed(loop, factory):
    other = factory()
    for misuse, message in [
        (loop.run_forever, "already running"),
        (other.run_forever, "another loop is running"),
        (loop.close, "Cannot close a running"),
    ]:
        with pytest.raises(RuntimeError, match=message):
            misuse()
    other.close()
    with pytest.raises(RuntimeError, match="already running"):
        await asyncio.to_thread(loop.run_forever)


def test_a_closed_loop_refuses_work(loop):
    near, _ = tcp_pair()
    coroutine = asyncio.sleep(0)
    loop.close()
    loop.close()
    for method, *arguments in [
        (loop.run_forever,),
        (loop.call_soon, int),
        (loop.call_soon_threadsafe, int),
        (loop.call_later, 1, int),
        (loop.create_task, coroutine),
        (loop.run_in_executor, None, int),
        (loop.add_reader, near, int),
    ]:
        with pytest.raises(RuntimeError, match="Event loop is closed"):
            method(*arguments)
    coroutine.close()
    assert loop.remove_reader(near) is False


def test_a_runner_keeps_its_context_and_cleans_up(factory):
    variable, cleaned = contextvars.ContextVar("variable"), []

    async def linger():
        try:
            await asyncio.Event().wait()
        finally:
            cleaned.append(await asyncio.to_thread(variable.get))

    async def first():
        variable.set("kept")

    async def second():
        task = asyncio.create_task(linger())
        await asyncio.sleep(0)
        return task

    with asyncio.Runner(loop_factory=factory) as runner:
        runner.run(first())
        task = runner.run(second())
    assert (cleaned, task.cancelled(), task.get_loop().is_closed()) == (["kept"], True, True)
    loop = weakref.ref(task.get_loop())
    del task, runner
    gc.collect()
    assert loop() is None


def test_a_loop_that_is_never_closed_warns(factory):
    with pytest.warns(ResourceWarning, match="unclosed event loop"):
        loop = factory()
        sockets = loop._ssock, loop._csock  # Or the collector may close them before the loop.
        del loop
        gc.collect()
    assert [sock.fileno() for sock in sockets] == [-1, -1]


async def test_loops_in_several_threads_talk_to_each_other(loop, factory):
    async def client(address, message):
        task = asyncio.current_task()
        answer = await exchange(*await asyncio.open_connection(*address), message)
        assert asyncio.all_tasks() == {task} and task.get_loop() is not loop
        relayed = asyncio.run_coroutine_threadsafe(asyncio.sleep(0, answer), loop)
        return await asyncio.wrap_future(relayed)

    def run(*arguments):
        with asyncio.Runner(loop_factory=factory) as runner:
            return runner.run(client(*arguments))

    messages = [b"one", b"two", b"three"]
    async with await asyncio.start_server(echo, "127.0.0.1", 0) as server:
        clients = [asyncio.to_thread(run, address_of(server), message) for message in messages]
        assert await asyncio.gather(*clients) == messages
