"""What compiled code does with a value: test, compare or show it, iterate, index, calculate."""

from __future__ import annotations

import collections
from typing import NamedTuple

from wsloop._isolation import allowed, attributes, calls, graph, library
from wsloop._isolation.allowed import dunders
from wsloop._isolation.graph import ABSENT, ATOM, ITEMS, KEYS, Node, Var
from wsloop._isolation.models import arrays
from wsloop._isolation.site import Site, describe, per_node

_CALLABLE = ("builtin", "function", "getter", "item_getter", "method", "partial", "wrapper")
_COLLECTIONS = ("sequence", "set", "view", "iterator")
_OPAQUE = ("context", "logger", "module", "primitive", "stream", "timeout", "variable")
_TEXT = ("atom", "scalar", "buffer")


class Use(NamedTuple):
    methods: tuple[str, ...]  # The special methods that may be called.
    is_deep: bool = False  # On the contents too.
    consumes: bool = False  # It may iterate and index.
    is_strict: bool = False  # It may call any method at all, and any callable.


TRUTH = Use(allowed.TRUTH)
NUMBER = Use(allowed.CALCULATING)
INDEX = Use(allowed.TRUTH)
COMPARE = Use(allowed.COMPARING, True)
SHOW = Use(allowed.SHOWING, True)
ANY = Use(allowed.ANYTHING, True, True)
STRICT = Use(allowed.ANYTHING, True, True, True)


def use(site: Site, var: Var, how: Use) -> Var:
    """Returns what the operation can give back: an atom, or a special method's result."""
    pool, returned = _pool(site, how)
    pool.include(var)
    return returned


def all_used(site: Site, how: Use) -> Var:
    return _pool(site, how)[0]


def _pool(site: Site, how: Use) -> tuple[Var, Var]:
    key = (id(how),)
    if key not in site.memo:
        pool, returned = site.memo[key] = site.analysis.var(), site.analysis.var()
        returned.add(ATOM)
        pool.each(lambda node: _use(site, node, how, pool, returned))
    return site.memo[key]  # type: ignore[no-any-return]


def _use(site: Site, node: Node, how: Use, pool: Var, returned: Var) -> None:
    if node.layout == "atom" or not is_known(site, node):
        return
    layout, one = node.layout, site.analysis.one(node)
    site.read(node)
    if how.is_strict:
        _use_strictly(site, node, pool, returned)
    if node.is_open:
        results = calls.special(
            site, one, how.methods, calls.Arguments(rest=site.union(pool, site.analysis.atom))
        )
        pool.include(results)
        returned.include(results)
    if layout in ("scalar", "value") and how is not TRUTH and how is not COMPARE:
        returned.add(node)
    if layout == "array":
        site.require("has_plain_numpy")
        if how is not TRUTH:
            returned.include(arrays.new(site, pool))
    if layout == "view" and node.is_old:
        pool.include(site.load(node, graph.SOURCE))
    if layout in ("slice", "array"):
        pool.include(site.load(node))
    if how.is_deep:
        if layout in _OPAQUE and how is not COMPARE:
            site.refuse_node(node)
        for key in _parts(node):
            pool.include(site.load(node, key))
    if how.consumes:
        pool.include(items(site, one))
        if node.is_open or node.base is collections.defaultdict:
            pool.include(get_item(site, one, pool))


def _parts(node: Node) -> tuple[str, ...]:
    layout = node.layout
    if layout == "mapping":
        return (
            (KEYS, ITEMS, graph.FUNCTION) if node.base is collections.defaultdict else (KEYS, ITEMS)
        )
    if layout in ("method", "partial"):
        return graph.FUNCTION, graph.SELF, ITEMS
    if layout in ("sequence", "set", "exception", "item_getter") or node.type is memoryview:
        return (ITEMS,)
    if layout in ("view", "iterator"):
        return (graph.SOURCE,) if node.is_old else (ITEMS,)
    return (graph.ATTRIBUTES,) if layout == "object" and node.base is not object else ()


