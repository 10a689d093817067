"""nest_asyncio patches the whole process, so each of these is a program."""

import sys
import textwrap

import pytest

from tests import programs

# The original does not know Python 3.12's tasks.
PACKAGE = "nest_asyncio" if sys.version_info < (3, 12) else "nest_asyncio2"


@pytest.fixture
def output(preamble, tmp_path):
    def output(source, package=PACKAGE):
        head = textwrap.dedent(preamble) + f"\nimport {package} as nest_asyncio\n"
        head += "loop = factory()\nasyncio.set_event_loop(loop)\n"
        programs.write(tmp_path / "app.py", head + textwrap.dedent(source) + "loop.close()\n")
        return programs.output("-W", "ignore::DeprecationWarning", "app.py", cwd=tmp_path)

    return output


@pytest.mark.parametrize("early", [True, False])
def test_a_synchronous_wrapper(output, early):
    source = f"""
        import socket

        def wrapper(coro):
            nest_asyncio.apply()
            return asyncio.run(coro)

        async def inner(depth):
            near, far = socket.socketpair()
            reader, writer = await asyncio.open_connection(sock=near)
            loop.call_later(0.001, far.send, b"x")
            async with asyncio.timeout(30):
                got = await reader.read(1) + await asyncio.to_thread(bytes, b"y")
            writer.close(), far.close()
            return got + (wrapper(inner(depth - 1)) if depth else b"")

        async def main():
            me = asyncio.current_task()
            print(wrapper(inner(2)), asyncio.current_task() is me)
            try:
                wrapper(asyncio.to_thread(divmod, 1, 0))
            except ZeroDivisionError:
                print("raised")
            await asyncio.sleep(0.001)

        if {early}:
            nest_asyncio.apply()
        loop.run_until_complete(main())
    """
    assert output(source) == "b'xyxyxy' True\nraised\n"


def test_the_original_package_on_every_python(output, kind):
    source = """
        async def main():
            nest_asyncio.apply()
            print(loop.run_until_complete(asyncio.sleep(0.001, "answer")))

        loop.run_until_complete(main())
    """
    # On asyncio itself it fails from 3.14.
    package = PACKAGE if kind == "asyncio" else "nest_asyncio"
    assert output(source, package) == "answer\n"


def test_other_callbacks_run_meanwhile_in_order(output):
    source = """
        nest_asyncio.apply()
        order = []

        async def inner():
            order.append("inner")

        async def main():
            loop.call_soon(order.append, "before")
            loop.run_until_complete(inner())
            order.append("after")

        loop.run_until_complete(main())
        print(*order)
    """
    assert output(source) == "before inner after\n"


def test_the_outer_run_may_finish_during_a_nested_one(output, kind):
    return_home = "wsloop.serial" if kind == "whole-app" else "(lambda function: function)"
    source = f"""
        nest_asyncio.apply()

        @{return_home}
        async def background(started):
            started.set()
            print(loop.run_until_complete(asyncio.sleep(0.01, "nested")))

        async def main():
            started = asyncio.Event()
            task = asyncio.create_task(background(started))
            await started.wait()
            return "outer"

        print(loop.run_until_complete(main()))
    """
    assert output(source) == "nested\nouter\n"


def test_a_second_loop_inside_the_first(output):
    source = """
        nest_asyncio.apply()

        async def main():
            other = factory()
            print(other.run_until_complete(asyncio.sleep(0.001, "other")))
            other.close()
            print(asyncio.get_running_loop() is loop)
            await asyncio.sleep(0.001)

        loop.run_until_complete(main())
    """
    assert output(source) == "other\nTrue\n"


def test_stop_ends_a_nested_run(output):
    source = """
        nest_asyncio.apply()

        def nest():
            loop.call_soon(loop.stop)
            loop.run_forever()
            loop.call_soon(loop.stop)
            try:
                loop.run_until_complete(loop.create_future())
            except RuntimeError as error:
                print(error)

        async def main():
            nest()
            await loop.create_future()

        task = loop.create_task(wsloop.serial(main)() if hasattr(loop, "spawn") else main())
        task._log_destroy_pending = False
        loop.run_forever()
    """
    assert output(source) == "Event loop stopped before Future completed.\n"


def test_a_worker_says_how_to_nest(tmp_path):
    source = """
        import asyncio, nest_asyncio, wsloop

        async def task():
            loop = asyncio.get_running_loop()
            try:
                loop.run_until_complete(loop.create_future())
            except RuntimeError as error:
                print(error)

        async def main():
            nest_asyncio.apply()
            await wsloop.spawn(task())

        wsloop.run(main())
    """
    programs.write(tmp_path / "app.py", source)
    printed = programs.output("-W", "ignore::DeprecationWarning", "app.py", cwd=tmp_path)
    assert "mark the caller @wsloop.serial" in printed
