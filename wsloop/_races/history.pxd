cimport cython

from wsloop._races.actors cimport Actor, Span
from wsloop._races.codes cimport Site

cdef int READ, WRITE, SIZE, SNAPSHOT, PART_READ, PART_WRITE, PART_RESIZE, CHANGES, MOST_PER_SITE

@cython.final
cdef class Access:
    cdef readonly Site site
    cdef readonly Span span
    cdef int how
    cdef Access earlier

cdef int conflicts_of(int how) noexcept
@cython.locals(access=Access, outdated=Access, spare=Access, conflicts=int, alike=int, is_alike=bint)
cdef Access record(Access chain, Site site, Span span, Actor actor, int how, bint learns)
@cython.locals(access=Access)
cdef Access new_access(Site site, Span span, int how, Access earlier)
cdef int found(Access rival, Site site, Span span, int how) except -1
