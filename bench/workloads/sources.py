"""Reading a file where it lies."""

import tarfile

import numpy as np
from inputs import normal_floats

import t7fast

from .base import Workload


class TarMember(Workload):
    name = "member of a plain tar: one load"
    conditions = "warm; listed before"
    margins = {"bare": 0.002}

    def make(self):
        return normal_floats(self.inputs.scaled(50_000), 125)

    def file_for(self, contender):
        bare = self.inputs.t7("member", self.make)

        def pack(path):
            with tarfile.open(path, "w") as archive:
                for number in range(5):
                    archive.add(bare, f"data/{number}.t7")

        return bare if contender == "bare" else self.inputs.file("members.tar", pack)

    def run_t7fast(self):
        return t7fast.load(self.path / "data/3.t7")

    def run_bare(self):
        return t7fast.load(self.path)

    def check(self, result, contender):
        assert np.array_equal(result, self.make())
