from wsloop._cpython.threads cimport *
