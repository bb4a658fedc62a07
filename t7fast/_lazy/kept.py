"""What the lazy readers keep in the cache, and from which size on that saves time."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cached_property, partial
from threading import get_ident
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from .._base.options import Options
from .._base.threads import map_in_threads, no_fork
from .._cache import Entry, Work, cached, only_array
from .._decode.arrays import Arrays
from .._format.classes import ClassSpec, class_spec
from .._format.dialects import Dialect
from .._read.document import Document, read_document
from .._scan.object_index import ObjectIndex
from .._sources.memory import FILL_BLOCK_SIZE, Memory
from .._sources.origin import CHUNK_SIZE, Identity, Span
from .._sources.source import Source, memory_of

Result = TypeVar("Result")

# A scan's cost is the bytes that it passes, where a hop over a long storage counts for at most HOP_COST.
MIN_SCAN_COST, MIN_REMOTE_SCAN_COST, HOP_COST = 4 << 20, 512 << 10, 64 << 10
MIN_ROWS = 50_000  # Of a table whose own bytes are too few to tell.
MIN_PARSED_COUNT = 100_000
PARSED_PART = 1 << 18  # In numbers. A thread writes its part while that is still in the processor's cache.


@contextmanager
def _watched(memory: Memory, work: Work) -> Iterator[None]:
    """This thread's passes over the memory tell the work how far they have come."""
    thread, filled_before = get_ident(), memory.filled_size

    def watch(offset: int) -> None:
        if get_ident() == thread:
            if memory.filled_size - filled_before >= CHUNK_SIZE:
                work.claim()
            work.advance(offset, memory.size)

    memory.watcher = watch
    try:
        yield
    finally:
        memory.watcher = None


# The object index


def read_indexed(source: Source, options: Options, quiet: bool = False) -> Document:
    """Like `read_document`, without a scan if the cache has the index."""
    if options.objects == "all":
        with no_fork:
            from .. import _join
        return _join.list_of_objects(source, options, quiet, read_indexed)
    memory = source.memory
    is_remote = memory.origin is not None and memory.origin.is_remote
    min_cost = MIN_REMOTE_SCAN_COST if is_remote else MIN_SCAN_COST
    # A local file that is read on demand needs its headers read, which is all that the scan costs.
    if source.identity is None or memory.size < min_cost or options.partial or (memory.origin and not is_remote):
        return read_document(source, options, quiet=quiet)

    def build(work: Work) -> Document:
        with _watched(memory, work):
            document = read_document(source, options, quiet=quiet)
        if document.source is source and _needs_no_remark(document) and _costs(document.object_index, min_cost):
            keep = partial(_keep_index, work, document.object_index, is_remote)
            if is_remote:
                keep()
            else:  # To write the index takes half as long as to make it.
                work.keep_behind(keep, document)
        return document

    key = source.identity.of(
        "index", is_remote, options.long_size, options.int_size, options.byteorder, options.max_depth
    )
    return cached(key, "index", source.name, lambda entry: _restored_document(entry, source, options), build)


def _needs_no_remark(document: Document) -> bool:
    source = document.source
    return len(document.object_indexes) == 1 and document.object_index.reaches_end and not source.lost_member


def _costs(object_index: ObjectIndex, least: int) -> bool:
    # Each object has a tag, an index, a count and something that leads to it.
    return object_index.object_count * 24 >= least or object_index.scan_cost(HOP_COST) >= least


def _keep_index(work: Work, object_index: ObjectIndex, is_remote: bool) -> None:
    """Readers take a file's headers to be at hand. So for a URL, all but the long storages is kept too."""
    records, memory = object_index.records(), object_index.memory
    spans = _between(object_index.long_storages(), memory.size) if is_remote else []
    kept_size = sum(size for _, size in spans)
    if not records or (draft := work.draft(len(records) + kept_size)) is None:
        return
    facts = {
        "dialect": vars(object_index.dialect),
        "classes": list(map(_class_facts, object_index.classes)),
        "first_index": object_index.first_index,
        "roots": [object_index.root(position) for position in range(object_index.root_count)],
        "end": object_index.end,
        "kept_size": kept_size,
    }
    with suppress(OSError):
        if is_remote:  # The entry begins as the file does, with holes for what is left out.
            draft.expect_holes(memory.size - kept_size)
            for start, size in spans:
                draft.skip_to(start)
                for at in range(start, start + size, CHUNK_SIZE):
                    draft.append(memory.read(at, min(CHUNK_SIZE, start + size - at)))
            draft.skip_to(memory.size)
            draft.add_array("spans", np.array(spans, np.int64))
        draft.add_array("records", np.frombuffer(records, np.uint8))
        work.publish(draft, facts)


