"""The proof that a coroutine's next step shares nothing that can change.

The invariant: every value that the step can come to hold is

1. *shareable*: deeply immutable, an allowed callable, or a function whose code and bindings pass
   this proof, none of which the allowed instructions and attributes can change; or
2. *owned*: made by the task, with no reference to it from outside the task.

It holds at the start because the proof walks all that the coroutine refers to, and it goes on
holding because a step can get a new value only from a constant, a global, an allowed attribute
or an allowed call. The proof reads the present heap and remembers no verdict, so it does not
matter what was patched or what the task did in earlier steps. It runs none of the program's code.
"""

from __future__ import annotations

import asyncio
import functools
import gc
import re
import sys
import weakref
from collections import Counter
from collections.abc import Collection
from types import (
    BuiltinFunctionType,
    CellType,
    CodeType,
    CoroutineType,
    FunctionType,
    GeneratorType,
    MethodDescriptorType,
    ModuleType,
)
from typing import Any

from wsloop._isolation import allowed, bytecode, library
from wsloop._isolation.bytecode import ATOMS, GlobalUse
from wsloop._isolation.refusal import FREEZE, MOVE_OUT, RETURN_IT, Refusal, Unfit

_MISSING = object()
_SLEEP = ("asyncio.tasks", "sleep")
_CLASS_BOILERPLATE = frozenset(
    ("__dict__", "__doc__", "__firstlineno__", "__module__", "__static_attributes__", "__weakref__")
)
_FROZEN_CONTAINERS = frozenset(
    ("builtins", name) for name in ("tuple", "frozenset", "frozendict", "slice")
) | {("operator", "itemgetter"), ("re", "Match")}


