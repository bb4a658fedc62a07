"""The one question that a source answers when its bytes are not all in memory: "these ranges, please"."""

from __future__ import annotations

import os
from collections.abc import Callable, Sequence
from typing import Protocol

from .._base.errors import T7Error
from .descriptors import read_spans

Span = tuple[int, int]  # An offset and a size.

SAMPLE_SIZE = 4096


class Ranges(Protocol):
    size: int
    first_window: int  # The fewest bytes that are worth a read.
    cheap_gap: int  # Reading this many unwanted bytes costs about as much as starting another read.

    def read_into(self, spans: Sequence[Span], target: memoryview) -> None:
        """Put the spans end to end in `target`. Raises rather than give other bytes. Safe in several threads."""


class FileRanges:
    """Positioned reads of part of a local file. Unlike a mapping, they survive its truncation."""

    first_window = 4096
    cheap_gap = 0

    def __init__(self, descriptor: int, start: int, size: int, name: str) -> None:
        self.size = size
        self._start = start
        self._name = name
        self._status = os.fstat(descriptor)
        self._descriptor = os.dup(descriptor)
        self._ends = self._read_ends()

    def read_into(self, spans: Sequence[Span], target: memoryview) -> None:
        is_complete = read_spans(self._descriptor, self._start, spans, target) == len(target)
        if not is_complete or self._is_rewritten():
            raise T7Error(
                f"{self._name} has changed since it was opened: it was truncated or overwritten. Open it again."
            )

    def _is_rewritten(self) -> bool:
        """A file that has grown may be a log that is being appended to. Then both ends of its old part are intact."""
        status = os.fstat(self._descriptor)
        if status.st_size > self._status.st_size:
            return self._read_ends() != self._ends
        return status.st_mtime_ns != self._status.st_mtime_ns

    def _read_ends(self) -> bytearray:
        size = min(self.size, SAMPLE_SIZE)
        ends = bytearray(2 * size)
        read_spans(self._descriptor, self._start, [(0, size), (self.size - size, size)], memoryview(ends))
        return ends

    def __del__(self, close: Callable[[int], None] = os.close) -> None:  # At exit, `os` may be gone already.
        if hasattr(self, "_descriptor"):
            close(self._descriptor)
