"""Short forms of the loads. Each checks its own results, and raises Failure."""

import sys

import pytest

from tests.load.gauges import Failure
from tests.load.modes import MODES
from tests.load.runner import run

pytestmark = [pytest.mark.slow, pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")]

TIMEOUT = 45
UNPACED = {"seconds": 0, "cpu_share": 64}


def test_many_spawned_tasks_fit_their_share_of_memory():
    assert run("volume:tasks", TIMEOUT, count=50_000)["bytes_each"] < 1500


def test_many_timers():
    assert run("volume:timers", TIMEOUT, count=60_000, spread=0.2)["fired"] == 40_000


@pytest.mark.parametrize("mode", ["default", "spawn", "whole-app"])
def test_many_connections(mode):
    figures = run("connections:connections", TIMEOUT, count=300, mode=mode)
    assert figures["mb_checked_by_server"] >= 1


def test_closed_loops_leave_nothing():
    early, late = run("volume:loops", TIMEOUT, count=48)["threads"].split(" -> ")
    assert early == late == "2"  # The main thread and faulthandler's.


@pytest.mark.parametrize("mode", MODES)
def test_soak(mode):
    assert run("soak:soak", TIMEOUT, mode=mode, **UNPACED)["rounds"] == 36


@pytest.mark.parametrize(
    "load, arguments",
    [("soak:soak", {"mode": "spawn", **UNPACED}), ("volume:loops", {"count": 24})],
    ids=["soak", "loops"],
)
def test_a_planted_leak_fails_the_run(load, arguments):
    with pytest.raises(Failure) as failure:
        run(load, TIMEOUT, leak=True, **arguments)
    for gauge in ("descriptors", "threads", "blocks", "resident_mb"):
        failure.match(f"{gauge} grew from")
