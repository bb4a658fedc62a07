"""The bytes of a file, and where they came from."""

from __future__ import annotations

import os
import tempfile  # Not on demand: the child of a fork would wait for ever on an import that another thread had begun.
from collections.abc import Iterable, Iterator
from typing import IO, Any

from .._base.files import PATH_TYPES, FilePath
from .._base.options import Options
from .._base.printing import printable
from .._base.space import require_space
from .local import MAP_THRESHOLD, memory_of
from .memory import Memory

CHUNK_SIZE = 1 << 20
SPARE_DISK_SPACE = 16 << 20


class Source:
    """A file's bytes, and what is known about where they came from."""

    __slots__ = ("compression", "cut_short", "had_crlf", "label", "lost_member", "memory", "original", "path", "status")

    def __init__(
        self, memory: Memory, label: Any, status: os.stat_result | None = None, path: FilePath | None = None
    ) -> None:
        self.memory = memory
        self.label = label
        self.status = status  # Of the regular file that was opened, if there was one.
        self.path = path  # By which it can be opened again.
        self.original = memory  # Before any rewriting.
        self.compression: str | None = None
        self.cut_short = False  # The compressed stream ended early, so `memory` is only its beginning.
        self.lost_member = False  # A compressed member lies among the junk that was ignored.
        self.had_crlf = False

    @property
    def name(self) -> str:
        """For messages."""
        return name_of(self.label)

    def rewritten(self, chunks: Iterable[bytes], options: Options) -> Source:
        result = Source(spool(chunks, options), self.label, self.status, self.path)
        result.original = self.original
        result.compression, result.cut_short = self.compression, self.cut_short
        result.lost_member = self.lost_member
        return result

    def chunks(self, start: int = 0) -> Iterator[bytes]:
        return (self.memory.read(offset, CHUNK_SIZE) for offset in range(start, self.memory.size, CHUNK_SIZE))


def name_of(label: Any) -> str:
    return printable(os.fsdecode(label)) if isinstance(label, PATH_TYPES) else "the input"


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

    folder = tempfile.gettempdir()
    with tempfile.TemporaryFile(prefix="t7fast-", buffering=0) as file:
        _append(file, held, folder)
        for chunk in chunks:
            _append(file, chunk, folder)
        return memory_of(file.fileno(), 0, file.tell(), options, "a temporary file")


def _append(file: IO[bytes], chunk: bytes | bytearray, folder: str) -> None:
    """Leaves room on the disk for other programs, and says which disk it was."""
    rest = memoryview(chunk)
    try:
        require_space(folder, len(chunk) + SPARE_DISK_SPACE, "the temporary copy of the input")
        while rest:
            rest = rest[file.write(rest) :]
    except OSError as error:
        raise OSError(error.errno, f"{error.strerror}. Set TMPDIR to a folder with more room", folder) from None
