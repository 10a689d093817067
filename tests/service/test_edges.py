"""Less common ways into a connection, and connections that end at awkward moments."""

import asyncio
import contextlib
import contextvars
import gc
import socket
import sys
import threading
import weakref

import pytest

from tests.service.support import (
    HOST,
    PATIENCE,
    answering,
    ask,
    asking,
    connected,
    dawdle,
    happened,
    needs_free_frameworks,
    protocol_server,
    reset,
    stream_server,
)


@pytest.mark.skipif(sys.version_info < (3, 12), reason="needs eager tasks")
def test_eager_task_factory(serve):
    async def child(seen):
        seen.append("child")
        await asyncio.sleep(0)

    async def handler(_):
        task = asyncio.create_task(child(seen := []))
        seen.append("parent")
        await task
        return seen

    @contextlib.asynccontextmanager
    async def server():
        asyncio.get_running_loop().set_task_factory(asyncio.eager_task_factory)
        async with answering(handler) as port:
            yield port

    assert serve(server(), asking(4, 3)) == [["child", "parent"]] * 12


def test_debug_mode(serve):
    async def handler(number):
        await asyncio.wait_for(asyncio.gather(asyncio.sleep(0.001), asyncio.to_thread(int)), 9)
        return number

    assert serve(answering(handler), asking(4, 3), debug=True) == list(range(12))


def test_handlers_run_subprocesses(serve):
    async def handler(number):
        pipe = asyncio.subprocess.PIPE
        process = await asyncio.create_subprocess_exec("cat", stdin=pipe, stdout=pipe)
        return int((await process.communicate(b"%d" % number))[0])

    assert serve(answering(handler), asking(6, 3)) == list(range(18))


def test_writers_are_woken_when_the_slow_reader_goes(serve, tls, expected_errors):
    targets = []
    expected_errors += ["Future exception was never retrieved", "_SelectorSocketTransport"]

    async def handler(reader, writer):
        with contextlib.suppress(ConnectionError):
            async for line in reader:
                if line == b'"target"\n':
                    targets.append(writer)
                    writer.write(b"0\n")
                    continue
                writer.write(b"1\n")
                with contextlib.suppress(OSError):
                    while not targets[-1].is_closing():
                        targets[-1].write(bytes(100_000))
                        await targets[-1].drain()
                        # On 3.11, asyncio's TLS `drain` stops suspending once a send has failed.
                        await asyncio.sleep(0)
                writer.write(b"2\n")

    async def client(port):
        async with connected(port, 3, tls[1]) as writers:
            for turn in range(20):
                async with connected(port, 1, tls[1]) as [target]:
                    await ask(target, "target")
                    await asyncio.gather(*(ask(pair, "write") for pair in writers))
                    await target[0].readexactly(turn * 30_000)
                    reset(target[1])
                assert [await reader.readline() for reader, _ in writers] == [b"2\n"] * 3

    serve(stream_server(handler, ssl=tls[0]), client)


def test_protocols_calls_keep_their_order_while_others_close_it(serve, tls):
    room, histories, lost = [], [], threading.Semaphore(0)

    class Member(asyncio.BufferedProtocol):
        def connection_made(self, transport):
            self.history, self.buffer = ["made"], bytearray(100)
            histories.append(self.history)
            room.append(transport)

        def get_buffer(self, hint):
            return self.buffer

        def buffer_updated(self, size):
            self.history.append("data")
            for other in room[-4:-1]:
                other.abort() if len(room) % 2 else other.close()

        def connection_lost(self, error):
            self.history.append("lost")
            lost.release()

    async def visitor(port):
        for _ in range(15):
            async with connected(port, 1, tls[1]) as [(reader, writer)]:
                writer.write(b"hello")
                with contextlib.suppress(OSError, TimeoutError):
                    await asyncio.wait_for(reader.read(), 0.005)

    async def client(port):
        await asyncio.gather(*(visitor(port) for _ in range(6)))
        assert all(lost.acquire(timeout=PATIENCE) for _ in histories)

    serve(protocol_server(Member, ssl=tls[0]), client)
    assert {tuple(history) for history in histories} <= {("made", "data", "lost"), ("made", "lost")}


@needs_free_frameworks
def test_close_is_seen_at_once_but_waits_for_the_writes_of_another_step(service):
    target, writing, closed = [], threading.Event(), threading.Event()

    async def handler(reader, writer):
        if await reader.readline() == b"write\n":
            target.append(writer)
            writer.write(b"first half, ")
            writing.set()
            assert closed.wait(PATIENCE)
            writer.write(b"second half")
        else:
            target[0].close()
            writer.write(b"%r" % target[0].is_closing())
            closed.set()

    async def client(port):
        async with connected(port, 2) as [first, second]:
            first[1].write(b"write\n")
            await happened(writing)
            second[1].write(b"close\n")
            return await first[0].read(), await second[0].read()

    assert service(stream_server(handler), client) == (b"first half, second half", b"True")


def test_closed_connections_are_freed(serve):
    alive, variable = weakref.WeakSet(), contextvars.ContextVar("variable")

    class Mark:
        pass

    async def handler(reader, writer):
        variable.set(mark := Mark())
        alive.update([mark, writer.transport])
        with contextlib.suppress(ConnectionError), contextlib.closing(writer):
            async with asyncio.timeout(3600):
                writer.write(await reader.readline())
                await reader.read()

    @contextlib.asynccontextmanager
    async def server():
        async with await asyncio.start_server(handler, HOST, 0) as server:
            yield server.sockets[0].getsockname()[1]
        async with asyncio.timeout(PATIENCE):
            while len(alive) > 16:  # Each worker may still refer to what it ran last.
                await asyncio.sleep(0.01)
                gc.collect()

    async def client(port):
        for _ in range(10):
            await asking(10)(port)

    serve(server(), client)


@pytest.mark.parametrize("error", [SystemExit, KeyboardInterrupt])
@pytest.mark.parametrize("where", ["callback", "task"])
def test_exit_from_a_connection_ends_the_run(serve, expected_errors, error, where):
    expected_errors.append("Task exception was never retrieved")

    def leave():
        raise error

    async def leave_later():
        leave()

    class Leaves(asyncio.Protocol):
        def connection_made(self, transport):
            self.transport = transport

        def data_received(self, data):
            self.transport.abort()
            self.task = leave() if where == "callback" else asyncio.create_task(leave_later())

    @contextlib.asynccontextmanager
    async def server():
        async with protocol_server(Leaves) as port:
            with socket.create_connection((HOST, port)) as sock:
                sock.send(b"!")
                await asyncio.sleep(PATIENCE)
            yield port

    with pytest.raises(error):
        serve(server(), asking(0))


def test_own_timeout_waits_for_the_step_that_beats_it(serve):
    async def quick(number):
        for _ in range(6):
            dawdle()
        return number

    async def handler(number):
        async with asyncio.timeout(0.001):
            result = await quick(number)
        await asyncio.sleep(0)
        return result

    assert serve(answering(handler), asking(6, 4)) == list(range(24))
