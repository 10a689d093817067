import asyncio
import contextvars
import sys
from pathlib import Path

import pytest

import wsloop

sys.path.append(str(Path(__file__).with_name("site-packages")))


@wsloop.parallel
async def on_workers(coroutine):
    return await coroutine


def start_decorated(coroutine):
    return asyncio.create_task(on_workers(coroutine))


def start_as_a_connection(coroutine):
    loop = asyncio.get_running_loop()
    loop.create_future().done()  # Takes the loop lock.
    if sys.platform != "win32":  # There, service mode is whole-app mode.
        loop._runtime.service.accepting()
    return loop.create_task(coroutine, context=contextvars.copy_context())


MODES = {
    "spawn": (wsloop.spawn, {"parallel": "auto"}),
    "decorator": (start_decorated, {"parallel": "auto"}),
    "whole-app": (asyncio.create_task, {"parallel": True}),
    "service": (start_as_a_connection, {"service": True}),
}


class Mode:
    """One way to make tasks parallel: `start` makes such a task, inside `run`."""

    def __init__(self, name):
        self.name = name
        self.start, self.options = MODES[name]

    def run(self, main, **options):
        """Run `main` as the root task. Any call of the exception handler fails the test."""
        problems = []

        async def checked():
            asyncio.get_running_loop().set_exception_handler(lambda _, why: problems.append(why))
            return await main

        options = {"workers": 4, **self.options, **options}
        result = wsloop.run(checked(), **options)
        assert problems == []
        return result

    def run_task(self, coroutine, **options):
        async def main():
            return await self.start(coroutine)

        return self.run(main(), **options)

    def together(self, function, count=8):
        return asyncio.gather(*[self.start(function(index)) for index in range(count)])


@pytest.fixture(params=["spawn", "whole-app"])
def mode(request):
    return Mode(request.param)


@pytest.fixture(params=MODES)
def any_mode(request):
    return Mode(request.param)


@pytest.fixture(autouse=True)
def eager_thread_switches():
    """With the GIL, threads would otherwise hardly ever switch inside a test's short steps."""
    before = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    yield
    sys.setswitchinterval(before)
