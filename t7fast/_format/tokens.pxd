"""The pieces that objects are made of: tagged tokens, class headers, tensor headers and runs of elements."""

from cpython.pyport cimport PY_SSIZE_T_MAX
from libc.stdint cimport int32_t, int64_t, uint8_t, uint64_t
from libc.string cimport memcmp, memcpy

from .._base.compiler cimport likely, load32, saturating_add, saturating_multiply, unlikely
from .cursor cimport (
    OUTSIDE_STORAGE,
    OVER_LIMIT,
    TOO_OLD,
    TRUNCATED,
    UNEXPECTED_TEXT,
    AnyCursor,
    Cursor,
    PlainCursor,
    end_number,
    fail,
    read_double,
    read_int,
    read_long,
    read_raw,
    take,
    unexpected,
)
from .elements cimport CHAR_ELEMENT, HALF_ELEMENT, Element, element_width, load_integer, parts_of
from .numerals cimport parse_double, skip_numbers


cdef enum:
    NIL_TAG = 0
    NUMBER_TAG = 1
    STRING_TAG = 2
    TABLE_TAG = 3
    TORCH_TAG = 4
    BOOLEAN_TAG = 5
    UNINDEXED_FUNCTION_TAG = 6
    LEGACY_FUNCTION_TAG = 7
    FUNCTION_TAG = 8

cdef enum:
    NUMBER_SIZE = 12  # With its tag, in the plain dialects.
    OBJECT_TOKEN_SIZE = 8  # Its tag and index, likewise.
    MAX_RANK = 64
    MAX_ELEMENT_WIDTH = 16
    MAX_CLASS_NAME = 1024
    WIDE_GENERATOR_SIZE = 5048
    LONG_RUN = 32 * 1024  # From this many bytes on, the scan hops over data rather than have it read.

cdef struct Text:
    const uint8_t* data
    int64_t size

cdef struct Token:
    int64_t tag
    const uint8_t* start
    double number
    int64_t integer  # A boolean's value or an object's index.
    Text text

cdef struct ClassHeader:
    bint has_version
    double version
    Text version_text
    Text name

cdef struct View:
    const uint8_t* start
    int64_t rank  # Zero means empty, not scalar.
    int64_t offset  # From 0, in elements, like the strides.
    int64_t[MAX_RANK] sizes
    int64_t[MAX_RANK] strides

cdef struct Run:
    Element element
    bint is_text
    int width  # Of one element once it is in binary form.
    int64_t count
    const uint8_t* data
    const uint8_t* end


cdef inline bint read_count(AnyCursor* cursor, bint is_long, int64_t* count, const char* what) noexcept nogil:
    cdef const uint8_t* start = cursor.at
    if unlikely(not (read_long(cursor, count, what) if is_long else read_int(cursor, count, what))):
        return False
    return likely(count[0] >= 0) or unexpected(cursor, start, what, count[0])


cdef inline bint read_text(AnyCursor* cursor, Text* text) noexcept nogil:
    if unlikely(not read_count(cursor, False, &text.size, "the length of a string")):
        return False
    text.data = read_raw(cursor, text.size, "a string")
    return text.data != NULL


cdef inline bint is_object(const Token* token) noexcept nogil:
    return token.tag >= TABLE_TAG and token.tag != BOOLEAN_TAG


cdef inline bint is_number(const uint8_t* plain_token) noexcept nogil:
    """This and `number_at` are for loops over many numbers, which check their bounds once."""
    return load32(plain_token) == NUMBER_TAG


cdef inline double number_at(const uint8_t* plain_token) noexcept nogil:
    cdef double number
    memcpy(&number, plain_token + 4, 8)
    return number


cdef inline bint read_scalar(PlainCursor* cursor, Token* token) noexcept nogil:
    """A number, string or boolean, under one bounds check. For any other token the cursor stays."""
    cdef int64_t room = cursor.end - cursor.at
    token.start = cursor.at
    if unlikely(room < NUMBER_SIZE):
        return False
    token.tag = <int32_t>load32(cursor.at)
    if token.tag == NUMBER_TAG:
        token.number = number_at(cursor.at)
        cursor.at += NUMBER_SIZE
        return True
    if token.tag == STRING_TAG:
        token.text = Text(cursor.at + 8, <int32_t>load32(cursor.at + 4))
        if unlikely(<uint64_t>token.text.size > <uint64_t>(room - 8)):
            return False
        cursor.at += 8 + token.text.size
        return True
    if unlikely(token.tag == BOOLEAN_TAG):
        token.integer = <int32_t>load32(cursor.at + 4)
        cursor.at += 8
        return True
    return False


