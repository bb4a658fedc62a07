"""From Python values to tokens. It keeps its own stack, so values of any depth can be saved."""

cimport cython
cimport numpy as cnp
from libc.float cimport DBL_MAX
from libc.stdint cimport int64_t

from .._format.tokens cimport (
    BOOLEAN_TAG,
    MAX_CLASS_NAME,
    NIL_TAG,
    NUMBER_TAG,
    STRING_TAG,
    TABLE_TAG,
    TORCH_TAG,
    UNINDEXED_FUNCTION_TAG,
    View,
)
from .emit cimport Emitter, text_of
from .storages cimport Placement, place_arrays

from collections.abc import Mapping

import numpy

from .._base.errors import Unwritable
from .._objects.instances import TorchObject
from .._objects.keys import Key
from .._objects.values import LuaFunction
from .writable import FIELDS, KEY, as_saved, check_keys, payload_parts, stem_of

__all__ = ["Encoder"]

cnp.import_array()

cdef tuple EMPTY_TUPLE = ()  # There is only one, but each use of it is a table of its own.
cdef bytes ARRAY_VERSION = b"V 1", COMPLEX_ARRAY_VERSION = b"V 0"


cdef inline bint is_scalar(value) noexcept:
    return (type(value) is str or type(value) is float or type(value) is int or type(value) is bool or value is None
            or type(value) is bytes)


