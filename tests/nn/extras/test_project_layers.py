"""The layers of other projects, and nn's rarer ones, against Torch7's own outputs."""

import lzma
import pickle

import numpy as np
import pytest
import torch
from support.listing import FIXTURES

import t7fast
from t7fast import torch_class
from t7fast.nn import state_dict, to_torch

CASES = t7fast.loads(lzma.decompress((FIXTURES / "models/projects.t7.xz").read_bytes()))
# One of each kind of module that takes a batch of single tensors.
BATCHED = """stereo_fast stereo_volume stereo_training stereo_slow nnx_normalization nnx_padding nnx_classifier
    nnx_classifier_flat nnx_up nnx_resampling circular noise_silenced symmetric_cropped binary dense w2nn_clip
    w2nn_expand w2nn_tables inn_affine inn_mean inn_pyramid distances kmeans partial_linear conv_local conv_full_map
    temporal_sub_sampling k_max feature_pooling unpool_3d up_sampling collapse convert constant"""


def tensors(value):
    return [tensors(item) for item in value] if isinstance(value, list) else torch.as_tensor(value).clone()


def leaves(value):
    return [leaf for item in value for leaf in leaves(item)] if isinstance(value, list) else [value]


def assert_same(actual, expected):
    torch.testing.assert_close(actual, expected, rtol=1e-4, atol=1e-5, equal_nan=True)


def converted(name, **fields):
    return to_torch(torch_class(name)(**fields))


@pytest.mark.parametrize("name", CASES)
def test_the_output_is_torch7s_also_from_the_state_dict_and_a_pickle(name):
    saved = CASES[name]
    module, state, given = to_torch(saved["model"]), state_dict(saved["model"]), tensors(saved["input"])
    assert_same(module(given), tensors(saved["output"]))
    assert_same(given, tensors(saved["input"]))
    for tensor in module.state_dict().values():
        tensor.zero_()
    module.load_state_dict({key: torch.from_numpy(value) for key, value in state.items()})
    assert_same(pickle.loads(pickle.dumps(module))(given), tensors(saved["output"]))


@pytest.mark.parametrize("name", sorted(CASES.keys() - {"kmeans"}))
def test_gradients_reach_the_input_and_every_parameter(name):
    module, given = to_torch(CASES[name]["model"]).train(), tensors(CASES[name]["input"])
    first = leaves(given)[0].requires_grad_()
    sum(output.nansum() for output in leaves(module(given))).backward()
    trained = [first, *(parameter for parameter in module.parameters() if parameter.requires_grad)]
    assert all(each.grad is not None and each.grad.isfinite().all() for each in trained)


@pytest.mark.parametrize("name", BATCHED.split())
def test_an_export_takes_another_batch_size(name):
    module, given = to_torch(CASES[name]["model"]), tensors(CASES[name]["input"])
    program = torch.export.export(module, (torch.cat([given] * 3),), dynamic_shapes=[{0: torch.export.Dim.DYNAMIC}])
    batch = torch.cat([given] * 2)
    assert_same(program.module()(batch), module(batch))


@pytest.mark.filterwarnings("ignore")
def test_onnx_agrees_on_the_pooling_that_its_exporter_lacks():
    window = dict.fromkeys(["kW", "kH", "dW", "dH"], 2)
    sums = torch_class("nn.SpatialSubSampling")(weight=np.ones(4, "f4"), bias=np.ones(4, "f4"), **window)
    module = converted("nn.ConcatTable", modules=[sums, CASES["inn_pyramid"]["model"]])
    given = tensors(CASES["inn_pyramid"]["input"])
    assert_same(list(torch.onnx.export(module, (given,), verbose=False)(given)), module(given))


def test_a_stereo_network_comes_from_an_ascii_checkpoint_with_lua_functions(tmp_path):
    saved = CASES["stereo_fast"]
    assert isinstance(saved["model"].modules[0].accUpdateGradParameters, t7fast.LuaFunction)
    t7fast.save(tmp_path / "net.t7", [saved["model"], {"l1": 1}], ascii=True)
    assert_same(to_torch(tmp_path / "net.t7")(tensors(saved["input"])), tensors(saved["output"]))


