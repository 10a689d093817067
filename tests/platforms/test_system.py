"""What each system does in its own way, with stock asyncio as the oracle."""

import asyncio
import contextlib
import gc
import os
import socket
import subprocess
import sys
import threading
import time

import pytest

import wsloop
from tests import programs
from wsloop._cpython.compat import StockLoop
from wsloop._native import usage

OPTIONS = {
    "asyncio": None,
    "single-threaded": {"parallel": False},
    "spawn": {"workers": 2},
    "whole-app": {"workers": 2, "parallel": True},
    "service": {"workers": 2, "service": True},
}
LARGE = bytes(range(256)) * 4096


@pytest.fixture(params=OPTIONS)
def mode(request):
    return request.param


@pytest.fixture
def run(mode):
    """Run a coroutine as a task that is parallel, if the mode has such tasks."""

    def factory():
        return StockLoop() if mode == "asyncio" else wsloop.new_event_loop(**OPTIONS[mode])

    async def start(coroutine):
        return await (wsloop.spawn if mode == "spawn" else asyncio.create_task)(coroutine)

    reports = []
    with asyncio.Runner(loop_factory=factory) as runner:
        runner.get_loop().set_exception_handler(lambda _, report: reports.append(report))
        yield lambda coroutine: runner.run(start(coroutine))
    assert reports == []


async def echo(reader, writer):
    while data := await reader.read(1 << 16):
        writer.write(data)
        await writer.drain()
    writer.close()


def test_many_connections_get_their_own_bytes_back(run):
    async def client(address, index):
        sent = bytes([index]) + LARGE[: index * 9000]
        reader, writer = await asyncio.open_connection(*address)
        writer.write(sent)
        received = await reader.readexactly(len(sent))
        writer.write_eof()
        assert await reader.read() == b""
        writer.close()
        await writer.wait_closed()
        return received == sent

    async def main():
        async with await asyncio.start_server(echo, "127.0.0.1", 0) as server:
            address = server.sockets[0].getsockname()
            return await asyncio.gather(*[client(address, index) for index in range(20)])

    assert run(main()) == [True] * 20


def test_a_busy_loop_still_sees_its_sockets(run):
    async def main():
        near, far = socket.socketpair()
        with near, far:
            near.setblocking(False)
            read = asyncio.ensure_future(asyncio.get_running_loop().sock_recv(near, 1))
            await asyncio.sleep(0)
            far.send(b"x")
            while not read.done():
                await asyncio.sleep(0)
            return read.result()

    assert run(main()) == b"x"


def test_the_doorbell_keeps_ringing(run):
    """More often than a pipe holds rings on macOS."""

    async def main():
        loop = asyncio.get_running_loop()
        return [await loop.run_in_executor(None, abs, -index) for index in range(2500)]

    assert run(main()) == list(range(2500))


def test_a_child_process_and_its_pipes(run):
    child = "import sys; sys.stdout.buffer.write(sys.stdin.buffer.read()[::-1]); sys.exit(3)"

    async def main():
        process = await asyncio.create_subprocess_exec(
            sys.executable, "-Sc", child, stdin=subprocess.PIPE, stdout=subprocess.PIPE
        )
        output, _ = await process.communicate(LARGE)
        return output == LARGE[::-1], process.returncode

    assert run(main()) == (True, 3)


def test_killing_a_child_process(run):
    async def main():
        process = await asyncio.create_subprocess_exec(
            sys.executable, "-Sc", "input()", stdin=subprocess.PIPE
        )
        process.kill()
        return await process.wait()

    assert run(main()) == (1 if sys.platform == "win32" else -9)


@pytest.mark.skipif(sys.platform != "win32", reason="named pipes are Windows'")
def test_a_named_pipe(run, mode):
    address = rf"\\.\pipe\wsloop-{os.getpid()}-{mode}"

    async def main():
        loop = asyncio.get_running_loop()
        (server,) = await loop.start_serving_pipe(
            lambda: asyncio.StreamReaderProtocol(asyncio.StreamReader(), echo), address
        )
        reader = asyncio.StreamReader()
        transport, _ = await loop.create_pipe_connection(
            lambda: asyncio.StreamReaderProtocol(reader), address
        )
        transport.write(b"ping")
        answer = await reader.readexactly(4)
        transport.close()
        server.close()
        await reader.read()
        return answer

    assert run(main()) == b"ping"


def test_ctrl_c_on_another_thread_wakes_an_idle_loop(mode, tmp_path):
    """That is where Windows delivers it."""
    if sys.platform != "win32" and mode in ("asyncio", "single-threaded"):
        pytest.skip("on Unix, asyncio counts on the signal interrupting the main thread's wait")
    program = f"""
        import asyncio, signal, threading, wsloop
        options = {OPTIONS[mode]}
        signal.signal(signal.SIGINT, signal.default_int_handler)

        async def wait():
            threading.Timer(0.1, signal.raise_signal, [signal.SIGINT]).start()
            try:
                await asyncio.Event().wait()
            finally:
                print("cancelled")

        async def main():
            await (wsloop.spawn if {mode == "spawn"} else asyncio.create_task)(wait())

        try:
            asyncio.run(main()) if options is None else wsloop.run(main(), **options)
        except KeyboardInterrupt:
            print("interrupted")
    """
    programs.write(tmp_path / "main.py", program)
    result = programs.run("main.py", cwd=tmp_path)
    assert result.stdout.split() == ["cancelled", "interrupted"], result.stderr


def test_closing_with_a_read_under_way_frees_everything(mode):
    def cycle():
        loop = StockLoop() if mode == "asyncio" else wsloop.new_event_loop(**OPTIONS[mode])
        near, far = socket.socketpair()
        with near, far, contextlib.closing(loop):
            near.setblocking(False)
            read = loop.create_task(loop.sock_recv(near, 1))
            loop.run_until_complete(asyncio.sleep(0))
            read.cancel()
            loop.run_until_complete(asyncio.wait([read]))
        return read.cancelled()

    assert cycle()
    before = open_handles()
    assert all(cycle() for _ in range(20))
    assert open_handles() < before + 10


def open_handles():
    if sys.platform != "win32":
        return len(os.listdir("/dev/fd"))
    import _winapi

    def is_open(handle):
        process = _winapi.GetCurrentProcess()
        with contextlib.suppress(OSError):
            _winapi.CloseHandle(_winapi.DuplicateHandle(process, handle, process, 0, False, 0))
            return True
        return False

    gc.collect()  # A thread's handle goes with its object.
    return sum(map(is_open, range(4, 8192, 4)))


def test_the_loops_clock_is_time_monotonic():
    with contextlib.closing(wsloop.new_event_loop()) as loop:
        for _ in range(1000):
            assert time.monotonic() - 1e-6 <= loop.time() <= time.monotonic() + 1e-6


def test_one_thread_reads_anothers_processor_time():
    clocks, computed, seen = [], threading.Event(), threading.Event()

    def compute():
        clocks.append(usage.own_clock())
        while time.thread_time() < 0.05:
            pass
        computed.set()
        seen.wait()

    thread = threading.Thread(target=compute)
    thread.start()
    computed.wait()
    seconds = usage.seconds_on(clocks[0])
    seen.set()
    thread.join()
    assert 0.045 <= seconds < 0.2
