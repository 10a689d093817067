/* Reading the program's objects without running its code, and putting back what a step changed. */
#ifndef WSLOOP_HEAP_H
#define WSLOOP_HEAP_H

#include "objects.h"

#ifndef Py_BUILD_CORE
#define Py_BUILD_CORE 1
#endif
#undef _PyGC_FINALIZED
#include <internal/pycore_frame.h>
#if PY_VERSION_HEX >= 0x030E0000
#include <internal/pycore_interpframe_structs.h>
#endif

#if PY_VERSION_HEX >= 0x030D0000
#define WS_LOCK(object) Py_BEGIN_CRITICAL_SECTION(object)
#define WS_UNLOCK() Py_END_CRITICAL_SECTION()
#else
#define WS_LOCK(object) {
#define WS_UNLOCK() }
#endif

/* On the main thread: whether it has a signal handler to run. */
#if PY_VERSION_HEX >= 0x030D0000
#define WS_SIGNALS_PENDING_BIT 2
#define ws_signal_is_pending() \
    (_Py_atomic_load_uintptr_relaxed(&PyThreadState_Get()->eval_breaker) & WS_SIGNALS_PENDING_BIT)
#else
#include <internal/pycore_runtime.h>
#define ws_signal_is_pending() _Py_atomic_load(&_PyRuntime.ceval.signals_pending)
#endif

static inline int ws_is_scalar(PyObject *object)
{
    PyTypeObject *type = Py_TYPE(object);
    return type == &PyUnicode_Type || type == &PyLong_Type || type == &PyFloat_Type
        || object == Py_None || type == &PyBool_Type || type == &PyBytes_Type;
}

/* For a list, tuple or dict of scalars alone: a bit for its type, which is shifted if it is empty.
   Otherwise 0. */
static inline int ws_leaf_kind(PyObject *object)
{
    int kind = PyDict_CheckExact(object) ? 1 : PyList_CheckExact(object) ? 2
             : PyTuple_CheckExact(object) ? 4 : 0;
    if (!kind)
        return 0;
    Py_ssize_t at = 0;
    PyObject *key, *value;
    WS_LOCK(object);
    if (kind == 1) {
        while (kind && PyDict_Next(object, &at, &key, &value))
            kind *= ws_is_scalar(key) && ws_is_scalar(value);
    } else {
        for (; kind && at < Py_SIZE(object); at++)
            kind *= ws_is_scalar(PySequence_Fast_ITEMS(object)[at]);
    }
    WS_UNLOCK();
    return at ? kind : kind << 3;
}

#define WS_SKIPPED_SCALAR 64
#define WS_SKIPPED_LEAF 128
#define WS_KEPT_OTHER 256

static inline int ws_sift_one(PyObject *item, int samples, int state, PyObject *found)
{
    if (ws_is_scalar(item))
        return state | WS_SKIPPED_SCALAR;
    int kind = samples && Py_REFCNT(item) == 1 ? ws_leaf_kind(item) : 0;
    if (state & kind)
        return state | WS_SKIPPED_LEAF;
    return ws_list_push(found, item) < 0 ? -1 : state | (kind ? kind : WS_KEPT_OTHER);
}

/* Appends all but the scalars of a list, a tuple, or one side of a dict. With `samples`, one leaf
   of each kind stands for all that only the container refers to. Returns the next call's state. */
static inline int ws_sift(PyObject *container, int keys, int samples, int state, PyObject *found)
{
    PyObject *pair[2];
    WS_LOCK(container);
    if (PyDict_Check(container)) {
        for (Py_ssize_t at = 0; state >= 0 && PyDict_Next(container, &at, &pair[1], &pair[0]);)
            state = ws_sift_one(pair[keys], samples, state, found);
    } else {
        for (Py_ssize_t at = 0; state >= 0 && at < Py_SIZE(container); at++)
            state = ws_sift_one(PySequence_Fast_ITEMS(container)[at], samples, state, found);
    }
    WS_UNLOCK();
    return state;
}

static inline PyObject *ws_class_attribute(PyObject *type, PyObject *name, PyObject *absent)
{
    PyObject *found = _PyType_Lookup((PyTypeObject *)type, name);
    return Py_NewRef(found == NULL ? absent : found);
}

