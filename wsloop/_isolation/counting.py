"""Stops threads from counting references to the small things that they all read.

Without the GIL, two threads that count references to one object are slower than one alone. A
number, a short string or a tuple of these has no finalizer and no weak references, so nothing can
tell that it has become immortal. A global list or dict of these is left for the collector to free.
"""

from __future__ import annotations

import collections
import gc
import sys

import cython

from wsloop._isolation.library import is_compiled

if not cython.compiled:
    from collections.abc import Iterable
    from typing import Any

    from wsloop._cpython.heap import (
        defer_counting,
        is_counted,
        is_leaf,
        is_scalar,
        make_immortal,
    )

# Reads of a larger table are spread thinly enough. These are guesses.
MAX_TABLE = 4096
MAX_ROW = 64
MAX_BYTES = 256
# What a process may spend in all: some megabytes at worst. A race only blurs the limits.
immortals_left = 100_000
deferrals_left = 4096

_Field = type(vars(collections.namedtuple("Probe", "field"))["field"])


def candidates(members: dict[Any, list[tuple[int, list[Any]]]], codes: Iterable[Any]) -> list[Any]:
    """The scalars and tuples that several steps can read, global tables, and named tuples' fields.

    The list hides no death from the proof, as globals hold the only ones that could be noticed.
    """
    # CPython makes constants immortal itself, except in code that came through `compile`.
    found = [each for code in codes for each in code.co_consts if _is_wanted(each)]
    for node, groups in members.items():
        objects = [each for owner, group in groups if owner < 0 for each in group[: MAX_TABLE + 1]]
        parts: list[Any] = []
        if node.layout == "namespace":
            parts = [node.value.get(name) for name in node.readers.keys() - node.writers.keys()]
            for each in parts:
                if (type(each) is list or type(each) is dict) and _is_plain(each, 3):
                    found.append(each)
        elif node.layout == "class":
            if type(node.value) is type and not is_compiled(node.value):
                parts = [each for cls in node.value.__mro__[:-1] for each in vars(cls).values()]
                found += [each for each in parts if type(each) is _Field]
        elif node.readers and not node.writers and len(objects) <= MAX_TABLE:
            for each in objects:
                if len(parts) > MAX_TABLE * 4 or (_is_table(each) and len(each) > MAX_TABLE):
                    break
                parts += [each, *_contents(each)]
        for each in parts[:]:
            if len(parts) < MAX_TABLE * 4 and is_leaf(each) and len(each) <= MAX_ROW:
                parts += _contents(each)  # The heap has only a sample of these.
        found += [each for each in parts if _is_wanted(each)]
    return found


def _is_wanted(value: Any) -> bool:
    return is_counted(value) and (
        _is_value(value) or (type(value) is tuple and _is_plain(value, 2))
    )


def _is_value(value: Any) -> bool:
    return is_scalar(value) or type(value) is getattr(sys.modules.get("_decimal"), "Decimal", None)


def _is_table(value: Any) -> bool:
    return type(value) is list or type(value) is dict or type(value) is tuple


def _contents(value: Any) -> list[Any]:
    return [*value, *value.values()] if type(value) is dict else gc.get_referents(value)


def _is_plain(value: Any, depth: int) -> bool:
    """A small table of scalars, or of such tables."""
    if is_scalar(value) or not depth or not _is_table(value) or len(value) > MAX_TABLE:
        return is_scalar(value)
    if not is_leaf(value):
        if len(value) > MAX_ROW:
            return False
        for each in _contents(value):
            if not _is_plain(each, depth - 1):
                return False
    return True


def relieve(shared: list[Any]) -> None:
    global deferrals_left
    number = getattr(sys.modules.get("_decimal"), "Decimal", None)
    if isinstance(number, type) and is_compiled(number):
        make_immortal(number)  # Freeing each one counts a reference to its class.
    for each in shared:
        if type(each) is not list and type(each) is not dict and type(each) is not _Field:
            pin(each)
        elif deferrals_left > 0:
            deferrals_left -= defer_counting(each)


def pin(value: Any) -> bool:
    """Return True if it is immortal now."""
    global immortals_left
    if not is_counted(value):
        return is_scalar(value) or type(value) is tuple
    if type(value) is tuple and len(value) <= MAX_TABLE:
        for part in value:
            if (type(part) is tuple and len(part) > 16) or not pin(part):
                return False
    elif not _is_value(value) or sys.getsizeof(value) > MAX_BYTES:
        return False
    if immortals_left <= 0 or not make_immortal(value):
        return False
    immortals_left -= 1
    return True
