"""Faults that a simpler guard has. Each test puts the other party into the gap by an event."""

import asyncio
import contextvars
import io
import logging
import os
import sys
import threading
import time
import warnings
from asyncio import all_tasks, current_task

import anyio
import asynclib
import greenlet
import pytest

import wsloop
from wsloop._loop import watchdog

WAIT = 20


def locked():
    return asyncio.get_running_loop()._home.lock.held()


async def is_set(event):
    assert await asyncio.to_thread(event.wait, WAIT)


def test_code_after_a_library_call_overlaps(mode):
    meeting = threading.Barrier(4, timeout=WAIT)

    async def handler(_):
        assert asynclib.Counter().seen_locked
        return meeting.wait()

    async def main():
        return sorted(await mode.together(handler, 4))

    assert mode.run(main()) == [0, 1, 2, 3]


def test_short_stretches_stay_on_one_worker():
    async def handler():
        for _ in range(2000):
            await asyncio.sleep(0)

    async def main():
        await asyncio.gather(*[handler() for _ in range(8)])
        return sum(worker.park_count for worker in asyncio.get_running_loop().metrics().workers)

    wake_ups = wsloop.run(main(), parallel=True, workers=4)
    assert wake_ups < 8 * 2000 / 20


def test_home_queue_is_offered_only_for_stretches_that_have_been_long():
    """With one worker, an offer stays in the injector for the whole stretch."""

    async def short(offers):
        return offers()

    async def long(offers):
        seen = offers()
        time.sleep(0.0002)
        return seen

    async def settles(handler, expected):
        """Being descheduled makes a short stretch long, or lets home overtake a long one."""
        shared = asyncio.get_running_loop()._runtime.shared
        offers, streak = shared.injector.size, 0
        for _ in range(5000):
            streak = streak + 1 if await asyncio.create_task(handler(offers)) == expected else 0
            if streak == 20:
                return True
            # A worker that is still answering an old offer would leave home's next one queued.
            while not shared.idle.parked():
                await asyncio.sleep(0)
        return False

    async def main():
        return await settles(short, 0), await settles(long, 1)

    assert wsloop.run(main(), parallel=True, workers=1) == (True, True)


def test_stretch_that_turns_long_is_still_handed_over(mode):
    release = threading.Event()

    async def handler():
        for number in range(100):
            await asyncio.sleep(0)
            if number == 99:
                other = wsloop.spawn(unblock())
                assert release.wait(WAIT)
        await other

    async def unblock():
        await asyncio.sleep(0.001)
        await asyncio.create_task(asyncio.sleep(0))
        release.set()

    mode.run_task(handler())


@pytest.mark.skipif(sys.version_info < (3, 12), reason="eager tasks came in 3.12")
def test_eager_first_step_keeps_the_lock(mode):
    async def inner():
        return locked()

    async def child():
        first = [locked(), await inner(), locked()]
        await asyncio.sleep(0)
        return first

    async def task():
        loop = asyncio.get_running_loop()
        direct = asyncio.Task(child(), loop=loop, eager_start=True)
        await asyncio.sleep(0)
        in_library = asynclib.call(lambda: asyncio.Task(child(), loop=loop, eager_start=True))
        return await direct, await in_library

    assert mode.run_task(task()) == ([True] * 3, [True] * 3)


@pytest.mark.skipif(sys.version_info < (3, 12), reason="eager tasks came in 3.12")
def test_only_a_librarys_eager_start_turns_lazy_and_only_in_whole_app_mode(mode):
    async def child():
        return locked()

    async def main():
        loop = asyncio.get_running_loop()
        if sys.version_info < (3, 14):
            ours = asyncio.Task(child(), loop=loop, eager_start=True)
        else:
            ours = asyncio.create_task(child(), eager_start=True)
        theirs = asynclib.start_eagerly(child())
        assert asynclib.call(loop.is_running)
        return ours.done(), theirs.done(), await theirs

    eager = mode.name == "spawn"
    assert mode.run(main()) == (True, eager, eager)


def test_anyio_does_not_cancel_a_running_task_into_its_shield(mode):
    running, cancelled, steps = threading.Event(), threading.Event(), []

    async def task(scope):
        with scope:
            await asyncio.sleep(0)
            running.set()
            assert cancelled.wait(WAIT)
            with anyio.CancelScope(shield=True):
                await asyncio.sleep(0.001)
                steps.append("shielded")
            await asyncio.sleep(WAIT)
            steps.append("missed")

    async def main():
        scope = anyio.CancelScope()
        child = mode.start(task(scope))
        await is_set(running)
        scope.cancel()  # From here anyio retries on every turn, so the loop never idles.
        await asyncio.sleep(0)
        cancelled.set()
        await child
        return scope.cancelled_caught

    assert mode.run(main()) is True
    assert steps == ["shielded"]


