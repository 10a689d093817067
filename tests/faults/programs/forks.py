"""Forking while the workers are busy. The parent must never notice."""

import asyncio
import multiprocessing
import os
import socket
import sys
import warnings
from concurrent.futures import ProcessPoolExecutor

from tests.faults.programs.stage import Stage, say

warnings.filterwarnings("ignore", "This process .* is multi-threaded", DeprecationWarning)


async def report(child):
    _, status = await asyncio.to_thread(os.waitpid, child, 0)
    say("child", os.waitstatus_to_exitcode(status))


async def child_runs_a_new_loop(stage, where):
    def fork():
        if child := os.fork():
            return child
        asyncio._set_running_loop(None)
        own = Stage(stage.mode)  # The parent's stage is what keeps its tasks alive.
        own.run(own.while_busy(Stage.still_works))
        os._exit(4)

    async def task():
        return await asyncio.to_thread(fork) if where == "blocking" else fork()

    ends = await stage.connect_to_echo()
    await report(await (task() if where == "main" else stage.start(task())))
    await stage.still_works(ends)


async def child_leaves(stage, where, how):
    """Through its copy of the loop, which on the way out may close its copy of each socket."""

    async def task():
        if child := os.fork():
            return child
        if how == "exit":
            sys.exit(4)
        await asyncio.Future(loop=loop)

    loop, ends = asyncio.get_running_loop(), await stage.connect_to_echo()
    await report(await (task() if where == "main" else stage.start(task())))
    await stage.still_works(ends)


def both_sides_keep_a_stopped_loop(stage):
    """The child closes its copy of a connection, and the parent's must still be heard."""

    async def rest():
        stage.busy.cancel()
        await asyncio.wait([stage.busy])
        # A cancelled gather ends with its first child, while the others are still on workers.
        await asyncio.gather(
            *asyncio.all_tasks() - {asyncio.current_task()}, return_exceptions=True
        )

    loop = stage.new_loop()
    loop.run_until_complete(stage.get_busy())
    loop.run_until_complete(rest())
    near, far = socket.socketpair()
    reader, writer = loop.run_until_complete(asyncio.open_connection(sock=near))
    if child := os.fork():
        os.waitpid(child, 0)
        far.send(b"heard")
        say(loop.run_until_complete(reader.readexactly(5)).decode())
    writer.close()
    loop.run_until_complete(stage.still_works())
    loop.close()


async def process_pool(stage):
    async def task():
        loop = asyncio.get_running_loop()
        with ProcessPoolExecutor(2, multiprocessing.get_context("fork")) as pool:
            return await asyncio.gather(*(loop.run_in_executor(pool, abs, -n) for n in range(3)))

    say(await stage.start(task()))
    await stage.still_works()
