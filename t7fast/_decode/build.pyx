"""From an object index to Python values.

An instance's *payload* is what its class wrote after the header. The class's *layout* lists the *items* in that.
"""

cimport numpy as cnp
from cpython.bytes cimport PyBytes_AS_STRING
from cpython.dict cimport PyDict_DelItem, PyDict_SetItem
from cpython.exc cimport PyErr_CheckSignals
from cpython.float cimport PyFloat_FromDouble
from cpython.list cimport PyList_GET_ITEM, PyList_SET_ITEM
from cpython.object cimport PyObject, PyObject_GenericSetAttr
from cpython.ref cimport Py_DECREF, Py_INCREF, Py_XDECREF
from libc.stdint cimport int64_t

from .._base.compiler cimport likely, prefetch, unlikely
from .._format.cursor cimport UNDECODABLE, Cursor, PlainCursor, plain_copy, read_integer, take
from .._format.elements cimport (
    BYTE_ELEMENT,
    FUNCTION,
    GENERATOR_ITEM,
    HASH,
    INSTANCE,
    OBJECT_ITEM,
    SCALAR_ITEM,
    STORAGE,
    TABLE,
    TENSOR,
    VEC,
    Element,
    PackedItem,
    element_width,
    is_real,
    length_of_item,
)
from .._format.tokens cimport (
    BOOLEAN_TAG,
    NIL_TAG,
    NUMBER_TAG,
    STRING_TAG,
    TABLE_TAG,
    ClassHeader,
    Run,
    Text,
    Token,
    begin_run,
    generator_size,
    is_object,
    pass_run,
    read_class_header,
    read_text,
    read_token,
)
from .._scan.object_index cimport (
    CUSTOM,
    LIST,
    SHARED,
    WHOLE,
    Catalog,
    ObjectIndex,
    Record,
    body_of,
    changed,
    gap_between_items,
    is_confusable,
    pass_object,
    pass_value,
    record_of,
)
from .arrays cimport Arrays
from .collector cimport begin_hiding, end_hiding, hide
from .repeats cimport (
    MAX_FIELDS,
    RECORDS_PER_TEMPLATE,
    SHAPE_BITS,
    UNCACHED_STRINGS,
    Shape,
    dict_for,
    free_integers,
    free_shapes,
    free_strings,
    replace,
    reused_integer,
    reused_string,
    zeros,
)
from .scalars cimport codec_for, loads_as_int, string_value

import numpy

from .. import _objects
from .._format.cursor import Failure
from .._format.layouts import DEFAULT_LAYOUT, MAX_ITEMS
from .._objects.values import Key, LuaFunction, Storage

__all__ = ["Builder", "class_version_of", "layout_of", "locate_items", "read_items"]

cdef extern from "inlining.h":
    pass

cnp.import_array()


cdef enum:
    # Deeper objects are created empty and filled later, so the C stack stays small however deep the file is.
    MAX_RECURSION = 24
    LARGE_TABLE = 20000
    MAX_KEYS_TO_REUSE = 256  # The keys of one table never repeat.
    MAX_REUSED_KEY = 64
    MAX_REUSED_WORD = 16
    MAX_SHARED_KEYS = 30  # In CPython.
    VALUES_PER_PAUSE = 1 << 16
    MIN_REUSED_SIZE = 8192  # In bytes of the file.


