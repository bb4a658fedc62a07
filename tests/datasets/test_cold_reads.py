"""What a dataset asks of the disk when its file is not in the page cache."""

import numpy as np
import pytest
from support.system import bytes_read_from_disk, evict, linux_only

import t7fast

pytestmark = linux_only

ROWS = np.arange(8_000_000, dtype=np.int32).reshape(-1, 1000)


@pytest.fixture
def share_read(t7_file):
    """How much of the file `read(dataset)` takes from the disk. That gives a batch, which is checked."""
    path = t7_file(ROWS)

    def measure(read):
        read(t7fast.Dataset(path, ""))  # The first use may also read library code.
        evict(path)
        before = bytes_read_from_disk()
        (batch,) = read(t7fast.Dataset(path, ""))
        if (size := bytes_read_from_disk() - before) == 0:
            pytest.skip("this file system does not report reads from a disk")
        np.testing.assert_array_equal(batch, ROWS[batch[:, 0] // 1000])
        return size / ROWS.nbytes

    return measure


def test_an_epoch_begins_by_reading_in_order(share_read):
    assert share_read(lambda dataset: next(dataset.batches(16, shuffle=True))) > 0.2


def test_an_epoch_over_a_few_rows_reads_only_those(share_read):
    assert share_read(lambda dataset: next(dataset.batches(16, shuffle=True, indices=range(0, 8000, 400)))) < 0.05


def test_the_first_rows_in_order_read_only_those(share_read):
    assert share_read(lambda dataset: next(dataset.batches(16))) < 0.05


def test_an_epoch_leaves_other_reads_as_they_were(share_read):
    assert share_read(lambda dataset: dataset.batches(16, shuffle=True) and dataset[np.arange(0, 8000, 500)]) < 0.05


def test_a_few_batches_read_only_their_rows(share_read):
    assert share_read(lambda dataset: [dataset[np.arange(first, 8000, 500)] for first in (0, 100, 200)][-1]) < 0.05


def test_a_file_that_does_not_fit_in_memory_is_not_read_ahead(share_read, monkeypatch):
    monkeypatch.setattr("t7fast._datasets.located.available_memory", lambda: ROWS.nbytes)
    assert share_read(lambda dataset: next(dataset.batches(16, shuffle=True))) < 0.05
