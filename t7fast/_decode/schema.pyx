"""One pass over the rows of a column, which finds what each place in them holds, and can keep their values."""

cimport cython
from cpython.exc cimport PyErr_CheckSignals
from libc.math cimport fabs
from libc.stdint cimport INT64_MAX, int64_t, uint8_t
from libc.stdlib cimport free
from libc.string cimport memcpy

from .._base.compiler cimport likely, saturating_multiply, unlikely
from .._base.containers cimport IntegerMap, map_add, map_get
from .._format.cursor cimport PlainCursor, look_ahead, take
from .._format.kinds cimport INSTANCE, STORAGE, TABLE, TENSOR, VEC
from .._format.tokens cimport (
    BOOLEAN_TAG,
    NIL_TAG,
    NUMBER_SIZE,
    NUMBER_TAG,
    OBJECT_TOKEN_SIZE,
    STRING_TAG,
    TABLE_TAG,
    TORCH_TAG,
    Run,
    Text,
    Token,
    is_number,
    number_at,
    read_count,
    read_token,
)
from .._scan.directory cimport IN_ORDER, LIST, SHARED, Record, pass_object, record_of
from .arrays cimport locate_whole
from .blocks cimport Block, Walk, copy_row, locate_block, plan_walk
from .familiar cimport PlainFile, end_if_familiar, is_familiar_number, pass_expected_key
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
from .scalars cimport is_text, loads_as_int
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

cdef extern from "inlining.h":
    pass


cdef enum:
    MAX_DEPTH = 64
    MAX_READ_AGAIN = 1024  # Bytes of a table that the file names once.
    SAMPLE_ROWS = 1024
    SHORT_STRING = 64


