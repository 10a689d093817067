"""The role of a code object or a callable, answered fast enough to ask on every call."""

from __future__ import annotations

import asyncio
import sys
import sysconfig
from functools import partial
from types import CodeType, CoroutineType, MethodType

import cython

from wsloop._guard.survey import Kind, Survey

if not cython.compiled:
    from typing import Any

    from wsloop._guard.table import AddressTable
    from wsloop._native.frames import (
        ASYNC_FLAGS,
        code_address,
        code_flags,
        filename_address,
        frame_code,
        frame_globals,
        globals_address,
        origin_address,
        type_address,
    )
    from wsloop._native.objects import address, borrow_raw

NEUTRAL: int = Kind.NEUTRAL
WATCHED: int = Kind.WATCHED
LIBRARY: int = Kind.LIBRARY
ASYNCIO: int = Kind.ASYNCIO
LOCKING: int = Kind.LOCKING
PARALLEL: int = Kind.USER
PARTLY_MARKED: int = Kind.PARTLY_MARKED

STAND_IN = 7  # For callees only: objects of this class run code that belongs elsewhere.
MOST_KEPT = 20_000  # A program may make classes without end.

# In asyncio: these touch no loop state.
NEEDS_NO_LOCK = frozenset(
    """
    get_running_loop _get_running_loop get_event_loop run_coroutine_threadsafe extract_stack
    iscoroutine iscoroutinefunction _iscoroutinefunction isfuture _is_debug_mode
    time get_debug is_running is_closed _check_closed _check_callback _check_default_executor
    get_name get_loop get_coro get_context
    """.split()  # noqa: SIM905
)
# In logging and importlib: these run no foreign code under a lock. Those that release a lock must
# not wait for the loop lock first.
HOLDS_NO_LOCK = frozenset(
    """
    get_name debug info warning error exception critical log isEnabledFor getEffectiveLevel disable
    release _releaseLock _handle_fromlist parent
    """.split()  # noqa: SIM905
)
CURRENT_TASK_NEEDS_LOCK = sys.version_info < (3, 14)
STANDARD_LIBRARY = sysconfig.get_path("stdlib")


