"""Reading and writing attributes, with descriptors and hooks, as the interpreter does."""

from __future__ import annotations

import sys
from collections.abc import Callable
from types import (
    BuiltinFunctionType,
    ClassMethodDescriptorType,
    FunctionType,
    GetSetDescriptorType,
    MemberDescriptorType,
    TracebackType,
)
from typing import Any

from wsloop._isolation import allowed, calls, graph, library, models, values
from wsloop._isolation.allowed import dunders
from wsloop._isolation.graph import ABSENT, ATOM, FUNCTION, ITEMS, Node, Var
from wsloop._isolation.models import arrays
from wsloop._isolation.refusal import RETURN_IT
from wsloop._isolation.site import Site, describe, per_node

_ATOM_TYPES = [
    tuple(place.split(".")) for place, layout in allowed.LAYOUTS.items() if layout == "atom"
]
_HAS_FIELDS = allowed.words("buffer exception function mapping object property scalar sequence set")


def class_of(site: Site, node: Node) -> Node:
    return site.analysis.static(node.type)


def class_of_none(site: Site) -> Var:
    return site.analysis.one(site.analysis.static(type(None)))


def methods(site: Site, node: Node, names: tuple[str, ...]) -> Var:
    """What the node's class defines in Python under any of these names, or ABSENT."""
    return site.analysis.load(class_of(site, node), ("methods", names))


def unless_defined(site: Site, node: Node, name: str, otherwise: Callable[[], object]) -> None:
    if node.is_open:
        methods(site, node, (name,)).each_of("absent", lambda _: otherwise())
    else:
        otherwise()


def get(site: Site, owner: Var, name: str) -> Var:
    # None has no node, so these must be refused whatever they are asked of.
    if name in allowed.INTROSPECTIVE or not name.isidentifier():
        site.refuse(f"uses the attribute `{name}`, which is not known to be safe")
    found = _get(site, owner, name)
    if name == "__class__":
        return site.union(found, class_of_none(site))
    return found


@per_node
def _get(site: Site, node: Node, out: Var, name: str) -> None:
    analysis, layout = site.analysis, node.layout
    if not values.is_known(site, node):
        return
    if layout == "atom":
        _get_of_atom(site, node, out, name)
    elif layout == "module":
        found = site.load(analysis.static(vars(node.value), "namespace"), name)
        cause = f"uses `{node.value.__name__}.{name}`, which has no plain value"
        found.each(lambda each: site.refuse(cause) if each is ABSENT else out.add(each))
    elif layout == "array":
        arrays.get(site, node, out, name)
    elif layout == "super":
        start, receiver = node.value
        cls = receiver if receiver.layout == "class" else class_of(site, receiver)
        instance = None if cls is receiver else receiver
        out.include(bind(site, analysis.load(cls, ("after", (start, name))), instance, cls, name))
        if cls is receiver and receiver.is_open:  # In a metaclass.
            found = analysis.load(class_of(site, cls), ("after", (start, name)))
            out.include(bind(site, found, receiver, class_of(site, cls), name))
    elif layout in ("value", "primitive", "stream", "context", "timeout", "logger"):
        _get_of_trusted(site, node, out, name)
    elif layout == "class" and allowed.LAYOUTS.get(node.place) == "value":
        _get_of_trusted(site, site.new(node.value), out, name)
    else:
        if layout == "class":
            out.include(bind(site, analysis.load(node, ("attribute", name)), None, node, name))
        elif layout in _HAS_FIELDS and (node.has_dict or node.is_open):
            out.include(load_field(site, node, name))
        elif node.has_dict:
            site.refuse(f"uses the attribute `{name}` of {describe(node)}")
        if layout == "exception":
            out.include(_get_of_exception(site, node, name))
        cls = class_of(site, node)
        found = analysis.load(cls, ("attribute", name))
        if layout == "class":
            found = _unless_hidden(site, found, analysis.load(node, ("attribute", name)))
        out.include(bind(site, found, node, cls, name))
        if node.is_open:
            given = calls.Arguments((analysis.one(analysis.name(name)),))
            out.include(calls.special(site, analysis.one(node), dunders("getattr"), given))


