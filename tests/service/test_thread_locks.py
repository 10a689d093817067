"""The owner of a thread lock uses a connection that cannot be had until it lets go."""

import asyncio
import contextlib
import logging
import threading
import types

import pytest

from tests.service.support import (
    PATIENCE,
    connected,
    happened,
    needs_free_frameworks,
    protocol_server,
)
from tests.service.test_turn_taking import (
    FLOOD,
    Greeter,
    LibrarysProtocol,
    keep_the_loop_lock,
    let_others_in,
    narrow,
)
from wsloop._loop import watchdog

sizes = pytest.mark.parametrize("news", [b"news", FLOOD], ids=["short", "enough to pause"])


class Stream(asyncio.StreamReaderProtocol):
    def __init__(self):
        self.reader = asyncio.StreamReader()
        super().__init__(self.reader)
        self.reading = asyncio.create_task(self.reader.read(1))  # Data must wake a waiter.

    def connection_made(self, transport):
        super().connection_made(transport)
        self.transport = transport
        narrow(transport)
        transport.write(b"!")

    def eof_received(self):
        super().eof_received()


class Scene:
    """The first connection is the target. Data on each of the others calls one of `actors`."""

    def __init__(self, tls, protocol_class, *actors):
        self.tls, self.protocol_class, self.actors = tls, protocol_class, actors
        self.target = None

    def server(self):
        actors = iter(self.actors)

        class Actor(Greeter):
            def data_received(self, data):
                self.act(self)
                self.transport.write(b"done")

        def factory():
            if self.target is None:
                self.target = self.protocol_class()
                return self.target
            actor = Actor()
            actor.act = next(actors)
            return actor

        return protocol_server(factory, ssl=self.tls[0])

    @contextlib.asynccontextmanager
    async def clients(self, port):
        async with contextlib.AsyncExitStack() as stack:
            pairs = []
            for _ in range(1 + len(self.actors)):
                pairs += await stack.enter_async_context(connected(port, 1, self.tls[1]))
                await pairs[-1][0].readexactly(1)
            yield pairs
            for reader, _ in pairs[1:]:
                assert await reader.readexactly(4) == b"done"


@sizes
def test_override_waits_for_the_thread_lock(service, tls, news):
    lock, held, inside, order = threading.Lock(), threading.Event(), threading.Event(), []

    class Counting(Stream):
        def data_received(self, data):
            inside.set()
            with lock:
                order.append(data)
            self.transport.write(b"seen")

    def broadcast(_):
        with lock:
            held.set()
            assert inside.wait(PATIENCE)
            scene.target.transport.write(news)
            order.append("wrote")

    async def client(port):
        async with scene.clients(port) as [target, speaker]:
            speaker[1].write(b"go")
            await happened(held)
            target[1].write(b"data")
            return await target[0].readexactly(len(news) + 4)

    scene = Scene(tls, Counting, broadcast)
    assert service(scene.server(), client) == news + b"seen"
    assert order == ["wrote", b"data"]


@needs_free_frameworks
@pytest.mark.parametrize("wants", ["the loop lock", "a lent connection"])
def test_loop_locks_holder_waits_for_an_override_that_waits_for_the_thread_lock(service, wants):
    lock, order = threading.Lock(), []
    held, inside, writing, sent = (threading.Event() for _ in range(4))

    class Counting(Stream):
        def data_received(self, data):
            inside.set()
            with lock:
                order.append("counted")

    class Bystander(LibrarysProtocol):
        def connection_made(self, transport):
            super().connection_made(transport)
            bystanders.append(transport)

    def broadcast(_):
        with lock:
            held.set()
            assert sent.wait(PATIENCE)
            let_others_in()
            if wants == "a lent connection":
                bystanders[0].write(b"news")
            else:
                keep_the_loop_lock()
            order.append("used")

    def write(_):
        keep_the_loop_lock()
        writing.set()
        scene.target.transport.write(b"news")
        order.append("wrote")

    @contextlib.asynccontextmanager
    async def servers():
        async with scene.server() as stage, protocol_server(Bystander) as side:
            yield stage, side

    async def client(ports):
        async with (
            scene.clients(ports[0]) as [target, speaker, writer],
            connected(ports[1], 1) as [bystander],
        ):
            await bystander[0].readexactly(1)
            speaker[1].write(b"go")
            await happened(held)
            target[1].write(b"data")
            await happened(inside)
            writer[1].write(b"go")
            await happened(writing)
            bystander[1].write(b"data")
            sent.set()
            return await target[0].readexactly(4)

    scene, bystanders = Scene((None, None), Counting, broadcast, write), []
    assert service(servers(), client) == b"news"
    assert order == ["used", "counted", "wrote"]


