"""Cost is linear up to the limits, and what is past them is refused."""

import numpy as np
import pytest
from support.cost import assert_linear, nested, peak_memory, sharing_one_table

from t7fast import T7Error, torch_class
from t7fast.nn import state_dict

Sequential, Linear, Tanh, Own = map(torch_class, ["nn.Sequential", "nn.Linear", "nn.Tanh", "my.Own"])


def linear():
    return Linear(weight=np.ones((1, 1)))


SHAPES = {
    "deep table": lambda n: nested(n, lambda inner: {"next" * 10: inner}, linear()),
    "long key": lambda n: {"k" * 20 * n: [[] for _ in range(n)], "net": linear()},
    "deep network": lambda n: nested(n, lambda inner: Sequential(modules=[inner]), linear()),
    "unknown containers": lambda n: nested(n, lambda inner: Own(modules=[inner], extra=Tanh()), linear()),
    "skipped inits": lambda n: nested(n, lambda inner: Own(net=inner), linear()),
    "layers share fields": lambda n: Sequential(modules=sharing_one_table(Tanh, n, {f"f{i}": 1 for i in range(n)})),
    "others share fields": lambda n: [linear(), *sharing_one_table(Own, n, {i: [] for i in range(n)})],
}


@pytest.mark.slow
@pytest.mark.parametrize("shape", SHAPES)
def test_cost_is_linear(shape):
    assert_linear(state_dict, SHAPES[shape], 40)


def test_shared_containers():
    def doubled(times):
        return nested(times, lambda inner: Sequential(modules=[inner, inner]), linear())

    assert list(state_dict(doubled(2))) == ["0.0.weight", "0.1.weight", "1.0.weight", "1.1.weight"]
    with pytest.raises(T7Error, match="used again more than 100,000 times"):
        state_dict(doubled(40))


def expanded(*shape):
    return np.broadcast_to(np.ones(1), shape)


def overlapping():
    storage = np.ones(1 << 17)
    return Sequential(modules=[Linear(weight=storage[start:][None]) for start in range(200)])


@pytest.mark.parametrize(
    "make",
    [
        lambda: Linear(weight=expanded(1 << 15, 1 << 15)),
        lambda: Sequential(modules=[Linear(weight=expanded(1 << 10, 1 << 10)) for _ in range(100)]),
        lambda: torch_class("nn.BatchNormalization")(running_std=expanded(1 << 30)),
        lambda: torch_class("nn.WeightNorm")(modules=[linear()], v=expanded(1, 1 << 30), g=np.ones(1)),
        overlapping,
    ],
)
def test_weights_far_larger_than_their_storages_are_refused_before_any_copy(make):
    def refuse(model):
        with pytest.raises(T7Error, match="would expand to"):
            state_dict(model)

    assert peak_memory(refuse, make()) < 4 << 20


def test_a_small_expanded_weight_and_large_scratch_are_fine():
    assert state_dict(Linear(weight=expanded(2, 3), output=expanded(1 << 30)))["weight"].tolist() == [[1] * 3] * 2


def test_names_have_limits():
    with pytest.raises(T7Error, match="nested too deeply"):
        state_dict(nested(1500, lambda inner: Sequential(modules=[inner, linear()]), linear()))
    with pytest.raises(T7Error, match="longer than the limit of 256"):
        state_dict(Own(**{"k" * 300: [linear()]}))
    wide = Own(**{f"weight{i}": np.ones(1) for i in range(600)})
    with pytest.raises(T7Error, match="named again more than 500,000"):
        state_dict(Sequential(modules=[wide] * 1000))
