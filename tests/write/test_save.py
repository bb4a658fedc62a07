"""Saved values load back the same, and a failed save loses nothing."""

import collections
import enum
import os
import stat
import sys
import threading

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as hnp
from support.graphs import graphs
from support.layouts import MATRIX_LAYOUT, matrix
from support.listing import SINGLE_CASES, case, expected, listing
from support.system import posix_only, run_python
from support.writer import Function, Instance, encode

import t7fast

OUTPUTS = [{}, {"long_size": 4}, {"ascii": True}]
every_output = pytest.mark.parametrize("options", OUTPUTS, ids=["b64", "b32", "ascii"])


def again(value, **options):
    return t7fast.loads(t7fast.dumps(value, **options))


@every_output
@pytest.mark.parametrize("path", SINGLE_CASES)
def test_fixtures_survive(path, options):
    loaded = t7fast.load(path, mmap=True)
    if path.name.startswith("big_longs") and "long_size" in options:
        with pytest.raises(t7fast.T7Error, match="4 bytes"):
            t7fast.dumps(loaded, **options)
    else:
        assert listing(again(loaded, **options)) == expected(path)


@given(graph=graphs(), options=st.sampled_from(OUTPUTS))
def test_random_graphs_survive(graph, options):
    loaded = t7fast.loads(encode(graph))
    reloaded = again(loaded, **options)
    assert listing(reloaded) == listing(loaded)
    arrays = [[each for _, each in t7fast.walk(root) if isinstance(each, np.ndarray)] for root in (loaded, reloaded)]
    before, after = ([[np.shares_memory(a, b) for a in group] for b in group] for group in arrays)
    assert before == after


@given(data=st.data())
def test_any_views_keep_their_values(data):
    base = np.arange(120, dtype=data.draw(st.sampled_from(["<f4", ">i2", "u1", "i8"]))).reshape(4, 5, 6)
    indices = data.draw(st.lists(hnp.basic_indices(base.shape, min_dims=1, allow_newaxis=True), min_size=1, max_size=4))
    arrays = [base[index].T if position % 2 else base[index] for position, index in enumerate(indices)]
    for array, reloaded in zip(arrays, again(arrays, **data.draw(st.sampled_from(OUTPUTS))), strict=True):
        assert (reloaded.shape, reloaded.tolist()) == ((array.shape, array.tolist()) if array.size else ((0,), []))


@pytest.mark.parametrize(
    "name", ["root_floattensor", "root_bytetensor", "root_storage", "tensor_list", "empty_first", "numbers"]
)
@pytest.mark.parametrize(("dialect", "options"), [("b64", {}), ("b32", {"long_size": 4}), ("ascii", {"ascii": True})])
def test_the_bytes_are_torch7s(name, dialect, options):
    path = case(f"{name}.{dialect}")
    assert t7fast.dumps(t7fast.load(path), **options) == path.read_bytes()


class Colour(enum.StrEnum):
    RED = "red"


@every_output
def test_ordinary_values(options):
    value = collections.OrderedDict(
        [
            ("tuple", (1, 2)),
            ("empties", [(), ()]),
            ("numpy", [np.float32(0.5), np.uint64(3), np.True_, np.array(2), np.str_("s")]),
            ("mask", np.array([True, False])),
            ("text", [b"\xff", bytearray(b"a"), Colour.RED]),
            (np.int8(5), [None, 2**60]),
        ]
    )
    loaded = again(value, **options)
    mask = loaded.pop("mask")
    assert (mask.dtype, mask.tolist()) == (np.uint8, [1, 0])
    assert loaded == {
        "tuple": [1, 2],
        "empties": [[], []],
        "numpy": [0.5, 3, True, 2, "s"],
        "text": ["\udcff", "a", "red"],
        5: [None, 2.0**60],
    }
    assert loaded["empties"][0] is not loaded["empties"][1]


def test_lazy_values():
    assert listing(again(t7fast.open(case("nn_flattened.be")).root)) == expected(case("nn_flattened.be"))


@pytest.mark.slow
def test_depth_is_no_obstacle():
    value = []
    for _ in range(100_000):
        value = [value]
    assert t7fast.dumps(again(value)) == t7fast.dumps(value)


def test_overlapping_views_keep_one_storage():
    views = again(t7fast.load(case("views.b64")))
    views["base"][2, 4] = -1
    assert views["transposed"][4, 2] == views["column"][2] == views["storage"][16] == -1


BASE = np.zeros((1000, 1000), np.float32)


@pytest.mark.parametrize(
    "value",
    [BASE[5], BASE[:, 5], BASE[::100, ::10], [BASE[:, 1], BASE[:, 2]], [BASE[0], BASE[-1]], [BASE[:, 3], BASE[1:, 3]],
     np.broadcast_to(BASE[:, :1], (1000, 10**9))],
    ids=["row", "column", "grid", "two columns", "two rows", "a column twice", "expanded"],
)  # fmt: skip
def test_a_slice_leaves_its_base_behind(value):
    assert len(t7fast.dumps(value)) < 9000


