import pytest

import wsloop
from wsloop._isolation import batch, planner


@pytest.fixture(autouse=True)
def patient_home(monkeypatch):
    """On a crowded machine, home would take back the steps of a worker that is slow to wake."""
    monkeypatch.setattr(batch, "PATIENCE_NS", 30 * 10**9)
    # And a slow proof, or a slow step, would be taken for one that does not pay.
    monkeypatch.setattr(planner, "MIN_PROOF_NS", 30 * 10**9)
    monkeypatch.setattr(planner, "MIN_SUSPICIOUS_NS", 30 * 10**9)


@pytest.fixture
def keen_loop(monkeypatch):
    """Makes loops that take every step to be heavy, so that whatever may move does."""
    monkeypatch.setattr(planner, "CONVINCING_NS", 0)
    monkeypatch.setattr(planner, "BACKOFF", 0)
    monkeypatch.setattr(planner, "_is_ours", lambda error: False)  # A fault in the proof shows.

    def make(loop_class=wsloop.WSLoop, workers=3):
        loop = loop_class(workers=workers)
        loop._turns.sampler.heavy_ns = 0
        return loop

    return make
