from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from numpy.testing import assert_allclose, assert_array_equal
from support.samples import items_of, plain
from support.writer import DIALECTS

import t7fast
from t7fast import Dataset, Field, T7Error

TYPES = st.sampled_from(["?", "u1", "i1", "u2", "i2", "u4", "i4", "u8", "i8", "f2", "f4", "f8", ">i4", ">f4"])


@pytest.fixture(params=[[], [1], [0, 2, 2]], ids=["whole", "two shards", "empty shards"])
def of_rows(t7_file, request):
    """Makes a dataset of rows that lie in one file or in several."""

    def make(rows, *fields, **options):
        cuts = pairwise([0, *request.param, len(rows)])
        return Dataset([t7_file(rows[a:b]) for a, b in cuts], *fields, **options)

    return make


# Numbers


@given(st.data(), TYPES, st.sampled_from(["?", "u1", "i1", "i4", "u8", "i8"]), st.booleans())
def test_an_integer_type_gets_each_value_exactly_or_refuses(data, source, dtype, from_one):
    values, from_one = data.draw(arrays(source, (2, 2))), from_one and dtype != "?"
    low, high = (0, 1) if dtype == "?" else (0 if from_one else np.iinfo(dtype).min, np.iinfo(dtype).max)
    numbers = values.ravel().tolist()
    fits = [np.isfinite(float(n)) and n == int(n) and n < 2**63 and low <= int(n) - from_one <= high for n in numbers]
    dataset = Dataset.from_fields(Field(values, dtype=dtype, from_one=from_one))
    if all(fits) or (values.dtype == dtype and not from_one):
        (batch,) = dataset[:]
        assert (batch.dtype, batch.ravel().tolist()) == (dtype, [int(n) - from_one for n in numbers])
    else:
        with pytest.raises(T7Error, match=r"in row [01], field 0 has the value"):
            dataset[:]


@given(TYPES, st.sampled_from([None, "f2", "f8"]), st.sampled_from([(), (1,), (3,), (3, 1, 1)]))
def test_normalizing_is_numpys_arithmetic(source, dtype, shape):
    values = np.arange(4 * 3 * 2 * 5).reshape(4, 3, 2, 5).astype(source)
    mean, std = (np.arange(np.prod(shape)).reshape(shape) + offset for offset in (20.5, 3))
    (batch,) = Dataset.from_fields(Field(values, dtype=dtype, mean=mean, std=std))[[3, 0]]
    assert batch.dtype == (dtype or "f4")
    wanted = (values[[3, 0]] - mean.reshape(-1, 1, 1)) / std.reshape(-1, 1, 1)
    assert_allclose(batch, wanted, rtol=2 * np.finfo(batch.dtype).eps)


@pytest.mark.parametrize("dtype", ["u1", "i2", "f4", "f8"])
@pytest.mark.parametrize("width", [63, 64, 65, 200])
def test_rows_of_any_width_and_alignment_are_normalized(t7_file, dtype, width):
    values = np.random.default_rng(0).integers(0, 256, (3, 2, width)).astype(dtype)
    for source in (values, t7fast.open(t7_file(values), mmap=True).root):
        (batch,) = Dataset.from_fields(Field(source, mean=(1, 2), std=(2, 4)))[[2, 0]]
        assert_array_equal(batch, ((values[[2, 0]].astype("f4") - [[1], [2]]) / [[2], [4]]).astype("f4"), strict=True)


def test_a_large_mean_costs_no_digits(t7_file):
    assert items_of(Dataset(t7_file(np.array([1.5e9 + 0.25])), Field("", mean=1.5e9))) == [0.25]


