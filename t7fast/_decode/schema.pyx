"""One pass over the rows of a column, which finds what each place in them holds, and can keep their values."""

cimport cython
cimport numpy as cnp
from cpython.exc cimport PyErr_CheckSignals
from libc.math cimport fabs
from libc.stdint cimport INT64_MAX, int64_t, uint8_t, uint64_t
from libc.stdlib cimport calloc, free
from libc.string cimport memcpy, memset

from .._base.compiler cimport assume, likely, same_bytes, saturating_multiply, unlikely
from .._base.containers cimport IntegerMap, Vector, map_add, map_get, mix
from .._format.cursor cimport PlainCursor, look_ahead
from .._format.kinds cimport INSTANCE, STORAGE, TENSOR, VEC
from .._format.tokens cimport BOOLEAN_TAG, NIL_TAG, NUMBER_TAG, STRING_TAG, Run, Text, Token, is_object, read_token
from .._scan.directory cimport Record, pass_object, record_of
from .blocks cimport Block, Walk, copy_row, locate_block, plan_walk
from .row_reader cimport (
    ROWS_PER_SIGNAL_CHECK,
    Items,
    RowReader,
    begin_items,
    begin_row,
    end_items,
    enter,
    move_to_item,
    next_token,
    pass_over,
    passed_object,
    spend,
)
from .scalars cimport is_ascii, is_utf8, loads_as_int
from .tables cimport is_list, table_in
from .tallies cimport (
    BOOLEANS,
    ELEMENTS,
    LISTS,
    NO_SIZE_YET,
    NUMBERS,
    OTHERS,
    SCALARS,
    STRINGS,
    TABLES,
    Findings,
    Tally,
    append,
    extend_bounds,
    fill_up,
    new_bounds,
    new_value,
    note_size,
    skip_to,
)

import numpy

from .places import Place, Problem

__all__ = ["Schema"]

cnp.import_array()

# Left to itself, GCC makes a call for each value, which takes the cursors out of the registers.
cdef extern from *:
    """
    #if defined(__GNUC__) && defined(__OPTIMIZE__)
    #undef CYTHON_INLINE
    #define CYTHON_INLINE __inline__ __attribute__((always_inline))
    #endif
    """


cdef enum:
    MAX_DEPTH = 64
    MAX_PLACES = 1 << 14
    MAX_POSITIONS = 64  # Of a list that is read as a record.
    SAMPLE_ROWS = 1024
    MAX_GUESSED_SIZE = 64 * 1024 * 1024
    PLAIN_NUMBER_SIZE = 12  # With its tag.
    NUMBER_KEY = -1
    ITEM_KEY = -2

cdef Text NO_SPELLING = Text(NULL, INT64_MAX)
cdef dict KINDS = {0: "nothing", BOOLEANS: "boolean", NUMBERS: "number", STRINGS: "string", ELEMENTS: "element",
                   LISTS: "list", TABLES: "table"}


