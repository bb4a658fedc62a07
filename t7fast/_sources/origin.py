"""Where a file's bytes lie.

An *origin* is one state of some bytes: a local file, a URL, a member of an archive, a temporary file or a buffer. It
gives any of them on request, and raises rather than give those of another state. Its *home* is what finds them again,
later or in another process: an origin that holds nothing open, pickles, and reads once it has been reopened.
"""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

from .._base.errors import T7Error
from .._base.files import FilePath, name_of
from .._base.threads import no_fork
from .descriptors import READ_FLAGS, WatchedFile, size_and_stamp_at

if TYPE_CHECKING:
    from .._base.options import Options
    from .memory import Memory

Span = tuple[int, int]  # An offset and a size.
# With its size, it tells one state of a local file from another: the times of its last modification and change, its
# device and inode, and its links and access rights.
Stamp = tuple[int, int, int, int, tuple[int, ...]]

CHUNK_SIZE = 1 << 20
SAMPLE_SIZE = 4096
MIN_IDENTIFIED_SIZE = 16 << 10  # No work on a smaller file is worth keeping.


class Identity:
    """Tells one state of some bytes from every other, in any run."""

    def __init__(self, parts: tuple[Any, ...]) -> None:
        self.parts = parts

    def of(self, *step: Any) -> Identity:
        """That of what is derived from these bytes by this step, in plain values."""
        return Identity((*self.parts, step))


class Origin:
    """Safe to share between threads. A subclass has `read_into`; one that can be a home also has the last three."""

    first_window = 4096  # The fewest bytes that are worth a read.
    cheap_gap = 0  # Reading this many unwanted bytes costs about as much as starting another read.
    is_remote = False
    held: tuple[WatchedFile, int] | None = None  # An open file to read the bytes from directly, and where they begin.
    home: Origin | None = None  # None for a stream, which cannot be found again.
    identity: Identity | None = None  # None if the cache is not to be used for it.
    # What is known of bytes that were unpacked:
    compression: str | None = None
    cut_short = False  # The stream or the archive ended early, so these are only their beginning.
    lost_member = False  # A compressed member may lie among junk that was ignored.
    reserved_zeros = 0  # That end the compressed file: padding, or room that a download never filled.

    def __init__(self, label: Any, size: int) -> None:
        self.label = label  # A path, a URL or a file object's name.
        self.size = size

    @property
    def name(self) -> str:
        """For messages and reprs: printable, and without credentials."""
        return name_of(self.label)

    @property
    def chunk_size(self) -> int:
        return 16 * CHUNK_SIZE if self.is_remote else CHUNK_SIZE

    def read_into(self, spans: Sequence[Span], target: memoryview) -> None:
        """Put the spans end to end in `target`."""
        raise NotImplementedError

    def descriptor(self) -> tuple[WatchedFile, int] | None:
        """The local file that holds the bytes, opened for the caller, and where they begin in it."""
        return None

    def slice(self, start: int, end: int, label: Any) -> Origin:
        return Slice(self, start, end, label)

    def read(self, offset: int, size: int) -> bytes:
        """Up to `size` bytes from `offset` on."""
        data = bytearray(max(min(size, self.size - offset), 0))
        if data:
            self.read_into([(offset, len(data))], memoryview(data))
        return bytes(data)

    def chunks(self, start: int = 0) -> Iterator[bytes]:
        return (self.read(offset, self.chunk_size) for offset in range(start, self.size, self.chunk_size))

    def token(self) -> tuple[Any, ...]:
        """Plain, hashable values without credentials, equal for the same state of the bytes in any process."""
        raise NotImplementedError

    def is_current(self, options: Options) -> bool:
        """Whether its name still leads to this state of the bytes. It reads next to nothing."""
        raise NotImplementedError

    def reopen(self, options: Options) -> Origin:
        """The same bytes, ready to be read; or a T7Error that says how they have changed."""
        raise NotImplementedError


class Slice(Origin):
    def __init__(self, whole: Origin, start: int, end: int, label: Any) -> None:
        super().__init__(label, end - start)
        self.first_window, self.cheap_gap, self.is_remote = whole.first_window, whole.cheap_gap, whole.is_remote
        self._whole = whole
        self._start = start

    def read_into(self, spans: Sequence[Span], target: memoryview) -> None:
        self._whole.read_into([(self._start + offset, size) for offset, size in spans], target)

    def descriptor(self) -> tuple[WatchedFile, int] | None:
        found = self._whole.descriptor()
        return found and (found[0], found[1] + self._start)


