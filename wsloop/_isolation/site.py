"""One instruction that a step can run: what it makes, reads and writes, and why it may not."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NoReturn

from wsloop._isolation import conditions, graph, library
from wsloop._isolation.graph import ATOM, ITEMS, Node, Var
from wsloop._isolation.refusal import MOVE_OUT, Refusal

if TYPE_CHECKING:
    from wsloop._isolation.analysis import Scope

_REMEDIES = {
    "functools._lru_cache_wrapper": "make the cache inside the task, so that it is the task's own",
}


class Site:
    def __init__(self, scope: Scope, at: int) -> None:
        self.scope = scope
        self.analysis = scope.analysis
        self.at = at
        self.memo: dict[tuple[Any, ...], Any] = {}
        self.callees: dict[Scope, None] = {}
        self.is_work = False  # It can take long by itself. Only a hint.

    @property
    def outermost(self) -> Site:
        """The instruction of the program's that this is part of."""
        return self.scope.context or self

    def refuse(self, cause: str, remedy: str = MOVE_OUT) -> NoReturn:
        site = self.outermost
        if site is not self:
            cause += f" (by way of {self.scope.code.co_qualname})"
        positions = site.scope.routine.instructions[site.at].positions
        raise Refusal(site.scope.code, positions and positions.lineno, cause, remedy)

    def refuse_node(self, node: Node) -> NoReturn:
        remedy = _REMEDIES.get(library.place_of(node.type), MOVE_OUT)
        self.refuse(
            f"uses {describe(node)}, which {node.label or 'is not known to be safe'}", remedy
        )

    def require(self, condition: str, subject: Any = None) -> None:
        """Make this instruction depend on a function of `conditions.py`."""
        if (condition, id(subject)) not in self.analysis.conditions:
            self.analysis.conditions[condition, id(subject)] = subject, self
            self.check(condition, subject)

    def check(self, condition: str, subject: Any) -> None:
        if fault := getattr(conditions, condition)(subject):
            self.refuse(*fault)

    def works(self) -> None:
        self.is_work = self.analysis.computes = True

    def union(self, *parts: Var) -> Var:
        if len(parts) == 1:
            return parts[0]
        if parts not in self.memo:
            self.memo[parts] = self.analysis.var()
            for part in parts:
                self.memo[parts].include(part)
        return self.memo[parts]  # type: ignore[no-any-return]

    def new(self, kind: type, layout: str | None = None, variant: object = None) -> Node:
        key = id(kind), layout, variant
        if key not in self.memo:
            self.memo[key] = self.analysis.new(kind, layout)
        return self.memo[key]  # type: ignore[no-any-return]

    def make(
        self, kind: type, items: Var, layout: str | None = None, variant: object = None
    ) -> Var:
        node = self.new(kind, layout, variant)
        self.store(node, ITEMS, items)
        return self.analysis.one(node)

    def make_dict(self, keys: Var, values: Var, kind: type = dict) -> Var:
        self.store(self.new(kind), graph.KEYS, keys)
        return self.make(kind, values)

    def make_iterator(self, items: Var) -> Var:
        return self.make(enumerate, items)

    def make_tuple(self, *parts: Var) -> Var:
        node = self.new(tuple, None, len(parts))
        node.width = len(parts)
        for index, part in enumerate(parts):
            self.store(node, index, part)
            self.store(node, ITEMS, part)
        return self.analysis.one(node)

    def read(self, node: Node, key: object = ITEMS) -> None:
        if node.is_old:
            node.readers.setdefault(ITEMS if key is graph.KEYS else key, {})[self] = None

    def load(self, node: Node, key: object = ITEMS) -> Var:
        self.read(node, key)
        return self.analysis.load(node, key)

    def write(self, node: Node, key: object = ITEMS, drops: bool = True) -> None:
        """`drops` is false if the write only adds."""
        if node.type is memoryview and not node.is_old:
            for layout in ("array", "buffer"):
                self.load(node).each_of(layout, self.write)
        elif node.layout == "array" and node.is_old:
            cause = f"may write to {describe(node)}, which existed before the step"
            self.refuse(cause, "work on a .copy() of it")
        elif node.is_old:
            sites = node.writers.setdefault(key, {})
            sites[self] = drops or sites.get(self, False)
            self.analysis.written[node] = None

    def store(self, node: Node, key: object, value: Var) -> None:
        """Only the flow of values. A change to an existing object needs `write` too."""
        if node.type is not None and node is not ATOM and node.layout != "atom":
            self.analysis.field(node, key).include(value)


def per_node(function: Callable[..., object]) -> Callable[..., Var]:
    """Turns `function(site, node, out, *rest)` into `(site, var, *rest) -> out`.

    It is called for each node of `var`. Repeating a question at one site gives the same `out`,
    which is what ends recursion.
    """

    @functools.wraps(function)
    def for_all(site: Site, var: Var, *rest: Any) -> Var:
        key = function, var, *rest
        out: Var | None = site.memo.get(key)
        if out is None:
            out = site.memo[key] = site.analysis.var()
            var.each(lambda node: function(site, node, out, *rest))
        return out

    return for_all


def describe(node: Node) -> str:
    """In the program's own terms, as far as the path by which it was found tells."""
    if node.layout in ("builtin", "class", "module"):
        name = node.place or getattr(node.value, "__name__", "") if node.layout != "class" else ""
        return (
            f"`{(name or node.place or library.class_name(node.value)).removeprefix('builtins.')}`"
        )
    kind = library.class_name(node.type)
    top = node
    while top.parent is not None and top.parent.layout not in (
        "class",
        "frame",
        "namespace",
        "root",
    ):
        top = top.parent
    holder, key = top.parent, top.key
    if holder is None and top.layout == "function":
        return f"a {kind} that {top.value[0].co_qualname}() keeps"
    if holder is None or holder.layout == "root":
        return f"a {kind}"
    if holder.layout == "namespace":
        name = f"the global `{key}`"
    elif holder.layout == "class":
        name = f"the class {library.class_name(holder.value)}"
    else:
        code = holder.value.code
        names = list(dict.fromkeys(code.co_varnames + code.co_cellvars)) + list(code.co_freevars)
        name = f"the variable `{names[key]}`" if key < len(names) else "what it awaits"
    is_direct = top is node or (top.layout == "cell" and node.parent is top)
    return f"{name} (a {kind})" if is_direct and holder.layout != "class" else f"a {kind} in {name}"
