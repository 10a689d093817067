"""Which code is the user's, and which would hold the loop lock in the mode being checked."""

from __future__ import annotations

import functools
from collections.abc import Iterable
from typing import Any

from wsloop._guard.classifier import Classifier, Kind, is_users_own
from wsloop._options import Mode, Options

INHERITS = 1  # It runs as its caller does.
SHARED = 2  # It holds the loop lock.
PARALLEL = 3  # Its coroutines do not.

_SHARED_KINDS = Kind.LIBRARY, Kind.ASYNCIO, Kind.LOCKING
# The finder's transports are asyncio's. They stand for the loop's own, which are a connection's.
_TRANSPORTS = "asyncio.selector_events", "asyncio.sslproto"

named: set[str] = set()  # In any loop's `parallel`. A set locks for itself.


def _longest_match(module: str, names: Iterable[str]) -> int:
    return max((len(name) for name in names if f"{module}.".startswith(f"{name}.")), default=0)


def origin(namespace: dict[str, Any], filename: str) -> tuple[str, str]:
    """The module and the file that some code counts as part of."""
    module = str(namespace.get("__name__"))
    if filename.startswith("<") and not filename.startswith("<frozen "):  # It is generated.
        filename = namespace.get("__file__") or (filename if module == "__main__" else "<frozen >")
    if module == "__main__" and namespace.get("__spec__") is not None:
        module = namespace["__spec__"].name
    return module, filename


def is_checked(module: str, filename: str) -> bool:
    """A template has no module."""
    if module == "None" or _longest_match(module, ["wsloop"]):
        return False
    return bool(_longest_match(module, named.copy())) or _is_users_own(module, filename)


_is_users_own = functools.cache(is_users_own)


class Model:
    """One loop's. Any thread may ask."""

    def __init__(self, options: Options) -> None:
        self.options = options
        self.is_service = options.mode is Mode.SERVICE
        self.frees_tasks = options.whole_app
        self.frees_marked = options.mode is not Mode.SINGLE_THREADED
        self.main: object = None  # What run_until_complete was given.
        self._classifier = Classifier(
            True, options.parallel_modules, options.neutral, options.serial, self.is_service
        )
        self.role = functools.cache(self._role)
        named.update(options.parallel_modules)

    def _role(self, module: str, filename: str) -> int:
        if _longest_match(module, ["wsloop"]) or module == "None":
            return INHERITS
        if self.is_service and module in _TRANSPORTS:
            return INHERITS
        kind = self._classifier.kind(module, filename)
        if kind in _SHARED_KINDS:
            return SHARED
        return PARALLEL if kind in (Kind.USER, Kind.FRAMEWORK) else INHERITS

    def __str__(self) -> str:
        names = self.options.parallel_modules
        return f"{self.options.mode.value} mode" + (f" for {', '.join(names)}" if names else "")