def behind_the_loop_lock(service, tls, protocol_class, use, size):
    """The target waits for the loop lock, whose holder waits for the thread lock around `use`."""
    lock, order = threading.Lock(), []
    held, blocked, sent = threading.Event(), threading.Event(), threading.Event()

    def broadcast(actor):
        with lock:
            held.set()
            assert sent.wait(PATIENCE)
            let_others_in()
            use(scene.target, actor)
            order.append("used")
        keep_the_loop_lock()
        order.append("went on")

    def join(_):
        keep_the_loop_lock()
        blocked.set()
        with lock:
            let_others_in()
            order.append("joined")

    async def client(port):
        async with scene.clients(port) as [target, speaker, newcomer]:
            speaker[1].write(b"go")
            await happened(held)
            newcomer[1].write(b"go")
            await happened(blocked)
            target[1].write(b"data")
            sent.set()
            return await target[0].readexactly(size)

    scene = Scene(tls, protocol_class, broadcast, join)
    received = service(scene.server(), client)
    assert order == ["used", "joined", "went on"]
    return received


@sizes
@pytest.mark.parametrize("protocol_class", [Stream, LibrarysProtocol])
def test_target_waits_behind_the_loop_locks_holder(service, tls, protocol_class, news):
    def write(target, _):
        target.transport.write(news)
        target.transport.write(b"end")

    assert behind_the_loop_lock(service, tls, protocol_class, write, len(news) + 3) == news + b"end"


def test_loop_lock_is_handed_back_after_a_write_elsewhere(service, tls):
    log = logging.Logger("forwarded")

    class Logged(bytes):
        def __bool__(self):
            """`feed_data` asks, under the target's lock."""
            log.warning("fed")
            return True

    def feed(target, actor):
        handler = logging.Handler()
        handler.emit = lambda _: actor.transport.set_write_buffer_limits()
        log.addHandler(handler)
        target.reader.feed_data(Logged(b"fed"))
        target.transport.write(b"end")

    assert behind_the_loop_lock(service, tls, Stream, feed, 3) == b"end"


@needs_free_frameworks
def test_wait_inside_a_try_whose_resource_is_not_yet_made(service):
    inside, writing = threading.Event(), threading.Event()

    class Slow(Stream):
        def data_received(self, data):
            inside.set()
            assert writing.wait(PATIENCE)
            let_others_in()

    def broadcast(_):
        try:
            writing.set()
            scene.target.transport.write(b"news")
            resource = threading.Lock()
            (lambda: resource.acquire())()
        finally:
            resource.release()

    async def client(port):
        async with scene.clients(port) as [target, speaker]:
            target[1].write(b"data")
            await happened(inside)
            speaker[1].write(b"go")
            return await target[0].readexactly(4)

    scene = Scene((None, None), Slow, broadcast)
    assert service(scene.server(), client) == b"news"


@needs_free_frameworks
def test_long_wait_for_a_connection_is_reported_with_both_stacks(service, monkeypatch):
    reports, reported, inside = [], threading.Event(), threading.Event()

    def capture(fd, data):
        if b"for a connection's lock" in data:
            reports.append(data.decode())
            reported.set()

    class Blocking(Stream):
        def data_received(self, data):
            inside.set()
            assert reported.wait(PATIENCE)

    def broadcast(_):
        scene.target.transport.write(b"news")

    async def client(port):
        async with scene.clients(port) as [target, speaker]:
            target[1].write(b"data")
            await happened(inside)
            speaker[1].write(b"go")
            return await target[0].readexactly(4)

    monkeypatch.setattr(watchdog, "REPORT_AFTER_SECONDS", 0)
    monkeypatch.setattr(watchdog, "os", types.SimpleNamespace(write=capture))
    scene = Scene((None, None), Blocking, broadcast)
    assert service(scene.server(), client) == b"news"
    holder, waiter = reports[0].split("waiting for a connection's lock:")
    assert "reported.wait(PATIENCE)" in holder
    assert "in broadcast" in waiter
