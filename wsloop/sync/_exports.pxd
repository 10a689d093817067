from wsloop._cpython.classes cimport set_full_name
