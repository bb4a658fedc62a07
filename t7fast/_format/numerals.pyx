"""Numbers in text. No locale applies, and reals round exactly as strtod and strtof round them.

Each parser starts at a number's first byte and returns the address of the separator after it, or NULL.
"""

from libc.stdint cimport INT64_MAX, int16_t, int32_t, int64_t, uint8_t, uint32_t, uint64_t
from libc.stdio cimport snprintf
from libc.stdlib cimport strtod, strtof
from libc.string cimport memcpy

from .._base.compiler cimport (
    BIG_ENDIAN_HOST,
    leading_zeros,
    likely,
    load64,
    multiply_high,
    swap64,
    trailing_zeros,
    unlikely,
)

__all__ = []


cdef enum:
    MIN_POWER = -330
    MAX_POWER = 308
    POWER_COUNT = MAX_POWER - MIN_POWER + 1
    EXACT_DIGITS = 19  # As many as always fit in 64 bits.
    DECISIVE_DIGITS = 800  # A midpoint between two doubles has at most 768 significant digits.
    LONGEST_PLAIN_FLOAT = 32
    SKIP_BLOCK = 128

# 10**n is a little over power_bits[n - MIN_POWER] * 2**power_scale[n - MIN_POWER].
cdef uint64_t[POWER_COUNT] power_bits
cdef int16_t[POWER_COUNT] power_scale
cdef uint64_t[EXACT_DIGITS + 1] small_powers


cdef tabulate_powers():
    cdef int n
    cdef object power = 1, one = 1
    for n in range(-MIN_POWER + 1):
        length = power.bit_length()
        if n <= EXACT_DIGITS:
            small_powers[n] = power
        if n <= MAX_POWER:
            power_bits[n - MIN_POWER] = (power << 64) >> length
            power_scale[n - MIN_POWER] = length - 64
        if n > 0:
            power_bits[-n - MIN_POWER] = (one << (length + 63)) // power
            power_scale[-n - MIN_POWER] = -length - 63
        power *= 10


tabulate_powers()


cdef struct Digits:
    uint64_t value
    bint overflowed


cdef inline bint is_digit(uint8_t byte) noexcept nogil:
    return <uint8_t>(byte - c'0') < 10


cdef inline bint is_decimal_mark(uint8_t byte) noexcept nogil:
    return byte == c'.' or byte == c','


cdef inline const uint8_t* read_digits(const uint8_t* at, const uint8_t* end, Digits* digits) noexcept nogil:
    while at < end and is_digit(at[0]):
        digits.overflowed |= digits.value >= 1000000000000000000ULL
        digits.value = digits.value * 10 + (at[0] - c'0')
        at += 1
    return at


cdef inline uint64_t load_digits(const uint8_t* at) noexcept nogil:
    """The next eight bytes, the first of them lowest, with each digit turned into its value."""
    return (swap64(load64(at)) if BIG_ENDIAN_HOST else load64(at)) ^ 0x3030303030303030ULL


cdef inline uint64_t non_digits(uint64_t word) noexcept nogil:
    """The top bit of the first byte that is no digit, and of none before it."""
    return ((word + 0x7676767676767676ULL) | word) & 0x8080808080808080ULL


cdef inline uint64_t value_of_digits(uint64_t word) noexcept nogil:
    word = ((word * 0x0A01) >> 8) & 0x00FF00FF00FF00FFULL
    word = ((word * 0x00640001) >> 16) & 0x0000FFFF0000FFFFULL
    return (word * 0x0000271000000001ULL) >> 32


cdef inline uint64_t leading_digits(uint64_t word, uint64_t others) noexcept nogil:
    """The word with zeros from its first non-digit on."""
    return word & (((others & (0 - others)) >> 7) - 1)


cdef inline int read_word_of_digits(const uint8_t* at, uint64_t* value) noexcept nogil:
    """How many of the next eight bytes begin with digits, and their value."""
    cdef uint64_t word = load_digits(at), others = non_digits(word)
    cdef int count = 8
    if others:
        count = trailing_zeros(others) >> 3
        word = (word << (32 - 4 * count)) << (32 - 4 * count)  # In two steps, as a shift by 64 is undefined.
    value[0] = value_of_digits(word)
    return count


