"""Works out which nodes each value in the steps' code can be, until nothing new turns up.

Facts only accumulate, so an analysis can serve batch after batch: each brings a new heap, and what
that adds is followed up. It keeps code and classes alive, but none of the program's data.
"""

from __future__ import annotations

import asyncio
import collections
import datetime
import math
import re
import sys
import time
from collections.abc import Callable
from types import (
    BuiltinFunctionType,
    ClassMethodDescriptorType,
    CodeType,
    CoroutineType,
    FunctionType,
    GeneratorType,
    MemberDescriptorType,
    MethodType,
    ModuleType,
)
from typing import Any

from wsloop._isolation import allowed, bytecode, graph, heap, instructions, library
from wsloop._isolation.graph import ABSENT, ATOM, Node, Var
from wsloop._isolation.models import arrays
from wsloop._isolation.refusal import Costly
from wsloop._isolation.site import Site

_OPEN_LAYOUTS = allowed.words("buffer class exception mapping object property scalar sequence set")


class Scope:
    """One code object's variables, for all calls from one `context`.

    The program's own functions have no context. The standard library's are followed once for each
    instruction of the program's that leads to them, which is their context.
    """

    def __init__(
        self, analysis: Analysis, function: Node, routine: bytecode.Routine, context: Site | None
    ) -> None:
        self.analysis = analysis
        self.code, self.globals, self.builtins = function.value
        analysis.codes[id(self.code)] = self.code
        self.is_library = library.is_standard_code(self.code)
        self.routine = routine
        self.context = context
        self.returns, self.yields = analysis.var(), analysis.var()
        self.ends = analysis.var()  # Not empty if the code can return without suspending.
        self.callers: dict[Site, None] = {}
        self.sites: dict[int, Site] = {}  # By instruction: those that can run.
        self.ended_awaits: set[int] = set()
        self._vars = {1 << bytecode.ATOM: analysis.atom, 1 << bytecode.RAISED: analysis.raised}
        self._vars[1 << routine.sent] = analysis.sent

    def var(self, mask: int) -> Var:
        found = self._vars.get(mask)
        if found is None:
            found = self._vars[mask] = self.analysis.var()
            rest = mask if mask.bit_count() > 1 else 0
            while rest:
                found.include(self.var(rest & -rest))
                rest &= rest - 1
        return found

    def slot(self, index: int) -> Var:
        return self.var(1 << (bytecode.FIRST_SLOT + index))

    def run(self, start: int | None = None) -> None:
        for at in self.routine.region(self.routine.start if start is None else start):
            if at not in self.sites:
                self.sites[at] = site = Site(self, at)
                self.analysis.queue.append((self._perform, site))

    def _perform(self, site: Site) -> None:
        for name, register, operands, details in self.routine.operations[site.at]:
            result = getattr(instructions, name)(site, *map(self.var, operands), *details)
            if result is not None:
                self._vars.setdefault(1 << register, result).include(result)


