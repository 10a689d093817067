"""Vector clocks that share structure, so that a copy is free and a merge costs its differences.

A clock never changes. It is None, or a tuple of eight children and a time. Actors are numbered as
the nodes of a heap are, so those that were made together are siblings.
"""

from __future__ import annotations

import cython

if not cython.compiled:
    from typing import Any

WIDTH = 8
BLANK: Any = (None, None, None, None, None, None, None, None, 0)


def node_at(clock: Any, actor: int) -> Any:
    if actor == 0:
        return clock
    parent = node_at(clock, (actor - 1) // WIDTH)
    return None if parent is None else parent[(actor - 1) % WIDTH]


def time_of(clock: Any, actor: int) -> int:
    node = node_at(clock, actor)
    time: int = 0 if node is None else node[WIDTH]
    return time


def advanced(clock: Any, actor: int, time: int) -> Any:
    if time_of(clock, actor) >= time:
        return clock
    node = replaced(node_at(clock, actor), WIDTH, time)
    while actor:
        node = replaced(node_at(clock, (actor - 1) // WIDTH), (actor - 1) % WIDTH, node)
        actor = (actor - 1) // WIDTH
    return node


def replaced(node: Any, index: int, value: object) -> Any:
    parts = list(BLANK if node is None else node)
    parts[index] = value
    return tuple(parts)


def merged(first: Any, second: Any) -> Any:
    """One of the two itself, if that has everything."""
    if second is None or first is second:
        return first
    if first is None:
        return second
    parts = None
    is_second = True
    for index in range(WIDTH + 1):
        mine, theirs = first[index], second[index]
        if mine is theirs:
            continue
        if index < WIDTH:
            best = merged(mine, theirs)
        elif mine == theirs:
            continue
        else:
            best = mine if mine > theirs else theirs
        is_second = is_second and best is theirs
        if best is not mine:
            parts = list(first) if parts is None else parts
            parts[index] = best
    if parts is None:
        return first
    return second if is_second else tuple(parts)
