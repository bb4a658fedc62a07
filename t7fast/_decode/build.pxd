from libc.stdint cimport int64_t

from .._format.cursor cimport Cursor
from .._scan.object_index cimport Catalog, ObjectIndex
from .arrays cimport Arrays
from .collector cimport Hidden
from .repeats cimport Integers, Shape, Strings
from .scalars cimport Codec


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
    cdef Strings keys
    cdef Strings words
    cdef Integers integers
    cdef Shape* shapes  # NULL until enough records have come, and for good if dicts are not plain ones.
    cdef int64_t dict_count

    cdef object new_number(self, double number)
    cdef object new_list(self, int64_t count, bint is_vec)
    cdef object new_dict(self)
    cdef object new_storage(self, int64_t number)
    cpdef object new_function(self, bytes bytecode, int tag, upvalues)
    cpdef object new_instance(self, spec, version)
    cpdef object new_fields(self, instance)
    cpdef object assemble(self, instance, layout, list values, bint has_table)
