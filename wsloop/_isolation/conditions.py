"""The process-wide state that a proof can depend on. Each is checked again for every batch.

A function returns nothing if its condition holds, and otherwise the cause and the remedy.
"""

from __future__ import annotations

import asyncio
import codecs
import copyreg
import encodings
import functools
import gc
import locale
import logging
import sys
from collections.abc import Iterable
from types import BuiltinFunctionType
from typing import Any

from wsloop._isolation import allowed, heap, library
from wsloop._isolation.refusal import MOVE_OUT, UNPATCH

Fault = tuple[str, str] | None


def is_unpatched(value: Any) -> Fault:
    name = library.patched_name(value)
    return (
        None
        if name is None
        else (f"uses {library.place_of(value)}, whose `{name}` has been replaced", UNPATCH)
    )


def is_imported(module: Any) -> Fault:
    if heap.imported(module.__name__) is module:
        return None
    return f"imports `{module.__name__}`", "import it at the top of the module"


@functools.cache
def _codec_registries() -> tuple[list[list[object]], list[dict[str, object]]]:
    # No API lists the registered codecs and error handlers; the collector can find their holders.
    search, strict = encodings.search_function, codecs.lookup_error("strict")
    holders = gc.get_referrers(search, strict)
    return (
        [each for each in holders if type(each) is list and each[0] is search],
        [each for each in holders if type(each) is dict and each.get("strict") is strict],
    )


def _are_compiled(handlers: Iterable[object]) -> bool:
    return all(type(each) is BuiltinFunctionType and each.__self__ is None for each in handlers)


def has_standard_handlers(_: None) -> Fault:
    if _are_compiled(map(codecs.lookup_error, allowed.ERROR_HANDLERS)):
        return None
    return "could call an error handler that the program registered", MOVE_OUT


def has_standard_codecs(_: None) -> Fault:
    """Naming any encoding or error handler could run the program's own code."""
    searchers, handlers = _codec_registries()
    remedy = "write a common encoding's name in the call, as in .encode('utf-8')"
    if not searchers or not handlers:
        return "could call a codec, and gc.freeze() has hidden which there are", remedy
    if all(library.origin(each) for found in searchers for each in found) and all(
        _are_compiled(list(found.values())) for found in handlers
    ):
        return None
    return "could call a codec or an error handler that the program registered", remedy


def has_plain_locale(_: None) -> Fault:
    """The format `n` reads a static buffer, and may switch the process's locale to decode it."""
    if locale.setlocale(locale.LC_NUMERIC).partition(".")[0] in ("C", "POSIX"):
        return None
    cause = "could format a number by the locale, which is not safe on threads"
    return cause, "use an f-string whose format is written out and is not `n`"


def has_plain_numpy(_: None) -> Fault:
    numpy = sys.modules["numpy"]
    options = numpy.get_printoptions()
    if numpy.geterrcall() is None and not (options["formatter"] or options.get("override_repr")):
        return None
    return "uses NumPy, which has a callback of the program's for errors or printing", MOVE_OUT


def has_no_reducer(cls: type) -> Fault:
    if not any(each is cls for each in copyreg.dispatch_table):
        return None
    return f"copies a {library.class_name(cls)}, which is registered with copyreg", MOVE_OUT


def has_standard_numbers(_: None) -> Fault:
    """A Fraction reads the attributes of whatever is registered as a number."""
    numbers, get_dump = sys.modules["numbers"], sys.modules["_abc"]._get_dump
    found = [each() for name in numbers.__all__ for each in get_dump(vars(numbers)[name])[0]]
    if all(each is None or library.has_compiled_code(each) for each in found):
        return None
    return "uses a Fraction, and a class of the program's is registered as a number", MOVE_OUT


def has_root_handler(_: None) -> Fault:
    if logging.root.handlers:
        return None
    return "logs before logging is set up", "call logging.basicConfig() first"


def has_no_task_factory(_: None) -> Fault:
    loop = asyncio._get_running_loop()
    if loop is None or loop.get_task_factory() is None:
        return None
    return "could start a task through the loop's task factory", "use asyncio.timeout()"
