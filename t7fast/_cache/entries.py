"""One entry on the disk: a file of data, and a *note* in JSON that describes it and appears last, by a rename.

The note's *seal* is the state of the data file as it was written, so that any later write shows without a pass over
it. Nothing waits for the disk, and so a crash can lose pages: the first use after a reboot checks the data's sum.
"""

from __future__ import annotations

import json
import os
import sys
import time
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import numpy as np
from numpy.typing import NDArray
from zlib_ng import zlib_ng

from .._sources.descriptors import READ_FLAGS, WatchedFile
from .._sources.memory import Memory
from .._sources.origin import CHUNK_SIZE, Identity, OpenFile
from .._sources.source import memory_for_moved_entries
from .folder import StoredEntry, cache_folder, ledger_of, stem_of, stored_size

ALIGNMENT = 64
MIN_MAPPED_SIZE = 256 << 10  # Less is not worth a mapping and a descriptor.
NOTE_ALLOWANCE = 4096
WRITE_SIZE = 4 << 20  # It is still in the processor's cache when it is summed.
MAX_CLOCK_DRIFT = 2  # In seconds. A greater change in the time of the boot may be a reboot.

_NEW_FILE = os.O_RDWR | os.O_CREAT | os.O_EXCL | getattr(os, "O_BINARY", 0)


class Entry:
    """It stays valid once it is open, whatever becomes of the folder."""

    def __init__(self, file: WatchedFile, note: dict[str, Any]) -> None:
        self._file, self._layout = file, note["arrays"]
        self.size: int = file.size
        self.facts: dict[str, Any] = note["facts"]

    def origin(self, label: Any) -> OpenFile:
        return OpenFile(self._file, 0, self.size, label)

    def memory(self) -> Memory:
        """A new private mapping, whose pages all processes share; or a copy of a small entry."""
        if self.size < MIN_MAPPED_SIZE:
            return Memory.read_file(self._file, 0, self.size)
        memory = Memory.map(file := self._file.duplicate(), 0, self.size)
        file.keep(needs_descriptor=False)
        memory.lend(True, memory_for_moved_entries())
        return memory

    def arrays(self, memory: Memory | None = None) -> dict[str, NDArray[Any]]:
        """Read-only arrays on one `memory` of this entry."""
        data: Any = self.memory() if memory is None else memory
        return {name: np.ndarray(shape, dtype, data, start) for name, (dtype, shape, start) in self._layout.items()}


class Slot:
    """Where the entry for a key is, or would be."""

    def __init__(self, key: Identity) -> None:
        self.key, self.folder = key, cache_folder()
        self.stem = stem_of(key, self.folder)

    def path(self, suffix: str) -> str:
        return os.path.join(self.folder, f"{self.stem}.{suffix}")

    def open(self) -> Entry:
        """Raises OSError or ValueError unless there is a sound entry."""
        note = _read_note(self.folder, self.stem)
        file = _open_data(path := self.path(note["suffix"]))
        if list(file.state()) != note["seal"]:
            raise ValueError("the entry has been changed")
        entry = Entry(file, note)
        if note["boot"] is not None and abs(note["boot"] - _boot_time()) > MAX_CLOCK_DRIFT:
            if _sum_of(file) != note["sum"]:
                raise ValueError("the entry did not reach the disk whole")
            # It may have been only the clock. Windows syncs only for a writer, who on Linux would break the leases.
            with suppress(OSError), open(path, "r+b" if sys.platform == "win32" else "rb") as data:
                os.fsync(data.fileno())
                self.write_note(note | {"boot": None})
        with suppress(OSError):
            os.utime(self.path("json"))  # For the order of eviction.
        return entry

    def write_note(self, note: dict[str, Any]) -> None:
        text, path = json.dumps(note).encode(), self.path(f"{os.urandom(8).hex()}.new")
        try:
            with open(os.open(path, _NEW_FILE, 0o600), "wb") as file:
                file.write(b"[%10d,%b]" % (zlib_ng.crc32(self.stem.encode() + text), text))
            os.replace(path, self.path("json"))
        finally:
            with suppress(OSError):
                os.unlink(path)


def _read_note(folder: str, stem: str) -> dict[str, Any]:
    with open(os.path.join(folder, f"{stem}.json"), "rb", buffering=0) as file:
        owner, data = os.fstat(file.fileno()).st_uid, file.readall()
    if hasattr(os, "geteuid") and owner != os.geteuid():
        raise PermissionError("the entry is another user's")
    if data[:12] + data[-1:] != b"[%10d,]" % zlib_ng.crc32(stem.encode() + data[12:-1]):
        raise ValueError("the note is damaged")
    note: dict[str, Any] = json.loads(data[12:-1])
    return note


def _open_data(path: str) -> WatchedFile:
    return WatchedFile(os.open(path, READ_FLAGS), path, None, is_entry=True)


def describe(stored: StoredEntry) -> tuple[str, str]:
    """What an entry holds, and the name of its source."""
    try:
        note = _read_note(stored.folder, stored.stem)
    except (OSError, ValueError):
        return "unfinished", ""
    return note["kind"], note["source"]


