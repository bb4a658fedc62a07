"""Reads a dataset by every route, and holds them all to one result."""

import pickle

import numpy as np


def plain(value):
    if isinstance(value, np.ndarray | np.generic):
        return plain(value.tolist()) if value.dtype == object else value.tolist()
    return list(map(plain, value)) if isinstance(value, list | tuple) else value


def items_of(dataset):
    """The items of its only field, which must be the same for `ds[i]`, `ds[rows]`, `batches` and a worker."""
    items = [dataset[position][0] for position in range(len(dataset))]
    assert plain(pickle.loads(pickle.dumps(dataset))[:][0]) == plain(dataset[:][0]) == plain(items)
    assert plain([item for (batch,) in dataset.batches(2) for item in batch]) == plain(items)
    assert plain([item for (item,) in dataset.__getitems__(range(len(dataset))[::-1])]) == plain(items[::-1])
    if dtypes := {item.dtype for item in items if hasattr(item, "dtype") and item.dtype != object}:
        singles = (dataset[[position]][0][0] for position in range(len(items)))
        assert {item.dtype for item in singles if item is not None} == dtypes
    return plain(items)
