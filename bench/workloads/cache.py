"""What a process pays for a file that another has opened before, and what the first one pays for that.

Each round of each contender is a fresh process. A row joins a kind of file with a situation.
"""

import gzip
import os
import pickle
from contextlib import ExitStack
from functools import cached_property, partial

import fresh_process
import h5py
import inputs
import jobs
import numpy as np
import pyarrow as pa
import pytest
from support.http_server import serving

import t7fast

from .base import Workload
from .objects import Ragged
from .training import shuffled_batches

FIRST_BATCH_SIZE = 64


class InFreshProcess(Workload):
    """Opens a file and reads one random batch. `samples` are what the file holds."""

    conditions = "warm; fresh process"
    measures_itself = True
    job = jobs.Read
    selector = ""
    process = None

    def __init__(self, inputs):
        super().__init__(inputs)
        self.count = inputs.scaled(self.full_count)
        self.modules = []

    @cached_property
    def batches(self):
        return [np.random.default_rng(8).permutation(self.count)[:FIRST_BATCH_SIZE]]

    @property
    def location(self):
        return self.path

    def dataset_opener(self, **options):
        return partial(t7fast.Dataset, self.location, self.selector, **options)

    def opener(self, contender):
        return self.dataset_opener() if contender == "t7fast" else self.peer_opener()

    def before_round(self, contender):
        self.process = fresh_process.FreshProcess(self.job(self.opener(contender), self.batches), self.modules)

    def run_t7fast(self):
        return self.process.run()

    def figures_of(self, result):
        self.modules += result.late_imports  # So only the round that warms up pays for deferred imports.
        return result.figures

    def check(self, result, contender):
        """Every contender must give the samples that its file was made from, and so the same as the others."""
        (batch,) = result.value if isinstance(result.value, tuple) else [result.value]
        samples = self.samples()
        for got, row in zip(batch, self.batches[-1], strict=True):
            np.testing.assert_array_equal(got, samples[row], strict=True)

    def after_round(self):
        if self.process:
            self.process.close()
            self.process = None

    def finish(self):
        self.after_round()


# Kinds of file


class Sentences(InFreshProcess):
    full_count = 1_000_000

    def samples(self):
        return inputs.ragged(self.count)

    def file_for(self, contender):
        if contender == "arrow":
            return self.inputs.file("sentences.arrow", self.write_arrow)
        ragged = Ragged(self.inputs)
        ragged.count = self.count
        return ragged.file_for("t7fast")

    def write_arrow(self, path):
        batch = pa.record_batch({"words": pa.array(self.samples())})
        with pa.ipc.new_file(str(path), batch.schema) as file:
            file.write(batch)

    def peer_opener(self):
        return partial(jobs.ArrowLists, self.path)


class Jpegs(InFreshProcess):
    """Encoded pictures of 30 to 50 kB."""

    full_count = 10_000

    def values_and_offsets(self):
        random = np.random.default_rng(9)
        offsets = np.cumsum([0, *random.integers(30_000, 50_000, self.count)])
        return np.resize(random.integers(0, 256, 1_000_003, np.uint8), offsets[-1]), offsets

    def samples(self):
        values, offsets = self.values_and_offsets()
        return np.split(values, offsets[1:-1])

    def file_for(self, contender):
        if contender == "h5py":
            return self.inputs.file("jpegs.h5", self.write_h5)
        return self.inputs.small_objects_t7("jpegs", lambda: [picture.copy() for picture in self.samples()])

    def prepare(self, contender):
        inputs.evict(self.file_for(contender))  # Or the cold row's scattered reads would shape the page cache.
        super().prepare(contender)

    def write_h5(self, path):
        with h5py.File(path, "w") as file:
            file["values"], file["offsets"] = self.values_and_offsets()

    def peer_opener(self):
        return partial(jobs.Hdf5Lists, self.location)


