"""From Python 3.14, `all_tasks` in a running loop lists only the tasks that its thread made.

Libraries import it by name, so the builtin itself trades definitions with one of ours for as long
as the guard's hooks are in.
"""

from __future__ import annotations

import asyncio

import cython

if not cython.compiled:
    from typing import Any

    from wsloop._cpython.objects import (
        address,
        arguments,
        forward,
        keywords,
        new_method,
        swap_field,
        word_at,
    )

# A builtin's first two fields.
DEFINITION = object.__basicsize__
SELF = DEFINITION + 8


def all_tasks(loop: Any = None) -> Any:
    """With no running loop, asyncio looks at every thread."""
    running = asyncio._get_running_loop()
    asyncio._set_running_loop(None)
    try:
        return _original(running if loop is None else loop)
    finally:
        asyncio._set_running_loop(running)


def define(builtin: object, definition: int) -> None:
    """One word: a caller on another thread sees either definition, and both take the same call."""
    cython.cast(cython.p_ulonglong, address(builtin))[DEFINITION // 8] = definition


def called(_: Any, values: arguments, count: int, names: keywords) -> Any:
    return forward(all_tasks, values, count, names)


_builtin: Any = getattr(asyncio.tasks, "_c_all_tasks", None)
_original = new_method(None, b"all_tasks", called, b"all_tasks($module, /, loop=None)\n--\n\n")
_ours = word_at(_original, DEFINITION)
if _builtin is not None:
    _stock = word_at(_builtin, DEFINITION)
    swap_field(_original, SELF, _builtin.__self__)
    define(_original, _stock)


def cover_every_thread(wanted: bool) -> None:
    if _builtin is not None:
        define(_builtin, _ours if wanted else _stock)
