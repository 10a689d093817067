"""The proof that some steps can run side by side and give what they would one after another.

`analysis.py` finds all that the steps can read, write and call, and refuses what it does not know.
That leaves each object that exists already in one of three states:

1. No step writes it. Any number may read it, as nothing else runs during a batch.
2. One step writes it, and no other can reach it. A snapshot is taken, to undo that if need be.
3. It is *contested*. Each instruction that reads or writes it becomes a *gate*, where a step waits
   for its turn. So all steps use it in asyncio's order.

The proof reads the present heap and runs none of the program's code.
"""

from __future__ import annotations

import asyncio
import math
import weakref
from collections.abc import Sequence
from dataclasses import dataclass, field
from types import CodeType, CoroutineType, GeneratorType
from typing import Any, NoReturn

from wsloop._isolation import bytecode, counting, gates, graph, heap, library, stand_ins, undo
from wsloop._isolation.analysis import Analysis, Scope
from wsloop._isolation.graph import Node
from wsloop._isolation.refusal import MOVE_OUT, OWN_COPY, RETURN_IT, Refusal
from wsloop._isolation.site import Site, describe

_FRAMES = ("frame", "sleep", "woken", "getting")


@dataclass
class Plan:
    """What a batch needs in order to keep the proof's promise."""

    snapshots: list[list[undo.Snapshot]]  # For each step.
    gates: list[tuple[CodeType, int]] = field(default_factory=list)
    first_gate: str = ""  # For people.
    contested: list[Any] = field(default_factory=list)
    stand_ins: list[Any] = field(default_factory=list)  # Streams, loggers and primitives.
    timeouts: list[Any] = field(default_factory=list)  # That steps may leave.
    sets_timeouts: bool = False
    holds_locks: bool = False
    repr_guards: list[set[Any]] = field(default_factory=list)  # To clear of an undone step.
    shared: list[Any] = field(default_factory=list)  # Plain data that several steps read.
    # What another thread could change: the names that were looked up, or None for more than that.
    bindings: list[tuple[Any, ...]] | None = None


def prove(
    analysis: Analysis,
    steps: list[tuple[Any, Any]],
    deadline_ns: float = math.inf,
    holders: Sequence[Any] = (),
) -> Plan:
    """`steps` are coroutines with their contexts. Raises Refusal, which spoils the analysis.

    Its `index` is the step that was refused, or 0 if they were refused together. `holders` let go
    of what they refer to in the course of the batch.
    """
    try:
        _analyse(analysis, steps, deadline_ns)
        for (condition, _), (subject, site) in analysis.conditions.items():
            site.check(condition, subject)
        plan = Plan([undo.of_frames(coroutine) for coroutine, _ in steps])
        plan.sets_timeouts = ("is_unpatched", id(asyncio.Timeout)) in analysis.conditions
        _check_aliases(analysis)
        losing = _sort_writes(analysis, plan)
        _plan_stand_ins(analysis, plan, losing)
        if not analysis.heap.reads_data:
            plan.bindings = [
                each for each in analysis.heap.bindings if each[1] not in each[0].writers
            ]
        plan.shared = counting.candidates(analysis.heap.members, analysis.codes.values())
        _check_decimals(analysis, plan)
        plan.holds_locks = analysis.holds_locks
        plan.repr_guards = _repr_guards(analysis)
        plain = analysis.heap.plain
    finally:
        # Their references would hide what can die, and would keep it alive.
        analysis.heap = None
        analysis.queue.clear()
    _check_deaths(plan, losing, list(holders), plain, steps[0][0].cr_code)
    return plan


def _analyse(analysis: Analysis, steps: list[tuple[Any, Any]], deadline_ns: float) -> None:
    analysis.begin([context for _, context in steps])
    for index, (coroutine, _) in enumerate(steps):
        try:
            analysis.add_step(index, coroutine, deadline_ns)
        except Refusal as refusal:
            refusal.index = index
            raise
    sampled = analysis.heap.sampled
    if short := [
        node for node, key in sampled if any(each.writers for each in node.fields[key].nodes)
    ]:
        for node in short:
            node.needs_all = True
        _analyse(analysis, steps, deadline_ns)


