from wsloop._native.thread_stack cimport *
