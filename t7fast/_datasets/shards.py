"""Files that hold many samples each, joined end to end."""

import os
from collections import OrderedDict
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from .._base.errors import T7Error
from .._base.options import Options
from .._base.space import available_mappings
from .._lazy.file import KeyPath
from .._lazy.handles import Handle
from .._unpack import KeptArchives
from .collate import in_order, joined_batch
from .fields import Field, checked_axis, fields_of
from .samples import Positions, spelled

MAX_BYTES_HELD = 2 << 30
MAPPINGS_PER_SHARD = 3  # Its own, and those of the cache for a large one.
FEW_SHARDS = 32  # For so few, counting the process's mappings would take longer than opening them.


class Shards:
    """Every file is checked at the start. All stay open, as far as the process has the means.

    Threads share it without a lock, which a fork could leave held. At worst, two of them open the same file.
    """

    def __init__(self, paths: list[Any], keys: tuple[KeyPath, ...], axis: Any, options: Options) -> None:
        self._keys = keys
        self._axis = checked_axis(axis, len(keys))
        self._handles: list[Handle] = []  # These hold no memory. That belongs to the fields in `_open`.
        self._open: OrderedDict[int, list[Field]] = OrderedDict()
        self._total_share = 0.0  # Of the means, for all shards together.
        self._max_mapped = max(available_mappings() // MAPPINGS_PER_SHARD, 1) if len(paths) > FEW_SHARDS else FEW_SHARDS
        self._archives = KeptArchives()
        self._forms: list[Any] = []
        self._first_filled: int | None = None
        handles = (Handle.open(self._archives.open(path, options, "share"), options, "share") for path in paths)
        self._starts = np.cumsum([0, *map(self._add, handles)], dtype=np.int64)
        self._length = int(self._starts[-1])
        for fields in self._open.values():
            self._give_forms(fields)

    def _add(self, handle: Handle) -> int:
        shard, fields = len(self._handles), fields_of(handle, self._keys, self._axis)
        length = min(map(len, fields))  # They differ in a cut file.
        self._handles.append(handle.unopened())
        self._total_share += max(_share_of_means(handle), 1 / self._max_mapped)
        self._keep(shard, fields)
        if self._first_filled is None:  # An empty shard has nothing to disagree with.
            self._forms = [field.form for field in fields]
            self._first_filled = shard if length else None
        elif length:
            self._join_forms(fields, handle, self._handles[self._first_filled])
        return length

    def _join_forms(self, fields: list[Field], handle: Handle, first: Handle) -> None:
        for index, (key, form, field) in enumerate(zip(self._keys, self._forms, fields, strict=True)):
            self._forms[index] = form.joined(field.form)
            if self._forms[index] is None:
                raise T7Error(
                    f"the shards disagree: {key!r} is {field.form} in {handle.name}, but {form} in {first.name}.",
                    path=spelled(key),
                )

    def _give_forms(self, fields: list[Field]) -> None:
        for field, form in zip(fields, self._forms, strict=True):
            field.form = form

    def _keep(self, shard: int, fields: list[Field]) -> None:
        self._open[shard] = fields
        with suppress(KeyError):  # Other threads have emptied it.
            while len(self._open) > max(round(len(self._handles) / self._total_share), 1):
                self._open.popitem(last=False)

    def _fields(self, shard: int) -> list[Field]:
        fields = self._open.get(shard)
        if fields is None:
            handle = self._handles[shard].unopened()
            self._archives.add(handle.reader.document.source)
            fields = fields_of(handle, self._keys, self._axis)
            self._give_forms(fields)
            self._keep(shard, fields)
        return fields

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_open": OrderedDict()}

    def __len__(self) -> int:
        return self._length

    def summary(self) -> tuple[str, list[str]]:
        lines = [
            f"{spelled(key) or 'the top level'}: {form}" for key, form in zip(self._keys, self._forms, strict=False)
        ]
        return self._handles[0].name if len(self._handles) == 1 else f"{len(self._handles):,} shards", lines

    def sample(self, position: int) -> tuple[Any, ...]:
        shard = 0
        if len(self._handles) > 1:
            shard = int(self._starts.searchsorted(position, "right")) - 1
            position -= int(self._starts[shard])
        return tuple([field.item(position) for field in self._fields(shard)])

    def items(self, positions: Positions) -> Sequence[Sequence[Any]]:
        return self._take(positions, lambda field, rows: field.items(rows), in_order)

    def batch(self, positions: Positions, pad_value: Any) -> tuple[Any, ...]:
        return self._take(
            positions,
            lambda field, rows: field.batch(rows, pad_value),
            lambda parts, places: joined_batch(parts, places, pad_value),
        )

    def _take(
        self,
        positions: Positions,
        read: Callable[[Field, Positions], Any],
        join: Callable[[Sequence[Any], list[Positions]], Any],
    ) -> tuple[Any, ...]:
        """One read for each key and shard. `join` gets a key's parts, and the places in the result of their rows."""
        if len(self._handles) == 1 or not len(positions):
            return tuple([read(field, positions) for field in self._fields(self._first_filled or 0)])
        order = positions.argsort()
        ordered = positions[order]
        shards = self._starts.searchsorted(ordered, "right") - 1
        rows = ordered - self._starts[shards]
        bounds = [0, *(np.flatnonzero(shards[1:] != shards[:-1]) + 1).tolist(), len(order)]
        if len(bounds) == 2:
            rows = positions - self._starts[shards[0]]
            return tuple([read(field, rows) for field in self._fields(int(shards[0]))])
        spans = list(map(slice, bounds, bounds[1:]))
        parts = [[read(field, rows[span]) for field in self._fields(int(shards[span.start]))] for span in spans]
        places = [order[span] for span in spans]
        return tuple([join(of_key, places) for of_key in zip(*parts, strict=True)])


def _share_of_means(handle: Handle) -> float:
    """How much an open file takes of the memory or the descriptors that a dataset may hold."""
    memory = handle.reader.document.source.memory
    if memory.spill is not None:  # It holds two descriptors, and a quarter of all may go to that.
        return 8 / (os.sysconf("SC_OPEN_MAX") if hasattr(os, "sysconf") else 2048)
    held = 0 if memory.mapped else memory.size if memory.origin is None else memory.filled_size
    return held / MAX_BYTES_HELD
