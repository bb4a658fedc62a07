"""Parquet gets a row for each sample, with Lua's keys, or a refusal whose advice works."""

import re
import shlex

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from support.writer import Function, Instance, Store, Table, Tensor

from t7fast._lazy import arrow

DATA, LABELS = np.arange(24, dtype=np.uint8).reshape(4, 2, 3), np.array([3.0, 1.0, 2.0, 1.0])
JPEG = b"\xff\xd8\xff\xe0 rest"


@pytest.fixture
def convert(cli, t7_file, tmp_path, monkeypatch):
    monkeypatch.setattr(arrow, "BATCH_BYTES", 1)
    monkeypatch.setattr(arrow, "KEYED_BATCH_BYTES", 1)

    def run(value, *keys):
        code, _, run.said = cli("convert", t7_file(value), run.path, "--force", *(f"--key={key}" for key in keys))
        assert code in (0, 1)
        assert "internal error" not in run.said
        return pq.read_table(run.path).to_pydict() if code == 0 else None

    run.path = tmp_path / "out.parquet"
    return run


def test_lists_and_columns(convert):
    records = [{"id": 7, "name": "é"}, {"id": 8}]
    value = {"records": records, "named": {"b": {"key": 1}, "a": {"key": 2}}, "words": [np.arange(2), np.arange(1)]}
    assert convert(value, "records") == {"id": [7, 8], "name": ["é", None]}
    assert pl.read_parquet(convert.path)["id"].to_list() == pd.read_parquet(convert.path)["id"].tolist() == [7, 8]
    assert convert(value, "records/*/name") == {"key": [1, 2], "name": ["é", None]}
    assert convert(value, "named/*") == {"_key": ["a", "b"], "key": [2, 1]}
    assert convert(value, "words") == {"words": [[0, 1], [0]]}


def test_several_stars_keep_each_key(convert):
    exported = convert({"data": {"cat": [5, 6], "dog": {9: 7}}}, "data/*/*")
    assert exported == {"key0": ["cat", "cat", "dog"], "key1": [1, 2, 9], "data": [5, 6, 7]}
    assert convert([{1: 1, "a": 2}, {1: 3}], "*/*")["key1"] == ["1", "a", "1"]


@pytest.mark.parametrize("wrap", [dict, lambda table: Instance("my.Set", table)])
def test_data_and_labels(convert, wrap):
    fields = {"data": DATA, "labels": LABELS, "files": list("abcd"), "words": [np.arange(n) for n in (1, 2, 1, 3)]}
    beside = {"size": 4, "classes": list("uvwxyz"), "mean": np.ones(3), "std": np.ones(3), "options": {"seed": 1}}
    exported = convert({"train": wrap(beside | fields)}, "train")
    words = [[0], [0, 1], [0], [0, 1, 2]]
    assert exported == {"data": DATA.tolist(), "labels": LABELS.tolist(), "files": list("abcd"), "words": words}
    assert f"4 rows is left out: {', '.join(f'train/{key}' for key in beside)}\n" in convert.said
    assert pq.read_schema(convert.path).field("data").type == pa.list_(pa.list_(pa.uint8(), 3), 2)


def test_a_tensor_and_several_keys(convert):
    assert convert(DATA) == {"data": DATA.tolist()}
    value = {"a": {"x": DATA, "y": LABELS, "z": LABELS}, "b": {"y": [5, 6, 7, 8]}}
    assert convert(value, "a/y", "a/x") == {"y": LABELS.tolist(), "x": DATA.tolist()}
    assert convert(value, "a/y", "b/y") == {"a/y": LABELS.tolist(), "b/y": [5, 6, 7, 8]}
    assert convert.said == ""


def test_several_columns_are_paired_by_key(convert):
    value = {"x": {"b": 2, "a": 1}, "y": {"a": 10, "b": 20}, "other": {"a": 1, "c": 2}, "list": [1, 2]}
    assert convert(value, "x/*", "y/*") == {"key": ["a", "b"], "x": [1, 2], "y": [10, 20]}
    assert convert(value, "x/*", "other/*") is None
    assert convert(value, "x/*", "list") is None