class Draft:
    """An entry that is being written. Its methods raise OSError if the cache cannot take it."""

    def __init__(self, slot: Slot, least_size: int) -> None:
        os.makedirs(slot.folder, 0o700, exist_ok=True)
        self._slot, self._ledger = slot, ledger_of(slot.folder)
        self._room = self._ledger.room(slot.stem) - NOTE_ALLOWANCE
        self._require_room(least_size)
        self._suffix = f"{os.urandom(8).hex()}.bin"  # Builders without a lock must not meet in one file.
        self._path = slot.path(self._suffix)
        self._file = open(os.open(self._path, _NEW_FILE, 0o600), "r+b", buffering=0)  # noqa: SIM115
        self._layout: dict[str, tuple[str, tuple[int, ...], int]] = {}
        self._sum = self.size = 0
        self._holes = 0  # The bytes that are skipped and take no room.
        self._has_holes = False
        self._is_published = False

    def begin_array(self, name: str, dtype: np.dtype[Any], shape: tuple[int, ...]) -> None:
        self.append(bytes(-self.size % ALIGNMENT))
        self._layout[name] = dtype.str, shape, self.size

    def add_array(self, name: str, array: NDArray[Any]) -> None:
        self.begin_array(name, array.dtype, array.shape)
        self.append(np.ascontiguousarray(array))

    def expect_holes(self, size: int) -> None:
        """Before anything is written: so many bytes will be skipped. Some file systems store those as zeros."""
        self._file.truncate(CHUNK_SIZE)
        self._has_holes = stored_size(os.fstat(self._file.fileno())) < CHUNK_SIZE
        self._file.truncate(0)
        self._require_room(0 if self._has_holes else size)

    def skip_to(self, offset: int) -> None:
        if self._has_holes:
            self._holes += offset - self.size
        else:
            self._ledger.free_disk(offset - self.size)
        self.size = self._file.seek(offset)

    def append(self, data: bytes | memoryview | NDArray[Any]) -> None:
        """After an error, `size` still counts only the earlier data."""
        flat = data.reshape(-1).view(np.uint8) if isinstance(data, np.ndarray) else np.frombuffer(data, np.uint8)
        self._require_room(self.size - self._holes + flat.size)
        self._ledger.free_disk(flat.size)
        done = 0
        while done < flat.size:
            piece = flat[done : done + WRITE_SIZE]
            piece = piece[: self._file.write(piece.data)]
            self._sum += _word_sum(piece, self.size + done)
            done += piece.size
        os.close(os.dup(self._file.fileno()))  # NFS tells of a full disk or quota only at a close.
        self.size += done

    def read_back(self) -> Iterator[bytes]:
        self._file.seek(0)
        return (self._file.read(min(CHUNK_SIZE, self.size - start)) for start in range(0, self.size, CHUNK_SIZE))

    def publish(self, kind: str, source: str, facts: dict[str, Any]) -> Entry:
        written, self._file = self._file, open(self._path, "rb", buffering=0)  # noqa: SIM115
        written.close()  # Windows may set a file's times only now.
        os.utime(self._path, (0, 0))  # So that a write shows even within the same tick of the clock.
        file = _open_data(self._path)
        note = {
            "kind": kind, "source": source, "facts": facts, "arrays": self._layout, "suffix": self._suffix,
            "seal": file.state(), "sum": self._sum % 2**64, "boot": _boot_time(),
        }  # fmt: skip
        size = max(stored_size(os.fstat(file.fileno())), self.size - self._holes)
        self._ledger.admit(self._slot.stem, self._path, size + max(NOTE_ALLOWANCE, len(json.dumps(note))))
        self._slot.write_note(note)
        self._is_published = True
        self._file.close()
        return Entry(file, note)

    def discard(self) -> None:
        with suppress(OSError):
            self._file.close()
        if not self._is_published:
            with suppress(OSError):
                os.unlink(self._path)

    def _require_room(self, size: int) -> None:
        if size > self._room:
            raise OSError("the entry would not fit in the cache")


def _word_sum(data: NDArray[np.uint8], offset: int) -> int:
    """What bytes at this offset add to the sum of a file's 64-bit words. A CRC would take longer than the write."""
    start = min(-offset % 8, data.size)
    end = data.size - (data.size - start) % 8
    head, tail = (int.from_bytes(part.tobytes(), "little") for part in (data[:start], data[end:]))
    return (head << offset % 8 * 8) + int(data[start:end].view("<u8").sum()) + tail


def _sum_of(file: WatchedFile) -> int:
    data, total, offset = OpenFile(file, 0, file.size, None), 0, 0
    while offset < data.size:
        if hasattr(os, "SEEK_DATA"):
            with suppress(OSError):  # Holes add nothing, and may be far larger than the rest.
                offset = os.lseek(file.fileno(), offset, os.SEEK_DATA)
        total += _word_sum(np.frombuffer(data.read(offset, CHUNK_SIZE), np.uint8), offset)
        offset += CHUNK_SIZE
    return total % 2**64


def _boot_time() -> float:
    return time.time() - time.monotonic()
