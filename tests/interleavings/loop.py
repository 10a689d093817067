"""Scenarios for a whole loop: its inbox, poller, guard and workers together."""

import asyncio
import contextlib

import wsloop
from tests.interleavings.controller import controller, point, until
from tests.interleavings.scheduler import Room, assert_each_once, beside


@contextlib.contextmanager
def new_loop(**options):
    loop = wsloop.new_event_loop(**options)
    loop.set_exception_handler(lambda _, context: controller.fail(context))
    yield loop
    loop.close()


def any_mode(random):
    """Spawned tasks alone on the workers, or whole-app mode, where they drive the loop too."""
    return {"workers": random.choice([1, 2]), "parallel": random.choice(["auto", ["tests"]])}


def call_from_another_thread_wakes_the_loop(random):
    ran = []

    def call():
        for number in range(3):
            loop.call_soon_threadsafe(ran.append, number)
            until(lambda number=number: number in ran)
        loop.call_soon_threadsafe(loop.stop)

    with new_loop(parallel=False) as loop, beside(call):
        loop.run_forever()
    assert ran == [0, 1, 2]


def spawn_from_another_thread_wakes_the_loop(random):
    ran = []

    async def note(number):
        ran.append(number)

    async def main():
        await loop.create_task(note(0))  # In whole-app mode, a worker now drives the loop.
        await finished

    def spawn():
        for number in (1, 2):
            until(lambda number=number: number - 1 in ran)
            loop.spawn(note(number))
        until(lambda: 2 in ran)
        loop.call_soon_threadsafe(finished.set_result, None)

    async def wait():
        await loop.create_task(main())

    with new_loop(**any_mode(random)) as loop:
        finished = loop.create_future()
        with beside(spawn):
            loop.run_until_complete(wait())
    assert ran == [0, 1, 2]


def parallel_tasks_share_asyncios_lock_and_queue(random):
    room, received = Room(), []

    async def produce(items):
        for item in items:
            async with lock:
                room.visit()
            await queue.put(item)

    async def consume():
        for _ in range(4):
            received.append(await queue.get())

    async def main():
        await asyncio.gather(*map(wsloop.spawn, [produce("ab"), produce("cd"), consume()]))

    lock, queue = asyncio.Lock(), asyncio.Queue(1)
    with new_loop(**any_mode(random)) as loop:
        loop.run_until_complete(main())
    assert_each_once(received, "abcd")


def cancellation_reaches_a_running_task(random):
    started, ended = [], []

    async def victim():
        try:
            started.append(True)
            for _ in range(2):
                point()
                await asyncio.sleep(0)
            await loop.create_future()
        finally:
            ended.append(True)

    async def main():
        task = wsloop.spawn(victim())
        for _ in range(random.randrange(4)):
            await asyncio.sleep(0)
        task.cancel()
        await asyncio.wait([task])
        assert task.cancelled()

    with new_loop(**any_mode(random)) as loop:
        loop.run_until_complete(main())
    assert ended == started


SCENARIOS = [
    call_from_another_thread_wakes_the_loop,
    spawn_from_another_thread_wakes_the_loop,
    parallel_tasks_share_asyncios_lock_and_queue,
    cancellation_reaches_a_running_task,
]
