"""What the finder knows about each object, for as long as that lives.

An address may be used again, so a shadow must end with its object. A weak reference tells when.
Lists, dicts and cells have none: the shadow *pins* them, and sweeps find those that only it keeps.
"""

from __future__ import annotations

import gc
import weakref

import cython

if not cython.compiled:
    from typing import Any

    from wsloop._cpython.objects import address
    from wsloop._cpython.slots import is_weakly_referable, reference_count
    from wsloop._races.actors import STATE, Actor, Signal

SWEPT_PER_STEP = 128  # On average, apart from the step's own pins.

shadows: dict[int, Shadow] = {}
young: list[Shadow] = []
old: list[Shadow] = []
lent: list[Shadow] = []  # Unpinned while the garbage collector runs.
credit = 0
pinned_after_collection = 0


class Shadow:
    if not cython.compiled:
        address: int  # 0 once it has ended.
        keeper: Any  # A weak reference, or the object.
        whole: Any  # This and the values of the next two are chains of accesses.
        attributes: dict[Any, Any] | None
        items: dict[Any, Any] | None
        signal: Signal | None
        actor: Actor | None  # Of a task or a thread.
        note: Any

    def end(self) -> int:
        if self.address:
            del shadows[self.address]
        self.address = 0
        self.whole = self.attributes = self.items = self.signal = self.actor = self.note = None
        return 0

    def __call__(self, reference: object) -> None:
        with cython.critical_section(STATE):
            self.end()
            self.keeper = None


def existing_shadow(subject: object) -> Shadow | None:
    return shadows.get(address(subject))


def shadow_of(subject: object) -> Shadow:
    shadow = existing_shadow(subject)
    if shadow is not None:
        return shadow
    fresh: Shadow = Shadow.__new__(Shadow)
    is_pinned = not is_weakly_referable(subject)
    fresh.keeper = subject if is_pinned else weakref.ref(subject, fresh)
    shadow = shadows.setdefault(address(subject), fresh)  # A collection may have let a thread in.
    if shadow is fresh:
        fresh.address = address(subject)
        if is_pinned:
            young.append(fresh)
    return shadow


def signal_of(subject: object) -> Signal:
    if type(subject) is Signal:
        return subject
    shadow = shadow_of(subject)
    signal = shadow.signal
    if signal is None:
        signal = shadow.signal = Signal.__new__(Signal)
    return signal


def sweep() -> int:
    """At the end of a step. Finalizers run here, and may pin more."""
    global young, old, credit
    credit += SWEPT_PER_STEP
    if credit >= len(old):
        credit = 0
        pins, old = old, []
        pins.extend(young)
    else:
        pins = young
    young = []
    count = -1
    while len(pins) != count:  # What goes may have kept another.
        count = len(pins)
        pins = without_orphans(pins)
    old.extend(pins)
    return 0


def without_orphans(pins: list[Shadow]) -> list[Shadow]:
    kept = []
    for shadow in pins:
        subject = shadow.keeper
        if reference_count(subject) > 2:
            kept.append(shadow)
        else:
            shadow.end()
            shadow.keeper = subject = None
    return kept


def on_collection(phase: str, details: dict[str, int]) -> None:
    """A pin would keep a cycle for ever. So let go for a full collection, and see what is left."""
    global old, pinned_after_collection
    with cython.critical_section(STATE):
        if phase == "start":
            if details["generation"] == 2 or len(old) > 2 * pinned_after_collection + 50_000:
                pins, old = old, []
                for shadow in pins:
                    lend(shadow)
        elif lent:
            take_back()
            pinned_after_collection = len(old)


def lend(shadow: Shadow) -> int:
    subject = shadow.keeper
    if not gc.is_tracked(subject):
        old.append(shadow)
        return 0
    if reference_count(subject) > 2:
        del shadows[shadow.address]  # Meanwhile, the address may become another object's.
        lent.append(shadow)
        shadow.note = type(subject), shadow.address
        shadow.address = 0
    else:
        shadow.end()
    shadow.keeper = None
    return 0


def take_back() -> int:
    survivors = gc.get_objects()  # First, or what we make below could be at a dead one's address.
    missing = {}
    for shadow in lent:
        missing[shadow.note[1]] = shadow
    lent.clear()
    for subject in survivors:
        found = missing.get(address(subject))
        is_same = found is not None and found.note[0] is type(subject)
        if found is not None and is_same and existing_shadow(subject) is None:
            found.keeper, found.address, found.note = subject, address(subject), None
            shadows[found.address] = found
            old.append(found)
    return 0