class Analysis:
    """Home's. Discard it after a Refusal."""

    def __init__(self) -> None:
        self.queue: graph.Queue = collections.deque()
        self._deadline_ns = math.inf
        self.heap: Any = None
        self.root = Node("root")
        self.codes: dict[int, CodeType] = {}  # All that the steps may run.
        self.written: dict[Node, None] = {}  # Old nodes.
        self.conditions: dict[tuple[str, int], tuple[Any, Site]] = {}  # To check for each batch.
        self.waits: dict[Site, tuple[Node, str]] = {}  # Calls that home makes, in the step's turn.
        self.stand_ins: dict[Node, Site] = {}  # Old nodes whose methods a batch replaces.
        self.holds_locks = False  # An exception sent to a step could leave a library's lock held.
        self.decimal_site: Site | None = None  # One that gets hold of the decimal context.
        # Hints about what the steps can reach. Soundness rests on none of them.
        self.computes = self.releases_gil = self.blocks = False
        self.memo: dict[tuple[Any, ...], Any] = {}
        self._statics: dict[int, Node] = {}  # By address.
        self._layouts: dict[int, tuple[type, str, type]] = {}
        self.nothing, self.atom = self.var(), self.one(ATOM)
        self.sent = self.var()  # Into any generator.
        self.sent.add(ATOM)
        self.error = self.new(Exception)  # Any that compiled code raises.
        self.raised = self.var()
        self.raised.add(self.error)

    def var(self) -> Var:
        return Var(self.queue)

    def once(self, key: tuple[Any, ...], make: Callable[[], Any]) -> Any:
        if key not in self.memo:
            self.memo[key] = make()
        return self.memo[key]

    def one(self, node: Node) -> Var:
        var: Var = self.once((node,), self.var)
        var.add(node)
        return var

    def field(self, node: Node, key: object) -> Var:
        found = node.fields.get(key)
        if found is None:
            found = node.fields[key] = self.var()
        return found

    def load(self, node: Node, key: object) -> Var:
        found = self.field(node, key)
        if node.is_old and key not in node.requests:
            self.heap.request(node, key)
        return found

    def stands_in(self, site: Site, node: Node) -> None:
        self.stand_ins.setdefault(node, site)

    def begin(self, contexts: list[Any]) -> None:
        self.heap = heap.Heap(self, contexts)
        for node in self._statics.values():
            if node.layout == "class" and library.is_compiled(node.value):
                self.heap.members[node] = [(heap.SHARED, [node.value])]  # It cannot have changed.
            elif node.is_old:
                self.heap.enter(node, heap.SHARED, [node.value])

    def add_step(self, index: int, coroutine: Any, deadline_ns: float) -> None:
        """Raises Refusal."""
        self._deadline_ns = deadline_ns
        found = self.var()
        self.heap.deliver(self.root, "", index, [coroutine], found, False)
        (node,) = found.nodes
        instructions.start_task(self, node, coroutine.cr_code)
        queue = self.queue
        while queue:
            self._afford(0, coroutine.cr_code)
            for _ in range(16):
                if queue:
                    function, argument = queue.popleft()
                    function(argument)

    def _afford(self, cost_ns: int, code: Any) -> None:
        if time.monotonic_ns() + cost_ns > self._deadline_ns:
            cause = "reaches more code or data than so short a step is worth checking"
            raise Costly(code, None, cause, "do more work between awaits")

    def _routine(
        self, code: Any, offset: int | None = None, stack: tuple[bool, ...] = ()
    ) -> bytecode.Routine:
        """A translation cannot be interrupted, and that of a long function takes tens of ms."""
        self._afford(bytecode.translation_ns(code, offset, stack), code)
        return bytecode.routine_of(code, offset, stack)

    # Nodes.

    def new(self, kind: type, layout: str | None = None) -> Node:
        if id(kind) not in self._layouts:
            self._layouts[id(kind)] = kind, *library.layout_of(kind)
        _, usual, base = self._layouts[id(kind)]
        node = Node(layout or usual, kind)
        node.base = base
        node.is_open = node.layout in _OPEN_LAYOUTS and not library.is_compiled(kind)
        node.has_dict = bool(library.dict_offset(kind)) and node.layout != "class"
        return node

    def builtin(self, model: str, name: str = "") -> Node:
        """A method that has no object of its own, as it is common to several types."""

        def make() -> Node:
            node = Node("builtin", BuiltinFunctionType)
            node.model, node.place = model, name
            return node

        return self.once((model, name), make)  # type: ignore[no-any-return]

    def name(self, text: str) -> Node:
        """A string that is known, for the hooks that take the name of an attribute."""
        return self.once(("", text), lambda: Node("atom", str, text))  # type: ignore[no-any-return]

    def method(self, function: Node, receiver: Node) -> Node:
        def make() -> Node:
            node = self.new(MethodType)
            self.field(node, graph.FUNCTION).add(function)
            self.field(node, graph.SELF).add(receiver)
            return node

        return self.once((function, receiver), make)  # type: ignore[no-any-return]

    def scope(self, function: Node, context: Site | None) -> Scope:
        code, namespace, fallback = function.value
        key = id(code), namespace, fallback, context
        make = lambda: Scope(self, function, self._routine(code), context)  # noqa: E731
        return self.once(key, make)  # type: ignore[no-any-return]

    def static(self, value: Any, layout: str = "") -> Node:
        """The node of a class, module, namespace or builtin, which stands for it alone."""
        node = self._statics.get(id(value))
        if node is None:
            layout = layout or ("class" if library.is_class(value) else "builtin")
            node = self._statics[id(value)] = self.new(type(value), layout)
            node.value = value
            if layout in ("class", "builtin"):
                node.place = library.place_of(value)
                node.entry = arrays.entry_for(value)
                node.model = "call_numpy" if node.entry else _model_of(value, node.place)
            if layout in ("class", "namespace"):
                node.is_old = True
                self.heap.enter(node, heap.SHARED, [value])
        return node

    def classify(self, value: Any, parent: Node, key: Any) -> Node:
        """The node for an object that has none yet, found at this field."""
        kind = type(value)
        if value is ABSENT:
            return graph.ABSENT
        if type(key) is tuple and key[0] == "names":
            return self.name(value[0])
        if id(value) in self._statics and kind is not dict:
            return self._statics[id(value)]
        if kind is ModuleType:
            return self.static(value, "module")
        if library.is_class(value) or arrays.entry_for(value):
            return self.static(value)
        if arrays.is_array(value):
            return self._child(parent, key, kind, "array")
        if kind is FunctionType:
            return self._classify_function(value, parent, key)
        if kind is MemberDescriptorType and not library.has_compiled_code(value.__objclass__):
            return self.static(value, "slot")
        if id(kind) in library.DESCRIPTOR_TYPES:
            return self.static(value)
        if type.__subclasscheck__(BuiltinFunctionType, kind):
            owner = value.__self__
            is_static = library.is_class(owner) and value.__name__ == "__new__"
            if owner is None or type(owner) is ModuleType or is_static:
                return self.static(value)
            if library.is_class(owner):  # A class method, bound anew each time.
                found = library.class_dict(owner).get(value.__name__)
                if type(found) is not ClassMethodDescriptorType:
                    return self.static(value)
                return self.method(self.static(found), self.static(owner))
            return self._child(parent, key, kind, "method")
        if kind is CoroutineType or kind is GeneratorType:
            return self._classify_frame(value, parent, key)
        node = self._child(parent, key, kind, "")
        if node.layout == "buffer" and (value is sys.stdout or value is sys.stderr):
            is_plain = library.place_of(kind) == "_io.StringIO"
            return self._child(parent, key, kind, "stream" if is_plain else "unknown")
        if node.layout in ("atom", "enum_property", "timeout", "woken") and not _is_as_usual(
            value, node.layout
        ):
            return self._child(parent, key, kind, "unknown")
        return ATOM if node.layout == "atom" else node

    def _child(self, parent: Node, key: Any, kind: type, layout: str, value: Any = None) -> Node:
        identity = id(kind), layout, value
        if (key, identity) in parent.children:
            return parent.children[key, identity]
        # A recursive structure folds into the node that it came from.
        node: Node | None = parent
        while node is not None and not (
            node.identity == identity and (node.key == key or node.is_open)
        ):
            node = node.parent
        if node is None:
            node = self.new(kind, layout)
            node.is_old, node.parent, node.key, node.identity = True, parent, key, identity
        parent.children[key, identity] = node
        return node

    def _classify_function(self, function: Any, parent: Node, key: Any) -> Node:
        place = library.place_of(function)
        if place in allowed.CALLABLES:
            return self.static(function)
        if place in allowed.REPR_GUARDS:
            return self._child(parent, key, FunctionType, "wrapper")
        if type(function.__globals__) is not dict or type(function.__builtins__) is not dict:
            return self._child(parent, key, FunctionType, "unknown")
        namespaces = [self.static(function.__globals__, "namespace")]
        namespaces.append(self.static(function.__builtins__, "namespace"))

        def make() -> Node:
            node = self.new(FunctionType, "function")
            node.is_old, node.value = True, (function.__code__, *namespaces)
            return node

        return self.once((id(function.__code__), *namespaces), make)  # type: ignore[no-any-return]

    def _classify_frame(self, generator: Any, parent: Node, key: Any) -> Node:
        kind = type(generator)
        code: CodeType = generator.cr_code if kind is CoroutineType else generator.gi_code
        found = heap.describe_frame(generator, bytecode.slot_count(code))
        if isinstance(found, str):
            node = self._child(parent, key, kind, "unknown", found)
            node.label = found
            return node
        function, offset, stack = found
        place = library.place_of(function)
        if place == "asyncio.tasks.sleep" and function.__code__ is code:
            layout = "woken" if generator.cr_suspended else "sleep"
            is_usual = _is_as_usual(generator, layout)
            node = self._child(parent, key, kind, layout if is_usual else "unknown")
            node.value = function
            return node
        is_getting = place == "asyncio.queues.Queue.get" and function.__code__ is code
        if is_getting and generator.cr_suspended and _is_as_usual(generator.cr_await, "woken"):
            return self._child(parent, key, kind, "getting")
        origin = self._classify_function(function, parent, key)
        if origin.layout != "function" or function.__code__ is not code:
            return self._child(parent, key, kind, "unknown")
        node = self._child(parent, key, kind, "frame", (origin, offset, stack))
        if node.value is None:
            node.value = Scope(self, origin, self._routine(code, offset, stack), None)
            node.width = node.value.routine.slots + len(stack)
        return node