#define ws_is_descriptor(object) (Py_TYPE(object)->tp_descr_get != NULL)
#define ws_instance_dict(object) PyObject_GenericGetDict(object, NULL)

/* Only for a name that no descriptor of the program's answers to. */
static inline PyObject *ws_plain_attribute(PyObject *object, PyObject *name, PyObject *absent)
{
    PyObject *found = PyObject_GenericGetAttr(object, name);
    if (found != NULL || !PyErr_ExceptionMatches(PyExc_AttributeError))
        return found;
    PyErr_Clear();
    return Py_NewRef(absent);
}

#define ws_set_plain_attribute(object, name, value, absent) \
    PyObject_GenericSetAttr(object, name, (value) == (absent) ? NULL : (value))

/* The address of an instance's dict, if something else refers to it too; else 0. Asking for
   __dict__ would create the dict, which slows the instance down for good. */
static inline uint64_t ws_aliased_dict(PyObject *object)
{
    PyTypeObject *type = Py_TYPE(object);
    PyObject *dict = NULL;
    if (type->tp_flags & Py_TPFLAGS_MANAGED_DICT) {
#ifdef Py_GIL_DISABLED
        dict = ((PyObject **)object)[-1];
#else
        dict = ((PyObject **)object)[-3];
#endif
    } else if (type->tp_dictoffset) {
        dict = *_PyObject_GetDictPtr(object);
    }
    /* 3.12 keeps the bare values there, with the low bit set. */
    return dict == NULL || ws_address(dict) & 1 || Py_REFCNT(dict) == 1 ? 0 : ws_address(dict);
}

/* Generators and coroutines, which share a layout. */
#define WS_GENERATOR(object) ((PyGenObject *)(object))
#if PY_VERSION_HEX >= 0x030E0000
typedef _PyStackRef ws_slot;
#define WS_FRAME_OF(object) (&WS_GENERATOR(object)->gi_iframe)
#define WS_SLOT_COUNT(frame) ((frame)->stackpointer - (frame)->localsplus)
/* Low bits 01 mean a reference that is not counted, and 11 a small integer. */
#define WS_IN_SLOT(slot) (((slot).bits & 3) == 3 ? Py_None : (PyObject *)((slot).bits & ~(uintptr_t)3))
#define WS_COUNTED(slot) ((slot).bits & 1 ? NULL : (PyObject *)(slot).bits)
#else
typedef PyObject *ws_slot;
#define WS_FRAME_OF(object) ((_PyInterpreterFrame *)WS_GENERATOR(object)->gi_iframe)
#define WS_SLOT_COUNT(frame) ((frame)->stacktop)
#define WS_IN_SLOT(slot) ((PyObject *)(slot))
#define WS_COUNTED(slot) ((PyObject *)(slot))
#endif
#if PY_VERSION_HEX >= 0x030C0000
#define WS_FUNCTION_SLOT(frame) ((frame)->f_funcobj)
#define ws_paused_at(object) PyUnstable_InterpreterFrame_GetLasti(WS_FRAME_OF(object))
#else
#define WS_FUNCTION_SLOT(frame) ((frame)->f_func)
#define ws_paused_at(object) (_PyInterpreterFrame_LASTI(WS_FRAME_OF(object)) * 2)
#endif

#define ws_is_paused(object) (WS_GENERATOR(object)->gi_frame_state < FRAME_EXECUTING)

/* Tools that read a task from outside the process take whatever it runs for a coroutine. The
   object must have room for this at its start. */
#define ws_pose_as_finished(object) ((void)(WS_GENERATOR(object)->gi_frame_state = FRAME_CLEARED))

static inline int ws_is_handling(PyObject *generator)
{
    PyObject *exception = WS_GENERATOR(generator)->gi_exc_state.exc_value;
    return exception != NULL && exception != Py_None;
}

/* Of a paused generator: its variables, its stack, and last its function. */
static inline PyObject *ws_frame_slots(PyObject *generator, PyObject *absent)
{
    _PyInterpreterFrame *frame = WS_FRAME_OF(generator);
    Py_ssize_t count = WS_SLOT_COUNT(frame);
    PyObject *slots = PyList_New(count + 1);
    for (Py_ssize_t at = 0; slots != NULL && at <= count; at++) {
        PyObject *value = at < count ? WS_IN_SLOT(frame->localsplus[at])
                                     : WS_IN_SLOT(WS_FUNCTION_SLOT(frame));
        PyList_SET_ITEM(slots, at, Py_NewRef(value == NULL ? absent : value));
    }
    return slots;
}

