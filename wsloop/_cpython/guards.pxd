from libc.stdint cimport uint64_t

cdef extern from "guards.h":
    ctypedef struct guard "ws_guard":
        pass

    uint64_t version_of "ws_version_of"(object owner)
    uint64_t additions "ws_additions"(object names)
    bint still_open "ws_still_open"(guard cache)
    bint still_closed "ws_still_closed"(guard cache)
    bint same_code "ws_same_code"(guard cache)
    bint same_global "ws_same_global"(guard cache)
    void init_guard "ws_init_guard"(guard cache, object owner, object names)
    bint wholly_open "ws_wholly_open"(guard cache)
    void guard_function "ws_guard_function"(guard cache, object function)
    void guard_global "ws_guard_global"(guard cache, object name)
    void set_verdict "ws_set_verdict"(guard cache, uint64_t version, bint is_open)
    object class_attribute "ws_class_attribute"(object owner, object name)