def _check_decimals(analysis: Analysis, plan: Plan) -> None:
    """A step that may keep or change its copy of the context must be one that can be undone."""
    waits = plan.gates or ("has_no_task_factory", id(None)) in analysis.conditions
    if analysis.decimal_site and (
        waits or any(each.layout != "stream" for each in analysis.stand_ins)
    ):
        cause = "gets the decimal context in a step that also logs, or uses what is shared"
        analysis.decimal_site.refuse(cause, "set the context before the tasks start")


def _repr_guards(analysis: Analysis) -> list[set[Any]]:
    return [
        each.__closure__[each.__code__.co_freevars.index("repr_running")].cell_contents
        for node, groups in analysis.heap.members.items()
        if node.layout == "wrapper"
        for _, objects in groups
        for each in objects
    ]


def _check_aliases(analysis: Analysis) -> None:
    for location in analysis.heap.aliased:
        node = analysis.heap.node_at(location)
        for sites in (*node.readers.values(), *node.writers.values()) if node else ():
            cause = f"uses {describe(node)}, which is also the `__dict__` of an object or a module"
            next(iter(sites)).refuse(cause, "pass a copy")


def _sort_writes(analysis: Analysis, plan: Plan) -> list[Any]:
    """Returns containers of whatever the steps can drop from contested objects."""
    losing: list[Any] = []
    for node in analysis.written:
        groups = analysis.heap.members.get(node, ())
        is_shared = any(owner == heap.SHARED for owner, _ in groups)
        for key, writers in node.writers.items() if groups else ():
            how = undo.method_for(node, key)
            if not is_shared and all(undo.can_save(objects, how) for _, objects in groups):
                for owner, objects in groups:
                    for each in objects:
                        _take_snapshot(plan, owner, each, how, key, next(iter(writers)))
                continue
            _plan_gates(plan, node, key)
            objects = list({id(each): each for _, group in groups for each in group}.values())
            plan.contested += objects
            if how in ("attribute", "entry"):
                losing += [undo.Snapshot(each, how, key).held for each in objects] * 2
            elif any(writers.values()):
                losing += objects
    return losing


def _take_snapshot(plan: Plan, owner: int, target: Any, how: str, key: object, site: Site) -> None:
    snapshots = plan.snapshots[owner]
    if how == "timeout":
        plan.timeouts.append(target)
        snapshots += [undo.Snapshot(target, "attribute", name) for name in vars(target)]
    elif how != "frame" and library.place_of(type(target)) != "_asyncio.FutureIter":
        snapshots.append(undo.Snapshot(target, how, key))
    elif not any(each.target is target for each in snapshots):
        # Its snapshot would keep it from being closed when the step drops it.
        if type(target) is GeneratorType and bytecode.routine_of(target.gi_code).has_handlers:
            site.refuse(f"keeps the generator {target.__qualname__}(), which has a `try` or `with`")
        snapshots += undo.of_frames(target)


def _plan_gates(plan: Plan, node: Node, key: Any) -> None:
    writer = next(iter(node.writers[key]))
    if node.layout == "namespace":
        cause, remedy = f"writes the global `{key}`", RETURN_IT
    elif node.layout == "cell":
        cause, remedy = f"writes the outer variable `{node.label}`", RETURN_IT
    else:
        verb = "changes" if key is graph.ITEMS else f"sets the attribute `{key}` of"
        cause, remedy = f"{verb} {describe(node)}, which other code can reach", OWN_COPY
        if library.place_of(node.base) == "collections.defaultdict":
            remedy += "; reading a defaultdict can add to it, so use .get() or a plain dict"
    if not gates.AVAILABLE or node.layout in (*_FRAMES, "timeout", "stream"):
        writer.refuse(cause, remedy)
    readers = [*node.readers.get(key, ())]
    if key is not graph.ITEMS:
        readers += node.readers.get(graph.ATTRIBUTES, ())
    for site in dict.fromkeys(each.outermost for each in (*node.writers[key], *readers)):
        if site.scope.is_library or not _follows_work(site, set()):
            writer.refuse(cause, remedy)
        plan.gates.append((site.scope.code, site.scope.routine.instructions[site.at].offset))
    plan.first_gate = plan.first_gate or cause


