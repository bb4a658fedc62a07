"""`all_objects=True`: the top level is the list of the file's objects."""

import gzip
import io
import pickle

import numpy as np
import pytest
from support.cached_files import kinds_kept
from support.cost import assert_linear
from support.lazy import assert_lazy_equals
from support.listing import CASES, listing
from support.system import run_python
from support.writer import DIALECTS, Function, Instance, Store, Tensor, Writer, encode, hash_of, vec

import t7fast
from t7fast import _join


def written(values, dialect="b64", **settings):
    """As by one `writeObject` for each."""
    writer = Writer(**DIALECTS[dialect], **settings)
    for value in values:
        writer.value(value)
    return writer.getvalue()


def joined(values, dialect="b64", **settings):
    return b"".join(encode(value, dialect, **settings) for value in values)


def opened(data, **options):
    return t7fast.open(io.BytesIO(data), all_objects=True, **options)


def samples(count, shift=0):
    return [[np.arange(row % 3 + 1, dtype="i4"), np.full(2, row + shift, "i4")] for row in range(count)]


def assorted():
    store, table = Store(np.arange(6.0)), {"a": 1}
    table["self"] = table
    return [
        [table, Tensor(store, (2,), (1,)), Tensor(store, (3,), (1,), 2), table, store],
        2.5,
        vec([{"k": "v"}, hash_of({"k": np.arange(2)})]),
        "text",
        Function(b"code", [{"name": "x", "value": [1]}]),
        True,
        Instance("nn.Linear", {"weight": np.ones((2, 3), "f4"), "bias": Tensor(None, (), (), stem="Float")}),
        [Function(b"old", [], tag=6), []],
        np.array([1 + 2j, 3j]),
    ]


@pytest.mark.parametrize("dialect", DIALECTS)
@pytest.mark.parametrize("write", [written, joined])
@pytest.mark.parametrize("chunk_size", [1, 13, 1 << 20])
def test_it_reads_as_the_saved_list_would(dialect, write, chunk_size, monkeypatch):
    monkeypatch.setattr(_join, "CHUNK_SIZE", chunk_size)
    file, saved = opened(write(assorted(), dialect)), encode(assorted(), dialect)
    assert listing(file.root.load()) == listing(t7fast.loads(saved))
    assert file.format == t7fast.open(io.BytesIO(saved)).format


@pytest.mark.parametrize("path", [path for path in CASES if path.read_bytes().strip(b"\0")])
def test_files_of_torch7_alone_and_joined(path):
    for data in (path.read_bytes(), path.read_bytes() * 2):
        assert listing(opened(data).root.load()) == listing(list(t7fast.load_all(io.BytesIO(data))))


def test_8_byte_ints():
    file = opened(joined(samples(3), int_size=8), int_size=8)
    assert file["*/1"][:].tolist() == [[0, 0], [1, 1], [2, 2]]


def test_a_reference_leads_into_an_earlier_object_of_the_same_part():
    def part(number):
        shared = {"number": number}
        return written([[shared], shared])

    first, again, second, once_more = opened(part(1) + part(2)).root.load()
    assert first[0] is again
    assert second[0] is once_more
    assert (again, once_more) == ({"number": 1}, {"number": 2})


@pytest.mark.parametrize("dialect", DIALECTS)
@pytest.mark.parametrize("values", [[1, 2, 3], ["one"], [{"a": 1}], [1, None, "x", False]])
def test_scalars_and_a_single_object(dialect, values):
    assert opened(written(values, dialect)).root.load() == values


@pytest.mark.parametrize(
    "data", [b"\xef\xbb\xbf1\n7\n3\n1\n0\n", b"1\r\n7\r\n3\r\n1\r\n0\r\n", b"1\n7 3 1 0\n", b"1\n7\n\n\n3\n1\n0\n\0"]
)
def test_text_that_was_handled(data):
    assert_lazy_equals(opened(data).root, list(t7fast.load_all(io.BytesIO(data))))


def test_the_list_does_not_count_as_a_level():
    data = written([[[1]], [[2]]])
    assert opened(data, max_depth=2).root.load() == [[[1]], [[2]]]
    with pytest.raises(t7fast.T7Error, match="max_depth"):
        opened(data, max_depth=1)


def test_joined_files_cost_linear_work():
    assert_linear(lambda data: opened(data)["*/1"][:], lambda count: joined(samples(count)), 200)


def test_without_the_option_the_warning_names_it():
    with pytest.warns(t7fast.T7Warning, match="3 objects in all.*all_objects=True"):
        assert t7fast.open(io.BytesIO(written([[1], [2], [3]]))).root.load() == [1]
    with pytest.raises(ValueError, match="all_objects must be"):
        t7fast.open(io.BytesIO(written([1])), all_objects="yes")


@pytest.mark.parametrize("dialect", DIALECTS)
@pytest.mark.parametrize("write", [written, joined])
def test_a_cut_file(t7_file, dialect, write):
    path = t7_file(write(samples(9), dialect)[:-5])
    with pytest.raises(t7fast.TruncatedError, match="partial=True"):
        t7fast.open(path, all_objects=True)
    with pytest.warns(t7fast.T7Warning, match="8 whole top-level objects"):
        column = t7fast.open(path, all_objects=True, partial=True)["*/1"]
    assert pickle.loads(pickle.dumps(column))[:][:, 0].tolist() == list(range(8))  # Without a second warning.


def test_a_damaged_later_object_is_an_error():
    whole = written(samples(5))
    with pytest.raises(t7fast.T7Error) as caught:
        opened(whole + b"\x63\0\0\0" + whole)
    assert caught.value.offset == len(whole)


# Datasets


