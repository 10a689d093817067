"""Run CPython's and anyio's tests with another event loop swapped in.

Exits with 1 if a test that stock asyncio passes does not pass on that loop.
"""

import argparse
import collections
import contextlib
import functools
import re
import sys
import textwrap
import time

from . import shards
from .suites import SUITES

STOCK = "asyncio:new_event_loop"


def parse_arguments():
    parser = argparse.ArgumentParser(prog="python -m tests.conformance", description=__doc__)
    add = parser.add_argument
    add("--loop", default="wsloop:new_event_loop", metavar="MODULE:FACTORY")
    add("--suite", choices=SUITES, action="append", help="default: all of them")
    add("-k", default="", type=re.compile, metavar="REGEX", help="only the tests that match")
    add("--parallel", action="store_true", help="treat the tests' own code as parallel")
    add("--scores", action="store_true", help="run every test on stock asyncio too")
    add("--jobs", type=int, default=8, help="processes; many tests only sleep (default: 8)")
    add("--timeout", type=float, default=20, help="seconds for each test (default: 20)")
    add("--brief", action="store_true", help="name the failures without their tracebacks")
    return parser.parse_args()


def named(results, *outcomes):
    return {name for name, result in results.items() if result.outcome in outcomes}


def compare(suite, arguments):
    """Print how the loop did beside stock asyncio; return the numbers passed and failed."""
    began = time.monotonic()
    options = {"parallel": [suite.package]} if arguments.parallel else {}

    print(f"{suite.title}, on {arguments.loop}", flush=True)
    with contextlib.closing(shards.Collector(suite)) as collector:
        run = functools.partial(collector.run, jobs=arguments.jobs, timeout=arguments.timeout)
        ours = run(list(filter(arguments.k.search, collector.names)), arguments.loop, options)
        doubtful = named(ours, "failed", "skipped")
        stock = run(sorted(ours if arguments.scores else doubtful), STOCK, {})
        suspects = named(stock, "passed", "no loop") & doubtful
        # Some of these tests time themselves, which a crowded machine upsets.
        patience = {"jobs": 2, "timeout": 3 * arguments.timeout}
        retried = run(sorted(suspects), arguments.loop, options, **patience)
        # A few race with their own threads, on any loop, and stock's pass may have been luck.
        for _ in range(3):
            if len(stubborn := named(retried, "failed")) <= 3:
                retried |= run(sorted(stubborn), arguments.loop, options, **patience)
    if len(named(stock, "failed")) > max(20, len(ours) // 10):
        example = stock[min(named(stock, "failed"))].detail
        raise LookupError(f"too many fail on stock asyncio to judge by. The first:\n{example}")
    unsteady = suspects & named(retried, "passed", "no loop")
    failed = suspects - unsteady
    passed = named(ours | retried, "passed")
    if arguments.scores:
        passed &= named(stock, "passed")

    for label, names in ("PASSED ONLY WHEN RETRIED", unsteady), ("FAILED", failed):
        for name in sorted(names):
            print(f"  {label} {name}")
            if not arguments.brief:
                print(textwrap.indent(ours[name].detail, "      "))
    tally = collections.Counter(result.outcome for result in ours.values())
    print(
        f"  passed {len(passed)} of {len(passed) + len(failed)} in {time.monotonic() - began:.0f} s"
        f"\n  not counted: {tally['no loop']} make no real loop, {tally['left out']} name an"
        f" outside host, {len(named(stock, 'failed'))} fail and {len(named(stock, 'skipped'))}"
        " are skipped on stock asyncio",
        flush=True,
    )
    return len(passed), len(failed)


def main():
    arguments = parse_arguments()
    passed = failed = 0
    for name in arguments.suite or SUITES:
        try:
            counts = compare(SUITES[name](), arguments)
        except (LookupError, shards.Lost) as error:
            sys.exit(f"cannot run the {name} suite (--suite picks another): {error}")
        passed, failed = passed + counts[0], failed + counts[1]
    print(f"{passed} passed, {failed} failed")
    return 1 if failed or not passed else 0


if __name__ == "__main__":
    sys.exit(main())