class Rules:
    """Any thread may ask. Racing threads fill the caches with equal answers."""

    if not cython.compiled:
        survey: Survey
        files: dict[str, int]
        modules: dict[str, int]
        code_kinds: AddressTable  # By file name; for generated code, by its module's globals.
        callee_kinds: AddressTable  # By origin: a module's name or a class.
        awaitable_kinds: AddressTable  # By class.
        kept: dict[int, object]  # The tables' keys, so that their addresses are not used again.
        marked_code: dict[int, CodeType]
        has_marked_code: bool

    def __init__(self, survey: Survey) -> None:
        self.survey = survey
        self.files = {}
        self.modules = {}
        self.code_kinds = AddressTable()
        self.callee_kinds = AddressTable()
        self.awaitable_kinds = AddressTable()
        self.kept = {}
        self.marked_code = {}

    def mark(self, code: CodeType, module: str) -> bool:
        """The user vouches for a coroutine function. Return True if any answer changes."""
        if id(code) in self.marked_code:
            return False
        if self.kind_of_module(module, code.co_filename) == PARALLEL:
            return False
        self.marked_code[id(code)] = code
        self.has_marked_code = True
        self.survey.marked_modules.add(module)
        self.modules.clear()
        self.files.clear()
        self.code_kinds.clear()
        self.callee_kinds.clear()
        return True

    def remember(self, table: AddressTable, key: object, kind: int) -> int:
        if len(self.kept) < MOST_KEPT or id(key) in self.kept:
            self.kept[id(key)] = key
            table.put(address(key), kind)
        return kind

    def role(self, frame: int) -> int:
        """A kind, where USER means a parallel coroutine and PARTLY_MARKED is resolved."""
        kind = self.code_kinds.get(filename_address(frame))
        if not kind:
            kind = self.code_kinds.get(globals_address(frame))
            # A file's own code in such a module is of the same kind as its generated code.
            kind = kind or self.kind_of_file(frame_code(frame).co_filename, frame_globals(frame))
        if not code_flags(frame) & ASYNC_FLAGS:
            return WATCHED if kind >= PARALLEL else kind
        if self.has_marked_code and code_address(frame) in self.marked_code:
            return PARALLEL
        return LIBRARY if kind == PARTLY_MARKED else kind

    def kind_of_file(self, filename: str, namespace: dict[str, Any]) -> int:
        kind = self.files.get(filename, 0)
        if not kind:
            module = str(namespace.get("__name__"))
            in_module = getattr(sys.modules.get(module), "__dict__", None) is namespace
            if module == "__main__" and namespace.get("__spec__") is not None:
                module = namespace["__spec__"].name
            if filename.startswith("<") and not filename.startswith("<frozen "):
                # Generated code belongs to the module whose globals it runs in.
                kind = self.kind_of_module(module, namespace.get("__file__") or filename)
                return self.remember(self.code_kinds, namespace, kind) if in_module else kind
            kind = self.files[filename] = self.survey.kind(module, filename)
        return self.remember(self.code_kinds, filename, kind)

    def kind_of_module(self, module: str, filename: str | None) -> int:
        kind = self.modules.get(module)
        if kind is None:
            filename = filename or getattr(sys.modules.get(module), "__file__", None)
            if module.partition(".")[0] in sys.stdlib_module_names and not filename:
                filename = f"{STANDARD_LIBRARY}/{module}"
            kind = self.modules[module] = self.survey.kind(module, filename or "<unknown>")
        return kind

    def is_library(self, module: str, filename: str) -> bool:
        return self.kind_of_module(module, filename) == LIBRARY

    def role_of_callee(self, callee: Any) -> int:
        """Python functions are NEUTRAL here: they raise a start event of their own."""
        origin = origin_address(callee)
        kind = self.callee_kinds.get(origin) or self.kind_of_origin(borrow_raw(origin))
        if kind == STAND_IN:
            if type(callee) is MethodType:
                return self.role_of_callee(callee.__func__)
            if type(callee) is partial:
                return self.role_of_callee(callee.func)
            module = getattr(callee, "__module__", None)
            kind = self.callee_kinds.get(address(module)) or self.kind_of_origin(module)
        return role_in_asyncio(getattr(callee, "__name__", "")) if kind == ASYNCIO else kind

    def kind_of_origin(self, origin: Any) -> int:
        module = origin
        if isinstance(origin, type):
            is_cython = origin.__name__.endswith(("function_or_method", "fused_cython_function"))
            if is_cython or origin is partial or origin is MethodType:
                return self.remember(self.callee_kinds, origin, STAND_IN)
            module = "_asyncio" if issubclass(origin, asyncio.Future) else origin.__module__
        kind = NEUTRAL  # As is wsloop's compiled code, which takes the lock for itself.
        if type(module) is str and not module.startswith("wsloop."):
            kind = self.kind_of_module(module, None)
        kind = kind if kind in (LIBRARY, ASYNCIO) else NEUTRAL
        return self.remember(self.callee_kinds, origin, kind)

    def guards_itself(self, awaitable: object) -> bool:
        """True if awaiting it raises a start event, or takes the lock only when it needs to."""
        if type(awaitable) is CoroutineType:
            return True
        kind = self.awaitable_kinds.get(type_address(awaitable))
        if not kind:
            ours = is_from_the_toolkit(awaitable) and not isinstance(awaitable, asyncio.Future)
            kind = NEUTRAL if ours else LIBRARY
            self.remember(self.awaitable_kinds, type(awaitable), kind)
        return kind == NEUTRAL


def is_from_the_toolkit(value: object) -> bool:
    return str(getattr(value, "__module__", None) or type(value).__module__).startswith(
        "wsloop.sync"
    )


def role_in_asyncio(name: str) -> int:
    if name == "current_task":
        return LIBRARY if CURRENT_TASK_NEEDS_LOCK else NEUTRAL
    if name in ("__del__", "metrics"):
        return LIBRARY  # Nothing that the task does next can depend on these.
    return NEUTRAL if name in NEEDS_NO_LOCK else ASYNCIO


def role_on_entry(code: CodeType, role: int) -> int:
    """Refine an affine role by the function's name, into NEUTRAL, LIBRARY or ASYNCIO."""
    if role == ASYNCIO:
        return role_in_asyncio(code.co_name)
    if role != LOCKING:
        return role
    if code.co_filename.endswith("functools.py"):
        return LIBRARY if code.co_qualname == "cached_property.__get__" else NEUTRAL
    return NEUTRAL if code.co_name in HOLDS_NO_LOCK else LIBRARY
