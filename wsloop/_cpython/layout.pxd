from wsloop._cpython.fields cimport *
from wsloop._io.sockets cimport fileno
