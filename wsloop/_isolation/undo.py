"""Puts back what a step changed ahead of its turn, so that it can be as if it had never run.

Compiled, so that a signal handler, which needs a Python frame, cannot see it half done.
"""

from __future__ import annotations

import _random
import collections
import gc
from types import CoroutineType, GeneratorType

import cython

from wsloop._isolation import graph, library
from wsloop._isolation.graph import ABSENT

if not cython.compiled:
    from typing import Any

    from wsloop._cpython.heap import (
        class_attribute,
        flat_image,
        frame_image,
        frame_slots,
        instance_dict,
        is_descriptor,
        is_leaf,
        is_scalar,
        noticed_deaths,
        plain_attribute,
        restore_flat,
        restore_frame,
        restore_set,
        set_image,
        set_plain_attribute,
    )
    from wsloop._isolation.graph import Node

_BUFFERS = {
    "builtins.bytearray": "slice",
    "array.array": "slice",
    "_random.Random": "random",
    "_io.BytesIO": "file",
    "_io.StringIO": "file",
}


def method_for(node: Node, key: object) -> str:
    """How to undo a write to this field, or nothing if there is no way."""
    layout = node.layout
    if key is not graph.ITEMS:
        return "entry" if layout == "namespace" else "attribute"
    if layout in ("frame", "sleep", "woken", "getting"):
        return "frame"
    if layout in ("cell", "iterator"):
        return "flat"
    if layout == "buffer":
        return _BUFFERS.get(library.place_of(node.base), "")
    if node.base is collections.deque:
        return "deque"
    return layout if layout in ("sequence", "set", "mapping", "timeout") else ""


class Snapshot:
    """One field of one object. `held` keeps alive all that was in it."""

    if not cython.compiled:
        target: Any
        held: Any
        how: str
        image: Any

    def __init__(self, target: Any, how: str, key: Any = None) -> None:
        self.target, self.how, self.image = target, how, key
        self.held = ()
        if how == "frame":
            self.held, self.image = frame_slots(target, None), frame_image(target)
        elif how == "flat":
            self.held, self.image = gc.get_referents(target), flat_image(target)
        elif how == "set":
            self.held, self.image = list(set.__iter__(target)), set_image(target)
        elif how == "sequence":
            self.held = list.copy(target)
        elif how == "deque":
            self.held = list(target)
        elif how == "mapping":
            self.held = _entries(target)
        elif how == "entry":
            self.held = (target.get(key, ABSENT),)
        elif how == "attribute":
            self.held = (self._own_attribute(key),)
        elif how == "slice":
            self.image = target[:]
        elif how == "random":
            self.image = _random.Random.getstate(target)
        elif how == "file":
            self.image = None if target.closed else target.__getstate__()

    def _own_attribute(self, name: str) -> Any:
        on_class = class_attribute(type(self.target), name, ABSENT)
        if on_class is ABSENT or library.place_of(type(on_class)) == "builtins.member_descriptor":
            return plain_attribute(self.target, name, ABSENT)
        # Only the dict tells an instance's value from its class's, unless the two differ.
        if (
            not is_descriptor(on_class)
            and plain_attribute(self.target, name, ABSENT) is not on_class
        ):
            return plain_attribute(self.target, name, ABSENT)
        if not library.dict_offset(type(self.target)):
            self.how = ""
            return None
        self.how, self.target = "entry", instance_dict(self.target)
        return self.target.get(name, ABSENT)

    def restore(self, dropped: list[Any]) -> None:
        """The step must have stopped."""
        target, how, held = self.target, self.how, self.held
        if how == "frame":
            restore_frame(target, self.image, dropped)
        elif how == "flat":
            restore_flat(target, self.image, dropped)
        elif how == "set":
            restore_set(target, self.image)
        elif how == "sequence":
            list.__setitem__(target, slice(None), held)
        elif how == "deque":
            if not _are_same(list(target), held):  # Refilling it spoils its iterators.
                target.clear()
                target.extend(held)
        elif how == "mapping":
            _restore_mapping(target, held)
        elif how == "entry":
            target[self.image] = held[0]
            if held[0] is ABSENT:
                del target[self.image]
        elif how == "attribute":
            if plain_attribute(target, self.image, ABSENT) is not held[0]:
                set_plain_attribute(target, self.image, held[0], ABSENT)
        elif how == "slice":
            target[:] = self.image
        elif how == "random":
            _random.Random.setstate(target, self.image)
        elif how == "file" and self.image is not None:
            if not target.closed and target.getvalue() == self.image[0]:
                target.seek(self.image[-2])
            else:
                target.__init__()
                target.__setstate__(self.image)


def _are_same(these: list[Any], those: list[Any]) -> bool:
    return list(map(id, these)) == list(map(id, those))


def _entries(mapping: Any) -> list[Any]:
    """The keys, then the values."""
    base: Any = collections.OrderedDict if type(mapping) is collections.OrderedDict else dict
    return [*base.keys(mapping), *base.values(mapping)]


def _restore_mapping(mapping: Any, entries: list[Any]) -> None:
    """In place if no key was removed, as an iterator counts the holes in a dict too."""
    base: Any = collections.OrderedDict if type(mapping) is collections.OrderedDict else dict
    count, keys = len(entries) // 2, list(base.keys(mapping))
    if _are_same(keys[:count], entries[:count]):
        for _ in keys[count:]:
            base.popitem(mapping)
    else:
        base.clear(mapping)
    for at in range(count):
        base.__setitem__(mapping, entries[at], entries[count + at])


def can_save(objects: list[Any], how: str) -> bool:
    """Putting a key back hashes it, which must not run the program's code."""
    for each in objects if how == "mapping" else ():
        for key in dict.keys(each):
            if not is_scalar(key) and not is_leaf(key):
                return False
    return bool(how)


def of_frames(outermost: Any) -> list[Snapshot]:
    """A coroutine, and all that it is waiting in."""
    found = []
    while type(outermost) is CoroutineType or type(outermost) is GeneratorType:
        found.append(Snapshot(outermost, "frame"))
        outermost = outermost.cr_await if type(outermost) is CoroutineType else None
    if outermost is not None and library.place_of(type(outermost)) == "_asyncio.FutureIter":
        found.append(Snapshot(outermost, "flat"))
    return found


def noticeable(
    snapshots: list[Snapshot], holders: list[Any], losing: list[Any], plain: list[int]
) -> list[Any]:
    """What the steps could free that has a finalizer or a weak reference.

    `holders` and `losing` let go of their contents too; the latter are walked first. `plain` are
    the addresses of containers that need no look.
    """
    held = [each.held for each in snapshots] * 2  # For the original's reference too.
    targets = [each.target for each in snapshots if each.how != "frame"]
    return noticed_deaths([*holders, targets, *held, *losing], dict.fromkeys(plain, -(1 << 30)))
