from cpython.object cimport PyObject
from libc.stdint cimport uint64_t

cdef extern from "frames.h":
    const int ASYNC_FLAGS "WS_ASYNC_FLAGS"
    const int CO_COROUTINE, CO_ITERABLE_COROUTINE, CO_GENERATOR
    const int SEND, END_SEND, YIELD_VALUE, RESUME, JUMP_BACKWARD_NO_INTERRUPT
    const int GET_AWAITABLE, GET_ANEXT, END_ASYNC_FOR, PUSH_EXC_INFO
    const int PyTrace_CALL, PyTrace_RETURN, PyTrace_LINE, PyTrace_OPCODE
    const int PyTrace_C_CALL, PyTrace_C_RETURN, PyTrace_C_EXCEPTION
    ctypedef PyObject *maybe_object "PyObject *"
    ctypedef int (*hook "ws_hook")(maybe_object, object, int, maybe_object) except -1

    const bint SEES_THE_STACK "WS_SEES_THE_STACK"

    uint64_t current_frame "ws_current_frame"()
    uint64_t caller "ws_caller"(uint64_t frame)
    bint called_directly "ws_called_directly"(uint64_t frame)
    object frame_code "ws_frame_code"(uint64_t frame)
    object frame_globals "ws_frame_globals"(uint64_t frame)
    int frame_offset "ws_frame_offset"(uint64_t frame)
    int code_flags "ws_code_flags"(uint64_t frame)
    uint64_t code_address "ws_code_address"(uint64_t frame)
    uint64_t filename_address "ws_filename_address"(uint64_t frame)
    uint64_t globals_address "ws_globals_address"(uint64_t frame)
    int instruction "ws_instruction"(uint64_t frame, int offset, int step) except -1
    object stack_top "ws_stack_top"(uint64_t frame)
    object first_argument "ws_first_argument"(uint64_t frame)
    bint is_listening "ws_is_listening"(uint64_t frame, int tool, unsigned long events)

    uint64_t origin_address "ws_origin_address"(object callee)
    uint64_t type_address "ws_type_address"(object value)
    int event_offset "ws_event_offset"(PyObject **values)
    PyObject *event_detail "ws_event_detail"(PyObject **values)

    object or_none "ws_or_none"(maybe_object value)
    void set_profile_hook "ws_set_profile_hook"(hook function)
    uint64_t hook_address "ws_hook_address"(hook function)
    uint64_t swap_trace_hook "ws_swap_trace_hook"(uint64_t function)
    int pass_on "ws_pass_on"(uint64_t function, maybe_object tracer, object frame, int event, maybe_object argument) except -1
