"""Echo on loopback. The server and its ten clients share the loop under test."""

import asyncio
import os
import ssl
import statistics
import subprocess
import tempfile
import time
from typing import Any

from .harness import HOST, Sample, WrongResult, check, rate

CLIENTS = 10


class Echo(asyncio.Protocol):
    def connection_made(self, transport: Any) -> None:
        self.transport = transport

    def data_received(self, data: bytes) -> None:
        self.transport.write(data)


class _Client:
    """Sends the message again each time that all of it has come back."""

    transport: Any

    def __init__(self, message: bytes) -> None:
        self.message = message

    def connection_made(self, transport: Any) -> None:
        self.transport = transport

    def run(self, trips: int) -> asyncio.Future[None]:
        self.left = trips
        self.done: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        self.send()
        return self.done

    def send(self) -> None:
        raise NotImplementedError

    def answered(self, answer: bytes) -> None:
        self.left -= 1
        if answer != self.message:
            self.done.set_exception(WrongResult("the echo differs from the message"))
        elif self.left:
            self.send()
        else:
            self.done.set_result(None)


class _StreamClient(_Client, asyncio.Protocol):
    def send(self) -> None:
        self.received = b""
        self.transport.write(self.message)

    def data_received(self, data: bytes) -> None:
        self.received += data
        if len(self.received) >= len(self.message):
            self.answered(self.received)


async def _drive(clients: list[Any]) -> Sample:
    trips = 100

    async def batch() -> None:
        await asyncio.gather(*(client.run(trips) for client in clients))

    sample = await rate(batch, len(clients) * trips)
    for client in clients:
        client.transport.close()
    return sample


async def protocols(size: int) -> Sample:
    loop = asyncio.get_running_loop()
    server = await loop.create_server(Echo, HOST, 0)
    address = server.sockets[0].getsockname()
    pairs = [
        await loop.create_connection(lambda: _StreamClient(os.urandom(size)), *address)
        for _ in range(CLIENTS)
    ]
    sample = await _drive([client for _, client in pairs])
    server.close()
    return sample


def _tls_contexts() -> tuple[ssl.SSLContext, ssl.SSLContext]:
    with tempfile.TemporaryDirectory() as folder:
        command = (
            "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -days 1"
            f" -subj /CN=benchmark -addext subjectAltName=IP:{HOST} -keyout key -out cert"
        )
        subprocess.run(command.split(), cwd=folder, check=True, capture_output=True)
        server = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        server.load_cert_chain(f"{folder}/cert", f"{folder}/key")
        client = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        client.load_verify_locations(f"{folder}/cert")
    return server, client


async def streams(size: int, tls: bool = False) -> Sample:
    server_context, client_context = _tls_contexts() if tls else (None, None)
    message = os.urandom(size)
    trips = 100 if size < 10_000 else 20

    async def echo(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        while data := await reader.read(size):
            writer.write(data)
            await writer.drain()
        writer.close()

    async def ask(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        for _ in range(trips):
            writer.write(message)
            await writer.drain()
            check(await reader.readexactly(size), message)

    async def batch() -> None:
        await asyncio.gather(*(ask(*pair) for pair in pairs))

    server = await asyncio.start_server(echo, HOST, 0, ssl=server_context)
    address = server.sockets[0].getsockname()
    pairs = [await asyncio.open_connection(*address, ssl=client_context) for _ in range(CLIENTS)]
    sample = await rate(batch, CLIENTS * trips)
    for _, writer in pairs:
        writer.close()
    server.close()
    return sample


class _DatagramEcho(asyncio.DatagramProtocol):
    def connection_made(self, transport: Any) -> None:
        self.transport = transport

    def datagram_received(self, data: bytes, address: Any) -> None:
        self.transport.sendto(data, address)


class _DatagramClient(_Client, asyncio.DatagramProtocol):
    def __init__(self, message: bytes, latencies: list[float]) -> None:
        super().__init__(message)
        self.latencies = latencies

    def send(self) -> None:
        self.sent_at = time.perf_counter()
        self.transport.sendto(self.message)

    def datagram_received(self, data: bytes, address: Any) -> None:
        self.latencies.append(time.perf_counter() - self.sent_at)
        self.answered(data)


async def datagrams(size: int) -> Sample:
    loop = asyncio.get_running_loop()
    latencies: list[float] = []
    server, _ = await loop.create_datagram_endpoint(_DatagramEcho, local_addr=(HOST, 0))
    pairs = [
        await loop.create_datagram_endpoint(
            lambda: _DatagramClient(os.urandom(size), latencies),
            remote_addr=server.get_extra_info("sockname"),
        )
        for _ in range(CLIENTS)
    ]
    sample = await _drive([client for _, client in pairs])
    server.close()
    return {**sample, "p99": statistics.quantiles(latencies, n=100)[-1] * 1000}
