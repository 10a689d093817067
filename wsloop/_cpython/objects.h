/* References as integers, unchecked list access and raw calls: what Python syntax cannot say. */
#ifndef WSLOOP_OBJECTS_H
#define WSLOOP_OBJECTS_H

#include <Python.h>
#include <stdint.h>

#define ws_address(object) ((uint64_t)(uintptr_t)(object))
#define ws_into_raw(object) ws_address(Py_NewRef(object))
#define ws_from_raw(raw) ((PyObject *)(uintptr_t)(raw))
#define ws_borrow_raw(raw) Py_NewRef(ws_from_raw(raw))
/* Cast straight into an argument, this touches no reference count. None stands for 0. */
static inline PyObject *ws_uncounted(uint64_t raw) { return raw ? ws_from_raw(raw) : Py_None; }

/* The list helpers take no lock: only one thread at a time may use such a list. */
#define ws_list_get(list, index) Py_NewRef(PyList_GET_ITEM(list, index))

/* Stores an item and returns the one that was there. */
static inline PyObject *ws_list_swap(PyObject *list, Py_ssize_t index, PyObject *item)
{
    PyObject *old = PyList_GET_ITEM(list, index);
    PyList_SET_ITEM(list, index, Py_NewRef(item));
    return old;
}

static inline int ws_list_push(PyObject *list, PyObject *item)
{
    Py_ssize_t size = Py_SIZE(list);
    if (size >= ((PyListObject *)list)->allocated)
        return PyList_Append(list, item);
    PyList_SET_ITEM(list, size, Py_NewRef(item));
    Py_SET_SIZE(list, size + 1);
    return 0;
}

/* Keeps the capacity, unlike list.pop(). */
static inline PyObject *ws_list_pop(PyObject *list)
{
    Py_ssize_t last = Py_SIZE(list) - 1;
    PyObject *item = PyList_GET_ITEM(list, last);
    PyList_SET_ITEM(list, last, NULL);
    Py_SET_SIZE(list, last);
    return item;
}

/* Takes an item out and returns it. The last item fills the gap. */
static inline PyObject *ws_list_remove(PyObject *list, Py_ssize_t index)
{
    PyObject *item = PyList_GET_ITEM(list, index), *last = ws_list_pop(list);
    if (index < Py_SIZE(list))
        PyList_SET_ITEM(list, index, last);
    return item;
}

/* True if the caller's reference is the only strong one. */
static inline int ws_has_one_reference(PyObject *object)
{
#ifdef Py_GIL_DISABLED
    /* Py_REFCNT reads two counters, which is exact only on the thread that owns the first. */
    if (!_Py_IsOwnedByCurrentThread(object))
        return 0;
#endif
    return Py_REFCNT(object) == 1;
}

/* As above, counting weak references too. The object's type must support them. */
static inline int ws_is_unshared(PyObject *object)
{
    return ws_has_one_reference(object)
        && *(PyObject **)((char *)object + Py_TYPE(object)->tp_weaklistoffset) == NULL;
}

typedef PyObject *const *ws_arguments;
typedef PyObject *(*ws_fastcall)(PyObject *, ws_arguments, Py_ssize_t, PyObject *);

#define ws_argument(arguments, index) Py_NewRef((arguments)[index])
#define ws_keyword_count(names) ((names) == NULL ? 0 : PyTuple_GET_SIZE(names))
#define ws_keyword(names, index) Py_NewRef(PyTuple_GET_ITEM(names, index))
#define ws_forward(callable, arguments, count, names) \
    PyObject_Vectorcall(callable, arguments, count, names)

static inline PyObject *ws_pack(ws_arguments arguments, Py_ssize_t start, Py_ssize_t stop)
{
    PyObject *tuple = PyTuple_New(stop - start);
    for (Py_ssize_t i = start; tuple != NULL && i < stop; i++)
        PyTuple_SET_ITEM(tuple, i - start, Py_NewRef(arguments[i]));
    return tuple;
}

/* A method of `owner` that takes its arguments as a C array, which Cython's own cannot do
   for *args; a plain function if owner is None. `name` and `doc` must be literals. */
static inline PyObject *ws_new_method(PyObject *owner, const char *name, ws_fastcall function,
                                      const char *doc)
{
    PyMethodDef *method = PyMem_RawMalloc(sizeof(PyMethodDef));
    if (method == NULL)
        return PyErr_NoMemory();
    *method = (PyMethodDef){name, (PyCFunction)(void (*)(void))function,
                            METH_FASTCALL | METH_KEYWORDS, doc};
    if (owner == Py_None)
        return PyCFunction_New(method, owner);
    return PyDescr_NewMethod((PyTypeObject *)owner, method);
}

static inline PyObject *ws_take_exception(void)
{
#if PY_VERSION_HEX >= 0x030C0000
    return PyErr_GetRaisedException();
#else
    PyObject *type, *value, *traceback;
    PyErr_Fetch(&type, &value, &traceback);
    PyErr_NormalizeException(&type, &value, &traceback);
    if (traceback != NULL)
        PyException_SetTraceback(value, traceback);
    Py_XDECREF(type);
    Py_XDECREF(traceback);
    return value;
#endif
}

/* The object pointer at a byte offset inside another object; None stands for NULL. */
static inline PyObject *ws_field(PyObject *object, Py_ssize_t offset)
{
    PyObject *value = *(PyObject **)((char *)object + offset);
    return Py_NewRef(value == NULL ? Py_None : value);
}

static inline PyObject *ws_swap_field(PyObject *object, Py_ssize_t offset, PyObject *value)
{
    PyObject **field = (PyObject **)((char *)object + offset), *old = *field;
    *field = value == Py_None ? NULL : Py_NewRef(value);
    return old == NULL ? Py_NewRef(Py_None) : old;
}

#define ws_word_at(object, offset) (*(uint64_t *)((char *)(object) + (offset)))
#define ws_int_at(object, offset) (*(int *)((char *)(object) + (offset)))
#define ws_set_int_at(object, offset, value) ((void)(ws_int_at(object, offset) = (value)))

#define ws_builtin_self(function) ws_field(function, offsetof(PyCFunctionObject, m_self))
#define ws_builtin_identity(function) ws_address(((PyCFunctionObject *)(function))->m_ml)

#endif
