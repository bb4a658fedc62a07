"""Networks and their weights leave Torch7 through `t7fast convert`, and still compute what it computed."""

import functools
import io
import os
import subprocess
import sys

import h5py
import numpy as np
import onnxruntime
import pytest
import torch
from support.listing import FIXTURES

import t7fast
from t7fast import torch_class
from t7fast._convert.programs import formats, rewriting
from t7fast._convert.programs.checking import Mismatch, compare
from t7fast._convert.weights import save_with_torch
from t7fast.nn import state_dict, to_torch

MODELS = FIXTURES / "models"
# The file, the key of the case in it, and the batch axis of each input.
NETWORKS = [
    *((f"{name}.t7", "", [0]) for name in ("face", "resnet", "style", "unet", "vgg")),
    ("siamese.t7", "", [0, 0]),
    ("lstm.t7", "", [0, 0, 0]),
    ("recurrent.t7.xz", "model_lstm", [0]),
    ("recurrent.t7.xz", "model_rnn", [0]),
    ("recurrent.t7.xz", "cell_gru", [0, 0, 0]),
    ("element_rnn.t7.xz", "language_model", [1]),
    ("element_rnn.t7.xz", "given_state", [0, 0, 1]),
    ("torch_org_rnn.t7.xz", "seq_blstm", [1]),
]
load = functools.cache(t7fast.load)


def flat(value):
    return [array for item in value for array in flat(item)] if isinstance(value, list) else [np.asarray(value)]


def layer(name, **fields):
    return torch_class(name)(**fields)


def linear():
    return layer("nn.Linear", weight=np.arange(6.0).reshape(2, 3), bias=np.ones(2))


def export_case(cli, output, name, key, batch_axes):
    """With a batch of one, which is not the fixture's."""
    case = load(MODELS / name)[key] if key else load(MODELS / name)
    flags = []
    for given, axis in zip(flat(case["input"]), batch_axes, strict=True):
        assert given.shape[axis] > 1
        flags += ["--input-shape", ",".join(map(str, (*given.shape[:axis], 1, *given.shape[axis + 1 :])))]
    code, out, messages = cli("convert", MODELS / name, output, "--key", key, *flags)
    assert (code, out) == (0, ""), messages
    assert all(line.startswith("t7fast: note: ") for line in messages.splitlines())
    return case


def run_onnx(path, inputs):
    session = onnxruntime.InferenceSession(path)
    dtypes = {"tensor(float)": np.float32, "tensor(int64)": np.int64}
    pairs = zip(session.get_inputs(), inputs, strict=True)
    return session.run(None, {put.name: np.array(each, dtypes[put.type]) for put, each in pairs})


def assert_same(got, expected):
    for ours, theirs in zip(flat(got), flat(expected), strict=True):
        assert ours.shape == theirs.shape
        np.testing.assert_allclose(ours, theirs, rtol=1e-4, atol=1e-4)


@pytest.fixture
def convert(cli, tmp_path):
    def run(model, name, *flags):
        t7fast.save(tmp_path / "model.t7", model)
        code, _, messages = cli("convert", tmp_path / "model.t7", tmp_path / name, *flags)
        return code, messages, sorted(set(os.listdir(tmp_path)) - {"model.t7"})

    return run


def test_pth_loads_without_pickled_code_and_keeps_ties(cli, tmp_path):
    assert cli("convert", MODELS / "siamese.t7", tmp_path / "w.pth", "--weights") == (0, "", "")
    state = torch.load(tmp_path / "w.pth", weights_only=True)
    torch.testing.assert_close(state, dict(to_torch(MODELS / "siamese.t7").state_dict()), rtol=0, atol=0)
    assert state["0.0.0.weight"].data_ptr() == state["0.1.0.weight"].data_ptr()


@pytest.mark.parametrize("name", ["resnet.t7", "siamese.t7"])
@pytest.mark.parametrize(("suffix", "opener"), [(".npz", np.load), (".h5", h5py.File)])
def test_weights_have_the_state_dicts_names(cli, tmp_path, name, suffix, opener):
    assert cli("convert", MODELS / name, tmp_path / f"w{suffix}", "--weights") == (0, "", "")
    expected = state_dict(MODELS / name)
    with opener(tmp_path / f"w{suffix}") as file:
        assert set(file) == set(expected)
        for key, weight in expected.items():
            np.testing.assert_array_equal(file[key][()], weight, strict=True)


