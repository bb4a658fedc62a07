"""A map-style dataset, for torch's DataLoader or for its own `batches`."""

import operator
import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import closing, suppress
from queue import Empty, SimpleQueue
from threading import Thread, current_thread
from time import perf_counter
from typing import Any, Self, TypeVar

import numpy as np
from numpy.typing import DTypeLike

from .._base.files import PATH_TYPES, FilePath
from .._base.options import ByteOrder, Caching, options_from
from .._base.text import counted, printable
from .._lazy.file import KeyPath
from .._sources.source import lasting_path
from .collate import collate
from .files import SampleFiles
from .samples import Positions, Samples, check_keys, checked_positions, outside, selects_rows
from .shards import Shards

Transform = Callable[[tuple[Any, ...]], Any]


Request = TypeVar("Request")
Result = TypeVar("Result")

MIN_PREFETCH_SECONDS = 0.0005  # Passing a read to a thread and back costs a good part of this.
MAX_WAIT_SECONDS = 0.5


class Dataset:
    """A map-style dataset that reads its samples from Torch7 files, for torch's DataLoader or its own `batches`.

    `ds[i]` is a tuple with item `i` of each key. `ds[rows]` and `ds[a:b]` are a whole batch, as `batches` yields it.
    A dataset pickles as its paths, so each worker maps the files and all share the page cache. Only the workers of
    multiprocessing and Dask are given a URL's credentials; any other pickle leaves them out.

    Args:
        path: A file, or a list of shards, which are joined end to end.
        *keys: Key paths to tensors, lists or columns, all of one length.
        transform: Called with each sample's tuple, and gives the sample.
        axis: Where a tensor's samples lie: one number, or one for each key. The other keywords are those of `load`.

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
        *keys: KeyPath,
        transform: Transform | None = None,
        axis: int | Sequence[int] = 0,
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
        )  # fmt: skip
        check_keys(keys)
        paths = [path] if isinstance(path, PATH_TYPES) or hasattr(path, "read") else _listed(path)
        self._source: Samples = Shards(paths, keys, axis, options)
        self._transform = transform

    @classmethod
    def from_files(
        cls,
        paths: Iterable[FilePath],
        *keys: KeyPath,
        transform: Transform | None = None,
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
            *keys: Key paths to the sample's items in each file. "" is the top-level value.
            transform: Called with each sample's tuple, and gives the sample. The other keywords are those of `load`.

        >>> t7fast.save("0.t7", {"name": "cat", "box": np.array([1, 2, 3, 4])})
        >>> t7fast.Dataset.from_files(["0.t7"], "name", "box")[0]
        ('cat', array([1, 2, 3, 4]))
        """
        options = options_from(
            mmap, long_size, int_size, byteorder, long_dtype, encoding, max_depth, max_decompressed_size,
            storage_options, partial, cache,
        )  # fmt: skip
        check_keys(keys)
        dataset = cls.__new__(cls)
        dataset._source = SampleFiles(list(map(lasting_path, _listed(paths))), keys, options)
        dataset._transform = transform
        return dataset

    def __init_subclass__(cls, **settings: Any) -> None:
        """DataLoader prefers `__getitems__`, which must not read past a `__getitem__` that is newer than itself."""
        super().__init_subclass__(**settings)
        newest = next(vars(base) for base in cls.__mro__ if vars(base).keys() & {"__getitem__", "__getitems__"})
        if "__getitems__" not in newest:
            cls.__getitems__ = _one_by_one  # type: ignore[method-assign]

    def __len__(self) -> int:
        return len(self._source)

    def __repr__(self) -> str:
        try:
            count, (place, keys) = len(self), self._source.summary()
            transformed = "" if self._transform is None else ", with a transform"
        except AttributeError:  # A debugger can meet a subclass whose `__init__` has not ended.
            return super().__repr__()
        title = f"<{type(self).__name__} of {counted(count, 'sample')} in {place}{transformed}>"
        return "\n  ".join(map(printable, [title, *keys]))

    def __getitem__(self, index: Any) -> Any:
        length = len(self._source)
        if type(index) is not int and selects_rows(index):
            return self._finish(self._read(checked_positions(index, length), None), None)
        position = operator.index(index)
        if not -length <= position < length:
            raise outside(position, length)
        sample = self._source.sample(position % length)
        return sample if self._transform is None else self._transform(sample)

    def __getitems__(self, indices: Iterable[int]) -> list[Any]:
        """Several samples in one read for each key. DataLoader calls it with each batch."""
        return self._samples(self._source.items(checked_positions(indices, len(self._source))))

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
    ) -> Iterator[tuple[Any, ...]]:
        """Iterate over one epoch, reading one batch ahead.

        Args:
            batch_size: The samples in each batch.
            shuffle: Take the rows in a random order.
            seed: The order depends only on this, so change it for each epoch.
            drop_last: Give every rank the same number of full batches.
            rank: Which of the `world_size` parts to take. With one seed, they are disjoint and cover the data.
            world_size: The number of ranks.
            indices: The rows of the epoch and, without `shuffle`, their order.
            pad_value: Pads items that differ in shape into one array.
            start: Skip this many batches without reading them.

        Returns:
            Tuples with a stacked array for each key, or a list where its items differ in shape.

        >>> dataset = t7fast.Dataset("fixtures/train.t7", "train/labels")
        >>> [len(labels) for (labels,) in dataset.batches(150, shuffle=True)]
        [150, 150, 84]
        """
        if operator.index(batch_size) < 1:
            raise ValueError(f"batch_size must be positive, not {batch_size}")
        if not 0 <= operator.index(rank) < operator.index(world_size):
            raise ValueError(f"rank must be at least 0 and less than world_size ({world_size}), not {rank}")
        if operator.index(start) < 0:
            raise ValueError(f"start must be at least 0, not {start}")
        order = checked_positions(slice(None) if indices is None else indices, len(self))
        if shuffle:
            np.random.default_rng(seed).shuffle(order)
        dropped = len(order) % (batch_size * world_size) if drop_last else 0
        order = order[rank : len(order) - dropped : world_size]
        firsts = range(0, len(order), batch_size)[start:]

        # A subclass or a transform runs in the caller's thread, so that its random numbers stay reproducible.
        if type(self).__getitems__ is not Dataset.__getitems__:
            samples = (self.__getitems__(order[first : first + batch_size].tolist()) for first in firsts)
            return (collate(each, pad_value) for each in samples)
        if order.size and order.max() >= len(self._source):
            raise outside(order.max(), len(self._source))
        reads = read_ahead(lambda first: self._read(order[first : first + batch_size], pad_value), firsts)
        return (self._finish(read, pad_value) for read in reads)

    def _read(self, positions: Positions, pad_value: Any) -> Sequence[Any]:
        return self._source.batch(positions, pad_value) if self._transform is None else self._source.items(positions)

    def _finish(self, read: Sequence[Any], pad_value: Any) -> tuple[Any, ...]:
        return tuple(read) if self._transform is None or not len(read[0]) else collate(self._samples(read), pad_value)

    def _samples(self, columns: Sequence[Sequence[Any]]) -> list[Any]:
        samples = zip(*columns, strict=True)
        return list(samples if self._transform is None else map(self._transform, samples))


