"""What a tool patches in the standard library takes effect, whenever the patch is made."""

import asyncio
import concurrent.futures
import contextlib
import contextvars
import functools
import itertools
import socket
import ssl
import threading
import time
import types
from asyncio import selector_events, sslproto
from unittest import mock

import pytest
import trustme

import wsloop
from tests import programs
from tests.io.support import BufferedRecorder, Recorder, connect, finish, keep, tcp_pair, turns
from wsloop._cpython import patches
from wsloop._cpython.compat import StockLoop

Base = asyncio.BaseEventLoop
Executor = concurrent.futures.ThreadPoolExecutor
REQUEST = contextvars.ContextVar("request", default=None)


@contextlib.contextmanager
def assigned(owner, name):
    """Yields the arguments of each call."""
    original, calls = getattr(owner, name), []

    @functools.wraps(original)
    def wrapper(*args, **kwargs):
        calls.append(args)
        return original(*args, **kwargs)

    with mock.patch.object(owner, name, wrapper):
        yield calls


@contextlib.contextmanager
def recoded(owner, name):
    """As ddtrace does it: the function stays, and its code becomes a call to a wrapper."""
    function, calls = getattr(owner, name), []
    code = function.__code__
    original = types.FunctionType(code, function.__globals__, name, function.__defaults__)
    original.__kwdefaults__ = function.__kwdefaults__

    def wrapper(args, kwargs):
        calls.append(args)
        return original(*args, **kwargs)

    def trampoline(*args, **kwargs):
        return [...][0](args, kwargs)

    constants = tuple(wrapper if each is ... else each for each in trampoline.__code__.co_consts)
    function.__code__ = trampoline.__code__.replace(co_consts=constants, co_name=name)
    try:
        yield calls
    finally:
        function.__code__ = code


def is_unpatched():
    with socket.socket() as sock:
        sockets = patches.stream_is_unpatched(sock) and patches.datagram_is_unpatched(sock)
    return (
        sockets
        and patches.callbacks_are_unpatched()
        and patches.pool_is_unpatched()
        and patches.turns_are_unpatched()
        and patches.tls_is_unpatched()
    )


async def use_everything(loop):
    woken = loop.create_future()
    await loop.run_in_executor(None, loop.call_soon_threadsafe, woken.set_result, 1)
    assert await woken == 1
    assert await loop.create_task(asyncio.sleep(0.001, 2)) == 2
    dropped = []
    loop.call_soon(dropped.append, "soon").cancel()
    loop.call_later(0, dropped.append, "later").cancel()
    with pytest.raises(TimeoutError):
        await asyncio.wait_for(loop.create_future(), 0.001)
    transport, protocol, far = await connect()
    transport.write(b"out")
    far.send(b"in")
    assert await protocol.got(2) == b"in"
    assert await loop.sock_recv(far, 3) == b"out"
    await finish(protocol)
    assert dropped == []


METHODS = [
    *((Base, name) for name in ("call_soon", "_call_soon", "call_soon_threadsafe", "call_at")),
    *((Base, name) for name in ("call_later", "create_future", "create_task", "get_debug")),
    *((Base, name) for name in ("time", "run_in_executor", "_run_once")),
    *((asyncio.Handle, name) for name in ("_run", "__init__", "cancel")),
    *((asyncio.TimerHandle, name) for name in ("_run", "__init__", "cancel")),
    *((threading.Thread, name) for name in ("start", "run")),
    *((socket.socket, name) for name in ("send", "recv")),
    (StockLoop, "call_soon"),
    (Executor, "submit"),
    (selector_events._SelectorSocketTransport, "write"),
    (time, "monotonic"),
]


def named(pair):
    return f"{pair[0].__name__}.{pair[1]}"


@pytest.mark.parametrize("target", METHODS, ids=named)
async def test_a_patch_made_while_the_loop_runs(loop, target):
    with assigned(*target) as calls:
        await use_everything(loop)
    assert calls
    calls.clear()
    await turns()  # The turn that was under way may have been the patch's.
    await use_everything(loop)
    assert calls == []


