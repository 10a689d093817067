"""Classes, instances, exceptions and functions as values."""

from __future__ import annotations

import enum
import functools
import operator
from types import FunctionType

from wsloop._isolation import attributes, calls, graph, library, values
from wsloop._isolation.allowed import dunders
from wsloop._isolation.graph import ABSENT, ATOM, FUNCTION, ITEMS, KEYS, Node, Var
from wsloop._isolation.models import arrays, containers
from wsloop._isolation.models.call import Call
from wsloop._isolation.site import Site, describe, per_node

_COPYABLE = ("object", "sequence", "set", "mapping")
_PICKLING = dunders("copy deepcopy getnewargs getnewargs_ex getstate new reduce reduce_ex setstate")


def allocate(c: Call) -> Var:
    def one(cls: Node) -> Var:
        containers.refuse_finalizer(c, cls)
        return c.analysis.one(c.site.new(cls.value))

    return c.on_receiver("class", one)


def allocate_scalar(c: Call) -> Var:
    if c.count != 2 or c.given.keywords or c.given.named_rest:
        c.site.require("has_standard_codecs")
    c.use(c.everything(1), values.ANY)
    return allocate(c)


def make_exception(c: Call) -> Var:
    made = allocate(c)
    made.each(lambda node: _fill(c, node))
    return made


def fill_exception(c: Call) -> Var:
    c.on_receiver("exception", lambda node: _fill(c, node))
    return c.argument(0)


def _fill(c: Call, node: Node) -> None:
    if node.is_old:
        c.site.refuse(f"changes {describe(node)}")
    c.site.store(node, ITEMS, c.everything(1))
    if issubclass(node.base, (OSError, SyntaxError, UnicodeError, BaseExceptionGroup)):
        c.use(c.everything(1), values.ANY)  # These look into their arguments.
        c.site.store(node, ITEMS, values.all_used(c.site, values.ANY))


@per_node
def throw(site: Site, node: Node, out: Var) -> None:
    if node.layout == "class":
        throw(site, calls.call(site, site.analysis.one(node), calls.NONE))
    elif node.layout != "atom" and values.is_known(site, node) and node.layout == "exception":
        if node.is_old:
            site.refuse(f"raises {describe(node)}, which changes it", "raise a new exception")
        site.analysis.raised.add(node)
        if issubclass(node.base, StopIteration):
            site.store(site.analysis.error, ITEMS, site.load(node))  # For `yield from`.


def throw_into(c: Call) -> Var:
    throw(c.site, c.positional(1))
    if c.count != 2:
        calls.call(c.site, c.argument(1), calls.Arguments(rest=c.positional(2)))
    return containers.resume(c)


def leave(c: Call) -> None:
    c.site.store(c.analysis.error, ITEMS, c.everything())


@per_node
def classes_of(site: Site, node: Node, out: Var) -> None:
    kinds = [node.type]
    if node.layout == "atom":
        kinds = [str, bytes, tuple]  # Between them, these do all that any atom's class does.
    elif not node.is_old and node.layout in ("array", "iterator", "ready", "sleep", "view"):
        kinds = [type(iter(()))]  # Its type only stands for several, so it must not be called.
    for kind in filter(lambda kind: kind is not None, kinds):
        out.add(site.analysis.static(kind))


def type_of(c: Call) -> Var:
    if c.count != 1:
        c.site.refuse("defines a class", "define it at the top of the module")
    return c.site.union(classes_of(c.site, c.argument(0)), attributes.class_of_none(c.site))


@per_node
def check_instance(site: Site, cls: Node, out: Var, subject: Var) -> None:
    one = site.analysis.one(cls)
    if cls.layout == "sequence":
        check_instance(site, site.load(cls), subject)
    elif cls.type is not None and library.place_of(cls.type) == "abc.ABCMeta":
        cause = f"tests for {describe(cls)}, which may call a `__subclasshook__` of the program's"
        site.analysis.load(cls, ("hooks", None)).each(lambda _: site.refuse(cause))
    elif values.is_known(site, cls):
        given = calls.Arguments((subject,))
        found = calls.special(site, one, dunders("instancecheck subclasscheck"), given)
        values.use(site, found, values.TRUTH)