def test_busy_home_queue_lets_a_worker_have_the_lock(mode):
    async def task():
        for _ in range(20):
            await asyncio.sleep(0)

    async def main():
        child, turns = mode.start(task()), 0
        while not child.done():
            turns += 1
            await asyncio.sleep(0)
        return turns

    assert mode.run(main()) > 0


@pytest.mark.parametrize("earlier_cancels", [0, 1])
@pytest.mark.parametrize("last_thing", [False, True])
def test_timeout_that_fires_on_a_running_task_is_withdrawn(mode, earlier_cancels, last_thing):
    running, fired, scopes = threading.Event(), threading.Event(), []

    async def task():
        for _ in range(earlier_cancels):
            current_task().cancel()
            with pytest.raises(asyncio.CancelledError):
                await asyncio.sleep(WAIT)
        async with asyncio.timeout(None) as scope:
            scopes.append(scope)
            running.set()
            assert fired.wait(WAIT)
        if not last_thing:
            await asyncio.sleep(0.001)
        return "finished"

    async def main():
        child = mode.start(task())
        await is_set(running)
        scopes[0].reschedule(0)
        while not scopes[0].expired():
            await asyncio.sleep(0)
        fired.set()
        return await child

    assert mode.run(main()) == "finished"


def test_timeout_that_fires_on_a_running_task_lands_at_its_next_await(mode):
    fired = threading.Event()

    async def task():
        async with asyncio.timeout(0.01) as scope:
            asyncio.get_running_loop().call_at(scope.when(), fired.set)
            await asyncio.create_task(asyncio.sleep(0))
            assert fired.wait(WAIT)
            await asyncio.sleep(WAIT)

    with pytest.raises(TimeoutError):
        mode.run_task(task())


def test_logging_an_asyncio_object_while_a_callback_logs(mode):
    log, output = logging.Logger("shared"), io.StringIO()
    log.addHandler(logging.StreamHandler(output))

    async def main():
        loop, queue = asyncio.get_running_loop(), asyncio.Queue()

        async def chatter(_):
            for _ in range(250):
                loop.call_soon_threadsafe(log.info, "callback")
                log.info("%r", queue)
                await asyncio.sleep(0)

        await mode.together(chatter)
        await asyncio.sleep(0)

    mode.run(main())
    assert len(output.getvalue().splitlines()) == 2 * 8 * 250


def test_lazy_import_that_builds_a_queue_while_home_imports_it(mode, tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    name = f"lazy_{mode.name.replace('-', '_')}"
    (tmp_path / f"{name}.py").write_text(
        "import asyncio, time\n"
        "asyncio.get_running_loop().importing.set()\n"
        "time.sleep(0.05)  # Room for the other importer to arrive, if it can.\n"
        "queue = asyncio.Queue()\n"
    )

    async def importer():
        return __import__(name).queue

    async def main():
        importing = asyncio.get_running_loop().importing = threading.Event()
        child = mode.start(importer())
        await is_set(importing)
        return __import__(name).queue is await child

    assert mode.run(main())


def test_fork_from_parallel_code(mode):
    async def in_child():
        return await wsloop.spawn(asyncio.sleep(0, 7))

    async def fork():
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", DeprecationWarning)  # About forking with threads.
            pid = os.fork()
        if pid == 0:
            try:
                logging.Logger("child").info("%r", asyncio.Queue())
                os._exit(wsloop.run(in_child()))
            finally:
                os._exit(1)
        return locked(), os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])

    async def main():
        child, log = mode.start(fork()), logging.Logger("parent")
        log.addHandler(logging.StreamHandler(io.StringIO()))
        while not child.done():
            log.info("holding both locks as often as possible")
            await asyncio.sleep(0)
        return child.result()

    assert mode.run(main()) == (False, 7)


@pytest.mark.slow
def test_watchdog_reports_a_long_wait_with_both_stacks(mode, monkeypatch):
    reports, reported, running = [], threading.Event(), threading.Event()
    hogging, waiters, check_in = threading.Event(), [], watchdog.Watchdog.__call__

    def capture(fd, data):
        reports.append(data.decode())
        reported.set()

    def only_for_the_task(*arguments):
        """The loop's driver may be waiting too, and only the first waiter reports."""
        if threading.get_ident() in waiters:
            check_in(*arguments)

    monkeypatch.setattr(watchdog.Watchdog, "__call__", only_for_the_task)
    monkeypatch.setattr(watchdog, "REPORT_AFTER_SECONDS", 0)
    monkeypatch.setattr(watchdog, "os", type("os", (), {"write": staticmethod(capture)}))

    async def wants_the_lock():
        waiters.append(threading.get_ident())
        running.set()
        assert hogging.wait(WAIT)
        asyncio.Queue()

    async def hogs_the_lock():
        child = mode.start(wants_the_lock())
        await is_set(running)
        hogging.set()
        assert reported.wait(WAIT)
        await child

    mode.run(hogs_the_lock())
    holder, waiter = reports[0].split("waiting for the loop lock:")
    assert "in hogs_the_lock" in holder
    assert "in wants_the_lock" in waiter