@pytest.mark.parametrize("dialect", DIALECTS)
def test_images_and_labels(t7_file, dialect):
    images = np.arange(2 * 4 * 3, dtype="u1").reshape(2, 4, 3)
    path = t7_file({"data": images, "labels": np.array([3.0, 1, 2]), "list": [3, 1, 2]}, dialect)
    fields = {"x": Field("data", axis=-1, mean=(1, 2), std=2), "y": Field("labels", from_one=True), "z": "list"}
    batch = Dataset(path, fields)[[2, 0]]
    assert_array_equal(batch["x"], ((images.T.swapaxes(1, 2) - [[1], [2]]) / 2)[[2, 0]].astype("f4"), strict=True)
    assert_array_equal(batch["y"], np.array([1, 2], "i8"), strict=True)
    assert list(Dataset(path, fields)[1]) == list(batch) == ["x", "y", "z"]


@pytest.mark.parametrize("key", ["", "*"])
@pytest.mark.parametrize(
    ("rows", "wanted"),
    [([1, 2, 3], [0, 1, 2]), ([[1], [2, 3], []], [[0], [1, 2], []]),
     ([[[1], [2, 3]], [[4]], []], [[[0], [1, 2]], [[3]], []]),
     ([np.ones(n, "i4") for n in (1, 2, 3)], [[0], [0, 0], [0, 0, 0]])],
)  # fmt: skip
def test_lists_and_columns_are_converted(of_rows, key, rows, wanted):
    dataset = of_rows(rows, Field(key, from_one=True))
    assert plain(dataset[:][0]) == plain([item for (item,) in dataset]) == wanted


@pytest.mark.parametrize(
    ("value", "field", "message"),
    [(0, {"from_one": True}, "0, but .* Leave it out if they count from 0"), (-1, {"from_one": True}, "-1"),
     (1.5, {"from_one": True}, "1.5, but from_one=True needs whole"), (256, {"dtype": "u1"}, "256, which uint8 cannot"),
     (np.nan, {"dtype": int}, "nan"), (1e9, {"dtype": "f2"}, r"1000000000(\.0)?, which float16")],
)  # fmt: skip
@pytest.mark.parametrize("wrap", [lambda value: value, lambda value: [1, value]])
def test_a_bad_value_is_named_with_its_field_and_row(of_rows, value, field, message, wrap):
    good = [1] if isinstance(wrap(1), list) else 1
    dataset = of_rows([{"y": each} for each in (good, good, wrap(value))], {"label": Field("*/y", pad=7, **field)})
    for index in (2, [2, 0]):
        with pytest.raises(T7Error, match=rf"row 2\b.*the field 'label' \('\*/y'\) has the value {message}") as error:
            dataset[index]
        assert error.value.path == "*/y"


@pytest.mark.parametrize(
    ("field", "message"),
    [(Field("names", from_one=True), "a list of strings, but .* for numbers"),
     (Field("x", mean=(1, 2, 3)), r"\(2,\), but"),
     (Field("x", key_of=0), r"has no \*"), (Field("names/*", key_of=1), "0 is the first"),
     (Field("x", rows=[1, 2]), r"rows\[1\] is 2.*subtract 1"), (Field("ragged", pad=-1), "uint8, which cannot hold"),
     (Field("names/*", default=0), "cannot hold the default"),
     (Field("ragged/*", default=0), "the default has the shape")],
)  # fmt: skip
def test_a_field_that_cannot_fit_is_refused_at_once(t7_file, field, message):
    path = t7_file({"x": np.ones((2, 2)), "names": ["a", "b"], "ragged": [np.ones(1, "u1"), np.ones(2, "u1")]})
    with pytest.raises(T7Error, match=message):
        Dataset(path, field)


@pytest.mark.parametrize(
    "settings",
    [{"std": 0}, {"mean": np.ones((3, 2))}, {"mean": (1, 2), "std": (1, 2, 3)}, {"mean": 1, "dtype": int},
     {"mean": 1, "from_one": True}, {"dtype": str}, {"dtype": bytes, "from_one": True},
     {"rows": [-1]}, {"rows": [0.5]}],
)  # fmt: skip
def test_settings_that_make_no_sense(settings):
    with pytest.raises(ValueError, match="|".join(settings)):
        Field("x", **settings)


