"""Another connection uses a transport just as its own has something to tell the protocol."""

import asyncio
import contextlib
import contextvars
import gc
import io
import socket
import ssl
import threading
import time

import pytest

import wsloop
from tests.service.support import (
    PATIENCE,
    Trap,
    answering,
    asking,
    connected,
    happened,
    protocol_server,
    reset,
    stream_server,
)

FLOOD = bytes(4 << 20)  # Far more than the sockets' buffers take.
MEMBERS = 300  # A few nested calls for each would pass Python 3.11's recursion limit.


def narrow(transport):
    transport.get_extra_info("socket").setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, 1 << 15)


def keep_the_loop_lock():
    """Until the caller's next await."""
    asyncio.Event().set()


def block_until(condition):
    deadline = time.monotonic() + PATIENCE
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.001)


def let_others_in():
    """For a thread that a test cannot see. It may only make a fault likelier to show."""
    time.sleep(0.05)


class Greeter(asyncio.Protocol):
    def connection_made(self, transport):
        self.transport, self.calls = transport, []
        narrow(transport)
        transport.write(b"!")


class LibrarysProtocol(Greeter, asyncio.Event):
    """With a shared class among its bases, it runs under the loop lock."""

    def data_received(self, data):
        self.calls.append(data)


def two_roles(target, meddle, tls=None):
    """The first connection gets `target` for its protocol. Data on the second calls `meddle`."""

    class Meddler(Greeter):
        def data_received(self, data):
            try:
                meddle()
            finally:
                self.transport.write(b"done")

    return protocol_server(iter([target, Meddler()]).__next__, ssl=tls)


@contextlib.asynccontextmanager
async def both_roles(port, tls=None):
    async with connected(port, 1, tls) as [target]:
        await target[0].readexactly(1)  # Or the next could be set up first.
        async with connected(port, 1, tls) as [meddler]:
            await meddler[0].readexactly(1)
            yield target, meddler


def test_stream_is_filled_again_as_it_drains(service):
    targets, draining, locked = [], threading.Event(), threading.Event()

    async def handler(reader, writer):
        if await reader.readexactly(1) == b"t":
            targets.append(writer)
            narrow(writer)
            writer.write(FLOOD)
            asyncio.get_running_loop().call_soon(draining.set)
            await writer.drain()
            await reader.read()
            return
        [target] = targets
        keep_the_loop_lock()
        locked.set()
        block_until(lambda: target.transport.get_write_buffer_size() <= 16 * 1024)
        let_others_in()
        target.write(FLOOD)
        await asyncio.wait_for(target.drain(), PATIENCE)
        target.write(b"end")

    async def client(port):
        async with connected(port, 2) as [(slow, to_slow), (_, to_other)]:
            to_slow.write(b"t")
            await happened(draining)
            to_other.write(b"o")
            await happened(locked)
            await slow.readexactly(2 * len(FLOOD))
            return await slow.readexactly(3)

    assert service(stream_server(handler), client) == b"end"


def test_librarys_protocol_gets_no_data_while_it_is_paused(service, tls):
    target, locked, sent = LibrarysProtocol(), threading.Event(), threading.Event()

    def resume():
        target.calls.append("resumed reading")
        target.transport.resume_reading()

    def meddle():
        keep_the_loop_lock()
        locked.set()
        assert sent.wait(PATIENCE)
        let_others_in()
        target.transport.pause_reading()
        asyncio.get_running_loop().call_later(0.05, resume)

    async def client(port):
        async with both_roles(port, tls[1]) as (first, second):
            second[1].write(b"go")
            await happened(locked)
            first[1].write(b"data")
            sent.set()
            await asyncio.to_thread(block_until, lambda: len(target.calls) == 2)
            return target.calls[:]

    server = two_roles(target, meddle, tls[0])
    assert service(server, client) == ["resumed reading", b"data"]


