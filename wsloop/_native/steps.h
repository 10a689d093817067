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

typedef struct {
    PyObject *pending, *seen;
} ws_disowning;

/* Goes into data only: functions, frames and futures lead to what other threads are using. */
static int ws_disown_visit(PyObject *object, void *argument)
{
    ws_disowning *walk = argument;
    ws_disown_one(object);
    if (!PyObject_IS_GC(object)
        || !(PyList_Check(object) || PyTuple_Check(object) || PyDict_Check(object)
             || PyAnySet_Check(object) || PyExceptionInstance_Check(object)
             || PyCell_Check(object) || PyCoro_CheckExact(object) || PyIter_Check(object)
             || strcmp(Py_TYPE(object)->tp_name, "collections.deque") == 0))
        return 0;
    if (Py_REFCNT(object) > 1) {
        Py_ssize_t before = PySet_GET_SIZE(walk->seen);
        PyObject *key = PyLong_FromVoidPtr(object);
        int failed = key == NULL || PySet_Add(walk->seen, key) < 0;
        Py_XDECREF(key);
        if (failed || PySet_GET_SIZE(walk->seen) == before)
            return -failed;
    }
    return ws_list_push(walk->pending, object);
}

/* Lets any thread free `root`, and the data in it, at once. Out of memory, it stops early. */
static inline void ws_disown(PyObject *root)
{
    ws_disowning walk = {PyList_New(0), PySet_New(NULL)};
    int failed = walk.pending == NULL || walk.seen == NULL || ws_disown_visit(root, &walk);
    while (!failed && Py_SIZE(walk.pending)) {
        PyObject *object = ws_list_pop(walk.pending);
        Py_BEGIN_CRITICAL_SECTION(object);
        failed = Py_TYPE(object)->tp_traverse(object, ws_disown_visit, &walk);
        Py_END_CRITICAL_SECTION();
        Py_DECREF(object);
    }
    PyErr_Clear();
    Py_XDECREF(walk.pending);
    Py_XDECREF(walk.seen);
}
#else
#define ws_disown(root) ((void)(root))
#endif

#endif