@pytest.mark.slow
@pytest.mark.parametrize(("name", "key", "batch_axes"), NETWORKS)
def test_onnxruntime_agrees_with_torch7_at_another_batch_size(cli, tmp_path, name, key, batch_axes):
    case = export_case(cli, tmp_path / "m.onnx", name, key, batch_axes)
    assert_same(run_onnx(tmp_path / "m.onnx", flat(case["input"])), case["output"])
    assert os.listdir(tmp_path) == ["m.onnx"]


@pytest.mark.slow
def test_pt2_runs_without_t7fast(cli, tmp_path):
    case = export_case(cli, tmp_path / "m.pt2", "lstm.t7", "", [0, 0, 0])
    ids, *states = (torch.tensor(each) for each in case["input"])
    torch.save([[ids.long(), *states], [torch.tensor(each) for each in case["output"]]], tmp_path / "case.pth")
    program = (
        "import sys, torch; sys.modules['t7fast'] = None; given, expected = torch.load('case.pth');"
        "torch.testing.assert_close(torch.export.load('m.pt2').module()(given), expected)"
    )
    subprocess.run([sys.executable, "-c", program], cwd=tmp_path, check=True)


@pytest.mark.slow
def test_large_weights_go_beside_the_model_and_doubles_become_floats(convert, tmp_path, monkeypatch):
    monkeypatch.setattr(formats, "MAX_INLINE_WEIGHTS", 100)
    model = layer("nn.Linear", weight=np.linspace(0, 1, 3000).reshape(1000, 3), bias=np.ones(1000))
    code, messages, files = convert(model, "m.onnx", "--input-shape", "rows=1,3")
    assert (code, files) == (0, ["m.onnx", "m.onnx.data"])
    assert "m.onnx.data" in messages
    assert (tmp_path / "m.onnx").stat().st_size < 12_000 <= (tmp_path / "m.onnx.data").stat().st_size
    assert onnxruntime.InferenceSession(tmp_path / "m.onnx").get_inputs()[0].shape == ["rows", 3]
    assert_same(run_onnx(tmp_path / "m.onnx", [np.ones((4, 3))]), np.ones((4, 3)) @ model.weight.T + 1)


def test_a_fixed_batch_is_noted(convert):
    model = layer("nn.Reshape", size=np.array([3]), batchMode=False)
    code, messages, files = convert(model, "m.pt2", "--input-shape", "1,3")
    assert (code, files) == (0, ["m.pt2"])
    assert "takes only 1,3" in messages


def test_a_wrong_export_is_not_published(convert, monkeypatch):
    monkeypatch.setattr(formats, "runner_of", lambda module: lambda inputs: module(inputs[0]) * 1.01)
    code, messages, files = convert(linear(), "m.pt2", "--input-shape", "1,3")
    assert (code, files) == (1, [])
    assert "the export differs from the network: output 0 is off by" in messages


def test_a_shape_that_does_not_fit_is_one_line(convert):
    code, messages, files = convert(linear(), "m.onnx", "--input-shape", "1,4")
    assert (code, files, messages.count("\n")) == (1, [], 1)
    assert "does not take an input of the shape 1,4" in messages


def test_each_refused_layer_has_a_line_and_the_file_can_add_none(convert):
    model = sequential(layer("nn.Tanh", **{"a\nb": 2}), layer("my.Layer", gradInput=np.zeros(0)))
    code, messages, _ = convert(model, "m.py", "--input-shape", "1,4")
    assert code == 1
    assert messages.splitlines()[1].endswith(r"modules/0: nn.Tanh: it has a setting that t7fast does not know: a\nb")
    assert messages.splitlines()[2] == "  modules/1: my.Layer"
    assert "    @t7fast.nn.register('my.Layer')" in messages.splitlines()


