/* The running thread's interpreter frames, as addresses. The public API would allocate an
   object for each frame that is looked at, and count references to code that all threads share. */
#ifndef WSLOOP_FRAMES_H
#define WSLOOP_FRAMES_H

#include <Python.h>
#include <opcode.h>
#include <stdint.h>

#include "compiler.h"

#ifndef Py_BUILD_CORE
#define Py_BUILD_CORE 1
#endif
#if PY_VERSION_HEX >= 0x030E0000
#include <internal/pycore_instruments.h>
#include <internal/pycore_interpframe_structs.h>
#else
#include <internal/pycore_frame.h>
#endif

#define WS_FRAME(frame) ((_PyInterpreterFrame *)(uintptr_t)(frame))
#define WS_ASYNC_FLAGS (CO_COROUTINE | CO_ASYNC_GENERATOR)

/* The low bits of a stack reference are tags. */
#define WS_UNTAG(reference) ((PyObject *)((reference).bits & ~(uintptr_t)3))
#if PY_VERSION_HEX >= 0x030E0000
#define WS_CODE(frame) ((PyCodeObject *)WS_UNTAG(WS_FRAME(frame)->f_executable))
#elif PY_VERSION_HEX >= 0x030D0000
#define WS_CODE(frame) ((PyCodeObject *)WS_FRAME(frame)->f_executable)
#else
#define WS_CODE(frame) (WS_FRAME(frame)->f_code)
#endif

#define ws_frame_code(frame) Py_NewRef(WS_CODE(frame))
#define ws_frame_globals(frame) Py_NewRef(WS_FRAME(frame)->f_globals)
#define ws_code_flags(frame) (WS_CODE(frame)->co_flags)
#define ws_code_address(frame) ((uint64_t)(uintptr_t)WS_CODE(frame))
#define ws_filename_address(frame) ((uint64_t)(uintptr_t)WS_CODE(frame)->co_filename)
#define ws_globals_address(frame) ((uint64_t)(uintptr_t)WS_FRAME(frame)->f_globals)

/* From 3.12 on, C code that calls Python leaves a frame of its own between the two. From 3.13 on,
   so may a class that calls its __init__. Neither kind has globals. */
static inline int ws_is_shim(_PyInterpreterFrame *frame)
{
#if PY_VERSION_HEX >= 0x030E0000
    return frame->owner >= FRAME_OWNED_BY_INTERPRETER
        || ws_code_flags(frame) & CO_NO_MONITORING_EVENTS;
#elif PY_VERSION_HEX >= 0x030D0000
    return frame->owner == FRAME_OWNED_BY_CSTACK || ws_code_flags(frame) & CO_NO_MONITORING_EVENTS;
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

static inline int ws_frame_offset(uint64_t frame)
{
#if PY_VERSION_HEX >= 0x030C0000
    return PyUnstable_InterpreterFrame_GetLasti(WS_FRAME(frame));
#else
    return _PyInterpreterFrame_LASTI(WS_FRAME(frame)) * 2;
#endif
}

/* Borrowed: a code object keeps its plain bytecode once anything has asked for it.
   Partners: the interpreter's release stores, in PyCode_GetCode. */
static inline PyObject *ws_bytecode(PyCodeObject *code)
{
#if PY_VERSION_HEX >= 0x030C0000
    _PyCoCached *cached = ws_acquire(&code->_co_cached);
    PyObject *bytecode = cached ? ws_acquire(&cached->_co_code) : NULL;
#else
    PyObject *bytecode = code->_co_code;
#endif
    if (bytecode == NULL) {
        bytecode = PyCode_GetCode(code);
        Py_XDECREF(bytecode);
    }
    return bytecode;
}

/* The instruction at a byte offset, as opcode | argument << 8, or 0 outside the code. From an
   inline cache entry, it moves by `step` until it finds one. */
static inline int ws_instruction(uint64_t frame, int offset, int step)
{
    PyObject *bytecode = ws_bytecode(WS_CODE(frame));
    if (bytecode == NULL)
        return -1;
    const unsigned char *bytes = (const unsigned char *)PyBytes_AS_STRING(bytecode);
    int found = 0;
    for (; found == 0 && offset >= 0 && offset < PyBytes_GET_SIZE(bytecode); offset += step)
        found = bytes[offset] == CACHE ? 0 : bytes[offset] | bytes[offset + 1] << 8;
    return found;
}

/* Only from a hook on an instruction. 3.12 and 3.13 do not save their stack pointer for one. */
#if PY_VERSION_HEX >= 0x030E0000
#define WS_SEES_THE_STACK 1
#define ws_stack_top(frame) Py_NewRef(WS_UNTAG(WS_FRAME(frame)->stackpointer[-1]))
#elif PY_VERSION_HEX >= 0x030C0000
#define WS_SEES_THE_STACK 0
#define ws_stack_top(frame) Py_NewRef(Py_None)
#else
#define WS_SEES_THE_STACK 1
#define ws_stack_top(frame) Py_NewRef(WS_FRAME(frame)->localsplus[WS_FRAME(frame)->stacktop - 1])
#define END_SEND (-1)
#endif

/* Of a function that has one: its first argument, or None if it has deleted that. */
static inline PyObject *ws_first_argument(uint64_t frame)
{
#if PY_VERSION_HEX >= 0x030E0000
    PyObject *value = WS_UNTAG(WS_FRAME(frame)->localsplus[0]);
#else
    PyObject *value = WS_FRAME(frame)->localsplus[0];
#endif
    if (value != NULL && PyCell_Check(value))
        value = PyCell_GET(value);
    return Py_NewRef(value == NULL ? Py_None : value);
}

/* True if a sys.monitoring tool has set all of these local events on a frame's code. */
static inline int ws_is_listening(uint64_t frame, int tool, unsigned long events)
{
#if PY_VERSION_HEX >= 0x030C0000
    _PyCoMonitoringData *data = WS_CODE(frame)->_co_monitoring;
    while (data != NULL && events && data->local_monitors.tools[ws_lowest_bit(events)] >> tool & 1)
        events &= events - 1;
#endif
    return events == 0;
}

/* The module name or the class that a callable's own code belongs to. */
static inline uint64_t ws_origin_address(PyObject *callee)
{
    if (PyMethod_Check(callee))
        callee = PyMethod_GET_FUNCTION(callee);
    void *origin = Py_TYPE(callee);
    if (PyType_Check(callee)) {
        origin = callee;
    } else if (origin == &PyMethodDescr_Type) {
        origin = PyDescr_TYPE(callee);
    } else if (origin == &PyCFunction_Type || origin == &PyCMethod_Type) {
        PyCFunctionObject *function = (PyCFunctionObject *)callee;
        if (function->m_module != NULL && function->m_module != Py_None)
            origin = function->m_module;
        else if (function->m_self != NULL)
            origin = Py_TYPE(function->m_self);
    }
    return (uint64_t)(uintptr_t)origin;
}

#define ws_type_address(object) ((uint64_t)(uintptr_t)Py_TYPE(object))
#define ws_event_offset(arguments) ((int)PyLong_AsLong((arguments)[1]))
#define ws_event_detail(arguments) ((arguments)[2])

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
