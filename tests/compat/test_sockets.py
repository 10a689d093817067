"""The sock_* calls, sendfile, and the moments at which a transport's bytes are safe."""

import asyncio
import errno
import io
import socket
import threading

import pytest

from tests.compat.support import address_of, echo, exchange, since, until
from tests.io.support import connect, finish, keep, noise, receive, tcp_pair, turns


def bound(kind=socket.SOCK_STREAM):
    sock = keep(socket.socket(type=kind))
    sock.bind(("127.0.0.1", 0))
    sock.setblocking(False)
    return sock


@pytest.fixture
def file(tmp_path):
    (tmp_path / "file").write_bytes(noise(600_000))
    with (tmp_path / "file").open("rb") as file:
        yield file


async def test_stream_calls(loop):
    listener, client = bound(), bound()
    listener.listen()
    (peer, name), _ = await asyncio.gather(
        loop.sock_accept(listener), loop.sock_connect(client, listener.getsockname())
    )
    assert (name, keep(peer).getblocking()) == (client.getsockname(), False)
    payload = noise(8 << 20)
    _, received = await asyncio.gather(
        loop.sock_sendall(client, payload), receive(peer, len(payload))
    )
    assert received == payload
    buffer = bytearray(b"......")
    loop.call_soon(peer.send, b"back")
    assert await loop.sock_recv_into(client, memoryview(buffer)[1:]) == 4
    assert buffer == b".back."
    with pytest.raises(ConnectionRefusedError):
        await loop.sock_connect(bound(), bound().getsockname())


async def test_datagram_calls(loop):
    one, two = bound(socket.SOCK_DGRAM), bound(socket.SOCK_DGRAM)
    results = await asyncio.gather(
        loop.sock_recvfrom(two, 100), loop.sock_sendto(one, b"first", two.getsockname())
    )
    assert results == [(b"first", one.getsockname()), 5]
    buffer = bytearray(6)
    loop.call_soon(one.sendto, b"second", two.getsockname())
    assert await loop.sock_recvfrom_into(two, buffer, 3) == (3, one.getsockname())
    assert buffer == b"sec\0\0\0"


async def test_a_cancelled_receive_takes_no_bytes_and_leaves_no_reader(loop):
    near, far = tcp_pair()
    waiting = asyncio.create_task(loop.sock_recv(near, 100))
    await turns()
    far.send(b"kept")
    waiting.cancel()
    await asyncio.wait([waiting])
    assert not loop.remove_reader(near)
    assert await loop.sock_recv(near, 100) == b"kept"


@pytest.mark.parametrize("native", [True, False], ids=["native", "copied"])
async def test_sock_sendfile(loop, file, native):
    near, far = tcp_pair()
    source = file if native else io.BytesIO(file.read())
    sending = loop.sock_sendfile(near, source, 100, 500_000, fallback=not native)
    sent, received = await asyncio.gather(sending, receive(far, 500_000))
    assert (sent, source.tell()) == (500_000, 500_100)
    assert received == noise(600_000)[100:500_100]


@pytest.mark.parametrize("how", ["native", "copied", "tls"])
async def test_sendfile_goes_between_the_writes_around_it(
    loop, kind, file, server_tls, client_tls, how
):
    near, far = tcp_pair()
    reader = asyncio.StreamReader()
    tls = how == "tls"
    options = {"ssl": client_tls, "server_hostname": "localhost"} if tls else {}
    (transport, _), (peer, _) = await asyncio.gather(
        loop.create_connection(asyncio.Protocol, sock=near, **options),
        loop.connect_accepted_socket(
            lambda: asyncio.StreamReaderProtocol(reader), far, ssl=server_tls if tls else None
        ),
    )
    everything = asyncio.create_task(reader.read())
    source = io.BytesIO(file.read()) if how == "copied" else file
    if (kind, how) == ("asyncio", "copied"):
        # From 3.12, it reads the next block over one that still waits in the transport.
        transport.set_write_buffer_limits(0)
    transport.write(noise(400_000, seed=1))
    assert await loop.sendfile(transport, source, 7, fallback=how != "native") == 599_993
    assert (source.tell(), transport.is_reading()) == (600_000, True)
    transport.write(b"end")
    transport.close()
    assert await everything == noise(400_000, seed=1) + noise(600_000)[7:] + b"end"
    peer.close()
    await until(lambda: near.fileno() == far.fileno() == -1)


async def test_a_buffer_that_was_sent_at_once_is_the_callers_again(loop):
    transport, protocol, far = await connect()
    buffer = bytearray()
    for word in b"a", b"longer word", b"z":
        buffer[:] = word
        transport.write(buffer)
    buffer.clear()
    assert await receive(far, 13) == b"alonger wordz"
    await finish(protocol)


async def test_with_a_limit_of_zero_drain_waits_for_the_last_byte(loop):
    near, far = tcp_pair()
    _, writer = await asyncio.open_connection(sock=near)
    writer.transport.set_write_buffer_limits(1 << 30)
    writer.write(noise(1 << 20))
    await writer.drain()
    assert writer.transport.get_write_buffer_size() > 0
    writer.transport.set_write_buffer_limits(0)
    reading = asyncio.create_task(receive(far, 1 << 20))
    await writer.drain()
    assert writer.transport.get_write_buffer_size() == 0
    assert await reading == noise(1 << 20)
    writer.close()
    await writer.wait_closed()


async def test_an_oversized_datagram_is_an_error_for_itself_alone(loop):
    peer, errors = bound(socket.SOCK_DGRAM), []
    protocol = asyncio.DatagramProtocol
    sender = type("Sender", (protocol,), {"error_received": staticmethod(errors.append)})
    transport, _ = await loop.create_datagram_endpoint(sender, remote_addr=peer.getsockname())
    transport.sendto(bytes(1 << 16))
    transport.sendto(b"small")
    assert await loop.sock_recv(peer, 100) == b"small"
    assert [error.errno for error in errors] == [errno.EMSGSIZE]
    transport.close()


@pytest.mark.parametrize(
    "hello", ["comes later", pytest.param("is buffered", marks=since(3, 14, 7))]
)
async def test_streams_upgrade_to_tls(loop, server_tls, client_tls, hello):
    async def serve(reader, writer):
        writer.write(await reader.readline())
        if hello == "is buffered":
            await until(lambda: reader._buffer)
        await writer.start_tls(server_tls)
        await echo(reader, writer)

    async with await asyncio.start_server(serve, "127.0.0.1", 0) as server:
        reader, writer = await asyncio.open_connection(*address_of(server))
        writer.write(b"STARTTLS\n")
        assert await reader.readline() == b"STARTTLS\n"
        await writer.start_tls(client_tls, server_hostname="localhost")
        assert writer.get_extra_info("peercert")["subjectAltName"] == (("DNS", "localhost"),)
        assert await exchange(reader, writer) == b"ping"


async def test_closing_tls_cuts_off_a_peer_that_never_stops(loop, server_tls, client_tls):
    near, far = tcp_pair()
    give_up = threading.Event()

    def send_for_ever():
        far.settimeout(30)
        with server_tls.wrap_socket(far, server_side=True) as peer, pytest.raises(OSError):
            while not give_up.wait(0.001):
                peer.sendall(bytes(1000))

    sender = loop.run_in_executor(None, send_for_ever)
    try:
        reader, writer = await asyncio.open_connection(
            sock=near, ssl=client_tls, server_hostname="localhost"
        )
        assert await reader.readexactly(10) == bytes(10)
        writer.close()
        await asyncio.wait_for(sender, 20)
    finally:
        give_up.set()
