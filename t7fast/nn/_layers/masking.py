"""Layers that give zeros for padding, which is any sample whose input is all zeros."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn

from .._network.fields import Layer, Unsupported, flag, get
from .containers import Container, only_module
from .overwriting import copied
from .registry import Context, converts


def first_tensor(value: Any) -> Tensor:
    return value if isinstance(value, Tensor) else first_tensor(value[0])


def each_tensor(function: Callable[[Tensor], Tensor], value: Any) -> Any:
    return function(value) if isinstance(value, Tensor) else [each_tensor(function, item) for item in value]


def batch_shape(x: Tensor, sample_dims: int) -> tuple[int, ...]:
    """Empty for a single sample."""
    if x.dim() - sample_dims not in (0, 1):
        raise ValueError(
            f"this layer takes a sample of {sample_dims} dimensions or a batch of them, not the shape {tuple(x.shape)}"
        )
    return tuple(x.shape[: x.dim() - sample_dims])


def is_padding(value: Any, sample_dims: int | None = None) -> Tensor:
    """A truth value for each sample. Without `sample_dims`, there is always a batch."""
    x = first_tensor(value)
    batch_dims = 1 if sample_dims is None else len(batch_shape(x, sample_dims))
    return ~(x != 0).unsqueeze(-1).flatten(batch_dims).any(-1)


def zeroed(value: Any, padding: Tensor) -> Any:
    return each_tensor(lambda x: x.masked_fill(padding[(..., *[None] * (x.dim() - padding.dim()))], 0), value)


def finds_padding(layer: Layer) -> bool:
    """Whether a layer that can mask does so. torch/rnn's are told their mask by default, and false turns it off."""
    if not flag(layer, "v2"):
        return True
    if get(layer, "zeroMask") is not False:
        raise Unsupported(
            "it needs a mask from setZeroMask at each call. Set its field v2 to False to mask the steps whose input "
            "is all zeros, or its field zeroMask to False to mask none"
        )
    return False


class MaskZero(Container):
    sample_dims: int | None
    masks_input: bool
    masks_output: bool

    def forward(self, x: Any) -> Any:
        padding = is_padding(x, self.sample_dims)
        output = self[0](zeroed(x, padding) if self.masks_input else x)
        return zeroed(output, padding) if self.masks_output else copied(output)


@converts("nn.MaskZero")
def mask_zero(layer: Layer, context: Context) -> nn.Module:
    inner = only_module(layer, context)
    return MaskZero([inner], sample_dims=layer["nInputDim"], masks_input=False, masks_output=True)


@converts("nn.MaskZero of torch/rnn")
def mask_zero_of_batch(layer: Layer, context: Context) -> nn.Module:
    masks = finds_padding(layer)
    return MaskZero(
        [only_module(layer, context)],
        sample_dims=None,
        masks_input=masks and flag(layer, "maskinput"),
        masks_output=masks and flag(layer, "maskoutput"),
    )


class TrimZero(Container):
    """Its module never sees the padding, which may be no valid input, as id 0 is none."""

    sample_dims: int

    def forward(self, x: Any) -> Any:
        padding = is_padding(x, self.sample_dims)
        if self.training and padding.dim() and not padding.all():  # Batch statistics must count each sample once.
            rows = (~padding).nonzero()[:, 0]
            output = self[0](each_tensor(lambda tensor: tensor[rows], x))
            return each_tensor(lambda y: y.new_zeros(len(padding), *y.shape[1:]).index_copy(0, rows, y), output)
        if padding.dim():  # A real sample stands in for each, since shapes that depend on values would not export.
            rows = torch.where(padding, padding.int().argmin(), torch.arange(padding.shape[0], device=padding.device))
            x = each_tensor(lambda tensor: tensor.index_select(0, rows), x)
        return zeroed(self[0](x), padding)


@converts("nn.TrimZero")
def trim_zero(layer: Layer, context: Context) -> nn.Module:
    inner = only_module(layer, context)
    if any(getattr(part, "remembers", False) for part in inner.modules()):
        raise Unsupported("it holds a recurrent layer, whose state Torch7 would hand from one sample to another")
    return TrimZero([inner], sample_dims=layer["nInputDim"])
