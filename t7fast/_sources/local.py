"""Chooses how the bytes of a local file get into memory."""

import errno
from typing import Any, Protocol

from .._base.errors import MEMORY_LIMITS
from .._base.files import name_of
from .._base.options import Options
from .memory import Memory
from .ranges import FileRanges

MAP_THRESHOLD = 16 << 20
MIN_ON_DEMAND_SIZE = 128 << 10  # Below this, a second copy costs less than further system calls.


class Store(Protocol):
    """Bytes of which any stretch can be opened as if it were a file."""

    def part(self, start: int, end: int, options: Options, name: str, at_once: bool = False) -> Memory: ...


def memory_of(descriptor: int, start: int, end: int, options: Options, label: Any, at_once: bool = False) -> Memory:
    """A small file is read whole, so that it holds no descriptor; unless all of it is to be built `at_once`.

    Then each large storage is better read straight into its array.
    """
    size = end - start
    if not size:
        return Memory.copy_of(bytearray())
    try:
        if options.mmap or (options.mmap is None and (size >= MAP_THRESHOLD or options.maps_small_files)):
            try:
                return Memory.map(descriptor, start, end)
            except OSError:
                if options.mmap:
                    raise
        if size < (MIN_ON_DEMAND_SIZE if at_once else MAP_THRESHOLD):
            return Memory.read_file(descriptor, start, end)
        return Memory.on_demand(FileRanges(descriptor, start, size, name_of(label)))
    except OSError as error:
        if error.errno != errno.ENOMEM:
            raise
        raise OSError(
            errno.ENOMEM,
            f"there is no room to map its {size:,} bytes. The process is at {MEMORY_LIMITS}: "
            "raise that, or keep fewer files and arrays open",
            name_of(label),
        ) from None
