"""The operations of `bytecode.py`. Each takes its site, and returns its result if it has one."""

from __future__ import annotations

from types import CellType, CodeType, EllipsisType, FunctionType, NoneType
from typing import TYPE_CHECKING, Any

from wsloop._isolation import attributes, calls, graph, heap, library, models, values
from wsloop._isolation.allowed import dunders
from wsloop._isolation.calls import Arguments
from wsloop._isolation.graph import ABSENT, ATOM, ITEMS, Node, Var
from wsloop._isolation.refusal import MOVE_OUT, Refusal
from wsloop._isolation.site import Site, describe, per_node

if TYPE_CHECKING:
    from wsloop._isolation.analysis import Analysis

_LITERALS = frozenset(map(id, (NoneType, EllipsisType, bool, int, float, complex, str, bytes)))


def start_task(analysis: Analysis, node: Node, code: CodeType) -> None:
    if node.layout == "frame":
        calls.start(node)
    else:
        raise Refusal(code, None, node.label or "has nothing to compute", MOVE_OUT)


def refuse(site: Site, cause: str, remedy: str) -> None:
    site.refuse(cause, remedy)


def repeat(site: Site) -> None:
    site.works()


def constant(site: Site, value: Any) -> Var | None:
    analysis, kind = site.analysis, type(value)
    if value is None or kind is CodeType:
        return analysis.nothing
    if _is_atom(value):
        return analysis.atom
    if kind is tuple or kind is frozenset or kind is slice:
        parts = (value.start, value.stop, value.step) if kind is slice else value
        found = [constant(site, part) or analysis.nothing for part in parts]
        return site.make(kind, site.union(*dict.fromkeys(found)))
    if not library.place_of(value).startswith("builtins."):
        site.refuse("has a mutable constant")
    return analysis.one(analysis.static(value))


def _is_atom(value: Any) -> bool:
    return all(map(_is_atom, value)) if type(value) is tuple else id(type(value)) in _LITERALS


# Variables.


def get_global(site: Site, name: str) -> Var:
    out = site.analysis.var()

    def found(node: Node) -> None:
        if node is ABSENT:
            site.load(site.scope.builtins, name).each_present(out.add)
        else:
            out.add(node)

    site.load(site.scope.globals, name).each(found)
    return out


def set_global(site: Site, value: Var, name: str) -> None:
    if site.scope.is_library:
        site.refuse(f"writes the global `{name}`")
    site.write(site.scope.globals, name)
    site.store(site.scope.globals, name, value)


def make_cell(site: Site, value: Var) -> Var:
    return site.make(CellType, value)


@per_node
def get_cell(site: Site, cell: Node, out: Var) -> None:
    if cell.layout == "cell":
        out.include(site.load(cell))


def set_cell(site: Site, cells: Var, value: Var, name: str) -> None:
    def store(cell: Node) -> None:
        if cell.layout == "cell":
            cell.label = name
            site.write(cell)
            site.store(cell, ITEMS, value)

    cells.each(store)


def import_module(site: Site, name: str, is_absolute: bool, is_whole: bool) -> Var:
    wanted = name.partition(".")[0] if is_whole else name
    if not is_absolute or heap.imported(name) is None or heap.imported(wanted) is None:
        shown = name if is_absolute else f".{name}"
        site.refuse(f"imports `{shown}`", "import it at the top of the module")
    site.require("is_imported", heap.imported(name))
    site.require("is_imported", heap.imported(wanted))
    return site.analysis.one(site.analysis.static(heap.imported(wanted), "module"))


# Attributes, items and operators.

get_attribute = attributes.get
get_special = attributes.get_special
get_item = values.get_item
iterate = values.items
unpack = values.unpack


def set_attribute(site: Site, value: Var, owner: Var, name: str) -> None:
    attributes.put(site, owner, name, value)


def delete_attribute(site: Site, owner: Var, name: str) -> None:
    attributes.put(site, owner, name, None)


def set_item(site: Site, value: Var, container: Var, key: Var) -> None:
    values.set_item(site, container, key, value, "__setitem__")


def delete_item(site: Site, container: Var, key: Var) -> None:
    values.set_item(site, container, key, site.analysis.nothing, "__delitem__")


def binary(site: Site, left: Var, right: Var, symbol: str, is_number: bool) -> Var:
    site.analysis.computes |= symbol.startswith(("*", "<<"))
    return values.binary(site, left, right, symbol, is_number)


def unary(site: Site, value: Var) -> Var:
    return values.use(site, value, values.NUMBER)


def test(site: Site, value: Var) -> Var:
    values.use(site, value, values.TRUTH)
    return site.analysis.atom


def compare(site: Site, left: Var, right: Var) -> Var:
    values.use(site, left, values.COMPARE)
    return values.use(site, right, values.COMPARE)


def contains(site: Site, item: Var, container: Var) -> Var:
    values.contains(site, container, item)
    return site.analysis.atom


