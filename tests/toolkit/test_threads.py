"""The primitives under contention, from parallel tasks, threads and other loops."""

import asyncio
import random
import sys
import threading

import anyio
import pytest

import wsloop
import wsloop.anyio
from wsloop._guard.thread import stepping_thread
from wsloop.sync import Closed, Mutex, Notify, RwLock, Semaphore, broadcast, mpsc, oneshot, watch


async def keep_cancelling(tasks):
    choose = random.Random(0).choice
    while not all(task.done() for task in tasks):
        choose(tasks).cancel()
        await asyncio.sleep(0.0002)


async def persist(operation):
    while True:
        try:
            return await operation()
        except asyncio.CancelledError:
            asyncio.current_task().uncancel()


async def under_cancellation(*coroutines):
    """Run each as a parallel task, with cancellations that `persist` must absorb."""
    started = Semaphore(0)

    async def run(coroutine):
        started.add_permits(1)
        results.append(await coroutine)

    results = []
    tasks = [wsloop.spawn(run(coroutine)) for coroutine in coroutines]
    await started.acquire(len(tasks))
    await keep_cancelling(tasks)
    assert not any(task.exception() for task in tasks if not task.cancelled())
    assert len(results) == len(tasks)
    return results


def test_mpsc_delivers_each_value_once(run_in_each_mode):
    async def produce(sender, numbers):
        with sender:
            for number in numbers:
                await persist(lambda: sender.send(number))  # noqa: B023
        return []

    async def consume(receiver):
        received = []
        try:
            while True:
                received.append(await persist(receiver.recv))
        except Closed:
            return received

    async def main():
        sender, receiver = mpsc(2)
        with sender:
            producers = [produce(sender.clone(), range(n, 1500, 3)) for n in range(3)]
        return await under_cancellation(*producers, consume(receiver), consume(receiver))

    results = run_in_each_mode(main())
    assert sorted(number for received in results for number in received) == list(range(1500))


def test_locks_exclude_and_lose_no_permit(run_in_each_mode):
    mutex, lock, semaphore = Mutex(), RwLock(), Semaphore(3)
    counts = {"mutex": 0, "rwlock": 0, "semaphore": 0}

    async def count(name, acquire):
        for _ in range(100):
            with await persist(acquire):
                seen = counts[name]
                await persist(wsloop.yield_now)
                counts[name] = seen + 1

    async def read():
        for _ in range(100):
            with await persist(lock.read):
                seen = counts["rwlock"]
                await persist(wsloop.yield_now)
                assert counts["rwlock"] == seen

    ways = {"mutex": mutex.lock, "rwlock": lock.write, "semaphore": lambda: semaphore.acquire(2)}
    counters = [count(*way) for way in ways.items() for _ in range(3)]
    run_in_each_mode(under_cancellation(*counters, read(), read()))
    assert list(counts.values()) == [300] * 3
    assert semaphore.available_permits() == 3
    assert mutex.try_lock() and lock.try_write()


def test_notify_loses_no_wake_up(run_in_each_mode):
    ping, pong = Notify(), Notify()

    async def play(mine, theirs):
        for turn in range(500):  # noqa: B007
            await persist(mine.notified)
            theirs.notify_one()
        return turn

    ping.notify_one()
    assert run_in_each_mode(under_cancellation(play(ping, pong), play(pong, ping))) == [499, 499]


def test_threads_send_on_every_channel(run_in_each_mode):
    (queue, queued), (news, heard), (count, counted) = mpsc(), broadcast(1024), watch(0)
    replies = [oneshot() for _ in range(3)]

    def send(index):
        for number in range(index, 900, 3):
            queue.try_send(number)
            news.send(number)
            count.send_modify(lambda value: value + 1)
        replies[index][0].send(index)

    async def collect(receiver):
        return sorted([await receiver.recv() for _ in range(900)])

    async def main():
        waits = [collect(queued), collect(heard), collect(news.subscribe())]
        waits += [counted.wait_for(lambda value: value == 900)]
        waits += [receiver.recv() for _, receiver in replies]
        tasks = [wsloop.spawn(wait) for wait in waits]
        await asyncio.gather(*(asyncio.to_thread(send, index) for index in range(3)))
        return await asyncio.gather(*tasks)

    assert run_in_each_mode(main()) == [*[list(range(900))] * 3, 900, 0, 1, 2]


def test_select_loses_no_value(run_in_each_mode):
    async def produce(sender, numbers):
        for number in numbers:
            await persist(lambda: sender.send(number))  # noqa: B023
        return []

    async def through_a_coroutine(receiver):
        return await receiver.recv()

    async def consume(left, right):
        def choose():
            wrap = through_a_coroutine if len(received) % 2 else type(right).recv
            return wsloop.select(left.recv(), wrap(right))

        received = []
        while len(received) < 400:
            received.append((await persist(choose))[1])
        return received

    async def main():
        (one, left), (other, right) = mpsc(1), mpsc(1)
        producers = produce(one, range(200)), produce(other, range(200, 400))
        return await under_cancellation(*producers, consume(left, right))

    assert sorted(max(run_in_each_mode(main()), key=len)) == list(range(400))


def test_token_tree_wakes_every_waiter(run_in_each_mode):
    async def main():
        root = wsloop.CancellationToken()
        tasks = [wsloop.spawn(root.child_token().child_token().cancelled()) for _ in range(200)]
        await asyncio.to_thread(root.cancel)
        return await asyncio.gather(*tasks)

    assert run_in_each_mode(main()) == [None] * 200