@per_node
def _unless_hidden(site: Site, found: Node, out: Var, own: Var) -> None:
    """A class's own attribute hides its metaclass's method."""
    if found.layout == "function" or id(found.type) in library.METHOD_TYPES:
        own.each_of("absent", lambda _: out.add(found))
    else:
        out.add(found)


def members_of(site: Site, enumeration: Node) -> Var:
    table = site.analysis.load(enumeration, ("attribute", "_member_map_"))
    return values.get_item(site, table, site.analysis.atom)


def load_field(site: Site, node: Node, name: str) -> Var:
    found = site.load(node, name)
    return found if node.is_old else site.union(found, site.load(node, graph.COPIED))


def store_field(site: Site, node: Node, name: str, value: Var) -> None:
    site.write(node, name)
    site.store(node, name, value)
    site.store(node, graph.ATTRIBUTES, value)


def _get_of_atom(site: Site, node: Node, out: Var, name: str) -> None:
    if name in allowed.ATOM_FORBIDDEN:
        site.refuse(f"uses the attribute `{name}`, which is not known to be safe")
    out.add(ATOM)
    if name == "__class__":
        out.include(models.classes_of(site, site.analysis.atom))
        return
    for module, cls in _ATOM_TYPES:
        if callable(getattr(getattr(sys.modules.get(module), cls, None), name, None)):
            out.add(site.analysis.method(_atom_method(site, name), node))
            return


def _atom_method(site: Site, name: str) -> Node:
    return site.analysis.builtin(allowed.ATOM_METHODS.get(name, "scalar"), name)


def _get_of_exception(site: Site, node: Node, name: str) -> Var:
    analysis = site.analysis
    if name in allowed.EXCEPTION_FORBIDDEN and (node is analysis.error or hasattr(node.base, name)):
        site.refuse(f"uses the attribute `{name}` of an exception")
    if name == "__traceback__":
        return analysis.one(site.new(TracebackType))
    if name in ("__cause__", "__context__"):
        return site.union(analysis.raised, site.load(node))
    if node is not analysis.error and not hasattr(node.base, name):
        return analysis.nothing
    parts = site.union(site.load(node), analysis.atom)
    if node.is_old:  # Its arguments are found in their tuple.
        parts = site.union(parts, values.within(site, site.load(node)))
    return site.make(tuple, parts) if name == "args" else parts


def _get_of_trusted(site: Site, node: Node, out: Var, name: str) -> None:
    analysis, layout = site.analysis, node.layout
    model = ""
    if name == "__class__" and layout == "value":
        out.add(class_of(site, node))
    elif layout == "value" and (name in allowed.VALUE_ATTRIBUTES or name == "__name__"):
        out.add(ATOM)
        out.add(node)
        out.include(site.make(list, analysis.atom))
        model = "derive"
    elif layout == "context" and name in allowed.DECIMAL_SETTINGS:
        out.add(ATOM)
    elif layout == "context" and name in ("__enter__", "__exit__"):
        model = "itself"
    elif layout == "stream" and name in ("write", "flush"):
        model = "output"
    elif layout == "primitive" and name in allowed.PRIMITIVE_WAITS | allowed.PRIMITIVE_CALLS:
        model = "call_primitive"
    elif layout == "logger" and f"logging.Logger.{name}" in allowed.CALLABLES:
        model = "log"
    elif layout == "logger" and name in ("name", "level"):
        out.add(ATOM)
    elif layout != "value" or hasattr(node.type, name):
        site.refuse(
            f"uses the attribute `{name}` of {describe(node)}, which is not known to be safe"
        )
    if model:
        out.add(analysis.method(analysis.builtin(model, name), node))


