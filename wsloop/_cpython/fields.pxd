cdef extern from "fields.h":
    const char *BUILT_FOR "WS_BUILT_FOR"

    bint thread_fits "ws_thread_fits"(object context, object tracer)
    bint frame_fits "ws_frame_fits"(object frame, object code, object names, object marker)
    bint code_fits "ws_code_fits"(object code, object filename, object lines, object bytecode)
    bint dict_fits "ws_dict_fits"(object table, object key, object value)
    bint generator_fits "ws_generator_fits"(object fresh, object spent, object marker)
    bint instance_fits "ws_instance_fits"(object instance, object names)
    bint interpreter_fits "ws_interpreter_fits"()
