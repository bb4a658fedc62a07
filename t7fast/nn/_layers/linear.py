"""Linear layers, and the layers that take ids."""

import copy
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from ..._objects.instances import typename
from .._network.fields import Layer, Weights, flag, get, option
from .._network.weights import own_weights
from .common import META, Configured, OutputType, output_dtype, placeholder
from .registry import Context, converts
from .tables import as_table


@converts("nn.Linear", "nn.LinearNoBias")
def linear(layer: Layer, context: Context) -> nn.Module:
    weights = own_weights(layer)
    outputs, inputs = weights["weight"].shape
    return nn.Linear(inputs, outputs, "bias" in weights, device=META)


class LinearWeightNorm(Configured):
    """A linear layer that trains the direction `weight_v` and the length `weight_g` of each row of its weight."""

    weight_v: Tensor
    weight_g: Tensor
    bias: Tensor | None
    eps: float

    @property
    def weight(self) -> Tensor:
        norms: Tensor = torch.linalg.vector_norm(self.weight_v, dim=1, keepdim=True)
        return self.weight_v * (self.weight_g / norms.clamp_min(self.eps))

    def forward(self, x: Tensor) -> Tensor:
        return nn.functional.linear(x, self.weight, self.bias)


@converts("nn.LinearWeightNorm")
def linear_weight_norm(layer: Layer, context: Context) -> nn.Module:
    return LinearWeightNorm(**_placeholders(own_weights(layer)), eps=get(layer, "eps", 1e-16))


class WeightNorm(Configured):
    """Runs a layer with a weight that it computes from a direction `weight_v` and a length `weight_g`."""

    layer: nn.Module
    weight_v: Tensor
    weight_g: Tensor
    bias: Tensor | None

    @property
    def weight(self) -> Tensor:
        squares = self.weight_v.square().sum_to_size(self.weight_g.shape)
        return self.weight_v * (self.weight_g / (squares + 1e-4).sqrt())

    def forward(self, x: Any) -> Any:
        layer = copy.copy(self.layer)  # Other threads may be running it too.
        vars(layer).update(weight=self.weight, bias=self.bias)
        return layer(x)


def with_weight_norm(module: nn.Module, weights: Weights) -> nn.Module:
    for name, _ in list(module.named_parameters(recurse=False)):
        module.register_parameter(name, None)
    return WeightNorm(layer=module, **_placeholders(weights))


def _placeholders(weights: Weights) -> dict[str, nn.Parameter | None]:
    return {"bias": None} | {name: nn.Parameter(torch.empty(each.shape, device=META)) for name, each in weights.items()}


class Bilinear(nn.Bilinear):
    """Takes its two inputs as a list."""

    def forward(self, pair: Sequence[Tensor]) -> Tensor:  # type: ignore[override]
        return super().forward(*as_table(pair))


@converts("nn.Bilinear")
def bilinear(layer: Layer, context: Context) -> nn.Module:
    weights = own_weights(layer)
    outputs, first, second = weights["weight"].shape
    return Bilinear(first, second, outputs, "bias" in weights, device=META)


class PartialLinear(Configured):
    """Computes only the outputs that `partition` lists, from 1."""

    network: nn.Module
    partition: Tensor
    bias: Tensor | None

    def forward(self, x: Tensor) -> Tensor:
        products: Tensor = self.network([x, self.partition])
        return products if self.bias is None else products + self.bias[:, self.partition - 1]


@converts("nn.PartialLinear")
def partial_linear(layer: Layer, context: Context) -> nn.Module:
    module = PartialLinear(bias=placeholder(layer, "bias") if "bias" in own_weights(layer) else None)
    module.network = context.convert_children(layer)["network"]
    module.register_buffer("partition", torch.from_numpy(np.array(layer["partition"], np.int64)), persistent=False)
    return module


class LookupTable(nn.Embedding):
    """Takes ids that count from 1, in a tensor of any dtype."""

    first_id = 1

    def forward(self, input: Tensor) -> Tensor:
        return super().forward(input.long() - self.first_id)


class LookupTableMaskZero(LookupTable):
    """Id 0 gives zeros. It has a row of its own, which Torch7 cleared at each call."""

    first_id = 0

    def forward(self, input: Tensor) -> Tensor:
        return super().forward(input).masked_fill((input == 0).unsqueeze(-1), 0)


@converts("nn.LookupTable", "nn.LookupTableMaskZero")
def lookup_table(layer: Layer, context: Context) -> nn.Module:
    count, size = own_weights(layer)["weight"].shape
    padding = option(layer, "paddingValue", 0)
    kind = LookupTableMaskZero if typename(layer) == "nn.LookupTableMaskZero" else LookupTable
    return kind(
        count,
        size,
        padding_idx=padding - 1 if 1 <= padding <= count else None,
        max_norm=option(layer, "maxNorm"),
        norm_type=option(layer, "normType", 2),
        scale_grad_by_freq=flag(layer, "shouldScaleGradByFreq"),
        _weight=placeholder(layer, "weight"),
    )


class OneHot(OutputType):
    classes: int

    def forward(self, ids: Tensor) -> Tensor:
        return nn.functional.one_hot(ids.long() - 1, self.classes).to(self.like.dtype)


@converts("nn.OneHot")
def one_hot(layer: Layer, context: Context) -> nn.Module:
    return OneHot(output_dtype(layer), classes=layer["outputSize"])
