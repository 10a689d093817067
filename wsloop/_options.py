"""The loop's options: their defaults, their environment variables, and their checks."""

from __future__ import annotations

import asyncio
import difflib
import inspect
import operator
import os
import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, fields
from typing import Any, Literal, NoReturn, TypedDict, cast

MAX_WORKERS = 1024
_YES = ("1", "true", "yes", "on")
_NO = ("0", "false", "no", "off")
_MODULE_NAME = re.compile(r"\w[\w-]*(\.\w[\w-]*)*")

TaskHook = Callable[[asyncio.Task[Any]], object]


class LoopOptions(TypedDict, total=False):
    workers: int | None
    parallel: bool | str | Iterable[str] | None
    neutral: str | Iterable[str]
    max_blocking_threads: int
    thread_keep_alive: float
    global_queue_interval: int | None
    event_interval: int
    lifo_slot: bool
    seed: int | None
    histograms: bool
    on_task_spawn: TaskHook | None
    on_task_terminate: TaskHook | None


@dataclass(frozen=True)
class Options:
    workers: int
    parallel: bool | Literal["auto"] | tuple[str, ...]
    neutral: tuple[str, ...]
    max_blocking_threads: int
    thread_keep_alive: float
    global_queue_interval: int | None
    event_interval: int
    lifo_slot: bool
    seed: int
    histograms: bool
    on_task_spawn: TaskHook | None
    on_task_terminate: TaskHook | None

    @property
    def whole_app(self) -> bool:
        return self.parallel not in (False, "auto")


def parse(given: LoopOptions) -> Options:
    known = [field.name for field in fields(Options)]
    for name in given:
        if name not in known:
            close = difflib.get_close_matches(name.lower(), known, n=1)
            fix = f"did you mean {close[0]}?" if close else f"the options are {', '.join(known)}"
            raise TypeError(f"wsloop has no option {name!r}; {fix}")

    def optional(name: str, least: int) -> int | None:
        value = given.get(name)
        return None if value is None else _whole_number(name, value, least)

    seed = optional("seed", 0)
    return Options(
        workers=_workers(*_setting(given, "workers")),
        parallel=_parallel(*_setting(given, "parallel")),
        neutral=_module_names("neutral", given.get("neutral") or ()),
        max_blocking_threads=optional("max_blocking_threads", 1) or 512,
        thread_keep_alive=_seconds("thread_keep_alive", given.get("thread_keep_alive", 10.0)),
        global_queue_interval=optional("global_queue_interval", 1),
        event_interval=optional("event_interval", 1) or 61,
        lifo_slot=_switch("lifo_slot", given.get("lifo_slot", True)),
        seed=int.from_bytes(os.urandom(4)) if seed is None else seed,
        histograms=_switch("histograms", given.get("histograms", False)),
        on_task_spawn=_hook("on_task_spawn", given.get("on_task_spawn")),
        on_task_terminate=_hook("on_task_terminate", given.get("on_task_terminate")),
    )


def reusable(given: LoopOptions) -> LoopOptions:
    """Check options now that will make loops later. Iterators would not last that long."""
    kept: Any = {
        name: list(value) if isinstance(value, Iterator) else value for name, value in given.items()
    }
    parse(kept)
    return cast(LoopOptions, kept)


def _setting(given: LoopOptions, option: str) -> tuple[str, Any]:
    """The value, or None, and the name under which the user set it."""
    if given.get(option) is not None:
        return option, given.get(option)
    variable = f"WSLOOP_{option.upper()}"
    return variable, os.environ.get(variable, "").strip() or None


def _reject(name: str, value: object, fix: str, error: type[Exception] = ValueError) -> NoReturn:
    raise error(f"wsloop cannot use {name}={value!r}; {fix}") from None


def _word(value: object) -> object:
    return value.strip().lower() if isinstance(value, str) else value


def _whole_number(name: str, value: Any, least: int, most: int = 2**63 - 1) -> int:
    limits = f"from {least} to {most}" if most == MAX_WORKERS else f"of at least {least}"
    fix = f"give a whole number {limits}, or leave it out for the default"
    if isinstance(value, bool):
        _reject(name, value, fix, TypeError)
    try:
        number = int(value) if isinstance(value, str) else operator.index(value)
    except (TypeError, ValueError) as error:
        _reject(name, value, fix, type(error))
    if not least <= number <= most:
        _reject(name, value, fix)
    return number


def _seconds(name: str, value: Any) -> float:
    fix = "give a number of seconds, 0 or more"
    try:
        seconds = float(value)
    except (TypeError, ValueError) as error:
        _reject(name, value, fix, type(error))
    if not seconds >= 0:
        _reject(name, value, fix)
    return seconds


def _switch(name: str, value: object) -> bool:
    if _word(value) not in (True, False, *_YES, *_NO):
        _reject(name, value, "give True or False")
    return _word(value) in (True, *_YES)


def _hook(name: str, value: Any) -> TaskHook | None:
    if value is not None and (not callable(value) or inspect.iscoroutinefunction(value)):
        _reject(name, value, "give a plain function that takes the task", TypeError)
    return cast(TaskHook | None, value)


def _workers(name: str, value: object) -> int:
    if _word(value) not in (None, "auto"):
        return _whole_number(name, value, 1, MAX_WORKERS)
    usable = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return min(usable or 1, MAX_WORKERS)


def _parallel(name: str, value: object) -> bool | Literal["auto"] | tuple[str, ...]:
    if _word(value) in (None, "auto"):
        return "auto"
    if _word(value) in (True, False, *_YES, *_NO):
        return _switch(name, value)
    fix = "give 'auto', True (1), False (0), or module names such as 'myapp.handlers'"
    if isinstance(value, int) or (isinstance(value, str) and value.strip().isdigit()):
        _reject(name, value, f"{fix}. The number of threads is the workers option")
    return _module_names(name, value, fix) or _reject(name, value, fix)


def _module_names(
    name: str, value: Any, fix: str = "give module names, such as ['lxml', 'myapp.maths']"
) -> tuple[str, ...]:
    if not isinstance(value, Iterable):
        _reject(name, value, fix, TypeError)
    items = value.replace(",", " ").split() if isinstance(value, str) else list(value)
    if not all(isinstance(item, str) for item in items):
        _reject(name, value, fix, TypeError)
    names = tuple(item.strip() for item in items)
    if not all(map(_MODULE_NAME.fullmatch, names)):
        _reject(name, value, fix)
    return names
