"""What a step does ahead of its turn shows only in its turn, or not at all."""

import asyncio
import collections
import contextlib
import io
import itertools
import logging
import random
import signal
import sys
import threading
import time

import pytest

from wsloop._isolation import planner, undo

needs_gates = pytest.mark.skipif(sys.version_info < (3, 12), reason="gates need sys.monitoring")


def run(loop, main):
    with asyncio.Runner(loop_factory=lambda: loop) as runner:
        return runner.run(main)


def moved(loop):
    return loop._turns.sampler.planner.steps_moved


async def gathered(function, count=6, **options):
    return await asyncio.gather(*(function(n) for n in range(count)), **options)


def work(n):
    time.sleep(0.002 * (6 - n % 6))  # Later steps finish first.
    return n


@needs_gates
def test_shared_state_is_written_in_order_while_the_work_overlaps(keen_loop):
    order, count = [], 0

    async def job(n):
        nonlocal count
        began = time.monotonic()
        value = work(n)
        count += 1
        order.append((value, count))
        return began, time.monotonic()

    loop = keen_loop()
    spans = run(loop, gathered(job))
    assert order == [(n, n + 1) for n in range(6)]
    assert any(later[0] < earlier[1] for earlier, later in itertools.pairwise(spans))
    assert not any(sys.monitoring.get_tool(tool) for tool in range(6))


def test_prints_and_logs_come_in_order_from_the_loops_thread(keen_loop):
    out, log = io.StringIO(), logging.Logger("app")
    log.addHandler(handler := logging.StreamHandler(out))
    handler.setFormatter(logging.Formatter("%(threadName)s %(funcName)s %(message)s"))

    async def job(n):
        seen = [n]
        print("start", n)
        log.warning("%s", seen)
        seen.append(work(n))

    loop = keen_loop()
    with contextlib.redirect_stdout(out):
        run(loop, gathered(job))
    assert out.getvalue() == "".join(f"start {n}\nMainThread job [{n}]\n" for n in range(6))
    assert moved(loop) >= 4
    assert "write" not in vars(out) and "handle" not in vars(log)


def test_a_print_that_fails_raises_inside_its_step_and_repeats_nothing(keen_loop):
    async def job(n):
        print(work(n))
        try:
            print("\N{SNOWMAN}" * (n == 4), end="")
        except UnicodeError:
            print("failed")

    loop, out = keen_loop(), io.TextIOWrapper(io.BytesIO(), "ascii")
    with contextlib.redirect_stdout(out):
        run(loop, gathered(job))
    out.flush()
    assert out.buffer.getvalue().split() == b"0 1 2 3 4 failed 5".split()
    assert moved(loop)


def test_a_long_steps_output_is_not_held_back_to_its_end(keen_loop):
    out, seen = io.StringIO(), False

    async def job(n):
        print(n)
        while n > 1 and not seen:
            time.sleep(0.001)
        time.sleep(0)

    def watch():
        nonlocal seen
        while "2" not in out.getvalue():
            time.sleep(0.001)
        seen = True

    watcher = threading.Thread(target=watch, name="wsloop-worker, so that it disturbs nothing")
    watcher.start()
    loop = keen_loop()
    with contextlib.redirect_stdout(out):
        run(loop, gathered(job))
    watcher.join()
    assert moved(loop) >= 4


@pytest.mark.parametrize("make", [asyncio.Lock, asyncio.Semaphore])
def test_work_under_a_lock_that_is_never_contended_moves(keen_loop, make):
    lock = make()

    async def job(n):
        async with lock:
            return work(n)

    loop = keen_loop()
    assert run(loop, gathered(job)) == list(range(6))
    assert moved(loop) >= 4 and not lock.locked()


def test_consumers_that_a_queue_has_woken_move(keen_loop):
    async def main():
        queue = asyncio.Queue()

        async def consume(n):
            item = work(await queue.get())
            queue.task_done()
            return item

        consumers = asyncio.ensure_future(gathered(consume))
        while len(queue._getters) < 6:
            await asyncio.sleep(0)
        before = moved(loop)
        for n in range(6):
            queue.put_nowait(n + 10)
        await queue.join()
        return await consumers, moved(loop) - before

    loop = keen_loop()
    items, count = run(loop, main())
    assert items == list(range(10, 16)) and count >= 4


def test_a_timeout_runs_down_while_its_step_computes(keen_loop):
    async def job(n):
        async with asyncio.timeout(0.04 if n % 2 else 60):
            time.sleep(0.05)
            return await asyncio.sleep(0.02, n)

    loop = keen_loop()
    results = run(loop, gathered(job, return_exceptions=True))
    assert [type(each) for each in results] == [int, TimeoutError] * 3
    assert moved(loop)


