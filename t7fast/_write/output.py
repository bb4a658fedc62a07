"""Replaces a file in one step, so that a failure at any point leaves the old one as it was."""

import errno
import os
import stat
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from .._base.files import FilePath


@contextmanager
def replacing(path: FilePath, overwrite: bool = True) -> Iterator[str]:
    """Yields the path of an empty file beside `path`, which takes its place if the block succeeds."""
    name = os.fsdecode(path)
    try:
        existing = os.stat(name)
    except FileNotFoundError:
        existing = None
    if existing is not None:
        if not stat.S_ISREG(existing.st_mode):  # A pipe or a device must be written to, not replaced.
            yield name
            return
        if not overwrite or not os.access(name, os.W_OK):
            code = errno.EACCES if overwrite else errno.EEXIST
            raise OSError(code, os.strerror(code), name)
    target = os.path.realpath(name)  # A link stays a link.
    temporary = os.path.join(os.path.dirname(target), f".t7fast-{os.urandom(6).hex()}.tmp")
    mode = 0o666 if existing is None else stat.S_IMODE(existing.st_mode) | stat.S_IWUSR
    try:
        os.close(os.open(temporary, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode))
        mode = stat.S_IMODE((existing or os.stat(temporary)).st_mode)
        yield temporary
        _sync(temporary, os.O_RDWR)
        with suppress(OSError):  # Not every file system has modes.
            os.chmod(temporary, mode)
        _publish(temporary, target, overwrite)
    except OSError as error:
        if error.filename in (None, temporary) and error.errno is not None:
            raise OSError(error.errno, error.strerror, name) from None
        raise
    finally:
        with suppress(OSError):
            os.unlink(temporary)
    with suppress(OSError):  # Windows, for one, cannot sync a folder.
        _sync(os.path.dirname(target), os.O_RDONLY)


def _sync(path: str, flags: int) -> None:
    descriptor = os.open(path, flags)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def _publish(temporary: str, target: str, overwrite: bool) -> None:
    if not overwrite:
        with suppress(OSError):
            os.link(temporary, target)  # Unlike a rename, it fails if the target has appeared meanwhile.
            return
        if os.path.lexists(target):
            raise FileExistsError(errno.EEXIST, os.strerror(errno.EEXIST), target)
    try:
        os.replace(temporary, target)
    except PermissionError:
        if sys.platform != "win32":
            raise
        reason = (
            "Windows cannot replace a file that is open or mapped, so it was left unchanged. "
            "Load it with mmap=False, or save under another name"
        )
        raise PermissionError(errno.EACCES, reason, target) from None
