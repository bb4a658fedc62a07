"""The scan's short cut through lists of vectors, such as a corpus of sentences.

It takes an item only if the bytes equal those of one that the scan has accepted, but for the key, the indices and the
length. It reports nothing: at any other item it stops, and the scan reads that one in the usual way.
"""

from libc.stdint cimport int32_t, int64_t, uint8_t

from .._base.compiler cimport load32, same_bytes, saturating_multiply
from .._base.containers cimport grow
from .._format.cursor cimport Cursor, look_ahead, read_double, read_int, take
from .._format.elements cimport element_width, load_integer
from .._format.tokens cimport NUMBER_TAG
from .directory cimport Catalog, Record, class_of, record_of


cdef struct Bounds:
    int64_t most
    int64_t next_key  # Zero where the items have no keys.
    int64_t size_limit  # A storage of this many bytes is left to the scan.
    const uint8_t* stop  # No item starts after this.


cdef inline int64_t scan_like_vectors(Catalog* catalog, Cursor* shared_cursor, Bounds bounds) noexcept nogil:
    """Add records for the items that repeat the whole vector just scanned, and return how many there were."""
    cdef Cursor cursor = shared_cursor[0]  # A local copy can stay in registers.
    if not cursor.dialect.plain or catalog.consecutive != catalog.records.size:
        return 0
    cdef Record tensor = record_of(catalog, catalog.records.size - 2)[0]
    cdef Record storage = record_of(catalog, catalog.records.size - 1)[0]
    cdef int long_size = cursor.dialect.long_size
    cdef int width = element_width(class_of(catalog, &storage).element, 4, long_size)
    # Where each part is, from the tensor's tag. Tags, indices and the rank take 4 bytes each.
    cdef int64_t size_at = tensor.header_size + 4, stride_at = size_at + long_size
    cdef int64_t storage_at = storage.start - tensor.start, count_at = storage_at + storage.header_size
    cdef const uint8_t* model = catalog.base + tensor.start
    cdef const uint8_t* item
    cdef Record* added
    cdef int64_t tag, count, size, found = 0, index = catalog.first_index + catalog.records.size
    cdef double key
    while found < bounds.most and cursor.at <= bounds.stop:
        if bounds.next_key and not (read_int(&cursor, &tag, "") and tag == NUMBER_TAG
                                    and read_double(&cursor, &key, "") and key == bounds.next_key + found):
            break
        item = take(&cursor, count_at + long_size, "")
        if item == NULL:
            break
        count = load_integer(item + count_at, long_size, False)
        if not (load32(item) == load32(model) and <int32_t>load32(item + 4) == index
                and same_part(item, model, 8, size_at) and load_integer(item + size_at, long_size, False) == count > 0
                and same_part(item, model, stride_at, storage_at + 4)
                and <int32_t>load32(item + storage_at + 4) == index + 1
                and same_part(item, model, storage_at + 8, count_at)):
            break
        size = saturating_multiply(count, width)
        if size >= bounds.size_limit or take(&cursor, size, "") == NULL:
            break
        if catalog.records.size + 2 > catalog.records.capacity and not grow(&catalog.records, sizeof(Record)):
            break
        added = record_of(catalog, catalog.records.size)
        added[0], added[1] = tensor, storage
        added[0].start = item - catalog.base
        added[1].start = added[0].start + storage_at
        added[0].end = added[1].end = cursor.at - catalog.base
        catalog.consecutive = catalog.records.size = catalog.records.size + 2
        shared_cursor.at, shared_cursor.end = cursor.at, cursor.end
        index += 2
        found += 1
        look_ahead(&cursor)
    return found


cdef inline bint same_part(const uint8_t* item, const uint8_t* model, int64_t start, int64_t end) noexcept nogil:
    return same_bytes(item + start, model + start, end - start)
