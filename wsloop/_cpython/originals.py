"""Tell the standard library's own functions from what a tool has put in their place."""

from __future__ import annotations

import sys
from asyncio import futures, tasks
from types import BuiltinFunctionType, CodeType, FunctionType, MethodDescriptorType, ModuleType

# The code that each function had when it was first found to be original. A dict locks for itself.
_first_code: dict[FunctionType, CodeType] = {}
# nest_asyncio puts these in place of the C classes.
_PURE_PYTHON = vars(tasks)["_PyTask"], vars(futures)["_PyFuture"]


def _is_standard(module: object) -> bool:
    return str(module).partition(".")[0] in sys.stdlib_module_names


def is_standard_function(value: object, name: str) -> bool:
    """Whatever has since been done to its code."""
    return (
        type(value) is FunctionType
        and value.__code__.co_name == name
        and _is_standard(value.__globals__.get("__name__"))
    )


def is_original(value: object, name: str) -> bool:
    """Whether this can be what the standard library defines under that name."""
    if type(value) is FunctionType:
        code = value.__code__
        if value in _first_code:
            return _first_code[value] is code and code.co_name == name
        # ddtrace swaps a function's code for a call to a wrapper, which it holds as a constant.
        if not is_standard_function(value, name) or any(map(callable, code.co_consts)):
            return False
        return _first_code.setdefault(value, code) is code
    if type(value) in (BuiltinFunctionType, MethodDescriptorType, ModuleType):
        return getattr(value, "__name__", None) == name
    return (
        isinstance(value, type)
        and value.__name__ == name
        and _is_standard(value.__module__)
        and value not in _PURE_PYTHON
    )
