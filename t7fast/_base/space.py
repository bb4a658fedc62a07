"""How much room there is on a disk and in memory, so that work which would not fit is refused before it starts."""

import errno
import os
import re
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


def available_memory() -> int:
    """About how many more bytes this process can fill. Windows needs no figure: there an allocation fails cleanly."""
    if sys.platform == "win32":
        return sys.maxsize
    sizes = [os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")]
    if free := re.findall(r"(?:MemAvailable|SwapFree): *(\d+) kB", _text_of("/proc/meminfo")):
        sizes = [sum(map(int, free)) * 1024]
    # A container or a batch job has a limit of its own, in either version of Linux's control groups.
    for controller, group in re.findall(r"(?m)^\d+:(|memory):(.*)$", _text_of("/proc/self/cgroup")):
        steps, name = group.split("/"), "memory.limit_in_bytes" if controller else "memory.max"
        limits = (_text_of(f"/sys/fs/cgroup/{controller}{'/'.join(steps[: i + 1])}/{name}") for i in range(len(steps)))
        sizes += [int(limit) for limit in limits if limit.strip().isdecimal()]
    return min(sizes)


def available_mappings() -> int:
    """How many more mappings this process can make. Only Linux has a limit, but no system is asked for more."""
    limit = _text_of("/proc/sys/vm/max_map_count").strip() or 65_530
    return int(limit) - _text_of("/proc/self/maps").count("\n")


def _text_of(path: str) -> str:
    with suppress(OSError), open(path, "rb") as file:
        return os.fsdecode(file.read())
    return ""
