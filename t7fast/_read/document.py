"""From a file to a Document, the scanned file that every reader starts from.

A file that is plainly one whole value is done with here. Any other goes through a *door*, a package that is imported
only then: `_salvage` if `partial=True`, and otherwise `_diagnose`. With `all_objects=True`, every file goes through
`_join`. A door gives a Document too, or raises.
"""

from __future__ import annotations

from collections.abc import Collection, Iterator
from operator import sub
from typing import TYPE_CHECKING, Any, Self

from .._base.errors import MEMORY_LIMITS, T7Error
from .._base.options import Options
from .._base.text import spell_path
from .._base.threads import no_fork
from .._decode.arrays import Arrays
from .._decode.build import Builder
from .._format.cursor import Failure
from .._format.dialects import Dialect
from .._scan.object_index import ObjectIndex
from .._scan.scan import Scan
from .._sources.source import Source, lend, open_source, require_memory
from .detect import detect, has_longs, only_value

if TYPE_CHECKING:
    from types import ModuleType

    from .._base.files import FilePath, Readable
    from .._sources.source import Use


def read_document(
    file: FilePath | Readable | Source, options: Options, use: Use = "browse", quiet: bool = False
) -> Document:
    """Scan a file's first value. Unless `quiet`, warn if more data follows. `use` is that of `open_source`."""
    source = file if isinstance(file, Source) else open_source(file, options, use)
    if options.objects == "all":
        with no_fork:
            from .. import _join
        return _join.list_of_objects(source, options, quiet, read_document)
    tried = detect(source, options)
    if (object_index := only_value(tried)) is not None and not options.partial:
        return Document(source, [object_index], options)
    document: Document = _door(options).first_value(source, tried, options, quiet)
    return document


def read_all(
    file: FilePath | Readable | Source, options: Options, parse_text: bool = False, quiet: bool = False
) -> tuple[Document, T7Error | None]:
    """Scan all of a file's values; or those before any damage, and give the error for it.

    `parse_text` also checks each number of an ascii file's storages.
    """
    source = file if isinstance(file, Source) else open_source(file, options)
    tried = detect(source, options, "restarted")
    if (object_index := only_value(tried)) is not None and not (options.partial or parse_text):
        return Document(source, [object_index], options), None
    result: tuple[Document, T7Error | None] = _door(options).all_values(source, tried, options, parse_text, quiet)
    return result


def read_further(document: Document, offset: int) -> Document:
    """Scan one more top-level value into a document, for a file that has bare values between them."""
    is_width_known = any(map(has_longs, document.object_indexes))
    if offset < document.object_index.end:  # The caller has moved back, and the indices there start afresh.
        fresh = ObjectIndex(document.source.memory, document.dialect)
        document = Document(document.source, [*document.object_indexes, fresh], document.options)
    first_record = document.object_index.object_count
    failure = Scan(document.object_index, document.options.max_depth).one(offset)
    if failure is None and not document.object_index.unknown_classes():
        return document
    with no_fork:
        from .. import _diagnose
    return _diagnose.further_value(document, offset, first_record, failure, is_width_known)


def _door(options: Options) -> ModuleType:
    if options.partial:
        with no_fork:
            from .. import _salvage
        return _salvage
    with no_fork:
        from .. import _diagnose
    return _diagnose


class Document:
    """Safe to share between threads. Read it inside `with document:`, which raises a fault or a change as a T7Error."""

    # Only a cut file has these.
    shortened: Collection[tuple[int, int]] = ()  # The lengths that a cut has lowered: kept, and promised.
    cut_tensor: int | None = None  # The record of one that has lost rows.

    def __init__(self, source: Source, object_indexes: list[ObjectIndex], options: Options) -> None:
        self.source = source
        self.object_indexes = object_indexes  # Several only for files that were joined end to end.
        self.object_index = object_indexes[-1]
        self.options = options

    @property
    def dialect(self) -> Dialect:
        return self.object_index.dialect

    @property
    def roots(self) -> list[int]:
        """The offsets of the top-level values in `object_index`."""
        return [self.object_index.root(position) for position in range(self.object_index.root_count)]

    @property
    def root_count(self) -> int:
        """How many top-level values the parts have between them."""
        return sum(object_index.root_count for object_index in self.object_indexes)

    def parts(self) -> Iterator[Document]:
        """Each of the files that were joined."""
        return (Document(self.source, [object_index], self.options) for object_index in self.object_indexes)

    def builder(self) -> Builder:
        """Its arrays are views on the file wherever the bytes allow and the mapping can be protected."""
        memory = self.source.memory
        zero_copy = memory.mapped and self.options.mmap is not False and lend(memory, bool(self.options.mmap))
        if memory.mapped and not zero_copy and not self.dialect.ascii:
            starts = self.roots
            largest = max(map(sub, [*starts[1:], self.object_index.end], starts), default=0)
            require_memory(largest, self.source.name)
        return Builder(Arrays(self.object_index, zero_copy, self.options.long_width), self.options.encoding)

    def build_first(self, builder: Builder | None = None) -> Any:
        builder = builder or self.builder()
        with self:
            return builder.build(self.object_index.root(0))

    def build(self, builder: Builder, offset: int) -> Any:
        with self:
            return builder.build(offset)

    def path_to(self, offset: int) -> str:
        """The key path of the value at an offset: where a scan of only the bytes before it stops."""
        prefix = ObjectIndex(self.source.memory, self.dialect, limit=offset)
        failure = Scan(prefix, max_depth=2**62).rest(min(self.object_index.root(0), offset), until_restart=False)
        return spell_path(failure.steps or ()) if failure else ""

    def error(self, failure: Failure) -> T7Error:
        """Word a fault that compiled code has met in the file."""
        with no_fork:
            from .. import _diagnose
        return _diagnose.failure_error(self, failure)

    def __enter__(self) -> Self:
        self.source.memory.__enter__()
        return self

    def __exit__(self, kind: object, error: object, traceback: object) -> None:
        self.source.memory.__exit__(kind, error, traceback)
        if isinstance(error, Failure):
            raise self.error(error) from None
        if isinstance(error, MemoryError):
            raise MemoryError(
                f"{self.source.name} does not fit in memory, or the process is at {MEMORY_LIMITS}. "
                "Raise the limit, or read a part of it with t7fast.open."
            ) from error