@cython.final
cdef class Encoder:
    """Goes through a value twice: to check it and find its arrays, and then to write it."""

    cdef Emitter emitter
    cdef dict forms  # By id: each object, which keeps the id its own, and what is written for it.
    cdef dict cache  # What `as_saved` has loaded or converted, so that values stay shared.
    cdef dict payloads
    cdef dict indices
    cdef dict placements
    cdef list arrays
    cdef int64_t last_index
    cdef readonly list path  # After an error, the keys that lead to its cause.

    def __cinit__(self, Emitter emitter not None):
        self.emitter = emitter
        self.forms = {}
        self.cache = {}
        self.payloads = {}
        self.indices = {}
        self.arrays = []

    def encode(self, value):
        self.traverse(value, False)
        self.placements = place_arrays(self.arrays)
        self.traverse(value, True)
        self.emitter.flush()

    cdef int traverse(self, root, bint writing) except -1:
        cdef list pending = [iter([(FIELDS, root)])]
        self.path = [FIELDS]
        while pending:
            for step, value in pending[len(pending) - 1]:
                self.path[len(pending) - 1] = step
                inside = self.write(value) if writing else None if is_scalar(value) else self.survey(value)
                if inside is not None:
                    pending.append(inside)
                    self.path.append(FIELDS)
                    break
            else:
                pending.pop()
                self.path.pop()
        return 0

    cdef object survey(self, value):
        if id(value) in self.forms:
            return None
        form = as_saved(value, self.cache)
        if is_scalar(form):
            return None
        if form is not value:
            self.forms[id(value)] = value, form
            return iter([(FIELDS, form)])
        self.forms[id(value)] = value, value
        if isinstance(value, numpy.ndarray):
            self.arrays.append(value)
            return None
        if isinstance(value, LuaFunction):
            return iter([("upvalues", value.upvalues)])
        if isinstance(value, TorchObject):
            parts = self.payloads[id(value)] = payload_parts(value)
            return self._objects_in(parts, False)
        if isinstance(value, Mapping):
            check_keys(value, self.cache)
            return pairs(value)
        return enumerate(value)

    cdef object write(self, value):
        """Write a scalar, or an object up to its contents. Returns those, as keys and values, if there are any."""
        if not is_scalar(value):
            known = self.forms.get(id(value))
            value = as_saved(value, self.cache) if known is None else known[1]
            if known is None and not is_scalar(value):
                raise Unwritable("changed while it was being saved")
        if is_scalar(value):
            self.write_scalar(value)
            return None
        if isinstance(value, numpy.ndarray):
            self.write_array(self.placements[id(value)])
            return None
        if isinstance(value, LuaFunction):
            if not self.begin(value._tag, value):
                return None
            bytecode = bytes(value.bytecode)
            self.emitter.write_text(text_of(bytecode))
            return iter([("upvalues", value.upvalues)])
        if isinstance(value, TorchObject):
            return self.write_instance(value) if self.begin(TORCH_TAG, value) else None
        if not self.begin(TABLE_TAG, value):
            return None
        self.emitter.write_int(len(value))
        if isinstance(value, Mapping):
            return counted(pairs(value), 2 * len(value))
        return self._numbered(value, len(value))

    cdef int write_scalar(self, value) except -1:
        cdef Emitter emitter = self.emitter
        cdef bytes data
        cdef double number
        if value is None:
            return emitter.write_int(NIL_TAG)
        if type(value) is bool:
            emitter.write_int(BOOLEAN_TAG)
            return emitter.write_int(value)
        if type(value) is str or type(value) is bytes:
            try:
                data = value if type(value) is bytes else value.encode("utf-8", "surrogateescape")
            except UnicodeEncodeError as error:
                raise Unwritable(f"is a string that is not valid Unicode ({error.reason})") from None
            emitter.write_int(STRING_TAG)
            return emitter.write_text(text_of(data))
        if type(value) is int and (abs(value) > DBL_MAX or float(value) != value):
            raise Unwritable("is an integer that a Lua number cannot hold exactly; put it in an int64 array")
        number = value
        emitter.write_int(NUMBER_TAG)
        return emitter.write_double(number)

    cdef bint begin(self, int tag, identity) except -1:
        """Write a tag and an index. True if the object is new, so that its body has to follow."""
        self.emitter.write_int(tag)
        if tag == UNINDEXED_FUNCTION_TAG:  # It cannot be referred to, so it is written in full wherever it occurs.
            return True
        index = self.indices.get(id(identity))
        if index is None:
            self.last_index += 1
            if identity is not None and identity is not EMPTY_TUPLE:
                self.indices[id(identity)] = self.last_index
        self.emitter.write_int(self.last_index if index is None else index)
        return index is None

    def _numbered(self, items, int64_t count):
        cdef int64_t position
        for position in range(count):
            self.emitter.write_int(NUMBER_TAG)
            self.emitter.write_double(position + 1)
            yield position, items[position]

    cdef object write_instance(self, instance):
        cdef bytes name = instance.__t7_name__.encode("utf-8", "surrogateescape")
        if not 0 < len(name) <= MAX_CLASS_NAME:
            raise Unwritable("needs a class name of 1 to 1,024 bytes; make it with t7fast.torch_class(name)()")
        version = f"V {instance.__t7_version__!r}".encode()
        self.emitter.write_text(text_of(version))
        self.emitter.write_text(text_of(name))
        return self._objects_in(self.payloads[id(instance)], True)

    def _objects_in(self, list parts, bint writing):
        """The objects of a payload. Its bare numbers and bytes are written as they are passed."""
        for step, is_object, value in parts:
            if is_object:
                yield step, value
            elif writing:
                self.path[len(self.path) - 1] = step
                self.emitter.put_array(value, value.dtype == numpy.int64)
                self.emitter.end_line()

    cdef int write_array(self, Placement placement) except -1:
        cdef cnp.ndarray array = placement.array
        cdef View view
        cdef int axis
        if placement.storage is array:
            return self.write_storage(array, array)
        if not self.begin(TORCH_TAG, array):
            return 0
        cdef bint is_complex = cnp.PyArray_ISCOMPLEX(array)
        cdef bytes name = f"torch.{stem_of(array.dtype)}Tensor".encode()
        self.emitter.write_text(text_of(COMPLEX_ARRAY_VERSION if is_complex else ARRAY_VERSION))
        self.emitter.write_text(text_of(name))
        view.rank = array.ndim if array.size else 0  # Torch7 has no axis of length 0, only tensors with no axes.
        view.offset = placement.offset
        for axis in range(view.rank):
            view.sizes[axis], view.strides[axis] = array.shape[axis], placement.strides[axis]
        if is_complex:
            self.write_storage(numpy.array((<object>array).shape[:view.rank], numpy.int64), None)
            self.write_storage(numpy.array(placement.strides[:view.rank], numpy.int64), None)
            self.emitter.write_long(view.offset + 1)
        else:
            self.emitter.write_view(&view)
        if view.rank == 0:
            return self.emitter.write_int(NIL_TAG)
        return self.write_storage(placement.storage, placement.storage)

    cdef int write_storage(self, cnp.ndarray elements, identity) except -1:
        if not self.begin(TORCH_TAG, identity):
            return 0
        stem = stem_of(elements.dtype)
        cdef bytes name = f"torch.{stem}Storage".encode()
        version = COMPLEX_ARRAY_VERSION if cnp.PyArray_ISCOMPLEX(elements) else ARRAY_VERSION
        width = self.emitter.long_size if stem == "Long" else elements.itemsize
        self.emitter.write_storage_header(text_of(version), text_of(name), elements.size, width)
        self.emitter.put_array(elements, stem == "Long")
        return self.emitter.end_line()


def pairs(table):
    for key, value in table.items():
        if type(key) is Key:
            key = key.value
        yield KEY, key
        yield key, value


def counted(entries, int64_t count):
    """Guards the count that has been written against a mapping whose length is not its number of items."""
    for entry in entries:
        count -= 1
        yield entry
    if count:
        raise Unwritable("changed while it was being saved")
