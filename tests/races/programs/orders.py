"""What orders accesses, and what only seems to."""

import asyncio
import concurrent.futures
import contextlib
import logging
import queue
import sys
import threading
import time
import types

import anyio
from asgiref.sync import AsyncToSync, ThreadSensitiveContext, async_to_sync, sync_to_async

import wsloop
from tests.races.programs import case
from wsloop import sync


def new_state():
    return types.SimpleNamespace(n=0)


async def turns(count=3):
    for _ in range(count):
        await asyncio.sleep(0)


async def several(function, *args):
    await asyncio.gather(*(function(*args) for _ in range(4)))


@case
async def creating_and_awaiting():
    state = new_state()

    async def work():
        state.n += 1

    for start in asyncio.create_task, wsloop.spawn, asyncio.shield, asyncio.gather:
        for is_done in False, True:
            state.n += 1
            task = start(work())
            await turns(5 * is_done)
            await task
    for is_done in False, True:
        task = asyncio.create_task(work())
        await turns(3 * is_done)
        await asyncio.wait_for(task, 5)
        task = asyncio.create_task(work())
        await turns(3 * is_done)
        await asyncio.wait([task])
    task = asyncio.create_task(work())
    while not task.done():
        await asyncio.sleep(0)
    state.n += 1


@case
async def waiting_for_many():
    async def work(row, index):
        await turns(index)
        row[index] += 1

    def jobs():
        return [work(row, index) for index in range(4)]

    row = [0] * 4
    await asyncio.gather(*jobs())
    await asyncio.wait(map(asyncio.create_task, jobs()))
    for finished in asyncio.as_completed(jobs()):
        await finished
    for pause in 0, 10:
        async with asyncio.TaskGroup() as group:
            for job in jobs():
                group.create_task(job)
            await turns(pause)
        async with anyio.create_task_group() as group:
            for index in range(4):
                group.start_soon(work, row, index)
            await turns(pause)
    tasks = wsloop.JoinSet()
    for job in jobs():
        tasks.spawn(job)
    await turns(10)
    await tasks.join_all()
    assert row == [8] * 4 and sum(row) == 32


@case
async def sleeping_is_not_waiting():
    state = new_state()

    async def work():
        state.n += 1  # race

    task = asyncio.create_task(work())
    await turns()
    assert state.n == 1  # race
    await task


@case
async def a_write_after_the_fork():
    state = new_state()

    async def work():
        return state.n  # race

    task = asyncio.create_task(work())
    state.n = 1  # race
    await task


@case
async def locks():
    async def work(state, guard):
        async with guard():
            before = state.n
            await asyncio.sleep(0)
            state.n = before + 1

    for lock in (
        *(asyncio.Lock(), asyncio.Semaphore(), asyncio.BoundedSemaphore(), asyncio.Condition()),
        *(anyio.Lock(), anyio.Semaphore(1), anyio.CapacityLimiter(1), anyio.Condition()),
        *(sync.Mutex(), sync.Semaphore(1)),
    ):
        await several(work, new_state(), lambda lock=lock: lock)
    await several(work, new_state(), sync.RwLock().write)
    await several(work, new_state(), sync.Mutex().lock)


@case
async def locks_of_threads():
    async def work(state, lock):
        with lock:
            state.n += 1
        with contextlib.suppress(KeyError), lock:
            state.n += 1
            raise KeyError
        await asyncio.to_thread(in_thread, state, lock)
        unguarded.n += 1  # race

    def in_thread(state, lock):
        with lock:
            state.n += 1

    unguarded = new_state()
    for kind in threading.Lock, threading.RLock, threading.Semaphore, threading.Condition:
        await several(work, new_state(), kind())


@case
async def acquire_and_release():
    async def work(state, lock):
        lock.acquire()
        state.n += 1
        lock.release()

    for kind in threading.Lock, threading.RLock, threading.Semaphore, threading.Condition:
        await several(work, new_state(), kind())


@case
async def a_lock_is_released_by_an_error():
    state, lock = new_state(), threading.Lock()

    async def work():
        with contextlib.suppress(KeyError), lock:
            raise KeyError
        state.n += 1  # race

    await several(work)


@case
async def a_lock_that_was_passed_on_the_way_hides_nothing():
    state, gauge, lock = new_state(), new_state(), asyncio.Lock()

    async def work():
        async with lock:
            gauge.n += 1
        state.n += 1  # race
        async with lock:
            gauge.n -= 1

    await several(work)


