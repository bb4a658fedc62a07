"""Reads a zip file's index, and unpacks its members."""

from __future__ import annotations

import encodings.cp437  # noqa: F401  Else zipfile imports it during a read, which is not safe beside a fork.
import stat
import struct
import zipfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from itertools import chain
from typing import NamedTuple

from zlib_ng import zlib_ng

from .._base.errors import T7Error, TruncatedError
from .._sources.memory import Memory
from .._sources.origin import Origin
from .compression import CutShort, Damaged, decompress_one, zero_tail
from .members import ZIP_SPANNING_MARK, Index, Member, MemoryStream, leading, plain_name

# The signature, flags, method and CRC; and the sizes of the packed data, the contents, the name and the extra field.
_LOCAL_HEADER = struct.Struct("<4s2xHH4xIIIHH")
_SIGNATURE = b"PK\x03\x04"
_ZIP64, _UNICODE_PATH = 0x1, 0x7075  # Tags of extra fields.
_METHODS = {8: "deflate", 12: "bzip2", 14: "lzma", 95: "xz"}
_OTHER_METHODS = {9: "Deflate64", 93: "Zstandard", 98: "PPMd"}
_ENCRYPTED, _LZMA_END_MARK, _SIZES_FOLLOW, _UTF8_NAME = 0x1, 0x2, 0x8, 0x800
MAX_LINK_SIZE = 4096
MAX_BLOCK_SIZE = 1 << 20  # bzip2 gives nothing until it has had a whole block.


class ZipMember(NamedTuple):
    info: zipfile.ZipInfo
    limit: int  # Where the next member or the index begins.
    is_cut: bool = False  # The archive ends at `limit`, inside this member.

    @property
    def size(self) -> int:
        return self.info.file_size

    @property
    def is_link(self) -> bool:
        return stat.S_ISLNK(self.info.external_attr >> 16)

    def link_target(self, archive: Origin, name: str) -> str:
        return self.head(archive, name, MAX_LINK_SIZE).decode("utf-8", "surrogateescape")

    def head(self, archive: Origin, name: str, size: int) -> bytes:
        start, end = self._extent(archive, name)
        enough = size if self.info.compress_type == zipfile.ZIP_STORED else MAX_BLOCK_SIZE
        return leading(self._unpacked(archive.slice(start, min(start + enough, end), name)), size)

    def contents(self, archive: Origin, name: str, keep: Callable[[Iterator[bytes]], Origin]) -> Origin:
        contents = archive.slice(*self._extent(archive, name), name)
        if (method := _METHODS.get(self.info.compress_type)) is not None:
            contents = keep(self.checked(self._unpacked(contents), name))
        contents.compression, contents.cut_short = method, self.is_cut
        return contents

    def _extent(self, archive: Origin, name: str) -> tuple[int, int]:
        """Where its data lies. The sizes come from the index, since a zip that was streamed has them only there."""
        info, start = self.info, self.info.header_offset + _LOCAL_HEADER.size
        is_stored = info.compress_type == zipfile.ZIP_STORED
        if info.flag_bits & _ENCRYPTED:
            raise T7Error(f"{name} is encrypted. Extract it with its password, and load the result.")
        if not is_stored and info.compress_type not in _METHODS:
            method = _OTHER_METHODS.get(info.compress_type, f"method {info.compress_type}")
            raise T7Error(f"{name} is compressed with {method}, which t7fast cannot undo. Extract it with 7-Zip.")
        if start <= self.limit and (not is_stored or info.compress_size == self.size):
            signature, *_, name_size, extra_size = _LOCAL_HEADER.unpack(
                archive.read(info.header_offset, _LOCAL_HEADER.size)
            )
            start += name_size + extra_size
            end = self.limit if self.is_cut else start + info.compress_size
            if signature == _SIGNATURE and end <= self.limit:
                return start, end
        raise _damaged(name, "it does not lie where the index says")

    def _unpacked(self, packed: Origin) -> Iterator[bytes]:
        """`ZipFile.open` lacks xz, sets no bound on what bzip2 and LZMA yield at once, and needs a whole archive."""
        method, chunks = _METHODS.get(self.info.compress_type), packed.chunks()
        if method == "lzma":  # It differs from a .lzma file in its header.
            size = -1 if self.info.flag_bits & _LZMA_END_MARK else min(self.size, 2**62)
            chunks = chain([packed.read(4, 5) + struct.pack("<q", size)], packed.chunks(9))
        try:
            yield from chunks if method is None else decompress_one(chunks, method)
        except CutShort:
            if not self.is_cut:
                raise _damaged(packed.name, f"its {method} data ends early") from None
        except Damaged as error:
            raise _damaged(packed.name, str(error)) from None

    def checked(self, chunks: Iterable[bytes], name: str) -> Iterator[bytes]:
        size = checksum = 0
        for chunk in chunks:
            size, checksum = size + len(chunk), zlib_ng.crc32(chunk, checksum)
            if size > self.size:
                break
            yield chunk
        if (size, checksum) != (self.size, self.info.CRC) and not (self.is_cut and size < self.size):
            raise _damaged(name, "its size or its CRC is not what the index says")