def test_a_state_of_the_wrong_shape_never_reaches_the_lstm_kernel():
    module = to_torch(load(MODELS / "element_rnn.t7.xz")["seq_lstm"]["model"])
    with pytest.raises(ValueError, match="states of the shape"):
        module([torch.ones(3, 5), torch.ones(4, 4, 2)])


@pytest.mark.parametrize(
    "arguments",
    [
        *["m.onnx", "m.pth", "m.json --weights", "m.npz --input-shape 1", "m.onnx --input-shape 1,0"],
        *["m.pt2 --weights", "m.t7 --fixed", "m.pt2 --input-shape n=1,3 --fixed", "m.pth --weights --mode train"],
    ],
)
def test_usage_errors(convert, arguments):
    code, _, files = convert(linear(), *arguments.split())
    assert (code, files) == (2, [])


def test_nans_must_be_in_the_same_places():
    def output(*values):
        return [torch.tensor(values)]

    assert compare(output(1.0, np.nan, np.inf), output(1.0001, np.nan, np.inf)) == []
    for wrong in (output(np.nan, np.nan), output(1.0, 1.0), output(1.0)):
        with pytest.raises(Mismatch):
            compare(output(1.0, np.nan), wrong)


def sequential(*modules):
    return layer("nn.Sequential", modules=list(modules))


def run_export(path, given):
    if path.suffix == ".onnx":
        return run_onnx(path, [given])[0]
    return torch.export.load(path).module()(torch.from_numpy(given)).detach().numpy()


def random(*shape):
    return np.random.default_rng(0).standard_normal(shape, np.float32)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["m.onnx", "m.pt2"])
def test_training_mode_uses_the_batchs_statistics_and_drops_afresh(convert, tmp_path, name):
    scale, shift = np.float32([1, 2]), np.float32([5, 9])
    norm = layer("nn.SpatialBatchNormalization", weight=scale, bias=shift, running_mean=shift, running_var=scale)
    model = sequential(norm, layer("nn.Dropout", p=0.25, v2=True))
    assert convert(model, name, "--input-shape", "1,2,20,20", "--mode", "train") == (0, "", [name])
    given = random(3, 2, 20, 20)
    centred = given - given.mean((0, 2, 3), keepdims=True)
    normalized = centred / centred.std((0, 2, 3), keepdims=True) * scale[:, None, None] + shift[:, None, None]
    got = run_export(tmp_path / name, given)
    assert 0.15 < (got == 0).mean() < 0.35
    assert_same(got[got != 0], normalized[got != 0] / 0.75)


@pytest.mark.slow
def test_onnx_drops_whole_planes_and_draws_real_noise(convert, tmp_path):
    model = sequential(layer("nn.WhiteNoise", mean=0, std=2), layer("nn.SpatialDropout", p=0.5))
    assert convert(model, "m.onnx", "--input-shape", "1,64,8,8", "--mode", "train") == (0, "", ["m.onnx"])
    got = run_export(tmp_path / "m.onnx", np.zeros((2, 64, 8, 8), np.float32))
    assert set((got == 0).mean((2, 3)).flat) == {0, 1}
    assert 1.8 < got[got != 0].std() < 2.2


@pytest.mark.slow
def test_a_wrong_random_output_is_not_published(convert, monkeypatch):
    monkeypatch.setitem(rewriting.FOR_ONNX, torch.nn.functional.dropout, lambda x, **settings: x)
    code, messages, files = convert(layer("nn.Dropout", p=0.5, v2=True), "m.onnx", "--input-shape", "3", "--mode=train")
    assert (code, files) == (1, [])
    assert "output 0 is off by" in messages


@pytest.mark.slow
@pytest.mark.parametrize(("name", "stride"), [("m.onnx", 4), ("m.pt2", 4), ("m.pt2", 64)])
def test_an_axis_is_fixed_although_a_stride_absorbs_small_changes(convert, tmp_path, name, stride):
    pool, steps = layer("nn.TemporalMaxPooling", kW=1, dW=stride), layer("nn.SplitTable", dimension=2)
    model = sequential(pool, steps, layer("nn.CAddTable"))
    code, messages, _ = convert(model, name, "--input-shape", "batch=2,time=13,3")
    assert (code, messages) == (0, "t7fast: note: the network fixes time, so the export takes batch,13,3\n")
    given = random(5, 13, 3)
    assert_same(run_export(tmp_path / name, given), given[:, ::stride].sum(1))


