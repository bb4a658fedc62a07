"""Networks from Element-Research's rnn and from torch/rnn compute what Torch7 computed."""

import copy
import pickle

import numpy as np
import pytest
import torch
from support.listing import FIXTURES

import t7fast
from t7fast import T7Error, torch_class
from t7fast.nn import carry_state, state_dict, to_torch

CASES = {
    f"{package}/{name}": saved
    for package in ("element", "torch_org")
    for name, saved in t7fast.load(FIXTURES / f"models/{package}_rnn.t7.xz").items()
}
# Their input is (steps, batch, ...), or a list of such steps, and so is their output.
FUSED = ["element/fast_lstm", "element/fast_lstm_graph", "element/language_model", "element/seq_lstm"]
FUSED += ["torch_org/fast_lstm", "torch_org/rec_stack", "torch_org/seq_lstm"]
UNFUSED = ["element/fast_lstm_edited", "element/peepholes", "element/gru", "element/recurrent", "element/mask_zero"]
UNFUSED += ["element/trim_zero", "element/seq_masked", "element/seq_lstm_projected", "torch_org/lookup_rnn"]


def each(function, value):
    return [each(function, item) for item in value] if isinstance(value, list | tuple) else function(value)


def tensors(value):
    return each(lambda array: torch.as_tensor(array).clone(), value)


def samples(sequence, rows):
    return [step[rows] for step in sequence] if isinstance(sequence, list) else sequence[:, rows]


def converted(name):
    saved = CASES[name]
    return to_torch(saved["model"]), tensors(saved["input"]), tensors(saved["output"])


def assert_close(got, expected):
    torch.testing.assert_close(tensors(got), expected, rtol=1e-4, atol=1e-5)


@pytest.mark.parametrize("name", CASES)
def test_every_call_gives_torch7s_first_output(name):
    module, given, expected = converted(name)
    assert_close(module(given), expected)
    with torch.no_grad():
        assert_close(module(given), expected)
    torch.testing.assert_close(given, tensors(CASES[name]["input"]), rtol=0, atol=0)


@pytest.mark.parametrize("name", CASES)
def test_the_state_dict_loads_strictly_and_the_module_pickles(name):
    module, given, expected = converted(name)
    for tensor in module.state_dict().values():
        tensor.zero_()
    module.load_state_dict({key: torch.from_numpy(value) for key, value in state_dict(CASES[name]["model"]).items()})
    assert_close(pickle.loads(pickle.dumps(module))(given), expected)


@pytest.mark.parametrize("name", [name for name in CASES if state_dict(CASES[name]["model"])])
def test_gradients_reach_every_parameter(name):
    module, given, _ = converted(name)
    sums = []
    each(lambda output: sums.append(output.square().sum()), module.train()(given))
    sum(sums).backward()
    assert all(parameter.grad is not None and parameter.grad.isfinite().all() for parameter in module.parameters())


@pytest.mark.parametrize("name", ["element/overwritten_state", "element/seq_lstm", "torch_org/rec_stack"])
def test_gradients_flow_back_through_the_steps(name):
    module, given, _ = converted(name)
    assert torch.autograd.gradcheck(module.double(), [given[:, :1].double().requires_grad_()], fast_mode=True)


def test_step_clones_and_states_are_not_weights():
    model = CASES["element/fast_lstm"]["model"]
    assert len(model["module"]["sharedClones"]) == 4
    assert [weight.shape for weight in state_dict(model).values()] == [(20, 2), (20,), (20, 5)]
    assert list(state_dict(CASES["element/seq_lstm_projected"]["model"])) == ["weight", "bias", "weightO"]


@pytest.mark.parametrize("name", FUSED + UNFUSED)
def test_any_batch_and_length(name):
    module, given, expected = converted(name)
    for rows in ([1], [2, 0, 1, 1, 0]):
        assert_close(module(samples(given[:3], rows)), samples(expected[:3], rows))


@pytest.mark.parametrize("name", FUSED + UNFUSED)
def test_carried_state_joins_the_parts_of_a_sequence(name):
    module, given, expected = converted(name)
    with carry_state():
        assert_close(module(given[:1]), expected[:1])
        assert_close(module(given[1:]), expected[1:])


def test_the_first_step_shares_its_weights_with_the_later_ones():
    module, _, _ = converted("element/recurrent")
    assert sorted(parameter.numel() for parameter in module.parameters()) == [5, 5, 5, 10, 25]


def test_a_projection_without_its_gradient_is_still_a_weight():
    saved = copy.deepcopy(CASES["element/seq_lstm_projected"])
    del saved["model"]["gradWeightO"]
    assert_close(to_torch(saved["model"])(tensors(saved["input"])), tensors(saved["output"]))


def test_a_repeater_from_2015():
    saved = CASES["element/repeater"]
    old = torch_class("nn.Repeater")(rnn=saved["model"]["module"], nStep=3)
    assert_close(to_torch(old)(tensors(saved["input"])), tensors(saved["output"]))


def test_a_layer_outside_a_sequencer_takes_one_step():
    sequencer, given, expected = converted("element/fast_lstm")
    with carry_state():
        assert_close([sequencer[0](step) for step in given], expected)


@pytest.mark.parametrize("name", [*FUSED[1:4], "torch_org/rec_stack", "element/trim_zero", "element/seq_masked"])
def test_export_with_any_batch_uses_torchs_lstm_where_it_can(name):
    module, given, expected = converted(name)
    batch = torch.export.Dim.DYNAMIC
    shapes = [{0: batch}] * len(given) if isinstance(given, list) else {1: batch}
    program = torch.export.export(module, (given,), dynamic_shapes=(shapes,))
    assert any(node.target is torch.ops.aten.lstm.input for node in program.graph.nodes) == (name in FUSED)
    assert_close(program.module()(samples(given, [2, 1])), samples(expected, [2, 1]))


@pytest.mark.parametrize("name", ["nn.LSTM", "nn.GRU", "nn.SeqLSTM", "nn.SeqGRU", "nn.MaskZero", "nn.Recurrent"])
def test_another_projects_class_is_refused(name):
    with pytest.raises(T7Error, match="another project's class"):
        to_torch(torch_class(name)(weight=np.ones((2, 2))))


def test_a_mask_that_torch7_was_told_is_refused_until_the_user_chooses():
    saved = CASES["torch_org/seq_masked"]
    model = copy.deepcopy(saved["model"])
    model["modules"][0]["v2"] = True
    with pytest.raises(T7Error, match=r"modules/0: nn\.SeqLSTM: it needs a mask from setZeroMask"):
        to_torch(model)


def test_trimming_around_a_state_is_refused():
    cell = CASES["element/bare_cell"]["model"]
    with pytest.raises(T7Error, match="from one sample to another"):
        to_torch(torch_class("nn.TrimZero")(modules=[cell], nInputDim=1))


def test_a_step_layer_without_its_network_is_refused():
    with pytest.raises(T7Error, match="it holds 0 modules"):
        to_torch(torch_class("nn.GRU")(step=1, outputSize=2))


def test_weights_that_do_not_fit_are_refused():
    model = copy.deepcopy(CASES["element/seq_lstm_projected"]["model"])
    del model["weightO"]
    with pytest.raises(T7Error, match="do not fit 3 outputs"):
        to_torch(model)


@pytest.mark.parametrize(("name", "message"), [("seq_lstm", r"\(steps, batch, 2\)"), ("mask_zero", "a batch of them")])
def test_a_wrong_shape_is_named(name, message):
    module, given, _ = converted(f"element/{name}")
    with pytest.raises(ValueError, match=message):
        module(given.unsqueeze(0))
