"""Reshaping, slicing and reducing. Their `dimension` settings keep Torch7's numbering, from 1."""

import math

import numpy as np
from torch import Tensor, nn

from ..._objects.instances import typename
from .._network.catalogue.classes import axis_letters
from .._network.fields import Layer, Unsupported, flag, get, numbered, option
from .common import Configured, OutputType, axis_of, output_dtype
from .registry import Context, converts, converts_to


def _size(layer: Layer) -> tuple[int, ...]:
    return tuple(np.asarray(layer["size"]).tolist())


class View(Configured):
    size: tuple[int, ...]
    sample_dims: int | None

    def forward(self, x: Tensor) -> Tensor:
        if self.sample_dims is not None and x.dim() > self.sample_dims:
            if -1 in self.size:
                return x.reshape(math.prod(x.shape[: -self.sample_dims]), *self.size)
        elif -1 in self.size or x.numel() == math.prod(self.size):
            return x.reshape(self.size)
        return x.reshape(-1, *self.size)


@converts("nn.View")
def view(layer: Layer, context: Context) -> nn.Module:
    return View(size=_size(layer), sample_dims=option(layer, "numInputDims"))


class Reshape(Configured):
    size: tuple[int, ...]
    batched: bool | None

    def forward(self, x: Tensor) -> Tensor:
        is_sample = self.batched is False or (
            self.batched is None and x.numel() == math.prod(self.size) and x.shape[0] != 1
        )
        x = x.contiguous()  # Torch7 copies here even where a view would do, which shows if it is overwritten.
        return x.reshape(self.size) if is_sample else x.reshape(x.shape[0], *self.size)


@converts("nn.Reshape")
def reshape(layer: Layer, context: Context) -> nn.Module:
    return Reshape(size=_size(layer), batched=get(layer, "batchMode"))


class Collapse(Configured):
    sample_dims: int

    def forward(self, x: Tensor) -> Tensor:
        return x.contiguous().flatten(int(x.dim() > self.sample_dims))


@converts("nn.Collapse")
def collapse(layer: Layer, context: Context) -> nn.Module:
    return Collapse(sample_dims=layer["nInputDim"])


class Convert(OutputType):
    """Casts, and goes from one layout to another. Each letter is an axis, and b is the batch's."""

    given: str
    wanted: str

    def forward(self, x: Tensor) -> Tensor:
        x = x.to(self.like.dtype)
        if self.given == self.wanted:
            return x
        if x.dim() < len(self.given):
            sample = self.forward(x.unsqueeze(self.given.index("b")))
            return sample.squeeze(self.wanted.index("b")) if sample.dim() > 1 else sample
        if sorted(self.given) == sorted(self.wanted):
            return x.permute([self.given.index(letter) for letter in self.wanted])
        x = x.transpose(0, self.given.index("b"))
        return x[:, 0] if self.wanted == "b" else x.contiguous().reshape(x.shape[0], -1)


@converts("nn.Convert")
def convert(layer: Layer, context: Context) -> nn.Module:
    given, wanted = axis_letters(layer)
    is_known = {"bf": given != "bt", "b": given in ("bt", "tb", "bf", "fb"), "bt": given == "b"}.get(wanted, False)
    if not is_known and sorted(given) != sorted(wanted):
        raise Unsupported(f"nn has no conversion from {given} to {wanted}")
    return Convert(output_dtype(layer), given=given, wanted=wanted)


class Contiguous(nn.Module):
    def forward(self, x: Tensor) -> Tensor:
        return x.contiguous()


converts_to(Contiguous, "nn.Contiguous")


class Transpose(Configured):
    swaps: list[list[int]]
    sample_dims: int | None

    def forward(self, x: Tensor) -> Tensor:
        shift = (0 if self.sample_dims is None else x.dim() - self.sample_dims) - 1
        for first, second in self.swaps:
            x = x.transpose(first + shift, second + shift)
        return x


