"""Runs each measurement in a fresh process, interleaved so that drift hits all contenders alike."""

import json
import os
import signal
import subprocess
import sys
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from .catalog import METRICS
from .results import Results, format_number

ROOT = Path(__file__).resolve().parent.parent

Plan = Mapping[str, Sequence[str]]  # workload name -> contenders


class MeasurementFailed(Exception):
    pass


def run_child(command: Sequence[str], settings: Mapping[str, str], timeout: float) -> Any:
    # Options come from the catalog alone.
    environment = {k: v for k, v in os.environ.items() if not k.startswith("WSLOOP_")}
    with subprocess.Popen(
        command,
        cwd=ROOT,
        env={**environment, **settings},
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        process_group=0,  # So that its wrk or helper server ends with it.
    ) as child:
        try:
            output, errors = child.communicate(timeout=timeout)
        except subprocess.TimeoutExpired:
            raise MeasurementFailed(f"no result after {timeout:g} s") from None
        finally:
            if child.returncode is None:
                os.killpg(child.pid, signal.SIGKILL)
    if child.returncode:
        last_words = errors.strip().splitlines() or [f"exit status {child.returncode}"]
        raise MeasurementFailed(last_words[-1])
    return json.loads(output.splitlines()[-1])


def describe(python: str) -> dict[str, Any]:
    machine: dict[str, Any] = run_child([python, "-m", "benchmarks.child"], {}, timeout=60)
    return machine


def interleave(plan: Plan, rounds: int) -> Iterator[tuple[str, str]]:
    for round_number in range(rounds):
        for name, contenders in plan.items():
            first = round_number % len(contenders)
            for contender in (*contenders[first:], *contenders[:first]):
                yield name, contender


def run(
    python: str, plan: Plan, results: Results, *, rounds: int, seconds: float, timeout: float
) -> None:
    settings = {
        "BENCH_SECONDS": str(seconds),
        "BENCH_SPINS_PER_MS": str(results.machine["spins_per_ms"]),
    }
    steps = list(interleave(plan, rounds))
    for number, (name, contender) in enumerate(steps, 1):
        if results.failure(name, contender):
            continue  # A peer that hangs costs one timeout, not one in each round.
        print(f"[{number}/{len(steps)}] {name}, {contender}: ", end="", file=sys.stderr, flush=True)
        command = [python, "-m", "benchmarks.child", name, contender]
        try:
            sample = run_child(command, settings, timeout)
        except MeasurementFailed as failure:
            results.fail(name, contender, str(failure))
            print(f"FAILED: {failure}", file=sys.stderr)
        else:
            results.add(name, contender, sample)
            shown = (f"{format_number(value)} {METRICS[key].unit}" for key, value in sample.items())
            print("; ".join(shown), file=sys.stderr)
