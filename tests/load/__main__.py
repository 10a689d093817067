"""Run the loads at full size, on loopback. The soaks run side by side, resting as they go."""

import argparse
import sys
from concurrent.futures import ThreadPoolExecutor

from tests.load.gauges import Failure
from tests.load.modes import MODES
from tests.load.runner import run

LOADS = ("tasks", "timers", "connections", "loops", "soak")
TIMEOUT = 300


def report(title, load, timeout=TIMEOUT, **arguments):
    try:
        figures = run(load, timeout, **arguments)
    except Failure as failure:
        print(f"FAILED {title}: {failure}\n", end="", flush=True)
        return False
    line = ", ".join(f"{name} {value}" for name, value in figures.items())
    print(f"ok {title}: {line}\n", end="", flush=True)
    return True


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.load", description=__doc__)
    parser.add_argument("loads", nargs="*", help=f"any of {', '.join(LOADS)}; by default, all")
    parser.add_argument("--mode", action="append", choices=MODES, help="by default, all")
    parser.add_argument("--seconds", type=float, default=600, help="the soak's length (600)")
    parser.add_argument("--cpu", type=float, default=0.1, help="each soak's share of a core (0.1)")
    given = parser.parse_args()
    loads, modes = given.loads or LOADS, given.mode or list(MODES)
    if unknown := set(loads) - set(LOADS):
        parser.error(f"no load is called {unknown.pop()}; choose from {', '.join(LOADS)}")
    if given.cpu <= 0:
        parser.error("--cpu must be above 0")

    def soak(mode):
        pace = {"seconds": given.seconds, "cpu_share": given.cpu}
        return report(f"soak, {mode}", "soak:soak", given.seconds + TIMEOUT, mode=mode, **pace)

    passed = []
    if "tasks" in loads:
        passed.append(report("1,000,000 tasks on 8 workers", "volume:tasks", count=1_000_000))
    if "timers" in loads:
        passed.append(report("1,000,000 timers", "volume:timers", count=1_000_000, spread=10))
    for mode in modes if "connections" in loads else ():
        title = f"10,000 connections, {mode}"
        passed.append(report(title, "connections:connections", count=10_000, mode=mode))
    if "loops" in loads:
        passed.append(report("1,000 loops", "volume:loops", count=1000))
    if "soak" in loads:
        with ThreadPoolExecutor(len(modes)) as pool:
            passed += pool.map(soak, modes)
    return 0 if all(passed) else 1


if __name__ == "__main__":
    sys.exit(main())
