"""What concerns the whole process: signals, fork, and looking in from outside."""

import asyncio
import signal

import pytest

from tests import programs
from tests.compat.support import since
from tests.io.support import turns


@pytest.fixture
def program(tmp_path, preamble):
    def write(source):
        programs.write(tmp_path / "app.py", preamble + source)
        return tmp_path / "app.py"

    return write


async def test_a_signal_handler_runs_as_a_callback_until_it_is_replaced_or_removed(loop):
    heard = asyncio.Queue()
    before = signal.getsignal(signal.SIGUSR1)
    for name in "first", "second":
        loop.add_signal_handler(signal.SIGUSR1, heard.put_nowait, name)
        signal.raise_signal(signal.SIGUSR1)
        assert heard.empty()
        assert await heard.get() == name
    await asyncio.to_thread(signal.raise_signal, signal.SIGUSR1)  # It lands on that thread.
    assert await heard.get() == "second"
    assert [loop.remove_signal_handler(signal.SIGUSR1) for _ in range(2)] == [True, False]
    assert signal.getsignal(signal.SIGUSR1) == before


async def test_a_busy_loop_hears_a_signal_at_once(loop):
    heard = []
    loop.add_signal_handler(signal.SIGUSR1, heard.append, True)
    signal.raise_signal(signal.SIGUSR1)
    await turns(3)
    assert heard


def test_closing_gives_back_the_signals(loop):
    loop.add_signal_handler(signal.SIGUSR1, int)
    with pytest.raises(RuntimeError, match="cannot be caught"):
        loop.add_signal_handler(signal.SIGKILL, int)
    loop.run_until_complete(asyncio.sleep(0.001))
    loop.close()
    assert (signal.getsignal(signal.SIGUSR1), signal.set_wakeup_fd(-1)) == (signal.SIG_DFL, -1)


def test_ctrl_c_interrupts_each_run_of_an_idle_loop(program, tmp_path):
    source = """
        import signal
        signal.signal(signal.SIGINT, signal.default_int_handler)
        loop = factory()
        for _ in range(3):
            try:
                loop.call_later(0.001, print, "idle")
                loop.run_forever()
            except KeyboardInterrupt:
                print(loop.run_until_complete(asyncio.sleep(0.001, "usable")))
        loop.close()
    """
    with programs.started(program(source), cwd=tmp_path) as process:
        for _ in range(3):
            assert process.stdout.readline() == "idle\n"
            process.send_signal(signal.SIGINT)
            assert process.stdout.readline() == "usable\n"
        assert process.wait(30) == 0


def test_ctrl_c_cancels_the_main_task(program, tmp_path):
    source = """
        import signal
        signal.signal(signal.SIGINT, signal.default_int_handler)

        async def main():
            try:
                print("waiting")
                await asyncio.Event().wait()
            except asyncio.CancelledError:
                print(await asyncio.sleep(0.001, "cleaned up"))
                raise

        run(main())
    """
    with programs.started(program(source), cwd=tmp_path) as process:
        assert process.stdout.readline() == "waiting\n"
        process.send_signal(signal.SIGINT)
        result = programs.finish(process)
    assert (result.returncode, result.stdout) == (-signal.SIGINT, "cleaned up\n")


EXERCISE = """
        import multiprocessing, os, sys, warnings
        warnings.filterwarnings("ignore", ".*multi-threaded.*fork")

        async def exercise():
            server = await asyncio.start_server(lambda _, writer: writer.close(), "127.0.0.1", 0)
            reader, writer = await asyncio.open_connection(*server.sockets[0].getsockname())
            assert await reader.read() == b""
            writer.close()
            server.close()
            await asyncio.create_task(asyncio.sleep(0.001))
            assert await asyncio.to_thread(os.getpid) == os.getpid()
            return await (await asyncio.create_subprocess_shell("exit 5")).wait()
"""


def test_both_sides_of_a_fork_run_new_loops(program, tmp_path):
    source = """
        run(exercise())
        if (child := os.fork()) == 0:
            sys.exit(run(exercise()))
        print(run(exercise()), os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]))
    """
    assert programs.output(program(EXERCISE + source), cwd=tmp_path) == "5 5\n"


def test_a_daemon_keeps_the_loop_that_it_made_before_forking(program, tmp_path):
    source = """
        loop = factory()
        asyncio.set_event_loop(loop)
        loop.run_until_complete(asyncio.sleep(0.001))
        if child := os.fork():
            os._exit(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]))
        asyncio.set_event_loop(loop)
        print(loop.run_until_complete(exercise()))
        loop.close()
    """
    assert programs.output(program(EXERCISE + source), cwd=tmp_path) == "5\n"


@pytest.mark.parametrize("method", ["fork", pytest.param("spawn", marks=pytest.mark.slow)])
def test_multiprocessing_from_a_running_loop(program, tmp_path, method):
    source = f"""
        def child():
            sys.exit(run(exercise()))

        async def main():
            await exercise()
            process = multiprocessing.get_context({method!r}).Process(target=child)
            process.start()
            await asyncio.to_thread(process.join)
            print(process.exitcode, await exercise())

        if __name__ == "__main__":
            run(main())
    """
    assert programs.output(program(EXERCISE + source), cwd=tmp_path) == "5 5\n"


@since(3, 14)
@pytest.mark.parametrize("command", ["ps", "pstree"])
def test_python_m_asyncio_ps_sees_every_task(program, tmp_path, kind, command):
    start = "asyncio.create_task" if kind == "asyncio" else "wsloop.spawn"
    source = f"""
        import ctypes, os
        ctypes.CDLL(None).prctl(0x59616D61, os.getppid(), 0, 0, 0)  # Let pytest's children look.

        async def wait_here(started):
            started.release()
            await asyncio.Event().wait()

        async def main():
            started = asyncio.Semaphore(0)
            tasks = [asyncio.create_task(wait_here(started), name="ordinary")]
            tasks.append({start}(wait_here(started), name="spawned"))
            for _ in tasks:
                await started.acquire()
            asyncio.get_running_loop().call_later(0.01, print, "ready")
            await asyncio.gather(*tasks)

        run(main())
    """
    with programs.started(program(source), cwd=tmp_path) as process:
        assert process.stdout.readline() == "ready\n"
        table = programs.output("-m", "asyncio", command, process.pid, cwd=tmp_path)
    assert "ordinary" in table and "spawned" in table and "Task-1" in table, table
    assert table.count("wait_here") == 2, table
