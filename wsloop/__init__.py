"""tokio's work-stealing scheduler for asyncio."""

from importlib.util import find_spec as _find_spec
from typing import TYPE_CHECKING as _TYPE_CHECKING

if str(getattr(_find_spec("wsloop._compat"), "origin", "")).endswith(".py"):
    raise ImportError(
        f"wsloop in {__path__[0]} is not compiled for this Python. Run `make build` in its "
        "checkout, or install it with pip and run from another directory"
    )

from wsloop import _running
from wsloop._isolation.verdict import explain
from wsloop._loop.loop import WSLoop
from wsloop._running import install, new_event_loop, run
from wsloop._tasks import block_in_place, parallel, serial, spawn, spawn_blocking, yield_now

__all__ = [
    "WSLoop",
    "block_in_place",
    "explain",
    "install",
    "new_event_loop",
    "parallel",
    "run",
    "serial",
    "spawn",
    "spawn_blocking",
    "yield_now",
]
if _running.has_policies():
    __all__ += ["EventLoopPolicy", "WSPolicy"]

Loop = WSLoop  # This and EventLoopPolicy are uvloop's names, so that only the module's changes.

if _TYPE_CHECKING:
    import asyncio
    from typing import Unpack

    from wsloop._options import LoopOptions

    class WSPolicy(asyncio.DefaultEventLoopPolicy):
        def __init__(self, **options: Unpack[LoopOptions]) -> None: ...

    EventLoopPolicy = WSPolicy
else:

    def __getattr__(name: str) -> object:
        if name not in ("WSPolicy", "EventLoopPolicy"):
            raise AttributeError(f"module 'wsloop' has no attribute {name!r}")
        try:
            return _running.policy_class()
        except RuntimeError as error:
            raise AttributeError(f"wsloop.{name} is unavailable: {error}") from None
