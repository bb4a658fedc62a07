import gzip
import io
import os
import pickle
from concurrent.futures import ThreadPoolExecutor
from itertools import permutations
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from support.system import linux_only, posix_only, run_python
from support.writer import DIALECTS, Store, Tensor, encode

import t7fast
from t7fast._datasets import shards


def tensor_in_order(array, order):
    """With its axes stored in that order, after one unused element."""
    stored = np.ascontiguousarray(array.transpose(order))
    strides = [int(np.prod(stored.shape[order.index(axis) + 1 :])) for axis in range(array.ndim)]
    return Tensor(Store(np.concatenate([np.zeros(1, array.dtype), stored.ravel()])), array.shape, tuple(strides), 2)


@given(st.data(), st.sampled_from(list(DIALECTS)), st.sampled_from(["u1", "i2", "i8", "f4"]), st.booleans())
def test_shards_along_any_axis_equal_what_load_gives(tmp_path_factory, data, dialect, dtype, mmap):
    sample_shape = data.draw(st.lists(st.sampled_from([1, 2, 3, 37]), max_size=3).filter(lambda s: np.prod(s) < 999))
    axis = data.draw(st.integers(0, len(sample_shape)))
    folder, random, paths = tmp_path_factory.mktemp("shards"), np.random.default_rng(0), []
    for number, length in enumerate(data.draw(st.lists(st.integers(1, 6), min_size=1, max_size=3))):
        array = random.integers(0, 200, (*sample_shape[:axis], length, *sample_shape[axis:])).astype(dtype)
        paths.append(folder / f"{number}.t7")
        paths[-1].write_bytes(encode(tensor_in_order(array, data.draw(st.permutations(range(array.ndim)))), dialect))
    wanted = np.moveaxis(np.concatenate([t7fast.load(path) for path in paths], axis), axis, 0)
    spelled = data.draw(st.sampled_from([axis, axis - wanted.ndim, [axis]]))
    dataset = t7fast.Dataset(paths, "", axis=spelled, mmap=mmap)
    rows = data.draw(st.lists(st.integers(-len(wanted), len(wanted) - 1), max_size=9))
    span = data.draw(st.slices(len(wanted)))
    assert len(dataset) == len(wanted)
    assert_array_equal(dataset[rows][0], wanted[rows], strict=True)
    assert_array_equal(dataset[span][0], wanted[span], strict=True)
    for row, (item,) in zip(rows, dataset.__getitems__(rows), strict=True):
        assert_array_equal(item, wanted[row], strict=True)
        assert_array_equal(dataset[row][0], wanted[row], strict=True)


def test_editing_a_sample_of_parsed_text_changes_no_other(t7_file):
    dataset = t7fast.Dataset(t7_file(np.ones((300, 2)), "ascii"), "", axis=-1)
    dataset[0][0][:] = dataset[:1][0][:] = 7
    assert dataset[0][0].tolist() == [1] * 300


def test_a_text_tensor_that_repeats_its_elements_is_not_expanded(t7_file):
    dataset = t7fast.Dataset(t7_file(Tensor(Store(np.arange(2.0)), (2, 2**40), (1, 0)), "ascii"), "", axis=1)
    assert dataset[[5, 2**39]][0].tolist() == [[0, 1]] * 2


def test_a_long_that_does_not_fit_is_found_along_any_axis(t7_file):
    array = np.zeros((40, 3), np.int64)
    array[39, 1] = 2**40
    dataset = t7fast.Dataset(t7_file({"x": array}), "x", axis=1, long_dtype=np.int32)
    assert dataset[[0, 2]][0].dtype == np.int32
    with pytest.raises(t7fast.T7Error, match=r"1,?099"):
        dataset[:]


