"""Puts the fields of a dataset together.

A *sample* is a tuple or a dict with one *item* for each field. A *batch* has, for each field, the items of several.
"""

from __future__ import annotations

import operator
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from copy import copy
from typing import Any, NamedTuple

import numpy as np

from .._base.errors import T7Error
from .._base.options import Options
from .._base.text import counted, valid_unicode
from .._lazy.base import Lazy
from .._lazy.column import Column
from .._sources.source import lasting_path
from .collate import collate, unstacked
from .field import Field, as_field, spelled
from .files import FileSource, SampleFiles
from .located import Gather
from .pairing import Named, require_same_keys, require_same_length
from .reader import FieldReader, only_row
from .selection import Positions, Selection
from .shards import ShardedSource, Shards
from .sources import Source, Unusable, source_of

Transform = Callable[[Any], Any]


class Padding(NamedTuple):
    """Finds the padding for each part of the samples that a transform or a subclass has made."""

    by_place: dict[Any, Any]  # Each field's `pad`, by its name or its position.

    def for_samples_like(self, made: Any, pad_value: Any, given: Sequence[Any] = ()) -> Callable[[Any, Any], Any]:
        """`given` has the items that `made` was made from."""
        pads = self.by_place
        by_identity = {
            id(item): pad
            for item, pad in zip(given, pads.values(), strict=False)
            if isinstance(item, np.ndarray | list)
        }
        has_same_places = isinstance(made, dict) or (isinstance(made, tuple | list) and len(made) == len(pads))
        distinct = list(dict.fromkeys(pad for pad in pads.values() if pad is not None))

        def pad_of(place: Any, item: Any) -> Any:
            if id(item) in by_identity:
                pad = by_identity[id(item)]
            elif has_same_places and place in pads:
                pad = pads[place]
            else:
                pad = distinct[0] if len(distinct) == 1 else None
            return pad_value if pad is None else pad

        return pad_of


