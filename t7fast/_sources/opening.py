"""From a path, a stream or a buffer to a Source, in memory or mapped."""

import errno
import io
import os
import stat
from collections.abc import Iterator
from typing import Any

from .._base.files import PATH_TYPES, FilePath, Readable
from .._base.options import Options
from .local import memory_of
from .memory import Memory
from .source import CHUNK_SIZE, Source, name_of, spool

_READ_FLAGS = os.O_RDONLY | getattr(os, "O_BINARY", 0)


def from_buffer(buffer: Any) -> Source:
    if isinstance(buffer, str):
        raise TypeError("loads takes bytes; use load for a path")
    view = memoryview(buffer)
    return Source(Memory.borrow(view if view.c_contiguous else view.tobytes()), None)


def open_source(origin: FilePath | Readable, options: Options, at_once: bool = False) -> Source:
    """`at_once` says that the caller builds all of the file, and then drops the source."""
    if isinstance(origin, PATH_TYPES):
        return _from_path(origin, options, at_once)
    if isinstance(origin, io.TextIOBase):
        raise TypeError("the file must be opened in binary mode ('rb'); for standard input, pass sys.stdin.buffer")
    if not hasattr(origin, "read"):
        raise TypeError(f"expected a path or a binary file object, not {type(origin).__name__}")
    return _from_stream(origin, options, at_once)


def _from_path(path: FilePath, options: Options, at_once: bool) -> Source:
    if isinstance(path, bytes) and b"\0" in path:
        raise TypeError("load takes a path or a file object; use loads for bytes")
    descriptor = os.open(path, _READ_FLAGS)  # A file object would double the system calls for a small file.
    try:
        status = os.fstat(descriptor)
        if _has_bytes_from(0, status):
            memory = memory_of(descriptor, 0, status.st_size, options, name_of(path), at_once)
            return Source(memory, path, status, path)
        if stat.S_ISDIR(status.st_mode):
            raise IsADirectoryError(errno.EISDIR, os.strerror(errno.EISDIR), os.fspath(path))
        return Source(spool(read_chunks(io.FileIO(descriptor, closefd=False)), options), path, path=path)
    finally:
        os.close(descriptor)


def _from_stream(stream: Any, options: Options, at_once: bool) -> Source:
    label = getattr(stream, "name", None)
    # Exact types only: wrappers such as GzipFile report the descriptor of a file with other bytes in it.
    raw = stream.raw if type(stream) in (io.BufferedReader, io.BufferedRandom) else stream
    if type(raw) is io.FileIO and stream.readable() and stream.seekable():
        stream.flush()
        status = os.fstat(stream.fileno())
        if _has_bytes_from(stream.tell(), status):
            memory = memory_of(stream.fileno(), stream.tell(), status.st_size, options, name_of(label), at_once)
            stream.seek(status.st_size)
            return Source(memory, label, status)
    return Source(spool(read_chunks(stream), options), label)


def _has_bytes_from(start: int, status: os.stat_result) -> bool:
    return stat.S_ISREG(status.st_mode) and status.st_size > start  # Some virtual files report no size.


def read_chunks(stream: Readable) -> Iterator[bytes]:
    while (chunk := stream.read(CHUNK_SIZE)) != b"":
        if chunk is None:
            raise BlockingIOError("the stream has no data ready; t7fast reads blocking streams only")
        if isinstance(chunk, str):
            raise TypeError("the file must be opened in binary mode ('rb')")
        yield chunk
