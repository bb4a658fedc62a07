"""A file that lazy values belong to: open, closed, or unpickled and waiting to be opened again."""

from __future__ import annotations

import os
import stat
import zlib
from typing import Any, NamedTuple
from weakref import WeakValueDictionary

from .._detect import scan_first
from .._errors import T7Error
from .._options import Options
from .._source import PATH_TYPES, FilePath, Readable, Source, from_path_or_stream
from .reader import Reader

SAMPLE_SIZE = 4096


class Stamp(NamedTuple):
    """Tells one state of a file from another without reading it all."""

    size: int
    modified: int
    checksum: int  # Of its two ends.
    place: tuple[str, int]  # The host and the device: inode numbers need not agree between machines.
    inode: int

    @classmethod
    def of(cls, source: Source) -> Stamp | None:
        status, memory = source.status, source.memory
        if status is None:
            return None
        ends = memory.peek(0, SAMPLE_SIZE) + memory.peek(max(memory.size - SAMPLE_SIZE, 0), SAMPLE_SIZE)
        return cls(status.st_size, status.st_mtime_ns, zlib.crc32(ends), _place(status), status.st_ino)

    def matches(self, status: os.stat_result) -> bool:
        same_inode = status.st_ino == self.inode or _place(status) != self.place
        return same_inode and stat.S_ISREG(status.st_mode) and (status.st_size, status.st_mtime_ns) == self[:2]


def _place(status: os.stat_result) -> tuple[str, int]:
    return os.uname().nodename if hasattr(os, "uname") else os.environ.get("COMPUTERNAME", ""), status.st_dev


# So that the tasks of one worker, each unpickled on its own, scan a file once between them.
_reopened: WeakValueDictionary[tuple[Any, ...], Reader] = WeakValueDictionary()


class Handle:
    def __init__(self, path: str | None, stamp: Stamp | None, options: Options, reader: Reader | None) -> None:
        self.path = path
        self.stamp = stamp
        self.options = options
        self.compression = reader and reader.source.compression
        self.shared_values: WeakValueDictionary[int, Any] = WeakValueDictionary()
        self._reader = reader
        self._closed = False

    @classmethod
    def open(cls, origin: FilePath | Readable, options: Options, stacklevel: int) -> Handle:
        source = from_path_or_stream(origin, options)
        stamp = Stamp.of(source)
        path = os.path.realpath(os.fsdecode(origin)) if isinstance(origin, PATH_TYPES) else None
        attempt = scan_first(source, options, stacklevel + 1)
        return cls(path, stamp, options, Reader(attempt.source, attempt.directory, options))

    @property
    def reader(self) -> Reader:
        """Unpickling leaves the opening to the first use, where a DataLoader or Dask can report an error."""
        reader = self._reader
        if reader is None:
            if self._closed:
                raise ValueError(f"{self.path or 'the file'} is closed; call load() on what should outlive it")
            reader = self._reader = self._reopen()
        return reader

    def close(self) -> None:
        self._reader, self._closed = None, True

    def check_unchanged(self) -> None:
        """Raise if the path no longer leads to the file that was opened."""
        if self.path is None or self.stamp is None or self.compression:
            return
        try:
            status = os.stat(self.path)
        except FileNotFoundError:
            raise T7Error(
                f"{self.path} has been removed since it was opened, or this machine does not have it."
            ) from None
        if not self.stamp.matches(status):
            raise self._changed(status.st_size)

    def _reopen(self) -> Reader:
        assert self.path is not None
        assert self.stamp is not None
        self.check_unchanged()
        key = self.path, self.stamp, *vars(self.options).values()
        if (reader := _reopened.get(key)) is not None:
            return reader
        source = from_path_or_stream(self.path, self.options)
        stamp = Stamp.of(source)
        if stamp is None or stamp[:3] != self.stamp[:3]:
            raise self._changed(source.memory.size)
        attempt = scan_first(source, self.options, None)
        return _reopened.setdefault(key, Reader(attempt.source, attempt.directory, self.options))

    def _changed(self, size: int) -> T7Error:
        assert self.stamp is not None
        how = (
            f"truncated or replaced ({self.stamp.size:,} bytes then, {size:,} now)"
            if size < self.stamp.size
            else "replaced or modified"
        )
        return T7Error(f"{self.path} has changed since it was opened: it was {how}. Open it again.")

    def identity(self) -> tuple[Any, ...]:
        """Equal for the same state of a file read in the same way, in any process."""
        return self.path, self.stamp and tuple(self.stamp[:3]), sorted(vars(self.options).items())

    def __reduce__(self) -> tuple[Any, ...]:
        if self.path is None or self.stamp is None:
            raise T7Error("a stream cannot be pickled, since another process cannot open it; open a file by its path.")
        if self.compression:
            raise T7Error(
                f"{self.path} is compressed with {self.compression}, so other processes cannot map it. "
                "To use it in workers, decompress it and open the result."
            )
        return Handle, (self.path, self.stamp, self.options, None)
