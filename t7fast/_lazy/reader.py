"""Everything that reads one scanned file on behalf of its lazy values."""

import sys
from collections.abc import Callable, Hashable
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from .._decode.arrays import Arrays
from .._decode.build import Builder
from .._decode.gather import Excerpt, Gatherer
from .._decode.navigate import Navigator
from .._objects.walk import objects_in
from .._read.document import Document
from .._sources import source as sources
from .._sources.memory import Memory
from .kept import Derived

Index = TypeVar("Index")

# An index outlives its lazy value only if its table is large and was used lately, so that an epoch over millions
# of tables leaves little behind. The latest few are kept whatever their size, and more within a budget.
MIN_KEPT_ENTRIES = 64
ALWAYS_KEPT, MAX_KEPT, MAX_KEPT_ENTRIES = 32, 256, 2_000_000
MAX_COMMON_TABLES = 256


class Reader:
    """Safe to share between threads. Dropping it releases the file's mapping."""

    def __init__(self, document: Document) -> None:
        self.document = document
        self.navigator = Navigator(document.object_index, document.options.encoding)
        self._parsed: dict[int, Any] = {}
        self.derived = Derived(document)
        self.gatherer = self._new_gatherer()
        self.copier = self._new_gatherer()  # For reading whole tensors once.
        self.copier.parse_only_shared()
        self._indexes: dict[tuple[int, Hashable], Any] = {}
        self._common_tables: dict[int, Any] = {}
        self._first_holders: dict[int, int | None] = {}  # Of each large table: a row's offset; None if it has arrays.

    def _new_gatherer(self) -> Gatherer:
        long_width = self.document.options.long_width
        return Gatherer(self.document.object_index, False, long_width, self._parsed, self.derived.parsed)

    def arrays(self, zero_copy: bool = False) -> Arrays:
        """Views on the file's memory must not outlast the `with` block in which they are made."""
        long_width = self.document.options.long_width
        return Arrays(self.document.object_index, zero_copy, long_width, self._parsed, self.derived.parsed)

    def load(self, number: int) -> Any:
        """A value with memory of its own: a mapping where it is large and can be protected, and otherwise a copy."""
        options, is_mapped = self.document.options, self.document.source.memory.mapped
        min_mapped_size = (0 if options.mmap else sources.MAP_THRESHOLD) if is_mapped else sys.maxsize
        arrays, start = Excerpt(self.gatherer, number, self._map_part, min_mapped_size), self.navigator.start(number)
        value = Builder(arrays, options.encoding).build(start, nested=True)
        return Builder(arrays, options.encoding).build(start, nested=True) if arrays.needs_another_build() else value

    def _map_part(self, start: int, end: int) -> Memory | None:
        source = self.document.source
        insist = bool(self.document.options.mmap) and end - start >= sources.MAP_THRESHOLD  # Mappings are limited.
        if (part := sources.lent_part(source.memory, start, end, insist)) is None:
            sources.require_memory(end - start, source.name)
        return part

    def copy(self, offset: int) -> Any:
        """A value that shares no memory with the file or with any other."""
        return Builder(self.copier, self.document.options.encoding).build(offset, nested=True)

    def copy_each(self, offsets: NDArray[np.int64]) -> list[Any]:
        """Rows with arrays of their own. A large table that they share, such as a vocabulary, is built only twice."""

        def copy(offset: int) -> Any:
            builder = Builder(self.copier, self.document.options.encoding)
            large = builder.reuse(self._common_tables)
            row = builder.build(offset, nested=True)
            if large:
                self._note_large_tables(large, offset)
            return row

        return self.navigator.read_each(offsets, copy)

    def _note_large_tables(self, tables: dict[int, Any], row_offset: int) -> None:
        """One with arrays is never reused, since an edit in place by a transform would build up over the epochs."""
        for number, table in tables.items():
            if self._first_holders.setdefault(number, row_offset) in (row_offset, None):
                continue
            if any(isinstance(each, np.ndarray) for each in objects_in(table)):
                self._first_holders[number] = None
                continue
            self.derived.require_unchanged()
            if len(self._common_tables) >= MAX_COMMON_TABLES:
                self._common_tables = {}
            self._common_tables[number] = table

    def index(self, number: int, kind: Hashable, make: Callable[[], Index]) -> Index:
        if self.navigator.size(number) < MIN_KEPT_ENTRIES:
            return make()
        kept: Index | None = self._indexes.pop((number, kind), None)
        self._indexes[number, kind] = index = make() if kept is None else kept
        if kept is None:
            self._forget_stale_indexes()
        return index

    def offsets(self, number: int, kind: Hashable, find: Callable[[], NDArray[np.int64]]) -> NDArray[np.int64]:
        """What `find` gives after a pass over a table, kept in the cache if that is long. It must not be changed."""
        if self.derived.is_large(number, self.navigator.size(number)):
            return self.derived.array("offsets", (number, kind), find)
        return find()

    def _forget_stale_indexes(self) -> None:
        entries = 0
        for age, (key, index) in enumerate(reversed(self._indexes.copy().items())):
            entries += len(index)
            if age >= MAX_KEPT or (age >= ALWAYS_KEPT and entries > MAX_KEPT_ENTRIES):
                self._indexes.pop(key, None)

    # `with reader:` is `with reader.document:`, and gives the reader.

    def __enter__(self) -> "Reader":
        self.document.source.memory.__enter__()
        return self

    def __exit__(self, kind: object, error: object, traceback: object) -> None:
        self.document.__exit__(kind, error, traceback)
