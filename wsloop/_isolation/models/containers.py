"""Lists, sets, dicts, and the functions that iterate."""

from __future__ import annotations

from wsloop._isolation import attributes, calls, graph, library, values
from wsloop._isolation.allowed import dunders
from wsloop._isolation.graph import ITEMS, KEYS, Node, Var
from wsloop._isolation.models.call import Call

_ANY_CONTAINER = "sequence set mapping"


def append(c: Call) -> None:
    c.on_receiver("sequence set", lambda node: values.add_items(c.site, node, c.argument(1)))


def insert(c: Call) -> None:
    if c.name == "insert":
        c.use(c.argument(1), values.INDEX)
    added = c.argument(2 if c.name == "insert" else 1)
    c.on_receiver("sequence", lambda node: values.add_items(c.site, node, added))


def extend(c: Call) -> None:
    added = values.items(c.site, c.everything(1))
    drops = c.name == "__init__"
    c.on_receiver("sequence set", lambda node: values.add_items(c.site, node, added, drops))


def take(c: Call) -> Var:
    def from_one(node: Node) -> Var | None:
        c.site.write(node)
        return c.site.load(node) if c.name.startswith("pop") else None

    c.use(c.everything(1), values.INDEX)
    return c.on_receiver(_ANY_CONTAINER, from_one)


def remove(c: Call) -> None:
    c.on_receiver(_ANY_CONTAINER, c.site.write)
    search(c)


def search(c: Call) -> Var:
    c.on_receiver(_ANY_CONTAINER, lambda node: values.find_key(c.site, node, c.everything(1)))
    if c.name in ("index", "remove"):
        c.use(c.argument(1), values.SHOW)  # In the error.
    return c.analysis.atom


def _rank(c: Call, found: Var, key: Var) -> None:
    c.use(c.site.union(found, c.invoke(key, found)), values.COMPARE)
    c.use(c.argument(None, "reverse"), values.TRUTH)


def sort(c: Call) -> None:
    def one(node: Node) -> None:
        c.site.write(node, ITEMS, False)
        _rank(c, c.site.load(node), c.argument(None, "key"))

    c.on_receiver("sequence", one)


def ordered(c: Call) -> Var:
    _rank(c, c.items(0), c.argument(None, "key"))
    return c.site.make(list, c.items(0))


def best(c: Call) -> Var:
    c.use(c.argument(0, "n"), values.STRICT)
    _rank(c, c.items(1, "iterable"), c.argument(2, "key"))
    return c.site.make(list, c.items(1, "iterable"))


def merged(c: Call) -> Var:
    found = values.items(c.site, c.positional())
    _rank(c, found, c.argument(None, "key"))
    return c.site.make_iterator(found)


def extreme(c: Call) -> Var:
    found = c.items(0) if c.count == 1 else c.positional()
    if c.count is None:
        found = c.site.union(found, c.items(0))
    _rank(c, found, c.argument(None, "key"))
    return c.site.union(found, c.argument(None, "default"))


def bisect(c: Call) -> Var:
    c.use(c.site.union(c.argument(0, "a"), c.everything(2)), values.INDEX)
    found = values.get_item(c.site, c.argument(0, "a"), c.analysis.atom)
    _rank(c, c.site.union(found, c.argument(1, "x")), c.argument(None, "key"))
    return c.analysis.atom


def insort(c: Call) -> None:
    given = calls.Arguments((bisect(c), c.argument(1, "x")))
    calls.method(c.site, c.argument(0, "a"), "insert", given)


def heap(c: Call) -> Var:
    def one(node: Node) -> Var:
        values.add_items(c.site, node, c.argument(1), True)
        c.use(c.site.load(node), values.COMPARE)
        return c.site.load(node)

    return c.on_receiver("sequence", one)


def shallow_copy(c: Call) -> Var:
    return c.on_receiver(_ANY_CONTAINER, lambda node: c.analysis.one(values.copy_of(c.site, node)))


def combine(c: Call) -> Var:
    found = values.items(c.site, c.positional())
    stored = c.on_receiver("set", c.site.load)
    c.use(c.site.union(found, stored), values.COMPARE)
    if c.name.startswith("is"):
        return c.analysis.atom
    return c.site.make(set, c.site.union(found, stored))


# Dicts.


def item(c: Call) -> Var:
    return values.get_item(c.site, c.argument(0), c.argument(1))


def store_item(c: Call) -> None:
    key, value = c.argument(1), c.argument(2)
    c.on_receiver("sequence mapping", lambda node: values.set_stored_item(c.site, node, key, value))


