"""Decides when a batch is worth starting, and which steps go in it."""

from __future__ import annotations

import functools
import sys
import time
import traceback
from types import BuiltinMethodType
from typing import Any

from wsloop._cpython import patches
from wsloop._isolation import counting, dispatch, gates, library, threads
from wsloop._isolation.analysis import Analysis
from wsloop._isolation.batch import Batch, read_clocks
from wsloop._isolation.interpreter import settings
from wsloop._isolation.proof import Plan, prove
from wsloop._isolation.refusal import Costly, Refusal
from wsloop._isolation.sampler import Sampler, StepHistory
from wsloop._isolation.verdict import has_gil
from wsloop._scheduler.launch import workers_are_deep_enough

# These are guesses, checked only against the benchmarks.
CONVINCING_NS = 1_000_000  # One step this long is evidence enough; shorter ones need a second.
STEPS_PER_WORKER = 32
MAX_CHEAP_IN_A_ROW = 4  # Cheap steps join a batch only to bridge heavy ones.
# A proof may take this share of the time that such steps have taken or are about to.
PROOF_SHARE = 0.03
PROOF_SHARE_WITH_GIL = 0.015
DATA_SHARE = 0.2  # Of a batch's time, to look through its data once the code has passed.
MIN_PROOF_NS = 1_000_000
# A step on a worker is suspected of contention after so many times what one took at home.
SUSPICIOUS = 2.2
MIN_SUSPICIOUS_NS = 10_000_000
# Effort that gained nothing is not repeated for this many times as long, up to a limit.
BACKOFF = 100
MAX_BACKOFF_NS = 60_000_000_000

# A worker or the replay would call a replacement for one of these in the middle of a batch.
_LOOP_METHODS = ("call_at", "call_later", "call_soon", "create_future", "get_debug")

_CONTENDED = (
    "isolated, but slower on the workers, which all count references to the same objects; "
    "copy what the inner loop reads into the task, or use wsloop.spawn()"
)
_NO_GAIN = "isolated, but its steps mostly waited for their turn, or had to be run again at home"