cdef inline bint read_object_token(PlainCursor* cursor, Token* token) noexcept nogil:
    """Likewise for the tag and index of a table or a Torch object."""
    token.start = cursor.at
    if unlikely(cursor.end - cursor.at < NUMBER_SIZE):
        return False
    token.tag = <int32_t>load32(cursor.at)
    if unlikely(token.tag != TABLE_TAG and token.tag != TORCH_TAG):
        return False
    token.integer = <int32_t>load32(cursor.at + 4)
    cursor.at += OBJECT_TOKEN_SIZE
    return True


cdef inline bint read_token(AnyCursor* cursor, Token* token) noexcept nogil:
    """A whole scalar, or the tag and index of an object."""
    token.start = cursor.at
    if AnyCursor is PlainCursor:
        if unlikely(cursor.end - cursor.at < NUMBER_SIZE):
            return False
        if likely(read_scalar(cursor, token) or read_object_token(cursor, token)):
            return True
    if unlikely(not read_int(cursor, &token.tag, "a type tag from 0 to 8")):
        return False
    if token.tag == NUMBER_TAG:
        return read_double(cursor, &token.number, "a number")
    if token.tag == STRING_TAG:
        return read_text(cursor, &token.text)
    if token.tag == NIL_TAG or token.tag == UNINDEXED_FUNCTION_TAG:
        return True
    if unlikely(token.tag < 0 or token.tag > FUNCTION_TAG):
        return unexpected(cursor, token.start, "a type tag from 0 to 8", token.tag)
    return read_int(cursor, &token.integer, "a boolean or an object's index")


cdef inline bint parse_version(const Text* text, double* version) noexcept nogil:
    """Whether `text` is "V " and a number, which spaces may pad."""
    cdef uint8_t[32] number
    cdef int64_t start = 2, end = text.size
    if text.size < 3 or memcmp(text.data, b"V ", 2) != 0:
        return False
    if likely(text.size == 3):
        version[0] = text.data[2] - c'0'
        return c'0' <= text.data[2] <= c'9'
    while start < end and text.data[start] == c' ':
        start += 1
    while start < end and text.data[end - 1] == c' ':
        end -= 1
    if end - start >= <int64_t>sizeof(number):
        return False
    memcpy(number, text.data + start, end - start)
    number[end - start] = c' '
    return parse_double(number, &number[end - start + 1], version) == &number[end - start] and -1e15 < version[0] < 1e15


cdef inline bint read_class_header(Cursor* cursor, ClassHeader* header) noexcept nogil:
    if unlikely(not read_text(cursor, &header.version_text)):
        return False
    header.has_version = parse_version(&header.version_text, &header.version)
    if unlikely(not header.has_version):
        header.version = 0
        header.name = header.version_text
    elif unlikely(not read_text(cursor, &header.name)):
        return False
    if unlikely(header.name.size == 0 or header.name.size > MAX_CLASS_NAME):
        return fail(cursor, UNEXPECTED_TEXT, header.name.data, "a class name of 1 to 1,024 bytes", 0, 0)
    return True


cdef inline bint read_rank(AnyCursor* cursor, bint is_long, int max_rank, int64_t* rank) noexcept nogil:
    cdef const uint8_t* start = cursor.at
    if unlikely(not read_count(cursor, is_long, rank, "a tensor's number of dimensions")):
        return False
    return likely(rank[0] <= max_rank) or fail(cursor, OVER_LIMIT, start, "rank", rank[0], max_rank)


cdef inline bint read_counts(Cursor* cursor, int64_t* counts, int64_t rank, const char* what) noexcept nogil:
    cdef int64_t axis
    for axis in range(rank):
        if unlikely(not read_count(cursor, True, counts + axis, what)):
            return False
    return True


