"""In-place layers show where they did in Torch7, and neither autograd nor the caller suffers from them.

For a longer run, write more networks with fixtures/make/random_networks.lua, and name the file in T7FAST_NETWORKS.
"""

import copy
import os
import pickle

import pytest
import torch
from support.cost import assert_linear
from support.listing import FIXTURES

import t7fast
from t7fast import torch_class
from t7fast.nn import to_torch
from t7fast.nn._network import overwriting, reuse
from t7fast.nn._network.structure import Structure

CASES = t7fast.load(os.environ.get("T7FAST_NETWORKS", FIXTURES / "models/random_networks.t7.xz"))
REUSING = t7fast.load(FIXTURES / "models/reusing_networks.t7.xz")


def tensors(value, *, requires_grad=False):
    if isinstance(value, list):
        return [tensors(item, requires_grad=requires_grad) for item in value]
    return torch.tensor(value, requires_grad=requires_grad)


def leaves(value):
    return [leaf for item in value for leaf in leaves(item)] if isinstance(value, list) else [value]


def layer(name, *modules, **fields):
    return torch_class(f"nn.{name}")(**fields, **({"modules": list(modules)} if modules else {}))


@pytest.mark.parametrize(("gradients", "pools_all"), [(False, False), (True, False), (True, True)])
@pytest.mark.parametrize("number", range(len(CASES)))
def test_a_random_network_computes_what_torch7_did(number, gradients, pools_all, monkeypatch):
    if pools_all:  # As the trace does with wide tables.
        monkeypatch.setattr(overwriting, "MAX_ALIASES", 1)
    saved = CASES[number]
    module, given = to_torch(saved["model"]), tensors(saved["input"], requires_grad=gradients)
    with torch.set_grad_enabled(gradients):
        output = module.forward(given)
    torch.testing.assert_close(output, tensors(saved["output"]), rtol=1e-4, atol=1e-4)
    if gradients:
        for result in output, module.train()(given):
            sum(leaf.sum() for leaf in leaves(result)).backward()
    torch.testing.assert_close(given, tensors(saved["input"]), rtol=0, atol=0)


def test_a_network_that_reuses_layers_computes_what_torch7_did_or_is_refused():
    refusals = []
    for saved in REUSING:
        try:
            module, given = to_torch(saved["model"]), tensors(saved["input"], requires_grad=True)
        except t7fast.T7Error as error:
            refusals.append(str(error))
            continue
        output = module(given)
        torch.testing.assert_close(output, tensors(saved["output"]), rtol=1e-4, atol=1e-4)
        sum(leaf.sum() for leaf in leaves(output)).backward()
    assert 0 < len(refusals) < 0.6 * len(REUSING)
    assert all("used in several places" in each for each in refusals)


@pytest.mark.parametrize("shared", [layer("Tanh"), layer("ReLU", inplace=True), layer("View", size=[2])])
def test_one_output_for_two_branches_is_refused_until_each_has_its_own(shared):
    with pytest.raises(t7fast.T7Error, match=r"modules/1: nn\.\w+: this one object is used in several places"):
        to_torch(layer("ParallelTable", layer("Identity"), shared, shared))
    first, second = to_torch(layer("ParallelTable", shared, copy.deepcopy(shared)))([torch.ones(2), torch.zeros(2)])
    assert first.all() > second.any()


@pytest.mark.parametrize("inplace", [False, True])
def test_reuse_that_changes_nothing_converts(inplace):
    relu, negate = layer("ReLU", inplace=inplace), layer("MulConstant", constant_scalar=-1)
    chain = layer(
        "Sequential", negate, relu, layer("Identity"), relu, layer("AddConstant", constant_scalar=-1), negate, relu
    )
    assert to_torch(chain)(torch.tensor([-3.0, -0.5, 2])).tolist() == [0, 0.5, 1]


def test_an_in_place_layer_runs_once_for_each_replica():
    chain = layer("Sequential", layer("Replicate", nfeatures=3), layer("MulConstant", constant_scalar=2, inplace=True))
    assert to_torch(chain)(torch.ones(1)).tolist() == [[8], [8], [8]]


