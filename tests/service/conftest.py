"""Each test serves on stock asyncio, which proves the test, and then in service mode."""

import asyncio
import concurrent.futures
import functools
import gc
import logging

import pytest

import wsloop
from tests.service.support import PATIENCE, WORKERS


def _serve(run, server, client, **options):
    """Enter `server` on the loop under test, and await `client(port)` on a stock loop beside it."""

    async def patiently(port):
        async with asyncio.timeout(2 * PATIENCE):
            return await client(port)

    async def main():
        with concurrent.futures.ThreadPoolExecutor(1) as thread:
            async with server as port:
                return await asyncio.wrap_future(thread.submit(asyncio.run, patiently(port)))

    return run(main(), **options)


@pytest.fixture
def expected_errors(caplog):
    """Servers and loops log what goes wrong, and carry on. A test lists what asyncio logs too."""
    yield (expected := [])
    if expected:
        gc.collect()  # Or a later test would hear of this one's futures.
    records = caplog.get_records("call") + caplog.get_records("teardown")
    logged = [logging.Formatter().format(r) for r in records if r.levelno >= logging.ERROR]
    errors = [text for text in logged if not any(part in text for part in expected)]
    assert not errors, "\n".join(errors[:3])


@pytest.fixture
def service(expected_errors):
    """For what stock asyncio cannot do."""
    return functools.partial(_serve, wsloop.run, service=True, workers=WORKERS)


@pytest.fixture(params=["asyncio", "service"])
def serve(request, service):
    return service if request.param == "service" else functools.partial(_serve, asyncio.run)


@pytest.fixture(params=["plain", "tls"])
def tls(request, server_tls, client_tls):
    return (server_tls, client_tls) if request.param == "tls" else (None, None)
