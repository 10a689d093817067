"""Finds the objects that the old nodes stand for in one batch, and which steps can reach them.

It follows only the fields that the code asks for, and runs none of the program's code. Each object
belongs to one node, however it is reached, so that what is stored by one path is seen by another.
"""

from __future__ import annotations

import asyncio
import builtins
import collections
import gc
import sys
from types import FunctionType, MemberDescriptorType, MethodType, ModuleType

import cython

from wsloop._isolation import graph, library
from wsloop._isolation.graph import ABSENT, ATOM

if not cython.compiled:
    from typing import Any

    from wsloop._cpython.heap import (
        KEPT_OTHER,
        SKIPPED_LEAF,
        SKIPPED_SCALAR,
        aliased_dict,
        class_attribute,
        frame_slots,
        instance_dict,
        is_descriptor,
        is_handling,
        is_paused,
        is_scalar,
        paused_at,
        plain_attribute,
        sift,
    )
    from wsloop._cpython.objects import address
    from wsloop._cpython.steps import reference_count
    from wsloop._isolation.graph import Node, Var

SHARED = -1  # As an owner: more than one step, or whatever can name a global.
_BINDING_LAYOUTS = frozenset(("cell", "class", "function", "module", "namespace"))
_BY_TYPE_LAYOUTS = frozenset(("mapping", "object", "scalar", "sequence", "set", "value"))
_MAX_PLAIN = 64
_DATA_LAYOUTS = frozenset(("buffer", "mapping", "object", "sequence", "set"))


class Heap:
    """Home's, for the length of one proof."""

    if not cython.compiled:
        analysis: Any
        contexts: list[Any]  # Of all the tasks that may join the batch.
        queue: graph.Queue
        entries: dict[Any, tuple[Node, int]]  # By address: the node, and a step's index or SHARED.
        sampled: set[tuple[Node, str]]  # Fields where one object was let stand for many.
        plain: list[int]  # Addresses of sequences that hold only scalars and containers of those.
        members: dict[Node, list[tuple[int, list[Any]]]]  # Objects, by owner.
        aliased: set[int]  # Addresses of dicts that are also read as namespaces.
        bindings: list[tuple[Any, ...]]  # Look-ups of names, and what they found.
        reads_data: bool  # Mutable objects are read, beyond those look-ups.

    def __init__(self, analysis: Any, contexts: list[Any]) -> None:
        self.contexts = contexts
        self.analysis = analysis
        self.queue = analysis.queue
        self.entries, self.members, self.sampled, self.plain = {}, {}, set(), []
        self.aliased, self.bindings = set(), []

    def node_at(self, location: int) -> Node | None:
        return self.entries[location][0] if location in self.entries else None

    def enter(self, node: Node, owner: int, objects: list[Any]) -> None:
        self.members.setdefault(node, []).append((owner, objects))
        for key in node.requests:
            self.queue.append((self.fetch, (node, key, owner, objects)))
        if node.layout == "namespace":
            self.aliased.add(address(node.value))
        elif node.has_dict:
            if node.layout in ("function", "partial"):
                name = "keywords" if node.layout == "partial" else "__kwdefaults__"
                self.aliased.update([id(getattr(each, name)) for each in objects])
            for each in objects:
                if aliased_dict(each):
                    self.aliased.add(aliased_dict(each))
        if node.layout in _DATA_LAYOUTS and node.base is not tuple and node.base is not frozenset:
            self.reads_data = True

    def request(self, node: Node, key: object) -> None:
        node.requests[key] = None
        for owner, objects in self.members.get(node, ()):
            self.queue.append((self.fetch, (node, key, owner, objects)))

    def fetch(self, job: tuple[Node, Any, int, list[Any]]) -> None:
        node, key, owner, objects = job
        # Nothing else leads to an item that only its container and `values` refer to.
        is_sole = node.layout in _DATA_LAYOUTS and (key is graph.ITEMS or key is graph.KEYS)
        values = self.contents(node, key, objects) if is_sole else read(node, key, objects)
        if node.layout == "variable":
            values += [context.get(each) for each in objects for context in self.contexts]
            owner = SHARED
        if node.layout in _BINDING_LAYOUTS and not (type(key) is tuple and key[0] == "names"):
            self.bindings.append((node, key, objects, values))
        self.deliver(node, key, owner, values, node.fields[key], is_sole)

    def contents(self, node: Node, key: str, objects: list[Any]) -> list[Any]:
        found: list[Any] = []
        if node.layout == "set" or node.base is collections.deque:
            for each in objects:
                found.extend(node.base.__iter__(each))
        elif node.layout == "sequence" or node.layout == "mapping":
            keys, samples, state = key is graph.KEYS, not node.needs_all, 0
            for each in objects:
                state = sift(each, keys, samples, state, found)
            if state & SKIPPED_SCALAR:
                found.append(0)
            if state & SKIPPED_LEAF:
                self.sampled.add((node, key))
            if samples and not state & KEPT_OTHER and (node.type is list or node.type is tuple):
                self.plain.extend([id(each) for each in objects[:_MAX_PLAIN]])
        return found

    def deliver(
        self, node: Node, key: object, owner: int, values: list[Any], var: Var, is_sole: bool
    ) -> None:
        """Put the nodes of `values`, which were found at this field, in `var`."""
        groups: dict[tuple[Node, int], list[Any]] = {}
        has_atom = False
        # Most runs of values are of one type, which is then all that decides their node.
        kind: Any = None
        group: list[Any] = []
        entry: Any = None
        for value in values:
            if is_scalar(value):
                has_atom = has_atom or value is not None
                continue
            is_alone = is_sole and reference_count(value) == 3
            location = None if is_alone else id(value)
            known = None if is_alone else self.entries.get(location)
            if known is not None:
                if known[1] != owner and known[1] != SHARED:
                    self.entries[location] = known[0], SHARED
                    groups.setdefault((known[0], SHARED), []).append(value)
                if known[0] not in var.nodes:
                    var.add(known[0])
                continue
            if type(value) is not kind:
                child = self.analysis.classify(value, node, key)
                var.add(child)
                if not child.is_old or (child.parent is None and child.layout != "function"):
                    continue
                entry = child, owner
                group = groups.setdefault(entry, [])
                kind = type(value) if child.layout in _BY_TYPE_LAYOUTS else None
            group.append(value)
            if not is_alone:
                self.entries[location] = entry
        if has_atom:
            var.add(ATOM)
        for (child, whose), objects in groups.items():
            self.enter(child, whose, objects)


