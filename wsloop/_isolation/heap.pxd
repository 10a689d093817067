cimport cython

from wsloop._cpython.heap cimport *
from wsloop._cpython.objects cimport *
from wsloop._cpython.steps cimport reference_count

@cython.final
cdef class Heap:
    cdef object analysis, queue
    cdef list contexts
    cdef dict entries
    cdef readonly dict members
    cdef readonly set aliased, sampled
    cdef readonly list bindings, plain
    cdef readonly bint reads_data

    @cython.locals(found=list, keys=bint, samples=bint, state=int)
    cdef list contents(self, node, key, list objects)
    @cython.locals(groups=dict, group=list, known=tuple, has_atom=bint, is_alone=bint)
    cpdef deliver(self, node, key, owner, list values, var, bint is_sole)

@cython.locals(found=list)
cdef list attributes(node, list objects, name)
