"""A step is atomic for its own task: a cancellation that arrives during one counts as after it.

While the task runs unlocked, or moves between threads, it seems to wait for a finished future.
`Task.cancel` asks that waiter first, which keeps the request and sends it again once the step has
ended. All of this is under the loop lock.
"""

from __future__ import annotations

import asyncio
import itertools
import sys
import time
from collections.abc import Iterator
from types import FrameType
from typing import Any

from wsloop._cpython.compat import Future, Task
from wsloop._guard.blocks import managers

# Moves never end a step, so a task that only ever moves could not be cancelled.
MOST_SECONDS_ACROSS_MOVES = 1.0
SENDERS_DEPTH = 8
CANCEL_EVERY_TASK = "_cancel_all_tasks", "_cancel_tasks"  # asyncio's runner, and aiohttp's.

_timeouts: Any = asyncio.timeouts
_groups: Any = asyncio.TaskGroup


class Request:
    """One call of `Task.cancel`."""

    timeout: Any = None  # The asyncio.Timeout that sent it.
    aborting: Aborting | None = None  # That of the TaskGroup that sent it.
    scope: Any = None  # Any other context manager that sent it...
    scope_frame: FrameType | None = None  # ...and the task's frame that entered that.
    sender = 0  # The id of the object whose method sent it.
    standing = False  # Its sender has not called `uncancel` since.
    ends_the_run = False
    undone = False  # Its timeout has been set back, and waits for the step to end.
    withdrawn = False
    was_passed_on = False
    earlier = 0  # The task's count of cancellations before this one.

    def __init__(self, message: object) -> None:
        self.message = message
        self.made_at = time.monotonic()
        self.awaiters: list[Any] = []

    def copy(self, earlier: int) -> Request:
        """For another task in the same chain of awaits."""
        twin = Request(self.message)
        vars(twin).update(vars(self), earlier=earlier, scope_frame=None, standing=True)
        return twin

    def cancel(self) -> None:
        """It stands in for the timer of a timeout that was undone."""
        self.withdrawn = True


class Aborting:
    """In place of a TaskGroup's flag: false for `create_task` in a step that began before it."""

    def __init__(self, group: Any) -> None:
        self.group = group
        self.cancelled = set(group._tasks)
        self.unaware: set[object] = set()

    def __bool__(self) -> bool:
        if sys._getframe(1).f_code is not _groups.create_task.__code__:
            return True
        if asyncio.current_task() not in self.unaware:
            return True
        self.group._loop.call_soon(self.cancel_newcomers)  # Ahead of the new task's first step.
        return False

    def cancel_newcomers(self) -> None:
        for task in self.group._tasks - self.cancelled:
            self.cancelled.add(task)
            task.cancel()


