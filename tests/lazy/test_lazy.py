"""Lazy values equal loaded ones, and cost only what is read."""

import gc
import gzip
import io
import os
import pickle
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as hnp
from support.cost import peak_memory
from support.graphs import as_numpy, graphs, stores, views
from support.lazy import assert_lazy_equals
from support.listing import SINGLE_CASES, case, listing
from support.system import bytes_read_from_disk, evict, linux_only, measures_memory, run_python
from support.writer import DIALECTS, Instance, Store, Table, Tensor, encode, vec

import t7fast


def opened(value, dialect="b64", **options):
    return t7fast.open(io.BytesIO(encode(value, dialect)), **options)


@pytest.mark.parametrize("mmap", [None, True, False])
@pytest.mark.parametrize("path", SINGLE_CASES)
def test_fixtures(path, mmap):
    with t7fast.open(path, mmap=mmap) as file:
        assert_lazy_equals(file.root, t7fast.load(path))


@given(graph=graphs(), dialect=st.sampled_from(list(DIALECTS)))
def test_every_part_of_a_random_graph(graph, dialect):
    for lazy, loaded in assert_lazy_equals(opened(graph, dialect).root, t7fast.loads(encode(graph, dialect))):
        if not isinstance(lazy, t7fast.LuaFunction):
            assert listing(lazy.load()) == listing(loaded)


def any_index(shape):
    positions = st.integers(-shape[0] - 1, shape[0])
    rows = st.lists(positions, max_size=6)
    return st.one_of(
        hnp.basic_indices(shape, allow_newaxis=True),
        hnp.integer_array_indices(shape, result_shape=hnp.array_shapes(max_dims=2, max_side=3)),
        hnp.arrays(bool, st.sampled_from([shape, shape[:1], (shape[0] + 1,)])),
        positions,
        positions.map(np.int8),
        rows,
        rows.map(lambda items: np.array(items, ">i2")),
        rows.map(lambda items: np.array(items, np.int64).astype(np.uint64)),
        st.slices(shape[0] + 2),
        st.tuples(rows, st.slices(3)),
        st.sampled_from(
            [True, 1.0, "a", [0, 0.5], [0, [0]], [0, None], 2**70, [2**70], slice(0.5), slice(0, 1, 0), (0,) * 5]
        ),
    )


@settings(max_examples=400)
@given(data=st.data(), dialect=st.sampled_from(list(DIALECTS)), long_dtype=st.sampled_from([np.int64, np.int32]))
def test_indexing_is_numpys(data, dialect, long_dtype):
    tensor = data.draw(stores().flatmap(views))
    array, lazy = as_numpy(tensor), opened(tensor, dialect, long_dtype=long_dtype).root
    array = array.astype(long_dtype) if array.dtype == np.int64 else array
    index = data.draw(any_index(array.shape))
    try:
        wanted = array[index]
    except Exception as error:
        with pytest.raises(type(error)) as caught:
            lazy[index]
        # Python 3.15 words the error for a float in a slice in two ways.
        assert str(caught.value).replace(" or None", "") == str(error).replace(" or None", "")  # noqa: PT017
        return
    got = lazy[index]
    assert (type(got), got.dtype, got.shape, got.tobytes()) == (
        type(wanted),
        wanted.dtype,
        wanted.shape,
        wanted.tobytes(),
    )
    assert got.flags.aligned
    assert isinstance(got, np.generic) or (got.flags.owndata and got.flags.writeable)


@pytest.mark.parametrize("dialect", DIALECTS)
def test_large_batches_of_transposed_rows(t7_file, dialect):
    values = np.arange(60_000, dtype=np.int64)
    tensor = t7fast.open(t7_file(Tensor(Store(values), (500, 3, 40), (1, 20_000, 500)), dialect), mmap=True).root
    rows = np.random.default_rng(0).integers(-500, 500, 256)
    np.testing.assert_array_equal(tensor[rows], values.reshape(3, 40, 500).transpose(2, 0, 1)[rows], strict=True)


def test_empty_tensors_and_comparisons():
    with t7fast.open(case("views.be")) as file:
        assert (file["empty"][:].shape, file["emptied"][[]].shape, file["empty"][..., None].shape) == (
            (0,),
            (0,),
            (0, 1),
        )
        assert (file["row"] == file["base"][2]).all()
        assert list(file["row"]) == file["row"].load().tolist()