def _follows_work(site: Site, seen: set[Site]) -> bool:
    """Whether anything long can be over by the time a step gets here. Only a hint."""
    scope = site.scope
    seen.add(site)
    after = scope.routine.reach(site.at, scope.ended_awaits)
    for at, other in scope.sites.items():
        is_before = at != site.at and at not in after and _does_work(other, set())
        if is_before and site.at in scope.routine.reach(at, scope.ended_awaits):
            return True
    return any(_follows_work(caller, seen) for caller in scope.callers if caller not in seen)


def _does_work(site: Site, within: set[Scope]) -> bool:
    def has_work(scope: Scope) -> bool:
        within.add(scope)
        return any(_does_work(each, within) for each in scope.sites.values())

    return site.is_work or any(
        callee is site.scope or (callee not in within and has_work(callee))
        for callee in site.callees
    )


def _plan_stand_ins(analysis: Analysis, plan: Plan, losing: list[Any]) -> None:
    for site, (node, name) in analysis.waits.items():
        site = site.outermost
        repeats = site.at in site.scope.routine.reach(site.at, site.scope.ended_awaits)
        if name.startswith("get") and repeats and not _follows_work(site, set()):
            cause = (
                f"takes from {describe(node)} for as long as it has items, so one task does it all"
            )
            site.refuse(cause, "start a task for each item, or `await asyncio.sleep(0)` after each")
        is_early = name not in ("get", "get_nowait", "empty") and not _follows_work(site, set())
        if is_early and (repeats or _precedes_work(site)):
            site.refuse(f"calls `{name}` on {describe(node)} before its work is done")
    for node, site in analysis.stand_ins.items():
        groups = analysis.heap.members.get(node, ())
        for each in {id(each): each for _, group in groups for each in group}.values():
            if fault := stand_ins.fault(each, analysis.heap):
                site.refuse(*fault)
            plan.stand_ins.append(each)
            if isinstance(each, asyncio.Queue):
                losing.append(vars(each)["_queue"])


def _precedes_work(site: Site) -> bool:
    scope = site.scope
    after = scope.routine.reach(site.at, scope.ended_awaits)
    return any(_does_work(scope.sites[at], set()) for at in after if at in scope.sites)


def _check_deaths(
    plan: Plan, losing: list[Any], holders: list[Any], plain: list[int], code: CodeType
) -> None:
    """A finalizer or a weak reference's callback is code that the proof has not seen."""
    snapshots = [each for step in plan.snapshots for each in step]
    # The plan's own references must not hide a death. A timeout's timer lets go of it too.
    kept = {id(part): part for each in plan.bindings or () for part in each[2:]}
    ours = [losing, losing, plan.stand_ins, plan.contested, *[plan.timeouts] * 2, *kept.values()]
    for each in undo.noticeable(snapshots, [*ours, *holders], losing, plain):
        if weakref.getweakrefcount(each):
            _refuse_death(code, each, "is watched by a weak reference")
        if not _dies_quietly(each):
            _refuse_death(code, each, "has a finalizer")


def _dies_quietly(value: Any) -> bool:
    kind = type(value)
    if kind is GeneratorType:
        return not value.gi_suspended or not bytecode.routine_of(value.gi_code).has_handlers
    if kind is CoroutineType:
        return value.cr_frame is None
    if any(kind is each for each in (asyncio.Future, asyncio.Task)) or (
        library.place_of(kind) == "asyncio.tasks._GatheringFuture"
    ):
        return bool(value.done() and not value._log_traceback)
    return library.place_of(kind) in ("_io.BytesIO", "_io.StringIO")


def _refuse_death(code: CodeType, value: Any, why: str) -> NoReturn:
    cause = f"may drop the last reference to a {library.class_name(type(value))} that {why}"
    raise Refusal(code, None, cause, f"keep it in the caller; or {MOVE_OUT}")
