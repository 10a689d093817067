"""The datagram transport."""

import asyncio
import errno
import socket
import sys

import pytest

from tests.io.support import Log, finish, keep, noise, turns


class Mailbox(Log, asyncio.DatagramProtocol):
    def __init__(self, **on):
        super().__init__(**on)
        self.data = []
        self.errors = []

    def datagram_received(self, data, address):
        self.data.append((data, address))
        self.note("data")

    def error_received(self, error):
        self.errors.append(error)
        self.note("error")

    async def got(self, count):
        await self.until(lambda: len(self.data) >= count)
        return self.data


def bound(host="127.0.0.1", port=0):
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        sock = keep(socket.socket(family, socket.SOCK_DGRAM))
        sock.bind((host, port))
    except OSError:
        pytest.skip(f"this system has no {host}")
    sock.settimeout(5)
    return sock


async def endpoint(loop, protocol=None, **options):
    options = options or {"sock": bound()}
    return await loop.create_datagram_endpoint(lambda: protocol or Mailbox(), **options)


async def clogged(loop, protocol=None):
    """A transport with datagrams waiting, the peer, and what the peer is due."""
    near, far = map(keep, socket.socketpair(socket.AF_UNIX, socket.SOCK_DGRAM))
    far.setblocking(False)
    far.bind("")  # Any free name: asyncio takes a nameless peer for none.
    transport, protocol = await endpoint(loop, protocol, sock=near)
    messages = []
    while "pause" not in protocol.events:
        scratch = bytearray(noise(2000, len(messages)))
        messages.append(bytes(scratch))
        transport.sendto(scratch)
        scratch.clear()
    return transport, protocol, far, messages


@pytest.mark.parametrize("hosts", [("127.0.0.1", "127.0.0.2"), ("::1", "::1")])
async def test_each_datagram_has_its_sender_and_a_reply_finds_it(loop, hosts):
    transport, protocol = await endpoint(loop, sock=bound(hosts[0]))
    assert isinstance(transport, asyncio.DatagramTransport) or sys.version_info < (3, 12)
    peers = [bound(hosts[0]), bound(hosts[0])]
    peers.append(bound(hosts[1], peers[1].getsockname()[1] if hosts[0] != hosts[1] else 0))
    for count, index in enumerate([0, 0, 1, 2, 1, 0, 2, 2], 1):
        message = noise([1, 1000, 60_000][index], count)
        peers[index].sendto(message, transport.get_extra_info("sockname"))
        received = await protocol.got(count)
        assert received[-1] == (message, peers[index].getsockname())
        transport.sendto(b"reply", received[-1][1])
        assert peers[index].recv(9) == b"reply"
        transport.sendto(b"first", received[0][1])
        assert peers[0].recv(9) == b"first"
    await finish(protocol)


async def test_empty_datagrams(loop):
    peer = bound()
    transport, protocol = await endpoint(loop, remote_addr=peer.getsockname())
    transport.sendto(b"")
    transport.sendto(b"x")
    assert peer.recv(9) == (b"" if sys.version_info >= (3, 13) else b"x")
    peer.sendto(b"", transport.get_extra_info("sockname"))
    assert await protocol.got(1) == [(b"", peer.getsockname())]
    await finish(protocol)


async def test_what_a_callback_schedules_runs_before_the_next_datagram(loop):
    protocol = Mailbox(data=lambda self: loop.call_soon(self.note, "between"))
    transport, _ = await endpoint(loop, protocol)
    peer = bound()
    for _ in range(3):
        peer.sendto(b"x", transport.get_extra_info("sockname"))
    await protocol.got(3)
    await turns()
    assert protocol.events == ["made", *["data", "between"] * 3]
    await finish(protocol)


async def test_a_connected_endpoint_has_one_address(loop):
    peer = bound()
    transport, protocol = await endpoint(loop, remote_addr=peer.getsockname())
    transport.sendto(memoryview(b"one"), peer.getsockname())
    assert peer.recv(9) == b"one"
    with pytest.raises(ValueError, match="Invalid address"):
        transport.sendto(b"x", bound().getsockname())
    with pytest.raises(TypeError, match="'str'"):
        transport.sendto("text")
    await finish(protocol)