@pytest.mark.parametrize("dialect", DIALECTS)
@pytest.mark.parametrize("write", [written, joined])
def test_one_object_for_each_sample(t7_file, dialect, write):
    """In ascii and `written`, this is neuralconvo's examples.t7."""
    dataset = t7fast.Dataset(t7_file(write(samples(5), dialect)), "*/0", "*/1", all_objects=True)
    for each in (dataset, pickle.loads(pickle.dumps(dataset))):
        assert listing([list(each[row]) for row in range(len(each))]) == listing(samples(5))


def test_shards_and_sample_files(t7_file):
    paths = [t7_file(written(samples(2))), t7_file(joined(samples(2, shift=2))), t7_file(samples(1, shift=4)[0])]
    assert t7fast.Dataset(paths, "*/1", all_objects=True)[:][0][:, 0].tolist() == [0, 1, 2, 3, 4]
    assert t7fast.Dataset.from_files(paths, "1/1", all_objects=True)[1][0].tolist() == [3, 3]


@pytest.mark.parametrize("partial", [False, True])
@pytest.mark.parametrize("cut", [None, -5])
def test_a_dataset_refuses_several_objects_without_the_option(t7_file, cut, partial):
    good, path = t7_file(samples(1)[0]), t7_file(written(samples(2))[:cut])
    with pytest.raises(t7fast.T7Error, match=r"top-level objects.*all_objects=True"):
        t7fast.Dataset([good, path], "1", partial=partial)
    with pytest.raises(t7fast.T7Error, match=r"top-level objects.*all_objects=True"):
        t7fast.Dataset.from_files([path], "1", partial=partial)[0]


def test_junk_after_a_dataset_is_only_a_warning(t7_file):
    with pytest.warns(t7fast.T7Warning, match="after its first object"):
        assert len(t7fast.Dataset(t7_file(encode({"x": np.ones(3)}) + b"junk"), "x")) == 3


def test_a_cut_tensor_keeps_its_rows_beside_an_earlier_object(t7_file):
    path = t7_file(joined([np.arange(10.0), np.arange(10.0) + 10])[:-20])
    with pytest.warns(t7fast.T7Warning, match="7 of the 10 rows"):
        dataset = t7fast.Dataset(path, "0", "1", all_objects=True, partial=True)
    assert (len(dataset), dataset[6]) == (7, (6, 16))


# The cache


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_another_process_neither_scans_nor_copies(t7_file, pack):
    path = t7_file(pack(b"".join(map(t7fast.dumps, samples(20_000)))))
    column = t7fast.open(path, all_objects=True)["*/1"]
    assert {"objects", "index"} <= set(kinds_kept())
    script = """
        import pickle, sys, t7fast
        from t7fast._read import detect
        detect.Scan = None
        column = pickle.loads(bytes.fromhex(sys.argv[2]))
        print(column[-1].tolist(), len(t7fast.open(sys.argv[1], all_objects=True).root))
    """
    assert run_python(script, path, pickle.dumps(column).hex()) == "[19999, 19999] 20000"


def test_a_rewritten_file_is_read_anew(t7_file):
    path = t7_file(b"")
    for shift in (0, 1):
        path.write_bytes(written([np.zeros(1 << 17), shift, np.zeros(1 << 17)]))
        assert t7fast.open(path, all_objects=True)[1] == shift
        assert "objects" in kinds_kept()


def test_a_new_layout_is_followed(t7_file):
    path = t7_file(written([np.zeros(1 << 18), Instance("my.Pair", lambda writer: writer.value([1]).value([2]))]))
    t7fast.register_class("my.Pair")
    assert len(t7fast.open(path, all_objects=True).root) == 3
    t7fast.register_class("my.Pair", layout=["object a", "object b"])
    assert len(t7fast.open(path, all_objects=True).root) == 2


def test_without_the_cache_a_large_copy_is_temporary(t7_file, cache_folder):
    path = t7_file(written([np.arange(3 << 20), "end"]))
    file = t7fast.open(path, all_objects=True, cache=False)
    assert (pickle.loads(pickle.dumps(file[0]))[-1], file[1]) == ((3 << 20) - 1, "end")
    assert not cache_folder.exists()


# The command


def test_ls(cli, t7_file):
    path = t7_file(written([{"name": "first"}, {"name": "second"}], "ascii"))
    code, output, messages = cli("ls", path)
    assert (code, "second" in output, "--all-objects" in messages) == (0, False, True)
    code, output, messages = cli("ls", path, "--all-objects")
    assert (code, "second" in output, "ascii" in output, messages) == (0, True, True, "")


def test_ls_shows_what_precedes_a_cut(cli, t7_file):
    code, output, messages = cli("ls", t7_file(written(["first", "second", "third"])[:-2]), "--all-objects")
    assert (code, "second" in output, "truncated" in messages) == (1, True, True)


def test_an_export_needs_the_flag(cli, t7_file, tmp_path):
    path, target = t7_file(joined(samples(3))), tmp_path / "out.npz"
    code, _, messages = cli("convert", path, target)
    assert (code, "--all-objects" in messages, target.exists()) == (1, True, False)
    assert cli("convert", path, target, "--all-objects", "--key", "*/1")[0] == 0
    with np.load(target) as arrays:
        assert [array.tolist() for array in arrays.values()] == [[[0, 0], [1, 1], [2, 2]], [1, 2, 3]]


def test_convert_writes_one_list_in_which_no_index_repeats(cli, t7_file, tmp_path):
    path, target = t7_file(joined([*samples(2), np.array([1j])])), tmp_path / "out.t7"
    assert cli("convert", path, target, "--all-objects")[0] == 0
    indices = [*range(1, 13), 14, 15, 13]  # A complex tensor's sizes and strides come last.
    assert target.read_bytes() == encode([*samples(2), np.array([1j])], indices=indices)
