"""The TCP transport."""

import array
import asyncio
import contextvars
import errno
import gc
import io
import os
import random
import select
import socket
import tracemalloc

import pytest

from tests.io.support import (
    BufferedRecorder,
    Recorder,
    connect,
    finish,
    keep,
    noise,
    receive,
    reset,
    tcp_pair,
    turns,
)

either_protocol = pytest.mark.parametrize("recorder", [Recorder, BufferedRecorder])
BIG = noise(1 << 20)


@either_protocol
async def test_events_of_a_whole_connection(loop, recorder):
    transport, protocol, far = await connect(recorder())
    assert isinstance(transport, asyncio.Transport)
    await loop.sock_sendall(far, BIG)
    far.shutdown(socket.SHUT_WR)
    await protocol.saw("lost")
    assert (protocol.events, protocol.error) == (["made", "data", "eof", "lost"], None)
    assert protocol.data == BIG
    assert transport.get_protocol() is None


async def test_reads_of_changing_size(loop):
    _, protocol, far = await connect(buffer_size=1 << 20)
    sent = b""
    for seed, size in enumerate([20_000, 20_000, 1, 16_384, 16_385, 90_000, 17_000, 300_000, 5]):
        sent += noise(size, seed)
        await loop.sock_sendall(far, sent[-size:])
        assert await protocol.got(len(sent)) == sent
    await finish(protocol)


async def test_extra_info(loop):
    transport, protocol, far = await connect()
    sock = transport.get_extra_info("socket")
    assert sock is transport.get_extra_info("socket")
    assert sock.getsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY)
    assert transport.get_extra_info("sslcontext", 7) == 7
    transport._extra["mine"] = 1
    await finish(protocol)
    assert transport.get_extra_info("mine") == 1
    assert transport.get_extra_info("peername") == far.getsockname()
    assert transport.get_extra_info("sockname") == far.getpeername()


async def test_accepted_connections_have_nodelay_and_their_addresses(loop):
    accepted = asyncio.Queue()
    server = await loop.create_server(lambda: Recorder(made=accepted.put_nowait), "127.0.0.1", 0)
    address = server.sockets[0].getsockname()
    for _ in range(2):
        client = keep(socket.create_connection(address))
        protocol = await accepted.get()
        info = protocol.transport.get_extra_info
        assert (info("sockname"), info("peername")) == (address, client.getsockname())
        assert info("socket").getsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY)
        assert not os.get_inheritable(info("socket").fileno())
        assert info("socket").gettimeout() == 0
        await finish(protocol)
    server.close()
    await server.wait_closed()


async def test_a_write_is_sent_before_it_returns(loop):
    transport, protocol, far = await connect()
    far.settimeout(5)
    transport.write(b"one")
    assert far.recv(10) == b"one"
    transport.writelines([b"tw", bytearray(b"o")])
    assert far.recv(10) == b"two"
    await finish(protocol)


async def test_mixed_writes_keep_their_order(loop):
    transport, protocol, far = await connect()
    choose = random.Random(1)
    received = asyncio.create_task(receive(far))
    start = 0
    while start < len(BIG):
        chunks = []
        for _ in range(choose.choice([1, 1, 3, 1500])):
            size = choose.choice([1, 9, 80] if len(chunks) > 1 else [1, 700, 90_000])
            chunks.append(choose.choice([bytes, bytearray, memoryview])(BIG[start : start + size]))
            start += size
        if len(chunks) == 1:
            transport.write(chunks[0])
        else:
            transport.writelines([chunk for chunk in chunks if chunk])
        await turns(choose.randrange(2))
    transport.close()
    assert await received == BIG
    await protocol.saw("lost")
    assert protocol.error is None


async def test_wide_items_are_counted_in_bytes(loop, ours):
    transport, protocol, far = await connect()
    transport.write(memoryview(array.array("I", BIG)))
    transport.writelines([memoryview(BIG).cast("Q"), memoryview(b"a-b-c")[::2], b""])
    transport.close()
    assert await receive(far) == BIG + BIG + b"abc"
    await protocol.saw("lost")


async def test_a_buffer_may_be_resized_while_its_bytes_wait(loop, ours):
    transport, protocol, far = await connect()
    for write in (transport.write, lambda data: transport.writelines([data])):
        scratch = bytearray(BIG)
        write(scratch)
        scratch.clear()
        scratch += BIG
        with memoryview(scratch) as view, view.toreadonly() as readonly:
            write(readonly)
        scratch[:] = b"x"
        with memoryview(BIG) as view:
            write(view)
    transport.close()
    assert await receive(far) == BIG * 6
    await protocol.saw("lost")


