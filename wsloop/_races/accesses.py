"""From an instruction that is about to run, to the place that it reads or writes."""

from __future__ import annotations

import _thread
import asyncio
import builtins
from collections import defaultdict
from types import (
    BuiltinFunctionType,
    FunctionType,
    GeneratorType,
    MethodDescriptorType,
    MethodType,
    ModuleType,
)

import cython

from wsloop._cpython.operands import Operation
from wsloop._races import effects, order, shapes, thread_bound

if not cython.compiled:
    from typing import Any

    from wsloop._cpython.frames import frame_globals, type_address
    from wsloop._cpython.objects import address, builtin_identity
    from wsloop._cpython.slots import hashes_by_identity, is_private, slot, slot_is_empty
    from wsloop._races.actors import Span
    from wsloop._races.codes import Code, Site
    from wsloop._races.history import (
        PART_READ,
        PART_RESIZE,
        PART_WRITE,
        READ,
        SIZE,
        SNAPSHOT,
        WRITE,
        new_access,
        record,
    )
    from wsloop._races.shadows import Shadow, existing_shadow, shadow_of
    from wsloop._races.threads import Thread

GLOBAL: int = Operation.GLOBAL
CELL: int = Operation.CELL
ATTRIBUTE: int = Operation.ATTRIBUTE
ITEM: int = Operation.ITEM
MEMBER: int = Operation.MEMBER
WHOLE: int = Operation.WHOLE
TEST: int = Operation.SIZE
CALL: int = Operation.CALL
AWAIT: int = Operation.AWAIT
WITH: int = Operation.WITH

FIELDS: int = shapes.FIELDS
MODULE: int = shapes.MODULE
THREAD_LOCAL: int = shapes.THREAD_LOCAL
SEQUENCE: int = shapes.SEQUENCE
MAPPING: int = shapes.MAPPING
SET: int = shapes.SET
SCALAR: int = shapes.SCALAR

MOST_ITEMS = 100_000  # Of one container's. A table of requests gets new keys without end.

FUNCTION: Any = FunctionType
METHOD: Any = MethodType
BUILTIN: Any = BuiltinFunctionType
DESCRIPTOR: Any = MethodDescriptorType
BUILTINS = vars(builtins)
FUTURE: Any = asyncio.Future
DEFAULTDICT: Any = defaultdict
LOCKS: Any = _thread.LockType, _thread.RLock

item_shapes: dict[int, tuple[type, int]] = {}  # By the address of the class, which each keeps.
attribute_shapes: dict[tuple[int, str], tuple[type, int]] = {}
known_effects: dict[int, tuple[object, Any]] = {}  # Likewise, by the address of the code.


def perform(thread: Thread, code: Code, site: Site, frame: int) -> bool:
    """Return False if this instruction need never be heard of again."""
    operation = site.operation
    if operation == CALL:
        call(thread, site, frame)
    elif operation >= WITH:
        site.runs = 0
        wait_or_lock(thread, site, frame, slot(frame, site.slot))
    elif operation == GLOBAL:
        return touch_global(thread, site, frame)
    elif operation == CELL:
        cell = slot(frame, site.slot)
        touch_whole(thread, site, frame, cell, WRITE if site.writes else READ, not site.writes)
    elif operation == ATTRIBUTE:
        subject = slot(frame, site.slot)
        if not (code.constructs and is_self(frame, code, subject)):
            if site.kind_address != type_address(subject):
                remember(site, type(subject), attribute_shape(subject, site.name))
            touch_attribute(thread, site, frame, subject, site.name, site.verdict, site.writes)
    else:
        return touch_container(thread, site, frame, slot(frame, site.slot))
    return True


def is_self(frame: int, code: Code, subject: object) -> bool:
    """What a constructor does to its own object comes before any other use of it."""
    first = slot(frame, 0)
    if first is subject:
        return True
    return code.code.co_varnames[0] in code.code.co_cellvars and first.cell_contents is subject


def remember(site: Site, kind: object, verdict: object) -> int:
    site.kind, site.kind_address, site.verdict = kind, address(kind), verdict
    return 0


def attribute_shape(subject: object, name: str) -> int:
    known = attribute_shapes.get((type_address(subject), name))
    if known is None:
        known = type(subject), shapes.of_attribute(type(subject), name)
        attribute_shapes[type_address(subject), name] = known
    return known[1]


def item_shape(subject: object) -> int:
    if type(subject) is list:
        return SEQUENCE
    known = item_shapes.get(type_address(subject))
    if known is None:
        known = item_shapes[type_address(subject)] = type(subject), shapes.of_items(type(subject))
    return known[1]


