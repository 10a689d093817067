"""A signal mask is the program's: wsloop's threads neither get round it nor hand on another."""

import signal
import subprocess
import sys

from tests import programs


def test_a_blocked_signal_stays_pending_once_workers_have_started(tmp_path):
    source = """
        import asyncio, hashlib, os, signal, threading, wsloop

        async def work():
            return hashlib.sha256(bytes(8_000_000)).digest()

        async def main():
            while threading.active_count() == 1:
                await asyncio.gather(*(work() for _ in range(12)))
            signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGTERM})
            os.kill(os.getpid(), signal.SIGTERM)
            await asyncio.gather(*(work() for _ in range(12)))
            print(signal.sigwait({signal.SIGTERM}).name)

        wsloop.run(main(), workers=2)
    """
    programs.write(tmp_path / "app.py", source)
    assert programs.output("app.py", cwd=tmp_path) == "SIGTERM\n"


async def test_a_child_process_gets_the_programs_mask(loop):
    def childs_mask():
        command = "import signal; print(signal.pthread_sigmask(signal.SIG_BLOCK, ()))"
        return subprocess.check_output([sys.executable, "-c", command], text=True)

    async def task():
        return childs_mask()

    expected, from_callback = childs_mask(), loop.create_future()
    assert signal.SIGTERM.name not in expected
    assert await getattr(loop, "spawn", loop.create_task)(task()) == expected
    assert await loop.run_in_executor(None, childs_mask) == expected
    loop.call_soon(lambda: from_callback.set_result(childs_mask()))
    assert await from_callback == expected