async def test_blocks_of_a_copied_file_stay_whole_while_they_wait(loop, ours):
    transport, protocol, far = await connect()
    transport.set_write_buffer_limits(2 * len(BIG))
    assert await loop.sendfile(transport, io.BytesIO(BIG)) == len(BIG)
    assert await receive(far, len(BIG)) == BIG
    await finish(protocol)


async def test_wrong_data_is_refused_and_loses_nothing(loop):
    transport, protocol, far = await connect()
    with pytest.raises(TypeError, match="'str'"):
        transport.write("text")
    with pytest.raises(TypeError):
        transport.writelines(["text"])
    transport.write(b"fine")
    assert await receive(far, 4) == b"fine"
    await finish(protocol)


async def test_flow_control_follows_the_limits(loop):
    transport, protocol, far = await connect()
    assert transport.get_write_buffer_limits() == (16 << 10, 64 << 10)
    with pytest.raises(ValueError, match="must be >= low"):
        transport.set_write_buffer_limits(1, 2)
    transport.set_write_buffer_limits(high=len(BIG))
    transport.write(BIG)
    waiting = transport.get_write_buffer_size()
    transport.set_write_buffer_limits(high=waiting)
    assert protocol.events == ["made"]
    transport.write(b"!")
    transport.write(b"!")
    assert protocol.events == ["made", "pause"]
    assert transport.get_write_buffer_size() == waiting + 2
    assert await receive(far, len(BIG) + 2) == BIG + b"!!"
    assert protocol.events == ["made", "pause", "resume"]
    await finish(protocol)


async def test_a_peer_that_never_reads_costs_bounded_memory(loop):
    near, far = tcp_pair()
    reader, writer = await asyncio.open_connection(sock=near)
    chunk = bytes(10_000)

    async def echo():
        while data := await reader.read(len(chunk)):
            writer.write(data)
            await writer.drain()

    echoing = asyncio.create_task(echo())
    tracemalloc.start()
    try:
        sent = refusals = 0
        while refusals < 20 or writer.transport.is_reading():  # A late ACK refuses too.
            try:
                sent += far.send(chunk)
                refusals = 0
            except BlockingIOError:
                refusals += 1
            assert sent < 4 << 20
            await turns(2)
        assert tracemalloc.get_traced_memory()[1] < 2 << 20
    finally:
        tracemalloc.stop()
    assert 0 < writer.transport.get_write_buffer_size() <= (64 << 10) + len(chunk)
    far.shutdown(socket.SHUT_WR)
    assert await receive(far, sent) == bytes(sent)
    await echoing
    writer.close()
    await writer.wait_closed()


async def test_write_eof_waits_for_the_buffer_and_leaves_reading_open(loop):
    transport, protocol, far = await connect()
    transport.write(BIG)
    transport.write_eof()
    with pytest.raises(RuntimeError, match="after write_eof"):
        transport.write(b"late")
    assert await receive(far) == BIG
    far.send(b"reply")
    assert await protocol.got(5) == b"reply"
    await finish(protocol)


async def test_a_protocol_may_stay_open_after_eof(loop):
    transport, protocol, far = await connect(Recorder(eof=lambda _: True))
    far.shutdown(socket.SHUT_WR)
    await protocol.saw("eof")
    await turns()
    transport.write(b"still here")
    assert await receive(far, 10) == b"still here"
    assert protocol.events == ["made", "eof"]
    await finish(protocol)


async def test_abort_drops_the_buffer(loop):
    transport, protocol, far = await connect()
    transport.write(BIG)
    transport.abort()
    assert (transport.is_closing(), transport.get_write_buffer_size()) == (True, 0)
    assert BIG.startswith(part := await receive(far)) and len(part) < len(BIG)
    assert (protocol.events, protocol.error) == (["made", "pause", "lost"], None)


@either_protocol
@pytest.mark.parametrize("doing", ["reading", "writing", "closing"])
async def test_a_reset_ends_the_connection_with_its_error(loop, recorder, doing):
    transport, protocol, far = await connect(recorder())
    if doing != "reading":
        transport.pause_reading()
        transport.write(BIG)
    if doing == "closing":
        transport.close()
    reset(far)
    await protocol.saw("lost")
    assert isinstance(protocol.error, ConnectionError)
    assert transport.get_extra_info("socket").fileno() == -1


