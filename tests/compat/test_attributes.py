"""The loop as a Python object: tools assign to it, and the interpreter must stay fast on it."""

import asyncio
import contextlib
import weakref
from unittest import mock

import pytest

import wsloop
from wsloop._cpython.compat import StockLoop


@pytest.fixture
def wsloop_loop():
    with contextlib.closing(wsloop.new_event_loop()) as loop:
        yield loop


def test_any_attribute_may_be_assigned_and_any_method_patched(wsloop_loop):
    loop = wsloop_loop
    loop.label = "mine"
    assert (vars(loop)["label"], weakref.ref(loop)()) == ("mine", loop)
    with mock.patch.object(loop, "call_soon", wraps=loop.call_soon) as spy:
        loop.run_until_complete(asyncio.sleep(0))
    assert spy.call_count == 3  # Two steps, and the callback that stops the loop.
    assert "call_soon" not in vars(loop)


def test_wsloop_adds_nothing_to_the_instance_dict(wsloop_loop):
    async def use():
        async with await asyncio.start_server(lambda _, w: w.close(), "127.0.0.1", 0) as server:
            reader, writer = await asyncio.open_connection(*server.sockets[0].getsockname())
            await wsloop.spawn(reader.read())
            writer.close()

    wsloop_loop.run_until_complete(use())
    with contextlib.closing(StockLoop()) as stock:
        assert set(vars(wsloop_loop)) <= set(vars(stock))
