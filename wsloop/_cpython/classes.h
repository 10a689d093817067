#ifndef WSLOOP_CLASSES_H
#define WSLOOP_CLASSES_H

#include <Python.h>

/* A compiled class refuses a new __module__: that is the start of its name in C. */
static inline int ws_set_full_name(PyObject *class, PyObject *name)
{
    const char *text = PyUnicode_AsUTF8(name);
    if (text == NULL)
        return -1;
    Py_INCREF(name); /* The text is its. Such a class is never freed. */
    ((PyTypeObject *)class)->tp_name = text;
    return 0;
}

#endif