def test_one_axis_applies_to_the_tensors_alone(t7_file):
    path = t7_file({"x": np.arange(12).reshape(3, 2, 2), "names": ["a", "b"]})
    assert t7fast.Dataset(path, "x", "names", axis=1)[1][1] == "b"
    with pytest.raises(t7fast.T7Error, match="'names' is no tensor"):
        t7fast.Dataset(path, "x", "names", axis=(1, 1))
    with pytest.raises(t7fast.T7Error, match=r"'x' is int64\[3, 2, 2\], which has no axis 3"):
        t7fast.Dataset(path, "x", axis=3)
    with pytest.raises(ValueError, match="one for each of the 2 keys"):
        t7fast.Dataset(path, "x", "names", axis=[1])


@pytest.mark.parametrize(
    ("shapes", "advice"),
    [([(12, 5), (1, 5)], " With axis=-1, each has 5."), ([(5, 3, 2), (1, 5)], " With axis=(0, 1), each has 5."),
     ([(5, 1), (4, 1)], "")],
)  # fmt: skip
def test_lengths_that_differ_suggest_an_axis_that_fits(t7_file, shapes, advice):
    path = t7_file({"x": np.zeros(shapes[0]), "y": np.zeros(shapes[1])})
    with pytest.raises(t7fast.T7Error) as caught:
        t7fast.Dataset(path, "x", "y")
    assert str(path) in str(caught.value)
    assert str(caught.value).endswith(f"'y' has {shapes[1][0]}.{advice}")


@pytest.mark.parametrize("other", [np.zeros((2, 3), "f4"), np.zeros((2, 4)), np.zeros(2), [1, 2]])
def test_shards_that_disagree_are_named(t7_file, other):
    paths = [t7_file({"a": {"x": value}}) for value in (np.zeros((5, 3)), other)]
    with pytest.raises(t7fast.T7Error, match=r"'a/x' is .*1\.t7, but a float64 .* \(3,\) in .*0\.t7") as caught:
        t7fast.Dataset(paths, "a/x")
    assert caught.value.path == "a/x"


@pytest.mark.parametrize("kind", [KeyError, t7fast.T7Error])
def test_a_shard_that_lacks_the_key_is_named(t7_file, kind):
    with pytest.raises(kind, match=r"1\.t7 lacks 'x'.*its keys are y"):
        t7fast.Dataset([t7_file({"x": [1]}), t7_file({"y": [1]})], "x")


def test_empty_shards_add_nothing(t7_file):
    empty = {"x": Tensor(None, (), (), stem="Float"), "y": []}
    full = {"x": np.arange(6).reshape(3, 2), "y": [7, 8]}
    dataset = t7fast.Dataset(map(t7_file, [empty, full, empty, empty, full, empty]), "x", "y", axis=1)
    assert [column.tolist() for column in dataset[[2, 1]]] == [[[0, 2, 4], [1, 3, 5]], [7, 8]]
    assert (len(dataset), dataset[2][1], dataset[[]][0].shape) == (4, 7, (0, 3))


def test_no_paths_are_refused():
    with pytest.raises(ValueError, match="no file matches"):
        t7fast.Dataset([], "x")


@pytest.fixture
def four(t7_file, monkeypatch):
    monkeypatch.setattr(shards, "FEW_SHARDS", 2)
    monkeypatch.setattr(shards, "available_mappings", lambda: 2 * shards.MAPPINGS_PER_SHARD)
    return [t7_file(np.arange(first, first + 3)) for first in range(0, 12, 3)]


def test_any_kind_of_shard_can_leave_the_open_ones(four):
    four[1].write_bytes(gzip.compress(four[1].read_bytes()))
    dataset = t7fast.Dataset([io.BytesIO(four[0].read_bytes()), *four[1:]], "")
    assert dataset[::-1][0].tolist() == list(range(12))[::-1]


def test_threads_share_the_open_shards(four):
    dataset, rows = t7fast.Dataset(four, ""), np.random.default_rng(0).integers(0, 12, (60, 5))
    with ThreadPoolExecutor(4) as pool:
        assert [batch.tolist() for (batch,) in pool.map(dataset.__getitem__, rows)] == rows.tolist()


def test_a_shard_that_changed_while_it_was_closed_is_refused(four):
    dataset, status = t7fast.Dataset(four, ""), four[0].stat()
    four[0].write_bytes(encode(np.arange(3) + 100))
    os.utime(four[0], ns=(status.st_atime_ns, status.st_mtime_ns))
    with pytest.raises(t7fast.T7Error, match=r"0\.t7 has changed since it was opened"):
        dataset[0]


