"""Lazy tensors and columns go into torch in one read."""

import numpy as np
import pytest
import torch
from support.listing import FIXTURES

import t7fast


@pytest.mark.parametrize("convert", [torch.tensor, torch.as_tensor, torch.asarray, torch.from_dlpack])
@pytest.mark.parametrize(
    ("name", "key"),
    [("train.t7", "train/labels"), ("train.t7", "val/data"), ("datasets/annotations.t7", "records/*/box")],
)
def test_torch_reads_once_into_memory_of_its_own(monkeypatch, convert, name, key):
    lazy = t7fast.open(FIXTURES / name)[key]
    wanted, read, reads = torch.from_numpy(lazy[:]), type(lazy).__getitem__, []
    monkeypatch.setattr(type(lazy), "__getitem__", lambda self, index: reads.append(index) or read(self, index))
    tensor = convert(lazy)
    torch.testing.assert_close(tensor, wanted, rtol=0, atol=0)
    assert reads == [slice(None)]
    tensor += 1
    assert np.array_equal(lazy, wanted.numpy())


def test_a_dtype_is_honoured_and_a_loader_still_takes_rows():
    labels = t7fast.open(FIXTURES / "train.t7")["val/labels"]
    assert torch.tensor(labels, dtype=torch.float32).dtype == torch.float32
    assert torch.cat(list(torch.utils.data.DataLoader(labels, batch_size=10))).tolist() == list(labels)
