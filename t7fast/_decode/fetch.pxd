"""Gets the bytes of a batch of rows all at once, where faults or reads would wait for them one by one.

The kernel is *advised* of what a mapping will be asked for. From a memory with gaps, rows are *staged*: read end to end
into a buffer, and not kept. A *run* is a stretch of a strided row that is worth one read.
"""

from libc.stdint cimport int64_t, uint8_t, uint64_t
from libc.string cimport memcpy

from .._format.tokens cimport MAX_RANK
from .._scan.object_index cimport Catalog, find_start, record_of
from .._sources.memory cimport Memory
from .arrays cimport Arrays
from .strided cimport PAGE_SIZE, Strided, Walk, is_thin


cdef enum:
    MANY_RUNS = 4096
    MAX_UNADVISED_BYTES = 64 * 1024
    WARM_STREAK = 16

cdef struct Span:
    const uint8_t* start
    int64_t size

ctypedef Span (*SpanOf)(void* batch, int64_t i) noexcept nogil

cdef struct Runs:
    const Strided* source
    const int64_t* rows  # Or NULL, for all of `source` as one row.
    int64_t per_row
    int64_t size  # Of each, in bytes.
    int rank  # Of the axes that lead from run to run, innermost first.
    int[MAX_RANK] axes
    Strided staged  # With the strides that a row has once its runs lie end to end.


cdef inline void advise(Memory memory, SpanOf span_of, void* batch, int64_t count) noexcept nogil:
    """On a cold file, have the disk work on all spans at once. The caller ends the scattered read after its copy."""
    cdef Span span = span_of(batch, count - 1)
    cdef int64_t i
    if memory.begin_scattered_read(span_of(batch, 0).start, span.start + max(span.size - 1, 0)):
        for i in range(count):
            span = span_of(batch, i)
            memory.request(span.start, span.size)


cdef inline bint is_worth_advice(uint64_t* warm_reads, int64_t size) noexcept nogil:
    """Finding out whether pages are cached takes four system calls, which cost more than a small copy.

    So once they have been cached many times running, such copies find out only now and then.
    """
    if warm_reads[0] > WARM_STREAK and warm_reads[0] % WARM_STREAK and size <= MAX_UNADVISED_BYTES:
        warm_reads[0] += 1
        return False
    return True


cdef inline void end_advised_read(Memory memory, uint64_t* warm_reads) noexcept nogil:
    memory.end_scattered_read()
    warm_reads[0] = 0 if memory.cold_reads_left else warm_reads[0] + 1


cdef inline Span span_of_value(const Catalog* catalog, int64_t offset) noexcept nogil:
    """All of the object that is written there. It is empty for a scalar or a reference."""
    cdef int64_t number = find_start(catalog, offset)
    return Span(catalog.base + offset, record_of(catalog, number).end - offset if number >= 0 else 0)


cdef inline bint lacks_any(Memory memory, SpanOf span_of, void* batch, int64_t count) noexcept:
    cdef Span span
    cdef int64_t i
    for i in range(count):
        span = span_of(batch, i)
        if not memory.has(span.start, span.size):
            return True
    return False


cdef inline int stage(Memory memory, uint8_t* target, SpanOf span_of, void* batch, int64_t count) except -1:
    """Put the spans end to end in `target`. Those that the memory lacks come in one read."""
    cdef Span span
    cdef int64_t i, total = 0, lacking_total = 0, used = 0
    cdef list lacking = []
    for i in range(count):
        span = span_of(batch, i)
        total += span.size
        if not memory.has(span.start, span.size):
            lacking.append((span.start - memory.data, span.size))
            lacking_total += span.size
    if lacking and lacking_total == total:
        return memory.read_spans(target, lacking, total)
    cdef bytearray read = memory.staged(lacking)
    cdef const uint8_t* next_read = read
    for i in range(count):
        span = span_of(batch, i)
        if used < len(lacking) and lacking[used] == (span.start - memory.data, span.size):
            span.start = next_read
            next_read += span.size
            used += 1
        memcpy(target, span.start, span.size)
        target += span.size
    return 0


cdef inline const uint8_t* row_start(const Strided* strided, const int64_t* rows, int64_t i) noexcept nogil:
    return strided.data + rows[i] * strided.strides[0] if rows != NULL else strided.data


cdef inline Span run_at(void* batch, int64_t i) noexcept nogil:
    cdef const Runs* runs = <Runs*>batch
    cdef const uint8_t* start = row_start(runs.source, runs.rows, i // runs.per_row)
    cdef int axis, level
    for level in range(runs.rank):
        axis = runs.axes[level]
        start += i % runs.source.shape[axis] * runs.source.strides[axis]
        i //= runs.source.shape[axis]
    return Span(start, runs.size)


cdef inline void plan_runs(const Strided* strided, const int64_t* rows, Runs* runs) noexcept:
    """A run takes in the axes with the smallest strides, for as long as that leaves no gap of over a page."""
    cdef int axis
    runs.source, runs.rows, runs.staged, runs.rank = strided, rows, strided[0], 0
    runs.per_row, runs.size = 1, strided.conversion.source_width * strided.parts
    for _, axis in sorted([(strided.strides[axis], axis) for axis in range(rows != NULL, strided.rank)]):
        if strided.shape[axis] == 1:
            continue
        if strided.strides[axis] <= runs.size + PAGE_SIZE:
            runs.size += (strided.shape[axis] - 1) * strided.strides[axis]
        else:
            runs.staged.strides[axis] = runs.per_row * runs.size
            runs.per_row *= strided.shape[axis]
            runs.axes[runs.rank] = axis
            runs.rank += 1


cdef inline bint needs_staging(Arrays arrays, Runs* runs, const Walk* walk, int64_t count, Span whole) except -1:
    """False if `count` rows can be read where they are, perhaps because this has filled in the `whole` tensor.

    Thin rows share their pages with other rows. Once reading them apart has wasted a quarter of what the whole costs,
    the whole is read and kept, so that no sequence of reads costs much more than one pass.
    """
    cdef Memory memory = arrays.object_index.memory
    cdef double reads = <double>count * runs.per_row
    cdef int64_t item_size = runs.source.conversion.source_width * runs.source.parts, window
    cdef bint is_better_kept = reads > MANY_RUNS and reads * (PAGE_SIZE - runs.size) >= whole.size
    if is_thin(runs.source, walk):
        if memory.has(whole.start, whole.size):
            return False
        window = memory.first_window
        arrays.wasted += max(reads * max(runs.size, window) - <double>count * walk.elements * item_size, 0.0)
        is_better_kept |= 4 * arrays.wasted >= whole.size
    if not is_better_kept:
        return lacks_any(memory, run_at, runs, count * runs.per_row)
    arrays.wasted = 0
    memory.require(whole.start, whole.size)
    return False
