"""Spawned tasks are asyncio's own, and the scheduler keeps its promises to them."""

import asyncio
import contextvars
import gc
import socket
import sys
import threading
import time
import weakref

import pytest

import wsloop
from wsloop._cpython.imports import Import

WAIT = 20


@pytest.fixture(params=["auto", True, False], ids=["default", "whole-app", "current-thread"])
def run(request):
    return lambda main, **options: wsloop.run(main, parallel=request.param, workers=4, **options)


@pytest.fixture(params=["auto", True], ids=["default", "whole-app"])
def parallel(request):
    return request.param


def test_spawned_tasks_are_real_tasks(run):
    label = contextvars.ContextVar("label")

    async def child(gate):
        label.set(label.get() + " child")
        await asyncio.sleep(0.001)
        return await gate, label.get(), asyncio.current_task(), asyncio.get_running_loop()

    async def parent():
        gate = asyncio.get_running_loop().create_future()
        task = wsloop.spawn(child(gate), name="child")
        assert type(task) is asyncio.Task
        assert task in asyncio.all_tasks()
        assert task.get_name() == "child"
        gate.get_loop().call_later(0.002, gate.set_result, 5)
        assert await task == (5, "root child", task, task.get_loop())
        return label.get()

    async def main():
        label.set("root")
        return await asyncio.gather(*[wsloop.spawn(parent()) for _ in range(8)])

    assert run(main()) == ["root"] * 8


@pytest.mark.parametrize("debug", [False, True])
def test_errors_cancellation_and_timeouts(run, debug):
    async def fail():
        raise LookupError

    async def main():
        with pytest.raises(LookupError):
            await wsloop.spawn(fail())
        sleeper = wsloop.spawn(asyncio.sleep(WAIT))
        with pytest.raises(TimeoutError):
            await asyncio.wait_for(sleeper, 0.001)
        other = wsloop.spawn(asyncio.sleep(WAIT))
        other.cancel("why")
        with pytest.raises(asyncio.CancelledError, match="why"):
            await other
        return sleeper.cancelled()

    assert run(main(), debug=debug)


@pytest.mark.parametrize("debug", [False, True])
def test_loop_spawn_from_other_threads(run, debug):
    async def double(number):
        return number * 2

    async def main():
        loop = asyncio.get_running_loop()

        def submit():
            return [loop.spawn(double(number)) for number in range(50)]

        batches = await asyncio.gather(*[asyncio.to_thread(submit) for _ in range(4)])
        return [await asyncio.gather(*batch) for batch in batches]

    assert run(main(), debug=debug) == [list(range(0, 100, 2))] * 4


def test_nothing_runs_while_the_loop_is_stopped(parallel):
    started = threading.Event()

    async def job():
        started.set()
        return 1

    loop = wsloop.new_event_loop(parallel=parallel)
    task = loop.spawn(job())
    assert not started.wait(0.05)
    assert loop.run_until_complete(task) == 1
    loop.close()
    with pytest.raises(RuntimeError, match="closed"):
        loop.spawn(coroutine := job())
    coroutine.close()


def test_run_cancels_spawned_tasks_at_the_end(run):
    cleaned = []

    async def background(ready):
        try:
            ready.set()
            await asyncio.sleep(WAIT)
        finally:
            await asyncio.sleep(0)
            cleaned.append(1)

    async def main():
        for _ in range(8):
            wsloop.spawn(background(ready := asyncio.Event()))
            await ready.wait()

    before = set(threading.enumerate())
    run(main())
    assert cleaned == [1] * 8
    assert set(threading.enumerate()) <= before


def test_finished_tasks_are_freed(run):
    async def main():
        tasks = [wsloop.spawn(asyncio.sleep(0)) for _ in range(100)]
        await asyncio.gather(*tasks)
        alive = weakref.WeakSet(tasks)
        del tasks
        await asyncio.sleep(0)
        gc.collect()
        return len(alive)

    assert run(main()) == 0


def test_misuse_names_the_fix(run):
    async def work():
        pass

    async def main():
        with pytest.raises(TypeError, match=r"call it first, as in spawn\(work\(\)\)"):
            wsloop.spawn(work)
        with pytest.raises(TypeError, match="for a coroutine, use spawn"):
            wsloop.spawn_blocking(work)

    async def on_stock_asyncio():
        with pytest.raises(RuntimeError, match=r"wsloop\.run"):
            wsloop.spawn(coroutine := work())
        await coroutine

    run(main())
    asyncio.run(on_stock_asyncio())


