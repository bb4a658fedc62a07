"""Files of many small objects."""

import pickle

import inputs
import msgspec
import numpy as np
import torchfile

import t7fast

from .base import Workload
from .torch7 import WithTorch7


class Objects(WithTorch7, Workload):
    slow = {"torchfile", "torch7"}

    def __init__(self, inputs):
        super().__init__(inputs)
        self.count = inputs.scaled(self.full_count)

    def make(self):
        return self.generate(self.count)

    def file_for(self, contender):
        write = {"pickle": self.inputs.pickle, "msgspec": self.inputs.msgpack}.get(contender, self.inputs.t7)
        return write(f"{self.generate.__name__}-{self.full_count}", self.make)

    def run_t7fast(self):
        return t7fast.load(self.path)

    def run_torchfile(self):
        return torchfile.load(self.path)

    def run_pickle(self):
        return pickle.loads(self.path.read_bytes())

    def run_msgspec(self):
        return msgspec.msgpack.decode(self.path.read_bytes())

    def check_value(self, result, contender):
        assert (with_str(result) if contender == "torchfile" else result) == self.make()


def with_str(value):
    if isinstance(value, dict):
        return {with_str(key): with_str(item) for key, item in value.items()}
    if isinstance(value, list):
        return [with_str(item) for item in value]
    return value.decode() if isinstance(value, bytes) else value


class Ragged(Objects):
    name = "ragged"
    conditions = "warm; t7fast's arrays are views on the mapping"
    targets = {"torchfile": 150}
    full_count = 300_000
    generate = staticmethod(inputs.ragged)
    run_msgspec = None

    def run_torchfile(self):
        return torchfile.load(self.path, use_list_heuristic=False)  # Its heuristic fails on a list of arrays.

    def check_value(self, result, contender):
        arrays = list(result.values()) if contender == "torchfile" else result
        assert [len(array) for array in arrays] == inputs.ragged_lengths(self.count)
        assert np.array_equal(np.concatenate(arrays), np.concatenate(self.make()))


class Records(Objects):
    name = "records"
    targets = {"msgspec": 1.2}
    full_count = 200_000
    generate = staticmethod(inputs.records)


class Vocab(Objects):
    name = "vocab"
    targets = {"msgspec": 1}
    full_count = 500_000
    generate = staticmethod(inputs.vocab)


class Scaling:
    """The same kind of file at another size, to show that cost is linear."""

    conditions = "warm"
    targets = {}
    run_torchfile = run_pickle = run_msgspec = run_torch7 = None


class RaggedTenfold(Scaling, Ragged):
    name = "ragged x10"
    full_count = 10 * Ragged.full_count


class RecordsTenfold(Scaling, Records):
    name = "records x10"
    full_count = 10 * Records.full_count
