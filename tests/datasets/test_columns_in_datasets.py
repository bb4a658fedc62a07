import tracemalloc
from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.writer import DIALECTS, encode, vec

import t7fast


def exactly(value):
    """Comparable, with every type in it."""
    if isinstance(value, np.ndarray | np.generic):
        return type(value), value.dtype, value.shape, value.tolist()
    if isinstance(value, dict):
        return {key: exactly(each) for key, each in value.items()}
    return type(value), list(map(exactly, value)) if isinstance(value, list | tuple) else value


def tensors(*sizes):
    return st.tuples(*sizes).map(lambda shape: np.arange(np.prod(shape), dtype="i2").reshape(shape))


SIZES, NUMBERS = st.integers(1, 2), st.sampled_from([1, 2, 2.5])
WITHOUT_FRACTIONS = [
    st.integers(0, 3), st.booleans(), st.sampled_from(["a", "bc"]), tensors(st.just(2), st.just(3)), tensors(SIZES),
    tensors(SIZES, SIZES), tensors(SIZES, st.just(2)) | st.just(np.zeros(0, "i2")),
    st.lists(st.integers(0, 3), max_size=2), st.lists(tensors(SIZES), min_size=1, max_size=2),
    st.fixed_dictionaries({"n": st.integers(0, 3), "x": tensors(SIZES)}),
]  # fmt: skip
WITH_FRACTIONS = [NUMBERS, st.lists(NUMBERS, max_size=2), st.fixed_dictionaries({"at": st.lists(NUMBERS, max_size=2)})]


def write(folder, rows, dialect):
    path = folder / f"{len(list(folder.iterdir()))}.t7"
    path.write_bytes(encode(rows, dialect))
    return path


@pytest.mark.parametrize("kind", range(len(WITHOUT_FRACTIONS)))
@settings(max_examples=20)
@given(data=st.data(), dialect=st.sampled_from(list(DIALECTS)), wrap=st.sampled_from([list, vec]))
def test_a_lists_items_are_what_load_gives(tmp_path_factory, kind, data, dialect, wrap):
    rows = data.draw(st.lists(WITHOUT_FRACTIONS[kind], min_size=1, max_size=4))
    path = write(tmp_path_factory.mktemp("list"), wrap(rows), dialect)
    dataset = t7fast.Dataset(path, "")
    assert exactly([item for (item,) in dataset]) == exactly(list(t7fast.load(path)))
    assert exactly(dataset[:]) == exactly(t7fast.Dataset(path, "", transform=tuple)[:])


@pytest.mark.parametrize("kind", range(len(WITHOUT_FRACTIONS + WITH_FRACTIONS)))
@settings(max_examples=30)
@given(data=st.data(), key=st.sampled_from(["", "*"]), pad_value=st.sampled_from([None, -1]))
def test_shards_give_what_one_file_would(tmp_path_factory, kind, data, key, pad_value):
    rows = data.draw(st.lists((WITHOUT_FRACTIONS + WITH_FRACTIONS)[kind], min_size=2, max_size=4))
    cuts = [0, *sorted(data.draw(st.lists(st.integers(0, len(rows)), min_size=1, max_size=2))), len(rows)]
    folder = tmp_path_factory.mktemp("shards")
    whole = t7fast.Dataset(write(folder, rows, "b64"), key)
    joined = t7fast.Dataset([write(folder, rows[a:b], "b64") for a, b in pairwise(cuts)], key)
    indices = data.draw(st.lists(st.integers(0, len(rows) - 1), min_size=1, max_size=4))
    assert exactly(list(joined)) == exactly(list(whole))
    assert exactly(joined.__getitems__(indices)) == exactly(whole.__getitems__(indices))
    got, wanted = (next(dataset.batches(4, indices=indices, pad_value=pad_value)) for dataset in (joined, whole))
    assert exactly(got) == exactly(wanted)


