"""Loopback sockets, and protocols that write down what happens to them."""

import asyncio
import inspect
import random
import socket
import struct
import sys

# What asyncio gives `data_received`.
RECEIVED = [bytes, bytearray] if sys.platform == "win32" and sys.version_info < (3, 12) else [bytes]
SOCKETS = []  # Closed after each test.


def keep(sock):
    SOCKETS.append(sock)
    return sock


def tcp_pair(buffer_size=1 << 16):
    """Two connected sockets that do not block."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, buffer_size)
        near = keep(socket.socket(proto=socket.IPPROTO_TCP))
        near.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, buffer_size)
        near.connect(listener.getsockname())
        far = keep(listener.accept()[0])
    for sock in (near, far):
        sock.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, buffer_size)
        sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        sock.setblocking(False)
    return near, far


def reset(sock):
    sock.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
    sock.close()


def noise(size, seed=0):
    return random.Random(seed).randbytes(size)


async def turns(count=5):
    for _ in range(count):
        await asyncio.sleep(0)


async def receive(sock, size=None):
    """`size` bytes, or all up to the end of the stream."""
    data = bytearray()
    while len(data) != size:
        wanted = 1 << 20 if size is None else size - len(data)
        chunk = await asyncio.get_running_loop().sock_recv(sock, wanted)
        if not chunk:
            break
        data += chunk
    return bytes(data)


class Log:
    """`events` has the callbacks in order, with a run of reads as one. Hooks go in `on`."""

    def __init__(self, **on):
        self.on = on
        self.events = []
        self.data = bytearray()
        self.error = None
        self._changed = asyncio.Event()

    def note(self, event):
        if event != "data" or self.events[-1:] != ["data"]:
            self.events.append(event)
        self._changed.set()
        return self.on[event](self) if event in self.on else None

    async def until(self, condition):
        self._changed.clear()  # First, or a parallel task could miss a change after its check.
        while not condition():
            await self._changed.wait()
            self._changed.clear()

    async def saw(self, event):
        await self.until(lambda: event in self.events)

    async def got(self, size):
        await self.until(lambda: len(self.data) >= size or "lost" in self.events)
        return bytes(self.data)

    def connection_made(self, transport):
        self.transport = transport
        self.note("made")

    def eof_received(self):
        return self.note("eof")

    def pause_writing(self):
        self.note("pause")

    def resume_writing(self):
        self.note("resume")

    def connection_lost(self, error):
        self.error = error
        self.note("lost")


class Recorder(Log, asyncio.Protocol):
    def data_received(self, data):
        assert type(data) in RECEIVED and data
        self.data += data
        self.note("data")


class BufferedRecorder(Log, asyncio.BufferedProtocol):
    size = 5000

    def get_buffer(self, hint):
        self.buffer = memoryview(bytearray(self.size))
        return self.buffer

    def buffer_updated(self, count):
        self.data += self.buffer[:count]
        self.note("data")


async def connect(protocol=None, **options):
    """A transport, its protocol, and the bare socket at the other end."""
    near, far = tcp_pair(**options)
    protocol = protocol or Recorder()
    transport, _ = await asyncio.get_running_loop().create_connection(lambda: protocol, sock=near)
    return transport, protocol, far


async def finish(*protocols):
    for protocol in protocols:
        if "lost" not in protocol.events:
            protocol.transport.abort()
    for protocol in protocols:
        await protocol.saw("lost")


def run_coroutine_test(item, timeout):
    """For `pytest_pyfunc_call`: run an `async def` test on its `loop` fixture."""
    if not inspect.iscoroutinefunction(item.obj):
        return None
    arguments = {name: item.funcargs[name] for name in inspect.signature(item.obj).parameters}

    async def limited():
        async with asyncio.timeout(timeout):
            await item.obj(**arguments)

    with asyncio.Runner(loop_factory=lambda: item.funcargs["loop"]) as runner:
        runner.run(item.obj(**arguments) if timeout is None else limited())
    return True
