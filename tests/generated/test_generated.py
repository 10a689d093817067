"""The quick set. `python -m tests.generated --seconds 3600` goes on for an hour."""

import pytest

from tests.generated.writer import write_program
from tests.programs import ROOT, output


@pytest.mark.slow
@pytest.mark.parametrize("mode", ["asyncio", "spawn", "decorator", "whole-app", "service"])
@pytest.mark.parametrize("first", range(0, 20, 5))
def test_generated_programs_keep_their_invariants(mode, first):
    arguments = "--mode", mode, "--first", first, "--seeds", 5, "--hang-after", 30
    said = output("-m", "tests.generated", *arguments, cwd=ROOT)
    assert said == f"seeds {first} to {first + 4}: 5 runs, 0 failed\n"


def test_a_seed_always_gives_the_same_program():
    shown = output("-m", "tests.generated", "--show", 7, cwd=ROOT)
    assert shown == write_program(7) + "\n" != write_program(8) + "\n"
