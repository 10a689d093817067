"""Run an unmodified script or module on wsloop."""

from __future__ import annotations

import argparse
import asyncio
import builtins
import os
import pkgutil
import runpy
import sys
from collections.abc import Callable
from importlib.machinery import SourceFileLoader, SourcelessFileLoader
from types import ModuleType
from typing import Any

import wsloop
from wsloop import _compat, _options, _stats
from wsloop._loop.loop import WSLoop

USAGE = (
    "python -m wsloop [--workers N] [--parallel[=NAMES]] [--stats] (script.py | -m module) [args]"
)


def parse_command_line(words: list[str]) -> tuple[argparse.Namespace, list[str]]:
    """Split at the program's name: what follows it is the program's, flags and all."""
    parser = argparse.ArgumentParser(
        prog="python -m wsloop", usage=USAGE, description=__doc__, allow_abbrev=False
    )
    parser.add_argument("--workers", metavar="N", help="worker threads (default: usable CPUs)")
    parser.add_argument(
        "--parallel",
        metavar="NAMES",
        help="alone: run all of your own code in parallel; =a,b: only those modules; =0: nothing",
    )
    parser.add_argument("--stats", action="store_true", help="end with a report on stderr")
    parser.add_argument("-m", dest="module", action="store_true", help="run a module")
    split = 0
    while split < len(words) and words[split].startswith("-") and "-m" not in words[:split]:
        split += 2 if words[split] == "--workers" else 1
    flags = parser.parse_args(["--parallel=1" if w == "--parallel" else w for w in words[:split]])
    program = words[split:]
    if not program:
        parser.error("name a script, or a module after -m")
    if not flags.module and not os.path.exists(program[0]):
        parser.error(f"there is no file {program[0]!r}; for a module, put -m before its name")
    try:
        _options.parse({"workers": flags.workers, "parallel": flags.parallel})
    except ValueError as error:
        parser.error(str(error))
    return flags, program


def use_for_every_loop(factory: Callable[[], WSLoop]) -> None:
    base = _compat.default_policy_class()
    if base is not None:
        _compat.set_policy(type("WSPolicy", (base,), {"new_event_loop": staticmethod(factory)})())
    else:
        vars(asyncio)["new_event_loop"] = vars(asyncio.events)["new_event_loop"] = factory
    # uvicorn and others ignore the policy, and take one of these if they can import it.
    sys.modules["uvloop"] = sys.modules["zuvloop"] = wsloop


def main() -> None:
    flags, program = parse_command_line(sys.argv[1:])
    # Through the environment, so that they also reach a program that names wsloop itself.
    for variable, value in (("WSLOOP_WORKERS", flags.workers), ("WSLOOP_PARALLEL", flags.parallel)):
        if value is not None:
            os.environ[variable] = value
    use_for_every_loop(WSLoop)
    observed: list[tuple[WSLoop, _stats.Ledger]] = []

    def observe(loop: WSLoop) -> None:
        ledger = loop._home.ledger = _stats.Ledger()
        _stats.take_census(loop)
        observed.append((loop, ledger))

    if flags.stats:
        WSLoop._on_creation = observe
    pid = os.getpid()
    sys.argv = program
    try:
        run_program(program[0], flags.module)
    finally:
        if flags.stats and os.getpid() == pid:
            reports = [_stats.report(loop, ledger) for loop, ledger in observed]
            print(*reports or [NO_LOOP], sep="\n\n", file=sys.stderr)


NO_LOOP = (
    "wsloop: the program made no wsloop loop in this process. If it chooses its own, tell it to "
    "use wsloop:new_event_loop"
)


def run_program(name: str, is_module: bool) -> None:
    """As the interpreter does. runpy's public functions take `__main__` away when its last line
    has run, though its threads and atexit functions still need it."""
    namespace = vars(program := ModuleType("__main__"))
    namespace["__builtins__"] = builtins
    sys.modules["__main__"] = program
    run_as_main: Any = vars(runpy)["_run_module_as_main"]
    if is_module:
        run_as_main(name)
        return
    path = os.path.abspath(name)
    holds_main = pkgutil.get_importer(path) is not None  # A directory or a zip file.
    if not sys.flags.safe_path:
        sys.path[0] = path if holds_main else os.path.dirname(os.path.realpath(path))
    elif holds_main:
        sys.path.insert(0, path)
    if holds_main:
        run_as_main("__main__", alter_argv=False)
        return
    loader: Any
    if path.endswith(".pyc"):
        loader = SourcelessFileLoader("__main__", path)
        code = loader.get_code("__main__")
    else:
        loader = SourceFileLoader("__main__", path)
        code = loader.source_to_code(loader.get_data(path), path)  # This writes no cache file.
    namespace.update(__file__=path, __loader__=loader)
    exec(code, namespace)


if __name__ == "__main__":
    main()
