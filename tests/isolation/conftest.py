import pytest

import wsloop
from wsloop._isolation import batch, planner


@pytest.fixture(autouse=True)
def patient_home(monkeypatch):
    """On a crowded machine, home would take back the steps of a worker that is slow to wake."""
    monkeypatch.setattr(batch, "PATIENCE_NS", 30 * 10**9)


@pytest.fixture
def keen_loop(monkeypatch):
    """Makes loops that take every step to be heavy, so that whatever may move does."""
    monkeypatch.setattr(planner, "CONVINCING_NS", 0)
    monkeypatch.setattr(planner, "BACKOFF", 0)

    def make(loop_class=wsloop.WSLoop, workers=3):
        loop = loop_class(workers=workers)
        loop._turns.lookout.heavy_ns = 0
        return loop

    return make
