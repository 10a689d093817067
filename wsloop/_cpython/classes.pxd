cdef extern from "classes.h":
    int set_full_name "ws_set_full_name"(object kind, str name) except -1
