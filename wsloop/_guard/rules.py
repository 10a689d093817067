"""The role of a code object or a callable, answered fast enough to ask on every call."""

from __future__ import annotations

import asyncio
import functools
import sys
import sysconfig
import types

import cython

from wsloop._guard.survey import Kind, Survey

if not cython.compiled:
    from typing import Any

    from wsloop._native.frames import ASYNC_FLAGS, code_flags, filename_address, frame_globals
    from wsloop._native.objects import address
    from wsloop._native.system import atomic, peek, publish

NEUTRAL: int = Kind.NEUTRAL
WATCHED: int = Kind.WATCHED
LIBRARY: int = Kind.LIBRARY
ASYNCIO: int = Kind.ASYNCIO
LOCKING: int = Kind.LOCKING
PARALLEL: int = Kind.USER
PARTLY_MARKED: int = Kind.PARTLY_MARKED

KIND_BITS = 7  # Strings are aligned, so a kind fits under a file name's address.

# In asyncio, logging and importlib: these touch no loop state and run no foreign code under a
# lock. Those that release a lock must not wait for the loop lock first.
NEEDS_NO_LOCK = frozenset(
    """
    get_running_loop _get_running_loop get_event_loop run_coroutine_threadsafe extract_stack
    iscoroutine iscoroutinefunction _iscoroutinefunction isfuture _is_debug_mode
    time get_debug is_running is_closed _check_closed _check_callback _check_default_executor
    get_name get_loop get_coro get_context
    debug info warning error exception critical log isEnabledFor getEffectiveLevel disable
    release _releaseLock _handle_fromlist parent
    """.split()  # noqa: SIM905
)
CURRENT_TASK_NEEDS_LOCK = sys.version_info < (3, 14)
STANDARD_LIBRARY = sysconfig.get_path("stdlib")


class Rules:
    """Any thread may ask. Racing threads fill the caches with equal answers."""

    if not cython.compiled:
        survey: Survey
        files: dict[str, tuple[str, int]]  # Also keeps alive the names that `recent` points to.
        modules: dict[str, int]
        recent: list[atomic]
        marked_code: dict[int, types.CodeType]
        has_marked_code: bool

    def __init__(self, survey: Survey) -> None:
        self.survey = survey
        self.files = {}
        self.modules = {}
        self.marked_code = {}

    def mark(self, code: types.CodeType, module: str) -> bool:
        """The user vouches for a coroutine function. Return True if any answer changes."""
        if id(code) in self.marked_code:
            return False
        if self.kind_of_module(module, code.co_filename) == PARALLEL:
            return False
        self.marked_code[id(code)] = code
        self.has_marked_code = True
        self.survey.marked_modules.add(module)
        self.modules.clear()
        for index in range(1024):
            publish(self.recent[index], 0)
        for filename, _ in list(self.files.values()):
            self.files[filename] = filename, 0
        return True

    def role(self, code: types.CodeType, frame: int) -> int:
        """A kind, where USER means a parallel coroutine and PARTLY_MARKED is resolved."""
        filename = filename_address(code)
        entry = peek(self.recent[filename >> 6 & 1023])
        if entry & ~KIND_BITS == filename:
            kind = entry & KIND_BITS
        else:
            kind = self.kind_of_file(code.co_filename, frame_globals(frame))
        if not code_flags(code) & ASYNC_FLAGS:
            return WATCHED if kind >= PARALLEL else kind
        if self.has_marked_code and id(code) in self.marked_code:
            return PARALLEL
        return LIBRARY if kind == PARTLY_MARKED else kind

    def kind_of_file(self, filename: str, namespace: dict[str, Any]) -> int:
        generated = filename.startswith("<") and not filename.startswith("<frozen ")
        known, kind = self.files.get(filename, (filename, 0))
        if not kind:
            module = str(namespace.get("__name__"))
            if module == "__main__" and namespace.get("__spec__") is not None:
                module = namespace["__spec__"].name
            if generated:  # It belongs to the module whose globals it runs in.
                return self.kind_of_module(module, namespace.get("__file__") or filename)
            kind = self.survey.kind(module, filename)
            known = self.files.setdefault(filename, (filename, kind))[0]
            self.files[known] = known, kind
        if known is filename:
            publish(self.recent[address(known) >> 6 & 1023], address(known) | kind)
        return kind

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
        while type(callee) is types.MethodType or type(callee) is functools.partial:
            callee = callee.__func__ if type(callee) is types.MethodType else callee.func
        if type(callee) is types.FunctionType:
            return NEUTRAL
        if type(callee) is types.MethodDescriptorType:
            module = callee.__objclass__.__module__
        elif isinstance(callee, type):
            module = "_asyncio" if issubclass(callee, asyncio.Future) else callee.__module__
        elif not isinstance(callee, types.BuiltinFunctionType):
            is_cython = type(callee).__name__.endswith("function_or_method")
            module = callee.__module__ if is_cython else type(callee).__module__
        elif isinstance(callee.__self__, asyncio.Future):
            module = "_asyncio"
        else:
            module = callee.__module__ or type(callee.__self__).__module__
        if type(module) is not str or module.startswith("wsloop."):
            return NEUTRAL  # wsloop's compiled code takes the lock for itself.
        kind = self.kind_of_module(module, None)
        if kind != ASYNCIO:
            return LIBRARY if kind == LIBRARY else NEUTRAL
        return role_in_asyncio(getattr(callee, "__name__", ""))


def role_in_asyncio(name: str) -> int:
    if name == "current_task":
        return LIBRARY if CURRENT_TASK_NEEDS_LOCK else NEUTRAL
    if name in ("__del__", "metrics"):
        return LIBRARY  # Nothing that the task does next can depend on these.
    return NEUTRAL if name in NEEDS_NO_LOCK else ASYNCIO


def role_on_entry(code: types.CodeType, role: int) -> int:
    """Refine an affine role by the function's name, into NEUTRAL, LIBRARY or ASYNCIO."""
    if role == ASYNCIO:
        return role_in_asyncio(code.co_name)
    if role != LOCKING:
        return role
    if code.co_filename.endswith("functools.py"):
        return LIBRARY if code.co_qualname == "cached_property.__get__" else NEUTRAL
    return NEUTRAL if code.co_name in NEEDS_NO_LOCK else LIBRARY