class StandInWaiter(Future):  # type: ignore[misc]
    """`runner` has the `task`: it is a thread, or a move between threads."""

    is_patient = True

    def __init__(self, loop: Any, runner: Any) -> None:
        super().__init__(loop=loop)
        self.set_result(None)
        self.runner = runner
        self.requests: list[Request] = []

    def cancel(self, msg: object = None) -> bool:
        task = self.runner.task
        if task is None:
            return False
        request = _request_from(sys._getframe().f_back, msg, task)
        if not self.is_patient and time.monotonic() > request.made_at + MOST_SECONDS_ACROSS_MOVES:
            return False
        self.hold(task, request)
        return True

    def hold(self, task: Any, request: Request) -> None:
        self.requests.append(request)
        # `cancel` goes from a task to the one that it awaits, and leaves no mark but the count.
        callers = [getattr(callback, "__self__", None) for callback, _ in task._callbacks or ()]
        request.awaiters = [
            caller
            for caller in callers
            if isinstance(caller, Task) and caller._fut_waiter is task and caller.cancelling()
        ]
        if request.aborting is not None:
            request.aborting.unaware.add(task)
        if request.ends_the_run:
            self.get_loop()._steps.outliving.add(task)

    def hold_again(self, task: Any, message: object, earlier: int) -> None:
        request = Request(message)
        request.earlier = earlier
        self.hold(task, request)

    def review(self, task: Any, is_running: bool) -> None:
        """The task is about to run shared code: on this thread, or else in its next step."""
        for request in self.requests:
            timeout = request.timeout
            if timeout is not None and timeout._task is task and not request.undone:
                if timeout._state is _timeouts._State.EXPIRING:
                    request.undone = True
                    timeout._state, timeout._timeout_handler = _timeouts._State.ENTERED, request
                    self._discount(task, request)
            elif request.scope is not None and request.scope_frame is None:
                frames = _outwards(sys._getframe(1)) if is_running else _inwards(task)
                request.scope_frame = _frame_within(request.scope, frames)

    def resume(self, task: Any, thread: Any) -> None:
        """After a move. `thread` is None on the calling thread, where no guard sees a step end."""
        self.review(task, True)
        if thread is not None:
            thread.adopt(self.requests)
        elif not self.get_loop().is_closed():
            self.get_loop().call_soon(self.step_ended, task, False)

    def hand_to(self, thread: Any, context: object) -> bool:
        """Before the step that takes what was passed on. It may run on any thread."""
        thread.adopt(self.requests)
        return False

    def _discount(self, task: Any, request: Request) -> None:
        task.uncancel()
        for later in self.requests[self.requests.index(request) + 1 :]:
            later.earlier -= 1

    def frame_ending(self, outcome: object) -> None:
        """The caller's frame is about to return, yield or raise `outcome`.

        `Task.uncancel` only counts. If the task was already being cancelled, the count cannot tell
        a scope that takes back the earlier cancellation from one that takes back the new one.
        """
        frame = sys._getframe(1)
        if "uncancel" not in frame.f_code.co_names:
            return
        suppresses_nothing = outcome is None or outcome is False
        # The earlier CancelledError goes on, and now stands for all.
        joins = suppresses_nothing and isinstance(sys.exception(), asyncio.CancelledError)
        owner = _self_in(frame)
        for request in self.requests:
            if joins or request.sender == (0 if owner is None else id(owner)):
                request.standing = False

    def step_ended(self, task: Any, was_watched: bool) -> None:
        """`was_watched` says whether the guard has reported the step's frames."""
        loop = self.get_loop()
        for request in self.requests:
            if request.aborting is not None:
                request.aborting.unaware.discard(task)
            if request.ends_the_run and loop._steps is not None:
                loop._steps.outliving.discard(task)
            if request.scope_frame is not None and not _is_in(request.scope, request.scope_frame):
                request.withdrawn = True
                if task.cancelling() > request.earlier:
                    self._discount(task, request)
        undone = [request for request in self.requests if request.undone and not request.withdrawn]
        counted = [
            request for request in self.requests if not (request.undone or request.withdrawn)
        ]
        some_withdrawn = any(request.withdrawn for request in self.requests)
        self.requests.clear()
        standing = [request for request in counted if request.standing and was_watched]
        left = task.cancelling()
        if counted and left <= counted[0].earlier:
            counted = standing if left else []
        elif counted:
            counted = counted[-(left - counted[0].earlier) :]
        if task.done():
            _pass_on(task, counted)
            return
        if counted or some_withdrawn:
            _hide_from_new_scopes(task, max(left - len(counted), 0))
        for request in counted + undone:
            _send(task, request)


def _send(task: Any, request: Request) -> None:
    """Any waiter that this reaches finds `request` in this frame."""
    if request.undone:
        request.undone = False
        request.timeout._on_timeout()
    else:
        task.cancel(request.message)
        task.uncancel()  # It was counted the first time.