cdef inline bint read_boxed_counts(Cursor* cursor, int max_rank, int64_t* counts, int64_t* rank) noexcept nogil:
    """ztorch writes sizes and strides as LongStorage objects, made for the occasion and never referred to."""
    cdef Token token
    cdef ClassHeader header
    rank[0] = 0
    if not read_token(cursor, &token):
        return False
    if token.tag == NIL_TAG:
        return True
    if token.tag != TORCH_TAG:
        return unexpected(cursor, token.start, "the tag of a LongStorage (4)", token.tag)
    if not read_class_header(cursor, &header):
        return False
    if header.name.size != 17 or memcmp(header.name.data, b"torch.LongStorage", 17) != 0:
        return fail(cursor, UNEXPECTED_TEXT, header.name.data, "torch.LongStorage", 0, 0)
    return read_rank(cursor, True, max_rank, rank) and read_counts(cursor, counts, rank[0], "a size or a stride")


cdef inline bint read_boxed_view(Cursor* cursor, int max_rank, View* view) noexcept nogil:
    cdef int64_t stride_count
    if not (read_boxed_counts(cursor, max_rank, view.sizes, &view.rank)
            and read_boxed_counts(cursor, max_rank, view.strides, &stride_count)):
        return False
    return stride_count == view.rank or unexpected(cursor, view.start, "as many strides as sizes", stride_count)


cdef inline bint read_plain_axes(PlainCursor* cursor, View* view) noexcept nogil:
    """The sizes, the strides and the offset, under one bounds check."""
    cdef int width = cursor.long_size
    cdef int64_t axis, signs = 0
    cdef const uint8_t* at = take(cursor, (2 * view.rank + 1) * width, "")
    if unlikely(at == NULL):
        return False
    for axis in range(view.rank):
        view.sizes[axis] = load_integer(at + axis * width, width, False)
        view.strides[axis] = load_integer(at + (view.rank + axis) * width, width, False)
        signs |= view.sizes[axis] | view.strides[axis]
    view.offset = load_integer(cursor.at - width, width, False)
    if unlikely(signs < 0 or view.offset < 1):
        return False
    view.offset -= 1
    return True


cdef inline bint read_view(AnyCursor* cursor, Element element, int max_rank, View* view) noexcept nogil:
    """A tensor's payload up to its storage."""
    view.start = cursor.at
    if AnyCursor is PlainCursor:
        return (parts_of(element) == 1 and read_rank(cursor, False, max_rank, &view.rank)
                and read_plain_axes(cursor, view))
    else:
        return read_axes(cursor, element, max_rank, view) and read_offset(cursor, view)


cdef inline bint read_axes(Cursor* cursor, Element element, int max_rank, View* view) noexcept nogil:
    if unlikely(parts_of(element) == 2):
        return read_boxed_view(cursor, max_rank, view)
    return (read_rank(cursor, False, max_rank, &view.rank)
            and read_counts(cursor, view.sizes, view.rank, "a tensor's size")
            and read_counts(cursor, view.strides, view.rank, "a tensor's stride"))


cdef inline bint read_offset(Cursor* cursor, View* view) noexcept nogil:
    cdef const uint8_t* start = cursor.at
    if unlikely(not read_long(cursor, &view.offset, "a tensor's offset")):
        return False
    if unlikely(view.offset < 1):
        return unexpected(cursor, start, "a tensor's offset, which counts from 1", view.offset)
    view.offset -= 1
    return True


cdef inline bint read_storage_token(AnyCursor* cursor, const View* view, Token* token) noexcept nogil:
    """The token after a view: a storage, or nil if the tensor is empty."""
    token.start = cursor.at
    if unlikely(not read_int(cursor, &token.tag, "a tensor's storage")):
        return False
    if likely(token.tag == TORCH_TAG):
        return read_int(cursor, &token.integer, "a storage's index")
    if token.tag == NIL_TAG and view.rank == 0:
        return True
    if AnyCursor is PlainCursor:
        return False
    else:
        return not_a_storage(cursor, view, token)


cdef inline bint not_a_storage(Cursor* cursor, const View* view, const Token* token) noexcept nogil:
    cdef int64_t tag
    cdef Cursor ahead = cursor[0]  # Torch5 wrote a flag, 0 or 1, before the storage.
    if token.tag in (0, 1) and read_int(&ahead, &tag, "") and (tag == TORCH_TAG or tag == NIL_TAG and not view.rank):
        return fail(cursor, TOO_OLD, token.start, "a tensor with an ownership flag", 0, 0)
    return unexpected(cursor, token.start, "the tag of a tensor's storage (4)", token.tag)


