"""Each connection is an asyncio program of its own: plain streams and protocols."""

import asyncio
import contextlib
import contextvars
import hashlib
import socket
import threading
import time

import pytest

from tests.io.support import noise
from tests.service.support import (
    HOST,
    PATIENCE,
    WORKERS,
    Chat,
    Meeting,
    Overlaps,
    Trap,
    answering,
    ask,
    asking,
    connected,
    dawdle,
    happened,
    listener,
    needs_free_frameworks,
    protocol_server,
    stream_server,
)


def test_tasks_and_callbacks_of_one_connection_keep_asyncios_order(serve):
    async def trace(_):
        loop, seen = asyncio.get_running_loop(), []

        def note(name):
            dawdle()
            seen.append(name)

        async def child(name):
            note(f"{name} starts")
            await asyncio.sleep(0)
            note(f"{name} goes on")
            await gate
            note(f"{name} ends")

        gate = loop.create_future()
        gate.add_done_callback(lambda _: note("gate"))
        first = asyncio.create_task(child("a"))
        loop.call_soon(note, "soon")
        second = asyncio.create_task(child("b"))
        note("parent")
        for _ in range(2):
            await asyncio.sleep(0)
        when = loop.time() + 0.001
        loop.call_at(when + 1e-4, gate.set_result, None)
        loop.call_at(when, note, "timer")
        await asyncio.gather(first, second)
        return seen

    expected = asyncio.run(trace(None))
    assert serve(answering(trace), asking(8, 4)) == [expected] * 32


def test_nothing_of_one_connection_overlaps(serve):
    async def busy(_):
        loop, overlaps = asyncio.get_running_loop(), Overlaps()
        lock, queue = asyncio.Lock(), asyncio.Queue()

        async def child(depth):
            for _ in range(2):
                overlaps.visit()
                loop.call_soon(overlaps.visit)
                loop.call_later(0.0005, overlaps.visit)
                async with lock:
                    await asyncio.to_thread(queue.empty)
                overlaps.visit()
            if depth:
                await asyncio.wait_for(asyncio.gather(child(0), child(0)), PATIENCE)

        async with asyncio.TaskGroup() as group:
            for _ in range(3):
                group.create_task(child(1)).add_done_callback(lambda _: overlaps.visit())
        return overlaps.count

    # Fewer connections than workers, so that there are idle ones to steal.
    assert serve(answering(busy), asking(2, 3)) == [0] * 6


def test_protocols_callbacks_do_not_overlap_its_tasks(serve, tls):
    probes = []

    class Counting(asyncio.Protocol):
        def connection_made(self, transport):
            self.transport, self.overlaps = transport, Overlaps()
            probes.append(self.overlaps)
            self.task = asyncio.create_task(self.churn())

        async def churn(self):
            while not self.transport.is_closing():
                self.overlaps.visit()
                await asyncio.sleep(0)

        def data_received(self, data):
            self.overlaps.visit()
            self.transport.write(data)

    async def client(port):
        async with connected(port, 2, tls[1]) as pairs:
            return [await ask(pairs[number % 2], number) for number in range(40)]

    assert serve(protocol_server(Counting, ssl=tls[0]), client) == list(range(40))
    assert [probe.count for probe in probes] == [0, 0]


def test_each_connection_has_its_own_context_and_sees_one_loop(serve):
    variable, loops = contextvars.ContextVar("variable"), set()

    async def read():
        dawdle()
        return variable.get()

    async def remember(number):
        variable.set(number)
        task = asyncio.current_task()
        values = await asyncio.gather(read(), asyncio.to_thread(variable.get))
        loops.add(asyncio.get_running_loop())
        return [*values, asyncio.current_task() is task, task in asyncio.all_tasks()]

    assert serve(answering(remember), asking(8, 5)) == [[n, n, True, True] for n in range(40)]
    assert len(loops) == 1


def test_streams_run_side_by_side(service):
    meet = Meeting()

    async def handler(_):
        return meet()

    assert len(set(service(answering(handler), asking(WORKERS)))) == WORKERS


def test_protocols_run_side_by_side(service):
    meet = Meeting()

    class Meets(asyncio.Protocol):
        def connection_made(self, transport):
            self.transport = transport

        def data_received(self, data):
            self.transport.write(b"%d\n" % meet())

    assert len(set(service(protocol_server(Meets), asking(WORKERS)))) == WORKERS


def test_burst_of_connections_spreads_over_the_workers(service):
    threads, count = [], 8 * WORKERS

    async def handler(reader, writer):
        threads.append(threading.get_ident())
        time.sleep(0.01)
        writer.close()

    @contextlib.asynccontextmanager
    async def server():
        sock = listener()
        waiting = [socket.create_connection(sock.getsockname(), PATIENCE) for _ in range(count)]
        with contextlib.closing(await asyncio.start_server(handler, sock=sock)):
            yield waiting

    async def client(waiting):
        for sock in waiting:
            with sock:
                assert sock.recv(1) == b""

    service(server(), client)
    assert len(threads) == count
    assert len(set(threads)) >= WORKERS


