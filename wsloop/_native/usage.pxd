from wsloop._native.memory_use cimport *
from wsloop._native.system cimport *