@pytest.mark.parametrize("action", ["fill", "resume_reading", "close"])
def test_users_protocol_never_runs_beside_itself(service, action, tls):
    trap, lost, calls = Trap(), threading.Event(), []

    class Target(asyncio.BufferedProtocol):
        def connection_made(self, transport):
            self.transport, self.buffer = transport, bytearray(1)
            narrow(transport)
            transport.write(b"!")

        def get_buffer(self, hint):
            calls.append("get_buffer")
            return self.buffer

        def buffer_updated(self, size):
            calls.append(bytes(self.buffer))
            if self.buffer == b"a":
                if action == "resume_reading":
                    self.transport.pause_reading()
                elif action == "fill" and tls[0]:
                    self.transport.write(FLOOD)  # This much only pauses the layer below.
                asyncio.get_running_loop().call_soon(self.stick)

        def stick(self):
            before = len(calls)
            trap.enter()
            self.meanwhile = calls[before:]

        def pause_writing(self):
            calls.append("pause")

        def connection_lost(self, error):
            lost.set()

    def meddle():
        if action == "fill":
            target.transport.write(FLOOD)
        else:
            getattr(target.transport, action)()

    async def client(port):
        async with both_roles(port, tls[1]) as (first, second):
            first[1].write(b"ab" if action == "resume_reading" else b"a")
            await trap.caught_one()
            for _ in range(2):  # The second round follows whatever the first has scheduled.
                second[1].write(b"go")
                await second[0].readexactly(4)
            trap.open()
            if action == "close":
                assert await first[0].read() == b""
            else:
                told = "pause" if action == "fill" else b"b"
                await asyncio.to_thread(block_until, lambda: told in calls)
                reset(first[1])
            await happened(lost)

    target = Target()
    service(two_roles(target, meddle, tls[0]), client)
    assert target.meanwhile == []


@pytest.mark.parametrize("action", ["close", "write_eof"])
def test_transport_is_ended_as_it_drains(service, action):
    half_closed, locked, gone, lost = (threading.Event() for _ in range(4))

    class Target(LibrarysProtocol):
        def eof_received(self):
            self.transport.set_write_buffer_limits(0)
            self.transport.write(FLOOD)
            asyncio.get_running_loop().call_soon(half_closed.set)
            return True

        def resume_writing(self):
            self.calls.append("resumed")
            asyncio.get_running_loop().call_soon(self.transport.close)

        def connection_lost(self, error):
            self.calls.append(error)
            lost.set()

    def meddle():
        keep_the_loop_lock()
        locked.set()
        block_until(lambda: not target.transport.get_write_buffer_size())
        getattr(target.transport, action)()
        assert gone.wait(PATIENCE)
        let_others_in()

    async def client(port):
        async with both_roles(port) as (first, second):
            first[1].write_eof()
            await happened(half_closed)
            second[1].write(b"go")
            await happened(locked)
            await first[0].readexactly(len(FLOOD))
            gone.set()
            await happened(lost)

    target = Target()
    service(two_roles(target, meddle), client)
    assert target.calls == ["resumed", None]


def test_protocol_that_is_swapped_in_hears_of_the_loss(service):
    lost = threading.Event()

    class Losing(LibrarysProtocol):
        def connection_lost(self, error):
            told.append(self)
            lost.set()

    def meddle():
        keep_the_loop_lock()
        old.transport.abort()
        let_others_in()
        old.transport.set_protocol(new)

    async def client(port):
        async with both_roles(port) as (_, second):
            second[1].write(b"go")
            await happened(lost)

    old, new, told = Losing(), Losing(), []
    service(two_roles(old, meddle), client)
    assert told == [new]


@pytest.mark.parametrize("method", ["eof_received", "pause_writing"])
def test_protocol_waits_for_a_thread_lock_that_a_writer_holds(service, tls, method):
    lock, held, inside, order = threading.Lock(), threading.Event(), threading.Event(), []

    def wait_for_the_lock(self):
        inside.set()
        with lock:
            order.append(method)

    class Target(Greeter):
        def data_received(self, data):
            self.transport.write(FLOOD)
            self.transport.write(FLOOD)

    def meddle():
        with lock:
            held.set()
            assert inside.wait(PATIENCE)
            target.transport.write(b"news")
            order.append("wrote")

    async def client(port):
        async with both_roles(port, tls[1]) as (first, second):
            second[1].write(b"go")
            await happened(held)
            if method == "eof_received":
                first[1].close()
            else:
                first[1].write(b"flood")
                await first[0].readexactly(2 * len(FLOOD))
            await second[0].readexactly(4)
            await asyncio.to_thread(block_until, lambda: method in order)

    setattr(Target, method, wait_for_the_lock)
    target = Target()
    service(two_roles(target, meddle, tls[0]), client)
    assert order[:2] == ["wrote", method]


@pytest.mark.parametrize("method", ["data_received", "connection_lost"])
def test_member_joins_while_another_broadcasts_under_a_thread_lock(service, tls, method):
    lock, held, joining, members = threading.Lock(), threading.Event(), threading.Event(), []

    class Member(asyncio.Protocol):
        def connection_made(self, transport):
            if held.is_set():
                joining.set()
            with lock:
                members.append(transport)
            transport.write(b"!")

    def broadcast(self, _):
        with lock:
            held.set()
            assert joining.wait(PATIENCE)
            for member in members:
                member.write(b"bye")
                member.close()

    @contextlib.asynccontextmanager
    async def servers():
        async with (
            protocol_server(Member, ssl=tls[0]) as room,
            protocol_server(type("Speaker", (asyncio.Protocol,), {method: broadcast})) as stage,
        ):
            yield room, stage

    async def client(ports):
        async with both_roles(ports[0], tls[1]) as (first, second):
            async with connected(ports[1], 1) as [(_, speaker)]:
                speaker.write(b"go")
            await happened(held)
            async with connected(ports[0], 1, tls[1]) as [third]:
                return await first[0].read(), await second[0].read(), await third[0].read(1)

    assert service(servers(), client) == (b"bye", b"bye", b"!")


