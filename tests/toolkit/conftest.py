import asyncio
import functools
import inspect

import pytest

import wsloop


def run_checked(main, factory):
    """Errors that asyncio would only log fail the test."""
    reports = []
    with asyncio.Runner(loop_factory=factory) as runner:
        runner.get_loop().set_exception_handler(lambda loop, report: reports.append(report))
        result = runner.run(main)
    assert reports == []
    return result


def pytest_configure(config):
    config.addinivalue_line("markers", "options(**options): the options of an async test's loop")


@pytest.hookimpl(wrapper=True)
def pytest_pyfunc_call(pyfuncitem):
    """Run each `async def` test here on a wsloop loop of its own."""
    test = pyfuncitem.obj
    if inspect.iscoroutinefunction(test):
        marker = pyfuncitem.get_closest_marker("options")
        options = {"workers": 3, "parallel": "auto", **(marker.kwargs if marker else {})}
        factory = functools.partial(wsloop.new_event_loop, **options)
        pyfuncitem.obj = lambda **fixtures: run_checked(test(**fixtures), factory)
    try:
        return (yield)
    finally:
        pyfuncitem.obj = test


@pytest.fixture(params=["marked", "whole app", "no workers"])
def run_in_each_mode(request):
    parallel = {"marked": "auto", "whole app": True, "no workers": False}[request.param]
    factory = functools.partial(wsloop.new_event_loop, workers=3, parallel=parallel)
    return functools.partial(run_checked, factory=factory)


@pytest.fixture
def begin():
    async def begin(awaitable):
        """Start a task, and let it get as far as its first wait."""
        task = asyncio.ensure_future(awaitable)
        await asyncio.sleep(0)
        return task

    return begin
