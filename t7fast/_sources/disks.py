"""What the cache must know of a file system: whether it shows every write, and whether other machines use it."""

import os
import sys
from functools import cache, lru_cache

from .._base.space import system_text

if sys.platform == "linux":
    import fcntl
    import signal

# Types of file systems, as Linux names them.
_WITHOUT_CHANGE_TIME = "fuse", "vfat", "exfat", "msdos", "squashfs", "erofs", "iso9660", "vboxsf"
_IN_MEMORY = "tmpfs", "ramfs", "hugetlbfs"  # There a page that was read through a mapping is written without a trace.
_OF_ONE_MACHINE = "ext3", "ext4", "xfs", "btrfs", "zfs", "f2fs", "overlay", "tmpfs"


def shows_every_write(descriptor: int) -> bool:
    """Whether any later write to this file will move its change time, which no program can set back.

    The descriptor is open only for reading, and holds no lease.
    """
    if sys.platform != "linux":
        return True
    status = os.fstat(descriptor)
    kind = _file_system(status.st_dev)
    if kind in _IN_MEMORY or (status.st_ctime_ns == status.st_mtime_ns and kind.startswith(_WITHOUT_CHANGE_TIME)):
        return False
    # A writer with a mapping moves no time. Only a lease tells of one, and its signal must not be a deadly one.
    try:
        fcntl.fcntl(descriptor, fcntl.F_SETSIG, signal.SIGURG)
        fcntl.fcntl(descriptor, fcntl.F_SETLEASE, fcntl.F_RDLCK)
        fcntl.fcntl(descriptor, fcntl.F_SETLEASE, fcntl.F_UNLCK)
    except OSError as error:  # NFS refuses every lease with the same error.
        return not isinstance(error, BlockingIOError) or kind.startswith(("nfs", "cifs"))
    return True


@lru_cache(maxsize=4)
def is_on_own_disk(folder: str) -> bool:
    """Whether a folder, which need not exist yet, is known not to lie on a network."""
    try:
        return _file_system(os.stat(folder).st_dev) in _OF_ONE_MACHINE
    except OSError:
        return (parent := os.path.dirname(folder)) != folder and is_on_own_disk(parent)


@cache
def _file_system(device: int) -> str:
    """The type of the one with this device number, as Linux names it. It is empty on other systems."""
    if sys.platform == "linux":
        number = f"{os.major(device)}:{os.minor(device)}"
        for line in system_text("/proc/self/mountinfo").split("\n"):
            if number in line and (fields := line.split(" "))[2] == number:
                return fields[fields.index("-") + 1]
    return ""