class Samples:
    def __init__(self, fields: list[Field], names: list[Any] | None, in_files: Iterator[Source], place: str) -> None:
        """`in_files` has a source for each of the fields that have a key path."""
        self._names, self.place = names, place
        named = [_named(field, index, names, in_files) for index, field in enumerate(fields)]
        self.readers = [FieldReader(field, each) for field, each in zip(fields, named, strict=True)]
        paired = [each for field, each in zip(fields, named, strict=True) if field._rows is None]
        require_same_keys(paired)
        require_same_length(paired)
        self.length = len(self.readers[0])
        for reader in self.readers:
            if len(reader) != self.length:
                raise T7Error(
                    f"the lengths differ: {self.readers[0].name} gives {counted(self.length, 'sample')} and "
                    f"{reader.name} gives {len(reader):,}. A Field's rows has an entry for each sample.",
                    path=reader.path,
                )
        self.padding = Padding(dict(zip(names or range(len(fields)), (field._pad for field in fields), strict=True)))
        self._rows: Positions | None = None
        self.is_selected = False
        self._gather: Gather | None = None
        self._epoch_size = 0
        self._whole_files: SampleFiles | None = None  # If each gives its sample as it is.
        self._converted = [(index, self.readers[index]) for index, field in enumerate(fields) if field._converts]

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_gather": None}

    @classmethod
    def in_shards(cls, paths: list[Any], keys: tuple[Any, ...], axis: Any, options: Options) -> Samples:
        fields, names = _fields_and_names(keys, in_files=True)
        if np.ndim(axis):
            if len(axis) != len(fields):
                raise ValueError(f"axis must be one number, or one for each of the {len(fields)} keys, not {axis!r}")
            for field, its_axis in zip(fields, axis, strict=True):
                field._axis = operator.index(its_axis) if field._axis is None else field._axis
        with_paths = [field for field in fields if field._is_path]
        shards = Shards(paths, with_paths, 0 if np.ndim(axis) else operator.index(axis), options)
        return cls(fields, names, (ShardedSource(shards, index) for index in range(len(with_paths))), f" in {shards}")

    @classmethod
    def in_files(cls, paths: list[Any], keys: tuple[Any, ...], options: Options) -> Samples:
        fields, names = _fields_and_names(keys, in_files=True)
        paths, with_paths = list(map(lasting_path, paths)), [field for field in fields if field._is_path]
        if any(field._axis is not None for field in with_paths):
            raise TypeError("each file is one sample, so a Field with a key path takes no axis")
        together = SampleFiles(paths, [field for field in with_paths if field._rows is None], options)
        sources = (
            FileSource(together, together.fields.index(field))
            if field._rows is None
            else FileSource(SampleFiles(paths, [field], options), 0)
            for field in with_paths
        )
        samples = cls(fields, names, sources, f" in {counted(len(paths), 'file')}")
        if together.fields == fields and not any(field._converts or field._transform for field in fields):
            samples._whole_files = together
        return samples

    @classmethod
    def without_files(cls, keys: tuple[Any, ...]) -> Samples:
        return cls(*_fields_and_names(keys, in_files=False), iter(()), "")

    def selected(self, positions: Positions) -> Samples:
        samples = copy(self)
        samples._rows, samples.length, samples.is_selected = self.rows_at(positions), len(positions), True
        samples.expect_epoch(0)
        return samples

    def rows_at(self, positions: Positions) -> Positions:
        return positions if self._rows is None else self._rows[positions]

    # Reading. Positions are in range, and none is negative.

    def _packed(self, items: Sequence[Any]) -> Any:
        return tuple(items) if self._names is None else dict(zip(self._names, items, strict=True))

    def _find_gather(self) -> Gather | None:
        """Once all fields are located, one compiled call reads them."""
        fields = []
        for reader in self.readers:
            if (field := reader.located()) is None:
                return None
            fields.append(field)
        self._gather = Gather([located for located, _ in fields], [scales for _, scales in fields], self._epoch_size)
        return self._gather

    def expect_epoch(self, size: int) -> None:
        """Tell that so many samples will be read in a random order. It only steers what the disk reads first."""
        self._epoch_size, self._gather = size, None

    def _after_gather(self, batches: list[Any], rows: Sequence[int] | Positions) -> list[Any]:
        for index, reader in self._converted:
            batches[index] = reader.after_gather(batches[index], rows)
        return batches

    def sample(self, position: int) -> Any:
        row = position if self._rows is None else int(self._rows[position])
        if self._whole_files is not None:
            return self._packed(self._whole_files.sample(row))
        if (gather := self._gather or self._find_gather()) is not None:
            return self._packed(list(map(only_row, self._after_gather(gather.take_one(row), [row]))))
        selection = Selection(np.array([row], np.int64))
        return self._packed([reader.item(selection) for reader in self.readers])

    def each(self, positions: Positions, transform: Transform | None, pads: bool = False) -> list[Any]:
        """With `pads`, the fields that have a padding come in one shape, unless a transform is to follow."""
        selection, columns = Selection(self.rows_at(positions)), []
        for reader in self.readers:
            if pads and transform is None and reader.pad is not None:
                columns.append(unstacked(reader.batch(reader.read(selection, reader.pad), selection, reader.pad)))
            else:
                columns.append(reader.items(reader.read(selection, None), selection))
        samples = zip(*columns, strict=True)
        packed = samples if self._names is None else map(self._packed, samples)
        return list(packed if transform is None else map(transform, packed))

    def read(self, positions: Positions, pad_value: Any, transform: Transform | None) -> Callable[[], Any]:
        """Read a batch, in any thread. Returns a function that runs the transforms, and gives the batch."""
        rows = positions if self._rows is None else self._rows[positions]
        if transform is None and (gather := self._gather or self._find_gather()) is not None:
            batch = self._packed(self._after_gather(gather.take(rows), rows))
            return lambda: batch
        selection, readers = Selection(rows), self.readers
        if transform is not None and len(positions):
            unpadded = [reader.read(selection, None) for reader in readers]
            return lambda: self._transformed(unpadded, selection, pad_value, transform)
        reads = []
        for reader in readers:
            pad = pad_value if reader.pad is None else reader.pad
            reads.append((reader, reader.read(selection, pad), pad))
        return lambda: self._packed([reader.batch(read, selection, pad) for reader, read, pad in reads])

    def _transformed(self, reads: list[Any], selection: Selection, pad_value: Any, transform: Transform) -> Any:
        columns = [reader.items(rows, selection) for reader, rows in zip(self.readers, reads, strict=True)]
        given = list(zip(*columns, strict=True))
        tables = {id(item) for rows in reads if isinstance(rows, list) for item in rows}
        made = list(map(transform, given if self._names is None else map(self._packed, given)))
        pad_of = self.padding.for_samples_like(made[0], pad_value, given[0])
        return collate(made, pad_of, lambda item: id(item) not in tables)

    def lengths(self, name: Any) -> Positions:
        """Of a field, by its name, its position or its key path."""
        readers = {reader.path: reader for reader in self.readers} | dict(enumerate(self.readers))
        readers |= dict(zip(self._names or (), self.readers, strict=False))
        reader = readers.get(name, readers.get(spelled(name._source if isinstance(name, Field) else name)))
        if reader is None:
            known = self._names or [reader.path or index for index, reader in enumerate(self.readers)]
            raise ValueError(f"bucket_by must name one of the fields {known}, not {name!r}")
        return reader.lengths(Selection(self.rows_at(np.arange(self.length, dtype=np.int64))))

    # Names

    def summary(self) -> list[str]:
        """A line about each field. It reads nothing."""
        if self._names is None:
            return list(map(str, self.readers))
        return [f"{name} = {reader}" for name, reader in zip(self._names, self.readers, strict=True)]

    def column_names(self) -> list[str]:
        """For a tuple's fields: the last key of the path, or else the whole path, or else the position."""
        if self._names is not None:
            return list(map(str, self._names))
        paths = [valid_unicode(reader.path) for reader in self.readers]
        names = [next((step for step in reversed(path.split("/")) if step not in ("", "*")), "") for path in paths]
        names = ["key" if reader.gives_keys else name for reader, name in zip(self.readers, names, strict=True)]
        for others in (paths, map(str, range(len(paths)))):
            counts = Counter(names)
            names = [name if name and counts[name] == 1 else other for name, other in zip(names, others, strict=True)]
        return names


