/* Has something been replaced since it was last looked at? A few loads answer that, as they do
   for the interpreter's own inline caches.

   Any thread may read or set a guard. Each field is valid alone and all that it points to lives
   for ever, so a mix of two threads' writes can only fail the test. */
#ifndef WSLOOP_GUARDS_H
#define WSLOOP_GUARDS_H

#include <Python.h>
#include <stdint.h>

#include "compiler.h"

/* The head of a dict's table, from pycore_dict.h, which brings in most of the interpreter.
   tests/compat/test_patches.py fails if it changes. After the indices come the entries: a key
   and a value each, for a dict whose keys are all strings. */
typedef struct {
    Py_ssize_t references;
    uint8_t log2_size, log2_index_bytes, kind;
    uint32_t version;
    Py_ssize_t usable, entries;
    char indices[];
} ws_dict_table;

#define WS_NO_VERSION UINT64_MAX

/* The array of one decays to a pointer. */
typedef struct {
    PyTypeObject *type;
    uint64_t open_version, closed_version; /* The type's, as of the last verdict of each kind. */
    PyFunctionObject *function;
    PyObject *code;
    PyDictObject *dict;
    Py_ssize_t index;
    PyObject *value; /* Only compared, so it may have been freed. */
} ws_guard[1];

/* Changing a class or one of its bases zeroes this, and the next lookup gives it a new one. */
#define ws_version_of(type) ((uint64_t)WS_READ(((PyTypeObject *)(type))->tp_version_tag))

static inline PyObject *ws_entry(PyDictObject *dict, Py_ssize_t index, int half)
{
    ws_dict_table *table = ws_acquire(&dict->ma_keys); /* Partner: a resize's release store. */
    if (index >= WS_READ(table->entries))
        return NULL;
    PyObject **entries = (PyObject **)(table->indices + ((size_t)1 << table->log2_index_bytes));
    return WS_READ(entries[2 * index + half]);
}

/* Changes when a key is added: it goes after the last entry, or the table is replaced. */
static inline uint64_t ws_additions(PyObject *dict)
{
    ws_dict_table *table = ws_acquire(&((PyDictObject *)dict)->ma_keys); /* Partner: as above. */
    return (uint64_t)(uintptr_t)table ^ (uint64_t)WS_READ(table->entries) << 44;
}

#define ws_still_open(guard) \
    ws_likely(ws_version_of((guard)->type) == WS_READ((guard)->open_version))
#define ws_still_closed(guard) (ws_version_of((guard)->type) == WS_READ((guard)->closed_version))
#define ws_same_code(guard) \
    (WS_READ(WS_READ((guard)->function)->func_code) == WS_READ((guard)->code))
#define ws_same_global(guard) \
    (ws_entry((guard)->dict, WS_READ((guard)->index), 1) == WS_READ((guard)->value))
#define ws_wholly_open(guard) (ws_still_open(guard) && ws_same_code(guard) && ws_same_global(guard))

static inline void ws_guard_function(ws_guard guard, PyObject *function)
{
    WS_WRITE(guard->function, (PyFunctionObject *)function);
    WS_WRITE(guard->code, WS_READ(((PyFunctionObject *)function)->func_code));
}

/* `name` is interned. If it is not found, no value can match. */
static inline void ws_guard_global(ws_guard guard, PyObject *name)
{
    Py_ssize_t index = WS_READ(guard->index);
    if (ws_entry(guard->dict, index, 0) != name) {
        index = ((ws_dict_table *)WS_READ(guard->dict->ma_keys))->entries;
        while (index > 0 && ws_entry(guard->dict, --index, 0) != name) {
        }
    }
    int found = ws_entry(guard->dict, index, 0) == name;
    WS_WRITE(guard->index, index);
    WS_WRITE(guard->value, found ? ws_entry(guard->dict, index, 1) : (PyObject *)guard);
}

static inline void ws_init_guard(ws_guard guard, PyObject *type, PyObject *dict)
{
    guard->type = (PyTypeObject *)Py_NewRef(type);
    guard->dict = (PyDictObject *)Py_NewRef(dict);
    guard->open_version = guard->closed_version = WS_NO_VERSION;
}

/* From 3.13, a class that has been changed a thousand times gets no more versions. */
static inline void ws_set_verdict(ws_guard guard, uint64_t version, int open)
{
    WS_WRITE(guard->open_version, version && open ? version : WS_NO_VERSION);
    WS_WRITE(guard->closed_version, version && !open ? version : WS_NO_VERSION);
}

/* A class attribute as it is stored, or None. This also gives the class a version. */
static inline PyObject *ws_class_attribute(PyObject *type, PyObject *name)
{
#if PY_VERSION_HEX >= 0x030D0000
    PyObject *found = _PyType_LookupRef((PyTypeObject *)type, name);
#else
    PyObject *found = Py_XNewRef(_PyType_Lookup((PyTypeObject *)type, name));
#endif
    return found == NULL ? Py_NewRef(Py_None) : found;
}

#endif
