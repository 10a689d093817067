"""Run scenarios under forced interleavings. The first failure prints its seed and ends the run."""

import argparse
import gc
import importlib
import importlib.util
import os
import random
import sys

from tests.interleavings.build import build
from tests.interleavings.controller import controller, take_control
from tests.interleavings.mutants import MUTANTS

GROUPS = ["scheduler", "loop", "channels"]


class HookedFinder:
    def __init__(self, extensions):
        self.extensions = extensions

    def find_spec(self, name, path, target=None):
        location = self.extensions.get(name)
        return location and importlib.util.spec_from_file_location(name, location)


def explore(scenario, seeds):
    steps = 0
    for seed in seeds:
        controller.begin(f"{seed} of {scenario.__name__}")
        try:
            scenario(controller.random)
        except BaseException as error:
            controller.fail_with(error)
        steps += controller.steps
        gc.collect(0)
    print(f"{scenario.__name__}: {len(seeds)} seeds, {steps} steps", flush=True)


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.interleavings", description=__doc__)
    parser.add_argument("names", nargs="*", help=f"scenarios, or groups: {', '.join(GROUPS)}")
    parser.add_argument("--seeds", type=int, default=1000, help="how many (default: 1000)")
    parser.add_argument("--first", type=int, default=0, help="the first seed (default: 0)")
    parser.add_argument("--mutant", choices=MUTANTS, help="break the code first, in a copy")
    options = parser.parse_args()

    sys.meta_path.insert(0, HookedFinder(build(MUTANTS.get(options.mutant))))
    choices = {}
    for group in GROUPS:
        choices[group] = importlib.import_module(f"tests.interleavings.{group}").SCENARIOS
        choices |= {scenario.__name__: [scenario] for scenario in choices[group]}
    for name in set(options.names) - set(choices):
        parser.error(f"no scenario is called {name!r}; choose from {', '.join(choices)}")

    # Only one thread runs at a time, and a turn passes far sooner within one CPU.
    os.sched_setaffinity(0, [random.choice(list(os.sched_getaffinity(0)))])
    take_control()
    gc.disable()  # A finalizer would add steps of its own, so that a seed did not repeat.
    for name in options.names or GROUPS:
        for scenario in choices[name]:
            explore(scenario, range(options.first, options.first + options.seeds))


main()
