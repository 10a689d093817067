"""Who held the loop lock, by source line and by package."""

from __future__ import annotations

import asyncio
import dis
import functools
import sys
import time
from collections.abc import Iterable, Iterator
from types import FrameType
from typing import Any, Literal

from wsloop._cpython import compat
from wsloop._guard.classifier import is_users_own

RETURNS = "RETURN_VALUE", "RETURN_CONST"

Origin = Literal["user", "installed", "standard"]  # wsloop counts as standard.


class LockTimes:
    """Each hold is charged to the code that began it. Under the loop lock; any thread may copy."""

    def __init__(self) -> None:
        self.by_line: dict[str, float] = {}
        self.by_package: dict[str, float] = {}
        self.own_seconds = 0.0  # Spent here, finding whom to charge.
        self._holder: tuple[str, str] | None = None
        self._since = 0.0

    def charge_callback(self, callback: Any) -> None:
        self.pause()
        task = compat.stepped_task(callback)
        if task is not None:
            self._charge(*_holder(reversed(list(awaiting_frames(task))), is_call=False))
            return
        while isinstance(callback, functools.partial):
            callback = callback.func
        code = getattr(callback, "__code__", None)
        name = getattr(callback, "__qualname__", type(callback).__name__)
        owner = type(getattr(callback, "__self__", callback))
        module = str(getattr(callback, "__module__", None) or owner.__module__)
        self._charge(
            f"{code.co_filename}:{code.co_firstlineno} in {name}" if code else name,
            module.partition(".")[0].replace("_asyncio", "asyncio"),
        )

    def charge_caller(self) -> None:
        self.pause()
        frame = sys._getframe(1)
        # What runs after a handler has returned is its framework's time.
        returning = dis.opname[frame.f_code.co_code[frame.f_lasti]] in RETURNS
        self._charge(*_holder(_calling_frames(frame.f_back if returning else frame), is_call=True))

    def pause(self) -> None:
        began, self._since = self._since, time.perf_counter()
        if self._holder is not None:
            line, package = self._holder
            seconds = self._since - began
            self.by_line[line] = self.by_line.get(line, 0.0) + seconds
            self.by_package[package] = self.by_package.get(package, 0.0) + seconds
        self._holder = None

    def _charge(self, line: str, package: str) -> None:
        self._holder = line, package
        began, self._since = self._since, time.perf_counter()
        self.own_seconds += self._since - began


def awaiting_frames(task: asyncio.Task[Any]) -> Iterator[FrameType]:
    coroutine: Any = task.get_coro()
    while (frame := getattr(coroutine, "cr_frame", None)) is not None:
        yield frame
        coroutine = coroutine.cr_await


def _calling_frames(frame: FrameType | None) -> Iterator[FrameType]:
    while frame is not None:
        yield frame
        frame = frame.f_back


def package_of(frame: FrameType) -> tuple[str, Origin]:
    return _package(str(frame.f_globals.get("__name__")), frame.f_code.co_filename)


@functools.lru_cache(maxsize=4096)
def _package(module: str, filename: str) -> tuple[str, Origin]:
    package = module.partition(".")[0]
    if package != "wsloop" and is_users_own(module, filename):
        return package, "user"
    is_standard = package == "wsloop" or package in sys.stdlib_module_names
    return package, "standard" if is_standard else "installed"


def _holder(innermost_first: Iterable[FrameType], is_call: bool) -> tuple[str, str]:
    """The innermost line of the user's own, which they can change; and the package at work.

    The standard library counts as its caller, unless the user's code has just called it.
    """
    chosen = package = None
    for frame in innermost_first:
        chosen = chosen or frame
        name, origin = package_of(frame)
        if origin == "installed":
            package = package or name
        elif origin == "user":
            package = package or (package_of(chosen)[0] if is_call else name)
            chosen = frame
            break
    if chosen is None:
        return "compiled code", "compiled code"
    line = f"{chosen.f_code.co_filename}:{chosen.f_lineno} in {chosen.f_code.co_qualname}"
    return line, package or package_of(chosen)[0]
