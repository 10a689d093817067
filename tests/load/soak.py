"""Mixed work on one loop for a long time, with every result checked and flat memory."""

import asyncio
import contextlib
import hashlib
import random
import socket
import ssl
import struct
import time

import trustme

from tests.load.gauges import History, leak_a_little, require
from tests.load.modes import MODES, finishing_every_proof, run_strictly, worker_polls

READINGS = 12
POOL_THREADS = 4
ROUND_TIMEOUT = 60
BLOCK = bytes(1 << 20)


async def digest(rounds):
    """Proven isolated, so the default mode moves it to the workers. It releases the GIL."""
    hasher = hashlib.sha256()
    for _ in range(rounds):
        hasher.update(BLOCK)
    return hasher.digest()


async def echo(reader, writer):
    with contextlib.suppress(ConnectionError), contextlib.closing(writer):
        while data := await reader.read(1 << 16):
            writer.write(data)
            await writer.drain()
    with contextlib.suppress(ConnectionError):
        await writer.wait_closed()


class Mirror(asyncio.DatagramProtocol):
    def connection_made(self, transport):
        self.transport = transport

    def datagram_received(self, data, address):
        self.transport.sendto(data, address)


class Work:
    """Each chore gets a random generator of its own, as they may run in parallel."""

    def __init__(self, start):
        self.start = start
        self.loop = asyncio.get_running_loop()
        self.expected_digest = hashlib.sha256(BLOCK * 3).digest()

    async def open(self, stack):
        authority = trustme.CA()
        server_tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        authority.issue_cert("127.0.0.1").configure_cert(server_tls)
        self.tls = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        authority.configure_trust(self.tls)
        self.addresses = {}
        for secure in (False, True):
            server = await asyncio.start_server(
                echo, "127.0.0.1", 0, ssl=server_tls if secure else None
            )
            stack.callback(server.close)
            self.addresses[secure] = server.sockets[0].getsockname()
        self.mirror, _ = await self.loop.create_datagram_endpoint(Mirror, ("127.0.0.1", 0))
        stack.callback(self.mirror.close)
        self.lasting = [await stack.enter_async_context(self.connect(s)) for s in (False, True)]

    @contextlib.asynccontextmanager
    async def connect(self, secure):
        tls = self.tls if secure else None
        reader, writer = await asyncio.open_connection(*self.addresses[secure], ssl=tls)
        try:
            yield reader, writer
        finally:
            writer.close()
            await writer.wait_closed()

    async def exchange(self, ends, choose):
        reader, writer = ends
        data = choose.randbytes(choose.choice([1, 100, 3000, 20_000, 300_000]))
        writer.writelines([data[:50], bytearray(data[50:])] if len(data) > 50 else [data])
        require(await reader.readexactly(len(data)) == data, "wrong bytes")

    async def lasting_connections(self, choose):
        for ends in self.lasting:
            await self.exchange(ends, choose)

    async def brief_connection(self, choose):
        async with self.connect(choose.random() < 0.25) as ends:
            await self.exchange(ends, choose)

    async def reset_connection(self, choose):
        async with self.connect(False) as (_, writer):
            linger = struct.pack("ii", 1, 0)
            writer.get_extra_info("socket").setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, linger)
            writer.write(choose.randbytes(50_000))
            writer.transport.abort()

    async def datagram(self, choose):
        with socket.socket(type=socket.SOCK_DGRAM) as sock:
            sock.setblocking(False)
            data = choose.randbytes(500)
            await self.loop.sock_sendto(sock, data, self.mirror.get_extra_info("sockname"))
            require(await self.loop.sock_recv(sock, 999) == data, "wrong datagram")

    async def timers(self, choose):
        for _ in range(20):
            self.loop.call_later(10 ** choose.uniform(2, 8), require, False, "it fired").cancel()
        for _ in range(3):
            delay, began = choose.random() / 500, self.loop.time()
            await asyncio.sleep(delay)
            require(self.loop.time() + 1e-6 >= began + delay, "a timer was early")

    async def timeout(self, choose):
        with contextlib.suppress(TimeoutError):
            await asyncio.wait_for(self.loop.create_future(), choose.random() / 1000)
            require(False, "no timeout")

    async def cancellation(self, choose):
        began, ended = [], []

        async def victim():
            try:
                began.append(None)
                await asyncio.sleep(3600)
            finally:
                ended.append(None)

        victims = [self.start(victim()) for _ in range(8)]
        for each in victims:
            if choose.random() < 0.5:
                await asyncio.sleep(0)
            each.cancel()
        await asyncio.wait(victims)
        require(all(each.cancelled() for each in victims), "a cancellation was lost")
        require(len(began) == len(ended), "a finally did not run")

    async def failing_group(self, choose):
        async def fail():
            raise KeyError

        try:
            async with asyncio.TaskGroup() as group:
                sleeper = group.create_task(asyncio.sleep(3600))
                group.create_task(fail())
        except* KeyError:
            pass
        require(sleeper.cancelled(), "the group left a task running")

    async def executor(self, choose):
        number = choose.randrange(1000)
        require(await asyncio.to_thread(str, number) == f"{number}", "wrong result")
        self.loop.run_in_executor(None, time.sleep, 0.0005).cancel()
        with contextlib.suppress(ValueError):
            await asyncio.to_thread(int, "x")
            require(False, "an error was lost")

        def call_back():
            return asyncio.run_coroutine_threadsafe(asyncio.sleep(0, number), self.loop).result()

        require(await asyncio.to_thread(call_back) == number, "wrong result")

    async def digests(self, choose):
        if choose.random() < 0.2:
            await self.digest_three()

    async def digest_three(self):
        results = await asyncio.gather(*(self.start(digest(3)) for _ in range(3)))
        require(results == [self.expected_digest] * 3, "wrong digest")

    async def round(self, number):
        chores = [self.lasting_connections, self.reset_connection, self.digests] + 2 * [
            self.brief_connection,
            self.datagram,
            self.timers,
            self.timeout,
            self.cancellation,
            self.failing_group,
            self.executor,
        ]
        seeds = (random.Random(number * len(chores) + index) for index in range(len(chores)))
        async with asyncio.timeout(ROUND_TIMEOUT):
            await asyncio.gather(*map(self.start, map(lambda do, seed: do(seed), chores, seeds)))

    async def settle(self, tasks):
        """Wait for the servers to finish with the brief connections."""
        async with asyncio.timeout(ROUND_TIMEOUT):
            await asyncio.sleep(0.002)
            while len(asyncio.all_tasks()) > tasks:
                await asyncio.sleep(0.002)


