/* What a thread keeps that Python does not show: its frames' slots, its hooks and its depth. */
#ifndef WSLOOP_THREADS_H
#define WSLOOP_THREADS_H

#include "frames.h"

/* 3.13t does not export these, so there a frame that may be running cannot be read. */
#if defined(Py_GIL_DISABLED) && PY_VERSION_HEX >= 0x030E0000
PyAPI_FUNC(void) _PyEval_StopTheWorld(PyInterpreterState *interpreter);
PyAPI_FUNC(void) _PyEval_StartTheWorld(PyInterpreterState *interpreter);
#define ws_stop_others() (_PyEval_StopTheWorld(PyInterpreterState_Get()), 1)
#define ws_resume_others() _PyEval_StartTheWorld(PyInterpreterState_Get())
#elif defined(Py_GIL_DISABLED)
#define ws_stop_others() 0
#define ws_resume_others() ((void)0)
#else
#define ws_stop_others() 1
#define ws_resume_others() ((void)0)
#endif

#if PY_VERSION_HEX >= 0x030E0000
#include <internal/pycore_frame.h>
#endif

/* A frame's variable or, counted on from those, an item of its stack. The caller knows that the
   slot is in use at that offset. None if it is empty, or the frame is no longer there. */
static inline PyObject *ws_frame_slot(PyObject *object, int offset, int index, int may_be_running)
{
    if (may_be_running && !ws_stop_others())
        Py_RETURN_NONE;
    _PyInterpreterFrame *frame = ((PyFrameObject *)object)->f_frame;
    PyObject *value = NULL;
    if (frame->owner != FRAME_OWNED_BY_FRAME_OBJECT
        && ws_frame_offset((uint64_t)(uintptr_t)frame) == offset) {
#if PY_VERSION_HEX >= 0x030E0000
        if ((frame->localsplus[index].bits & 3) != 3) /* Else it is an integer. */
            value = WS_UNTAG(frame->localsplus[index]);
#else
        value = frame->localsplus[index];
#endif
    }
    value = Py_NewRef(value == NULL ? Py_None : value);
    if (may_be_running)
        ws_resume_others();
    return value;
}

#define ws_variable_count(code) (((PyCodeObject *)(code))->co_nlocalsplus)

/* The guard's own calls must not be the ones that reach the recursion limit. */
#if PY_VERSION_HEX >= 0x030C0000
#define ws_add_headroom(calls) ((void)(PyThreadState_Get()->py_recursion_remaining += (calls)))
#else
#define ws_add_headroom(calls) ((void)(PyThreadState_Get()->recursion_remaining += (calls)))
#endif

/* Tells one profiler or tracer of this thread's from another; 0 with neither. */
static inline uint64_t ws_thread_tools(void)
{
    PyThreadState *thread = PyThreadState_Get();
    return (uint64_t)((uintptr_t)thread->c_profileobj ^ (uintptr_t)thread->c_traceobj << 1);
}

#define ws_profile_hook() ((uint64_t)(uintptr_t)PyThreadState_Get()->c_profilefunc)
/* Replaces only the function, so that the profiler in place keeps its object. */
#define ws_replace_profile_hook(hook) \
    ((void)(PyThreadState_Get()->c_profilefunc = (Py_tracefunc)(uintptr_t)(hook)))

#endif