class Buffer(Origin):
    """Bytes that are in memory already."""

    def __init__(self, memory: Memory, label: Any) -> None:
        super().__init__(label, memory.size)
        self.memory = memory

    def read_into(self, spans: Sequence[Span], target: memoryview) -> None:
        target[:] = b"".join(self.memory.read(offset, size) for offset, size in spans)


class OpenFile(Origin):
    """Part of a file that is held open: a file object's, or a temporary one."""

    def __init__(self, file: WatchedFile, start: int, end: int, label: Any) -> None:
        super().__init__(label, end - start)
        self._file, self._start = self.held = file, start

    def read_into(self, spans: Sequence[Span], target: memoryview) -> None:
        self._file.read_into(self._start, spans, target)

    def descriptor(self) -> tuple[WatchedFile, int]:
        return self._file.duplicate(), self._start


class LocalFile(Origin):
    """A regular file, by its path. It holds nothing open, so it is its own home."""

    def __init__(
        self, path: FilePath, size: int, stamp: Stamp, checksum: int | None = None, host: str | None = None
    ) -> None:
        """The last two are known once it is pinned. The checksum is of its two ends."""
        self.label, self.size = path, size
        self.path, self.stamp, self.checksum, self.host = path, stamp, checksum, host

    @property
    def home(self) -> LocalFile:  # type: ignore[override]
        return self

    def pin(self, memory: Memory) -> None:
        """Prepare to be found after a change of directory or of a link, or on a machine with a copy of the file."""
        self.path = os.path.realpath(os.fsdecode(self.path))
        self.host = host_name()
        self.checksum = _checksum(memory.peek(0, SAMPLE_SIZE), memory.peek(self._last_sample, SAMPLE_SIZE))

    def identity_in(self, file: WatchedFile) -> Identity | None:
        """Of the state in which it has just been opened. A copy on another machine has an identity of its own."""
        _, _, device, inode, _ = file.stamp
        if self.size < MIN_IDENTIFIED_SIZE or not inode:
            return None
        with no_fork:
            from .disks import shows_every_write

        held = file if file.fileno() >= 0 else file.duplicate()  # It has none when descriptors are scarce.
        if not shows_every_write(held.fileno()):
            return None
        return Identity((self.path, device, *file.state(), self.checksum))

    def read_into(self, spans: Sequence[Span], target: memoryview) -> None:
        self.descriptor()[0].read_into(0, spans, target)

    def descriptor(self) -> tuple[WatchedFile, int]:
        try:
            file = WatchedFile(os.open(self.path, READ_FLAGS), self.label, self.path)
        except FileNotFoundError:
            message = f"{name_of(self.path)} has been removed since it was opened, or this machine does not have it."
            raise T7Error(message) from None
        if not self._matches(file):
            raise self._changed(file.size)
        return file, 0

    def token(self) -> tuple[Any, ...]:
        return os.fsdecode(self.path), self.size, *self.stamp[:2], self.checksum

    def is_current(self, options: Options) -> bool:
        try:  # A link may lead to a new name.
            return all(size_and_stamp_at(path) == (self.size, self.stamp) for path in {self.label, self.path})
        except OSError:
            return False

    def reopen(self, options: Options) -> Origin:
        file = OpenFile(watched := self.descriptor()[0], 0, self.size, self.label)
        if self.checksum not in (None, _checksum(file.read(0, SAMPLE_SIZE), file.read(self._last_sample, SAMPLE_SIZE))):
            raise self._changed(self.size)
        file.home, file.identity = self, self.identity_in(watched) if options.cache else None
        return file

    @property
    def _last_sample(self) -> int:
        return max(self.size - SAMPLE_SIZE, 0)

    def __reduce__(self) -> tuple[Any, ...]:
        return LocalFile, (self.path, self.size, self.stamp, self.checksum, self.host)

    def _matches(self, file: WatchedFile) -> bool:
        modified, changed, device, inode, access = self.stamp
        modified_now, changed_now, device_now, inode_now, access_now = file.stamp
        if (file.size, modified_now) != (self.size, modified):
            return False
        if self.host not in (None, host_name()) or device_now != device:  # A copy has its own inode and change time.
            return True
        return inode_now == inode and (changed_now == changed or access_now != access)

    def _changed(self, size: int) -> T7Error:
        how = "replaced or modified"
        if size < self.size:
            how = f"truncated or replaced ({self.size:,} bytes then, {size:,} now)"
        return T7Error(f"{name_of(self.path)} has changed since it was opened: it was {how}. Open it again.")


def _checksum(first: bytes, last: bytes) -> int:
    with no_fork:
        from zlib_ng import zlib_ng

    return zlib_ng.crc32(first + last)


def host_name() -> str:
    return os.uname().nodename if hasattr(os, "uname") else os.environ.get("COMPUTERNAME", "")
