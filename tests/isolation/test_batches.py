"""Which steps move to the workers, and that nothing but speed shows it."""

import asyncio
import decimal
import gc
import hashlib
import sys
import threading
import time
import warnings
import weakref

import pytest

import wsloop
from wsloop._cpython.compat import current_frames
from wsloop._isolation import batch, interpreter, planner

FREE_THREADED = not getattr(sys, "_is_gil_enabled", lambda: True)()
DATA = bytes(8 << 20)


def moved(loop):
    return loop._turns.sampler.planner.steps_moved


def run(loop, main):
    with asyncio.Runner(loop_factory=lambda: loop) as runner:
        return runner.run(main)


async def gathered(function, count=6, **options):
    return await asyncio.gather(*(function(n) for n in range(count)), **options)


async def square(n):
    time.sleep(0)  # With the GIL, only code that can release it moves.
    return n * n


async def digest(n):
    return hashlib.sha512(DATA).digest()[n]


async def by_task_group(function, count):
    async with asyncio.TaskGroup() as group:
        tasks = [group.create_task(function(n)) for n in range(count)]
    return [task.result() for task in tasks]


async def by_create_task(function, count):
    tasks = [asyncio.create_task(function(n)) for n in range(count)]
    return [await task for task in tasks]


@pytest.mark.parametrize("start", [gathered, by_task_group, by_create_task])
def test_heavy_tasks_move_on_the_first_run(start):
    loop = wsloop.new_event_loop(workers=2)
    assert run(loop, start(digest, 8)) == list(hashlib.sha512(DATA).digest()[:8])
    assert moved(loop) >= 6


def test_steps_really_overlap(keen_loop):
    released, at_once = False, 0

    async def nap(n):
        while not released:
            time.sleep(0.001)

    def release_when_all_workers_nap():
        nonlocal released, at_once
        deadline = time.monotonic() + 20
        while at_once < 4 and time.monotonic() < deadline:
            time.sleep(0.002)
            at_once = sum(frame.f_code is nap.__code__ for frame in current_frames().values())
        released = True

    watcher = threading.Thread(target=release_when_all_workers_nap)
    watcher.start()
    run(keen_loop(workers=4), gathered(nap, 17))
    watcher.join()
    assert at_once == 4


def test_pure_python_moves_only_where_it_can_overlap():
    async def add_up(n):
        return sum(i * n for i in range(1_000_000))  # Well over one tick of Windows' CPU clock.

    loop = wsloop.new_event_loop(workers=2)
    assert run(loop, gathered(add_up)) == [n * 499_999_500_000 for n in range(6)]
    assert (moved(loop) > 0) == FREE_THREADED


def test_a_heavy_step_after_a_cheap_one_moves():
    async def later(n):
        await asyncio.sleep(0)
        return await digest(n)

    loop = wsloop.new_event_loop(workers=2)
    run(loop, gathered(later, 10))
    assert moved(loop) >= 6


def test_cheap_tasks_start_no_thread():
    async def cheap(n):
        for _ in range(3):
            await asyncio.sleep(0)
        return hashlib.md5(b"").digest()

    async def main():
        await gathered(cheap, 2000)
        return set(threading.enumerate())

    before = set(threading.enumerate())
    assert run(wsloop.new_event_loop(workers=2), main()) <= before


def test_heavy_tasks_that_share_start_no_thread():
    threads = []

    async def sharing(n):
        await digest(n)
        threads.append(set(threading.enumerate()))

    before = set(threading.enumerate())
    run(wsloop.new_event_loop(workers=2), gathered(sharing))
    assert threads[-1] <= before


def test_a_global_patched_between_two_runs_is_noticed(keen_loop):
    job, seen = square, []

    async def caller(n):
        return await job(n)

    async def spy(n):
        seen.append(threading.current_thread())

    async def main():
        nonlocal job
        await gathered(caller)
        job = spy
        await gathered(caller)

    loop = keen_loop()
    run(loop, main())
    assert moved(loop) >= 6
    assert seen == [threading.current_thread()] * 6


def test_a_timeout_cannot_fire_inside_a_batch(keen_loop):
    async def slow(n):
        time.sleep(0.01)
        return n

    async def main():
        tasks = [asyncio.create_task(slow(n)) for n in range(6)]
        asyncio.get_running_loop().call_later(0.001, tasks[-1].cancel)
        return await asyncio.gather(*tasks)

    assert run(keen_loop(), main()) == list(range(6))


def replace_call_later(loop):
    original = loop.call_later
    loop.call_later = lambda *args: original(*args)


@pytest.mark.parametrize("prepare", [lambda loop: loop.set_debug(True), replace_call_later])
def test_an_observed_loop_keeps_steps_at_home(keen_loop, prepare):
    loop = keen_loop()
    prepare(loop)
    assert run(loop, gathered(square, 3)) == [0, 1, 4]
    assert moved(loop) == 0


