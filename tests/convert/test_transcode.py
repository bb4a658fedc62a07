"""`t7fast convert` from .t7 to .t7."""

import os
import shutil
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.graphs import graphs
from support.layouts import MATRIX_LAYOUT, matrix
from support.listing import CASES, case, expected, listing
from support.writer import DIALECTS, Function, Instance, Store, Table, Tensor, encode, tensor_of, vec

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


def test_the_width_is_kept_and_storages_are_aligned_only_on_request(convert):
    value = {"odd": np.arange(1000.0), "longs": np.arange(1000)}
    padded = convert(encode(value, "be32"), "--align")
    assert b"V 1 " in padded
    assert padded == t7fast.dumps(value, long_size=4, align=True) == convert(padded, "--align")
    assert convert(padded) == encode(value, "b32")
    assert convert(padded, "--ascii") == encode(value, "ascii")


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


def cuda(*values, dtype=np.float32, stem="Cuda"):
    return tensor_of(np.array(values, dtype), stem)


@pytest.mark.parametrize("version", [1, 3])
def test_a_data_parallel_table_becomes_its_first_replica(convert, version):
    first, second = (Instance("nn.Linear", {"weight": cuda(value)}) for value in (1, 2))
    table = {"flattenedParams": [[first.payload["weight"]]], "modules": [first, second], "train": False}
    payload = table if version == 1 else lambda writer: writer.value([1, 2]).value(table)
    parallel = Instance("nn.DataParallelTable", payload, f"V {version}")
    table["impl"] = Instance("nn.DataParallelTable.Threads", {"dpt": parallel, "initFunc": Function(b"", [])})
    network, again, layer = t7fast.loads(convert([parallel, parallel, first], "--cpu", "--strip-functions"))
    assert (typename(network), list(fields(network)), convert.notes) == ("nn.Sequential", ["modules", "train"], "")
    assert (again is network, len(network.modules), network.modules[0] is layer) == (True, 1, True)
    assert layer.weight.tolist() == [1]


def test_a_layer_whose_table_is_already_written_is_left_with_a_note(convert):
    replicas = [Instance("nn.Tanh"), Instance("nn.Tanh")]
    _, left = t7fast.loads(convert([replicas, Instance("nn.DataParallelTable", {"modules": replicas})], "--cpu"))
    assert (typename(left), "nn.DataParallelTable" in convert.notes) == ("nn.DataParallelTable", True)


@pytest.mark.parametrize("flags", FLAGS.values())
@pytest.mark.parametrize("buffer", [cuda(7), cuda(7, dtype=np.int64, stem="CudaLong")])
def test_buffers_get_the_types_of_the_cpu_code(convert, buffer, flags):
    lookup = Instance("nn.LookupTableMaskZero", dict.fromkeys(["_count", "_input", "_sorted", "_indices"], buffer))
    layers = [lookup, Instance("nn.Max", {"_indices": buffer}), Instance("nn.CMaxTable", {"maskByteTensor": buffer})]
    *layers, other_use = t7fast.loads(convert([*layers, buffer], "--cpu", *flags))
    assert [{key: value.dtype for key, value in fields(layer).items()} for layer in layers] == [
        {"_count": np.int32, "_input": np.int64},
        {"_indices": np.int64},
        {"maskByteTensor": np.uint8},
    ]
    assert other_use.tolist() == [7]


def test_cpu_leaves_a_cpu_network_alone(convert):
    layers = [
        Instance("nn.LookupTable", {"_count": tensor_of(np.ones(2, np.int32))}),
        Instance("nn.Sqrt", {"eps": 0.5, "output": tensor_of(np.ones(2))}),
    ]
    assert (convert(layers, "--cpu"), convert.notes) == (encode(layers), "")


