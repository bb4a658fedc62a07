"""Undoes gzip, bzip2 and xz compression.

A compressed file is a series of *members*. The standard library's readers drop a damaged later one in silence, so they
are walked here, by the rules of the three programs.
"""

from collections.abc import Generator, Iterable, Iterator
from functools import partial
from itertools import chain
from typing import Any

from zlib_ng import zlib_ng

from .._base.errors import T7Error, option, warn_caller
from .._base.options import Options
from .._base.text import counted
from .._base.threads import no_fork
from .._cache import Work, cached_bytes
from .._format.dialects import guess_dialect
from .._sources.memory import Memory
from .._sources.origin import CHUNK_SIZE, Origin
from .._sources.source import memory_of
from .members import archive_kind

Piece = bytes | memoryview

LONG_ZERO_TAIL = 4096  # From this many bytes on, zeros at the end of a file's last tensor are worth a remark.
HEAD_SIZE = 4096
MAX_LAYERS = 4  # A web server may compress a compressed file again; a file can also decompress to itself.
MIN_RESERVED_ZEROS = 8  # In a whole stream, no contents come of this many final zeros.

_COMPRESSIONS = {b"\x1f\x8b\x08": "gzip", b"BZh": "bzip2", b"\xfd7zXZ\0": "xz"}
_FIRST_BYTES = tuple(magic[:2] for magic in _COMPRESSIONS)
SIGNATURE_SIZE = 6
INPUT_SIZE = 256 << 10  # A decompressor copies the input that it leaves over, which costs once for each member.
OUTPUT_SIZE = 1 << 20

_SIGNATURES = {"gzip": [b"\x1f\x8b"], "bzip2": [b"BZh%d" % level for level in range(1, 10)], "xz": [b"\xfd7zXZ\0"]}
MIN_MEMBER_SIZE = 21  # With any contents. Junk of this size may be a member that has lost its signature.


class CutShort(Exception):
    """The input ends inside a member. All that could be decompressed has been yielded."""


class Damaged(Exception):
    """The input is invalid, for the reason given."""


class TrailingJunk(Exception):
    """Every member so far was sound and has been yielded. gzip and bzip2 ignore what follows, with a warning."""

    def __init__(self, size: int, may_be_member: bool) -> None:
        self.size = size
        self.may_be_member = may_be_member


def compression_of(head: bytes) -> str | None:
    """A head that is only the start of a signature counts too, since that is a cut-off file."""
    if not head.startswith(_FIRST_BYTES):
        return None
    for magic, name in _COMPRESSIONS.items():
        if head[: len(magic)] == magic[: len(head)]:
            return name
    return None


def decompressed(memory: Memory, origin: Origin, options: Options, is_shared: bool = False) -> tuple[Memory, Origin]:
    """The same two, if they are not compressed. What `is_shared` among processes is mapped however small it is."""
    for _ in range(MAX_LAYERS):
        compression = compression_of(memory.peek(0, 8))
        if compression is None:
            return memory, origin
        origin = _decompress(memory, origin, compression, options)
        memory = memory_of(origin, options, "share" if is_shared else "browse")
    if compression_of(memory.read(0, 8)):
        raise T7Error(f"{origin.name} is compressed more than {MAX_LAYERS} times over. Decompress it first.", 0)
    return memory, origin


def require_unpackable(size: int, name: str, options: Options) -> None:
    if size > options.max_decompressed_size:
        raise T7Error(
            f"{name} decompresses to more than the limit of {options.max_decompressed_size:,} "
            f"bytes. Raise {option('max_decompressed_size')}, or decompress the file first.",
            options.max_decompressed_size,
        )


def zero_tail(memory: Memory) -> int:
    """How many zeros the bytes end with. A download that reserves its room first leaves them where it stopped."""
    end, size = memory.size, LONG_ZERO_TAIL
    while end:
        start = max(end - size, 0)
        chunk = memory.read(start, end - start)
        if chunk != bytes(len(chunk)):
            return memory.size - start - len(chunk.rstrip(b"\0"))
        end, size = start, min(4 * size, CHUNK_SIZE)
    return memory.size


def _may_lead_to_torch7(head: bytes, options: Options) -> bool:
    return bool(guess_dialect(head, options.int_size) or compression_of(head) or archive_kind(head))


def _decompress(memory: Memory, origin: Origin, compression: str, options: Options) -> Origin:
    key = origin.identity and origin.identity.of("unpacked", options.int_size)
    result, facts = cached_bytes(
        key, "unpacked", origin.label, options, partial(_contents, memory, origin, compression, options)
    )
    require_unpackable(result.size, origin.name, options)
    if facts["junk"]:
        warn_caller(
            f"{origin.name} has {counted(facts['junk'], 'byte')} of junk after its {compression} data, "
            f"which is ignored as {compression} ignores it."
        )
    result.home, result.compression = origin.home, compression
    result.reserved_zeros = origin.reserved_zeros or facts["zeros"]
    result.cut_short = origin.cut_short or facts["cut_short"]
    result.lost_member = origin.lost_member or facts["lost_member"]
    return result


