"""Saving and converting the images."""

import os

import h5py
import numpy as np

import t7fast
from t7fast._cli import main

from .bulk import Images


class Writing(Images):
    suffix = "t7"

    def prepare(self, contender):
        super().prepare(contender)
        self.output = self.path.with_name(f"output.{self.suffix}")

    def before_round(self, contender):
        self.finish()

    def finish(self):
        self.output.unlink(missing_ok=True)
        if hasattr(os, "sync"):
            os.sync()  # Or the next round would wait for the file system to release those blocks.


class Save(Writing):
    name = "images: save"
    conditions = "to disk"
    targets = {"tofile": 1 / 1.2}

    def prepare(self, contender):
        super().prepare(contender)
        self.images = t7fast.load(self.path, mmap=False)

    def run_t7fast(self):
        t7fast.save(self.output, self.images)

    def run_tofile(self):
        with open(self.output, "wb") as file:
            self.images.tofile(file)
            file.flush()
            os.fsync(file.fileno())

    def check(self, result, contender):
        saved = t7fast.load(self.output) if contender == "t7fast" else np.memmap(self.output, shape=self.shape)
        self.check_value(saved, contender)


class Convert(Writing):
    conditions = "warm, to disk"
    slow = {"t7fast"}

    def run_t7fast(self):
        return main(["convert", str(self.path), str(self.output)])

    def check(self, result, contender):
        assert result == 0
        self.check_value(self.read_back(), contender)


class ToT7(Convert):
    name = "images: convert to t7"

    def read_back(self):
        return t7fast.load(self.output)


class ToNpz(Convert):
    name = "images: convert to npz"
    suffix = "npz"

    def read_back(self):
        with np.load(self.output) as archive:
            return archive["data"]


class ToHdf5(Convert):
    name = "images: convert to h5"
    suffix = "h5"

    def read_back(self):
        with h5py.File(self.output) as file:
            return file["data"][()]
