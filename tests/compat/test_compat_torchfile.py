"""The stand-in agrees with torchfile wherever torchfile is right."""

import copy
import io
import pickle
import struct

import numpy as np
import pytest
from support.listing import CASES, case
from support.writer import Instance, Writer, encode

import t7fast
from t7fast.compat import torchfile

# The 8-byte little-endian fixtures that torchfile misreads or crashes on; it reads no other dialect.
MISREAD = {"deep", "dtypes", "functions_luajit", "functions_tag6", "generator", "nn_dataparallel", "nn_gpu", "nn_timer",
           "references", "several", "tables", "tds"}  # fmt: skip
NEED_LISTS_OFF = {"empty_first", "functions_tag7", "tensor_list", "unreferenced"}
OPTIONS = [{}, {"use_list_heuristic": False}, {"use_int_heuristic": False}, {"utf8_decode_strings": True}]


def assert_same(ours, theirs, seen):
    assert type(ours).__name__ == type(theirs).__name__
    if isinstance(ours, list | dict | np.ndarray | torchfile.TorchObject | torchfile.LuaFunction):
        if seen.setdefault(id(ours), theirs) is not theirs or (id(ours), "done") in seen:
            return
        seen[id(ours), "done"] = True
    if isinstance(ours, np.ndarray):
        np.testing.assert_array_equal(ours, theirs, strict=True)
    elif isinstance(ours, torchfile.TorchObject):
        assert (ours.torch_typename(), ours._version_number) == (theirs._typename, theirs._version_number)
        assert_same(ours._obj, theirs._obj, seen)
    elif isinstance(ours, list | tuple | dict):
        pairs = zip(*(each.items() if isinstance(each, dict) else each for each in (ours, theirs)), strict=True)
        for our_item, their_item in pairs:
            assert_same(our_item, their_item, seen)
    else:
        assert repr(ours) == repr(theirs)


def agreeing_cases():
    for path in CASES:
        name, dialect, _ = path.name.split(".")
        for options in OPTIONS:
            lists = options.get("use_list_heuristic", True) and options.get("use_int_heuristic", True)
            undecodable = options.get("utf8_decode_strings") and name == "strings"
            if dialect == "b64" and name not in MISREAD and not undecodable and not (lists and name in NEED_LISTS_OFF):
                yield pytest.param(path, options, id=f"{name}-{'-'.join(options)}")


@pytest.mark.skipif(struct.calcsize("l") != 8, reason="torchfile needs the writer's own width of long")
@pytest.mark.parametrize(("path", "options"), list(agreeing_cases()))
def test_agrees_with_torchfile(path, options):
    original = pytest.importorskip("torchfile")
    assert_same(torchfile.load(path, **options), original.load(path, **options), {})


@pytest.mark.parametrize("dialect", ["b64", "b32", "be", "ascii"])
def test_right_where_torchfile_is_wrong(dialect):
    def load(name):
        return torchfile.load(case(f"{name}.{dialect}"))

    assert [tensor.shape for tensor in load("tensor_list")] == [(3,), (5,), (2, 2)]
    assert load("nn_dataparallel").modules[0].weight.shape == load("nn_gpu")[0].modules[0].weight.shape == (3, 2)
    assert (load("dtypes").half.dtype, load("nn_timer")[1], load("tds").counter.value) == (np.float16, b"after", 41)
    assert sorted(load("tables").booleans.values()) == [b"f", b"one", b"t", b"zero"]
    assert sorted(load("references").object_keys.values()) == [1, 2, 3]


def test_dot_access_gives_none_for_a_missing_field():
    circle, empty, _ = torchfile.load(case("objects.b64"))
    assert (circle.radius, circle["radius"], circle[b"radius"], circle[1]) == (2, 2, 2, b"first")
    assert (circle.missing, circle["missing"], empty.missing, circle._obj.missing) == (None,) * 4
    assert "radius" in dir(circle)


@pytest.mark.parametrize("clone", [copy.deepcopy, lambda value: pickle.loads(pickle.dumps(value))])
def test_results_pickle_and_copy(clone):
    loaded = torchfile.load(case("nngraph.b64"))
    assert_same(clone(loaded), loaded, {})


def test_arrays_own_their_memory(t7_file):
    array = torchfile.load(t7_file(np.arange(3 << 20)), force_8bytes_long=True, force_deserialize_classes=True)
    assert (array.flags.owndata, array.flags.aligned, array[-1]) == (True, True, (3 << 20) - 1)


@pytest.mark.parametrize("dialect", ["b64", "b32", "ascii"])
def test_a_reader_continues_where_it_stopped(dialect):
    with open(case(f"several.{dialect}"), "rb") as file:
        reader = torchfile.T7Reader(file)
        first, text, pair, transposed = (reader.read_obj() for _ in range(4))
        assert (pair[0] is first, text, np.shares_memory(pair[1], transposed)) == (True, b"between", True)
        with pytest.raises(torchfile.T7ReaderException):
            reader.read_obj()


def test_bare_values_between_objects():
    shared = ["x"]
    writer = Writer()
    writer.int(77)
    writer.value(shared).long(1234)
    writer.double(0.5)
    writer.string("name")
    stream = io.BytesIO(writer.value([shared]).getvalue() + b"rest")
    reader = torchfile.T7Reader(stream)
    assert reader.read_int() == 77
    first = reader.read_obj()
    assert (reader.read_long(), reader.read_double(), reader.read_string()) == (1234, 0.5, b"name")
    assert reader.read_obj()[0] is first
    assert stream.read() == b"rest"


def test_damage_raises_torchfiles_exception(t7_file):
    with pytest.raises(torchfile.T7ReaderException, match="truncated"):
        torchfile.load(t7_file(encode(np.arange(9))[:-1]))


def test_handlers_are_refused_with_the_equivalent(t7_file):
    with pytest.raises(torchfile.T7ReaderException, match=r"register_class\('my.Vec', layout="):
        torchfile.type_handlers[b"my.Vec"] = lambda reader, version: reader.read_long()
    with pytest.raises(torchfile.T7ReaderException, match="register_class"):
        torchfile.register_handler(b"my.Vec")
    torchfile.add_tensor_reader(b"torch.CudaLongTensor", np.int64)
    t7fast.register_class("test.Count", layout=["long n"])
    assert torchfile.load(t7_file(Instance("test.Count", lambda writer: writer.long(5)))).n == 5


def test_the_width_of_longs_may_show_only_after_bare_values():
    writer = Writer(long_size=4).value(["x"])
    writer.int(99)
    reader = torchfile.T7Reader(io.BytesIO(writer.value(np.arange(3)).getvalue()))
    assert (reader.read_obj(), reader.read_int(), reader.read_obj().tolist()) == ([b"x"], 99, [0, 1, 2])
