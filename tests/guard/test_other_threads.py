"""The hooks are the whole process's, so any thread may be in one as they come, change or go."""

import os
import sys
import textwrap

import pytest

from tests import programs

needs_monitoring = pytest.mark.skipif(sys.version_info < (3, 12), reason="no sys.monitoring")
needs_fork = pytest.mark.skipif(not hasattr(os, "fork"), reason="this forks")

PRELUDE = """
import contextlib, gc, os, sys, threading

paused, resumed = threading.Event(), threading.Event()

def pause(seconds=None):
    if threading.current_thread().name == "other" and not paused.is_set():
        paused.set()
        resumed.wait(seconds)

def pause_before(owner, name, seconds=None, when=lambda *args: True):
    real = getattr(owner, name)

    def late(*args, **options):
        if when(*args):
            pause(seconds)
        return real(*args, **options)

    setattr(owner, name, late)

@contextlib.contextmanager
def paused_in(function):
    thread = threading.Thread(target=function, name="other")
    thread.start()
    paused.wait()
    yield
    resumed.set()
    thread.join()

def greet():
    print("hello")

def is_greet(tool, code, events):
    return code is greet.__code__
"""


@pytest.fixture
def output(tmp_path):
    def output(source):
        programs.write(tmp_path / "app.py", PRELUDE + textwrap.dedent(source))
        return programs.output("-W", "ignore::DeprecationWarning", "app.py", cwd=tmp_path)

    return output


@needs_monitoring
def test_a_loop_closes_while_a_function_gets_its_events(output):
    source = """
        import wsloop
        # The pause runs out, unless the hooks can go from under it.
        pause_before(sys.monitoring, "set_local_events", 0.5, is_greet)
        loop = wsloop.new_event_loop(parallel=True)
        with paused_in(greet):
            loop.close()
        print([sys.monitoring.get_local_events(tool, greet.__code__) for tool in range(6)])
    """
    assert output(source) == "hello\n[0, 0, 0, 0, 0, 0]\n"


@needs_monitoring
def test_no_audit_hook_runs_under_the_lock_on_events(output):
    source = """
        import wsloop
        from wsloop._guard.monitoring import locks

        held = set()
        sys.addaudithook(lambda *_: held.update(lock.locked() for lock in locks.values()))
        loop = wsloop.new_event_loop(parallel=True)
        greet()
        loop.close()
        print(held)
    """
    assert output(source) == "hello\n{False}\n"


@needs_monitoring
@needs_fork
def test_a_forked_child_does_not_wait_for_its_parents_lock(output):
    source = """
        os.register_at_fork(after_in_child=greet)  # Ahead of wsloop's handlers.
        import wsloop
        from wsloop._guard.monitoring import locks

        loop = wsloop.new_event_loop(parallel=True)
        # The first fork gives the parent's own handlers their events.
        for held in threading.Lock(), locks[os.getpid()]:
            with held:
                if not (child := os.fork()):
                    os._exit(0)
            print(os.waitpid(child, 0)[1])
        loop.close()
    """
    assert output(source) == "hello\n0\nhello\n0\n"


@needs_monitoring
@needs_fork
def test_a_forked_child_removes_hooks_that_were_half_in(output):
    source = """
        import wsloop
        pause_before(sys.monitoring, "set_events")
        with paused_in(lambda: wsloop.new_event_loop(parallel=True).close()):
            if not (child := os.fork()):
                print(set(map(sys.monitoring.get_tool, range(6))))
                os._exit(0)
            os.waitpid(child, 0)
    """
    assert output(source) == "{None}\n"


@needs_monitoring
def test_a_verdict_from_before_a_loop_was_made_does_not_bind_it(output, tmp_path):
    programs.write(
        tmp_path / "site-packages" / "shared.py",
        """
        import asyncio

        def is_locked():
            loop = asyncio._get_running_loop()
            return loop and loop._home.lock.held()
        """,
    )
    source = """
        sys.path.append(os.path.abspath("site-packages"))
        import asyncio, shared, wsloop
        from wsloop._guard.classifier import Classifier

        async def ask():
            return shared.is_locked()

        async def main():
            print(await asyncio.create_task(ask()))

        pause_before(Classifier, "kind", when=lambda _, module, file: module == "shared")
        first = wsloop.new_event_loop(parallel=True, neutral=["shared"])
        with paused_in(shared.is_locked):
            second = wsloop.new_event_loop(parallel=True)
        second.run_until_complete(main())
        first.close()
        second.close()
    """
    assert output(source) == "True\n"


@needs_monitoring
def test_a_tool_id_that_another_thread_takes_first_stays_that_threads(output):
    source = """
        import wsloop
        pause_before(sys.monitoring, "use_tool_id")
        with paused_in(lambda: wsloop.new_event_loop(parallel=True).close()):
            sys.monitoring.use_tool_id(4, "rival")
        print(*map(sys.monitoring.get_tool, range(6)))
    """
    assert output(source) == "None None None None rival None\n"


@needs_monitoring
def test_a_batch_leaves_a_rivals_tool_id_and_other_threads_alone(output):
    source = """
        from wsloop._isolation import gates

        def arm():
            print(gates.arm("batch", [(greet.__code__, 2)]))

        pause_before(sys.monitoring, "use_tool_id")
        with paused_in(arm):
            sys.monitoring.use_tool_id(3, "rival")
        greet()
        keeper = sys.monitoring.register_callback(4, sys.monitoring.events.INSTRUCTION, None)
        gates.disarm("batch")
        print(*map(sys.monitoring.get_tool, range(6)))
        print(keeper(greet.__code__, 4), sys.getrefcount(keeper) > 2)
    """
    assert output(source) == "True\nhello\nNone None None rival None None\nNone True\n"


def test_a_collection_under_way_skips_no_callback_as_a_loop_closes(output):
    source = """
        import wsloop
        gc.disable()
        loop = wsloop.new_event_loop(parallel=True)
        gc.callbacks += [lambda *_: pause(), lambda phase, _: print(phase)]
        with paused_in(gc.collect):
            loop.close()
        wsloop.new_event_loop(parallel=True).close()
        print(len(gc.callbacks))
        gc.callbacks.clear()
    """
    assert output(source) == "start\nstop\n3\n"


def test_a_stack_size_that_is_set_while_a_worker_starts_is_kept(output):
    source = """
        import wsloop

        async def main():
            await wsloop.spawn(wsloop.yield_now())

        starter = "_start_new_thread" if sys.version_info < (3, 13) else "_start_joinable_thread"
        pause_before(threading, starter)
        with paused_in(lambda: wsloop.run(main())):
            threading.stack_size(1 << 20)
        print(threading.stack_size())
    """
    assert output(source) == f"{1 << 20}\n"