@cython.final
cdef class Schema(Tallies):
    """Rows are added by their offsets, where -1 is a missing one. What it has found outlasts the kept values."""

    cdef IntegerMap visits  # Pairs of a place and a table that is met more than once.
    cdef int64_t furthest  # The start of the last table in the file that has been entered.
    cdef const Record* ancestors[MAX_DEPTH]
    cdef PlainFile plain

    def __cinit__(self, *args):
        self.visits.seed = self.fields.seed
        cdef const uint8_t* end = self.cursor.end if self.cursor.dialect.plain else self.catalog.base
        self.plain = PlainFile(self.catalog, end, self.cursor.dialect.long_size)

    def __dealloc__(self):
        free(self.visits.slots)

    def survey(self, const int64_t[::1] offsets not None, int64_t budget=0, int most_batches=1):
        """Look at every row. Keeps the first ones, in batches of about `budget` bytes, and returns where each ends."""
        while True:
            self.spare_blanks = budget // 4  # They take 8 bytes each that no batch has paid for.
            ends = self.keep(offsets, 0, budget, most_batches) if budget else []
            self.add_rows(offsets, 0, ends[len(ends) - 1] if ends else 0, len(offsets), 0)
            if self.problem is None or not self.split_mixed_lists():
                break
            free(self.visits.slots)
            self.visits, self.furthest = IntegerMap(NULL, 0, 0, self.fields.seed), 0
        if self.spare_blanks < 0:
            ends = []
        self.spare_blanks = INT64_MAX  # From now on, nothing but a problem may stop `keep`.
        return ends

    def keep(self, const int64_t[::1] offsets not None, int64_t first, int64_t budget, int most_batches=1):
        """Keep the rows from `first` on, in batches of about `budget` bytes. Returns where each ends."""
        cdef int64_t i, total = len(offsets), elements = 0
        for i in range(self.tally_count):
            self.tallies[i].count = self.tallies[i].values.size = 0
            self.tallies[i].is_missing.size = self.tallies[i].bounds.size = 0
        self.spent, self.keeping = 0, True
        cdef int64_t row = self.add_rows(offsets, first, first, min(first + SAMPLE_ROWS, total), budget)
        for i in range(self.tally_count):
            elements += self.tallies[i].values.size * (self.tallies[i].found.kinds == ELEMENTS)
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

    cdef int64_t add_rows(
        self, const int64_t[::1] offsets, int64_t first, int64_t row, int64_t last, int64_t budget
    ) except -1:
        """Those from `row` to `last`, or until `budget` is spent. Slots count from `first`. Returns the next row."""
        cdef int64_t stop
        cdef int64_t furthest = -1  # Many rows can be one large table, which only `add` knows to pass over.
        cdef Tally* root = self.tallies[0]
        cdef PlainCursor cursor = PlainCursor(NULL, self.plain.end, 8)
        while row < last and not 0 < budget <= self.spent:
            stop = min(row + ROWS_PER_SIGNAL_CHECK, last)
            with nogil:
                while row < stop and not 0 < budget <= self.spent:
                    begin_row(self, row, max(offsets[row], 0))
                    if unlikely(offsets[row] < 0):
                        self.add_missing(root, NULL)
                    elif likely(self.keeping or offsets[row] > furthest):
                        cursor.at = self.cursor.at
                        add_at(self, &cursor, root, row - first)
                    else:
                        self.add(root, row - first)
                    furthest = max(furthest, offsets[row])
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
            self.note_kind(tally, STRINGS, token.start)
            if self.keeping:
                return keep_string(self, tally, slot, token.text)
            tally.found.beyond_utf8 = tally.found.beyond_utf8 or not is_text(token.text.data, token.text.size)
            return 0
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

    cdef int add_object(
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
        elif unlikely(tally.depth >= MAX_DEPTH):
            self.give_up(tally, start, "lies too deep in its row: the limit is 64 levels")
        elif likely(table.start > self.furthest) or self.is_new_visit(tally, record, table, start):
            self.furthest = max(self.furthest, table.start)
            self.ancestors[tally.depth] = table
            if is_list(table) and record.kind != INSTANCE and not tally.by_position:
                self.add_list(tally, slot, table, start)
            else:
                self.add_table(tally, slot, table, start)
        return 0

    cdef int is_new_visit(
        self, Tally* tally, const Record* record, const Record* table, const uint8_t* start
    ) except -1 nogil:
        cdef int level
        for level in range(tally.depth):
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
        cdef int64_t i, first
        begin_items(self, table, &items)
        if unlikely(items.count == 0):
            return self.add_empty(tally, start)
        self.note_kind(tally, LISTS, start)
        tally.found.has_lua_list = True
        cdef Tally* item = self.item_of(tally, start)
        first = begin_list(self, tally, slot, items.count)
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

    cdef int add_items(self, Tally* item, int64_t slot, const uint8_t* at, int64_t count, int key_size) except -1 nogil:
        """Those of a list that is in order, in a plain dialect."""
        if self.keeping and item.found.kinds == NUMBERS and keep_numbers(self, item, slot, at, count, key_size):
            return 0
        cdef PlainCursor cursor = PlainCursor(at, self.plain.end, 8)
        for slot in range(slot, slot + count):
            if unlikely(take(&cursor, key_size, "") == NULL):
                return self.raise_changed()
            add_at(self, &cursor, item, slot)
        return 0

    cdef int add_table(
        self, Tally* tally, int64_t slot, const Record* table, const uint8_t* start
    ) except -1 nogil:
        cdef int64_t i, count = enter(self, table)
        if unlikely(count == 0):
            return self.add_empty(tally, start)
        self.note_kind(tally, TABLES, start)
        if table.kind != VEC:
            return self.add_entries(tally, slot, self.cursor.at, count, start)
        begin_table(self, tally)
        for i in range(count):
            self.add_entry(tally, slot, NULL, i + 1, start)
        return 0

    cdef int add_entries(
        self, Tally* tally, int64_t slot, const uint8_t* at, int64_t count, const uint8_t* start
    ) except -1 nogil:
        cdef Tally** expected = &tally.first_field
        cdef Tally* field
        cdef PlainCursor cursor = PlainCursor(at, self.plain.end, 8)
        begin_table(self, tally)
        while count:
            count -= 1
            at = cursor.at
            field = pass_expected_key(&cursor, expected[0])
            if unlikely(field == NULL):
                self.cursor.at = at
                field = self.add_entry(tally, slot, expected[0], 0, start)
                cursor.at = self.cursor.at
                if field == NULL:
                    continue
                expected[0] = field
            else:
                add_at(self, &cursor, field, slot)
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
        cdef int64_t i, storage = -1, first = 0, count = 1
        cdef int axis
        block.rank = locate_whole(self.arrays, &self.cursor, record, block.shape, &run)
        cdef bint is_whole_in_memory = block.rank and self.directory.memory.filled == NULL
        if is_whole_in_memory:
            block.type_number = self.arrays.type_number(&run)
        else:
            storage = locate_block(self.arrays, &self.cursor, record, &block, &run)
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
        tally.found.type_number, tally.found.element = block.type_number + 1, run.element
        if not self.keeping or count == 0:
            return 0
        cdef int width = run.width if is_whole_in_memory else block.conversion.target_width * block.parts
        spend(self, count * width)
        fill_up(self, &tally.values, slot * width, 0)
        cdef uint8_t* target = append(self, &tally.values, count * width)
        if is_whole_in_memory:
            memcpy(target, run.data, count * width)
            return 0
        cdef Walk walk
        self.bring_elements(&block, &run, storage)
        plan_walk(&block, 0, &walk)
        return self.check_overflow(copy_row(target, block.data, &block, &walk), &block)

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


cdef inline int begin_table(Schema schema, Tally* tally) except -1 nogil:
    return spend(schema, 8 * tally.descendants) if schema.keeping else 0  # A field that it lacks takes room too.


cdef inline int64_t begin_list(Schema schema, Tally* tally, int64_t slot, int64_t count) except -1 nogil:
    """Returns the slot of its first item."""
    note_size(tally, count)
    if not schema.keeping:
        return 0
    spend(schema, 8 * count + 8)
    return new_bounds(schema, tally, slot, count)


cdef inline int add_at(Schema schema, PlainCursor* cursor, Tally* tally, int64_t slot) except -1 nogil:
    """`add`, with short cuts for a value that its place is ready for, as nearly all are."""
    cdef const uint8_t* start = cursor.at
    if likely(schema.keeping):
        if likely(keep_familiar(schema, cursor, tally, slot)):
            return 0
    else:
        cursor.at = end_if_familiar(&schema.plain, tally, start)
        if cursor.at != NULL:
            return 0
    schema.cursor.at = start
    schema.add(tally, slot)
    cursor.at = schema.cursor.at
    return 0


cdef inline int keep_familiar(Schema schema, PlainCursor* cursor, Tally* tally, int64_t slot) except -1 nogil:
    cdef Token token
    cdef int64_t number
    token.integer, token.text = 0, Text(NULL, 0)  # Or GCC warns that they may be unset.
    if unlikely(slot != tally.count or not read_token(cursor, &token)):
        return False
    if token.tag == NUMBER_TAG:
        if unlikely(not is_familiar_number(tally, token.number)):
            return False
        (<double*>new_value(schema, tally, slot, 8))[0] = token.number
    elif token.tag == STRING_TAG and likely(tally.found.kinds & STRINGS):
        keep_string(schema, tally, slot, token.text)
    elif token.tag == BOOLEAN_TAG and likely(tally.found.kinds & BOOLEANS):
        new_value(schema, tally, slot, 1)[0] = token.integer == 1
    elif TABLE_TAG <= token.tag <= TORCH_TAG and likely((number := pass_object(schema.catalog, cursor, &token)) >= 0):
        look_ahead(cursor)
        if not keep_small_table(schema, tally, slot, record_of(schema.catalog, number), token.start):
            schema.add_object(tally, slot, record_of(schema.catalog, number), token.start)
    else:
        return False
    tally.count = slot + 1
    return True


cdef inline int keep_string(Schema schema, Tally* tally, int64_t slot, Text text) except -1 nogil:
    spend(schema, text.size)
    new_bounds(schema, tally, slot, text.size)
    cdef uint8_t* target = append(schema, &tally.values, text.size + SHORT_STRING)
    tally.values.size -= SHORT_STRING
    if likely(text.size <= SHORT_STRING <= schema.cursor.end - text.data):
        memcpy(target, text.data, SHORT_STRING)  # A constant size needs no call, and no branch on the length.
    else:
        memcpy(target, text.data, text.size)
    return 0


cdef inline int keep_small_table(
    Schema schema, Tally* tally, int64_t slot, const Record* table, const uint8_t* start
) except -1 nogil:
    """`add_object` for one that is named only here, and so needs no guard against loops. False for anything else."""
    cdef int64_t count = 0, size = table.end - table.start
    cdef PlainCursor body = PlainCursor(start + OBJECT_TOKEN_SIZE, start + size, 8)
    cdef bint has_fields = table.flags == 0 and tally.found.kinds & TABLES
    if (table.kind != TABLE or size > MAX_READ_AGAIN
            or not (has_fields or table.flags == LIST | IN_ORDER and tally.found.has_lua_list and tally.item != NULL)
            or unlikely(not read_count(&body, False, &count, "") or not 0 < count < size)):
        return False
    schema.ancestors[tally.depth] = table  # The place has had a table before, so it is not too deep.
    if has_fields:
        schema.add_entries(tally, slot, body.at, count, start)
    else:
        schema.add_items(tally.item, begin_list(schema, tally, slot, count), body.at, count, NUMBER_SIZE)
    return True


cdef inline int keep_numbers(
    Schema schema, Tally* item, int64_t slot, const uint8_t* at, int64_t count, int key_size
) except -1 nogil:
    """`add_items` for a list of familiar numbers. For any other it keeps nothing, and returns False."""
    cdef int64_t i, step = key_size + NUMBER_SIZE
    if unlikely(slot != item.count or item.values.size != 8 * slot or count * step > schema.plain.end - at):
        return False
    cdef double* kept = <double*>append(schema, &item.values, 8 * count)
    cdef bint takes_any = item.found.has_fraction
    at += key_size
    for i in range(count):
        kept[i] = number_at(at)
        if unlikely(not (is_number(at) and (takes_any or loads_as_int(kept[i])))):
            item.values.size = 8 * slot
            return False
        at += step
    item.count = slot + count
    return True
