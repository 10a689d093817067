"""Transports used by parallel tasks, and by threads that have no business to."""

import asyncio
import hashlib
import socket
import struct
import threading

import pytest

import wsloop
from tests.io.support import Recorder, connect, finish, keep, noise, tcp_pair


@pytest.fixture
def options():
    return {"workers": 4}


@pytest.fixture(params=["tcp", "tls"])
def ends(request, loop, server_tls, client_tls):
    """Two protocols, connected to each other."""

    async def join():
        near, far = tcp_pair(8192)
        secure = request.param == "tls"
        client = {"ssl": client_tls, "server_hostname": "localhost"} if secure else {}
        return await asyncio.gather(
            loop.create_connection(Recorder, sock=near, **client),
            loop.connect_accepted_socket(Recorder, far, ssl=server_tls if secure else None),
        )

    return [protocol for _, protocol in loop.run_until_complete(join())]


def body(writer, number):
    return noise(300, writer * 1000 + number)


def check_frames(data, writers, rounds):
    next_number = [0] * writers
    for writer, number, payload in struct.iter_unpack("HH300s", data):
        assert (number, payload) == (next_number[writer], body(writer, number))
        next_number[writer] += 1
    assert next_number == [rounds] * writers


async def test_parallel_tasks_never_tear_two_writes_in_a_row(loop, ours, ends):
    client, server = ends
    threads = set()

    async def write_frames(writer):
        for number in range(100):
            payload = body(writer, number)
            hashlib.sha256(bytes(4096))  # Lets go of the GIL.
            threads.add(threading.get_ident())
            client.transport.write(struct.pack("HH", writer, number))
            client.transport.writelines([payload[:9], bytearray(payload[9:])])
            await asyncio.sleep(0)

    await asyncio.gather(*(wsloop.spawn(write_frames(writer)) for writer in range(6)))
    check_frames(await server.got(6 * 100 * 304), 6, 100)
    assert threading.get_ident() not in threads
    await finish(client, server)


async def test_a_worker_that_fills_the_socket_wakes_the_sleeping_loop(loop, ours, ends):
    client, server = ends
    message = noise(300_000)

    async def write_and_close():
        threading.Event().wait(0.01)
        client.transport.write(message)
        client.transport.close()

    task = wsloop.spawn(write_and_close())
    await server.saw("lost")
    assert server.data == message
    await task
    await client.saw("lost")


async def test_writes_from_foreign_threads_arrive_whole_and_in_order(loop, ours, ends):
    client, server = ends

    def write_frames(writer):
        for number in range(100):
            frame = bytearray(struct.pack("HH", writer, number) + body(writer, number))
            client.transport.write(frame)
            frame.clear()

    await asyncio.gather(*(asyncio.to_thread(write_frames, writer) for writer in range(3)))
    await asyncio.to_thread(client.transport.close)
    await server.saw("lost")
    check_frames(server.data, 3, 100)
    await client.saw("lost")


async def test_a_foreign_thread_may_look_while_the_connection_ends(loop, ours, ends):
    client, server = ends
    transport, started = client.transport, asyncio.Event()

    def look():
        loop.call_soon_threadsafe(started.set)
        while transport.get_protocol() is not None:
            repr(transport), transport.is_closing(), transport.get_write_buffer_size()
            assert transport.get_extra_info("nothing") is None

    looking = asyncio.create_task(asyncio.to_thread(look))
    await started.wait()
    await finish(client, server)
    await looking


@pytest.mark.parametrize("ends", ["tls"], indirect=True)
@pytest.mark.parametrize("question", [("is_closing",), ("get_extra_info", "nothing")])
async def test_a_tls_connection_may_end_in_the_middle_of_a_question(ours, ends, question):
    transport = ends[0].transport
    session = transport._ssl_protocol
    kind, readings = type(session), iter([session._transport])
    ending = {"_transport": property(lambda _: next(readings, None))}
    session.__class__ = type("Ending", (kind,), ending)
    try:
        answer = getattr(transport, question[0])(*question[1:])
    finally:
        session.__class__ = kind
    assert not answer
    await finish(*ends)


async def test_debug_mode_refuses_a_foreign_thread(loop):
    transport, protocol, _ = await connect()
    loop.set_debug(True)
    with pytest.raises(RuntimeError, match="Non-thread-safe operation"):
        await asyncio.to_thread(transport.close)
    loop.set_debug(False)
    if transport.is_closing():  # asyncio has half closed it, and never will finish.
        transport._call_connection_lost(None)
    await finish(protocol)


async def test_datagrams_from_workers_and_foreign_threads(loop, ours):
    peer = keep(socket.socket(type=socket.SOCK_DGRAM))
    peer.bind(("127.0.0.1", 0))
    peer.setblocking(False)
    transport, _ = await loop.create_datagram_endpoint(
        asyncio.DatagramProtocol, remote_addr=peer.getsockname()
    )

    async def send(number):
        transport.sendto(b"%d" % number)

    await asyncio.gather(
        *(wsloop.spawn(send(number)) for number in range(20)),
        *(asyncio.to_thread(transport.sendto, b"%d" % number) for number in range(20, 30)),
    )
    assert sorted([int(await loop.sock_recv(peer, 9)) for _ in range(30)]) == list(range(30))
    transport.close()