@per_node
def get_special(site: Site, node: Node, out: Var, name: str) -> None:
    """The methods of `with` and `async with`."""
    if node.layout == "context":
        _get_of_trusted(site, node, out, name)
    elif node.layout != "atom" and values.is_known(site, node):
        cls = class_of(site, node)
        out.include(bind(site, site.analysis.load(cls, ("attribute", name)), node, cls, name))


@per_node
def bind(site: Site, found: Node, out: Var, instance: Node | None, cls: Node, name: str) -> None:
    """The result of finding `found` in a class, on behalf of `instance` or the class itself."""
    analysis, layout = site.analysis, found.layout
    if layout == "atom":
        out.add(found)
    elif found is ABSENT:
        return
    elif layout == "builtin" and found.type is not FunctionType:
        _bind_compiled(site, found, out, instance, cls, name)
    elif layout == "enum_property":
        getter = site.load(found, FUNCTION)
        if instance is not None:
            out.include(calls.call(site, getter, calls.Arguments((analysis.one(instance),))))
        if instance is None or name not in ("name", "value"):
            out.include(members_of(site, cls))
    elif layout == "staticmethod":
        out.include(site.load(found, FUNCTION))
    elif layout == "classmethod":
        site.load(found, FUNCTION).each(lambda each: _bind_class_method(site, each, out, cls))
    elif layout == "unknown" and hasattr(found.base, "__get__"):
        site.refuse_node(found)
    elif found.is_open:
        receiver = analysis.nothing if instance is None else analysis.one(instance)
        given = calls.Arguments((receiver, analysis.one(cls)))
        out.include(calls.special(site, analysis.one(found), dunders("get"), given))
        unless_defined(
            site, found, "__get__", lambda: _bind_plainly(site, found, out, instance, name)
        )
    else:
        _bind_plainly(site, found, out, instance, name)


def _bind_class_method(site: Site, function: Node, out: Var, cls: Node) -> None:
    if function.layout not in ("function", "builtin", "wrapper"):
        site.refuse_node(function)
    out.add(site.analysis.method(function, cls))


def _bind_plainly(site: Site, found: Node, out: Var, instance: Node | None, name: str) -> None:
    layout = found.layout
    if instance is None:
        out.add(found)
    elif layout in ("function", "wrapper", "builtin"):
        out.add(site.analysis.method(found, instance))
    elif layout in ("property", "cached_property"):
        given = calls.Arguments((site.analysis.one(instance),))
        result = calls.call(site, site.load(found, FUNCTION), given)
        out.include(result)
        if layout == "cached_property":
            site.analysis.holds_locks |= sys.version_info < (3, 12)
            store_field(site, instance, name, result)
    elif layout == "tuple_field":
        out.include(site.load(instance))
    elif layout == "slot":
        if found.value.__name__ != name:
            site.refuse(f"uses the attribute `{name}`, which is another name for a slot")
        out.include(load_field(site, instance, name))
    else:
        out.add(found)
        if layout == "partial":  # It is to become a method descriptor.
            out.add(site.analysis.method(found, instance))


def _bind_compiled(
    site: Site, found: Node, out: Var, instance: Node | None, cls: Node, name: str
) -> None:
    analysis, kind = site.analysis, found.type
    if kind is not GetSetDescriptorType and kind is not MemberDescriptorType:
        if kind is ClassMethodDescriptorType and not library.is_compiled(cls.value):
            site.refuse(f"calls `{name}`, which makes a {describe(cls)} in compiled code")
        receiver = cls if kind is ClassMethodDescriptorType else instance
        is_bound = receiver is not None and kind is not BuiltinFunctionType
        out.add(analysis.method(found, receiver) if receiver and is_bound else found)
        return
    layout, _ = library.layout_of(found.value.__objclass__)
    entry = allowed.ATTRIBUTES.get(found.place)
    if instance is None:
        out.add(found)
    elif entry == "class_of":
        out.add(class_of(site, instance))
    elif entry == "field":
        out.include(site.union(site.load(instance), analysis.atom))
    elif entry == "label" or layout == "atom":
        out.add(ATOM)
    elif instance.layout == "buffer" and name in allowed.BUFFER_READERS:
        site.read(instance)
        out.add(ATOM)
    elif layout != "exception" or found.value.__name__ != name:
        site.refuse(f"uses the attribute `{name}` of {describe(instance)}")


