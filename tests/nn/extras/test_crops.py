"""A crop is a slice. Other runtimes refuse a padding by a negative amount."""

import pytest
import torch
from torch.fx.experimental.proxy_tensor import make_fx

from t7fast import torch_class
from t7fast.nn import to_torch

SIDES = [(-1, -2, -1, 0), (3, -4, -2, 1), (1, 2, 0, 3)]
MODES = {
    "nn.SpatialZeroPadding": "constant",
    "nn.SpatialPadding": "constant",
    "nn.SpatialReflectionPadding": "reflect",
    "nn.SpatialReplicationPadding": "replicate",
}


def padding_layer(name, sides):
    return to_torch(torch_class(name)(**dict(zip(["pad_l", "pad_r", "pad_t", "pad_b"], sides, strict=True))))


def traced_amounts(module, given):
    graph = make_fx(module)(given).graph
    return [amount for node in graph.nodes if "pad" in str(node.target) for amount in node.args[1]]


@pytest.mark.parametrize("sides", SIDES)
@pytest.mark.parametrize("name", MODES)
def test_negative_sides_crop_without_a_negative_padding(name, sides):
    module, given = padding_layer(name, sides), torch.arange(84.0).reshape(2, 7, 6)
    assert torch.equal(module(given), torch.nn.functional.pad(given, sides, MODES[name]))
    assert min(traced_amounts(module, given), default=0) >= 0


def test_shaving_is_a_slice_and_needs_enough_pixels():
    module, given = to_torch(torch_class("nn.ShaveImage")(size=2)), torch.arange(42.0).reshape(1, 1, 7, 6)
    assert torch.equal(module(given), given[..., 2:5, 2:4])
    assert traced_amounts(module, given) == []
    assert module(given).untyped_storage().data_ptr() != given.untyped_storage().data_ptr()
    with pytest.raises(ValueError, match="crops more than the 3"):
        module(given[..., :3])
