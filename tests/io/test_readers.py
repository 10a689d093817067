"""Large reads go straight into a StreamReader's buffer, unless anyone could tell."""

import asyncio
import socket

import pytest

from tests.io.support import noise, reset, tcp_pair, turns

SIZES = [30_000, 30_000, 1, 20_000, 90_000, 17_000, 400_000, 2, 16_384, 16_384]


async def open_reader(loop, reader):
    near, far = tcp_pair(1 << 20)
    protocol = asyncio.StreamReaderProtocol(reader)
    transport, _ = await loop.create_connection(lambda: protocol, sock=near)
    return transport, far


async def exchange(loop, reader, transport, far):
    """Return all that was sent, having checked that it arrived."""
    messages = [noise(size, seed) for seed, size in enumerate(SIZES)]
    for message in messages:
        _, answer = await asyncio.gather(
            loop.sock_sendall(far, message), reader.readexactly(len(message))
        )
        assert answer == message
    transport.close()
    assert await reader.read() == b""
    return b"".join(messages)


async def test_reads_of_changing_size(loop):
    reader = asyncio.StreamReader()
    await exchange(loop, reader, *await open_reader(loop, reader))


async def test_reads_append_to_what_is_left_and_stop_at_the_limit(loop):
    reader = asyncio.StreamReader(limit=30_000)
    transport, far = await open_reader(loop, reader)
    message = noise(2_000_000)
    sending = asyncio.create_task(loop.sock_sendall(far, message))
    while transport.is_reading():
        await turns(1)
    assert 60_000 < len(reader._buffer) <= 60_000 + (256 << 10)
    parts = [await reader.readexactly(10_000) for _ in range(200)]
    assert b"".join(parts) == message
    await sending
    far.shutdown(socket.SHUT_WR)
    assert await reader.read() == b""
    transport.close()


async def test_a_reset_after_a_large_read(loop):
    reader = asyncio.StreamReader()
    _, far = await open_reader(loop, reader)
    await loop.sock_sendall(far, bytes(20_000))
    await reader.readexactly(20_000)
    reset(far)
    with pytest.raises(ConnectionResetError):
        await reader.read(1)
    assert reader._buffer == b""


@pytest.mark.parametrize("where", ["subclass", "class", "instance"])
@pytest.mark.parametrize("method", ["feed_data", "data_received"])
async def test_an_override_sees_every_byte(loop, monkeypatch, method, where):
    reader = asyncio.StreamReader()
    transport, far = await open_reader(loop, reader)
    target = reader if method == "feed_data" else transport.get_protocol()
    original, seen = getattr(type(target), method), []

    def spy(self, data):
        seen.append(data)
        original(self, data)

    if where == "subclass":
        target.__class__ = type("Spy", (type(target),), {method: spy})
    elif where == "class":
        monkeypatch.setattr(type(target), method, spy)
    else:
        setattr(target, method, spy.__get__(target))
    assert await exchange(loop, reader, transport, far) == b"".join(seen)
