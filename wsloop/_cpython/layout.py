"""Refuse a patch release of CPython that has moved a private field since wsloop was compiled."""

from __future__ import annotations

import _socket
import contextvars
import sys

import cython

if not cython.compiled:
    from wsloop._cpython.fields import (
        BUILT_FOR,
        code_fits,
        dict_fits,
        frame_fits,
        generator_fits,
        instance_fits,
        interpreter_fits,
        thread_fits,
    )
    from wsloop._io.sockets import fileno


def what_has_moved(context: contextvars.Context) -> str | None:
    """Called in that context, by a Python function whose first variable holds it."""
    frame = sys._getframe()
    code, key = frame.f_code, "key"
    table = {}
    table[key] = context
    if not thread_fits(context, sys.gettrace()):
        return "threads"
    if not code_fits(code, code.co_filename, code.co_linetable, code.co_code):
        return "code objects"
    if not frame_fits(frame, code, frame.f_globals, context):
        return "frames"
    if not dict_fits(table, key, context):
        return "dicts"
    generate = eval("lambda marker: (yield)")
    spent = generate(None)
    list(spent)
    if not generator_fits(generate(context), spent, context):
        return "generators"
    instance = type("Probe", (), {})()
    if not instance_fits(instance, vars(instance)):
        return "instances"
    if not interpreter_fits():
        return "interpreters"
    if fileno(_socket.SocketType.__new__(_socket.SocketType)) != -1:
        return "sockets"
    return None


def check() -> None:
    context = contextvars.Context()
    # A compiled function has no frame to look at.
    in_a_frame = eval("lambda context: look(context)", {"look": what_has_moved})
    moved = context.run(in_a_frame, context)
    if moved is not None:
        raise ImportError(
            f"this wsloop was compiled for Python {BUILT_FOR.decode()}, and Python "
            f"{sys.version.split()[0]} lays out its {moved} differently. Compile it for this one: "
            "pip install --force-reinstall --no-binary wsloop wsloop"
        )
