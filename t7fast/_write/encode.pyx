"""From Python values to tokens.

An object that only its container refers to cannot be met again, so it is not remembered. An array of that kind which
owns its memory has no views either. Only at the first other array is the whole value searched for those that overlap.
"""

cimport cython
cimport numpy as cnp
from cpython.dict cimport PyDict_Next
from cpython.exc cimport PyErr_CheckSignals
from cpython.list cimport PyList_GET_ITEM
from cpython.object cimport PyObject
from cpython.sequence cimport PySequence_Fast_GET_ITEM, PySequence_Fast_GET_SIZE
from libc.float cimport DBL_MAX
from libc.stdint cimport int64_t
from libc.stdlib cimport free

from .._base.compiler cimport likely, unlikely
from .._base.containers cimport IntegerMap, map_add, map_get
from .._format.tokens cimport (
    BOOLEAN_TAG,
    MAX_CLASS_NAME,
    NIL_TAG,
    TABLE_TAG,
    TORCH_TAG,
    UNINDEXED_FUNCTION_TAG,
    View,
)
from .emit cimport Emitter, text_of, write_number, write_pair, write_size, write_string
from .simple cimport ascii_text, is_ascii, read_number, write_simple_entry, write_simple_item
from .storages cimport Placement, is_compact, place_arrays

from collections.abc import Mapping
from contextlib import ExitStack

import numpy

from .._base.errors import Unwritable
from .._objects.instances import TorchObject
from .._objects.values import Key, LuaFunction, marked_storage_ids, plain_key
from .array_likes import Chunked
from .writable import FIELDS, KEY, as_saved, check_keys, payload_parts, stem_of

__all__ = ["Encoder"]

cnp.import_array()

cdef extern from "Python.h":
    Py_ssize_t PyDict_GET_SIZE(object table)
    Py_ssize_t references_to "Py_REFCNT"(PyObject* value)

cdef extern from "inlining.h":
    pass

cdef tuple EMPTY_TUPLE = ()  # There is only one, but each use of it is a table of its own.
cdef type ndarray = numpy.ndarray


cdef enum Contents:
    ITEMS  # Of a list or a tuple.
    ENTRIES  # Of a dict.
    PARTS  # A list of (step, is_object, value), as `payload_parts` gives.


@cython.final
cdef class Frame:
    """A container whose contents are being visited. `done` includes the current one."""

    cdef object container
    cdef Contents contents
    cdef Py_ssize_t count
    cdef Py_ssize_t done
    cdef Py_ssize_t position  # For PyDict_Next.
    cdef object key
    cdef object value  # While its key is being visited.
    cdef bint at_key
    cdef bint keys_are_checked


@cython.final
cdef class Stack:
    """A walk through Python values keeps its own stack, so that they may have any depth."""

    cdef list frames  # Those beyond `depth` wait to be used again.
    cdef Py_ssize_t depth

    def __cinit__(self):
        self.frames = []

    cdef list path(self):
        """The keys that lead to the value being visited."""
        cdef Frame frame
        cdef list steps = []
        for frame in self.frames[:self.depth]:
            if frame.done and frame.contents == ENTRIES:
                steps.append(KEY if frame.at_key else plain_key(frame.key))
            elif frame.done:
                steps.append(frame.done - 1 if frame.contents == ITEMS else frame.container[frame.done - 1][0])
        return [step for step in steps if step is not FIELDS]


cdef inline int push(Stack stack, container, Contents contents, Py_ssize_t count) except -1:
    if unlikely(stack.depth == len(stack.frames)):
        stack.frames.append(Frame.__new__(Frame))
    cdef Frame frame = <Frame>PyList_GET_ITEM(stack.frames, stack.depth)
    frame.container, frame.contents, frame.count = container, contents, count
    frame.done = frame.position = frame.at_key = frame.keys_are_checked = 0
    stack.depth += 1
    return 0


cdef inline PyObject* next_item(Frame frame) noexcept:
    """Borrowed; NULL if the list has shrunk."""
    frame.done += 1
    if unlikely(frame.done > PySequence_Fast_GET_SIZE(frame.container)):
        return NULL
    return PySequence_Fast_GET_ITEM(frame.container, frame.done - 1)


