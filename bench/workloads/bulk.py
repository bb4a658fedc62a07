"""Files that are one tensor."""

import inputs
import numpy as np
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

    def run_t7fast(self):
        return t7fast.load(self.path)

    def run_torchfile(self):
        return torchfile.load(self.path)

    def run_memmap(self):
        return np.memmap(self.path, np.uint8, "r", self.data_offset(), self.shape)


class ImagesRead(Images):
    name = "images: load, read every byte"
    targets = {"torchfile": 2}

    def run_t7fast(self):
        return t7fast.load(self.path).max()

    def run_torchfile(self):
        return torchfile.load(self.path).max()

    def run_memmap(self):
        return np.memmap(self.path, np.uint8, "r", self.data_offset(), self.shape).max()

    def check(self, result, contender):
        assert result == 255


class ImagesCopied(Images):
    name = "images: mmap=False"
    targets = {"fromfile": 1.3}
    threads = "t7fast"
    check = Images.check_value

    def run_t7fast(self):
        return t7fast.load(self.path, mmap=False)

    def run_fromfile(self):
        return np.fromfile(self.path, np.uint8, offset=self.data_offset()).reshape(self.shape)

    def run_safetensors(self):
        return safetensors.numpy.load_file(self.path)["data"]


class Text(WithTorch7, Workload):
    name = "text"
    targets = {"fromstring": 12}
    threads = "t7fast"
    mode = "ascii"

    def make(self):
        return inputs.normal_floats(self.count)

    def file_for(self, contender):
        self.count = self.inputs.scaled(5_000_000)
        return self.inputs.t7("text", self.make, "ascii")

    def prepare(self, contender):
        super().prepare(contender)
        self.line = self.path.read_bytes().splitlines()[-1] if contender == "fromstring" else None

    def run_t7fast(self):
        return t7fast.load(self.path)

    def run_fromstring(self):
        return np.fromstring(self.line, np.float32, sep=" ")

    def check(self, result, contender):
        self.expected = self.make()
        super().check(result, contender)

    def check_value(self, result, contender):
        assert np.array_equal(result, self.expected)


class Small(Workload):
    name = "small"
    targets = {"torchfile": 2}

    def make(self):
        return inputs.normal_floats(100, 125)

    def file_for(self, contender):
        write = self.inputs.safetensors if contender == "safetensors" else self.inputs.t7
        return write("small", self.make)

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

    def check(self, result, contender):
        assert np.array_equal(result, self.make())


class OneTensor(Workload):
    """With default options. Files of 16 MiB and more are only mapped, so both sides also find the largest element."""

    targets = {"torchfile": 1}
    unmeasured = {"t7fast", "torchfile"}

    def make(self):
        return np.arange(max(self.inputs.scaled(self.size), 1_000)).astype(np.uint8)

    def file_for(self, contender):
        return self.inputs.t7(f"tensor-{self.size}", self.make)

    def repeat(self, load):
        for _ in range(min(max(self.inputs.scaled(100_000_000) // self.size, 1), 1_000)):
            result = load(str(self.path)).max()
        return result

    def run_t7fast(self):
        return self.repeat(t7fast.load)

    def run_torchfile(self):
        return self.repeat(torchfile.load)

    def check(self, result, contender):
        assert result == 255


ONE_TENSOR = [
    type("OneTensor", (OneTensor,), {"name": f"one tensor of {label}", "size": size})
    for label, size in {"1 kB": 10**3, "120 kB": 120_000, "500 kB": 500_000, "4 MB": 4 * 10**6, "12 MB": 12 * 10**6,
                        "64 MB": 64 * 10**6}.items()
]  # fmt: skip
