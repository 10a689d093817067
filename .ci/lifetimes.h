/* Tells ThreadSanitizer what the interpreter knows: the uses of an object come before its death,
   and that before the next object at its address. */
#define PY_SSIZE_T_CLEAN
#include <Python.h>
#include <sanitizer/tsan_interface.h>

static inline PyObject *ws_after_its_uses(PyObject *object)
{
    __tsan_acquire(object);
    return object;
}

static inline void ws_end_use(PyObject *object)
{
    if (object != NULL && !_Py_IsImmortal(object))
        __tsan_release(object);
    Py_XDECREF(object);
}

#undef Py_DECREF
#undef Py_XDECREF
#define Py_DECREF(object) ws_end_use((PyObject *)(object))
#define Py_XDECREF Py_DECREF
#define PyObject_GC_UnTrack(object) PyObject_GC_UnTrack(ws_after_its_uses((PyObject *)(object)))
#define alloc_func(type, items) ws_after_its_uses(alloc_func(type, items)) /* Cython's name. */
