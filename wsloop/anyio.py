"""anyio on wsloop. anyio's list of backends is closed, so this is its asyncio backend."""

from __future__ import annotations

import functools
from collections.abc import Awaitable, Callable
from typing import Any, Literal, TypeVar, TypeVarTuple, Unpack

from wsloop import _options
from wsloop._options import LoopOptions
from wsloop._running import new_event_loop

__all__ = ["backend", "run"]

_T = TypeVar("_T")
_Args = TypeVarTuple("_Args")


def backend(
    *, debug: bool | None = None, **options: Unpack[LoopOptions]
) -> tuple[Literal["asyncio"], dict[str, Any]]:
    """The value for the `anyio_backend` fixture, and the arguments of `start_blocking_portal`."""
    factory = functools.partial(new_event_loop, **_options.reusable(options))
    return "asyncio", {"loop_factory": factory, "debug": debug}


def run(
    func: Callable[[*_Args], Awaitable[_T]],
    *args: *_Args,
    debug: bool | None = None,
    **options: Unpack[LoopOptions],
) -> _T:
    """As anyio.run, on a new wsloop loop."""
    import anyio  # Not a dependency of wsloop's: whoever calls this has it.

    if not callable(func):
        raise TypeError(
            f"wsloop.anyio.run needs an async function, got {func!r}; as with anyio.run, write "
            "run(main, *args) rather than run(main(*args))"
        )
    name, backend_options = backend(debug=debug, **options)
    return anyio.run(func, *args, backend=name, backend_options=backend_options)