def touch_global(thread: Thread, site: Site, frame: int) -> bool:
    if site.kind is None and not site.writes:
        if is_a_definition(frame_globals(frame), site.name):
            return False
        site.kind = True
    if thread.is_placed and site.span is not None and site.span is thread.actor.span:
        return True
    touch_name(thread, site, frame, frame_globals(frame), site.name, site.writes, False)
    return True


def is_a_definition(namespace: Any, name: str) -> bool:
    """A builtin, a module, or a function or class under its own name. Few programs rebind one."""
    if name not in namespace:
        return name in BUILTINS
    value = namespace[name]
    if type(value) is FUNCTION or type(value) is BUILTIN or issubclass(type(value), type):
        return bool(value.__name__ == name)
    return type(value) is ModuleType


def touch_attribute(
    thread: Thread, site: Site, frame: int, subject: Any, name: str, shape: int, writes: bool
) -> int:
    if shape == FIELDS:
        touch_name(thread, site, frame, subject, name, writes, True)
    elif shape == MODULE:
        touch_name(thread, site, frame, subject.__dict__, name, writes, False)
    elif shape == THREAD_LOCAL:
        span = thread.current_span()
        if span is not None:
            access = new_access(site, span, WRITE if writes else READ, None)
            thread_bound.local_used(thread.actor, (shadow_of(subject), name), access)
    return 0


def touch_container(thread: Thread, site: Site, frame: int, subject: Any) -> bool:
    if site.kind_address != type_address(subject):
        remember(site, type(subject), item_shape(subject))
    shape: int = site.verdict
    operation = site.operation
    if shape == SCALAR:
        return not (operation == WHOLE and site.writes)  # `total += 1`, which stays a number.
    if shape < SEQUENCE:
        return True
    how = WRITE if site.writes else READ
    if operation in (WHOLE, TEST) or (operation == MEMBER and shape == SEQUENCE):
        touch_whole(thread, site, frame, subject, SIZE if operation == TEST else how, how == READ)
        return True
    key = slot(frame, site.slot + (1 if operation == ITEM else -1))
    if shape != SEQUENCE:
        adds = operation == ITEM and not site.deletes and may_add(subject, key, site.writes)
        part = PART_RESIZE if adds or site.deletes else PART_WRITE if site.writes else PART_READ
        touch_item(thread, site, frame, subject, key, part, not site.writes)
    elif type(key) is not int or site.deletes:
        touch_whole(thread, site, frame, subject, how, how == READ)
    else:
        key = key + len(subject) if key < 0 else key
        part = PART_WRITE if site.writes else PART_READ
        touch_item(thread, site, frame, subject, key, part, not site.writes)
    return True


def may_add(mapping: Any, key: object, writes: bool) -> bool:
    if not (writes or isinstance(mapping, DEFAULTDICT)):
        return False
    try:
        return not (isinstance(mapping, dict) and dict.__contains__(mapping, key))
    except Exception:  # The program is about to get the same error.
        return False


def shadow_to_touch(thread: Thread, site: Site, frame: int, subject: object) -> Shadow | None:
    """None if the access does not count. Otherwise the site's span is the present one."""
    shadow = site.shadow
    if shadow is None or shadow.address != address(subject):
        shadow = existing_shadow(subject)
        if shadow is None and is_private(frame, site.slots, subject):
            return None
    span = thread.current_span()
    if span is None:
        return None
    if span is not site.span:
        site.span, site.shadow = span, None
    return shadow_of(subject) if shadow is None else shadow


def is_a_repeat(site: Site, shadow: Shadow, key: object) -> bool:
    if site.shadow is shadow and site.key is key and site.operation != CALL:
        return True
    site.shadow, site.key = shadow, key
    return False


def touch_whole(
    thread: Thread, site: Site, frame: int, subject: object, how: int, learns: bool
) -> int:
    shadow = shadow_to_touch(thread, site, frame, subject)
    if shadow is not None and not is_a_repeat(site, shadow, None):
        shadow.whole = record(shadow.whole, site, span_of(site), thread.actor, how, learns)
    return 0


def touch_name(
    thread: Thread, site: Site, frame: int, subject: object, name: str, writes: bool, is_field: bool
) -> int:
    shadow = shadow_to_touch(thread, site, frame, subject)
    if shadow is None or is_a_repeat(site, shadow, name):
        return 0
    places = shadow.attributes if is_field else shadow.items
    if places is None:
        places = {}
        if is_field:
            shadow.attributes = places
        else:
            shadow.items = places
    how = WRITE if writes else READ
    places[name] = record(places.get(name), site, span_of(site), thread.actor, how, not writes)
    return 0