/* An image is an object's bytes. Whoever keeps one must keep alive all that it points to. */
static inline PyObject *ws_frame_image(PyObject *generator)
{
    _PyInterpreterFrame *frame = WS_FRAME_OF(generator);
    char *end = (char *)(frame->localsplus + WS_SLOT_COUNT(frame));
    return PyBytes_FromStringAndSize((char *)generator, end - (char *)generator);
}

/* The generator must not be running. The references that it held are moved to `dropped`. */
static inline int ws_restore_frame(PyObject *generator, PyObject *image, PyObject *dropped)
{
    _PyInterpreterFrame *frame = WS_FRAME_OF(generator), now = *frame;
    int is_cleared = WS_GENERATOR(generator)->gi_frame_state == FRAME_CLEARED;
    for (Py_ssize_t at = 0; !is_cleared && at < WS_SLOT_COUNT(frame); at++) {
        PyObject *value = WS_COUNTED(frame->localsplus[at]);
        if (value != NULL && PyList_Append(dropped, value) == 0)
            Py_DECREF(value);
    }
    Py_ssize_t start = offsetof(PyGenObject, gi_frame_state);
    memcpy((char *)generator + start, PyBytes_AS_STRING(image) + start, Py_SIZE(image) - start);
    for (Py_ssize_t at = 0; at < WS_SLOT_COUNT(frame); at++)
        Py_XINCREF(WS_COUNTED(frame->localsplus[at]));
    frame->frame_obj = is_cleared ? NULL : now.frame_obj;
    frame->f_locals = is_cleared ? NULL : now.f_locals;
    if (is_cleared)
        Py_XINCREF(WS_COUNTED(WS_FUNCTION_SLOT(frame)));
#if PY_VERSION_HEX >= 0x030E0000
    frame->f_executable = now.f_executable; /* From 3.12 on, it outlives the frame. */
#elif PY_VERSION_HEX < 0x030C0000
    if (is_cleared)
        Py_INCREF(frame->f_code);
#endif
    Py_CLEAR(WS_GENERATOR(generator)->gi_exc_state.exc_value);
    return PyErr_Occurred() ? -1 : 0;
}

/* For a cell or a simple iterator: one with no memory of its own, no weak references, and no
   reference that it hides from the collector. */
#define ws_flat_image(object) \
    PyBytes_FromStringAndSize((char *)(object), Py_TYPE(object)->tp_basicsize)

static int ws_take_reference(PyObject *object, void *Py_UNUSED(argument))
{
    Py_INCREF(object);
    return 0;
}

static int ws_move_reference(PyObject *object, void *dropped)
{
    if (PyList_Append(dropped, object) == 0)
        Py_DECREF(object);
    return 0;
}

static inline int ws_restore_flat(PyObject *object, PyObject *image, PyObject *dropped)
{
    traverseproc traverse = Py_TYPE(object)->tp_traverse;
    if (traverse != NULL)
        traverse(object, ws_move_reference, dropped);
    memcpy(object + 1, PyBytes_AS_STRING(image) + sizeof *object, Py_SIZE(image) - sizeof *object);
    if (traverse != NULL)
        traverse(object, ws_take_reference, NULL);
    return PyErr_Occurred() ? -1 : 0;
}

/* A set's order depends on its history, so only its very table will do. */
static inline PyObject *ws_set_image(PyObject *object)
{
    PySetObject *set = (PySetObject *)object;
    return Py_BuildValue("nnnN", set->fill, set->used, set->finger,
                         PyBytes_FromStringAndSize((char *)set->table,
                                                   (set->mask + 1) * sizeof(setentry)));
}

