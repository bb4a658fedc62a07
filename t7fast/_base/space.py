"""Refuses work that would fill a disk, before it starts."""

import errno
import os
import shutil

from .printing import byte_size


def require_space(folder: str | os.PathLike[str], size: int, what: str) -> None:
    """Raise OSError (ENOSPC) unless `folder` has room for `size` more bytes. `what` is the message's subject."""
    usage = shutil.disk_usage(folder)
    # Some network and FUSE file systems give no sizes at all, which reads as a disk of 0 bytes.
    if usage.total and size > usage.free:
        raise OSError(
            errno.ENOSPC,
            f"{what} needs at least {byte_size(size)}, but only {byte_size(usage.free)} is free in "
            f"{os.path.abspath(folder)}",
        )
