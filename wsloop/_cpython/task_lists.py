"""Let a task finish on any thread without stopping the world.

Without the GIL, from 3.14, a Task is in a linked list of the thread that made it, and names that
thread. Any other must stop the world to take it out. So a task for the workers moves to a *run* of
nodes that the loop lock guards, and names whichever thread is in its step with that lock.

The runs lie in one thread's list, where `all_tasks` and `python -m asyncio ps` find them. Markers,
which are finished tasks, fence them off: a change to one side of a marker touches only that side's
pointer. A task may be made without the loop lock, so until its first step it is in the nursery, a
run with a lock of its own. On other Pythons, nothing here has any effect.

Freeing a task that names another thread stops the world too, and a collection that gets in first
can free it twice (CPython's gh-153809). So once the nursery opens, a finished task names whichever
thread frees it.
"""

from __future__ import annotations

import asyncio
import contextvars

import cython

from wsloop._cpython.compat import Future, ProbeLoop, Task
from wsloop._native.host import register_at_fork

if not cython.compiled:
    from typing import Any

    from wsloop._cpython.listings import (
        find_list,
        listed_thread,
        listing_size,
        move_node,
        next_node,
        node_of,
        note_dealloc,
        own_list,
        owner_id,
        set_listed_thread,
        wrap_dealloc,
    )
    from wsloop._cpython.objects import into_raw
    from wsloop._native.system import atomic, back_off, compare_and_swap, publish

# In place of a thread's id, which is an aligned address. With these, CPython stops the world.
IN_NURSERY = 2
IN_LOOPS_RUN = 4
UNLOCKED = 1  # Added to the id during a stretch.

OFFSET = Task.__basicsize__ - listing_size()
SPINS = 100
sleep = asyncio.sleep


def idle_task() -> Any:
    coroutine = sleep(0)
    task = Task(coroutine, loop=ProbeLoop(), name="wsloop-marker", context=contextvars.Context())
    del task.get_loop().step
    coroutine.close()
    return task


def new_marker() -> int:
    """Its node, which is in no list yet. It is never freed."""
    task = idle_task()
    Future.set_result(task, None)
    into_raw(task)
    return node_of(task, OFFSET)


class Nursery:
    if not cython.compiled:
        # Guards the two markers and the run between them. The publish releases; partner: the swap
        # in `lock`. Its holder never detaches, so no fork finds it held.
        busy: atomic
        start: int
        end: int
        unused: list[int]  # The ends of runs that closed loops have left. A list locks for itself.

    def __init__(self) -> None:
        self.forget_runs()

    def forget_runs(self) -> None:
        """A fork empties the child's list. The old runs stay whole, but nothing leads to them."""
        self.start = self.end = 0
        self.unused = []

    def lock(self) -> None:
        tries = 0
        while not compare_and_swap(self.busy, 0, 1):
            tries += 1
            if tries > SPINS:
                back_off()

    def unlock(self) -> None:
        publish(self.busy, 0)

    def open_and_lock(self) -> int:
        self.lock()
        if not self.end:
            self.unlock()
            start, end = new_marker(), new_marker()
            self.lock()
            if not self.end:
                move_node(start, own_list(PLACE))
                move_node(end, own_list(PLACE))
                self.start, self.end = start, end
                wrap_dealloc(Task)
        return 0

    def admit(self, task: Any) -> int:
        self.open_and_lock()
        if next_node(node_of(task, OFFSET)):  # Else it has finished.
            move_node(node_of(task, OFFSET), self.end)
            set_listed_thread(task, OFFSET, IN_NURSERY)
        self.unlock()
        return 0

    def hand_over(self, task: Any, end: int) -> None:
        self.lock()
        if next_node(node_of(task, OFFSET)):
            move_node(node_of(task, OFFSET), end)
        self.unlock()

    def new_run(self) -> int:
        """Return the marker that ends it. It is cut from the front of the nursery."""
        try:
            return self.unused.pop()
        except IndexError:
            marker = new_marker()
        self.open_and_lock()
        move_node(marker, next_node(self.start))
        self.start = marker
        self.unlock()
        return marker


def task_made(task: Any) -> int:
    """For a task whose steps are to run on workers, on the thread that made it."""
    is_own = PLACE and type(task) is Task and listed_thread(task, OFFSET) == owner_id()
    return nursery.admit(task) if is_own else 0


def lock_changes_hands(task: Any) -> None:
    """In the task's step, as it drops the loop lock or takes it again."""
    if PLACE and listed_thread(task, OFFSET) & ~UNLOCKED == owner_id():
        set_listed_thread(task, OFFSET, listed_thread(task, OFFSET) ^ UNLOCKED)


class TaskList:
    """One loop's run. Under the loop lock."""

    if not cython.compiled:
        end: int

    def begin_step(self, task: Any) -> bool:
        """Return True if `end_step` must follow."""
        place = listed_thread(task, OFFSET) if PLACE else 0
        if place == IN_NURSERY:
            self.end = self.end or nursery.new_run()
            nursery.hand_over(task, self.end)
        elif place != IN_LOOPS_RUN:
            return False
        set_listed_thread(task, OFFSET, owner_id())
        return True

    def end_step(self, task: Any) -> None:
        set_listed_thread(task, OFFSET, IN_LOOPS_RUN)

    def close(self) -> None:
        """Once no step can run."""
        if self.end:
            nursery.unused.append(self.end)
            self.end = 0


def find_place() -> int:
    task = idle_task()
    place = find_list(task, OFFSET)
    Future.set_result(task, None)
    return place


PLACE = find_place()
note_dealloc(Task, OFFSET)
nursery = Nursery()
register_at_fork(after_in_child=nursery.forget_runs)
