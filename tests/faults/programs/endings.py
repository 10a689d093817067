"""Signals, exceptions that end the program, and exit with the loop still open."""

import asyncio
import os
import signal
import socket
import sys
import threading
import time
import warnings

from tests.faults.programs.stage import digest, say

ERRORS = {"SystemExit": SystemExit(7), "KeyboardInterrupt": KeyboardInterrupt()}


async def start_bystanders(stage):
    """One task in each kind of wait. Each needs the loop for its clean-up."""
    loop = asyncio.get_running_loop()
    started = asyncio.Semaphore(0)
    stage.released = threading.Event()

    async def compute():
        while True:
            await digest()
            await asyncio.sleep(0)

    async def read():
        near, far = socket.socketpair()
        with near, far:
            near.setblocking(False)
            await loop.sock_recv(near, 1)

    async def block():
        try:
            await asyncio.to_thread(stage.released.wait)
        finally:
            stage.released.set()

    async def sleep():
        await asyncio.sleep(3600)

    async def stand_by(wait):
        try:
            started.release()
            await wait()
        finally:
            await asyncio.sleep(0.001)
            say("finally", wait.__name__)

    stage.bystanders = [stage.start(stand_by(wait)) for wait in (compute, read, block, sleep)]
    for _ in stage.bystanders:
        await started.acquire()


async def wait_for_the_end():
    try:
        await asyncio.sleep(3600)
    finally:
        say("finally main")


def when_main_waits(callback, *args):
    """Call it from a callback, so that what it raises is in no task's `finally`."""
    asyncio.get_running_loop().call_later(0.005, callback, *args)


async def signalled(stage, name, handler):
    number = signal.Signals[name]
    if handler == "cancel":
        asyncio.get_running_loop().add_signal_handler(number, asyncio.current_task().cancel)
    elif handler == "exit":
        signal.signal(number, lambda *_: sys.exit(3))
    await start_bystanders(stage)
    when_main_waits(os.kill, os.getpid(), number)
    await wait_for_the_end()


def ctrl_c_lands_on_a_worker(stage):
    """The system may pick any thread that has run the program's code. The main one is asleep."""

    async def own_thread():
        return threading.current_thread()

    async def main():
        await stage.get_busy()
        stage.busy.cancel()
        worker = await stage.start(own_thread())
        assert "worker" in worker.name
        threading.Timer(0.05, signal.pthread_kill, (worker.ident, signal.SIGINT)).start()
        await wait_for_the_end()

    stage.run(main())


async def ctrl_c_at_an_endless_task(stage):
    async def endless():
        try:
            presser.start()
            while True:
                pass
        finally:
            say("finally endless")

    def press():
        time.sleep(0.3)
        os.kill(os.getpid(), signal.SIGINT)
        if stage.mode in ("spawn", "whole-app"):  # The loop is free, and must not be cut short.
            cleaned_up.wait()
        time.sleep(0.3)
        os.kill(os.getpid(), signal.SIGINT)

    await start_bystanders(stage)
    # Kept alive: freeing it runs a weak reference's callback, which would swallow the interrupt.
    presser = stage.presser = threading.Thread(target=press, daemon=True)
    cleaned_up = threading.Event()
    others = asyncio.gather(*stage.bystanders, return_exceptions=True)
    others.add_done_callback(lambda _: cleaned_up.set())
    stage.endless = stage.start(endless())
    await wait_for_the_end()


async def raised(stage, name, where):
    def fail(*_):
        raise ERRORS[name]

    async def task():
        await asyncio.sleep(0.005)
        if where == "blocking":
            await asyncio.to_thread(fail)
        fail()

    await start_bystanders(stage)
    if where == "callback":
        when_main_waits(fail)
    else:
        stage.failing = stage.start(task())
        stage.failing.add_done_callback(asyncio.Task.exception)
    await wait_for_the_end()


def loop_to_abandon(stage):
    """Its tasks will be destroyed while pending, some before their first step."""
    warnings.filterwarnings("ignore", "coroutine .* was never awaited")
    loop = stage.new_loop()
    loop.set_exception_handler(lambda *_: None)
    return loop


def exit_with_the_loop_stopped(stage):
    """Tasks are pending and steps are under way. A blocking call is waited for."""

    async def main():
        await stage.get_busy()
        loop.run_in_executor(None, lambda: (time.sleep(0.05), say("call ended")))
        await stage.still_works()

    loop = loop_to_abandon(stage)
    loop.run_until_complete(main())
    sys.exit(5)


def exit_with_the_loop_running(stage):
    """In a daemon thread, which the interpreter stops wherever it is."""

    async def chatter():
        await stage.get_busy()
        reader, writer = await stage.connect_to_echo()
        while True:
            writer.write(b"x")
            await reader.readexactly(1)
            chatting.set()

    loop, chatting = loop_to_abandon(stage), threading.Event()
    threading.Thread(target=loop.run_until_complete, args=(chatter(),), daemon=True).start()
    chatting.wait()
    sys.exit(5)


def exit_with_a_worker_stuck(stage):
    async def main():
        started = threading.Event()

        async def stuck():
            started.set()
            threading.Event().wait()

        await stage.get_busy()
        stage.stuck = stage.start(stuck())
        await asyncio.to_thread(started.wait)

    loop = loop_to_abandon(stage)
    loop.run_until_complete(main())
    sys.exit(5)
