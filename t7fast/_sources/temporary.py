"""Keeps large inputs on the disk, so that the system can take their memory back."""

import errno
import mmap
import os
import tempfile
from collections.abc import Iterable
from typing import IO, Any

from .._base.space import require_space
from .._base.threads import no_fork
from .descriptors import WatchedFile
from .origin import OpenFile

SPARE_DISK_SPACE = 16 << 20


class Spill:
    """A sparse temporary file, mapped. The children of a fork share it, and only ever write the same bytes."""

    def __init__(self, size: int) -> None:
        with _new_file() as file:
            file.truncate(size)
            self.buffer = mmap.mmap(file.fileno(), size)
            self._file = WatchedFile(os.dup(file.fileno()), None, None, is_private=True)

    def fileno(self) -> int:
        return self._file.fileno()

    def make_room(self, offset: int, size: int) -> None:
        """Claim the disk's blocks first, since writing to a mapping on a full disk would kill the process."""
        require_temporary_space(size)
        try:
            if hasattr(os, "posix_fallocate"):
                os.posix_fallocate(self._file.fileno(), offset, size)
        except OSError as error:
            if error.errno not in (errno.EINVAL, errno.EOPNOTSUPP):  # The file system cannot do that.
                raise _temporary_folder_error(error) from None


def temporary_copy(chunks: Iterable[bytes | bytearray], label: Any) -> OpenFile:
    with _new_file() as file:
        for chunk in chunks:
            _append(file, chunk)
        return OpenFile(WatchedFile(os.dup(file.fileno()), label, None, is_private=True), 0, file.tell(), label)


def _new_file() -> IO[bytes]:
    with no_fork:
        return tempfile.TemporaryFile(prefix="t7fast-", buffering=0)


def _folder() -> str:
    with no_fork:  # On first use, tempfile holds a lock of its own while it tries the folders.
        return tempfile.gettempdir()


def _append(file: IO[bytes], chunk: bytes | bytearray) -> None:
    require_temporary_space(len(chunk))
    rest = memoryview(chunk)
    try:
        while rest:
            rest = rest[file.write(rest) :]
    except OSError as error:
        raise _temporary_folder_error(error) from None


def require_temporary_space(size: int) -> None:
    """Leaves room on the disk for other programs."""
    try:
        require_space(_folder(), size + SPARE_DISK_SPACE, "the temporary copy of the input")
    except OSError as error:
        raise _temporary_folder_error(error) from None


def _temporary_folder_error(error: OSError) -> OSError:
    return OSError(error.errno, f"{error.strerror}. Set TMPDIR to a folder with more room", _folder())