static inline int ws_restore_set(PyObject *object, PyObject *image)
{
    PySetObject *set = (PySetObject *)object;
    Py_ssize_t fill, used, finger;
    PyObject *entries;
    if (!PyArg_ParseTuple(image, "nnnS", &fill, &used, &finger, &entries) || PySet_Clear(object) < 0)
        return -1;
    Py_ssize_t count = Py_SIZE(entries) / sizeof(setentry);
    setentry *table = count > PySet_MINSIZE ? PyMem_Malloc(Py_SIZE(entries)) : set->smalltable;
    if (table == NULL)
        return PyErr_NoMemory(), -1;
    memcpy(table, PyBytes_AS_STRING(entries), Py_SIZE(entries));
    for (Py_ssize_t at = 0; at < count; at++)
        if (table[at].hash != -1) /* That marks a deleted entry. */
            Py_XINCREF(table[at].key);
    set->table = table, set->mask = count - 1;
    set->fill = fill, set->used = used, set->finger = finger;
    return 0;
}

typedef struct {
    PyObject *lost, *pending, *noticed;
} ws_dropping;

/* Plays through the loss of one reference. */
static int ws_drop_visit(PyObject *object, void *argument)
{
    ws_dropping *walk = argument;
    PyTypeObject *type = Py_TYPE(object);
    if (ws_is_scalar(object) || PyType_Check(object))
        return 0;
    Py_ssize_t references = Py_REFCNT(object);
    if (references > 1) {
        PyObject *key = PyLong_FromVoidPtr(object);
        PyObject *before = key == NULL ? NULL : PyDict_GetItemWithError(walk->lost, key);
        Py_ssize_t lost = before == NULL ? 1 : PyLong_AsSsize_t(before) + 1;
        PyObject *after = key == NULL ? NULL : PyLong_FromSsize_t(lost);
        int failed = after == NULL || PyDict_SetItem(walk->lost, key, after) < 0;
        Py_XDECREF(key);
        Py_XDECREF(after);
        if (failed || lost != references)
            return -failed;
    }
    int is_watched = type->tp_weaklistoffset
        && *(PyObject **)((char *)object + type->tp_weaklistoffset) != NULL;
    if ((is_watched || type->tp_finalize != NULL || type->tp_del != NULL)
        && PyList_Append(walk->noticed, object) < 0)
        return -1;
    if (!PyObject_IS_GC(object) || ws_leaf_kind(object))
        return 0;
    return ws_list_push(walk->pending, object);
}

/* What would die with a finalizer or a weak reference, if `holders` let go of all that they hold.
   `lost` counts, by address, the references already taken to be gone. */
static inline PyObject *ws_noticed_deaths(PyObject *holders, PyObject *lost)
{
    ws_dropping walk = {lost, PySequence_List(holders), PyList_New(0)};
    int failed = walk.pending == NULL || walk.noticed == NULL;
    while (!failed && Py_SIZE(walk.pending)) {
        PyObject *object = ws_list_pop(walk.pending);
        WS_LOCK(object);
        failed = PyObject_IS_GC(object) && Py_TYPE(object)->tp_traverse(object, ws_drop_visit, &walk);
        WS_UNLOCK();
        Py_DECREF(object);
    }
    Py_XDECREF(walk.pending);
    if (failed)
        Py_CLEAR(walk.noticed);
    return walk.noticed;
}

/* Threads that count references to one object slow each other several times over. */
#ifdef Py_GIL_DISABLED
static inline int ws_is_counted(PyObject *object)
{
    return _Py_atomic_load_uint32_relaxed(&object->ob_ref_local) != _Py_IMMORTAL_REFCNT_LOCAL;
}

/* As sys.intern does for a string. Only an object's owner writes the local count. */
static inline int ws_make_immortal(PyObject *object)
{
    if (!ws_is_counted(object) || !(_Py_IsOwnedByCurrentThread(object) || object->ob_tid == 0))
        return 0;
    if (PyObject_IS_GC(object))
        PyObject_GC_UnTrack(object);
    _Py_atomic_store_uint32_relaxed(&object->ob_ref_local, _Py_IMMORTAL_REFCNT_LOCAL);
    _Py_atomic_store_uintptr_relaxed(&object->ob_tid, 0);
    _Py_atomic_store_ssize_relaxed(&object->ob_ref_shared, 0);
    return 1;
}
#else
#define ws_is_counted(object) ((void)(object), 0)
#define ws_make_immortal(object) ((void)(object), 0)
#endif
#if defined(Py_GIL_DISABLED) && PY_VERSION_HEX >= 0x030E0000
#define ws_defer_counting(object) PyUnstable_Object_EnableDeferredRefcount(object)
#else
#define ws_defer_counting(object) ((void)(object), 0)
#endif

#endif
