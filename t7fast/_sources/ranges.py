"""The one question that a source answers when its bytes are not all in memory: "these ranges, please"."""

from __future__ import annotations

import io
import os
from collections.abc import Sequence
from typing import Protocol

from .._base.errors import T7Error
from .descriptors import read_spans

Span = tuple[int, int]  # An offset and a size.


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
        self._file = io.FileIO(os.dup(descriptor))

    def read_into(self, spans: Sequence[Span], target: memoryview) -> None:
        is_complete = read_spans(self._file.fileno(), self._start, spans, target) == len(target)
        status = os.fstat(self._file.fileno())
        # A file that has grown is taken to be a log that is being appended to.
        is_rewritten = status.st_mtime_ns != self._status.st_mtime_ns and status.st_size <= self._status.st_size
        if is_rewritten or not is_complete:
            raise T7Error(
                f"{self._name} has changed since it was opened: it was truncated or overwritten. Open it again."
            )

    def __del__(self) -> None:
        if hasattr(self, "_file"):  # Closing it here avoids a ResourceWarning.
            self._file.close()