def are_unchanged(bindings: list[tuple[Any, ...]]) -> bool:
    for node, key, objects, values in bindings:
        if list(map(id, read(node, key, objects))) != list(map(id, values)):
            return False
    return True


def read(node: Node, key: Any, objects: list[Any]) -> list[Any]:
    """What a field holds in these objects. Any scalar may stand for the others."""
    layout = node.layout
    if layout == "namespace":
        return [node.value.get(key, ABSENT)]
    if layout == "class":
        return _read_class(node.value, key)
    if layout == "frame":
        return [frame_slots(each, None)[key] for each in objects]
    if type(key) is int:
        return [each.__closure__[key] for each in objects]
    if not key.startswith("<"):
        return attributes(node, objects, key)
    return [value for each in objects for value in _read_part(node, key, each)]


def attributes(node: Node, objects: list[Any], name: str) -> list[Any]:
    """What the instances themselves hold under a name. It may include what their class does."""
    on_class = class_attribute(node.type, name, None)
    if is_descriptor(on_class) and type(on_class) is not MemberDescriptorType:
        if not node.has_dict or type(on_class) is property:
            return []
        if type(on_class) is not FunctionType:
            return [instance_dict(each).get(name) for each in objects]
    found = []
    for each in objects:
        value = plain_attribute(each, name, None)
        if (
            type(value) is not MethodType
            or value.__func__ is not on_class
            or value.__self__ is not each
        ):
            found.append(value)
    return found


def _read_class(cls: type, key: Any) -> list[Any]:
    question, subject = key
    if question == "attribute":
        return [class_attribute(cls, subject, ABSENT)]
    if question == "methods":
        found = []
        for name in subject:
            value = class_attribute(cls, name, None)
            # A compiled method under its own name is part of the layout.
            is_inherited = id(type(value)) in library.DESCRIPTOR_TYPES and value.__name__ == name
            if value is not None and not is_inherited:
                found.append(value)
        return found or [ABSENT]
    if question == "names":
        names = class_attribute(cls, subject, None)
        is_plain = type(names) is tuple or type(names) is dict
        # Each in a list, or it would be taken for any string.
        return [[name if type(name) is str else ""] for name in names] if is_plain else [ABSENT]
    if question == "after":
        start, name = subject
        is_past = False
        for base in library.class_mro(cls):
            if is_past and name in library.class_dict(base):
                return [library.class_dict(base)[name]]
            is_past = is_past or base is start.value
        return []
    return _subclass_hooks(cls)


