/* Are the interpreter's private fields where they were in the headers that wsloop was built with?
   A patch release may move them. Each check compares a field with what a public function says,
   and follows a pointer only once the fields on both sides of it have passed. */
#ifndef WSLOOP_FIELDS_H
#define WSLOOP_FIELDS_H

#include "frames.h"
#include "guards.h"
#define ws_class_attribute ws_class_attribute_or /* Both headers have one. */
#include "heap.h"
#include "interrupts.h"

#undef _PyGC_FINALIZED
#include <internal/pycore_frame.h>
#include <internal/pycore_interp.h>
#include <internal/pycore_runtime.h>

#define WS_BUILT_FOR PY_VERSION

/* `context` is the one that is entered. */
static inline int ws_thread_fits(PyObject *context, PyObject *tracer)
{
    PyThreadState *thread = PyThreadState_Get();
#if PY_VERSION_HEX >= 0x030C0000
    int limit = thread->py_recursion_limit;
#else
    int limit = thread->recursion_limit;
#endif
    int fits = thread->interp == PyInterpreterState_Get() && limit == Py_GetRecursionLimit()
        && (thread->c_traceobj == NULL ? Py_None : thread->c_traceobj) == tracer
        && thread->thread_id == PyThread_get_thread_ident() && thread->context == context;
#ifdef Py_GIL_DISABLED
    struct {
        PyCriticalSection section;
        void *room_to_grow[8];
    } place;
    PyCriticalSection_Begin(&place.section, context);
    fits = fits && thread->critical_section == (uintptr_t)&place.section
        && place.section._cs_mutex == &context->ob_mutex;
    PyCriticalSection_End(&place.section);
#endif
    return fits;
}

/* The running Python function's first variable holds `marker`. */
static inline int ws_frame_fits(PyObject *object, PyObject *code, PyObject *globals, PyObject *marker)
{
    PyThreadState *thread = PyThreadState_Get();
#if PY_VERSION_HEX >= 0x030D0000
    _PyInterpreterFrame *frame = thread->current_frame;
#else
    _PyInterpreterFrame *frame = thread->cframe->current_frame;
#endif
    if (frame != ((PyFrameObject *)object)->f_frame || (PyObject *)frame->frame_obj != object)
        return 0;
#if PY_VERSION_HEX >= 0x030E0000
    PyObject *first = WS_UNTAG(frame->localsplus[0]);
#else
    PyObject *first = frame->localsplus[0];
#endif
    if (first != marker || (PyObject *)WS_CODE(frame) != code || frame->f_globals != globals)
        return 0;
    PyFrameObject *caller = PyFrame_GetBack((PyFrameObject *)object);
    int fits = caller != NULL && WS_FRAME(ws_caller(frame)) == caller->f_frame
        && ws_frame_offset((uintptr_t)frame) == PyFrame_GetLasti((PyFrameObject *)object);
    Py_XDECREF(caller);
    return fits;
}

static inline int ws_code_fits(PyObject *object, PyObject *filename, PyObject *lines, PyObject *bytecode)
{
    PyCodeObject *code = (PyCodeObject *)object;
    return (size_t)PyCode_Type.tp_basicsize == offsetof(PyCodeObject, co_code_adaptive)
        && code->co_filename == filename && code->co_linetable == lines
        && ws_bytecode(code) == bytecode;
}

/* `dict` has only ever held this one string and its value. */
static inline int ws_dict_fits(PyObject *dict, PyObject *key, PyObject *value)
{
    ws_dict_table *table = (ws_dict_table *)((PyDictObject *)dict)->ma_keys;
    return table->entries == 1 && table->log2_size == 3 && table->log2_index_bytes == 3
        && ws_entry((PyDictObject *)dict, 0, 0) == key && ws_entry((PyDictObject *)dict, 0, 1) == value;
}

/* `fresh` has not started, and its one variable holds `marker`; `spent` has run to its end. */
static inline int ws_generator_fits(PyObject *fresh, PyObject *spent, PyObject *marker)
{
    _PyInterpreterFrame *frame = WS_FRAME_OF(fresh);
    return WS_GENERATOR(fresh)->gi_frame_state == FRAME_CREATED && WS_SLOT_COUNT(frame) == 1
        && WS_IN_SLOT(frame->localsplus[0]) == marker && !ws_is_handling(fresh)
        && WS_GENERATOR(spent)->gi_frame_state == FRAME_CLEARED;
}

#define ws_instance_fits(object, dict) (ws_aliased_dict(object) == ws_address(dict))

/* The flags that interrupts.h and heap.h use. */
static inline int ws_interpreter_fits(void)
{
#if PY_VERSION_HEX < 0x030C0000
    PyThreadState *thread = PyThreadState_Get();
    struct _ceval_state *state = &thread->interp->ceval;
    if (state->recursion_limit != Py_GetRecursionLimit()
        || _Py_atomic_load(&_PyRuntime.ceval.gil.last_holder) != (uintptr_t)thread)
        return 0;
    /* Withdrawing an exception sets the flags too. */
    PyObject *waiting = Py_XNewRef(thread->async_exc);
    PyThreadState_SetAsyncExc(thread->thread_id, waiting);
    Py_XDECREF(waiting);
    if (state->pending.async_exc != 1 || _Py_atomic_load(&state->eval_breaker) != 1)
        return 0;
    if (waiting == NULL)
        ws_withdraw_exception(thread->thread_id); /* Clears them, or a traced thread would spin. */
#elif PY_VERSION_HEX < 0x030D0000
    /* The flag for signals has no neighbour to check, but lies between these two. */
    return _PyRuntime.interpreters.main == PyInterpreterState_Main()
        && &_PyRuntime._main_interpreter == PyInterpreterState_Main();
#endif
    return 1;
}

#endif
