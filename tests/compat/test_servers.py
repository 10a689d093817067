"""Listening, connecting and resolving. tests/io covers the transports that result."""

import asyncio
import errno
import gc
import os
import socket

import pytest

from tests.compat.support import address_of, echo, exchange, since, until
from tests.io.support import (
    BufferedRecorder,
    Recorder,
    finish,
    keep,
    noise,
    receive,
    reset,
    tcp_pair,
    turns,
)


@pytest.mark.parametrize("host", ["127.0.0.1", "localhost", ["127.0.0.1", "127.0.0.2"]])
async def test_every_address_of_a_server_answers(loop, host):
    async with await asyncio.start_server(echo, host, 0, family=socket.AF_INET) as server:
        names = sorted(sock.getsockname() for sock in server.sockets)
        assert len(names) == (2 if isinstance(host, list) else 1)
        for name in names:
            assert await exchange(*await asyncio.open_connection(*name)) == b"ping"
    assert (server.sockets, server.is_serving(), server.get_loop()) == ((), False, loop)
    with pytest.raises(ConnectionRefusedError):
        await asyncio.open_connection(*names[0])


@pytest.mark.parametrize("secure", [False, True], ids=["plain", "tls"])
async def test_unix_sockets(loop, tmp_path, monkeypatch, server_tls, client_tls, secure):
    monkeypatch.chdir(tmp_path)  # A socket's path must be short.
    options = {"ssl": client_tls, "server_hostname": "localhost"} if secure else {}
    async with await asyncio.start_unix_server(echo, "s", ssl=server_tls if secure else None):
        reader, writer = await asyncio.open_unix_connection("s", **options)
        assert writer.get_extra_info("peername") == "s"
        assert await exchange(reader, writer, noise(300_000)) == noise(300_000)
    assert os.path.exists("s") != hasattr(asyncio.Server, "close_clients")  # Both came in 3.13.


async def test_serving_starts_on_request_and_ends_on_cancellation(loop):
    server = await asyncio.start_server(echo, "127.0.0.1", 0, start_serving=False)
    with pytest.raises(ConnectionRefusedError):
        await asyncio.open_connection(*address_of(server))
    serving = asyncio.create_task(server.serve_forever())
    await until(server.is_serving)
    assert await exchange(*await asyncio.open_connection(*address_of(server))) == b"ping"
    serving.cancel()
    await asyncio.wait([serving])
    assert (serving.cancelled(), server.is_serving()) == (True, False)


async def test_a_port_is_shared_only_on_request(loop):
    async with await asyncio.start_server(echo, "127.0.0.1", 0, reuse_port=True) as first:
        with pytest.raises(OSError) as caught:
            await asyncio.start_server(echo, *address_of(first))
        assert caught.value.errno == errno.EADDRINUSE
        async with await asyncio.start_server(echo, *address_of(first), reuse_port=True) as second:
            assert address_of(second) == address_of(first)


@since(3, 13)
@pytest.mark.parametrize("method", ["close_clients", "abort_clients"])
async def test_closing_clients_flushes_and_aborting_does_not(loop, method):
    payload = noise(1 << 20)
    protocol = Recorder()
    server = await loop.create_server(lambda: protocol, "127.0.0.1", 0)
    client = keep(socket.create_connection(address_of(server)))
    client.setblocking(False)
    await protocol.saw("made")
    protocol.transport.get_extra_info("socket").setsockopt(
        socket.SOL_SOCKET, socket.SO_SNDBUF, 1 << 16
    )
    protocol.transport.write(payload)
    server.close()
    closed = asyncio.create_task(server.wait_closed())
    await turns()
    assert not closed.done()
    getattr(server, method)()
    received = await receive(client)
    await closed
    assert payload.startswith(received)
    assert (received == payload) == (method == "close_clients")


