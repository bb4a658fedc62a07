from .._base.containers cimport Vector
from .._format.cursor cimport Cursor
from .directory cimport Directory


cdef list open_objects(Directory directory, const Cursor* cursor, const Vector* frames)