def look_up(c: Call) -> Var:
    found = c.on_receiver(
        "mapping", lambda node: values.look_up(c.site, node, c.argument(1, "key"))
    )
    return c.site.union(found, c.argument(2, "default"))


def pop_key(c: Call) -> Var:
    c.on_receiver("mapping", c.site.write)
    return look_up(c)


def set_default(c: Call) -> Var:
    key, value = c.argument(1, "key"), c.argument(2, "default")
    c.on_receiver("mapping", lambda node: values.add_entry(c.site, node, key, value, False))
    return look_up(c)


def _pairs(c: Call, node: Node) -> Var:
    return c.site.make_tuple(c.site.load(node, KEYS), c.site.load(node))


def pop_pair(c: Call) -> Var:
    c.on_receiver("mapping", c.site.write)
    c.use(c.everything(1), values.TRUTH)
    return c.on_receiver("mapping", lambda node: _pairs(c, node))


def _update(c: Call, node: Node, source: Var) -> None:
    values.merge(c.site, source, node)
    if c.given.keywords or c.given.named_rest:
        values.add_entry(c.site, node, c.analysis.atom, c.keywords())


def update(c: Call) -> None:
    c.on_receiver("mapping", lambda node: _update(c, node, c.argument(1)))


def init_defaultdict(c: Call) -> None:
    def one(node: Node) -> None:
        if node.is_old:
            c.site.refuse("initialises a defaultdict again")
        c.site.store(node, graph.FUNCTION, c.argument(1))
        _update(c, node, c.argument(2))

    c.on_receiver("mapping", one)


def from_keys(c: Call) -> Var:
    def one(cls: Node) -> Var:
        c.use(c.items(1, "iterable"), values.COMPARE)
        return c.site.make_dict(c.items(1, "iterable"), c.argument(2, "value"), cls.value)

    return c.on_receiver("class", one)


def _view(c: Call, found: Var) -> Var:
    return c.site.make(type({}.keys()), found)


def keys(c: Call) -> Var:
    return _view(c, c.on_receiver("mapping", lambda node: c.site.load(node, KEYS)))


def values_of(c: Call) -> Var:
    return _view(c, values.unpack(c.site, c.on_receiver("mapping", lambda n: _pairs(c, n)), 1, 2))


def pairs(c: Call) -> Var:
    return _view(c, c.on_receiver("mapping", lambda node: _pairs(c, node)))


def most_common(c: Call) -> Var:
    found = values.items(c.site, calls.method(c.site, c.argument(0), "items", calls.NONE))
    c.use(c.argument(1, "n"), values.STRICT)
    c.use(values.get_item(c.site, found, c.analysis.atom), values.COMPARE)
    return c.site.make(list, found)


def count_elements(c: Call) -> None:
    site, found = c.site, c.items(1)
    before = calls.method(site, c.argument(0), "get", calls.Arguments((found, c.analysis.atom)))
    after = values.binary(site, before, c.analysis.atom, "+", True)
    values.set_item(site, c.argument(0), found, after, "__setitem__")


# Iteration. An iterator does its work later, but that is all put down to the site that made it.


def make_iterator(c: Call) -> Var:
    site, source = c.site, c.argument(0)
    if c.count != 1:
        results = c.invoke(source)
        c.use(site.union(results, c.argument(1)), values.COMPARE)
        return site.make_iterator(site.union(results, c.items(0)))
    itself = c.on_receiver("frame iterator", c.analysis.one)
    made = calls.special(site, source, dunders("iter"), calls.NONE)
    return site.union(site.make_iterator(c.items(0)), itself, made)


def advance(c: Call) -> Var:
    return c.site.union(c.items(0), c.argument(1))


def passing(c: Call) -> Var:
    site, found = c.site, c.analysis.var()
    found.include(values.items(site, c.everything()))
    if c.name == "reversed":
        own = calls.special(site, c.argument(0), dunders("reversed"), calls.NONE)
        values.index_by_number(site, c.argument(0), found)
        return site.union(site.make_iterator(found), own)
    if c.name == "compress":
        c.use(found, values.TRUTH)
    c.use(c.everything(1), values.INDEX)
    return site.make_iterator(found)


def flattening(c: Call) -> Var:
    return c.site.make_iterator(values.items(c.site, values.items(c.site, c.positional())))


def zipping(c: Call) -> Var:
    if c.count is None or not 0 < c.count <= 6:
        return grouping(c)
    c.use(c.keywords(), values.TRUTH)
    return c.site.make_iterator(c.site.make_tuple(*map(c.items, range(c.count))))


