"""tokio's work-stealing scheduler for asyncio."""

from importlib import import_module as _import_module
from importlib.util import find_spec as _find_spec
from typing import TYPE_CHECKING as _TYPE_CHECKING

if str(getattr(_find_spec("wsloop._cpython.compat"), "origin", "")).endswith(".py"):
    raise ImportError(
        f"wsloop in {__path__[0]} is not compiled for this Python. Run `make build` in its "
        "checkout, or install it with pip and run from another directory"
    )

from wsloop import _running
from wsloop._isolation.verdict import explain
from wsloop._loop.loop import WSLoop
from wsloop._running import install, new_event_loop, run
from wsloop._tasks import block_in_place, parallel, serial, spawn, spawn_blocking, yield_now

__version__ = "0.1.0"
__all__ = [
    "CancellationToken",
    "JoinSet",
    "WSLoop",
    "block_in_place",
    "explain",
    "install",
    "new_event_loop",
    "parallel",
    "run",
    "select",
    "serial",
    "spawn",
    "spawn_blocking",
    "yield_now",
]
if _running.has_policies():
    __all__ += ["EventLoopPolicy", "WSPolicy"]

WSLoop.__module__ = "wsloop"
Loop = WSLoop  # This and EventLoopPolicy are uvloop's names, so that only the module's changes.

if _TYPE_CHECKING:
    import asyncio
    from typing import Unpack

    from wsloop._options import LoopOptions
    from wsloop.sync._cancellation_token import CancellationToken
    from wsloop.sync._joinset import JoinSet
    from wsloop.sync._select import select

    class WSPolicy(asyncio.DefaultEventLoopPolicy):
        def __init__(self, **options: Unpack[LoopOptions]) -> None: ...

    EventLoopPolicy = WSPolicy
else:
    # Imported on first use, so that a program that only wants the loop does not pay for them.
    _TOOLKIT = {
        "CancellationToken": "_cancellation_token",
        "JoinSet": "_joinset",
        "select": "_select",
    }

    def __getattr__(name: str) -> object:
        if name in ("fs", "sync", "time"):
            return _import_module(f"wsloop.{name}")
        if name in _TOOLKIT:
            globals()[name] = getattr(_import_module(f"wsloop.sync.{_TOOLKIT[name]}"), name)
            return globals()[name]
        if name not in ("WSPolicy", "EventLoopPolicy"):
            raise AttributeError(f"module 'wsloop' has no attribute {name!r}")
        try:
            return _running.policy_class()
        except RuntimeError as error:
            raise AttributeError(f"wsloop.{name} is unavailable: {error}") from None
