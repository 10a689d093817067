"""A loop that was blocked goes on where it left off."""

import pytest


@pytest.mark.slow
@pytest.mark.parametrize("mode", ["spawn"])
def test_a_finalizer_may_use_the_loop_from_a_worker_that_waits_for_it(run):
    run("stalls:finalizer_runs_in_a_waiting_worker").check(["finalized", "went on", "works"])
