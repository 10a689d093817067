"""A set of tasks, joined in the order in which they finish."""

from __future__ import annotations

import asyncio
import contextlib
import contextvars
import functools
from collections.abc import Awaitable, Coroutine
from typing import Any, Generic, Self, TypeVar

from wsloop._tasks import spawn
from wsloop.sync._errors import Closed
from wsloop.sync._mpsc import new_inlet

T = TypeVar("T")


class JoinSet(Generic[T]):
    """Tasks start when spawned, and one's failure leaves the others alone.

    Leaving an `async with` block cancels those that remain and waits for them. Any task of the
    loop may use the set.
    """

    __module__ = "wsloop"

    def __init__(self) -> None:
        self._running: set[asyncio.Future[T]] = set()  # A set locks for itself.
        self._finished = new_inlet()

    def spawn(
        self,
        coro: Coroutine[Any, Any, T],
        *,
        name: str | None = None,
        context: contextvars.Context | None = None,
    ) -> asyncio.Task[T]:
        """Add a task that any worker may steal, as `wsloop.spawn` makes."""
        task = spawn(coro, name=name, context=context)
        self._add(task)
        return task

    def spawn_local(
        self,
        coro: Coroutine[Any, Any, T],
        *,
        name: str | None = None,
        context: contextvars.Context | None = None,
    ) -> asyncio.Task[T]:
        """Add an ordinary task, as `asyncio.create_task` makes."""
        task = asyncio.create_task(coro, name=name, context=context)
        self._add(task)
        return task

    def _add(self, task: asyncio.Task[T]) -> None:
        self._running.add(task)
        sender = self._finished.new_sender()
        task.add_done_callback(functools.partial(_report, self._running, sender))

    def join_next(self) -> Coroutine[Any, Any, asyncio.Task[T] | None]:
        """Wait for a task to finish, and remove and return it. None if the set is empty."""
        wait: Coroutine[Any, Any, asyncio.Task[T] | None] = self._finished.next_or_none()
        return wait

    def try_join_next(self) -> asyncio.Task[T] | None:
        """A task that has finished, if there is one."""
        task: asyncio.Task[T] | None = self._finished.try_next()
        return task

    async def join_all(self) -> list[T]:
        """Every result, in order of completion. The first failure ends the rest and is raised."""
        async with self:
            return [task.result() async for task in self]

    def abort_all(self) -> None:
        """Cancel every task. They stay in the set, to be joined."""
        for task in self._running.copy():
            task.cancel()

    async def shutdown(self) -> None:
        """Cancel every task, wait for them all, and empty the set."""
        self.abort_all()
        async for _ in self:
            pass

    def detach_all(self) -> None:
        """Empty the set, and let its tasks run on."""
        with self._finished:
            self._running, self._finished = set(), new_inlet()

    def __len__(self) -> int:
        """The tasks that have not been joined."""
        count: int = self._finished.outstanding()
        return count

    def __aiter__(self) -> Self:
        return self

    def __anext__(self) -> Awaitable[asyncio.Task[T]]:
        wait: Awaitable[asyncio.Task[T]] = self._finished.next_or_stop()
        return wait

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *details: object) -> None:
        await self.shutdown()


def _report(running: set[Any], sender: Any, task: asyncio.Task[Any]) -> None:
    running.discard(task)
    with contextlib.suppress(Closed):  # It was detached.
        sender.send(task)