# Padding


@pytest.mark.parametrize("key", ["", "*"])
@pytest.mark.parametrize(
    ("rows", "wanted"),
    [([np.array(row, "u1") for row in ([1], [2, 3], [4])], [[0, -9], [1, 2], [3, -9]]),
     ([[[1], [2, 1]], [[4]], []], [[[0, -9], [1, 0]], [[3, -9], [-9, -9]], [[-9, -9], [-9, -9]]])],
)  # fmt: skip
def test_the_padding_is_not_shifted(of_rows, key, rows, wanted):
    dataset = of_rows(rows, Field(key, from_one=True, pad=-9))
    assert plain(dataset[:][0]) == plain(next(dataset.batches(3, pad_value=5))[0]) == wanted
    assert plain([item for (item,) in dataset.__getitems__([0, 1, 2])]) == wanted
    assert "-9" not in str(dataset[2])


def test_the_padding_is_not_scaled(of_rows):
    dataset = of_rows([np.full((2, n), 3, "u1") for n in (1, 2, 1)], Field("", mean=(1, 2), pad=np.nan))
    assert_array_equal(dataset[:2][0], [[[2, np.nan], [1, np.nan]], [[2, 2], [1, 1]]])


@pytest.mark.parametrize("key", ["", "*"])
def test_strings_are_padded_only_with_strings(of_rows, key):
    rows = [["a", "b"], ["c"], ["d"]]
    assert plain(of_rows(rows, Field(key, pad=""))[:2][0]) == [["a", "b"], ["c", ""]]
    with pytest.raises(T7Error, match="text, which cannot hold the padding 0"):
        of_rows(rows, Field(key, pad=0))


@pytest.mark.parametrize(
    ("transform", "wanted"),
    [(lambda s: s[::-1], [-2, -1]), (lambda s: (s[0] + 0, s[1] + 0), [-1, -2]), (lambda s: {"b": s[1]}, [-2])],
)
def test_each_field_keeps_its_padding_through_a_transform(t7_file, transform, wanted):
    dataset = Dataset(t7_file([[1], [2, 3]]), Field("*", pad=-1), Field("*", pad=-2), transform=transform)
    batch = dataset[:]
    assert [part[0, 1] for part in (batch.values() if isinstance(batch, dict) else batch)] == wanted


# Defaults


@pytest.mark.parametrize(
    ("values", "settings", "wanted"),
    [([1, 2], {"default": -1, "from_one": True}, [0, -1, 1]), ([1, 2], {"default": 0.5}, [1, 0.5, 2]),
     ([True, True], {"default": False}, [True, False, True]), (["a", "b"], {"default": ""}, ["a", "", "b"]),
     (["a", "b"], {"default": "", "dtype": bytes}, [b"a", b"", b"b"]), ([1, 2], {"default": None}, [1, None, 2]),
     ([[1, 2], [3, 4]], {"default": 0}, [[1, 2], [0, 0], [3, 4]]), ([[1], [2]], {"default": []}, [[1], [], [2]]),
     ([{"a": 1}, {"a": 2}], {"default": {}}, [{"a": 1}, {}, {"a": 2}]),
     (["a", "bc"], {"default": "", "transform": len}, [1, 0, 2])],
)  # fmt: skip
def test_a_default_stands_in(of_rows, t7_file, values, settings, wanted):
    records = [{"x": values[0]}, {"other": 1}, {"x": values[1]}]
    assert items_of(of_rows(records, Field("*/x", **settings))) == wanted
    if settings != {"default": 0}:  # Nothing is known of the shapes in other files.
        dataset = Dataset.from_files(map(t7_file, records), Field("x", **settings))
        assert plain(dataset[:][0]) == plain([item for (item,) in dataset]) == wanted


