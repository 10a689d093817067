"""Each difference from asyncio that docs/compatibility.md lists, so that the list stays true."""

import asyncio
import contextvars
import threading
import time
from unittest import mock

import pytest

import wsloop
from tests import programs
from tests.io.support import Recorder, connect, finish, tcp_pair, turns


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


async def test_the_private_queues_are_empty(loop, ours):
    loop.call_soon(int)
    loop.call_later(1, int)
    assert (len(loop._ready), len(loop._scheduled)) == ((0, 0) if ours else (1, 1))


@pytest.mark.parametrize(
    ("owner", "name"), [(asyncio.Handle, "_run"), (asyncio.BaseEventLoop, "call_soon")]
)
async def test_patches_to_asyncios_classes_are_passed_by(loop, ours, owner, name):
    with mock.patch.object(owner, name, autospec=True, side_effect=getattr(owner, name)) as spy:
        await turns()
    assert spy.called is not ours


async def test_call_later_does_not_go_through_call_at(loop, ours):
    with mock.patch.object(loop, "call_at", wraps=loop.call_at) as spy:
        await asyncio.sleep(0.001)
    assert spy.called is not ours


async def test_the_clock_is_replaced_on_the_loop_and_not_in_the_time_module(loop, ours):
    with mock.patch.object(time, "monotonic", lambda: -5.0):
        assert (loop.time() == -5.0) is not ours
    with mock.patch.object(loop, "time", lambda: -5.0):
        timer = loop.call_later(1, int)
    assert timer.when() == -4.0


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


def test_nest_asyncio_does_no_harm_and_no_good(tmp_path):
    source = """
        import asyncio, nest_asyncio, wsloop

        async def main():
            print(await asyncio.gather(asyncio.sleep(0.001, 1), asyncio.to_thread(abs, -2)))
            try:
                loop.run_until_complete(loop.create_future())
            except RuntimeError as error:
                print(error)

        loop = wsloop.new_event_loop()
        nest_asyncio.apply(loop)
        loop.run_until_complete(main())
        loop.close()
    """
    programs.write(tmp_path / "app.py", source)
    printed = programs.output("-W", "ignore::DeprecationWarning", "app.py", cwd=tmp_path)
    assert printed == "[1, 2]\nThis event loop is already running\n"
