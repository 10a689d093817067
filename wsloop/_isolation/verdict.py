"""`wsloop.explain`."""

from __future__ import annotations

import asyncio
import sys
from collections.abc import Coroutine
from dataclasses import dataclass
from types import CoroutineType
from typing import Any

from wsloop._isolation.proof import Prover
from wsloop._isolation.refusal import Refusal


@dataclass(frozen=True)
class Verdict:
    """Whether a task may leave the loop's thread, and why."""

    isolated: bool
    reason: str

    def __bool__(self) -> bool:
        return self.isolated

    def __str__(self) -> str:
        return f"{'isolated' if self.isolated else 'stays home'}: {self.reason}"


def explain(coro: Coroutine[Any, Any, Any]) -> Verdict:
    """Say whether the default mode may run `coro` on a worker, as things stand now.

    The coroutine is left as it was: await it or close it afterwards.
    """
    if type(coro) is not CoroutineType:
        if asyncio.iscoroutine(coro):
            kind = type(coro).__name__
            return Verdict(False, f"a {kind} has no bytecode to check; use wsloop.spawn()")
        hint = "explain(work(...)), not explain(work)" if callable(coro) else "explain(work(...))"
        raise TypeError(f"explain() takes a coroutine, got {coro!r}; write {hint}")
    prover = Prover()
    try:
        prover.prove(coro)
    except Refusal as refusal:
        return Verdict(False, str(refusal))
    reason = f"{coro.cr_code.co_qualname}() shares nothing mutable"
    if has_gil() and not prover.releases_gil:
        reason += ", but it never releases the GIL, so only free-threaded Python can overlap it"
    return Verdict(True, reason)


def has_gil() -> bool:
    return sys.version_info < (3, 13) or sys._is_gil_enabled()
