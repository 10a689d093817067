"""Run an unmodified script or module on wsloop."""

from __future__ import annotations

import argparse
import builtins
import marshal
import os
import pkgutil
import runpy
import sys
from importlib.machinery import SourceFileLoader, SourcelessFileLoader
from types import ModuleType
from typing import Any

from wsloop import _lifecycle, _options, _stats
from wsloop._running import use_for_every_loop

USAGE = "python -m wsloop [options] (script.py | -m module) [args]"

# Each is an option's name. These take a value, as the next word or after "=".
VALUES = {
    "workers": ("N", "worker threads (default: usable CPUs)"),
    "neutral": ("NAMES", "modules that may run without the loop lock"),
    "serial": ("NAMES", "modules that must run under the loop lock"),
    "max_blocking_threads": ("N", "the most threads in the blocking pool (default: 512)"),
    "thread_keep_alive": ("SECONDS", "how long an idle thread stays (default: 10)"),
    "global_queue_interval": ("N", "polls between looks at the shared queue (default: tuned)"),
    "event_interval": ("N", "polls between wakings of tasks that yielded (default: 61)"),
    "seed": ("N", "seeds the choice of whom to steal from"),
}
# These stand alone for "=1", so the next word is never their value.
SWITCHES = {
    "parallel": ("NAMES", "run your own code in parallel; =a,b: only those modules; =0: nothing"),
    "service": ("0", "run each accepted connection in parallel, with its frameworks"),
    "check": ("0", "find the races that the chosen mode would have (--parallel, if none is)"),
    "stats": ("0", "report on stderr at the end, on SIGTERM and on SIGUSR2"),
    "lifo_slot": ("0", "run a task that was just woken next, on the same worker (default: on)"),
    "histograms": ("0", "record poll times and latencies in the metrics"),
}


def flag_for(option: str) -> str:
    return "--" + option.replace("_", "-")


def new_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="python -m wsloop", usage=USAGE, description=__doc__, allow_abbrev=False
    )
    for option, (value, meaning) in SWITCHES.items():
        parser.add_argument(flag_for(option), metavar=f"[={value}]", help=meaning)
    for option, (value, meaning) in VALUES.items():
        parser.add_argument(flag_for(option), metavar=value, help=meaning)
    parser.add_argument("--poller", metavar="NAME", help="epoll, io_uring or poll")
    parser.add_argument("-m", dest="module", action="store_true", help="run a module")
    return parser


def parse_command_line(words: list[str]) -> tuple[argparse.Namespace, list[str]]:
    """Split at the program's name: what follows it is the program's, flags and all."""
    parser = new_parser()
    with_value, alone = {*map(flag_for, VALUES), "--poller"}, {*map(flag_for, SWITCHES)}
    split = 0
    while split < len(words) and words[split].startswith("-") and "-m" not in words[:split]:
        split += 2 if words[split] in with_value else 1
    flags = parser.parse_args([f"{word}=1" if word in alone else word for word in words[:split]])
    program = words[split:]
    if not program:
        parser.error("name a script, or a module after -m")
    if not flags.module and not os.path.exists(program[0]):
        parser.error(f"there is no file {program[0]!r}; for a module, put -m before its name")
    try:
        export(flags)
    except ValueError as error:
        parser.error(str(error))
    return flags, program


def export(flags: argparse.Namespace) -> None:
    """Through the environment, so that they also reach a program that names wsloop itself."""
    given: Any = {
        option: value
        for option, value in vars(flags).items()
        if value is not None and option in VALUES | SWITCHES
    }
    options = _options.parse(given)
    options = options.check or options
    # A flag beats a variable that contradicts it.
    if options.service and options.parallel is True:
        os.environ.pop("WSLOOP_PARALLEL", None)
    if not options.service:
        os.environ.pop("WSLOOP_SERVICE", None)
    os.environ.update({_options.variable_for(option): value for option, value in given.items()})
    if flags.poller is not None:
        os.environ["WSLOOP_POLLER"] = flags.poller


def main() -> None:
    flags, program = parse_command_line(sys.argv[1:])
    use_for_every_loop()
    options, pid = _options.parse({}), os.getpid()
    if options.stats:
        _stats.listen_for_signals()
    sys.argv = program
    try:
        run_program(program[0], flags.module)
    finally:
        _stats.finish_all()
        is_watched = options.stats or options.check
        if is_watched and os.getpid() == pid and not _lifecycle.has_made_a_loop:
            print(NO_LOOP, file=sys.stderr)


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
        # Without the GIL, `compile` alone leaves constants counted, and threads contend for them.
        code = marshal.loads(marshal.dumps(code))
    namespace.update(__file__=path, __loader__=loader)
    exec(code, namespace)


if __name__ == "__main__":
    main()
