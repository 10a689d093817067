"""Calling functions, methods and classes, and resuming generators and coroutines."""

from __future__ import annotations

import inspect
from types import CoroutineType, FunctionType, GeneratorType
from typing import TYPE_CHECKING, NamedTuple

from wsloop._isolation import allowed, attributes, graph, library, models, values
from wsloop._isolation.allowed import dunders
from wsloop._isolation.graph import ATOM, FUNCTION, ITEMS, Node, Var
from wsloop._isolation.site import Site, describe, per_node

if TYPE_CHECKING:
    from wsloop._isolation.analysis import Scope


class Arguments(NamedTuple):
    positional: tuple[Var, ...] = ()
    keywords: tuple[tuple[str, Var], ...] = ()
    rest: Var | None = None  # Any number more, by position.
    named_rest: Var | None = None  # Any number more, under any names.
    literals: tuple[str | None, ...] = ()  # Which of the positional ones are string constants.

    def after(self, first: Var) -> Arguments:
        return self._replace(positional=(first, *self.positional), literals=(None, *self.literals))


NONE = Arguments()


def method(site: Site, receiver: Var, name: str, given: Arguments) -> Var:
    return call(site, attributes.get(site, receiver, name), given)


@per_node
def special(site: Site, node: Node, out: Var, names: tuple[str, ...], given: Arguments) -> None:
    """Call whichever of these special methods the node's class defines in Python."""
    if node.is_open:
        found, cls = attributes.methods(site, node, names), attributes.class_of(site, node)
        out.include(call(site, attributes.bind(site, found, node, cls, names[0]), given))


@per_node
def call(site: Site, node: Node, out: Var, given: Arguments) -> None:
    analysis, layout = site.analysis, node.layout
    if layout == "atom" or not values.is_known(site, node):
        return
    everything = models.Call(site, node, given).everything
    if layout == "function":
        out.include(_enter(site, node, given))
    elif layout == "builtin":
        out.include(
            _apply_model(site, node, node.model or attributes.model_of_method(site, node), given)
        )
    elif layout == "method":
        out.include(call(site, site.load(node, FUNCTION), given.after(site.load(node, graph.SELF))))
    elif layout == "class" and node.entry:
        out.include(_apply_model(site, node, node.model, given))
    elif layout == "class":
        calling = attributes.methods(site, node, dunders("call"))
        if node.is_open:
            out.include(special(site, analysis.one(node), dunders("call"), given))
        calling.each_of("absent", lambda _: out.include(_instantiate(site, node, given)))
    elif layout in ("wrapper", "staticmethod"):
        if not node.is_old:
            values.use(site, everything(), values.COMPARE)  # It is a cache.
        out.include(call(site, site.load(node, FUNCTION), given))
    elif layout == "partial":
        # Which of its arguments go where is not kept.
        key = "partial", node
        pool = site.memo.setdefault(key, analysis.var())
        pool.include(site.union(site.load(node), everything()))
        out.include(call(site, site.load(node, FUNCTION), Arguments(rest=pool, named_rest=pool)))
    elif layout in ("item_getter", "getter"):
        found = (
            attributes.get(site, everything(), node.value)
            if layout == "getter"
            else values.get_item(site, everything(), site.load(node))
        )
        out.include(site.union(found, site.make(tuple, found)) if node.width != 1 else found)
    elif layout == "sort_key":
        site.store(node, ITEMS, everything())
        pair = Arguments((site.load(node), site.load(node)))
        values.use(site, call(site, site.load(node, FUNCTION), pair), values.COMPARE)
        out.add(site.new(node.type, "object"))
    else:
        out.include(special(site, analysis.one(node), dunders("call"), given))


def _apply_model(site: Site, node: Node, model: str, given: Arguments) -> Var:
    if not model:
        site.refuse(f"calls {describe(node)}, and that is not known to be pure")
    if node.type is FunctionType and node.entry is None:
        site.require("is_unpatched", node.value)
    if node.place.partition(".")[0] in allowed.GIL_RELEASING:
        site.analysis.releases_gil = True
    return models.apply(model, models.Call(site, node, given))


def _instantiate(site: Site, cls: Node, given: Arguments) -> Var:
    analysis = site.analysis
    if cls.model:
        return _apply_model(site, cls, cls.model, given)
    layout = library.layout_of(cls.value)[0]
    if layout == "value":
        values.is_known(site, site.new(cls.value))
        values.use(site, models.Call(site, cls, given).everything(), values.STRICT)
        return analysis.one(site.new(cls.value))
    if layout not in allowed.CONSTRUCTIBLE:
        site.refuse(f"calls {describe(cls)}, and that is not known to be pure")
    new = attributes.bind(site, analysis.load(cls, ("attribute", "__new__")), None, cls, "__new__")
    made = call(site, new, given.after(analysis.one(cls)))
    _initialise(site, made, given)
    return made


