"""Whether a module has been imported yet, cheaply enough to ask for every step."""

from __future__ import annotations

import sys

import cython

if not cython.compiled:
    from wsloop._cpython.guards import additions
    from wsloop._cpython.objects import uncounted
    from wsloop._native.system import atomic, peek, publish

modules = sys.modules
MODULES_ADDRESS = id(modules)


class Import:
    """Any thread may ask. A lookup would count references to objects that all threads share."""

    if not cython.compiled:
        name: str
        absent_at: atomic  # The state of sys.modules at the last miss. It orders nothing.

    def __init__(self, name: str) -> None:
        self.name = name

    def has_happened(self) -> bool:
        state = additions(cython.cast(dict, uncounted(MODULES_ADDRESS)))
        if state == peek(self.absent_at):
            return False
        if self.name in modules:
            return True
        publish(self.absent_at, state)
        return False
