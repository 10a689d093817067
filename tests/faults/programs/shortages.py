"""The system refuses a thread or a descriptor."""

import asyncio
import contextlib
import errno
import gc
import os
import resource
import socket
import threading
import warnings

from tests.faults.programs.stage import digest, echo, outcome, say


@contextlib.contextmanager
def no_more_threads():
    threading.stack_size(1 << 60)  # Unlike RLIMIT_NPROC, this binds root too.
    try:
        yield
    finally:
        threading.stack_size(0)


@contextlib.contextmanager
def only_spare_descriptors(count):
    limits = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (64, limits[1]))
    taken = []
    with contextlib.suppress(OSError):
        while True:
            taken.append(os.dup(1))
    for _ in range(count):
        os.close(taken.pop())
    try:
        yield
    finally:
        for descriptor in taken:
            os.close(descriptor)
        resource.setrlimit(resource.RLIMIT_NOFILE, limits)


def no_thread_at_all(stage):
    async def main():
        for _ in range(5):
            await stage.work()
        say("right answers")

    warnings.filterwarnings("ignore", "coroutine .* was never awaited")
    with no_more_threads():
        try:
            stage.run(main())
        except RuntimeError as error:
            say(error)


def too_few_threads(stage):
    start = threading.Thread.start

    def start_three(thread):
        with no_more_threads() if threading.active_count() > 3 else contextlib.nullcontext():
            start(thread)

    async def main():
        await stage.get_busy()
        for _ in range(5):
            await stage.work()
        threading.Thread.start = start
        await stage.still_works()

    threading.Thread.start = start_three
    warnings.showwarning = lambda message, *_: say(message)
    stage.run(main())


async def no_thread_for_a_blocking_call(stage):
    with no_more_threads():
        calls = (stage.start(outcome(asyncio.to_thread(int))) for _ in range(3))
        say(*await asyncio.gather(*calls))
    await stage.still_works()


async def one_thread_for_many_blocking_calls(stage):
    released = threading.Event()
    first = asyncio.get_running_loop().run_in_executor(None, released.wait)
    with no_more_threads():
        others = [asyncio.get_running_loop().run_in_executor(None, abs, -n) for n in range(3)]
        released.set()
        say(*await asyncio.gather(first, *others))


def no_thread_at_shutdown(stage):
    async def main():
        await stage.get_busy()
        await stage.still_works()
        # Idle threads may leave before anyone has to wait for them.
        began, release = threading.Event(), threading.Event()
        stack.callback(release.set)
        call = asyncio.get_running_loop().run_in_executor(None, block, began, release)
        await asyncio.to_thread(began.wait)
        call.cancel()
        stack.enter_context(no_more_threads())

    def block(began, release):
        began.set()
        release.wait()

    with contextlib.ExitStack() as stack:
        try:
            stage.run(main())
        except RuntimeError as error:
            say(error)


def no_descriptor_for_a_new_loop(stage, poller):
    os.environ["WSLOOP_POLLER"] = poller
    stage.new_loop().close()  # Imports are done.
    before, refusals = os.listdir("/dev/fd"), set()
    for spare in range(7):
        with only_spare_descriptors(spare):
            try:
                stage.new_loop().close()
            except OSError as error:
                refusals.add(errno.errorcode[error.errno])
            else:
                refusals.add("made")
        assert os.listdir("/dev/fd") == before
    gc.collect()
    say(*sorted(refusals))


def no_descriptor_when_the_workers_start(stage):
    async def main():
        ends = await asyncio.open_connection(sock=near)
        await asyncio.to_thread(int)  # asyncio imports its executor on first use.
        with only_spare_descriptors(0):
            await stage.get_busy()
            stage.echo = stage.start(echo(*await asyncio.open_connection(sock=far)))
            await stage.still_works(ends)

    near, far = socket.socketpair()
    stage.run(main())


async def no_descriptor_for_a_connection(stage):
    """The server waits, and then takes the client that it could not."""
    loop, refused = asyncio.get_running_loop(), asyncio.Queue()
    asyncio.constants.ACCEPT_RETRY_DELAY = 0.02
    loop.set_exception_handler(lambda _, report: refused.put_nowait(report["exception"]))
    server = await asyncio.start_server(echo, "127.0.0.1", 0, backlog=1)
    address = server.sockets[0].getsockname()
    with only_spare_descriptors(1):
        ends = await asyncio.open_connection(*address)
        say("accept", errno.errorcode[(await refused.get()).errno])
        say("connect", await stage.start(outcome(asyncio.open_connection(*address))))
        await stage.start(digest())
    await stage.still_works(ends)
    server.close()