cdef inline PyObject* next_entry(Frame frame, PyObject** key) noexcept:
    """The value, borrowed like its key; NULL if the dict has shrunk."""
    cdef PyObject* value
    frame.done += 1
    return value if likely(PyDict_Next(frame.container, &frame.position, key, &value)) else NULL


@cython.final
cdef class ArrayClass:
    """What is written for the tensors and storages of one dtype."""

    cdef bytes version, tensor_name, storage_name
    cdef bint is_long, is_complex
    cdef int item_size

    def __cinit__(self, dtype):
        stem = stem_of(dtype)
        self.tensor_name, self.storage_name = f"torch.{stem}Tensor".encode(), f"torch.{stem}Storage".encode()
        self.is_long, self.is_complex, self.item_size = stem == "Long", dtype.kind == "c", dtype.itemsize
        self.version = b"V 0" if self.is_complex else b"V 1"


cdef inline bint is_scalar(value) noexcept:
    return (type(value) is str or type(value) is float or type(value) is int or type(value) is bool or value is None
            or type(value) is bytes)


cdef inline Py_ssize_t size_of(container) noexcept:
    return PyDict_GET_SIZE(container) if type(container) is dict else PySequence_Fast_GET_SIZE(container)


@cython.final
cdef class Encoder:
    cdef Emitter emitter
    cdef object root
    cdef Stack stack
    cdef dict forms  # By id: each object of another type, which keeps the id its own, and what is written for it.
    cdef dict cache  # What `as_saved` has loaded or converted, so that values stay shared.
    cdef dict parts  # By id.
    cdef dict placements  # By id, for the arrays that are not compact and apart from all others. None until a survey.
    cdef dict array_classes  # By type number.
    cdef frozenset marked_storages
    cdef IntegerMap indices  # By address.
    cdef list remembered  # Keeps those addresses their own.
    cdef int64_t last_index

    def __cinit__(self, Emitter emitter not None, guards):
        """`guards` is an ExitStack, which takes the files that lazy values are read from."""
        self.emitter = emitter
        self.stack = Stack()
        self.forms, self.parts, self.array_classes, self.remembered = {}, {}, {}, []
        self.cache = {ExitStack: guards}
        self.marked_storages = marked_storage_ids()

    def __dealloc__(self):
        free(self.indices.slots)

    def path(self):
        """After an error, the keys that lead to its cause."""
        return self.stack.path()

    def encode(self, value):
        cdef Stack stack = self.stack
        cdef Frame frame
        self.root = value
        self.write(value, False)
        while stack.depth:
            frame = <Frame>stack.frames[stack.depth - 1]
            if frame.contents == ENTRIES:
                self.write_entries(frame)
            elif frame.contents == ITEMS:
                self.write_items(frame)
            else:
                self.write_parts(frame)
        self.emitter.flush()

    # Containers. Each of these goes on until it has entered another one, or has ended its own.

    cdef inline int write_items(self, Frame frame) except -1:
        cdef PyObject* item
        cdef bint is_lone
        while frame.done < frame.count:
            if unlikely((item := next_item(frame)) == NULL):
                raise_changed()
            if write_simple_item(self.emitter, frame.done, item):
                continue
            is_lone = references_to(item) == 1
            value = <object>item  # Held from here on, since any other write may run other code.
            write_number(self.emitter, frame.done)
            if self.write(value, is_lone):
                return 0
        return self.leave(frame)

    cdef inline int write_entries(self, Frame frame) except -1:
        cdef PyObject* key
        cdef PyObject* entry
        cdef bint is_lone = False
        while frame.at_key or frame.done < frame.count:
            if unlikely(frame.at_key):
                value = frame.value
            else:
                if unlikely((entry := next_entry(frame, &key)) == NULL):
                    self.stack.depth -= 1
                    raise_changed()
                if write_simple_entry(self.emitter, key, entry):
                    continue
                is_lone = references_to(entry) == 1
                value = <object>entry
                frame.key = <object>key
                if likely(is_ascii(key)):
                    write_string(self.emitter, ascii_text(key))
                elif self.write_key(frame):
                    frame.value = value
                    return 0
            frame.at_key = False
            if self.write(value, is_lone):
                return 0
        return self.leave(frame)

    cdef bint write_key(self, Frame frame) except -1:
        key = frame.key
        # Two keys of a dict can be one in Torch7 only if one of them is of another kind than these.
        if not frame.keys_are_checked and not (type(key) is int or type(key) is str and key.isprintable()):
            self.stack.depth -= 1  # The fault is the table's.
            check_keys(frame.container, self.cache)
            self.stack.depth += 1
            frame.keys_are_checked = True
        frame.at_key = True
        return self.write(key.value if type(key) is Key else key, False)

    cdef int write_parts(self, Frame frame) except -1:
        while frame.done < frame.count:
            _, is_object, value = <object>next_item(frame)
            if not is_object:
                self.emitter.put_array(value, value.dtype == numpy.int64)
                self.emitter.end_line()
            elif self.write(value, False):
                return 0
        return self.leave(frame)

    cdef inline int leave(self, Frame frame) except -1:
        self.stack.depth -= 1
        return raise_changed() if unlikely(size_of(frame.container) != frame.count) else 0

    # Values. These return whether they have entered a container, whose contents are still to be written.

    cdef inline bint write(self, value, bint is_lone) except -1:
        if not (type(value) is dict or type(value) is list or type(value) is tuple):
            return self.write_other(value, is_lone)
        if not self.begin(TABLE_TAG, None if is_lone or value is EMPTY_TUPLE else value):
            return False
        cdef Py_ssize_t count = size_of(value)
        write_size(self.emitter, count)
        push(self.stack, value, ENTRIES if type(value) is dict else ITEMS, count)
        return True

    cdef bint write_other(self, value, bint is_lone) except -1:
        cdef bytes data
        cdef double number
        if read_number(<PyObject*>value, &number):
            write_number(self.emitter, number)
        elif type(value) is int:
            write_number(self.emitter, exact_double(value))
        elif is_ascii(<PyObject*>value):
            write_string(self.emitter, ascii_text(<PyObject*>value))
        elif type(value) is bool:
            write_pair(self.emitter, BOOLEAN_TAG, value is True)
        elif value is None:
            self.emitter.write_int(NIL_TAG)
        elif type(value) is str or type(value) is bytes:
            data = value if type(value) is bytes else encoded(value)
            write_string(self.emitter, text_of(data))
        elif self.is_ordinary_array(value):
            self.write_array(value, is_lone)
        elif (form := self.form_of(value)) is not value:
            return self.write(form, False)
        elif isinstance(value, ndarray):
            self.write_array(value, False)
        elif isinstance(value, Chunked):
            self.write_chunked(value)
        else:
            return self.write_composite(value)
        return False

    cdef bint write_composite(self, value) except -1:
        cdef bytes data
        cdef bint is_function = isinstance(value, LuaFunction), is_instance = isinstance(value, TorchObject)
        cdef list parts = self.parts_of(value)
        if not self.begin(value._tag if is_function else TORCH_TAG if is_instance else TABLE_TAG, value):
            return False
        if is_function:
            data = bytes(value.bytecode)
            self.emitter.write_text(text_of(data))
        elif is_instance:
            data = f"V {value.__t7_version__!r}".encode()
            self.emitter.write_text(text_of(data))
            data = value.__t7_name__.encode("utf-8", "surrogateescape")
            if not 0 < len(data) <= MAX_CLASS_NAME:
                raise Unwritable("needs a class name of 1 to 1,024 bytes; make it with t7fast.torch_class(name)()")
            self.emitter.write_text(text_of(data))
        else:
            self.emitter.write_int(len(parts) // 2)
        push(self.stack, parts, PARTS, len(parts))
        return True

    cdef inline bint begin(self, int tag, identity) except -1:
        """Write a tag and an index. True if the object is new, so that its body has to follow."""
        if unlikely(tag == UNINDEXED_FUNCTION_TAG):  # It cannot be referred to, so it is written in full each time.
            self.emitter.write_int(tag)
            return True
        cdef int64_t index = -1 if identity is None else map_get(&self.indices, <size_t><PyObject*>identity)
        if index < 0:
            self.last_index += 1
            if identity is not None:
                self.remembered.append(identity)
                if not map_add(&self.indices, <size_t><PyObject*>identity, self.last_index):
                    raise MemoryError
        write_pair(self.emitter, tag, self.last_index if index < 0 else index)
        return index < 0

    # Values of other types

    cdef object form_of(self, value):
        known = self.forms.get(id(value))
        if known is not None:
            return known[1]
        form = as_saved(value, self.cache)
        if not is_scalar(form):
            self.forms[id(value)] = value, form
        return form

    cdef list parts_of(self, value):
        """Worked out once, since a mapping may make new values each time that it is read."""
        cdef list parts = self.parts.get(id(value))
        if parts is not None:
            return parts
        if isinstance(value, LuaFunction):
            parts = [("upvalues", True, value.upvalues)]
        elif isinstance(value, TorchObject):
            parts = payload_parts(value)
        elif isinstance(value, Mapping):
            check_keys(value, self.cache)
            parts = [part for key, item in value.items()
                     for part in ((KEY, True, plain_key(key)), (plain_key(key), True, item))]
            if len(parts) != 2 * len(value):
                raise_changed()
        else:
            parts = [part for i, item in enumerate(value) for part in ((FIELDS, True, i + 1), (i, True, item))]
        self.parts[id(value)] = parts
        return parts

    # Arrays

    cdef inline bint is_ordinary_array(self, value) except -1:
        return (type(value) is ndarray and cnp.PyArray_NDIM(value) > 0 and cnp.PyArray_ISNUMBER(value)
                and not (self.marked_storages and id(value) in self.marked_storages))

    cdef list find_arrays(self):
        """All that the root holds. It has the encoder's stack meanwhile, so that an error has the right path."""
        cdef Stack paused = self.stack, stack = Stack()
        cdef Frame frame
        cdef PyObject* member
        cdef PyObject* key = NULL
        cdef list arrays = []
        cdef dict seen = {}
        cdef bint is_lone
        self.stack = stack
        self.search(self.root, False, seen, arrays)
        while stack.depth:
            frame = <Frame>stack.frames[stack.depth - 1]
            if frame.at_key:
                frame.at_key = False
                self.search(frame.value, False, seen, arrays)
                continue
            member = (NULL if frame.done == frame.count else next_entry(frame, &key) if frame.contents == ENTRIES
                      else next_item(frame))
            if member != NULL and frame.contents == ENTRIES:
                frame.key = <object>key
            if member == NULL:
                stack.depth -= 1
            elif frame.contents == PARTS:
                if (<tuple>member)[1]:
                    self.search((<tuple>member)[2], False, seen, arrays)
            elif frame.contents == ENTRIES and not is_scalar(frame.key):
                frame.value, frame.at_key = <object>member, True
                self.search(plain_key(frame.key), False, seen, arrays)
            elif not is_scalar(<object>member):
                is_lone = references_to(member) == 1
                self.search(<object>member, is_lone, seen, arrays)
        self.stack = paused
        return arrays

    cdef int search(self, value, bint is_lone, dict seen, list arrays) except -1:
        cdef list parts
        PyErr_CheckSignals()  # Nothing is written meanwhile, and it is the writing that looks for Ctrl-C.
        if not is_lone:
            if is_scalar(value) or id(value) in seen:
                return 0
            seen[id(value)] = value
        if type(value) is dict or type(value) is list or type(value) is tuple:
            push(self.stack, value, ENTRIES if type(value) is dict else ITEMS, len(value))
        elif self.is_ordinary_array(value):
            self.class_of(value)  # It refuses a dtype that Torch7 lacks.
            arrays.append(value)
        elif (form := self.form_of(value)) is not value:
            self.search(form, False, seen, arrays)
        elif isinstance(value, ndarray):
            arrays.append(value)
        elif not isinstance(value, Chunked):
            parts = self.parts_of(value)
            push(self.stack, parts, PARTS, len(parts))
        return 0

    cdef inline ArrayClass class_of(self, cnp.ndarray array):
        known = self.array_classes.get(cnp.PyArray_TYPE(array))
        if unlikely(known is None):
            known = self.array_classes[cnp.PyArray_TYPE(array)] = ArrayClass(array.dtype)
        return <ArrayClass>known

    cdef int write_array(self, cnp.ndarray array, bint is_lone) except -1:
        cdef ArrayClass kind = self.class_of(array)
        cdef Placement placement = None
        cdef View view
        cdef int axis
        cdef int64_t stride = 1
        if not (is_lone and cnp.PyArray_CHKFLAGS(array, cnp.NPY_ARRAY_OWNDATA) and is_compact(array)):
            if self.placements is None:
                self.placements = place_arrays(self.find_arrays())
            placement = self.placements.get(id(array)) if self.placements else None
            if placement is None and not is_compact(array):
                raise_changed()
        if placement is not None and placement.storage is array:
            return self.write_storage(array, array)
        if not self.begin(TORCH_TAG, None if is_lone else array):
            return 0
        view.rank = cnp.PyArray_NDIM(array) if cnp.PyArray_SIZE(array) else 0  # Torch7 has no axis of length 0.
        view.offset = 0 if placement is None else placement.offset
        for axis in reversed(range(view.rank)):
            view.sizes[axis] = cnp.PyArray_DIM(array, axis)
            view.strides[axis] = stride if placement is None else placement.strides[axis]
            stride *= view.sizes[axis]
        self.write_tensor_header(kind, &view)
        if view.rank == 0:
            return 0
        if placement is None:
            return self.write_storage(array, None)
        return self.write_storage(placement.storage, placement.storage)

    cdef int write_chunked(self, chunked) except -1:
        cdef ArrayClass kind = ArrayClass(chunked.dtype)
        cdef View view
        cdef int64_t axis, count = 1
        if not self.begin(TORCH_TAG, chunked):
            return 0
        view.rank, view.offset = len(chunked.shape), 0
        for axis in reversed(range(view.rank)):
            view.sizes[axis], view.strides[axis] = chunked.shape[axis], count
            count *= view.sizes[axis]
        self.write_tensor_header(kind, &view)
        self.begin(TORCH_TAG, None)
        self.write_storage_header(kind, count)
        for piece in chunked.pieces():
            self.emitter.put_array(piece, kind.is_long)
        return self.emitter.end_line()

    cdef int write_tensor_header(self, ArrayClass kind, const View* view) except -1:
        """Up to its storage; that too, if it has none."""
        cdef int axis
        self.emitter.write_text(text_of(kind.version))
        self.emitter.write_text(text_of(kind.tensor_name))
        if kind.is_complex:
            self.write_storage(numpy.array([view.sizes[axis] for axis in range(view.rank)], numpy.int64), None)
            self.write_storage(numpy.array([view.strides[axis] for axis in range(view.rank)], numpy.int64), None)
            self.emitter.write_long(view.offset + 1)
        else:
            self.emitter.write_view(view)
        return self.emitter.write_int(NIL_TAG) if view.rank == 0 else 0

    cdef int write_storage(self, cnp.ndarray elements, identity) except -1:
        cdef ArrayClass kind = self.class_of(elements)
        if not self.begin(TORCH_TAG, identity):
            return 0
        self.write_storage_header(kind, cnp.PyArray_SIZE(elements))
        self.emitter.put_array(elements, kind.is_long)
        return self.emitter.end_line()

    cdef int write_storage_header(self, ArrayClass kind, int64_t count) except -1:
        return self.emitter.write_storage_header(text_of(kind.version), text_of(kind.storage_name), count,
                                                 self.emitter.long_size if kind.is_long else kind.item_size)


cdef double exact_double(number) except? -1:
    if abs(number) > DBL_MAX or float(number) != number:
        raise Unwritable("is an integer that a Lua number cannot hold exactly; put it in an int64 array")
    return number


cdef bytes encoded(str text):
    try:
        return text.encode("utf-8", "surrogateescape")
    except UnicodeEncodeError as error:
        raise Unwritable(f"is a string that is not valid Unicode ({error.reason})") from None


cdef int raise_changed() except -1:
    raise Unwritable("changed while it was being saved")