def _use_strictly(site: Site, node: Node, pool: Var, returned: Var) -> None:
    is_callable = node.layout in _CALLABLE or node.layout == "class"
    if node.layout == "class" and node.entry:
        return  # A scalar type, given as a dtype.
    if is_callable:
        given = calls.Arguments(rest=site.union(pool, new_data(site)))
        results = calls.call(site, site.analysis.one(node), given)
        pool.include(results)
        returned.include(results)
    elif node.is_open and library.place_of(node.type) != "collections.Counter":
        cause = f"hands {describe(node)} to a library function that may call any of its methods"
        site.refuse(cause, "pass plain values, such as strings, numbers, lists and dicts")
    elif node.layout == "object" and node.base is not object:
        site.refuse_node(node)


@per_node
def within(site: Site, node: Node, out: Var) -> None:
    """The items of the lists and tuples among these."""
    if node.layout == "sequence":
        out.include(site.load(node))


def new_data(site: Site) -> Var:
    """Atoms in any nest of new lists, tuples and dicts."""
    if ("data",) not in site.memo:
        data = site.memo["data",] = site.analysis.var()
        data.add(ATOM)
        for kind in (list, tuple):
            data.include(site.make(kind, data))
        data.include(site.make_dict(data, data))
    return site.memo["data",]  # type: ignore[no-any-return]


def is_known(site: Site, node: Node) -> bool:
    """Refuse an object whose behaviour the proof cannot tell. False if it is no object at all."""
    if node.layout == "unknown":
        site.refuse_node(node)
    if node.base is collections.OrderedDict:
        use(site, site.load(node, KEYS), COMPARE)  # Whatever it does, it looks its keys up.
    if node.layout == "value":
        site.require("is_unpatched", node.type)
        if library.class_name(node.type) == "Fraction":
            site.require("has_standard_numbers")
    if node.is_open and ("vetted", node) not in site.analysis.memo:
        site.analysis.memo["vetted", node] = True
        name = library.class_name(node.type)
        cause = f"uses a {name}, whose class defines `__getattribute__`, `__class__` or the like"
        hooks = attributes.methods(site, node, dunders("bases buffer class getattribute"))
        hooks.each_present(lambda _: site.refuse(cause))
    return node is not ABSENT


@per_node
def items(site: Site, node: Node, out: Var) -> None:
    """What iterating gives."""
    layout, one = node.layout, site.analysis.one(node)
    if not is_known(site, node):
        return
    if layout in _TEXT:
        out.add(ATOM)
        site.read(node)
        if library.place_of(node.base).startswith("_io."):
            site.write(node)
    elif layout == "value":
        out.add(ATOM)
        out.add(node)
    elif layout == "array":
        out.include(arrays.parts(site, node))
    elif layout == "mapping":
        out.include(site.load(node, KEYS))
    elif layout == "frame":
        out.include(calls.resume(site, node).yields)
    elif layout in ("view", "iterator") and node.is_old:
        out.include(_items_of_old(site, site.load(node, graph.SOURCE), node))
    elif layout in _COLLECTIONS:
        out.include(site.load(node))
    elif layout in ("stream", "woken", "sleep"):
        site.refuse_node(node)
    if layout == "iterator":
        site.write(node)
        if node.is_old:
            out.add(ATOM)
    if node.is_open:
        use(site, one, TRUTH)
        out.include(items(site, calls.special(site, one, dunders("iter"), calls.NONE)))
        out.include(calls.special(site, one, dunders("next"), calls.NONE))
        if layout in ("object", "exception", "class"):
            attributes.unless_defined(
                site, node, "__iter__", lambda: index_by_number(site, one, out)
            )


def index_by_number(site: Site, sequence: Var, out: Var) -> None:
    given = calls.Arguments((site.analysis.atom,))
    out.include(calls.special(site, sequence, dunders("getitem"), given))


