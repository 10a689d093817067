"""For `--stats`: the heavy tasks that stayed at home, and why."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from types import CodeType, CoroutineType
from typing import Any

from wsloop._isolation.lookout import HEAVY_NS
from wsloop._isolation.proof import Prover
from wsloop._isolation.refusal import Refusal
from wsloop._isolation.verdict import has_gil

_ALLOWANCE = 100_000


@dataclass
class HomeTask:
    """The heavy steps, run at home, of all the tasks that began in one coroutine function."""

    name: str
    reason: str
    seconds: float = 0.0
    steps: int = 0


class Census:
    """Under the loop lock. It costs a proof for each heavy step, so it is kept only on request."""

    def __init__(self, obstacle: Callable[[], str | None]) -> None:
        self._obstacle = obstacle
        self._tasks: dict[tuple[str, CodeType], HomeTask] = {}
        self._running = HomeTask("", "")

    def before_step(
        self, coro: CoroutineType[Any, Any, Any], was_heavy: bool, has_neighbour: bool
    ) -> None:
        """The reason must be found now: after its last step, a coroutine has nothing to show."""
        code = coro.cr_code
        entry = self._tasks.get((code.co_filename, code))
        if entry is None:
            entry = self._tasks[code.co_filename, code] = HomeTask(code.co_qualname, "")
        if was_heavy or not entry.reason:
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
        prover = Prover()
        try:
            prover.prove(coro, _ALLOWANCE)
        except Refusal as refusal:
            return str(refusal)
        if obstacle := self._obstacle():
            return f"isolated, but {obstacle}"
        if has_gil() and not prover.releases_gil:
            return "isolated, but it never releases the GIL; use free-threaded Python"
        if not has_neighbour:
            return "isolated, but no other task was ready beside it; start several together"
        return "isolated; these steps ran at home to be timed, or had no isolated neighbour"
