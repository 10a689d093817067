"""Waiting for the first of several things: `select`, and a token with its ancestors."""

from __future__ import annotations

import os
from _random import Random

import cython

from wsloop.sync._branches import check_branches, race_in_tasks, run_until_cancelled

if not cython.compiled:
    from typing import Any

    from wsloop._native.system import atomic, load, publish, store
    from wsloop.sync._mpsc import OneshotReceiver
    from wsloop.sync._parking import Parking
    from wsloop.sync._wait import FINISHED, PENDING, READY, Resource, Wait

WITH_INDEX = 0
WITHOUT_RESULT = 1

getrandbits = Random(int.from_bytes(os.urandom(8))).getrandbits  # Not the program's own sequence.


class Race(Resource):
    """It belongs to its one wait, and has claimed its entrants. They share that wait's Parking."""

    if not cython.compiled:
        entrants: list[Wait | None]
        start_at: int
        winner: int

    def poll(self, wait: Wait, parking: Parking | None) -> int:
        count = len(self.entrants)
        for step in range(count):
            index = (self.start_at + step) % count
            entrant: Wait | None = cython.cast(Wait, self.entrants[index])
            outcome = PENDING if entrant is None else entrant.resource.poll(entrant, parking)
            if entrant is not None and outcome != PENDING:
                publish(entrant.state, FINISHED)
                self.winner = index
                self.entrants[index] = None
                wait.value = entrant
                self.retire()
                return outcome
        return PENDING

    def abandon(self, wait: Wait) -> int:
        return self.retire()

    def retire(self) -> int:
        while self.entrants:
            entrant = self.entrants.pop()
            if entrant is not None:
                entrant.give_up()
        return 0

    def conclude(self, wait: Wait, outcome: int) -> Any:
        winner: Wait = cython.cast(Wait, wait.value)
        result = winner.resource.conclude(winner, outcome)
        return (self.winner, result) if wait.operation == WITH_INDEX else None


def start_race(entrants: list[Any], start_at: int, operation: int, name: str) -> Wait:
    race: Race = Race.__new__(Race)
    race.entrants = []
    race.start_at = start_at
    try:
        for entrant in entrants:
            if entrant is not None:
                entrant.__await__()  # It refuses if another task is waiting there.
                entrant.claim()
            race.entrants.append(entrant)
    except BaseException:
        race.retire()
        raise
    return race.start(operation, name)


def select(*branches: Any, biased: bool = False) -> Any:
    """Wait for the first branch to finish, and return `(its index, its result)`.

    The others are cancelled first, except for tasks and futures. A branch of None is disabled.
    If several are ready, the choice is random; or, if `biased`, the first.
    """
    entrants = [branch.recv() if type(branch) is OneshotReceiver else branch for branch in branches]
    enabled = [index for index, entrant in enumerate(entrants) if entrant is not None]
    are_ours = bool(enabled)
    for index in enabled:
        are_ours = are_ours and type(entrants[index]) is Wait
    if not are_ours:
        check_branches(entrants)
    first = enabled[0 if biased else getrandbits(30) % len(enabled)]
    if are_ours:
        return start_race(entrants, first, WITH_INDEX, "select")
    return race_in_tasks(entrants, first)


class Flag(Resource):
    if not cython.compiled:
        is_set: atomic  # Stored under the mutex.

    def attempt(self, wait: Wait) -> int:
        return READY if load(self.is_set) else self.waiting.add(wait)


class CancellationToken:
    """A signal to stop, which any thread may give. It interrupts nothing by itself.

    A token knows only its parent, so children that are no longer used cost nothing.
    """

    if not cython.compiled:
        flag: Flag
        parent: CancellationToken | None  # Set before the token is handed out.

    def __cinit__(self) -> None:
        self.flag = Flag.__new__(Flag)

    def cancel(self) -> None:
        """Cancel this token and all its descendants."""
        flag = self.flag
        flag.hold()
        store(flag.is_set, 1)
        flag.signal_all(flag.waiting)
        flag.let_go()

    def is_cancelled(self) -> bool:
        token: CancellationToken | None = self
        while token is not None and not load(token.flag.is_set):
            token = token.parent
        return token is not None

    def cancelled(self) -> Any:
        """Wait until it is cancelled."""
        name = "CancellationToken.cancelled"
        wait = self.flag.start(0, name)
        token = self.parent
        if token is not None:
            entrants = [wait]
            while token is not None:
                entrants.append(token.flag.start(0, name))
                token = token.parent
            wait = start_race(entrants, 0, WITHOUT_RESULT, name)
        wait.free = True
        return wait

    def child_token(self) -> Any:
        """A token that is cancelled with this one, and can also be cancelled alone."""
        child = cython.cast(CancellationToken, CancellationToken.__new__(CancellationToken))
        child.parent = self
        return child

    def run_until_cancelled(self, work: Any) -> Any:
        """Await `work` and return its result; or cancel it and return None."""
        return run_until_cancelled(self, work, select)

    def __enter__(self) -> Any:
        return self

    def __exit__(self, kind: object, error: object, traceback: object) -> None:
        self.cancel()

    def __repr__(self) -> str:
        return f"<CancellationToken {'cancelled' if self.is_cancelled() else 'active'}>"
