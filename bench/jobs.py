"""What the cache's rows do in a fresh process. It is apart from the workloads, which import every peer.

An *opener* is a function without arguments that gives a dataset: anything that an array of rows indexes.
"""

import pickle
from itertools import product

import numpy as np

TILE = 512  # Tiles that fit the processor's cache transpose about ten times as fast as `ascontiguousarray` does.


class Read:
    """Opens a dataset, reads the batches, and gives the last."""

    def __init__(self, opener, batches):
        self.opener, self.batches = opener, batches

    def set_up(self):
        pass

    def run(self):
        self.dataset = self.opener()  # Kept, so that its memory counts and freeing it is not timed.
        return self.read_batches()

    def read_batches(self):
        for rows in self.batches:
            batch = self.dataset[rows]
        return batch


class ReadAgain(Read):
    """Only the second pass over the batches is timed."""

    set_up = Read.run
    run = Read.read_batches


class PickleForWorker:
    """As a DataLoader's process does, it makes the dataset and reads nothing from it."""

    def __init__(self, opener):
        self.opener = opener

    def set_up(self):
        pass

    def run(self):
        return pickle.dumps(self.opener())


# The peers' datasets


class ArrowLists:
    """A mapped IPC file with one record batch. Slicing its buffers is faster than `take` and a conversion."""

    def __init__(self, path):
        import pyarrow as pa

        lists = pa.ipc.open_file(pa.memory_map(str(path))).get_batch(0).column(0)
        _, offsets, _, values = lists.buffers()  # Each follows a bitmap of nulls. `to_numpy` would import pandas.
        self.values, self.offsets = np.frombuffer(values, np.int32), np.frombuffer(offsets, np.int32)

    def __getitem__(self, rows):
        return [self.values[start:end].copy() for start, end in spans(self.offsets, rows)]


class Hdf5Lists:
    """Contiguous values and their offsets, which take fewer reads than a type of variable length."""

    def __init__(self, location):
        import fsspec
        import h5py

        # Each reads only what is asked for. Given a path, HDF5 would fill a 64 kB buffer for each smaller read.
        if isinstance(location, str):
            stream = fsspec.filesystem("http").open(location, cache_type="none")
        else:
            stream = location.open("rb", buffering=0)
        file = h5py.File(stream)
        self.values, self.offsets = file["values"], file["offsets"][:]

    def __getitem__(self, rows):
        return [self.values[start:end] for start, end in spans(self.offsets, rows)]


def spans(offsets, rows):
    return zip(offsets[rows].tolist(), offsets[rows + 1].tolist(), strict=True)


def transposed(path, shape):
    """A row-major copy in RAM of the matrix of bytes that ends the file."""
    matrix = np.asarray(np.memmap(path, np.uint8, "r", path.stat().st_size - shape[0] * shape[1], shape))
    result = np.empty(shape[::-1], np.uint8)
    for left, top in product(range(0, shape[1], TILE), range(0, shape[0], TILE)):
        result[left : left + TILE, top : top + TILE] = matrix[top : top + TILE, left : left + TILE].T
    return result
