"""Parallel tasks share asyncio's own objects, thousands of rounds each."""

import asyncio
import os
import socket
import struct
import sys

import asynclib
import pytest

TASKS = 8
ROUNDS = int(os.environ.get("GUARD_ROUNDS", "250"))  # For each task.


def spin(amount=200):
    for _ in range(amount):
        pass


def test_lock_excludes(mode):
    async def main():
        lock, total = asyncio.Lock(), 0

        async def add(_):
            nonlocal total
            for _ in range(ROUNDS):
                async with lock:
                    seen = total
                    spin()
                    total = seen + 1

        await mode.together(add)
        return total, lock.locked()

    assert mode.run(main()) == (TASKS * ROUNDS, False)


def test_semaphore_limits(mode):
    async def main():
        semaphore, inside, filled = asyncio.BoundedSemaphore(3), set(), asyncio.Event()

        async def enter(index):
            crowds = []
            for _ in range(ROUNDS):
                async with semaphore:
                    inside.add(index)
                    crowds.append(len(inside))
                    if crowds[-1] >= 3:
                        filled.set()
                    await filled.wait()  # Or the tasks might never happen to overlap.
                    await asyncio.sleep(0)
                    crowds.append(len(inside))
                    inside.remove(index)
            return max(crowds)

        return max(await mode.together(enter)), semaphore._value

    assert mode.run(main()) == (3, 3)


@pytest.mark.parametrize("kind", [asyncio.Lock, asyncio.BoundedSemaphore])
def test_acquire_and_release_called_by_hand(mode, kind):
    async def main():
        lock, total = kind(), 0

        async def add(_):
            nonlocal total
            for number in range(ROUNDS):
                await lock.acquire()
                seen = total
                spin()
                total = seen + 1
                lock.release()
                spin(number % 50 * 100)

        await mode.together(add)
        return total, lock.locked()

    assert mode.run(main()) == (TASKS * ROUNDS, False)


def test_events_pass_a_token_round_a_ring(mode):
    async def main():
        events, order = [asyncio.Event() for _ in range(TASKS)], []

        async def relay(index):
            for _ in range(ROUNDS):
                await events[index].wait()
                order.append(index)
                events[index].clear()
                events[(index + 1) % TASKS].set()

        events[0].set()
        await mode.together(relay)
        return order

    assert mode.run(main()) == list(range(TASKS)) * ROUNDS


def test_condition_takes_turns(mode):
    async def main():
        condition, order = asyncio.Condition(), []

        async def take_turns(index):
            for _ in range(ROUNDS):
                async with condition:
                    await condition.wait_for(lambda: len(order) % TASKS == index)
                    order.append(index)
                    condition.notify_all()

        await mode.together(take_turns)
        return order

    assert mode.run(main()) == list(range(TASKS)) * ROUNDS


def test_barrier_gives_each_party_its_own_index(mode):
    async def main():
        barrier = asyncio.Barrier(TASKS)

        async def meet(_):
            return [await barrier.wait() for _ in range(ROUNDS)]

        return await mode.together(meet)

    rounds = zip(*mode.run(main()), strict=True)
    assert [sorted(indexes) for indexes in rounds] == [list(range(TASKS))] * ROUNDS


def test_bounded_queue_delivers_everything_once(mode):
    async def main():
        queue = asyncio.Queue(2)

        async def produce(index):
            for number in range(ROUNDS):
                await queue.put(index * ROUNDS + number)

        async def consume(_):
            items = []
            for _ in range(ROUNDS):
                items.append(await queue.get())
                queue.task_done()
            return items

        _, batches = await asyncio.gather(mode.together(produce), mode.together(consume))
        await queue.join()
        return sorted(item for batch in batches for item in batch)

    assert mode.run(main()) == list(range(TASKS * ROUNDS))


def test_draining_a_queue_never_raises(mode):
    async def main():
        queue, taken = asyncio.Queue(), []

        async def drain(index):
            for _ in range(ROUNDS):
                queue.put_nowait(index)
                await asyncio.sleep(0)
                while not queue.empty():
                    spin()
                    taken.append(queue.get_nowait())
                await asyncio.sleep(0)

        await mode.together(drain)
        return len(taken)

    assert mode.run(main()) == TASKS * ROUNDS


def test_many_tasks_race_to_finish_and_await_one_future(mode):
    async def main():
        futures = [asyncio.get_running_loop().create_future() for _ in range(ROUNDS)]

        def settle(future, index):
            if not future.done():
                spin()
                future.set_result(index)

        async def race(index):
            results = []
            for number, future in enumerate(futures):
                if number % 4 == index % 4:
                    settle(future, index)
                results.append(await future)
            return results

        return await mode.together(race)

    results = mode.run(main())
    assert results == [results[0]] * TASKS


def test_each_library_call_is_atomic(mode):
    async def main():
        counter = asynclib.Counter()

        async def add(_):
            for _ in range(ROUNDS * 4):
                counter.add()

        await mode.together(add)
        return counter.value

    assert mode.run(main()) == TASKS * ROUNDS * 4