cdef class Builder:
    """Builds values of one object index. An object that two of them share is built once. Not for several threads.

    A reader with other result types overrides the `new_` methods and `assemble`.
    """

    def __init__(self, Arrays arrays not None, str encoding, bint remember_all=False):
        """`remember_all` is for objects that may be met again although the scan has not marked them as shared."""
        self.arrays = arrays
        self.object_index = arrays.object_index
        self.catalog = &self.object_index.catalog
        self.encoding = encoding
        self.codec = codec_for(encoding)
        self.remember_all = remember_all
        self.built = {}
        self.python_classes = {}
        self.list_fields = {}
        self.unfilled = []
        self.unassembled = []
        self.until_pause = VALUES_PER_PAUSE
        self.keys.to_skip = self.words.to_skip = UNCACHED_STRINGS

    def __dealloc__(self):
        free_strings(&self.keys)
        free_strings(&self.words)
        free_integers(&self.integers)
        free_shapes(self.shapes)

    def build(self, int64_t offset, bint nested=False):
        """The value at `offset`, which is `nested` if it is not a top-level one."""
        begin_hiding(&self.hidden)
        try:
            self.entry_point = offset if nested else -1
            value = self.value_at(offset)
            while self.unfilled:
                container, number = self.unfilled.pop()
                fill(self, container, number, 0)
            while self.unassembled:
                instance, number, values, has_table = self.unassembled.pop()
                self.assemble(instance, layout_of(self.object_index, number), values, has_table)
            return value
        except UnicodeDecodeError as error:
            start = self.cursor.at - self.catalog.base - len(error.object) - self.cursor.dialect.ascii
            raise Failure(<int>UNDECODABLE, start, error.encoding) from None
        finally:
            end_hiding(&self.hidden)

    def reuse(self, dict tables not None):
        """Take large tables from these, by their numbers. Returns a dict that collects the other large ones."""
        self.reused, self.large = tables, {}
        return self.large

    def value_at(self, int64_t offset):
        """A value whose deeper parts are not filled in until `build` ends."""
        self.cursor = self.object_index.cursor_at(offset)
        return next_value(self, 0)

    cdef object new_number(self, double number):
        return reused_integer(&self.integers, <int64_t>number) if loads_as_int(number) else PyFloat_FromDouble(number)

    cdef object new_list(self, int64_t count, bint is_vec):
        """A list of `count` Nones. For a table, a dict will do as well."""
        return [None] * count

    cdef object new_dict(self):
        return {}

    cdef object new_storage(self, int64_t number):
        return self.arrays.storage(&self.cursor, number, Storage)

    cpdef object new_instance(self, spec, version):
        kind = self.python_classes.get(spec.name)
        if kind is None:
            kind = self.python_classes[spec.name] = _objects.torch_class(spec.name)
        instance = kind.__new__(kind)
        PyObject_GenericSetAttr(instance, "__t7_version__", version)
        return instance

    cpdef object new_fields(self, instance):
        """A dict for an instance's own table to be built straight into, or None to go through `assemble`."""
        fields = {}
        PyObject_GenericSetAttr(instance, "__t7_fields__", fields)
        PyObject_GenericSetAttr(instance, "__t7_extras__", None)
        return fields

    cpdef object assemble(self, instance, layout, list values, bint has_table):
        fields, extras = layout.to_fields(values, has_table, self.as_fields, self.encoding is None)
        PyObject_GenericSetAttr(instance, "__t7_fields__", fields)
        PyObject_GenericSetAttr(instance, "__t7_extras__", extras)

    cpdef object new_function(self, bytes bytecode, int tag, upvalues):
        function = LuaFunction(bytecode)
        function.upvalues = upvalues
        function._tag = tag
        return function

    def as_fields(self, table):
        if isinstance(table, dict):
            return table
        if id(table) not in self.list_fields:  # Converted once, however many instances share it.
            self.list_fields[id(table)] = table, dict(enumerate(table, 1))
        return self.list_fields[id(table)][1]


cdef inline int next_token(Builder self, Token* token) except -1:
    cdef PlainCursor plain = plain_copy(&self.cursor)
    if likely(self.cursor.dialect.plain and read_token(&plain, token)):
        self.cursor.at = plain.at
        return 0
    return next_token_in_any_dialect(self, token)


cdef int next_token_in_any_dialect(Builder self, Token* token) except -1:
    return 0 if likely(read_token(&self.cursor, token)) else raise_changed(self)


cdef inline int count_value(Builder self) except -1:
    self.until_pause -= 1
    return pause(self) if unlikely(self.until_pause == 0) else 0


