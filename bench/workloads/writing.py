"""Saving and converting the images."""

import os
import pickle

import h5py
import msgspec
import numpy as np

import t7fast
from t7fast._cli import main

from .base import Workload
from .bulk import Images
from .objects import Ragged, Records, Vocab


class Writing(Images):
    suffix = "t7"

    def prepare(self, contender):
        super().prepare(contender)
        self.output = self.path.with_name(f"output.{self.suffix}")

    def finish(self):
        self.after_round()

    def after_round(self):
        self.output.unlink(missing_ok=True)
        if hasattr(os, "sync"):
            os.sync()  # Or the next round would wait for the file system to release those blocks.


class Save(Writing):
    name = "images: save"
    conditions = "to disk"
    targets = {"tofile": 1 / 1.2}
    slow = {"t7fast", "tofile"}
    slow_rounds = 3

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


class VocabToHdf5(Workload):
    name = "vocab: convert to h5"
    conditions = "warm, to disk"
    slow = {"t7fast", "h5py"}
    weighed = set()

    def prepare(self, contender):
        vocab = Vocab(self.inputs)
        vocab.count = self.inputs.scaled(113_000)
        self.words, self.path = vocab.make(), vocab.file_for("t7fast")
        self.output = self.path.with_name("output.h5")

    def run_t7fast(self):
        assert main(["convert", str(self.path), str(self.output), "--force"]) == 0

    def run_h5py(self):
        with h5py.File(self.output, "w") as file:
            for word, number in self.words.items():
                file[word] = number

    def check(self, result, contender):
        with h5py.File(self.output) as file:
            assert len(file) == len(self.words)
            assert all(file[word][()] == number for word, number in list(self.words.items())[::100])

    def finish(self):
        self.output.unlink(missing_ok=True)


class SaveInSlices(Save):
    name = "images: save from h5py"
    targets = {}
    slow = {"t7fast"}
    slow_rounds = 1
    max_anonymous = 200e6
    run_tofile = None

    def prepare(self, contender):
        Writing.prepare(self, contender)

        def write(path):
            with h5py.File(path, "w") as file:
                file["data"] = t7fast.load(self.path)

        self.images = h5py.File(self.inputs.file("images.h5", write))["data"]


def unflatten(pickled):
    values, lengths = pickle.loads(pickled)
    return np.split(values, lengths.cumsum()[:-1])


class Dumps(Workload):
    conditions = "in memory"
    usual = "pickle"

    def prepare(self, contender):
        self.objects = self.kind(self.inputs)
        self.value = self.objects.make()

    def run_t7fast(self):
        return t7fast.dumps(self.value)

    def run_pickle(self):
        return pickle.dumps(self.value, pickle.HIGHEST_PROTOCOL)

    def check(self, result, contender):
        decoders = {
            "t7fast": t7fast.loads,
            "pickle": pickle.loads,
            "msgspec": msgspec.msgpack.decode,
            "flat": unflatten,
        }
        self.objects.check_value(decoders[contender](result), contender)


class DumpRecords(Dumps):
    name = "records: dumps"
    targets = {"pickle": 1.5, "msgspec": 0.6}
    is_contested = True
    kind = Records

    def run_msgspec(self):
        return msgspec.msgpack.encode(self.value)


class DumpRagged(Dumps):
    name = "ragged: dumps"
    targets = {"pickle": 10}
    kind = Ragged

    def run_flat(self):
        lengths = np.fromiter(map(len, self.value), np.int64, len(self.value))
        return pickle.dumps((np.concatenate(self.value), lengths), pickle.HIGHEST_PROTOCOL)
