"""The accesses that are remembered for each place, and the test of a new one against them.

A container is a place, and so is each of its items. An access to an item is also a *part* access
to the container, which conflicts with accesses to the whole, but not with those to other items.
"""

from __future__ import annotations

import cython

from wsloop._races import report, shapes

if not cython.compiled:
    from typing import Any

    from wsloop._races.actors import Actor, Span
    from wsloop._races.codes import Site

READ: int = shapes.READ
WRITE: int = shapes.WRITE
SIZE: int = shapes.SIZE
SNAPSHOT: int = shapes.SNAPSHOT
PART_READ = 8
PART_WRITE = 16
PART_RESIZE = 32
CHANGES = WRITE | PART_WRITE | PART_RESIZE

# Of one instruction's accesses to one place that may all have overlapped. Several, so that one
# of them is likely to be another actor's than the next writer's.
MOST_PER_SITE = 4


class Access:
    if not cython.compiled:
        site: Site
        span: Span
        how: int
        earlier: Access | None

    @property
    def writes(self) -> bool:
        return self.how & CHANGES != 0


def conflicts_of(how: int) -> int:
    if how == WRITE:
        return -1
    if how in (READ, SNAPSHOT):
        return CHANGES
    if how == SIZE:
        return WRITE | PART_RESIZE
    if how == PART_READ:
        return WRITE
    return WRITE | READ | (SIZE if how == PART_RESIZE else 0)


def record(chain: Any, site: Site, span: Span, actor: Actor, how: int, learns: bool) -> Access:
    """Return the chain's new head. An access `learns` if the program sees what was there."""
    conflicts, alike = conflicts_of(how), 0
    outdated = spare = None
    access: Access | None = chain
    while access is not None:
        is_alike = access.site is site and access.how == how
        if is_alike and access.span is span:
            return chain  # type: ignore[no-any-return]
        if is_alike or access.how & conflicts:
            if actor.comes_after(access.span, span):
                if is_alike and span.is_as_exposed_as(access.span):
                    outdated = access
            elif not access.how & conflicts:
                pass
            elif not (span.excludes(access.span) or (how == SNAPSHOT and access.how != WRITE)):
                found(access, site, span, how)
            elif learns and access.how & CHANGES:
                actor.learn_from(access.span)
        if is_alike:
            alike += 1
            spare = access if spare is None else spare
        access = access.earlier
    if outdated is None and alike >= MOST_PER_SITE:
        outdated = spare
    if outdated is None:
        return new_access(site, span, how, chain)
    outdated.span = span
    return chain  # type: ignore[no-any-return]


def new_access(site: Site, span: Span, how: int, earlier: Access | None) -> Access:
    access: Access = Access.__new__(Access)
    access.site, access.span, access.how, access.earlier = site, span, how, earlier
    return access


def found(rival: Access, site: Site, span: Span, how: int) -> int:
    if site.rivals is None:
        site.rivals = set()
    if rival.site not in site.rivals:
        site.rivals.add(rival.site)
        first = new_access(rival.site, rival.span, rival.how, None)
        report.race(first, new_access(site, span, how, None))
    return 0