class Planner:
    """Under the loop lock."""

    def __init__(self, loop: Any, sampler: Sampler, workers: int) -> None:
        self._loop = loop
        self._sampler = sampler
        self._workers = workers
        self._batch: Batch | None = None
        self._made_ns = time.monotonic_ns()
        self._wasted_ns = 0  # On attempts that started no batch, of any kind of step.
        self.steps_moved = 0
        sampler.planner = self

    def plan(self, history: StepHistory) -> bool:
        """Start a batch at the head of the queue, whose history this is, if that pays."""
        began = time.monotonic_ns()
        # New code is taken to be as heavy as the step that ran just before it.
        witness = self._sampler.latest or history if history.is_new else history
        if not self._is_heavy(witness, witness.wall_ns) or self._was_contended(history):
            return False
        if self._batch is not None and not self._batch.is_settled():
            return False
        self.pause()  # A signal may have cut the last batch's own ending short.
        histories = self._neighbours()
        if len(histories) < 2:
            return False
        cpu_began = time.thread_time_ns()  # Time for which it was descheduled is not waste.
        if self.obstacle() is None:
            settings.enter(self)  # No finalizer may run between the proof and the batch.
            try:
                if self._try(history, witness, histories, began):
                    return True
            finally:
                settings.leave(self)
        wasted_ns = time.thread_time_ns() - cpu_began
        self._wasted_ns += wasted_ns
        _back_off(history, wasted_ns)
        return False

    def obstacle(self) -> str | None:
        """What keeps every step at home for now, if anything."""
        loop = self._loop
        if self._workers < 2 or loop._runtime is None:
            return "the loop has only one worker"
        if loop._debug:
            return "the loop is in debug mode"
        if sys.gettrace() is not None or sys.getprofile() is not None:
            return "a trace or profile function is set"
        if tool := gates.foreign_tool():
            return f"{tool} is watching through sys.monitoring"
        if sys.exception() is not None:
            return "the loop was started while an exception was being handled"
        if not patches.callbacks_are_unpatched():
            return "a tool has patched asyncio's callbacks or its clock"
        if not workers_are_deep_enough():
            return "the calling thread's stack is deeper than a worker's"
        for name in _LOOP_METHODS:
            method = getattr(loop, name)
            if type(method) is not BuiltinMethodType or method.__self__ is not loop:
                return f"the loop's `{name}` has been replaced"
        return None

    def pause(self) -> None:
        """The run has ended, perhaps by an exception in the middle of a batch."""
        if self._batch is not None:
            self._batch.end()

    def close(self) -> None:
        if self._batch is not None:
            self._batch.abandon()

    def _is_heavy(self, history: StepHistory, cost: int) -> bool:
        return cost >= CONVINCING_NS or (cost >= self._sampler.heavy_ns and history.streak > 1)

    def _was_contended(self, history: StepHistory) -> bool:
        """After a suspiciously long step, the next is timed at home: the jobs may be larger."""
        if history.suspected_ns <= 0:
            return False
        if not history.home_ns:
            return True
        suspected_ns, history.suspected_ns = history.suspected_ns, -1
        if history.home_ns * SUSPICIOUS < suspected_ns * 1.4:
            history.suspected_ns, history.reason = 0, _CONTENDED
            _back_off(history, suspected_ns)
        return not history.suspected_ns

    def _neighbours(self) -> list[StepHistory]:
        """The histories of the steps from the head of the queue on that may be worth moving."""
        sampler, now = self._sampler, time.monotonic_ns()
        histories: list[StepHistory] = []
        seen: set[int] = set()
        worthwhile = 0
        while len(histories) < min(
            worthwhile + MAX_CHEAP_IN_A_ROW + 1, STEPS_PER_WORKER * self._workers
        ):
            task = sampler.movable_task(len(histories))
            if task is None:
                break
            own = {id(task.get_coro()), id(sampler.handle_at(len(histories)).get_context())}
            history = sampler.record_of(task.get_coro())
            if own & seen or now < history.not_before_ns:
                break
            seen |= own
            histories.append(history)
            if history.is_new or history.streak:
                worthwhile = len(histories)
        return histories[:worthwhile]

    def _try(
        self, history: StepHistory, witness: StepHistory, histories: list[StepHistory], began: int
    ) -> bool:
        sampler = self._sampler
        tasks = [sampler.movable_task(at) for at in range(len(histories))]
        handles = [sampler.handle_at(at) for at in range(len(histories))]
        contexts = [each.get_context() for each in handles]
        # Between steps a handle lets go of its task, and the task of the future that woke it.
        holders = [tasks, *handles, *[[task._fut_waiter for task in tasks]] * 2]
        clocks = threads.clocks()
        others = clocks, read_clocks(clocks)
        is_full = len(histories) == STEPS_PER_WORKER * self._workers
        alike = histories.count(history) * (
            sampler.turn_length() / len(histories) if is_full else 1
        )
        at_stake = witness.wall_ns * min(alike + 1, 1000) + history.total_ns
        share = PROOF_SHARE_WITH_GIL if has_gil() else PROOF_SHARE
        # A program may have many kinds of step, so all their failures share one allowance.
        allowance = max(at_stake, began - self._made_ns) * share + MIN_PROOF_NS
        if self._wasted_ns > allowance and history.analysis is None:
            history.not_before_ns = began + int((self._wasted_ns - allowance) / share)
            return False
        deadline = began + max(at_stake * share, MIN_PROOF_NS)
        steps = [(task.get_coro(), context) for task, context in zip(tasks, contexts, strict=True)]
        # Most refusals show with two steps. Once those have passed, more effort is likely to pay.
        if history.analysis is None and self._prove(histories, steps[:2], deadline, []) is None:
            return False
        analysis: Any = history.analysis
        if not analysis.computes or (has_gil() and not analysis.releases_gil):
            history.analysis = None  # Later steps may do more.
            return False
        if not (analysis.blocks or self._is_heavy(witness, witness.cpu_ns)):
            return False  # It was only descheduled.
        plan = self._prove(
            histories, steps, deadline + witness.wall_ns * len(steps) * DATA_SHARE, holders
        )
        if plan is None:
            return False
        runtime, count = self._loop._runtime, len(plan.snapshots)
        try:
            left_behind = dispatch.start_workers(runtime)
        except RuntimeError:
            return False  # No thread to be had, and the program never asked for one.
        counting.relieve(plan.shared)
        on_end = functools.partial(self._learn, histories[:count], analysis.blocks, began)
        batch = self._batch = Batch(self._loop, sampler.headroom, left_behind, others, on_end)
        if not batch.open(tasks[:count], contexts, plan):
            batch.end()
            return False
        is_uniform = all(each is witness for each in histories[:count])
        if is_uniform and history.home_ns and not (history.suspected_ns or analysis.blocks):
            batch.suspect_ns = max(int(history.home_ns * SUSPICIOUS), MIN_SUSPICIOUS_NS)
        dispatch.run_on_workers(runtime, batch.work, min(self._workers, count))
        return True

    def _prove(
        self,
        histories: list[StepHistory],
        steps: list[tuple[Any, Any]],
        deadline: float,
        holders: list[Any],
    ) -> Plan | None:
        """For as many of the steps as can go together, if that is two or more."""
        leader = histories[0]
        while len(steps) > 1:
            is_reused = leader.analysis is not None
            analysis: Any = leader.analysis or Analysis()
            leader.analysis = None
            began = time.monotonic_ns()
            try:
                plan = prove(analysis, steps, deadline, holders)
            except Refusal as refusal:
                culprit = histories[refusal.index]
                culprit.reason = str(refusal)
                if isinstance(refusal, Costly):
                    return None
                if not is_reused:  # Otherwise it may be for what earlier steps did.
                    del steps[refusal.index :]
                    if culprit is not leader:
                        _back_off(culprit, time.monotonic_ns() - began)
            except Exception as error:
                if not _is_ours(error):
                    raise
                leader.reason = f"the proof failed with {error!r}; please report that"
                return None
            else:
                leader.analysis, leader.reason = analysis, None
                return plan
        return None

    def _learn(self, histories: list[StepHistory], blocks: bool, began: int, batch: Batch) -> None:
        self.steps_moved += len(batch.timings)
        leader, serial_ns = histories[0], 0
        by_history: dict[StepHistory, list[tuple[int, int]]] = {}
        for history, (wall_ns, cpu_ns) in zip(histories, batch.timings, strict=False):
            by_history.setdefault(history, []).append((wall_ns, cpu_ns))
            serial_ns += wall_ns if blocks else cpu_ns
        for history, own in by_history.items():
            history.is_new = False
            history.wall_ns, history.cpu_ns = (
                sum(each) // len(own) for each in zip(*own, strict=True)
            )
            is_heavy = history.wall_ns >= self._sampler.heavy_ns
            history.streak = history.streak + len(own) if is_heavy else 0
        if batch.suspected_ns:
            leader.suspected_ns, leader.home_ns = batch.suspected_ns, 0
            return
        loss_ns = time.monotonic_ns() - began - serial_ns
        if loss_ns > 0:
            leader.reason = _NO_GAIN
            for history in by_history or histories:
                _back_off(history, loss_ns)


def _is_ours(error: Exception) -> bool:
    """As against one that a signal handler of the program's raised during the proof."""
    return all(
        str(frame.f_globals.get("__name__")).startswith("wsloop.")
        or library.is_standard_code(frame.f_code)
        for frame, _ in traceback.walk_tb(error.__traceback__)
    )


def _back_off(history: StepHistory, wasted_ns: int) -> None:
    due_ns = time.monotonic_ns() + min(wasted_ns * BACKOFF, MAX_BACKOFF_NS)
    history.not_before_ns = max(history.not_before_ns, due_ns)
