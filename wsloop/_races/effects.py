"""What a call from the user's code does to shared state, where the callee itself is not checked."""

from __future__ import annotations

import _thread
import asyncio
import collections
import inspect
import io
import queue
from collections.abc import Callable
from dataclasses import dataclass
from types import BuiltinFunctionType, FunctionType, MethodDescriptorType, ModuleType
from typing import Any

from wsloop._races import order
from wsloop._races.shapes import READ, SEQUENCES, SIZE, SNAPSHOT, WRITE

# What a call touches. A method's first argument is `self`.
NOTHING = 0
WHOLE = 1  # The first argument.
VIEW = 2  # The same; a snapshot, if the result goes straight to `list`.
GENERATOR = 3  # The same, if it is one.
ITEM = 4  # Its item that the second argument names.
ATTRIBUTE = 5  # Its attribute, likewise.
ARGUMENTS = 6  # Every container among them.
DATABASE = 7  # The thread that the first belongs to.


@dataclass(frozen=True)
class Effect:
    touches: int = NOTHING
    how: int = READ
    learns: bool = True
    is_method: bool = False
    keeps_lock: bool = False  # It calls into asyncio.
    orders: Callable[..., object] | None = None  # Called with the same arguments.


def _table(*rows: tuple[str, int, int, bool]) -> dict[str, Effect]:
    return {
        name: Effect(touches, how, learns, is_method=True)
        for names, touches, how, learns in rows
        for name in names.split()
    }


_SEQUENCE = _table(
    ("append appendleft extend extendleft insert clear reverse rotate sort", WHOLE, WRITE, False),
    ("pop popleft remove", WHOLE, WRITE, True),
    ("copy count index decode hex find tolist tobytes", WHOLE, READ, True),
)
_MAPPING = _table(
    ("get __getitem__ __contains__", ITEM, READ, True),
    ("pop setdefault", ITEM, WRITE, True),
    ("update subtract clear move_to_end", WHOLE, WRITE, False),
    ("popitem", WHOLE, WRITE, True),
    ("most_common elements total", WHOLE, READ, True),
    ("keys values items", VIEW, READ, True),
    ("copy", WHOLE, SNAPSHOT, True),
)
_SET = _table(
    ("add discard remove", ITEM, WRITE, False),
    ("update clear difference_update intersection_update", WHOLE, WRITE, False),
    ("symmetric_difference_update pop", WHOLE, WRITE, True),
    ("union intersection difference symmetric_difference", WHOLE, READ, True),
    ("copy", WHOLE, SNAPSHOT, True),
    ("issubset issuperset isdisjoint", WHOLE, READ, True),
)
_BUFFER = _table(
    ("write writelines truncate seek", WHOLE, WRITE, False),
    ("read readline readlines", WHOLE, WRITE, True),
    ("getvalue", WHOLE, READ, True),
)
_CONTAINERS: list[tuple[Any, dict[str, Effect]]] = [
    (SEQUENCES, _SEQUENCE),
    (dict, _MAPPING),
    (set, _SET),
    ((io.StringIO, io.BytesIO), _BUFFER),
]
# The containers whose methods are written in Python.
_PYTHON_CONTAINERS = {
    "UserList": _SEQUENCE,
    **dict.fromkeys(["Counter", "UserDict", "ChainMap", "Mapping", "MutableMapping"], _MAPPING),
}

_READS = Effect(ARGUMENTS)
_FUNCTIONS = {
    "builtins.len": Effect(ARGUMENTS, SIZE),
    "builtins.bool": Effect(ARGUMENTS, SIZE),
    "builtins.list": Effect(ARGUMENTS, SNAPSHOT),
    "builtins.next": Effect(GENERATOR, WRITE),
    "builtins.getattr": Effect(ATTRIBUTE),
    "builtins.hasattr": Effect(ATTRIBUTE),
    "builtins.setattr": Effect(ATTRIBUTE, WRITE, learns=False),
    "builtins.delattr": Effect(ATTRIBUTE, WRITE, learns=False),
    **{
        f"builtins.{name}": _READS
        for names in (
            "all any bytes dict enumerate filter frozenset iter map max min print repr",
            "reversed set sorted str sum tuple zip",
        )
        for name in names.split()
    },
    **dict.fromkeys(["json.dumps", "json.dump", "copy.copy", "copy.deepcopy"], _READS),
    **{
        name: Effect(WHOLE, WRITE)
        for name in [
            *(f"_heapq.heap{name}" for name in ("push", "pop", "replace", "pushpop", "ify")),
            *(f"_bisect.insort_{side}" for side in ("left", "right")),
        ]
    },
}