@per_node
def _items_of_old(site: Site, source: Node, out: Var, iterator: Node) -> None:
    one, name = site.analysis.one(source), library.class_name(iterator.type)
    found = items(site, one)
    if name == "reversed":
        index_by_number(site, one, out)
    if source.layout == "mapping" and name.startswith(("dict_value", "dict_item")):
        values = site.load(source)
        found = values if "value" in name else site.make_tuple(found, values)
    elif name in ("zip", "enumerate"):
        found = site.make(tuple, site.union(found, site.analysis.atom))
    out.include(found)


@per_node
def get_item(site: Site, node: Node, out: Var, key: Var) -> None:
    layout, one = node.layout, site.analysis.one(node)
    if not is_known(site, node):
        return
    if layout in _TEXT or layout == "value":
        use(site, key, INDEX)
        site.read(node)
        out.add(ATOM)
        if layout == "value" or node.type is memoryview:
            out.add(node)
        elif layout == "buffer":
            key.each_of("slice", lambda _: out.add(site.new(node.base)))
    elif layout == "sequence":
        use(site, key, INDEX)
        found = site.load(node)
        out.include(found)
        key.each_of("slice", lambda _: out.include(site.make(node.base, found)))
    elif layout == "mapping":
        out.include(look_up(site, node, key))
        if node.base is collections.defaultdict:
            made = calls.call(site, site.load(node, graph.FUNCTION), calls.NONE)
            add_entry(site, node, key, made, False)
        out.include(calls.special(site, one, dunders("missing"), calls.Arguments((key,))))
    elif layout == "array":
        use(site, key, STRICT)
        out.include(arrays.parts(site, node))
    elif layout == "class":
        # A generic alias acts as its class. typing's are cached, which nothing can tell.
        out.add(node)
        hooks = site.analysis.load(node, ("methods", dunders("class_getitem")))
        hooks.each_present(lambda _: site.refuse(f"subscripts {describe(node)}"))
    if node.is_open:
        out.include(calls.special(site, one, dunders("getitem"), calls.Arguments((key,))))


def look_up(site: Site, node: Node, key: Var) -> Var:
    find_key(site, node, key)
    return site.load(node)


def find_key(site: Site, node: Node, key: Var) -> None:
    use(site, key, COMPARE)
    use(site, site.load(node, KEYS if node.layout == "mapping" else ITEMS), COMPARE)
    site.store(site.analysis.error, ITEMS, key)


def add_entry(site: Site, node: Node, key: Var, value: Var, drops: bool = True) -> None:
    find_key(site, node, key)
    site.write(node, ITEMS, drops)
    site.store(node, KEYS, key)
    site.store(node, ITEMS, value)


def is_mutable(node: Node) -> bool:
    return node.layout in ("sequence", "set", "mapping") and node.base not in (tuple, frozenset)


def add_items(site: Site, node: Node, added: Var, drops: bool = False) -> None:
    """To a list, deque or set."""
    if is_mutable(node):
        site.write(node, ITEMS, drops or node.base is not list)
        site.store(node, ITEMS, added)
        if node.layout == "set":
            find_key(site, node, added)


@per_node
def set_item(site: Site, node: Node, out: Var, key: Var, value: Var, name: str) -> None:
    """`name` is __setitem__, or __delitem__ with no value."""
    if is_known(site, node) and node.is_open:
        calls.special(site, site.analysis.one(node), (name,), calls.Arguments((key, value)))
    attributes.unless_defined(site, node, name, lambda: set_stored_item(site, node, key, value))


def set_stored_item(site: Site, node: Node, key: Var, value: Var) -> None:
    if node.layout == "mapping":
        add_entry(site, node, key, value)
    elif node.layout == "array":
        arrays.change(site, node, site.union(key, value))
    elif node.layout == "buffer":
        site.write(node)
        use(site, site.union(key, value), ANY)
    elif node.layout == "sequence":
        use(site, key, INDEX)
        add_items(site, node, value, True)
        key.each_of("slice", lambda _: add_items(site, node, items(site, value)))


