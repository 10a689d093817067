/* The call that a handle stands for. In C, because Cython cannot move a reference out of a
   field, and its counting would be a third of the cost of a callback. */
#ifndef WSLOOP_CALLS_H
#define WSLOOP_CALLS_H

#include "objects.h"

/* A Handle declares these six fields in this order. Its first is an array of one, which decays
   to a pointer to them all. An unused field holds None. */
typedef Py_ssize_t ws_call_fields[1];
typedef struct {
    Py_ssize_t count;
    PyObject *callback, *first, *second, *context, *variables;
} ws_call;

#if PY_VERSION_HEX >= 0x030C0000 /* None is immortal. */
#define ws_count_none(change) ((void)0)
#else
#define ws_count_none(change) Py_SET_REFCNT(Py_None, Py_REFCNT(Py_None) + (change))
#endif

static inline void ws_occupy(PyObject **field, PyObject *value)
{
    *field = value;
    ws_count_none(-1);
}

static inline PyObject *ws_vacate(PyObject **field)
{
    PyObject *value = *field;
    *field = Py_None;
    ws_count_none(1);
    return value;
}

#define WS_VARIABLES(context, offset) (*(PyObject **)((char *)(context) + (offset)))

/* Fills a blank call from (callback, *args). Without a context, it keeps the variables of this
   thread's, which are at `offset` in it. */
static inline int ws_fill_call(Py_ssize_t *fields, ws_arguments values, Py_ssize_t start,
                               Py_ssize_t stop, PyObject *context, Py_ssize_t offset)
{
    ws_call *call = (ws_call *)fields;
    if (context != Py_None) {
        ws_occupy(&call->context, Py_NewRef(context));
    } else if ((context = PyThreadState_Get()->context) != NULL) {
        ws_occupy(&call->variables, Py_NewRef(WS_VARIABLES(context, offset)));
    } else { /* Once for each thread: this also gives it a context. */
        if ((context = PyContext_CopyCurrent()) == NULL)
            return -1;
        ws_occupy(&call->context, context);
    }
    call->count = stop - start - 1;
    ws_occupy(&call->callback, Py_NewRef(values[start]));
    if (call->count > 2) {
        PyObject *tuple = ws_pack(values, start + 1, stop);
        if (tuple == NULL)
            return -1;
        ws_occupy(&call->first, tuple);
    } else if (call->count) {
        ws_occupy(&call->first, Py_NewRef(values[start + 1]));
        if (call->count == 2)
            ws_occupy(&call->second, Py_NewRef(values[start + 2]));
    }
    return 0;
}

/* Calls callback with `count` of (first, second), or with *first if count is over 2, in a
   context. Returns None, the exception raised, or False if the context is in use.
   The caller keeps all of these alive. */
static inline PyObject *ws_run_in_context(PyObject *context, PyObject *callback, PyObject *first,
                                          PyObject *second, Py_ssize_t count, PyObject *empty)
{
    if (PyContext_Enter(context) < 0) {
        PyErr_Clear();
        Py_RETURN_FALSE;
    }
    PyTypeObject *type = Py_TYPE(callback);
    PyObject *stack[3] = {NULL, first, second}, *result;
    if (count > 2)
        result = PyObject_Call(callback, first, NULL);
    else if (count == 0 && !(type->tp_flags & Py_TPFLAGS_HAVE_VECTORCALL) && type->tp_call)
        result = type->tp_call(callback, empty, NULL); /* A task's step, mostly. */
    else
        result = PyObject_Vectorcall(callback, stack + 1, count | PY_VECTORCALL_ARGUMENTS_OFFSET,
                                     NULL);
    PyObject *outcome = result == NULL ? ws_take_exception() : Py_NewRef(Py_None);
    if (PyContext_Exit(context) < 0)
        Py_SETREF(outcome, ws_take_exception());
    Py_XDECREF(result);
    return outcome;
}

static inline void ws_trade_variables(ws_call *call, PyObject *context, Py_ssize_t offset)
{
    PyObject *variables = call->variables;
    call->variables = WS_VARIABLES(context, offset);
    WS_VARIABLES(context, offset) = variables;
}

/* Runs a call that nobody can ask about, and leaves it blank if the outcome is None.
   One that has no context borrows `scratch`, whose variables come back afterwards, unless it
   is then shared: by the callback, or by the call itself if it failed. */
static inline PyObject *ws_use_up_call(Py_ssize_t *fields, PyObject *scratch, Py_ssize_t offset,
                                       PyObject *empty)
{
    ws_call *call = (ws_call *)fields;
    int borrows = call->context == Py_None;
    PyObject *callback = ws_vacate(&call->callback);
    PyObject *first = ws_vacate(&call->first), *second = ws_vacate(&call->second);
    PyObject *context = borrows ? scratch : ws_vacate(&call->context);
    if (borrows)
        ws_trade_variables(call, scratch, offset);
    PyObject *outcome = ws_run_in_context(context, callback, first, second, call->count, empty);
    if (outcome != Py_None) {
        ws_occupy(&call->callback, callback);
        ws_occupy(&call->first, first);
        ws_occupy(&call->second, second);
        Py_SETREF(call->context, borrows ? Py_NewRef(context) : context);
        return outcome;
    }
    Py_DECREF(callback);
    Py_DECREF(first);
    Py_DECREF(second);
    if (borrows && ws_is_unshared(scratch))
        ws_trade_variables(call, scratch, offset);
    Py_DECREF(ws_vacate(&call->variables));
    if (!borrows)
        Py_DECREF(context);
    return outcome;
}

/* Keywords are not always interned: asyncio's own are not. */
static inline int ws_is_keyword(PyObject *names, Py_ssize_t index, const char *literal)
{
    PyObject *name = PyTuple_GET_ITEM(names, index);
    return PyUnicode_IS_COMPACT_ASCII(name) && (size_t)PyUnicode_GET_LENGTH(name) == strlen(literal)
        && memcmp(PyUnicode_DATA(name), literal, strlen(literal)) == 0;
}

#define ws_allocate(type) PyType_GenericAlloc((PyTypeObject *)(type), 0)
#define ws_initialise(object, args, options) Py_TYPE(object)->tp_init(object, args, options)

#define ws_hide_from_collector(object) PyObject_GC_UnTrack(object)
#define ws_show_to_collector(object) \
    (PyObject_GC_IsTracked(object) ? (void)0 : PyObject_GC_Track(object))

#endif
