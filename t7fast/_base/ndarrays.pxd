"""Makes NumPy arrays from C. A module that uses this must call `cnp.import_array()`."""

cimport numpy as cnp
from cpython.object cimport PyObject, PyTypeObject
from cpython.ref cimport Py_INCREF


cdef extern from "numpy/arrayobject.h":
    # Declared on raw pointers, because both functions steal references.
    void* descriptor_of "PyArray_DescrFromType"(int type_number) except NULL
    object array_from_descriptor "PyArray_NewFromDescr"(
        PyTypeObject* kind, void* descriptor, int rank, cnp.npy_intp* shape, cnp.npy_intp* strides, void* data,
        int flags, PyObject* parent)
    int set_base "PyArray_SetBaseObject"(void* array, PyObject* base) except -1


cdef inline object new_array(
    type kind, int type_number, int rank, cnp.npy_intp* shape, cnp.npy_intp* strides, const void* data, object base
):
    """A writable view on `data`, which `base` keeps alive; or, with NULL, an array that owns new memory."""
    array = array_from_descriptor(<PyTypeObject*>kind, descriptor_of(type_number), rank, shape, strides, <void*>data,
                                  cnp.NPY_ARRAY_WRITEABLE if data != NULL else 0, NULL)
    if data != NULL:
        Py_INCREF(base)
        set_base(<void*>array, <PyObject*>base)
    return array
