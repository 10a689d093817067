"""Waiting for the first of several things."""

from __future__ import annotations

import os
from _random import Random

import cython

from wsloop.sync._branches import check_branches, select_in_tasks

if not cython.compiled:
    from typing import Any

    from wsloop._native.system import publish
    from wsloop.sync._mpsc import OneshotReceiver
    from wsloop.sync._parking import Parking
    from wsloop.sync._wait import FINISHED, PENDING, Resource, Wait

WITH_INDEX = 0
WITHOUT_RESULT = 1

getrandbits = Random(int.from_bytes(os.urandom(8))).getrandbits  # Not the program's own sequence.


class Selection(Resource):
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


def start_selection(entrants: list[Any], start_at: int, operation: int, name: str) -> Wait:
    selection: Selection = Selection.__new__(Selection)
    selection.entrants = []
    selection.start_at = start_at
    try:
        for entrant in entrants:
            if entrant is not None:
                entrant.__await__()  # It refuses if another task is waiting there.
                entrant.claim()
            selection.entrants.append(entrant)
    except BaseException:
        selection.retire()
        raise
    return selection.start(operation, name)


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
        return start_selection(entrants, first, WITH_INDEX, "select")
    return select_in_tasks(entrants, first)