cdef inline const uint8_t* read_many_digits(const uint8_t* at, const uint8_t* end, Digits* digits) noexcept nogil:
    """Like `read_digits`, eight bytes at a time."""
    cdef uint64_t word
    cdef int count
    while likely(end - at >= 8):
        count = read_word_of_digits(at, &word)
        digits.overflowed |= digits.value >= small_powers[EXACT_DIGITS - count]
        digits.value = digits.value * small_powers[count] + word
        if count < 8:
            return at + count
        at += 8
    return read_digits(at, end, digits)


cdef inline const uint8_t* skip_sign(const uint8_t* at) noexcept nogil:
    return at + ((at[0] == c'-') | (at[0] == c'+'))


cdef inline const uint8_t* ended(const uint8_t* at, const uint8_t* end) noexcept nogil:
    return at if likely(at < end and is_separator(at[0])) else NULL


cdef inline const uint8_t* read_integer(const uint8_t* at, const uint8_t* end, int64_t* value) noexcept nogil:
    if at >= end:
        return NULL
    cdef bint negative = at[0] == c'-'
    cdef const uint8_t* first = skip_sign(at)
    cdef Digits digits = Digits(0, False)
    at = read_digits(first, end, &digits)
    if at == first or digits.overflowed or digits.value > <uint64_t>INT64_MAX + negative:
        return NULL
    value[0] = <int64_t>(0 - digits.value if negative else digits.value)
    return ended(at, end)


cdef inline bint round_quickly(uint64_t digits, int64_t power, bint single, uint64_t* bits) noexcept nogil:
    """The bits of `digits * 10**power`, unless that is not a normal number or is too near a tie to call.

    This is the first step of the Eisel-Lemire algorithm (Lemire, "Number Parsing at a Gigabyte per Second", 2021):
    one multiplication by a truncated power of ten. Where that algorithm would take a second, this gives up.
    """
    if unlikely(power < MIN_POWER or power > MAX_POWER):
        return False
    cdef int precision = 24 if single else 53
    cdef int bias = 127 if single else 1023
    cdef int zeros = leading_zeros(digits)
    # Both the power and the product are truncated, so the exact value lies in [product, product + 2).
    cdef uint64_t product = multiply_high(digits << zeros, power_bits[power - MIN_POWER])
    cdef int dropped = 63 + <int>(product >> 63) - precision
    cdef uint64_t half = <uint64_t>1 << (dropped - 1)
    cdef uint64_t rest = product & (2 * half - 1)
    cdef int exponent = dropped + 64 + power_scale[power - MIN_POWER] - zeros + precision - 1 + bias
    if unlikely(half - rest <= 2 or exponent < 1 or exponent > 2 * bias):
        return False
    # The significand's leading one, and any carry from rounding, add themselves to the exponent.
    bits[0] = (<uint64_t>(exponent - 1) << (precision - 1)) + (product >> dropped) + (rest > half)
    return True


cdef uint64_t round_exactly(const uint8_t* at, const uint8_t* end, int64_t power, bint single) noexcept nogil:
    """Ask the C library, in a spelling with no decimal mark, which every locale reads alike."""
    cdef char[DECISIVE_DIGITS + 32] text
    cdef int length = 0
    cdef bint inexact = False
    cdef float narrow
    cdef double wide
    cdef uint32_t bits32
    cdef uint64_t bits64
    while at < end:
        if is_digit(at[0]) and (length or at[0] != c'0'):
            if length < DECISIVE_DIGITS:
                text[length] = at[0]
                length += 1
            else:
                inexact |= at[0] != c'0'
                power += 1
        at += 1
    snprintf(&text[length], 32, "%de%d", inexact, <int>max(min(power - 1, 9999), -9999))
    if single:
        narrow = strtof(text, NULL)
        memcpy(&bits32, &narrow, 4)
        return bits32
    wide = strtod(text, NULL)
    memcpy(&bits64, &wide, 8)
    return bits64


