"""However a program ends, its `finally` blocks run and its exit code is asyncio's."""

import signal

import pytest

FINALLY = [f"finally {name}" for name in ("main", "compute", "read", "block", "sleep")]
INTERRUPTED = {"code": -signal.SIGINT, "last_error": "KeyboardInterrupt"}


def test_ctrl_c(run):
    run("endings:signalled", "SIGINT", "none").check(FINALLY, **INTERRUPTED)


@pytest.mark.parametrize("mode", ["spawn", "whole-app"])  # The default mode's workers block it.
def test_ctrl_c_that_lands_on_a_worker_wakes_the_main_thread(run):
    run("endings:ctrl_c_lands_on_a_worker").check(["finally main"], **INTERRUPTED)


@pytest.mark.slow
def test_a_second_ctrl_c_ends_an_endless_task(run):
    outcome = run("endings:ctrl_c_at_an_endless_task")
    assert (outcome.code, outcome.said) == (-signal.SIGINT, sorted([*FINALLY, "finally endless"]))


def test_sigterm_with_no_handler_ends_the_process_at_once(run):
    run("endings:signalled", "SIGTERM", "none").check([], -signal.SIGTERM)


def test_sigterm_that_cancels_the_main_task(run):
    outcome = run("endings:signalled", "SIGTERM", "cancel")
    outcome.check(FINALLY, 1, "asyncio.exceptions.CancelledError")


def test_sigterm_that_calls_exit(run):
    run("endings:signalled", "SIGTERM", "exit").check(FINALLY, 3)


@pytest.mark.parametrize("where", ["task", "callback", "blocking"])
def test_system_exit(run, where):
    run("endings:raised", "SystemExit", where).check(FINALLY, 7)


def test_keyboard_interrupt_raised_by_a_task(run):
    run("endings:raised", "KeyboardInterrupt", "task").check(FINALLY, **INTERRUPTED)


def test_exit_with_the_loop_stopped_but_open(run):
    run("endings:exit_with_the_loop_stopped").check(["works", "call ended"], 5)


def test_exit_with_the_loop_running(run):
    run("endings:exit_with_the_loop_running").check([], 5)


@pytest.mark.parametrize("mode", ["spawn", "whole-app"])
def test_exit_with_a_worker_stuck(run):
    run("endings:exit_with_a_worker_stuck").check([], 5)