@cython.final
cdef class Schema(RowReader):
    """Rows are added by their offsets, where -1 is a missing one. What it has found outlasts the kept values."""

    cdef Tally** tallies
    cdef int64_t tally_count
    cdef IntegerMap fields  # From a hash of a table's place and a key.
    cdef IntegerMap visits  # Pairs of a place and a table that is met more than once.
    cdef int64_t furthest  # The start of the last table in the file that has been entered.
    cdef const Record* ancestors[MAX_DEPTH]
    cdef int depth
    cdef const Tally* in_tensor  # The place of the tensor that is being added. Its axes are no steps of a path.
    cdef bint keeping
    cdef int64_t kept_rows
    cdef readonly object problem  # It rules out Arrow as well as arrays.
    cdef readonly object first_missing

    def __cinit__(self, arrays, allocate=bytearray):
        """`allocate(size)` gives the memory for kept values."""
        self.allocate = allocate
        self.fields.seed = self.visits.seed = self.catalog.other_indices.seed
        self.tallies = <Tally**>calloc(MAX_PLACES, sizeof(Tally*))
        if self.tallies == NULL:
            raise MemoryError
        self.new_tally(NULL, Text(NULL, ITEM_KEY), 0)

    def __dealloc__(self):
        cdef int64_t i
        for i in range(self.tally_count):
            free(self.tallies[i])
        free(self.tallies)
        free(self.fields.slots)
        free(self.visits.slots)

    def survey(self, const int64_t[::1] offsets not None, int64_t budget=0):
        """Look at every row. Keeps the values of the first ones, up to about `budget` bytes, and returns how many."""
        cdef int64_t kept, slots = 0, i
        while True:
            kept = self.keep(offsets, 0, budget) if budget else 0
            self.add_rows(offsets, kept, len(offsets), 0)
            if self.problem is None or not self.split_mixed_lists():
                break
        for i in range(self.tally_count):  # Fields that only later rows have will take room in these too.
            slots += self.tallies[i].count * self.tallies[i].descendants * (self.tallies[i].found.kinds == TABLES)
        return kept if slots <= budget else 0

    def keep(self, const int64_t[::1] offsets not None, int64_t first, int64_t budget):
        """Keep the values of the rows from `first` on, up to about `budget` bytes. Returns the next row."""
        cdef int64_t i
        for i in range(self.tally_count):
            self.tallies[i].count = self.tallies[i].values.size = 0
            self.tallies[i].is_missing.size = self.tallies[i].bounds.size = 0
        self.spent, self.keeping = 0, True
        self.kept_rows = self.add_rows(offsets, first, len(offsets), budget) - first
        self.keeping = False
        return first + self.kept_rows

    def root(self, bint with_values=False):
        """The Place of the rows themselves. It takes over the kept values."""
        cdef int64_t i
        cdef list fields = [[] for _ in range(self.tally_count)]
        for i in range(1, self.tally_count):
            if self.tallies[i].key.size != ITEM_KEY:
                fields[self.tallies[i].parent.number].append(i)
        return self.place_of(self.tallies[0], fields, self.kept_rows if with_values else -1)

    cdef int64_t add_rows(self, const int64_t[::1] offsets, int64_t first, int64_t last, int64_t budget) except -1:
        cdef int64_t row = first, stop
        cdef PlainCursor plain
        while row < last and not 0 < budget <= self.spent:
            if self.keeping and row == first + SAMPLE_ROWS:
                self.make_room(min((last - first) / <double>SAMPLE_ROWS, budget / (self.spent + 1.0)))
            stop = min(row + (SAMPLE_ROWS if row == first else <int>ROWS_PER_SIGNAL_CHECK), last)
            with nogil:
                while row < stop and not 0 < budget <= self.spent:
                    begin_row(self, row, max(offsets[row], 0))
                    plain = plain_cursor(self, True)
                    if unlikely(offsets[row] < 0):
                        self.add_missing(self.tallies[0], NULL)
                    elif unlikely(not add_familiar(self, &plain, self.tallies[0], row - first)):
                        self.add(self.tallies[0], row - first)
                    row += 1
            PyErr_CheckSignals()
        return row

    cdef int make_room(self, double growth) except -1:
        """The first rows show about how much the rest will need, which saves moving the values again and again."""
        cdef Tally* tally
        for tally in self.tallies[:self.tally_count]:
            self.reserve(&tally.bounds, <int64_t>min(1.1 * growth * tally.bounds.size, <double>MAX_GUESSED_SIZE))
            self.reserve(&tally.values, <int64_t>min(1.1 * growth * tally.values.size, <double>MAX_GUESSED_SIZE))
        return 0

    cdef bint split_mixed_lists(self) noexcept:
        """Read lists such as {input, target} as records from now on. If there are any, forget all else."""
        cdef Tally* tally
        cdef bint found = False
        cdef int64_t i
        for i in range(self.tally_count):
            tally = self.tallies[i].parent if self.tallies[i].found.is_mixed else NULL
            while tally != NULL and not (tally.found.has_lua_list and 1 < tally.found.size <= MAX_POSITIONS):
                tally = tally.parent
            if tally != NULL:
                found = tally.by_position = True
        if not found:
            return False
        for i in range(self.tally_count):
            tally = self.tallies[i]
            forget(&tally.found)
            tally.item = NULL if tally.by_position else tally.item
        free(self.visits.slots)
        self.visits = IntegerMap(NULL, 0, 0, self.fields.seed)
        self.problem = self.first_missing = None
        self.furthest = 0
        return True

    # Values

    cdef int add(self, Tally* tally, int64_t slot) except -1 nogil:
        """Add the value at the cursor, and move past it."""
        cdef const Record* record
        cdef const uint8_t* resume
        cdef Token token
        next_token(self, &token)
        if unlikely(token.tag == NIL_TAG):
            return self.add_missing(tally, token.start) if tally.key.size == ITEM_KEY else 0
        if self.keeping:
            if unlikely(slot != tally.count):
                self.jump_to(tally, slot, token.start)
            tally.count = slot + 1
        if token.tag == NUMBER_TAG:
            self.note_kind(tally, NUMBERS, token.start)
            if not tally.found.has_fraction and not loads_as_int(token.number):
                tally.found.has_float = True
                tally.found.has_fraction = not 2.0**53 < fabs(token.number) < 2.0**63
            if self.keeping:
                (<double*>new_value(self, tally, slot, 8))[0] = token.number
            return 0
        if token.tag == STRING_TAG:
            return self.add_string(tally, slot, token.text, token.start)
        if token.tag != BOOLEAN_TAG:
            record = passed_object(self, &token)
            resume = self.cursor.at
            self.add_object(tally, slot, record, token.start)
            self.cursor.at = resume
            return 0
        self.note_kind(tally, BOOLEANS, token.start)
        if self.keeping:
            new_value(self, tally, slot, 1)[0] = token.integer == 1
        return 0

    cdef int add_string(self, Tally* tally, int64_t slot, Text text, const uint8_t* start) except -1 nogil:
        self.note_kind(tally, STRINGS, start)
        if not tally.found.beyond_utf8 and not is_ascii(text.data, text.size):
            tally.found.beyond_utf8 = not is_utf8(text.data, text.size)
        if self.keeping:
            spend(self, text.size)
            new_bounds(self, tally, slot, text.size)
            memcpy(append(self, &tally.values, text.size), text.data, text.size)
        return 0

    cdef inline int add_object(
        self, Tally* tally, int64_t slot, const Record* record, const uint8_t* start
    ) except -1 nogil:
        cdef const Record* table
        self.cursor.at = start
        look_ahead(&self.cursor)
        if record.kind == TENSOR or record.kind == STORAGE:
            self.in_tensor = tally
            self.add_tensor(tally, slot, record, start)
            self.in_tensor = NULL
        elif (table := table_in(self.catalog, &self.cursor, record)) == NULL:
            self.give_up(tally, start, "is {}, which a column cannot hold")
        elif unlikely(self.depth == MAX_DEPTH):
            self.give_up(tally, start, "lies too deep in its row: the limit is 64 levels")
        elif likely(table.start > self.furthest) or self.is_new_visit(tally, table, start):
            self.furthest = max(self.furthest, table.start)
            self.ancestors[self.depth] = table
            self.depth += 1
            if is_list(table) and record.kind != INSTANCE and not tally.by_position:
                self.add_list(tally, slot, table, start)
            else:
                self.add_table(tally, slot, table, start)
            self.depth -= 1
        return 0

    cdef int is_new_visit(self, Tally* tally, const Record* table, const uint8_t* start) except -1 nogil:
        cdef int level
        for level in range(self.depth):
            if self.ancestors[level] == table:
                return self.give_up(tally, start, "leads back to a table that holds it")
        if self.keeping:
            return True
        cdef int64_t visit = (table - record_of(self.catalog, 0)) * MAX_PLACES + tally.number
        if map_get(&self.visits, visit) >= 0:
            return False
        return map_add(&self.visits, visit, 0) or raise_no_memory()

    cdef int add_list(
        self, Tally* tally, int64_t slot, const Record* table, const uint8_t* start
    ) except -1 nogil:
        cdef Items items
        cdef int64_t i, first = 0
        begin_items(self, table, &items)
        if unlikely(items.count == 0):
            return self.add_empty(tally, start)
        self.note_kind(tally, LISTS, start)
        note_size(tally, items.count)
        tally.found.has_lua_list = True
        cdef Tally* item = self.item_of(tally, start)
        if self.keeping:
            spend(self, 8 * items.count + 8)
            first = new_bounds(self, tally, slot, items.count)
        cdef PlainCursor plain = plain_cursor(self, items.first_offset < 0)
        cdef int key_size = PLAIN_NUMBER_SIZE if items.has_keys else 0
        cdef int64_t done = items.count if unlikely(item == NULL) else 0
        if item != NULL and item.found.kinds == NUMBERS:
            done = add_numbers(self, &plain, item, first, items.count, key_size)
        for i in range(done, items.count):
            self.cursor.at = plain.at
            if unlikely(not pass_key(&plain, key_size) or not add_familiar(self, &plain, item, first + i)):
                move_to_item(self, &items, i)
                self.add(item, first + i)
                plain.at = self.cursor.at
        end_items(self, &items)
        return 0

    cdef int add_table(
        self, Tally* tally, int64_t slot, const Record* table, const uint8_t* start
    ) except -1 nogil:
        cdef int64_t i, count = enter(self, table)
        cdef Tally** expected = &tally.first_field
        cdef Tally* field
        if unlikely(count == 0):
            return self.add_empty(tally, start)
        self.note_kind(tally, TABLES, start)
        if self.keeping:
            spend(self, 8 * tally.descendants)  # A field that this table lacks takes room too.
        cdef PlainCursor plain = plain_cursor(self, table.kind != VEC)
        for i in range(count):
            self.cursor.at = plain.at
            field = expected[0]
            if unlikely(not (field != NULL and pass_spelling(&plain, field.spelling)
                             and add_familiar(self, &plain, field, slot))):
                field = self.add_entry(tally, slot, field, i + 1 if table.kind == VEC else 0, start)
                plain.at = self.cursor.at
                if field == NULL:
                    continue
                expected[0] = field
            expected = &field.next_field
        return 0

    cdef Tally* add_entry(
        self, Tally* tally, int64_t slot, Tally* field, int64_t vec_key, const uint8_t* start
    ) except? NULL nogil:
        """Add the entry at the cursor, whose `field` is a guess. Returns the true one, if it can have one."""
        cdef Token key
        key.tag, key.number = NUMBER_TAG, vec_key
        cdef const uint8_t* key_start = self.cursor.at
        cdef bint is_spelled = not vec_key and self.cursor.dialect.plain
        if not vec_key:
            pass_over(self, &key)
        if field == NULL or not has_key(field, &key):
            field = self.field_of(tally, &key, start)
        if field == NULL:
            pass_over(self, &key)
        else:
            field.spelling = Text(key_start, self.cursor.at - key_start) if is_spelled else NO_SPELLING
            self.add(field, slot)
        return field

    cdef int add_tensor(self, Tally* tally, int64_t slot, const Record* record, const uint8_t* start) except -1 nogil:
        cdef Block block
        cdef Run run
        cdef int64_t storage = locate_block(self.arrays, &self.cursor, record, &block, &run)
        cdef int64_t i, first = 0, count = 1
        cdef int axis
        if block.rank == 1 and block.shape[0] == 0:
            tally.found.type_number = block.type_number + 1
            return self.add_empty(tally, start)
        for axis in range(block.rank):
            self.note_kind(tally, LISTS, start)
            note_size(tally, block.shape[axis])
            if self.keeping:
                spend(self, saturating_multiply(count, 8))
                first = extend_bounds(self, tally, slot)
                for i in range(count):
                    new_bounds(self, tally, slot + i, block.shape[axis])
            slot, count = first, count * block.shape[axis]
            tally = self.item_of(tally, start)
            if unlikely(tally == NULL):
                return 0
            if self.keeping:
                skip_to(self, tally, slot)
                tally.count = slot + count
        if unlikely(tally.found.kinds & ELEMENTS and tally.found.type_number != block.type_number + 1):
            return self.note_mixed(tally, start)
        self.note_kind(tally, ELEMENTS, start)
        tally.found.type_number = block.type_number + 1
        if not self.keeping or count == 0:
            return 0
        cdef int width = block.conversion.target_width * block.parts
        cdef Walk walk
        spend(self, count * width)
        self.bring_elements(&block, &run, storage)
        plan_walk(&block, 0, &walk)
        fill_up(self, &tally.values, slot * width, 0)
        return self.check_overflow(copy_row(append(self, &tally.values, count * width), block.data, &block, &walk),
                                   &block)

    cdef int add_empty(self, Tally* tally, const uint8_t* start) except -1 nogil:
        note_size(tally, 0)
        tally.found.has_empty = True
        self.spent += 8 * tally.descendants * self.keeping
        return self.note_mixed(tally, start) if tally.found.kinds & SCALARS else 0

    cdef int add_missing(self, Tally* tally, const uint8_t* start) except -1 nogil:
        self.spent += 8 * (tally.descendants + 1) * self.keeping
        if self.first_missing is None:
            with gil:
                self.first_missing = self.problem_at(tally, start, "is missing")
        return 0

    cdef int jump_to(self, Tally* tally, int64_t slot, const uint8_t* start) except -1 nogil:
        if slot < tally.count:
            return self.give_up(tally, start, "is in its table twice")
        return skip_to(self, tally, slot)

    # Findings

    cdef inline int note_kind(self, Tally* tally, int kind, const uint8_t* start) except -1 nogil:
        if likely(tally.found.kinds & kind):
            return 0
        cdef bint is_mixed = tally.found.kinds or tally.found.has_empty and kind & SCALARS
        tally.found.kinds |= kind
        return self.note_mixed(tally, start) if is_mixed else 0

    cdef int note_mixed(self, Tally* tally, const uint8_t* start) except -1 nogil:
        if tally.found.is_mixed:
            return 0
        tally.found.is_mixed = True
        return self.give_up(tally, start, "is {}, unlike the values before it in that place")

    cdef int give_up(self, Tally* tally, const uint8_t* start, const char* reason) except -1 nogil:
        """The pass goes on without keeping values, since the types of the other places are still of use."""
        self.keeping = False
        tally.found.kinds |= 0 if tally.found.is_mixed else OTHERS
        if self.problem is None:
            with gil:
                self.problem = self.problem_at(tally, start, reason.decode())
        return 0

    cdef object problem_at(self, const Tally* tally, const uint8_t* start, str reason):
        keys = []
        tally = tally if self.in_tensor == NULL else self.in_tensor
        while tally.parent != NULL:
            keys.append(key_of(tally))
            tally = tally.parent
        return Problem(self.row, keys[::-1], -1 if start == NULL else start - self.catalog.base, reason)

    # Places

    cdef Tally* new_tally(self, Tally* parent, Text key, double key_number) except NULL nogil:
        cdef Tally* tally = <Tally*>calloc(1, sizeof(Tally))
        if tally == NULL:
            raise_no_memory()
        forget(&tally.found)
        tally.spelling = NO_SPELLING
        tally.parent, tally.key, tally.key_number, tally.number = parent, key, key_number, self.tally_count
        self.tallies[self.tally_count] = tally
        self.tally_count += 1
        while parent != NULL:
            parent.descendants += 1
            parent = parent.parent
        return tally

    cdef int has_room(self, Tally* parent, const uint8_t* start) except -1 nogil:
        return self.tally_count < MAX_PLACES or self.give_up(parent, start, "brings the rows to over 16,384 fields")

    cdef inline Tally* item_of(self, Tally* tally, const uint8_t* start) except? NULL nogil:
        if unlikely(tally.item == NULL) and self.has_room(tally, start):
            tally.item = self.new_tally(tally, Text(NULL, ITEM_KEY), 0)
        return tally.item

    cdef Tally* field_of(self, Tally* tally, const Token* key, const uint8_t* start) except? NULL nogil:
        if key.tag != STRING_TAG and key.tag != NUMBER_TAG:
            self.give_up(tally, start, "has a key that is neither a string nor a number")
            return NULL
        cdef double number = key.number + 0.0 if key.tag == NUMBER_TAG else 0  # The sum turns -0 into 0.
        cdef Text text = key.text if key.tag == STRING_TAG else Text(<const uint8_t*>&number, sizeof(number))
        cdef uint64_t digest = mix(self.fields.seed ^ tally.number)
        cdef int64_t i
        for i in range(text.size):
            digest = mix(digest ^ text.data[i])
        while (i := map_get(&self.fields, digest)) >= 0:
            if self.tallies[i].parent == tally and has_key(self.tallies[i], key):
                return self.tallies[i]
            digest = mix(digest + 1)
        if not self.has_room(tally, start):
            return NULL
        if not map_add(&self.fields, digest, self.tally_count):
            raise_no_memory()
        return self.new_tally(tally, text if key.tag == STRING_TAG else Text(NULL, NUMBER_KEY), number)

    cdef object place_of(self, Tally* tally, list fields, int64_t count):
        """`count` is that of the slots, or -1 to leave the values out."""
        cdef Findings found = tally.found
        cdef int kinds = found.kinds or LISTS * found.has_empty
        cdef int64_t i, item_count = -1
        place = Place("mixed" if found.is_mixed else KINDS.get(kinds, "mixed"), None, found.has_float,
                      not found.beyond_utf8, found.size if found.size >= 0 else None)
        place.by_position = tally.by_position
        if kinds == ELEMENTS:
            place.dtype = cnp.PyArray_DescrFromType(found.type_number - 1)
        elif kinds == NUMBERS or kinds == BOOLEANS:
            place.dtype = numpy.dtype(bool if kinds == BOOLEANS else "f8" if found.has_fraction else "i8")
        if count >= 0:
            item_count = self.hand_over(tally, place, kinds, count)
        if tally.item != NULL and kinds & LISTS:
            place.item = self.place_of(tally.item, fields, item_count)
        elif kinds == LISTS and found.type_number:
            dtype = cnp.PyArray_DescrFromType(found.type_number - 1)
            place.item = Place("element", dtype, values=numpy.empty(0, dtype))
        elif kinds == LISTS:
            place.item = Place("nothing")
        place.fields = [(key_of(self.tallies[i]), self.place_of(self.tallies[i], fields, count))
                        for i in fields[tally.number]]
        return place

    cdef int64_t hand_over(self, Tally* tally, place, int kinds, int64_t count) except -1:
        """Returns how many items its lists have."""
        cdef int64_t i, total = 0
        cdef double number
        place.count = count
        skip_to(self, tally, count)
        if tally.is_missing.size:
            fill_up(self, &tally.is_missing, count, False)
            place.is_missing = self.as_array(&tally.is_missing, bool)
        if kinds == LISTS or kinds == STRINGS:
            total = extend_bounds(self, tally, count)
            place.bounds = self.as_array(&tally.bounds, numpy.int64)
        if kinds == STRINGS:
            place.values = self.as_array(&tally.values, numpy.uint8)
        elif place.dtype is not None:
            fill_up(self, &tally.values, count * place.dtype.itemsize, 0)
            for i in range(count if kinds == NUMBERS and not tally.found.has_fraction else 0):
                memcpy(&number, tally.values.items + 8 * i, 8)
                (<int64_t*>tally.values.items)[i] = <int64_t>number
            place.values = self.as_array(&tally.values, place.dtype)
        return total

    cdef object as_array(self, Vector* vector, dtype):
        """An array that takes the vector's memory over."""
        array = self.buffers.pop(<size_t>vector, numpy.empty(0, numpy.uint8))[:vector.size].view(dtype)
        vector[0] = Vector(NULL, 0, 0)
        return array


