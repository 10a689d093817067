"""What a loop tells the tools that watch it. Each tool is imported only if it is asked for."""

from __future__ import annotations

import weakref
from typing import TYPE_CHECKING

from wsloop._native.host import register_at_fork

if TYPE_CHECKING:
    from wsloop._loop.loop import BaseLoop

# The loops that have run and are not closed, by id, oldest first. The dict locks for itself.
_in_use: dict[int, weakref.ref[BaseLoop]] = {}
has_made_a_loop = False


def created(loop: BaseLoop) -> None:
    global has_made_a_loop
    has_made_a_loop = True
    if loop._options.check is not None:
        from wsloop._races import loops

        loops.check(loop, loop._options.check)
    if loop._options.stats:
        from wsloop import _stats

        _stats.watch(loop)


def started(loop: BaseLoop) -> None:
    """As each run begins, on the thread that runs it."""
    key = id(loop)
    if key in _in_use:
        return
    _in_use[key] = weakref.ref(loop, lambda _: _in_use.pop(key, None))
    if (loop._options.check or loop._options).whole_app:
        from wsloop import _notices

        _notices.announce(loop)


def closed(loop: BaseLoop) -> None:
    """Once its steps have ended."""
    has_run = _in_use.pop(id(loop), None) is not None
    if has_run and loop._options.whole_app:
        from wsloop import _notices

        _notices.conclude(loop)
    if loop._options.stats:
        from wsloop import _stats

        _stats.finish(loop)


def loops_in_use() -> list[BaseLoop]:
    return [loop for reference in _in_use.copy().values() if (loop := reference()) is not None]


register_at_fork(after_in_child=_in_use.clear)
