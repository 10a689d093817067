"""Functions of numbers, text and bytes, and the objects that buffer those."""

from __future__ import annotations

import sys
from typing import Any

from wsloop._isolation import allowed, attributes, calls, library, values
from wsloop._isolation.graph import ITEMS, Node, Var
from wsloop._isolation.models.call import Call
from wsloop._isolation.site import per_node


def constant(c: Call) -> Var:
    return c.analysis.atom


def block(c: Call) -> None:
    c.analysis.blocks = c.analysis.releases_gil = True
    numeric(c)


def truth(c: Call) -> Var:
    c.use(c.everything(), values.TRUTH)
    return c.analysis.atom


def numeric(c: Call) -> Var:
    return c.use(c.everything(), values.NUMBER)


def scalar(c: Call) -> Var:
    return c.use(c.everything(), values.ANY)


def scalar_or_default(c: Call) -> Var:
    return c.site.union(scalar(c), c.everything(1))


def scalar_list(c: Call) -> Var:
    return c.site.make(list, scalar(c))


def echo(c: Call) -> Var:
    """It can give its arguments back, in a tuple or a dict."""
    found = c.site.union(scalar(c), values.all_used(c.site, values.ANY))
    is_dict = c.name in ("maketrans", "groupdict", "")
    return c.site.make_dict(found, found) if is_dict else c.site.make(tuple, found)


def text(c: Call) -> Var:
    return c.use(c.everything(), values.SHOW)


def _transcode(c: Call) -> None:
    names = {*c.given.literals[1:]}
    if c.count is None or c.given.keywords or c.given.named_rest:
        names.add(None)
    is_common = names <= allowed.ENCODINGS | allowed.ERROR_HANDLERS
    is_common = is_common and (c.count or 0) <= max(len(c.given.literals), 1)
    c.site.require("has_standard_handlers" if is_common else "has_standard_codecs")


def convert(c: Call) -> Var:
    _transcode(c)
    return text(c) if c.name == "str" else scalar(c)


def format_value(c: Call) -> Var:
    c.site.require("has_plain_locale")
    return text(c)


def fill_template(c: Call) -> Var:
    """A template can name attributes."""
    c.site.require("has_plain_locale")
    for layout in ("class", "function"):
        values.all_used(c.site, values.STRICT).each_of(layout, c.site.refuse_node)
    return plain(c)


def substitute(c: Call) -> Var:
    c.use(c.invoke(c.argument(1, "repl"), c.analysis.atom), values.ANY)
    return scalar(c)


def parse_time(c: Call) -> Var:
    if "_strptime" not in sys.modules:
        c.site.refuse("imports `_strptime`", "call strptime once before the tasks start")
    c.analysis.holds_locks = True
    c.site.require("is_unpatched", vars(sys.modules["_strptime"])["_strptime"])
    return plain(c)


def comparison(c: Call) -> Var:
    return c.use(c.everything(), values.COMPARE)


def operate(c: Call) -> Var:
    name = {"concat": "add"}.get(c.name, c.name.rstrip("_"))
    (symbol,) = (sign for sign, each in allowed.ARITHMETIC.items() if each == name)
    return values.binary(c.site, c.argument(0), c.argument(1), symbol)


# The library's Python functions, which may call any method of what they are given.


def plain(c: Call) -> Var:
    return c.use(c.everything(), values.STRICT)


def plain_list(c: Call) -> Var:
    return c.site.make(list, plain(c))


def derive(c: Call) -> Var:
    return c.site.union(plain(c), c.argument(0))


def statistic(c: Call) -> Var:
    found = c.site.union(plain(c), values.all_used(c.site, values.STRICT))
    found = found if "mode" in c.name or "median" in c.name else plain(c)
    return c.site.union(found, c.site.make(list, found))


def load_json(c: Call) -> Var:
    data = values.new_data(c.site)
    data.include(calls.call(c.site, c.keywords(), calls.Arguments((data,))))
    c.use(c.site.union(c.positional(), c.argument(None, "s", "strict")), values.STRICT)
    _refuse_class(c)
    return data


def _refuse_class(c: Call) -> None:
    c.argument(None, "cls").each_of("class", lambda _: c.site.refuse("passes `cls`"))


