"""Which of a class's attributes and items are plain storage."""

from __future__ import annotations

import array
import collections
import functools
import threading
from collections.abc import MutableMapping
from types import FunctionType, ModuleType

from wsloop._races import model

READ, WRITE, SIZE = 1, 2, 4
SNAPSHOT = 64  # An atomic copy, which is the manual's way to loop over what others add to.

# What an object's attributes are, and what its items are.
OPAQUE, FIELDS, MODULE, THREAD_LOCAL, SEQUENCE, MAPPING, SET, SCALAR = range(8)

SEQUENCES = list, collections.deque, bytearray, array.array, collections.UserList
# werkzeug's and asgiref's: one object that shows each task its own values.
_CONTEXT_LOCALS = "Local", "LocalProxy"


def _inherited(kind: type, name: str) -> object:
    return next((vars(base)[name] for base in kind.__mro__ if name in vars(base)), None)


def _is_overridden(kind: type, *names: str) -> bool:
    """By the user, whose code is checked where it does the storing, and may take a lock first."""
    return any(
        type(method := _inherited(kind, name)) is FunctionType
        and model.is_checked(*model.origin(method.__globals__, method.__code__.co_filename))
        for name in names
    )


def of_attribute(kind: type, name: str) -> int:
    if issubclass(kind, ModuleType):
        return MODULE
    if issubclass(kind, threading.local):
        return THREAD_LOCAL
    has_storage = kind.__dictoffset__ or _inherited(kind, "__slots__") is not None
    if (
        not has_storage
        or isinstance(_inherited(kind, name), (property, functools.cached_property))
        or _is_overridden(kind, "__setattr__")
        or (kind.__name__ in _CONTEXT_LOCALS and type(_inherited(kind, "__init__")) is FunctionType)
    ):
        return OPAQUE
    return FIELDS


def of_items(kind: type) -> int:
    if kind in (int, float, str, bytes):
        return SCALAR
    if _is_overridden(kind, "__getitem__", "__setitem__"):
        return OPAQUE
    if issubclass(kind, SEQUENCES):
        return SEQUENCE
    if issubclass(kind, set):
        return SET
    return MAPPING if dict in kind.__mro__ or MutableMapping in kind.__mro__ else OPAQUE
