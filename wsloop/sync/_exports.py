"""Make a compiled class print under its public path."""

from __future__ import annotations

import cython

if not cython.compiled:
    from wsloop._cpython.classes import set_full_name


def export(kind: type, module: str) -> None:
    if kind.__module__ != module:
        set_full_name(kind, f"{module}.{kind.__name__}")
