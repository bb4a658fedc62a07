"""Layers that take or give tables, which are lists here."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn

from ..._objects.instances import typename
from .._network.fields import Layer, flag, option
from .common import Configured, axis_of, joined
from .registry import Context, converts, converts_to

_COMBINATIONS = {
    "nn.CAddTable": "add", "nn.CSubTable": "sub", "nn.CMulTable": "mul", "nn.CDivTable": "div",
    "nn.CMaxTable": "maximum", "nn.CMinTable": "minimum",
}  # fmt: skip


def as_table(value: Any) -> Sequence[Any]:
    """Unpacking a tensor would give its rows, and a plausible but wrong result."""
    if isinstance(value, Tensor):
        raise TypeError("this layer takes a list, as it took a table in Torch7, and it was given a tensor")
    table: Sequence[Any] = value
    return table


class Combine(Configured):
    """Elementwise over tensors with equal numbers of elements. As in Torch7, their shapes never broadcast."""

    function: str
    inplace = False  # Only stored pickles set it. Not exported.

    def forward(self, inputs: Sequence[Tensor]) -> Tensor:
        result, *others = as_table(inputs)[: 2 if self.function in ("sub", "div") else None]
        for other in others:
            result = getattr(result, f"{self.function}_" if self.inplace else self.function)(other.reshape_as(result))
        combined: Tensor = result
        return combined


@converts("nn.CAddTable", "nn.CSubTable", "nn.CMulTable", "nn.CDivTable", "nn.CMaxTable", "nn.CMinTable")
def combine(layer: Layer, context: Context) -> nn.Module:
    return Combine(function=_COMBINATIONS[typename(layer)])


class JoinTable(Configured):
    dimension: int
    sample_dims: int | None

    def forward(self, inputs: Sequence[Tensor]) -> Tensor:
        return joined(as_table(inputs), axis_of(inputs[0], self.dimension, self.sample_dims))


def slices(x: Tensor, axis: int) -> list[Tensor]:
    """As `unbind`, whose results autograd forbids to overwrite."""
    count = int(x.shape[axis])
    if torch.jit.is_tracing():  # type: ignore[attr-defined, no-untyped-call]
        x = torch.unflatten(x, axis, [count])  # A trace then refuses a longer input, where it would drop the rest.
    return [x.select(axis, at) for at in range(count)]


class SplitTable(Configured):
    dimension: int
    sample_dims: int | None

    def forward(self, x: Tensor) -> list[Tensor]:
        return slices(x, axis_of(x, self.dimension, self.sample_dims))


@converts("nn.JoinTable", "nn.SplitTable")
def join_or_split(layer: Layer, context: Context) -> nn.Module:
    kind = JoinTable if typename(layer) == "nn.JoinTable" else SplitTable
    return kind(dimension=layer["dimension"], sample_dims=option(layer, "nInputDims"))


class SelectTable(Configured):
    key: Any

    def forward(self, inputs: Any) -> Any:
        return inputs[self.key]


@converts("nn.SelectTable")
def select_table(layer: Layer, context: Context) -> nn.Module:
    index = layer["index"]
    return SelectTable(key=index - (index > 0) if isinstance(index, int) else index)


class NarrowTable(Configured):
    start: int
    length: int

    def forward(self, inputs: Sequence[Any]) -> list[Any]:
        return list(inputs[self.start : self.start + self.length])


@converts("nn.NarrowTable")
def narrow_table(layer: Layer, context: Context) -> nn.Module:
    return NarrowTable(start=layer["offset"] - 1, length=layer["length"])


class FlattenTable(nn.Module):
    def forward(self, inputs: Any) -> list[Any]:
        return (
            [leaf for item in inputs for leaf in self.forward(item)] if isinstance(inputs, list | tuple) else [inputs]
        )


def _dot(first: Tensor, second: Tensor) -> Tensor:
    """One value for each sample. A vector is one sample."""
    products = first * second.reshape_as(first)
    return products.sum(0, keepdim=True) if first.dim() == 1 else products.sum(1).reshape(first.shape[0])


class DotProduct(nn.Module):
    def forward(self, pair: Sequence[Tensor]) -> Tensor:
        return _dot(*as_table(pair)[:2])


class CosineDistance(nn.Module):
    def forward(self, pair: Sequence[Tensor]) -> Tensor:
        first, second = as_table(pair)[:2]
        return _dot(first, second) / torch.sqrt((_dot(first, first) + 1e-12) * (_dot(second, second) + 1e-12))


converts_to(FlattenTable, "nn.FlattenTable")
converts_to(DotProduct, "nn.DotProduct")
converts_to(CosineDistance, "nn.CosineDistance")


class PairwiseDistance(Configured):
    p: float

    def forward(self, pair: Sequence[Tensor]) -> Tensor:
        first, second = as_table(pair)[:2]
        return torch.reshape(torch.linalg.vector_norm(first - second.reshape_as(first), self.p, -1), [-1])


@converts("nn.PairwiseDistance")
def pairwise_distance(layer: Layer, context: Context) -> nn.Module:
    return PairwiseDistance(p=layer["norm"])


class MatrixProduct(Configured):
    transposed: tuple[bool, bool]
    by_vector: bool

    def forward(self, pair: Sequence[Tensor]) -> Tensor:
        first, second = (x.mT if flip else x for x, flip in zip(as_table(pair), self.transposed, strict=True))
        return torch.matmul(first, second.unsqueeze(-1)).squeeze(-1) if self.by_vector else torch.matmul(first, second)


@converts("nn.MM", "nn.MV")
def matrix_product(layer: Layer, context: Context) -> nn.Module:
    if typename(layer) == "nn.MV":
        return MatrixProduct(transposed=(flag(layer, "trans"), False), by_vector=True)
    return MatrixProduct(transposed=(flag(layer, "transA"), flag(layer, "transB")), by_vector=False)


class AddToEach(nn.Module):
    def forward(self, pair: Sequence[Any]) -> list[Tensor]:
        x, others = as_table(pair)[:2]
        return [other.reshape_as(x) + x for other in as_table(others)]


class MixtureTable(Configured):
    """Takes gates and experts, and gives their weighted sum. The experts are a list, or lie along `dimension`."""

    dimension: int | None

    def forward(self, pair: Sequence[Any]) -> Tensor:
        gates, experts = as_table(pair)[:2]
        axis = (self.dimension or gates.dim()) - 1
        stacked: Tensor = experts if isinstance(experts, Tensor) else torch.stack(list(experts), axis)
        shape = [gates.shape[0] if gates.dim() > 1 else 1, *[1] * (stacked.dim() - 1)]
        shape[axis] = stacked.shape[axis]
        return torch.sum(stacked * gates.reshape(shape), axis)


@converts("nn.MixtureTable")
def mixture_table(layer: Layer, context: Context) -> nn.Module:
    return MixtureTable(dimension=option(layer, "dim"))


class Index(Configured):
    """Takes a tensor, and positions in it that count from 1."""

    axis: int
    first_id = 1

    def forward(self, pair: Sequence[Tensor]) -> Tensor:
        x, positions = as_table(pair)[:2]
        return torch.index_select(x, self.axis, positions.long() - self.first_id)


@converts("nn.Index")
def index_select(layer: Layer, context: Context) -> nn.Module:
    return Index(axis=layer["dimension"] - 1)


class MaskedSelect(nn.Module):
    def forward(self, pair: Sequence[Tensor]) -> Tensor:
        x, mask = as_table(pair)[:2]
        positions = torch.nonzero((mask.reshape_as(x) != 0).reshape(-1))[:, 0]  # masked_select does not export.
        return torch.index_select(x.reshape(-1), 0, positions)


converts_to(AddToEach, "nn.CAddTensorTable")
converts_to(MaskedSelect, "nn.MaskedSelect")