def instance_check(c: Call) -> Var:
    # A failed test asks the object for its `__class__`.
    c.argument(0).each(lambda node: values.is_known(c.site, node))
    check_instance(c.site, c.argument(1), c.argument(0))
    return c.analysis.atom


def make_super(c: Call) -> Var:
    out = c.analysis.var()

    def pair(start: Node, receiver: Node) -> None:
        if start.layout == "class" and values.is_known(c.site, receiver):
            node = c.site.new(super, "super", (start, receiver))
            node.value = start, receiver
            out.add(node)

    if c.count != 2:
        c.site.refuse("calls `super` in a way that is not known to be safe")
    c.argument(0).each(lambda start: c.argument(1).each(lambda receiver: pair(start, receiver)))
    return out


def get_attribute(c: Call) -> Var:
    out = c.analysis.var()
    c.each_name(1, lambda name: out.include(attributes.get(c.site, c.argument(0), name)))
    return c.analysis.atom if c.name == "hasattr" else c.site.union(out, c.argument(2))


def set_attribute(c: Call) -> None:
    c.each_name(1, lambda name: attributes.put(c.site, c.argument(0), name, c.argument(2)))


def store_attribute(c: Call) -> None:
    def store(node: Node) -> None:
        if values.is_known(c.site, node):
            c.each_name(1, lambda name: attributes.put_plainly(c.site, node, name, c.argument(2)))

    c.argument(0).each(store)


def enum_member(c: Call) -> Var:
    def one(cls: Node) -> Var:
        site, analysis = c.site, c.analysis
        if (
            c.count != 2
            or c.given.keywords
            or c.given.named_rest
            or issubclass(cls.value, enum.Flag)
        ):
            site.refuse(f"may add to the enumeration {describe(cls)}")
        members = attributes.members_of(site, cls)
        c.use(site.union(c.argument(1), attributes.get(site, members, "_value_")), values.COMPARE)
        c.use(c.argument(1), values.SHOW)
        missing = calls.method(
            site, analysis.one(cls), "_missing_", calls.Arguments((c.argument(1),))
        )
        return site.union(members, missing)

    return c.on_receiver("class", one)


# Callables.


def _holding(c: Call, kind: type, layout: str, function: Var) -> Node:
    node = c.site.new(kind, layout)
    c.site.store(node, FUNCTION, function)
    return node


def make_partial(c: Call) -> Var:
    node = _holding(c, functools.partial, "partial", c.argument(0))
    c.site.store(node, ITEMS, c.everything(1))
    return c.analysis.one(node)


def make_item_getter(c: Call) -> Var:
    c.site.new(operator.itemgetter).width = c.count or 0
    return c.site.make(operator.itemgetter, c.everything())


def make_attribute_getter(c: Call) -> Var:
    out = c.analysis.var()

    def add(name: str) -> None:
        node = c.site.new(operator.attrgetter, "getter", name)
        node.value, node.width = name, c.count or 0
        out.add(node)

    for index in range(len(c.given.positional) + (c.count is None)):
        c.each_name(index, add)
    return out


def make_sort_key(c: Call) -> Var:
    kind = type(functools.cmp_to_key(operator.sub))
    return c.analysis.one(_holding(c, kind, "sort_key", c.everything()))


def make_cache(c: Call) -> Var:
    """The argument is the function, or the size for a decorator that takes the function."""
    out = c.analysis.var()

    def wrap(node: Node) -> None:
        if node.layout == "function":
            out.add(_holding(c, FunctionType, "wrapper", c.analysis.one(node)))
        elif node is not ATOM:
            c.site.refuse_node(node)

    c.everything().each(wrap)
    if c.name == "lru_cache":
        out.add(c.analysis.builtin("make_cache", "cache"))
    return out


