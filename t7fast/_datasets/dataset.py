"""A map-style dataset, for torch's DataLoader or for its own `batches`."""

import operator
from collections.abc import Iterable, Iterator, Mapping, Sequence
from copy import copy
from functools import partial as bind
from typing import Any, Self

import numpy as np
from numpy.typing import DTypeLike

from .._base.errors import import_extra
from .._base.files import PATH_TYPES, FilePath
from .._base.options import ByteOrder, Caching, options_from
from .._base.text import counted, printable
from .._lazy.file import KeyPath
from .collate import collate
from .field import Field
from .loader import BatchOrder, as_tensors
from .prefetch import read_ahead
from .samples import Samples, Transform
from .selection import Positions, checked_positions, outside, selects_rows

Key = KeyPath | Field | Mapping[Any, KeyPath | Field]


class Dataset:
    """A map-style dataset that reads its samples from Torch7 files, for torch's DataLoader or its own `batches`.

    `ds[i]` is a tuple with item `i` of each key, or a dict. `ds[rows]` and `ds[a:b]` are a whole batch.
    A dataset pickles as its paths, so each worker maps the files and all share the page cache. Only the workers of
    multiprocessing and Dask are given a URL's credentials; any other pickle leaves them out.

    Args:
        path: A file, or a list of shards, which are joined end to end.
        *keys: Key paths to tensors, lists or columns, or `Field`s, all of one length; or one dict of them.
        transform: Called with each sample's tuple or dict, and gives the sample.
        axis: Where a tensor's samples lie: one number, or one for each key. The other keywords are those of `open`.

    >>> dataset = t7fast.Dataset("fixtures/train.t7", "train/data", "train/labels")
    >>> image, label = dataset[0]
    >>> len(dataset), image.shape
    (384, (1, 8, 8))
    >>> [part.shape for part in dataset[[5, 301]]]
    [(2, 1, 8, 8), (2,)]
    """

    __module__ = "t7fast"

    def __init__(
        self,
        path: FilePath | Iterable[FilePath],
        *keys: Key,
        transform: Transform | None = None,
        axis: int | Sequence[int] = 0,
        all_objects: bool = False,
        mmap: bool | None = None,
        long_size: int | None = None,
        int_size: int = 4,
        byteorder: ByteOrder | None = None,
        long_dtype: DTypeLike | None = np.int64,
        encoding: str | None = "utf-8",
        max_depth: int = 5_000_000,
        max_decompressed_size: int = 128 << 30,
        storage_options: Mapping[str, Any] | None = None,
        partial: bool = False,
        cache: Caching = True,
    ) -> None:
        options = options_from(
            mmap, long_size, int_size, byteorder, long_dtype, encoding, max_depth, max_decompressed_size,
            storage_options, partial, cache,
        ).with_all_objects(all_objects, otherwise="only")  # fmt: skip
        paths = [path] if isinstance(path, PATH_TYPES) or hasattr(path, "read") else _listed(path)
        self._samples, self._transform = Samples.in_shards(paths, keys, axis, options), transform

    @classmethod
    def from_files(
        cls,
        paths: Iterable[FilePath],
        *keys: Key,
        transform: Transform | None = None,
        all_objects: bool = False,
        mmap: bool | None = None,
        long_size: int | None = None,
        int_size: int = 4,
        byteorder: ByteOrder | None = None,
        long_dtype: DTypeLike | None = np.int64,
        encoding: str | None = "utf-8",
        max_depth: int = 5_000_000,
        max_decompressed_size: int = 128 << 30,
        storage_options: Mapping[str, Any] | None = None,
        partial: bool = False,
        cache: Caching = True,
    ) -> Self:
        """Make a dataset in which each file is one sample, and is opened when that is read.

        Args:
            paths: The files, in order.
            *keys: Key paths to the sample's items in each file, or `Field`s; or one dict of them. "" is the top level.
            transform: Called with each sample, and gives a new one. The other keywords are those of `open`.

        >>> t7fast.save("0.t7", {"name": "cat", "box": np.array([1, 2, 3, 4])})
        >>> t7fast.Dataset.from_files(["0.t7"], "name", "box")[0]
        ('cat', array([1, 2, 3, 4]))
        """
        options = options_from(
            mmap, long_size, int_size, byteorder, long_dtype, encoding, max_depth, max_decompressed_size,
            storage_options, partial, cache,
        ).with_all_objects(all_objects, otherwise="only")  # fmt: skip
        return cls._of(Samples.in_files(_listed(paths), keys, options), transform)

    @classmethod
    def from_fields(cls, *fields: Any, transform: Transform | None = None) -> Self:
        """Make a dataset of sources that need no path.

        Args:
            *fields: Lazy values of any files, arrays, lists, or `Field`s of those; or one dict of them.
            transform: Called with each sample, and gives a new one.

        >>> images = t7fast.open("fixtures/train.t7")["val/data"]
        >>> t7fast.Dataset.from_fields({"image": images, "weight": np.ones(64)})[0]["image"].shape
        (1, 8, 8)
        """
        return cls._of(Samples.without_files(fields), transform)

    @classmethod
    def _of(cls, samples: Samples, transform: Transform | None) -> Self:
        dataset = cls.__new__(cls)
        dataset._samples, dataset._transform = samples, transform
        return dataset

    def __init_subclass__(cls, **settings: Any) -> None:
        super().__init_subclass__(**settings)
        # DataLoader prefers `__getitems__`, which must not read past a `__getitem__` that is newer than itself.
        newest = next(vars(base) for base in cls.__mro__ if vars(base).keys() & {"__getitem__", "__getitems__"})
        if "__getitems__" not in newest:
            cls.__getitems__ = _one_by_one  # type: ignore[method-assign]
        # One in torchvision's style calls `self.transform` itself, and it must not run twice.
        methods = (method for name, method in vars(cls).items() if name != "__init__" and hasattr(method, "__code__"))
        calls_it = any("transform" in method.__code__.co_names for method in methods)
        if calls_it and cls.transform is Dataset.transform and cls.__getitems__ is not Dataset.__getitems__:
            cls.transform = None  # type: ignore[assignment, method-assign]

    @property
    def transform(self) -> Transform | None:
        """What is called with each sample. It can be assigned."""
        return self._transform

    @transform.setter
    def transform(self, transform: Transform | None) -> None:
        self._transform = transform

    @property
    def _makes_own_samples(self) -> bool:
        return type(self).__getitems__ is not Dataset.__getitems__

    def __len__(self) -> int:
        return self._samples.length

    def __repr__(self) -> str:
        try:
            count, samples = len(self), self._samples
            transformed = "" if self._transform is None else ", with a transform"
        except AttributeError:  # A debugger can meet a subclass whose `__init__` has not ended.
            return super().__repr__()
        title = f"<{type(self).__name__} of {counted(count, 'sample')}{samples.place}{transformed}>"
        return "\n  ".join(map(printable, [title, *samples.summary()]))

    def __getitem__(self, index: Any) -> Any:
        samples = self._samples
        if type(index) is not int and selects_rows(index):
            return samples.read(checked_positions(index, samples.length), None, self._transform)()
        position = operator.index(index)
        if not -samples.length <= position < samples.length:
            raise outside(position, samples.length)
        sample = samples.sample(position % samples.length)
        return sample if self._transform is None else self._transform(sample)

    def __getitems__(self, indices: Iterable[int]) -> list[Any]:
        """Several samples in one read for each key. DataLoader calls it with each batch, and then stacks them."""
        return self._samples.each(checked_positions(indices, self._samples.length), self._transform, pads=True)

    def __arrow_c_stream__(self, requested_schema: object = None) -> Any:
        from .._lazy.arrow import stream_of

        return stream_of(self._record_batches()).__arrow_c_stream__(requested_schema)

    def _record_batches(self) -> Iterator[Any]:
        """Arrow's C interface would keep only the words of a T7Error."""
        from .arrow import batch_of_samples, batches_of_fields

        samples, positions = self._samples, np.arange(len(self))
        if self._makes_own_samples:
            return iter([batch_of_samples(self.__getitems__(positions.tolist()), samples.column_names())])
        if self._transform is not None:
            return iter([batch_of_samples(samples.each(positions, self._transform), samples.column_names())])
        return batches_of_fields(samples.readers, samples.column_names(), samples.rows_at(positions))

    def select(self, rows: Any) -> "Dataset":
        """Make a dataset of some of the samples, without reading any.

        Args:
            rows: Their positions, a slice or a mask. A ByteTensor of 0s and 1s is a mask.

        >>> dataset = t7fast.Dataset("fixtures/train.t7", "train/labels")
        >>> len(dataset.select(range(0, 384, 2)))
        192
        """
        positions = checked_positions(rows, len(self))
        if self._makes_own_samples or type(self).__len__ is not Dataset.__len__:
            return _Selected(self, positions)
        dataset = copy(self)
        dataset._samples = self._samples.selected(positions)
        return dataset

    def split(self, fraction: float, *, seed: int = 0) -> tuple["Dataset", "Dataset"]:
        """Set a random part of the samples aside, as for validation.

        Args:
            fraction: The size of that part, from 0 to 1.
            seed: The choice depends only on this.

        Returns:
            The rest, and the part. Each keeps the order of its samples.

        >>> train, val = t7fast.Dataset("fixtures/train.t7", "train/labels").split(0.25)
        >>> len(train), len(val)
        (288, 96)
        """
        if not 0 <= fraction <= 1:
            raise ValueError(f"fraction must be from 0 to 1, not {fraction}")
        is_aside = np.random.default_rng(seed).permutation(len(self)) < round(fraction * len(self))
        return self.select(~is_aside), self.select(is_aside)

    def loader(
        self,
        batch_size: int,
        *,
        shuffle: bool = False,
        seed: int = 0,
        drop_last: bool = False,
        bucket_by: Any = None,
        start: int = 0,
        **options: Any,
    ) -> Any:
        """Make a torch DataLoader that reads whole batches.

        Under `torch.distributed` each rank gets batches of its own, and equally many.

        Args:
            batch_size: The samples in each batch, on each rank.
            shuffle: Take the rows in a new random order on each pass.
            seed: The orders depend only on this, so give every rank the same.
            drop_last: Give only full batches.
            bucket_by: The name, key path or position of a ragged field. A batch then holds rows of like length.
            start: Skip this many batches, across epochs and without reading them, to resume.
            **options: DataLoader's own, such as `num_workers`.
        """
        data = import_extra("torch.utils.data", "torch", "Dataset.loader")
        _check_counts(batch_size, start)
        if own := options.keys() & {"sampler", "batch_sampler"}:
            raise TypeError(f"loader chooses the order itself. For a {own.pop()} of your own, make a DataLoader")
        lengths = None if bucket_by is None else self._lengths(bucket_by)
        by_sample = self._makes_own_samples or options.get("collate_fn") is not None
        order = BatchOrder(len(self), batch_size, shuffle, operator.index(seed), drop_last, lengths, start, by_sample)
        if shuffle:
            self._samples.expect_epoch(len(self))
        if not by_sample:
            return data.DataLoader(self, batch_size=None, sampler=order, **(options | {"collate_fn": as_tensors}))
        options["collate_fn"] = options.get("collate_fn") or bind(_collated, self._samples.padding)
        return data.DataLoader(self, batch_sampler=order, **options)

    def _lengths(self, name: Any) -> Positions:
        if len(self) != self._samples.length:
            raise ValueError(f"bucket_by cannot tell the lengths of the samples that {type(self).__name__} makes")
        return self._samples.lengths(name)

    def batches(
        self,
        batch_size: int,
        *,
        shuffle: bool = False,
        seed: int = 0,
        drop_last: bool = False,
        rank: int = 0,
        world_size: int = 1,
        indices: Any = None,
        pad_value: Any = None,
        start: int = 0,
    ) -> Iterator[Any]:
        """Iterate over one epoch, reading one batch ahead.

        Args:
            batch_size: The samples in each batch.
            shuffle: Take the rows in a random order.
            seed: The order depends only on this, so change it for each epoch.
            drop_last: Give every rank the same number of full batches.
            rank: Which of the `world_size` parts to take. With one seed, they are disjoint and cover the data.
            world_size: The number of ranks.
            indices: The rows of the epoch and, without `shuffle`, their order. Ranks then take whole batches of it.
            pad_value: Pads items that differ in shape into one array, where their `Field` has no `pad`.
            start: Skip this many batches without reading them.

        Returns:
            Tuples or dicts with a stacked array for each key, or a list where its items differ in shape.

        >>> dataset = t7fast.Dataset("fixtures/train.t7", "train/labels")
        >>> [len(labels) for (labels,) in dataset.batches(150, shuffle=True)]
        [150, 150, 84]
        """
        _check_counts(batch_size, start)
        if not 0 <= operator.index(rank) < operator.index(world_size):
            raise ValueError(f"rank must be at least 0 and less than world_size ({world_size}), not {rank}")
        samples = self._samples
        order = checked_positions(slice(None) if indices is None else indices, len(self))
        if shuffle:
            np.random.default_rng(seed).shuffle(order)
        order = order[: len(order) - len(order) % (batch_size * world_size)] if drop_last else order
        if not shuffle and (indices is not None or samples.is_selected):  # The user's order may be of buckets.
            firsts = range(0, len(order), batch_size)[rank::world_size][start:]
        else:
            order = order[rank::world_size]
            firsts = range(0, len(order), batch_size)[start:]

        # A subclass or a transform runs in the caller's thread, so that its random numbers stay reproducible.
        if self._makes_own_samples:
            made = (self.__getitems__(order[first : first + batch_size].tolist()) for first in firsts)
            return (collate(each, samples.padding.for_samples_like(each[0], pad_value)) for each in made)
        if order.size and order.max() >= samples.length:
            raise outside(order.max(), samples.length)
        if shuffle:
            samples = copy(samples)
            samples.expect_epoch(len(firsts) * min(batch_size, len(order)))
        reads = read_ahead(
            lambda first: samples.read(order[first : first + batch_size], pad_value, self._transform), firsts
        )
        return (finish() for finish in reads)