async def keep_working(mode, seconds, cpu_share, leak):
    history, work, rounds = History(READINGS), Work(MODES[mode][1]), 0
    async with contextlib.AsyncExitStack() as stack:
        await work.open(stack)
        await work.lasting_connections(random.Random(0))
        tasks = len(asyncio.all_tasks())
        await asyncio.gather(*(asyncio.sleep(0) for _ in range(2000)))  # Fills the spare handles.
        async with asyncio.timeout(ROUND_TIMEOUT):
            with finishing_every_proof():
                while mode != "serial" and not worker_polls(work.loop):  # They start on demand.
                    await work.digest_three()
        began, cpu_began = time.monotonic(), time.process_time()
        for reading in range(1, READINGS + 1):
            while rounds < 3 * reading or time.monotonic() < began + seconds * reading / READINGS:
                await work.round(rounds)
                rounds += 1
                if leak:
                    leak_a_little()
                earned_at = began + (time.process_time() - cpu_began) / cpu_share
                await asyncio.sleep(earned_at - time.monotonic())
            await work.settle(tasks)
            history.read()
    await work.settle(1)
    polls = worker_polls(work.loop)
    require(polls or mode == "serial", "no worker was used")
    # The pool's threads come and go, up to its limit, and each has its own free lists.
    floors = history.require_flat(threads=POOL_THREADS, blocks=1000)
    return {"rounds": rounds, "worker_polls": polls} | floors


def soak(mode, seconds, cpu_share, leak=False):
    """It rests between rounds, so as to use no more than `cpu_share` of one core."""
    options = {"workers": 4, "max_blocking_threads": POOL_THREADS, "thread_keep_alive": 0.05}
    main = keep_working(mode, seconds, cpu_share, leak)
    return run_strictly(main, **options, **MODES[mode][0])
