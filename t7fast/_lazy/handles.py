"""A file that lazy values belong to: open, closed, or unpickled and waiting to be opened again."""

from __future__ import annotations

import os
from typing import Any
from weakref import WeakValueDictionary

from .._base.errors import T7Error, stale_pickle_error
from .._base.files import FilePath, Readable
from .._base.options import Options
from .._read.document import Document
from .._read.scanning import scan_first
from .._sources.opening import open_source
from .._sources.source import name_of
from .._sources.stamp import Stamp
from .reader import Reader

PICKLE_VERSION = 3  # Raise it when the pickled state of a handle, a lazy value or a dataset changes.

# So that the tasks of one worker, each unpickled on its own, scan a file once between them.
_reopened: WeakValueDictionary[tuple[Any, ...], Reader] = WeakValueDictionary()


class Handle:
    def __init__(self, path: str | None, stamp: Stamp | None, options: Options, document: Document | None) -> None:
        self.path = path
        self.stamp = stamp
        self.options = options
        self.compression = document and document.source.compression
        self.shared_values: WeakValueDictionary[int, Any] = WeakValueDictionary()
        self._reader = None if document is None else Reader(document)
        self._closed = False

    @classmethod
    def of(cls, document: Document) -> Handle:
        source = document.source
        path = None if source.path is None else os.path.realpath(os.fsdecode(source.path))
        return cls(path, Stamp.of(source), document.options, document)

    @classmethod
    def open(cls, origin: FilePath | Readable, options: Options) -> Handle:
        return cls.of(scan_first(open_source(origin, options), options))

    @property
    def name(self) -> str:
        """For messages."""
        return name_of(self.path)

    @property
    def reader(self) -> Reader:
        """Unpickling leaves the opening to the first use, where a DataLoader or Dask can report an error."""
        reader = self._reader
        if reader is None:
            if self._closed:
                raise ValueError(f"{self.path or 'the file'} is closed; call load() on what should outlive it")
            reader = self._reader = self._reopen()
        return reader

    @property
    def size(self) -> int:
        """In bytes, once any compression is undone."""
        return self.reader.document.source.memory.size

    def close(self) -> None:
        self._reader, self._closed = None, True

    def unopened(self) -> Handle:
        """A handle on the same state of the file that holds none of its memory yet; or, for a stream, this one."""
        if self.path is None or self.stamp is None:
            return self
        handle = Handle(self.path, self.stamp, self.options, None)
        handle.compression = self.compression
        return handle

    def check_unchanged(self) -> None:
        """Raise if the path no longer leads to the file that was opened."""
        if self.path is None or self.stamp is None or self.compression:
            return
        try:
            status = os.stat(self.path)
        except FileNotFoundError:
            raise T7Error(
                f"{self.path} has been removed since it was opened, or this machine does not have it."
            ) from None
        if not self.stamp.matches(status):
            raise self._changed(status.st_size)

    def _reopen(self) -> Reader:
        assert self.path is not None
        assert self.stamp is not None
        self.check_unchanged()
        key = self.path, self.stamp, *vars(self.options).values()
        if (reader := _reopened.get(key)) is not None:
            return reader
        source = open_source(self.path, self.options)
        stamp = Stamp.of(source)
        if stamp is None or stamp[:3] != self.stamp[:3]:
            raise self._changed(source.memory.size)
        return _reopened.setdefault(key, Reader(scan_first(source, self.options, quiet=True)))

    def _changed(self, size: int) -> T7Error:
        assert self.stamp is not None
        how = (
            f"truncated or replaced ({self.stamp.size:,} bytes then, {size:,} now)"
            if size < self.stamp.size
            else "replaced or modified"
        )
        return T7Error(f"{self.path} has changed since it was opened: it was {how}. Open it again.")

    def identity(self) -> tuple[Any, ...]:
        """Equal for the same state of a file read in the same way, in any process."""
        return self.path, self.stamp and tuple(self.stamp[:3]), sorted(vars(self.options).items())

    def __reduce__(self) -> tuple[Any, ...]:
        if self.path is None or self.stamp is None:
            raise T7Error("a stream cannot be pickled, since another process cannot open it; open a file by its path.")
        if self.compression:
            raise T7Error(
                f"{self.path} is compressed with {self.compression}, so other processes cannot map it. "
                "To use it in workers, decompress it and open the result."
            )
        return unpickled_handle, (PICKLE_VERSION, self.path, tuple(self.stamp), vars(self.options))


def lasting_path(path: FilePath) -> str:
    """A path that means the same after a change of directory, found without asking the file system about it."""
    name = os.fsdecode(path)
    return name if os.path.isabs(name) else os.path.join(os.getcwd(), name)


def unpickled_handle(version: int, *state: Any) -> Handle:
    """Pickles name this function. Another version's state may have another form."""
    if version != PICKLE_VERSION:
        raise stale_pickle_error()
    path, stamp, settings = state
    options = Options()
    vars(options).update(settings)
    return Handle(path, Stamp(*stamp), options, None)
