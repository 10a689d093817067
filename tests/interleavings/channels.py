"""Scenarios for wsloop.sync, whose waiters any thread may wake or cancel."""

import asyncio

import wsloop
from tests.interleavings.controller import point, until
from tests.interleavings.loop import any_mode, new_loop
from tests.interleavings.scheduler import Room, assert_each_once, beside
from wsloop import sync


def run(random, main):
    with new_loop(**any_mode(random)) as loop:
        return loop.run_until_complete(main)


def start(random, coroutine):
    """On a worker, mostly; otherwise as an ordinary task."""
    return (wsloop.spawn if random.random() < 0.75 else asyncio.create_task)(coroutine)


async def cancel_soon(random, task):
    for _ in range(random.randrange(5)):
        await asyncio.sleep(0)
    task.cancel()
    await asyncio.wait([task])


def mpsc_delivers_each_value_once_and_in_order(random):
    async def produce(sender, values):
        for value in values:
            await sender.send(value)
        sender.close()

    async def consume(receiver):
        return [value async for value in receiver]

    async def main():
        sender, receiver = sync.mpsc(1)
        work = consume(receiver), produce(sender.clone(), "ab"), produce(sender, "xy")
        return (await asyncio.gather(*[start(random, each) for each in work]))[0]

    received = run(random, main())
    assert sorted(received, key=lambda value: value in "xy") == list("abxy"), received


def cancelled_receiver_loses_no_value(random):
    """The values come from a thread that has no loop."""
    sender, receiver = sync.mpsc()
    received = []

    def produce():
        for value in "abc":
            sender.try_send(value)
        sender.close()

    async def consume():
        async for value in receiver:
            received.append(value)

    async def main():
        first = start(random, consume())
        with beside(produce):
            await cancel_soon(random, first)
        await start(random, consume())

    run(random, main())
    assert received == list("abc"), f"not exactly once: {received}"


def thread_wakes_a_task_that_is_about_to_wait(random):
    sender, receiver = sync.oneshot()
    receiving = []

    def send():
        until(lambda: receiving)
        sender.send("value")

    async def receive():
        receiving.append(True)
        return await receiver.recv()

    async def main():
        return await start(random, receive())

    with beside(send):
        assert run(random, main()) == "value"


def cancelled_waiter_passes_the_mutex_on(random):
    mutex, room, entered = sync.Mutex(), Room(), []

    async def enter(name):
        async with mutex:
            room.visit()
            await asyncio.sleep(0)
            entered.append(name)

    async def main():
        first, victim, last = (start(random, enter(name)) for name in "abc")
        await cancel_soon(random, victim)
        await asyncio.gather(first, last)

    run(random, main())
    assert_each_once([name for name in entered if name != "b"], "ac")
    assert not mutex.locked()


def cancelled_waiter_passes_its_notification_on(random):
    notify, woken = sync.Notify(), []

    async def wait(name):
        await notify.notified()
        woken.append(name)

    async def notify_one():
        point()
        notify.notify_one()

    async def main():
        work = wait("victim"), wait("other"), notify_one()
        victim, other, notifier = (start(random, each) for each in work)
        await cancel_soon(random, victim)
        await notifier
        if "victim" in woken:
            notify.notify_one()  # It had the first one.
        await other

    run(random, main())
    assert "other" in woken


def select_takes_one_value_and_leaves_the_other(random):
    async def send(sender, value):
        await sender.send(value)

    async def choose(left, right):
        return [(await wsloop.select(left.recv(), right.recv(), biased=True))[1] for _ in range(2)]

    async def main():
        (to_left, left), (to_right, right) = sync.mpsc(1), sync.mpsc(1)
        work = choose(left, right), send(to_left, "a"), send(to_right, "b")
        return (await asyncio.gather(*[start(random, each) for each in work]))[0]

    assert_each_once(run(random, main()), "ab")


SCENARIOS = [
    mpsc_delivers_each_value_once_and_in_order,
    cancelled_receiver_loses_no_value,
    thread_wakes_a_task_that_is_about_to_wait,
    cancelled_waiter_passes_the_mutex_on,
    cancelled_waiter_passes_its_notification_on,
    select_takes_one_value_and_leaves_the_other,
]
