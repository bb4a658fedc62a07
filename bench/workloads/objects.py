"""Files of many small objects."""

import gc
import marshal
import pickle
from itertools import pairwise

import inputs
import msgspec
import numpy as np
import torchfile

import t7fast

from .base import Workload
from .torch7 import WithTorch7


class Objects(WithTorch7, Workload):
    slow = {"torchfile", "torch7"}
    usual = "torchfile"

    def __init__(self, inputs):
        super().__init__(inputs)
        self.count = inputs.scaled(self.full_count)

    def make(self):
        return self.generate(self.count)

    def file_for(self, contender):
        other_formats = {"pickle": self.inputs.pickle, "msgspec": self.inputs.msgpack, "marshal": self.inputs.marshal}
        write = other_formats.get(contender.removesuffix("_paused"), self.inputs.small_objects_t7)
        return write(f"{self.generate.__name__}-{self.count}", self.make)

    def run_t7fast(self):
        return t7fast.load(self.path)

    def run_torchfile(self):
        return torchfile.load(self.path)

    def run_msgspec_paused(self):
        return without_collector(lambda: msgspec.msgpack.decode(self.path.read_bytes()))

    def run_pickle_paused(self):
        return without_collector(lambda: pickle.loads(self.path.read_bytes()))

    def run_marshal_paused(self):
        return without_collector(lambda: marshal.loads(self.path.read_bytes()))

    def check_value(self, result, contender):
        assert (with_str(result) if contender == "torchfile" else result) == self.make()


def without_collector(load):
    """t7fast keeps the collector out of a load by itself, so this is the fair comparison."""
    gc.disable()
    try:
        return load()
    finally:
        gc.enable()


def with_str(value):
    if isinstance(value, dict):
        return {with_str(key): with_str(item) for key, item in value.items()}
    if isinstance(value, list):
        return [with_str(item) for item in value]
    return value.decode() if isinstance(value, bytes) else value


class Ragged(Objects):
    name = "ragged"
    conditions = "warm; only maps"
    targets = {"torchfile": 150}
    full_count = 300_000
    generate = staticmethod(inputs.ragged)
    run_msgspec_paused = run_marshal_paused = None

    def file_for(self, contender):
        if contender != "flat":
            return super().file_for(contender)
        self.offsets_path = self.inputs.npy(f"offsets-{self.count}", lambda: np.cumsum([0, *map(len, self.make())]))
        inputs.warm(self.offsets_path)
        return self.inputs.npy(f"values-{self.count}", lambda: np.concatenate(self.make()))

    def map_flat(self):
        """As plain arrays, which slice several times as fast as an np.memmap does."""
        return [np.asarray(np.load(path, mmap_mode="r")) for path in (self.path, self.offsets_path)]

    def run_flat(self):
        values, offsets = self.map_flat()
        return [values[start:end] for start, end in pairwise(offsets.tolist())]

    def run_torchfile(self):
        return torchfile.load(self.path, use_list_heuristic=False)  # Its heuristic fails on a list of arrays.

    def check_value(self, result, contender):
        arrays = list(result.values()) if contender == "torchfile" else result
        assert [len(array) for array in arrays] == inputs.ragged_lengths(self.count)
        assert np.array_equal(np.concatenate(arrays), np.concatenate(self.make()))


class Records(Objects):
    name = "records"
    targets = {"msgspec_paused": 1.1, "msgspec": 1.2}
    is_contested = True
    weighed = {"t7fast", "msgspec"}
    full_count = 200_000
    generate = staticmethod(inputs.records)

    def run_msgspec(self):
        return msgspec.msgpack.decode(self.path.read_bytes())


class Captions(Objects):
    name = "captions"
    targets = {"msgspec_paused": 1.3}
    is_contested = True
    full_count = 200_000
    generate = staticmethod(inputs.captions)


class Vocab(Objects):
    name = "vocab"
    targets = {"msgspec_paused": 1}
    full_count = 500_000
    generate = staticmethod(inputs.vocab)


class Scaling:
    """t7fast against itself on ten times the objects, to show that cost is linear.

    It starts from the full workload: a smaller result fits in memory that this process has freed, with no page faults.
    """

    conditions = "warm"
    targets = {}
    limits = {"tenfold": 13}
    is_contested = False
    usual = None
    weighed = {"t7fast", "tenfold"}
    run_tenfold = Objects.run_t7fast

    @classmethod
    def contenders(cls):
        return ["t7fast", "tenfold"]

    def prepare(self, contender):
        self.count *= 10 if contender == "tenfold" else 1
        super().prepare(contender)


class RaggedScaling(Scaling, Ragged):
    name = "ragged: scaling"


class RecordsScaling(Scaling, Records):
    name = "records: scaling"
