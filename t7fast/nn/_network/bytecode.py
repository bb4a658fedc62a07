"""Recognizes an empty Lua function by its bytes. Nothing is run."""

from contextlib import suppress
from io import BytesIO

from ..._objects.values import LuaFunction


def is_empty(function: LuaFunction) -> bool:
    """Whether it only returns: nothing, nil, its arguments or empty tables. False for any format that is not known."""
    stream = BytesIO(function.bytecode)
    with suppress(LookupError, OverflowError):
        find_code, idle, returning = _FORMATS[stream.read(4) if function.bytecode[1:3] == b"LJ" else stream.read(5)]
        mask = find_code(stream)
        while (opcode := stream.read(4)[0] & mask) in idle:
            pass
        return opcode in returning
    return False


def _leb128(stream: BytesIO) -> int:
    number = 0
    for shift in range(0, 35, 7):
        byte = stream.read(1)[0]
        number |= (byte & 0x7F) << shift
        if byte < 0x80:
            break
    return number


def _luajit(stream: BytesIO) -> int:
    flags = _leb128(stream)
    is_big_endian, has_debug = flags & 1, not flags & 2
    if has_debug:
        stream.read(_leb128(stream))  # The source's name.
    end = _leb128(stream) + stream.tell()
    if is_big_endian or len(stream.getbuffer()) != end + 1:  # Otherwise this is a function inside the function.
        raise LookupError
    stream.read(4)
    for _ in range(3):  # The numbers of constants and of instructions.
        _leb128(stream)
    if has_debug and _leb128(stream):
        _leb128(stream), _leb128(stream)  # Its lines.
    return 0xFF


def _skip_numbers(stream: BytesIO, int_size: int) -> int:
    """Those before the instructions: the first and last line, a few single bytes, and the number of instructions."""
    stream.read(3 * int_size + 3)
    return 0x3F


def _lua51(stream: BytesIO) -> int:
    header = stream.read(7)
    stream.read(int.from_bytes(stream.read(header[3]), "little") + 1)  # The source's name, and the number of upvalues.
    return _skip_numbers(stream, header[2])


def _lua52(stream: BytesIO) -> int:
    return _skip_numbers(stream, stream.read(13)[2])


def _lua53(stream: BytesIO) -> int:
    header = stream.read(12)
    stream.read(header[10] + header[11] + 1)
    if (size := stream.read(1)[0]) == 0xFF:
        size = int.from_bytes(stream.read(header[8]), "little")
    stream.read(max(size - 1, 0))  # The source's name.
    return _skip_numbers(stream, header[7])


# By the signature: what moves a stream to the first instruction and gives the mask of an opcode; the opcodes that only
# load nil, a register or a new table; and those that return.
_FORMATS = {
    b"\x1bLJ\x01": (_luajit, (0x10, 0x29, 0x2A, 0x32), (0x46, 0x47, 0x48)),
    b"\x1bLJ\x02": (_luajit, (0x12, 0x2B, 0x2C, 0x34), (0x4A, 0x4B, 0x4C)),
    b"\x1bLuaQ": (_lua51, (0, 3, 10), (30,)),
    b"\x1bLuaR": (_lua52, (0, 4, 11), (31,)),
    b"\x1bLuaS": (_lua53, (0, 4, 11), (38,)),
}
