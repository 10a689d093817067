"""The TLS transport."""

import array
import asyncio
import contextlib
import ssl
import tracemalloc

import pytest

from tests.io.support import (
    BufferedRecorder,
    Recorder,
    connect,
    finish,
    noise,
    receive,
    reset,
    tcp_pair,
    turns,
)

either_protocol = pytest.mark.parametrize("recorder", [Recorder, BufferedRecorder])
BIG = noise(1 << 20)


@pytest.fixture
def secure(loop, server_tls, client_tls):
    async def secure(client=None, server=None, **options):
        client, server = client or Recorder(), server or Recorder()
        near, far = tcp_pair()
        await asyncio.gather(
            loop.connect_accepted_socket(lambda: server, far, ssl=server_tls),
            loop.create_connection(
                lambda: client, sock=near, ssl=client_tls, server_hostname="localhost", **options
            ),
        )
        return client, server

    return secure


@pytest.fixture
def by_hand(loop, server_tls, client_tls):
    """A client protocol, and a server whose ciphertext the test sends as it likes."""

    async def by_hand(client, **options):
        near, far = tcp_pair()
        incoming, outgoing = ssl.MemoryBIO(), ssl.MemoryBIO()
        peer = server_tls.wrap_bio(incoming, outgoing, server_side=True)
        connecting = asyncio.create_task(
            loop.create_connection(
                lambda: client, sock=near, ssl=client_tls, server_hostname="localhost", **options
            )
        )
        while True:
            try:
                peer.do_handshake()
                break
            except ssl.SSLWantReadError:
                await loop.sock_sendall(far, outgoing.read())
                incoming.write(await loop.sock_recv(far, 1 << 16))
        await loop.sock_sendall(far, outgoing.read())
        await connecting
        return peer, outgoing, far

    return by_hand


@either_protocol
@pytest.mark.parametrize("version", [ssl.TLSVersion.TLSv1_2, ssl.TLSVersion.TLSv1_3])
async def test_events_of_a_whole_connection(loop, secure, client_tls, recorder, version):
    client_tls.maximum_version = version
    client, server = await secure(server=recorder())
    assert isinstance(client.transport, asyncio.Transport)
    assert client.transport.get_extra_info("ssl_object").version() == version.name.replace("_", ".")
    assert client.transport.get_extra_info("peername")[0] == "127.0.0.1"
    client.transport.write(b"a")
    client.transport.write(bytearray(BIG))
    client.transport.writelines([b"b", memoryview(BIG)[:16_384], bytearray(b"c")])
    expected = b"a" + BIG + b"b" + BIG[:16_384] + b"c"
    assert await server.got(len(expected)) == expected
    client.transport.close()
    await client.saw("lost")
    await server.saw("lost")
    assert server.events == ["made", "data", "eof", "lost"]
    assert (client.error, server.error) == (None, None)


async def test_close_sends_what_was_written(loop, secure):
    client, server = await secure()
    client.transport.write(BIG)
    client.transport.close()
    client.transport.write(b"too late")
    await server.saw("lost")
    assert server.data == BIG
    await client.saw("lost")


async def test_wide_items_and_reused_buffers(loop, ours, secure):
    client, server = await secure()
    client.transport.write(memoryview(array.array("Q", BIG[:80_000])))
    scratch = bytearray(BIG)
    client.transport.write(scratch)
    scratch.clear()
    assert await server.got(80_000 + len(BIG)) == BIG[:80_000] + BIG
    await finish(client, server)


class Shifting(bytearray):
    """Fills or empties each time that it has been measured, as another thread could make it."""

    def __len__(self):
        size = super().__len__()
        with contextlib.suppress(BufferError):
            self[:] = b"" if size else bytes(100_000)
        return size


@pytest.mark.parametrize("size", [0, 100_000])
async def test_a_buffer_that_changes_size_leaves_nothing_counted(loop, ours, secure, size):
    client, server = await secure()
    client.transport.write(Shifting(size))
    client.transport.write(b"the end")
    assert client.transport.get_write_buffer_size() == 0
    client.transport.close()
    await server.saw("lost")
    assert server.data.lstrip(b"\0") == b"the end"
    await client.saw("lost")


@either_protocol
@pytest.mark.parametrize("piece", [1, 7, 5000, 1 << 20])
async def test_records_may_be_cut_anywhere(loop, by_hand, recorder, piece):
    client = recorder()
    peer, outgoing, far = await by_hand(client)
    messages = [noise(size) for size in ([3, 40] if piece < 100 else [1, 16_384, 5000, 9000])]
    for message in messages:
        peer.write(message)
    with pytest.raises(ssl.SSLWantReadError):
        peer.unwrap()
    while outgoing.pending:
        await loop.sock_sendall(far, outgoing.read(piece))
        await turns(1)
    await client.saw("lost")
    assert client.data == b"".join(messages)
    assert (client.events, client.error) == (["made", "data", "eof", "lost"], None)


async def test_a_bytearray_serves_as_a_buffer_for_several_records(loop, ours, by_hand):
    client = BufferedRecorder()
    client.buffer = bytearray(100)
    client.get_buffer = lambda _: client.buffer
    peer, outgoing, far = await by_hand(client)
    peer.write(b"one")
    peer.write(b"two")
    far.send(outgoing.read())
    assert await client.got(6) == b"onetwo"
    await finish(client)


@either_protocol
async def test_a_damaged_record_ends_the_connection(loop, by_hand, recorder):
    client = recorder()
    peer, outgoing, far = await by_hand(client)
    peer.write(b"hello")
    record = bytearray(outgoing.read())
    record[-1] ^= 1
    far.send(record)
    await client.saw("lost")
    assert isinstance(client.error, ssl.SSLError)
    assert client.data == b""


