"""Converted networks compute what Torch7 computed, and are ordinary PyTorch modules."""

import copy
import io
import pickle

import numpy as np
import pytest
import safetensors.torch
import torch
from support.listing import FIXTURES, ROOT, case
from support.writer import Function, Instance, encode

import t7fast
from t7fast import torch_class
from t7fast.nn import register, state_dict, to_torch
from t7fast.nn._layers.registry import BUILT_IN_CONVERTERS
from t7fast.nn._network.catalogue import KEYS_BY_NAME
from t7fast.nn._network.catalogue.classes import CLASSES

NETWORKS = ["face", "lstm", "resnet", "siamese", "style", "unet", "vgg"]
SAVED = {name: t7fast.load(FIXTURES / f"models/{name}.t7") for name in [*NETWORKS, "layers", "settings", "quirks"]}
CASES = (
    {name: SAVED[name] for name in NETWORKS}
    | SAVED["layers"]
    | SAVED["quirks"]
    | {f"more_{name}": each for name, each in SAVED["settings"].items()}
)


def tensors(value):
    return [tensors(item) for item in value] if isinstance(value, list | tuple) else torch.as_tensor(value).clone()


def total(value):
    return sum(map(total, value)) if isinstance(value, list) else (value * torch.rand_like(value)).sum()


def assert_computes(module, saved):
    torch.testing.assert_close(tensors(module(tensors(saved["input"]))), tensors(saved["output"]), rtol=1e-4, atol=1e-4)


def layer(name, **fields):
    return torch_class(name)(**fields)


@pytest.mark.parametrize("name", CASES)
def test_the_output_is_torch7s(name):
    module, given = to_torch(CASES[name]["model"]), tensors(CASES[name]["input"])
    assert not any(part.training for part in module.modules())
    assert_computes(module, CASES[name])
    module(given)
    torch.testing.assert_close(given, tensors(CASES[name]["input"]), rtol=0, atol=0)  # The caller's input is spared.


@pytest.mark.parametrize("name", CASES)
def test_the_state_dict_loads_strictly(name):
    state, module = state_dict(CASES[name]["model"]), to_torch(CASES[name]["model"])
    assert state.keys() == module.state_dict().keys()
    for tensor in module.state_dict().values():
        tensor.zero_()
    module.load_state_dict({key: torch.from_numpy(value) for key, value in state.items()})
    assert_computes(pickle.loads(pickle.dumps(module)), CASES[name])


@pytest.mark.parametrize("name", [*NETWORKS, *(name for name in CASES if "overwrite" in name), "unpool", "conv_map"])
def test_gradients_reach_every_parameter(name):
    module, given = to_torch(CASES[name]["model"]).train(), tensors(CASES[name]["input"])
    if torch.is_tensor(given):
        given.requires_grad_()
    total(module(given)).backward()
    assert all(parameter.grad is not None and parameter.grad.isfinite().all() for parameter in module.parameters())


@pytest.mark.filterwarnings("ignore::torch.jit.TracerWarning", "ignore::DeprecationWarning")
@pytest.mark.parametrize("name", NETWORKS)
def test_export_and_trace_use_only_built_in_operators(name):
    module, given = to_torch(FIXTURES / f"models/{name}.t7"), (tensors(CASES[name]["input"]),)
    program = torch.export.export(module, given)
    calls = [node.target for node in program.graph.nodes if node.op == "call_function"]
    assert {getattr(call, "namespace", call.__module__) for call in calls} <= {"aten", "_operator"}
    assert_computes(program.module(), CASES[name])
    archive = io.BytesIO()
    torch.jit.save(torch.jit.trace(module, given), archive)
    assert_computes(torch.jit.load(io.BytesIO(archive.getvalue())), CASES[name])
    with pytest.raises(t7fast.NotT7Error, match="only PyTorch's own operators"):
        t7fast.loads(archive.getvalue())


def test_standard_layers_are_used():
    kinds = [type(part) for part in to_torch(CASES["resnet"]["model"])]
    assert kinds[:3] + kinds[-1:] == [torch.nn.Conv2d, torch.nn.BatchNorm2d, torch.nn.ReLU, torch.nn.Linear]
    assert type(to_torch(CASES["more_instance_norm_2016"]["model"])) is torch.nn.InstanceNorm2d


