"""select, JoinSet and CancellationToken."""

import asyncio
import gc
import weakref

import pytest

import wsloop
from wsloop import CancellationToken, JoinSet, select
from wsloop.sync import Closed, Mutex, mpsc, oneshot


async def wrapped(awaitable):
    return await awaitable


# A `wrapped` loser that never starts cannot close what it was given, as with any coroutine.
pytestmark = pytest.mark.filterwarnings("ignore:.*was never awaited")
either_way = pytest.mark.parametrize("wrap", [lambda wait: wait, wrapped], ids=["inline", "tasks"])


@either_way
async def test_select_is_fair_unless_biased(wrap):
    (one, left), (other, right) = mpsc(), mpsc()
    for _ in range(200):
        one.try_send("left")
        other.try_send("right")
    fair = {await select(wrap(left.recv()), None, wrap(right.recv())) for _ in range(100)}
    assert fair == {(0, "left"), (2, "right")}
    biased = {await select(wrap(left.recv()), right.recv(), biased=True) for _ in range(50)}
    assert biased == {(0, "left")}
    assert left.len() + right.len() == 250


@either_way
async def test_loser_that_was_woken_too_keeps_its_value_and_its_permit(begin, wrap):
    (one, left), (other, right), mutex = mpsc(), mpsc(), Mutex()
    guard = mutex.try_lock()
    race = await begin(select(left.recv(), wrap(right.recv()), mutex.lock(), biased=True))
    await asyncio.sleep(0)
    one.try_send(1)
    other.try_send(2)
    guard.release()
    assert await race == (0, 1)
    assert right.try_recv() == 2
    assert not mutex.locked()


@either_way
@pytest.mark.parametrize("turns", range(6))
async def test_cancelled_select_loses_neither_value_nor_cancellation(begin, wrap, turns):
    sender, receiver = mpsc()
    received = []

    async def receive():
        received.append((await select(wrap(receiver.recv()), wrap(sender.closed())))[1])
        await asyncio.Event().wait()

    task = await begin(receive())
    sender.try_send("value")
    for _ in range(turns):
        await asyncio.sleep(0)
    task.cancel("why")
    with pytest.raises(asyncio.CancelledError, match="why"):
        await task
    assert len(received) + receiver.len() == 1


@pytest.mark.parametrize("start", [asyncio.create_task, wsloop.spawn])
async def test_timeout_that_comes_after_the_winner_is_withdrawn(start):
    async def slow_to_cancel(timeout):
        try:
            await asyncio.Event().wait()
        finally:
            timeout.reschedule(0)
            await asyncio.sleep(0.01)

    async def race():
        async with asyncio.timeout(None) as timeout:
            result = await select(slow_to_cancel(timeout), asyncio.sleep(0, "won"), biased=True)
        await asyncio.sleep(0.001)
        return result, timeout.expired()

    assert await start(race()) == ((1, "won"), True)


def test_cancellation_that_comes_after_the_winner_is_only_put_off(run_in_each_mode):
    results = []

    async def cancel_on_losing(task):
        try:
            await asyncio.Event().wait()
        finally:
            task.cancel("why")

    async def race():
        loser = cancel_on_losing(asyncio.current_task())
        results.append(await select(loser, asyncio.sleep(0, "won"), biased=True))
        await asyncio.Event().wait()

    async def main():
        with pytest.raises(asyncio.CancelledError, match="why"):
            await wsloop.spawn(race())

    run_in_each_mode(main())
    assert results == [(1, "won")]


async def test_losers_end_first_but_tasks_and_futures_run_on():
    ended = []

    async def loser():
        try:
            await asyncio.Event().wait()
        finally:
            await asyncio.sleep(0)
            ended.append(True)

    future = asyncio.Future()
    assert await select(loser(), future, asyncio.sleep(0, "won")) == (2, "won")
    assert ended
    future.set_result("later")
    assert await select(future) == (0, "later")


