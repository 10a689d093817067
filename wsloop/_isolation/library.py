"""Recognises the allowed parts of the standard library, and notices when they are patched.

A callable is known by where it was defined, never by the name that it is bound to, so a stand-in
is not mistaken for it. Those written in Python also depend on their modules' globals and classes:
an audit follows these, and is repeated whenever one of the bindings that it saw has changed.
"""

from __future__ import annotations

import encodings
import functools
import os
import sys
from collections.abc import Iterator, Mapping
from operator import call, is_
from types import (
    BuiltinFunctionType,
    ClassMethodDescriptorType,
    CodeType,
    FunctionType,
    GetSetDescriptorType,
    MemberDescriptorType,
    MethodDescriptorType,
    MethodType,
    ModuleType,
    WrapperDescriptorType,
)
from typing import Any

from wsloop._isolation import allowed

_IMMUTABLE_TYPE = 1 << 8  # Py_TPFLAGS_IMMUTABLETYPE: only compiled classes have it.
_STDLIB = os.path.dirname(os.path.dirname(encodings.search_function.__code__.co_filename))
_MISSING = object()
# Types are compared by id: hashing a class would run its metaclass's code.
METHOD_TYPES = frozenset(
    map(id, (ClassMethodDescriptorType, MethodDescriptorType, WrapperDescriptorType))
)
DESCRIPTOR_TYPES = METHOD_TYPES | {id(GetSetDescriptorType), id(MemberDescriptorType)}

# type's own descriptors, which no metaclass can intercept.
_flags = vars(type)["__flags__"].__get__
_module = vars(type)["__module__"].__get__
dict_offset = vars(type)["__dictoffset__"].__get__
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
    elif kind is FunctionType and is_standard_code(value.__code__):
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


def is_standard_code(code: CodeType) -> bool:
    path = code.co_filename
    return path.startswith("<frozen ") or (path.startswith(_STDLIB) and "-packages" not in path)


def _is_exported(cls: type, module: str, name: str) -> bool:
    home = sys.modules.get(module)
    return type(home) is ModuleType and vars(home).get(name) is cls


def place_of(value: Any) -> str:
    """The origin of a function, class or compiled method as one dotted name, or nothing."""
    if id(type(value)) in DESCRIPTOR_TYPES:
        owner = place_of(value.__objclass__)
    elif type(value) is BuiltinFunctionType and is_class(value.__self__):
        owner = place_of(value.__self__)
    else:
        return ".".join(origin(value) or ())
    return owner and f"{owner}.{value.__name__}"


def has_compiled_code(cls: type) -> bool:
    """Not every extension class is immutable, but each has methods that are bound to it."""
    return is_compiled(cls) or any(
        (id(type(each)) in METHOD_TYPES and each.__objclass__ is cls)
        or (type(each) is BuiltinFunctionType and each.__self__ is cls)
        for each in list(class_dict(cls).values())
    )


def layout_of(cls: type) -> tuple[str, type]:
    """How instances behave, apart from their Python methods, and the class that decides it."""
    compiled = [each for each in class_mro(cls) if has_compiled_code(each)]
    base, place = compiled[0], place_of(cls)
    if place in allowed.LAYOUTS:
        return allowed.LAYOUTS[place], cls
    if type.__subclasscheck__(BaseException, cls):
        return "exception" if all(map(origin, compiled)) else "unknown", base
    place = place_of(base)
    if place not in allowed.SUBCLASSABLE or tuple(compiled) != class_mro(base):
        return "unknown", base
    # A trusted class's code may call whatever a subclass overrides. Fraction also trusts numbers.
    inherited = [place_of(each) for each in class_mro(cls) if not is_compiled(each)]
    if any(each in allowed.LAYOUTS and each != place for each in inherited):
        return "unknown", base
    if base is object and "numbers.Number" in inherited:
        return "unknown", base
    layout = allowed.LAYOUTS[place]
    return "scalar" if layout == "atom" else layout, base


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
        elif place is None and not _is_generated(value):
            self.patched = self.patched or name
        elif type(value) is FunctionType and self._is_inside(place):
            self._visit_function(value)

    def _visit_namespace(self, namespace: Mapping[str, object]) -> None:
        self._classes.append(namespace)
        for name in list(namespace):
            self._visit(name, self._read(namespace.get, name, _MISSING))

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


def _is_generated(function: Any) -> bool:
    """By namedtuple, which compiles each class's __new__."""
    module = dict.get(getattr(function, "__globals__", {}), "__name__")
    return type(module) is str and module.startswith("namedtuple_")


def _names(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if type(constant) is CodeType:
            yield from _names(constant)


# By id; each entry keeps its key's object alive. Any thread may fill it.
_audits: dict[int, tuple[object, _Audit]] = {}


def patched_name(value: object) -> str | None:
    """The name through which an allowed function or class now reaches outside code, if any."""
    if type(value) is BuiltinFunctionType:
        return None
    entry = _audits.get(id(value))
    if entry is None or not entry[1].is_current():
        entry = _audits[id(value)] = value, _Audit(value, place_of(value).partition(".")[0])
    return entry[1].patched
