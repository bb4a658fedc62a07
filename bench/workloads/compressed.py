"""The first load of a compressed file. The peers only inflate it and check its CRC: they are told where the data is."""

import gzip
import shutil
import struct
import tarfile
import uuid
import zipfile

import inputs
import numpy as np
from isal import igzip, isal_zlib

import t7fast

from .base import Workload

MEMBER = "data/train.t7"
LEVEL = 6  # The default of gzip and zip.


class Compressed(Workload):
    is_contested = True
    conditions = "warm; empty cache"
    targets = {"isal": 0.85}
    usual = "stdlib"

    def __init__(self, inputs):
        super().__init__(inputs)
        self.count = inputs.scaled(25_000)

    def make(self):
        return inputs.dim_images(self.count)

    def file_for(self, contender):
        bare = self.inputs.t7("packed", self.make)
        return self.inputs.file(f"packed.{self.suffix}", lambda path: self.pack(bare, path))

    def before_round(self, contender):
        """A new file each time, since a process keeps the archives that it unpacked last, even without a cache."""
        self.path = self.inputs.cache_folder.with_name(f"{uuid.uuid4().hex}.{self.suffix}")
        shutil.copyfile(self.file_for(contender), self.path)
        inputs.evict(self.path)
        inputs.warm(self.path)

    def after_round(self):
        self.path.unlink()

    def images_in(self, content):
        return np.frombuffer(content, np.uint8)[-self.count * 3072 :].reshape(-1, 3, 32, 32)

    def run_t7fast(self):
        return t7fast.load(self.path / MEMBER)

    def check(self, result, contender):
        assert np.array_equal(result, self.make())


class Gz(Compressed):
    name = "first load: .gz"
    suffix = "t7.gz"

    def pack(self, bare, path):
        path.write_bytes(gzip.compress(bare.read_bytes(), LEVEL))

    def run_t7fast(self):
        return t7fast.load(self.path)

    def run_stdlib(self):
        with gzip.open(self.path) as file:
            return self.images_in(file.read())

    def run_isal(self):
        with igzip.open(self.path) as file:
            return self.images_in(file.read())


class TarGz(Compressed):
    name = "first load: .tar.gz"
    suffix = "tar.gz"

    def pack(self, bare, path):
        with tarfile.open(path, "w:gz", compresslevel=LEVEL) as archive:
            archive.add(bare, MEMBER)

    def first_member(self, module):
        """Asking for it by name would inflate the archive twice."""
        with module.open(self.path) as stream, tarfile.open(fileobj=stream, mode="r:") as archive:
            return self.images_in(archive.extractfile(archive.next()).read())

    def run_stdlib(self):
        return self.first_member(gzip)

    def run_isal(self):
        return self.first_member(igzip)


class Zip(Compressed):
    name = "first load: zip"
    suffix = "zip"

    def pack(self, bare, path):
        with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED, compresslevel=LEVEL) as archive:
            archive.write(bare, MEMBER)

    def run_stdlib(self):
        with zipfile.ZipFile(self.path) as archive:
            return self.images_in(archive.read(MEMBER))

    def run_isal(self):
        with open(self.path, "rb") as file, zipfile.ZipFile(file) as archive:
            member = archive.getinfo(MEMBER)
            file.seek(member.header_offset + 26)  # The lengths of the name and the extra field, which precede the data.
            file.seek(sum(struct.unpack("<2H", file.read(4))), 1)
            content = isal_zlib.decompress(file.read(member.compress_size), -15, member.file_size)
        assert isal_zlib.crc32(content) == member.CRC
        return self.images_in(content)


ROWS = [Gz, TarGz, Zip]