@pytest.mark.parametrize("long_size", [4, 8])
def test_large_storages_are_aligned_on_request(tmp_path, long_size):
    value = {"k" * length: np.arange(300.0 + length) for length in range(1, 70)}
    t7fast.save(tmp_path / "x.t7", value, long_size=long_size, align=True)
    assert {array.ctypes.data % 64 for array in t7fast.load(tmp_path / "x.t7", mmap=True).values()} == {0}
    assert b"V 1 " not in t7fast.dumps(value, ascii=True, align=True)
    assert t7fast.dumps(value, long_size=long_size) == encode(value, "b64" if long_size == 8 else "b32")


CUBE = np.arange(60.0).reshape(3, 4, 5)


@pytest.mark.parametrize(
    "arrays",
    [[CUBE.T], [CUBE.transpose(2, 0, 1)], [np.asfortranarray(CUBE)], [CUBE[::-1, 1:, ::2]], [CUBE[0, :, :1].copy().T],
     [CUBE[0].T, CUBE[1].T], [CUBE[..., ::2], CUBE[..., 1::2]], list(np.arange(300.0).reshape(3, 100).T)],
    ids=["transposed", "permuted", "Fortran", "sliced", "one row", "neighbours", "interleaved", "many columns"],
)  # fmt: skip
def test_an_array_that_shares_nothing_is_row_major(arrays):
    assert t7fast.dumps(arrays) == t7fast.dumps([array.flatten().reshape(array.shape) for array in arrays])


def test_a_lazy_tensor_is_row_major_without_its_base():
    file = t7fast.open(case("views.b64"))
    assert not file["transposed"].load().flags.c_contiguous
    assert t7fast.dumps(file["transposed"]) == t7fast.dumps(np.array(file["transposed"], order="C"))


def test_sliding_windows_are_not_written_out():
    windows = np.lib.stride_tricks.sliding_window_view(np.arange(1000.0), 500)
    assert len(t7fast.dumps(windows)) < 9000
    np.testing.assert_array_equal(again(windows), windows)


@every_output
def test_classes_keep_their_versions_and_payloads(options):
    t7fast.register_class("test.Matrix", layout=MATRIX_LAYOUT)
    dialect = "ascii" if "ascii" in options else "b32" if options else "b64"
    samples = Instance("nn.DataSet", lambda writer: (writer.int(1, 2), writer.value("a").value([1])))
    data = encode(
        [
            matrix("test.Matrix"),
            samples,
            Instance("a.B", 5, "V 0.5"),
            Instance("package.x", lambda writer: None),
            Function(b"code", [1], 6),
            Function(b"code", [], 7),
            np.arange(4, dtype=np.complex64),
        ],
        dialect,
    )
    for encoding in ("utf-8", None):
        saved = t7fast.dumps(t7fast.loads(data, encoding=encoding), **options)
        assert saved.replace(b"V 0", b"V 1") == data.replace(b"V 0", b"V 1")  # ztorch's own version is 0.


@pytest.mark.skipif(sys.platform == "win32", reason="torchfile needs the writer's own width of long")
def test_torchfile_reads_the_output(tmp_path):
    torchfile = pytest.importorskip("torchfile")
    weight = np.arange(4000, dtype=np.float32).reshape(40, 100)
    t7fast.save(tmp_path / "x.t7", {"layer": t7fast.torch_class("nn.Linear")(weight=weight.T), "names": ["a", "b"]})
    loaded = torchfile.load(tmp_path / "x.t7")
    np.testing.assert_array_equal(loaded.layer.weight, weight.T, strict=True)
    assert loaded.names == [b"a", b"b"]


@pytest.mark.parametrize(
    ("value", "words"),
    [
        (object(), "type object"),
        ({1, 2}, "type set"),
        (1j, "type complex"),
        (2**53 + 1, "exactly"),
        (10**400, "exactly"),
        ("\ud800", "Unicode"),
        (np.zeros(2, np.uint16), "uint16"),
        (np.zeros(1, "M8[s]"), "dtype"),
        (np.ma.array([1]), "masked"),
        (np.array([2**31]), "2147483648.*4 bytes"),
        (np.broadcast_to(np.zeros(1), 2**31), "4 bytes"),
        ({None: 1}, "Lua does not allow"),
        ({float("nan"): 1}, "Lua does not allow"),
        ({"a": 1, b"a": 2}, "two keys"),
        ({True: 1, t7fast.Key(True): 2}, "two keys"),
        (t7fast.TorchObject(), "class name"),
        (t7fast.torch_class("torch.Timer")(note=1), "does not write"),
        (t7fast.torch_class("tds.AtomicCounter")(), "lacks 'value'"),
        (t7fast.torch_class("tds.AtomicCounter")(value=0.5), "not a long"),
    ],
    ids=lambda value: type(value).__name__,
)
def test_a_value_with_no_form_is_refused_with_its_path(tmp_path, value, words):
    path = tmp_path / "x.t7"
    path.write_bytes(b"precious")
    with pytest.raises(t7fast.T7Error, match=words) as caught:
        t7fast.save(path, {"fine": np.zeros(100_000), "a": [0, t7fast.torch_class("a.B")(bad=value)]}, long_size=4)
    assert caught.value.path == "a/1/bad"
    assert (path.read_bytes(), os.listdir(tmp_path)) == (b"precious", ["x.t7"])


