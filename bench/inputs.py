"""Generates the benchmark's files, outside the checkout, laid out as Torch7 writes them (so, unaligned)."""

import marshal
import os
import pickle
import shutil
from itertools import pairwise
from pathlib import Path

import numpy as np
import pytest
from support import writer

import t7fast

QUICK_SCALE = 0.004


class Inputs:
    def __init__(self, folder, cache_folder, quick):
        self.folder = Path(folder)
        self.cache_folder = Path(cache_folder)  # t7fast's cache, for this run of the suite alone.
        self.quick = quick

    def scaled(self, count):
        return max(int(count * QUICK_SCALE), 1) if self.quick else count

    def empty_cache(self):
        shutil.rmtree(self.cache_folder, ignore_errors=True)  # Windows keeps a file that is mapped.
        self.cache_folder.mkdir(mode=0o700, exist_ok=True)

    def file(self, name, write):
        """The path of an input, which `write(path)` makes unless it is there already."""
        path = self.folder / (f"quick-{name}" if self.quick else name)
        if not path.exists():
            partial = path.with_name(f"partial-{os.getpid()}-{path.name}")
            write(partial)
            evict(partial)  # So that every file is cached as a read from disk leaves it, not as its writer did.
            partial.rename(path)
        return path

    def t7(self, name, make, dialect="b64"):
        return self.file(f"{name}.t7", lambda path: writer.write(path, make(), dialect))

    def small_objects_t7(self, name, make):
        """`save` writes Torch7's own bytes, as the reference writer does, in far less time. Quick mode checks that."""

        def write(path):
            t7fast.save(path, make())
            if self.quick:
                assert path.read_bytes() == writer.write(path.with_name("reference.t7"), make()).read_bytes()

        return self.file(f"{name}.t7", write)

    def pickle(self, name, make):
        return self.file(f"{name}.pickle5", lambda path: path.write_bytes(pickle.dumps(make(), protocol=5)))

    def marshal(self, name, make):
        return self.file(f"{name}.marshal", lambda path: path.write_bytes(marshal.dumps(make())))

    def npy(self, name, make):
        return self.file(f"{name}.npy", lambda path: np.save(path, make()))

    def msgpack(self, name, make):
        import msgspec

        return self.file(f"{name}.msgpack", lambda path: path.write_bytes(msgspec.msgpack.encode(make())))

    def safetensors(self, name, make):
        from safetensors.numpy import save_file

        return self.file(f"{name}.safetensors", lambda path: save_file({"data": make()}, path))


def require_eviction():
    if not hasattr(os, "posix_fadvise"):
        pytest.skip("this system cannot drop a file from its cache")


def evict(path):
    """Drop a file from the page cache."""
    with open(path, "r+b") as file:
        os.fsync(file.fileno())
        if hasattr(os, "posix_fadvise"):
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def warm(path):
    buffer = bytearray(1 << 20)
    with open(path, "rb", buffering=0) as file:
        return sum(iter(lambda: file.readinto(buffer), 0))


def unpickle(path):
    with open(path, "rb") as file:
        return pickle.load(file)


def images(count):
    """Bytes under 255, but for the very last one: only a reader that reaches the end finds that maximum."""
    block = np.random.default_rng(0).integers(0, 255, (997, 3, 32, 32), np.uint8)
    result = np.resize(block, (count, 3, 32, 32))
    result[-1, -1, -1, -1] = 255
    return result


def dim_images(count):
    return images(count) // 4  # gzip would only store bytes that are wholly random.


def ragged_lengths(count):
    return np.random.default_rng(1).integers(5, 51, count).tolist()


def ragged(count):
    return [np.arange(first, first + length, dtype=np.int32) for first, length in enumerate(ragged_lengths(count))]


def records(count):
    random = np.random.default_rng(2)
    labels, scores = random.integers(1, 1001, count).tolist(), random.random(count).tolist()
    boxes = (random.random((count, 4)) * 640).round(2).tolist()
    return [
        {"id": i + 1, "path": f"train/n{label:08d}/{i:07d}.jpg", "label": label, "score": score,
         "difficult": score < 0.1, "box": box}
        for i, (label, score, box) in enumerate(zip(labels, scores, boxes, strict=True))
    ]  # fmt: skip


def vocab(count):
    random = np.random.default_rng(3)
    letters = random.integers(ord("a"), ord("z") + 1, (2 * count, 14), np.uint8)
    lengths = random.integers(3, 15, 2 * count)
    words = dict.fromkeys(row[:length].tobytes().decode() for row, length in zip(letters, lengths, strict=True))
    return dict(zip(words, range(1, count + 1), strict=False))


def captions(count):
    """Lists of 6 to 16 words, from 10,000 whose frequencies follow Zipf's law."""
    random, words = np.random.default_rng(11), np.array(list(vocab(10_000)), object)
    weights = 1 / np.arange(1, len(words) + 1)
    ends = random.integers(6, 17, count).cumsum()
    text = random.choice(words, ends[-1], p=weights / weights.sum()).tolist()
    return [text[start:end] for start, end in pairwise([0, *ends.tolist()])]


def normal_floats(*shape):
    return np.random.default_rng(4).standard_normal(shape, np.float32)