@converts("nn.Transpose")
def transpose(layer: Layer, context: Context) -> nn.Module:
    swaps = [numbered(swap)[:2] for swap in numbered(layer["permutations"])]
    return Transpose(swaps=swaps, sample_dims=option(layer, "numInputDims"))


class Narrow(Configured):
    dimension: int
    index: int
    length: int

    def forward(self, x: Tensor) -> Tensor:
        axis = axis_of(x, self.dimension)
        length = x.shape[axis] - self.index + self.length + 2 if self.length < 0 else self.length
        return x.narrow(axis, 0, x.shape[axis] - length) if self.index < 0 else x.narrow(axis, self.index - 1, length)


@converts("nn.Narrow")
def narrow(layer: Layer, context: Context) -> nn.Module:
    return Narrow(dimension=layer["dimension"], index=layer["index"], length=layer["length"])


class Select(Configured):
    dimension: int
    index: int

    def forward(self, x: Tensor) -> Tensor:
        return x.select(axis_of(x, self.dimension), self.index - (self.index > 0))


@converts("nn.Select")
def select(layer: Layer, context: Context) -> nn.Module:
    return Select(dimension=layer["dimension"], index=layer["index"])


class Replicate(Configured):
    count: int
    dimension: int
    sample_dims: int | None

    def forward(self, x: Tensor) -> Tensor:
        axis = self.dimension - 1 + (self.sample_dims is not None and x.dim() > self.sample_dims)
        return x.unsqueeze(axis).expand(*x.shape[:axis], self.count, *x.shape[axis:])


@converts("nn.Replicate")
def replicate(layer: Layer, context: Context) -> nn.Module:
    return Replicate(count=layer["nfeatures"], dimension=option(layer, "dim", 1), sample_dims=option(layer, "ndim"))


class Squeeze(Configured):
    dimension: int | None
    sample_dims: int | None

    def forward(self, x: Tensor) -> Tensor:
        if self.dimension is None:
            squeezed = x.squeeze(tuple(range(axis_of(x, 1, self.sample_dims), x.dim())))
        else:
            squeezed = x.squeeze(axis_of(x, self.dimension, self.sample_dims))
        return squeezed if squeezed.dim() else squeezed.unsqueeze(0)  # Torch7 has no tensor of no dimensions.


@converts("nn.Squeeze")
def squeeze(layer: Layer, context: Context) -> nn.Module:
    return Squeeze(dimension=option(layer, "dim"), sample_dims=option(layer, "numInputDims"))


class Unsqueeze(Configured):
    dimension: int
    sample_dims: int | None

    def forward(self, x: Tensor) -> Tensor:
        return x.unsqueeze(self.dimension - 1 + (0 if self.sample_dims is None else x.dim() - self.sample_dims))


@converts("nn.Unsqueeze")
def unsqueeze(layer: Layer, context: Context) -> nn.Module:
    return Unsqueeze(dimension=layer["pos"], sample_dims=option(layer, "numInputDims"))


class Reduce(Configured):
    function: str
    dimension: int
    sample_dims: int | None
    keepdim: bool

    def forward(self, x: Tensor) -> Tensor:
        axis = axis_of(x, self.dimension, self.sample_dims)
        result: Tensor = getattr(x, self.function)(axis, keepdim=self.keepdim or x.dim() == 1)
        return result


@converts("nn.Sum", "nn.Mean", "nn.Max", "nn.Min")
def reduce(layer: Layer, context: Context) -> nn.Module:
    function = {"nn.Sum": "sum", "nn.Mean": "mean", "nn.Max": "amax", "nn.Min": "amin"}[typename(layer)]
    is_sum = function in ("sum", "mean")
    if is_sum:  # Mean became a Sum with this flag.
        function = "mean" if flag(layer, "sizeAverage", default=function == "mean") else "sum"
    return Reduce(
        function=function,
        dimension=layer["dimension"],
        sample_dims=option(layer, "nInputDims"),
        keepdim=is_sum and not flag(layer, "squeeze", default=True),
    )
