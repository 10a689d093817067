"""A callback blocks the loop while parallel code waits for it."""

import asyncio
import threading
import time

from tests.faults.programs.stage import say


async def finalizer_runs_in_a_waiting_worker(stage):
    """Without the GIL, an object is freed by the thread that made it, when that next runs any
    Python code. After a second's wait for the loop lock, that is the watchdog's."""
    loop = asyncio.get_running_loop()
    box, made, blocked = [], threading.Event(), threading.Event()

    class Resource:
        def __del__(self):
            loop.call_soon(say, "finalized")

    async def task():
        box.append(Resource())
        made.set()
        blocked.wait()
        loop.call_soon(say, "went on")

    def block():
        blocked.set()
        time.sleep(0.1)
        box.clear()
        time.sleep(1.5)

    waiting = stage.start(task())
    await asyncio.to_thread(made.wait)
    loop.call_soon(block)
    await waiting
    await stage.still_works()
