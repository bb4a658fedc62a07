"""A converted model serves several threads, and runs every layer that it lets you add."""

import copy
import io
import operator
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
from support.listing import FIXTURES

import t7fast
from t7fast import torch_class
from t7fast.compat.legacy import load_lua, nn
from t7fast.nn import to_torch

GRAPH = t7fast.load(FIXTURES / "models/lstm.t7")


def container(name, *modules, **fields):
    return torch_class(f"nn.{name}")(modules=list(modules), **fields)


@pytest.mark.parametrize("copied", [lambda model: model, copy.deepcopy])
def test_each_thread_unpools_its_own_image(copied):
    pool = torch_class("nn.SpatialMaxPooling")(kW=2, kH=2, dW=2, dH=2)
    model = copied(to_torch(container("Sequential", pool, torch_class("nn.SpatialMaxUnpooling")(pooling=pool))))
    images, both_pooled = torch.eye(4)[:2].view(2, 1, 2, 2), threading.Barrier(2, timeout=60)

    def run(image):
        pooled = model[0](image)
        both_pooled.wait()
        return model[1](pooled)

    with ThreadPoolExecutor(2) as threads:
        assert torch.equal(torch.stack(list(threads.map(run, images))), images)


@pytest.mark.parametrize(
    "edit",
    [
        lambda model: model.append(torch.nn.Tanh()),
        lambda model: model.extend([torch.nn.Tanh()]),
        lambda model: operator.iadd(model, [torch.nn.Tanh()]),
        lambda model: model.add_module("head", torch.nn.Tanh()),
        lambda model: model.insert(0, torch.nn.Tanh()),
        lambda model: model.pop(-1),
        lambda model: operator.delitem(model, slice(1)),
    ],
)
def test_a_container_that_calls_by_position_keeps_its_length(edit):
    inner = torch_class("nn.Abs")()
    for layer in GRAPH["model"], container("Bottle", inner), container("Sequencer", module=inner):
        model = to_torch(layer)
        before = list(model)
        with pytest.raises(TypeError, match="none can be added or removed"):
            edit(model)
        assert list(model) == before


def test_a_layer_can_be_replaced_and_a_branch_added():
    model = to_torch(container("ConcatTable", container("Bottle", torch_class("nn.Abs")())))
    model[0][-1] = torch.nn.ReLU()
    model.append(torch.nn.Identity())
    assert [each.item() for each in model(torch.tensor([-1.0]))] == [0, -1]


def graph_of(layer, **fields):
    first, second = {"data": {}}, {"data": {"module": layer}}
    second["data"]["mapindex"] = [first["data"]]
    graph = torch_class("nn.gModule")(forwardnodes=[first, second], innode=first, outnode=second, **fields)
    return load_lua(io.BytesIO(t7fast.dumps(container("Sequential", graph))), unknown_classes=True)


def test_load_luas_replace_reaches_the_nodes_of_a_graph():
    layer = torch_class("nn.Abs")()
    model = graph_of(layer, modules=[layer])
    model.replace(lambda module: nn.Square() if isinstance(module, nn.Abs) else module)
    assert model.forward(torch.tensor([-3.0])).item() == 9


def test_load_luas_evaluate_reaches_the_layers_of_a_graph_that_does_not_list_them():
    model = graph_of(torch_class("nn.Dropout")(p=0.5, v2=True, train=True))
    assert model.evaluate().forward(torch.ones(1)).item() == 1
