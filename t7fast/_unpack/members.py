"""What tar and zip have in common: how to recognise one, its index of members, and which are Torch7 files."""

from __future__ import annotations

import io
import os
import posixpath
import re
from collections.abc import Callable, Iterable, Iterator
from itertools import islice
from typing import Any, NamedTuple, Protocol

from .._base.errors import T7Error
from .._base.text import printable
from .._sources.memory import Memory
from .._sources.origin import Origin

MAX_LISTED = 50
TAR_BLOCK_SIZE = 512
ZIP_SPANNING_MARK = b"PK\x07\x08"  # `zip -s` puts it first, even where all fits in one piece.
_CHECKSUM = slice(148, 156)
HEAD_SIZE = 32

_TORCH7_SUFFIXES = (".t7", ".t7b", ".t7a", ".th", ".net")
_DOUBTFUL_SUFFIXES = ("", ".dat", ".bin", ".asc", ".ascii", ".model", ".pth", ".pt")
_PYTORCH_MARKS = ({"data.pkl", "version"}, {"constants.pkl"}, {"model.json", "version"}, {"sys_info", "storages"})
# A table or an object with index 1. Looser signs would match lists of labels, and .DS_Store.
_BEGINNING = re.compile(
    rb"[\x03\x04]\0\0\0\x01\0\0\0|\0\0\0[\x03\x04]\0\0\0\x01"
    rb"|[34]\r?\n1\r?\n\d+\r?\n(V \d|torch\.|2\r?\n\d+\r?\n[^\d\s])"
)


class Member(Protocol):
    """A file or a symbolic link in an `archive`. Its methods take the `name` to call it by in errors."""

    @property
    def size(self) -> int: ...

    @property
    def is_link(self) -> bool: ...

    def link_target(self, archive: Origin, name: str) -> str: ...

    def head(self, archive: Origin, name: str, size: int) -> bytes: ...

    def contents(self, archive: Origin, name: str, keep: Callable[[Iterator[bytes]], Origin]) -> Origin:
        """A slice of the archive; or what `keep` makes of the unpacked bytes, with its `compression` set."""

    def checked(self, chunks: Iterator[bytes], name: str) -> Iterator[bytes] | None:
        """Its contents as they pass, and an error at their end if their checksum is wrong. None if it has none."""


class Index(NamedTuple):
    entries: dict[str, Member]  # By plain name. Of two with one name the later counts, as it does on extraction.
    fault: T7Error | None = None  # Why there may be further members that cannot be found.


def steps_of(path: str) -> list[str]:
    return [step for step in path.split("/") if step not in ("", ".")]


def plain_name(path: str) -> str:
    """Without the "./" of `tar -C folder .`, and without a leading slash."""
    return "/".join(steps_of(path))


def listed(names: Iterable[str]) -> str:
    names = list(names)
    more = f" and {len(names) - MAX_LISTED:,} more" if len(names) > MAX_LISTED else ""
    return ", ".join(printable(name, 200) for name in names[:MAX_LISTED]) + more


def leading(chunks: Iterator[bytes], size: int) -> bytes:
    head = b""
    while len(head) < size and (chunk := next(chunks, None)) is not None:
        head += chunk[: size - len(head)]
    return head


class MemoryStream(io.RawIOBase):
    """A seekable file over a Memory or an Origin, for the standard library's archive readers."""

    def __init__(self, memory: Memory | Origin) -> None:
        self._memory = memory
        self._position = 0
        self.error: OSError | None = None  # Of a failed read, which those readers may swallow.

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        self._position = max(0, offset + (0, self._position, self._memory.size)[whence])
        return self._position

    def read(self, size: int = -1) -> bytes:
        """It allocates no more than there is, whatever size a header claims."""
        left = max(self._memory.size - self._position, 0)
        try:
            data = self._memory.read(self._memory.size - left, left if size < 0 else min(size, left))
        except OSError as error:
            self.error = error
            raise
        self._position += len(data)
        return data

    def readinto(self, buffer: Any) -> int:
        data = self.read(len(buffer))
        buffer[: len(data)] = data
        return len(data)


def archive_kind(head: bytes) -> str | None:
    if head.startswith((b"PK\x03\x04", b"PK\x05\x06", ZIP_SPANNING_MARK + b"PK\x03\x04")):
        return "zip"
    return "tar" if _is_tar_header(head[:TAR_BLOCK_SIZE]) else None


def has_tar_signature(head: bytes) -> bool:
    return head[257:262] == b"ustar"


def _is_tar_header(block: bytes) -> bool:
    """By its checksum, since the oldest format has no signature and a Torch7 string may hold one."""
    digits = block[_CHECKSUM].strip(b" \0")
    if len(block) < TAR_BLOCK_SIZE or not digits or digits.strip(b"01234567"):
        return False
    return int(digits, 8) == sum(block) - sum(block[_CHECKSUM]) + sum(b" " * 8)


def torch7_members(entries: dict[str, Member], head_of: Callable[[str], bytes]) -> list[str]:
    """Those with Torch7's suffixes. Others are looked into only until it is clear that there are several."""
    if is_another_format(entries):
        return []
    # By identity, so that hard links count once.
    files = {id(entry): name for name, entry in reversed(entries.items()) if _may_hold_data(name, entry)}
    suffixes = {name: _suffix(name) for name in reversed(files.values())}

    def by_content(names: Iterable[str], count: int) -> list[str]:
        return list(islice((name for name in names if _BEGINNING.match(head_of(name))), max(count, 0)))

    found = [name for name, suffix in suffixes.items() if suffix in _TORCH7_SUFFIXES]
    found += by_content((name for name, suffix in suffixes.items() if suffix in _DOUBTFUL_SUFFIXES), 2 - len(found))
    return found or by_content((name for name, suffix in suffixes.items() if suffix not in _DOUBTFUL_SUFFIXES), 2)


def is_another_format(names: Iterable[str]) -> bool:
    """Whether this is how NumPy or PyTorch saves one object. PyTorch's raw storages can begin with any bytes."""
    leaves = {posixpath.basename(name) for name in names}
    if leaves and all(leaf.endswith(".npy") for leaf in leaves):
        return True
    return any(marks <= leaves for marks in _PYTORCH_MARKS)


def _may_hold_data(name: str, entry: Member) -> bool:
    """macOS keeps the attributes of x.t7 in ._x.t7."""
    return entry.size > 0 and not entry.is_link and not posixpath.basename(name).startswith("._")


def _suffix(name: str) -> str:
    return posixpath.splitext(re.sub(r"\.(gz|bz2|xz)\Z", "", name.lower()))[1]