class Behind:
    """Its `meddle` writes to a connection, and goes on until that one has written too."""

    def __init__(self, target):
        self.target, self.wrote, self.answered = target, threading.Event(), threading.Event()

    def meddle(self):
        self.target.transport.write(b"news ")
        self.wrote.set()
        assert self.answered.wait(PATIENCE)
        let_others_in()


@pytest.mark.parametrize("method", ["data_received", "eof_received"])
def test_half_close_keeps_a_reply_that_waits_behind_anothers_write(service, method):
    def answer(self, *_):
        self.calls.append(method)
        self.transport.write(b"reply")
        behind.answered.set()

    async def client(port):
        async with both_roles(port) as (first, second):
            second[1].write(b"go")
            await happened(behind.wrote)
            first[1].write(b"question")
            first[1].write_eof()
            return await first[0].read()

    def meddle():
        behind.meddle()
        behind.target.transport.pause_reading()
        behind.target.transport.resume_reading()  # This must not bring the end a second time.
        let_others_in()

    behind = Behind(type("Target", (Greeter,), {method: answer})())
    assert service(two_roles(behind.target, meddle), client) == b"news reply"
    assert behind.target.calls == [method]


def test_nothing_arrives_after_a_close_that_waits_behind_anothers_write(service, tls):
    wrote, closed, sent = threading.Event(), threading.Event(), threading.Event()

    class Target(Greeter):
        def data_received(self, data):
            self.calls.append(data)
            self.transport.close()
            self.seems_open = not self.transport.is_closing()
            self.seems_open |= tls[0] is None and self.transport.is_reading()
            closed.set()

        def connection_lost(self, error):
            lost.set()

    async def linger():
        wrote.set()
        assert sent.wait(PATIENCE)
        let_others_in()

    async def write_news():
        target.transport.write(b"news")
        await linger()  # This gives up the loop lock, but does not end the step.

    def meddle():
        target.task = asyncio.create_task(write_news())

    async def client(port):
        async with both_roles(port, tls[1]) as (first, second):
            second[1].write(b"go")
            await happened(wrote)
            first[1].write(b"quit")
            await happened(closed)
            first[1].write(b"more")
            sent.set()
            await happened(lost)

    target, lost = Target(), threading.Event()
    service(two_roles(target, meddle, tls[0]), client)
    assert (target.calls, target.seems_open) == ([b"quit"], False)


def test_writes_that_waited_go_out_one_connection_at_a_time(service, server_tls, client_tls):
    members, wrote, followed = [], threading.Event(), threading.Event()

    class Member(Greeter):
        def connection_made(self, transport):
            super().connection_made(transport)
            members.append(transport)

        def data_received(self, data):
            if data == b"first":
                self.task = asyncio.create_task(lead())
                return
            for member in members[:MEMBERS]:
                member.write(b"B")
            followed.set()

    async def linger():
        wrote.set()
        assert followed.wait(PATIENCE)
        let_others_in()

    async def lead():
        for member in members[:MEMBERS]:
            member.write(b"A")
        await linger()  # This gives up the loop lock, but does not end the step.

    async def client(port):
        async with connected(port, MEMBERS, client_tls) as room:
            for reader, _ in room:
                await reader.readexactly(1)
            async with both_roles(port, client_tls) as (leader, follower):
                leader[1].write(b"first")
                await happened(wrote)
                follower[1].write(b"second")
                return {await reader.readexactly(2) for reader, _ in room}

    assert service(protocol_server(Member, ssl=server_tls, backlog=MEMBERS), client) == {b"AB"}


def test_writes_stay_together_after_a_nested_run(service, monkeypatch):
    half, meddled = threading.Event(), threading.Event()

    @wsloop.serial
    async def answer():
        asyncio.get_running_loop().run_until_complete(asyncio.sleep(0))
        target.transport.write(b"head ")
        half.set()
        assert meddled.wait(PATIENCE)
        target.transport.write(b"body ")

    class Target(Greeter):
        def data_received(self, data):
            self.task = wsloop.spawn(answer(), context=contextvars.Context())

    def meddle():
        target.transport.write(b"news")
        meddled.set()

    async def client(port):
        async with both_roles(port) as (first, second):
            first[1].write(b"question")
            await happened(half)
            second[1].write(b"go")
            return await first[0].readexactly(14)

    monkeypatch.setattr(asyncio, "_nest_patched", True, raising=False)  # As nest_asyncio does.
    target = Target()
    assert service(two_roles(target, meddle), client) == b"head body news"