async def test_channel_joins_a_stock_loop_to_wsloop():
    sender, receiver = mpsc(1)

    async def produce():
        with sender:
            for number in range(300):
                await sender.send(number)

    thread = threading.Thread(target=asyncio.run, args=(produce(),))
    thread.start()
    assert [number async for number in receiver] == list(range(300))
    thread.join()


def test_waking_a_task_of_a_closed_loop_is_harmless():
    for factory in wsloop.new_event_loop, asyncio.new_event_loop:
        sender, receiver = mpsc()
        loop = factory()
        task = loop.create_task(receiver.recv())
        task._log_destroy_pending = False
        loop.run_until_complete(asyncio.sleep(0))
        loop.close()
        sender.try_send(1)
        assert receiver.try_recv() == 1


def test_anyio_cancels_a_wait():
    async def main():
        _sender, receiver = mpsc()
        with anyio.move_on_after(0.001) as scope:
            async with anyio.create_task_group() as group:
                group.start_soon(receiver.recv)
                await receiver.recv()
        return scope.cancelled_caught

    assert wsloop.anyio.run(main)


hidden_awaitables = pytest.mark.skipif(
    (3, 12) <= sys.version_info < (3, 14),
    reason="these statements take the lock on 3.12 and 3.13, as docs/toolkit.md says",
)


@pytest.mark.parametrize("form", ["await", pytest.param("async with/for", marks=hidden_awaitables)])
async def test_ready_operations_never_take_the_loop_lock(form):
    """Home keeps the lock from before they start until they have all finished."""
    go, finished, in_stretch = threading.Event(), threading.Event(), threading.Event()
    mutex, lock, semaphore, notify = Mutex(), RwLock(), Semaphore(2), Notify()
    (sender, receiver), (news, heard), (setting, settings) = mpsc(2), broadcast(2), watch(0)
    token, select = wsloop.CancellationToken().child_token(), wsloop.select
    listener = asyncio.ensure_future(news.subscribe().recv())

    async def operate():
        assert not stepping_thread().locked
        in_stretch.set()
        go.wait()
        if form == "await":
            with await mutex.lock(), await semaphore.acquire(), await lock.write():
                await sender.send(1)
        else:
            async with mutex, semaphore, semaphore.acquire(), lock.write():
                await sender.send(1)
                await sender.send(2)
            async for _ in receiver:
                break
        await receiver.recv()
        news.send(3)  # This wakes an ordinary task.
        await heard.recv()
        setting.send(4)
        await settings.changed()
        notify.notify_one()
        await notify.notified()
        token.cancel()
        await select(receiver.recv(), token.cancelled())
        finished.set()

    await asyncio.sleep(0)
    task = wsloop.spawn(operate())
    await asyncio.to_thread(in_stretch.wait)
    go.set()
    assert finished.wait(10)
    await task
    assert await listener == 3


@pytest.mark.parametrize("factory", [wsloop.new_event_loop, asyncio.new_event_loop])
def test_budget_is_128_ready_operations(factory):
    async def main():
        mutex, marks, done = Mutex(), [], 0
        await asyncio.wait([asyncio.create_task(asyncio.sleep(0))])

        def mark():
            marks.append(done)
            asyncio.get_running_loop().call_soon(mark)

        asyncio.get_running_loop().call_soon(mark)
        while len(marks) < 3:
            async with mutex:
                done += 1
        return marks[2] - marks[1]

    with asyncio.Runner(loop_factory=factory) as runner:
        assert runner.run(main()) == 128


@pytest.mark.parametrize("parallel", ["auto", True, False])
def test_task_on_a_ready_channel_cannot_starve_its_worker(parallel):
    async def stop(token):
        token.cancel()

    async def spin():
        (sender, receiver), token = mpsc(), wsloop.CancellationToken()
        stopper = wsloop.spawn(stop(token))
        while not token.is_cancelled():
            sender.try_send(0)
            await wsloop.select(receiver.recv())
        await stopper

    async def main():
        await wsloop.spawn(spin())
        return asyncio.get_running_loop().metrics().budget_forced_yield_count

    assert wsloop.run(main(), workers=1, parallel=parallel) >= 1


@pytest.mark.parametrize("parallel", ["auto", True])
def test_eight_tasks_block_in_place_at_once_on_one_worker(parallel):
    barrier = threading.Barrier(8)

    async def block():
        return wsloop.block_in_place(barrier.wait, 5)  # Too soon for the monitor to free all.

    async def main():
        return await asyncio.gather(*(wsloop.spawn(block()) for _ in range(8)))

    assert sorted(wsloop.run(main(), workers=1, parallel=parallel)) == list(range(8))


async def test_block_in_place_points_to_spawn_blocking():
    with pytest.raises(RuntimeError, match="spawn_blocking"):
        wsloop.block_in_place(print)
    assert await asyncio.to_thread(wsloop.block_in_place, abs, -1) == 1


@pytest.mark.options(workers=1)
@pytest.mark.parametrize("pinned", [False, True])
async def test_yield_now_lets_the_workers_other_tasks_run(pinned):
    if pinned:
        pytest.importorskip("asgiref.local").Local().language = "fr"

    async def note(order):
        order.append("other")

    async def yielding():
        order = []
        other = wsloop.spawn(note(order))
        await wsloop.yield_now()
        order.append("yielder")
        await other
        return order

    assert await wsloop.spawn(yielding()) == ["other", "yielder"]