# Copies.


def copy(c: Call) -> Var:
    return _copy(c.site, c.everything(), False)


def deep_copy(c: Call) -> Var:
    if c.count != 1 or c.given.keywords or c.given.named_rest:
        c.site.refuse("passes deepcopy a memo")
    return _copy(c.site, c.argument(0), True)


@per_node
def _copy(site: Site, node: Node, out: Var, is_deep: bool) -> None:
    def copied(key: str) -> Var:
        found = site.load(node, key)
        return _copy(site, found, True) if is_deep else found

    if not values.is_known(site, node):
        return
    if node.layout in ("atom", "builtin", "class", "function", "value") or _is_member(node):
        out.add(node)
        return
    if node.layout == "array":
        out.include(arrays.new(site, site.analysis.one(node)))
        return
    if node.layout not in _COPYABLE or (node.is_open and node.base is not object):
        site.refuse(f"copies {describe(node)}")
    site.require("has_no_reducer", node.type)
    made = site.new(node.type)
    out.add(made)
    if node.layout != "object":
        for key in (ITEMS, KEYS, FUNCTION) if node.layout == "mapping" else (ITEMS,):
            site.store(made, key, copied(key))
        if node.layout != "sequence":
            values.find_key(site, made, site.analysis.nothing)
        return
    if node.is_open:
        cause = f"copies {describe(node)}, whose class has a say in that"
        hooks = _PICKLING + dunders("del getattr setattr")
        attributes.methods(site, node, hooks).each(lambda hook: _allow_hook(site, hook, cause))
    for key in (graph.COPIED, graph.ATTRIBUTES):
        site.store(made, key, copied(graph.ATTRIBUTES))


def _allow_hook(site: Site, hook: Node, cause: str) -> None:
    is_plain_new = hook.layout == "builtin" and hook.place == "builtins.object.__new__"
    if hook is not ABSENT and not is_plain_new:
        site.refuse(cause)


def _is_member(node: Node) -> bool:
    hook = library.class_dict(enum.Enum).get("__deepcopy__")
    return type(node.type) is enum.EnumType and getattr(node.type, "__deepcopy__", 0) is hook


def _fields(site: Site, node: Node) -> Var:
    """The names of a dataclass's fields."""
    return site.analysis.load(attributes.class_of(site, node), ("names", "__dataclass_fields__"))


def replace_fields(c: Call) -> Var:
    def one(node: Node) -> Var:
        site, found = c.site, c.analysis.var()
        found.include(c.keywords())
        receiver = c.analysis.one(node)
        _fields(site, node).each_present(
            lambda name: found.include(attributes.get(site, receiver, name.value))
        )
        return calls.call(site, classes_of(site, receiver), calls.Arguments(named_rest=found))

    return c.on_receiver("object exception", one)


def as_data(c: Call) -> Var:
    if c.count != 1 or c.given.keywords or c.given.named_rest:
        c.site.refuse(f"passes {c.name} a factory")
    return _as_data(c.site, c.argument(0))


@per_node
def _as_data(site: Site, node: Node, out: Var) -> None:
    one = site.analysis.one(node)
    if node.layout in ("sequence", "mapping") and not node.is_open:
        made = site.new(node.type)
        for key in (ITEMS, KEYS, FUNCTION) if node.layout == "mapping" else (ITEMS,):
            site.store(made, key, _as_data(site, site.load(node, key)))
        values.use(site, site.load(made, KEYS), values.COMPARE)
        out.add(made)
        return

    def convert(name: Node) -> None:
        if name is ABSENT:
            out.include(_copy(site, one, True))
            return
        found = _as_data(site, attributes.get(site, one, name.value))
        out.include(site.union(site.make_dict(site.analysis.atom, found), site.make(tuple, found)))

    _fields(site, node).each(convert) if node.is_open else convert(ABSENT)
