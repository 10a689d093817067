"""Load ordinary web services on wsloop's service mode and on its peers, and print tables.

Run it on a free-threaded Python, under .ci/with-services for the rows that need PostgreSQL.
Figures are medians of the rounds; a ratio is taken in each round, and then its median.
"""

import argparse
import asyncio
import contextlib
import importlib.util
import itertools
import math
import shutil
import sys
from pathlib import Path

from .. import runner, tables
from ..__main__ import names_from, positive
from ..catalog import SERVICE, SERVICE_PEERS, SERVICE_ROWS
from ..results import DIRECTORY, Results
from ..workloads.harness import check
from . import load, servers, shop

USUAL_PEERS = ["uvloop", "uvloop-processes", "uvloop-threads", "mt-asyncio", "service"]


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser("python -m benchmarks.services", description=__doc__)
    add = parser.add_argument
    rows = ", ".join(SERVICE_ROWS)
    add("--rows", type=names_from(SERVICE_ROWS), default=[*SERVICE_ROWS], help=f"of {rows}")
    peers = "; ".join(f"{name}: {meaning}" for name, meaning in SERVICE_PEERS.items())
    add("--peers", type=names_from(SERVICE_PEERS), default=USUAL_PEERS, help=peers)
    add("--rounds", type=positive(int), default=5, help="loads for each figure (default: 5)")
    add("--seconds", type=positive(int), default=1, help="length of a load (default: 1)")
    add("--workers", type=positive(int), default=2, help="threads or processes (default: 2)")
    add("--out", type=Path, default=DIRECTORY, help="folder for the results")
    return parser


async def _fill_database() -> None:
    import asyncpg

    connection = await asyncpg.connect(shop.DSN)
    await connection.execute(shop.SCHEMA)
    await connection.close()


def measure(rows: list[str], peers: list[str], options: argparse.Namespace, into: Results) -> None:
    """One service's rows. Every peer's server stays up, so that their loads alternate closely."""
    running: dict[str, servers.Server] = {}
    bodies: dict[str, bytes] = {}
    warm = set()
    with contextlib.ExitStack() as stack:
        for name, peer in runner.interleave(dict.fromkeys(rows, peers), options.rounds):
            if into.failure(SERVICE + name, peer):
                continue
            row = SERVICE_ROWS[name]
            if peer not in running:
                starting = servers.started(row.service, peer, options.workers)
                running[peer] = stack.enter_context(starting)
            server = running[peer]
            try:
                if (name, server.port) not in warm:
                    check(body := load.warm_up(server, row.path), bodies.setdefault(name, body))
                    warm.add((name, server.port))
                kind = load.mixed if name == "mixed" else load.flat_out
                sample = kind(server, row.path, options.seconds)
                check(load.fetch(server, row.path), bodies[name])
                sample["memory"] = server.megabytes()
            except Exception as error:  # A peer may break in any way, and the others go on.
                print(f"{name}, {peer}: FAILED: {error!r}", file=sys.stderr)
                into.fail(SERVICE + name, peer, repr(error))
                for process in running.pop(peer).processes:
                    process.kill()
            else:
                sample = {key: value for key, value in sample.items() if not math.isnan(value)}
                into.add(SERVICE + name, peer, sample)
                shown = ", ".join(f"{key} {value:.5g}" for key, value in sample.items())
                print(f"{name}, {peer}: {shown}", file=sys.stderr)


def main(arguments: list[str] | None = None) -> int:
    parser = _parser()
    options = parser.parse_args(arguments)
    rows, peers = [row for row in SERVICE_ROWS if row in options.rows], options.peers
    if not shutil.which("wrk"):
        parser.error("wrk is not on the PATH; install it with the system's package manager")
    if "mt-asyncio" in peers and not importlib.util.find_spec("mt_asyncio"):
        print("not installed, so left out: mt-asyncio", file=sys.stderr)
        peers = [peer for peer in peers if peer != "mt-asyncio"]
    if not (rows and peers):
        parser.error("nothing is left to measure; name at least one row and one installed peer")
    if needy := [row for row in rows if SERVICE_ROWS[row].needs_database]:
        if not shop.DSN:
            parser.error(
                f"the row {needy[0]} needs PostgreSQL: run under .ci/with-services, set "
                f"{shop.DATABASE_VARIABLE}, or choose others with --rows"
            )
        asyncio.run(_fill_database())
    results = Results(runner.describe(sys.executable))
    for _, group in itertools.groupby(rows, lambda row: SERVICE_ROWS[row].service):
        measure(list(group), peers, options, results)
    print(tables.render([results]))
    ours_failed = any("service" in failed for failed in results.failures.values())
    results.merge_into(options.out)
    return int(ours_failed)


if __name__ == "__main__":
    sys.exit(main())