def _fields_and_names(keys: tuple[Any, ...], in_files: bool) -> tuple[list[Field], list[Any] | None]:
    """The fields are copies, which may be changed."""
    names = list(keys[0]) if len(keys) == 1 and isinstance(keys[0], dict) else None
    given = keys if names is None else list(keys[0].values())
    if not given:
        raise TypeError('Dataset needs at least one key, such as "train/data", or "" for the top-level value')
    if any(isinstance(key, Mapping) and not isinstance(key, Lazy) for key in given):
        raise TypeError("a dict of fields takes the place of all the keys, and holds no further dict")
    if in_files and names is None and any(isinstance(key, list) for key in given):
        raise TypeError(
            'pass each key as an argument of its own, as in Dataset(path, "data", "labels"), '
            "and a list of values as Field(values)"
        )
    fields = [copy(as_field(key)) for key in given]
    if any(field._is_path for field in fields) != in_files:
        raise TypeError(
            "none of the fields has a key path, so they need no file: use Dataset.from_fields"
            if in_files
            else "from_fields has no file to follow a key path in. Give t7fast.open(path)[key]"
        )
    return fields, names


def _named(field: Field, index: int, names: list[Any] | None, in_files: Iterator[Source]) -> Named:
    value = field._source
    if field._is_path:
        name = repr(value) if names is None else f"the field {names[index]!r} ({value!r})"
        return Named(name, spelled(value), next(in_files))
    name = f"field {index}" if names is None else f"the field {names[index]!r}"
    try:
        return Named(name, "", source_of(value, field, 0), not isinstance(value, Lazy | Column))
    except Unusable as problem:
        raise T7Error(f"{name} {problem}.") from None