def model_of_method(site: Site, node: Node) -> str:
    """For the compiled methods that the table gives by name, whichever type they are of."""
    value = node.value
    owner: Any = getattr(value, "__objclass__", None) or getattr(value, "__self__", None)
    if not library.is_class(owner) or not node.place:
        return "echo" if getattr(value, "__qualname__", "").endswith(".maketrans") else ""
    name = value.__name__
    is_buffer = owner is memoryview or node.place.startswith("_io._IOBase.")
    layout = "buffer" if is_buffer else library.layout_of(owner)[0]
    if layout == "atom" and name not in allowed.ATOM_FORBIDDEN and name != "__new__":
        return _atom_method(site, name).model
    if layout == "buffer" and name in allowed.BUFFER_READERS:
        return "read_buffer"
    if layout == "buffer" and name in allowed.BUFFER_WRITERS:
        return "write_buffer"
    if layout == "exception":
        if name in ("__init__", "add_note", "with_traceback"):
            return "fill_exception"
        return {"__new__": "make_exception", "__str__": "text", "__repr__": "text"}.get(name, "")
    return ""


@per_node
def put(site: Site, node: Node, out: Var, name: str, value: Var | None) -> None:
    """Set an attribute, or delete it if there is no value."""
    analysis = site.analysis
    if not values.is_known(site, node):
        return
    hook = "__delattr__" if value is None else "__setattr__"
    given = calls.Arguments((analysis.one(analysis.name(name)), value or analysis.nothing))
    calls.special(site, analysis.one(node), (hook,), given)
    unless_defined(site, node, hook, lambda: put_plainly(site, node, name, value))


def put_plainly(site: Site, node: Node, name: str, value: Var | None) -> None:
    analysis, layout = site.analysis, node.layout
    if layout == "context" and name in allowed.DECIMAL_SETTINGS and value is not None:
        values.use(site, value, values.STRICT)
    elif layout in _HAS_FIELDS and name.isidentifier():
        found = analysis.load(class_of(site, node), ("attribute", name))
        found.each(lambda each: _put_through(site, each, node, name, value))
    elif layout != "atom":
        site.refuse(f"sets the attribute `{name}` of {describe(node)}", RETURN_IT)


def _put_through(site: Site, found: Node, node: Node, name: str, value: Var | None) -> None:
    """`found` is what the class has under that name."""
    analysis = site.analysis
    given = analysis.one(node), value or analysis.nothing
    is_compiled = found.type is GetSetDescriptorType or found.type is MemberDescriptorType

    def store() -> None:
        if found.layout == "property" and value is not None:
            calls.call(site, site.load(found, graph.SETTER), calls.Arguments(given))
        elif found.layout == "property" or (value is None and node.is_old):
            site.refuse(f"deletes the attribute `{name}` of {describe(node)}", RETURN_IT)
        elif node.has_dict or node.is_open:
            store_field(site, node, name, given[1])

    if found.layout == "slot" and found.value.__name__ == name:
        store()
    elif is_compiled and node.layout == "exception" and not node.is_old:
        if name in ("__class__", "__dict__"):
            site.refuse(f"sets the attribute `{name}`")
        site.store(node, ITEMS, given[1])
        if name == "args":
            site.store(node, ITEMS, values.items(site, given[1]))
    elif is_compiled or (
        found.layout in ("unknown", "enum_property") and hasattr(found.base, "__set__")
    ):
        site.refuse(f"sets the attribute `{name}` of {describe(node)}", RETURN_IT)
    else:
        hook = "__delete__" if value is None else "__set__"
        calls.special(site, analysis.one(found), (hook,), calls.Arguments(given))
        unless_defined(site, found, hook, store)
