"""The door for `all_objects=True`: from a file of several objects to one that holds a list of them.

The copy is in the file's own dialect, so the other readers take it as they would take a file that was saved as a list.
"""

from collections.abc import Callable, Iterator
from typing import Any

from .._base.options import Options
from .._cache import Work, cached_bytes
from .._format.classes import declared_classes
from .._read.document import Document, read_all
from .._sources.origin import CHUNK_SIZE
from .._sources.source import Source, memory_of
from .splice import find_splices, list_header, spliced


def list_of_objects(
    source: Source, options: Options, quiet: bool, read: Callable[[Source, Options], Document]
) -> Document:
    """A Document whose one value is the list of the file's objects. `read` scans the copy."""

    def make(work: Work, facts: dict[str, Any]) -> Iterator[bytes]:
        work.advance(0, None)
        document, damage = read_all(source, options, quiet=quiet)
        if damage is not None:
            raise damage
        facts["long_size"], facts["byteorder"] = document.dialect.long_size, document.dialect.byteorder
        facts["shortened"], facts["has_cut_tensor"] = list(document.shortened), document.cut_tensor is not None
        return work.watched(_chunks(document), document.source.memory.size)

    identity = None if options.partial else source.identity  # A cut file has to be remarked on each time.
    key = identity and identity.of(
        "objects", options.long_size, options.int_size, options.byteorder, options.max_depth, declared_classes()
    )
    origin, facts = cached_bytes(key, "objects", source.label, options, make)
    origin.home, origin.compression = source.home, source.compression
    copy = Source(memory_of(origin, options, "share"), origin)
    known = {"long_size": facts["long_size"], "byteorder": facts["byteorder"], "max_depth": options.max_depth + 1}
    scanned = read(copy, options._replace(objects="first", partial=False, **known))
    document = Document(scanned.source, scanned.object_indexes, options)
    document.shortened = facts["shortened"]
    if facts["has_cut_tensor"]:
        document.cut_tensor = document.object_index.object_count - 2  # Only its storage follows.
    return document


def _chunks(document: Document) -> Iterator[bytes]:
    memory, dialect = document.source.memory, document.dialect
    parts = [object_index for object_index in document.object_indexes if object_index.root_count]
    with document:
        splices = find_splices(parts)
    yield list_header(document.root_count, dialect)
    chunk_size = CHUNK_SIZE if memory.origin is None else memory.origin.chunk_size
    starts, ends = splices[:, 0].copy(), splices[:, 1]
    offset, first = parts[0].root(0), 0
    while offset < parts[-1].end:
        end = min(offset + chunk_size, parts[-1].end)
        last = int(starts.searchsorted(end))
        end = max(end, int(ends[last - 1]))  # So that no token is split.
        yield spliced(memory.read(offset, end - offset), offset, splices[first:last], dialect)
        offset, first = end, last
