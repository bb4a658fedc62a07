"""Recognises a file again, in another process or at a later time."""

from __future__ import annotations

import os
import stat
import zlib
from typing import NamedTuple

from .memory import Memory

SAMPLE_SIZE = 4096


class Stamp(NamedTuple):
    """Tells one state of a file from another without reading it all."""

    size: int
    modified: int
    checksum: int  # Of its two ends.
    place: tuple[str, int]  # The host and the device: inode numbers need not agree between machines.
    inode: int

    @classmethod
    def of(cls, status: os.stat_result, memory: Memory) -> Stamp:
        ends = memory.peek(0, SAMPLE_SIZE) + memory.peek(max(memory.size - SAMPLE_SIZE, 0), SAMPLE_SIZE)
        return cls(status.st_size, status.st_mtime_ns, zlib.crc32(ends), _place(status), status.st_ino)

    def matches(self, status: os.stat_result) -> bool:
        same_inode = status.st_ino == self.inode or _place(status) != self.place
        return same_inode and stat.S_ISREG(status.st_mode) and (status.st_size, status.st_mtime_ns) == self[:2]


def _place(status: os.stat_result) -> tuple[str, int]:
    return os.uname().nodename if hasattr(os, "uname") else os.environ.get("COMPUTERNAME", ""), status.st_dev


def was_written(before: os.stat_result, after: os.stat_result, was_moved: bool) -> bool:
    """Whether an open file's contents changed between two looks at it."""
    if (before.st_size, before.st_mtime_ns) != (after.st_size, after.st_mtime_ns):
        return True
    # `cp -p` can set the modification time back, but not the change time. That also moves for harmless reasons.
    is_explained = was_moved or any(
        getattr(before, field) != getattr(after, field) for field in ("st_nlink", "st_mode", "st_uid", "st_gid")
    )
    return before.st_ctime_ns != after.st_ctime_ns and not is_explained