def touch_item(
    thread: Thread, site: Site, frame: int, subject: object, key: Any, part: int, learns: bool
) -> int:
    shadow = shadow_to_touch(thread, site, frame, subject)
    if shadow is None:
        return 0
    span, actor = span_of(site), thread.actor
    if hashes_by_identity(key) and key is not None:
        key = shadow_of(key)  # Unlike the key, it can be kept without keeping that alive.
    if is_a_repeat(site, shadow, key):
        return 0
    if shadow.items is None or len(shadow.items) > MOST_ITEMS:
        shadow.items = {}
    items = shadow.items
    try:
        chain = items.get(key)
    except Exception:  # The program is about to get the same error.
        return 0
    items[key] = record(chain, site, span, actor, READ if part == PART_READ else WRITE, learns)
    shadow.whole = record(shadow.whole, site, span, actor, part, learns)
    return 0


def span_of(site: Site) -> Span:
    assert site.span is not None
    return site.span


def wait_or_lock(thread: Thread, site: Site, frame: int, subject: Any) -> int:
    if site.operation == AWAIT:
        thread.keeps_lock = False
        if isinstance(subject, FUTURE) and subject.done():
            order.join(subject)
    elif site.operation == WITH:
        if type(subject) in LOCKS:
            effects.acquire(subject)
    elif type(subject) is BUILTIN and type(subject.__self__) in LOCKS:
        order.unlock(subject.__self__)
    return 0


def call(thread: Thread, site: Site, frame: int) -> int:
    start = site.slot + 1
    if slot_is_empty(frame, site.slot):
        callee = slot(frame, start)
        start += 1
    else:
        callee = slot(frame, site.slot)
        start += slot_is_empty(frame, start)
    receiver = None
    if type(callee) is METHOD:
        receiver, callee = callee.__self__, callee.__func__
    effect = effect_at(site, callee)
    if effect is None:
        return 0
    if type(callee) is BUILTIN and not isinstance(callee.__self__, ModuleType):
        receiver = callee.__self__
    if effect.keeps_lock and thread.running is not None and thread.loop is not None:
        thread.keeps_lock = not thread.model.is_service
    if receiver is None:
        if start >= site.arguments:
            return 0
        receiver = slot(frame, start)
        start += 1
    if effect.orders is not None:
        site.runs = 0
        values = [receiver]
        for index in range(start, site.arguments):
            values.append(slot(frame, index))
        effect.orders(*values)
    elif effect.touches:
        touch_arguments(thread, site, frame, effect, receiver, start)
    return 0


def effect_at(site: Site, callee: Any) -> Any:
    if type(callee) is FUNCTION:
        kept = callee.__code__
        identity = address(kept)
    elif type(callee) is BUILTIN:
        kept, identity = None, builtin_identity(callee)
    elif type(callee) is DESCRIPTOR or type(callee) is type:
        kept, identity = callee, address(callee)
    else:
        return None
    if identity != site.kind_address:
        known = known_effects.get(identity)
        if known is None:
            known = known_effects[identity] = kept, effects.effect_of(callee)
        site.kind_address, site.verdict = identity, known[1]
    return site.verdict


def goes_to_list(site: Site, frame: int) -> bool:
    if not site.is_sole_argument:
        return False
    return slot(frame, site.slot - 1) is list or slot(frame, site.slot - 2) is list


def touch_arguments(
    thread: Thread, site: Site, frame: int, effect: Any, first: Any, start: int
) -> int:
    touches, how = effect.touches, effect.how
    if touches == effects.ARGUMENTS:
        if SEQUENCE <= item_shape(first) <= SET:
            touch_whole(thread, site, frame, first, how, True)
        for index in range(start, site.arguments):
            other = slot(frame, index)
            if SEQUENCE <= item_shape(other) <= SET:
                touch_whole(thread, site, frame, other, how, True)
    elif touches == effects.WHOLE or (
        touches == effects.GENERATOR and type(first) is GeneratorType
    ):
        touch_whole(thread, site, frame, first, how, effect.learns)
    elif touches == effects.VIEW:
        touch_whole(
            thread, site, frame, first, SNAPSHOT if goes_to_list(site, frame) else how, True
        )
    elif touches == effects.DATABASE:
        span = thread.current_span()
        if span is not None:
            thread_bound.database_used(first, new_access(site, span, WRITE, None))
    elif start < site.arguments:
        key = slot(frame, start)
        if touches == effects.ITEM:
            part = PART_RESIZE if how == WRITE else PART_READ
            touch_item(thread, site, frame, first, key, part, effect.learns)
        elif touches == effects.ATTRIBUTE and type(key) is str:
            shape = attribute_shape(first, key)
            # Asking whether a thread has a value yet is the right way to use threading.local.
            writes = how == WRITE or shape == THREAD_LOCAL
            touch_attribute(thread, site, frame, first, key, shape, writes)
    return 0
