"""Reads a tar file's headers."""

from __future__ import annotations

import tarfile
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cache
from typing import Any, NamedTuple, Self

from .._base.errors import T7Error, TruncatedError
from .._cache import Entry, Work, cached
from .._sources.memory import Memory
from .._sources.origin import CHUNK_SIZE, Origin
from .members import TAR_BLOCK_SIZE, Index, MemoryStream, plain_name

MAX_SIZE = 2**62
MIN_KEPT_MEMBERS, MIN_KEPT_REMOTE_MEMBERS = 500, 16  # At a URL, each header may take a request.


class TarMember(NamedTuple):
    size: int
    start: int
    end: int  # Of its data, or of a cut-off archive.
    sparse: tarfile.TarInfo | None = None  # It says where the data belongs. The rest is zeros.
    target: str | None = None

    @property
    def is_link(self) -> bool:
        return self.target is not None

    def link_target(self, archive: Origin, name: str) -> str:
        return self.target or ""

    def head(self, archive: Origin, name: str, size: int) -> bytes:
        if self.sparse is None:
            return archive.read(self.start, min(size, self.end - self.start))
        return next(self._expanded(archive, size), b"")

    def contents(self, archive: Origin, name: str, keep: Callable[[Iterator[bytes]], Origin]) -> Origin:
        if self.sparse is None:
            contents = archive.slice(self.start, self.end, name)
        else:
            contents = keep(self._expanded(archive, CHUNK_SIZE))
            contents.compression = "tar --sparse"
        contents.cut_short = contents.size < self.size
        return contents

    def checked(self, chunks: Iterator[bytes], name: str) -> None:
        """A tar file has no checksum of its members' contents."""

    def _expanded(self, archive: Origin, chunk_size: int) -> Iterator[bytes]:
        """It stops at the chunk in which the data does."""
        assert self.sparse is not None
        stream = MemoryStream(archive.slice(0, self.end, archive.label))
        with suppress(tarfile.ReadError), tarfile.TarFile(fileobj=stream) as tar:
            file = tar.extractfile(self.sparse)
            while file and (chunk := file.read(chunk_size)):
                yield chunk


class _Header(tarfile.TarInfo):
    @classmethod
    def frombuf(cls, buf: bytes | bytearray, encoding: str, errors: str) -> Self:
        """GNU's incremental archives have times where ustar has a prefix of the name. tarfile takes them for one."""
        header = super().frombuf(buf, encoding, errors)
        if buf[257:265] == tarfile.GNU_MAGIC:
            header.name = bytes(buf[:100]).partition(b"\0")[0].decode(encoding, errors)
        return header


def read_tar(memory: Memory, origin: Origin) -> Index:
    """From the cache, if the archive is sound and has many members."""

    def restore(entry: Entry) -> Index:
        member = cache(TarMember)  # A hard link is the same object as its target.
        return Index({name: member(*fields) for name, fields in entry.facts.items()})

    def build(work: Work) -> Index:
        entries, fault = _read_headers(memory, origin, work)
        is_long = len(entries) >= (MIN_KEPT_REMOTE_MEMBERS if origin.is_remote else MIN_KEPT_MEMBERS)
        if is_long and fault is None and not any(entry.sparse for entry in entries.values()):
            work.keep(entries, {})
        return Index(dict(entries), fault)

    return cached(origin.identity and origin.identity.of("members"), "members", origin.name, restore, build)


def _read_headers(memory: Memory, origin: Origin, work: Work) -> tuple[dict[str, TarMember], T7Error | None]:
    entries: dict[str, TarMember] = {}
    end = last_start = 0
    try:
        with tarfile.TarFile(fileobj=MemoryStream(memory), encoding="utf-8", tarinfo=_Header) as archive:
            for member in archive:
                if not 0 <= member.size < MAX_SIZE or archive.offset <= end:
                    break
                _add(entries, member, min(archive.offset, memory.size))
                end, last_start = archive.offset, member.offset_data
                work.advance(end, memory.size)
    except T7Error:
        raise
    except (tarfile.TarError, ValueError, IndexError, OverflowError, RecursionError):
        pass  # tarfile also passes over some faults in silence, so all of them are found by where it stopped.
    fault = _fault_at(end, memory, origin)
    if fault is not None and not isinstance(fault, TruncatedError):
        # Bytes that the member before it has gained or lost would also put a header out of its place.
        entries = {name: entry for name, entry in entries.items() if entry.start != last_start}
    return entries, fault


def _add(entries: dict[str, TarMember], member: tarfile.TarInfo, limit: int) -> None:
    # tarfile lets a sparse file's stand-in name win if it is long or not ASCII.
    name, start = plain_name(member.pax_headers.get("GNU.sparse.name", member.name)), min(member.offset_data, limit)
    if member.islnk():  # It shares the data of the member that had that name at this point.
        entries[name] = entries.get(plain_name(member.linkname)) or TarMember(0, 0, 0, target=f"/{member.linkname}")
    elif member.issym():
        entries[name] = TarMember(0, 0, 0, target=member.linkname)
    elif member.isreg():
        sparse = None if member.sparse is None else member
        stored_size = member.size if sparse is None else _stored_size(sparse.sparse, member.size)
        entries[name] = TarMember(member.size, start, min(start + stored_size, limit), sparse)
    else:
        entries.pop(name, None)


def _stored_size(sparse: Any, file_size: int) -> int:
    """Of a sparse file's runs of data, which have to be in order."""
    runs, end = [(offset, size) for offset, size in sparse if size], 0
    for offset, size in runs:
        if not end <= offset < offset + size <= file_size:
            raise tarfile.HeaderError
        end = offset + size
    return sum(size for _, size in runs)


def _fault_at(end: int, memory: Memory, origin: Origin) -> T7Error | None:
    """A block of zeros follows the last member of a sound archive."""
    size = memory.size
    if memory.read(end, TAR_BLOCK_SIZE) == bytes(TAR_BLOCK_SIZE) and not origin.cut_short:
        return None
    # With a long name and attributes, a member's headers take several blocks.
    if origin.cut_short or size - end < 6 * TAR_BLOCK_SIZE:
        return TruncatedError(
            f"{origin.name} is a truncated tar archive: it ends after {size:,} bytes. The download did not finish.",
            size,
        )
    return T7Error(
        f"{origin.name} is a damaged tar archive: the header at {end:,} is invalid, and the member just before it may "
        "be damaged too. Get a new copy.",
        end,
    )
