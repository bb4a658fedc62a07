from .._base.containers cimport Vector
from .._format.cursor cimport Cursor
from .directory cimport Directory


cdef class Position:
    cdef Directory directory
    cdef Cursor cursor
    cdef Vector frames  # One for each object that is open.


cdef list key_path(Directory directory, const Cursor* cursor, const Vector* frames)
