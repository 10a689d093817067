"""Fixtures shared by the whole suite."""

import os
import sys

import pytest

from tests.platforms import skips

collect_ignore = skips.IGNORED


def _has_gil():
    return sys.version_info < (3, 13) or sys._is_gil_enabled()


_BEGAN_WITH_GIL = _has_gil()


def pytest_collection_modifyitems(items):
    assert _has_gil() == _BEGAN_WITH_GIL, "an import in a test module has turned the GIL on"
    skips.mark(items)


@pytest.fixture(autouse=True)
def _gil_stays_off():
    had_gil = _has_gil()
    yield
    assert _has_gil() == had_gil, "this test has turned the GIL on for every later one"


def _server_address(variable, server):
    address = os.environ.get(variable)
    if not address:
        pytest.skip(f"no {server} server: set {variable}, or run pytest under .ci/with-services")
    return address


@pytest.fixture(scope="session")
def postgres_dsn():
    return _server_address("TEST_POSTGRES_DSN", "PostgreSQL")


@pytest.fixture(scope="session")
def redis_url():
    return _server_address("TEST_REDIS_URL", "Redis")


@pytest.fixture(scope="session")
def ssl():
    return pytest.importorskip("ssl", reason="this Python was built without it")


@pytest.fixture(scope="session")
def authority(ssl):
    import trustme

    authority = trustme.CA()
    return authority, authority.issue_cert("localhost")


@pytest.fixture
def server_tls(authority, ssl):
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority[1].configure_cert(context)
    return context


@pytest.fixture
def client_tls(authority, ssl):
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    authority[0].configure_trust(context)
    return context