def dump_json(c: Call) -> Var:
    _refuse_class(c)
    c.use(c.keywords("default", "obj"), values.STRICT)
    pool = c.analysis.var()
    pool.include(c.argument(0, "obj"))
    pool.include(_encode(c.site, pool, c.argument(None, "default")))
    return c.analysis.atom


@per_node
def _encode(site: Any, node: Node, out: Var, default: Var) -> None:
    one = site.analysis.one(node)
    if node.layout == "atom" or not values.is_known(site, node):
        out.include(calls.call(site, default, calls.Arguments((one,))))
    elif node.layout == "mapping":
        out.include(site.load(node))
        values.use(site, values.items(site, one), values.COMPARE)
        if node.is_open:
            pairs = values.items(site, calls.method(site, one, "items", calls.NONE))
            values.use(site, pairs, values.COMPARE)
            out.include(values.items(site, pairs))
    else:
        if node.layout == "sequence":
            out.include(values.items(site, one))
        elif node.layout == "scalar":
            values.use(site, one, values.COMPARE)
        out.include(calls.call(site, default, calls.Arguments((one,))))


# Buffers.


def make_buffer(c: Call) -> Var:
    if c.name == "bytearray":
        _transcode(c)
    scalar(c)
    return c.analysis.one(c.site.new(c.callee.value))


def make_hash(c: Call) -> Var:
    """All kinds of hash, and HMAC, have the same methods."""
    plain(c)
    return c.analysis.one(c.site.new(sys.modules["_blake2"].blake2b))


def make_compressor(c: Call) -> Var:
    import zlib  # Here, as a Python may be built without it.

    scalar(c)
    return c.analysis.one(c.site.new(type(getattr(zlib, c.name)())))


def make_memoryview(c: Call) -> Var:
    scalar(c)
    return c.site.make(memoryview, c.everything(), "buffer")


def read_buffer(c: Call) -> Var:
    def one(node: Node) -> Var:
        site = c.site
        site.read(node)
        c.analysis.releases_gil |= library.place_of(node.base).startswith(
            ("_blake2", "_hash", "zlib")
        )
        if node.type is memoryview:
            c.use(site.load(node), values.TRUTH)
        if c.name == "__enter__":
            return c.analysis.one(node)
        if node.base is not bytearray and c.name not in ("copy", "readlines", "tolist"):
            return c.analysis.atom
        made = site.union(c.analysis.atom, c.analysis.one(site.new(node.base, "buffer")))
        return site.union(made, site.make(list, made))

    if c.name == "decode":
        _transcode(c)
    if c.name != "__exit__":
        c.use(c.everything(1), values.ANY)
    if c.name == "fromhex":
        return c.analysis.one(c.site.new(bytearray))
    return c.on_receiver("buffer", one)


def write_buffer(c: Call) -> Var:
    c.on_receiver("buffer", c.site.write)
    return read_buffer(c)


def pack_into(c: Call) -> None:
    for layout in ("array", "buffer"):
        c.everything().each_of(layout, c.site.write)
    scalar(c)


def reseed(c: Call) -> None:
    def one(node: Node) -> None:
        c.site.write(node)
        attributes.put_plainly(c.site, node, "gauss_next", c.analysis.atom)
        if node.type is not sys.modules["random"].Random:
            c.site.refuse_node(node)

    c.use(c.everything(1), values.STRICT)
    c.on_receiver("buffer", one)


def make_reader(c: Call) -> Var:
    c.use(c.items(0), values.ANY)
    c.use(c.everything(1), values.STRICT)
    row = c.site.make(list, c.analysis.atom)
    return c.site.make(sys.modules["_csv"].Reader, row, "iterator")


def make_writer(c: Call) -> Var:
    c.use(c.everything(1), values.STRICT)
    return c.site.make(
        sys.modules["_csv"].Writer, attributes.get(c.site, c.argument(0), "write"), "object"
    )


def write_row(c: Call) -> Var:
    c.use(c.argument(1), values.ANY)
    return c.invoke(c.on_receiver("object", lambda node: c.site.load(node, ITEMS)), c.analysis.atom)