class State:
    mode = "class"

    def __init__(self):
        self.count, self.rows, self.marks = 0, [1], {9, 1, 17}
        self.table, self.recent = {"a": 1}, collections.deque([1], 2)
        self.rng, self.data, self.ticket = random.Random(1), bytearray(2), iter(range(9))

    def change(self):
        self.count += next(self.ticket) + self.rng.randrange(9)
        self.mode = self.extra = "own"
        self.rows.append(self.table.pop("a"))
        self.marks.update(range(20))
        self.recent.extend((2, 3))
        self.data[0] = 1

    def picture(self):
        parts = self.count, self.rows, self.marks, self.table, self.recent, self.data, self.mode
        return repr(parts), list(vars(self)), self.rng.getstate(), self.ticket.__length_hint__()


@pytest.mark.parametrize("is_later_step", [False, True])
def test_steps_after_one_that_exits_have_changed_nothing(keen_loop, is_later_step):
    async def job(n, state):
        for _ in range(is_later_step):
            await asyncio.sleep(0)
        if n == 2:
            time.sleep(0.05)
            raise SystemExit
        time.sleep(0)
        state.change()
        print(n)
        return state.count

    def outcome(loop):
        states = [State() for _ in range(6)]
        tasks = [loop.create_task(job(n, state)) for n, state in enumerate(states)]
        with contextlib.closing(loop), contextlib.redirect_stdout(io.StringIO()) as out:
            with pytest.raises(SystemExit):
                loop.run_forever()
            midway = [state.picture() for state in states], out.getvalue()
            results = loop.run_until_complete(asyncio.gather(*tasks[3:]))
            assert isinstance(tasks[2].exception(), SystemExit)
            return midway, results, [state.picture() for state in states], out.getvalue()

    loop = keen_loop()
    assert outcome(loop) == outcome(asyncio.new_event_loop())
    assert moved(loop)


def test_a_signal_handler_sees_nothing_of_later_steps(keen_loop):
    marks, seen, stop = [[] for _ in range(6)], [], False

    async def job(n, mine):
        time.sleep(0)
        mine.append(n)
        while n == 2 and not stop:
            time.sleep(0.001)

    def handler(number, frame):
        nonlocal stop
        seen.extend(map(len, marks))
        stop = True

    def send():
        while not all(marks):  # Only a thread could see this.
            time.sleep(0.001)
        time.sleep(0.01)
        signal.pthread_kill(threading.main_thread().ident, signal.SIGUSR1)

    async def main():
        await asyncio.gather(*map(job, range(6), marks))

    sender = threading.Thread(target=send, name="wsloop-worker, so that it disturbs nothing")
    previous = signal.signal(signal.SIGUSR1, handler)
    sender.start()
    try:
        run(keen_loop(), main())
    finally:
        sender.join()
        signal.signal(signal.SIGUSR1, previous)
    assert seen == [1, 1, 1, 0, 0, 0]
    assert marks == [[n] for n in range(6)]


def test_what_another_thread_changes_is_seen_by_all_later_steps(keen_loop, monkeypatch):
    table, opened = {"version": 0}, threading.Event()

    async def job(n):
        while n == 2 and not table["version"]:
            time.sleep(0.001)
        time.sleep(0)
        return table["version"]

    def change():
        opened.wait()
        time.sleep(0.05)
        table["version"] = 1

    real = planner.dispatch.run_on_workers
    monkeypatch.setattr(planner.dispatch, "run_on_workers", lambda *a: (real(*a), opened.set()))
    thread = threading.Thread(target=change)
    thread.start()
    time.sleep(0.02)  # Until it waits.
    versions = run(keen_loop(), gathered(job))
    thread.join()
    assert versions[2:] == [1] * 4


@pytest.mark.skipif(sys.version_info < (3, 12), reason="there is no sys.monitoring")
def test_a_debugger_keeps_every_step_at_home(keen_loop):
    async def job(n):
        return work(n)

    loop = keen_loop()
    sys.monitoring.use_tool_id(sys.monitoring.DEBUGGER_ID, "debugger")
    try:
        run(loop, gathered(job))
    finally:
        sys.monitoring.free_tool_id(sys.monitoring.DEBUGGER_ID)
    assert not moved(loop)


def test_restoring_a_frame_keeps_its_references_in_balance():
    async def inner(value):
        return [value, await asyncio.sleep(0, value)]

    async def outer(value):
        return max([], await inner(value), key=len)

    value = object()
    before = sys.getrefcount(value)
    coroutine = outer(value)
    for steps in (1, 2):
        snapshots = undo.of_frames(coroutine)
        for count in (0, 1, 2, 2):
            with contextlib.suppress(StopIteration):
                for _ in range(count):
                    coroutine.send(None)
            for snapshot in snapshots:
                snapshot.restore([])
        if steps == 1:
            coroutine.send(None)
    with pytest.raises(StopIteration) as stop:
        coroutine.send(None)
    assert stop.value.value == [value, value]
    del stop, snapshots, snapshot, coroutine
    assert sys.getrefcount(value) == before
