/* Running a coroutine's step on one thread and replaying its outcome on another. In C, because
   a Python or Cython frame on either path would show in the exception's traceback. */
#ifndef WSLOOP_STEPS_H
#define WSLOOP_STEPS_H

#include "objects.h"

#if PY_VERSION_HEX >= 0x030C0000
#define WS_HEADROOM (PyThreadState_Get()->py_recursion_remaining)
#else
#define WS_HEADROOM (PyThreadState_Get()->recursion_remaining)
#endif
/* How deeply a step could nest calls if this thread ran it now. */
#define ws_headroom() WS_HEADROOM

static PyObject *ws_replay_yield(PyObject *value, PyObject *Py_UNUSED(sent))
{
    return Py_NewRef(value);
}

static PyObject *ws_replay_raise(PyObject *exception, PyObject *Py_UNUSED(sent))
{
    PyErr_Restore(Py_NewRef(Py_TYPE(exception)), Py_NewRef(exception),
                  PyException_GetTraceback(exception));
    return NULL;
}

static PyMethodDef ws_yield_method = {"replay_yield", ws_replay_yield, METH_O, NULL};
static PyMethodDef ws_raise_method = {"replay_raise", ws_replay_raise, METH_O, NULL};

/* An outcome is a function that ignores its one argument and ends as the step did. */
#define ws_raising(exception) PyCFunction_New(&ws_raise_method, exception)

/* Sends None, or throws `exception` if that is not None. Returns the outcome. */
static inline PyObject *ws_resume(PyObject *coroutine, PyObject *exception, int headroom)
{
    int shift = headroom - WS_HEADROOM, returned = 0;
    PyObject *value;
    WS_HEADROOM += shift;
    if (exception == Py_None)
        returned = PyIter_Send(coroutine, Py_None, &value) == PYGEN_RETURN;
    else
        value = PyObject_CallMethod(coroutine, "throw", "(O)", exception);
    WS_HEADROOM -= shift;
    if (returned)
        Py_SETREF(value, PyObject_CallOneArg(PyExc_StopIteration, value));
    PyMethodDef *method = value == NULL || returned ? &ws_raise_method : &ws_yield_method;
    if (value == NULL)
        value = ws_take_exception();
    Py_SETREF(value, PyCFunction_New(method, value));
    return value;
}

#ifdef Py_GIL_DISABLED
/* An object belongs to the thread that made it, and when another thread drops the last
   reference, freeing waits for the owner. This leaves the object with no owner, exactly as if
   another thread had taken over each of this one's references. */
static inline void ws_disown_one(PyObject *object)
{
    if (!_Py_IsOwnedByCurrentThread(object))
        return;
    uint32_t local = _Py_atomic_load_uint32_relaxed(&object->ob_ref_local);
    if (local == _Py_IMMORTAL_REFCNT_LOCAL)
        return;
    _Py_atomic_add_ssize(&object->ob_ref_shared, (Py_ssize_t)local << _Py_REF_SHARED_SHIFT);
    _Py_atomic_store_uint32_relaxed(&object->ob_ref_local, 0);
    _Py_MergeZeroLocalRefcount(object);
}

/* Goes only into what this thread made: the rest may be large, and in use by other threads. */
static int ws_disown_visit(PyObject *object, void *pending)
{
    if (!_Py_IsOwnedByCurrentThread(object))
        return 0;
    ws_disown_one(object);
    int is_data = !PyFrame_Check(object) && !PyType_Check(object) && !PyModule_Check(object);
    /* What this thread still owns has not been visited, so the walk ends. */
    return is_data && PyObject_IS_GC(object) && !_Py_IsOwnedByCurrentThread(object)
        ? ws_list_push(pending, object) : 0;
}

/* Lets any thread free at once what this one made and `roots` hold. Out of memory, it stops. */
static inline void ws_disown(PyObject *roots)
{
    PyObject *pending = PySequence_List(roots);
    int failed = pending == NULL;
    while (!failed && Py_SIZE(pending)) {
        PyObject *object = ws_list_pop(pending);
        ws_disown_one(object);
        Py_BEGIN_CRITICAL_SECTION(object);
        if (PyObject_IS_GC(object))
            failed = Py_TYPE(object)->tp_traverse(object, ws_disown_visit, pending);
        Py_END_CRITICAL_SECTION();
        Py_DECREF(object);
    }
    PyErr_Clear();
    Py_XDECREF(pending);
}
#else
#define ws_disown(root) ((void)(root))
#endif

#endif