def test_weights_are_aligned_copies_of_the_stored_dtype():
    loaded = t7fast.load(case("nn_flattened.b64"), mmap=True)
    random_state, module = torch.get_rng_state(), to_torch(loaded)
    assert torch.equal(random_state, torch.get_rng_state())
    assert module[0].weight.dtype == torch.float32
    assert all(weight.data_ptr() % 16 == 0 for weight in module.parameters())
    assert not np.shares_memory(module[0].weight.detach().numpy(), loaded.modules[0].weight)


def test_tied_weights_stay_tied():
    towers = to_torch(CASES["siamese"]["model"])[0]
    assert towers[0][0].weight is towers[1][0].weight
    encoder, decoder = to_torch(CASES["more_tied_transpose"]["model"])
    encoder.weight.data[1, 2] = 42
    assert decoder.weight[2, 1] == 42


@pytest.mark.parametrize("name", ["nn_dataparallel.b32", "nn_gpu.ascii"])
def test_wrappers_give_the_module_inside(name):
    module = to_torch(t7fast.open(case(name)))
    assert (type(module), module.weight.shape, state_dict(case(name)).keys()) == (
        torch.nn.Linear,
        (3, 2),
        {"weight", "bias"},
    )


def test_an_even_lrn_window_has_its_extra_channel_after_the_centre():
    module = to_torch(layer("cudnn.SpatialCrossMapLRN", size=2, alpha=2, beta=1, K=0))
    assert module(torch.tensor([1.0, 2.0]).reshape(2, 1, 1)).flatten().tolist() == pytest.approx([1 / 5, 2 / 4])


def test_dropout_keeps_its_expected_value_while_training():
    module = to_torch(layer("nn.SpatialDropout", p=0.25))
    dropped = module.train()(torch.ones(50, 100, 2, 2))
    assert set(dropped.mean((2, 3)).unique().round(decimals=4).tolist()) == {0, 1}
    assert dropped.mean() == pytest.approx(module.eval()(torch.ones(1, 1, 1)).item(), abs=0.05)


def test_a_tensor_is_not_taken_for_a_table():
    with pytest.raises(TypeError, match="takes a list"):
        to_torch(layer("nn.CAddTable"))(torch.ones(2, 3))


def test_every_unsupported_layer_is_listed():
    t7fast.register_class("test.FancyLinear", parent="nn.Linear")
    loop = layer("nn.Sequential")
    loop.modules = [loop]
    patched = t7fast.loads(encode(Instance("nn.Tanh", {"updateOutput": Function(b"", [])})))
    inside = [
        layer("nn.Tanh"),
        layer("my.Box", modules=[layer("my.Inner")]),
        layer("test.FancyLinear", weight=np.ones((1, 1))),
        layer("nn.SpatialConvolution"),
        loop,
        patched,
        5,
    ]
    with pytest.raises(t7fast.T7Error, match=r"@t7fast\.nn\.register\('my\.Box'\)") as caught:
        to_torch({"net": layer("nn.Sequential", modules=inside)})
    assert str(caught.value).splitlines()[:8] == [
        "7 layers cannot be converted:",
        "  net/modules/1: my.Box",
        "  net/modules/1/modules/0: my.Inner",
        "  net/modules/2: test.FancyLinear",
        "  net/modules/3: nn.SpatialConvolution: it lacks the field 'nInputPlane'",
        "  net/modules/4/modules/0: nn.Sequential: it contains itself",
        "  net/modules/5: nn.Tanh: its forward pass is a Lua function: updateOutput",
        "  net/modules/6: 5: it is not a layer",
    ]


def test_a_registered_converter_can_convert_what_is_inside():
    linear = layer("nn.Linear", weight=np.ones((2, 2), np.float32))
    model = layer("nn.Sequential", modules=[linear, layer("my.Twice", modules=[copy.copy(linear)])])
    register("my.Twice")(lambda twice: torch.nn.Sequential(*[to_torch(twice.modules[0])] * 2))
    module = to_torch(model)
    assert (module(torch.ones(2)).tolist(), module[1][0].weight is module[0].weight) == ([8, 8], True)
    register("my.Twice")(lambda twice: twice.missing)
    with pytest.raises(AttributeError, match="missing"):
        to_torch(model)


