"""Layers that compare their input with learned vectors."""

import torch
from torch import Tensor, nn

from .._network.fields import Layer, get
from .common import Configured, is_captured, placeholder
from .registry import Context, converts


def _lengths(x: Tensor, axis: int) -> Tensor:
    lengths: Tensor = torch.linalg.vector_norm(x, dim=axis)
    return lengths


class Cosine(Configured):
    weight: Tensor

    def forward(self, x: Tensor) -> Tensor:
        lengths = (_lengths(self.weight, -1) + 1e-12) * (_lengths(x, -1).unsqueeze(-1) + 1e-12)
        return nn.functional.linear(x, self.weight) / lengths


@converts("nn.Cosine")
def cosine(layer: Layer, context: Context) -> nn.Module:
    return Cosine(weight=placeholder(layer, "weight"))


class Euclidean(Configured):
    """The distance to each column of the weight."""

    weight: Tensor

    def differences(self, x: Tensor) -> Tensor:
        return x.reshape(*x.shape[:-1], len(self.weight), 1) - self.weight

    def forward(self, x: Tensor) -> Tensor:
        return _lengths(self.differences(x), -2)


@converts("nn.Euclidean")
def euclidean(layer: Layer, context: Context) -> nn.Module:
    return Euclidean(weight=placeholder(layer, "weight"))


class WeightedEuclidean(Euclidean):
    def differences(self, x: Tensor) -> Tensor:
        return super().differences(x) * self.diagCov  # type: ignore[operator]


@converts("nn.WeightedEuclidean")
def weighted_euclidean(layer: Layer, context: Context) -> nn.Module:
    return WeightedEuclidean(weight=placeholder(layer, "weight"), diagCov=placeholder(layer, "diagCov"))


class Kmeans(nn.Module):
    """The number of the nearest row of the weight, from 1. Training moves each row toward the mean of its samples."""

    weight: Tensor
    scale = 1.0

    def forward(self, x: Tensor) -> Tensor:
        differences = x.reshape(*x.shape[:-1], 1, self.weight.shape[1]) - self.weight
        nearest = _lengths(differences, -1).argmin(-1)
        numbers = (nearest + 1).to(x.dtype)
        if not self.training or not self.weight.requires_grad or is_captured():
            return numbers
        members = nn.functional.one_hot(nearest.flatten(), len(self.weight)).to(x.dtype)
        shares = members / members.sum(0).clamp_min(1)
        squares = (x.detach().reshape(-1, 1, self.weight.shape[1]) - self.weight).square().sum(-1)
        loss = (shares * squares).sum() * self.scale / 2
        if loss.requires_grad:  # The layer follows this loss, whatever the network's is.
            loss.register_hook(torch.ones_like)  # type: ignore[no-untyped-call]
        return numbers + (loss - loss.detach())


@converts("nn.Kmeans")
def kmeans(layer: Layer, context: Context) -> nn.Module:
    module = Kmeans()
    module.weight, module.scale = placeholder(layer, "weight"), get(layer, "scale", 1)
    return module
