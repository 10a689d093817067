"""Fixtures shared by the whole suite."""

import os
import ssl

import pytest
import trustme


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
def authority():
    authority = trustme.CA()
    return authority, authority.issue_cert("localhost")


@pytest.fixture
def server_tls(authority):
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority[1].configure_cert(context)
    return context


@pytest.fixture
def client_tls(authority):
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    authority[0].configure_trust(context)
    return context
