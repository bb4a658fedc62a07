"""One pass over the rows of a column, which finds what each place in them holds, and can keep their values.

A *place* is a path within a row, on which all the items of a list count as one. Each has a FieldBuilder, and is handed
over as a `Place`, or as an `Outline` for a listing. A *slot* is the position of a value among those kept at its
place.
"""

cimport cython
cimport numpy as cnp
from libc.math cimport fabs
from libc.stdint cimport INT64_MAX, int64_t, uint64_t, uint8_t
from libc.stdlib cimport calloc, free
from libc.string cimport memset

from .._base.compiler cimport likely, unlikely
from .._base.containers cimport IntegerMap, Vector, map_add, map_get, mix
from .._decode.navigate cimport enter, is_list, next_token, offsets_in, pass_over, passed_object, table_in
from .._decode.scalars cimport is_ascii, is_text, loads_as_int
from .._decode.strided cimport Strided, Walk, copy_row, locate_strided, plan_walk
from .._format.cursor cimport look_ahead
from .._format.elements cimport FUNCTION, INSTANCE, STORAGE, TENSOR, VEC
from .._format.tokens cimport BOOLEAN_TAG, NIL_TAG, NUMBER_SIZE, NUMBER_TAG, STRING_TAG, Run, Text, Token
from .._scan.object_index cimport SHARED, Record, record_of
from .builders cimport (
    BOOLEANS,
    ELEMENTS,
    ITEM_KEY,
    LISTS,
    MAX_DEPTH,
    MAX_PLACES,
    NO_SIZE_YET,
    NUMBER_KEY,
    NUMBERS,
    OTHERS,
    PICTURES,
    SCALARS,
    STRINGS,
    TABLES,
    FieldBuilder,
    Findings,
    append,
    extend_bounds,
    fill_up,
    has_key,
    keep_lists,
    keep_string,
    new_value,
    no_spelling,
    note_fraction,
    note_size,
    note_string,
    raise_no_memory,
    skip_to,
    store_number,
)
from .fast_path cimport FastPath, begin_list, begin_table, note_spelling
from .rows cimport Items, begin_items, end_items, move_to_item, spend

import numpy

from .._objects.encoded import picture_format
from .._objects.instances import TorchObject
from .places import HERE, ITEMS, Outline, Place, Problem

__all__ = ["Schema", "apply_float_places"]

cnp.import_array()


cdef enum:
    MAX_READ_AGAIN = 1024  # Bytes of a table that the file names once.
    SAMPLE_ROWS = 1024
    MAX_POSITIONS = 64  # Of a list that is read as a record.
    MAX_GUESSED_SIZE = 256 * 1024 * 1024

cdef enum:  # The *forms* of the values at a place: what a listing tells apart and a column does not.
    A_TENSOR = 1
    A_STORAGE = 2
    A_LIST = 4
    A_TABLE = 8
    AN_EMPTY_TABLE = 16
    AN_INSTANCE = 32
    A_FUNCTION = 64
    A_NIL = 128
    A_JPEG = 256
    A_PNG = 512
    NO_PICTURE = 1024
    OTHER_CLASSES = 2048
    NOT_ENTERED = 4096

cdef dict FORMS = {A_TENSOR: "tensor", A_STORAGE: "storage", A_LIST: "list", A_TABLE: "table",
                   AN_EMPTY_TABLE: "empty table", AN_INSTANCE: "object", A_FUNCTION: "function"}
cdef dict SCALAR_FORMS = {BOOLEANS: "boolean", NUMBERS: "number", STRINGS | PICTURES: "string"}
cdef dict PICTURE_FORMS = {"JPEG": A_JPEG, "PNG": A_PNG}
cdef dict KINDS = {0: "nothing", BOOLEANS: "boolean", NUMBERS: "number", STRINGS: "string", ELEMENTS: "element",
                   LISTS: "list", TABLES: "table"}


