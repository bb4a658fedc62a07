"""Files that are read into memory and not mapped."""

import inputs
import numpy as np
import torchfile

import t7fast

from .base import Workload


class Copied(Workload):
    """A small file is loaded several times a round, so that the round is long enough to time."""

    is_contested = True
    usual = "torchfile"
    loads = 1

    def file_for(self, contender):
        return (self.inputs.pickle if contender == "pickle" else self.inputs.t7)(self.stem, self.make)

    def repeat(self, load, **options):
        path = str(self.path)
        for _ in range(self.inputs.scaled(self.loads)):
            result = load(path, **options)
        return result

    def run_t7fast(self):
        return self.repeat(t7fast.load, mmap=False)

    def run_torchfile(self):
        return self.repeat(torchfile.load)

    def run_pickle(self):
        return self.repeat(inputs.unpickle)


class LargeTensor(Copied):
    name = "mmap=False: 400 MB"
    targets = {"fromfile": 0.9}
    threads = "t7fast"
    stem, full_count = "floats-400MB", 100_000_000
    run_pickle = None

    def make(self):
        return np.resize(inputs.normal_floats(100_003), self.inputs.scaled(self.full_count))

    def prepare(self, contender):
        super().prepare(contender)
        self.offset = self.path.stat().st_size - 4 * self.inputs.scaled(self.full_count)

    def run_fromfile(self):
        return self.repeat(np.fromfile, dtype=np.float32, offset=self.offset)

    def check(self, result, contender):
        assert np.array_equal(result, self.make())


class MediumTensor(LargeTensor):
    name = "mmap=False: 4 MB"
    threads = "none"
    stem, full_count, loads = "floats-4MB", 1_000_000, 50


class ManyTensors(Copied):
    name = "mmap=False: 5,000 of 40 kB"
    targets = {"pickle": 0.9}
    stem = "floats-40kB"

    def make(self):
        first = inputs.normal_floats(10_000)
        return [first + number for number in range(self.inputs.scaled(5_000))]

    def run_torchfile(self):
        return list(self.repeat(torchfile.load, use_list_heuristic=False).values())

    def check(self, result, contender):
        assert all(np.array_equal(got, wanted) for got, wanted in zip(result, self.make(), strict=True))


class SmallFile(Copied):
    name = "file of 5 kB"
    targets = {"pickle": 1}
    stem, loads = "5kB", 2_000

    def make(self):
        return {"img": "000001.jpg", "txt": inputs.normal_floats(10, 128)}

    def run_t7fast(self):
        return self.repeat(t7fast.load)

    def check(self, result, contender):
        name, embeddings = (result[b"img"].decode(), result[b"txt"]) if contender == "torchfile" else result.values()
        assert name == "000001.jpg"
        np.testing.assert_array_equal(embeddings, self.make()["txt"], strict=True)


ROWS = [MediumTensor, LargeTensor, ManyTensors, SmallFile]
