"""Stand-ins for the methods of streams, loggers and asyncio's primitives, while a batch runs.

They are set on the instances. Called by a step, they leave the effect to home; by anything else,
they call the real method.
"""

from __future__ import annotations

import asyncio
import functools
import io
import itertools
import logging
import threading
from collections.abc import Callable
from types import BuiltinFunctionType
from typing import Any

from wsloop._isolation import allowed, conditions, library
from wsloop._isolation.refusal import MOVE_OUT, UNPATCH
from wsloop._isolation.step import current_step
from wsloop._native.host import register_at_fork

_HANDLERS = allowed.words("""
    logging.FileHandler logging.NullHandler logging.StreamHandler logging._StderrHandler
""")
_RECORD_STAMPS = ("created", "msecs", "relativeCreated", "thread", "threadName", "taskName")
_SCALARS = frozenset(map(id, (type(None), bool, int, float, str, bytes)))


def fault(target: Any, heap: Any) -> conditions.Fault:
    """Why home cannot be trusted to use this object without running the program's code."""
    if isinstance(target, logging.Logger):
        return _logger_fault(target, heap)
    if _is_patched(target):
        return f"uses a {type(target).__name__} whose methods have been replaced", UNPATCH
    return _stream_fault(target, heap) if isinstance(target, io.IOBase) else None


def _is_patched(instance: Any) -> bool:
    return any(
        hasattr(type(instance), name) and not isinstance(value, _StandIn) and callable(value)
        for name, value in getattr(instance, "__dict__", {}).items()
    )


def _stream_fault(stream: Any, heap: Any) -> conditions.Fault:
    if isinstance(stream, io.TextIOWrapper):
        is_common = stream.encoding in allowed.ENCODINGS and stream.errors in allowed.ERROR_HANDLERS
        check = conditions.has_standard_handlers if is_common else conditions.has_standard_codecs
        if found := check(None):
            return found
    layer = stream
    while layer is not None:
        if not library.place_of(type(layer)).startswith("_io.") or _is_patched(layer):
            return f"writes to a {library.class_name(type(layer))}, not a plain file", MOVE_OUT
        if (node := heap.node_at(id(layer))) is not None and node.layout == "buffer":
            return "both prints or logs to a buffer and uses it", MOVE_OUT
        layer = getattr(layer, "buffer", None) or getattr(layer, "raw", None)
    return None


def _handlers(logger: Any) -> list[Any]:
    found = []
    while logger is not None:
        found += logger.handlers
        logger = logger.parent if logger.propagate else None
    return found or [each for each in [logging.lastResort] if each is not None]


def _logger_fault(logger: Any, heap: Any) -> conditions.Fault:
    handlers = _handlers(logger)
    formatters = [each.formatter for each in handlers if each.formatter is not None]
    parts = [logger, *handlers, *formatters]
    if logging.getLogRecordFactory() is not logging.LogRecord:
        return "logs through a record factory of the program's", MOVE_OUT
    for part in parts:
        place = library.place_of(type(part))
        if part is not logger and place not in _HANDLERS and place != "logging.Formatter":
            return f"logs through a {type(part).__name__}, which must run in its turn", MOVE_OUT
        if getattr(part, "filters", None) or (
            _is_patched(part) and type(vars(part).get("converter")) is not BuiltinFunctionType
        ):
            return f"logs through a {type(part).__name__} with a filter or a patch", MOVE_OUT
        if found := conditions.is_unpatched(type(part)):
            return found
    streams = [getattr(each, "stream", None) for each in handlers]
    return next(filter(None, (_stream_fault(each, heap) for each in streams)), None)


class _StandIn:
    def __init__(self, target: Any, name: str, in_step: Callable[..., Any]) -> None:
        self.target, self.name, self._in_step = target, name, in_step
        self.real = getattr(target, name)
        self.users = 0  # Batches. Under _lock.

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        step = current_step()
        if step is None:
            return self.real(*args, **kwargs)
        real = functools.partial(self.real, **kwargs) if kwargs else self.real
        return self._in_step(step, self.target, real, *args)


_lock = threading.Lock()  # Loops on several threads may print to one stream.


def _after_fork() -> None:
    global _lock
    _lock = threading.Lock()


register_at_fork(after_in_child=_after_fork)


def install(targets: list[Any], installed: list[_StandIn]) -> None:
    for target in targets:
        for name, in_step in _methods(target).items():
            with _lock:
                found = vars(target).get(name) or _StandIn(target, name, in_step)
                found.users += 1
                installed.append(found)
                vars(target)[name] = found


def remove(installed: list[_StandIn]) -> None:
    while installed:
        with _lock:
            each = installed.pop()
            each.users -= 1
            if not each.users and vars(each.target).get(each.name) is each:
                del vars(each.target)[each.name]


