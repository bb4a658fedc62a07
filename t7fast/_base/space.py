"""How much room there is on a disk and in memory, so that work which would not fit is refused before it starts."""

import errno
import os
import sys
from contextlib import suppress

from .text import byte_size
from .threads import no_fork


def require_space(folder: str | os.PathLike[str], size: int, what: str) -> None:
    """Raise OSError (ENOSPC) unless `folder` has room for `size` more bytes. `what` is the message's subject."""
    with no_fork:
        import shutil

    usage = shutil.disk_usage(folder)
    # Some network and FUSE file systems give no sizes at all, which reads as a disk of 0 bytes.
    if usage.total and size > usage.free:
        raise OSError(
            errno.ENOSPC,
            f"{what} needs at least {byte_size(size)}, but only {byte_size(usage.free)} is free in "
            f"{os.path.abspath(folder)}",
        )


def total_memory() -> int:
    """Of the machine, in bytes. Windows needs no figure: there an allocation fails cleanly."""
    if sys.platform == "win32":
        return sys.maxsize
    return os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")


def available_memory() -> int:
    """About how many more bytes this process can fill."""
    sizes = [total_memory()]
    words = system_text("/proc/meminfo").split()
    if free := [int(words[words.index(name) + 1]) for name in ("MemAvailable:", "SwapFree:") if name in words]:
        sizes = [sum(free) * 1024]
    # A container or a batch job has a limit of its own, in either version of Linux's control groups.
    for line in system_text("/proc/self/cgroup").splitlines():
        controller, _, group = line.partition(":")[2].partition(":")
        if controller not in ("", "memory"):
            continue
        steps, name = group.split("/"), "memory.limit_in_bytes" if controller else "memory.max"
        limits = (
            system_text(f"/sys/fs/cgroup/{controller}{'/'.join(steps[: i + 1])}/{name}") for i in range(len(steps))
        )
        sizes += [int(limit) for limit in limits if limit.strip().isdecimal()]
    return min(sizes)


def available_mappings() -> int:
    """How many more mappings this process can make. Only Linux has a limit, but no system is asked for more."""
    limit = system_text("/proc/sys/vm/max_map_count").strip() or 65_530
    return int(limit) - system_text("/proc/self/maps").count("\n")


def system_text(path: str) -> str:
    """What a file in /proc or /sys says, or nothing. A file object would take longer to make than the read does."""
    data = b""
    with suppress(OSError):
        descriptor = os.open(path, os.O_RDONLY)
        try:
            while more := os.read(descriptor, 1 << 16):
                data += more
        finally:
            os.close(descriptor)
    return os.fsdecode(data)