class BigTensors(InFreshProcess):
    """The cache has nothing to keep for these, so all that it adds is looking for an entry."""

    full_count = 50_000
    selector = "train"

    def samples(self):
        return inputs.images(self.count)

    def file_for(self, contender):
        def make():
            return {"train": self.samples(), "test": inputs.images(self.count // 5), "labels": np.arange(self.count)}

        return self.inputs.t7("big-tensors", make)


class OneArray(InFreshProcess):
    full_count = 50_000

    def file_for(self, contender):
        if contender == "npy":
            return self.inputs.npy(self.stem, self.samples)
        return self.t7_file()

    def peer_opener(self):
        return partial(np.load, self.path, mmap_mode="r")


class Gzip(OneArray):
    stem = "dim-images"

    def samples(self):
        return inputs.dim_images(self.count)

    def t7_file(self):
        def write(path):
            path.write_bytes(gzip.compress(t7fast.dumps(self.samples()), compresslevel=6))

        return self.inputs.file(f"{self.stem}.t7.gz", write)


class Ascii(OneArray):
    stem = "vectors"
    threads = "t7fast, to parse"

    def samples(self):
        return inputs.normal_floats(self.count, 100)

    def t7_file(self):
        return self.inputs.t7(self.stem, self.samples, "ascii")


class LastAxis(InFreshProcess):
    """A shuffled epoch over a matrix with a sample in each column, as in CIFAR-10."""

    full_count = 50_000
    run_transposed = InFreshProcess.run_t7fast

    @cached_property
    def batches(self):
        return shuffled_batches(self.count)

    def samples(self):
        return inputs.images(self.count).reshape(self.count, 3072)

    def file_for(self, contender):
        return self.inputs.t7("last-axis", lambda: np.ascontiguousarray(self.samples().T))

    def dataset_opener(self):
        return super().dataset_opener(axis=-1)

    def peer_opener(self):
        return partial(jobs.transposed, self.path, (3072, self.count))


# Situations. Every round starts with an empty cache.


class InWorker:
    """Another process has made the dataset, and this one unpickles it. A peer's worker opens the file by its path."""

    def dataset_opener(self):
        return partial(pickle.loads, fresh_process.run_once(jobs.PickleForWorker(super().dataset_opener())))


class SecondRun:
    """The same program has run once before."""

    def before_round(self, contender):
        if contender == "t7fast":
            fresh_process.run_once(self.job(self.opener(contender), self.batches))
        super().before_round(contender)


class FirstOpen:
    """What filling the cache adds."""

    targets = {"uncached": 1 / 1.3}
    run_uncached = InFreshProcess.run_t7fast

    def peer_opener(self):
        return self.dataset_opener(cache=False)

    def figures_of(self, result):
        return result.figures  # Every round pays for deferred imports, since the cache is the cause of some.


# Rows


class AgainstArrow(Sentences):
    targets = {"arrow": 0.4}
    max_anonymous = 10e6
    run_arrow = InFreshProcess.run_t7fast


class BytesRead(SecondRun, Jpegs):
    """The cache's files are cold too, so that what is read of them counts."""

    compared = "bytes_read"
    targets = {"h5py": 0.5}
    max_rounds = 3  # The bytes hardly vary.
    run_h5py = InFreshProcess.run_t7fast

    def prepare(self, contender):
        if not (hasattr(os, "posix_fadvise") and fresh_process.IO_COUNTERS.exists()):
            pytest.skip("this system cannot drop a file from its cache, or count the bytes read")
        super().prepare(contender)

    def before_round(self, contender):
        super().before_round(contender)
        for path in filter(os.path.isfile, self.inputs.cache_folder.rglob("*")):
            inputs.evict(path)


class JpegsCold(BytesRead):
    name = "jpegs: bytes read, second run"
    conditions = "cold; fresh process"

    def before_round(self, contender):
        super().before_round(contender)
        inputs.evict(self.path)

    def figures_of(self, result):
        if not result.figures["bytes_read"]:
            pytest.skip("the inputs are not on a local disk")
        return super().figures_of(result)


class JpegsOverHttp(BytesRead):
    """The server's ETag is strong, as the cache needs."""

    name = "jpegs: bytes read over HTTP, second run"
    conditions = "cold cache files; fresh process"
    threads = "t7fast: 32 requests at a time"

    def __init__(self, inputs):
        super().__init__(inputs)
        self.stack = ExitStack()

    @property
    def location(self):
        return self.server.url(self.path)

    def prepare(self, contender):
        super().prepare(contender)
        self.server = self.stack.enter_context(serving(self.path.parent))

    def before_round(self, contender):
        super().before_round(contender)
        self.server.forget()

    def figures_of(self, result):
        figures = super().figures_of(result)
        return figures | {"bytes_read": figures["bytes_read"] + sum(self.server.sizes)}

    def finish(self):
        super().finish()
        self.stack.close()


class AgainstNpy:
    targets = {"npy": 0.3}
    threads = "none"
    run_npy = InFreshProcess.run_t7fast


class FirstEpoch(LastAxis):
    name = "last axis: first epoch"
    targets = {"transposed": 0.8}


class LaterEpoch(LastAxis):
    name = "last axis: later epoch"
    targets = {"transposed": 0.7}
    job = jobs.ReadAgain


def row(name, *bases):
    return type("Row", bases, {"name": name})


ROWS = [
    row("big tensors: first open", FirstOpen, BigTensors),
    row("sentences: first open", FirstOpen, Sentences),
    row("sentences: first batch, worker", InWorker, AgainstArrow),
    row("sentences: first batch, second run", SecondRun, AgainstArrow),
    row("jpegs: first open", FirstOpen, Jpegs),
    JpegsCold,
    JpegsOverHttp,
    row("gzip: first open", FirstOpen, Gzip),
    row("gzip: first batch, worker", InWorker, AgainstNpy, Gzip),
    row("gzip: first batch, second run", SecondRun, AgainstNpy, Gzip),
    row("ascii: first open", FirstOpen, Ascii),
    row("ascii: first batch, worker", InWorker, AgainstNpy, Ascii),
    row("ascii: first batch, second run", SecondRun, AgainstNpy, Ascii),
    FirstEpoch,
    LaterEpoch,
]
