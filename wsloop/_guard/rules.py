"""The role of a code object or a callable, answered fast enough to ask on every call."""

from __future__ import annotations

import asyncio
import os
import sys
import sysconfig
from functools import partial
from types import CodeType, CoroutineType, FunctionType, MethodType

import cython

from wsloop._guard.classifier import Classifier, Kind, hands_out_holds

if not cython.compiled:
    from typing import Any

    from wsloop._cpython.frames import (
        ASYNC_FLAGS,
        code_address,
        code_flags,
        filename_address,
        first_argument,
        frame_code,
        frame_globals,
        globals_address,
        origin_address,
        type_address,
    )
    from wsloop._cpython.objects import address, borrow_raw
    from wsloop._cpython.threads import add_headroom
    from wsloop._guard.packages import Entry
    from wsloop._guard.table import AddressTable

NEUTRAL: int = Kind.NEUTRAL
WATCHED: int = Kind.WATCHED
LIBRARY: int = Kind.LIBRARY
ASYNCIO: int = Kind.ASYNCIO
LOCKING: int = Kind.LOCKING
PARALLEL: int = Kind.USER
PARTLY_MARKED: int = Kind.PARTLY_MARKED
FRAMEWORK: int = Kind.FRAMEWORK
CONNECTION: int = Kind.CONNECTION

WAY_IN = 10  # A connection's function that runs under that connection's lock.
LISTED = 11  # For files only: the table of packages names some of its functions.
STAND_IN = 12  # For callees only: objects of this class run code that belongs elsewhere.
PINS = 16  # Added to a role: the task must stay on this thread from now on.
HOLDS = 32  # Likewise: the call returns holding a transaction, a lock or a pool's connection.
FLAGS = PINS | HOLDS
HEADROOM = 200  # The calls that the guard may nest, beyond the recursion limit.
MOST_KEPT = 20_000  # A program may make classes without end.