async def test_timeout_inside_a_branch_is_that_branchs_own():
    async def patient():
        with pytest.raises(TimeoutError):
            async with asyncio.timeout(0):
                await asyncio.Event().wait()
        return "went on"

    assert await select(asyncio.Event().wait(), patient()) == (1, "went on")


@either_way
async def test_winners_error_is_raised(wrap):
    sender, receiver = oneshot()
    sender.close()
    with pytest.raises(Closed):
        await select(wrap(receiver), CancellationToken().cancelled())


def test_select_refuses_what_it_cannot_wait_for():
    with pytest.raises(ValueError, match="for ever"):
        select(None)
    with pytest.raises(TypeError, match="its own argument"):
        select(asyncio.sleep(1), [])


def test_token_reaches_descendants_only():
    root = CancellationToken()
    child, sibling = root.child_token(), root.child_token()
    grandchild = child.child_token()
    with child:
        assert not grandchild.is_cancelled()
    tokens = root, child, sibling, grandchild, child.child_token()
    assert [token.is_cancelled() for token in tokens] == [False, True, False, True, True]


async def test_root_keeps_a_waiting_task_alive_but_no_unused_child(begin):
    root = CancellationToken()
    unused = weakref.ref(root.child_token())
    waiting = weakref.ref(await begin(root.child_token().cancelled()))
    gc.collect()
    assert unused() is None
    task = waiting()
    root.cancel()
    await task


def test_deep_chain_of_tokens():
    root = token = CancellationToken()
    for _ in range(200_000):
        token = token.child_token()
    root.cancel()
    assert token.is_cancelled()


async def test_run_until_cancelled(begin):
    token = CancellationToken()
    assert await token.run_until_cancelled(asyncio.sleep(0, "done")) == "done"
    stopped = await begin(token.run_until_cancelled(asyncio.Event().wait()))
    token.cancel()
    assert await stopped is None
    sender, receiver = mpsc()
    assert await token.run_until_cancelled(sender.send(1)) is None
    assert receiver.is_empty()


async def test_join_set_gives_tasks_as_they_finish(begin):
    tasks = JoinSet()
    assert await tasks.join_next() is None
    gates = [oneshot() for _ in range(3)]
    spawned = [tasks.spawn(wrapped(receiver)) for _, receiver in gates]
    assert (len(tasks), tasks.try_join_next()) == (3, None)
    abandoned = await begin(tasks.join_next())
    abandoned.cancel()
    gates[2][0].close()
    assert await tasks.join_next() is spawned[2]
    assert isinstance(spawned[2].exception(), Closed)
    gates[0][0].send(0)
    assert await tasks.join_next() is spawned[0]
    tasks.abort_all()
    assert [task.cancelled() async for task in tasks] == [True]
    assert len(tasks) == 0


async def test_join_all_ends_the_rest_on_a_failure():
    async def fail():
        raise ZeroDivisionError

    tasks = JoinSet()
    slow = tasks.spawn_local(asyncio.Event().wait())
    tasks.spawn(fail())
    with pytest.raises(ZeroDivisionError):
        await tasks.join_all()
    assert slow.cancelled()


async def test_detached_tasks_run_on(begin):
    sender, receiver = oneshot()
    async with JoinSet() as tasks:
        detached = tasks.spawn(wrapped(receiver))
        joining = await begin(tasks.join_next())
        tasks.detach_all()
        assert await joining is None
        ended = tasks.spawn(asyncio.Event().wait())
    assert ended.cancelled()
    sender.send(1)
    assert await detached == 1


def test_join_set_shared_by_parallel_tasks(run_in_each_mode):
    async def fill(tasks, numbers):
        for number in numbers:
            tasks.spawn(asyncio.sleep(0, number))

    async def main():
        tasks = JoinSet()
        await asyncio.gather(*(wsloop.spawn(fill(tasks, range(n, 300, 3))) for n in range(3)))
        return await wsloop.spawn(tasks.join_all())

    assert sorted(run_in_each_mode(main())) == list(range(300))
