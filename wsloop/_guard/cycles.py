"""Evidence that the holder of one of our locks waits for a thread lock which a waiter owns.

The holder cannot resume until that waiter lets go, so the waiter may run shared code in its place,
much as a finalizer may run at any point of it. Sleep and I/O are no evidence, and neither is a wait
with a timeout.
"""

from __future__ import annotations

import _thread
import _warnings
import gc
import sys
import threading
from collections.abc import Iterator
from types import FrameType
from typing import Any

from wsloop._cpython.compat import current_frames
from wsloop._guard.blocks import being_acquired, is_calling, managers, to_be_released
from wsloop._guard.classifier import is_users_own

_LOCKS = _thread.LockType, _thread.RLock
_CONDITION_WAIT = threading.Condition.wait.__code__
# From 3.14, `warnings.warn` holds a lock while it shows a warning.
_lock_warnings = getattr(_warnings, "_acquire_lock", None)
_unlock_warnings = getattr(_warnings, "_release_lock", None)
WARNINGS_HAVE_A_LOCK = _unlock_warnings is not None


def leave_warnings() -> int:
    """It has no owner that can be seen, but nothing is half done under it. Return the depth."""
    depth = 0
    try:
        while _unlock_warnings is not None:
            _unlock_warnings()
            depth += 1
    except RuntimeError:
        pass
    return depth


def reenter_warnings(depth: int) -> None:
    while depth and _lock_warnings is not None:
        _lock_warnings()
        depth -= 1


def _outwards(frame: FrameType | None) -> Iterator[FrameType]:
    while frame is not None:
        yield frame
        frame = frame.f_back


def _owned_locks(top: FrameType | None) -> dict[int, FrameType]:
    """By id, each with the frame that will release it."""
    owned, released = {}, None
    for frame in _outwards(top):
        if frame.f_code is _CONDITION_WAIT and "saved_state" in frame.f_locals:
            released = frame.f_locals["self"]._lock
        for manager in managers(frame) + to_be_released(frame):
            is_condition = issubclass(type(manager), threading.Condition)
            lock = manager._lock if is_condition else manager
            if type(lock) in _LOCKS and lock is not released:
                owned[id(lock)] = frame  # For an RLock, the outermost.
    return owned


def _awaited_lock(frame: FrameType | None, owned: dict[int, Any], owners: set[int]) -> Any:
    """The lock that the frame waits for, if it is in `owned` or is an RLock of one of `owners`."""
    lock = None if frame is None else being_acquired(frame)
    if type(lock) not in _LOCKS:
        return None
    is_theirs = id(lock) in owned or any(f" owner={owner} " in repr(lock) for owner in owners)
    return lock if is_theirs else None


def find_cycle(holder: int, returning: int, thorough: bool) -> bool | None:
    """None if there is no evidence; else whether the user's own code broke the rule on locks.

    The caller will give our lock back once `returning` frames have exited or, if that is 0,
    once the call that it is making has. Only thread locks that outlast that can count. A look at
    other threads stops them all, so unless `thorough` it needs a reason, and sees only the holder.
    """
    callers = list(_outwards(sys._getframe(1)))
    ours = _owned_locks(callers[0])
    if not (ours or thorough):
        return None
    fleeting = {key for key, frame in ours.items() if frame in callers[:returning]}
    owned, first_link = dict(ours), None
    stuck, frames = {threading.get_ident()}, current_frames()
    del frames[threading.get_ident()]  # Or this frame would keep itself, and its callers, alive.
    for _ in frames:
        before = len(stuck)
        for ident in frames.keys() - stuck if thorough else [holder]:
            lock = _awaited_lock(frames.get(ident), owned, stuck)
            if lock is None or id(lock) in fleeting:
                continue
            if current_frames().get(ident) is not frames[ident]:
                continue  # A coroutine's frame may have moved to another thread before it blocked.
            first_link = first_link or ours.get(id(lock))
            if ident == holder:
                return first_link is not None and _was_asked_for(callers, returning, first_link)
            stuck.add(ident)
            owned |= _owned_locks(frames[ident])
        if len(stuck) == before:
            break
    return None


def _was_asked_for(callers: list[FrameType], returning: int, owner: FrameType) -> bool:
    """Whether the user's code took the thread lock, then logged or called shared code."""
    if not is_users_own(str(owner.f_globals.get("__name__")), owner.f_code.co_filename):
        return False
    if not returning and "print" in callers[0].f_code.co_names:
        return False
    collectors = [getattr(callback, "__code__", None) for callback in gc.callbacks]
    for frame in callers[: callers.index(owner)]:
        if frame.f_code in collectors:
            return False
        module = str(frame.f_globals.get("__name__"))
        if frame.f_code.co_name == "__del__" or module.endswith(("warnings", "weakref")):
            return False
        if "importlib" in module or module.startswith(("multiprocessing", "wsloop._guard")):
            return False
    return is_calling(callers[returning])  # A weak reference's callback has no call under it.
