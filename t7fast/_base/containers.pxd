"""A growable array and an integer hash map that work without the GIL. All zeros is the empty state of both."""

from libc.stdint cimport int64_t, uint64_t
from libc.stdlib cimport calloc, free, realloc

from .compiler cimport unlikely
from .platform cimport T7_HUGE_PAGES, t7_advise


cdef enum:
    MIN_HUGE_SIZE = 4 * 1024 * 1024  # From here on, a fault for each small page costs more than filling it.

cdef struct Vector:
    char* items
    int64_t size
    int64_t capacity


cdef inline bint grow(Vector* vector, size_t item_size) noexcept nogil:
    cdef int64_t capacity = 2 * vector.capacity if vector.capacity else 16
    cdef void* items = realloc(vector.items, capacity * item_size)
    if items == NULL:
        return False
    if capacity * item_size >= MIN_HUGE_SIZE:
        t7_advise(items, capacity * item_size, T7_HUGE_PAGES)
    vector.items = <char*>items
    vector.capacity = capacity
    return True


cdef inline void* push(Vector* vector, size_t item_size) noexcept nogil:
    """Room for one more item, or NULL. Pointers to earlier items do not survive it."""
    if unlikely(vector.size == vector.capacity) and not grow(vector, item_size):
        return NULL
    vector.size += 1
    return vector.items + (vector.size - 1) * item_size


cdef inline bint push_integer(Vector* vector, int64_t value) noexcept nogil:
    cdef int64_t* item = <int64_t*>push(vector, sizeof(int64_t))
    if item != NULL:
        item[0] = value
    return item != NULL


cdef struct Slot:
    int64_t key
    int64_t value_plus_one  # Zero marks a free slot.

cdef struct IntegerMap:
    Slot* slots
    int64_t size
    uint64_t mask
    uint64_t seed  # Random, so that no file can choose keys that all collide.


cdef inline uint64_t mix(uint64_t bits) noexcept nogil:
    bits = (bits ^ (bits >> 32)) * 0x9E3779B97F4A7C15ULL
    return bits ^ (bits >> 29)


cdef inline uint64_t slot_among(uint64_t key, int bits) noexcept nogil:
    """Knuth's multiplicative hash, for a cache of 2**bits slots. A file can make keys collide in it."""
    return key * <uint64_t>0x9E3779B97F4A7C15ULL >> 64 - bits


cdef inline Slot* slot_for(const IntegerMap* table, int64_t key) noexcept nogil:
    cdef uint64_t position = mix(mix(<uint64_t>key ^ table.seed)) & table.mask
    while table.slots[position].value_plus_one and table.slots[position].key != key:
        position = (position + 1) & table.mask
    return table.slots + position


cdef inline int64_t map_get(const IntegerMap* table, int64_t key) noexcept nogil:
    """The value stored for `key`, or -1."""
    return slot_for(table, key).value_plus_one - 1 if table.size else -1


cdef inline bint map_add(IntegerMap* table, int64_t key, int64_t value) noexcept nogil:
    cdef IntegerMap larger = table[0]
    cdef uint64_t position
    if <uint64_t>(2 * table.size) >= table.mask:
        larger.mask = 2 * table.mask + 1 if table.mask else 15
        larger.slots = <Slot*>calloc(larger.mask + 1, sizeof(Slot))
        if larger.slots == NULL:
            return False
        for position in range(table.mask + 1 if table.size else 0):
            if table.slots[position].value_plus_one:
                slot_for(&larger, table.slots[position].key)[0] = table.slots[position]
        free(table.slots)
        table[0] = larger
    slot_for(table, key)[0] = Slot(key, value + 1)
    table.size += 1
    return True
