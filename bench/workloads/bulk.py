"""Files that are one tensor."""

import os
import shutil

import inputs
import numpy as np
import pyarrow.csv
import safetensors.numpy
import torchfile

import t7fast

from .base import Workload
from .torch7 import WithTorch7


class Images(Workload):
    def __init__(self, inputs):
        super().__init__(inputs)
        self.count = inputs.scaled(700_000)
        self.shape = (self.count, 3, 32, 32)

    def make(self):
        return inputs.images(self.count)

    def file_for(self, contender):
        if contender == "safetensors":
            return self.inputs.safetensors("images", self.make)
        return self.inputs.t7("images", self.make)

    def data_offset(self):
        return self.path.stat().st_size - self.count * 3072

    def check_value(self, result, contender):
        assert (result.shape, result.dtype) == (self.shape, np.uint8)
        assert np.array_equal(result[997 : 997 + 500], inputs.images(501)[:500])
        assert result[-1, -1, -1, -1] == 255


class ImagesMapped(WithTorch7, Images):
    name = "images: load"
    conditions = "warm; only maps"
    targets = {"torchfile": 500}
    usual = "torchfile"
    weighed = {"t7fast", "torchfile"}

    def run_t7fast(self):
        return t7fast.load(self.path)

    def run_torchfile(self):
        return torchfile.load(self.path)

    def run_memmap(self):
        return np.memmap(self.path, np.uint8, "r", self.data_offset(), self.shape)


class ImagesRead(Images):
    name = "images: load, read every byte"
    targets = {"torchfile": 2}
    usual = "torchfile"

    def run_t7fast(self):
        return t7fast.load(self.path).max()

    def run_torchfile(self):
        return torchfile.load(self.path).max()

    def run_memmap(self):
        return np.memmap(self.path, np.uint8, "r", self.data_offset(), self.shape).max()

    def check(self, result, contender):
        assert result == 255


class Downloaded(ImagesRead):
    """Small writes leave a file in small pages of the cache, which cost more to map than those that a read leaves."""

    name = "download: load, read every byte"
    conditions = "cached as 16 kB writes left it"
    targets = {}
    weighed = set()

    def prepare(self, contender):
        self.count = self.inputs.scaled(130_000)
        self.shape = (self.count, 3, 32, 32)
        self.path = self.inputs.cache_folder.with_name(f"download-{contender}.t7")
        with self.inputs.t7("download", self.make).open("rb") as original, self.path.open("wb", buffering=0) as copy:
            shutil.copyfileobj(original, copy, 16_384)
            os.fsync(copy.fileno())

    def finish(self):
        self.path.unlink(missing_ok=True)


class ImagesCopied(Images):
    name = "images: mmap=False"
    targets = {"fromfile": 1.3}
    usual = "fromfile"
    slow = {"safetensors"}
    threads = "t7fast"
    check = Images.check_value

    def run_t7fast(self):
        return t7fast.load(self.path, mmap=False)

    def run_fromfile(self):
        return np.fromfile(self.path, np.uint8, offset=self.data_offset()).reshape(self.shape)

    def run_safetensors(self):
        return safetensors.numpy.load_file(self.path)["data"]


def last_line(path):
    return path.read_bytes().splitlines()[-1]


class Text(WithTorch7, Workload):
    name = "text"
    targets = {"fromstring": 12}
    usual = "fromstring"
    threads = "t7fast, pyarrow"
    mode = "ascii"

    def make(self):
        return inputs.normal_floats(self.count)

    def file_for(self, contender):
        self.count = self.inputs.scaled(5_000_000)
        path = self.inputs.t7("text", self.make, "ascii")
        if contender == "csv":
            return self.inputs.file("text.csv", lambda csv: csv.write_bytes(last_line(path).replace(b" ", b"\n")))
        return path

    def prepare(self, contender):
        super().prepare(contender)
        self.line = last_line(self.path) if contender == "fromstring" else None

    def run_t7fast(self):
        return t7fast.load(self.path)

    def run_fromstring(self):
        return np.fromstring(self.line, np.float32, sep=" ")

    def run_csv(self):
        names = pyarrow.csv.ReadOptions(column_names=["value"])
        syntax = pyarrow.csv.ParseOptions(quote_char=False)
        types = pyarrow.csv.ConvertOptions(column_types={"value": pyarrow.float32()}, null_values=[])
        return pyarrow.csv.read_csv(self.path, names, syntax, types)["value"].to_numpy()

    def check(self, result, contender):
        self.expected = self.make()
        super().check(result, contender)

    def check_value(self, result, contender):
        assert np.array_equal(result, self.expected)


class Small(Workload):
    name = "small"
    targets = {"torchfile": 2}
    usual = "torchfile"

    def make(self):
        return inputs.normal_floats(100, 125)

    def file_for(self, contender):
        other_formats = {"safetensors": self.inputs.safetensors, "pickle": self.inputs.pickle}
        return other_formats.get(contender, self.inputs.t7)("small", self.make)

    def repeat(self, load):
        path = str(self.path)
        for _ in range(self.inputs.scaled(3000)):
            result = load(path)
        return result

    def run_t7fast(self):
        return self.repeat(t7fast.load)

    def run_torchfile(self):
        return self.repeat(torchfile.load)

    def run_safetensors(self):
        return self.repeat(safetensors.numpy.load_file)["data"]

    def run_pickle(self):
        return self.repeat(inputs.unpickle)

    def check(self, result, contender):
        assert np.array_equal(result, self.make())


class OneTensor(Workload):
    """With default options. Files of 16 MiB and more are only mapped, so every side also finds the largest element."""

    targets = {"torchfile": 1}
    usual = "torchfile"
    weighed = set()

    def __init__(self, inputs):
        super().__init__(inputs)
        self.count = max(inputs.scaled(self.size), 1_000)

    def make(self):
        return np.resize(np.arange(256, dtype=np.uint8), self.count)

    def file_for(self, contender):
        write = self.inputs.pickle if contender == "pickle" else self.inputs.t7
        return write(f"tensor-{self.size}", self.make)

    def repeat(self, load):
        for _ in range(min(max(self.inputs.scaled(100_000_000) // self.size, 1), 1_000)):
            result = load(str(self.path)).max()
        return result

    def run_t7fast(self):
        return self.repeat(t7fast.load)

    def run_torchfile(self):
        return self.repeat(torchfile.load)

    def run_pickle(self):
        return self.repeat(inputs.unpickle)

    def run_memmap(self):
        offset = self.path.stat().st_size - self.count
        return self.repeat(lambda path: np.memmap(path, np.uint8, "r", offset))

    def check(self, result, contender):
        assert result == 255


ONE_TENSOR = [
    type("OneTensor", (OneTensor,), {"name": f"one tensor of {label}", "size": size})
    for label, size in {"1 kB": 10**3, "120 kB": 120_000, "500 kB": 500_000, "4 MB": 4 * 10**6, "12 MB": 12 * 10**6,
                        "64 MB": 64 * 10**6}.items()
]  # fmt: skip
