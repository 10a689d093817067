"""`select` over any awaitables.

Each branch gets a task: `asyncio.timeout`, task groups and anyio's scopes all act on the current
task, so two branches cannot share one. These tasks take turns under the loop lock, and the
winner cancels the rest before its step ends. So no loser gets as far as taking a value.
"""

from __future__ import annotations

import asyncio
import inspect
from collections.abc import Callable
from typing import Any

from wsloop._guard.thread import stepping_thread
from wsloop._modes.steps import AT_HOME


def check_branches(branches: list[Any]) -> None:
    enabled = [branch for branch in branches if branch is not None]
    if not enabled:
        raise ValueError("select has no branch that is not None, so it would wait for ever")
    for branch in enabled:
        if not inspect.isawaitable(branch):
            _close(enabled)
            raise TypeError(
                f"select needs awaitables, got {branch!r}; pass each as its own argument, "
                "as in select(receiver.recv(), asyncio.sleep(1))"
            )


def _close(branches: list[Any]) -> None:
    for branch in branches:
        if asyncio.iscoroutine(branch):
            branch.close()


class _Contest:
    """Under the loop lock."""

    def __init__(self, loop: Any) -> None:
        self.loop = loop
        self.tasks: dict[int, asyncio.Task[Any]] = {}
        self.winner: int | None = None
        self.is_over = False
        self.running = 0
        self.all_done: asyncio.Future[None] = loop.create_future()

    def enter(self, index: int, branch: Any) -> None:
        # Not create_task: an eager task would run before the others exist.
        task = self.tasks[index] = asyncio.Task(self._run(index, branch), loop=self.loop)
        self.running += 1
        task.add_done_callback(self._task_done)
        runtime = getattr(self.loop, "_runtime", None)
        if runtime is not None and runtime.whole_app:
            runtime.steps.move(task, AT_HOME)
            task.add_done_callback(runtime.steps.forget)

    async def _run(self, index: int, branch: Any) -> Any:
        try:
            if asyncio.isfuture(branch) and not branch.done():
                await asyncio.wait([branch])  # Unlike a plain await, this leaves it running.
            return await branch
        except GeneratorExit:
            self.is_over = True
            raise
        finally:
            self.end(index)

    def end(self, winner: int | None, message: Any = None) -> None:
        if not self.is_over:
            self.is_over = True
            self.winner = winner
            for index, task in self.tasks.items():
                if index != winner:
                    task.cancel(message)

    def _task_done(self, task: asyncio.Task[Any]) -> None:
        self.end(None)  # Someone else has cancelled it before it began.
        self.running -= 1
        if not self.running and not self.all_done.done():
            self.all_done.set_result(None)


async def select_in_tasks(branches: list[Any], first: int) -> tuple[int, Any]:
    loop = asyncio.get_running_loop()
    task: Any = asyncio.current_task()
    contest = _Contest(loop)
    for index in [*range(first, len(branches)), *range(first)]:
        if branches[index] is not None:
            contest.enter(index, branches[index])
    cancellation, cancels_before = None, 0
    while contest.running:
        try:
            await contest.all_done
        except asyncio.CancelledError as error:
            if cancellation is None:
                cancellation, cancels_before = error, task.cancelling() - 1
            contest.all_done = loop.create_future()
            contest.end(None, *error.args[:1])
    _close(branches)  # Those that were cancelled before they began.
    try:
        if contest.winner is None:
            raise cancellation or asyncio.CancelledError()
        if cancellation is not None:
            _put_off(task, cancellation, cancels_before)
        return contest.winner, contest.tasks[contest.winner].result()
    finally:
        cancellation = None
        contest.tasks.clear()


def _put_off(task: Any, cancellation: BaseException, cancels_before: int) -> None:
    """A branch has won, and raising now would lose its value. Cancel at the next suspension,
    unless the timeout or task group that asked has ended by then."""
    thread = stepping_thread()
    if thread is not None:
        thread.hold_back(cancellation, cancels_before)
    else:
        task.get_loop().call_soon(_cancel_again, task, cancellation.args[:1], cancels_before)


def _cancel_again(task: Any, message: tuple[Any, ...], cancels_before: int) -> None:
    if task.cancelling() > cancels_before and task.cancel(*message):
        task.uncancel()  # It was counted the first time.


async def run_until_cancelled(token: Any, work: Any, select: Callable[..., Any]) -> Any:
    check_branches([work])
    if token.is_cancelled():
        _close([work])
        return None
    _, result = await select(work, token.cancelled(), biased=True)
    return result
