"""A file that lazy values belong to: open, closed, or unpickled and waiting to be opened again."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any
from weakref import WeakValueDictionary

from .._base.errors import T7Error
from .._base.files import FilePath, Readable, name_of
from .._base.options import Options
from .._read.document import Document
from .._sources.origin import Origin
from .._sources.source import Source, open_source, source_of
from .kept import read_indexed
from .reader import Reader

if TYPE_CHECKING:
    from .._sources.source import Use

# So that the tasks of one worker, each unpickled on its own, scan a file once between them.
_reopened: WeakValueDictionary[tuple[Any, ...], Reader] = WeakValueDictionary()


class Handle:
    def __init__(self, home: Origin | None, options: Options, use: Use, document: Document | None = None) -> None:
        self.home = home  # None for a stream.
        self.options = options
        self.use: Use = use
        self.shared_values: WeakValueDictionary[int, Any] = WeakValueDictionary()
        self._reader = None if document is None else Reader(document)
        self.is_closed = False

    @classmethod
    def of(cls, document: Document, use: Use = "browse") -> Handle:
        return cls(document.source.home, document.options, use, document)

    @classmethod
    def open(cls, file: FilePath | Readable | Source, options: Options, use: Use = "browse") -> Handle:
        source = file if isinstance(file, Source) else open_source(file, options, use)
        return cls.of(read_indexed(source, options), use)

    @property
    def name(self) -> str:
        """For messages."""
        return name_of(None) if self.home is None else self.home.name

    @property
    def reader(self) -> Reader:
        """Unpickling leaves the opening to the first use, where a DataLoader or Dask can report an error."""
        reader = self._reader
        if reader is None:
            if self.is_closed:
                name = "the file" if self.home is None else self.name
                raise ValueError(f"{name} is closed; call load() on what should outlive it")
            reader = self._reader = self._reopen()
        return reader

    @property
    def size(self) -> int:
        """In bytes, once any compression is undone."""
        return self.reader.document.source.memory.size

    def close(self) -> None:
        self._reader, self.is_closed = None, True

    def unopened(self) -> Handle:
        """A handle on the same state of the file that holds none of its memory yet; or, for a stream, this one."""
        return self if self.home is None else Handle(self.home, self.options, self.use)

    def _reopen(self) -> Reader:
        assert self.home is not None
        key = self.token()
        if (reader := _reopened.get(key)) is not None:
            self.home.descriptor()  # It raises if a local file has changed.
            return reader
        source = source_of(self.home.reopen(self.options), self.options, self.use)
        return _reopened.setdefault(key, Reader(read_indexed(source, self.options, quiet=True)))

    def token(self) -> tuple[Any, ...]:
        """Equal for the same state of a file read in the same way, in any process."""
        return id(self) if self.home is None else self.home.token(), *self.options.token()

    def __reduce__(self) -> tuple[Any, ...]:
        if self.home is None:
            raise T7Error("a stream cannot be pickled, since another process cannot open it; open a file by its path.")
        return Handle, (self.home, self.options, self.use)