@case
async def locks_that_do_not_exclude():
    limit, ours, shared = asyncio.Semaphore(2), sync.Semaphore(2), sync.RwLock()
    state = new_state()

    async def work():
        async with limit:
            state.a = 1  # race
        async with ours:
            state.b = 1  # race
        async with shared.read():
            state.c = 1  # race
        async with asyncio.Lock():
            state.d = 1  # race

    await several(work)


@case
async def readers_and_a_writer():
    state, lock = new_state(), sync.RwLock()

    async def work():
        async with lock.read():
            assert state.n >= 0
        async with lock.write():
            state.n += 1

    await several(work)


@case
async def work_done_for_a_locks_holder():
    state, lock = new_state(), asyncio.Lock()

    def bump():
        state.n += 1

    async def child():
        bump()

    async def work(pool):
        async with lock:
            await asyncio.create_task(child())
            await asyncio.to_thread(bump)
            await anyio.to_thread.run_sync(bump)
            await asyncio.get_running_loop().run_in_executor(pool, bump)

    with concurrent.futures.ThreadPoolExecutor(4) as pool:
        await several(work, pool)


@case
async def children_of_one_holder():
    state = new_state()

    async def child():
        state.n += 1  # race

    async with asyncio.Lock():
        await several(child)


@case
async def handing_over_under_a_lock():
    spare, lock = [new_state()], asyncio.Lock()

    async def work():
        async with lock:
            state = spare.pop()
        state.n += 1
        async with lock:
            spare.append(state)

    await several(work)


@case
async def events():
    async def first(state, tell):
        state.n += 1
        tell()

    async def second(state, wait, pause):
        await turns(pause)
        await wait()
        state.n += 1

    async def wait_on(future):
        await future

    def pairs():
        for event in asyncio.Event(), anyio.Event():
            yield event.set, event.wait
        event = threading.Event()
        yield event.set, lambda: asyncio.to_thread(event.wait)
        for semaphore in asyncio.Semaphore(0), anyio.Semaphore(0):
            yield semaphore.release, semaphore.acquire
        permits, notify, token = sync.Semaphore(0), sync.Notify(), wsloop.CancellationToken()
        yield lambda: permits.add_permits(1), permits.acquire
        yield notify.notify_one, notify.notified
        yield token.cancel, token.child_token().cancelled
        future, other = asyncio.Future(), loop.create_future()
        yield lambda: future.set_result(1), lambda: wait_on(future)
        yield lambda: loop.call_soon(other.set_result, 1), lambda: wait_on(other)

    loop = asyncio.get_running_loop()
    for pause in 0, 3:
        for tell, wait in pairs():
            state = new_state()
            await asyncio.gather(second(state, wait, pause), first(state, tell))


@case
async def queues():
    async def produce(put, state):
        state.n += 1
        put(state)

    async def consume(get, pause):
        await turns(pause)
        (await get()).n += 1

    def pairs():
        jobs, plain, simple = asyncio.Queue(), queue.Queue(), queue.SimpleQueue()
        yield jobs.put_nowait, jobs.get
        yield plain.put, lambda: asyncio.to_thread(plain.get)
        yield lambda item: simple.put(item), lambda: asyncio.to_thread(lambda: simple.get())
        send, receive = anyio.create_memory_object_stream(1)
        with send, receive:
            yield send.send_nowait, receive.receive
        sender, receiver = sync.mpsc()
        yield sender.try_send, receiver.recv
        yield sender.try_send, lambda: asyncio.to_thread(receiver.blocking_recv)
        for sender, receiver in sync.oneshot(), sync.broadcast(1):
            yield sender.send, receiver.recv
        sender, receiver = sync.watch(None)
        yield sender.send, receiver.changed

    for pause in 0, 3:
        for put, get in pairs():
            state = new_state()
            await asyncio.gather(consume(get, pause), produce(put, state))


@case
async def a_write_after_the_put():
    jobs, state = asyncio.Queue(), new_state()

    async def produce():
        await jobs.put(state)
        state.n += 1  # race
        await jobs.put(None)

    async def consume():
        return (await jobs.get()).n  # race

    await asyncio.gather(produce(), consume())


