"""Fixtures shared by the whole suite."""

import os

import pytest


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