def acquire(lock: Any, *patience: object) -> None:
    """Heard of before the call. One that will not wait is taken to fail if the lock is held."""
    if not (0 in patience and type(lock) is _thread.LockType and lock.locked()):
        order.lock(lock)
        order.acquire_later(lock)


def _join_if_done(future: Any, *_: object) -> None:
    if future.done():
        order.join(future)


def _first(function: Callable[[Any], object]) -> Callable[..., object]:
    return lambda subject, *_: function(subject)


_PRIMITIVES: list[tuple[Any, dict[str, Callable[..., object]]]] = [
    (
        (_thread.LockType, _thread.RLock),
        {
            **dict.fromkeys(["acquire", "__enter__"], acquire),
            **dict.fromkeys(["release", "__exit__"], _first(order.unlock)),
        },
    ),
    (
        queue.SimpleQueue,
        {
            **dict.fromkeys(["put", "put_nowait"], _first(order.publish)),
            **dict.fromkeys(["get", "get_nowait"], _first(order.acquire_later)),
        },
    ),
    (
        asyncio.Future,
        {
            **dict.fromkeys(["done", "result", "exception", "cancelled"], _join_if_done),
            **dict.fromkeys(
                ["set_result", "set_exception", "add_done_callback"], _first(order.publish)
            ),
        },
    ),
]


def _keeps_lock(module: str, name: str) -> bool:
    """Any call into asyncio that may change its state."""
    is_asyncio = module.partition(".")[0] in ("asyncio", "_asyncio")
    return is_asyncio and not name.startswith(("get", "is", "_", "current_task", "time", "run_"))


def effect_of(callee: Any) -> Effect | None:
    """The answer holds for every callee with the same code."""
    if type(callee) is FunctionType:
        return _of_python_function(callee)
    if type(callee) is MethodDescriptorType:
        return _of_compiled_method(callee.__objclass__, callee.__name__)
    if type(callee) is BuiltinFunctionType and not isinstance(callee.__self__, ModuleType | None):
        return _of_compiled_method(type(callee.__self__), callee.__name__)
    return _FUNCTIONS.get(f"{callee.__module__}.{callee.__name__}")


def _of_python_function(function: FunctionType) -> Effect | None:
    module, code = str(function.__globals__.get("__name__")), function.__code__
    owner = code.co_qualname.rpartition(".")[0]
    if module in (collections.__name__, "collections.abc", "_collections_abc"):
        return _PYTHON_CONTAINERS.get(owner, {}).get(code.co_name)
    if _keeps_lock(module, code.co_name) and not code.co_flags & inspect.CO_COROUTINE:
        return Effect(keeps_lock=True)
    return _FUNCTIONS.get(f"{module}.{code.co_qualname}")


def _of_compiled_method(owner: type, name: str) -> Effect | None:
    for kind, effects in _CONTAINERS:
        if issubclass(owner, kind):
            return effects.get(name)
    is_asyncio = issubclass(owner, (asyncio.Future, asyncio.AbstractEventLoop))
    keeps_lock = (is_asyncio or issubclass(owner, asyncio.BaseTransport)) and _keeps_lock(
        "asyncio", name
    )
    for kind, handlers in _PRIMITIVES:
        if issubclass(owner, kind) and name in handlers:
            return Effect(keeps_lock=keeps_lock, orders=handlers[name])
    if any(base.__module__ == "sqlite3" for base in owner.__mro__) and name != "interrupt":
        return Effect(DATABASE, is_method=True)
    if owner is str and name == "join":
        return _READS
    return Effect(keeps_lock=True) if keeps_lock else None