cdef inline object next_value(Builder self, int depth):
    cdef Token token
    count_value(self)
    next_token(self, &token)
    return value_of(self, &token, depth)


cdef inline object value_of(Builder self, const Token* token, int depth):
    if token.tag == NUMBER_TAG:
        return self.new_number(token.number)
    if token.tag == STRING_TAG:
        if depth and 1 < token.text.size <= MAX_REUSED_WORD:
            return reused_string(&self.words, &token.text, &self.codec)
        return string_value(&token.text, &self.codec)
    if token.tag == BOOLEAN_TAG:
        return token.integer == 1
    if token.tag == NIL_TAG:
        return None
    return object_of(self, token, depth)


cdef inline int fill(Builder self, container, int64_t number, int depth) except -1:
    cdef const Record* record = record_of(self.catalog, number)
    if record.kind == INSTANCE:  # Never filled in passing, so the cursor is free to move.
        self.unassembled.append((container, number, *read_items(self.arrays, number, self.value_at)))
        return 0
    cdef int64_t count = self.object_index.entry_count(&self.cursor, record)
    if type(container) is list:
        fill_list(self, container, count, record, depth)
    else:
        fill_dict(self, container, count, record.flags, depth)
    return hide(&self.hidden, container)


cdef inline int fill_now_or_later(Builder self, container, int64_t number, int depth) except -1:
    if likely(depth < MAX_RECURSION):
        return fill(self, container, number, depth + 1)
    self.unfilled.append((container, number))
    return 0


cdef int raise_changed(Builder self) except -1:
    changed(&self.cursor)
    return self.object_index.raise_fault(&self.cursor)


cdef int pause(Builder self) except -1:
    self.until_pause = VALUES_PER_PAUSE
    with nogil:  # Lets other threads run.
        pass
    return PyErr_CheckSignals()


cdef object object_of(Builder self, const Token* token, int depth):
    cdef int64_t number = pass_object(self.catalog, &self.cursor, token)
    if unlikely(number < 0):
        raise_changed(self)
    return numbered_object(self, number, depth)


cdef inline object numbered_object(Builder self, int64_t number, int depth):
    cdef const Record* record = record_of(self.catalog, number)
    cdef const unsigned char* resume = self.cursor.at
    # A build that starts inside the file can meet its own start again, within an object that refers back to it.
    cdef bint remember = record.flags & SHARED or self.remember_all or record.start == self.entry_point
    if unlikely(remember):
        value = self.built.get(number)
        if value is not None:
            return value
    cdef bint is_large = unlikely(self.reused is not None) and is_large_table(record, self.entry_point)
    if unlikely(is_large) and (value := self.reused.get(number)) is not None:
        return value
    self.upcoming = number + (2 if record.flags & WHOLE else 1)
    fetch_later_headers(self.catalog, number)
    if self.shapes != NULL and not (remember or is_large) and is_record(record, depth):
        count = self.object_index.entry_count(&self.cursor, record)
        if count <= MAX_FIELDS:
            value = record_value(self, count, record.flags, depth + 1)
            self.cursor.at = resume
            return value
    if record.kind == TENSOR:
        value = self.arrays.tensor(&self.cursor, record)
    elif record.kind == STORAGE:
        value = self.new_storage(number)
    else:
        value = empty_object(self, number, record)
    if unlikely(remember):
        self.built[number] = value
    if unlikely(is_large):
        self.large[number] = value
    if record.kind == INSTANCE:
        fill_instance(self, value, number, record, depth)
        hide(&self.hidden, value)
    elif record.kind == TABLE or record.kind == VEC or record.kind == HASH:
        fill_now_or_later(self, value, number, depth)
    self.cursor.at = resume
    return value


cdef inline bint is_record(const Record* record, int depth) noexcept:
    return record.kind == TABLE and not record.flags & LIST and depth < MAX_RECURSION