def test_a_profiler_sees_every_step(keen_loop):
    calls = []
    sys.setprofile(lambda frame, event, _: event == "call" and calls.append(frame.f_code))
    try:
        run(keen_loop(), gathered(square))
    finally:
        sys.setprofile(None)
    assert calls.count(square.__code__) == 6


def test_an_exception_being_handled_becomes_the_context(keen_loop):
    async def fail(n):
        raise ValueError(await square(n))

    try:
        raise KeyError
    except KeyError as outer:
        errors = run(keen_loop(), gathered(fail, return_exceptions=True))
        assert [error.__context__ for error in errors] == [outer] * 6


def test_recursion_runs_out_at_the_same_depth(keen_loop):
    def depth():
        try:
            return depth() + 1
        except RecursionError:
            return 0

    async def measure(n):
        time.sleep(0)
        return depth()

    loop = keen_loop()
    on_workers = run(loop, gathered(measure))
    assert on_workers == run(wsloop.new_event_loop(parallel=False), gathered(measure))
    assert moved(loop)


@pytest.mark.parametrize("delay", [-1, 0.001, True / 1000, float("nan"), 10**400, "1"], ids=type)
def test_sleep_takes_and_refuses_what_it_does_at_home(keen_loop, delay):
    async def nap(n):
        return await asyncio.sleep(delay, await square(n))

    def outcome(loop):
        return [type(each) for each in run(loop, gathered(nap, return_exceptions=True))]

    loop = keen_loop()
    assert outcome(loop) == outcome(asyncio.new_event_loop())
    assert moved(loop)


def test_a_task_that_nothing_holds_is_reported_in_its_turn(keen_loop):
    scale = 1

    async def scaled(n):
        return await square(n) * scale

    def handler(loop, context):
        nonlocal scale
        scale = 10

    async def main():
        nonlocal scale
        scale = 1
        asyncio.get_running_loop().set_exception_handler(handler)
        before = gathered_now(scaled)
        asyncio.create_task(scaled(None))
        return await asyncio.gather(before, gathered_now(scaled))

    def gathered_now(function):
        return asyncio.gather(*map(function, (1, 2)))

    assert run(keen_loop(), main()) == run(asyncio.new_event_loop(), main())


def test_two_tasks_on_one_coroutine(keen_loop):
    async def main():
        coro = square(3)
        tasks = [asyncio.create_task(each) for each in (square(1), square(2), coro, coro)]
        return repr(await asyncio.gather(*tasks, return_exceptions=True))

    assert run(keen_loop(), main()) == run(asyncio.new_event_loop(), main())


def test_results_are_freed_when_asyncio_would_free_them(keen_loop):
    async def make_sets(n):
        sets = [{await square(n)}]
        await asyncio.sleep(0)
        sets.append({n})
        return {"sets": (sets, await asyncio.sleep(0.001, set()))}

    def parts(result):
        sets, last = result["sets"]
        return [*sets, last]

    async def main():
        references = [weakref.ref(part) for r in await gathered(make_sets) for part in parts(r)]
        await asyncio.sleep(0)
        return [reference() for reference in references]

    loop = keen_loop()
    assert run(loop, main()) == [None] * 18
    assert moved(loop)


def test_finalizers_stay_at_home_and_cycles_are_collected(keen_loop, monkeypatch):
    monkeypatch.setattr(interpreter, "_GROWTH_BYTES", 0)
    monkeypatch.setattr(interpreter, "_GROWTH_SHARE", 0)
    collectors = []

    async def litter(n):
        time.sleep(0)
        for _ in range(200_000):
            cycle = []
            cycle.append(cycle)

    def note(phase, info):
        collectors.append((threading.current_thread(), gc.isenabled()))

    loop = keen_loop()
    loop._runtime.start_workers()
    gc.callbacks.append(note)
    try:
        loop.run_until_complete(gathered(litter))
    finally:
        gc.callbacks.remove(note)
        loop.close()
    assert moved(loop)
    assert {thread for thread, _ in collectors} == {threading.current_thread()}
    assert (threading.current_thread(), False) in collectors
    assert gc.isenabled()


def test_warnings_and_unraisable_errors_come_at_home_in_order(keen_loop, monkeypatch):
    def stubborn(n):
        try:
            yield
        finally:
            raise ValueError(n)

    async def careless(n):
        time.sleep(0.001 * (6 - n))
        square(n)
        next(stubborn(n))

    def reports(loop):
        seen = []

        def note(what):
            seen.append((what, threading.current_thread()))

        monkeypatch.setattr(sys, "unraisablehook", lambda report: note(repr(report.exc_value)))
        with warnings.catch_warnings():
            warnings.simplefilter("always")
            warnings.showwarning = lambda message, *_: note(str(message))
            run(loop, gathered(careless))
        return seen

    loop = keen_loop()
    seen = reports(loop)
    assert seen == reports(asyncio.new_event_loop())
    assert len(seen) == 12
    assert moved(loop)


