"""Each coroutine test runs on stock asyncio, which is the oracle, and on every poller."""

import sys

import pytest

import wsloop
from tests.io.support import SOCKETS, run_coroutine_test
from wsloop._cpython.compat import StockLoop
from wsloop._io.pollers import queue_name

if sys.platform == "win32":
    POLLERS = {"iocp": "CompletionPort"}
elif queue_name() == "kqueue":
    POLLERS = {"kqueue": "Kqueue", "poll": "Poll"}
else:
    POLLERS = {"epoll": "Epoll", "poll": "Poll", "io_uring": "Uring"}


def pytest_generate_tests(metafunc):
    if "kind" in metafunc.fixturenames:
        ours_only = "ours" in metafunc.fixturenames
        metafunc.parametrize("kind", [*([] if ours_only else ["asyncio"]), *POLLERS])


@pytest.fixture
def ours():
    """For what wsloop promises and asyncio does not."""


@pytest.fixture
def options():
    return {}


@pytest.fixture
def reports():
    """What reached the exception handler. A test must remove those that it expects."""
    return []


@pytest.fixture
def loop(kind, options, reports, monkeypatch):
    if kind == "asyncio":
        loop = StockLoop()
    else:
        monkeypatch.setenv("WSLOOP_POLLER", kind)
        loop = wsloop.new_event_loop(**options)
        if type(loop._driver.poller).__name__ != POLLERS[kind]:
            loop.close()
            pytest.skip(f"this system does not offer {kind}")
    loop.set_exception_handler(lambda _, report: reports.append(report))
    yield loop
    loop.close()
    while SOCKETS:
        SOCKETS.pop().close()
    assert reports == []


@pytest.hookimpl(tryfirst=True)
def pytest_pyfunc_call(pyfuncitem):
    return run_coroutine_test(pyfuncitem, timeout=30)