def _methods(target: Any) -> dict[str, Callable[..., Any]]:
    if isinstance(target, logging.Logger):
        for level in logging.getLevelNamesMapping().values():
            target.isEnabledFor(level)  # Or a step would take a lock, in which it may be stopped.
        return {"handle": _handle}
    if isinstance(target, io.IOBase):
        return {"write": _write, "flush": _flush}
    found: dict[str, Callable[..., Any]] = dict.fromkeys(allowed.PRIMITIVE_CALLS, _at_home)
    found |= {"join": _in_turn, "wait": _in_turn, "acquire": _acquire, "_get_loop": _get_loop}
    if type(target) is asyncio.Queue:
        found |= {"empty": _empty, "get_nowait": _get_nowait}
    return {name: each for name, each in found.items() if hasattr(target, name)}


def _at_home(step: Any, target: Any, real: Any, *args: Any) -> Any:
    return step.call_at_home(real, args)


# Output.


def _write(step: Any, stream: Any, real: Any, *args: Any) -> Any:
    if len(args) != 1 or type(args[0]) is not str:
        return step.call_at_home(real, args)
    step.output(real, args)
    return len(args[0])


def _flush(step: Any, stream: Any, real: Any, *args: Any) -> None:
    step.output(real, args)


def _handle(step: Any, logger: Any, real: Any, record: Any) -> None:
    """The arguments may have changed by the step's turn, so each handler's message is made now."""
    blank = vars(logging.makeLogRecord({}))
    extras = [value for name, value in vars(record).items() if name not in blank]
    is_plain = not record.exc_info and _are_scalars(extras)
    if is_plain and not (type(record.args) is tuple and _are_scalars([record.msg, *record.args])):
        wanted = [each for each in _handlers(logger) if record.levelno >= each.level]
        wanted = [each for each in wanted if type(each) is not logging.NullHandler]
        formats = "".join(each.formatter._fmt for each in wanted if each.formatter is not None)
        is_plain = len(wanted) < 2 and "args" not in formats and "msg" not in formats
        if is_plain and wanted:
            try:
                record.msg, record.args = record.getMessage(), ()
            except Exception as error:
                record.getMessage = functools.partial(_raise, error)  # The handler reports it.
                is_plain = False
    (step.output if is_plain else step.call_at_home)(_emit, (real, record))


def _raise(error: Exception) -> None:
    raise error


def _are_scalars(values: list[Any]) -> bool:
    return _SCALARS.issuperset(map(id, map(type, values)))


def _emit(handle: Any, record: Any) -> None:
    stamps = vars(logging.makeLogRecord({}))
    vars(record).update({name: stamps[name] for name in _RECORD_STAMPS if name in stamps})
    handle(record)


# Primitives. Their coroutines run on the worker, but only once it is the step's turn. Before
# that a step may guess the outcome, and home checks the guess when its turn comes.


def _in_turn(step: Any, target: Any, real: Any) -> Any:
    step.take_turn()
    return real()


def _get_loop(step: Any, target: Any, real: Any) -> Any:
    step.call_at_home(real, ())
    return asyncio.get_running_loop()


def _acquire(step: Any, lock: Any, real: Any) -> Any:
    def is_free() -> bool:
        return not (lock._waiters or type(lock).locked(lock))

    # Whoever holds it now is most likely an earlier step, which is about to let go.
    if lock._waiters or not step.may_guess(lock):
        return _in_turn(step, lock, real)
    step.guessed.add(id(lock))
    return _acquired(step, real, is_free)


async def _acquired(step: Any, real: Any, is_free: Callable[[], bool]) -> Any:
    if current_step() is not step or step.has_turn:
        return await real()
    step.expect(is_free)
    step.defer(_run_through, (real,))
    return True


def _run_through(function: Any) -> None:
    for _ in function().__await__():
        raise AssertionError("a primitive that was free made its caller wait")


def queued(targets: list[Any], count: int) -> dict[int, list[Any]]:
    queues = [each for each in targets if type(each) is asyncio.Queue]
    return {id(each): list(itertools.islice(vars(each)["_queue"], count)) for each in queues}


def _guess(step: Any, queue: Any) -> list[Any]:
    """Each earlier step of the batch is taken to get one item."""
    items: list[Any] = step.queued.get(id(queue), [])[step.index : step.index + 1]
    return items if items and step.may_guess(queue) else []


def _empty(step: Any, queue: Any, real: Any) -> Any:
    if not _guess(step, queue):
        return step.call_at_home(real, ())
    step.expect(lambda: bool(queue._queue))
    return False


def _get_nowait(step: Any, queue: Any, real: Any) -> Any:
    for item in _guess(step, queue):
        step.expect(lambda item=item: bool(queue._queue) and queue._queue[0] is item)
        step.defer(real, ())
        step.guessed.add(id(queue))
        return item
    return step.call_at_home(real, ())
