"""Each program in programs/ is run once under the finder, in a process for each module."""

import functools
import importlib
import json

import pytest

from tests import programs
from tests.races.programs import CASES, marked_lines

for _module in "places", "orders", "modes":
    importlib.import_module(f"tests.races.programs.{_module}")


@functools.cache
def results(module):
    return programs.run("-m", "tests.races.programs", module, cwd=programs.ROOT)


@pytest.mark.parametrize("name", CASES)
def test_it_reports_the_marked_lines_alone(name):
    process = results(name.partition(".")[0])
    assert (process.returncode, process.stderr) == (0, "")
    result = json.loads(process.stdout)[name]
    assert result["error"] is None, result["error"]
    assert result["lines"] == marked_lines(CASES[name][0]), result["text"]
