"""With no thread or descriptor to be had, a call fails clearly or waits, and the loop goes on."""

import pytest


def test_no_thread_at_all(run, mode):
    refusal = (
        "wsloop could not start a worker thread (can't start new thread); "
        "raise the limit on threads (ulimit -u), or pass parallel=False"
    )
    outcome = run("shortages:no_thread_at_all")
    if mode == "whole-app":  # No task can take a step, not even to be cancelled.
        assert outcome.said == [refusal]
        assert "Task was destroyed but it is pending" in outcome.errors
    else:
        outcome.check([refusal if mode == "spawn" else "right answers"])


def test_too_few_threads_for_the_workers(run, ours):
    warning = (
        "wsloop could start only 2 of 4 worker threads (can't start new thread); "
        "raise the limit on threads (ulimit -u), or pass workers=2"
    )
    run("shortages:too_few_threads").check([warning, "works"])


def test_no_thread_for_a_blocking_call(run):
    outcome = run("shortages:no_thread_for_a_blocking_call")
    outcome.check(["RuntimeError RuntimeError RuntimeError", "works"])


def test_blocking_calls_share_the_one_thread_that_there_is(run, ours):
    run("shortages:one_thread_for_many_blocking_calls").check(["True 0 1 2"])


def test_no_thread_to_wait_for_the_pool(run):
    run("shortages:no_thread_at_shutdown").check(["works", "can't start new thread"])


@pytest.mark.parametrize("mode", ["whole-app"])
@pytest.mark.parametrize("poller", ["epoll", "io_uring", "poll"])
def test_a_loop_that_cannot_be_made_leaves_nothing(run, poller):
    run("shortages:no_descriptor_for_a_new_loop", poller).check(["EMFILE made"])


def test_workers_need_no_descriptor(run):
    run("shortages:no_descriptor_when_the_workers_start").check(["works"])


def test_no_descriptor_for_a_connection(run):
    outcome = run("shortages:no_descriptor_for_a_connection")
    outcome.check(["accept EMFILE", "connect OSError", "works"])
