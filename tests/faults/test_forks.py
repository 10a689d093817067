"""A fork costs the parent nothing, and the child can work and can leave."""

import pytest

stealing = pytest.mark.parametrize("mode", ["spawn", "whole-app"])


@pytest.mark.parametrize("where", ["main", "task", "blocking"])
def test_the_child_can_run_a_loop_of_its_own(run, where):
    run("forks:child_runs_a_new_loop", where).check(["works", "child 4", "works"])


@stealing
def test_a_child_forked_on_a_worker_can_call_exit(run):
    # From 3.14, asyncio's Task also complains in the child that its loop is not running.
    outcome = run("forks:child_leaves", "task", "exit")
    assert (outcome.code, outcome.said) == (0, ["child 4", "works"]), outcome.errors


@stealing
@pytest.mark.parametrize("where, how", [("task", "await"), ("main", "await"), ("main", "exit")])
def test_a_child_that_needs_the_parents_workers_fails_and_says_why(run, where, how):
    outcome = run("forks:child_leaves", where, how)
    assert (outcome.code, outcome.said) == (0, ["child 1", "works"]), outcome.errors
    assert "RuntimeError: this loop cannot run in a forked child" in outcome.errors


def test_both_sides_may_keep_a_loop_that_was_stopped_and_idle(run, ours):
    run("forks:both_sides_keep_a_stopped_loop").check(["works", "heard", "works"])


def test_a_process_pool(run):
    run("forks:process_pool").check(["[0, 1, 2]", "works"])
