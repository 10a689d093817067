"""Every scenario holds on the real code, and each fault that is put in on purpose is found."""

import subprocess
import sys

import pytest

from tests.interleavings.build import ROOT
from tests.interleavings.mutants import MUTANTS

# The first test compiles the hooked modules.
pytestmark = [
    pytest.mark.slow,
    pytest.mark.timeout(600),
    pytest.mark.skipif(sys.platform != "linux", reason="the hooks wrap epoll"),
]


def explore(*arguments):
    command = [sys.executable, "-m", "tests.interleavings", *arguments]
    result = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    return result.returncode, result.stdout + result.stderr


@pytest.mark.parametrize(("group", "seeds"), [("scheduler", 150), ("loop", 60), ("channels", 60)])
def test_scenarios_hold(group, seeds):
    status, output = explore(group, f"--seeds={seeds}")
    assert status == 0, output
    assert f": {seeds} seeds" in output


@pytest.mark.parametrize("name", MUTANTS)
def test_mutant_is_caught_and_its_seed_repeats(name):
    mutant = MUTANTS[name]
    status, output = explore(mutant.scenario, f"--mutant={name}", "--seeds=5000")
    assert (status, output[:5]) == (1, "seed "), output
    assert mutant.complaint in output

    _, again = explore(mutant.scenario, f"--mutant={name}", f"--first={output.split()[1]}")
    assert again.splitlines()[0] == output.splitlines()[0]