def test_task_suspended_in_a_greenlet_resumes_on_its_thread(mode):
    def synchronous():
        total = 0
        for number in range(50):
            total += greenlet.getcurrent().parent.switch(asyncio.sleep(0, number))
            sum(range(5000))
        return total

    async def bridge(_):
        for _ in range(5):
            child = greenlet.greenlet(synchronous)
            outcome = child.switch()
            while not child.dead:
                outcome = child.switch(await outcome)
        return outcome

    async def main():
        results = await mode.together(bridge)
        threads = asyncio.get_running_loop()._runtime.pool.threads()
        return results, sum(thread.pins for thread in threads)

    assert mode.run(main()) == ([sum(range(50))] * 8, 0)


def test_current_task_is_right_on_every_worker_at_once(mode):
    meeting = threading.Barrier(4, timeout=WAIT)

    def from_a_helper():
        return asyncio.current_task()

    async def identify():
        meeting.wait()
        seen = {current_task(), asyncio.current_task(), from_a_helper()}
        meeting.wait()
        return seen, asyncio.get_running_loop()

    async def main():
        tasks = [mode.start(identify()) for _ in range(4)]
        loop = asyncio.get_running_loop()
        return await asyncio.gather(*tasks) == [({task}, loop) for task in tasks]

    assert mode.run(main())


def test_all_tasks_lists_those_of_every_thread(mode):
    meeting = threading.Barrier(4, timeout=WAIT)

    async def make_one(release):
        meeting.wait()
        child = asyncio.create_task(release.wait())
        await asyncio.sleep(0)
        meeting.wait()
        return child, all_tasks()

    async def main():
        release, loop = asyncio.Event(), asyncio.get_running_loop()
        results = await mode.together(lambda _: make_one(release), 4)
        expected = {current_task(), *(child for child, _ in results)}
        views = [all_tasks(), all_tasks(loop), all_tasks(loop=loop), *(seen for _, seen in results)]
        release.set()
        return [len(expected - seen) for seen in views]

    assert mode.run(main()) == [0] * 7
    with pytest.raises(RuntimeError, match="no running event loop"):
        all_tasks()


def test_callbacks_and_tasks_wait_for_a_context_that_is_in_use(mode):
    running, queued, order = threading.Event(), threading.Event(), []

    async def owner():
        running.set()
        assert queued.wait(WAIT)
        order.append("owner")

    async def sharer():
        order.append("task")

    async def main():
        loop, context = asyncio.get_running_loop(), contextvars.Context()
        first = mode.start(owner(), context=context)
        await is_set(running)
        loop.call_soon(order.append, "callback", context=context)
        second = mode.start(sharer(), context=context)
        await asyncio.sleep(0.01)
        queued.set()
        await asyncio.gather(first, second)

    mode.run(main())
    assert order[0] == "owner"
    assert sorted(order[1:]) == ["callback", "task"]


def test_a_futures_earlier_callbacks_run_before_its_waiter_resumes(mode):
    async def wait(_):
        loop, overtaken = asyncio.get_running_loop(), 0
        for _ in range(250):
            future, called = loop.create_future(), []
            future.add_done_callback(called.append)
            mode.start(settle(future))
            await future
            overtaken += not called
        return overtaken

    async def settle(future):
        future.set_result(None)

    async def main():
        return await mode.together(wait)

    assert mode.run(main()) == [0] * 8


def test_a_task_that_is_computing_can_be_asked_about_and_cancelled(mode):
    """It must spin: a thread that blocks lets go of the mutex that a Task holds while it runs."""
    running, answered = threading.Event(), []

    async def compute():
        running.set()
        deadline = time.monotonic() + WAIT
        while not answered:
            assert time.monotonic() < deadline
        return "computed"

    async def main():
        child = mode.start(compute())
        await is_set(running)
        child.add_done_callback(id)
        answered.append((child.done(), child.cancel()))
        return await child

    assert mode.run(main()) == "computed"
    assert answered == [(False, True)]
