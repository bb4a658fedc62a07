"""Reading a little of a large file."""

import mmap

import inputs
import memory
import numpy as np
import pytest

import t7fast

from .base import Workload
from .bulk import Images
from .objects import Ragged


class RaggedOpen(Ragged):
    name = "ragged: open, read one entry"
    conditions = "warm"
    targets = {"torchfile": 500}
    borrowed = {"torchfile": Ragged.name}
    run_torchfile = run_pickle_paused = run_torch7 = None

    def run_t7fast(self, cache=True):
        with t7fast.open(self.path, cache=cache) as file:
            return file.root[self.count - 1][:]

    def run_uncached(self):
        return self.run_t7fast(cache=False)

    def run_flat(self):
        values, offsets = self.map_flat()
        return values[offsets[-2] : offsets[-1]].copy()

    def check_value(self, result, contender):
        assert result.tolist() == list(range(self.count - 1, self.count - 1 + inputs.ragged_lengths(self.count)[-1]))


class ColdOpen(Workload):
    """Encoded pictures, whose headers lie far apart."""

    name = "pictures: open"
    conditions = "cold"
    targets = {"read": 1}

    def prepare(self, contender):
        inputs.require_eviction()
        self.sizes = np.random.default_rng(6).integers(60_000, 160_000, self.inputs.scaled(12_000))
        self.path = self.inputs.t7("pictures", lambda: [np.ones(size, np.uint8) for size in self.sizes])

    def before_round(self, contender):
        inputs.evict(self.path)

    def run_t7fast(self):
        with t7fast.open(self.path) as file:
            return len(file.root[-1])

    def run_read(self):
        return inputs.warm(self.path)

    def check(self, result, contender):
        assert result == (self.sizes[-1] if contender == "t7fast" else self.path.stat().st_size)


class Features(Workload):
    """Random batches of 256 rows, the same for every contender."""

    def __init__(self, inputs):
        super().__init__(inputs)
        self.shape = (inputs.scaled(500_000), 512)
        self.batches = np.random.default_rng(5).integers(0, self.shape[0], (self.batch_count, 256))

    def rows(self, positions):
        return positions.astype(np.float32)[:, None] + np.arange(512, dtype=np.float32) / 4

    def file_for(self, contender):
        return self.inputs.t7("features", lambda: self.rows(np.arange(self.shape[0])))

    def open(self, contender):
        offset = self.path.stat().st_size - self.shape[0] * self.shape[1] * 4
        assert offset % 4, "the data should be unaligned, as Torch7 writes it"
        if contender in ("ram", "take"):
            return np.fromfile(self.path, np.float32, offset=offset).reshape(self.shape)
        return (
            t7fast.open(self.path).root
            if contender == "t7fast"
            else np.memmap(self.path, np.float32, "r", offset, self.shape)
        )

    def read_batches(self):
        for positions in self.batches:
            batch = self.features[positions]
        return batch

    run_t7fast = run_memmap = read_batches

    def check(self, result, contender):
        assert np.array_equal(result, self.rows(self.batches[-1]))


class FeaturesCold(Features):
    name = "features: 4 batches, cold"
    conditions = "cold"
    targets = {"memmap": 8}
    usual = "memmap"
    batch_count = 4

    def prepare(self, contender):
        inputs.require_eviction()
        self.path = self.file_for(contender)

    def before_round(self, contender):
        inputs.evict(self.path)
        self.features = self.open(contender)

    def run_advised(self):
        """Asks for all of a batch's rows before it touches one, so that the disk works on them together."""
        mapping, row_bytes = self.features.base, self.features.strides[0]
        first = self.features.offset % mmap.ALLOCATIONGRANULARITY
        mapping.madvise(mmap.MADV_RANDOM)
        for positions in self.batches:
            for start in (first + np.sort(positions) * row_bytes).tolist():
                mapping.madvise(mmap.MADV_WILLNEED, start - start % mmap.PAGESIZE, row_bytes + start % mmap.PAGESIZE)
            batch = self.features[positions]
        return batch

    def after_round(self):
        self.features = None  # Pages that are mapped cannot be dropped.


class FeaturesWarm(Features):
    name = "features: 1,000 batches, warm"
    targets = {"ram": 0.9}
    batch_count = 1000
    usual = "ram"
    run_ram = Features.read_batches

    def run_take(self):
        for positions in self.batches:
            batch = self.features.take(positions, 0)
        return batch

    def prepare(self, contender):
        inputs.evict(self.file_for(contender))  # Or the cold row's scattered reads would shape the cache.
        super().prepare(contender)
        self.features = self.open(contender)


def note_baseline(_):
    memory.baseline = memory.status_bytes("RssAnon")


def collate_and_measure(samples):
    from torch.utils.data import default_collate

    return default_collate(samples), memory.status_bytes("RssAnon") - memory.baseline


class Epoch(Images):
    """Through a DataLoader with two spawned workers. The anonymous memory is that of whichever process grew most."""

    name = "images: shuffled epoch"
    conditions = "warm"
    threads = "2 workers"
    slow = {"t7fast"}

    def prepare(self, contender):
        if not memory.STATUS.exists():
            pytest.skip("memory is read from /proc")
        super().prepare(contender)
        self.torch = pytest.importorskip("torch")

    def run_t7fast(self):
        loader = self.torch.utils.data.DataLoader(
            t7fast.Dataset(self.path, ""), 256, shuffle=True, num_workers=2, multiprocessing_context="spawn",
            worker_init_fn=note_baseline, collate_fn=collate_and_measure,
        )  # fmt: skip
        seen = brightest = 0
        for (images,), growth in loader:
            seen, brightest = seen + len(images), max(brightest, int(images.numpy().max()))
            self.worker_memory = max(self.worker_memory, growth)
        return seen, brightest

    def check(self, result, contender):
        assert result == (self.count, 255)