def _one_by_one(self: Dataset, indices: Iterable[int]) -> list[Any]:
    return [self[index] for index in indices]


def _listed(paths: Any) -> list[Any]:
    if isinstance(paths, PATH_TYPES) or not isinstance(paths, Iterable):
        raise TypeError(f"expected a list of paths, not {type(paths).__name__}")
    if not (listed := list(paths)):
        raise ValueError("the list of paths is empty; if it comes from a pattern, no file matches that")
    return listed


# Prefetching


def read_ahead(read: Callable[[Request], Result], requests: Sequence[Request]) -> Iterator[Result]:
    """`map(read, requests)`. While reads are slow, a thread makes the next result as the caller uses this one."""
    done = 0
    while done < len(requests):
        # A forked child has neither the thread nor what it was reading, so it comes round again for its own.
        process, is_asked = os.getpid(), False
        with closing(_Prefetcher(read)) as prefetcher:
            while done < len(requests) and process == os.getpid():
                result, seconds = prefetcher.answer() if is_asked else _timed(read, requests[done])
                done += 1
                if is_asked := seconds >= MIN_PREFETCH_SECONDS and done < len(requests):
                    prefetcher.ask(requests[done])
                yield result


def _timed(read: Callable[[Request], Result], request: Request) -> tuple[Result, float]:
    start = perf_counter()
    return read(request), perf_counter() - start


class _Prefetcher:
    """A daemon thread. Python would wait for a ThreadPoolExecutor's at exit, however long a server stays silent."""

    def __init__(self, read: Callable[[Any], Any]) -> None:
        self._read = read
        self._requests: SimpleQueue[Any] = SimpleQueue()
        self._answers: SimpleQueue[Any] = SimpleQueue()
        self._thread = Thread(target=self._serve, name="t7fast-prefetch", daemon=True)

    def ask(self, request: Any) -> None:
        if self._thread.ident is None:
            self._thread.start()
        self._requests.put(request)

    def answer(self) -> Any:
        while True:
            with suppress(Empty):
                answer = self._answers.get(timeout=MAX_WAIT_SECONDS)  # On Windows, Ctrl-C does not end a wait.
                break
        if isinstance(answer, BaseException):
            raise answer
        return answer

    def close(self) -> None:
        self._requests.put(None)
        if self._thread.is_alive() and self._thread is not current_thread():  # The collector may call from any thread.
            self._thread.join(MAX_WAIT_SECONDS)

    def _serve(self) -> None:
        while (request := self._requests.get()) is not None:
            try:
                self._answers.put(_timed(self._read, request))
            except BaseException as error:
                self._answers.put(error)
