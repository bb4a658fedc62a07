"""The bytes of a file, and where they came from."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator
from typing import Any

from .._base.files import PATH_TYPES, FilePath
from .._base.options import Options
from .._base.printing import printable
from .memory import Memory

MAP_THRESHOLD = 16 << 20
CHUNK_SIZE = 1 << 20


class Source:
    """A file's bytes, and what is known about where they came from."""

    __slots__ = ("compression", "cut_short", "had_crlf", "label", "memory", "original", "path", "status")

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
        self.had_crlf = False

    @property
    def name(self) -> str:
        """For messages."""
        is_path = isinstance(self.label, PATH_TYPES)
        return printable(os.fsdecode(self.label)) if is_path else "the input"

    def rewritten(self, chunks: Iterable[bytes], options: Options) -> Source:
        result = Source(spool(chunks, options), self.label, self.status, self.path)
        result.original = self.original
        result.compression, result.cut_short = self.compression, self.cut_short
        return result

    def chunks(self) -> Iterator[bytes]:
        return (self.memory.read(offset, CHUNK_SIZE) for offset in range(0, self.memory.size, CHUNK_SIZE))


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
