"""Measure wsloop beside its peers; print the tables, and save the samples.

benchmarks.services and benchmarks.programs measure whole programs, and benchmarks.publish
writes the documentation's figures.
"""

import argparse
import os
import shutil
import sys
from collections.abc import Callable, Collection
from pathlib import Path
from typing import Any

from . import runner, tables
from .catalog import SUITES, WORKLOADS, package_of
from .results import DIRECTORY, Results


def names_from(known: Collection[str]) -> Callable[[str], list[str]]:
    def parse(text: str) -> list[str]:
        names = text.lower().replace(",", " ").split()
        for name in names:
            if name not in known:
                raise argparse.ArgumentTypeError(f"{name!r} is not one of {', '.join(known)}")
        return names

    return parse


def positive(kind: Callable[[str], float]) -> Callable[[str], float]:
    def number(text: str) -> float:
        if not (value := kind(text)) > 0:
            raise argparse.ArgumentTypeError(f"must be above 0, got {text}")
        return value

    return number


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        "python -m benchmarks",
        description=__doc__,
        formatter_class=argparse.RawDescriptionHelpFormatter,
        epilog="suites and their workloads:\n"
        + "\n".join(f"  {s.name:11} {' '.join(w.name for w in s.workloads)}" for s in SUITES),
    )
    loops = sorted({package_of(c) for w in WORKLOADS.values() for c in w.contenders})
    for flag, known in (
        ("--suites", [suite.name for suite in SUITES]),
        ("--workloads", WORKLOADS),
        ("--loops", loops),
    ):
        parser.add_argument(
            flag, type=names_from(known), default=[], help="names, with commas (default: all)"
        )
    add = parser.add_argument
    add("--python", default=sys.executable, help="the interpreter to measure (default: this one)")
    add("--rounds", type=positive(int), default=5, help="processes for each figure (default: 5)")
    add("--seconds", type=positive(float), default=0.3, help="length of a sample (default: 0.3)")
    add("--timeout", type=positive(float), default=20, help="give up on a process (default: 20)")
    add("--out", type=Path, default=DIRECTORY, help="folder for the results")
    return parser


def _plan(options: argparse.Namespace, machine: dict[str, Any]) -> runner.Plan:
    plan = {}
    absent = set()
    for suite in SUITES:
        for workload in suite.workloads:
            chosen = suite.name in options.suites or workload.name in options.workloads
            if (options.suites or options.workloads) and not chosen:
                continue
            if not (workload.without_gil if machine["free_threaded"] else workload.with_gil):
                continue
            wanted = {package_of(c) for c in workload.contenders}
            wanted &= set(options.loops or wanted)
            absent |= wanted - machine["packages"].keys()
            if contenders := [c for c in workload.contenders if package_of(c) in wanted - absent]:
                plan[workload.name] = contenders
    if absent:
        print(f"not installed, so left out: {', '.join(sorted(absent))}", file=sys.stderr)
    return plan


def main(arguments: list[str] | None = None) -> int:
    parser = _parser()
    options = parser.parse_args(arguments)
    python = shutil.which(options.python)
    if python is None:
        parser.error(f"no interpreter at {options.python!r}; give --python a path or a command")
    python = os.path.abspath(python)  # Not resolved: a link is what makes a virtual environment.
    results = Results(runner.describe(python))
    plan = _plan(options, results.machine)
    if not plan:
        parser.error(
            f"nothing chosen runs on Python {results.build}: some workloads need a free-threaded "
            "build, and the peers come with `pip install -e '.[bench]'`"
        )

    try:
        runner.run(
            python,
            plan,
            results,
            rounds=options.rounds,
            seconds=options.seconds,
            timeout=options.timeout,
        )
    except KeyboardInterrupt:
        print("\ninterrupted; keeping what was measured", file=sys.stderr)
    print(tables.render([results]))
    ours_failed = any(package_of(c) == "wsloop" for cs in results.failures.values() for c in cs)

    results.merge_into(options.out)
    print(f"results are in {options.out}", file=sys.stderr)
    return int(ours_failed)


if __name__ == "__main__":
    sys.exit(main())