class Prover:
    """Proves steps against one state of the program.

    Discard it after a refusal, or once any other code has run: what it has accepted is taken on
    trust from then on.
    """

    def __init__(self) -> None:
        # Hints about what the steps proved so far can reach. Soundness rests on none of them.
        self.computes = False  # Anything but straight-line code and asyncio.sleep.
        self.releases_gil = False
        self.blocks = False  # time.sleep.
        self._allowance = 0.0
        self._shareable: dict[int, object] = {}
        self._vetted_functions: set[int] = set()
        self._rebound_cells: dict[int, tuple[CodeType, int | None, str]] = {}
        self._has_custom_codecs = functools.cache(library.has_custom_codecs)

    def prove(self, coro: CoroutineType[Any, Any, Any], allowance: float = float("inf")) -> None:
        """Raise Refusal unless the next step is isolated. Looks at `allowance` values at most."""
        code = coro.cr_code
        self._allowance = allowance
        try:
            if coro.cr_suspended:
                self._prove_suspended(coro)
            else:
                self._prove_unstarted(coro)
        except RecursionError:
            raise Refusal(code, None, "reaches values nested too deeply to check", FREEZE) from None

    def _prove_unstarted(self, coro: CoroutineType[Any, Any, Any]) -> None:
        code = coro.cr_code
        function, slots = _frame_of(coro, code)
        self._share_as(function, code, None, "has a function")
        for name, value in zip(code.co_varnames[: _argument_count(code)], slots, strict=False):
            # An argument that an inner function uses is already in its cell.
            argument = value.cell_contents if name in code.co_cellvars else value
            subject = f"takes the argument `{name}`"
            if _collects_keywords(code, name):
                argument = tuple(argument.items())
            self._share_as(argument, code, None, subject)
        for value in slots[_argument_count(code) :]:
            self._share_as(value, code, None, "has a local variable")

    def _prove_suspended(self, coro: CoroutineType[Any, Any, Any]) -> None:
        self._rebound_cells.clear()
        try:
            nodes, references = self._reach(coro)
            # As in the cycle collector: more references than the task accounts for mean an
            # outside holder. The yardstick measures those that this method adds.
            nodes[0] = []
            counts = {key: sys.getrefcount(nodes[key]) for key in nodes}
            for key, count in counts.items():
                if key not in (0, id(coro)) and count - counts[0] != references[key]:
                    self._share(nodes[key])
        except Unfit as unfit:
            line = coro.cr_frame.f_lineno if coro.cr_frame else None
            raise unfit.at(coro.cr_code, line, "has a local variable", None) from None
        for key, (code, line, name) in self._rebound_cells.items():
            if key in self._shareable:
                raise Refusal(code, line, f"shares the variable `{name}` with a closure", RETURN_IT)

    def _reach(self, coro: object) -> tuple[dict[int, object], Counter[int]]:
        """All that a suspended task refers to, and how many of the references are its own."""
        nodes: dict[int, object] = {id(coro): coro}
        references: Counter[int] = Counter()
        pending = [coro]
        while pending:
            node = pending.pop()
            parts = self._frozen_parts(node)
            if parts is None:
                parts = self._stateful_parts(node)
                if node is not coro and weakref.getweakrefcount(node):
                    raise Unfit(node, "an object that is watched by a weak reference", MOVE_OUT)
            for part in self._without_atoms(parts):
                references[id(part)] += 1
                if id(part) not in nodes and id(part) not in self._shareable:
                    nodes[id(part)] = part
                    pending.append(part)
        return nodes, references

    def _without_atoms(self, values: Collection[object]) -> list[object]:
        self._spend(values)
        if ATOMS.issuperset(map(id, map(type, values))):
            return []
        return [value for value in values if id(type(value)) not in ATOMS]

    def _spend(self, values: Collection[object]) -> None:
        self._allowance -= 20 + len(values)
        if self._allowance < 0:
            remedy = "do more work between awaits"
            raise Unfit(values, "more data than so short a step is worth checking", remedy)

    def _share_as(self, value: object, code: CodeType, line: int | None, subject: str) -> None:
        try:
            self._share(value)
        except Unfit as unfit:
            raise unfit.at(code, line, subject, value) from None

    def _share(self, value: Any) -> None:
        """Raise unless any number of steps may hold `value` at once."""
        if id(type(value)) in ATOMS or id(value) in self._shareable:
            return
        parts = self._frozen_parts(value)
        if parts is None:
            raise _unfit(value)
        self._shareable[id(value)] = value
        if type(value) is FunctionType and parts:
            self._share_bindings(value)
        for part in self._without_atoms(parts):
            self._share(part)

    def _share_bindings(self, function: FunctionType) -> None:
        code = function.__code__
        for name, line in bytecode.summarise(code).rebinds.items():
            raise Refusal(code, line, f"writes the outer variable `{name}`", RETURN_IT)
        for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
            for value in gc.get_referents(cell):
                self._share_as(value, code, None, f"uses the outer variable `{name}`")
        names = reversed(code.co_varnames[: code.co_argcount])
        for name, value in zip(names, reversed(function.__defaults__ or ()), strict=False):
            self._share_as(value, code, None, f"has a default for `{name}`")

    def _frozen_parts(self, value: Any) -> Collection[object] | None:
        """What `value` refers to, if no step can change it; None if one could."""
        kind = type(value)
        if kind is tuple or kind is frozenset:
            return value  # type: ignore[no-any-return]
        if kind is CellType:  # Who may rebind it is checked through `_rebound_cells`.
            return gc.get_referents(value)
        if kind is FunctionType or kind is BuiltinFunctionType or library.is_class(value):
            return self._callable_parts(value)
        if kind is re.Pattern:
            self.computes = True
            return (value.pattern,)
        if kind is re.RegexFlag and not value & re.DEBUG:
            return ()
        if kind is MethodDescriptorType and value.__name__ in allowed.ATTRIBUTES:
            self._vet_method(value.__name__, value)
            return () if _is_ownable(value.__objclass__) else (value.__objclass__,)
        if kind is functools.partial and not vars(value):
            self._share((value.func, value.args, *value.keywords.items()))
            return ()
        place = library.origin(kind) if library.is_compiled(kind) else None
        if place in _FROZEN_CONTAINERS:
            return [part for part in gc.get_referents(value) if part is not kind]
        return () if place == ("_struct", "Struct") else None

    def _callable_parts(self, value: Any) -> Collection[object]:
        kind = type(value)
        place = library.origin(value)
        if place is not None and (place == _SLEEP or library.is_allowed(*place)):
            self._vet_library(value, *place)
            return ()
        if library.is_class(value):
            self._vet_exception_class(value)
            return ()
        if kind is FunctionType and place is None:
            self._vet_function(value)
            return value.__closure__, value.__defaults__
        if kind is BuiltinFunctionType and value.__name__ in allowed.ATTRIBUTES:
            receiver = value.__self__
            if receiver is not None and type(receiver) is not ModuleType:
                self._vet_method(value.__name__, receiver)
                return (receiver,)
        raise _unfit(value)

    def _vet_method(self, name: str, receiver: object) -> None:
        if name in ("encode", "decode"):
            self._vet_codecs(receiver)

    def _vet_codecs(self, value: object) -> None:
        if self._has_custom_codecs():
            raise Unfit(value, "a way into a codec that the program registered", MOVE_OUT)

    def _vet_library(self, value: Any, module: str, name: str) -> None:
        patched = library.patched_name(value, module)
        if patched is None and type(value) is FunctionType:
            patched = min(vars(value).keys() & allowed.ATTRIBUTES, default=None)
        if patched is not None:
            description = f"{module}.{name}, whose `{patched}` has been replaced"
            raise Unfit(value, description, "undo the patch, or use wsloop.spawn()")
        if value is str or value is bytes or value is bytearray:
            self._vet_codecs(value)
        self.computes |= (module, name) != _SLEEP
        self.releases_gil |= module in allowed.GIL_RELEASING
        self.blocks |= module == "time"

    def _vet_exception_class(self, cls: Any) -> None:
        # The two exceptions that stop the loop would leave later steps run too early.
        if (
            type(cls) is not type
            or not issubclass(cls, BaseException)
            or issubclass(cls, (KeyboardInterrupt, SystemExit))
        ):
            raise _unfit(cls)
        for base in cls.__mro__:
            place = library.origin(base)
            if place is not None and library.is_allowed(*place):
                self._vet_library(base, *place)
            elif library.is_compiled(base):
                if place is None:
                    raise _unfit(cls)
            elif extra := sorted(vars(base).keys() - _CLASS_BOILERPLATE):
                description = f"an exception class that defines `{extra[0]}`"
                raise Unfit(cls, description, "raise a class that only has a docstring")
            else:
                self._share((base.__name__, base.__qualname__, base.__module__))

    def _vet_function(self, function: Any) -> None:
        """Check the code and its globals. The closure and the defaults may be owned instead."""
        code = function.__code__
        summary = bytecode.check(code)
        for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
            if name in summary.rebinds:
                self._rebound_cells[id(cell)] = code, summary.rebinds[name], name
        if id(function) in self._vetted_functions:
            return
        self._vetted_functions.add(id(function))
        self.computes |= summary.computes
        if type(function.__globals__) is not dict or type(function.__builtins__) is not dict:
            raise Refusal(code, None, "has globals that are not a plain dict", MOVE_OUT)
        if summary.transcodes and self._has_custom_codecs():
            raise Refusal(code, None, "could call a codec that the program registered", MOVE_OUT)
        for name, value in vars(function).items():
            self._share_as(value, code, None, f"has the function attribute `{name}`")
        for name, value in (function.__kwdefaults__ or {}).items():
            self._share_as(value, code, None, f"has a default for `{name}`")
        for use in summary.globals:
            self._vet_global(function, use)

    def _vet_global(self, function: Any, use: GlobalUse) -> None:
        code = function.__code__
        value = function.__globals__.get(use.name, _MISSING)
        if value is _MISSING:
            value = function.__builtins__.get(use.name, _MISSING)
        if use.names_a_type:
            if value is not type:
                raise Refusal(code, use.line, "uses a `type` that is not the builtin", MOVE_OUT)
            return
        path, attributes = use.name, use.attributes
        # Modules and classes are only passed through, so a step never holds one.
        while attributes and _is_namespace(value):
            value = _member(value, attributes[0])
            path, attributes = f"{path}.{attributes[0]}", attributes[1:]
        if value is _MISSING:
            raise Refusal(code, use.line, f"uses `{path}`, which has no plain value", MOVE_OUT)
        self._share_as(value, code, use.line, f"uses the global `{path}`")
        # It could be recursion, or a method of a constant.
        self.computes |= bool(attributes) or id(value) in self._vetted_functions
        if attributes[:1] == ("format",) and bytecode.is_plain_template(value):
            attributes = attributes[1:]
        for name in attributes:
            if name not in allowed.ATTRIBUTES:
                raise Refusal(code, use.line, *bytecode.attribute_fault(name))

    def _stateful_parts(self, value: Any) -> Collection[object]:
        """What an object that the task would have to own refers to."""
        kind = type(value)
        if kind is CoroutineType:
            return self._frame_parts(value, value.cr_code)
        if kind is GeneratorType:
            parts = self._frame_parts(value, value.gi_code)
            if sys.version_info >= (3, 14) and value.gi_code.co_name != "<genexpr>":
                # The stack under a `yield` may borrow references, which must not be counted.
                return {id(part): part for part in parts}.values()
            return parts
        if not _is_ownable(kind):
            raise _unfit(value)
        module, name = library.origin(kind) or ("", "")
        self._vet_library(kind, module, name)
        if kind is list or kind is dict or kind is set:
            self._spend(value)  # Before copying it.
        return [part for part in gc.get_referents(value) if part is not kind]

    def _frame_parts(self, runner: Any, code: CodeType) -> list[object]:
        function, slots = _frame_of(runner, code)
        if library.origin(function) == _SLEEP:
            self._vet_sleep(runner, function)
            return []
        if library.origin(function) is not None:
            raise Unfit(runner, f"the library's unfinished {code.co_qualname}()", MOVE_OUT)
        inherited = set(map(id, function.__closure__ or ()))
        for slot in slots:
            if type(slot) is CellType and id(slot) not in inherited:
                self._rebound_cells[id(slot)] = code, None, "`, `".join(code.co_cellvars)
        return [function, *slots]

    def _vet_sleep(self, sleep: Any, function: FunctionType) -> None:
        """asyncio.sleep holds the loop, a future and a timer, but hands out only its result."""
        variables = sleep.cr_frame.f_locals
        self._share((function, variables["delay"], variables["result"]))
        future = variables.get("future")
        if type(future) is asyncio.Future and future.done() and not future.cancelled():
            self._share(future.result() if future.exception() is None else future)


