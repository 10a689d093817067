"""Calls whose effects home makes, in the step's turn: output, logging, timers and primitives."""

from __future__ import annotations

import asyncio
import logging
import sys
from types import CoroutineType

from wsloop._isolation import allowed, calls, values
from wsloop._isolation.graph import ATOM, ITEMS, Node, Var
from wsloop._isolation.models.call import Call


def print_values(c: Call) -> None:
    site, analysis = c.site, c.analysis
    shown = c.use(site.union(c.positional(), c.argument(None, "sep", "end")), values.SHOW)
    c.use(c.argument(None, "flush"), values.TRUTH)
    stdout = site.load(analysis.static(vars(sys), "namespace"), "stdout")
    for stream in (stdout, c.argument(None, "file")):
        calls.method(site, stream, "write", calls.Arguments((shown,)))
        if any(name == "flush" for name, _ in c.given.keywords) or c.given.named_rest:
            calls.method(site, stream, "flush", calls.NONE)


def output(c: Call) -> Var:
    c.argument(0).each_of("stream", lambda node: c.analysis.stands_in(c.site, node))
    return c.analysis.atom


def log(c: Call) -> Var:
    site, analysis = c.site, c.analysis
    site.require("is_unpatched", logging.Logger)
    loggers = c.argument(0)
    if c.callee.place == f"logging.{c.name}":
        loggers = site.load(analysis.static(vars(logging), "namespace"), "root")
        site.require("has_root_handler")
    loggers.each(lambda node: _log_to(c, node))
    start = 0 if c.callee.place == f"logging.{c.name}" else 1
    shown = site.union(c.positional(start), c.argument(None, "msg", "level", "exc_info"))
    c.use(shown, values.ANY)
    c.use(c.keywords("msg", "level", "exc_info"), values.STRICT)
    if c.name == "exception" or c.given.keywords or c.given.named_rest:
        c.use(analysis.raised, values.SHOW)
    return analysis.atom


def _log_to(c: Call, node: Node) -> None:
    if node.layout == "logger":
        c.analysis.stands_in(c.site, node)
    elif node is not ATOM:
        c.site.refuse_node(node)


def warn(c: Call) -> None:
    if not c.site.scope.is_library:
        c.site.refuse("calls `warnings.warn`, which remembers what it has shown")
    c.use(c.everything(), values.ANY)


def read_variable(c: Call) -> Var:
    return c.site.union(c.on_receiver("variable", c.site.load), c.argument(1))


def decimal_context(c: Call) -> Var:
    """Each step has a copy of its task's context."""
    c.analysis.decimal_site = c.site
    given = c.everything()
    given.each(lambda node: node.layout in ("atom", "context") or c.site.refuse_node(node))
    return c.analysis.one(c.site.new(sys.modules["decimal"].Context, "context"))


def itself(c: Call) -> Var:
    return c.argument(0)


def _ready(c: Call, result: Var) -> Var:
    return c.site.make(CoroutineType, result, "ready")


def sleep(c: Call) -> Var:
    _refuse_classes(c, c.argument(0, "delay"))
    return c.analysis.one(c.site.new(CoroutineType, "sleep"))


def _refuse_classes(c: Call, delay: Var) -> None:
    """Home does arithmetic on a delay."""
    delay.each(
        lambda node: c.site.refuse_node(node) if node.is_open else values.is_known(c.site, node)
    )


def make_timeout(c: Call) -> Var:
    _refuse_classes(c, c.everything())
    c.site.require("is_unpatched", asyncio.Timeout)
    return c.analysis.one(c.site.new(asyncio.Timeout))


def pass_timeout(c: Call) -> Var:
    def one(node: Node) -> Var:
        c.site.write(node)
        return c.analysis.one(node)

    c.site.require("is_unpatched", asyncio.Timeout)
    return _ready(c, c.on_receiver("timeout", one))


def give_up_waiting(c: Call) -> Var:
    """What wait_for does if it is given no time at all. It starts a task, and waits for it."""
    if c.site.scope.code.co_qualname != "wait_for" or not c.site.scope.is_library:
        c.site.refuse(f"calls `asyncio.{c.name}`, which starts a task")
    c.site.require("has_no_task_factory")
    c.argument(0).each(
        lambda node: node.layout in ("frame", "sleep", "ready") or c.site.refuse_node(node)
    )
    return sleep(c) if c.name == "_cancel_and_wait" else c.analysis.nothing


def use_primitive(c: Call, name: str) -> Var:
    def one(node: Node) -> Var:
        site = c.site
        site.require("is_unpatched", node.type)
        c.analysis.stands_in(site, node)
        if name != "acquire":
            c.analysis.waits[site] = node, name
        if name.startswith("put"):
            site.store(node, ITEMS, c.everything(1))
        if node.type is asyncio.PriorityQueue and name.startswith(("put", "get")):
            c.use(site.load(node), values.COMPARE)
        return site.load(node) if name.startswith("get") else c.analysis.atom

    c.argument(0).each(
        lambda node: node.layout in ("primitive", "atom") or c.site.refuse_node(node)
    )
    return c.on_receiver("primitive", one)


def call_primitive(c: Call) -> Var:
    result = use_primitive(c, c.name)
    return _ready(c, result) if c.name in allowed.PRIMITIVE_WAITS else result


def enter_primitive(c: Call) -> Var:
    return _ready(c, use_primitive(c, "acquire"))


def leave_primitive(c: Call) -> Var:
    return _ready(c, use_primitive(c, "release"))