@per_node
def _initialise(site: Site, node: Node, out: Var, given: Arguments) -> None:
    call(site, attributes.get_special(site, site.analysis.one(node), "__init__"), given)


def _enter(site: Site, function: Node, given: Arguments) -> Var:
    analysis, code = site.analysis, function.value[0]
    context = site.outermost if library.is_standard_code(code) else None
    scope = analysis.scope(function, context)
    scope.callers[site] = site.callees[scope] = None
    if (scope, function) not in analysis.memo:
        analysis.memo[scope, function] = True
        first = scope.routine.slots - len(code.co_freevars)
        for index in range(len(code.co_freevars)):
            scope.slot(first + index).include(analysis.load(function, index))
    _pass_arguments(site, scope, function, given)
    if not code.co_flags & (inspect.CO_COROUTINE | inspect.CO_GENERATOR):
        analysis.computes = True
        scope.run()
        return scope.returns
    node = site.new(
        CoroutineType if code.co_flags & inspect.CO_COROUTINE else GeneratorType, "frame", scope
    )
    node.value = scope
    if node.type is GeneratorType:
        scope.run()  # Since 3.15, a generator expression starts at once.
    return analysis.one(node)


def _pass_arguments(site: Site, scope: Scope, function: Node, given: Arguments) -> None:
    analysis, code = site.analysis, scope.code
    count, total = code.co_argcount, code.co_argcount + code.co_kwonlyargcount
    keywords = dict(given.keywords)
    for index, name in enumerate(code.co_varnames[:total]):
        slot = scope.slot(index)
        if index < min(count, len(given.positional)):
            slot.include(given.positional[index])
        elif index >= code.co_posonlyargcount and name in keywords:
            slot.include(keywords.pop(name))
        else:
            slot.include(analysis.load(function, graph.DEFAULTS))
            for rest in (given.rest if index < count else None, given.named_rest):
                slot.include(rest or analysis.nothing)
    if code.co_flags & inspect.CO_VARARGS:
        extra = site.union(*given.positional[count:], given.rest or analysis.nothing)
        scope.slot(total).include(site.make(tuple, extra, None, scope))
        total += 1
    if code.co_flags & inspect.CO_VARKEYWORDS:
        node = site.new(dict, None, scope)
        site.store(node, graph.KEYS, analysis.atom)
        site.store(
            node, ITEMS, site.union(*keywords.values(), given.named_rest or analysis.nothing)
        )
        scope.slot(total).add(node)


def resume(site: Site, node: Node) -> Scope:
    """A generator or a coroutine runs on."""
    scope: Scope = node.value
    site.write(node)
    scope.callers[site] = site.callees[scope] = None
    site.store(site.analysis.error, ITEMS, scope.returns)  # In a StopIteration.
    start(node)
    return scope


def start(node: Node) -> None:
    scope: Scope = node.value
    analysis = scope.analysis
    if node.is_old and ("started", node) not in analysis.memo:
        analysis.memo["started", node] = True
        for index in range(node.width):
            scope.slot(index).include(analysis.load(node, index))
    scope.run()


@per_node
def delegate(site: Site, node: Node, out: Var, ends: Var) -> None:
    """`await` or `yield from`. It puts a node in `ends` if that can end within the step."""
    layout, one = node.layout, site.analysis.one(node)
    is_await = site.scope.code.co_flags & inspect.CO_COROUTINE
    if not values.is_known(site, node):
        return
    if layout in ("sleep", "woken", "getting"):
        site.write(node)
        if node.value is not None:
            site.require("is_unpatched", node.value)
    if layout == "frame":
        scope = resume(site, node)
        site.scope.yields.include(scope.yields)
        out.include(scope.returns)
        ends.include(scope.ends)
    elif layout in ("woken", "ready"):
        out.include(site.load(node))
        ends.add(ATOM)
    elif layout == "getting":
        out.include(method(site, site.load(node, graph.SELF), "get_nowait", NONE))
        ends.add(ATOM)
    elif layout == "sleep":
        return
    elif not is_await:
        site.scope.yields.include(values.items(site, one))
        out.include(site.load(site.analysis.error))
        ends.add(ATOM)
        if node.is_open:
            for name in ("send", "throw", "close"):
                sent = site.union(site.analysis.sent, site.analysis.raised)
                site.scope.yields.include(method(site, one, name, Arguments(rest=sent)))
    elif node.is_open:
        cause = f"awaits {describe(node)}, whose class defines `__await__`"
        hooks = attributes.methods(site, node, dunders("await"))
        hooks.each_present(lambda _: site.refuse(cause))