def test_an_optional_field_among_several_keys_is_null(convert):
    assert convert([{"x": 1, "y": 2}, {"x": 3}], "*/x", "*/y") == {"key": [1, 2], "x": [1, 3], "y": [2, None]}


def test_odd_keys_are_escaped(convert):
    assert convert({b"\xff": [1], "a\0": [2], "%FF": [3]}) == {"%FF": [1], "a%00": [2], "%25FF": [3]}


def test_samples_on_the_last_axis_are_pointed_out(convert):
    assert convert({"data": np.ones((6, 4)), "labels": LABELS[None]}) is None
    assert "axis=-1" in convert.said


def test_pictures_beside_labels_are_binary(convert):
    pictures = [JPEG, JPEG + b"!"]
    value = {"tensors": [np.frombuffer(each, np.uint8) for each in pictures], "strings": pictures, "y": [1, 2]}
    assert convert(value) == {"tensors": pictures, "strings": pictures, "y": [1, 2]}


@pytest.mark.parametrize(
    ("value", "advised"),
    [
        ({"train": {"data": DATA, "labels": LABELS}, "classes": ["a", "b"]}, "train"),
        ({"train": {"data": DATA, "labels": LABELS}, "mean": np.ones(3), "std": np.ones(3)}, "train"),
        ({"data": DATA, "labels": LABELS[None]}, "data"),
        ({"a b": {"data": DATA, "labels": LABELS[:3]}}, "a b/data"),
        ({7: DATA, 9: DATA}, "*"),
        ({f"image{number}": DATA for number in range(101)}, "*"),
        ({"a": 1, "b": 2}, "*"),
        ({name: {"image": DATA, "box": LABELS[:2]} for name in "abcd"}, "*"),
        ({"a/b": {"data": DATA, "labels": LABELS, "read": Function(b"", [])}}, "a%2Fb"),
        ({"a": 1, "b": "text"}, None),
        (5, None),
    ],
)
def test_a_refusal_advises_only_what_works(convert, value, advised):
    assert convert(value) is None
    assert not convert.path.exists()
    found = re.search("--key=(.*), or write", convert.said)
    assert (found and shlex.split(found[1])[0]) == advised
    assert advised is None or convert(value, advised)


@pytest.mark.parametrize("shape", [(2**25, 2**25), (1, 2**50)])
def test_a_view_that_dwarfs_the_input_is_refused(convert, shape):
    assert convert(Tensor(Store(np.ones(1)), shape, (0, 0))) is None
    assert "the limit is 1 GB plus" in convert.said


@pytest.mark.parametrize(
    ("keys", "wanted"),
    [
        ([1, 2], [1, 2]),
        ([0, 7.5], [0.0, 7.5]),
        (["a", b"\xff"], [b"a", b"\xff"]),
        ([7, "a", True], ["7", "a", "true"]),
    ],
)
def test_the_keys_have_one_type_in_all_batches(convert, keys, wanted):
    exported = convert(Table([(key, {"n": n}) for n, key in enumerate(keys)][::-1]), "*")
    assert repr(exported) == repr({"key": wanted, "n": list(range(len(keys)))})


@pytest.mark.parametrize(
    ("keys", "words"), [([7, "7"], "spelled alike"), ([7, b"\xff"], "not UTF-8"), ([7, [1]], "keys that are")]
)
def test_keys_that_would_be_lost_are_refused(convert, keys, words):
    assert convert(Table([(key, {"n": 1}) for key in keys]), "*") is None
    assert (words in convert.said, convert.path.exists()) == (True, False)


def test_a_step_is_escaped_once(convert):
    value = {"a/b": [1], "c%2Fd": [2], "rows": [{"e/f": 3, "g%2Fh": 4}]}
    assert convert(value, "a%2Fb", "c%2Fd") == {"a%2Fb": [1], "c%252Fd": [2]}
    assert convert(value, "rows/*/e%2Ff", "rows/*/g%2Fh") == {"key": [1], "e%2Ff": [3], "g%252Fh": [4]}


def test_rows_that_do_not_pair_get_advice_for_the_command(convert):
    assert convert({"t": {"a": 1}, "y": [1]}, "t/*", "y") is None
    assert convert.said.endswith("Rows are paired by Lua key. Export them to two files, or to an .h5 or an .npz.\n")