def _damaged(name: str, reason: str) -> T7Error:
    return T7Error(f"{name} is a damaged member of a zip archive: {reason}. Get a new copy.")


def read_zip(memory: Memory, origin: Origin) -> Index | None:
    """None if it has no sound index, and no member can be found without one."""
    return _read_index(memory, origin) or _read_headers(memory, origin)


def _read_index(memory: Memory, origin: Origin) -> Index | None:
    stream = MemoryStream(memory)
    try:
        with zipfile.ZipFile(stream) as archive:
            members, index_start = archive.infolist(), archive.start_dir
    except T7Error:
        raise
    except (zipfile.BadZipFile, NotImplementedError, ValueError, OverflowError, struct.error):
        if stream.error is not None:  # zipfile takes an outage for damage.
            raise stream.error from None
        return None
    starts = sorted({member.header_offset for member in members})
    # If the index is cut off, zipfile can find that of a zip which is stored inside this one.
    if origin.cut_short or (starts and starts[0] != _first_offset(memory)):
        return None
    limits = dict(zip(starts, [*starts[1:], index_start], strict=False))
    entries: dict[str, Member] = {
        plain_name(name): ZipMember(member, min(limits[member.header_offset], index_start))
        for member in members
        if not (name := _name_of(member)).endswith("/")
    }
    return Index(entries)


def _read_headers(memory: Memory, origin: Origin) -> Index | None:
    """The index comes last, so a cut zip has only the header before each member to go by."""
    offset = _first_offset(memory)
    size = memory.size - zero_tail(memory)  # A download may have reserved its room.
    entries: dict[str, Member] = {}
    while (found := _header_at(offset, memory, size)) is not None:
        member, offset = found
        if not (name := _name_of(member)).endswith("/"):
            entries[plain_name(name)] = ZipMember(member, min(offset, size), is_cut=offset > size)
    if not entries or next(iter(entries)).endswith("/data.pkl"):  # Detection names a cut checkpoint of PyTorch's.
        return None
    message = f"{origin.name} is a truncated or damaged zip archive: the index at its end is missing or invalid."
    return Index(entries, TruncatedError(message, memory.size))


def _first_offset(memory: Memory) -> int:
    return len(ZIP_SPANNING_MARK) if memory.read(0, 4) == ZIP_SPANNING_MARK else 0


def _header_at(offset: int, memory: Memory, size: int) -> tuple[zipfile.ZipInfo, int] | None:
    """A member and where it ends. None also for one that was streamed, whose header does not say."""
    if (name_start := offset + _LOCAL_HEADER.size) > size:
        return None
    header = _LOCAL_HEADER.unpack(memory.read(offset, _LOCAL_HEADER.size))
    signature, flags, method, checksum, packed_size, file_size, name_size, extra_size = header
    if signature != _SIGNATURE or flags & _SIZES_FOLLOW or (start := name_start + name_size + extra_size) > size:
        return None
    if 0xFFFFFFFF in (packed_size, file_size):
        if len(sizes := _extra_field(memory.read(start - extra_size, extra_size), _ZIP64)) < 16:
            return None
        file_size, packed_size = struct.unpack_from("<QQ", sizes)
    name = memory.read(name_start, name_size).decode("utf-8" if flags & _UTF8_NAME else "cp437", "replace")
    member = zipfile.ZipInfo(name)
    member.header_offset, member.flag_bits, member.compress_type, member.CRC = offset, flags, method, checksum
    member.compress_size, member.file_size, member.create_system = packed_size, file_size, 0
    return member, start + packed_size


def _extra_field(extra: bytes, wanted: int) -> bytes:
    offset = 0
    while offset + 4 <= len(extra):
        tag, length = struct.unpack_from("<HH", extra, offset)
        offset += 4 + length
        if tag == wanted:
            return extra[offset - length : offset]
    return b""


def _name_of(member: zipfile.ZipInfo) -> str:
    name = member.filename
    if found := _extra_field(member.extra, _UNICODE_PATH):  # Python reads it only from 3.12 on.
        raw = member.orig_filename.encode("utf-8" if member.flag_bits & _UTF8_NAME else "cp437", "replace")
        name = found[5:].decode("utf-8", "replace") if found[:5] == struct.pack("<BI", 1, zlib_ng.crc32(raw)) else name
    elif not member.flag_bits & _UTF8_NAME:
        with suppress(UnicodeError):  # Unix and macOS write UTF-8 without saying so.
            name = name.encode("cp437").decode("utf-8")
    return name.replace("\\", "/") if member.create_system == 0 else name  # As some tools on Windows write it.
