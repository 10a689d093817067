from cpython.object cimport PyObject
from libc.stdint cimport uint64_t

cdef extern from "objects.h":
    ctypedef PyObject **arguments "ws_arguments"
    ctypedef PyObject *keywords "PyObject *"
    ctypedef PyObject *borrowed "PyObject *"
    ctypedef object (*fastcall "ws_fastcall")(object, arguments, Py_ssize_t, keywords)

    uint64_t address "ws_address"(object value)
    uint64_t into_raw "ws_into_raw"(object value)
    object from_raw "ws_from_raw"(uint64_t raw)
    object borrow_raw "ws_borrow_raw"(uint64_t raw)
    PyObject *uncounted "ws_uncounted"(uint64_t raw)

    Py_ssize_t list_size "Py_SIZE"(object items)
    object list_get "ws_list_get"(object items, Py_ssize_t index)
    object list_swap "ws_list_swap"(object items, Py_ssize_t index, object item)
    int list_push "ws_list_push"(object items, object item) except -1
    object list_pop "ws_list_pop"(object items)
    borrowed list_peek "PyList_GET_ITEM"(borrowed items, Py_ssize_t index)
    object list_remove "ws_list_remove"(borrowed items, Py_ssize_t index)
    bint has_one_reference "ws_has_one_reference"(object value)
    bint is_unshared "ws_is_unshared"(object value)

    object argument "ws_argument"(arguments values, Py_ssize_t index)
    Py_ssize_t keyword_count "ws_keyword_count"(keywords names)
    object keyword "ws_keyword"(keywords names, Py_ssize_t index)
    object forward "ws_forward"(object target, arguments values, Py_ssize_t count, keywords names)
    object pack "ws_pack"(arguments values, Py_ssize_t start, Py_ssize_t stop)
    object new_method "ws_new_method"(object owner, const char *name, fastcall function, const char *doc)
    object call "PyObject_Call"(object target, object args, object kwargs)
    object copy_context "PyContext_CopyCurrent"()
    int check_signals "PyErr_CheckSignals"() except -1

    object field "ws_field"(object value, Py_ssize_t offset)
    object swap_field "ws_swap_field"(object value, Py_ssize_t offset, object replacement)
    uint64_t word_at "ws_word_at"(object value, Py_ssize_t offset)
    int int_at "ws_int_at"(object value, Py_ssize_t offset)
    void set_int_at "ws_set_int_at"(object value, Py_ssize_t offset, int number)
    bint is_builtin "PyCFunction_CheckExact"(object value)
    object builtin_self "ws_builtin_self"(object function)
    uint64_t builtin_identity "ws_builtin_identity"(object function)
