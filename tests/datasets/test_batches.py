from itertools import pairwise

import numpy as np
import pytest

import t7fast


def listed(batches):
    return [batch[0].tolist() for batch in batches]


@pytest.fixture
def numbers(t7_file):
    return t7fast.Dataset(t7_file(np.arange(10)), "")


@pytest.mark.parametrize("rows", [[3, -1], (3, 9), np.array([3, 9], "u1"), range(3, 10, 6), np.arange(10) % 6 == 3])
def test_rows_in_any_form(numbers, rows):
    assert listed([numbers[rows]]) == listed(numbers.batches(5, indices=rows)) == [[3, 9]]


@pytest.mark.parametrize(
    ("rows", "error"),
    [([10], IndexError), ([-11], IndexError), (np.array([2**64 - 1], "u8"), IndexError), ([1.0], TypeError),
     ([[1]], TypeError), ([True], TypeError), ("x", TypeError)],
)  # fmt: skip
def test_bad_rows_are_refused_at_once(numbers, rows, error):
    with pytest.raises(error):
        numbers[rows]
    with pytest.raises(error):
        numbers.batches(2, indices=rows)


def test_a_whole_batch_is_transformed_sample_by_sample(t7_file):
    dataset = t7fast.Dataset(t7_file(np.arange(6).reshape(3, 2)), "", transform=lambda sample: sample[0].sum())
    assert listed([dataset[1:], dataset[:0]]) == [[5, 9], []]


def test_no_rows_of_tables_are_an_empty_list(t7_file):
    assert t7fast.Dataset(t7_file([{"a": 1}]), "")[[]] == ([],)


def test_the_shuffle_is_numpys_permutation(numbers):
    assert listed(numbers.batches(10, shuffle=True, seed=3)) == [np.random.default_rng(3).permutation(10).tolist()]


def test_indices_are_shuffled_and_split_but_not_changed(numbers):
    indices = np.array([8, 8, 1, 5, 3])
    assert listed(numbers.batches(2, indices=indices, rank=1, world_size=2, drop_last=True)) == [[1, 5]]
    assert listed(numbers.batches(5, indices=indices, shuffle=True)) == [
        np.random.default_rng(0).permutation(indices).tolist()
    ]
    assert indices.tolist() == [8, 8, 1, 5, 3]


def test_start_resumes_an_epoch(numbers):
    options = {"shuffle": True, "rank": 1, "world_size": 2}
    for start in range(5):
        assert listed(numbers.batches(2, start=start, **options)) == listed(numbers.batches(2, **options))[start:]
    with pytest.raises(ValueError, match="start"):
        numbers.batches(2, start=-1)


def test_skipped_batches_are_not_read(t7_file):
    assert listed(t7fast.Dataset.from_files(["missing.t7", t7_file(4)], "").batches(1, start=1)) == [[4]]


@pytest.mark.parametrize("transform", [None, tuple])
@pytest.mark.parametrize("cuts", [[0, 3], [0, 1, 3], [0, 2, 3]])
def test_padding(t7_file, transform, cuts):
    whole = {
        "boxes": [np.ones((1, 2), "i2"), np.zeros(0, "i2"), np.full((2, 1), 2, "i2")],
        "lists": [[1], [2, 3], [4.5]],
        "names": ["a", "b", "c"],
        "pixels": np.arange(3, dtype="u1"),
    }
    paths = [t7_file({key: whole[key][a:b] for key in whole}) for a, b in pairwise(cuts)]
    dataset = t7fast.Dataset(paths, *whole, transform=transform)
    boxes, lists, names, pixels = next(dataset.batches(3, indices=[2, 0, 1], pad_value=-1))
    assert (boxes.dtype, boxes.tolist()) == ("i2", [[[2, -1], [2, -1]], [[1, 1], [-1, -1]], [[-1, -1], [-1, -1]]])
    assert (lists.tolist(), names, pixels.tolist()) == ([[4.5, -1], [1, -1], [2, 3]], ["c", "a", "b"], [2, 0, 1])


@pytest.mark.parametrize("transform", [None, tuple])
@pytest.mark.parametrize("value", [-1, 0.5, np.nan])
def test_padding_that_the_dtype_cannot_hold_is_refused(t7_file, transform, value):
    dataset = t7fast.Dataset(t7_file([np.ones(1, "u1"), np.ones(2, "u1")]), "", transform=transform)
    with pytest.raises(ValueError, match="uint8"):
        next(dataset.batches(2, pad_value=value))