@pytest.mark.parametrize("overwrites_in_reversed_branch", [False, True])
def test_only_its_own_branch_gets_a_reversed_gradient(overwrites_in_reversed_branch):
    reversal, relu = layer("GradientReversal", **{"lambda": 3}), layer("ReLU", inplace=True)
    branches = (
        (layer("Sequential", reversal, relu), layer("Identity")) if overwrites_in_reversed_branch else (reversal, relu)
    )
    given = torch.tensor([-1.0, 1.0], requires_grad=True)
    outputs = to_torch(layer("ConcatTable", *branches))(given)
    assert [each.tolist() for each in outputs] == [[0, 1], [0, 1]]
    sum(outputs).sum().backward()
    assert given.grad.tolist() == ([1, -2] if overwrites_in_reversed_branch else [-3, -2])  # As in Torch7.


def overwritten_later():
    fork = layer("ConcatTable", layer("Identity"), layer("Identity"), layer("Identity"))
    readers = layer("ParallelTable", layer("Square"), layer("ELU", inplace=True), layer("Tanh"))
    return layer("Sequential", layer("Tanh"), fork, readers, layer("CMulTable"))


def test_gradients_are_right_when_a_value_is_overwritten_after_it_was_read():
    given = torch.linspace(-2, 2, 6, dtype=torch.float64, requires_grad=True)
    assert torch.autograd.gradcheck(to_torch(overwritten_later()), [given])


def test_overwriting_survives_pickling_and_export():
    module, given = pickle.loads(pickle.dumps(to_torch(overwritten_later()))), torch.linspace(-2, 2, 6)
    written = torch.nn.functional.elu(given.tanh())
    for each in module, torch.export.export(module, (given,)).module():
        torch.testing.assert_close(each(given), given.tanh().square() * written * written.tanh())


def test_a_container_called_alone_spares_its_input():
    fork = layer("ConcatTable", layer("ReLU", inplace=True), layer("Identity"))
    given = torch.tensor([-1.0, 1.0])
    outputs = to_torch(layer("Sequential", layer("Tanh"), fork))[1](given)
    assert [each.tolist() for each in (given, *outputs)] == [[-1, 1], [0, 1], [0, 1]]


def test_replicas_can_be_overwritten():
    branch = layer("Sequential", layer("Replicate", nfeatures=2), layer("ReLU", inplace=True))
    outputs = to_torch(layer("ConcatTable", branch, layer("Identity")))(torch.tensor([-1.0, 1.0]))
    assert [each.tolist() for each in outputs] == [[[0, 1], [0, 1]], [0, 1]]


def test_overwriting_that_does_not_show_costs_nothing():
    module = to_torch(FIXTURES / "models/resnet.t7")
    assert not any(part._forward_hooks or type(part).__name__ == "InPlace" for part in module.modules())


def wide(container, count, name, **fields):
    return layer(container, *(layer(name, **fields) for _ in range(count)))


def test_a_wide_table_whose_overwriting_does_not_show_costs_nothing():
    branches = [layer("Sequential", layer("Tanh"), layer("ReLU", inplace=True)) for _ in range(50)]
    module = to_torch(layer("Sequential", layer("ConcatTable", *branches), wide("ParallelTable", 50, "Tanh")))
    assert not any(type(part).__name__ == "InPlace" for part in module.modules())


@pytest.mark.parametrize(
    "readers",
    [
        lambda n: [wide("MapTable", n, "ReLU", inplace=True)],
        lambda n: [wide("ParallelTable", n, "Replicate"), wide("ConcatTable", n, "CAddTable", inplace=True)],
        lambda n: [layer("ConcatTable", layer("Identity"), layer("CAddTable")) for _ in range(n)],
    ],
)
def test_wide_tables_are_traced_in_linear_time(readers):
    def trace(network):
        overwriting.Overwriting(Structure()).trace(network)
        reuse.harmful_reuse(Structure(), network)

    assert_linear(trace, lambda n: layer("Sequential", wide("ConcatTable", n, "Tanh"), *readers(n)), 64)