cdef inline bint is_large_table(const Record* record, int64_t entry_point) noexcept:
    return (record.end - record.start >= MIN_REUSED_SIZE and record.start != entry_point
            and record.kind != TENSOR and record.kind != STORAGE)


cdef inline void fetch_later_headers(const Catalog* catalog, int64_t number) noexcept:
    """Hops over storages defeat the processor's own prefetching."""
    cdef const unsigned char* header
    if number + 64 < catalog.records.size:
        prefetch(record_of(catalog, number + 64))
        header = catalog.base + record_of(catalog, number + 16).start
        prefetch(header)
        prefetch(header + 64)


cdef inline object empty_object(Builder self, int64_t number, const Record* record):
    if record.kind == VEC or record.flags & LIST:
        return self.new_list(self.object_index.entry_count(&self.cursor, record), record.kind == VEC)
    if record.kind == INSTANCE:
        return self.new_instance(
            self.object_index.classes[record.class_number], class_version_of(self.object_index, number)
        )
    if record.kind == FUNCTION:
        return function_of(self, record)
    return self.new_dict()


cdef int fill_list(Builder self, list items, int64_t count, const Record* record, int depth) except -1:
    cdef Token key
    cdef int64_t i, position, key_size = gap_between_items(&self.cursor, record)
    if unlikely(count != len(items)):
        raise_changed(self)
    for i in range(count):
        position = i
        if likely(key_size >= 0):
            if unlikely(take(&self.cursor, key_size, "") == NULL):
                raise_changed(self)
        elif record.kind == TABLE:
            next_token(self, &key)
            if unlikely(key.tag != NUMBER_TAG or not 1 <= key.number <= count):
                raise_changed(self)
            position = <int64_t>key.number - 1
        put_item(self, items, position, next_item(self, depth))
    return 0


cdef inline object next_item(Builder self, int depth):
    """Records are in file order, so an item that is a new object is known without a look at its token."""
    cdef const Record* record
    if self.upcoming < self.catalog.records.size:
        record = record_of(self.catalog, self.upcoming)
        if record.end > record.start == self.cursor.at - self.catalog.base:
            count_value(self)
            self.cursor.at = self.catalog.base + record.end
            return numbered_object(self, self.upcoming, depth)
    return next_value(self, depth)


cdef inline int put_item(Builder self, list items, int64_t position, value) except -1:
    if unlikely(position >= len(items) or PyList_GET_ITEM(items, position) != <PyObject*>None):
        raise_changed(self)
    Py_INCREF(value)
    PyList_SET_ITEM(items, position, value)
    Py_DECREF(None)
    return 0


cdef int fill_dict(Builder self, table, int64_t count, int flags, int depth) except -1:
    cdef bint reuse_keys = count <= MAX_KEYS_TO_REUSE
    self.dict_count += 1
    if unlikely(self.dict_count == RECORDS_PER_TEMPLATE) and type(self.new_dict()) is dict:
        self.shapes = <Shape*>zeros(1 << SHAPE_BITS, sizeof(Shape))
    if count >= LARGE_TABLE:
        # After one key that is not a str, CPython keeps hashes in the table and does not fetch each from its string.
        PyDict_SetItem(table, None, None)
        PyDict_DelItem(table, None)
    while count:
        count -= 1
        key = next_key(self, reuse_keys, flags, depth)
        value = next_value(self, depth)
        PyDict_SetItem(table, key, value)
    return 0


cdef object record_value(Builder self, int64_t count, int flags, int depth):
    """A small table that nothing in it refers back to. So its dict can wait until its keys are known."""
    cdef (PyObject*)[MAX_FIELDS] keys, values  # Owned.
    cdef int64_t i, begun = 0
    try:
        for i in range(count):
            keys[i] = values[i] = NULL
            begun += 1
            replace(&keys[i], next_key(self, True, flags, depth))
            replace(&values[i], next_value(self, depth))
        table = dict_for(self.shapes, keys, count, template_for)
        for i in range(count):
            PyDict_SetItem(table, <object>keys[i], <object>values[i])
    finally:
        for i in range(begun):
            Py_XDECREF(keys[i])
            Py_XDECREF(values[i])
    hide(&self.hidden, table)
    return table


