/* An awaitable's hot slots. In C, because Cython has no am_send, and its __next__ would add a
   traceback to each StopIteration that carries a result. For one class in each module. */
#ifndef WSLOOP_RESUMABLE_H
#define WSLOOP_RESUMABLE_H

#include <Python.h>

/* Returns the result; or sets the flag, and returns what to yield. */
typedef int ws_flag[1];
typedef PyObject *(*ws_resumer)(PyObject *, int *);

static ws_resumer ws_resume_instance;

static PySendResult ws_resumable_send(PyObject *self, PyObject *Py_UNUSED(sent), PyObject **out)
{
    int suspends = 0;
    *out = ws_resume_instance(self, &suspends);
    return *out == NULL ? PYGEN_ERROR : suspends ? PYGEN_NEXT : PYGEN_RETURN;
}

static PyObject *ws_resumable_next(PyObject *self)
{
    PyObject *value;
    if (ws_resumable_send(self, Py_None, &value) != PYGEN_RETURN)
        return value;
    if (value != Py_None) {
        /* Built here, or a tuple or an exception would be taken for more than a value. */
        PyTypeObject *kind = (PyTypeObject *)PyExc_StopIteration;
        PyObject *arguments = PyTuple_New(0);
        PyObject *stop = arguments == NULL ? NULL : kind->tp_new(kind, arguments, NULL);
        Py_XDECREF(arguments);
        if (stop != NULL) {
            ((PyStopIterationObject *)stop)->value = Py_NewRef(value); /* `await` reads no more. */
            PyErr_Restore(Py_NewRef(kind), stop, NULL);
        }
    }
    Py_DECREF(value);
    return NULL;
}

/* The class must define __await__ and __next__. */
static inline void ws_make_resumable(PyObject *kind, ws_resumer resume)
{
    ws_resume_instance = resume;
    ((PyTypeObject *)kind)->tp_iternext = ws_resumable_next;
    ((PyTypeObject *)kind)->tp_as_async->am_send = ws_resumable_send;
}

#endif
