"""The loop lock closes no cycle, and is overtaken only on evidence of one."""

import asyncio
import contextlib
import gc
import importlib
import logging
import multiprocessing
import threading
import time
import warnings
import weakref
from concurrent.futures import ProcessPoolExecutor

import asynclib
import dblib
import pytest

from tests.programs import output
from wsloop._loop import watchdog

WAIT = 20


@pytest.fixture
def reports(monkeypatch):
    said = []
    write = staticmethod(lambda _, data: said.append(data.decode()))
    monkeypatch.setattr(watchdog, "os", type("os", (), {"write": write}))
    return said


def cross(mode, own, holder_waits):
    """`own(meet)` runs in parallel. At `meet`, the main task has the loop lock and will wait."""
    owned, holding = threading.Event(), threading.Event()

    def meet():
        owned.set()
        assert holding.wait(WAIT)

    async def parallel():
        return own(meet), asyncio.get_running_loop()._home.lock.held()

    async def main():
        task, me = mode.start(parallel()), asyncio.current_task()
        assert await asyncio.to_thread(owned.wait, WAIT)
        holding.set()
        holder_waits()
        assert asyncio.current_task() is me
        assert asynclib.locked()
        return await task

    return mode.run(main())


def by_with(lock, action):
    with lock:
        return action()


def by_finally(lock, action):
    lock.acquire()
    try:
        return action()
    finally:
        lock.release()


def by_count(meet):
    seen = []
    finalized = asynclib.Finalized(seen)
    meet()
    del finalized
    return seen


def by_collection(meet):
    seen = []
    cycle = [asynclib.Finalized(seen)]
    cycle.append(cycle)
    meet()
    del cycle
    gc.collect()
    return seen


def by_collectors_callback(meet):
    seen, thread = [], threading.get_ident()

    def callback(phase, info):
        if phase == "stop" and threading.get_ident() == thread and not seen:
            seen.append(asynclib.locked())

    meet()
    gc.callbacks.append(callback)
    try:
        while not seen:  # Another thread may be collecting.
            gc.collect()
    finally:
        gc.callbacks.remove(callback)
    return seen


def by_weak_reference(meet):
    seen, target = [], {0}
    weakref.finalize(target, lambda: seen.append(asynclib.locked()))
    meet()
    del target
    return seen


def by_import(meet):
    meet()
    with contextlib.suppress(ImportError):
        importlib.import_module("an_optional_package")
    return [True]


def by_printing(meet):
    meet()
    print(end="")
    return [True]


@pytest.mark.parametrize(
    "unasked",
    [by_count, by_collection, by_collectors_callback, by_weak_reference, by_import, by_printing],
)
def test_code_that_nobody_called_goes_ahead_in_silence(any_mode, reports, unasked):
    lock = threading.Lock()

    def own(meet):
        with lock:
            return unasked(meet)

    assert cross(any_mode, own, lambda: by_with(lock, int)) == ([True], False)
    assert reports == []


@pytest.mark.parametrize("waits", [by_with, by_finally])
@pytest.mark.parametrize("owns", [by_with, by_finally])
@pytest.mark.parametrize(
    "kind", [threading.Lock, threading.RLock, lambda: threading.Condition(threading.Lock())]
)
def test_each_way_to_own_and_await_a_lock_is_evidence(mode, kind, owns, waits):
    lock = kind()

    def own(meet):
        return owns(lock, lambda: by_count(meet))

    assert cross(mode, own, lambda: waits(lock, int)) == ([True], False)


def test_rlock_names_its_owner_however_it_was_taken(mode):
    lock = threading.RLock()

    def own(meet):
        with contextlib.ExitStack() as stack:
            stack.enter_context(lock)
            return by_count(meet)

    assert cross(mode, own, lambda: by_with(lock, int)) == ([True], False)