def numbering(c: Call) -> Var:
    c.use(c.argument(1, "start"), values.INDEX)
    return c.site.make_iterator(c.site.make_tuple(c.analysis.atom, c.items(0, "iterable")))


def grouping(c: Call) -> Var:
    c.use(c.everything(), values.INDEX)
    iterables = c.site.union(c.positional(), c.keywords("fillvalue"))
    found = c.site.union(values.items(c.site, iterables), c.argument(None, "fillvalue"))
    return c.site.make_iterator(c.site.make(tuple, found))


def mapping(c: Call) -> Var:
    c.use(c.keywords(), values.TRUTH)
    if c.count is None:
        given = calls.Arguments(rest=values.items(c.site, c.positional(1)))
    else:
        given = calls.Arguments(tuple(map(c.items, range(1, c.count))))
    c.site.works()
    return c.site.make_iterator(calls.call(c.site, c.argument(0), given))


def star_mapping(c: Call) -> Var:
    given = calls.Arguments(rest=values.items(c.site, c.items(1)))
    return c.site.make_iterator(calls.call(c.site, c.argument(0), given))


def filtering(c: Call) -> Var:
    c.use(c.site.union(c.items(1), c.invoke(c.argument(0), c.items(1))), values.TRUTH)
    return c.site.make_iterator(c.items(1))


def repeating(c: Call) -> Var:
    c.use(c.argument(1, "times"), values.INDEX)
    return c.site.make_iterator(c.argument(0, "object"))


def _running(c: Call, first: Var, added: Var, symbol: str) -> Var:
    total = c.analysis.var()
    total.include(first)
    total.include(values.binary(c.site, total, added, symbol))
    return total


def counting(c: Call) -> Var:
    c.use(c.everything(), values.NUMBER)
    return c.site.make_iterator(_running(c, c.everything(), c.everything(), "+"))


def accumulating(c: Call) -> Var:
    found = c.items(0, "iterable")
    total = _running(c, c.site.union(found, c.argument(None, "initial")), found, "+")
    total.include(c.invoke(c.argument(1, "func"), total, found))
    return c.site.make_iterator(total)


def fold(c: Call) -> Var:
    return _running(c, c.argument(1, "start"), c.items(0), "+" if c.name == "sum" else "*")


def reduce(c: Call) -> Var:
    total = c.analysis.var()
    total.include(c.site.union(c.items(1), c.argument(2, "initial")))
    total.include(c.invoke(c.argument(0), total, c.items(1)))
    return total


def quantify(c: Call) -> Var:
    c.site.works()
    c.use(c.items(0), values.TRUTH)
    return c.analysis.atom


def group_by(c: Call) -> Var:
    site, found = c.site, c.items(0, "iterable")
    labels = site.union(found, c.invoke(c.argument(1, "key"), found))
    c.use(labels, values.COMPARE)
    return site.make_iterator(site.make_tuple(labels, site.make(zip, found)))


def tee(c: Call) -> Var:
    c.use(c.argument(1), values.INDEX)
    c.on_receiver("object", lambda node: c.site.refuse_node(node))  # It may have `__copy__`.
    return c.site.make(tuple, c.site.make_iterator(c.items(0)))


def resume(c: Call) -> Var:
    def one(node: Node) -> Var:
        scope = calls.resume(c.site, node)
        return c.site.union(scope.yields, scope.returns)

    c.analysis.sent.include(c.argument(1))
    return c.on_receiver("frame", one)


def refuse_finalizer(c: Call, cls: Node) -> None:
    cause = f"makes a {library.class_name(cls.value)}, whose class defines `__del__`"
    c.analysis.load(cls, ("methods", dunders("del"))).each_present(lambda _: c.site.refuse(cause))


def allocate_filled(c: Call) -> Var:
    def one(cls: Node) -> Var:
        if type.__subclasscheck__(frozenset, cls.value):
            c.use(c.items(1), values.COMPARE)
        refuse_finalizer(c, cls)
        return c.site.make(cls.value, c.items(1))

    return c.on_receiver("class", one)


def make_slice(c: Call) -> Var:
    return c.site.make(slice, c.everything())


def init_namespace(c: Call) -> None:
    def one(node: Node) -> None:
        if node.is_old or c.count != 1 or c.given.named_rest:
            c.site.refuse("makes a SimpleNamespace whose names are not written out")
        for name, value in c.given.keywords:
            attributes.store_field(c.site, node, name, value)

    c.on_receiver("object", one)
