"""Run CPython's and anyio's tests with another event loop swapped in.

Exits with 1 if a test that stock asyncio passes does not pass on that loop.
"""

import argparse
import collections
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
    add("--jobs", type=int, default=4, help="processes; many tests only sleep (default: 4)")
    add("--timeout", type=float, default=40, help="seconds for each test (default: 40)")
    add("--brief", action="store_true", help="name the failures without their tracebacks")
    return parser.parse_args()


def named(results, *outcomes):
    return {name for name, result in results.items() if result.outcome in outcomes}


def compare(suite, arguments):
    """Print how the loop did beside stock asyncio; return the numbers passed and failed."""
    began = time.monotonic()
    options = {"parallel": [suite.package]} if arguments.parallel else {}

    def run(factory, options, wanted, jobs):
        return shards.run(suite, factory, options, wanted, jobs=jobs, timeout=arguments.timeout)

    def run_again(factory, options, names):
        jobs = min(arguments.jobs, 1 + len(names) // 100)
        return run(factory, options, names.__contains__, jobs) if names else {}

    print(f"{suite.title}, on {arguments.loop}", flush=True)
    ours = run(arguments.loop, options, arguments.k.search, arguments.jobs)
    doubtful = named(ours, "failed", "skipped")
    stock = run_again(STOCK, {}, set(ours) if arguments.scores else doubtful)
    suspects = named(stock, "passed", "no loop") & doubtful
    # Some of these tests time themselves, which a crowded machine upsets.
    second_try = run_again(arguments.loop, options, suspects)
    unsteady = suspects & named(second_try, "passed", "no loop")
    failed = suspects - unsteady
    passed = named(ours | second_try, "passed")
    if arguments.scores:
        passed &= named(stock, "passed")

    for label, names in ("PASSED ONLY ON A SECOND TRY", unsteady), ("FAILED", failed):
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
        except (LookupError, shards.ShardLost) as error:
            sys.exit(f"cannot run the {name} suite (--suite picks another): {error}")
        passed, failed = passed + counts[0], failed + counts[1]
    print(f"{passed} passed, {failed} failed")
    return 1 if failed or not passed else 0


if __name__ == "__main__":
    sys.exit(main())
