cimport cython
from libc.stdint cimport uint64_t

from wsloop._cpython.frames cimport frame_globals, type_address
from wsloop._cpython.objects cimport address, builtin_identity
from wsloop._cpython.slots cimport hashes_by_identity, is_private, slot, slot_is_empty
from wsloop._races.actors cimport Span
from wsloop._races.codes cimport Code, Site
from wsloop._races.history cimport (
    PART_READ, PART_RESIZE, PART_WRITE, READ, SIZE, SNAPSHOT, WRITE, new_access, record,
)
from wsloop._races.shadows cimport Shadow, existing_shadow, shadow_of
from wsloop._races.threads cimport Thread

cdef int GLOBAL, CELL, ATTRIBUTE, ITEM, MEMBER, WHOLE, TEST, CALL, AWAIT, WITH
cdef int FIELDS, MODULE, THREAD_LOCAL, SEQUENCE, MAPPING, SET, SCALAR, MOST_ITEMS
cdef object FUNCTION, METHOD, BUILTIN, DESCRIPTOR, FUTURE, DEFAULTDICT
cdef dict item_shapes, attribute_shapes, known_effects

cdef bint perform(Thread thread, Code code, Site site, uint64_t frame) except -1
cdef bint is_self(uint64_t frame, Code code, subject) except -1
cdef int remember(Site site, kind, verdict) except -1
@cython.locals(known=tuple)
cdef int attribute_shape(subject, str name) except -1
@cython.locals(known=tuple)
cdef int item_shape(subject) except -1
cdef bint touch_global(Thread thread, Site site, uint64_t frame) except -1
cdef bint is_a_definition(namespace, str name) except -1
cdef int touch_attribute(Thread thread, Site site, uint64_t frame, subject, str name, int shape, bint writes) except -1
@cython.locals(shape=int, how=int, part=int, adds=bint)
cdef bint touch_container(Thread thread, Site site, uint64_t frame, subject) except -1
cdef bint may_add(mapping, key, bint writes) except -1
@cython.locals(shadow=Shadow)
cdef Shadow shadow_to_touch(Thread thread, Site site, uint64_t frame, subject)
cdef bint is_a_repeat(Site site, Shadow shadow, key) except -1
cdef int touch_whole(Thread thread, Site site, uint64_t frame, subject, int how, bint learns) except -1
@cython.locals(places=dict)
cdef int touch_name(Thread thread, Site site, uint64_t frame, subject, str name, bint writes, bint is_field) except -1
cdef int touch_item(Thread thread, Site site, uint64_t frame, subject, key, int part, bint learns) except -1
cdef Span span_of(Site site)
cdef int wait_or_lock(Thread thread, Site site, uint64_t frame, subject) except -1
@cython.locals(start=int, index=int)
cdef int call(Thread thread, Site site, uint64_t frame) except -1
@cython.locals(identity=uint64_t, known=tuple, kept=object)
cdef effect_at(Site site, callee)
cdef bint goes_to_list(Site site, uint64_t frame) except -1
@cython.locals(how=int, part=int, index=int, writes=bint)
cdef int touch_arguments(Thread thread, Site site, uint64_t frame, effect, first, int start) except -1
