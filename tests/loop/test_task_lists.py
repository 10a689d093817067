"""Tasks finish on any thread without stopping the others, and stay in asyncio's lists meanwhile."""

import os
import sys

import pytest

from tests import programs

free_threaded = pytest.mark.skipif(
    sys.version_info < (3, 14) or sys._is_gil_enabled(),
    reason="only there does each thread have a list of tasks",
)
MODES = {"spawn": {}, "whole-app": {"parallel": True}, "service": {"service": True}}


def output(tmp_path, source, mode="spawn"):
    programs.write(tmp_path / "app.py", source.replace("OPTIONS", repr(MODES[mode])))
    return programs.output("-W", "ignore::DeprecationWarning", "app.py", cwd=tmp_path)


@free_threaded
@pytest.mark.parametrize("mode", MODES)
def test_a_task_names_its_thread_only_while_that_has_the_loop_lock(tmp_path, mode):
    """CPython stops the world to finish a task on any thread but the one that it names."""
    source = """
        import asyncio, ctypes, wsloop

        options = OPTIONS
        start = asyncio.create_task if options else wsloop.spawn

        def names_this_thread(task):
            named = ctypes.c_uint64.from_address(id(task) + asyncio.Task.__basicsize__ - 8)
            made_here = object()
            return named.value == ctypes.c_uint64.from_address(id(made_here)).value

        async def child():
            seen = set()
            for _ in range(3):
                task = asyncio.current_task()
                await asyncio.sleep(0)
                unlocked = names_this_thread(task)
                asyncio.Event().set()
                seen.add((unlocked, names_this_thread(task)))
            return seen

        async def main():
            print(set().union(*await asyncio.gather(*[start(child()) for _ in range(50)])))

        wsloop.run(main(), workers=3, **options)
    """
    assert output(tmp_path, source, mode) == "{(False, True)}\n"


@free_threaded
@pytest.mark.parametrize("mode", MODES)
def test_a_finished_task_names_the_thread_that_frees_it(tmp_path, mode):
    """Or CPython stops the world halfway through, and a collection can free the task again."""
    source = """
        import asyncio, ctypes, threading, weakref, wsloop

        def report(address):
            named = ctypes.c_uint64.from_address(address + asyncio.Task.__basicsize__ - 8)
            made_here = object()
            print(named.value == ctypes.c_uint64.from_address(id(made_here)).value)

        async def main():
            tasks.append(wsloop.spawn(asyncio.sleep(0)))
            weakref.finalize(tasks[0], report, id(tasks[0])).atexit = False
            await tasks[0]

        def hold_the_last_reference():
            meeting.wait()
            held = tasks.copy()
            meeting.wait()
            meeting.wait()
            held.clear()

        tasks, meeting = [], threading.Barrier(2)
        thread = threading.Thread(target=hold_the_last_reference)
        thread.start()  # Later, it could be given the id that a worker had.
        wsloop.run(main(), workers=3, **OPTIONS)
        meeting.wait()
        meeting.wait()
        tasks.clear()
        meeting.wait()
        thread.join()
    """
    assert output(tmp_path, source, mode) == "True\n"


@pytest.mark.parametrize("mode", MODES)
def test_all_tasks_is_exact_while_tasks_come_and_go(tmp_path, mode):
    source = """
        import asyncio, gc, threading, wsloop

        async def brief(steps):
            for _ in range(steps):
                await asyncio.sleep(0)

        async def churn(gate, waiting):
            for number in range(300):
                await wsloop.spawn(brief(number % 3))
                if number % 30 == 0:
                    waiting.append(wsloop.spawn(gate.wait()))
                    assert waiting[-1] in asyncio.all_tasks()

        async def main():
            gate, waiting = asyncio.Event(), []
            await asyncio.gather(*[wsloop.spawn(churn(gate, waiting)) for _ in range(4)])
            gc.collect()
            listed = asyncio.all_tasks() - {asyncio.current_task()}
            gate.set()
            await asyncio.gather(*waiting)
            results.append((len(listed), listed == set(waiting), len(asyncio.all_tasks())))

        def run_loops():
            for _ in range(3):
                wsloop.run(main(), workers=3, **OPTIONS)

        results = []
        threads = [threading.Thread(target=run_loops) for _ in range(2)]
        for thread in threads:
            thread.start()
        for thread in threads:
            thread.join()
        print(len(results), *set(results))
    """
    assert output(tmp_path, source, mode) == "6 (40, True, 1)\n"


@pytest.mark.skipif(not hasattr(os, "fork"), reason="this forks")
def test_a_forked_child_lists_its_tasks(tmp_path):
    source = """
        import asyncio, os, wsloop

        async def count_tasks():
            await asyncio.sleep(0)
            return len(asyncio.all_tasks())

        async def main():
            return [await wsloop.spawn(count_tasks()) for _ in range(50)]

        before = wsloop.run(main())
        if child := os.fork():
            print(os.waitpid(child, 0)[1])
        print(wsloop.run(main()) == before == [2] * 50)
    """
    assert output(tmp_path, source) == "True\n0\nTrue\n"


@free_threaded
def test_later_loops_use_the_same_markers(tmp_path):
    source = """
        import asyncio, gc, wsloop

        async def main():
            await wsloop.spawn(wsloop.yield_now())

        for _ in range(20):
            wsloop.run(main())
        gc.collect()
        print(*[task.get_name() for task in gc.get_objects() if type(task) is asyncio.Task])
    """
    assert output(tmp_path, source).split() == ["wsloop-marker"] * 3