cdef inline PlainCursor plain_cursor(Schema schema, bint is_wanted) noexcept nogil:
    """One that can read nothing, where it is not wanted or the dialect is not plain."""
    cdef const uint8_t* end = schema.cursor.end if is_wanted and schema.cursor.dialect.plain else schema.catalog.base
    return PlainCursor(schema.cursor.at, end, schema.cursor.dialect.long_size)


cdef inline int add_familiar(Schema schema, PlainCursor* cursor, Tally* tally, int64_t slot) except -1 nogil:
    """`add` for a value that its place is ready for, as nearly all are. For any other it returns False."""
    cdef Token token
    cdef int64_t number
    cdef bint keeping = schema.keeping
    token.integer = 0
    if unlikely(not read_token(cursor, &token) or keeping and slot != tally.count):
        return False
    if token.tag == NUMBER_TAG:
        if unlikely(not tally.found.kinds & NUMBERS or not (tally.found.has_fraction or loads_as_int(token.number))):
            return False
        if keeping:
            (<double*>new_value(schema, tally, slot, 8))[0] = token.number
    elif token.tag == STRING_TAG:
        schema.add_string(tally, slot, token.text, token.start)
    elif token.tag == BOOLEAN_TAG and tally.found.kinds & BOOLEANS:
        if keeping:
            new_value(schema, tally, slot, 1)[0] = token.integer == 1
    elif is_object(&token) and (number := pass_object(schema.catalog, cursor, &token)) >= 0:
        schema.add_object(tally, slot, record_of(schema.catalog, number), token.start)
    else:
        return False
    if keeping:
        tally.count = slot + 1
    return True


