"""Gives a step its own decimal context. Tasks share theirs, and arithmetic sets its flags."""

from __future__ import annotations

import contextvars
import functools
import operator
import sys
from typing import Any

from wsloop._isolation import allowed

_settings = operator.attrgetter(*allowed.DECIMAL_SETTINGS)


@functools.cache
def _variable() -> contextvars.ContextVar[Any]:
    context = contextvars.Context()
    context.run(sys.modules["_decimal"].getcontext)
    return next(iter(context))


class PrivateContext:
    def __init__(self, context: contextvars.Context) -> None:
        """`context` is the step's copy of its task's."""
        self._context = context
        self._shared: Any = context.get(_variable())
        self._own = None if self._shared is None else self._shared.copy()
        if self._own is not None:
            context.run(_variable().set, self._own)
        self._holders = sys.getrefcount(self._own)

    def is_as_it_was(self) -> bool:
        """But for its flags. Otherwise later steps, or this task's later ones, would notice."""
        return self._own is None or (
            self._context[_variable()] is self._own
            and sys.getrefcount(self._own) == self._holders
            and _settings(self._own) == _settings(self._shared)
        )

    def hand_back(self) -> None:
        """In the task's context, once the step has finished."""
        if self._own is not None:
            for name in allowed.DECIMAL_SETTINGS:
                setattr(self._shared, name, getattr(self._own, name))
            for signal in filter(self._own.flags.get, self._own.flags):
                self._shared.flags[signal] = True
        last = self._context.get(_variable())
        if last is not self._own:
            _variable().set(last)


def private_context(context: contextvars.Context) -> PrivateContext | None:
    return PrivateContext(context) if sys.modules.get("_decimal") else None