def _between(storages: list[tuple[int, int]], size: int) -> list[Span]:
    """The blocks of a file that do not lie wholly in one of the storages."""
    ends = [-(-start // FILL_BLOCK_SIZE) * FILL_BLOCK_SIZE for start, _ in storages]
    starts = [end if end == size else end - end % FILL_BLOCK_SIZE for _, end in storages]
    return [(start, end - start) for start, end in zip([0, *starts], [*ends, size], strict=True) if end > start]


def _restored_document(entry: Entry, source: Source, options: Options) -> Document | None:
    facts = entry.facts
    names = [name.encode("utf-8", "surrogateescape") for name, *_ in facts["classes"]]
    if [_class_facts(class_spec(name)) for name in names] != facts["classes"]:  # `register_class` has changed one.
        return None
    arrays = entry.arrays(kept := entry.memory())
    if "spans" in arrays:
        if facts["kept_size"] == source.memory.size:
            whole = entry.origin(source.label).slice(0, source.memory.size, source.label)
            source = source.moved_to(memory_of(whole, options, "share"))
        else:
            source = source.moved_to(source.memory.laid_over(kept, arrays["spans"].tolist()))
    object_index = ObjectIndex(source.memory, Dialect(**facts["dialect"]))
    object_index.restore(arrays["records"], facts["first_index"], names, facts["roots"], facts["end"])
    return Document(source, [object_index], options)


def _class_facts(spec: ClassSpec) -> list[Any]:
    layout = spec.layout
    return [spec.name, spec.known, layout and [layout.code.hex(), layout.since, [item.name for item in layout.items]]]


# What is derived from a scanned file


class Derived:
    """Finds the entries for one document."""

    def __init__(self, document: Document) -> None:
        self._document = document

    @cached_property
    def _identity(self) -> Identity | None:
        source, options, object_index = self._document.source, self._document.options, self._document.object_index
        return source.identity and source.identity.of(
            source.memory.size, object_index.object_count, vars(object_index.dialect), object_index.max_rank,
            list(map(_class_facts, object_index.classes)), options.long_width, options.partial,
        )  # fmt: skip

    def cached(self, kind: str, details: Any, restore: Callable[[Entry], Any], build: Callable[[Work], Any]) -> Any:
        key = self._identity and self._identity.of(kind, details)
        return cached(key, kind, self._document.source.name, restore, build)

    def is_large(self, number: int, count: int) -> bool:
        """Whether a pass over the entries of this table takes long enough to keep what it finds."""
        record = self._document.object_index.record(number)
        return count >= MIN_ROWS or (count * HOP_COST >= MIN_SCAN_COST <= record["end"] - record["start"])

    def require_unchanged(self) -> None:
        """Before anything is kept of what has been read."""
        with self._document.source.memory:
            pass

    def during(self, work: Work, passes: Callable[[], Result]) -> Result:
        """What the passes over the file find, with their progress told to the work, and fit to be kept."""
        memory = self._document.source.memory
        work.advance(0, memory.size)
        with _watched(memory, work):
            result = passes()
        self.require_unchanged()
        return result

    def array(self, kind: str, details: Any, make: Callable[[], NDArray[Any]]) -> NDArray[Any]:
        def build(work: Work) -> NDArray[Any]:
            array = self.during(work, make)
            work.keep({}, {"values": array})
            return array

        return np.asarray(self.cached(kind, details, only_array, build))

    def parsed(self, arrays: Arrays, number: int, count: int) -> NDArray[Any] | None:
        """The elements of a text storage, or None if they are few or the cache cannot take them."""

        def parse(part: tuple[int, int]) -> NDArray[Any]:
            with self._document.source.memory:
                return arrays.parsed_part(number, *part)

        def build(work: Work) -> NDArray[Any] | None:
            make = partial(map_in_threads, parse, arrays.text_parts(number, PARSED_PART))
            return work.keep_array(arrays.storage_dtype(number), (count,), make)

        return self.cached("parsed text", number, only_array, build) if count >= MIN_PARSED_COUNT else None