cdef const uint8_t* skip_word(const uint8_t* at, const uint8_t* end, const char* word) noexcept nogil:
    while word[0]:
        if at == end or at[0] | 0x20 != word[0]:
            return NULL
        at += 1
        word += 1
    return at


cdef const char** SPECIAL_WORDS = [
    "infinity", "inf", "nan(ind)", "nan(snan)", "nan",  # glibc, and Microsoft's runtime since 2015
    "#inf", "#ind", "#qnan", "#snan",  # Microsoft's older runtimes, after "1."
]


cdef const uint8_t* read_special(const uint8_t* at, const uint8_t* end, bint single, uint64_t* bits) noexcept nogil:
    cdef bint old_windows = end - at > 2 and at[0] == c'1' and is_decimal_mark(at[1])
    cdef const uint8_t* after
    cdef int word
    for word in range(5 if old_windows else 0, 9 if old_windows else 5):
        after = skip_word(at + 2 * old_windows, end, SPECIAL_WORDS[word])
        if after == NULL:
            continue
        while old_windows and after < end and after[0] == c'0':
            after += 1
        bits[0] = 0x7F800000ULL if single else 0x7FF0000000000000ULL
        if word not in (0, 1, 5):
            bits[0] |= bits[0] >> 1
        return ended(after, end)
    return NULL


cdef inline const uint8_t* read_exponent(const uint8_t* at, const uint8_t* end, int64_t* power) noexcept nogil:
    if at == end:
        return NULL
    cdef const uint8_t* first = skip_sign(at)
    cdef Digits digits = Digits(0, False)
    cdef const uint8_t* after = read_digits(first, end, &digits)
    cdef int64_t size = INT64_MAX // 4 if digits.overflowed else min(digits.value, <uint64_t>INT64_MAX // 4)
    power[0] += -size if at[0] == c'-' else size
    return after if after > first else NULL


cdef const uint8_t* read_real(const uint8_t* at, const uint8_t* end, bint single, uint64_t* bits) noexcept nogil:
    if unlikely(at >= end):
        return NULL
    cdef uint64_t sign = <uint64_t>(at[0] == c'-') << (31 if single else 63)
    cdef const uint8_t* first = skip_sign(at)
    cdef const uint8_t* mark
    cdef Digits digits = Digits(0, False)
    cdef int64_t power = 0
    at = mark = read_digits(first, end, &digits)
    if at < end and is_decimal_mark(at[0]):
        at = read_many_digits(at + 1, end, &digits)
        power = mark + 1 - at
    cdef const uint8_t* last = at
    if unlikely(mark == first and power == 0 or ended(at, end) == NULL):
        if (mark > first or power) and at < end and at[0] | 0x20 == c'e':
            at = read_exponent(at + 1, end, &power)
            if at == NULL or ended(at, end) == NULL:
                return NULL
        else:
            bits[0] = 0
            at = read_special(first, end, single, bits)
            bits[0] |= sign
            return at
    if digits.value == 0 and not digits.overflowed:
        bits[0] = 0
    elif unlikely(digits.overflowed or not round_quickly(digits.value, power, single, bits)):
        bits[0] = round_exactly(first, last, power, single)
    bits[0] |= sign
    return at