def show(site: Site, value: Var) -> Var:
    return values.use(site, value, values.SHOW)


def format_by_locale(site: Site) -> None:
    site.require("has_plain_locale")


# Building containers.


def build(site: Site, *parts: Any) -> Var:
    *members, kind = parts
    if kind is tuple and 0 < len(members) <= 6:
        return site.make_tuple(*members)
    contents = site.union(*dict.fromkeys(members))
    if kind is set:
        values.use(site, contents, values.COMPARE)
    return site.make(kind, contents)


def build_dict(site: Site, *parts: Var) -> Var:
    keys = site.union(*dict.fromkeys(parts[::2]))
    values.use(site, keys, values.COMPARE)
    return site.make_dict(keys, site.union(*dict.fromkeys(parts[1::2])))


def put(site: Site, container: Var, value: Var) -> None:
    container.each(lambda node: values.add_items(site, node, value))


def put_all(site: Site, container: Var, iterable: Var) -> None:
    put(site, container, values.items(site, iterable))


def merge(site: Site, container: Var, source: Var) -> None:
    container.each(lambda node: values.merge(site, source, node))


def to_tuple(site: Site, value: Var) -> Var:
    return site.make(tuple, values.items(site, value))


# Functions.


def call_with(site: Site, function: Var, *rest: Any) -> Var:
    *given, names, constants = rest
    count = len(given) - len(names)
    literals = tuple(each if type(each) is str else None for each in constants[:count])
    keywords = tuple(zip(names, given[count:], strict=True))
    return calls.call(site, function, Arguments(tuple(given[:count]), keywords, literals=literals))


def call_spread(site: Site, function: Var, arguments: Var, keywords: Var) -> Var:
    named_rest = None
    if keywords is not site.scope.var(0):
        node = site.new(dict)
        values.merge(site, keywords, node)
        named_rest = site.load(node)
    given = Arguments(rest=values.items(site, arguments), named_rest=named_rest)
    return calls.call(site, function, given)


def make_function(site: Site, code: CodeType) -> Var:
    node = site.new(FunctionType, "function")
    node.value = code, site.scope.globals, site.scope.builtins
    return site.analysis.one(node)


def set_closure(site: Site, function: Var, *cells: Var) -> None:
    for index, cell in enumerate(cells):
        function.each(lambda node, index=index, cell=cell: site.store(node, index, cell))  # type: ignore[misc]


def set_defaults(site: Site, function: Var, defaults: Var) -> None:
    def store(holder: Node) -> None:
        found = site.analysis.atom if holder is ATOM else site.load(holder)
        function.each(lambda node: site.store(node, graph.DEFAULTS, found))

    defaults.each(store)


def give_back(site: Site, value: Var) -> None:
    site.scope.returns.include(value)
    site.scope.ends.add(ATOM)


def give(site: Site, value: Var) -> Var:
    site.scope.yields.include(value)
    return site.analysis.sent


def delegate(site: Site, awaitable: Var) -> Var:
    scope, ends = site.scope, site.analysis.var()

    def go_on(node: Node) -> None:
        scope.ended_awaits.add(site.at)
        scope.run(scope.routine.after_await[site.at])

    ends.each(go_on)
    return calls.delegate(site, awaitable, ends)


# Exceptions.

throw = models.throw


def split_group(site: Site) -> None:
    def vet(node: Node) -> None:
        if node.is_open and issubclass(node.base, BaseExceptionGroup):
            hooks = attributes.methods(site, node, ("derive", "split"))
            hooks.each_present(lambda _: site.refuse(f"splits {describe(node)}"))

    site.analysis.raised.each(vet)
    site.store(site.analysis.error, ITEMS, site.make(tuple, site.analysis.raised))


def leave_with_error(site: Site, method: Var, *receiver: Var) -> Var:
    raised = site.analysis.raised
    traceback = attributes.get(site, raised, "__traceback__")
    given = Arguments((*receiver, models.classes_of(site, raised), raised, traceback))
    return calls.call(site, method, given)


# `match`.


def match_keys(site: Site, subject: Var, keys: Var) -> Var:
    given = Arguments((values.items(site, keys), site.analysis.atom))
    return site.make(tuple, calls.method(site, subject, "get", given))


def match_class(site: Site, subject: Var, classes: Var, names: tuple[str, ...], count: int) -> Var:
    models.check_instance(site, classes, subject)
    found = site.analysis.var()
    for name in names:
        found.include(attributes.get(site, subject, name))

    def by_position(cls: Node) -> None:
        if cls.layout == "class":
            found.include(subject)
            listed = site.analysis.load(cls, ("names", dunders("match_args")[0]))
            listed.each_present(
                lambda name: found.include(attributes.get(site, subject, name.value))
            )

    if count:
        classes.each(by_position)
    return site.make(tuple, found)