def test_optional_boxes(of_rows):
    records = [{"boxes": np.ones((n, 4), "f4")} if n else {"id": 1} for n in (2, 0, 1, 0)]
    for default in ([], np.zeros((0, 4))):
        dataset = of_rows(records, Field("*/boxes", default=default, pad=-1))
        assert [(item.dtype, item.shape) for (item,) in dataset] == [("f4", (n, 4)) for n in (2, 0, 1, 0)]
        assert dataset[:][0][:, :, 0].tolist() == [[1, 1], [-1, -1], [1, -1], [-1, -1]]
        assert (dataset[[1, 3]][0].shape, dataset[[2]][0].shape) == ((2, 0, 4), (1, 1, 4))
        assert dataset._lengths(0).tolist() == [2, 0, 1, 0]


def test_a_missing_field_points_to_default(of_rows):
    with pytest.raises(T7Error, match=r"hard is missing.*Field\(\.\.\., default=") as raised:
        of_rows([{"hard": True}, {"id": 1}], "*/hard")
    assert raised.value.path.endswith("/hard")


def test_a_dataset_prints_what_its_fields_give(t7_file):
    dataset = Dataset(t7_file({"a": 1, "b": 2}), Field("*", key_of=0), Field("*", dtype="f4"))
    assert repr(dataset).splitlines()[1:] == ["  the keys of *", "  *: a list of numbers, converted to float32"]


def test_a_field_that_no_record_has(of_rows):
    dataset = of_rows([{"id": 1}] * 3, Field("*/hard", default=False), Field("*/y", default=-1, from_one=True))
    assert [(part.dtype, part.tolist()) for part in dataset[:2]] == [(bool, [False] * 2), ("i8", [-1] * 2)]


def test_a_default_hides_no_misspelling(of_rows):
    with pytest.raises(T7Error, match=r"'\*/box' is in no record.*'boxes'"):
        of_rows([{"boxes": [1]}] * 3, Field("*/box", default=[]))
    assert items_of(of_rows([{"boxes": 1}, {"boxes": 1}, {"box": 2}], Field("*/box", default=0))) == [0, 0, 2]


def test_editing_a_default_changes_no_other_sample(of_rows):
    dataset = of_rows([{"x": [1]}, {"id": 1}, {"x": [1, 2]}], Field("*/x", default=[0]))
    dataset[1][0][0] = 5
    assert dataset[1][0].tolist() == [0]


# Keys, rows and other sources


@pytest.mark.parametrize("dialect", DIALECTS)
def test_the_key_as_the_label(t7_file, dialect):
    by_class = [[np.full(2, 10), np.full(2, 11)], [np.full(2, 20)]]
    path = t7_file({"data": by_class, "named": dict(zip("ba", by_class, strict=True))}, dialect)
    fields = "data/*/*", Field("data/*/*", key_of=0, from_one=True), Field("data/*/*", key_of=1)
    assert plain(Dataset(path, *fields)[:]) == [[[10, 10], [11, 11], [20, 20]], [0, 0, 1], [1, 2, 1]]
    assert items_of(Dataset(path, Field("named/*/*", key_of=0))) == ["a", "b", "b"]
    assert items_of(Dataset(path, Field("named/*/*", key_of=0, dtype=bytes))) == [b"a", b"b", b"b"]
    assert items_of(Dataset(path, Field("named/*/*", key_of=0, transform="ba".index))) == [1, 0, 0]


def test_ids_are_luas_whether_or_not_they_make_a_list(t7_file):
    paths = [t7_file({1: "a", 2: "b"}), t7_file({9: "d", 7: "c"})]
    assert plain(Dataset(paths, Field("*", key_of=0), "*")[:]) == [[1, 2, 7, 9], list("abcd")]


