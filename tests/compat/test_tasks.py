"""Task factories, contexts, async generators, error reports and debug mode."""

import asyncio
import contextvars
import gc
import logging
import sys
import time

import pytest

from tests.compat.support import address_of, since, until
from tests.io.support import Recorder, turns

LABEL = contextvars.ContextVar("label", default="unset")


async def label():
    return LABEL.get()


async def test_a_task_factory_makes_every_task_until_it_is_removed(loop):
    class Traced(asyncio.Task):
        pass

    def make(loop, coro, **options):
        return Traced(coro, loop=loop, **options)

    context = contextvars.Context()
    context.run(LABEL.set, "given")
    loop.set_task_factory(make)
    async with asyncio.TaskGroup() as group:
        tasks = [
            group.create_task(label(), name="named", context=context),
            asyncio.ensure_future(label()),
        ]
    assert loop.get_task_factory() is make
    loop.set_task_factory(None)
    tasks.append(loop.create_task(label()))
    assert await asyncio.gather(*tasks) == ["given", "unset", "unset"]
    assert [type(task) for task in tasks] == [Traced, Traced, asyncio.Task]
    assert tasks[0].get_name() == "named"


@pytest.mark.parametrize(
    "how", [pytest.param("factory", marks=since(3, 12)), pytest.param("flag", marks=since(3, 14))]
)
async def test_an_eager_task_starts_inside_create_task(loop, kind, how):
    trace, parent = [], asyncio.current_task()

    async def child():
        trace.append(asyncio.current_task())
        await asyncio.sleep(0)
        trace.append("second step")

    if how == "factory":
        loop.set_task_factory(asyncio.eager_task_factory)
    options = {"eager_start": True} if how == "flag" else {}
    task = asyncio.create_task(child(), name="child", **options)
    # The documented difference: there, only parallel code is granted `eager_start=True`.
    eager = (kind, how) != ("whole-app", "flag")
    assert (trace, task.get_name(), asyncio.current_task()) == ([task] * eager, "child", parent)
    assert asyncio.create_task(label(), **options).done() is eager
    await task
    assert trace == [task, "second step"]


@pytest.mark.parametrize("secure", [False, True], ids=["plain", "tls"])
async def test_a_servers_protocols_run_in_its_context(loop, server_tls, client_tls, secure):
    seen = {}
    events = ("made", "data", "eof", "lost")
    protocol = Recorder(**{e: lambda _, e=e: seen.update({e: LABEL.get()}) for e in events})
    LABEL.set("server")
    server = await loop.create_server(
        lambda: protocol, "127.0.0.1", 0, ssl=server_tls if secure else None
    )
    LABEL.set("client")
    options = {"ssl": client_tls, "server_hostname": "localhost"} if secure else {}
    _, writer = await asyncio.open_connection(*address_of(server), **options)
    writer.write(b"x")
    writer.close()
    await asyncio.gather(protocol.saw("lost"), writer.wait_closed())
    server.close()
    assert seen == dict.fromkeys(events, "server")


def test_async_generators_are_closed_when_dropped_or_at_shutdown(loop, reports):
    closed = []

    async def numbers(name):
        try:
            yield 1
        finally:
            await asyncio.sleep(0)
            closed.append(name)
            if name == "kept":
                raise LookupError

    kept = numbers("kept")

    async def use_both():
        await anext(kept)
        await anext(numbers("dropped"))
        await until(lambda: closed)

    hooks = sys.get_asyncgen_hooks()
    loop.run_until_complete(loop.create_task(use_both()))
    assert (closed, sys.get_asyncgen_hooks()) == (["dropped"], hooks)
    loop.run_until_complete(loop.shutdown_asyncgens())
    assert closed == ["dropped", "kept"]
    assert reports.pop()["asyncgen"] is kept


async def test_the_exception_handler_hears_of_callbacks_and_forgotten_tasks(loop, reports):
    async def fail():
        raise LookupError

    handle = loop.call_soon(divmod, 1, 0)
    loop.create_task(fail())
    await turns()
    gc.collect()
    callback, task = reports.pop(0), reports.pop()
    assert (callback["handle"], type(callback["exception"])) == (handle, ZeroDivisionError)
    assert callback["message"].startswith("Exception in callback divmod(")
    assert task["message"] == "Task exception was never retrieved"


@since(3, 12)
async def test_the_exception_handler_runs_in_the_failed_callbacks_context(loop):
    seen = loop.create_future()
    loop.set_exception_handler(lambda *_: seen.set_result(LABEL.get()))
    loop.call_soon(lambda: LABEL.set("inside") + 1)
    assert await seen == "inside"


@pytest.mark.parametrize("handler", [None, lambda *_: 1 + ""], ids=["none", "broken"])
async def test_without_a_working_handler_errors_are_logged(loop, caplog, handler):
    loop.set_exception_handler(handler)
    loop.call_soon(divmod, 1, 0)
    await turns()
    (record,) = caplog.records
    assert (record.name, record.levelno) == ("asyncio", logging.ERROR)
    assert "Exception in callback divmod(" in record.getMessage()


async def test_debug_mode_names_the_slow_callback_and_the_slow_task(loop, caplog):
    async def dawdle():
        time.sleep(0.02)

    loop.set_debug(True)
    loop.slow_callback_duration = 0.015
    loop.call_soon(time.sleep, 0.02)
    await loop.create_task(dawdle(), name="dawdler")
    loop.set_debug(False)
    for culprit in "<Handle sleep(0.02)", "<Task finished name='dawdler'":
        (message,) = [text for text in caplog.messages if text.startswith(f"Executing {culprit}")]
        assert f"created at {__file__}:" in message


@pytest.mark.parametrize("method", ["call_soon", "call_later", "call_at", "create_task"])
async def test_debug_mode_refuses_another_thread(loop, method):
    coroutine = label()
    arguments = {"call_soon": [int], "create_task": [coroutine]}.get(method, [0, int])
    loop.set_debug(True)
    loop.set_exception_handler(lambda *_: None)  # Of the task that never started.
    with pytest.raises(RuntimeError, match="Non-thread-safe"):
        await asyncio.to_thread(getattr(loop, method), *arguments)
    coroutine.close()


async def test_debug_mode_checks_callbacks(loop):
    loop.set_debug(True)
    for method in loop.call_soon, loop.call_soon_threadsafe:
        with pytest.raises(TypeError, match="coroutines cannot be used"):
            method(label)
    with pytest.raises(TypeError, match="callable object was expected"):
        loop.call_later(1, None)
    with pytest.raises(TypeError, match="coroutines cannot be used"):
        loop.run_in_executor(None, label)


@pytest.mark.parametrize("value", ["", "1"])
def test_debug_mode_follows_the_environment(factory, monkeypatch, value):
    monkeypatch.setenv("PYTHONASYNCIODEBUG", value)
    with asyncio.Runner(loop_factory=factory) as runner:
        assert runner.get_loop().get_debug() is (bool(value) or sys.flags.dev_mode)


@since(3, 14)
async def test_the_call_graph_leads_to_the_awaiting_task(loop):
    async def child():
        return asyncio.capture_call_graph()

    graph = await asyncio.create_task(child())
    assert [waiter.future for waiter in graph.awaited_by] == [asyncio.current_task()]
