"""Keeps fetched bytes on the disk, so that the system can take their memory back."""

import mmap
import tempfile

from .source import require_temporary_space


class Spill:
    """A sparse temporary file, mapped. The children of a fork share it, and only ever write the same bytes."""

    def __init__(self, size: int) -> None:
        with tempfile.TemporaryFile(prefix="t7fast-", buffering=0) as file:
            file.truncate(size)
            self.buffer = mmap.mmap(file.fileno(), size)

    def make_room(self, size: int) -> None:
        """Writing to a mapping on a full disk would kill the process."""
        require_temporary_space(size)
