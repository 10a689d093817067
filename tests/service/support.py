"""Servers to put under test, clients for them, and probes of what runs at once."""

import asyncio
import contextlib
import json
import socket
import struct
import sys
import threading
import time

import pytest
import uvicorn
from aiohttp import web

HOST = "127.0.0.1"
WORKERS = 4
PATIENCE = 10  # Seconds. Only a failing test waits this long.

needs_free_frameworks = pytest.mark.skipif(
    sys.version_info < (3, 14), reason="frameworks and streams keep the loop lock before 3.14"
)


def listener():
    sock = socket.socket(socket.AF_INET, socket.SOCK_STREAM, socket.IPPROTO_TCP)
    sock.bind((HOST, 0))
    sock.listen(128)
    return sock


@contextlib.asynccontextmanager
async def stream_server(handler, **options):
    """The handler's connection is closed for it."""

    async def closing(reader, writer):
        handlers.append(asyncio.current_task())
        with contextlib.closing(writer):
            await handler(reader, writer)

    handlers = []
    with contextlib.closing(await asyncio.start_server(closing, HOST, 0, **options)) as server:
        yield server.sockets[0].getsockname()[1]
    await asyncio.wait_for(asyncio.gather(*handlers), PATIENCE)


def answering(function):
    """A stream server that answers each line of JSON with that of `await function(value)`."""

    async def handler(reader, writer):
        async for line in reader:
            writer.write(json.dumps(await function(json.loads(line))).encode() + b"\n")

    return stream_server(handler)


@contextlib.asynccontextmanager
async def protocol_server(factory, **options):
    server = await asyncio.get_running_loop().create_server(factory, HOST, 0, **options)
    with contextlib.closing(server):
        yield server.sockets[0].getsockname()[1]


class Uvicorn(uvicorn.Server):
    """Leaving the block shuts it down gracefully, unless `should_exit` was set before."""

    def __init__(self, app, tls=None, **options):
        super().__init__(uvicorn.Config(app, log_config=None, **options))
        self.config.load()
        self.config.ssl = tls
        self.stopped = threading.Event()

    def capture_signals(self):
        return contextlib.nullcontext()

    async def __aenter__(self):
        sock = listener()
        self.serving = asyncio.create_task(self.serve([sock]))
        self.serving.add_done_callback(lambda _: self.stopped.set())
        return sock.getsockname()[1]

    async def __aexit__(self, *_):
        self.should_exit = True
        await asyncio.wait_for(self.serving, PATIENCE)


@contextlib.asynccontextmanager
async def aiohttp_server(app, tls=None, **options):
    runner = web.AppRunner(app, **options)
    await runner.setup()
    try:
        await web.TCPSite(runner, HOST, 0, ssl_context=tls).start()
        yield runner.addresses[0][1]
    finally:
        await asyncio.wait_for(runner.cleanup(), PATIENCE)


@contextlib.asynccontextmanager
async def connected(port, count, tls=None):
    """That many pairs of a reader and a writer."""
    options = {"ssl": tls, "server_hostname": "localhost"} if tls else {}
    opening = (asyncio.open_connection(HOST, port, limit=1 << 20, **options) for _ in range(count))
    pairs = await asyncio.gather(*opening)
    try:
        yield pairs
    finally:
        for _, writer in pairs:
            writer.close()
        await asyncio.gather(*(writer.wait_closed() for _, writer in pairs), return_exceptions=True)


def reset(writer):
    linger = struct.pack("ii", 1, 0)
    writer.get_extra_info("socket").setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, linger)
    writer.transport.abort()


async def ask(pair, value):
    reader, writer = pair
    writer.write(json.dumps(value).encode() + b"\n")
    return json.loads(await reader.readline())


def asking(connections, times=1):
    """A client of `answering`. It asks each number once, and returns the answers in order."""

    async def one(index, pair):
        return [await ask(pair, index * times + number) for number in range(times)]

    async def client(port):
        async with connected(port, connections) as pairs:
            answers = await asyncio.gather(*(one(*item) for item in enumerate(pairs)))
        return [answer for some in answers for answer in some]

    return client


async def happened(event):
    """Await a threading.Event, on any loop."""
    assert await asyncio.to_thread(event.wait, PATIENCE)


def dawdle():
    """Block for long enough that other threads get in, and that queued strands are stolen."""
    time.sleep(0.0005)


class Overlaps:
    """Counts the times that its block was entered while someone was in it."""

    def __init__(self):
        self._inside = threading.Lock()
        self.count = 0

    def visit(self):
        if self._inside.acquire(blocking=False):
            dawdle()
            self._inside.release()
        else:
            self.count += 1


class Meeting:
    """Blocks until every worker is in it at once, which none can be if it holds a common lock."""

    def __init__(self):
        self._barrier = threading.Barrier(WORKERS, timeout=PATIENCE)

    def __call__(self, *_):
        self._barrier.wait()
        return threading.get_ident()


class Trap:
    """Holds the threads that enter it, as a handler stuck in a computation would."""

    def __init__(self):
        self._entered = threading.Semaphore(0)
        self._open = threading.Event()

    def enter(self):
        self._entered.release()
        assert self._open.wait(PATIENCE), "the others waited for a stuck handler"

    async def caught_one(self):
        assert await asyncio.to_thread(self._entered.acquire, timeout=PATIENCE)

    def open(self):
        self._open.set()


class Chat:
    """The script of a room in which each member's messages go to every member."""

    MEMBERS = 6
    MESSAGES = 30

    @staticmethod
    def message(sender, number):
        size = 70_000 if number % 10 == 9 else 40 * number
        return f"{sender} {number} " + chr(ord("a") + (sender + number) % 26) * size

    @classmethod
    async def play(cls, members):
        """Each member is a pair of coroutine functions: one sends a text, and one receives."""

        async def speak(sender, send):
            for number in range(cls.MESSAGES):
                await send(cls.message(sender, number))
                await asyncio.sleep(0)

        async def listen(receive):
            heard = [0] * cls.MEMBERS
            for _ in range(cls.MEMBERS * cls.MESSAGES):
                text = await receive()
                sender = int(text.split()[0])
                intact = text == cls.message(sender, heard[sender])
                assert intact, f"expected {sender} {heard[sender]}, got {text[:60]!r}"
                heard[sender] += 1

        assert [await receive() for _, receive in members] == ["joined"] * cls.MEMBERS
        async with asyncio.TaskGroup() as group:
            for index, (send, receive) in enumerate(members):
                group.create_task(speak(index, send))
                group.create_task(listen(receive))
