import multiprocessing
import os
import subprocess
import sys

import numpy as np
import pytest
from support.listing import FIXTURES, ROOT
from torch.utils.data import DataLoader, DistributedSampler

import t7fast

TRAIN = FIXTURES / "train.t7"


@pytest.mark.parametrize("method", multiprocessing.get_all_start_methods())
def test_workers_deliver_every_sample(method):
    dataset, wanted = t7fast.Dataset(TRAIN, "train/data", "train/labels"), t7fast.load(TRAIN)["train"]
    images, labels = zip(*DataLoader(dataset, 50, num_workers=2, multiprocessing_context=method), strict=True)
    np.testing.assert_array_equal(np.concatenate(images), wanted["data"], strict=True)
    np.testing.assert_array_equal(np.concatenate(labels), wanted["labels"], strict=True)


def test_distributed_sampler(t7_file):
    dataset = t7fast.Dataset(t7_file([np.array([i]) for i in range(20)]), "")
    loaders = [DataLoader(dataset, 4, sampler=DistributedSampler(dataset, 2, rank)) for rank in range(2)]
    assert sorted(int(item) for loader in loaders for (batch,) in loader for item in batch) == list(range(20))


def test_a_worker_reports_a_changed_file(t7_file):
    path = t7_file(np.arange(100))
    dataset = t7fast.Dataset(path, "")
    os.truncate(path, 50)
    with pytest.raises(t7fast.T7Error, match="has changed since it was opened"):
        next(iter(DataLoader(dataset, 4, num_workers=1, multiprocessing_context="spawn")))


def test_the_manuals_classifier_learns():
    output = subprocess.check_output([sys.executable, ROOT / "docs/examples/train.py", TRAIN], text=True)
    losses = [float(line.split()[-1]) for line in output.splitlines()]
    assert losses[-1] < losses[0] / 2