def test_steps_run_at_home_when_spawned_tasks_occupy_every_worker(keen_loop, monkeypatch):
    monkeypatch.setattr(batch, "PATIENCE_NS", 1_000_000)
    occupied, release = threading.Semaphore(0), threading.Event()

    async def occupy():
        occupied.release()
        release.wait()

    async def main():
        spawned = [wsloop.spawn(occupy()) for _ in range(2)]
        for _ in spawned:
            await asyncio.to_thread(occupied.acquire)
        try:
            return await gathered(square, 3)
        finally:
            release.set()
            await asyncio.gather(*spawned)

    assert run(keen_loop(workers=2), main()) == [0, 1, 4]


def test_steps_run_at_home_when_no_thread_can_start(keen_loop, monkeypatch):
    def refuse(thread):
        raise RuntimeError("can't start new thread")

    monkeypatch.setattr(threading.Thread, "start", refuse)
    assert run(keen_loop(), gathered(square, 3)) == [0, 1, 4]


def test_loops_in_several_threads_leave_the_interpreter_as_it_was(keen_loop):
    async def rounds():
        results.append([await gathered(square) for _ in range(50)])

    results, hooks = [], (sys.unraisablehook, warnings._showwarnmsg)
    threads = [threading.Thread(target=run, args=(keen_loop(), rounds())) for _ in range(3)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert results == [[[0, 1, 4, 9, 16, 25]] * 50] * 3
    assert gc.isenabled()
    assert (sys.unraisablehook, warnings._showwarnmsg) == hooks


def test_a_batch_whose_steps_are_slower_on_the_workers_is_given_up(keen_loop, monkeypatch):
    monkeypatch.setattr(planner, "MIN_SUSPICIOUS_NS", 0)
    monkeypatch.setattr(planner, "BACKOFF", 1000)
    monkeypatch.setattr(planner, "CONVINCING_NS", 1)  # So the first step is timed at home.

    async def job(n):
        for _ in range({0: 6, 1: 100}.get(n, 1)):  # As if the first to move met contention.
            hashlib.sha512(DATA).digest()
        return n

    loop = keen_loop(workers=2)
    assert run(loop, gathered(job, 12)) == list(range(12))
    assert moved(loop) == 1


def test_a_batch_of_larger_jobs_is_not_taken_for_contention(keen_loop, monkeypatch):
    monkeypatch.setattr(planner, "MIN_SUSPICIOUS_NS", 0)
    monkeypatch.setattr(planner, "BACKOFF", 1000)
    monkeypatch.setattr(planner, "CONVINCING_NS", 1)  # So the first step is timed at home.

    async def job(n):
        for _ in range(8 if n else 1):
            hashlib.sha512(DATA).digest()
        return n

    loop = keen_loop(workers=2)
    assert run(loop, gathered(job, 6)) == list(range(6))
    assert moved(loop) >= 4


@pytest.mark.skipif(not FREE_THREADED, reason="with the GIL, nothing is counted at once")
def test_numbers_in_a_shared_table_are_no_longer_counted(keen_loop):
    table, own = [n / 7 for n in range(1, 4)], [[n / 7] for n in range(1, 7)]

    async def job(mine):
        return sum(table) + sum(mine)

    async def main():
        await asyncio.gather(*map(job, own))

    run(keen_loop(), main())
    assert all(sys.getrefcount(each) > 1 << 29 for each in table)
    assert all(sys.getrefcount(mine[0]) < 9 for mine in own)


@pytest.mark.skipif(not FREE_THREADED, reason="with the GIL, nothing is counted at once")
def test_constants_of_compiled_source_are_no_longer_counted(keen_loop):
    namespace = {}
    exec(compile("async def job(n): return n * 1.0625 + 12345678", "<job>", "exec"), namespace)
    job = namespace["job"]
    assert run(keen_loop(), gathered(job, 4))[2] == 12345680.125
    assert all(sys.getrefcount(each) > 1 << 29 for each in job.__code__.co_consts)
    assert sys.getrefcount(decimal.Decimal) > 1 << 29
    gc.collect()
    assert decimal.Decimal("1.5") * 2 == 3


def test_steps_move_where_the_compiled_decimal_is_shut_out(keen_loop, monkeypatch):
    monkeypatch.setitem(sys.modules, "_decimal", None)
    loop = keen_loop()
    assert run(loop, gathered(square, 4)) == [0, 1, 4, 9]
    assert moved(loop) >= 2