@pytest.mark.parametrize(
    ("name", "fields", "slopes"),
    [
        ("nn.BinActiveZ", {}, [0, 1, 1, 0]),
        ("nn.ZeroGrad", {}, [0, 0, 0, 0]),
        ("w2nn.GradWeight", {"constant_scalar": 3}, [3, 3, 3, 3]),
    ],
)
def test_gradients_that_are_not_the_slope_of_the_output(name, fields, slopes):
    given = torch.tensor([-1, 0, 0.5, 2], requires_grad=True)
    converted(name, **fields)(given).sum().backward()
    assert given.grad.tolist() == slopes


@pytest.mark.parametrize(
    ("name", "fields", "kept", "mean", "std"),
    [
        ("nn.NoiseFill", {"num_noise_channels": 2, "mult": 4}, 4, 2, 4 / 12**0.5),
        ("nn.NoiseFill", {}, 0, 0.5, 1 / 12**0.5),
        ("nn.GenNoise", {}, 3, 0.5, 1 / 12**0.5),
        ("nn.GenNoise", {"num_planes": 6, "mult": 2}, 0, 0, 2),
        ("nn.WhiteNoise", {"mean": 1, "std": 2}, 0, 10, 2),
    ],
)
def test_noise_has_its_planes_and_its_distribution(name, fields, kept, mean, std):
    torch.manual_seed(0)
    given = torch.full((2, 6, 50, 50), 9.0)
    output = converted(name, **fields).train(name == "nn.WhiteNoise")(given)
    assert output.shape == given.shape
    assert (output[:, :kept] == 9).all()
    assert (output[:, kept:].mean(), output[:, kept:].std()) == pytest.approx((mean, std), abs=0.05)


def test_the_doodles_noise_fill_appends_its_planes():
    torch.manual_seed(0)
    settings = {
        "n_colors": 2,
        "num_mask_noise_times": 2,
        "num_noise_channels": 1,
        "mult_noise_mask": 2,
        "mult_noise": 6,
    }
    given = torch.tensor([0.0, 2.0]).view(1, 2, 1, 1).expand(2, 2, 70, 70)
    output = converted("nn.NoiseFill", **settings)(given)
    assert torch.equal(output[:, :2], given)
    assert output.mean((0, 2, 3)).tolist() == pytest.approx([0, 2, 0, 2, 0, 2, 3], abs=0.1)
    assert output.amax((0, 2, 3)).tolist() == pytest.approx([0, 2, 0, 4, 0, 4, 6], abs=0.1)


def test_waifu2x_tables_while_training():
    torch.manual_seed(0)
    pair = [torch.zeros(500, 2), torch.ones(500, 2)]
    assert_same(converted("w2nn.AuxiliaryLossTable", i=1).train()(pair), pair)
    mixed = converted("w2nn.ShakeShakeTable").train()(pair)
    assert torch.equal(mixed[:, 0], mixed[:, 1])
    assert (mixed.min(), mixed.mean(), mixed.max()) == pytest.approx((0, 1, 2), abs=0.1)


def test_waifu2xs_first_leaky_relu_has_nns_name():
    assert converted("nn.LeakyReLU", negative_scale=0.25)(torch.tensor([-4.0, 4])).tolist() == [-1, 4]


@pytest.mark.parametrize(
    ("name", "fields", "reason"),
    [
        ("nn.StereoJoin", {"disp_max": 2}, "another project's class"),
        ("nn.StereoJoin", {"disp_max": 2, "output_L": np.ones(0), "direction": 1}, "its direction"),
        ("nn.GenNoise", {"action": "zero"}, "not know: action"),
        ("nn.NoiseFill", {"sigma": 2}, "not know: sigma"),
        ("nn.NoiseFill", {"num_noise_channels": 1, "n_colors": 2}, "not know: n_colors"),
        ("nn.Convert", {"inputShape": "bchw", "outputShape": "bt"}, "no conversion from bchw to bt"),
    ],
)
def test_namesakes_and_unknown_settings_are_refused(name, fields, reason):
    with pytest.raises(t7fast.T7Error, match=reason):
        converted(name, **fields)


def test_an_affine_layer_whose_overwriting_shows_is_refused():
    affine = torch_class("inn.ConstAffine")(a=np.ones(2), b=np.ones(2), inplace=True)
    with pytest.raises(t7fast.T7Error, match="works in place"):
        converted("nn.ConcatTable", modules=[affine, torch_class("nn.Identity")()])