@pytest.mark.parametrize("dialect", ["b64", "be"])
@pytest.mark.parametrize("index", [1, [1], slice(1, 2), (1, 0), ...])
def test_narrowing_checks_only_what_is_read(dialect, index):
    ids = opened({"ids": np.array([[1], [2**40], [3]])}, dialect, long_dtype=np.int32)["ids"]
    assert ids[[0, 2]].tolist() == ids[::2].tolist() == [[1], [3]]
    with pytest.raises(t7fast.T7Error, match="int32") as caught:
        ids[index]
    assert caught.value.path == "ids"


def test_text_is_parsed_once_and_not_before_it_is_used():
    data = encode({"good": np.arange(1000.0), "bad": np.array([0.5, 1.5])}, "ascii").replace(b"0.5", b"oh!")
    file = t7fast.open(io.BytesIO(data))
    assert file["good"][5] == 5
    assert peak_memory(file["good"].__getitem__, 7) < 8000
    with pytest.raises(t7fast.T7Error, match="oh!") as caught:
        file["bad"][0]
    assert caught.value.path == "bad"


def test_load_and_indexing_share_no_memory():
    tensor = t7fast.open(case("dataset.b64"))["train/data"]
    assert not np.shares_memory(tensor.load(), tensor.load())
    assert not np.shares_memory(tensor.load(), np.asarray(tensor))
    assert np.asarray(tensor, np.float32).dtype == np.float32


def test_key_paths():
    table = Table(
        [("1", "text"), (1, "number"), (7, "seven"), (0.5, "half"), (True, "yes"), ("a/b", "slash"), ("", "blank")]
    )
    file = opened({"t": table, "m": Instance("nn.Sequential", {"modules": ["x", "y"], "load": 1})})
    keys = [
        "t/1",
        ("t", 1),
        "/t/7/",
        "t/0.5",
        "t/true",
        ("t", True),
        ("t", "a/b"),
        ("t", ""),
        "m/modules/0",
        "m/modules/-1",
    ]
    assert [file[key] for key in keys] == ["text", "number", "seven", "half", "yes", "yes", "slash", "blank", "x", "y"]
    assert ("m/load" in file, "m/modules/2" in file, "t/7/x" in file) == (True, False, False)
    assert (file["m"]["load"], t7fast.typename(file["m"].load())) == (1, "nn.Sequential")
    assert opened({"a": [5]}, encoding=None)["a/0"] == 5


def test_containers_behave_like_pythons():
    root = t7fast.open(case("tables.ascii")).root
    assert isinstance(root, Mapping)
    assert isinstance(root["list"], Sequence)
    assert (root["list"], root["list"][::-2], root["holes"], root.get("nothing")) == (
        ["a", "b", 3],
        [3, "a"],
        {1: 1, 3: 3},
        None,
    )
    with pytest.raises(IndexError):
        root["list"][3]


def test_a_missing_key_lists_the_keys():
    file = t7fast.open(case("dataset.b64"))
    with pytest.raises(KeyError, match="train has no key 'images'; its keys are labels, data"):
        file["train/images"]
    with pytest.raises(KeyError, match="its keys are labels, data"):
        file["train"]["images"]
    with pytest.raises(KeyError, match="list of 2"):
        file["classes/2"]


@pytest.mark.parametrize(
    ("dialect", "wanted"),
    [("b32", (False, 4, 4, "little")), ("be", (False, 4, 8, "big")), ("ascii", (True, None, None, None))],
)
def test_format(dialect, wanted):
    found = t7fast.open(case(f"dataset.{dialect}")).format
    assert (found.ascii, found.int_size, found.long_size, found.byteorder) == wanted


def test_arrays_outlive_close():
    with t7fast.open(case("dataset.b64"), mmap=True) as file:
        labels = file["train/labels"]
        view = labels.load()
    gc.collect()
    assert view[0] == 37
    for use in (lambda: file["train"], lambda: labels[0], labels.load):
        with pytest.raises(ValueError, match="closed"):
            use()


def test_close_releases_the_file(t7_file):
    path = t7_file({"x": np.arange(5)})
    with t7fast.open(path, mmap=True) as file:
        tensor = file["x"]
        assert tensor[1] == 1
    path.unlink()  # Windows would refuse this while it is mapped.
    assert not os.path.exists("/proc/self/maps") or str(path) not in open("/proc/self/maps").read()  # noqa: SIM115


def test_values_pickle_as_a_path_and_a_position(t7_file, monkeypatch, tmp_path):
    path = t7_file({"x": np.arange(100_000), "m": Instance("a.B", {"items": [1]})})
    monkeypatch.chdir(tmp_path)
    with t7fast.open(path.name, long_dtype=np.int32) as file:
        monkeypatch.chdir(tmp_path.parent)
        pickled = pickle.dumps([file, file.root, file["x"], file["m"], file["m/items"]])
    assert len(pickled) < 2000
    script = """
        import pickle, sys
        file, root, tensor, instance, items = pickle.load(sys.stdin.buffer)
        print(file["x"][1], len(root), tensor[-1], tensor.dtype, instance.items[0], items[0])
    """
    assert run_python(script, input=pickled) == "1 2 99999 int32 1 1"


