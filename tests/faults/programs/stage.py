"""A mode's loop, with work that keeps its workers busy."""

import asyncio
import contextlib
import hashlib
import os
import socket

import wsloop
from tests.load.modes import MODES, finishing_every_proof, worker_polls
from wsloop._cpython.compat import StockLoop

BLOCK = bytes(1 << 19)
DIGEST = hashlib.sha256(BLOCK * 4).digest()
WORKERS = 4


def say(*words):
    os.write(1, " ".join(map(str, words)).encode() + b"\n")


async def digest():
    """Proven isolated, so the default mode moves it to the workers. It releases the GIL."""
    hasher = hashlib.sha256()
    for _ in range(4):
        hasher.update(BLOCK)
    return hasher.digest()


async def outcome(awaitable):
    """Its result, or the name of its exception."""
    try:
        return await awaitable
    except Exception as error:
        return type(error).__name__


async def echo(reader, writer):
    with contextlib.closing(writer):
        while data := await reader.read(1000):
            writer.write(data)


class Stage:
    def __init__(self, mode):
        self.mode = mode
        self.options, self.start = MODES.get(mode, (None, asyncio.create_task))

    def new_loop(self, **options):
        if self.options is None:
            return StockLoop()
        return wsloop.new_event_loop(**{"workers": WORKERS} | self.options | options)

    def run(self, main):
        with asyncio.Runner(loop_factory=self.new_loop) as runner:
            return runner.run(main)

    async def work(self):
        assert await asyncio.gather(*(self.start(digest()) for _ in range(3))) == [DIGEST] * 3

    async def keep_working(self):
        while True:
            await self.work()

    async def get_busy(self):
        """Return once the workers have work, which goes on until it is cancelled."""
        loop = asyncio.get_running_loop()
        with finishing_every_proof():
            while self.options is not None and not worker_polls(loop):
                await self.work()
        self.busy = asyncio.create_task(self.keep_working())

    async def while_busy(self, program, *arguments):
        await self.get_busy()
        await program(self, *arguments)
        assert not self.busy.done()

    async def connect_to_echo(self):
        near, far = socket.socketpair()
        self.echo = self.start(echo(*await asyncio.open_connection(sock=far)))
        return await asyncio.open_connection(sock=near)

    async def still_works(self, ends=None):
        """Tasks, timers, the blocking pool and a connection."""
        reader, writer = ends or await self.connect_to_echo()
        await self.work()
        await asyncio.sleep(0.001)
        writer.write(await asyncio.to_thread(bytes, b"works"))
        writer.write_eof()
        say((await reader.read()).decode())
        writer.close()