cdef inline int64_t add_numbers(
    Schema schema, PlainCursor* cursor, Tally* tally, int64_t slot, int64_t count, int key_size
) except -1 nogil:
    """`add_familiar` for the numbers that a list starts with. Returns how many there were."""
    cdef Token token
    cdef int64_t done = 0
    cdef bint has_fraction = tally.found.has_fraction
    cdef double* kept = NULL
    cdef PlainCursor ahead = cursor[0]
    if schema.keeping:
        if unlikely(slot != tally.count or tally.values.size != 8 * slot):
            return 0
        kept = <double*>append(schema, &tally.values, 8 * count)
    while (done < count and pass_key(&ahead, key_size) and read_token(&ahead, &token) and token.tag == NUMBER_TAG
           and (has_fraction or loads_as_int(token.number))):
        if kept != NULL:
            kept[done] = token.number
        cursor.at = ahead.at
        done += 1
    if kept != NULL:
        tally.count, tally.values.size = slot + done, 8 * (slot + done)
    return done


cdef inline bint pass_key(PlainCursor* cursor, int key_size) noexcept nogil:
    if unlikely(key_size > cursor.end - cursor.at):
        return False
    cursor.at += key_size
    return True


cdef inline bint pass_spelling(PlainCursor* cursor, Text spelling) noexcept nogil:
    assume(spelling.size >= 8)  # A tag, and a length or a number.
    if unlikely(spelling.size > cursor.end - cursor.at or not same_bytes(cursor.at, spelling.data, spelling.size)):
        return False
    cursor.at += spelling.size
    return True


cdef inline bint has_key(const Tally* field, const Token* key) noexcept nogil:
    if likely(key.tag == STRING_TAG):
        return key.text.size == field.key.size and same_bytes(key.text.data, field.key.data, key.text.size)
    return key.tag == NUMBER_TAG and field.key.size == NUMBER_KEY and key.number == field.key_number


cdef object key_of(const Tally* tally):
    """A number in a list that is read as a record is a position, from 0."""
    if tally.key.size >= 0:
        return (<const char*>tally.key.data)[:tally.key.size]
    return tally.key_number - tally.parent.by_position if tally.key.size == NUMBER_KEY else None


cdef inline void forget(Findings* found) noexcept nogil:
    memset(found, 0, sizeof(Findings))
    found.size = NO_SIZE_YET


cdef int raise_no_memory() except -1 with gil:
    raise MemoryError