@pytest.mark.parametrize("stuck", [1, WORKERS - 1, WORKERS])
def test_stuck_handlers_delay_no_other_connection_or_timer(service, stuck):
    trap, ticks = Trap(), {}

    async def tick(number):
        while True:
            await asyncio.sleep(0.005)
            ticks[number].set()

    async def handler(request):
        verb, number = request
        if verb == "start":
            ticks[number] = asyncio.Event()
            asyncio.create_task(tick(number))
        elif verb == "stick":
            trap.enter()
        else:  # The timer was set before its worker got stuck.
            ticks[number].clear()
            await ticks[number].wait()
        return verb

    async def client(port):
        async with connected(port, 4 * WORKERS) as pairs:
            await asyncio.gather(*(ask(pair, ["start", n]) for n, pair in enumerate(pairs)))
            victims = []
            for pair in pairs[:stuck]:
                victims.append(asyncio.create_task(ask(pair, ["stick", 0])))
                await trap.caught_one()
            for number in range(stuck, len(pairs)):
                assert await ask(pairs[number], ["tick", number]) == "tick"
            async with connected(port, 1) as [newcomer]:
                assert await ask(newcomer, ["start", -1]) == "start"
            assert not any(victim.done() for victim in victims)
            trap.open()
            return await asyncio.gather(*victims)

    assert service(answering(handler), client) == ["stick"] * stuck


def test_write_to_a_stuck_connection_waits_for_nothing(service, tls):
    trap, stuck = Trap(), []

    async def handler(reader, writer):
        if await reader.readline() == b"stick\n":
            stuck.append(writer)
            trap.enter()
        else:
            stuck[0].write(b"news\n")
            await stuck[0].drain()
            writer.write(b"sent\n")

    async def client(port):
        async with connected(port, 2, tls[1]) as [(victim, to_victim), (sender, to_sender)]:
            to_victim.write(b"stick\n")
            await trap.caught_one()
            to_sender.write(b"send\n")
            lines = [await sender.readline(), await victim.readline()]
            trap.open()
            return lines

    assert service(stream_server(handler, ssl=tls[0]), client) == [b"sent\n", b"news\n"]


@needs_free_frameworks
def test_writes_behind_a_stuck_step_count_as_buffered(service, tls):
    trap, stuck, paused, block = Trap(), [], threading.Event(), bytes(1000)

    async def handler(reader, writer):
        if await reader.readline() == b"stick\n":
            stuck.append(writer)
            writer.transport.set_write_buffer_limits(2500)
            await asyncio.sleep(0)
            writer.write(b"first ")
            trap.enter()
            writer.write(b"second\n")
            await reader.read()
            return
        sizes = []
        for _ in range(3):
            stuck[0].write(block)
            sizes.append(stuck[0].transport.get_write_buffer_size())
        was_paused = stuck[0]._protocol._paused
        paused.set()
        await stuck[0].drain()
        writer.write(f"{sizes} {was_paused}\n".encode())

    async def client(port):
        async with connected(port, 2, tls[1]) as [(victim, to_victim), (sender, to_sender)]:
            to_victim.write(b"stick\n")
            await trap.caught_one()
            to_sender.write(b"send\n")
            await happened(paused)
            trap.open()
            return await victim.readline(), await victim.readexactly(3000), await sender.readline()

    seen = service(stream_server(handler, ssl=tls[0]), client)
    assert seen == (b"first second\n", block * 3, b"[1000, 2000, 3000] True\n")


def chat_over_lines(tls):
    def member(reader, writer):
        async def send(text):
            writer.write(text.encode() + b"\n")

        async def receive():
            return (await reader.readline()).decode().removesuffix("\n")

        return send, receive

    async def client(port):
        async with connected(port, Chat.MEMBERS, tls) as pairs:
            await Chat.play([member(*pair) for pair in pairs])

    return client


def test_chat_of_streams_keeps_one_steps_writes_together(serve, tls):
    room = []

    async def handler(reader, writer):
        room.append(writer)
        writer.write(b"joined\n")
        async for line in reader:
            for other in room:
                other.write(line[:3])
                time.sleep(0)
                other.write(line[3:])
                await other.drain()

    serve(stream_server(handler, ssl=tls[0], limit=1 << 20), chat_over_lines(tls[1]))


def test_chat_of_protocols_keeps_one_steps_writes_together(serve, tls):
    room = []

    class Member(asyncio.Protocol):
        def connection_made(self, transport):
            self.rest = b""
            room.append(transport)
            transport.write(b"joined\n")

        def data_received(self, data):
            *lines, self.rest = (self.rest + data).split(b"\n")
            for line in lines:
                # Each sender goes round in its own order, with every message half written.
                start = int(line.split()[0])
                for part in line, b"\n":
                    for other in room[start:] + room[:start]:
                        other.write(part)

    serve(protocol_server(Member, ssl=tls[0]), chat_over_lines(tls[1]))


