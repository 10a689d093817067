"""Each test runs on stock asyncio, which is the oracle, and on wsloop."""

import contextlib
import functools

import pytest

import tests.programs  # noqa: F401 (the parallel option below names it)
import wsloop
from tests.io.support import SOCKETS, run_coroutine_test
from wsloop._cpython.compat import StockLoop

FACTORIES = {
    "asyncio": StockLoop,
    "default": functools.partial(wsloop.new_event_loop, workers=2, parallel="auto"),
    # The workers drive the loop, but no code is parallel: so every result is still asyncio's.
    "whole-app": functools.partial(wsloop.new_event_loop, workers=2, parallel=["tests.programs"]),
}


@pytest.fixture(params=FACTORIES)
def kind(request):
    return request.param


@pytest.fixture
def factory(kind):
    return FACTORIES[kind]


@pytest.fixture
def preamble(kind):
    """The first lines of a program, which define `factory` and `run` for it."""
    made_by = {
        "asyncio": "wsloop._cpython.compat.StockLoop()",
        "default": "wsloop.new_event_loop(workers=2)",
        "whole-app": "wsloop.new_event_loop(workers=2, parallel=True)",
    }
    return f"""
        import asyncio, wsloop

        def factory():
            return {made_by[kind]}

        def run(main):
            with asyncio.Runner(loop_factory=factory) as runner:
                return runner.run(main)
    """


@pytest.fixture
def reports():
    """What reached the exception handler. A test must remove those that it expects."""
    return []


@pytest.fixture
def loop(factory, reports):
    with contextlib.closing(factory()) as loop:
        loop.set_exception_handler(lambda _, report: reports.append(report))
        yield loop
    while SOCKETS:
        SOCKETS.pop().close()
    assert reports == []


@pytest.hookimpl(tryfirst=True)
def pytest_pyfunc_call(pyfuncitem):
    return run_coroutine_test(pyfuncitem, timeout=None)  # A timer would hide lost wake-ups.