def test_saving_onto_the_mapped_file(tmp_path):
    path = tmp_path / "x.t7"
    t7fast.save(path, np.arange(100_000))
    mapped = t7fast.load(path, mmap=True)
    try:
        t7fast.save(path, mapped[::-1])
        first = 99_999
    except PermissionError as error:
        assert (sys.platform, "mmap=False" in str(error)) == ("win32", True)  # noqa: PT017
        first = 0
    assert (mapped[-1], t7fast.load(path)[0], os.listdir(tmp_path)) == (99_999, first, ["x.t7"])


@posix_only
def test_a_full_disk_loses_nothing(tmp_path):
    (tmp_path / "x.t7").write_bytes(b"precious")
    script = """
        import resource, sys, numpy, t7fast
        resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, 100_000))
        try:
            t7fast.save(sys.argv[1], numpy.zeros(10**6))
        except OSError as error:
            print(error.filename)
    """
    assert run_python(script, tmp_path / "x.t7") == str(tmp_path / "x.t7")
    assert ((tmp_path / "x.t7").read_bytes(), os.listdir(tmp_path)) == (b"precious", ["x.t7"])


@posix_only
def test_links_modes_and_pipes_are_respected(tmp_path):
    real, link, pipe = tmp_path / "real.t7", tmp_path / "link.t7", tmp_path / "pipe"
    real.touch(0o640)
    link.symlink_to(real)
    t7fast.save(link, 1)
    assert (link.is_symlink(), t7fast.load(real), stat.S_IMODE(real.stat().st_mode)) == (True, 1, 0o640)
    os.mkfifo(pipe)
    threading.Thread(target=t7fast.save, args=(pipe, 2)).start()
    assert (t7fast.load(pipe), pipe.is_fifo()) == (2, True)


def test_many_interleaved_slices_leave_their_base_behind():
    columns = [*BASE.T[:200], BASE[1:, 0]]
    assert len(t7fast.dumps(columns)) < 900_000
    loaded = again(columns)
    assert np.shares_memory(loaded[0], loaded[-1])


def test_instances_with_a_custom_payload_keep_sharing_their_fields():
    shared = {"a": 1}
    layers = t7fast.loads(
        encode([Instance("nn.GPU", lambda writer: writer.value([1]).value(shared)) for _ in range(2)])
    )
    first, second = again(layers)
    assert t7fast.fields(first) is t7fast.fields(second)


def test_objects_with_one_reference_mix_with_shared_ones():
    """The encoder skips its bookkeeping for an object that nothing else refers to."""
    value = [{"own": np.arange(3.0), "list": [1]}, {"base": np.arange(4.0)}]
    value.append({"view": value[1]["base"][2:], "again": value[0]["list"], "late": np.ones(2)})
    first, second, third = t7fast.loads(t7fast.dumps(value))
    assert third["again"] is first["list"]
    assert np.shares_memory(second["base"], third["view"])
    assert (first["own"].tolist(), third["view"].tolist(), third["late"].tolist()) == ([0, 1, 2], [2, 3], [1, 1])


@pytest.mark.parametrize("in_dict", [False, True])
def test_scalars_at_every_distance_from_the_end_of_the_buffer(in_dict):
    scalars = [True, 2**53, 2**60, -0.5, False, "é", *("abcdefghijklmnopqr"[:size] for size in range(19))]
    value = dict(zip(scalars[:5:-1], scalars, strict=False)) | {7: 1} if in_dict else scalars
    filler = "x" * 100_000  # A much longer string would bypass the buffer.
    for distance in range(len(encode(value)) + 80):
        padded = [filler, filler, filler[: 2**18 - 200_048 - distance], value]
        assert t7fast.dumps(padded) == encode(padded), distance


@pytest.mark.slow
def test_dumps_keeps_its_bytes_as_its_output_grows():
    parts = [bytes([number]) * 3_000_000 for number in range(25)]
    assert t7fast.dumps(parts) == encode(parts)
