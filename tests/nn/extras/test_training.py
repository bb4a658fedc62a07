"""Fine-tuning takes Torch7's step, or is refused."""

import copy
import lzma
import pickle

import numpy as np
import pytest
import torch
from support.listing import FIXTURES

import t7fast
from t7fast import LuaFunction, T7Error, torch_class
from t7fast.nn import state_dict, to_torch

CASES = t7fast.loads(lzma.decompress((FIXTURES / "models/training.t7.xz").read_bytes()))
EMPTY = CASES["empty_parameters"]["model"].modules[1]["parameters"]
UNKNOWN = LuaFunction(b"")


def tensor(array):
    return torch.from_numpy(np.array(array))


def chain(*modules, **fields):
    return torch_class("nn.Sequential")(modules=list(modules), **fields)


def linear(**fields):
    return torch_class("nn.Linear")(**{"weight": np.eye(3, dtype="f4"), "bias": np.ones(3, "f4"), **fields})


def batch_norm(**fields):
    values = {name: np.ones(3, "f4") for name in ("weight", "bias", "running_mean", "running_var")}
    return torch_class("nn.BatchNormalization")(**values, **fields)


@pytest.mark.parametrize("name", CASES)
def test_one_step_is_torch7s(name):
    case = CASES[name]
    module = pickle.loads(pickle.dumps(to_torch(case["model"]))).train()
    output = module(tensor(case["input"]))
    torch.testing.assert_close(output, tensor(case["output"]))
    output.backward(tensor(case["grad_output"]))
    torch.optim.SGD(module.parameters(), 0.1).step()
    got, wanted = module.state_dict(), state_dict(case["after"])
    assert set(got) == set(wanted)
    for key in got:
        if "num_batches" not in key:
            torch.testing.assert_close(got[key], tensor(wanted[key]), msg=key)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", ["weight_norm_conv", "linear_weight_norm", "l1", "reversal", "clip", "frozen_norm"])
def test_it_traces_and_exports(name):
    module, given = to_torch(CASES[name]["model"]), tensor(CASES[name]["input"])
    for captured in torch.jit.trace(module, given), torch.export.export(module, (given,)).module():
        torch.testing.assert_close(captured(given), tensor(CASES[name]["output"]))


def test_a_normalized_weight_loads_into_a_plain_layer():
    case = CASES["weight_norm_conv"]
    port = torch.nn.Sequential(torch.nn.Conv2d(3, 3, 1), torch.nn.Conv2d(3, 2, (2, 3)))
    t7fast.nn.load_into(port, case["model"], tensor(case["input"]))
    torch.testing.assert_close(port(tensor(case["input"])), tensor(case["output"]))


def test_a_penalty_leaves_no_hook_on_the_callers_tensor():
    module, given = to_torch(torch_class("nn.L1Penalty")(l1weight=2)), torch.ones(1, requires_grad=True)
    module(given).backward()
    (given * 1).backward()
    assert given.grad == 3 + 1


def test_an_empty_evaluate_keeps_a_layer_in_training():
    dropout = torch_class("nn.Dropout")(p=0.5, v2=True, train=True, evaluate=EMPTY)
    assert set(to_torch(chain(dropout))(torch.ones(200)).tolist()) == {0, 2}
    given = torch.arange(12.0).reshape(4, 3)
    torch.testing.assert_close(to_torch(chain(batch_norm(train=True), evaluate=EMPTY))(given).mean(0), torch.ones(3))


def test_an_unknown_switch_refuses_only_the_mode_that_it_sets():
    model = chain(linear(evaluate=UNKNOWN), batch_norm(train=True, evaluate=UNKNOWN))
    with pytest.raises(T7Error, match=r"1 layer.*\n  modules/1: .* its field evaluate"):
        to_torch(model)
    assert to_torch(model, mode="train").training
    model = chain(batch_norm(train=False, training=UNKNOWN))
    assert not to_torch(model).training
    with pytest.raises(T7Error, match="its field training"):
        to_torch(model, mode="train")


def tied_to_a_frozen_layer():
    first = linear(accGradParameters=EMPTY)
    return chain(first, linear(weight=first.weight))


@pytest.mark.parametrize(
    ("model", "reason"),
    [
        (chain(linear(), linear(accGradParameters=UNKNOWN)), "its field accGradParameters"),
        (chain(linear(), torch_class("nn.Tanh")(updateGradInput=UNKNOWN)), "its field updateGradInput"),
        (chain(linear(), chain(linear(), backward=EMPTY, accGradParameters=EMPTY)), "its field backward"),
        # Torch7 trained these under `backward`, and not in a graph.
        (chain(linear(), batch_norm(accGradParameters=EMPTY)), "its field accGradParameters"),
        (chain(linear(), chain(linear(), accGradParameters=EMPTY)), "the enclosing nn.Sequential's field"),
        (chain(linear(), batch_norm(train=False, training=UNKNOWN)), "its field training"),
        (chain(linear(), linear(frozen=True)), "its field frozen"),
        (chain(linear(), linear(mask=np.eye(3, dtype="f4"))), "its field mask"),
        (tied_to_a_frozen_layer(), "only one of the two is frozen"),
    ],
)
def test_an_unknown_step_refuses_training_and_not_inference(model, reason):
    module = pickle.loads(pickle.dumps(to_torch(model)))
    assert (module(torch.ones(2, 3)).shape, set(module.state_dict())) == ((2, 3), set(state_dict(model)))
    assert not any(weight.requires_grad for weight in module.parameters())
    with pytest.raises(T7Error, match=f"at modules/1.*{reason}"):
        module.train()


def test_methods_that_change_no_step_leave_a_model_trainable():
    optnet = LuaFunction(b"\x1bLJ\x02...Backward pass disabled!")
    branches = torch_class("nn.Concat")(dimension=1, modules=[linear(), linear(updateGradInput=EMPTY)])
    shared = linear(accUpdateGradParameters=UNKNOWN, updateGradInput=optnet, training=EMPTY, reset=UNKNOWN)
    model = chain(branches, torch_class("nn.Tanh")(accGradParameters=UNKNOWN), shared, getParameters=UNKNOWN)
    assert all(weight.requires_grad for weight in to_torch(model).train().parameters())


@pytest.mark.parametrize("mono", [False, True])
def test_lazy_dropout_keeps_its_mask_until_the_backward_pass(mono):
    module = to_torch(torch_class("nn.Dropout")(p=0.5, v2=True, lazy=True, mono=mono)).train()
    given = torch.ones(2, 100)
    first, second = module(given), module(given)
    assert (torch.equal(first, second), torch.equal(*first)) == (True, mono)
    copy.deepcopy(module)
    first.sum().backward()
    assert not torch.equal(first, module(given))


def test_shake_shake_draws_anew_for_the_gradient():
    first, second = torch.ones(50, 1, requires_grad=True), torch.zeros(50, 1, requires_grad=True)
    output = to_torch(torch_class("w2nn.ShakeShakeTable")()).train()([first, second])
    output.sum().backward()
    torch.testing.assert_close(first.grad + second.grad, torch.ones(50, 1))
    assert not torch.allclose(2 * first.grad, output)