def _one_by_one(self: Dataset, indices: Iterable[int]) -> list[Any]:
    return [self[index] for index in indices]


class _Selected(Dataset):
    """Some of the samples that a subclass makes."""

    def __init__(self, whole: Dataset, positions: Positions) -> None:
        self._whole, self._positions = whole, positions
        self._samples, self._transform = copy(whole._samples), None
        self._samples.is_selected = True

    def __len__(self) -> int:
        return len(self._positions)

    def __getitem__(self, index: Any) -> Any:
        if not selects_rows(index):
            return self.__getitems__([operator.index(index)])[0]
        made = self.__getitems__(checked_positions(index, len(self)))
        return collate(made, self._samples.padding.for_samples_like(made[0], None)) if made else ()

    def __getitems__(self, indices: Iterable[int]) -> list[Any]:
        made = self._whole.__getitems__(self._positions[checked_positions(indices, len(self))].tolist())
        return made if self._transform is None else list(map(self._transform, made))

    def _lengths(self, name: Any) -> Positions:
        return self._whole._lengths(name)[self._positions]


def _collated(padding: Any, samples: list[Any]) -> Any:
    return as_tensors(collate(samples, padding.for_samples_like(samples[0], None)))


def _check_counts(batch_size: int, start: int) -> None:
    if operator.index(batch_size) < 1:
        raise ValueError(f"batch_size must be positive, not {batch_size}")
    if operator.index(start) < 0:
        raise ValueError(f"start must be at least 0, not {start}")


def _listed(paths: Any) -> list[Any]:
    if isinstance(paths, PATH_TYPES) or not isinstance(paths, Iterable):
        raise TypeError(f"expected a list of paths, not {type(paths).__name__}")
    if not (listed := list(paths)):
        raise ValueError("the list of paths is empty; if it comes from a pattern, no file matches that")
    return listed