def test_nested_run_inside_a_connection_is_refused(service, monkeypatch):
    @wsloop.serial
    async def nest(_):
        loop = asyncio.get_running_loop()
        with pytest.raises(RuntimeError) as refusal:
            loop.run_until_complete(loop.create_future())
        return str(refusal.value), await asyncio.to_thread(asyncio.run, asyncio.sleep(0, "ran"))

    monkeypatch.setattr(asyncio, "_nest_patched", True, raising=False)
    [(message, remedy)] = service(answering(nest), asking(1))
    assert "inside a connection" in message
    assert "asyncio.to_thread" in message
    assert remedy == "ran"


@pytest.mark.parametrize("keeper", ["a timer", "a task", "a spawned task", "the loop's callback"])
def test_finalizers_write_holds_back_no_other(service, keeper):
    class Echo(Greeter):
        def data_received(self, data):
            self.transport.write(data)

    class Ticket:
        def __del__(self):
            target.transport.write(b"left")
            freed.set()

    async def issue():
        return Ticket()

    def meddle():
        loop = asyncio.get_running_loop()
        if keeper == "a timer":
            loop.call_later(0.01, lambda _: None, Ticket())
        elif keeper == "the loop's callback":
            loop.call_soon(lambda _: None, Ticket(), context=contextvars.Context())
        else:
            (loop.create_task if keeper == "a task" else wsloop.spawn)(issue())

    async def client(port):
        async with both_roles(port) as (first, second):
            second[1].write(b"go")
            while not await asyncio.to_thread(freed.wait, 0.2):
                gc.collect()  # Without the GIL, freeing may wait for the thread that made it.
            heard = [await first[0].readexactly(4)]
            first[1].write(b"ping")
            return [*heard, await first[0].readexactly(4)]

    target, freed = Echo(), threading.Event()
    assert service(two_roles(target, meddle), client) == [b"left", b"ping"]


@pytest.mark.parametrize("notify", [False, True], ids=["bare", "close_notify"])
def test_end_of_tls_keeps_a_reply_that_waits_behind_anothers_write(
    service, server_tls, client_tls, notify
):
    asked, wrote, answered = threading.Event(), threading.Event(), threading.Event()

    class Target(Greeter):
        def data_received(self, data):
            asked.set()
            assert wrote.wait(PATIENCE)
            self.transport.write(b"reply")
            answered.set()

    async def linger():
        wrote.set()
        assert answered.wait(PATIENCE)
        let_others_in()

    async def write_news():
        target.transport.write(b"news ")
        await linger()  # This gives up the loop lock, but does not end the step.

    def meddle():
        target.task = asyncio.create_task(write_news())

    async def client(port):
        incoming, outgoing = ssl.MemoryBIO(), ssl.MemoryBIO()
        session = client_tls.wrap_bio(incoming, outgoing, server_hostname="localhost")

        async def complete(call, *args):
            while True:
                with contextlib.suppress(ssl.SSLWantReadError):
                    return call(*args)
                if outgoing.pending:
                    writer.write(outgoing.read())
                incoming.write(data := await reader.read(1 << 16))
                assert data

        async with connected(port, 1) as [(reader, writer)]:
            await complete(session.read, 1)
            session.write(b"question")
            if notify:
                with contextlib.suppress(ssl.SSLWantReadError):
                    session.unwrap()
            async with connected(port, 1, client_tls) as [second]:
                writer.write(outgoing.read())
                writer.write_eof()
                await happened(asked)
                second[1].write(b"go")
                return [await complete(session.read, 5) for _ in range(2)]

    target = Target()
    assert service(two_roles(target, meddle, server_tls), client) == [b"news ", b"reply"]


@pytest.mark.parametrize("native", [True, False], ids=["native", "fallback"])
def test_file_follows_a_write_that_waits_behind_anothers(service, tmp_path, native):
    (path := tmp_path / "body").write_bytes(b"body")

    class Target(Greeter):
        def data_received(self, data):
            self.task = asyncio.create_task(self.answer())

        async def answer(self):
            with path.open("rb") if native else io.BytesIO(b"body") as file:
                self.transport.write(b"head ")
                behind.answered.set()
                await asyncio.get_running_loop().sendfile(self.transport, file)
            self.transport.close()

    async def client(port):
        async with both_roles(port) as (first, second):
            second[1].write(b"go")
            await happened(behind.wrote)
            first[1].write(b"question")
            return await first[0].read()

    behind = Behind(Target())
    assert service(two_roles(behind.target, behind.meddle), client) == b"news head body"
