"""The `poll` poller sleeps in Python code, where the main thread runs its signal handlers."""

import pytest

from tests import programs

PROGRAM = """
    import asyncio, os, signal, socket, sys, threading, wsloop

    async def main():
        loop = asyncio.get_running_loop()
        if sys.argv[1] == "with workers":
            await wsloop.spawn(asyncio.sleep(0))
        ours, theirs = socket.socketpair()
        heard = loop.create_future()

        def on_signal(*_):
            loop.add_reader(ours, print)
            was_added = loop.remove_reader(ours)  # Without the lock, both would only be queued.
            loop.add_reader(ours, lambda: heard.done() or heard.set_result(was_added))
            theirs.send(b"x")

        signal.signal(signal.SIGALRM, on_signal)
        signal.setitimer(signal.ITIMER_REAL, 0.05)
        print(await heard, loop.remove_reader(ours))

        answered = loop.create_future()

        async def answer():
            answered.set_result("spawned")

        threading.Timer(0.05, loop.spawn, [answer()]).start()
        print(await answered)
        signal.signal(signal.SIGALRM, signal.default_int_handler)
        signal.setitimer(signal.ITIMER_REAL, 0.05)
        await loop.create_future()

    os.environ["WSLOOP_POLLER"] = "poll"
    try:
        wsloop.run(main(), workers=2)
    except KeyboardInterrupt:
        print([each.name for each in threading.enumerate() if each.name.startswith("wsloop")])
"""


@pytest.mark.parametrize("how", ["alone", "with workers"])
def test_a_handler_may_use_the_sleeping_loop_and_a_worker_may_too(tmp_path, how):
    programs.write(tmp_path / "app.py", PROGRAM)
    assert programs.output("app.py", how, cwd=tmp_path) == "True True\nspawned\n[]\n"


def test_a_job_woken_as_a_worker_goes_to_sleep_is_run(tmp_path):
    source = """
        import asyncio, os, selectors, threading, wsloop

        select, wakers = selectors.PollSelector.select, []

        def select_after_a_finalizer(self, timeout):
            is_worker = threading.current_thread().name.startswith("wsloop-worker")
            if is_worker and timeout is None and wakers:
                wakers.pop()()
            return select(self, timeout)

        async def main():
            loop = asyncio.get_running_loop()
            woken = loop.create_future()

            async def wake():
                woken.set_result("woken")

            async def wait():
                wakers.append(lambda: loop.spawn(wake()))
                return await woken

            print(await wsloop.spawn(wait()))

        selectors.PollSelector.select = select_after_a_finalizer
        os.environ["WSLOOP_POLLER"] = "poll"
        wsloop.run(main(), service=True, workers=1)
    """
    programs.write(tmp_path / "app.py", source)
    assert programs.output("app.py", cwd=tmp_path) == "woken\n"
