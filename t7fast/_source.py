"""From a path, a stream or a buffer to the bytes of a file, in memory or mapped."""

from __future__ import annotations

import errno
import io
import os
import stat
from collections.abc import Iterable, Iterator
from typing import Any, Protocol

from ._core.memory import Memory
from ._options import Options
from ._paths import printable

MAP_THRESHOLD = 16 << 20
CHUNK_SIZE = 1 << 20

FilePath = str | bytes | os.PathLike[str] | os.PathLike[bytes]
PATH_TYPES = (str, bytes, os.PathLike)
_READ_FLAGS = os.O_RDONLY | getattr(os, "O_BINARY", 0)


class Readable(Protocol):
    def read(self, size: int, /) -> bytes | None: ...


class Source:
    """A file's bytes, and what is known about where they came from."""

    __slots__ = ("compression", "cut_short", "had_crlf", "label", "memory", "status")

    def __init__(self, memory: Memory, label: Any, status: os.stat_result | None = None) -> None:
        self.memory = memory
        self.label = label
        self.status = status  # Of the regular file that was opened, if there was one.
        self.compression: str | None = None
        self.cut_short = False  # The compressed stream ended early, so `memory` is only its beginning.
        self.had_crlf = False

    @property
    def name(self) -> str:
        """For messages."""
        is_path = isinstance(self.label, PATH_TYPES)
        return printable(os.fsdecode(self.label)) if is_path else "the input"

    def rewritten(self, chunks: Iterable[bytes], options: Options) -> Source:
        result = Source(spool(chunks, options), self.label, self.status)
        result.compression, result.cut_short = self.compression, self.cut_short
        return result

    def chunks(self) -> Iterator[bytes]:
        return (self.memory.read(offset, CHUNK_SIZE) for offset in range(0, self.memory.size, CHUNK_SIZE))


def from_buffer(buffer: Any) -> Source:
    if isinstance(buffer, str):
        raise TypeError("loads takes bytes; use load for a path")
    view = memoryview(buffer)
    return Source(Memory.borrow(view if view.c_contiguous else view.tobytes()), None)


def from_path_or_stream(origin: FilePath | Readable, options: Options) -> Source:
    if isinstance(origin, PATH_TYPES):
        return _from_path(origin, options)
    if isinstance(origin, io.TextIOBase):
        raise TypeError("the file must be opened in binary mode ('rb'); for standard input, pass sys.stdin.buffer")
    if not hasattr(origin, "read"):
        raise TypeError(f"expected a path or a binary file object, not {type(origin).__name__}")
    return _from_stream(origin, options)


def _from_path(path: FilePath, options: Options) -> Source:
    if isinstance(path, bytes) and b"\0" in path:
        raise TypeError("load takes a path or a file object; use loads for bytes")
    descriptor = os.open(path, _READ_FLAGS)  # A file object would double the system calls for a small file.
    try:
        status = os.fstat(descriptor)
        if _has_bytes_from(0, status):
            return Source(_map_or_read(descriptor, 0, status.st_size, options), path, status)
        if stat.S_ISDIR(status.st_mode):
            raise IsADirectoryError(errno.EISDIR, os.strerror(errno.EISDIR), os.fspath(path))
        return Source(spool(read_chunks(io.FileIO(descriptor, closefd=False)), options), path)
    finally:
        os.close(descriptor)


def _from_stream(stream: Any, options: Options) -> Source:
    label = getattr(stream, "name", None)
    # Exact types only: wrappers such as GzipFile report the descriptor of a file with other bytes in it.
    raw = stream.raw if type(stream) in (io.BufferedReader, io.BufferedRandom) else stream
    if type(raw) is io.FileIO and stream.readable() and stream.seekable():
        stream.flush()
        status = os.fstat(stream.fileno())
        if _has_bytes_from(stream.tell(), status):
            memory = _map_or_read(stream.fileno(), stream.tell(), status.st_size, options)
            stream.seek(status.st_size)
            return Source(memory, label, status)
    return Source(spool(read_chunks(stream), options), label)


def _has_bytes_from(start: int, status: os.stat_result) -> bool:
    return stat.S_ISREG(status.st_mode) and status.st_size > start  # Some virtual files report no size.


def _map_or_read(descriptor: int, start: int, end: int, options: Options) -> Memory:
    if end - start >= MAP_THRESHOLD or options.mmap:
        try:
            return Memory.map(descriptor, start, end, keep_open=options.mmap is False)
        except OSError:
            if options.mmap:
                raise
    return Memory.read_file(descriptor, start, end)


def read_chunks(stream: Readable) -> Iterator[bytes]:
    while (chunk := stream.read(CHUNK_SIZE)) != b"":
        if chunk is None:
            raise BlockingIOError("the stream has no data ready; t7fast reads blocking streams only")
        if isinstance(chunk, str):
            raise TypeError("the file must be opened in binary mode ('rb')")
        yield chunk


def spool(chunks: Iterable[bytes], options: Options) -> Memory:
    """Collect a little in memory, and a lot in a temporary file that lasts as long as its mapping."""
    chunks = iter(chunks)
    held = bytearray()
    for chunk in chunks:
        held += chunk
        if len(held) >= MAP_THRESHOLD:
            break
    if not held or (len(held) < MAP_THRESHOLD and not options.mmap):
        return Memory.copy_of(held)

    import tempfile

    with tempfile.TemporaryFile(prefix="t7fast-") as file:
        file.write(held)
        del held
        file.writelines(chunks)
        file.flush()
        return Memory.map(file.fileno(), 0, file.tell(), keep_open=options.mmap is False)


class MemoryStream(io.RawIOBase):
    """A seekable file over a Memory, for the standard library's decompressors and archive readers."""

    def __init__(self, memory: Memory) -> None:
        self._memory = memory
        self._position = 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        self._position = max(0, offset + (0, self._position, self._memory.size)[whence])
        return self._position

    def readinto(self, buffer: Any) -> int:
        data = self._memory.read(min(self._position, self._memory.size), len(buffer))
        buffer[: len(data)] = data
        self._position += len(data)
        return len(data)
