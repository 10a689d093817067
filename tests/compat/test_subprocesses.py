"""Child processes, pipes and terminals."""

import asyncio
import concurrent.futures
import os
import signal
import threading
import tty
from subprocess import DEVNULL, PIPE, STDOUT

import pytest

from tests.io.support import Recorder, noise


async def printed(command, **options):
    child = await asyncio.create_subprocess_shell(command, stdout=PIPE, **options)
    output, _ = await child.communicate()
    assert child.returncode == 0
    return output.decode()


async def test_all_three_streams_carry_more_than_a_pipe_holds(loop):
    child = await asyncio.create_subprocess_exec(
        "tee", "/dev/stderr", stdin=PIPE, stdout=PIPE, stderr=PIPE
    )
    assert await child.communicate(noise(1 << 20)) == (noise(1 << 20), noise(1 << 20))
    assert child.returncode == 0


async def test_a_child_may_open_its_streams_by_path(loop):
    """That works on a pipe and fails on a socket, which some loops give instead."""
    child = await asyncio.create_subprocess_exec(
        "dd", "if=/dev/stdin", "of=/dev/stdout", stdin=PIPE, stdout=PIPE, stderr=DEVNULL
    )
    assert await child.communicate(b"through") == (b"through", None)


async def test_popens_options_reach_the_child(loop, tmp_path):
    command = "umask; pwd -P; echo $WORD >&2"
    options = {"umask": 0o27, "cwd": tmp_path, "env": {"WORD": "hi"}, "stderr": STDOUT}
    assert (await printed(command, **options)).split() == ["0027", str(tmp_path.resolve()), "hi"]


async def test_user_and_group(loop):
    options = {"user": 4321, "group": 4322, "extra_groups": [4323], "cwd": "/"}
    if os.geteuid() == 0:
        assert await printed("id -u; id -G", **options) == "4321\n4322 4323\n"
    else:
        with pytest.raises(PermissionError):
            await printed("id", **options)


async def test_endings(loop):
    with pytest.raises(FileNotFoundError):
        await asyncio.create_subprocess_exec("/no/such/program")
    assert await (await asyncio.create_subprocess_shell("exit 9")).wait() == 9
    for method, number in ("terminate", signal.SIGTERM), ("kill", signal.SIGKILL):
        child = await asyncio.create_subprocess_exec("sleep", "60")
        getattr(child, method)()
        assert await child.wait() == -number


async def test_a_child_on_a_terminal(loop):
    master, slave = os.openpty()
    tty.setraw(slave)
    child = await asyncio.create_subprocess_shell(
        "test -t 0 && test -t 1 && head -c 5", stdin=slave, stdout=slave
    )
    reading, screen = await loop.connect_read_pipe(Recorder, os.fdopen(os.dup(master), "rb", 0))
    writing, keyboard = await loop.connect_write_pipe(Recorder, os.fdopen(master, "wb", 0))
    writing.write(b"typed")
    assert (await screen.got(5), await child.wait()) == (b"typed", 0)
    writing.close()
    os.close(slave)  # Linux reports the hang-up as an error.
    await asyncio.gather(screen.saw("lost"), keyboard.saw("lost"))
    assert reading.is_closing()


async def test_pipes_have_flow_control_and_an_end(loop):
    read_end, write_end = os.pipe()
    reading, sink = await loop.connect_read_pipe(Recorder, os.fdopen(read_end, "rb", 0))
    writing, source = await loop.connect_write_pipe(Recorder, os.fdopen(write_end, "wb", 0))
    reading.pause_reading()
    writing.write(noise(1 << 20))
    assert source.events == ["made", "pause"]
    reading.resume_reading()
    await source.saw("resume")
    writing.write_eof()
    await sink.saw("lost")
    assert (sink.events, sink.data) == (["made", "data", "eof", "lost"], noise(1 << 20))


async def test_a_writer_hears_that_the_reader_left(loop):
    read_end, write_end = os.pipe()
    writing, source = await loop.connect_write_pipe(Recorder, os.fdopen(write_end, "wb", 0))
    writing.write(bytes(1 << 20))
    os.close(read_end)
    await source.saw("lost")
    assert isinstance(source.error, BrokenPipeError)


def test_loops_in_several_threads_each_reap_their_own_children(factory):
    together = threading.Barrier(3)

    async def statuses(status):
        together.wait()
        starting = [asyncio.create_subprocess_shell(f"exit {status}") for _ in range(5)]
        return [await child.wait() for child in await asyncio.gather(*starting)]

    def run(status):
        with asyncio.Runner(loop_factory=factory) as runner:
            return runner.run(statuses(status))

    with concurrent.futures.ThreadPoolExecutor(3) as threads:
        assert list(threads.map(run, [1, 2, 3])) == [[1] * 5, [2] * 5, [3] * 5]