@cython.final
cdef class Schema(FastPath):
    """Rows are added by their offsets, where -1 is a missing one. What it has found outlasts the kept values."""

    cdef int64_t builder_count
    cdef IntegerMap fields  # From a hash of a table's place and a key.
    cdef const FieldBuilder* in_tensor  # The place of the tensor that is being added. Its axes are no steps of a path.
    cdef int64_t kept_rows
    cdef int64_t spare_blanks  # Slots that kept tables may still be given for fields that are first met after them.
    cdef readonly object problem  # It rules out Arrow as well as arrays.
    cdef readonly object first_missing
    cdef IntegerMap visits  # Pairs of a place and a table that is met more than once.
    cdef int64_t furthest  # The start of the last table in the file that has been entered.
    cdef bint is_outlining
    cdef readonly int64_t shared_size  # The bytes of the rows that the file names more than once, for an outline.
    cdef dict first_offsets  # By a place's number.

    def __cinit__(self, arrays, allocate=bytearray):
        """`allocate(size)` gives the memory for kept values."""
        self.allocate, self.first_offsets = allocate, {}
        self.fields.seed = self.visits.seed = self.catalog.other_indices.seed
        self.builders = <FieldBuilder**>calloc(MAX_PLACES, sizeof(FieldBuilder*))
        if self.builders == NULL:
            raise MemoryError
        self.new_builder(NULL, Text(NULL, ITEM_KEY), 0)

    def __dealloc__(self):
        cdef int64_t i
        for i in range(self.builder_count):
            free(self.builders[i])
        free(self.builders)
        free(self.fields.slots)
        free(self.visits.slots)

    def survey(self, cnp.ndarray rows not None, int64_t budget=0, int most_batches=1):
        """Look at every row. Keeps the first ones, in batches of about `budget` bytes, and returns where each ends."""
        while True:
            self.spare_blanks = budget // 4  # They take 8 bytes each that no batch has paid for.
            ends = self.keep(rows, 0, budget, most_batches) if budget else []
            self.add_rows(offsets_in(rows), 0, ends[len(ends) - 1] if ends else 0, len(rows), 0)
            if self.problem is None or not self.split_mixed_lists():
                break
            free(self.visits.slots)
            self.visits, self.furthest = IntegerMap(NULL, 0, 0, self.fields.seed), 0
        if self.spare_blanks < 0:
            ends = []
        self.spare_blanks = INT64_MAX  # From now on, nothing but a problem may stop `keep`.
        return ends

    def keep(self, cnp.ndarray rows not None, int64_t first, int64_t budget, int most_batches=1):
        """Keep the rows from `first` on, in batches of about `budget` bytes. Returns where each ends."""
        cdef const int64_t* offsets = offsets_in(rows)
        cdef int64_t i, total = len(rows), elements = 0
        for i in range(self.builder_count):
            self.builders[i].count = self.builders[i].values.size = 0
            self.builders[i].is_missing.size = self.builders[i].bounds.size = 0
        self.spent, self.keeping = 0, True
        cdef int64_t row = self.add_rows(offsets, first, first, min(first + SAMPLE_ROWS, total), budget)
        for i in range(self.builder_count):
            elements += self.builders[i].values.size * (self.builders[i].found.kinds == ELEMENTS)
        if 2 * elements > self.spent:  # A survey hops over those, so to keep more of them would save nothing.
            most_batches = 1
        if row < total and self.spent < budget:
            self.make_room(min((total - first) / <double>SAMPLE_ROWS, most_batches * (budget / (self.spent + 1.0))))
        ends = [row := self.add_rows(offsets, first, row, total, budget)]
        while row < total and self.spent < most_batches * budget:
            ends.append(row := self.add_rows(offsets, first, row, total, self.spent + budget))
        self.kept_rows, self.keeping = row - first, False
        self.check_kept_strings()
        return ends

    def root(self, bint with_values=False):
        """The Place of the rows themselves. It takes over the kept values."""
        return self.place_of(self.builders[0], self.fields_by_place(), self.kept_rows if with_values else -1)

    def outline(self, cnp.ndarray rows not None):
        """Look at every row, in place of `survey`, and give their Outline. It enters no shared table within a row."""
        self.is_outlining = True
        self.survey(rows)
        return self.outline_of(self.builders[0], self.fields_by_place())

    # Values

    cdef int add(self, FieldBuilder* place, int64_t slot) except -1 nogil:
        """Add the value at the cursor, and move past it."""
        cdef const Record* record
        cdef const uint8_t* resume
        cdef Token token
        next_token(self, &token)
        if unlikely(token.tag == NIL_TAG):
            place.found.forms |= A_NIL
            return self.add_missing(place, token.start) if place.key.size == ITEM_KEY else 0
        if self.keeping:
            if unlikely(slot != place.count):
                self.jump_to(place, slot, token.start)
            place.count = slot + 1
        if token.tag == NUMBER_TAG:
            self.note_kind(place, NUMBERS, token.start)
            if not place.found.has_fraction and not loads_as_int(token.number):
                place.found.has_float = True
                if not 2.0**53 < fabs(token.number) < 2.0**63:
                    note_fraction(place)
            if self.keeping:
                store_number(new_value(self, place, slot, 8), token.number, place.found.has_fraction)
            return 0
        if token.tag == STRING_TAG:
            if unlikely(self.is_outlining) and note_picture(place, token.text):
                return self.note_kind(place, PICTURES, token.start)
            self.note_kind(place, STRINGS, token.start)
            if self.keeping:
                return keep_string(self, place, slot, token.text)
            note_string(place, token.text)
            return 0
        if token.tag != BOOLEAN_TAG:
            record = passed_object(self, &token)
            resume = self.cursor.at
            self.add_object(place, slot, record, token.start)
            self.cursor.at = resume
            return 0
        self.note_kind(place, BOOLEANS, token.start)
        if self.keeping:
            new_value(self, place, slot, 1)[0] = token.integer == 1
        return 0

    cdef int add_object(
        self, FieldBuilder* place, int64_t slot, const Record* record, const uint8_t* start
    ) except -1 nogil:
        cdef const Record* table
        if unlikely(self.is_outlining) and not self.note_form(place, record):
            return 0
        self.cursor.at = start
        look_ahead(&self.cursor)
        if record.kind == TENSOR or record.kind == STORAGE:
            self.in_tensor = place
            self.add_tensor(place, slot, record, start)
            self.in_tensor = NULL
        elif (table := table_in(self.catalog, &self.cursor, record)) == NULL:
            self.give_up(place, start, "is {}, which a column cannot hold")
        elif unlikely(place.depth >= MAX_DEPTH):
            self.give_up(place, start, "lies too deep in its row: the limit is 64 levels")
        elif likely(table.start > self.furthest) or self.is_new_visit(place, record, table, start):
            self.furthest = max(self.furthest, table.start)
            self.ancestors[place.depth] = table
            if is_list(table) and record.kind != INSTANCE and not place.positions:
                self.add_list(place, slot, table, start)
            else:
                self.add_table(place, slot, table, start)
        return 0

    cdef int is_new_visit(
        self, FieldBuilder* place, const Record* record, const Record* table, const uint8_t* start
    ) except -1 nogil:
        cdef int level
        for level in range(place.depth):
            if self.ancestors[level] == table:
                return self.give_up(place, start, "leads back to a table that holds it")
        # Rows that come by key are out of the file's order, and noting them all would take more room than they do.
        if self.keeping or not (record.flags | table.flags) & SHARED and table.end - table.start <= MAX_READ_AGAIN:
            return True
        cdef int64_t visit = (table - record_of(self.catalog, 0)) * MAX_PLACES + place.number
        if map_get(&self.visits, visit) >= 0:
            return False
        return map_add(&self.visits, visit, 0) or raise_no_memory()

    cdef int add_list(
        self, FieldBuilder* place, int64_t slot, const Record* table, const uint8_t* start
    ) except -1 nogil:
        cdef Items items
        cdef int64_t i, first
        begin_items(self, table, &items)
        if unlikely(items.count == 0):
            return self.add_empty(place, start)
        self.note_kind(place, LISTS, start)
        place.found.has_lua_list = True
        cdef FieldBuilder* item = self.item_of(place, start)
        first = begin_list(self, place, slot, items.count)
        if unlikely(item == NULL):
            pass
        elif items.first_offset < 0 and self.cursor.dialect.plain:
            self.add_items(item, first, self.cursor.at, items.count, NUMBER_SIZE * items.has_keys)
        else:
            for i in range(items.count):
                move_to_item(self, &items, i)
                self.add(item, first + i)
        end_items(self, &items)
        return 0

    cdef int add_table(
        self, FieldBuilder* place, int64_t slot, const Record* table, const uint8_t* start
    ) except -1 nogil:
        cdef int64_t i, count = enter(self, table)
        if unlikely(count == 0):
            return self.add_empty(place, start)
        self.note_kind(place, TABLES, start)
        place.found.tables += 1
        if table.kind != VEC:
            return self.add_entries(place, slot, self.cursor.at, count, start)
        begin_table(self, place)
        for i in range(count):
            self.add_entry(place, slot, NULL, i + 1, start)
        return 0

    cdef FieldBuilder* add_entry(
        self, FieldBuilder* place, int64_t slot, FieldBuilder* field, int64_t vec_key, const uint8_t* start
    ) except? NULL nogil:
        """Add the entry at the cursor, whose `field` is a guess. Returns the true one, if it can have one."""
        cdef Token key
        key.tag, key.number = NUMBER_TAG, vec_key
        cdef const uint8_t* key_start = self.cursor.at
        cdef bint is_spelled = not vec_key and self.cursor.dialect.plain
        if not vec_key:
            pass_over(self, &key)
        if field == NULL or not has_key(field, &key):
            field = self.field_of(place, &key, start)
        if field == NULL:
            pass_over(self, &key)
        else:
            if is_spelled and not self.is_outlining:  # Or the fast path would take the key, and not count it.
                note_spelling(&self.plain, field, key_start, self.cursor.at - key_start)
            field.found.entries += 1
            self.add(field, slot)
        return field

    cdef int add_tensor(
        self, FieldBuilder* place, int64_t slot, const Record* record, const uint8_t* start
    ) except -1 nogil:
        cdef Strided strided
        cdef Run run
        cdef int64_t count = 1, storage = locate_strided(self.arrays, &self.cursor, record, &strided, &run)
        cdef int axis
        if unlikely(self.is_outlining):
            note_picture(place, self.head_of(&strided, &run))
        if strided.rank == 1 and strided.shape[0] == 0:
            if not place.found.type_number:  # The first one's, so that every batch has the same type.
                place.found.type_number = strided.type_number + 1
            return self.add_empty(place, start)
        for axis in range(strided.rank):
            self.note_kind(place, LISTS, start)
            note_size(place, strided.shape[axis])
            if unlikely(self.item_of(place, start) == NULL):
                return 0
            if self.keeping:
                slot = keep_lists(self, place, slot, count, strided.shape[axis])
            place, count = place.item, count * strided.shape[axis]
        if unlikely(place.found.kinds & ELEMENTS and place.found.type_number != strided.type_number + 1):
            return self.note_mixed(place, start)
        self.note_kind(place, ELEMENTS, start)
        place.found.type_number, place.found.element = strided.type_number + 1, run.element
        if not self.keeping or count == 0:
            return 0
        cdef int width = strided.conversion.target_width * strided.parts
        spend(self, count * width)
        fill_up(self, &place.values, slot * width, 0)
        cdef uint8_t* target = append(self, &place.values, count * width)
        cdef Walk walk
        self.bring_elements(&strided, &run, storage)
        plan_walk(&strided, 0, &walk)
        return self.check_overflow(copy_row(target, strided.data, &strided, &walk), &strided)

    cdef int add_empty(self, FieldBuilder* place, const uint8_t* start) except -1 nogil:
        note_size(place, 0)
        place.found.has_empty = True
        self.spent += 8 * place.descendants * self.keeping
        return self.note_mixed(place, start) if place.found.kinds & SCALARS else 0

    cdef int add_missing(self, FieldBuilder* place, const uint8_t* start) except -1 nogil:
        self.spent += 8 * (place.descendants + 1) * self.keeping
        if self.first_missing is None:
            with gil:
                self.first_missing = self.problem_at(place, start, "is missing")
        return 0

    cdef int jump_to(self, FieldBuilder* place, int64_t slot, const uint8_t* start) except -1 nogil:
        if slot < place.count:
            return self.give_up(place, start, "is in its table twice")
        return skip_to(self, place, slot)

    cdef inline int note_kind(self, FieldBuilder* place, int kind, const uint8_t* start) except -1 nogil:
        return 0 if likely(place.found.kinds & kind) else self.note_new_kind(place, kind, start)

    cdef int note_new_kind(self, FieldBuilder* place, int kind, const uint8_t* start) except -1 nogil:
        with gil:
            self.first_offsets[place.number] = start - self.catalog.base
        cdef bint is_mixed = place.found.kinds or place.found.has_empty and kind & SCALARS
        place.found.kinds |= kind
        return self.note_mixed(place, start) if is_mixed else 0

    cdef inline FieldBuilder* item_of(self, FieldBuilder* place, const uint8_t* start) except? NULL nogil:
        if unlikely(place.item == NULL) and self.has_room(place, start):
            place.item = self.new_builder(place, Text(NULL, ITEM_KEY), 0)
        return place.item

    # Outlines

    cdef int note_form(self, FieldBuilder* place, const Record* record) except -1 nogil:
        """Returns whether to look inside. Shared tables may link all rows, and so put each at thousands of places."""
        cdef Findings* found = &place.found
        if record.kind == TENSOR or record.kind == STORAGE or record.kind == FUNCTION:
            found.forms |= A_TENSOR if record.kind == TENSOR else A_STORAGE if record.kind == STORAGE else A_FUNCTION
            return True
        cdef const Record* table = table_in(self.catalog, &self.cursor, record)
        cdef int64_t count = 0 if table == NULL else enter(self, table)
        if record.kind != INSTANCE:
            found.forms |= AN_EMPTY_TABLE if count == 0 else A_LIST if is_list(table) else A_TABLE
        elif not found.instance:
            found.forms |= AN_INSTANCE
            found.instance = record - record_of(self.catalog, 0) + 1
        elif record.class_number != record_of(self.catalog, found.instance - 1).class_number:
            found.forms |= OTHER_CLASSES
        if count == 0 or not (record.flags | table.flags) & SHARED:
            return True
        if place.depth == 0:
            self.shared_size += table.end - table.start
            return True
        found.forms |= NOT_ENTERED
        note_size(place, count)
        return False

    cdef Text head_of(self, const Strided* strided, const Run* run) noexcept nogil:
        """The first elements of a vector of bytes, if they are at hand."""
        if (strided.rank == 1 and strided.type_number == cnp.NPY_UINT8 and strided.shape[0] >= 8
                and strided.strides[0] == 1 and not run.is_text
                and self.object_index.memory.has(run.data + strided.offset, 8)):
            return Text(run.data + strided.offset, 8)
        return Text(NULL, 0)

    cdef object outline_of(self, FieldBuilder* place, list fields):
        cdef Findings found = place.found
        cdef int64_t i
        cdef bint has_lists = found.size != NO_SIZE_YET, is_whole = not found.forms & NOT_ENTERED
        result = Outline([name for bits, name in SCALAR_FORMS.items() if found.kinds & bits]
                         + [name for bit, name in FORMS.items() if found.forms & bit])
        result.is_optional = found.forms & A_NIL != 0 or place.key.size != ITEM_KEY and (
            place.parent.found.has_empty or found.entries < place.parent.found.tables)
        result.is_mixed, result.is_shared = found.is_mixed, not is_whole
        result.lengths = (found.shortest, found.longest) if has_lists else None
        if place.positions and found.tables:
            result.lengths = (min(found.shortest, place.positions), place.positions)
        if found.type_number:
            result.dtype = cnp.PyArray_DescrFromType(found.type_number - 1).name
        if not found.forms & NO_PICTURE:
            result.pictures = [name for name, bit in PICTURE_FORMS.items() if found.forms & bit]
        if found.instance and not found.forms & OTHER_CLASSES:
            result.instance = record_of(self.catalog, found.instance - 1).start
        if is_whole and not found.kinds & OTHERS:
            result.item = None if place.item == NULL else self.outline_of(place.item, fields)
            result.fields = [(key_of(self.builders[i]), self.outline_of(self.builders[i], fields))
                             for i in fields[place.number] if self.builders[i].found.entries]
        return result

    # Between passes

    cdef int make_room(self, double growth) except -1:
        """The first rows show about how much the rest will need, which saves moving the values again and again."""
        cdef FieldBuilder* place
        for place in self.builders[:self.builder_count]:
            self.reserve(&place.bounds, <int64_t>min(1.1 * growth * place.bounds.size, <double>MAX_GUESSED_SIZE))
            self.reserve(&place.values, <int64_t>min(1.1 * growth * place.values.size, <double>MAX_GUESSED_SIZE))
        return 0

    cdef void check_kept_strings(self) noexcept nogil:
        """Find whether they are UTF-8. To look at all together is quicker than to look at each as it is kept."""
        cdef FieldBuilder* place
        cdef const uint8_t* text
        cdef const int64_t* bounds
        cdef int64_t i
        for place in self.builders[:self.builder_count]:
            text, bounds = <const uint8_t*>place.values.items, <const int64_t*>place.bounds.items
            if place.found.kinds == STRINGS and not is_ascii(text, place.values.size):
                for i in range(place.bounds.size // 8 - 1):
                    place.found.beyond_utf8 |= not is_text(text + bounds[i], bounds[i + 1] - bounds[i])

    cdef bint split_mixed_lists(self) noexcept:
        """Read lists such as {input, target} as records from now on. If there are any, forget all else."""
        cdef FieldBuilder* place
        cdef bint found = False
        cdef int64_t i
        for i in range(self.builder_count):
            place = self.builders[i].parent if self.builders[i].found.is_mixed else NULL
            while place != NULL and not (place.found.has_lua_list and 1 < place.found.size <= MAX_POSITIONS):
                place = place.parent
            if place != NULL:
                found, place.positions = True, <int>place.found.size
        if not found:
            return False
        for i in range(self.builder_count):
            place = self.builders[i]
            forget(&place.found)
            place.item = NULL if place.positions else place.item
            place.first_field = place.next_field = NULL  # So that `field_of` sees each key again.
            place.spelling = no_spelling()
        self.problem = self.first_missing = None
        return True

    # Problems

    cdef int note_mixed(self, FieldBuilder* place, const uint8_t* start) except -1 nogil:
        if place.found.is_mixed:
            return 0
        place.found.is_mixed = True
        if place.found.kinds == LISTS | TABLES and place.found.has_lua_list:
            return self.give_up(place, start, "is {}, unlike the values before it in that place. "
                                              "A list with a nil in it counts as a table")
        return self.give_up(place, start, "is {}, unlike the values before it in that place")

    cdef int give_up(self, FieldBuilder* place, const uint8_t* start, const char* reason) except -1 nogil:
        """The pass goes on without keeping values, since the types of the other places are still of use."""
        self.keeping = False
        place.found.kinds |= 0 if place.found.is_mixed else OTHERS
        if self.problem is None:
            with gil:
                self.problem = self.problem_at(place, start, reason.decode())
        return 0

    cdef object problem_at(self, const FieldBuilder* place, const uint8_t* start, str reason):
        keys = []
        place = place if self.in_tensor == NULL else self.in_tensor
        while place.parent != NULL:
            keys.append(key_of(place))
            place = place.parent
        return Problem(self.row, keys[::-1], -1 if start == NULL else start - self.catalog.base, reason)

    # Places

    cdef FieldBuilder* new_builder(self, FieldBuilder* parent, Text key, double key_number) except NULL nogil:
        cdef FieldBuilder* place = <FieldBuilder*>calloc(1, sizeof(FieldBuilder))
        if place == NULL:
            raise_no_memory()
        forget(&place.found)
        place.spelling = no_spelling()
        place.parent, place.key, place.key_number, place.number = parent, key, key_number, self.builder_count
        place.depth = 0 if parent == NULL else parent.depth + 1
        self.builders[self.builder_count] = place
        self.builder_count += 1
        while parent != NULL:
            parent.descendants += 1
            self.spare_blanks -= parent.count * (parent.found.kinds == TABLES)
            parent = parent.parent
        self.keeping = self.keeping and self.spare_blanks >= 0
        return place

    cdef int has_room(self, FieldBuilder* parent, const uint8_t* start) except -1 nogil:
        return self.builder_count < MAX_PLACES or self.give_up(parent, start, "brings the rows to over 16,384 fields")

    cdef FieldBuilder* field_of(self, FieldBuilder* place, const Token* key, const uint8_t* start) except? NULL nogil:
        if key.tag != STRING_TAG and key.tag != NUMBER_TAG:
            self.give_up(place, start, "has a key that is neither a string nor a number")
            return NULL
        cdef double number = key.number + 0.0 if key.tag == NUMBER_TAG else 0  # The sum turns -0 into 0.
        if place.positions and key.tag == NUMBER_TAG and not (1 <= number <= place.positions and number == <int>number):
            self.give_up(place, start, "has a number for a key that is no position in the lists of the other rows")
            return NULL
        cdef Text text = key.text if key.tag == STRING_TAG else Text(<const uint8_t*>&number, sizeof(number))
        cdef uint64_t digest = mix(self.fields.seed ^ place.number)
        cdef int64_t i
        for i in range(text.size):
            digest = mix(digest ^ text.data[i])
        while (i := map_get(&self.fields, digest)) >= 0:
            if self.builders[i].parent == place and has_key(self.builders[i], key):
                return self.builders[i]
            digest = mix(digest + 1)
        if not self.has_room(place, start):
            return NULL
        if not map_add(&self.fields, digest, self.builder_count):
            raise_no_memory()
        return self.new_builder(place, text if key.tag == STRING_TAG else Text(NULL, NUMBER_KEY), number)

    cdef list fields_by_place(self):
        cdef int64_t i
        cdef list fields = [[] for _ in range(self.builder_count)]
        for i in range(1, self.builder_count):
            if self.builders[i].key.size != ITEM_KEY:
                fields[self.builders[i].parent.number].append(i)
        return fields

    cdef object place_of(self, FieldBuilder* place, list fields, int64_t count):
        """`count` is that of the slots, or -1 to leave the values out."""
        cdef Findings found = place.found
        cdef int kinds = found.kinds or LISTS * found.has_empty
        cdef int64_t i, item_count = -1
        result = Place("mixed" if found.is_mixed else KINDS.get(kinds, "mixed"), None, found.has_float,
                       not found.beyond_utf8, found.size if found.size >= 0 else None)
        result.by_position, result.longest = place.positions > 0, found.longest
        result.first_offset = self.first_offsets.get(place.number, -1)
        if kinds == ELEMENTS:
            result.dtype = cnp.PyArray_DescrFromType(found.type_number - 1)
        elif kinds == NUMBERS or kinds == BOOLEANS:
            result.dtype = numpy.dtype(bool if kinds == BOOLEANS else "f8" if found.has_fraction else "i8")
        if count >= 0:
            item_count = self.hand_over(place, result, kinds, count)
        if place.item != NULL and kinds & LISTS:
            result.item = self.place_of(place.item, fields, item_count)
        elif kinds == LISTS and found.type_number:
            dtype = cnp.PyArray_DescrFromType(found.type_number - 1)
            result.item = Place("element", dtype, values=numpy.empty(0, dtype))
        elif kinds == LISTS:
            result.item = Place("nothing")
        result.fields = [(key_of(self.builders[i]), self.place_of(self.builders[i], fields, count))
                         for i in fields[place.number]]
        return result

    cdef int64_t hand_over(self, FieldBuilder* place, result, int kinds, int64_t count) except -1:
        """Returns how many items its lists have."""
        cdef int64_t total = 0
        result.count = count
        skip_to(self, place, count)
        if place.is_missing.size:
            fill_up(self, &place.is_missing, count, False)
            result.is_missing = self.as_array(&place.is_missing, bool)
        if kinds == LISTS or kinds == STRINGS:
            total = extend_bounds(self, place, count)
            result.bounds = self.as_array(&place.bounds, numpy.int64)
        if kinds == STRINGS:
            result.values = self.as_array(&place.values, numpy.uint8)
        elif result.dtype is not None:
            fill_up(self, &place.values, count * result.dtype.itemsize, 0)
            result.values = self.as_array(&place.values, result.dtype)
        return total

    cdef object as_array(self, Vector* vector, dtype):
        """An array that takes the vector's memory over."""
        array = self.buffers.pop(<size_t>vector, numpy.empty(0, numpy.uint8))[:vector.size].view(dtype)
        vector[0] = Vector(NULL, 0, 0)
        return array


cdef object key_of(const FieldBuilder* place):
    """A number in a list that is read as a record is a position, from 0."""
    if place.key.size >= 0:
        return (<const char*>place.key.data)[:place.key.size]
    return place.key_number - (place.parent.positions > 0) if place.key.size == NUMBER_KEY else None


cdef inline void forget(Findings* found) noexcept nogil:
    memset(found, 0, sizeof(Findings))
    found.size, found.shortest = NO_SIZE_YET, INT64_MAX


cdef int note_picture(FieldBuilder* place, Text data) except -1 nogil:
    """Returns whether the bytes are a picture, as all before them at the place were."""
    cdef int form = NO_PICTURE
    if data.size >= 8 and not place.found.forms & NO_PICTURE:
        with gil:
            form = PICTURE_FORMS.get(picture_format((<const char*>data.data)[:8]), NO_PICTURE)
    place.found.forms |= form
    return form != NO_PICTURE


def apply_float_places(list items not None, dict tree not None):
    """Make floats of the built items' ints, wherever a tree from `float_places_in` says so."""
    if tree:
        with_floats(items, {ITEMS: tree}, set())


cdef object with_floats(value, dict tree, set done):
    if type(value) is int:
        return float(value) if HERE in tree else value
    table = value.__t7_fields__ if isinstance(value, TorchObject) else value
    if type(table) is not dict and type(table) is not list or (visit := (id(table), id(tree))) in done:
        return value
    done.add(visit)
    if type(table) is dict:
        for key in table.keys() & tree.keys():
            table[key] = with_floats(table[key], tree[key], done)
        return value
    cdef Py_ssize_t i
    every = tree.get(ITEMS)
    for i in range(len(table)):
        if every is not None:
            table[i] = with_floats(table[i], every, done)
        if len(tree) > (every is not None) and (below := tree.get(i + 1)) is not None:
            table[i] = with_floats(table[i], below, done)
    return value