def test_current_thread_flavour_starts_no_thread():
    async def where():
        await wsloop.yield_now()
        return threading.current_thread(), set(threading.enumerate())

    async def main():
        return await wsloop.spawn(where()), asyncio.get_running_loop().metrics().workers

    expected = threading.main_thread(), set(threading.enumerate())
    assert wsloop.run(main(), parallel=False) == (expected, ())


def test_yield_now_lets_the_workers_queue_go_first():
    order = []

    async def note(name):
        order.append(name)

    async def yielder():
        children = [wsloop.spawn(note(number)) for number in range(5)]
        await wsloop.yield_now()
        order.append("yielder")
        await asyncio.gather(*children)

    async def main():
        await wsloop.spawn(yielder())

    wsloop.run(main(), workers=1)
    assert order[-1] == "yielder"
    assert sorted(order[:-1]) == list(range(5))


def test_uneven_tree_is_stolen_and_uses_the_lifo_slot():
    async def tree(leaves):
        if leaves == 1:
            time.sleep(0.001)
            return 1
        small = max(1, leaves // 4)
        first, second = wsloop.spawn(tree(small)), wsloop.spawn(tree(leaves - small))
        return await first + await second

    async def main():
        return await wsloop.spawn(tree(200)), asyncio.get_running_loop().metrics()

    total, metrics = wsloop.run(main(), workers=2)
    assert (total, metrics.spawned_tasks_count) == (200, 399)
    assert all(worker.poll_count for worker in metrics.workers)
    assert sum(worker.steal_count for worker in metrics.workers) > 0
    assert sum(worker.lifo_poll_count for worker in metrics.workers) > 0


@pytest.mark.parametrize("workers", [2, pytest.param(1, marks=pytest.mark.slow)])
def test_blocked_parent_does_not_stall_the_child_in_its_slot(parallel, workers):
    finished = threading.Event()

    async def child():
        await asyncio.sleep(0.01)
        finished.set()

    async def parent():
        task = wsloop.spawn(child())
        assert finished.wait(WAIT)
        await task

    async def main():
        await wsloop.spawn(parent())

    wsloop.run(main(), workers=workers, parallel=parallel)


def test_stuck_workers_stall_no_timer_no_socket_and_no_callback(parallel):
    stuck, release = threading.Barrier(3, timeout=WAIT), threading.Event()
    start = wsloop.spawn if parallel == "auto" else asyncio.create_task

    async def block():
        stuck.wait()
        return release.wait(WAIT)

    async def main():
        loop = asyncio.get_running_loop()
        blockers = [start(block()) for _ in range(2)]
        await asyncio.to_thread(stuck.wait)
        waiting = start(asyncio.sleep(0, "ran"))
        await asyncio.sleep(0.001)
        near, far = socket.socketpair()
        with near, far:
            near.setblocking(False)
            loop.call_later(0.001, far.send, b"x")
            received = await loop.sock_recv(near, 1)
        release.set()
        return received, await asyncio.gather(*blockers, waiting)

    assert wsloop.run(main(), workers=2, parallel=parallel) == (b"x", [True, True, "ran"])


def test_idle_threads_do_not_wake(parallel):
    def wake_ups():
        total = 0
        for thread in threading.enumerate():
            if thread.name.startswith(("wsloop-worker", "wsloop-monitor")):
                with open(f"/proc/self/task/{thread.native_id}/status") as status:
                    total += sum(int(line.split()[1]) for line in status if "ctxt_sw" in line)
        return total

    async def main():
        await asyncio.gather(*[wsloop.spawn(asyncio.sleep(0)) for _ in range(20)])
        await asyncio.sleep(0.05)
        before = wake_ups()
        await asyncio.sleep(0.3)
        return before, wake_ups() - before

    before, while_idle = wsloop.run(main(), workers=2, parallel=parallel)
    assert before > 0
    assert while_idle < 20  # A thread that ticked every millisecond would make 300.


def test_a_step_of_many_short_stretches_stalls_no_timer():
    async def busy():
        loop, fired = asyncio.get_running_loop(), []
        done = loop.create_future()
        done.set_result(None)
        for number in range(12):
            loop.call_later(0.002, fired.append, number)
            await asyncio.sleep(0)
            while number not in fired:
                await done  # Takes the lock and drops it, without suspending.
        return fired

    async def main():
        return await asyncio.create_task(busy())

    assert wsloop.run(main(), parallel=True, workers=2) == list(range(12))


def test_an_import_is_noticed_although_another_module_has_gone(monkeypatch):
    monkeypatch.setitem(sys.modules, "leaving", sys)
    arrival = Import("arriving")
    assert [arrival.has_happened(), arrival.has_happened()] == [False, False]
    monkeypatch.delitem(sys.modules, "leaving")
    monkeypatch.setitem(sys.modules, "arriving", sys)
    assert arrival.has_happened()