def _subclass_hooks(cls: type) -> list[Any]:
    """The program's code that isinstance could call for an abstract class."""
    found, pending, seen = [], [cls], set()
    get_dump: Any = sys.modules["_abc"]._get_dump
    while pending:
        each = pending.pop()
        if each is None or id(each) in seen or class_attribute(each, "_abc_impl", None) is None:
            continue
        seen.add(id(each))
        for hook in (
            getattr(class_attribute(each, "__subclasshook__", None), "__func__", None),
            class_attribute(type(each), "__subclasscheck__", None),
        ):
            if type(hook) is FunctionType and not library.is_standard_code(hook.__code__):
                found.append(hook)
        pending += type.__subclasses__(each)
        pending += [reference() for reference in get_dump(each)[0]]
    return found


def _read_part(node: Node, key: str, value: Any) -> Any:
    layout = node.layout
    if key is graph.ATTRIBUTES:
        names = [*instance_dict(value)] if node.has_dict else []
        for base in library.class_mro(node.type):
            if not library.is_compiled(base):
                found = library.class_dict(base).items()
                names += [name for name, each in found if type(each) is MemberDescriptorType]
        return [part for name in names for part in attributes(node, [value], name)]
    if key is graph.DEFAULTS:
        return [*(value.__defaults__ or ()), *(value.__kwdefaults__ or {}).values()]
    if key is graph.SELF:
        if layout == "getting":
            return [first_argument(value)]
        return [value.__self__] if layout == "method" else []
    if key is graph.SETTER:
        return [plain_attribute(value, "fset", None)]
    if key is graph.FUNCTION:
        return _function_of(node, value)
    if key is graph.SOURCE:
        if type(value) is zip or type(value) is enumerate:
            return value.__reduce__()[1]
        return gc.get_referents(value)[:1]
    if key is not graph.ITEMS:
        return []
    if layout == "partial":
        return [*value.args, *value.keywords.values()]
    if layout == "primitive":
        return list(vars(value).get("_queue", ()))
    if layout == "variable":
        return gc.get_referents(value)  # Its default.
    if layout == "woken":
        return [_result_of(value)]
    return [each for each in gc.get_referents(value) if each is not node.type]


def _function_of(node: Node, value: Any) -> list[Any]:
    layout = node.layout
    if layout == "mapping":
        return [value.default_factory] if node.base is collections.defaultdict else []
    if layout == "method" and type(value) is not MethodType:
        return [class_attribute(type(value.__self__), value.__name__, None)]
    if layout == "wrapper":
        cell = value.__closure__[value.__code__.co_freevars.index("user_function")]
        return [cell.cell_contents]
    name = "fget" if layout in ("property", "enum_property") else "func"
    return [plain_attribute(value, "__func__" if layout.endswith("method") else name, None)]


def awaited_future(waiter: Any) -> Any:
    """The future that asyncio.sleep or a future's iterator waits for, if there is one."""
    waiter = getattr(waiter, "cr_await", waiter)
    found = [each for each in gc.get_referents(waiter) if isinstance(each, asyncio.Future)]
    return found[0] if found else None


def _result_of(waiter: Any) -> Any:
    future = awaited_future(waiter)
    if future is None:
        return frame_slots(waiter, None)[waiter.cr_code.co_varnames.index("result")]
    return future._result


def describe_frame(generator: Any, variables: int) -> tuple[Any, int, tuple[bool, ...]] | str:
    """The function, the offset, and which stack slots are filled; or why it cannot be resumed."""
    if not is_paused(generator):
        return "is running or has finished"
    if is_handling(generator):
        return "waits while it handles an exception"
    *slots, function = frame_slots(generator, ABSENT)
    return function, paused_at(generator), tuple([each is not ABSENT for each in slots[variables:]])


def first_argument(coroutine: Any) -> Any:
    return frame_slots(coroutine, None)[0]


def imported(name: str) -> Any:
    """The module, if importing it would run no code."""
    module = sys.modules.get(name)
    if (
        type(module) is not ModuleType
        or library.place_of(builtins.__import__) != "builtins.__import__"
    ):
        return None
    return None if getattr(vars(module).get("__spec__"), "_initializing", False) else module
