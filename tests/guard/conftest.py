import asyncio
import sys
from pathlib import Path

import pytest

import wsloop

sys.path.append(str(Path(__file__).with_name("site-packages")))


class Mode:
    """One way to make tasks parallel: `start` makes such a task, inside `run`."""

    def __init__(self, name):
        self.name = name
        self.start = wsloop.spawn if name == "spawn" else asyncio.create_task

    def run(self, main, **options):
        """Run `main` as the root task. Any call of the exception handler fails the test."""
        problems = []

        async def checked():
            asyncio.get_running_loop().set_exception_handler(lambda _, why: problems.append(why))
            return await main

        options = {"workers": 4, "parallel": "auto" if self.name == "spawn" else True, **options}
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


@pytest.fixture(autouse=True)
def eager_thread_switches():
    """With the GIL, threads would otherwise hardly ever switch inside a test's short steps."""
    before = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    yield
    sys.setswitchinterval(before)