@pytest.mark.parametrize("target", METHODS, ids=named)
def test_a_patch_made_before_the_loop(factory, target):
    with assigned(*target) as calls, asyncio.Runner(loop_factory=factory) as runner:
        runner.run(use_everything(runner.get_loop()))
        assert calls


RECODED = [(Base, "create_task"), (Base, "run_in_executor"), (Executor, "submit")]


@pytest.mark.parametrize("target", RECODED, ids=named)
async def test_swapped_code_while_the_loop_runs(loop, target):
    with recoded(*target) as calls:
        await use_everything(loop)
    assert calls


@pytest.mark.parametrize("target", [(asyncio.Handle, "_run"), (Base, "call_soon")], ids=named)
def test_swapped_code_of_the_hottest_methods_is_found_by_a_sweep(loop, target):
    async def main():
        with recoded(*target) as calls:
            while not calls:
                await asyncio.sleep(0)

    loop.run_until_complete(main())
    with recoded(*target) as calls:
        loop.run_until_complete(loop.create_task(turns(1)))
    assert calls


def test_only_a_patch_closes_a_shortcut():
    assert is_unpatched()
    with mock.patch.object(Base, "unrelated", 1, create=True):
        assert is_unpatched()
    for target in [(time, "monotonic"), (asyncio.Handle, "_run"), (Executor, "submit")]:
        with assigned(*target):
            assert not is_unpatched()
        assert is_unpatched()


def test_patches_are_noticed_after_a_class_runs_out_of_versions(tmp_path):
    source = """
        import asyncio, wsloop
        from unittest import mock

        loop = wsloop.new_event_loop()
        for number in range(1200):
            with mock.patch.object(asyncio.BaseEventLoop, "call_soon", lambda *_: "patched"):
                assert loop.call_soon(int) == "patched"
            loop.call_soon(int).cancel()
        print(loop.run_until_complete(asyncio.sleep(0.001, type(loop.call_soon(int)).__module__)))
        loop.close()
    """
    programs.write(tmp_path / "app.py", source)
    assert programs.output("app.py", cwd=tmp_path) == "wsloop._core.handles\n"


def test_patches_made_before_the_import(tmp_path):
    source = """
        import asyncio, concurrent.futures, socket, sys, threading, time, types

        seen = set()

        def wrap(owner, name):
            original = getattr(owner, name)
            setattr(owner, name, lambda *a, **k: seen.add(name) or original(*a, **k))

        def recode(function):
            copy = types.FunctionType(function.__code__, function.__globals__)
            copy.__kwdefaults__ = function.__kwdefaults__
            wrapper = lambda a, k: seen.add(function.__name__) or copy(*a, **k)
            code = (lambda *a, **k: [...][0](a, k)).__code__
            constants = tuple(wrapper if each is ... else each for each in code.co_consts)
            function.__code__ = code.replace(co_consts=constants, co_name=function.__name__)

        class Socket(socket.socket):
            def send(self, data):
                seen.add("send")
                return super().send(data)

        wrap(asyncio.Handle, "_run"), wrap(time, "monotonic")
        recode(asyncio.BaseEventLoop.create_task)
        recode(concurrent.futures.ThreadPoolExecutor.submit)
        socket.socket = Socket
        import wsloop

        async def main():
            near, far = socket.socketpair()
            _, writer = await asyncio.open_connection(sock=near)
            seen.clear()
            writer.write(b"x")
            await asyncio.create_task(asyncio.to_thread(int))
            asyncio.get_running_loop().time()
            print(*sorted(seen))
            writer.close(), far.close()

        wsloop.run(main())
    """
    programs.write(tmp_path / "app.py", source)
    assert programs.output("app.py", cwd=tmp_path) == "_run create_task monotonic send submit\n"


