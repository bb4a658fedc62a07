"""Models that the first release converted and pickled still compute what Torch7 did, and still train."""

import copy
import lzma
import pickle

import pytest
import torch
from support.listing import FIXTURES, case

import t7fast
from t7fast.compat import load_lua

RELEASED = FIXTURES / "released/v1"
BATCH_NORMS = (torch.nn.BatchNorm1d, torch.nn.BatchNorm2d, torch.nn.BatchNorm3d)


def unpickled(name):
    return pickle.loads(lzma.decompress((RELEASED / f"{name}.pickle.xz").read_bytes()))


MODELS = unpickled("models")


def leaves(value):
    return [leaf for item in value for leaf in leaves(item)] if isinstance(value, list | tuple) else [value]


def assert_computes(forward, saved):
    torch.testing.assert_close(forward(copy.deepcopy(saved["input"])), saved["output"], rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize("name", MODELS)
def test_the_output_is_torch7s(name):
    model = MODELS[name]["model"]
    assert_computes(model, MODELS[name])
    assert_computes(pickle.loads(pickle.dumps(model)), MODELS[name])
    assert repr(model).startswith(type(model).__name__)


@pytest.mark.parametrize("name", [name for name in MODELS if name != "one_hot"])  # It takes ids, and has no weights.
def test_backward_reaches_every_trained_parameter(name):
    saved = copy.deepcopy(MODELS[name])
    for part in saved["model"].modules():
        part.training = not isinstance(part, BATCH_NORMS)  # Some inputs are one sample, which has no statistics.
    inputs = [each.requires_grad_() for each in leaves(saved["input"]) if each.is_floating_point()]
    outputs = [each for each in leaves(saved["model"](saved["input"])) if each.requires_grad]
    sum(output.sum() for output in outputs).backward()
    parameters = [each for each in saved["model"].parameters() if each.requires_grad]
    assert all(parameter.grad is not None for parameter in parameters)
    gradients = [each.grad for each in inputs + parameters if each.grad is not None]
    assert gradients
    assert all(gradient.isfinite().all() for gradient in gradients)


def test_tied_weights_stay_tied():
    towers = MODELS["siamese"]["model"][0]
    assert towers[0][0].weight is towers[1][0].weight


def test_a_model_from_torch_save():
    saved = torch.load(RELEASED / "lstm.pt", weights_only=False)
    assert_computes(saved["model"], saved)


def test_a_pickled_graph_still_converts():
    assert_computes(t7fast.nn.to_torch(unpickled("long_graph")["model"]), MODELS["long_graph"])


def test_load_luas_modules():
    saved = unpickled("load_lua")["siamese"]
    assert (type(saved.model).__name__, saved.model.get(0).size()) == ("Sequential", 2)
    assert_computes(saved.model.evaluate().forward, saved)
    assert_computes(t7fast.nn.to_torch(saved.model), saved)


def test_load_luas_values():
    loaded = unpickled("load_lua")
    torch.testing.assert_close(dict(loaded["views"]), dict(load_lua(case("views.b64"))), rtol=0, atol=0)
    circle = loaded["objects"][0]
    assert (circle.torch_typename(), circle.radius, circle.itself is circle) == ("demo.Circle", 2, True)
    assert loaded["functions_luajit"].step.bytecode == t7fast.load(case("functions_luajit.b64"))["step"].bytecode