def test_cycle_through_a_third_thread(mode):
    first, second, has_second = threading.Lock(), threading.Lock(), threading.Event()
    third = threading.Thread(
        target=by_with, args=(second, lambda: has_second.set() or by_with(first, int))
    )

    def wait():
        third.start()
        assert has_second.wait(WAIT)
        by_with(second, int)
        third.join()

    def own(meet):
        return by_with(first, lambda: by_count(meet))

    assert cross(mode, own, wait) == ([True], False)


@pytest.mark.parametrize("call", [asyncio.Queue, asynclib.locked, lambda: logging.Logger("")])
def test_breaking_the_rule_gets_one_warning_with_both_stacks(any_mode, reports, call):
    lock = threading.Lock()

    def breaks_the_rule(meet):
        with lock:
            meet()
            call()
            call()

    def waits_for_it():
        by_with(lock, int)

    assert cross(any_mode, breaks_the_rule, waits_for_it) == (None, False)
    (report,) = reports
    holder, waiter = report.split("waiting for the loop lock:")
    assert watchdog.REMEDY in holder
    assert "in waits_for_it" in holder
    assert "in breaks_the_rule" in waiter


@pytest.mark.parametrize("blocks", ["sleep", "timeout", "another lock"])
def test_holder_that_will_resume_by_itself_is_not_overtaken(mode, blocks):
    lock, other, seen = threading.Lock(), threading.Lock(), []

    def wait():
        if blocks == "sleep":
            time.sleep(0.1)
        elif blocks == "timeout":
            assert not lock.acquire(timeout=0.1)
        else:
            other.acquire()
            threading.Timer(0.1, other.release).start()
            by_with(other, int)
        assert seen == []

    def own(meet):
        with lock:
            meet()
            asynclib.Finalized(seen)

    cross(mode, own, wait)
    assert seen == [True]


def test_warning_that_goes_to_logging(any_mode, caplog):
    def own(meet):
        def show(*details):
            meet()
            logging.getLogger("py.warnings").warning("%s", details[0])

        warnings.showwarning = show
        warnings.warn("shown", stacklevel=1)

    with warnings.catch_warnings():
        warnings.simplefilter("always")
        warnings.simplefilter("ignore", PendingDeprecationWarning)
        cross(any_mode, own, lambda: warnings.warn("no", PendingDeprecationWarning, stacklevel=1))
    assert caplog.messages == ["shown"]


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_process_pool_that_forks_under_its_lock(any_mode):
    async def by_submit(pool):
        return await asyncio.wrap_future(pool.submit(abs, -1))

    async def by_loop(pool):
        return await asyncio.get_running_loop().run_in_executor(pool, abs, -1)

    async def main(pool):
        return await asyncio.gather(*(any_mode.start(f(pool)) for f in (by_submit, by_loop) * 4))

    with ProcessPoolExecutor(2, multiprocessing.get_context("fork")) as pool:
        assert any_mode.run(main(pool)) == [1] * 8


def test_transaction_keeps_the_lock_to_the_next_await(any_mode):
    database = dblib.Database()

    async def write(_):
        held = asyncio.get_running_loop()._home.lock.held
        database.quote("")
        seen = [held()]
        database.execute()
        seen.append(held())
        database.commit()
        await asyncio.sleep(0)
        return [*seen, held()]

    async def main():
        return await any_mode.together(write)

    assert any_mode.run(main()) == [[False, True, False]] * 8


def test_a_look_at_other_threads_survives_a_collection(tmp_path):
    """On 3.11 one could begin under CPython's lock of its thread list, which the callback needs."""
    source = """if True:
        import gc, sys, threading
        from wsloop._cpython.compat import current_frames

        def look():
            return current_frames()

        gc.callbacks.append(lambda *_: sys._current_exceptions())
        gc.set_threshold(1)
        looks = [look() for _ in range(100)]
        gc.callbacks.clear()
        print({each[threading.get_ident()].f_code.co_name for each in looks}, gc.isenabled())
        gc.disable()
        look()
        print(gc.isenabled())
    """
    assert output("-c", source, cwd=tmp_path) == "{'look'} True\nFalse\n"
