"""Run generated programs in each mode. Exit with 1 if any hangs or breaks an invariant."""

import argparse
import collections
import contextlib
import itertools
import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from tests.generated import delays
from tests.generated.writer import write_program

MODES = ["asyncio", "spawn", "decorator", "whole-app", "service"]
SEEDS_FOR_A_CHILD = 25  # Children take turns to have the delays, which also hide some races.


class Child:
    def __init__(self, folder, hang_seconds, delayed):
        self.errors = folder / "errors"
        command = [sys.executable, "-m", "tests.generated.child", str(hang_seconds)]
        with self.errors.open("w") as errors:
            self.process = subprocess.Popen(
                [*command, "delayed" if delayed else "plain"],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=errors,
                text=True,
            )

    def run(self, mode, path):
        print(json.dumps([mode, str(path)]), file=self.process.stdin, flush=True)
        if answer := self.process.stdout.readline():
            return json.loads(answer)
        self.process.wait()
        errors = self.errors.read_text()
        return [f"{'it hung' if 'Timeout (' in errors else 'it crashed'}\n{errors}"]

    def close(self):
        self.process.kill()
        with contextlib.suppress(BrokenPipeError):
            self.process.communicate()


def parse_options():
    parser = argparse.ArgumentParser(prog="python -m tests.generated", description=__doc__)
    extent = parser.add_mutually_exclusive_group()
    extent.add_argument("--seconds", type=float, help="how long to go on, such as 3600")
    extent.add_argument("--seeds", type=int, default=100, help="how many programs (default: 100)")
    extent.add_argument("--show", type=int, metavar="SEED", help="only print this program")
    parser.add_argument("--first", type=int, default=0, help="the first seed (default: 0)")
    parser.add_argument("--repeat", type=int, default=1, help="runs of each, in each mode")
    parser.add_argument("--mode", action="append", choices=MODES, help="default: all")
    parser.add_argument("--hang-after", type=float, default=60, metavar="SECONDS")
    return parser.parse_args()


def main():
    options = parse_options()
    if options.show is not None:
        return print(write_program(options.show))
    delays.build()
    seeds = range(options.first, options.first + options.seeds)
    if options.seconds is not None:
        end = time.monotonic() + options.seconds
        seeds = itertools.takewhile(
            lambda _: time.monotonic() < end, itertools.count(options.first)
        )
    runs, failures, child, seed = 0, collections.Counter(), None, None
    with tempfile.TemporaryDirectory() as name, contextlib.ExitStack() as children:
        for seed in seeds:
            path = Path(name, f"program_{seed}.py")
            path.write_text(write_program(seed))
            delayed = seed // SEEDS_FOR_A_CHILD % 3 != 2
            if seed % SEEDS_FOR_A_CHILD == 0:
                child = None
            for mode in (options.mode or MODES) * options.repeat:
                if child is None:
                    children.close()
                    child = Child(Path(name), options.hang_after, delayed)
                    children.callback(child.close)
                runs += 1
                if faults := child.run(mode, path):
                    print(f"seed {seed}, {mode}: {faults[0]}", flush=True)
                    failures[mode] += 1
                    child = None
            path.unlink()
            if seed % 500 == 499:
                print(
                    f"{time.strftime('%T')} up to seed {seed}: {failures.total()} failed",
                    flush=True,
                )
    print(
        f"seeds {options.first} to {seed}: {runs} runs, {failures.total()} failed",
        *failures.items(),
    )
    return bool(failures)


sys.exit(main())