def test_a_checkpoint_must_hold_exactly_one_network():
    first, second = layer("nn.Tanh"), layer("nn.Sigmoid")
    assert (
        type(to_torch({"nets": [first], "same": first, "loss": layer("nn.MSECriterion", gradInput=[])}))
        is torch.nn.Tanh
    )
    with pytest.raises(t7fast.T7Error, match=r"G \(nn.Tanh\), D \(nn.Sigmoid\)"):
        to_torch({"G": first, "D": second})
    with pytest.raises(t7fast.T7Error, match="no network"):
        to_torch(FIXTURES / "train.t7")


def test_convert_writes_the_weights(cli, tmp_path):
    path = FIXTURES / "models/siamese.t7"
    assert cli("convert", path, tmp_path / "w.safetensors", "--weights") == (0, "", "")
    module = to_torch(path)
    module[0][0][0].weight.data.zero_()
    module.load_state_dict(safetensors.torch.load_file(tmp_path / "w.safetensors"))
    assert_computes(module, CASES["siamese"])


def test_the_manual_lists_exactly_the_supported_layers():
    to_torch(layer("nn.Tanh"))
    table = (ROOT / "docs/models.md").read_text(encoding="utf-8").split("## Supported layers")[1].split("\n## ")[0]
    cells = [row.split("|")[2:4] for row in table.splitlines() if row.startswith("| ")][1:]
    listed = {
        name.strip("` ") if "`" in name else f"{package}.{name.strip()}"
        for row in cells
        for package, cell in zip(("nn", "cudnn"), row, strict=True)
        for name in cell.split(",")
        if name.strip()
    }
    assert listed == set(KEYS_BY_NAME)


def test_every_class_but_a_wrapper_has_a_converter():
    assert set(BUILT_IN_CONVERTERS) == {key for key, facts in CLASSES.items() if facts.unwrap is None}


def test_no_class_is_in_the_catalogue_twice():
    assert all(len({CLASSES[key].fields for key in keys}) == len(keys) for keys in KEYS_BY_NAME.values())


@pytest.mark.parametrize("name", sorted(name for name in CASES if name.startswith("more_overwrite_")))
def test_gradients_are_the_true_ones_where_a_value_is_overwritten(name):
    """Torch7's are not: its other branches take no notice of the layer that changed their input."""
    given = tensors(CASES[name]["input"]).double().requires_grad_()
    module = to_torch(CASES[name]["model"]).double()
    assert torch.autograd.gradcheck(lambda x, *weights: tuple(module(x)), [given, *module.parameters()])


@pytest.mark.parametrize("fields", [{}, {"_type": "torch.CudaTensor"}])
def test_old_and_cuda_square_roots_add_eps(fields):
    assert to_torch(layer("nn.Sqrt", eps=4, **fields))(torch.tensor([0.0, 5.0])).tolist() == [2, 3]


@pytest.mark.parametrize("scale", [1, 2, 3, 41, 47, 55, 61, 64])
def test_nearest_upsampling_repeats_each_pixel(scale):
    given = torch.arange(14.0).reshape(1, 2, 7)
    output = to_torch(layer("nn.SpatialUpSamplingNearest", scale_factor=scale))(given)
    assert torch.equal(output, torch.kron(given, torch.ones(1, scale, scale)))


@pytest.mark.parametrize(
    ("name", "fields"),
    [
        ("nn.HardTanh", {"min_val": 1, "max_val": 1}),
        ("cudnn.ClippedReLU", {"ceiling": 0}),
        ("nn.LookupTable", {"weight": np.ones((2, 2), "f4"), "paddingValue": "first"}),
    ],
)
def test_odd_settings_are_refused_by_name(name, fields):
    with pytest.raises(t7fast.T7Error, match=f"the top level: {name}: its"):
        to_torch(layer(name, **fields))