cdef inline int64_t read_plain_floats(
    const uint8_t** at, const uint8_t* end, uint32_t* target, int64_t count
) noexcept nogil:
    """Floats as Torch7 nearly always prints them, such as "-12.3456789 ". Stops before any other, and at ties.

    It computes in double precision, and then rounds to a float. That gives the correctly rounded float:
    - `whole` is below 10**9, so it is exact. Converting `fraction`, the constant 1e-16, the product and the sum each
      have a relative error of at most 2**-53, and nothing cancels, so `wide` is within about 4 units in its last
      place of the true value.
    - A float drops the low 29 bits of a double, and is normal here, since a nonzero value is at least 1e-16. The
      two values can round to different floats only if a midpoint, where those bits are 2**28, lies between them.
    - So any `wide` within 8 units of a midpoint is left to `read_real`.
    """
    cdef const uint8_t* start = at[0]
    cdef const uint8_t* first
    cdef const uint8_t* mark
    cdef const uint8_t* after
    cdef uint64_t whole, fraction, word, others
    cdef uint32_t bits
    cdef double wide
    cdef float narrow
    cdef int64_t i = 0
    while i < count and end - start > LONGEST_PLAIN_FLOAT:
        mark = first = start + (start[0] == c'-')
        whole = fraction = 0
        while is_digit(mark[0]) and mark - first < 9:
            whole = whole * 10 + (mark[0] - c'0')
            mark += 1
        after = mark
        if likely(mark[0] == c'.'):  # The fraction is padded with zeros to 16 digits, so its scale is a constant.
            after = mark + 1
            word = load_digits(after)
            others = non_digits(word)
            if not others:
                fraction = value_of_digits(word) * 100000000ULL
                after += 8
                word = load_digits(after)
                others = non_digits(word)
                if unlikely(not others):
                    break
                fraction += value_of_digits(leading_digits(word, others))
            else:
                fraction = value_of_digits(leading_digits(word, others)) * 100000000ULL
            after += trailing_zeros(others) >> 3
        wide = <double><int64_t>whole + <double><int64_t>fraction * 1e-16
        memcpy(&word, &wide, 8)
        if unlikely(after[0] != c' ' or mark == first or (word - 0x0FFFFFF8ULL) & 0x1FFFFFFFULL <= 16):
            break
        narrow = <float>wide
        memcpy(&bits, &narrow, 4)
        target[i] = bits | <uint32_t>(first - start) << 31
        start = after + 1
        i += 1
    at[0] = start
    return i


cdef const uint8_t* parse_integer(const uint8_t* at, const uint8_t* end, int64_t* value) noexcept nogil:
    return read_integer(at, end, value)


cdef const uint8_t* parse_double(const uint8_t* at, const uint8_t* end, double* value) noexcept nogil:
    cdef uint64_t bits = 0
    at = read_real(at, end, False, &bits)
    memcpy(value, &bits, 8)
    return at


cdef int64_t parse_numbers(
    const uint8_t** at, const uint8_t* end, uint8_t* target, int64_t count, int width, bint real
) noexcept nogil:
    """Parse into aligned `target`, or with NULL only validate. Returns how many were good, and leaves `at` there."""
    cdef const uint8_t* start = at[0]
    cdef const uint8_t* after
    cdef int64_t i = -1, highest = INT64_MAX >> (64 - 8 * width)
    cdef uint64_t bits = 0
    while i + 1 < count:
        i += 1
        if real and width == 4 and target != NULL:
            i += read_plain_floats(&start, end, <uint32_t*>target + i, count - i - 1)
        while start < end and is_separator(start[0]):
            start += 1
        if real:
            after = read_real(start, end, width == 4, &bits)
        else:
            after = read_integer(start, end, <int64_t*>&bits)
            if <int64_t>bits > highest or <int64_t>bits < -highest - 1:
                after = NULL
        if unlikely(after == NULL):
            at[0] = start
            return i
        start = after + (i + 1 < count)
        if target == NULL:
            continue
        if width == 4:
            (<int32_t*>target)[i] = <int32_t>bits
        elif width == 8:
            (<int64_t*>target)[i] = <int64_t>bits
        else:
            (<int16_t*>target)[i] = <int16_t>bits
    at[0] = start
    return count


cdef int64_t skip_numbers(const uint8_t** at, const uint8_t* end, int64_t count) noexcept nogil:
    """Pass `count` words without parsing them, and return how many there were."""
    cdef const uint8_t* start = at[0]
    cdef int64_t passed = 0
    cdef uint8_t in_block
    cdef int i
    while end - start > SKIP_BLOCK and count - passed > SKIP_BLOCK // 2:
        in_block = 0
        for i in range(SKIP_BLOCK):  # Branch-free and of fixed length, so that compilers vectorize it.
            in_block += (start[i] > 32) & (start[i + 1] <= 32)
        passed += in_block
        start += SKIP_BLOCK
    while passed < count and end - start > 1:
        passed += (start[0] > 32) & (start[1] <= 32)
        start += 1
    at[0] = start
    return passed
