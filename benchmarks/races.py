"""What the race finder costs, and what it reports, on the benchmark's programs and services.

A cost is CPU time with --check over that with --parallel=0, which runs on one thread too.
"""

import argparse
import asyncio
import os
import re
import resource
import socket
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

from .catalog import SERVICE_ROWS
from .programs.__main__ import PROGRAMS
from .runner import ROOT
from .services import shop
from .services.__main__ import _fill_database
from .services.load import fetch, warm_up
from .services.servers import Server
from .workloads.harness import HOST

REQUESTS = 300
ENVIRONMENT = {name: value for name, value in os.environ.items() if not name.startswith("WSLOOP_")}


def run_program(path: Path, flags: list[str]) -> tuple[float, str]:
    def used() -> float:
        return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])

    before, command = used(), [sys.executable, "-m", "wsloop", *flags, str(path)]
    result = subprocess.run(command, env=ENVIRONMENT, capture_output=True, text=True, timeout=300)
    if result.returncode not in (0, 66):
        sys.exit(f"{path.stem} failed:\n{result.stderr}")
    return used() - before, result.stderr


def run_service(service: str, path: str, flags: list[str]) -> tuple[float, str]:
    def used() -> float:
        threads = Path(f"/proc/{process.pid}/task").glob("*/schedstat")
        return sum(int(thread.read_text().split()[0]) for thread in threads) / 1e9

    with socket.create_server((HOST, 0)) as listener, tempfile.TemporaryFile("w+") as log:
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        flags = [*flags, "--service"] if "--check" in flags else flags
        serve = f"{__package__}.services.serve", service, "default", "1", str(listener.fileno())
        with subprocess.Popen(
            [sys.executable, "-m", "wsloop", *flags, "-m", *serve],
            cwd=ROOT,
            env=ENVIRONMENT,
            pass_fds=[listener.fileno()],
            stdin=subprocess.PIPE,  # It ends when this does.
            stderr=log,
            text=True,
        ) as process:
            server = Server(listener.getsockname()[1], [process])
            warm_up(server, path)
            before = used()
            fetch(server, path, REQUESTS)
            seconds = used() - before
        log.seek(0)
        return seconds, log.read()


def main(arguments: list[str] | None = None) -> None:
    runs: dict[str, Callable[[list[str]], tuple[float, str]]] = {
        **{name: partial(run_program, path) for name, path in PROGRAMS.items()},
        **{
            name: partial(run_service, row.service, row.path)
            for name, row in SERVICE_ROWS.items()
            if name != "mixed" and (shop.DSN or not row.needs_database)
        },
    }
    parser = argparse.ArgumentParser("python -m benchmarks.races", description=__doc__)
    parser.add_argument("names", nargs="*", help=f"default: all of {', '.join(runs)}")
    parser.add_argument("--rounds", type=int, default=3, help="runs of each (default: 3)")
    options = parser.parse_args(arguments)
    if unknown := set(options.names) - runs.keys():
        parser.error(f"no program or service {min(unknown)!r}; choose from {', '.join(runs)}")
    if options.rounds < 1:
        parser.error(f"--rounds must be at least 1, got {options.rounds}")
    if shop.DSN:
        asyncio.run(_fill_database())

    print("| name | off | on | cost | reports |\n|---|---|---|---|---|")
    for name in options.names or runs:
        rounds = [
            (runs[name](["--parallel=0"])[0], *runs[name](["--check"]))
            for _ in range(options.rounds)
        ]
        off, on = (statistics.median(each[column] for each in rounds) for column in (0, 1))
        reports = max(len(re.findall("To fix it", log)) for *_, log in rounds)
        print(f"| {name} | {off:.2f} s | {on:.2f} s | {on / off:.1f}x | {reports} |", flush=True)


if __name__ == "__main__":
    main()
