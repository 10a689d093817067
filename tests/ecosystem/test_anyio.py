"""anyio through wsloop.anyio. The coroutine tests run under anyio's own pytest plugin."""

import asyncio
import threading

import anyio
import anyio.from_thread
import anyio.streams.tls
import pytest

import wsloop
import wsloop.anyio
from tests import programs

pytestmark = pytest.mark.anyio


@pytest.fixture
def anyio_backend():
    return wsloop.anyio.backend(workers=3)


@pytest.fixture
async def fixtures_loop():
    yield asyncio.get_running_loop()


async def describe(*args):
    loop = asyncio.get_running_loop()
    return type(loop), loop.metrics().num_workers, loop.get_debug(), args


async def test_the_backend_reaches_tests_and_fixtures(fixtures_loop, anyio_backend_name):
    assert (await describe())[:2] == (wsloop.WSLoop, 3)
    assert (fixtures_loop, anyio_backend_name) == (asyncio.get_running_loop(), "asyncio")


def test_run_passes_on_arguments_options_and_errors():
    expected = wsloop.WSLoop, 5, True, (1, 2)
    assert wsloop.anyio.run(describe, 1, 2, workers=5, debug=True) == expected
    with pytest.raises(ZeroDivisionError):
        wsloop.anyio.run(anyio.to_thread.run_sync, divmod, 1, 0)


def test_mistakes_are_explained_at_once():
    with pytest.raises(TypeError, match="did you mean workers"):
        wsloop.anyio.backend(worker=2)
    coroutine = describe()
    with pytest.raises(TypeError, match=r"run\(main, \*args\) rather than"):
        wsloop.anyio.run(coroutine)
    assert wsloop.run(coroutine)[0] is wsloop.WSLoop  # It was left unharmed.


def test_anyio_is_neither_patched_nor_imported_early(tmp_path):
    source = "import sys, wsloop.anyio; wsloop.anyio.backend(); print('anyio' in sys.modules)"
    assert programs.output("-c", source, cwd=tmp_path) == "False\n"
    assert anyio.get_all_backends() == ("asyncio", "trio")


async def test_a_failure_cancels_the_rest_of_a_task_group():
    ended = []

    async def wait(task_status):
        try:
            task_status.started("ready")
            await anyio.sleep_forever()
        finally:
            with anyio.CancelScope(shield=True):
                await anyio.sleep(0.001)
            ended.append("cleanly")

    with pytest.RaisesGroup(ZeroDivisionError):
        async with anyio.create_task_group() as group:
            assert await group.start(wait) == "ready"
            group.start_soon(anyio.to_thread.run_sync, divmod, 1, 0)
    assert ended == ["cleanly"]


async def test_cancel_scopes():
    with anyio.move_on_after(0.001) as outer, anyio.move_on_after(3600) as inner:
        await anyio.sleep_forever()
    assert (outer.cancelled_caught, inner.cancelled_caught) == (True, False)
    with pytest.raises(TimeoutError), anyio.fail_after(0.001):
        await anyio.Event().wait()


async def test_a_thread_calls_back_into_the_loop():
    def on_a_thread():
        return threading.get_ident(), anyio.from_thread.run_sync(threading.get_ident)

    there, back = await anyio.to_thread.run_sync(on_a_thread)
    assert there != back == threading.get_ident()


def test_a_blocking_portal():
    with anyio.from_thread.start_blocking_portal(*wsloop.anyio.backend(workers=4)) as portal:
        assert portal.call(describe)[:2] == (wsloop.WSLoop, 4)
        sleeper = portal.start_task_soon(anyio.sleep_forever)
        assert portal.call(anyio.to_thread.run_sync, abs, -1) == 1
        assert sleeper.cancel()


async def test_a_spawned_task_uses_anyio():
    async def produce(send):
        async with send, anyio.create_task_group() as group:
            for number in range(10):
                group.start_soon(send.send, number)

    send, receive = anyio.create_memory_object_stream()
    producer = wsloop.spawn(produce(send))
    with receive:
        assert sorted([number async for number in receive]) == list(range(10))
    await producer


async def test_tls_streams_and_processes(server_tls, client_tls):
    async def shout(stream):
        async with stream:
            await stream.send((await stream.receive()).upper())

    listener = await anyio.create_tcp_listener(local_host="127.0.0.1")
    port = listener.extra(anyio.abc.SocketAttribute.local_port)
    async with listener, anyio.create_task_group() as group:
        group.start_soon(anyio.streams.tls.TLSListener(listener, server_tls).serve, shout)
        options = {"ssl_context": client_tls, "tls_hostname": "localhost"}
        async with await anyio.connect_tcp("127.0.0.1", port, **options) as stream:
            await stream.send(b"quiet")
            assert await stream.receive() == b"QUIET"
        group.cancel_scope.cancel()
    assert (await anyio.run_process(["cat"], input=b"piped")).stdout == b"piped"