@per_node
def merge(site: Site, source: Node, out: Var, target: Node) -> None:
    """As dict.update does."""
    one = site.analysis.one(source)
    if source.layout == "mapping":
        add_entry(site, target, site.load(source, KEYS), site.load(source))
    if source.is_open or source.layout == "object":
        keys = items(site, calls.method(site, one, "keys", calls.NONE))
        add_entry(site, target, keys, get_item(site, one, keys))
    if source.layout != "mapping":
        pairs = items(site, one)
        if target.base is collections.OrderedDict and source.layout == "object":
            pairs = site.union(pairs, items(site, calls.method(site, one, "items", calls.NONE)))
        add_entry(site, target, unpack(site, pairs, 0, 2), unpack(site, pairs, 1, 2))


@per_node
def unpack(site: Site, node: Node, out: Var, index: int, count: int) -> None:
    if node.layout == "sequence" and node.width:
        if node.width == count:
            out.include(site.load(node, index))
    else:
        out.include(items(site, site.analysis.one(node)))


@per_node
def contains(site: Site, node: Node, out: Var, item: Var) -> None:
    one = site.analysis.one(node)
    if not is_known(site, node):
        return
    use(site, item, COMPARE)
    if node.is_open:
        use(site, calls.special(site, one, dunders("contains"), calls.Arguments((item,))), TRUTH)

    def search() -> None:
        use(site, items(site, one), COMPARE)

    attributes.unless_defined(site, node, "__contains__", search)


def binary(site: Site, left: Var, right: Var, symbol: str, is_number: bool = False) -> Var:
    """`is_number` says that the right side is a literal number."""
    return site.union(
        _operand(site, left, right, symbol, True, is_number),
        _operand(site, right, left, symbol.removesuffix("="), False, False),
        site.analysis.atom,
    )


@per_node
def _operand(
    site: Site, node: Node, out: Var, other: Var, symbol: str, is_left: bool, is_number: bool
) -> None:
    layout, sign = node.layout, symbol.removesuffix("=")
    if layout in _TEXT and sign == "%" and is_left and not is_number:
        out.include(use(site, other, ANY))
    if layout == "atom" or not is_known(site, node):
        return
    one, in_place = site.analysis.one(node), sign != symbol
    if layout == "buffer":
        site.read(node)
    if node.is_open:
        name = allowed.ARITHMETIC[sign]
        names = f"r{name}" if not is_left else f"{name} i{name}" if in_place else name
        out.include(calls.special(site, one, dunders(names), calls.Arguments((other,))))
        if sign == "*":
            use(site, one, INDEX)
    if layout == "array":
        out.include(arrays.new(site, site.union(one, other)))
        out.include(site.load(node))
        if in_place and library.class_name(node.type) == "ndarray":
            arrays.change(site, node, other)
            out.add(node)
    elif layout == "value":
        out.add(node)
        if "Path" in library.class_name(node.type):
            use(site, other, STRICT)
    elif layout == "class" and sign == "|":
        out.include(site.make(tuple, site.union(one, other)))
    elif is_number and sign != "*" and layout != "buffer":
        return
    elif layout == "buffer" and sign in ("+", "*", "%") and not (is_number and sign == "+"):
        out.add(site.new(node.base))
        if in_place:
            site.write(node)
            out.add(node)
    elif layout == "sequence" and sign in ("+", "*"):
        if in_place and is_mutable(node):
            add_items(
                site, node, items(site, other) if sign == "+" else site.load(node), sign == "*"
            )
            out.add(node)
        out.include(site.make(node.base, site.load(node)))
    elif layout in ("set", "view") and sign in ("|", "&", "-", "^"):
        found = items(site, one if layout == "set" else site.union(one, other))
        use(site, found, COMPARE)
        out.include(site.make(set, found))
        if in_place and is_mutable(node):
            add_items(site, node, items(site, other))
            out.add(node)
    elif layout == "mapping" and sign == "|":
        target = node if in_place else copy_of(site, node)
        merge(site, other, target)
        out.add(target)


def copy_of(site: Site, node: Node) -> Node:
    """A new container of the same compiled type."""
    copy = site.new(node.base)
    for key in _parts(node):
        site.store(copy, key, site.load(node, key))
    if node.layout != "sequence":
        find_key(site, copy, site.analysis.nothing)
    return copy
