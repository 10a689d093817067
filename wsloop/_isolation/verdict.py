"""`wsloop.explain`."""

from __future__ import annotations

import asyncio
import contextvars
import math
import sys
from collections.abc import Coroutine
from dataclasses import dataclass
from types import CoroutineType
from typing import Any

from wsloop._isolation.analysis import Analysis
from wsloop._isolation.proof import prove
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

    It is judged alone, as if no other task had its arguments. The coroutine is left as it was:
    await it or close it afterwards.
    """
    if type(coro) is not CoroutineType:
        if asyncio.iscoroutine(coro):
            kind = type(coro).__name__
            return Verdict(False, f"a {kind} has no bytecode to check; use wsloop.spawn()")
        hint = "explain(work(...)), not explain(work)" if callable(coro) else "explain(work(...))"
        raise TypeError(f"explain() takes a coroutine, got {coro!r}; write {hint}")
    return judge(coro, math.inf)[0]


def judge(coro: Any, deadline_ns: float) -> tuple[Verdict, bool]:
    """The verdict on one step by itself, and whether it can release the GIL."""
    analysis = Analysis()
    try:
        plan = prove(analysis, [(coro, contextvars.copy_context())], deadline_ns)
    except Refusal as refusal:
        return Verdict(False, str(refusal)), False
    reason = f"{coro.cr_code.co_qualname}() changes nothing that other tasks can see"
    if plan.first_gate:
        reason = f"{coro.cr_code.co_qualname}() waits for its turn before it {plan.first_gate}"
    if has_gil() and not analysis.releases_gil:
        reason += ", but it never releases the GIL, so only free-threaded Python can overlap it"
    return Verdict(True, reason), analysis.releases_gil


def has_gil() -> bool:
    return sys.version_info < (3, 13) or sys._is_gil_enabled()