@pytest.mark.parametrize("first", ["refuses", "stalls"])
async def test_happy_eyeballs_takes_the_address_that_answers(loop, first):
    bad = keep(socket.socket())
    bad.bind(("127.0.0.1", 0))
    if first == "stalls":  # Once the backlog is full, the kernel ignores new attempts.
        bad.listen(0)
        keep(socket.create_connection(bad.getsockname()))
    async with await asyncio.start_server(echo, "127.0.0.1", 0) as server:

        async def both_addresses(*_, **__):
            names = bad.getsockname(), address_of(server)
            return [(socket.AF_INET, socket.SOCK_STREAM, 6, "", name) for name in names]

        loop.getaddrinfo = both_addresses
        reader, writer = await asyncio.open_connection("localhost", 1, happy_eyeballs_delay=0.01)
        assert writer.get_extra_info("peername") == address_of(server)
        assert await exchange(reader, writer) == b"ping"


async def test_accepting_pauses_while_descriptors_run_out(loop, reports, monkeypatch):
    retries = []
    monkeypatch.setattr(loop, "call_later", lambda _, *call: retries.append(call), raising=False)
    server = await asyncio.start_server(echo, "127.0.0.1", 0, backlog=1)
    client = keep(socket.socket())
    resource = pytest.importorskip("resource")
    limits = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (0, limits[1]))
    try:
        client.connect(address_of(server))
        while not reports:
            await turns()
        failures = len(reports)
        await turns(200)
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, limits)
    assert [report["exception"].errno for report in reports] == [errno.EMFILE] * failures
    reports.clear()
    loop.call_soon(*retries[0])
    assert await exchange(*await asyncio.open_connection(sock=client)) == b"ping"
    server.close()


async def test_a_client_that_reset_before_it_was_accepted_has_its_address(loop):
    listener = socket.create_server(("127.0.0.1", 0))
    client = socket.create_connection(listener.getsockname())
    name = client.getsockname()
    reset(client)
    protocol = Recorder()
    async with await loop.create_server(lambda: protocol, sock=listener):
        await protocol.saw("lost")
    assert protocol.transport.get_extra_info("peername") == name


@pytest.mark.parametrize("steps", [1, 2])
async def test_a_cancelled_connection_gives_up_its_descriptor(loop, steps):
    (near, far), (other, other_peer) = tcp_pair(), tcp_pair()
    number = near.fileno()
    attempt = asyncio.create_task(loop.create_connection(asyncio.Protocol, sock=near))
    await turns(steps)
    assert attempt.cancel()
    assert (await receive(far), near.fileno()) == (b"", -1)
    with pytest.raises(OSError):
        os.fstat(number)
    reader, writer = await asyncio.open_connection(
        sock=socket.socket(fileno=os.dup2(other.fileno(), number))
    )
    del attempt
    gc.collect()
    other_peer.send(b"ping")
    assert await exchange(reader, writer) == b"ping"


async def test_an_accepted_socket_becomes_a_transport(loop):
    near, far = tcp_pair()
    _, protocol = await loop.connect_accepted_socket(BufferedRecorder, near)
    await loop.sock_sendall(far, noise(100_000))
    assert await protocol.got(100_000) == noise(100_000)
    await finish(protocol)


async def test_a_client_may_choose_its_own_address(loop):
    async with await asyncio.start_server(echo, "127.0.0.1", 0) as server:
        streams = await asyncio.open_connection(*address_of(server), local_addr=("127.0.0.2", 0))
        assert streams[1].get_extra_info("sockname")[0] == "127.0.0.2"
        assert await exchange(*streams) == b"ping"


@pytest.mark.parametrize(
    ("host", "port", "options"),
    [
        ("localhost", 80, {"family": socket.AF_INET}),
        (b"127.0.0.1", "80", {"type": socket.SOCK_DGRAM}),
        ("::1", None, {"flags": socket.AI_NUMERICHOST}),
        (None, 0, {"flags": socket.AI_PASSIVE}),
        ("not an address", 80, {"flags": socket.AI_NUMERICHOST}),
        (None, None, {}),
    ],
)
async def test_getaddrinfo_is_the_socket_modules(loop, host, port, options):
    try:
        expected = socket.getaddrinfo(host, port, **options)
    except socket.gaierror as error:
        expected = error
    (found,) = await asyncio.gather(loop.getaddrinfo(host, port, **options), return_exceptions=True)
    assert repr(found) == repr(expected)


async def test_getnameinfo(loop):
    numeric = socket.NI_NUMERICHOST | socket.NI_NUMERICSERV
    assert await loop.getnameinfo(("127.0.0.1", 80), numeric) == ("127.0.0.1", "80")