@pytest.mark.parametrize(
    ("name", "before", "new_name", "changed"),
    [
        ("cudnn.ClippedReLU", {"ceiling": 20}, "nn.HardTanh", {"min_val": 0, "max_val": 20}),
        (
            "cudnn.TemporalConvolution",
            {"kW": 9, "kH": 3, "dW": 1, "dH": 2},
            "nn.TemporalConvolution",
            {"kW": 3, "dW": 2},
        ),
        ("cudnn.TemporalConvolution", {"padH": 1}, "cudnn.TemporalConvolution", {}),
        ("cudnn.SpatialDilatedConvolution", {"groups": 1}, "nn.SpatialDilatedConvolution", {}),
        ("cudnn.SpatialSoftMax", {"mode": "CUDNN_SOFTMAX_MODE_INSTANCE"}, "cudnn.SpatialSoftMax", {}),
        ("inn.ROIPooling", {"W": 7}, "inn.ROIPooling", {}),
        ("nn.DontCast", {"moduleType": "torch.CudaTensor"}, "nn.DontCast", {"moduleType": "torch.FloatTensor"}),
    ],
)
def test_cpu_counterparts(convert, name, before, new_name, changed):
    layer = t7fast.loads(convert(Instance(name, before), "--cpu"))
    assert (typename(layer), fields(layer)) == (new_name, before | changed)
    assert (name in convert.notes) == (not new_name.startswith("nn."))


def ceil_pooling(kind, size, step, pad):
    return Instance(f"cudnn.Spatial{kind}Pooling", {"ceil_mode": True, "kW": size, "dW": step, "padW": pad})


def softmax(*last_output):
    output = np.zeros(last_output or 0, np.float32)
    return Instance("cudnn.SoftMax", {"iSize": Store(np.array([8, 10, 1, 1])), "output": output})


def sequential(*layers):
    return Instance("nn.Sequential", {"modules": list(layers)})


def view(*size):
    return Instance("nn.View", {"size": Store(np.array(size))})


@pytest.mark.parametrize(
    ("layers", "is_replaced"),
    [
        ([softmax()], False),
        ([softmax(8, 10)], True),
        ([softmax(8, 10, 1, 1)], False),
        ([sequential(sequential(Instance("nn.Linear")), Instance("nn.ReLU")), softmax()], True),
        ([sequential(Instance("nn.SpatialConvolution")), softmax()], False),
        ([Instance("nn.Linear"), Instance("nn.Concat"), softmax()], False),
        ([Instance("nn.Linear"), Instance("nn.Dropout"), softmax()], True),
        ([Instance("nn.SpatialConvolution"), view(10), softmax()], True),
        ([Instance("nn.Linear"), view(2, 3, 3), softmax()], False),
        ([Instance("nn.SpatialConvolution"), Instance("nn.ReLU"), softmax(8, 10, 1, 1)], False),
        ([Instance("cudnn.SpatialSoftMax", {"algorithm": "CUDNN_SOFTMAX_LOG"})], False),
        ([Instance("nn.Linear"), Instance("cudnn.Tanh", {"inplace": True})], True),
        ([Instance("nn.Identity"), Instance("cudnn.Tanh", {"inplace": True})], False),
        ([Instance("cudnn.SpatialAveragePooling", {"mode": "CUDNN_POOLING_AVERAGE_COUNT_EXCLUDE_PADDING"})], False),
        ([ceil_pooling("Max", size=3, step=2, pad=1)], True),
        ([ceil_pooling("Max", size=2, step=2, pad=1)], False),
        ([ceil_pooling("Average", size=3, step=2, pad=0)], False),
    ],
)
def test_a_layer_is_left_if_nn_could_compute_something_else(convert, layers, is_replaced):
    last = t7fast.loads(convert(sequential(*layers), "--cpu")).modules[-1]
    assert typename(last).startswith("nn.") == is_replaced
    assert not convert.notes if is_replaced else "still need a GPU" in convert.notes