def _model_of(value: Any, place: str) -> str:
    owner = place.rpartition(".")[0]
    if place in allowed.CALLABLES:
        return allowed.CALLABLES[place]
    if type(value) is BuiltinFunctionType and owner in allowed.MODULES:
        return allowed.MODULES[owner]
    return ""


def _is_as_usual(value: Any, layout: str) -> bool:
    """Whether an object of a trusted type is free of what its layout leaves out."""
    kind = type(value)
    if layout == "sleep":
        return type(heap.first_argument(value)) in (int, float, bool)
    if layout == "woken":
        future = heap.awaited_future(value)
        if future is None:
            return kind is CoroutineType
        is_plain = type(future) in (asyncio.Future, asyncio.Task)
        is_plain = is_plain or library.place_of(type(future)) == "asyncio.tasks._GatheringFuture"
        return is_plain and future._state == "FINISHED" and future._exception is None
    if layout == "timeout":
        return bool(vars(value)["_state"].name == "ENTERED")
    if layout == "enum_property":
        return vars(value).get("_attr_type") is None
    if kind is re.Pattern:
        return type(value.pattern) is str or type(value.pattern) is bytes
    if kind is re.Match:
        return type(value.string) is str or type(value.string) is bytes
    if kind is re.RegexFlag:
        return not int(value) & int(re.DEBUG)
    if kind is datetime.datetime or kind is datetime.time:
        return allowed.LAYOUTS.get(library.place_of(type(value.tzinfo))) == "atom"
    return library.is_compiled(kind)  # Not the Python twin of a compiled class.
