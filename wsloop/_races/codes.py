"""What the finder knows about each code object, worked out when it first runs."""

from __future__ import annotations

import cython

from wsloop import _tasks
from wsloop._cpython import operands
from wsloop._races import model

if not cython.compiled:
    from typing import Any

    from wsloop._cpython.frames import code_address, frame_code, frame_globals
    from wsloop._races.actors import Span
    from wsloop._races.shadows import Shadow

# Marks. Under an UNSEEN frame, an import or a finalizer, nothing counts as an access.
UNSEEN = 1
SERIAL = 2
MARKED_PARALLEL = 3

CONSTRUCTORS = "__init__", "__post_init__", "__attrs_post_init__", "__setstate__"

codes: dict[int, Code] = {}  # By address. Each keeps its code object, and so its address.
rules: dict[tuple[str, str], Any] = {}  # By module and qualified name. `primitives` fills it.


class Site:
    """One instruction that may touch shared state."""

    if not cython.compiled:
        code: Any
        operation: int
        writes: bool
        deletes: bool
        slot: int
        slots: int
        arguments: int
        is_sole_argument: bool
        name: str
        positions: Any
        runs: int  # Since it last ordered anything, or its code was refreshed.
        # What it did last time, which it mostly does again:
        span: Span | None
        shadow: Shadow | None
        key: Any
        kind: Any  # Its subject's class, or what it called.
        kind_address: int
        verdict: Any  # That class's Shape, or that call's Effect.
        rivals: set[Site] | None  # Its races with these have been reported.


class Code:
    if not cython.compiled:
        code: Any
        module: str
        filename: str
        is_checked: bool
        constructs: bool
        mark: int
        sites: list[Site | None] | None  # By instruction.
        watched: list[Site]  # The same, with no gaps.
        on_entry: Any  # These three are None, or a function and the slots of its arguments.
        on_return: Any
        on_exit: Any
        is_heard: bool  # Its own events are switched on.
        step: int  # The counts of runs are this step's.
        runs: int  # Entries and exits.
        is_muted: bool  # In part.
        model: Any  # The last to be asked, and its answer.
        role: int

    def refresh(self, step: int) -> int:
        self.step, self.runs = step, 0
        for site in self.watched:
            site.runs = 0
        return 0

    def role_in(self, asked: Any) -> int:
        if asked is not self.model:
            role = asked.role(self.module, self.filename)
            self.model, self.role = asked, role
        return self.role


def code_of(frame: int) -> Code:
    known = codes.get(code_address(frame))
    if known is None:
        known = codes.setdefault(
            code_address(frame), study(frame_code(frame), frame_globals(frame))
        )
    return known


def study(code: Any, namespace: dict[str, Any]) -> Code:
    known: Code = Code.__new__(Code)
    known.code, known.watched = code, []
    known.module, known.filename = model.origin(namespace, code.co_filename)
    if code.co_name in ("<module>", "__del__"):
        known.mark = UNSEEN
    elif code is SERIAL_WRAPPER:
        known.mark = SERIAL
    elif code is PARALLEL_WRAPPER:
        known.mark = MARKED_PARALLEL
    elif model.is_checked(known.module, known.filename):
        known.is_checked = True
        known.constructs = code.co_name in CONSTRUCTORS and code.co_argcount > 0
        known.sites = sites_in(code)
        known.watched = list(filter(None, known.sites))
    rule = rules.get((known.module, code.co_qualname))
    if rule is not None:
        known.on_entry, known.on_return, known.on_exit = rule.bind(code)
    return known


def sites_in(code: Any) -> list[Site | None]:
    sites: list[Site | None] = [None] * (len(code.co_code) // 2)
    for use in operands.uses(code):
        site: Site = Site.__new__(Site)
        site.code, site.operation, site.name = code, use.operation, use.name
        site.writes, site.deletes = use.changes != "", use.changes == "delete"
        site.slot, site.slots, site.arguments = use.slot, use.slots, use.arguments
        site.positions, site.is_sole_argument = use.positions, use.is_sole_argument
        sites[use.offset // 2] = site
    return sites


def wrapper_of(decorator: Any) -> Any:
    namespace: dict[str, Any] = {}
    exec("async def sample(): pass", namespace)  # One that we compiled would not be a function.
    return decorator(namespace["sample"]).__code__


SERIAL_WRAPPER = wrapper_of(_tasks.serial)
PARALLEL_WRAPPER = wrapper_of(_tasks.parallel)
