"""Say which settings a parallel loop has, and warn of those that do nothing."""

from __future__ import annotations

import asyncio
import importlib.util
import logging
import os
import sys
import sysconfig
from collections.abc import Iterator
from types import CodeType, FunctionType, ModuleType
from typing import TYPE_CHECKING, Any

from wsloop._guard.classifier import is_users_own
from wsloop._lock_times import awaiting_frames, package_of

if TYPE_CHECKING:
    from wsloop._loop.loop import BaseLoop
    from wsloop._options import Options

logger = logging.getLogger("wsloop")

POLLERS = {"Uring": "io_uring"}

# For the whole process, as a test suite makes many loops. Sets lock for themselves.
_warned: set[str] = set()
_names_that_ran: set[str] = set()


def facts(loop: BaseLoop) -> dict[str, str]:
    poller = type(loop._driver.poller).__name__
    return {
        "mode": loop._options.mode.value,
        "poller": POLLERS.get(poller, poller.lower()),
        "gil": "on" if _has_gil() else "off",
    }


def settings(loop: BaseLoop) -> str:
    options = loop._options
    count = 0 if options.parallel is False else options.workers
    return "{mode} mode{names}, {workers}, {poller}, GIL {gil}".format(
        **facts(loop),
        names=f" for {', '.join(options.parallel_modules)}" if options.parallel_modules else "",
        workers="1 worker" if count == 1 else f"{count} workers",
    )


def announce(loop: BaseLoop) -> None:
    """After the main task's first step, in which a server may import the app and set up logging."""
    tasks = asyncio.all_tasks(loop)
    loop.call_soon(_announce, loop, tasks.pop() if len(tasks) == 1 else None)


def _announce(loop: BaseLoop, main: asyncio.Task[Any] | None) -> None:
    options = loop._options.check or loop._options
    if loop._options.check is None:
        logger.info("wsloop is running: %s", settings(loop))
        _warn_of(_gil_is_back())
    _warn_of(_unknown_names(options))
    if not options.parallel_modules:
        _warn_of(_app_is_installed(loop, main))


def conclude(loop: BaseLoop) -> None:
    _warn_of(idle_settings(loop))


def idle_settings(loop: BaseLoop) -> Iterator[str]:
    """What has done nothing so far."""
    if not loop._options.whole_app or loop._runtime is None:
        return
    yield from _gil_is_back()
    _names_that_ran.update(loop._runtime._rules.classifier.matched.copy())
    for name in loop._options.parallel_modules:
        # The loop itself warns of a name that was never imported.
        if name in sys.modules and name not in _names_that_ran:
            yield (
                f"the parallel option names {name!r}, but none of its code has run in parallel; "
                "name the modules of your tasks, other than the main one"
            )


def _warn_of(problems: Iterator[str]) -> None:
    for problem in problems:
        if problem not in _warned:
            _warned.add(problem)
            logger.warning("wsloop: %s", problem)


def _has_gil() -> bool:
    return bool(getattr(sys, "_is_gil_enabled", lambda: True)())


def _gil_is_back() -> Iterator[str]:
    asked = sys._xoptions.get("gil", os.environ.get("PYTHON_GIL")) == "1"
    if _has_gil() and not asked and sysconfig.get_config_var("Py_GIL_DISABLED"):
        yield (
            "an import has turned the GIL back on, so Python code runs on one core at a time. "
            "`python -W error::RuntimeWarning` stops at that import: upgrade its package, or "
            "set PYTHON_GIL=0 if you know it to be thread-safe"
        )


def _unknown_names(options: Options) -> Iterator[str]:
    for option in "parallel", "neutral", "serial":
        names = getattr(options, option)
        for name in names if isinstance(names, tuple) else ():
            if not _may_exist(name):
                yield (
                    f"the {option} option names {name!r}, but there is no such module; give the "
                    "name that `import` would use"
                )


def _may_exist(name: str) -> bool:
    """Imports nothing, so it cannot look inside a package that is not yet loaded."""
    parent = name.rpartition(".")[0]
    if name in sys.modules:
        return True
    if parent and parent not in sys.modules:
        return _may_exist(parent)
    try:
        return importlib.util.find_spec(name) is not None
    except ModuleNotFoundError:  # The parent is not a package.
        return False


def _app_is_installed(loop: BaseLoop, main: asyncio.Task[Any] | None) -> Iterator[str]:
    # The main task is never parallel, so a script that only awaits the app does not count.
    starter = getattr(main and main.get_coro(), "cr_code", None)
    if any(_defines_users_code(module, starter) for module in sys.modules.copy().values()):
        return
    frames = (frame for task in asyncio.all_tasks(loop) for frame in awaiting_frames(task))
    if any(package_of(frame)[1] == "installed" for frame in frames):
        yield (
            "none of your own code can run in parallel, as all that is loaded is in installed "
            "packages. If your app is one, name it: WSLOOP_PARALLEL=myapp"
        )


def _defines_users_code(module: object, starter: CodeType | None) -> bool:
    if type(module) is not ModuleType:  # Looking at a lazy module would import it.
        return False
    namespace = vars(module).copy()
    name = str(namespace.get("__name__"))
    filename = namespace.get("__file__") or ("<string>" if name == "__main__" else "<frozen >")
    if name.partition(".")[0] == "wsloop" or not is_users_own(name, str(filename)):
        return False
    for value in namespace.values():
        if type(value) is FunctionType and value.__code__ is starter:
            if any(type(constant) is CodeType for constant in value.__code__.co_consts):
                return True
        elif issubclass(type(value), (FunctionType, type)) and value.__module__ == name:
            return True
    return False
