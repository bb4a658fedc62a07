"""A map-style dataset over a file, for torch's DataLoader or for its own `batches`."""

import operator
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from .._base.errors import T7Error
from .._base.files import FilePath
from .._base.options import Options
from .._lazy.file import File
from .._lazy.handles import Handle
from .._lazy.keys import KeyPath
from .._lazy.tensor import LazyTensor
from .._lazy.values import LazyList
from .._objects.describe import describe
from .prefetch import read_ahead

Positions = np.ndarray[Any, np.dtype[np.int64]]


class Dataset:
    """`ds[i]` is a tuple with item `i` of each key's tensor or list, passed through `transform` if there is one.

    It pickles as its path, so each worker maps the file and all share the page cache.
    """

    __module__ = "t7fast"

    def __init__(
        self, path: FilePath, *keys: KeyPath, transform: Callable[[tuple[Any, ...]], Any] | None = None
    ) -> None:
        if not keys:
            raise TypeError('Dataset needs at least one key, such as "train/data", or "" for the top-level value')
        if any(isinstance(key, list) for key in keys):
            raise TypeError('pass each key as an argument of its own, as in Dataset(path, "data", "labels")')
        self._handle = Handle.open(path, Options())
        self._columns = [_column(File(self._handle), key) for key in keys]
        self._length = len(self._columns[0])
        self._transform = transform
        self._checked_in = os.getpid()
        for key, column in zip(keys, self._columns, strict=True):
            if len(column) != self._length:
                raise T7Error(
                    f"the lengths differ: {keys[0]!r} has {self._length:,} items and {key!r} has {len(column):,}."
                )

    def __len__(self) -> int:
        return self._length

    def __getitem__(self, index: int) -> Any:
        self._check_file()
        position = operator.index(index)
        if not -self._length <= position < self._length:
            raise IndexError(f"index {position} is outside a dataset of {self._length:,}")
        sample = tuple(
            each[position] if isinstance(each, LazyTensor) else each._copies([position])[0] for each in self._columns
        )
        return sample if self._transform is None else self._transform(sample)

    def __getitems__(self, indices: Iterable[int]) -> list[Any]:
        """Several samples in one read for each key. DataLoader calls it with each batch."""
        if self._overrides("__getitem__"):
            return [self[index] for index in indices]
        return self._samples(self._read(np.fromiter(map(operator.index, indices), np.int64)))

    def batches(
        self,
        batch_size: int,
        *,
        shuffle: bool = False,
        seed: int = 0,
        drop_last: bool = False,
        rank: int = 0,
        world_size: int = 1,
    ) -> Iterator[tuple[Any, ...]]:
        """One epoch, as tuples of stacked arrays (lists, where items differ in shape), read one batch ahead.

        The order depends only on `seed`, so change that for each epoch. Ranks with one seed get disjoint parts
        that cover the data. With `drop_last`, every rank gets the same number of full batches.
        """
        if operator.index(batch_size) < 1:
            raise ValueError(f"batch_size must be positive, not {batch_size}")
        if not 0 <= operator.index(rank) < operator.index(world_size):
            raise ValueError(f"rank must be at least 0 and less than world_size ({world_size}), not {rank}")
        length = len(self)
        order = np.random.default_rng(seed).permutation(length) if shuffle else np.arange(length)
        dropped = length % (batch_size * world_size) if drop_last else 0
        order = order[rank : length - dropped : world_size]
        starts = range(0, len(order), batch_size)
        # A transform or a subclass runs in the caller's thread, so that its random numbers stay reproducible.
        if self._overrides("__getitem__") or self._overrides("__getitems__"):
            return (_collate(self.__getitems__(order[start : start + batch_size].tolist())) for start in starts)
        reads = read_ahead(lambda start: self._read(order[start : start + batch_size]), starts)
        return (self._batch(columns) for columns in reads)

    def _overrides(self, method: str) -> bool:
        return getattr(type(self), method) is not getattr(Dataset, method)

    def _check_file(self) -> None:
        """A forked worker inherits the mapping, and would crash on a file that has been truncated since."""
        if self._checked_in != os.getpid():
            self._handle.check_unchanged()
            self._checked_in = os.getpid()

    def _read(self, positions: Positions) -> list[Any]:
        self._check_file()
        return [
            each[positions] if isinstance(each, LazyTensor) else each._copies(positions.tolist())
            for each in self._columns
        ]

    def _samples(self, columns: list[Any]) -> list[Any]:
        samples = zip(*columns, strict=True)
        return list(samples if self._transform is None else map(self._transform, samples))

    def _batch(self, columns: list[Any]) -> tuple[Any, ...]:
        if self._transform is not None:
            return _collate(self._samples(columns))
        return tuple(column if isinstance(column, np.ndarray) else _stack(column) for column in columns)


def _collate(samples: list[Any]) -> tuple[Any, ...]:
    rows = [sample if isinstance(sample, tuple | list) else (sample,) for sample in samples]
    return tuple(map(_stack, zip(*rows, strict=True)))


def _column(file: File, key: KeyPath) -> LazyTensor | LazyList:
    column = file[key]
    if isinstance(column, list | np.ndarray):
        raise T7Error(f"{key!r} comes from its class's layout, and Dataset cannot read such a field lazily.")
    if not isinstance(column, LazyTensor | LazyList):
        raise T7Error(f"{key!r} must be a tensor or a list, but it is {describe(column)}.")
    return column


def _stack(items: Sequence[Any]) -> Any:
    if all(isinstance(item, int | float | np.number | np.bool_) for item in items):
        return np.array(items)
    if all(isinstance(item, np.ndarray) and item.shape == items[0].shape for item in items):
        return np.stack(items)
    return list(items)
