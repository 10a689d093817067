"""Run each of these model-written programs on asyncio and on wsloop, and compare.

Both its `asyncio.run` and the whole process are timed. Outputs must match.
"""

import argparse
import os
import subprocess
import sys
import time
from pathlib import Path

from .. import runner, tables
from ..__main__ import positive
from ..catalog import PROGRAM
from ..results import DIRECTORY, Results

PROGRAMS = {path.stem: path for path in sorted(Path(__file__).parent.glob("[a-z]*.py"))}
LOOPS = ["asyncio", "wsloop"]


def run(program: Path, loop: str) -> tuple[dict[str, float], str]:
    environment = {k: v for k, v in os.environ.items() if not k.startswith("WSLOOP_")}
    command = [sys.executable, str(Path(__file__).with_name("_launch.py")), loop, str(program)]
    began = time.perf_counter()
    result = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=120)
    if result.returncode:
        sys.exit(f"{program.stem} failed on {loop}:\n{result.stderr}")
    whole = time.perf_counter() - began
    return {"seconds": float(result.stderr.splitlines()[-1]), "process": whole}, result.stdout


def compare(program: Path, rounds: int, into: Results) -> None:
    outputs = set()
    for name, loop in runner.interleave({program.stem: LOOPS}, rounds):
        sample, output = run(program, loop)
        print(f"{name}, {loop}: {sample['seconds']:.2f} s", file=sys.stderr)
        into.add(PROGRAM + name, loop, sample)
        outputs.add(output)
    if len(outputs) > 1:
        sys.exit(f"{program.stem} printed different things:\n" + "---\n".join(outputs))


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.programs", description=__doc__)
    parser.add_argument("names", nargs="*", help=f"default: all of {', '.join(PROGRAMS)}")
    parser.add_argument("--rounds", type=positive(int), default=3, help="runs each (default: 3)")
    parser.add_argument("--out", type=Path, default=DIRECTORY, help="folder for the results")
    options = parser.parse_args(arguments)
    if unknown := set(options.names) - PROGRAMS.keys():
        parser.error(f"no program {min(unknown)!r}; choose from {', '.join(PROGRAMS)}")
    results = Results(runner.describe(sys.executable))
    for name in options.names or PROGRAMS:
        compare(PROGRAMS[name], options.rounds, results)
    print(tables.render([results]))
    results.merge_into(options.out)


if __name__ == "__main__":
    main()
