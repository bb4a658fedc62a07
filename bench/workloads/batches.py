"""Shuffled batches of whole rows, against NumPy on native, aligned arrays in RAM."""

import inputs
import numpy as np

import t7fast

from .base import Workload
from .training import BATCH_SIZE, last_of, shuffled_batches


class Batches(Workload):
    """An epoch over samples and their labels. Every contender shuffles for itself, into the same order."""

    is_contested = True
    usual = "ram"
    weighed = set()
    shard_count = 1
    dialect = "b64"

    def __init__(self, inputs):
        super().__init__(inputs)
        self.count = inputs.scaled(self.full_count)

    def columns(self):
        return self.samples(), np.arange(self.count)

    def shard_files(self):
        data, labels = (np.array_split(column, self.shard_count) for column in self.columns())
        return [
            self.inputs.t7(
                f"{self.stem}-{self.dialect}-{n}-of-{self.shard_count}",
                lambda n=n: {"data": data[n].copy(), "labels": labels[n].copy()},
                self.dialect,
            )
            for n in range(self.shard_count)
        ]

    def prepare(self, contender):
        if contender == "t7fast":
            paths = self.shard_files()
            for path in paths:
                inputs.warm(path)
            self.dataset = t7fast.Dataset(paths if len(paths) > 1 else paths[0], "data", "labels")
        else:
            self.data, self.labels = self.columns()

    def run_t7fast(self):
        return last_of(self.dataset.batches(BATCH_SIZE, shuffle=True))

    def run_ram(self):
        return last_of((self.data[rows], self.labels[rows]) for rows in shuffled_batches(self.count))

    def run_take(self):
        return last_of((self.data.take(rows, 0), self.labels.take(rows)) for rows in shuffled_batches(self.count))

    def check(self, result, contender):
        rows = shuffled_batches(self.count)[-1]
        for got, column in zip(result, self.columns(), strict=True):
            np.testing.assert_array_equal(got, column[rows], strict=True)


class FiveShards(Batches):
    name = "batches: 5 shards"
    targets = {"take": 0.65}
    stem, full_count, shard_count = "shard", 50_000, 5

    def samples(self):
        return inputs.images(self.count)


class HundredShards(FiveShards):
    name = "batches: 100 shards"
    shard_count = 100


class WideRows(Batches):
    name = "batches: rows of 2 kB"
    targets = {"take": 0.9}
    stem, full_count, width = "wide", 100_000, 512

    def samples(self):
        return inputs.normal_floats(self.count, self.width)


class NarrowRows(WideRows):
    name = "batches: rows of 16 bytes"
    targets = {"take": 0.45}
    stem, full_count, width = "narrow", 1_000_000, 4


class BigEndian(WideRows):
    name = "batches: big-endian"
    targets = {"take": 0.6}
    dialect = "be"


class ShortLongs(Batches):
    name = "batches: 4-byte longs"
    targets = {"take": 0.6}
    stem, full_count, dialect = "tokens", 200_000, "b32"

    def samples(self):
        return np.random.default_rng(10).integers(1, 50_000, (self.count, 128))


class ColdEpoch(Workload):
    """From a closed file that is not in the page cache to the last batch."""

    name = "batches: first epoch, cold"
    conditions = "cold"
    is_contested = True
    targets = {"read_and_take": 0.9}
    usual = "memmap"

    def samples(self):
        return inputs.normal_floats(*self.shape)

    def prepare(self, contender):
        inputs.require_eviction()
        self.shape = (self.inputs.scaled(200_000), 512)
        self.path = self.inputs.t7("epoch", self.samples)
        self.offset = self.path.stat().st_size - self.shape[0] * self.shape[1] * 4

    def before_round(self, contender):
        inputs.evict(self.path)

    def run_t7fast(self):
        dataset = t7fast.Dataset(self.path, "")
        return last_of(dataset.batches(BATCH_SIZE, shuffle=True))[0], dataset

    def run_read_and_take(self):
        data = np.fromfile(self.path, np.float32, offset=self.offset).reshape(self.shape)
        return last_of(data.take(rows, 0) for rows in shuffled_batches(len(data))), data

    def run_memmap(self):
        data = np.memmap(self.path, np.float32, "r", self.offset, self.shape)
        return last_of(data[rows] for rows in shuffled_batches(len(data))), data

    def check(self, result, contender):
        batch, _ = result  # The data came along so that freeing it was not timed.
        np.testing.assert_array_equal(batch, self.samples()[shuffled_batches(self.shape[0])[-1]], strict=True)


ROWS = [FiveShards, HundredShards, NarrowRows, WideRows, BigEndian, ShortLongs, ColdEpoch]