def template_for(tuple keys):
    """A plain dict whose copies share one table of keys, as those of an instance's `__dict__` do in CPython."""
    if len(keys) >= MAX_SHARED_KEYS or set(map(type, keys)) != {str}:
        return dict.fromkeys(keys)
    kind = type("Record", (), {})
    cdef int i
    for i in range(MAX_SHARED_KEYS):  # With each instance, CPython leaves less room for keys yet to come.
        template = vars(kind())
        for key in keys if i == 0 or i == MAX_SHARED_KEYS - 1 else ():
            template[key] = None
    return template


cdef inline object next_key(Builder self, bint reuse, int flags, int depth):
    cdef Token token
    next_token(self, &token)
    if token.tag == STRING_TAG:
        if reuse and 0 < token.text.size <= MAX_REUSED_KEY:
            return reused_string(&self.keys, &token.text, &self.codec)
        return string_value(&token.text, &self.codec)
    key = value_of(self, &token, depth)
    return Key(key) if unlikely(token.tag > STRING_TAG) and needs_wrapping(key, flags) else key


cdef bint needs_wrapping(key, int flags) except -1:
    if key is True or key is False:
        return is_confusable(flags, key)
    try:
        hash(key)
    except TypeError:
        return True
    return False


cdef int fill_instance(Builder self, instance, int64_t number, const Record* record, int depth) except -1:
    cdef Token token
    cdef int64_t table = -1
    if not record.flags & CUSTOM:
        self.cursor.at = body_of(self.catalog, record)
        next_token(self, &token)
        if token.tag == TABLE_TAG:
            table = pass_object(self.catalog, &self.cursor, &token)
    fields = None
    if table >= 0 and record_of(self.catalog, table).kind == TABLE:
        fields = None if record_of(self.catalog, table).flags & SHARED else self.new_fields(instance)
    if fields is None:
        self.unfilled.append((instance, number))
        return 0
    return fill_now_or_later(self, fields, table, depth)


cdef object function_of(Builder self, const Record* record):
    """A function is made with its upvalues' table, still empty, since a result type may be immutable."""
    cdef Token token, upvalues
    cdef Cursor ahead
    cdef int64_t number
    cdef Text bytecode
    self.cursor.at = self.catalog.base + record.start
    if not (read_token(&self.cursor, &token) and read_text(&self.cursor, &bytecode)):
        raise_changed(self)
    next_token(self, &upvalues)
    if is_object(&upvalues):
        ahead = self.cursor
        number = pass_object(self.catalog, &ahead, &upvalues)
        if number < 0 or record_of(self.catalog, number).kind != TABLE:  # Or this could recurse without end.
            raise_changed(self)
    return self.new_function((<const char*>bytecode.data)[:bytecode.size], token.tag,
                             value_of(self, &upvalues, MAX_RECURSION))


# Payloads

cdef Record* instance_record(ObjectIndex object_index, int64_t number) except NULL:
    cdef Record* record = object_index.checked_record(number)
    if record.kind != INSTANCE:
        raise TypeError("not an instance")
    return record


def layout_of(ObjectIndex object_index not None, int64_t number):
    cdef const Record* record = instance_record(object_index, number)
    return object_index.classes[record.class_number].layout if record.flags & CUSTOM else DEFAULT_LAYOUT


def class_version_of(ObjectIndex object_index not None, int64_t number):
    cdef Cursor cursor = object_index.cursor_at(instance_record(object_index, number).start)
    cdef Token token
    cdef ClassHeader header
    if not (read_token(&cursor, &token) and read_class_header(&cursor, &header)):
        changed(&cursor)
        object_index.raise_fault(&cursor)
    version = header.version
    return int(version) if version.is_integer() else version


