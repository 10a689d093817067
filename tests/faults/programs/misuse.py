"""Calls that a program should never make. Any exception will do: a crash or a hang will not."""

import asyncio
import contextlib
import copy
import functools
import gc
import logging
import pickle
import socket
import sys
import threading
import warnings

import wsloop.sync
from tests.faults.programs.peers import connect
from tests.faults.programs.stage import say

ROUNDS = 100
WRONG_ARGUMENTS = [(), (None,), ("text",), (1 << 70,), (b"x",), (None, None), (-1, int), (0.0, 0)]


def public_methods(instance):
    return [name for name in dir(type(instance)) if not name.startswith("_")]


def try_everything(instance, leave_out=()):
    """Return how many calls raised."""
    calls = [(repr, (instance,)), (copy.copy, (instance,)), (pickle.dumps, (instance,))]
    for name in public_methods(instance):
        if name not in leave_out:
            with contextlib.suppress(Exception):
                calls += [(getattr(instance, name), each) for each in WRONG_ARGUMENTS]
    raised = 0
    for function, arguments in calls:
        try:
            result = function(*arguments)
            if asyncio.iscoroutine(result):
                result.close()
        except Exception:
            raised += 1
    return raised


def be_quiet():
    warnings.simplefilter("ignore")
    logging.disable()


async def transports():
    loop = asyncio.get_running_loop()
    ends = [*await connect("tcp"), *await connect("tls")]
    datagrams, _ = await loop.create_datagram_endpoint(asyncio.DatagramProtocol, ("127.0.0.1", 0))
    return ends, [*(writer.transport for _, writer in ends), datagrams]


def wrong_arguments_then_use_after_close(stage):
    async def main():
        await stage.get_busy()
        loop = asyncio.get_running_loop()
        stage.ends, things = await transports()
        things += [loop.call_soon(int), loop.call_later(9, int), loop.call_soon_threadsafe(int)]
        for _ in range(2):  # The first round closes them.
            assert all(try_everything(each) for each in things)
            await asyncio.sleep(0.001)
        await stage.still_works()
        return [loop, *things, *(await transports())[1]]

    be_quiet()
    assert all(try_everything(each) for each in stage.run(main()))
    gc.collect()


def never_initialised(stage):
    """As a subclass that forgets to call __init__ leaves them."""

    async def main():
        loop = asyncio.get_running_loop()
        things = [loop, loop.call_soon(int), loop.call_later(9, int)]
        return [type(each) for each in things + (await transports())[1]]

    async def coroutine():
        pass

    be_quiet()
    kinds = stage.run(main())
    for kind in kinds:
        try_everything(kind.__new__(kind))
    loop = kinds[0].__new__(kinds[0])
    for name in public_methods(loop):
        for arguments in [(coroutine(),), (int,), (None, int), (0, int)]:
            with contextlib.suppress(Exception):
                getattr(loop, name)(*arguments)
    say("survived")


def long_chains(stage):
    """Each object holds the one before it, so that freeing the last frees them all."""
    be_quiet()
    loop = stage.new_loop()
    sender, _receiver = wsloop.sync.mpsc(1)
    chains = []
    gc.disable()  # It would only make this slow.
    for link in (
        functools.partial(loop.call_soon, print),
        functools.partial(loop.call_later, 1, print),
        functools.partial(loop.call_soon_threadsafe, print),
        lambda earlier: wsloop.sync.watch(earlier)[1],
        sender.send,
        wsloop.CancellationToken.child_token,
    ):
        chains.append(wsloop.CancellationToken())
        for _ in range(100_000):
            chains.append(link(chains.pop()))
    loop.close()

    def free():
        while chains:
            chains.pop()
            say("freed")

    # Small, so that recursion would overflow. But 3.13 nests 10,000 deep before it defers any
    # deallocation, counting on the usual 8 MB.
    threading.stack_size((8 if sys.version_info[:2] == (3, 13) else 2) << 20)
    threading.Thread(target=free).start()


async def loop_calls_from_other_threads(stage):
    """asyncio forbids these but lets them through. wsloop queues them, and loses none."""
    loop, calls = asyncio.get_running_loop(), []

    async def task():
        calls.append("task")

    def misbehave():
        near, far = socket.socketpair()
        tasks = []
        for _ in range(ROUNDS):
            loop.call_soon(calls.append, "soon")
            loop.call_later(0, calls.append, "later")
            loop.call_later(3600, calls.append, "cancelled").cancel()
            loop.call_soon(int).cancel()
            loop.add_writer(near, int)
            loop.remove_writer(near)
            loop.create_future().cancel()
            tasks.append(loop.create_task(task()))
        for refused in (loop.close, loop.run_forever):
            try:
                refused()
            except RuntimeError:
                calls.append("refused")
        return tasks, (near, far)

    results = await asyncio.gather(*(asyncio.to_thread(misbehave) for _ in range(3)))
    await asyncio.gather(*(task for tasks, _ in results for task in tasks))
    await stage.still_works()
    say(*(f"{calls.count(each)} {each}" for each in sorted(set(calls))))
    for _, pair in results:
        for sock in pair:
            sock.close()


async def buffer_resized_by_another_thread(stage, security):
    """Which bytes are sent is the program's problem. The next write must arrive whole."""
    (_, writer), (reader, far_writer) = await connect(security)
    buffer, ending = bytearray(), threading.Event()

    def resize():
        while not ending.wait(0.00001):
            with contextlib.suppress(BufferError):
                buffer[:] = b"" if buffer else bytes(300_000)

    async def write():
        for _ in range(ROUNDS):
            writer.write(buffer)
            writer.writelines([buffer])
            await writer.drain()
            await asyncio.sleep(0)
        writer.write(b"the end")
        writer.close()

    async def read():
        rest = b""
        while data := await reader.read(1 << 20):
            rest += data.replace(b"\0", b"")
        return rest

    resizing = asyncio.get_running_loop().run_in_executor(None, resize)
    try:
        rest, _ = await asyncio.gather(stage.start(read()), stage.start(write()))
    finally:
        ending.set()
    await resizing
    say(rest.decode())
    far_writer.close()
