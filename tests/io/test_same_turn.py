"""Connections that are ready in one turn, where one's callback acts on another.

io_uring has read the second one's bytes by then, and must not lose or reorder them.
"""

import asyncio
import os
import select
import warnings

import pytest

from tests.io.support import BufferedRecorder, Recorder, connect, finish, noise, reset, turns


async def two_ready(action, message):
    """Whichever connection reads first does `action` to the other, which is returned second."""
    order = []

    def on_data(protocol):
        if not order:
            order.extend(sorted(ends, key=lambda end: end[1] is not protocol))
            action(order[1][0])

    ends = [await connect(Recorder(data=on_data)) for _ in range(2)]
    for transport, _, far in ends:
        far.send(message)
        select.select([transport.get_extra_info("socket")], [], [], 5)
    await turns(3)
    return order


async def test_many_connections_each_get_their_own_bytes(loop, kind):
    ends = [await connect() for _ in range(70)]
    messages = [noise(1 + 301 * index, index) for index in range(len(ends))]
    for (_, _, far), message in zip(ends, messages, strict=True):
        far.send(message)
    ends[3][2].close()
    reset(ends[5][2])
    for (_, protocol, _), message in zip(ends, messages, strict=True):
        assert await protocol.got(len(message)) == message
    await ends[3][1].saw("lost")
    await ends[5][1].saw("lost")
    assert (ends[3][1].error, type(ends[5][1].error)) == (None, ConnectionResetError)
    if kind == "io_uring":
        assert loop._driver.poller.ring.batches >= 2
    await finish(*(protocol for _, protocol, _ in ends))


async def test_resets_in_one_turn_keep_their_errors(loop):
    ends = [await connect() for _ in range(3)]
    for _, _, far in ends:
        reset(far)
    for _, protocol, _ in ends:
        await protocol.saw("lost")
        assert type(protocol.error) is ConnectionResetError


@pytest.mark.parametrize("more", [b"", b"second"])
async def test_pausing_keeps_the_bytes_until_resuming(loop, more):
    first, (transport, protocol, far) = await two_ready(lambda it: it.pause_reading(), b"first")
    far.send(more)
    transport.resume_reading()
    transport.pause_reading()
    await turns()
    assert protocol.data == b""
    transport.resume_reading()
    assert await protocol.got(5 + len(more)) == b"first" + more
    await finish(first[1], protocol)


async def test_pausing_and_resuming_at_once(loop):
    ends = await two_ready(lambda it: (it.pause_reading(), it.resume_reading()), b"hello")
    assert await ends[1][1].got(5) == b"hello"
    await finish(ends[0][1], ends[1][1])


async def test_a_new_protocol_gets_the_bytes_however_small_its_buffer(loop):
    message, heir = noise(12_000), BufferedRecorder()
    first, (transport, protocol, _) = await two_ready(lambda it: it.set_protocol(heir), message)
    heir.transport = transport
    assert await heir.got(len(message)) == message
    assert protocol.data == b""
    await finish(first[1], heir)


@pytest.mark.parametrize("method", ["close", "abort"])
async def test_nothing_is_delivered_after_closing(loop, method):
    first, (_, protocol, _) = await two_ready(lambda it: getattr(it, method)(), b"late")
    await protocol.saw("lost")
    assert protocol.events == ["made", "lost"]
    await finish(first[1])


async def test_a_task_that_pauses_leaves_the_bytes_in_the_socket(loop):
    ends = [await connect() for _ in range(3)]
    for _, _, far in ends:
        far.send(b"hello")
    await asyncio.sleep(0)  # This turn has polled, and the reads are queued behind this step.
    ends[2][0].pause_reading()
    await ends[0][1].got(5)
    with ends[2][0].get_extra_info("socket").dup() as sock:
        assert await loop.sock_recv(sock, 9) == b"hello"
    await finish(*(protocol for _, protocol, _ in ends))


async def test_a_fork_in_a_callback_costs_the_parent_nothing(loop):
    def fork(_):
        with warnings.catch_warnings(action="ignore"):
            pid = os.fork()
        if not pid:
            os._exit(0)
        assert os.waitpid(pid, 0)[1] == 0

    ends = await two_ready(fork, b"one")
    for _, _, far in ends:
        far.send(b"two")
    for _, protocol, _ in ends:
        assert await protocol.got(6) == b"onetwo"
    await finish(ends[0][1], ends[1][1])


def test_a_turn_cut_short_by_ctrl_c_loses_no_bytes(loop):
    """The next run polls again, so each reader that was left waiting is queued twice."""

    def interrupt():
        raise KeyboardInterrupt

    ends = [loop.run_until_complete(connect()) for _ in range(3)]
    loop.run_until_complete(turns())
    for number, (_, _, far) in enumerate(ends):
        far.send(b"%d" % number)
    loop.call_soon(interrupt)
    with pytest.raises(KeyboardInterrupt):
        loop.run_forever()
    loop.stop()
    loop.run_forever()  # One turn.
    protocols = [protocol for _, protocol, _ in ends]
    loop.run_until_complete(finish(*protocols))
    assert [protocol.data for protocol in protocols] == [b"0", b"1", b"2"]
