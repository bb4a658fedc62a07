"""Files that are just large enough for each kind of entry of the cache."""

import gzip
import zipfile
from collections.abc import Callable
from functools import cache
from typing import NamedTuple

import numpy as np

import t7fast
from t7fast._cache import cache_folder, describe, stored_entries, work

from .archives import tarred, zipped

ROWS = [0, 5, 700, 999, 31]


def matrix(seed):
    """Any seed gives files of one size, which differ only in the middle."""
    values = np.random.default_rng(0).integers(10, 99, (1000, 1200), np.int16)
    values[700] = 10 + seed
    return values


def sentences(seed):
    lengths = np.arange(60_000) % 7 + 1
    lengths[[700, 30_000]] = (3, 5) if seed else (5, 3)
    return [np.full(length, row % 100 + (row == 700) * seed, np.int32) for row, length in enumerate(lengths)]


class Kind(NamedTuple):
    encode: Callable
    entries: set
    values: Callable = matrix
    key: str = "x"
    axis: int = 0


def plain(values, **options):
    return t7fast.dumps({"x": values}, **options)


KINDS = {
    "sentences": Kind(plain, {"index", "column"}, sentences),
    "column": Kind(plain, {"index", "column"}, sentences, "x/*"),
    "gzip": Kind(lambda values: gzip.compress(plain(values), 0), {"unpacked"}),
    "tgz": Kind(lambda values: gzip.compress(tarred({"a/x.t7": plain(values)}), 0), {"unpacked"}),
    "zip": Kind(lambda values: zipped({"x.t7": plain(values)}), {"unpacked"}),
    "stored zip": Kind(
        lambda values: zipped({"x.t7": t7fast.dumps({"x": values, "y": values + 1})}, zipfile.ZIP_STORED),
        {"checked CRC"},
    ),
    "ascii": Kind(lambda values: plain(values, ascii=True), {"parsed text"}),
    "last axis": Kind(lambda values: plain(np.ascontiguousarray(values.T)), {"samples first"}, axis=1),
}


@cache
def contents(name, seed=0):
    kind = KINDS[name]
    values = kind.values(seed)
    return kind.encode(values), [values[row].tolist() for row in ROWS]


class CachedFile:
    def __init__(self, name, folder):
        self.name, self.kind, self.path = name, KINDS[name], folder / "data.bin"
        self.write(0)

    def write(self, seed):
        data, self.wanted = contents(self.name, seed)
        self.path.write_bytes(data)

    def dataset(self, source=None, **options):
        """One that has been read for long enough to make every entry."""
        dataset = t7fast.Dataset(source or self.path, self.kind.key, axis=self.kind.axis, **options)
        for _ in range(2):
            dataset[:100]
        return dataset


def rows_of(dataset):
    return [row.tolist() for row in dataset[ROWS][0]]


def kinds_kept():
    work._wait_for_writers()
    return sorted(describe(entry)[0] for entry in stored_entries(cache_folder()))
