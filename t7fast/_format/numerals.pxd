from libc.stdint cimport int64_t, uint8_t


cdef inline bint is_separator(uint8_t byte) noexcept nogil:
    # Not CR: it shows that the line ends were rewritten, inside raw bytes too, and that must not pass unseen.
    return byte == c' ' or byte == c'\n' or byte == c'\t'


cdef const uint8_t* parse_integer(const uint8_t* at, const uint8_t* end, int64_t* value) noexcept nogil
cdef const uint8_t* parse_double(const uint8_t* at, const uint8_t* end, double* value) noexcept nogil
cdef int64_t parse_numbers(
    const uint8_t** at, const uint8_t* end, uint8_t* target, int64_t count, int width, bint real
) noexcept nogil
cdef int64_t skip_numbers(const uint8_t** at, const uint8_t* end, int64_t count) noexcept nogil
