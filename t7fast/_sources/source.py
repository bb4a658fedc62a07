"""From a path, a URL, a stream or a buffer to a Source: the bytes of a Torch7 file, in memory or mapped.

A caller says what it will `use` the source for, which decides how the bytes are best brought in:

    "load"     All of it is built at once, and then it is dropped.
    "browse"   It stays open, and parts of it are read.
    "share"    The same, in many processes, which share a mapping however small it is.
    "check"    As "browse", and whatever it is packed in has to be sound too.
"""

from __future__ import annotations

import errno
import io
import os
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cache
from itertools import chain
from typing import TYPE_CHECKING, Any

from .._base.errors import MEMORY_LIMITS, T7Error
from .._base.files import PATH_TYPES, FilePath, is_url, name_of
from .._base.options import Options
from .._base.text import byte_size
from .._base.threads import no_fork
from .descriptors import READ_FLAGS, WatchedFile, watch_file_object
from .memory import Memory
from .origin import CHUNK_SIZE, MIN_IDENTIFIED_SIZE, Buffer, LocalFile, OpenFile, Origin

if TYPE_CHECKING:
    from typing import Literal

    from .._base.files import Readable

    Use = Literal["load", "browse", "share", "check"]

MAP_THRESHOLD = 16 << 20
MIN_ON_DEMAND_SIZE = 128 << 10  # Below this, a second copy costs less than further system calls.


class Source:
    """A file's bytes, and what is known about where they came from."""

    had_crlf = False

    def __init__(self, memory: Memory, origin: Origin) -> None:
        self.memory = memory
        self.label, self.home = origin.label, origin.home  # The origin itself may hold a descriptor.
        self.identity = origin.identity
        self.compression, self.cut_short = origin.compression, origin.cut_short
        self.lost_member, self.reserved_zeros = origin.lost_member, origin.reserved_zeros

    @property
    def name(self) -> str:
        """For messages."""
        return name_of(self.label)

    def rewritten(self, chunks: Iterable[bytes], options: Options) -> Source:
        """The same source with other bytes."""
        return self.moved_to(memory_of(spool(chunks, self.label, options), options, "browse"))

    def moved_to(self, memory: Memory) -> Source:
        result = Source.__new__(Source)
        vars(result).update(vars(self), memory=memory)
        return result

    def chunks(self, start: int = 0) -> Iterator[bytes]:
        return (self.memory.read(offset, CHUNK_SIZE) for offset in range(start, self.memory.size, CHUNK_SIZE))


# Opening


def open_source(file: FilePath | Readable, options: Options, use: Use = "browse") -> Source:
    """The Torch7 file that a path, a URL or a binary file object is or holds."""
    opened = open_local(file, options, use) if isinstance(file, PATH_TYPES) else open_stream(file, options, use)
    if opened is not None and _is_binary_torch7(opened[0]):
        return Source(*opened)
    with no_fork:
        from .. import _unpack

    return _unpack.open_source(file, opened, options, use)


def from_buffer(buffer: Any, options: Options) -> Source:
    if isinstance(buffer, str):
        raise TypeError("loads takes bytes; use load for a path")
    view = memoryview(buffer)
    return source_of(Buffer(Memory.borrow(view if view.c_contiguous else view.tobytes()), None), options, "load")


def lasting_path(path: FilePath) -> str:
    """A path that means the same after a change of directory, found without asking the file system about it."""
    name = os.fsdecode(path)
    return name if os.path.isabs(name) or is_url(path) else os.path.join(os.getcwd(), name)


def source_of(origin: Origin, options: Options, use: Use) -> Source:
    """The Torch7 file that an origin is or holds."""
    memory = memory_of(origin, options, use)
    if _is_binary_torch7(memory):
        return Source(memory, origin)
    with no_fork:
        from .. import _unpack

    return _unpack.unwrap(memory, origin, options, use)


def _is_binary_torch7(memory: Memory) -> bool:
    return memory.peek(0, 1) < b"\x09"  # Its first tag.


def open_local(path: FilePath, options: Options, use: Use) -> tuple[Memory, Origin] | None:
    """The bytes of a local file as they are, or None if the path leads to none."""
    if isinstance(path, bytes) and b"\0" in path:
        raise TypeError("load takes a path or a file object; use loads for bytes")
    if is_url(path):
        return None
    try:
        file = WatchedFile(os.open(path, READ_FLAGS), path, path)
    except OSError:
        return None
    if not (size := file.size):
        return None if file.is_folder else _spooled(io.FileIO(file.fileno(), closefd=False), path, options, use)
    origin = LocalFile(path, size, file.stamp)
    memory = _memory_of_file(file, 0, size, options, use)
    # A load has use for the cache only if it unpacks, and then only if the file has had to settle anyway.
    if use != "load" or (size >= MIN_ON_DEMAND_SIZE and not _is_binary_torch7(memory)):
        origin.pin(memory)
        origin.identity = origin.identity_in(file) if options.cache else None
    return memory, origin


