"""However a callback or a task comes of a connection, it never runs beside the rest of it."""

import asyncio
import contextlib
import contextvars
import socket

import anyio
import pytest
from asgiref.sync import async_to_sync, sync_to_async

from tests.service.support import HOST, Overlaps, answering, asking


async def by_reader(loop, callback):
    ours, theirs = socket.socketpair()
    with ours, theirs:
        theirs.send(b"!")
        loop.add_reader(ours, callback)
        try:
            await asyncio.Event().wait()
        finally:
            loop.remove_reader(ours)


async def by_datagram(loop, callback):
    class Again(asyncio.DatagramProtocol):
        def datagram_received(self, data, address):
            callback()
            transport.sendto(data, address)

    transport, _ = await loop.create_datagram_endpoint(Again, local_addr=(HOST, 0))
    with contextlib.closing(transport):
        transport.sendto(b"!", transport.get_extra_info("sockname"))
        await asyncio.Event().wait()


def repeating(schedule):
    async def source(loop, callback):
        while True:
            await schedule(loop, callback)
            await asyncio.sleep(0.0005)

    return source


@repeating
async def by_thread(loop, callback):
    await asyncio.to_thread(loop.call_soon_threadsafe, callback)


@repeating
async def by_fresh_context(loop, callback):
    loop.call_soon(callback, context=contextvars.Context())


@repeating
async def by_done_callback(loop, callback):
    loop.run_in_executor(None, int).add_done_callback(lambda _: callback())


@repeating
async def by_coroutine_from_a_thread(loop, callback):
    async def call():
        callback()

    await asyncio.wrap_future(
        await asyncio.to_thread(asyncio.run_coroutine_threadsafe, call(), loop)
    )


@repeating
async def by_task_class(loop, callback):
    async def call():
        callback()

    await asyncio.Task(call(), context=contextvars.Context())


@repeating
async def by_anyio_from_a_thread(loop, callback):
    async def call():
        callback()

    await anyio.to_thread.run_sync(anyio.from_thread.run, call)


@repeating
async def by_async_to_sync(loop, callback):
    async def call():
        callback()

    await sync_to_async(async_to_sync(call))()


async def by_subprocess(loop, callback):
    class Again(asyncio.SubprocessProtocol):
        def pipe_data_received(self, fd, data):
            callback()
            if not (pipe := transport.get_pipe_transport(0)).is_closing():
                pipe.write(data)

        def connection_lost(self, error):
            ended.set()

    ended = asyncio.Event()
    transport, _ = await loop.subprocess_exec(Again, "cat")
    transport.get_pipe_transport(0).write(b"!")
    try:
        await asyncio.Event().wait()
    finally:
        transport.get_pipe_transport(0).close()
        await ended.wait()
        transport.close()


@pytest.mark.parametrize("source", [name for name in globals() if name.startswith("by_")])
def test_what_comes_of_a_connection_does_not_overlap_it(serve, source):
    async def handler(_):
        overlaps, calls = Overlaps(), []

        def callback():
            calls.append(overlaps.visit())

        task = asyncio.create_task(globals()[source](asyncio.get_running_loop(), callback))
        while len(calls) < 30:
            overlaps.visit()
            await asyncio.sleep(0)
        task.cancel()
        await asyncio.wait([task])
        return overlaps.count

    assert serve(answering(handler), asking(1)) == [0]


def test_connections_give_their_tasks_one_context(serve):
    context = contextvars.Context()

    async def child(overlaps):
        for _ in range(5):
            overlaps.visit()
            await asyncio.sleep(0)

    async def handler(_):
        overlaps = Overlaps()
        await asyncio.gather(asyncio.create_task(child(overlaps), context=context), child(overlaps))
        return overlaps.count

    assert serve(answering(handler), asking(4, 4)) == [0] * 16