# In asyncio: these touch no loop state.
NEEDS_NO_LOCK = frozenset(
    """
    get_running_loop _get_running_loop _set_running_loop get_event_loop
    run_coroutine_threadsafe extract_stack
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
# In their other modules, only these do, or run others' handlers for a fork.
HOLDS_A_LOCK = frozenset(["cached_property.__get__", "Popen._launch"])
RETURNS_HOLDING = frozenset(
    """
    acquire atomic begin connect cursor execute execute_sql executemany exec_driver_sql getconn
    transaction _start_query
    """.split()  # noqa: SIM905
)
# A line is printed in pieces, and the handlers for a fork take locks.
PRINT = print
FORK = getattr(os, "fork", print)
SET_PROFILE = sys.setprofile if sys.version_info < (3, 12) else print  # It removes our hook.
CURRENT_TASK_NEEDS_LOCK = sys.version_info < (3, 14)
JINJA = "jinja2.environment"
STANDARD_LIBRARY = sysconfig.get_path("stdlib")


class Rules:
    """Any thread may ask. Racing threads fill the caches with equal answers."""

    if not cython.compiled:
        classifier: Classifier
        frees_frameworks: bool
        listed: dict[str, tuple[Entry | None, int]]  # By file name, with the module's kind.
        holding: set[str]  # The listed files whose functions may return holding something.
        paths: dict[int, tuple[str, ...]]  # By a way in's code: the attributes to its transport.
        code_roles: AddressTable  # By code, for listed files.
        judged: AddressTable  # By code: frameworks' coroutines whose calls have been looked at.
        files: dict[str, int]
        modules: dict[str, int]
        code_kinds: AddressTable  # By file name; for generated code, by its module's globals.
        callee_kinds: AddressTable  # By origin: a module's name or a class.
        awaitable_kinds: AddressTable  # By class.
        kept: dict[int, object]  # The tables' keys, so that their addresses are not used again.
        marked_code: dict[int, CodeType]
        has_marked_code: bool

    def __init__(self, classifier: Classifier) -> None:
        self.classifier = classifier
        self.frees_frameworks = classifier.frees_frameworks
        self.listed = {}
        self.holding = set()
        self.paths = {}
        self.code_roles = AddressTable()
        self.judged = AddressTable()
        self.files = {}
        self.modules = {}
        self.code_kinds = AddressTable()
        self.callee_kinds = AddressTable()
        self.awaitable_kinds = AddressTable()
        self.kept = {}
        self.marked_code = {}

    def mark(self, code: CodeType, module: str) -> bool:
        """The user vouches for a coroutine function. Return True if any answer changes."""
        if id(code) in self.marked_code or self.classifier.is_serial(module):
            return False
        if self.kind_of_module(module, code.co_filename) == PARALLEL:
            return False
        self.marked_code[id(code)] = code
        self.has_marked_code = True
        self.classifier.marked_modules.add(module)
        self.modules.clear()
        self.files.clear()
        self.code_kinds.clear()
        self.code_roles.clear()
        self.callee_kinds.clear()
        return True

    def remember(self, table: AddressTable, key: object, kind: int) -> int:
        if len(self.kept) < MOST_KEPT or id(key) in self.kept:
            self.kept[id(key)] = key
            table.put(address(key), kind)
        return kind

    def role(self, frame: int) -> int:
        """A kind, where USER means a parallel coroutine and PARTLY_MARKED is resolved."""
        return self.role_and_pin(frame) & ~FLAGS

    def role_and_pin(self, frame: int) -> int:
        kind = self.code_kinds.get(filename_address(frame))
        if not kind:
            kind = self.code_kinds.get(globals_address(frame))
            # A file's own code in such a module is of the same kind as its generated code.
            kind = kind or self.kind_of_frame(frame)
        pin = 0
        if kind == LISTED:
            kind = self.code_roles.get(code_address(frame)) or self.look_up(frame_code(frame))
            pin, kind = kind & FLAGS, kind & ~FLAGS
        if not code_flags(frame) & ASYNC_FLAGS:
            return (WATCHED if kind in (PARALLEL, PARTLY_MARKED) else kind) | pin
        if self.has_marked_code and code_address(frame) in self.marked_code:
            return PARALLEL | pin
        return (LIBRARY if kind == PARTLY_MARKED else kind) | pin

    def look_up(self, code: CodeType) -> int:
        entry, kind = self.listed[code.co_filename]
        name = code.co_qualname
        holds = code.co_filename in self.holding and code.co_name in RETURNS_HOLDING
        flags = HOLDS if holds and not code.co_flags & ASYNC_FLAGS else 0
        if entry is None:
            return self.remember(self.code_roles, code, kind | flags)
        if kind in (FRAMEWORK, CONNECTION) and name in entry.shared:
            kind = LIBRARY
        elif kind == CONNECTION and name in entry.ways_in:
            kind = WAY_IN
            self.paths[id(code)] = tuple(map(sys.intern, entry.ways_in[name].split(".")))
        return self.remember(
            self.code_roles, code, kind | flags | (PINS if name in entry.pins else 0)
        )

    def connection_of(self, frame: int) -> Any:
        """For a way in: the connection whose transport its `self` leads to, or None."""
        found = first_argument(frame)
        for name in self.paths[code_address(frame)]:
            found = getattr(found, name, None)
        return getattr(found, "_connection", None)

    def kind_of_frame(self, frame: int) -> int:
        add_headroom(HEADROOM)
        try:
            return self.kind_of_file(frame_code(frame).co_filename, frame_globals(frame))
        finally:
            add_headroom(-HEADROOM)

    def kind_of_file(self, filename: str, namespace: dict[str, Any]) -> int:
        kind = self.files.get(filename, 0)
        if not kind:
            module = str(namespace.get("__name__"))
            in_module = getattr(sys.modules.get(module), "__dict__", None) is namespace
            if module == "__main__" and namespace.get("__spec__") is not None:
                module = namespace["__spec__"].name
            if self.frees_frameworks and self.is_a_template(namespace):
                return self.remember(self.code_kinds, filename, FRAMEWORK)
            if filename.startswith("<") and not filename.startswith("<frozen "):
                # Generated code belongs to the module whose globals it runs in.
                kind = self.kind_of_module(module, namespace.get("__file__") or filename)
                return self.remember(self.code_kinds, namespace, kind) if in_module else kind
            kind = self.classifier.kind(module, filename)
            entry = self.classifier.entry(module, filename)
            if entry is not None and not (entry.module == module and entry.functions):
                entry = None
            if kind == LIBRARY and hands_out_holds(filename):
                self.holding.add(filename)
            if entry is not None or filename in self.holding:
                self.listed[filename] = entry, kind
                kind = LISTED
            self.files[filename] = kind
        return self.remember(self.code_kinds, filename, kind)

    def is_a_template(self, namespace: dict[str, Any]) -> bool:
        """Jinja compiles each one into a module with no name."""
        if "__name__" in namespace or "environment" not in namespace or JINJA not in sys.modules:
            return False
        return self.kind_of_module(JINJA, None) == FRAMEWORK

    def kind_of_module(self, module: str, filename: str | None) -> int:
        kind = self.modules.get(module)
        if kind is None:
            filename = filename or getattr(sys.modules.get(module), "__file__", None)
            if module.partition(".")[0] in sys.stdlib_module_names and not filename:
                filename = f"{STANDARD_LIBRARY}/{module}"
            add_headroom(HEADROOM)
            try:
                kind = self.modules[module] = self.classifier.kind(module, filename or "<unknown>")
            finally:
                add_headroom(-HEADROOM)
        return kind

    def is_library(self, module: str, filename: str) -> bool:
        return self.kind_of_module(module, filename) in (LIBRARY, FRAMEWORK, CONNECTION)

    def role_of_callee(self, callee: Any) -> int:
        """Python functions are NEUTRAL here: they raise a start event of their own."""
        if callee is PRINT or callee is FORK or callee is SET_PROFILE:
            return LIBRARY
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

    def kind_of_callback(self, callback: Any) -> int:
        """A compiled one is NEUTRAL unless it is shared; one in Python never is."""
        while type(callback) is MethodType or type(callback) is partial:
            callback = callback.__func__ if type(callback) is MethodType else callback.func
        if type(callback) is not FunctionType:
            return self.role_of_callee(callback)
        kind = self.kind_of_module(str(callback.__module__), callback.__code__.co_filename)
        return max(kind, WATCHED)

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
    module = str(getattr(value, "__module__", None) or type(value).__module__)
    if module == "wsloop":
        return getattr(value, "__name__", None) == "CancellationToken"
    return module.startswith("wsloop.sync")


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
    if code.co_filename.endswith(("functools.py", "popen_fork.py")):
        return LIBRARY if code.co_qualname in HOLDS_A_LOCK else NEUTRAL
    return NEUTRAL if code.co_name in HOLDS_NO_LOCK else LIBRARY