@pytest.mark.parametrize("end", [reset, lambda sock: sock.shutdown(1)])
async def test_a_peer_that_leaves_without_notice(loop, by_hand, end):
    client = Recorder()
    _, _, far = await by_hand(client)
    await turns()
    end(far)
    await client.saw("lost")
    assert type(client.error) is (ConnectionResetError if end is reset else type(None))


@either_protocol
async def test_flow_control_holds_both_ways(loop, secure, recorder):
    client, server = await secure(server=recorder())
    server.transport.pause_reading()
    sent = 0
    while "pause" not in client.events:
        await turns(2)  # Not after the write: the kernel may make room at any time.
        client.transport.write(BIG[:50_000])
        sent += 1
        assert sent < 100
    low, high = client.transport.get_write_buffer_limits()
    assert high <= client.transport.get_write_buffer_size() < high + 60_000
    assert server.data == b""
    assert server.transport.get_read_buffer_size() <= 512 << 10
    server.transport.resume_reading()
    assert await server.got(sent * 50_000) == BIG[:50_000] * sent
    assert client.events == ["made", "pause", "resume"]
    assert client.transport.get_write_buffer_size() <= low
    await finish(client, server)


async def test_the_handshake_times_out(loop, client_tls):
    near, _ = tcp_pair()
    with pytest.raises(ConnectionAbortedError, match=r"longer than 0\.01 seconds"):
        await loop.create_connection(
            Recorder, sock=near, ssl=client_tls, server_hostname="a", ssl_handshake_timeout=0.01
        )


async def test_the_shutdown_times_out(loop, by_hand):
    client = Recorder()
    await by_hand(client, ssl_shutdown_timeout=0.01)
    client.transport.close()
    await client.saw("lost")
    assert type(client.error) is TimeoutError


async def test_a_wrong_certificate_is_refused(loop, server_tls, client_tls):
    near, far = tcp_pair()
    outcomes = await asyncio.gather(
        loop.create_connection(Recorder, sock=near, ssl=client_tls, server_hostname="other"),
        loop.connect_accepted_socket(Recorder, far, ssl=server_tls),
        return_exceptions=True,
    )
    assert type(outcomes[0]) is ssl.SSLCertVerificationError
    assert isinstance(outcomes[1], OSError)


@pytest.mark.parametrize("layers", [1, 2])
async def test_start_tls(loop, kind, server_tls, client_tls, layers):
    _, client, far = await connect()
    _, server = await loop.connect_accepted_socket(Recorder, far)
    client.transport.write(b"plain")
    await server.got(5)
    for _ in range(layers):
        client.transport, server.transport = await asyncio.gather(
            loop.start_tls(client.transport, client, client_tls, server_hostname="localhost"),
            loop.start_tls(server.transport, server, server_tls, server_side=True),
        )
    assert type(client.transport).__module__.startswith("wsloop") == (kind != "asyncio")
    client.transport.write(BIG)
    assert await server.got(5 + len(BIG)) == b"plain" + BIG
    await finish(client, server)
    assert server.events.count("made") == 1


async def test_a_cancelled_start_tls_closes_the_connection(loop, client_tls):
    transport, client, far = await connect()
    upgrade = asyncio.create_task(
        loop.start_tls(transport, client, client_tls, server_hostname="a")
    )
    await receive(far, 1)
    upgrade.cancel()
    await receive(far)
    assert upgrade.cancelled() and transport.is_closing()


@either_protocol
@pytest.mark.parametrize("method", ["close", "abort"])
@pytest.mark.parametrize("event", ["made", "data", "eof"])
async def test_a_callback_may_close_its_own_transport(loop, secure, recorder, method, event):
    server = recorder(**{event: lambda self: getattr(self.transport, method)()})
    client, _ = await secure(server=server)
    client.transport.write(b"x")
    client.transport.close()
    await server.saw("lost")
    await client.saw("lost")
    assert event in server.events
    assert server.events.index("lost") == len(server.events) - 1


@either_protocol
async def test_a_callback_that_raises_is_reported(loop, secure, reports, recorder):
    client, server = await secure(server=recorder(data=lambda _: 1 / 0))
    client.transport.write(b"x")
    await server.saw("lost")
    report = reports.pop()
    assert (report["message"], report["exception"]) == ("Fatal error on SSL protocol", server.error)
    await finish(client)


async def test_use_after_close(loop, secure):
    client, server = await secure()
    with pytest.raises(TypeError, match="got str"):
        client.transport.write("text")
    await finish(client, server)
    client.transport.write(b"late")
    client.transport.writelines([b"late"])
    client.transport.close()
    client.transport.abort()
    with pytest.raises(AttributeError):  # asyncio lets go of its session at a second close.
        client.transport.write(b"late")


async def test_an_ssl_object_subclass_keeps_its_methods(loop, secure, client_tls):
    class Shouting(ssl.SSLObject):
        def read(self, *args):
            return super().read(2).upper()

    client_tls.sslobject_class = Shouting
    client, server = await secure()
    server.transport.write(b"quiet")
    assert await client.got(5) == b"QUIET"
    await finish(client, server)


async def test_an_idle_connection_holds_no_read_buffer(loop, ours, secure):
    tracemalloc.start()
    try:
        client, server = await secure()
        client.transport.write(b"x")
        await server.got(1)
        assert tracemalloc.get_traced_memory()[0] < 200_000
    finally:
        tracemalloc.stop()
    await finish(client, server)