def locate_items(ObjectIndex object_index not None, int64_t number):
    """For each item of the layout: a list of its objects' offsets, or its run's offset and element count."""
    cdef bytes code = layout_of(object_index, number).code
    cdef const PackedItem* packed = <const PackedItem*>PyBytes_AS_STRING(code)
    cdef const Record* record = record_of(&object_index.catalog, number)
    cdef Cursor cursor = object_index.cursor_at(record.start + record.header_size)
    cdef cnp.ndarray values = numpy.zeros(MAX_ITEMS, numpy.int64)
    cdef list items = []
    cdef size_t i
    for i in range(len(code) // sizeof(PackedItem)):
        items.append(locate_item(object_index, &cursor, packed + i, <int64_t*>cnp.PyArray_DATA(values), i))
    return items


cdef object locate_item(
    ObjectIndex object_index, Cursor* cursor, const PackedItem* item, int64_t* values, size_t position
):
    cdef Element element = item.element
    cdef int64_t count = generator_size(cursor) if item.kind == GENERATOR_ITEM else length_of_item(item, values)
    cdef int64_t start = cursor.at - object_index.catalog.base
    cdef bint intact = count >= 0
    cdef Token token
    cdef Run run
    cdef list offsets = []
    if item.kind == OBJECT_ITEM:
        while intact and len(offsets) < count:
            offsets.append(cursor.at - object_index.catalog.base)
            intact = pass_value(&object_index.catalog, cursor, &token)
    elif item.kind == SCALAR_ITEM and not is_real(element):
        intact = read_integer(cursor, element_width(element, cursor.dialect.int_size, cursor.dialect.long_size),
                              values + position, "")
    elif intact:
        begin_run(cursor, element, count, &run)
        intact = pass_run(cursor, &run)
    if not intact:
        changed(cursor)
        object_index.raise_fault(cursor)
    return offsets if item.kind == OBJECT_ITEM else (start, count)


def read_items(Arrays arrays not None, int64_t number, value_at):
    """The value of each item, and whether the `fields` item is a table. `value_at(offset)` supplies the objects."""
    cdef ObjectIndex object_index = arrays.object_index
    cdef list values = []
    cdef bint has_table = False
    for item, place in zip(layout_of(object_index, number).items, locate_items(object_index, number)):
        if item.holds_objects:
            objects = [value_at(offset) for offset in place]
            values.append(objects if item.is_run else objects[0])
            has_table |= item.type == "fields" and is_table_at(object_index, place[0])
        else:
            values.append(read_primitives(arrays, item, place[0], place[1]))
    return values, has_table


cdef bint is_table_at(ObjectIndex object_index, int64_t offset) except -1:
    cdef Cursor cursor = object_index.cursor_at(offset)
    cdef Token token
    if not read_token(&cursor, &token) or not is_object(&token):
        return False
    cdef int64_t number = pass_object(&object_index.catalog, &cursor, &token)
    return number >= 0 and record_of(&object_index.catalog, number).kind == TABLE


cdef object read_primitives(Arrays arrays, item, int64_t offset, cnp.npy_intp count):
    cdef Cursor cursor = arrays.object_index.cursor_at(offset)
    cdef Run run
    begin_run(&cursor, <Element><int>item.element, count, &run)
    if not pass_run(&cursor, &run):
        changed(&cursor)
        arrays.object_index.raise_fault(&cursor)
    if run.element == BYTE_ELEMENT:
        return arrays.object_index.memory.read(run.data - arrays.object_index.catalog.base, count)
    if item.is_run:
        return arrays.decode(&run, numpy.ndarray, 1, &count, NULL)
    # A lone long is a Python int, which `long_dtype` has no reason to narrow.
    cdef Arrays unnarrowed = Arrays(arrays.object_index, zero_copy=False, long_width=8)
    value = unnarrowed.decode(&run, numpy.ndarray, 1, &count, NULL).item()
    return value == 1 if item.type == "bool" else value