def _contents(
    memory: Memory, origin: Origin, compression: str, options: Options, work: Work, facts: dict[str, Any]
) -> Iterator[bytes]:
    """Stops early if the beginning is not that of a Torch7 file or an archive, since it would be refused."""
    if origin.is_remote:
        work.claim()
    if (zeros := zero_tail(memory)) < MIN_RESERVED_ZEROS:
        zeros = 0
    facts.update(zeros=zeros, cut_short=False, lost_member=False, junk=0)
    is_in_zeros = False

    def packed() -> Iterator[bytes]:
        nonlocal is_in_zeros
        end, step = memory.size - zeros, origin.chunk_size
        for start in range(0, end, step):
            work.advance(start, memory.size)
            yield memory.read(start, min(step, end - start))
        is_in_zeros = zeros > 0
        yield from (memory.read(start, CHUNK_SIZE) for start in range(end, memory.size, CHUNK_SIZE))

    head, size = b"", 0
    try:
        for chunk in decompress(packed(), compression):
            if is_in_zeros:  # A decompressor makes up data from them.
                raise CutShort
            size += len(chunk)
            require_unpackable(size, origin.name, options)
            yield chunk
            head += chunk[: HEAD_SIZE - len(head)]
            if len(head) == HEAD_SIZE and not _may_lead_to_torch7(head, options):
                return
    except CutShort:
        facts["cut_short"] = True
    except Damaged as error:
        if not is_in_zeros:
            raise T7Error(f"{origin.name} is a damaged {compression} file: {error}. Get a new copy.", size) from None
        facts["cut_short"] = True
    except TrailingJunk as junk:
        facts.update(junk=junk.size, lost_member=junk.may_be_member)


def decompress(chunks: Iterable[bytes], compression: str) -> Iterator[bytes]:
    """The contents of each member in turn. It ends in one of the exceptions above unless the input is flawless."""
    pieces = _pieces(chunks)
    rest = b""
    while True:
        rest = yield from _member(rest, pieces, compression)
        if compression == "xz":
            rest = _without_padding(rest, pieces)
        while len(rest) < SIGNATURE_SIZE and (piece := next(pieces, b"")):
            rest += piece
        if not rest:
            return
        if not _begins_member(rest, compression):
            _judge_junk(chain([rest], pieces), compression)
            return


def decompress_one(chunks: Iterable[bytes], compression: str) -> Iterator[bytes]:
    """The contents of the first member alone. This also takes "deflate" and "lzma", as zip files have them."""
    return _member(b"", _pieces(chunks), compression)


def _pieces(chunks: Iterable[bytes]) -> Iterator[Piece]:
    views = (memoryview(chunk) for chunk in chunks)
    return (view[start : start + INPUT_SIZE] for view in views for start in range(0, len(view), INPUT_SIZE))


def _begins_member(data: bytes, compression: str) -> bool:
    """The start of a signature counts too, since that is a cut-off member."""
    return any(signature.startswith(data[: len(signature)]) for signature in _SIGNATURES[compression])


def _member(data: Piece, pieces: Iterator[Piece], compression: str) -> Generator[bytes, None, bytes]:
    """Yields the contents of the member that begins with `data`, and returns the input that it left over."""
    with no_fork:
        decompressor, error_type = _decompressor(compression)
    while True:
        try:
            output = decompressor.decompress(data, OUTPUT_SIZE)
        except error_type as error:
            raise Damaged(str(error)) from None
        if output:
            yield output
        if decompressor.eof:
            return bytes(decompressor.unused_data)
        data = getattr(decompressor, "unconsumed_tail", b"")  # Only zlib-ng hands it back.
        if not output and not data and not (data := next(pieces, b"")):
            raise CutShort


def _decompressor(compression: str) -> tuple[Any, Any]:
    """bz2 and lzma are imported on demand, since Python can be built without them."""
    if compression in ("gzip", "deflate"):
        window_bits = 16 + zlib_ng.MAX_WBITS if compression == "gzip" else -zlib_ng.MAX_WBITS
        return zlib_ng.decompressobj(window_bits), zlib_ng.error
    if compression == "bzip2":
        import bz2

        return bz2.BZ2Decompressor(), OSError
    import lzma

    return lzma.LZMADecompressor(lzma.FORMAT_XZ if compression == "xz" else lzma.FORMAT_ALONE), lzma.LZMAError


def _without_padding(data: bytes, pieces: Iterator[Piece]) -> bytes:
    """xz allows zeros after any member, in fours."""
    count = 0
    for piece in chain([data], pieces):
        rest = bytes(piece).lstrip(b"\0")
        count += len(piece) - len(rest)
        if rest:
            break
    if count % 4:
        raise Damaged("the padding after a member is not a multiple of four bytes")
    return rest


def _judge_junk(pieces: Iterator[Piece], compression: str) -> None:
    if compression == "xz":
        raise Damaged("what follows a member is neither padding nor another member")
    size, is_zeros = 0, True
    for piece in pieces:
        size += len(piece)
        is_zeros = is_zeros and not bytes(piece).strip(b"\0")
    if not (is_zeros and compression == "gzip"):  # gzip expects a tape's padding.
        raise TrailingJunk(size, size >= MIN_MEMBER_SIZE and not is_zeros)
