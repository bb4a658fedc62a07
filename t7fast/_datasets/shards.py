"""Files that hold many samples each, joined end to end."""

import os
from collections import OrderedDict
from collections.abc import Callable, Hashable, Iterator
from contextlib import suppress
from itertools import accumulate, compress
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .._base.errors import T7Error
from .._base.options import Options
from .._base.space import available_mappings
from .._lazy.file import File
from .._lazy.handles import Handle
from .._unpack import KeptArchives
from .collate import joined
from .field import Field, spelled
from .files import find
from .forms import Form
from .located import Located
from .pairing import Named, require_same_keys, require_same_length
from .selection import Positions, Selection
from .sources import ColumnSource, RowKeys, Source, Unusable, source_of

MAX_BYTES_HELD = 2 << 30
MAPPINGS_PER_SHARD = 3  # Its own, and those of the cache for a large one.
FEW_SHARDS = 32  # For so few, counting the process's mappings would take longer than opening them.


class Shards:
    """Every file is checked at the start. All stay open, as far as the process has the means.

    Threads share it without a lock, which a fork could leave held. At worst, two of them open the same file.
    """

    def __init__(self, paths: list[Any], fields: list[Field], axis: int, options: Options) -> None:
        """Each of the fields has a key path. `axis` is for the tensors of those that have none of their own."""
        self._fields, self._axis = fields, axis
        self.handles: list[Handle] = []  # These hold no memory. That belongs to the sources in `_open`.
        self._open: OrderedDict[int, list[Source]] = OrderedDict()
        self._total_share = 0.0  # Of the means, for all shards together.
        self._max_mapped = max(available_mappings() // MAPPINGS_PER_SHARD, 1) if len(paths) > FEW_SHARDS else FEW_SHARDS
        self._archives = KeptArchives()
        self.forms: list[Form] = []
        self.first_filled: list[int | None] = [None] * len(fields)  # An empty shard has nothing to disagree with.
        self.has_keys = False
        handles = (Handle.open(self._archives.open(path, options, "share"), options, "share") for path in paths)
        self.counts = list(zip(*map(self._add, handles), strict=True))  # Of each field's rows, in each shard.
        for sources in self._open.values():
            self._give_forms(sources)

    def _add(self, handle: Handle) -> list[int]:
        """Returns how many rows each field has in it."""
        shard, sources = len(self.handles), self._sources_in(handle)
        paired = [
            Named(repr(field._source), spelled(field._source), source)
            for field, source in zip(self._fields, sources, strict=True)
            if field._rows is None
        ]
        lengths, prefix = sorted({len(each.source) for each in paired}), f"in {handle.name}, "
        require_same_keys(paired, prefix)
        if tuple(lengths) not in handle.reader.document.shortened:  # Else a cut has taken rows from one of them.
            require_same_length(paired, prefix)
        self.has_keys |= any(each.source.table is not None for each in paired)
        self.handles.append(handle.unopened())
        self._total_share += max(_share_of_means(handle), 1 / self._max_mapped)
        self._keep(shard, sources)
        self.forms = self.forms or [source.form for source in sources]
        counts = [
            lengths[0] if field._rows is None else len(source)
            for field, source in zip(self._fields, sources, strict=True)
        ]
        for index, source in enumerate(sources):
            if counts[index] and not (isinstance(source, ColumnSource) and source.is_all_missing):
                self._join_form(index, source.form, shard)
        return counts

    def _sources_in(self, handle: Handle) -> list[Source]:
        root, name, sources = File(handle).root, handle.reader.document.source.name, []
        for field in self._fields:
            try:
                sources.append(source_of(find(root, field._source, name), field, self._axis))
            except Unusable as problem:
                raise T7Error(f"in {name}, {field._source!r} {problem}.", path=spelled(field._source)) from None
        return sources

    def _join_form(self, index: int, form: Form, shard: int) -> None:
        key, first = self._fields[index]._source, self.first_filled[index]
        if first is None:
            self.forms[index], self.first_filled[index] = form, shard
        elif (both := self.forms[index].joined(form)) is not None:
            self.forms[index] = both
        else:
            raise T7Error(
                f"the shards disagree: {key!r} is {form} in {self.handles[shard].name}, "
                f"but {self.forms[index]} in {self.handles[first].name}.",
                path=spelled(key),
            )

    def _give_forms(self, sources: list[Source]) -> None:
        for source, form in zip(sources, self.forms, strict=True):
            source.form = form

    def _keep(self, shard: int, sources: list[Source]) -> None:
        self._open[shard] = sources
        with suppress(KeyError):  # Other threads have emptied it.
            while len(self._open) > max(round(len(self.handles) / self._total_share), 1):
                self._open.popitem(last=False)

    def sources(self, shard: int) -> list[Source]:
        sources = self._open.get(shard)
        if sources is None:
            handle = self.handles[shard].unopened()
            self._archives.add(handle.reader.document.source)
            sources = self._sources_in(handle)
            self._give_forms(sources)
            self._keep(shard, sources)
        return sources

    @property
    def all_stay_open(self) -> bool:
        return self._total_share <= 1 or len(self.handles) == 1

    def all_sources(self, index: int) -> Iterator[Source | None]:
        """One field's, in each shard where it has rows. None is for one that is not open yet."""
        for shard in compress(range(len(self.handles)), self.counts[index]):
            yield sources[index] if (sources := self._open.get(shard)) else None

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_open": OrderedDict()}

    def __str__(self) -> str:
        return self.handles[0].name if len(self.handles) == 1 else f"{len(self.handles):,} shards"


def _share_of_means(handle: Handle) -> float:
    """How much an open file takes of the memory or the descriptors that a dataset may hold."""
    memory = handle.reader.document.source.memory
    if memory.spill is not None:  # It holds two descriptors, and a quarter of all may go to that.
        return 8 / (os.sysconf("SC_OPEN_MAX") if hasattr(os, "sysconf") else 2048)
    held = 0 if memory.mapped else memory.size if memory.origin is None else memory.filled_size
    return held / MAX_BYTES_HELD


class _Part(NamedTuple):
    """The rows of a batch that lie in one shard."""

    shard: int
    selection: Selection
    places: Positions  # In the batch.


class ShardedSource(Source):
    """One field's rows in all of the shards."""

    def __init__(self, shards: Shards, index: int) -> None:
        self._shards, self._index, self._counts = shards, index, shards.counts[index]
        self._starts = np.array([0, *accumulate(self._counts)], np.int64)
        self._length, self._is_single = int(self._starts[-1]), len(shards.handles) == 1
        # Fields that have as many rows in each shard divide a batch in the same way.
        self._first_alike = shards.counts.index(self._counts)
        self.form, self.encoding = shards.forms[index], shards.handles[0].options.encoding
        self._last_unlocated: Source | None = None

    def __len__(self) -> int:
        return self._length

    def located(self) -> Located | None:
        """A worker opens a shard only for its rows, so there this comes with the first batches."""
        if self._located is None and self._shards.all_stay_open:
            if self._last_unlocated is not None and self._last_unlocated.located() is None:
                return None
            parts = []
            for source in self._shards.all_sources(self._index):
                if source is None or (part := source.located()) is None:
                    self._last_unlocated = source
                    return None
                parts.append(part)
            self._located = Located.end_to_end(parts, list(filter(None, self._counts))) if parts else None
        return self._located

    def __getstate__(self) -> dict[str, Any]:
        return super().__getstate__() | {"_last_unlocated": None}

    def read(self, selection: Selection, pad: Any) -> Any:
        if self._is_single:
            return self._shards.sources(0)[self._index].read(selection, pad)
        return self._from_each(selection, lambda source, part: source.read(part, pad), pad)

    def lengths(self, selection: Selection) -> Positions:
        return self._from_each(selection, lambda source, part: source.lengths(part))  # type: ignore[no-any-return]

    def has(self, selection: Selection) -> NDArray[np.bool_]:
        return self._from_each(selection, lambda source, part: source.has(part))  # type: ignore[no-any-return]

    def _from_each(self, selection: Selection, read: Callable[[Source, Selection], Any], pad: Any = None) -> Any:
        if self._is_single or not len(selection.positions):
            return read(self._shards.sources(self._shards.first_filled[self._index] or 0)[self._index], selection)
        key = self._first_alike, selection
        if (parts := selection.shared.get(key)) is None:
            parts = selection.shared[key] = self._divided(selection.positions)
        else:
            parts.reverse()  # If not all shards stay open, those that were used last still are.
        results = [read(self._shards.sources(part.shard)[self._index], part.selection) for part in parts]
        return results[0] if len(parts) == 1 else joined(results, [part.places for part in parts], pad)

    def _divided(self, positions: Positions) -> list[_Part]:
        shards = self._starts.searchsorted(positions, "right") - 1
        order = shards.argsort(kind="stable")
        shards = shards[order]
        rows = positions[order] - self._starts[shards]
        bounds = [0, *(np.flatnonzero(shards[1:] != shards[:-1]) + 1).tolist(), len(order)]
        return [
            _Part(int(shards[span.start]), Selection(rows[span]), order[span])
            for span in map(slice, bounds, bounds[1:])
        ]

    def likely_key(self) -> str | None:
        if self._shards.first_filled[self._index] is not None or not self._length:
            return None
        return self._shards.sources(int(self._starts.searchsorted(0, "right")) - 1)[self._index].likely_key()

    def name_of_row(self, row: int) -> str:
        shard = int(self._starts.searchsorted(row, "right")) - 1
        name = f"row {row - self._starts[shard]} of {self._shards.handles[shard].name}"
        return f"{name} (row {row} of all the shards)" if shard else name

    @property
    def table(self) -> Hashable:
        return id(self._shards) if self._shards.has_keys else None

    def keys(self) -> RowKeys | None:
        counts = self._counts
        found = {shard: self._shards.sources(shard)[self._index].keys() for shard in np.flatnonzero(counts).tolist()}
        if not any(found.values()):
            return None
        each = [keys or RowKeys([np.arange(1, counts[shard] + 1)], True) for shard, keys in found.items()]
        by_star = zip(*(keys.by_star for keys in each), strict=False)
        return RowKeys(list(map(np.concatenate, by_star)), all(keys.are_positions for keys in each))