def test_task_group_children_add_children(mode):
    async def main():
        leaves = []

        async def grow(group, depth):
            spin()
            if depth == 0:
                leaves.append(1)
                return
            group.create_task(grow(group, depth - 1))
            await mode.start(grow(group, depth - 1))

        async def plant(_):
            async with asyncio.TaskGroup() as group:
                group.create_task(grow(group, 8))

        await mode.together(plant)
        return len(leaves)

    assert mode.run(main()) == TASKS * 2**8


def test_failing_child_of_a_running_parent_leaves_no_cancellation(mode):
    async def fail():
        raise LookupError

    async def parent(_):
        caught = 0
        for number in range(ROUNDS):
            try:
                async with asyncio.TaskGroup() as group:
                    group.create_task(fail())
                    await asyncio.sleep(0)
                    spin(number % 250 * 20)
            except* LookupError:
                caught += 1
            await asyncio.sleep(0)
        return caught

    async def main():
        return await mode.together(parent)

    assert mode.run(main()) == [ROUNDS] * TASKS


def test_gather_wait_wait_for_and_shield(mode):
    async def echo(value):
        await asyncio.sleep(0)
        return value

    async def combine(_):
        for number in range(ROUNDS):
            children = [mode.start(echo(number + offset)) for offset in range(4)]
            assert await asyncio.wait_for(children[0], 30) == number
            assert await asyncio.shield(children[1]) == number + 1
            done, pending = await asyncio.wait(children[2:])
            assert (len(done), pending) == (2, set())
            assert await asyncio.gather(*children) == list(range(number, number + 4))
        return number + 1

    async def main():
        return await mode.together(combine)

    assert mode.run(main()) == [ROUNDS] * TASKS


def test_timeouts_that_race_with_their_bodies_leave_no_cancellation(mode):
    async def body(amount):
        await asyncio.sleep(0)
        spin(amount)

    async def race(_):
        for number in range(ROUNDS):
            try:
                async with asyncio.timeout(number % 5 * 1e-4):
                    await body(number % 250 * 40)
                await asyncio.wait_for(body(number % 250 * 10), number % 3 * 1e-4)
            except TimeoutError:
                pass
            await asyncio.sleep(0)
        return asyncio.current_task().cancelling()

    async def main():
        return await mode.together(race)

    assert mode.run(main()) == [0] * TASKS


def test_no_cancellation_is_lost(mode):
    async def endless():
        while True:
            spin()
            await asyncio.sleep(0)

    async def brief(ended):
        spin(2000)
        ended.append(True)

    async def cancel(_):
        for number in range(ROUNDS):
            ended = []
            task = mode.start(endless() if number % 2 else brief(ended))
            for _ in range(number % 4 + 1):
                await asyncio.sleep(0)
            accepted = task.cancel()
            await asyncio.wait([task])
            # One that comes during the last step counts as after it.
            assert task.cancelled() == (not ended)
            assert accepted or ended
        return number + 1

    async def main():
        return await mode.together(cancel)

    assert mode.run(main()) == [ROUNDS] * TASKS


@pytest.mark.parametrize("through", ["stream", "transport"])
def test_two_writes_in_a_row_are_never_torn(mode, through):
    async def main():
        near, far = socket.socketpair()
        _, writer = await asyncio.open_connection(sock=near)
        reader, far_writer = await asyncio.open_connection(sock=far)
        target = writer if through == "stream" else writer.transport

        async def send(index):
            for number in range(ROUNDS):
                body = bytes([index]) * (number % 50 + 1)
                target.write(struct.pack("BB", index, len(body)))
                spin()
                target.write(body)
                await writer.drain()

        async def receive():
            whole = 0
            for _ in range(TASKS * ROUNDS):
                index, size = await reader.readexactly(2)
                assert await reader.readexactly(size) == bytes([index]) * size
                whole += 1
            return whole

        whole, _ = await asyncio.gather(mode.start(receive()), mode.together(send))
        writer.close()
        far_writer.close()
        return whole

    assert mode.run(main()) == TASKS * ROUNDS


def test_subprocesses_are_shared_and_started(mode):
    async def main():
        pipe, lock = asyncio.subprocess.PIPE, asyncio.Lock()
        shared = await asyncio.create_subprocess_exec("cat", stdin=pipe, stdout=pipe)

        async def talk(index):
            for number in range(ROUNDS):
                line = f"{index} {number}\n".encode()
                async with lock:
                    shared.stdin.write(line)
                    assert await shared.stdout.readline() == line
            own = await asyncio.create_subprocess_shell(f"exit {index}")
            return await own.wait()

        codes = await mode.together(talk)
        shared.stdin.close()
        return codes, await shared.wait()

    assert mode.run(main()) == (list(range(TASKS)), 0)


def test_async_generators_are_finalized_by_the_loop(mode):
    closed = []

    async def generate(index):
        try:
            yield
        finally:
            await asyncio.sleep(0)
            closed.append(index)

    async def begin(index):
        generator = generate(index)
        await anext(generator)
        return generator, sys.get_asyncgen_hooks().finalizer is not None

    async def main():
        return await mode.together(begin)

    assert [hooked for _, hooked in mode.run(main())] == [True] * TASKS
    assert sorted(closed) == list(range(TASKS))
