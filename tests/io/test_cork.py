"""In whole-app mode, a step's first two writes to a connection leave in one packet."""

import asyncio
import socket
import struct
import sys

import pytest

import wsloop
from tests.io.support import connect, finish, noise, receive, turns

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="only Linux has MSG_MORE")


@pytest.fixture
def options():
    return {"workers": 4, "parallel": True}


class Line:
    """A connection, and what the kernel knows of it."""

    async def open(self):
        self.transport, self.protocol, self.far = await connect()
        self.sock = self.transport.get_extra_info("socket")
        # BBR, the default on some systems, paces packets and so keeps bytes waiting too.
        self.sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_CONGESTION, b"reno")
        return self

    def tcp_info(self, offset):
        info = self.sock.getsockopt(socket.IPPROTO_TCP, socket.TCP_INFO, offset + 4)
        return struct.unpack_from("I", info, offset)[0]

    def waiting(self):
        return self.tcp_info(144)  # tcpi_notsent_bytes

    def packets(self):
        return self.tcp_info(156)  # tcpi_data_segs_out

    async def pair(self):
        """Return how many bytes waited between the two writes."""
        self.transport.write(b"head")
        waiting = self.waiting()
        self.transport.write(b"body")
        await self.expect(b"headbody")
        return waiting

    async def expect(self, data):
        assert await receive(self.far, len(data)) == data
        # With everything acknowledged, TCP has no reason of its own to keep bytes waiting.
        self.far.setsockopt(socket.IPPROTO_TCP, socket.TCP_QUICKACK, 1)
        while self.tcp_info(24):  # tcpi_unacked
            await asyncio.sleep(0)
        await asyncio.sleep(0)

    def holds_a_head(self):
        """Write a head. Unless it is kept waiting, write the body too."""
        self.transport.write(b"head")
        if self.waiting():
            return True
        self.transport.write(b"body")
        return False


def on_a_worker(test):
    """The task that is given to the loop stays on the calling thread."""

    async def run(loop, ours):
        line = await Line().open()
        await asyncio.create_task(test(line))
        await finish(line.protocol)

    return run


@on_a_worker
async def test_pairs_come_to_share_a_packet(line):
    assert [await line.pair() for _ in range(3)] == [0, 0, 0]
    packets = 2
    while packets != 1:
        before = line.packets()
        await line.pair()
        packets = line.packets() - before


@on_a_worker
async def test_a_lone_write_leaves_when_its_step_ends(line):
    while not line.holds_a_head():
        await line.expect(b"headbody")
    loop = asyncio.get_running_loop()
    waiting = loop.create_future()
    loop.call_soon(lambda: waiting.set_result(line.waiting()))
    assert await waiting == 0
    await line.expect(b"head")
    assert await line.pair() == 0


@on_a_worker
async def test_a_lone_write_leaves_when_its_step_lets_go_of_the_lock(line):
    async def nothing():
        pass

    while not line.holds_a_head():
        await line.expect(b"headbody")
    await nothing()
    assert line.waiting() == 0
    await line.expect(b"head")


@on_a_worker
async def test_a_write_to_another_connection_does_not_overtake(line):
    other = await Line().open()
    while not line.holds_a_head():
        await line.expect(b"headbody")
    other.transport.write(b"later")
    assert line.waiting() == 0
    await line.expect(b"head")
    await other.expect(b"later")
    await finish(other.protocol)


@on_a_worker
async def test_aborting_with_unread_input_loses_no_write(line):
    line.transport.pause_reading()
    line.far.send(b"unread, so closing sends a reset")
    while not line.holds_a_head():
        await line.expect(b"headbody")
    line.transport.abort()
    await line.protocol.saw("lost")
    assert line.far.recv(10) == b"head"


@on_a_worker
async def test_a_body_that_does_not_fit_follows_its_head(line):
    body = noise(1 << 20)
    while not line.holds_a_head():
        await line.expect(b"headbody")
    line.transport.write(body)
    assert line.transport.get_write_buffer_size()
    await line.expect(b"head" + body)


@on_a_worker
async def test_a_cork_that_the_program_sets_stays(line):
    while not line.holds_a_head():
        await line.expect(b"headbody")
    line.sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_CORK, 1)
    await turns()
    assert line.sock.getsockopt(socket.IPPROTO_TCP, socket.TCP_CORK)


@on_a_worker
async def test_a_step_that_blocks_between_writes_is_no_longer_corked(line):
    while not line.holds_a_head():
        await line.expect(b"headbody")
    line.far.settimeout(10)
    assert line.far.recv(10) == b"head"  # The kernel sends it unasked.
    line.far.setblocking(False)
    line.transport.write(b"body")
    await line.expect(b"body")
    assert [await line.pair() for _ in range(50)] == [0] * 50


async def test_a_serial_function_keeps_nothing_waiting(loop, ours):
    @wsloop.serial
    async def pairs():
        return [await line.pair() for _ in range(50)]

    line = await Line().open()
    assert await asyncio.create_task(pairs()) == [0] * 50
    await finish(line.protocol)


@pytest.mark.parametrize("options", [{"workers": 4}])
async def test_other_modes_keep_nothing_waiting(loop, kind):
    async def pairs():
        return [await line.pair() for _ in range(50)]

    line = await Line().open()
    assert await asyncio.create_task(pairs()) == [0] * 50
    if kind != "asyncio":
        assert await wsloop.spawn(pairs()) == [0] * 50
    await finish(line.protocol)
