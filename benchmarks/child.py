"""One measurement in a process of its own. The last line of output is the result, as JSON."""

import ast
import asyncio
import importlib
import importlib.metadata
import importlib.util
import inspect
import json
import os
import platform
import sys
import sysconfig
from pathlib import Path

from . import catalog
from .workloads import harness


def measure(name: str, contender: str) -> dict[str, float]:
    workload = catalog.WORKLOADS[name]
    module, function = workload.entries.get(contender, workload.entry).split(":")
    entry = getattr(importlib.import_module(f"benchmarks.workloads.{module}"), function)
    if not inspect.iscoroutinefunction(entry):
        return entry(*workload.args)

    package, *settings = contender.split()
    options = {key: ast.literal_eval(value) for key, value in (s.split("=") for s in settings)}
    if package == "aiofastnet":
        base = importlib.import_module("uvloop").new_event_loop
        factory = importlib.import_module(package).loop_factory(base)
    else:
        factory = importlib.import_module(package).new_event_loop
    with asyncio.Runner(loop_factory=lambda: factory(**options)) as runner:
        return runner.run(entry(*workload.args))


def describe() -> dict[str, object]:
    free_threaded = bool(sysconfig.get_config_var("Py_GIL_DISABLED"))
    packages = {catalog.package_of(c) for w in catalog.WORKLOADS.values() for c in w.contenders}
    packages |= {"aiohttp", "asyncpg", "django", "fastapi", "sqlalchemy", "uvicorn"}
    return {
        "build": "{}.{}{}".format(*sys.version_info[:2], "t" if free_threaded else ""),
        "python": platform.python_version(),
        "free_threaded": free_threaded,
        "system": f"{platform.system()} {platform.release().split('-')[0]}",
        "processor": _processor(),
        "cores": os.cpu_count(),
        "packages": {name: _version(name) for name in sorted(packages) if _is_installed(name)},
        "spins_per_ms": harness.calibrate(),
    }


def _is_installed(package: str) -> bool:
    return importlib.util.find_spec(package) is not None


def _version(package: str) -> str | None:
    try:
        return importlib.metadata.version(package)
    except importlib.metadata.PackageNotFoundError:
        return None  # The standard library, or a checkout built in place.


def _processor() -> str:
    if sys.platform == "linux":
        for line in Path("/proc/cpuinfo").read_text().splitlines():
            if line.startswith("model name"):
                return line.partition(":")[2].strip()
    return platform.machine()


if __name__ == "__main__":
    print(json.dumps(measure(*sys.argv[1:]) if sys.argv[1:] else describe()))