def test_numbers_deep_in_records_have_one_type_over_all_shards(t7_file):
    paths = [t7_file([{"n": 1, "at": {"t": time}}]) for time in (1500000000, 1500000060.5)]
    assert exactly(t7fast.Dataset(paths, "")[0]) == exactly(({"n": 1, "at": {"t": 1500000000.0}},))


def test_a_list_of_mixed_kinds_is_read_but_such_a_column_is_refused(t7_file):
    paths = [t7_file({"r": [{"x": 1}, {"x": 2}]}), t7_file({"r": [{"x": 2.5}, {"x": False}]})]
    assert exactly(t7fast.Dataset(paths, "r")[[0, 3]]) == exactly(([{"x": 1.0}, {"x": False}],))
    with pytest.raises(t7fast.T7Error, match=r"1\.t7.*r/1/x"):
        t7fast.Dataset(paths, "r/*/x")


@pytest.mark.parametrize("value", [1, {"table": 1}])
def test_a_record_that_lacks_the_field_is_named_at_once(t7_file, value):
    paths = [t7_file({"r": [{"x": value}]}), t7_file({"r": [{"x": value}, {"y": value}]})]
    with pytest.raises(t7fast.T7Error, match=r"1\.t7.*r/1/x"):
        t7fast.Dataset(paths, "r/*/x")
    with pytest.raises(t7fast.T7Error, match=r"1\.t7.*r/1/x"):
        t7fast.Dataset.from_files(paths, "r/*/x")[1]


@pytest.mark.parametrize("key", ["x", "x/*"])
@pytest.mark.parametrize("other", [np.zeros(2, "i8"), np.zeros((2, 1)), [1.5, 2], "text", {"a": 1}])
def test_shards_whose_rows_disagree_are_named(t7_file, key, other):
    with pytest.raises(t7fast.T7Error, match=r"'x.*1\.t7, but a list of float64 tensors .*0\.t7"):
        t7fast.Dataset([t7_file({"x": [np.zeros(2)]}), t7_file({"x": [other]})], key)


def test_tables_line_up_by_their_keys(t7_file):
    path = t7_file({"x": {"b": 2, "a": 1}, "y": {"a": 10, "b": 20}, "z": {"a": 0, "c": 0}})
    assert list(t7fast.Dataset(path, "x/*", ("y", ...))) == [(1, 10), (2, 20)]
    with pytest.raises(t7fast.T7Error, match=r"""0\.t7.*'x/\*' has the row "b" and 'z/\*' has not"""):
        t7fast.Dataset(path, "x/*", "z/*")
    with pytest.raises(t7fast.T7Error, match=r"'x/\*' takes its entries"):
        t7fast.Dataset(path, "x")


def test_a_ragged_column_gives_a_list_whichever_rows_are_asked_for(t7_file):
    as_list, as_column = t7fast.Dataset(t7_file([np.ones(1), np.ones(2)]), "", "*")[[0, 0]]
    assert (type(as_list), type(as_column)) == (np.ndarray, list)


def test_a_column_in_a_sample_file_is_one_item(t7_file):
    (areas,) = t7fast.Dataset.from_files([t7_file([{"area": 1}, {"area": 2.5}])], "*/area")[0]
    assert areas.tolist() == [1, 2.5]


@pytest.mark.parametrize("key", ["", "*"])
def test_inner_axes_are_padded_in_a_shard_that_has_only_whole_numbers(t7_file, key):
    dataset = t7fast.Dataset([t7_file([[[1], [2, 3]]]), t7_file([[[1.5]]])], key)
    assert next(dataset.batches(2, pad_value=0.5))[0].tolist() == [[[1, 0.5], [2, 3]], [[1.5, 0.5], [0.5, 0.5]]]


def test_a_dataset_keeps_16_bytes_a_row(t7_file):
    def kept(count):
        path = t7_file([{"name": "a"}] * count)
        tracemalloc.start()
        dataset = t7fast.Dataset(path, "*/name")
        size = tracemalloc.get_traced_memory()[0]
        tracemalloc.stop()
        return size, len(dataset)

    (few, _), (many, count) = kept(1), kept(20_000)
    assert many - few < 17 * count