def test_many_connections_wait_for_one_slow_reader(serve):
    block, senders, blocks = 1 << 16, 5, 40
    target, full = [], threading.Event()

    async def handler(reader, writer):
        if (letter := await reader.readexactly(1)) == b"!":
            writer.get_extra_info("socket").setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, block)
            target.append(writer)
            writer.write(b"!")
            await reader.read()
            return
        for _ in range(blocks):
            target[0].write(letter * block)
            if target[0].transport.get_write_buffer_size() > block:
                full.set()
            await target[0].drain()

    async def client(port):
        async with connected(port, 1 + senders) as [(slow, to_slow), *others]:
            to_slow.write(b"!")
            await slow.readexactly(1)
            for index, (_, writer) in enumerate(others):
                writer.write(b"%d" % index)
            await happened(full)
            return sorted(
                [set(await slow.readexactly(block)).pop() for _ in range(senders * blocks)]
            )

    assert serve(stream_server(handler), client) == sorted(b"01234" * blocks)


def test_relay_reads_one_connection_from_anothers_task(serve):
    data, first = noise(2 << 20), []

    async def pump(reader, writer):
        while chunk := await reader.read(10_000):
            writer.write(chunk)
            await writer.drain()
        writer.write_eof()

    async def handler(reader, writer):
        if not first:
            first.extend([reader, writer, done := asyncio.Event()])
            writer.write(b"!")
            await done.wait()
        else:
            await asyncio.gather(pump(first[0], writer), pump(reader, first[1]))
            first[2].set()

    async def client(port):
        async with connected(port, 1) as [left]:
            await left[0].readexactly(1)
            async with connected(port, 1) as [right]:
                for _, writer in left, right:
                    writer.write(data)
                    writer.write_eof()
                return [
                    got == data for got in await asyncio.gather(left[0].read(), right[0].read())
                ]

    assert serve(stream_server(handler), client) == [True, True]


def test_handler_opens_a_connection_to_its_own_server(serve):
    async def handler(request):
        port, depth = request
        if not depth:
            return 0
        reader, writer = await asyncio.open_connection(HOST, port)
        with contextlib.closing(writer):
            return 1 + await ask((reader, writer), [port, depth - 1])

    async def client(port):
        async with connected(port, 8) as pairs:
            return await asyncio.gather(*(ask(pair, [port, 4]) for pair in pairs))

    assert serve(answering(handler), client) == [4] * 8


def test_connections_upgrade_to_tls(serve, server_tls, client_tls):
    data = noise(300_000)

    async def handler(reader, writer):
        writer.write(await reader.readline())
        await writer.start_tls(server_tls)
        writer.write(hashlib.sha256(await reader.readexactly(len(data))).digest())
        await reader.read()

    async def one(reader, writer):
        await ask((reader, writer), "upgrade")
        await writer.start_tls(client_tls, server_hostname="localhost")
        writer.write(data)
        return await reader.readexactly(32)

    async def client(port):
        async with connected(port, 8) as pairs:
            return set(await asyncio.gather(*(one(*pair) for pair in pairs)))

    assert serve(stream_server(handler), client) == {hashlib.sha256(data).digest()}


@pytest.mark.parametrize("how", ["close", "abort", "cancel"])
def test_one_connection_ends_the_others(serve, how):
    others, ended = [], []

    async def handler(reader, writer):
        if await reader.readline() == b"end them\n":
            for task, transport in others:
                task.cancel() if how == "cancel" else getattr(transport, how)()
            await asyncio.wait([task for task, _ in others])
            writer.write(b"%d" % len(ended))
            return
        others.append((asyncio.current_task(), writer.transport))
        writer.write(b"0\n")
        try:
            await reader.read()
        except asyncio.CancelledError:
            assert how == "cancel"
        ended.append(writer)

    async def client(port):
        async with connected(port, 13) as [(boss, to_boss), *pairs]:
            await asyncio.gather(*(ask(pair, 0) for pair in pairs))
            to_boss.write(b"end them\n")
            return await boss.read(), {await reader.read() for reader, _ in pairs}

    assert serve(stream_server(handler), client) == (b"12", {b""})


def test_tasks_outlive_their_connection_and_are_cancelled_at_the_end(serve):
    cancelled = []

    async def linger(number, writer):
        await writer.wait_closed()
        lost[number].set()
        try:
            await asyncio.Event().wait()
        finally:
            await asyncio.sleep(0)
            cancelled.append(number)

    async def handler(reader, writer):
        kept.append(asyncio.create_task(linger(int(await reader.readline()), writer)))
        writer.write(b"0\n")

    async def client(port):
        await asking(8)(port)
        for event in lost:
            await happened(event)

    kept, lost = [], [threading.Event() for _ in range(8)]
    serve(stream_server(handler), client)
    assert sorted(cancelled) == list(range(8))
