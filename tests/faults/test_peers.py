"""Connections that go wrong under parallel tasks."""

import re
import sys

import pytest

securities = pytest.mark.parametrize(
    "security", ["tcp", pytest.param("tls", marks=pytest.mark.slow)]
)


@securities
def test_a_peer_that_never_reads_holds_the_writers_back_and_loses_nothing(run, security):
    run("peers:never_reads", security).check(["all arrived: True"])


@securities
def test_a_reset_reaches_every_task_that_waits(run, security):
    run("peers:resets", security).check(["ConnectionResetError", "works"])


def test_a_socket_closed_behind_the_loop_fails_at_the_next_write(run):
    run("peers:socket_closed_behind_the_loop").check(["OSError OSError b''", "works"])


@pytest.mark.skipif(sys.platform != "linux", reason="closes epoll's descriptor")
def test_the_poller_closed_behind_the_loop_is_an_error(run):
    outcome = run("peers:poller_closed_behind_the_loop")
    assert outcome.code == 1
    # It is EINVAL if a worker has just opened a file, which got the same number.
    assert re.search(r"OSError: .* (Bad file descriptor|Invalid argument)", outcome.errors)
