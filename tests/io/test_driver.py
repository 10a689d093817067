"""add_reader and add_writer, and the choice of poller."""

import asyncio
import errno
import os
import resource
import socket
import threading
import time

import pytest

import wsloop
from tests.io.support import connect, finish, keep, tcp_pair, turns


async def test_a_reader_is_called_on_every_turn_until_the_data_is_taken(loop):
    near, far = tcp_pair()
    calls = []
    loop.add_reader(near, calls.append, "read")
    await turns()
    assert calls == []
    far.send(b"x")
    await turns(4)
    assert calls == ["read"] * 3
    near.recv(1)
    await turns(1)
    calls.clear()
    await turns()
    assert calls == []
    assert (loop.remove_reader(near), loop.remove_reader(near)) == (True, False)


async def test_reader_and_writer_are_independent_and_replaceable(loop):
    near, far = tcp_pair()
    far.send(b"x")
    calls = []
    loop.add_writer(near, calls.append, "replaced")
    loop.add_writer(near.fileno(), calls.append, "write")
    loop.add_reader(near, calls.append, "read")
    await turns(2)
    assert calls == ["read", "write"]
    assert loop.remove_reader(near)  # Its next call is queued already, and must not happen.
    await turns(1)
    assert calls == ["read", "write", "write"]
    assert loop.remove_writer(near)


async def test_a_hang_up_wakes_the_reader(loop):
    source, sink = os.pipe()
    woken = asyncio.Event()
    loop.add_reader(source, woken.set)
    os.close(sink)
    await woken.wait()
    loop.remove_reader(source)
    os.close(source)


async def test_bad_descriptors_are_refused(loop):
    closed = socket.socket()
    number = closed.fileno()
    closed.close()
    for bad in (-1, closed, "text"):
        with pytest.raises(ValueError, match="Invalid file"):
            loop.add_reader(bad, print)
    with pytest.raises(OSError) as caught:
        loop.add_reader(number, print)
    assert caught.value.errno == errno.EBADF
    assert not loop.remove_reader(number)


async def test_a_transports_descriptor_is_refused(loop):
    transport, protocol, _ = await connect()
    with pytest.raises(RuntimeError, match="is used by transport"):
        loop.add_reader(transport.get_extra_info("socket").fileno(), print)
    await finish(protocol)


async def test_a_descriptor_closed_behind_the_loop_neither_fires_nor_spins(loop):
    near, _ = tcp_pair()
    calls = []
    loop.add_reader(near, calls.append, "read")
    await turns()
    near.close()
    cpu = time.thread_time()
    await asyncio.sleep(0.05)
    assert time.thread_time() - cpu < 0.02
    assert calls == []
    assert loop.remove_reader(near)


@pytest.mark.parametrize("add", ["add_reader", "add_writer"])
async def test_a_number_closed_behind_the_loop_can_be_watched_again(loop, ours, add):
    (old, _), (new, far) = tcp_pair(), tcp_pair()
    loop.add_reader(old.fileno(), int)
    os.dup2(new.fileno(), old.fileno())
    far.send(b"x")
    woken = asyncio.Event()
    getattr(loop, add)(old.fileno(), woken.set)
    await woken.wait()


async def test_a_number_may_be_reused_within_a_turn(loop):
    pairs = [tcp_pair() for _ in range(2)]
    quiet, _ = tcp_pair()
    calls = []

    def swap_the_other(mine, other):
        loop.remove_reader(mine)
        loop.remove_reader(other)
        os.dup2(quiet.fileno(), other.fileno())
        loop.add_reader(other, calls.append, "quiet")
        calls.append("swapped")

    for (near, far), (other, _) in zip(pairs, reversed(pairs), strict=True):
        far.send(b"x")
        loop.add_reader(near, swap_the_other, near, other)
    await turns()
    assert calls == ["swapped"]


async def test_more_ready_descriptors_than_one_poll_returns(loop):
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, 2048), hard))
    near, _ = tcp_pair()
    waiting = {keep(near.dup()) for _ in range(1100)}
    for sock in waiting:
        loop.add_writer(sock, waiting.discard, sock)
    await turns()
    assert not waiting


async def test_a_reader_added_by_another_thread_wakes_the_loop(loop, ours):
    near, far = tcp_pair()
    far.send(b"x")
    woken = asyncio.Event()
    thread = threading.Timer(0.01, loop.add_reader, (near, woken.set))
    thread.start()
    await woken.wait()
    thread.join()


def test_an_unknown_poller_is_refused(monkeypatch):
    monkeypatch.setenv("WSLOOP_POLLER", "devpoll")
    with pytest.raises(ValueError, match=r"WSLOOP_POLLER must be one of epoll, io_uring, .*poll"):
        wsloop.new_event_loop()


@pytest.mark.parametrize(
    "typed, meant", [(" POLL ", "poll"), ("Epoll", "epoll"), ("IO uring", "io_uring"), (" ", "")]
)
def test_a_pollers_name_as_people_type_it(monkeypatch, typed, meant):
    chosen = []
    for name in (typed, meant):
        monkeypatch.setenv("WSLOOP_POLLER", name)
        loop = wsloop.new_event_loop()
        chosen.append(type(loop._driver.poller))
        loop.close()
    assert chosen[0] is chosen[1]


def test_a_refused_ring_falls_back_to_epoll(monkeypatch):
    def forbidden(bell):
        raise PermissionError(errno.EPERM, "Operation not permitted")

    monkeypatch.setattr("wsloop._io.choice.Uring", forbidden)
    monkeypatch.setenv("WSLOOP_POLLER", "io_uring")
    loop = wsloop.new_event_loop()
    assert type(loop._driver.poller).__name__ in ("Epoll", "Poll")
    loop.close()


def test_closing_the_loop_leaves_no_descriptor(kind, ours, monkeypatch):
    monkeypatch.setenv("WSLOOP_POLLER", kind)
    before = set(os.listdir("/dev/fd"))
    loop = wsloop.new_event_loop()
    loop.close()
    assert set(os.listdir("/dev/fd")) <= before
