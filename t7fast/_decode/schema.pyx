"""One pass over the rows of a column, which finds what each place in them holds, and can keep their values."""

cimport cython
from cpython.exc cimport PyErr_CheckSignals
from libc.math cimport fabs
from libc.stdint cimport int64_t, uint8_t
from libc.stdlib cimport free
from libc.string cimport memcpy

from .._base.compiler cimport assume, likely, same_bytes, saturating_multiply, unlikely
from .._base.containers cimport IntegerMap, map_add, map_get
from .._format.cursor cimport PlainCursor, look_ahead
from .._format.kinds cimport INSTANCE, STORAGE, TENSOR, VEC
from .._format.tokens cimport BOOLEAN_TAG, NIL_TAG, NUMBER_TAG, STRING_TAG, Run, Text, Token, is_object, read_token
from .._scan.directory cimport SHARED, Record, pass_object, record_of
from .blocks cimport Block, Walk, copy_row, locate_block, plan_walk
from .row_reader cimport (
    ROWS_PER_SIGNAL_CHECK,
    Items,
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
    ITEM_KEY,
    LISTS,
    MAX_PLACES,
    NUMBERS,
    SCALARS,
    STRINGS,
    TABLES,
    Tallies,
    Tally,
    append,
    extend_bounds,
    fill_up,
    has_key,
    new_bounds,
    new_value,
    no_spelling,
    note_size,
    raise_no_memory,
    skip_to,
)

__all__ = ["Schema"]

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
    MAX_READ_AGAIN = 1024  # Bytes of a table that the file names once.
    SAMPLE_ROWS = 1024
    PLAIN_NUMBER_SIZE = 12  # With its tag.


@cython.final
cdef class Schema(Tallies):
    """Rows are added by their offsets, where -1 is a missing one. What it has found outlasts the kept values."""

    cdef IntegerMap visits  # Pairs of a place and a table that is met more than once.
    cdef int64_t furthest  # The start of the last table in the file that has been entered.
    cdef const Record* ancestors[MAX_DEPTH]
    cdef int depth

    def __cinit__(self, *args):
        self.visits.seed = self.fields.seed

    def __dealloc__(self):
        free(self.visits.slots)

    def survey(self, const int64_t[::1] offsets not None, int64_t budget=0):
        """Look at every row. Keeps the values of the first ones, up to about `budget` bytes, and returns how many."""
        cdef int64_t kept, slots = 0, i
        while True:
            kept = self.keep(offsets, 0, budget) if budget else 0
            self.add_rows(offsets, kept, len(offsets), 0)
            if self.problem is None or not self.split_mixed_lists():
                break
            free(self.visits.slots)
            self.visits, self.furthest = IntegerMap(NULL, 0, 0, self.fields.seed), 0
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
        elif likely(table.start > self.furthest) or self.is_new_visit(tally, record, table, start):
            self.furthest = max(self.furthest, table.start)
            self.ancestors[self.depth] = table
            self.depth += 1
            if is_list(table) and record.kind != INSTANCE and not tally.by_position:
                self.add_list(tally, slot, table, start)
            else:
                self.add_table(tally, slot, table, start)
            self.depth -= 1
        return 0

    cdef int is_new_visit(
        self, Tally* tally, const Record* record, const Record* table, const uint8_t* start
    ) except -1 nogil:
        cdef int level
        for level in range(self.depth):
            if self.ancestors[level] == table:
                return self.give_up(tally, start, "leads back to a table that holds it")
        # Rows that come by key are out of the file's order, and noting them all would take more room than they do.
        if self.keeping or not (record.flags | table.flags) & SHARED and table.end - table.start <= MAX_READ_AGAIN:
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
            field.spelling = Text(key_start, self.cursor.at - key_start) if is_spelled else no_spelling()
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

    cdef inline int note_kind(self, Tally* tally, int kind, const uint8_t* start) except -1 nogil:
        if likely(tally.found.kinds & kind):
            return 0
        cdef bint is_mixed = tally.found.kinds or tally.found.has_empty and kind & SCALARS
        tally.found.kinds |= kind
        return self.note_mixed(tally, start) if is_mixed else 0

    cdef inline Tally* item_of(self, Tally* tally, const uint8_t* start) except? NULL nogil:
        if unlikely(tally.item == NULL) and self.has_room(tally, start):
            tally.item = self.new_tally(tally, Text(NULL, ITEM_KEY), 0)
        return tally.item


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