def test_rows_join_files(t7_file):
    questions = [
        t7_file({"q": np.array(part), "features": np.array(own)}) for part, own in (([1], [5, 6]), ([2, 3], [7]))
    ]
    features, ids = t7fast.open(t7_file(np.array([10, 20]))).root, t7fast.open(t7_file(np.array([2.0, 1, 2]))).root
    dataset = Dataset(questions, "q", Field(features, rows=ids - 1), Field("features", rows=[2, 0, 0]))
    assert plain(dataset[:]) == plain(list(zip(*dataset, strict=True))) == [[1, 2, 3], [20, 10, 20], [7, 5, 5]]
    with pytest.raises(T7Error, match="'q' gives 3 samples and field 1 gives 1"):
        Dataset(questions, "q", Field(features, rows=[0]))


@pytest.mark.parametrize(
    "source", [[4, 5.5], np.array([4, 5.5]), range(2), ["a", "b"], np.array(["a", "b"]), [[1], [2, 3]]]
)
def test_values_in_memory(t7_file, source):
    assert items_of(Dataset.from_fields(source)) == plain(list(source))
    assert plain(Dataset.from_files([t7_file(1), t7_file(2)], "", Field(source))[:]) == [[1, 2], plain(list(source))]


@pytest.mark.parametrize("source", [np.zeros((1, 2)), [np.zeros(2)]])
def test_editing_a_sample_changes_nothing_of_the_users(source):
    Dataset.from_fields(source)[0][0][:] = Dataset.from_fields(source)[:][0][:] = 7
    assert plain(source) == [[0, 0]]


def test_each_constructor_says_which_sources_it_takes(t7_file):
    with pytest.raises(TypeError, match="no file to follow"):
        Dataset.from_fields("x")
    with pytest.raises(TypeError, match="from_fields"):
        Dataset(t7_file([1]), Field([1]))
    with pytest.raises(T7Error, match="the lengths differ"):
        Dataset.from_files([t7_file(1)], "", np.ones(2))


# Bytes and transforms


@pytest.mark.parametrize("encoding", ["utf-8", "ascii", None])
@pytest.mark.parametrize("wrap", [bytes, lambda data: np.frombuffer(data, "u1")])
def test_bytes_are_undecoded(of_rows, t7_file, encoding, wrap):
    wanted = [b"\xff\xd8\xff", b"\xc3\xa9", b"a"]
    rows = list(map(wrap, wanted))
    for key in ("", "*"):
        assert items_of(of_rows(rows, Field(key, dtype=bytes), encoding=encoding)) == wanted
    paths = [t7_file({"x": row}) for row in rows]
    assert items_of(Dataset.from_files(paths, Field("x", dtype=bytes), encoding=encoding)) == wanted


def test_a_transform_gets_each_converted_item_unpadded(of_rows):
    dataset = of_rows([[1], [2, 3], [4]], Field("*", from_one=True, pad=-1, transform=np.flip))
    assert plain(dataset[:][0]) == [[0, -1], [2, 1], [3, -1]]


def test_an_error_in_a_transform_names_the_row(of_rows):
    with pytest.raises(ZeroDivisionError) as error:
        of_rows([1, 1, 0], {"x": Field("", transform=lambda number: 1 / number)})[:]
    assert "the field 'x'" in error.value.__notes__[0]
    assert "row 2" in error.value.__notes__[0]


def test_files_are_converted_one_by_one_and_read_once(t7_file, monkeypatch):
    paths = [t7_file({"clip": np.full((2, n), 4, dtype), "y": n}) for n, dtype in ((1, "u1"), (2, "f8"))]
    dataset = Dataset.from_files(paths, Field("clip", mean=(1, 2), pad=0), Field("y", from_one=True, default=0))
    read, sample = [], t7fast._datasets.files.SampleFiles.sample
    monkeypatch.setattr(t7fast._datasets.files.SampleFiles, "sample", lambda self, n: read.append(n) or sample(self, n))
    assert plain(dataset[:]) == [[[[3, 0], [2, 0]], [[3, 3], [2, 2]]], [0, 1]]
    assert read == [0, 1]
