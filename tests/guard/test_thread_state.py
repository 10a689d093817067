"""What belongs to a thread follows its task."""

import asyncio
import contextlib
import cProfile
import io
import pstats
import sys
import threading
import time

import asynclib
import pytest
from asgiref.local import Local

import wsloop

TOOLS = {"profiler": (sys.setprofile, sys.getprofile), "tracer": (sys.settrace, sys.gettrace)}


def marker():
    pass


async def wander():
    for _ in range(30):
        await asyncio.sleep(0.0001)
        time.sleep(0.0001)
        marker()


def counting(calls):
    def hook(frame, event, _):
        if event == "call" and frame.f_code is marker.__code__:
            calls.append(None)

    return hook


async def busy():
    while True:
        time.sleep(0.0002)
        await asyncio.sleep(0)


@pytest.mark.parametrize("tool", TOOLS)
def test_hook_that_a_task_sets_sees_all_of_it_and_leaves_the_guard_in_place(any_mode, tool):
    (set_hook, get_hook), calls = TOOLS[tool], []

    async def watched():
        before = get_hook()
        set_hook(counting(calls))
        await wander()
        guarded = [asynclib.locked(), asyncio.get_running_loop()._home.lock.held()]
        set_hook(before)
        guarded.append(asynclib.locked())
        await asyncio.sleep(0)
        return [*guarded, asynclib.locked(), asyncio.get_running_loop()._home.lock.held()]

    async def main():
        for _ in range(3):
            any_mode.start(busy())
        return await any_mode.start(watched())

    assert any_mode.run(main()) == [True, False, True, True, False]
    assert len(calls) == 30


@pytest.mark.parametrize("in_main", [False, True])
@pytest.mark.parametrize("options", [{"parallel": True}, {"service": True}])
def test_tasks_that_it_creates_are_seen_too(options, in_main):
    calls = []

    async def watched():
        sys.setprofile(counting(calls))
        await asyncio.gather(wander(), wander(), wander())
        sys.setprofile(None)

    async def main():
        await (watched() if in_main else asyncio.create_task(watched()))

    wsloop.run(main(), workers=4, **options)
    assert len(calls) == 90


def test_parallel_function_stays_with_its_callers_profiler():
    async def main():
        with cProfile.Profile() as profile:
            await wsloop.parallel(wander)()
        return pstats.Stats(profile).get_stats_profile().func_profiles["marker"].ncalls

    assert wsloop.run(main()) == "30"


def test_printed_lines_come_out_whole(any_mode):
    class Slow(io.StringIO):
        def write(self, text):
            time.sleep(0.0001)
            return super().write(text)

    meeting = threading.Barrier(4, timeout=20)

    async def talk(number):
        meeting.wait()
        for _ in range(20):
            print(number, number)

    async def main():
        await any_mode.together(talk, 4)

    with contextlib.redirect_stdout(Slow()) as output:
        any_mode.run(main())
    assert sorted(output.getvalue().splitlines()) == sorted([f"{n} {n}" for n in range(4)] * 20)


@pytest.mark.parametrize("bottom", [int, asynclib.locked, asyncio.Queue])
def test_caught_recursion_error_harms_nothing(any_mode, bottom):
    async def descend():
        bottom()
        await descend()

    async def job(_):
        with pytest.raises(RecursionError):
            await descend()
        await asyncio.sleep(0)
        return asynclib.locked(), asyncio.get_running_loop()._home.lock.held()

    async def main():
        return await any_mode.together(job, 4)

    assert any_mode.run(main()) == [(True, False)] * 4


def test_values_of_asgirefs_local_follow_the_task_and_reach_its_children(any_mode):
    local = Local()

    async def read():
        await wander()
        return local.language

    @wsloop.serial
    async def at_home():
        seen, local.language = local.language, "fr"
        return seen

    async def handler():
        seen = [await read(), await at_home(), await read()]
        return [*seen, await asyncio.create_task(read()), await wsloop.spawn(read())]

    async def main():
        local.language = "de"
        for _ in range(3):
            any_mode.start(busy())
        return await any_mode.start(handler())

    assert any_mode.run(main()) == ["de", "de", "fr", "fr", "fr"]
