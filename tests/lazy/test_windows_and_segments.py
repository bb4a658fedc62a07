import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import basic_indices
from numpy.testing import assert_array_equal
from support.writer import DIALECTS, Store, Tensor, encode

import t7fast


@st.composite
def tensors(draw):
    """An array, and a file in which it lies by rows or by columns."""
    shape = draw(st.integers(1, 12)), *draw(st.lists(st.integers(1, 3), max_size=1))
    array = np.arange(np.prod(shape)).astype(draw(st.sampled_from(["u1", "i8", "f4"]))).reshape(shape)
    by_columns = Tensor(Store(array.T.ravel()), shape, (1, len(array))[: len(shape)])
    return array, encode(draw(st.sampled_from([array, by_columns])), draw(st.sampled_from(list(DIALECTS))))


def lazy(tmp_path_factory, written, mmap):
    path = tmp_path_factory.mktemp("tensor") / "x.t7"
    path.write_bytes(written)
    return t7fast.open(path, mmap=mmap).root


@given(st.data(), tensors(), st.booleans(), st.integers(1, 2))
def test_windows_are_slices_of_the_first_axis(tmp_path_factory, data, tensor, mmap, cuts):
    wanted, windows = tensor[0], lazy(tmp_path_factory, tensor[1], mmap)
    for _ in range(cuts):
        size, step = data.draw(st.integers(1, len(wanted))), data.draw(st.sampled_from([1, 2, 5, 2**70]))
        wanted = np.array([wanted[start : start + size] for start in range(0, len(wanted) - size + 1, step)])
        windows = pickle.loads(pickle.dumps(windows.windows(size, step)))
    rows = data.draw(st.lists(st.integers(-len(wanted), len(wanted) - 1), min_size=1, max_size=4))
    for index in (rows, rows[0], data.draw(basic_indices(wanted.shape))):
        assert_array_equal(windows[index], wanted[index], strict=True)
    for whole in (windows.load(), t7fast.loads(t7fast.dumps(windows)), t7fast.Dataset.from_fields(windows)[:][0]):
        assert_array_equal(whole, wanted, strict=True)


@given(st.data(), tensors(), st.booleans())
def test_segments_are_slices_of_the_first_axis(tmp_path_factory, data, tensor, mmap):
    array, ends = tensor[0], st.integers(0, len(tensor[0]))
    spans = data.draw(st.lists(st.tuples(ends, ends).map(sorted), min_size=1, max_size=5))
    starts, lengths = np.array([start for start, _ in spans], float), [end - start for start, end in spans]
    column = pickle.loads(pickle.dumps(lazy(tmp_path_factory, tensor[1], mmap).segments(starts, lengths)))
    assert (column.shape, column.dtype) == ((len(spans), None, *array.shape[1:]), array.dtype)
    assert (column.lengths().tolist(), column.row_keys()) == (lengths, list(range(len(spans))))
    batch = column.padded(slice(None), 99)
    assert_array_equal(t7fast.Dataset.from_fields(t7fast.Field(column, pad=99))[:][0], batch, strict=True)
    for row, (start, end) in enumerate(spans):
        for found in (column[row], column[:][row], batch[row, : end - start]):
            assert_array_equal(found, array[start:end], strict=True)
        assert (batch[row, end - start :] == 99).all()


def test_other_windows_and_segments_have_other_tokens(t7_file):
    tensor = t7fast.open(t7_file(np.arange(6))).root
    values = tensor, tensor.windows(2), tensor.windows(2, 2), tensor.segments([0], [1]), tensor.segments([1], [1])
    assert len({str(value.__dask_tokenize__()) for value in values}) == 5


@pytest.mark.parametrize(
    ("cut", "message"),
    [(lambda t: t.windows(7), "from 1 to the tensor's 6"), (lambda t: t.windows(2, 0), "step"),
     (lambda t: t.segments([1, 4], [3, 3]), "segment 1 .* subtract 1"), (lambda t: t.segments([0], [1, 2]), "1 starts"),
     (lambda t: t.segments([0.5], [1]), r"starts\[0\] is 0.5"), (lambda t: t.segments([0], [-1]), r"lengths\[0\]"),
     (lambda t: t.segments([2**62], [2**62]), "segment 0")],
)  # fmt: skip
def test_what_lies_outside_the_tensor_is_refused(t7_file, cut, message):
    with pytest.raises(ValueError, match=message):
        cut(t7fast.open(t7_file(np.arange(6))).root)