async def test_errors_leave_the_endpoint_open(loop):
    peer = bound()
    transport, protocol = await endpoint(loop, remote_addr=peer.getsockname())
    transport.sendto(bytes(70_000))
    peer.connect(bound().getsockname())  # It keeps its port, but turns our datagrams away.
    transport.sendto(b"anyone?")
    await protocol.until(lambda: len(protocol.errors) == 2)
    assert [error.errno for error in protocol.errors] == [errno.EMSGSIZE, errno.ECONNREFUSED]
    assert not transport.is_closing()
    await finish(protocol)


async def test_an_unfit_address_is_fatal(loop, reports):
    transport, protocol = await endpoint(loop)
    transport.sendto(b"x")
    await protocol.saw("lost")
    assert reports.pop()["message"] == "Fatal write error on datagram transport"
    assert type(protocol.error) is TypeError


async def test_a_callback_that_raises_is_reported_and_the_endpoint_goes_on(loop, reports):
    transport, protocol = await endpoint(loop, Mailbox(data=lambda _: 1 / 0))
    for _ in range(2):
        bound().sendto(b"x", transport.get_extra_info("sockname"))
    await protocol.got(2)
    assert [type(report["exception"]) for report in reports] == [ZeroDivisionError] * 2
    reports.clear()
    await finish(protocol)


async def test_unix_datagrams_have_their_senders(loop, tmp_path):
    transport, protocol = await endpoint(loop, family=socket.AF_UNIX, local_addr=f"{tmp_path}/a")
    peer = keep(socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM))
    peer.sendto(b"nameless", f"{tmp_path}/a")
    await protocol.got(1)
    peer.bind(f"{tmp_path}/b")
    peer.sendto(b"named", f"{tmp_path}/a")
    assert await protocol.got(2) == [(b"nameless", None), (b"named", f"{tmp_path}/b")]
    transport.sendto(b"reply", protocol.data[1][1])
    assert peer.recv(9) == b"reply"
    await finish(protocol)


@pytest.mark.skipif(sys.platform != "linux", reason="needs a datagram socket that fills up")
class TestBacklog:
    async def test_close_sends_it_in_order(self, loop):
        transport, protocol, far, messages = await clogged(loop)
        assert 64 << 10 < transport.get_write_buffer_size() < 68 << 10
        transport.close()
        assert [await loop.sock_recv(far, 9999) for _ in messages] == messages
        await protocol.saw("lost")
        assert (protocol.events, protocol.error) == (["made", "pause", "resume", "lost"], None)

    async def test_resume_writing_may_send_more(self, loop):
        protocol = Mailbox(resume=lambda self: self.transport.sendto(b"more"))
        transport, _, far, messages = await clogged(loop, protocol)
        assert [await loop.sock_recv(far, 9999) for _ in messages] == messages
        assert await loop.sock_recv(far, 9999) == b"more"
        assert transport.get_write_buffer_size() == 0
        await finish(protocol)

    @pytest.mark.parametrize("method", ["close", "abort"])
    async def test_resume_writing_may_close(self, loop, ours, method):
        protocol = Mailbox(resume=lambda self: getattr(self.transport, method)())
        transport, _, far, messages = await clogged(loop, protocol)
        transport.set_write_buffer_limits(0)
        assert [await loop.sock_recv(far, 9999) for _ in messages] == messages
        await turns()
        assert protocol.events == ["made", "pause", "resume", "lost"]

    async def test_each_datagram_fails_if_the_peer_goes(self, loop):
        transport, protocol, far, _ = await clogged(loop)
        transport.close()
        far.close()
        await protocol.saw("lost")
        assert protocol.errors and protocol.error is None


async def test_use_after_close(loop, ours):
    peer = bound()
    transport, protocol = await endpoint(loop)
    await finish(protocol)
    with pytest.raises(RuntimeError, match="has closed"):
        transport.sendto(b"late", peer.getsockname())


async def test_a_socket_closed_behind_the_loop(loop):
    sock, peer = bound(), bound()
    transport, protocol = await endpoint(loop, sock=sock)
    peer.sendto(b"x", sock.getsockname())
    [(_, sender)] = await protocol.got(1)
    sock.close()
    transport.sendto(b"x", sender)
    assert [error.errno for error in protocol.errors] == [errno.EBADF]
    await finish(protocol)
