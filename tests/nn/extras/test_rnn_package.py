"""Networks from Element-Research's rnn and from torch/rnn compute what Torch7 computed."""

import copy
import io
import pickle

import numpy as np
import pytest
import torch
from support.listing import FIXTURES

import t7fast
from t7fast import T7Error, torch_class
from t7fast.compat.legacy import load_lua
from t7fast.nn import carry_state, state_dict, to_torch

CASES = {
    f"{package}/{name}": saved
    for package in ("element", "torch_org")
    for name, saved in t7fast.load(FIXTURES / f"models/{package}_rnn.t7.xz").items()
}
BARE_CELL = CASES.pop("element/bare_cell")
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


@pytest.mark.parametrize("name", ["element/fast_lstm", "element/gru", "element/recurrent", "torch_org/rec_stack"])
def test_a_step_outside_carry_state_is_refused(name):
    sequencer, given, _ = converted(name)
    for step in sequencer[0], pickle.loads(pickle.dumps(sequencer[0])):
        with pytest.raises(RuntimeError, match="carry_state"):
            step(given[0])


class Step(torch.nn.Module):
    def __init__(self, cell):
        super().__init__()
        self.cell = cell

    def forward(self, x, h, c):
        with carry_state({self.cell: [h, c]}) as states:
            self.cell(x)
        return tuple(states[self.cell])


TRACERS = [torch.jit.trace, lambda module, given: torch.export.export(module, given).module()]
quiet_tracer = pytest.mark.filterwarnings("ignore::torch.jit.TracerWarning", "ignore::DeprecationWarning")


@quiet_tracer
@pytest.mark.parametrize("trace", TRACERS)
def test_a_step_is_traced_only_with_its_state_as_an_input(trace):
    sequencer, given, expected = converted("element/fast_lstm")
    with carry_state(), pytest.raises(RuntimeError, match="one fixed state"):
        trace(sequencer[0], (given[0],))
    state = torch.zeros_like(expected[0]), torch.zeros_like(expected[0])
    step = trace(Step(sequencer[0]), (given[0], *state))
    for x, output in zip(given, expected, strict=True):
        state = step(x, *state)
        assert_close(state[0], output)


@quiet_tracer
@pytest.mark.parametrize("name", [*FUSED, "element/gru", "element/trim_zero", "torch_org/seq_blstm"])
def test_a_trace_passes_its_default_checks(name):
    module, given, expected = converted(name)
    assert_close(torch.jit.trace(module, (given,))(given), expected)


@quiet_tracer
@pytest.mark.parametrize("name", ["element/language_model", "element/overwritten_state", "element/gru"])
def test_a_trace_of_unrolled_steps_refuses_a_longer_sequence(name):
    module, given, _ = converted(name)
    traced = torch.jit.trace(module, (given[:2],))
    with pytest.raises(RuntimeError, match=r"unflatten|Expected 2 elements"):
        traced(given)


def test_load_luas_modules_carry_state_too():
    saved = CASES["element/fast_lstm"]
    chain = torch_class("nn.Sequential")(modules=[saved["model"]["module"]])
    model, given = load_lua(io.BytesIO(t7fast.dumps(chain)), unknown_classes=True), tensors(saved["input"])
    with carry_state():
        assert_close([model.forward(step) for step in given], tensors(saved["output"]))
    with pytest.raises(RuntimeError, match="carry_state"):
        model.forward(given[0])


def test_a_backward_half_starts_each_call_anew():
    module, given, _ = converted("torch_org/bi_sequencer")
    forwards, backwards = module[0][0]
    with carry_state():
        module(given[:2])
        rest = module(given[2:])
    torch.testing.assert_close(rest, forwards(given)[2:] + backwards(given[2:]))


@pytest.mark.parametrize(
    ("name", "field", "in_table"),
    [
        ("element/seq_lstm", "userPrevCell", False),
        ("element/gru", "userPrevOutput", False),
        ("torch_org/rec_lstm", "startState", True),
    ],
)
def test_a_saved_start_state_is_refused_unless_it_is_zero(name, field, in_table):
    model = copy.deepcopy(CASES[name]["model"])
    layer, state = model["modules"][0] if "modules" in model else model, np.zeros((3, 5), np.float32)
    layer[field] = [state, state] if in_table else state
    assert_close(to_torch(model)(tensors(CASES[name]["input"])), tensors(CASES[name]["output"]))
    state += 1
    with pytest.raises(T7Error, match=f"from the state in {field}"):
        to_torch(model)


def test_one_mapped_layer_does_not_hand_its_state_from_item_to_item():
    module, given = to_torch(torch_class("nn.MapTable")(modules=[BARE_CELL["model"]])), tensors(BARE_CELL["input"])
    with carry_state():
        assert_close(module([given]), [tensors(BARE_CELL["output"])])
        with pytest.raises(ValueError, match="states of 1 items"):
            module([given, given])


def test_a_norm_stabilizer_adds_its_penalty_also_for_steps_that_the_loss_ignores():
    stabilizer = torch_class("nn.NormStabilizer")(step=1, beta=0.5)
    module = to_torch(torch_class("nn.Sequencer")(module=stabilizer)).train()
    steps = torch.linspace(-1, 2, 24).view(4, 3, 2).requires_grad_()
    penalty = 0.5 * steps.norm(dim=2).diff(dim=0).square().mean(1).sum()
    losses = module(list(steps))[-1].sum(), steps[-1].sum() + penalty
    torch.testing.assert_close(*(torch.autograd.grad(loss, steps) for loss in losses))


def test_batch_statistics_count_no_trimmed_sample():
    norm = torch_class("nn.BatchNormalization")(running_mean=np.zeros(1), running_var=np.ones(1), eps=1e-9, momentum=1)
    module = to_torch(torch_class("nn.TrimZero")(modules=[norm], nInputDim=1)).train()
    assert_close(module(torch.tensor([[1.0], [0], [3]]).double()), torch.tensor([[-1.0], [0], [1]]).double())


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
    with pytest.raises(T7Error, match="from one sample to another"):
        to_torch(torch_class("nn.TrimZero")(modules=[BARE_CELL["model"]], nInputDim=1))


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