@pytest.mark.parametrize("how", ["object", "number"])
async def test_a_socket_closed_behind_the_loop(loop, how):
    near, _ = tcp_pair()
    transport, protocol = await loop.create_connection(Recorder, sock=near)
    if how == "object":
        near.close()
    else:
        os.close(near.detach())
    await turns()
    transport.write(b"x")
    await protocol.saw("lost")
    assert protocol.error.errno == errno.EBADF


async def test_a_closed_sockets_number_is_never_written_to(loop):
    near, _ = tcp_pair()
    other, other_far = tcp_pair()
    transport, protocol = await loop.create_connection(Recorder, sock=near)
    number = near.fileno()
    near.close()
    keep(socket.socket(fileno=os.dup2(other.fileno(), number)))
    transport.write(b"secret")
    await protocol.saw("lost")
    assert select.select([other_far], [], [], 0)[0] == []


@either_protocol
@pytest.mark.parametrize("method", ["close", "abort"])
@pytest.mark.parametrize("event", ["made", "data", "eof", "pause", "resume", "lost"])
async def test_a_callback_may_close_its_own_transport(loop, kind, reports, recorder, method, event):
    protocol = recorder(**{event: lambda self: getattr(self.transport, method)()})
    transport, _, far = await connect(protocol)
    transport.write(BIG)
    if event != "made":
        far.send(b"x")
    far.shutdown(socket.SHUT_WR)
    try:
        await receive(far)
    except ConnectionResetError:
        pass
    await protocol.saw("lost")
    await turns()
    assert event in protocol.events
    assert protocol.events.index("lost") == len(protocol.events) - 1
    if kind == "asyncio":  # Older releases trip over losing the connection twice.
        reports[:] = [it for it in reports if "_call_connection_lost" not in it["message"]]


@either_protocol
@pytest.mark.parametrize("event", ["data", "eof"])
async def test_a_callback_that_raises_is_reported_and_ends_the_connection(
    loop, reports, recorder, event
):
    transport, protocol, far = await connect(recorder(**{event: lambda _: 1 / 0}))
    far.send(b"x")
    far.shutdown(socket.SHUT_WR)
    await protocol.saw("lost")
    report = reports.pop()
    reads = "data_received" if recorder is Recorder else "buffer_updated"
    method = reads if event == "data" else "eof_received"
    assert report["message"] == f"Fatal error: protocol.{method}() call failed."
    assert (report["transport"], report["protocol"]) == (transport, protocol)
    assert report["exception"] is protocol.error


@pytest.mark.parametrize("buffer", [bytearray(), b"read only", None, memoryview(bytearray(9))[::2]])
async def test_an_unfit_buffer_is_reported(loop, reports, buffer):
    protocol = BufferedRecorder()
    protocol.get_buffer = lambda _: buffer
    _, _, far = await connect(protocol)
    far.send(b"x")
    await protocol.saw("lost")
    assert reports.pop()["exception"] is protocol.error is not None


async def test_use_after_close(loop, caplog):
    transport, protocol, _ = await connect()
    await finish(protocol)
    for method in ("close", "abort", "pause_reading", "resume_reading", "write_eof"):
        assert getattr(transport, method)() is None
    for _ in range(6):
        transport.write(b"late")
    assert caplog.messages == ["socket.send() raised exception."] * 2
    assert (transport.is_closing(), transport.is_reading()) == (True, False)
    assert "closed" in repr(transport)


def test_use_after_the_loop_has_closed(loop):
    transport, _, _ = loop.run_until_complete(connect())
    loop.close()
    with pytest.raises(RuntimeError, match="Event loop is closed"):
        transport.write(BIG)
    with pytest.raises(RuntimeError, match="Event loop is closed"):
        transport.close()
    with pytest.warns(ResourceWarning, match="unclosed transport"):
        del transport, _
        gc.collect()


async def test_callbacks_see_the_context_of_the_connection(loop):
    label, seen = contextvars.ContextVar("label"), []
    label.set("opened")
    hooks = dict.fromkeys(["made", "data", "eof", "lost"], lambda _: seen.append(label.get()))
    _, protocol, far = await connect(Recorder(**hooks))
    label.set("later")
    far.send(b"x")
    far.close()
    await protocol.saw("lost")
    assert seen == ["opened"] * 4


async def test_a_socket_subclass_keeps_its_methods(loop):
    class Shouting(socket.socket):
        def send(self, data):
            return super().send(data.upper())

    near, far = tcp_pair()
    transport, protocol = await loop.create_connection(
        Recorder, sock=Shouting(fileno=near.detach())
    )
    transport.write(b"quiet")
    assert await receive(far, 5) == b"QUIET"
    await finish(protocol)
