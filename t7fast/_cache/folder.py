"""The cache's folder: where it is, what its files are called, and which of them go when it is full.

The files of an entry share a *stem*: a tag for the machine, and the digest of the key. No other file is ever touched.
"""

from __future__ import annotations

import errno
import hashlib
import os
import re
import shutil
import time
from collections import deque
from contextlib import suppress
from functools import lru_cache

import platformdirs

from .._base import VERSION
from .._base.text import parse_size
from .._sources.disks import is_on_own_disk
from .._sources.origin import Identity, host_name

FORMAT = 4  # Raise it with any change to what an entry holds or to what a scan or a survey finds.
DEFAULT_SIZE = "32GB"
# On a network, a file that one machine removes vanishes under the mappings of the others.
FOREIGN_LIFETIME = 30 * 24 * 3600
LISTING_SHARE = 20  # A listing serves for this many times as long as it took, so that n entries do not cost n squared.
MAX_RELISTED = 100  # So few entries are listed for each write, which keeps the limit exact.

_FILE_NAME = re.compile(r"([0-9a-f]{8}-[0-9a-f]{32})\.(?:json|lock|[0-9a-f]{16}\.(?:bin|new))")


def cache_folder() -> str:
    return os.path.abspath(os.path.expanduser(os.environ.get("T7FAST_CACHE_DIR") or _default_folder()))


def _default_folder() -> str:
    folder = platformdirs.user_cache_dir("t7fast", appauthor=False)
    if not os.path.isabs(folder):  # It would land in the working directory.
        raise FileNotFoundError(errno.ENOENT, "this user has no home folder; set T7FAST_CACHE_DIR")
    return folder


def size_limit() -> int:
    text = os.environ.get("T7FAST_CACHE_SIZE") or DEFAULT_SIZE
    if (size := parse_size(text)) is None:
        raise ValueError(f"T7FAST_CACHE_SIZE must be a number of bytes, such as 5000000 or 200GB, not {text!r}")
    return size


def stem_of(key: Identity, folder: str) -> str:
    return f"{_machine_tag(folder)}-{_digest(ascii((VERSION, FORMAT, key.parts)), 16)}"


def _machine_tag(folder: str) -> str:
    """The name counts only where it must, since each container on a machine has another."""
    return _digest(ascii(None if is_on_own_disk(folder) else host_name()), 4)


def _digest(text: str, size: int) -> str:
    return hashlib.blake2b(text.encode(), digest_size=size).hexdigest()


class StoredEntry:
    """The files with one stem, whole or not."""

    def __init__(self, folder: str, stem: str) -> None:
        self.folder, self.stem = folder, stem
        self.paths: list[str] = []
        self.size = 0
        self.last_used = 0.0

    @property
    def may_be_removed(self) -> bool:
        return self.stem.startswith(_machine_tag(self.folder)) or time.time() - self.last_used > FOREIGN_LIFETIME

    def remove(self) -> None:
        """A process that has the entry mapped keeps it. Windows refuses to remove such a file."""
        for path in self.paths:
            with suppress(OSError):
                os.unlink(path)


def stored_size(status: os.stat_result) -> int:
    """Without a file's holes, where the system tells of them."""
    return min(status.st_size, getattr(status, "st_blocks", status.st_size) * 512)


def stored_entries(folder: str) -> list[StoredEntry]:
    """The least recently used first."""
    entries: dict[str, StoredEntry] = {}
    with suppress(FileNotFoundError, NotADirectoryError), os.scandir(folder) as files:
        for file in files:
            if match := _FILE_NAME.fullmatch(file.name):
                with suppress(FileNotFoundError):
                    status = file.stat(follow_symlinks=False)
                    entry = entries.setdefault(match[1], StoredEntry(folder, match[1]))
                    entry.paths.append(file.path)
                    entry.size += stored_size(status)
                    entry.last_used = max(entry.last_used, status.st_mtime)
    return sorted(entries.values(), key=lambda entry: entry.last_used)


def clear(folder: str) -> None:
    for entry in stored_entries(folder):
        if entry.may_be_removed:
            entry.remove()


class Ledger:
    """This process's account of a folder. Threads race on it, which at worst removes an entry too many or too few."""

    def __init__(self, folder: str) -> None:
        self._folder = folder
        self._good_until = 0.0
        self._removable: deque[StoredEntry] = deque()
        self._removable_size = self._fixed_size = 0

    def room(self, stem: str) -> int:
        """How large a new entry could be if all others gave way."""
        self._refresh(stem)
        return min(size_limit() - self._fixed_size, self._spare_disk() + self._removable_size)

    def free_disk(self, size: int) -> None:
        """Let `size` more bytes be written without taking any of the disk's last tenth."""
        while size > self._spare_disk():
            self._remove_oldest()

    def admit(self, stem: str, path: str, size: int) -> None:
        """Make way for the entry whose data is at `path`, and remove what other attempts at it have left."""
        if (earlier := self._refresh(stem)) is not None:
            earlier.paths = [other for other in earlier.paths if other != path and not other.endswith(".lock")]
            earlier.remove()
        while self._fixed_size + self._removable_size + size > size_limit():
            self._remove_oldest()
        self._fixed_size += size

    def _spare_disk(self) -> int:
        usage = shutil.disk_usage(self._folder)
        return usage.free - usage.total // 10 if usage.total else size_limit()  # Some networks give no sizes.

    def _remove_oldest(self) -> None:
        try:
            entry = self._removable.popleft()
        except IndexError:
            self._good_until = 0
            raise OSError(errno.ENOSPC, "the cache is full") from None
        entry.remove()
        self._removable_size -= entry.size

    def _refresh(self, own_stem: str) -> StoredEntry | None:
        """Lists the folder, unless that was just done. Gives the files with this stem, which are not counted."""
        if (start := time.monotonic()) < self._good_until:
            return None
        own, removable, fixed_size = None, [], 0
        for entry in stored_entries(self._folder):
            if entry.stem == own_stem:
                own = entry
            elif entry.may_be_removed:
                removable.append(entry)
            else:
                fixed_size += entry.size
        self._removable, self._fixed_size = deque(removable), fixed_size
        self._removable_size = sum(entry.size for entry in removable)
        took = time.monotonic() - start
        self._good_until = start + LISTING_SHARE * took if len(removable) > MAX_RELISTED else 0
        return own


ledger_of = lru_cache(maxsize=4)(Ledger)