@case
async def joining_a_queue():
    jobs, row = asyncio.Queue(), [0] * 6

    async def work():
        while True:
            index = await jobs.get()
            await turns(index)
            row[index] = 1
            jobs.task_done()

    workers = [asyncio.create_task(work()) for _ in range(3)]
    for index in range(6):
        jobs.put_nowait(index)
    await jobs.join()
    assert sum(row) == 6
    for worker in workers:
        worker.cancel()


@case
async def barriers_and_conditions():
    row, barrier, condition, ready = [0] * 3, asyncio.Barrier(3), asyncio.Condition(), []

    async def work(index):
        row[index] = 1
        await barrier.wait()
        assert sum(row) == 3
        async with condition:
            ready.append(index)
            condition.notify_all()
            await condition.wait_for(lambda: len(ready) == 3)
        assert len(ready) == 3

    await asyncio.gather(*map(work, range(3)))


@case
async def threads():
    state = new_state()

    def bump():
        state.n += 1

    async def bump_in_loop():
        bump()

    def call_back():
        bump()
        asyncio.run_coroutine_threadsafe(bump_in_loop(), loop).result()
        bump()

    loop = asyncio.get_running_loop()
    bump()
    thread = threading.Thread(target=bump)
    thread.start()
    thread.join()
    bump()
    await asyncio.to_thread(call_back)
    with concurrent.futures.ThreadPoolExecutor(1) as pool:
        pool.submit(bump).result()
        bump()
        await asyncio.gather(*(loop.run_in_executor(pool, bump) for _ in range(3)))
    future = wsloop.spawn_blocking(bump)
    while not future.done():
        await asyncio.sleep(0)
    bump()


@case
async def jobs_for_a_thread_that_waits_in_async_to_sync():
    state, lock = types.SimpleNamespace(n=0, b=0), threading.Lock()

    def until_another_job_is_queued(executor):
        while not executor._work_items:
            time.sleep(0.001)

    async def inner():
        executor = AsyncToSync.executors.current
        busy = asyncio.wrap_future(executor.submit(until_another_job_is_queued, executor))
        while executor._work_items:
            await asyncio.sleep(0)
        mine = []
        mine.append(1)
        await sync_to_async(lambda: mine.append(2))()
        await busy

    def outer():
        with lock:
            async_to_sync(inner)()
            state.b += 1
        state.n += 1  # race

    async def request():
        async with ThreadSensitiveContext():
            await sync_to_async(outer)()

    await asyncio.gather(request(), request())


@case
async def threads_that_race():
    state = new_state()

    def in_pool():
        state.a = 1  # race

    def in_anyios_pool():
        state.b = 1  # race

    def in_thread():
        state.c = 1  # race

    async def work(pause):
        await asyncio.sleep(pause)  # So that one thread is likely to do both.
        await asyncio.to_thread(in_pool)
        await anyio.to_thread.run_sync(in_anyios_pool)
        thread = threading.Thread(target=in_thread)
        thread.start()
        thread.join()

    await asyncio.gather(work(0), work(0.02))


@case
async def many_threads_at_once():
    table, lock = {}, threading.Lock()

    def fill(row, number):
        row.append(number)

    def work():
        for number in range(2000):
            fill([], number)
            with lock:
                table[number % 50] = table.get(number % 50, 0) + 1

    await several(asyncio.to_thread, work)
    assert sum(table.values()) == 8000


@case
async def a_logging_handler():
    class Keep(logging.Handler):
        def emit(self, record):
            records.append(record)

    records, logger = [], logging.Logger("case")
    logger.addHandler(Keep())

    async def work():
        logger.error("in a task")
        await asyncio.to_thread(logger.error, "in a thread")

    await several(work)


@case
async def a_socket_within_the_process():
    state = new_state()

    async def handle(reader, writer):
        await asyncio.sleep(0.01)
        await reader.readline()
        state.n += 1
        writer.close()

    async with await asyncio.start_server(handle, "127.0.0.1", 0) as server:
        for _ in range(2):
            reader, writer = await asyncio.open_connection(*server.sockets[0].getsockname())
            state.n += 1
            writer.write(b"\n")
            await reader.read()
            writer.close()
    assert state.n == 4


@case
async def eager_tasks():
    state = new_state()

    async def work(index):
        row[index] += 1
        await asyncio.sleep(0)
        row[index] += 1
        state.n += 1  # race

    if sys.version_info >= (3, 12):
        asyncio.get_running_loop().set_task_factory(asyncio.eager_task_factory)
    row = [0, 0]
    row.reverse()
    await asyncio.gather(work(0), work(1))
    assert sum(row) == 4
