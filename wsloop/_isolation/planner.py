"""Decides when a batch is worth starting, and which steps go in it."""

from __future__ import annotations

import functools
import sys
import time
from types import BuiltinMethodType
from typing import Any

from wsloop._isolation.batch import Batch, Runner
from wsloop._isolation.lookout import Lookout, Record
from wsloop._isolation.proof import Prover
from wsloop._isolation.refusal import Refusal
from wsloop._isolation.verdict import has_gil

# These are guesses, checked only against the benchmarks.
CONVINCING_NS = 1_000_000  # One step this long is evidence enough; shorter ones need a second.
STEPS_PER_WORKER = 32
MAX_CHEAP_IN_A_ROW = 4  # Cheap steps join a batch only to bridge heavy ones.
NS_PER_VALUE = 1000  # The proof may look at one value for each so much of the step's time.
MIN_ALLOWANCE = 20_000
# Effort that gained nothing is not repeated for this many times as long, up to a limit.
BACKOFF = 50
MAX_BACKOFF_NS = 1_000_000_000

# A worker or the replay would call a replacement for one of these in the middle of a batch.
_LOOP_METHODS = ("call_at", "call_later", "call_soon", "create_future", "get_debug")


class Planner:
    """Under the loop lock."""

    def __init__(self, loop: Any, lookout: Lookout, workers: int) -> None:
        self._loop = loop
        self._lookout = lookout
        self._workers = workers
        self._batch: Batch | None = None
        lookout.planner = self

    def plan(self, record: Record) -> bool:
        """Start a batch at the head of the queue, whose record this is, if that pays."""
        began = time.monotonic_ns()
        task = self._lookout.movable_task(0)
        if task is None or (self._batch is not None and not self._batch.is_settled()):
            return False
        if self.obstacle() is None:
            latest = self._lookout.latest
            # New code is taken to be as heavy as an isolated step that ran just before it.
            witness = latest if record.is_new and latest and latest.is_isolated else record
            allowance = max(witness.wall_ns // NS_PER_VALUE, MIN_ALLOWANCE)
            prover = Prover()
            record.is_isolated = _proves(prover, task, allowance)
            if record.is_isolated and prover.computes and (prover.releases_gil or not has_gil()):
                if not self._is_heavy(witness, prover):
                    return False  # Time it again: the evidence may yet come.
                tasks, records = self._gather(prover, task, record, allowance)
                if len(tasks) > 1 and self._start(tasks, records, prover.blocks, began):
                    return True
        _back_off(record, time.monotonic_ns() - began)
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
        if sys.exception() is not None:
            return "the loop was started while an exception was being handled"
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

    def _is_heavy(self, record: Record, prover: Prover) -> bool:
        cost = record.wall_ns if prover.blocks else record.cpu_ns
        return cost >= CONVINCING_NS or (cost >= self._lookout.heavy_ns and record.streak > 1)

    def _gather(
        self, prover: Prover, head: Any, head_record: Record, allowance: int
    ) -> tuple[list[Any], list[Record]]:
        tasks, records = [head], [head_record]
        coroutines = {id(head.get_coro())}
        worthwhile = 1
        while len(tasks) < min(
            worthwhile + MAX_CHEAP_IN_A_ROW + 1, STEPS_PER_WORKER * self._workers
        ):
            task = self._lookout.movable_task(len(tasks))
            if task is None or id(task.get_coro()) in coroutines:
                break
            if not _proves(prover, task, allowance):
                break
            coroutines.add(id(task.get_coro()))
            record = self._lookout.record_of(task.get_coro())
            tasks.append(task)
            records.append(record)
            if record.is_new or record.streak:
                worthwhile = len(tasks)
        return tasks[:worthwhile], records[:worthwhile]

    def _start(self, tasks: list[Any], records: list[Record], blocks: bool, began: int) -> bool:
        runtime = self._loop._runtime
        try:
            runtime.start_workers()
        except RuntimeError:
            return False  # No thread to be had, and the program never asked for one.
        self.pause()  # A signal may have cut the last batch's own ending short.
        on_end = functools.partial(self._learn, records, blocks, began)
        self._batch = Batch(
            self._loop, tasks, self._lookout.headroom, runtime.crew.left_behind, on_end
        )
        self._batch.open()
        for _ in range(min(self._workers, len(tasks))):
            runtime.shared.inject(Runner(self._batch))
        return True

    def _learn(
        self, records: list[Record], blocks: bool, began: int, timings: list[tuple[int, int]]
    ) -> None:
        serial_ns = 0
        by_record: dict[Record, list[tuple[int, int]]] = {}
        for record, (wall_ns, cpu_ns) in zip(records, timings, strict=False):
            by_record.setdefault(record, []).append((wall_ns, cpu_ns))
            serial_ns += wall_ns if blocks else cpu_ns
        for record, own in by_record.items():
            record.is_new = False
            record.wall_ns, record.cpu_ns = (
                sum(each) // len(own) for each in zip(*own, strict=True)
            )
            record.streak = (
                record.streak + len(own) if record.wall_ns >= self._lookout.heavy_ns else 0
            )
        loss_ns = time.monotonic_ns() - began - serial_ns
        for record in by_record or records:
            _back_off(record, loss_ns)


def _proves(prover: Prover, task: Any, allowance: int) -> bool:
    try:
        prover.prove(task.get_coro(), allowance)
    except Refusal:
        return False
    return True


def _back_off(record: Record, wasted_ns: int) -> None:
    record.not_before_ns = time.monotonic_ns() + min(wasted_ns * BACKOFF, MAX_BACKOFF_NS)
