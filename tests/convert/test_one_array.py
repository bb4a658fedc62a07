"""`.npy` and `.csv` hold exactly the numbers of one array."""

import numpy as np
import pytest
from support.writer import Store, Tensor

from t7fast._base import pieces
from t7fast._convert import one_array


@pytest.fixture
def convert(cli, t7_file, tmp_path):
    def run(value, suffix, *keys):
        path = tmp_path / f"out.{suffix}"
        path.unlink(missing_ok=True)
        run.code, _, run.said = cli("convert", t7_file(value), path, *(f"--key={key}" for key in keys))
        assert path.exists() == (run.code == 0)
        return None if run.code else np.load(path) if suffix == "npy" else path.read_text()

    return run


@pytest.mark.parametrize("piece_bytes", [8, 24, 100, 1 << 20])
@pytest.mark.parametrize(
    "array",
    [
        np.array([[0.1, -0.0, np.inf], [np.nan, 5e-324, 1 / 3]]),
        np.arange(35, dtype=np.float32).reshape(5, 7).T / 7,
        np.array([2**63 - 1, -(2**63), 2**53 + 1]),
        np.arange(3, dtype=np.uint8)[None],
    ],
)
def test_values_are_exact(convert, monkeypatch, array, piece_bytes):
    monkeypatch.setattr(pieces, "CHUNK_BYTES", piece_bytes)
    monkeypatch.setattr(one_array, "CSV_PIECE_BYTES", piece_bytes)
    np.testing.assert_array_equal(convert(array, "npy"), array, strict=True)
    lines = convert(array, "csv").splitlines()
    for dtype in (array.dtype, np.result_type(array, np.int64)):
        read = np.loadtxt(lines, dtype, delimiter=",", ndmin=array.ndim)
        assert (read.shape, read.tobytes()) == (array.shape, array.astype(dtype).tobytes())


def test_lists_of_numbers(convert):
    assert convert({"x": [[1, 2], [3, 4]]}, "csv", "x") == "1,2\n3,4\n"
    np.testing.assert_array_equal(convert([1, 0.5], "npy"), np.array([1, 0.5]), strict=True)


@pytest.mark.parametrize("piece_bytes", [8, 1 << 20])
def test_csv_keeps_the_keys(convert, monkeypatch, piece_bytes):
    monkeypatch.setattr(one_array, "CSV_PIECE_BYTES", piece_bytes)
    assert convert({7: [1, 2], 3: [4, 5]}, "csv", "*") == "key,0,1\n3,4,5\n7,1,2\n"
    assert convert([[0.5], [1.5, 2.5]], "csv", "*/*") == "key0,key1,value\n1,1,0.5\n2,1,1.5\n2,2,2.5\n"


def test_npy_takes_a_column_only_if_its_order_gives_the_keys(convert):
    assert convert([{"x": 5}, {"x": 6}], "npy", "*/x").tolist() == [5, 6]
    assert "1, 2, 3" in convert.said
    assert convert({2: 5, 3: 6}, "npy", "*") is None
    assert "no place for the keys" in convert.said


@pytest.mark.parametrize(
    ("value", "suffix", "key", "words"),
    [
        (np.ones((2, 2, 2)), "csv", "", "is float64[2, 2, 2]. Write an .npz"),
        (np.ones(2, np.complex64), "csv", "", "real numbers"),
        ({"=cmd": 1}, "csv", "*", "are no numbers"),
        ([np.ones(1), np.ones(2)], "npy", "*", "do not make. Write an .npz"),
        ([np.ones(2), np.ones(2)], "npy", "", "--key='*',"),
        ({"train": {"data": np.ones(9), "size": 9}}, "npy", "", "--key=train/data,"),
        ("text", "npy", "", "Write an .npz"),
        (Tensor(Store(np.ones(1)), (2**25, 2**25), (0, 0)), "npy", "", "the limit is"),
        (Tensor(Store(np.ones(1)), (2**25, 2**25), (0, 0)), "csv", "", "the limit is"),
    ],
)
def test_what_is_refused(convert, value, suffix, key, words):
    assert convert(value, suffix, key) is None
    assert words in convert.said


def test_two_keys_are_a_usage_error(convert):
    convert({"a": [1], "b": [2]}, "npy", "a", "b")
    assert (convert.code, "one --key" in convert.said) == (2, True)
