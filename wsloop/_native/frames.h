/* The running thread's interpreter frames, as addresses. The public API would allocate an
   object for each frame that is looked at. */
#ifndef WSLOOP_FRAMES_H
#define WSLOOP_FRAMES_H

#include <Python.h>
#include <opcode.h>
#include <stdint.h>

#ifndef Py_BUILD_CORE
#define Py_BUILD_CORE 1
#endif
#if PY_VERSION_HEX >= 0x030E0000
#include <internal/pycore_interpframe_structs.h>
#else
#include <internal/pycore_frame.h>
#endif

#define WS_FRAME(frame) ((_PyInterpreterFrame *)(uintptr_t)(frame))
#define WS_ASYNC_FLAGS (CO_COROUTINE | CO_ASYNC_GENERATOR)
#define ws_code_flags(code) (((PyCodeObject *)(code))->co_flags)
#define ws_filename_address(code) ((uint64_t)(uintptr_t)((PyCodeObject *)(code))->co_filename)
#define ws_frame_globals(frame) Py_NewRef(WS_FRAME(frame)->f_globals)

/* From 3.12 on, C code that calls Python leaves a frame of this kind between the two. */
static inline int ws_is_shim(_PyInterpreterFrame *frame)
{
#if PY_VERSION_HEX >= 0x030E0000
    return frame->owner >= FRAME_OWNED_BY_INTERPRETER;
#elif PY_VERSION_HEX >= 0x030C0000
    return frame->owner == FRAME_OWNED_BY_CSTACK;
#else
    return 0;
#endif
}

static inline uint64_t ws_skip_shims(_PyInterpreterFrame *frame)
{
    while (frame != NULL && ws_is_shim(frame))
        frame = frame->previous;
    return (uint64_t)(uintptr_t)frame;
}

static inline uint64_t ws_current_frame(void)
{
#if PY_VERSION_HEX >= 0x030D0000
    return ws_skip_shims(PyThreadState_Get()->current_frame);
#else
    return ws_skip_shims(PyThreadState_Get()->cframe->current_frame);
#endif
}

#define ws_caller(frame) ws_skip_shims(WS_FRAME(frame)->previous)

/* True only if it is certain that no compiled code lies between a frame and its caller. */
static inline int ws_called_directly(uint64_t frame)
{
    _PyInterpreterFrame *previous = WS_FRAME(frame)->previous;
    return PY_VERSION_HEX >= 0x030C0000 && previous != NULL && !ws_is_shim(previous);
}

static inline PyObject *ws_frame_code(uint64_t frame)
{
#if PY_VERSION_HEX >= 0x030C0000
    return PyUnstable_InterpreterFrame_GetCode(WS_FRAME(frame));
#else
    return Py_NewRef(WS_FRAME(frame)->f_code);
#endif
}

static inline int ws_frame_offset(uint64_t frame)
{
#if PY_VERSION_HEX >= 0x030C0000
    return PyUnstable_InterpreterFrame_GetLasti(WS_FRAME(frame));
#else
    return _PyInterpreterFrame_LASTI(WS_FRAME(frame)) * 2;
#endif
}

/* The instruction at a byte offset, as opcode | argument << 8, or 0 outside the code. From an
   inline cache entry, it moves by `step` until it finds one. */
static inline int ws_instruction(PyObject *code, int offset, int step)
{
    PyObject *bytecode = PyCode_GetCode((PyCodeObject *)code);
    if (bytecode == NULL)
        return -1;
    const unsigned char *bytes = (const unsigned char *)PyBytes_AS_STRING(bytecode);
    int found = 0;
    for (; found == 0 && offset >= 0 && offset < PyBytes_GET_SIZE(bytecode); offset += step)
        found = bytes[offset] == CACHE ? 0 : bytes[offset] | bytes[offset + 1] << 8;
    Py_DECREF(bytecode);
    return found;
}

#if PY_VERSION_HEX < 0x030C0000
#define END_SEND (-1)
/* Only from a trace hook, for which the interpreter saves its stack pointer. */
#define ws_stack_top(frame) Py_NewRef(WS_FRAME(frame)->localsplus[WS_FRAME(frame)->stacktop - 1])
#else
#define ws_stack_top(frame) Py_NewRef(Py_None)
#endif

/* Tracing, for 3.11. A hook is given a frame object, an event and maybe an argument. */
typedef int (*ws_hook)(PyObject *, PyObject *, int, PyObject *);
#define ws_or_none(object) Py_NewRef((object) == NULL ? Py_None : (object))
#define ws_set_profile_hook(hook) PyEval_SetProfile((Py_tracefunc)(hook), NULL)
#define ws_pass_on(hook, object, frame, event, argument) \
    ((hook) ? ((ws_hook)(uintptr_t)(hook))(object, frame, event, argument) : 0)
#define ws_hook_address(hook) ((uint64_t)(uintptr_t)(hook))

/* Replaces only the function, so that the tracer in place keeps its object. */
static inline uint64_t ws_swap_trace_hook(uint64_t hook)
{
    PyThreadState *thread = PyThreadState_Get();
    uint64_t old = (uint64_t)(uintptr_t)thread->c_tracefunc;
    thread->c_tracefunc = (Py_tracefunc)(uintptr_t)hook;
    return old;
}

#endif
