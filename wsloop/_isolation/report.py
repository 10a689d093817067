"""For `--stats`: the heavy tasks that stayed at home, and why."""

from __future__ import annotations

import time
from collections.abc import Callable
from dataclasses import dataclass
from types import CodeType, CoroutineType
from typing import Any

from wsloop._isolation.sampler import HEAVY_NS
from wsloop._isolation.verdict import has_gil, judge

_PROOF_NS = 200_000_000


@dataclass
class HomeTask:
    """The heavy steps, run at home, of all the tasks that began in one coroutine function."""

    name: str
    reason: str
    seconds: float = 0.0
    steps: int = 0


class HomeReport:
    """Under the loop lock. It costs a proof for each kind of step, so it is only on request."""

    def __init__(self, obstacle: Callable[[], str | None]) -> None:
        self._obstacle = obstacle
        self._tasks: dict[tuple[str, CodeType], HomeTask] = {}
        self._running = HomeTask("", "")

    def before_step(
        self, coro: CoroutineType[Any, Any, Any], history: Any, has_neighbour: bool
    ) -> None:
        """The reason must be found now: after its last step, a coroutine has nothing to show."""
        code = coro.cr_code
        entry = self._tasks.get((code.co_filename, code))
        if entry is None:
            entry = self._tasks[code.co_filename, code] = HomeTask(code.co_qualname, "")
        if history.reason is not None:
            entry.reason = history.reason
        elif history.streak == 1 or not entry.reason:
            entry.reason = self._reason(coro, has_neighbour)
        self._running = entry

    def after_step(self, wall_ns: int) -> None:
        if wall_ns >= HEAVY_NS:
            self._running.seconds += wall_ns / 1e9
            self._running.steps += 1

    def heaviest(self) -> list[HomeTask]:
        heavy = [entry for entry in self._tasks.values() if entry.steps]
        return sorted(heavy, key=lambda entry: -entry.seconds)

    def _reason(self, coro: CoroutineType[Any, Any, Any], has_neighbour: bool) -> str:
        verdict, releases_gil = judge(coro, time.monotonic_ns() + _PROOF_NS)
        if not verdict:
            return verdict.reason
        if obstacle := self._obstacle():
            return f"isolated, but {obstacle}"
        if has_gil() and not releases_gil:
            return "isolated, but it never releases the GIL; use free-threaded Python"
        if not has_neighbour:
            return "isolated, but no other task was ready beside it; start several together"
        return "isolated; these steps ran at home to be timed, or had no isolated neighbour"
