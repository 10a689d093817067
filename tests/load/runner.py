"""Run one load in a process of its own, so that its memory and its hangs are its own too."""

import faulthandler
import json
import pkgutil
import subprocess
import sys
import time
from pathlib import Path

from tests.load.gauges import Failure, peak_mb


def run(load, timeout, **arguments):
    """`load` is "module:function". Return its figures, or raise Failure with its last words."""
    child = subprocess.run(
        [sys.executable, "-m", __name__, load, str(timeout), json.dumps(arguments)],
        cwd=Path(__file__).parents[2],
        capture_output=True,
        text=True,
        timeout=timeout + 10,
    )
    if child.returncode or child.stderr:
        raise Failure(f"exit code {child.returncode}\n{child.stderr[-20_000:]}")
    return json.loads(child.stdout)


if __name__ == "__main__":
    load, timeout, arguments = sys.argv[1:]
    faulthandler.enable()
    faulthandler.dump_traceback_later(float(timeout), exit=True)
    began = time.monotonic()
    figures = pkgutil.resolve_name(f"tests.load.{load}")(**json.loads(arguments))
    costs = {"seconds": time.monotonic() - began, "cpu_seconds": time.process_time()}
    print(json.dumps(figures | {"peak_mb": peak_mb()} | {k: round(costs[k], 1) for k in costs}))
