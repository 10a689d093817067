"""Each fault strikes a program in a process of its own: on stock asyncio, and in every mode."""

import contextlib
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import pytest

from tests.programs import OWN_GROUP, kill_group

MODES = ("default", "spawn", "whole-app")
PYTHON = (sys.executable, "-X", "faulthandler", "-m", "tests.faults.programs")
SECONDS = 40


def pytest_generate_tests(metafunc):
    marks = [mark.args[0] for mark in metafunc.definition.iter_markers("parametrize")]
    if "mode" in metafunc.fixturenames and "mode" not in marks:
        ours_only = "ours" in metafunc.fixturenames
        metafunc.parametrize("mode", [*([] if ours_only else ["asyncio"]), *MODES])


@pytest.fixture
def ours():
    """For what wsloop promises and asyncio does not."""


@dataclass
class Outcome:
    code: int
    said: list[str]  # Sorted, as parallel tasks speak in any order.
    errors: str

    def check(self, said, code=0, last_error=None):
        assert (self.code, self.said) == (code, sorted(said)), self.errors
        assert self.errors.splitlines()[-1:] == ([last_error] if last_error else []), self.errors


@pytest.fixture
def run(mode):
    """Run "module:function" from the folder `programs`."""

    def run(program, *arguments):
        with subprocess.Popen(
            [*PYTHON, mode, program, *arguments],
            cwd=Path(__file__).parents[2],
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
            **OWN_GROUP,
        ) as child:
            try:
                said, errors = child.communicate(timeout=SECONDS)
            except subprocess.TimeoutExpired:
                kill_group(child, "SIGABRT")  # It and its forks print their stacks.
                pytest.fail("it hung:\n" + "\n".join(child.communicate()))
            finally:
                with contextlib.suppress(ProcessLookupError):
                    kill_group(child)
        return Outcome(child.returncode, sorted(said.splitlines()), errors)

    return run
