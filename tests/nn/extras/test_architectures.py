"""Whole networks, built by their projects' own code, against Torch7's outputs and gradients."""

import copy
import lzma
import pickle

import numpy as np
import pytest
import torch
from support.listing import FIXTURES
from torch.utils._pytree import tree_leaves, tree_map

import t7fast
from t7fast import T7Error, torch_class
from t7fast.nn import state_dict, to_torch

SAVED = t7fast.loads(lzma.decompress((FIXTURES / "models/architectures.t7.xz").read_bytes()))
CASES = SAVED["cases"]
# Together they have every kind of module.
EXPORTED = """stn onmt_encoder_partly_fixed onmt_encoder_cnn onmt_decoder_concat onmt_generator dqn_gpu stochastic_depth
    crnn deep_mask sharp_mask deep_speech_cudnn6 neuraltalk2"""


def tensors(value):
    return tree_map(torch.tensor, value)


def assert_same(actual, expected):
    torch.testing.assert_close(actual, expected, rtol=2e-4, atol=2e-5)


def saved_gradients(model):
    """By the names of their weights. A weight that has no gradient in the file gets zeros."""
    model = copy.deepcopy(model)
    for layer in [each for _, each in t7fast.walk(model) if isinstance(each, t7fast.TorchObject)]:
        for name, gradient in (("weight", "gradWeight"), ("bias", "gradBias")):
            if name in layer:
                layer[name] = layer[gradient] if gradient in layer else np.zeros_like(layer[name])
    return tensors(state_dict(model))


@pytest.mark.parametrize("name", CASES)
def test_the_output_is_torch7s_also_from_the_state_dict_and_a_pickle(name):
    saved = CASES[name]
    module = to_torch(saved["model"])
    assert_same(module(tensors(saved["input"])), tensors(saved["output"]))
    for tensor in module.state_dict().values():
        tensor.zero_()
    module.load_state_dict(tensors(state_dict(saved["model"])))
    assert_same(pickle.loads(pickle.dumps(module))(tensors(saved["input"])), tensors(saved["output"]))


@pytest.mark.parametrize("name", [name for name, case in CASES.items() if "training" in case])
def test_training_has_torch7s_output_and_gradients(name):
    saved, training = CASES[name], CASES[name]["training"]
    module, given = to_torch(saved["model"], mode="train"), tensors(saved["input"])
    floats = {at: each.requires_grad_() for at, each in enumerate(tree_leaves(given)) if each.is_floating_point()}
    output = module(given)
    assert_same(output, tensors(training["output"]))
    torch.autograd.backward(tree_leaves(output), tree_leaves(tensors(training["gradOutput"])))
    gradients = saved_gradients(saved["model"])
    for key, weight in module.named_parameters():
        assert_same({key: torch.zeros_like(weight) if weight.grad is None else weight.grad}, {key: gradients[key]})
    if "gradInput" in training:
        expected = tree_leaves(tensors(training["gradInput"]))
        assert_same({at: each.grad for at, each in floats.items()}, {at: expected[at] for at in floats})


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", EXPORTED.split())
@torch.no_grad()
def test_a_trace_and_an_export_give_torch7s_output(name):
    module, given, expected = to_torch(CASES[name]["model"]), *tensors([CASES[name]["input"], CASES[name]["output"]])
    assert_same(torch.export.export(module, (given,)).module()(given), expected)
    leaves = tuple(tree_leaves(given))

    class Flat(torch.nn.Sequential):  # A trace takes no list that mixes tensors and lists.
        def forward(self, *leaves):
            remaining = iter(leaves)
            return self[0](tree_map(lambda _: next(remaining), given))

    assert_same(torch.jit.trace(Flat(module), leaves)(*leaves), expected)


def test_the_steps_of_an_opennmt_checkpoint_translate_as_opennmt_does():
    """Its decoder still holds the attention mask of a padded batch."""
    saved = SAVED["translation"]
    models = saved["models"]
    encoder, bridge = to_torch(models["encoder"]), to_torch(models["bridge"])
    decoder, generator = map(to_torch, models["decoder"]["modules"])
    states, context, attended = [torch.zeros(2, 4)] * 2, [], torch.zeros(2, 4)
    for words in tensors(saved["source"]):
        states = encoder([*states, words])
        context.append(states[-1])
    states = bridge(states)
    for words, expected in zip(tensors(saved["target"]), saved["scores"], strict=True):
        *states, attended = decoder([*states, words, torch.stack(context, 1), attended])
        assert_same(generator(attended), [tensors(expected)])


def test_an_old_opennmt_generator_gives_a_list_too():
    saved = CASES["onmt_generator"]
    words = saved["model"].net.modules[0]
    old = to_torch(torch_class("onmt.Generator")(net=words, modules=[words]))
    assert_same(old(tensors(saved["input"])), tensors(saved["output"][:1]))


def test_an_opennmt_bridge_of_none_gives_no_states():
    assert to_torch(torch_class("onmt.Bridge")(modules=[]))([torch.ones(1, 2)]) is None


@pytest.mark.parametrize("name", ["deep_mask", "sharp_mask"])
def test_deep_mask_takes_a_batch_of_another_size_than_it_was_trained_on(name):
    expected = tree_map(lambda each: each[:1], tensors(CASES[name]["output"]))
    assert_same(to_torch(CASES[name]["model"])(tensors(CASES[name]["input"])[:1]), expected)


def test_the_core_of_neuraltalk2_makes_one_step():
    saved = CASES["neuraltalk2"]
    model = to_torch(saved["model"])
    *states, _ = model.core([tensors(saved["input"][0]), *[torch.zeros(2, 4)] * model.state_count])
    *states, scores = model.core([model.lookup_table(torch.tensor([model.start] * 2)), *states])
    assert_same(scores, tensors(saved["output"][1]))


@pytest.mark.parametrize("name", ["neuraltalk2", "deep_mask", "sharp_mask"])
def test_a_module_that_a_fork_added_is_not_skipped(name):
    fork = copy.copy(CASES[name]["model"])
    fork["added"] = torch_class("nn.Linear")(weight=np.ones((2, 2), "f4"))
    assert "added.weight" in state_dict(fork)
    with pytest.raises(T7Error, match="it holds weights in added"):
        to_torch(fork)


@pytest.mark.parametrize(
    ("name", "fields", "reason"),
    [
        ("nn.AffineGridGeneratorBHWD", {"height": 2, "width": 2, "baseGrid": np.ones((2, 2, 3))}, "not stnbhwd's"),
        ("nn.SpatialReSamplingEx", {"mode": "average", "oheight": 2, "owidth": 2}, "only its bilinear mode"),
        ("nn.ResidualDrop", {"modules": []}, "another project's class"),
    ],
)
def test_a_variant_that_computes_something_else_is_refused(name, fields, reason):
    with pytest.raises(T7Error, match=reason):
        to_torch(torch_class(name)(**fields))
