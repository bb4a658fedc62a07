import numpy as np
import polars
import pyarrow as pa
import pytest
import torch
from support.samples import plain

import t7fast
from t7fast import Dataset, Field, T7Error

JPEG = b"\xff\xd8\xff\xe0\0\x10JFIF"
COUNT = 40


def fixed(kind, *sizes):
    return pa.list_(fixed(kind, *sizes[1:]), sizes[0]) if sizes else kind


@pytest.fixture
def paths(t7_file):
    def shard(numbers):
        return {
            "data": np.array([np.full((2, 3), n, "u1") for n in numbers]),
            "labels": np.array(numbers, float) + 1,
            "boxes": [np.ones((n % 3, 4), "f4") if n % 3 else [] for n in numbers],
            "names": [f"n{n}" for n in numbers],
            "raw": [b"\xff" if n == COUNT - 1 else b"a" for n in numbers],
            "jpegs": [np.frombuffer(JPEG + bytes(n), "u1") for n in numbers],
            "records": [{"n": n, "tags": ["a"] * (n % 2)} | ({"hard": True} if n > 30 else {}) for n in numbers],
        }

    return [t7_file(shard(range(25))), t7_file(shard(range(25, COUNT)))]


@pytest.mark.parametrize("transform", [None, dict])
@pytest.mark.parametrize(
    ("field", "kind"),
    [("data", fixed(pa.uint8(), 2, 3)), (Field("data", mean=(1, 2)), fixed(pa.float32(), 2, 3)),
     (Field("labels", from_one=True), pa.int64()), (Field("boxes/*", pad=0), pa.list_(fixed(pa.float32(), 4))),
     ("boxes", pa.list_(fixed(pa.float32(), 4))), ("names", pa.string()), (Field("names", dtype=bytes), pa.binary()),
     (Field("records/*/hard", default=False), pa.bool_()), (Field("records/*/hard", default=None), pa.bool_()),
     ("records/*/tags", pa.list_(pa.string())), (Field("data", transform=torch.tensor), fixed(pa.uint8(), 2, 3))],
)  # fmt: skip
def test_a_row_for_each_sample(paths, field, kind, transform):
    dataset = Dataset(paths, {"x": field}, transform=transform).select(slice(None, None, -1))
    table = pa.table(dataset)
    table.validate(full=True)
    assert table.schema.types == [kind]
    items = [sample["x"] for sample in dataset]
    assert table["x"].to_pylist() == plain([item.numpy() if torch.is_tensor(item) else item for item in items])


@pytest.mark.parametrize("transform", [None, tuple])
def test_pictures_and_bytes_that_are_no_text_are_binary(paths, transform):
    table = pa.table(Dataset(paths, "jpegs", "raw", transform=transform))
    assert table.schema.types == [pa.binary()] * 2
    assert table.to_pylist()[-1] == {"jpegs": JPEG + bytes(COUNT - 1), "raw": b"\xff"}


def test_records_are_structs(paths):
    records = pa.table(Dataset(paths, "records"))["records"].to_pylist()
    assert (records[0], records[31]) == ({"n": 0, "tags": [], "hard": None}, {"n": 31, "tags": ["a"], "hard": True})


def test_the_columns_of_tuples_are_named_after_their_keys(t7_file):
    path = t7_file({"a": {"x": [1], "y": [2]}, "b": {"x": [3]}})
    assert pa.table(Dataset(path, "a/x", "a/y/*", "b/x", np.ones(1))).column_names == ["a/x", "y", "b/x", "3"]
    assert pa.table(Dataset(path, "a/x/*", Field("a/x/*", key_of=0))).column_names == ["x", "key"]


def test_no_rows_keep_their_types(paths):
    table = pa.table(Dataset(paths, "data", "boxes/*").select([]))
    assert (len(table), table.schema.types) == (0, [fixed(pa.uint8(), 2, 3), pa.list_(fixed(pa.float32(), 4))])


def test_polars_and_pandas_take_the_table(paths):
    table = pa.table(Dataset(paths, "data", Field("labels", from_one=True)))
    assert polars.from_arrow(table)["labels"].to_list() == table.to_pandas()["labels"].tolist() == list(range(COUNT))


def test_segments_are_lists(t7_file):
    column = t7fast.open(t7_file(np.arange(8).reshape(4, 2))).root.segments([3, 0], [1, 0])
    assert pa.array(column).to_pylist() == pa.table(Dataset.from_fields(column))["0"].to_pylist() == [[[6, 7]], []]


@pytest.mark.parametrize("rows", [[1, "a"], [True, 2], [np.array([2**53 + 1]), np.array([0.5])], np.ones(2, complex)])
def test_what_arrow_cannot_hold_is_refused_by_name(rows):
    with pytest.raises(T7Error, match="the field 'x' holds"):
        pa.table(Dataset.from_fields({"x": rows}))


def test_the_first_value_that_is_not_empty_tells_pictures_in_every_selection(t7_file):
    rows = [b""] * 20 + [JPEG + bytes(8), b"GIF89a"]
    dataset = Dataset(t7_file([np.frombuffer(row, np.uint8) for row in rows]), "*")
    assert pa.table(dataset)[0].to_pylist() == rows
    assert pa.table(dataset.select([-1]))[0].to_pylist() == rows[-1:]


def test_the_rows_of_one_tensor_are_no_pictures(t7_file):
    pixels = np.array([[255, 216, 255] * 4], np.uint8)
    assert pa.table(Dataset(t7_file(pixels), ""))[0].to_pylist() == pixels.tolist()


def test_ragged_lists_of_lists_go_beside_regular_ones(t7_file):
    rows = [[[1], [2, 3]], [[4]], None]
    path = t7_file([{"y": 1} if row is None else {"x": row} for row in rows])
    assert pa.table(Dataset(path, Field("*/x", default=None)))[0].to_pylist() == rows


@pytest.mark.parametrize(
    ("double", "levels", "words"),
    [(lambda value: [value, value], 40, "shared tables"), (lambda value: {"a": value, "b": value}, 14, "16,384 keys")],
)
def test_shared_tables_are_not_written_out_without_end(t7_file, double, levels, words):
    value = 1
    for _ in range(levels):
        value = double(value)
    with pytest.raises(T7Error, match=words):
        next(Dataset(t7_file(t7fast.dumps([{"x": value}])), "")._record_batches())
