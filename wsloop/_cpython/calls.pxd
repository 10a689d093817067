from wsloop._cpython.objects cimport arguments, keywords

cdef extern from "calls.h":
    ctypedef Py_ssize_t call_fields "ws_call_fields"[1]

    int fill_call "ws_fill_call"(call_fields call, arguments values, Py_ssize_t start, Py_ssize_t stop, object context, Py_ssize_t offset) except -1
    object run_in_context "ws_run_in_context"(object context, object callback, object first, object second, Py_ssize_t count, object empty)
    object use_up_call "ws_use_up_call"(call_fields call, object scratch, Py_ssize_t offset, object empty)
    bint is_keyword "ws_is_keyword"(keywords names, Py_ssize_t index, const char *literal)
    object new_context "PyContext_New"()
    object allocate "ws_allocate"(object kind)
    int initialise "ws_initialise"(object instance, tuple args, dict options) except -1
    void hide_from_collector "ws_hide_from_collector"(object instance)
    void show_to_collector "ws_show_to_collector"(object instance)