def _request_from(frame: FrameType | None, message: object, task: Any) -> Request:
    request = Request(message)
    request.earlier = task.cancelling() - 1
    request.standing = True
    for depth, sender in enumerate(itertools.islice(_outwards(frame), SENDERS_DEPTH)):
        code = sender.f_code
        if code is _send.__code__:
            again: Request = sender.f_locals["request"]
            is_direct = sender is frame and sender.f_locals["task"] is task
            return again if is_direct else again.copy(request.earlier)
        if code is _timeouts.Timeout._on_timeout.__code__:
            request.timeout = _self_in(sender)
        elif code in (_groups._abort.__code__, _groups._on_task_done.__code__):
            group = _self_in(sender)
            if group._aborting is True:
                group._aborting = Aborting(group)
            request.aborting = group._aborting or None
        elif code.co_name in CANCEL_EVERY_TASK:
            request.ends_the_run = not task.get_loop().is_running()
        if depth == 0 and (owner := _self_in(sender)) is not None:
            request.sender = id(owner)
            is_manager = hasattr(type(owner), "__exit__") or hasattr(type(owner), "__aexit__")
            is_known = request.timeout is not None or request.aborting is not None
            if is_manager and not is_known and asyncio.current_task(task.get_loop()) is None:
                request.scope = owner
    return request


def _pass_on(task: Any, requests: list[Request]) -> None:
    """The task has kept its result, so whoever cancelled it by cancelling its awaiter must not
    be forgotten. The awaiter gets the result too, but only once, or a loop of awaits could go on.
    """
    loop = task.get_loop()
    for awaiter in {id(each): each for request in requests for each in request.awaiters}.values():
        theirs = [request for request in requests if awaiter in request.awaiters]
        if any(request.was_passed_on for request in theirs):
            awaiter.cancel(theirs[0].message)
            awaiter.uncancel()
            continue
        waiter = StandInWaiter(loop, Suspension(awaiter))
        for index, request in enumerate(theirs):
            copy = request.copy(max(awaiter.cancelling() - len(theirs) + index, 0))
            copy.was_passed_on = True
            waiter.hold(awaiter, copy)
        waiter.review(awaiter, False)
        loop._steps.passed_on[awaiter] = waiter
        loop.call_soon(_settle, awaiter, task)


def _settle(awaiter: Any, awaited: Any) -> None:
    """A worker takes what was passed on as it starts the step. The calling thread does not."""
    loop = awaiter.get_loop()
    if loop._steps is not None and awaiter in loop._steps.passed_on:
        if awaiter._fut_waiter is awaited:
            loop.call_later(0.001, _settle, awaiter, awaited)
        else:
            loop._steps.passed_on.pop(awaiter).step_ended(awaiter, False)


class Suspension:
    """The runner of a task that is on no thread, in what asyncio would count as one step."""

    def __init__(self, task: Any) -> None:
        self.task = task


def _hide_from_new_scopes(task: Any, count: int) -> None:
    """A timeout that was entered since has noted a count that includes these requests. It would
    take them, or the next cancellation, for its own, and swallow that.
    """
    for frame in _inwards(task):
        for manager in _managers(frame):
            noted = getattr(manager, "__dict__", {}).get("_cancelling")
            if type(noted) is int and noted > count:
                manager._cancelling = count


def _managers(frame: FrameType) -> Iterator[Any]:
    for manager in managers(frame):
        yield manager
        if type(manager).__module__ == "contextlib":
            generator = getattr(manager, "gen", None)
            inner = getattr(generator, "gi_frame", None) or getattr(generator, "ag_frame", None)
            yield from () if inner is None else _managers(inner)


def _is_in(scope: object, frame: FrameType) -> bool:
    return any(manager is scope for manager in _managers(frame))


def _frame_within(scope: object, frames: Iterator[FrameType]) -> FrameType | None:
    for frame in frames:
        is_leaving = frame.f_code.co_name in ("__exit__", "__aexit__") and _self_in(frame) is scope
        if is_leaving or _is_in(scope, frame):
            return frame
    return None


def _outwards(frame: FrameType | None) -> Iterator[FrameType]:
    while frame is not None:
        yield frame
        frame = frame.f_back


def _inwards(task: Any) -> Iterator[FrameType]:
    coroutine = task.get_coro()
    while (frame := getattr(coroutine, "cr_frame", None)) is not None:
        yield frame
        coroutine = coroutine.cr_await


def _self_in(frame: FrameType) -> Any:
    return frame.f_locals.get("self") if frame.f_code.co_varnames[:1] == ("self",) else None