def _frame_of(runner: Any, code: CodeType) -> tuple[FunctionType, list[Any]]:
    """The function behind a coroutine or generator, and the values in its frame."""
    referents = gc.get_referents(runner)
    running = runner.cr_running if type(runner) is CoroutineType else runner.gi_running
    # CPython reports the function, then its code, then the variables in order, then the stack.
    for index, function in enumerate(referents[:-1]):
        if type(function) is FunctionType:
            if not running and referents[index + 1] is code is function.__code__:
                return function, referents[index + 2 :]
            break
    cause = "is running, has finished or has had its code replaced"
    raise Refusal(code, None, cause, "ask about a new coroutine")


def _argument_count(code: CodeType) -> int:
    collectors = code.co_flags & 0b1100  # CO_VARARGS and CO_VARKEYWORDS
    return code.co_argcount + code.co_kwonlyargcount + collectors.bit_count()


def _collects_keywords(code: CodeType, name: str) -> bool:
    return bool(code.co_flags & 0b1000) and name == code.co_varnames[_argument_count(code) - 1]


def _is_ownable(kind: type) -> bool:
    module, name = library.origin(kind) or ("", "")
    return name in allowed.OWNABLE.get(module, ())


def _is_namespace(value: Any) -> bool:
    """Whether `value` is a module or one of the program's classes, with ordinary look-ups."""
    return type(value) is ModuleType or (type(value) is type and library.origin(value) is None)


def _member(namespace: Any, name: str) -> object:
    if name.startswith("__"):
        return _MISSING
    if type(namespace) is ModuleType:
        return vars(namespace).get(name, _MISSING)
    for base in namespace.__mro__:
        if name in vars(base):
            value = vars(base)[name]
            if type(value) is staticmethod:
                return value.__func__
            # A class or module found here could be a descriptor, which look-up would call.
            return _MISSING if library.is_class(value) and type(value) is not type else value
    return _MISSING


def _unfit(value: Any) -> Unfit:
    kind = type(value)
    if place := library.origin(value):
        name = ".".join(place).removeprefix("builtins.")
        return Unfit(value, f"{name}, and that is not known to be pure", MOVE_OUT)
    if library.is_class(value):
        return Unfit(value, f"the class {library.class_name(value)}", "use tuples and dicts")
    if kind is ModuleType:
        return Unfit(value, "a module", "import it at the top and write `module.name`")
    if _is_ownable(kind):
        return Unfit(value, f"a mutable {kind.__name__} that other code can reach", FREEZE)
    description = f"an object of type {library.class_name(kind)}, not known to be immutable"
    return Unfit(value, description, "pass in the plain values that the task needs")