async def test_a_wrapper_of_run_may_replace_the_callback(loop, reports):
    original, order = asyncio.Handle._run, []

    def run(handle):
        if handle._callback == order.append:
            handle._callback = lambda word: order.append(word.upper() + REQUEST.get()) or 1 / 0
        original(handle)

    REQUEST.set("!")
    with mock.patch.object(asyncio.Handle, "_run", run):
        loop.call_soon(order.append, "soon")
        loop.call_soon_threadsafe(order.append, "safe")
        loop.call_later(0, order.append, "timer")
        await asyncio.sleep(0.001)
    assert order == ["SOON!", "SAFE!", "TIMER!"]
    assert [type(reports.pop()["exception"]) for _ in order] == [ZeroDivisionError] * 3


async def test_each_callback_goes_through_a_patched_run_once(loop):
    with assigned(asyncio.Handle, "_run") as runs, assigned(Base, "call_soon"):
        handle = loop.call_soon(int)
        await turns()
    assert [each for (each,) in runs if each._callback is int] == [handle]


async def test_asyncios_timers_and_ours_keep_one_order(loop):
    order, now = [], loop.time()
    loop.call_at(now - 1, order.append, 3)
    with assigned(Base, "call_at"):
        loop.call_at(now - 2, order.append, 2)
        far_off = loop.call_at(now + 3600, order.append, "never")
    loop.call_at(now - 3, order.append, 1)
    far_off.cancel()
    await turns()
    assert order == [1, 2, 3]
    assert not getattr(loop, "_adopted_timers", None)


async def test_timers_obey_a_patched_monotonic(loop):
    fired, now = [], [time.monotonic()]
    with mock.patch.object(time, "monotonic", lambda: now[0]):
        assert loop.time() == now[0]
        loop.call_later(3600, fired.append, "hour")
        await turns()
        assert fired == []
        now[0] += 3601
        await turns()
    assert fired == ["hour"]
    await asyncio.sleep(0.001)


def test_the_time_module_replaced_inside_asyncio(loop):
    async def main():
        return loop.time()

    with mock.patch("asyncio.base_events.time", mock.Mock(monotonic=lambda: 7.0)):
        assert loop.run_until_complete(main()) == 7.0


async def test_call_later_goes_through_a_replaced_call_at(loop):
    with mock.patch.object(loop, "call_at", wraps=loop.call_at) as spy:
        await asyncio.sleep(0.001)
    assert spy.call_count == 1


@pytest.mark.parametrize(
    ("module", "name"),
    [(asyncio.tasks, "Task"), (asyncio.futures, "Future")],
    ids=["task", "future"],
)
async def test_a_replaced_class_is_the_one_made(loop, module, name):
    replacement = type(name, (getattr(module, name),), {})
    with mock.patch.object(module, name, replacement):
        made = loop.create_task(turns()) if name == "Task" else loop.create_future()
    assert type(made) is replacement
    made.cancel()
    await asyncio.wait([made])


def test_spawned_tasks_still_go_to_workers_under_patches():
    async def where():
        await asyncio.sleep(0.001)
        return threading.current_thread().name

    async def main():
        return await wsloop.spawn(where())

    with assigned(asyncio.Handle, "_run"), assigned(Base, "call_soon"), assigned(Base, "_run_once"):
        assert wsloop.run(main(), workers=2).startswith("wsloop-worker")


@pytest.mark.parametrize("options", [{}, {"parallel": True}, {"service": True}], ids=str)
def test_patches_that_come_and_go_lose_no_callback(options):
    async def count():
        loop = asyncio.get_running_loop()
        for number in range(40):
            woken = loop.create_future()
            loop.call_later(0, woken.set_result, number)
            assert await woken == await loop.create_task(asyncio.sleep(0, number)) == number
        return await asyncio.to_thread(abs, -number)

    async def main():
        return await asyncio.gather(*(wsloop.spawn(count()) for _ in range(8)), count())

    def meddle():
        targets = itertools.cycle([each for each in METHODS if each[0] in (Base, asyncio.Handle)])
        while not finished.is_set():
            with assigned(*next(targets)):
                time.sleep(0)

    finished, meddler = threading.Event(), threading.Thread(target=meddle)
    meddler.start()
    try:
        assert wsloop.run(main(), workers=2, **options) == [39] * 9
    finally:
        finished.set()
        meddler.join()


