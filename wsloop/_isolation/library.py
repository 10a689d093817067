"""Recognises the allowed parts of the standard library, and notices when they are patched.

A callable is known by where it was defined, never by the name that it is bound to, so a stand-in
is not mistaken for it. Those written in Python also depend on their modules' globals and classes:
an audit follows these, and is repeated whenever one of the bindings that it saw has changed.
"""

from __future__ import annotations

import codecs
import encodings
import functools
import gc
import os
import sys
from collections.abc import Iterator, Mapping
from operator import call, is_
from types import BuiltinFunctionType, CodeType, FunctionType, MethodType, ModuleType
from typing import Any

from wsloop._isolation import allowed

_IMMUTABLE_TYPE = 1 << 8  # Py_TPFLAGS_IMMUTABLETYPE: only compiled classes have it.
_STDLIB = os.path.dirname(os.path.dirname(encodings.search_function.__code__.co_filename))
_MISSING = object()

# type's own descriptors, which no metaclass can intercept.
_flags = vars(type)["__flags__"].__get__
_module = vars(type)["__module__"].__get__
class_name = vars(type)["__name__"].__get__
class_dict = vars(type)["__dict__"].__get__
class_mro = vars(type)["__mro__"].__get__


def is_class(value: object) -> bool:
    return issubclass(type(value), type)


def is_compiled(cls: type) -> bool:
    return bool(_flags(cls) & _IMMUTABLE_TYPE)


def origin(value: Any) -> tuple[str, str] | None:
    """The standard module that defines a function or class, and its name there."""
    kind = type(value)
    module: Any
    if kind is BuiltinFunctionType and type(value.__self__) is ModuleType:
        module, name = value.__self__.__name__, value.__name__
    elif kind is FunctionType and _is_standard_code(value.__code__):
        module, name = dict.get(value.__globals__, "__name__"), value.__code__.co_qualname
    elif is_class(value):
        module, name = _module(value), class_name(value)
        if type(module) is not str or type(name) is not str:
            return None
        if not is_compiled(value) and not _is_exported(value, module, name):
            return None
    else:
        return None
    package = module.partition(".")[0] if type(module) is str else None
    # Mocks are defined in the standard library too.
    return (module, name) if package in sys.stdlib_module_names and package != "unittest" else None


def _is_standard_code(code: CodeType) -> bool:
    path = code.co_filename
    return path.startswith("<frozen ") or (path.startswith(_STDLIB) and "-packages" not in path)


def _is_exported(cls: type, module: str, name: str) -> bool:
    home = sys.modules.get(module)
    return type(home) is ModuleType and vars(home).get(name) is cls


def is_allowed(module: str, name: str) -> bool:
    return module in allowed.PURE_MODULES or name in allowed.CALLABLES.get(module, ())


class _Audit:
    """Everything that one library function or class reaches within its own package."""

    def __init__(self, root: object, package: str) -> None:
        self.patched: str | None = None  # The first name found bound to outside code.
        self._package = package
        self._seen: set[int] = set()
        self._probes: list[Any] = []  # Each reads one binding...
        self._values: list[object] = []  # ...which held this.
        self._classes: list[Mapping[str, object]] = []
        self._visit("", root)
        self._sizes = list(map(len, self._classes))

    def is_current(self) -> bool:
        return all(map(is_, map(call, self._probes), self._values)) and self._sizes == list(
            map(len, self._classes)
        )

    def _read(self, reader: Any, *arguments: object) -> Any:
        self._probes.append(functools.partial(reader, *arguments))
        self._values.append(value := reader(*arguments))
        return value

    def _visit(self, name: str, value: Any) -> None:
        if self.patched is not None or id(value) in self._seen or value is _MISSING:
            return
        self._seen.add(id(value))
        kind = type(value)
        if kind is staticmethod or kind is classmethod:
            self._visit(name, value.__func__)
        elif kind is property:
            self._visit(name, value.fget)
        elif kind is functools.partial:
            self._visit(name, value.func)
        elif kind is MethodType:
            self._visit(name, value.__func__)
        elif kind is BuiltinFunctionType and origin(value) is None:
            if type(value.__self__) in (list, set, bytearray):
                self.patched = self.patched or name
        elif kind is FunctionType or kind is BuiltinFunctionType or is_class(value):
            self._visit_definition(name, value)
        elif not is_compiled(kind):
            self._visit(name, kind)
            if self.patched is None and self._is_inside(origin(kind)):
                self._visit_namespace(getattr(value, "__dict__", {}))

    def _is_inside(self, place: tuple[str, str] | None) -> bool:
        return place is not None and place[0].partition(".")[0] == self._package

    def _visit_definition(self, name: str, value: Any) -> None:
        place = origin(value)
        if is_class(value):
            # A class of unknown origin is judged by its methods: some compiled ones look the same.
            for base in class_mro(value):
                place = origin(base)
                if not is_compiled(base) and (place is None or self._is_inside(place)):
                    self._visit_namespace(class_dict(base))
        elif place is None:
            self.patched = self.patched or name
        elif type(value) is FunctionType and self._is_inside(place):
            self._visit_function(value)

    def _visit_namespace(self, namespace: Mapping[str, object]) -> None:
        self._classes.append(namespace)
        for name in list(namespace):
            value = self._read(namespace.get, name, _MISSING)
            if name in allowed.ATTRIBUTES and type(value) in (list, dict, set, bytearray):
                self.patched = self.patched or name
            self._visit(name, value)

    def _visit_function(self, function: Any) -> None:
        names = set(_names(self._read(getattr, function, "__code__")))
        for default in self._read(getattr, function, "__defaults__") or ():
            self._visit(function.__name__, default)
        self._visit_namespace(self._read(getattr, function, "__kwdefaults__") or {})
        namespaces = [function.__globals__, function.__builtins__]
        for namespace in namespaces:  # Grows by the modules that the function mentions.
            for name in names:
                # A new global matters only where it would hide a builtin.
                if name not in namespace and name not in function.__builtins__:
                    continue
                value = self._read(namespace.get, name, _MISSING)
                if type(value) is not ModuleType:
                    self._visit(name, value)
                elif value is not sys and not any(vars(value) is seen for seen in namespaces):
                    namespaces.append(vars(value))


def _names(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if type(constant) is CodeType:
            yield from _names(constant)


# By id; each entry keeps its key's object alive. Any thread may fill it.
_audits: dict[int, tuple[object, _Audit]] = {}


def patched_name(value: object, module: str) -> str | None:
    """The name through which an allowed function or class now reaches outside code, if any."""
    if type(value) is BuiltinFunctionType:
        return None
    entry = _audits.get(id(value))
    if entry is None or not entry[1].is_current():
        entry = _audits[id(value)] = value, _Audit(value, module.partition(".")[0])
    return entry[1].patched


@functools.cache
def _codec_registries() -> tuple[list[list[object]], list[dict[str, object]]]:
    # No API lists the registered codecs and error handlers; the collector can find their holders.
    search, strict = encodings.search_function, codecs.lookup_error("strict")
    holders = gc.get_referrers(search, strict)
    return (
        [each for each in holders if type(each) is list and each[0] is search],
        [each for each in holders if type(each) is dict and each.get("strict") is strict],
    )


def has_custom_codecs() -> bool:
    """Whether naming an encoding or an error handler could run the program's own code."""
    searchers, handlers = _codec_registries()
    return any(origin(each) is None for found in searchers for each in found) or any(
        type(each) is not BuiltinFunctionType or each.__self__ is not None
        for found in handlers
        for each in list(found.values())
    )
