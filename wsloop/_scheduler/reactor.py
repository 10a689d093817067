"""A worker's own source of work: what makes it an event loop."""

from __future__ import annotations

import cython

if not cython.compiled:
    from wsloop._scheduler.parker import Parker


class Reactor:
    """Called by whichever thread has the worker."""

    def wait(self, parker: Parker | None) -> bool:
        """Look for events; given a parker, sleep until one or an unpark. True if any were found."""
        raise NotImplementedError

    def dispatch(self) -> int:
        """Wake the jobs whose events `wait` found."""
        raise NotImplementedError