def open_stream(stream: Any, options: Options, use: Use) -> tuple[Memory, Origin]:
    if isinstance(stream, io.TextIOBase):
        raise TypeError("the file must be opened in binary mode ('rb'); for standard input, pass sys.stdin.buffer")
    if not hasattr(stream, "read"):
        raise TypeError(f"expected a path or a binary file object, not {type(stream).__name__}")
    label = getattr(stream, "name", None)
    # Exact types only: wrappers such as GzipFile report the descriptor of a file with other bytes in it.
    raw = stream.raw if type(stream) in (io.BufferedReader, io.BufferedRandom) else stream
    if type(raw) is io.FileIO and stream.readable() and stream.seekable():
        stream.flush()
        if (file := watch_file_object(stream.fileno(), label)) and file.size > stream.tell():
            origin = OpenFile(file, stream.tell(), file.size, label)
            stream.seek(file.size)
            return memory_of(origin, options, use), origin
    return _spooled(stream, label, options, use)


def _spooled(stream: Readable, label: Any, options: Options, use: Use) -> tuple[Memory, Origin]:
    origin = spool(_read_chunks(stream), label, options)
    return memory_of(origin, options, use), origin


def _read_chunks(stream: Readable) -> Iterator[bytes]:
    while (chunk := stream.read(CHUNK_SIZE)) != b"":
        if chunk is None:
            raise BlockingIOError("the stream has no data ready; t7fast reads blocking streams only")
        if isinstance(chunk, str):
            raise TypeError("the file must be opened in binary mode ('rb')")
        yield chunk


def spool(chunks: Iterable[bytes], label: Any, options: Options) -> Origin:
    """Collect a little in memory, and a lot in a temporary file that lasts as long as anything reads it."""
    chunks = iter(chunks)
    held = bytearray()
    for chunk in chunks:
        held += chunk
        if len(held) >= MAP_THRESHOLD:
            break
    if not held or (len(held) < MAP_THRESHOLD and not options.mmap):
        return Buffer(Memory.copy_of(held), label)
    with no_fork:
        from .temporary import temporary_copy

    return temporary_copy(chain([held], chunks), label)


# How the bytes get into memory, and whether arrays may lie on them


def memory_of(origin: Origin, options: Options, use: Use) -> Memory:
    """Memory that is shared with no other reader of the origin's file, so that patches and edits stay its own."""
    if isinstance(origin, Buffer):
        return origin.memory
    if (found := origin.descriptor()) is not None:
        return _memory_of_file(found[0], found[1], found[1] + origin.size, options, use)
    if not origin.is_remote or use == "load" or not origin.size:
        return memory_of(spool(origin.chunks(), origin.label, options), options, use)
    if origin.size < MAP_THRESHOLD:
        return Memory.on_demand(origin)
    with no_fork:
        from .temporary import Spill

    return Memory.on_demand(origin, Spill(origin.size))


def _memory_of_file(file: WatchedFile, start: int, end: int, options: Options, use: Use) -> Memory:
    """A small file is read whole, so that it holds no descriptor; unless all of it is to be loaded.

    Then each large storage is better read straight into its array.
    """
    size = end - start
    if not size:
        return Memory.copy_of(bytearray())
    try:
        if options.mmap or (options.mmap is None and (size >= MAP_THRESHOLD or use == "share")):
            try:
                memory = Memory.map(file, start, end)
            except OSError:
                if options.mmap:
                    raise
            else:
                file.keep(needs_descriptor=use == "load")
                if file.is_entry and use != "load":
                    with suppress(OSError):
                        memory.lease(memory_for_moved_entries())
                return memory
        if size < (MIN_ON_DEMAND_SIZE if use == "load" else MAP_THRESHOLD):
            if use != "load" and size >= MIN_IDENTIFIED_SIZE:
                file.settle()
            return Memory.read_file(file, start, end)
        file.keep(needs_descriptor=use == "load" or not file.has_path)
        return Memory.on_demand(OpenFile(file, start, end, None))
    except OSError as error:
        if error.errno != errno.ENOMEM:
            raise
        raise OSError(
            errno.ENOMEM,
            f"there is no room to map its {size:,} bytes. The process is at {MEMORY_LIMITS}: "
            "raise that, or keep fewer files and arrays open",
            file.name,
        ) from None


def lend(memory: Memory, insist: bool) -> bool:
    """Whether arrays may be views on this memory: it is a mapping, and is protected or the caller will `insist`."""
    try:
        return memory.mapped and memory.lend(insist, _memory_for_moved_pages())
    except OSError:
        if insist:
            raise
        return False


def lent_part(memory: Memory, start: int, end: int, insist: bool) -> Memory | None:
    """A mapping of part of a mapped file for one caller's arrays, or None if it cannot be had or protected."""
    try:
        part = memory.map_again(start, end)
    except (OSError, T7Error):
        return None
    with suppress(T7Error):  # An entry of the cache has changed, but `memory` has not. For a file, its guard raises.
        return part if lend(part, insist) else None
    return None


def require_memory(size: int, name: str) -> None:
    """Refuse at once to copy what would have been mapped, if the system would kill the process for it."""
    if size >= MAP_THRESHOLD and size > (available := _available_memory()):
        raise T7Error(
            f"{name} cannot be protected from being rewritten while it is mapped, and its {byte_size(size)} do not fit "
            f"in the {byte_size(available)} of free memory. Read it in parts with t7fast.open or t7fast.Dataset, or "
            "pass mmap=True if nothing will write to it."
        )


def _available_memory() -> int:
    with no_fork:
        from .._base.space import available_memory

    return available_memory()


@cache
def _memory_for_moved_pages() -> int:
    return _available_memory() // 2


def memory_for_moved_entries() -> int:
    """Only an accident writes to an entry of the cache, so no worker spends time on a closer figure."""
    with no_fork:
        from .._base.space import total_memory

    return total_memory() // 2