cdef inline bint check_view(AnyCursor* cursor, const View* view, int64_t storage_count) noexcept nogil:
    """Whether every element lies in the storage and every byte count fits NumPy. Torch7 checks neither."""
    cdef int64_t axis, elements = 1, last = view.offset, most = PY_SSIZE_T_MAX // MAX_ELEMENT_WIDTH
    cdef bint empty = view.rank == 0
    for axis in range(view.rank):
        if unlikely(view.strides[axis] > most):
            return unexpected(cursor, view.start, "a stride that fits in memory", view.strides[axis])
        if unlikely(view.sizes[axis] == 0):
            empty = True
            continue
        elements = saturating_multiply(elements, view.sizes[axis])
        last = saturating_add(last, saturating_multiply(view.sizes[axis] - 1, view.strides[axis]))
    if unlikely(last >= storage_count and not empty):
        return fail(cursor, OUTSIDE_STORAGE, view.start, "", last, storage_count)
    return likely(elements <= most) or fail(cursor, OVER_LIMIT, view.start, "elements", elements, most)


cdef inline void begin_run(const AnyCursor* cursor, Element element, int64_t count, Run* run) noexcept nogil:
    run.element = element
    run.count = count
    run.data = cursor.at
    if AnyCursor is PlainCursor:
        run.width = element_width(element, 4, cursor.long_size)
        run.is_text = False
    else:
        run.width = element_width(element, cursor.dialect.int_size, cursor.dialect.long_size)
        run.is_text = cursor.dialect.ascii and element > CHAR_ELEMENT


cdef inline int64_t number_count(const Run* run) noexcept nogil:
    return saturating_multiply(run.count, parts_of(run.element))


cdef inline int parsed_width(const Run* run) noexcept nogil:
    """The width that one number in the text is parsed to. Halves were printed as floats."""
    return 4 if run.element == HALF_ELEMENT else run.width // parts_of(run.element)


cdef inline bint pass_run(AnyCursor* cursor, Run* run) noexcept nogil:
    """Move past the elements, and note where they end. Numbers in text are counted, not parsed."""
    cdef const uint8_t* after = cursor.at
    cdef int64_t least, size = saturating_multiply(run.count, run.width)
    if AnyCursor is PlainCursor:
        if unlikely(take(cursor, size, "") == NULL):
            return False
    elif likely(not run.is_text):
        if unlikely(size > cursor.end - cursor.at):
            if size > cursor.limit - cursor.at:
                return fail(cursor, TRUNCATED, run.data, "data", run.count, run.width)
            if size >= LONG_RUN:
                cursor.end = cursor.at + size
        if unlikely(read_raw(cursor, size, "data") == NULL):
            return False
    elif run.count:
        if skip_numbers(&after, cursor.end, number_count(run)) < number_count(run):
            least = max(number_count(run), (cursor.end - run.data) // 2 + 1)
            return fail(cursor, TRUNCATED, run.data, "data", least, 2)  # A number takes two bytes or more.
        cursor.at = after
        if not end_number(cursor, after, "a line end"):
            return False
    run.end = cursor.at
    return True


cdef inline int64_t generator_size(const Cursor* cursor) noexcept nogil:
    """A torch.Generator is a bare C struct. A 64-bit writer shows in its state, as 32 bits in each 64."""
    cdef int zero_halves = 0, i
    cdef Cursor ahead = cursor[0]
    if take(&ahead, 256, "") != NULL:
        for i in range(24, 256, 8):
            zero_halves += (load32(cursor.at + i) == 0) != (load32(cursor.at + i + 4) == 0)
    return WIDE_GENERATOR_SIZE if zero_halves > 24 else cursor.dialect.generator_size


cdef inline bint is_padding(Cursor ahead) noexcept nogil:
    """Whether only white space and at most one NUL remain, as editors and torch.serialize leave them."""
    cdef int nuls = 0
    cdef const uint8_t* at
    while ahead.at < ahead.limit and nuls < 2:
        at = take(&ahead, 1, "")
        if at == NULL or at[0] not in b"\0 \t\r\n":
            return False
        nuls += at[0] == 0
    return nuls < 2