def replace_keeping_size_and_time(path):
    status, data = path.stat(), bytearray(path.read_bytes())
    data[len(data) // 2] ^= 1
    path.with_suffix(".new").write_bytes(data)
    os.utime(path.with_suffix(".new"), ns=(status.st_atime_ns, status.st_mtime_ns))
    path.with_suffix(".new").replace(path)


@pytest.mark.parametrize(
    ("change", "words"),
    [(lambda path: os.truncate(path, 100), "changed.*truncated"), (replace_keeping_size_and_time, "changed.*replaced"),
     (os.unlink, "removed")],
)  # fmt: skip
def test_a_changed_file_is_not_reopened(t7_file, change, words):
    path = t7_file(np.arange(5000))
    pickled = pickle.dumps(t7fast.open(path).root)
    earlier = pickle.loads(pickled)
    assert earlier[3] == 3
    change(path)
    with pytest.raises(t7fast.T7Error, match=words):
        pickle.loads(pickled)[3]


def test_a_compressed_file_opens_and_pickles(t7_file):
    pickled = pickle.dumps(t7fast.open(t7_file(gzip.compress(encode(np.arange(5))))).root)
    assert pickle.loads(pickled)[4] == 4


def test_threads_share_a_file(t7_file):
    file = t7fast.open(t7_file([np.full(300, i) for i in range(200)], "ascii"), mmap=True)
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(lambda i: file[i % 200][[0, -1]].sum(), range(800))) == [2 * (i % 200) for i in range(800)]


@pytest.mark.parametrize("dialect", DIALECTS)
def test_lists_that_mix_new_objects_with_other_values(dialect):
    shared = np.arange(2)
    for items in ([shared, np.arange(3), shared, [1], "x", [2]], [[[i] for i in range(40)], [0], 5], [[], [], None]):
        for value in (items, vec(items), Table(list(enumerate(items, 1))[::-1])):
            assert_lazy_equals(opened([value, [7]], dialect).root, t7fast.loads(encode([value, [7]], dialect)))


def test_a_large_table_is_indexed_once():
    file = opened({"rows": [list(range(70)) for _ in range(400)]})
    file["rows/0"]
    index = next(iter(file._handle.reader._indexes.values()))
    assert [file["rows", i, 69] for i in range(400)] == [69] * 400
    assert any(kept is index for kept in file._handle.reader._indexes.values())
    assert len(file._handle.reader._indexes) <= 256


@measures_memory
@pytest.mark.slow
def test_an_epoch_accumulates_nothing(t7_file):
    # In a process of its own: this one's size also moves with what earlier tests have left behind.
    script = """
        import sys, t7fast
        from support.system import memory_bytes
        rows = t7fast.open(sys.argv[1]).root
        rows[0]["x"][:]
        before = memory_bytes("RssAnon")
        assert sum(row["x"][:][1] + row.load()["x"][1] for row in rows) == 40_000
        print(memory_bytes("RssAnon") - before)
    """
    path = t7_file([{"x": np.arange(100), "name": "n" * 100} for _ in range(20_000)], "be")
    assert int(run_python(script, path)) < 2e6


@linux_only
def test_a_cold_file_is_read_only_where_it_is_used(t7_file):
    path = t7_file([np.ones((2000, 1000), np.uint8) for _ in range(40)])

    def cost_of_four_rows():
        evict(path)
        before = bytes_read_from_disk()
        with t7fast.open(path) as file:
            assert file[20][[5, 1900, 700]].sum() + file[20][1200].sum() == 4000
        return bytes_read_from_disk() - before

    cost_of_four_rows()  # The first use may also read library code from the disk.
    read = cost_of_four_rows()
    if read == 0:
        pytest.skip("this file system does not report reads from a disk")
    assert read < 1e6


def test_a_boolean_step_does_not_find_a_number():
    assert "true" not in opened({1: "one", "a": 1})


def test_without_mmap_a_loaded_text_tensor_is_the_callers_own():
    tensor = opened(np.arange(1000.0), "ascii", mmap=False).root
    tensor.load()[:] = -1
    assert tensor[5] == 5


def test_a_shared_object_has_one_stand_in():
    file = t7fast.open(case("references.b64"))
    assert file["twice/0"] is file["twice/1"]
    assert file["cycle/0/0"] is file["cycle"]
