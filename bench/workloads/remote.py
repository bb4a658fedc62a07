"""Random rows of the images file, from an HTTP server on this machine."""

from contextlib import ExitStack

import fsspec
import h5py
import inputs
import numpy as np
from support.http_server import serving

import t7fast

from .bulk import Images


class Served(Images):
    """Every round opens the file afresh, so nothing comes from a cache."""

    threads = "t7fast, fsspec: 32 requests at a time"
    usual = "h5py"
    stack = None
    delay = 0  # In seconds, for each request.

    def file_for(self, contender):
        return self.inputs.file("images.h5", self.write_h5) if contender == "h5py" else super().file_for(contender)

    def write_h5(self, path):
        with h5py.File(path, "w") as file:
            file["data"] = self.make()  # Contiguous, so that h5py has no index of chunks to fetch.

    def prepare(self, contender):
        super().prepare(contender)
        self.rows = np.sort(np.random.default_rng(7).choice(self.count - 1, self.row_count, replace=False))
        self.stack = ExitStack()
        self.server = self.stack.enter_context(serving(self.path.parent))
        self.server.delay = self.delay

    def open(self, contender):
        url = self.server.url(self.path)
        if contender == "t7fast":
            return t7fast.open(url).root
        # By default fsspec fetches 5 MB for each row. Without its cache, h5py is at its fastest here.
        stream = self.stack.enter_context(fsspec.filesystem("http").open(url, cache_type="none"))
        return self.stack.enter_context(h5py.File(stream))["data"]

    def run_cat_ranges(self):
        """It is told where the rows are, so it reads no header."""
        starts = self.data_offset() + self.rows * 3072
        spans = starts.tolist(), (starts + 3072).tolist()
        pieces = fsspec.filesystem("http").cat_ranges([self.server.url(self.path)] * len(starts), *spans, batch_size=32)
        return np.frombuffer(b"".join(pieces), np.uint8).reshape(-1, *self.shape[1:])

    def check(self, result, contender):
        assert np.array_equal(result, inputs.images(998)[self.rows % 997])

    def finish(self):
        if self.stack:
            self.stack.close()


class OpenOverHttp(Served):
    name = "images: open over HTTP, 64 rows"
    conditions = "no delay; must fetch under 16 MB"
    row_count = 64

    def before_round(self, contender):
        self.server.forget()

    def run_t7fast(self):
        return self.open("t7fast")[self.rows]

    def run_h5py(self):
        return self.open("h5py")[self.rows]

    def check(self, result, contender):
        super().check(result, contender)
        assert sum(self.server.sizes) < 16e6


class BatchOverHttp(Served):
    name = "images: 256 rows over HTTP"
    conditions = "20 ms a request"
    targets = {"h5py": 3}
    slow = {"h5py"}
    delay = 0.02
    row_count = 256

    def before_round(self, contender):
        self.images = None if contender == "cat_ranges" else self.open(contender)

    def run_t7fast(self):
        return self.images[self.rows]

    run_h5py = run_t7fast