# The pool


async def test_a_patched_submit_carries_each_callers_context(loop):
    original = Executor.submit

    def submit(self, function, *args):
        return original(self, contextvars.copy_context().run, function, *args)

    with mock.patch.object(Executor, "submit", submit):
        for user in ("ann", "bob", None):
            REQUEST.set(user)
            assert await loop.run_in_executor(None, REQUEST.get) == user
        with pytest.raises(ZeroDivisionError):
            await loop.run_in_executor(None, divmod, 1, 0)


async def test_a_patched_start_runs_in_the_submitters_context(loop):
    original, started_by = threading.Thread.start, []
    together = threading.Barrier(3, timeout=30)

    def start(thread):
        if "asyncio" in thread.name or "blocking" in thread.name:
            started_by.append(REQUEST.get())
        original(thread)

    calls = []
    with mock.patch.object(threading.Thread, "start", start):
        for user in ("ann", "bob", "cat"):
            REQUEST.set(user)
            calls.append(loop.run_in_executor(None, together.wait))
        await asyncio.gather(*calls)
    assert started_by == ["ann", "bob", "cat"]


async def test_a_subclass_in_place_of_the_executor(loop):
    class Doubling(Executor):
        def submit(self, function, *args):
            return super().submit(lambda: 2 * function(*args))

    with mock.patch.object(concurrent.futures, "ThreadPoolExecutor", Doubling):
        assert await loop.run_in_executor(None, abs, -21) == 42


def test_the_pools_limits_hold_under_a_patch():
    release, started = threading.Event(), threading.Semaphore(0)

    def block():
        started.release()
        release.wait(30)
        return threading.current_thread()

    async def main():
        loop, ran = asyncio.get_running_loop(), []
        calls = [loop.run_in_executor(None, block) for _ in range(45)]
        loop.run_in_executor(None, ran.append, "cancelled").cancel()
        assert all(started.acquire(timeout=30) for _ in range(40))
        await turns()
        metrics = loop.metrics()
        assert (metrics.num_blocking_threads, metrics.blocking_queue_depth) == (40, 6)
        release.set()
        threads = set(await asyncio.gather(*calls))
        for thread in threads:
            thread.join(30)  # They leave by themselves.
        assert (len(threads), ran, loop.metrics().num_blocking_threads) == (40, [], 0)

    with assigned(Executor, "submit") as calls:
        wsloop.run(main(), max_blocking_threads=40, thread_keep_alive=0.01)
    assert len(calls) == 46


async def test_the_executor_can_be_shut_down_and_made_again(loop):
    finished = []
    with assigned(Executor, "submit"):
        call = loop.run_in_executor(None, lambda: finished.append(time.sleep(0.01)))
        loop._default_executor.shutdown()
        assert finished == [None]
        loop._default_executor = None
        assert await asyncio.gather(call, loop.run_in_executor(None, abs, -1)) == [None, 1]


async def test_no_calls_after_shutdown_under_a_patch(loop):
    await loop.shutdown_default_executor()
    with assigned(Executor, "submit"), pytest.raises(RuntimeError, match="shutdown"):
        loop.run_in_executor(None, int)


# Sockets and transports


class Wrapper:
    """In place of socket.socket, and not a subclass of it."""

    made_by = socket.socket

    def __init__(self, *args, **kwargs):
        self._socket = self.made_by(*args, **kwargs)
        self.sent = []

    def __getattr__(self, name):
        return getattr(self._socket, name)

    def send(self, data):
        self.sent.append(bytes(data))
        return self._socket.send(data)


class Subclass(socket.socket):
    def send(self, data):
        self.sent = [bytes(data)]
        return super().send(data)


