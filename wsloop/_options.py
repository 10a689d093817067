"""The loop's options: their defaults, their environment variables, and their checks."""

from __future__ import annotations

import asyncio
import difflib
import enum
import inspect
import operator
import os
import re
import sys
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, fields, replace
from typing import Any, Literal, NoReturn, TypedDict, cast

MAX_WORKERS = 1024
_YES = ("1", "true", "yes", "on")
_NO = ("0", "false", "no", "off")
_MODULE_NAME = re.compile(r"\w[\w-]*(\.\w[\w-]*)*")

TaskHook = Callable[[asyncio.Task[Any]], object]


class Mode(enum.Enum):
    """What the workers may run."""

    SINGLE_THREADED = "single-threaded"  # Nothing.
    DEFAULT = "default"  # Tasks that are proven isolated, or marked.
    WHOLE_APP = "whole-app"  # The user's own code.
    SERVICE = "service"  # That, and each accepted connection with its frameworks.


class LoopOptions(TypedDict, total=False):
    workers: int | None
    parallel: bool | str | Iterable[str] | None
    service: bool | None
    neutral: str | Iterable[str]
    serial: str | Iterable[str]
    max_blocking_threads: int
    thread_keep_alive: float
    global_queue_interval: int | None
    event_interval: int
    lifo_slot: bool
    seed: int | None
    histograms: bool
    stats: bool
    check: bool
    on_task_spawn: TaskHook | None
    on_task_terminate: TaskHook | None


@dataclass(frozen=True)
class Options:
    workers: int
    parallel: bool | Literal["auto"] | tuple[str, ...]
    service: bool
    neutral: tuple[str, ...]
    serial: tuple[str, ...]
    max_blocking_threads: int
    thread_keep_alive: float
    global_queue_interval: int | None
    event_interval: int
    lifo_slot: bool
    seed: int
    histograms: bool
    stats: bool
    check: Options | None  # What the race finder models, while the loop itself has no workers.
    on_task_spawn: TaskHook | None
    on_task_terminate: TaskHook | None

    @property
    def mode(self) -> Mode:
        if self.service and sys.platform != "win32":  # Sockets cannot move between its pollers.
            return Mode.SERVICE
        if self.parallel == "auto":
            return Mode.DEFAULT
        return Mode.WHOLE_APP if self.parallel else Mode.SINGLE_THREADED

    @property
    def whole_app(self) -> bool:
        return self.mode in (Mode.WHOLE_APP, Mode.SERVICE)

    @property
    def parallel_modules(self) -> tuple[str, ...]:
        return self.parallel if isinstance(self.parallel, tuple) else ()


def parse(given: LoopOptions) -> Options:
    known = [field.name for field in fields(Options)]
    for name in given:
        if name not in known:
            close = difflib.get_close_matches(name.lower(), known, n=1)
            fix = f"did you mean {close[0]}?" if close else f"the options are {', '.join(known)}"
            raise TypeError(f"wsloop has no option {name!r}; {fix}")

    def optional(option: str, least: int) -> int | None:
        name, value = _setting(given, option)
        return None if value is None else _whole_number(name, value, least)

    def modules(option: str) -> tuple[str, ...]:
        name, value = _setting(given, option)
        return _module_names(name, value or ())

    parallel, service = _parallel_and_service(given)
    seed = optional("seed", 0)
    options = Options(
        workers=_workers(*_setting(given, "workers")),
        parallel=parallel,
        service=service,
        neutral=modules("neutral"),
        serial=modules("serial"),
        max_blocking_threads=optional("max_blocking_threads", 1) or 512,
        thread_keep_alive=_seconds(*_setting(given, "thread_keep_alive", 10.0)),
        global_queue_interval=optional("global_queue_interval", 1),
        event_interval=optional("event_interval", 1) or 61,
        lifo_slot=_switch(*_setting(given, "lifo_slot", True)),
        seed=int.from_bytes(os.urandom(4)) if seed is None else seed,
        histograms=_switch(*_setting(given, "histograms", False)),
        stats=_switch(*_setting(given, "stats", False)),
        check=None,
        on_task_spawn=_hook("on_task_spawn", given.get("on_task_spawn")),
        on_task_terminate=_hook("on_task_terminate", given.get("on_task_terminate")),
    )
    for option, freed in (("neutral", options.neutral), ("parallel", options.parallel_modules)):
        for module in set(freed).intersection(options.serial):
            raise ValueError(
                f"wsloop cannot have {module!r} in both {_setting(given, 'serial')[0]}, which puts "
                f"it under the loop lock, and {_setting(given, option)[0]}, which frees it; name "
                "it in only one"
            )
    if not _switch(*_setting(given, "check", False)):
        return options
    is_chosen = service or _setting(given, "parallel")[1] is not None
    modelled = options if is_chosen else replace(options, parallel=True)
    return replace(options, parallel=False, service=False, check=modelled)


def reusable(given: LoopOptions) -> LoopOptions:
    """Check options now that will make loops later. Iterators would not last that long."""
    kept: Any = {
        name: list(value) if isinstance(value, Iterator) else value for name, value in given.items()
    }
    parse(kept)
    return cast(LoopOptions, kept)


def variable_for(option: str) -> str:
    return f"WSLOOP_{option.upper()}"


def _setting(given: LoopOptions, option: str, default: object = None) -> tuple[str, Any]:
    """The name under which the user set it, and the value."""
    if given.get(option, default) is not default or (option in given and default is not None):
        return option, given.get(option)
    variable = variable_for(option)
    return variable, os.environ.get(variable, "").strip() or default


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
    return min(_usable_cpus() or 1, MAX_WORKERS)


def _usable_cpus() -> int | None:
    if sys.version_info >= (3, 13):
        return os.process_cpu_count()
    # One image's limit should hold whichever Python it has.
    name, limit = "-X cpu_count", sys._xoptions.get("cpu_count")
    if limit is None and not sys.flags.ignore_environment:
        name, limit = "PYTHON_CPU_COUNT", os.environ.get("PYTHON_CPU_COUNT")
    if _word(limit) not in (None, "", "default"):
        return _whole_number(name, limit, 1)
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()


def _parallel_and_service(
    given: LoopOptions,
) -> tuple[bool | Literal["auto"] | tuple[str, ...], bool]:
    parallel_name, typed_parallel = _setting(given, "parallel")
    service_name, typed_service = _setting(given, "service")
    parallel = _parallel(parallel_name, typed_parallel)
    if typed_service is None or not _switch(service_name, typed_service):
        return parallel, False
    if parallel is not False:
        return True if parallel == "auto" else parallel, True
    is_service = service_name == "service"  # An argument beats a variable.
    if is_service == (parallel_name == "parallel"):
        raise ValueError(
            f"wsloop cannot use {service_name}={typed_service!r} with {parallel_name}="
            f"{typed_parallel!r}: service mode runs connections in parallel; leave one of them out"
        )
    return is_service, is_service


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
