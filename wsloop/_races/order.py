"""What the running actor does to a lock, a queue or any other object that orders accesses."""

from __future__ import annotations

import cython

if not cython.compiled:
    from typing import Any

    from wsloop._cpython.objects import address
    from wsloop._races.actors import STATE, Actor, Signal
    from wsloop._races.shadows import existing_shadow, signal_of
    from wsloop._races.threads import adopt, current_thread


def publish(subject: object) -> None:
    """All that the actor has done happens before whatever follows an `acquire` of this."""
    with cython.critical_section(STATE):
        current_thread().current_actor().publish(signal_of(subject))


def acquire(subject: object) -> None:
    with cython.critical_section(STATE):
        current_thread().current_actor().acquire(signal_of(subject).clock)


def acquire_later(subject: object) -> None:
    """Before a call that blocks, and whose return is not heard of."""
    with cython.critical_section(STATE):
        actor = current_thread().current_actor()
        actor.release()
        actor.owed = signal_of(subject)


def join(ended: object) -> None:
    """For a thread, a task or a future that is done."""
    with cython.critical_section(STATE):
        join_as(current_thread().current_actor(), ended)


def join_as(actor: Actor, ended: object) -> int:
    shadow = existing_shadow(ended)
    if shadow is not None and shadow.signal is not None:
        actor.acquire(shadow.signal.clock)
    if shadow is not None and shadow.actor is not None:
        actor.acquire(shadow.actor.release())
    return 0


def begin_thread(known: object) -> None:
    with cython.critical_section(STATE):
        adopt(current_thread(), known)


def lock(subject: object, is_exclusive: bool = True) -> None:
    with cython.critical_section(STATE):
        current_thread().current_actor().lock(signal_of(subject), is_exclusive)


def take_permit(semaphore: object, left: Any) -> None:
    """A semaphore excludes only if it has never had more than one permit."""
    with cython.critical_section(STATE):
        signal = signal_of(semaphore)
        signal.count = max(signal.count, min(left, 2) + len(signal.holds) + 1)
        current_thread().current_actor().lock(signal, signal.count == 1)


def unlock(subject: object) -> None:
    with cython.critical_section(STATE):
        current_thread().current_actor().unlock(signal_of(subject))


def put(queue: object, item: object) -> None:
    """Only whoever gets this item comes after."""
    with cython.critical_section(STATE):
        signal, actor = signal_of(queue), current_thread().current_actor()
        if signal.items is None:
            signal.items = {}
        sent = signal.items.setdefault(address(item), Signal.__new__(Signal))
        sent.count += 1
        sent.holds, sent.connection = actor.holds, actor.connection
        actor.publish(sent)


def got(queue: object, item: object) -> None:
    with cython.critical_section(STATE):
        sent = taken(queue, item)
        if sent is not None:
            current_thread().current_actor().acquire(sent.clock)


def got_job(queue: object, item: object, is_one_of_many: bool) -> None:
    """A pool's thread does a job for an actor, under that one's locks."""
    with cython.critical_section(STATE):
        sent, thread = taken(queue, item), current_thread()
        if sent is not None:
            if is_one_of_many:  # Any other thread could have got it.
                thread.base = Actor.__new__(Actor)
            thread.base.acquire(sent.clock)
            thread.base.holds, thread.base.connection = sent.holds, sent.connection
            thread.base.span = None
            thread.is_placed = False


def begin_nested_job(item: object) -> None:
    """A thread that waits for a task does a job for it, under the locks of both."""
    with cython.critical_section(STATE):
        sent, thread = taken(item, None), current_thread()
        actor = thread.current_actor()
        thread.outer_jobs += ((actor.holds, actor.connection),)
        if sent is not None:
            actor.acquire(sent.clock)
            actor.holds, actor.connection = actor.holds + sent.holds, sent.connection
            actor.span = None


def end_nested_job() -> None:
    with cython.critical_section(STATE):
        thread = current_thread()
        if thread.outer_jobs:
            actor = thread.current_actor()
            actor.holds, actor.connection = thread.outer_jobs[-1]
            actor.span, thread.outer_jobs = None, thread.outer_jobs[:-1]


def taken(queue: object, item: object) -> Signal | None:
    items = signal_of(queue).items
    sent = None if items is None else items.get(address(item))
    if items is not None and sent is not None:
        sent.count -= 1
        if not sent.count:
            del items[address(item)]
    return sent