def test_a_pickle_holds_a_few_facts_for_each_shard(t7_file, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    paths = [t7_file({"x": np.arange(1000), "y": ["é"] * 1000}) for _ in range(20)]
    pickled = pickle.dumps(t7fast.Dataset([path.name for path in paths], "x", "y", encoding=None))
    monkeypatch.chdir(tmp_path.parent)
    assert len(pickled) < 1500 + sum(len(str(path)) + 150 for path in paths)
    assert pickle.loads(pickled)[-1] == (999, "é".encode())


@linux_only
@pytest.mark.parametrize(("options", "count"), [({}, 2), ({"mmap": False}, 0)])
def test_small_shards_are_mapped_but_only_so_many(four, tmp_path, options, count):
    dataset = t7fast.Dataset(four, "", **options)
    batch = dataset[:]
    assert Path("/proc/self/maps").read_text().count(str(tmp_path)) == count
    del dataset
    assert str(tmp_path) not in Path("/proc/self/maps").read_text()
    assert batch[0].tolist() == list(range(12))


@linux_only
@pytest.mark.parametrize("mmap", [None, False])
def test_more_shards_than_descriptors(t7_file, mmap):
    script = f"""
        import resource, sys, t7fast
        t7fast._sources.source.MAP_THRESHOLD = 1  # As if the shards were too large to be read whole.
        resource.setrlimit(resource.RLIMIT_NOFILE, (48, 48))
        print(t7fast.Dataset([sys.argv[1]] * 100, "", mmap={mmap})[:][0].sum())
    """
    assert run_python(script, t7_file(np.arange(3))) == "300"


@pytest.mark.parametrize("key", ["", "*"])
def test_a_shard_of_empty_records_fits_anywhere(t7_file, key):
    for order in permutations([[{"box": 1}], [{"box": 2}], [[]]]):
        (records,) = t7fast.Dataset(map(t7_file, order), key)[:]
        assert [record or None for record in records] == [rows[0] or None for rows in order]


def test_a_batch_over_shards_of_several_dialects_and_orders(t7_file):
    whole = np.arange(3000 * 6).reshape(3000, 2, 3)
    parts = zip(np.split(whole, 5), DIALECTS, [(0, 1, 2), (2, 1, 0), (1, 0, 2), (0, 2, 1), (0, 1, 2)], strict=True)
    paths = [t7_file(tensor_in_order(part, order), dialect) for part, dialect, order in parts]
    dataset, rows = t7fast.Dataset(paths, "", t7fast.Field("", mean=(1, 2))), np.random.default_rng(0).permutation(3000)
    for each in (dataset, *[pickle.loads(pickle.dumps(dataset))] * 2):
        assert_array_equal(each[rows][0], whole[rows], strict=True)
        assert_array_equal(each[rows][1], whole[rows] - [[1], [2]])


@posix_only
def test_any_shard_of_a_batch_that_is_rewritten_is_noticed(t7_file):
    paths = [t7_file(np.arange(3000)) for _ in range(3)]
    dataset = t7fast.Dataset(paths, "", "", np.arange(9000))
    assert dataset[[0, 3001, 8999]][0].tolist() == [0, 1, 2999]
    os.truncate(paths[2], 0)
    assert dataset[[0, 3001]][0].tolist() == [0, 1]
    with pytest.raises(t7fast.T7Error, match=r"2\.t7 has changed"):
        dataset[[0, 3001, 8999]]


@pytest.mark.parametrize("width", [*range(1, 18), 63, 64, 65])
def test_rows_of_every_short_width(t7_file, width):
    whole = np.random.default_rng(width).integers(0, 256, (5, width), np.uint8)
    dataset = t7fast.Dataset([t7_file(whole[:2]), t7_file(whole[2:])], "")
    assert_array_equal(dataset[[4, 0, 2]][0], whole[[4, 0, 2]], strict=True)