@pytest.mark.parametrize("cls", [Wrapper, Subclass])
@pytest.mark.parametrize("style", [socket.SOCK_STREAM, socket.SOCK_DGRAM])
async def test_a_replaced_socket_class(loop, cls, style):
    with mock.patch.object(socket, "socket", cls):
        near, far = map(keep, socket.socketpair(type=style))
        assert type(near) is cls
        if style == socket.SOCK_STREAM:
            transport, protocol = await loop.create_connection(Recorder, sock=near)
            transport.write(b"hello")
        else:
            transport, protocol = await loop.create_datagram_endpoint(Recorder, sock=near)
            transport._extra["peername"] = "connected"
            transport.sendto(b"hello")
    assert (near.sent, far.recv(9)) == ([b"hello"], b"hello")
    await finish(protocol)


@pytest.mark.parametrize(("old", "new"), [(Recorder,) * 2, (BufferedRecorder,) * 2])
async def test_assigning_to_a_transports_protocol(loop, old, new):
    transport, first, far = await connect(old())
    second = transport._protocol = new()
    second.transport = transport
    assert transport.get_protocol() is transport._protocol is second
    far.send(b"x")
    assert (await second.got(1), first.data) == (b"x", b"")
    await finish(second)
    assert first.events == ["made"]


async def test_a_proxy_assigned_in_front_of_a_buffered_protocol(loop):
    class Proxy:
        def __getattr__(self, name):
            asked.append(name)
            return getattr(protocol, name)

    asked = []
    transport, protocol, far = await connect(BufferedRecorder())
    transport._protocol = Proxy()
    far.send(b"x")
    assert await protocol.got(1) == b"x"
    assert "buffer_updated" in asked
    await finish(protocol)


@pytest.mark.parametrize(
    "target",
    [(sslproto._SSLProtocolTransport, "write"), (sslproto.SSLProtocol, "buffer_updated")],
    ids=named,
)
async def test_a_patch_of_tls(loop, target):
    authority = trustme.CA()
    serving, asking = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER), ssl.create_default_context()
    authority.issue_cert("host.test").configure_cert(serving)
    authority.configure_trust(asking)
    near, far = tcp_pair()
    with assigned(*target) as calls:
        (transport, client), (_, server) = await asyncio.gather(
            loop.create_connection(Recorder, sock=near, ssl=asking, server_hostname="host.test"),
            loop.connect_accepted_socket(Recorder, far, ssl=serving),
        )
        calls.clear()
        transport.write(b"secret")
        assert await server.got(6) == b"secret"
    assert calls
    await finish(client, server)


# Tools that take the turns themselves


async def test_ready_lists_the_waiting_callbacks(loop):
    await turns()
    handles = [loop.call_soon(int), loop.call_soon(float)]
    assert (len(loop._ready), list(loop._ready)) == (2, handles)


def test_a_gui_can_pump_the_loop(loop):
    order = []
    loop.call_soon(lambda: (order.append(1), loop.call_soon(order.append, 2)))
    loop._run_once()
    assert order == [1]
    loop._run_once()
    assert order == [1, 2]
    loop.call_later(0.001, order.append, 3)
    while len(order) < 3:
        loop._run_once()


@pytest.mark.parametrize("base", [StockLoop, wsloop.WSLoop])
def test_a_subclass_sees_each_turn(base):
    class Counting(base):
        count = 0

        def _run_once(self):
            self.count += 1
            super()._run_once()

    with contextlib.closing(Counting()) as loop:
        loop.run_until_complete(turns(10))
    assert loop.count == 12


async def test_a_virtual_clock_that_wraps_the_selector(loop):
    select, now = loop._selector.select, [0.0]

    def skip(timeout):
        now[0] += timeout or 0
        return select(0)

    with mock.patch.object(loop._selector, "select", skip):
        with mock.patch.object(loop, "time", lambda: now[0]):
            await asyncio.sleep(3600)
        pending = asyncio.create_task(asyncio.sleep(0.001))
    assert now == [3600]
    await pending
