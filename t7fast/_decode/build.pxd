from cpython.object cimport PyObject
from libc.stdint cimport int64_t, uint64_t

from .._format.cursor cimport Cursor
from .._format.tokens cimport Text
from .._scan.object_index cimport Catalog, ObjectIndex
from .arrays cimport Arrays
from .collector cimport Hidden
from .scalars cimport Codec


cdef enum:
    KEY_CACHE_BITS = 8
    KEY_CACHE_SIZE = 1 << KEY_CACHE_BITS

cdef struct CachedKey:
    Text text
    uint64_t head
    uint64_t tail
    PyObject* value  # Owned.


cdef class Builder:
    cdef readonly ObjectIndex object_index
    cdef readonly str encoding
    cdef Codec codec
    cdef bint remember_all
    cdef Arrays arrays
    cdef const Catalog* catalog
    cdef Cursor cursor
    cdef dict built
    cdef dict reused
    cdef dict large
    cdef dict python_classes
    cdef dict list_fields
    cdef list unfilled
    cdef list unassembled
    cdef int64_t entry_point
    cdef int64_t upcoming  # The record that probably comes next.
    cdef int until_pause
    cdef Hidden hidden
    cdef CachedKey* keys  # Allocated for the first dict.

    cdef object new_number(self, double number)
    cdef object new_list(self, int64_t count, bint is_vec)
    cdef object new_dict(self)
    cdef object new_storage(self, int64_t number)
    cpdef object new_function(self, bytes bytecode, int tag, upvalues)
    cpdef object new_instance(self, spec, version)
    cpdef object new_fields(self, instance)
    cpdef object assemble(self, instance, layout, list values, bint has_table)
