"""`t7fast convert` from .t7 to .t7."""

import os

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.graphs import graphs
from support.layouts import MATRIX_LAYOUT, matrix
from support.listing import CASES, case, expected, listing
from support.writer import DIALECTS, Function, Instance, Table, encode, tensor_of, vec

import t7fast
from t7fast import fields, typename

TWINS = [path for path in CASES if ".b64." in path.name and case(path.name.replace("b64.t7", "ascii")).exists()]
FLAGS = {"b64": ["--long-size", 8], "b32": ["--long-size", 4], "ascii": ["--ascii"]}


@pytest.fixture
def convert(cli, t7_file, tmp_path):
    def run(source, *flags):
        path = source if isinstance(source, os.PathLike) else t7_file(source)
        code, _, run.notes = cli("convert", path, tmp_path / "out.t7", "--force", *flags)
        assert code == 0, run.notes
        return (tmp_path / "out.t7").read_bytes()

    return run


@pytest.mark.parametrize("path", TWINS)
def test_binary_becomes_the_ascii_that_torch7_wrote(convert, path):
    twin = case(path.name.replace("b64.t7", "ascii"))
    assert convert(path, "--ascii").replace(b"-nan", b"nan") == twin.read_bytes().replace(b"-nan", b"nan")


@pytest.mark.parametrize("dialect", FLAGS)
@pytest.mark.parametrize("path", [path for path in CASES if not path.name.startswith("big_longs")])
def test_every_fixture_in_every_dialect(convert, tmp_path, path, dialect):
    convert(path, *FLAGS[dialect])
    assert listing(*t7fast.load_all(tmp_path / "out.t7")) == expected(path)


@given(graph=graphs(), source=st.sampled_from(list(DIALECTS)), target=st.sampled_from(list(FLAGS)))
def test_only_the_dialect_changes(convert, graph, source, target):
    t7fast.register_class("test.Matrix", layout=MATRIX_LAYOUT)
    value = [graph, matrix("test.Matrix"), Instance("a.B", {}, None), Function(b"\n", [], 6), vec([None, 1])]
    assert convert(encode(value, source), *FLAGS[target]) == encode(value, target)


def test_the_width_is_kept_and_storages_are_realigned(convert, tmp_path):
    value = {"odd": np.arange(1000.0), "longs": np.arange(1000)}
    once = convert(encode(value, "be32"))
    assert once == t7fast.dumps(value, long_size=4) == convert(once)
    assert convert(once, "--ascii") == encode(value, "ascii")


def test_files_joined_end_to_end(convert):
    parts = [{"a": [1]}, {"b": [2]}]
    assert convert(b"".join(map(encode, parts)), "--ascii") == b"".join(encode(part, "ascii") for part in parts)


def test_strip_functions(convert):
    weights = {"w": np.arange(3)}
    function = Function(b"\x1bLJ", [{"value": weights}])
    value = Table(
        [
            ("f", function),
            (function, "by function"),
            ("weights", weights),
            ("in vec", vec([function, 2])),
            ("m", Instance("nn.Copy", {"updateOutput": Function(b"", [], 6), "n": 1})),
            ("again", weights),
        ]
    )
    loaded = t7fast.loads(convert(value, "--strip-functions"))
    assert list(loaded) == ["weights", "in vec", "m", "again"]
    assert (loaded["weights"]["w"].tolist(), loaded["in vec"], fields(loaded["m"])) == ([0, 1, 2], [None, 2], {"n": 1})
    assert loaded["again"] is loaded["weights"]
    assert "removed 4 references" in convert.notes


def test_cpu(convert):
    cuda = {"_type": "torch.CudaTensor", "weight": tensor_of(np.ones(2, np.float32), "Cuda")}
    layers = [
        Instance("cudnn.SpatialConvolution", {**cuda, "groups": 1}),
        Instance("cudnn.SpatialConvolution", {"groups": 2}),
        Instance("cudnn.ReLU", {"inplace": True}),
        Instance("cudnn.VolumetricMaxPooling", {"ceil_mode": True}),
        Instance("cudnn.LSTM"),
        Instance("nn.GPU", lambda writer: writer.value(["torch.CudaTensor", 1]).value({**cuda})),
    ]
    data = convert([layers, tensor_of(np.arange(2), "CudaLong"), tensor_of(np.ones(1, np.float32), "Cl")], "--cpu")
    assert (b"Cuda" in data, b"torch.Cl" in data) == (False, False)
    layers, longs, _ = t7fast.loads(data)
    assert list(map(typename, layers)) == [
        "nn.SpatialConvolution",
        "cudnn.SpatialConvolution",
        "nn.ReLU",
        "nn.VolumetricMaxPooling",
        "cudnn.LSTM",
        "nn.GPU",
    ]
    assert (layers[0]._type, longs.dtype, t7fast.class_version(layers[3])) == ("torch.FloatTensor", np.int64, 2)
    assert fields(layers[2]) == {"threshold": 0, "val": 0, "inplace": True}
    assert ("cudnn.SpatialConvolution" in convert.notes, "cudnn.LSTM" in convert.notes) == (True, True)
    assert t7fast.loads(convert({"note": "torch.CudaTensor"}, "--cpu")) == {"note": "torch.CudaTensor"}


def test_nothing_is_overwritten_or_left_behind(cli, t7_file, tmp_path):
    wide, cut = t7_file({"ids": np.array([2**40])}), t7_file(encode([1, 2])[:-1])
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    for arguments, words in [
        ([wide, cut], "--force"),
        ([wide, wide, "--force", "--long-size", 4], "ids needs the number 1099511627776"),
        ([cut, tmp_path / "new.t7"], "truncated"),
        ([wide, tmp_path / "no" / "new.t7"], "new.t7: No such file"),
    ]:
        code, _, err = cli("convert", *arguments)
        assert (code, words in err) == (1, True), err
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


def test_a_file_converts_onto_itself(cli, t7_file):
    path = t7_file(np.arange(3 << 20))
    assert cli("convert", path, path, "--long-size", 4, "--force")[0] == 0
    assert t7fast.load(path, long_dtype=None)[-1:].tobytes() == np.int32((3 << 20) - 1).tobytes()