@pytest.mark.parametrize("flags", FLAGS.values())
def test_a_square_root_keeps_adding_its_eps(convert, flags):
    root = Instance("nn.Sqrt", {"eps": 0.5, "output": cuda(1)})
    layer, again = t7fast.loads(convert([root, root], "--cpu", *flags))
    assert list(map(typename, [layer, *layer.modules])) == ["nn.Sequential", "nn.AddConstant", "nn.Sqrt"]
    assert (layer.modules[0].constant_scalar, layer.modules[1].eps, again is layer) == (0.5, 0, True)


@pytest.mark.parametrize("source", ["b64", "ascii"])
@pytest.mark.parametrize("flags", FLAGS.values())
def test_a_half_network_is_widened_but_half_data_is_not(convert, source, flags):
    halves = cuda(0.5, -3, dtype=np.float16, stem="CudaHalf")
    layer = Instance("nn.Linear", {"weight": halves, "_type": "torch.CudaHalfTensor"})
    layer, on_cpu = t7fast.loads(convert(encode([layer, tensor_of(np.ones(2, np.float16))], source), "--cpu", *flags))
    assert (layer.weight.dtype, layer.weight.tolist(), layer._type) == (np.float32, [0.5, -3], "torch.FloatTensor")
    assert (on_cpu.dtype, on_cpu.tolist(), "half" in convert.notes) == (np.float16, [1, 1], True)
    assert t7fast.loads(convert(encode(halves, source), "--cpu", *flags)).dtype == np.float16


@pytest.mark.parametrize("source", ["b64", "ascii"])
def test_uninitialized_longs_are_reset(convert, source):
    def layers(junk, indices):
        sizes = {"inputSize": Store(np.array([3, 4, 4, junk])), "outputSize": Store(np.array([-junk, 5, junk, 0]))}
        return [
            Instance("nn.Reshape", {"batchsize": Store(np.array([junk, 8]))}),
            Instance("nn.SpatialUpSamplingNearest", sizes),
            Instance("nn.VolumetricDilatedMaxPooling", {"indices": indices}),
        ]

    junk_past_the_view = Tensor(Store(np.array([1, 2**47])), (1,), (1,))
    reset = layers(0, Tensor(None, (), (), stem="Long"))
    narrowed = convert(encode(layers(2**47, junk_past_the_view), source), "--long-size", 4)
    assert narrowed == encode(reset, "b32")
    assert convert(layers(2**47, junk_past_the_view)) == encode(layers(2**47, junk_past_the_view))


def test_scratch_that_layers_share_is_reset(convert):
    indices = tensor_of(np.array([2**47]))
    layers = [Instance(f"nn.VolumetricMax{kind}", {"indices": indices}) for kind in ("Pooling", "Unpooling")]
    assert [layer.indices.size for layer in t7fast.loads(convert(layers, "--long-size", 4))] == [0, 0]


def test_real_longs_beside_scratch_are_refused(cli, t7_file, tmp_path):
    store = Store(np.array([2**47, 8]))
    layer, ids = Instance("nn.Reshape", {"batchsize": store}), Tensor(store, (2,), (1,))
    for value in [layer, ids], [ids, layer], Instance("nn.Reshape", {"batchsize": Store(np.array([1, 2**47]))}):
        code, _, err = cli("convert", t7_file(value), tmp_path / "out.t7", "--long-size", 4)
        assert (code, f"needs the number {2**47}" in err) == (1, True), err


@pytest.mark.parametrize(("flags", "size"), [([], 8000), (["--long-size", 4], 4000), (["--ascii"], 2000)])
def test_the_free_space_is_checked_first(cli, t7_file, tmp_path, monkeypatch, flags, size):
    path, output = t7_file(np.zeros(1000, np.int64)), tmp_path / "out.t7"
    disk = SimpleNamespace(total=10**9, free=size - 1)
    monkeypatch.setattr(shutil, "disk_usage", lambda folder: disk)
    code, _, err = cli("convert", path, output, *flags)
    assert (code, "is free" in err, output.exists()) == (1, True, False), err
    disk.free = size + 200
    assert cli("convert", path, output, *flags)[0] == 0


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
