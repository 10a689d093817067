"""Which poller a new loop gets."""

from __future__ import annotations

import os
import sys

from wsloop._io.pollers import CompletionPort, Epoll, Kqueue, Poller, queue_name
from wsloop._io.ring import Uring
from wsloop._io.selector import Poll

# Linux's names are accepted everywhere, so that one setting serves a whole team.
_OWN = "iocp" if sys.platform == "win32" else queue_name() or "poll"
NAMES = sorted({"epoll", "io_uring", "poll", _OWN})


def new_poller(bell_fd: int, batches_reads: bool = True) -> Poller:
    """The one that WSLOOP_POLLER names, or the next best where the system lacks or forbids it."""
    typed = os.environ.get("WSLOOP_POLLER", "")
    name = "_".join(typed.lower().replace("-", " ").split()) or "epoll"
    if name not in NAMES:
        raise ValueError(
            f"WSLOOP_POLLER must be one of {', '.join(NAMES)}, got {typed!r}; "
            "unset it to get this system's default"
        )
    if sys.platform == "win32":
        return CompletionPort(bell_fd)
    if name == "poll" or not queue_name():
        return Poll(bell_fd)
    if queue_name() == "kqueue":
        return Kqueue(bell_fd)
    if name == "io_uring" and batches_reads:
        try:
            return Uring(bell_fd)
        except OSError:
            pass
    return Epoll(bell_fd)
