"""Each difference from asyncio that docs/compatibility.md lists, so that the list stays true."""

import asyncio
import contextlib
import contextvars
import socket
import threading
from unittest import mock

import pytest

import wsloop
from tests.io.support import Recorder, connect, finish, tcp_pair


@pytest.fixture
def ours(kind):
    return kind != "asyncio"


async def test_a_call_from_the_wrong_thread_is_queued(loop, ours):
    near, _ = tcp_pair()
    loop.add_reader(near, int)
    assert await asyncio.to_thread(loop.remove_reader, near) is not ours  # Its answer comes later.
    assert loop.remove_reader(near) is False
    ran_on = loop.create_future()
    await asyncio.to_thread(loop.call_soon, lambda: ran_on.set_result(asyncio.get_running_loop()))
    assert await ran_on is loop


async def test_handles_pass_for_asyncios_without_being_them(loop, ours):
    for handle, stock in [
        (loop.call_soon(int), asyncio.Handle),
        (loop.call_soon_threadsafe(int), asyncio.Handle),
        (loop.call_later(1, int), asyncio.TimerHandle),
    ]:
        assert isinstance(handle, stock)
        assert issubclass(type(handle), stock) is not ours


async def test_the_private_list_of_timers_is_empty(loop, ours):
    loop.call_later(1, int)
    assert len(loop._scheduled) == (0 if ours else 1)


def test_a_clock_patched_on_the_class_serves_the_loops_made_meanwhile():
    with mock.patch.object(wsloop.WSLoop, "time", lambda _: 5.0):
        loop = wsloop.new_event_loop()
        assert loop.call_later(1, int).when() == 6.0
        loop.close()


async def test_timers_with_one_deadline_fire_in_the_order_set(loop, ours):
    order, deadline = [], loop.time()
    for number in range(8):
        loop.call_at(deadline, order.append, number)
    await asyncio.sleep(0.001)
    assert (order if ours else sorted(order)) == list(range(8))


async def test_the_default_executor_is_the_pool(loop, ours):
    thread = await asyncio.to_thread(threading.current_thread)
    assert thread.name.startswith("wsloop-blocking-" if ours else "asyncio_")
    assert (loop._default_executor is None) is ours
    assert not (await asyncio.to_thread(threading.Thread)).daemon  # As from asyncio's threads.


def test_the_pool_is_wide_and_its_threads_inherit_no_context():
    variable = contextvars.ContextVar("variable", default="unset")
    together = threading.Barrier(40, timeout=30)  # asyncio's executor has 32 threads at most.

    def meet():
        together.wait()
        return variable.get()

    async def main():
        variable.set("set")
        loop = asyncio.get_running_loop()
        return await asyncio.gather(*(loop.run_in_executor(None, meet) for _ in range(40)))

    assert wsloop.run(main()) == ["unset"] * 40


async def test_max_size_does_not_limit_a_read(loop, ours):
    sizes = []
    transport, protocol, far = await connect(Recorder(data=lambda p: sizes.append(len(p.data))))
    transport.max_size = 3
    far.send(b"12345")
    await protocol.got(5)
    assert sizes == ([5] if ours else [3, 5])
    await finish(protocol)


async def test_a_patch_does_not_reach_a_connection_that_is_open(loop, ours):
    transport, protocol, _ = await connect()
    with mock.patch.object(socket.socket, "send", return_value=1) as send:
        transport.write(b"x")
    assert send.called is not ours
    await finish(protocol)


async def test_a_transports_private_state_is_compiled(loop, ours):
    transport, protocol, _ = await connect()
    assert hasattr(transport, "_buffer") is not ours
    with pytest.raises(AttributeError) if ours else contextlib.nullcontext():
        transport._closing = False
    await finish(protocol)