def test_an_axis_is_fixed_where_the_network_takes_only_sizes_nearby(convert):
    pool = layer("nn.TemporalMaxPooling", kW=1, dW=4)
    model = sequential(pool, layer("nn.Transpose", permutations=[[2, 3]]), linear())
    code, messages, _ = convert(model, "m.pt2", "--input-shape", "batch=2,time=9,5")
    assert (code, messages) == (0, "t7fast: note: the network fixes time, so the export takes batch,9,5\n")


@pytest.mark.slow
@pytest.mark.parametrize("name", ["style.t7", "unet.t7"])
def test_an_images_sides_stay_dynamic(cli, tmp_path, name):
    flags = "--input-shape", "batch=1,3,height=32,width=32", "--mode", "eval"
    assert cli("convert", MODELS / name, tmp_path / "m.onnx", *flags) == (0, "", "")
    case = load(MODELS / name)
    assert_same(run_onnx(tmp_path / "m.onnx", [case["input"]]), case["output"])


@pytest.mark.slow
@pytest.mark.parametrize("name", ["style.t7", "face.t7"])
def test_opencv_agrees_with_torch7(cli, tmp_path, name):
    import cv2  # Only here, since it asks for a later NumPy than the lowest that is tested.

    assert cli("convert", MODELS / name, tmp_path / "m.onnx", "--input-shape", "1,3,16,20", "--fixed") == (0, "", "")
    assert onnxruntime.InferenceSession(tmp_path / "m.onnx").get_inputs()[0].shape == [1, 3, 16, 20]
    case, network = load(MODELS / name), cv2.dnn.readNetFromONNX(str(tmp_path / "m.onnx"))
    network.setInput(np.array(case["input"][:1], np.float32))
    assert_same(network.forward(), case["output"][:1])


@pytest.mark.slow
@pytest.mark.parametrize("model", [layer("nn.LookupTable", weight=np.eye(4)), layer("nn.OneHot", outputSize=4)])
def test_onnx_refuses_an_id_that_torch7_did(convert, tmp_path, model):
    assert convert(model, "m.onnx", "--input-shape", "2")[0] == 0
    assert_same(run_onnx(tmp_path / "m.onnx", [[1, 4]]), np.eye(4)[[0, 3]])
    for wrong in (0, 5):
        with pytest.raises(Exception, match="out of data bounds"):
            run_onnx(tmp_path / "m.onnx", [[1, wrong]])


@pytest.mark.slow
def test_onnx_is_refused_where_floats_are_not_enough(convert):
    there, back = (layer("nn.Linear", weight=np.eye(2), bias=np.full(2, shift)) for shift in (1e9, -1e9))
    code, messages, files = convert(sequential(there, back), "m.onnx", "--input-shape", "2", "--fixed")
    assert (code, files) == (1, [])
    assert "output 0 is off by" in messages


def test_a_fixed_pt2_keeps_a_batch_of_one_and_takes_no_other(convert, tmp_path):
    model = layer("nn.View", size=np.array([6]), numElements=6)
    assert convert(model, "m.pt2", "--input-shape", "1,2,3", "--fixed") == (0, "", ["m.pt2"])
    assert run_export(tmp_path / "m.pt2", random(1, 2, 3)).shape == (1, 6)
    with pytest.raises((AssertionError, RuntimeError)):
        run_export(tmp_path / "m.pt2", random(2, 2, 3))


@pytest.mark.parametrize("writes", range(1, 8))
def test_ctrl_c_in_torchs_writer_is_not_hidden(writes):
    class Interrupted(io.BytesIO):
        left = writes

        def write(self, data):
            self.left -= 1
            if self.left == 0:
                raise KeyboardInterrupt
            return super().write(data)

    with pytest.raises(KeyboardInterrupt):
        save_with_torch(torch.save, {"weight": torch.ones(1000)}, Interrupted())
