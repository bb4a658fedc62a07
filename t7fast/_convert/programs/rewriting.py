"""Other spellings of torch's functions, for those that an ONNX runtime would compute differently."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional
from torch.overrides import TorchFunctionMode

# ONNX draws its own noise. So for the check, every random number is this one, in the network and in the export.
PINNED_NOISE = 0.0625

Rewrites = Mapping[Callable[..., Any], Callable[..., Any]]


class Rewriting(TorchFunctionMode):
    """Within it, each of the given functions is replaced with its rewrite."""

    def __init__(self, rewrites: Rewrites) -> None:
        super().__init__()
        self._rewrites = rewrites

    def __torch_function__(self, function: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None) -> Any:
        return self._rewrites.get(function, function)(*args, **(kwargs or {}))


def _dropout(x: Tensor, p: float, training: bool, inplace: bool, *, shared_axes: int, draw: Any) -> Tensor:
    """onnxruntime removes a Dropout node, even one that is in training mode."""
    if not training or p == 0:
        return x
    one_of_each: Any = (..., *[slice(1)] * shared_axes)
    noise: Tensor = draw(x[one_of_each])
    factor = (noise < 1 - p).to(x.dtype) * (1 / (1 - p) if p < 1 else 0)
    return x.mul_(factor) if inplace else x * factor


def _dropouts(draw: Callable[[Tensor], Tensor]) -> Rewrites:
    functions = {0: functional.dropout, 2: functional.dropout2d, 3: functional.dropout3d}
    return {function: partial(_dropout, shared_axes=axes, draw=draw) for axes, function in functions.items()}


def _batch_norm(x: Tensor, running_mean: Tensor | None, running_var: Tensor | None, **settings: Any) -> Tensor:
    """Runtimes are made for inference, and may take a BatchNormalization node's stored statistics in any mode."""
    if not settings["training"]:
        return functional.batch_norm(x, running_mean, running_var, **settings)
    axes, per_channel = [0, *range(2, x.dim())], [-1, *[1] * (x.dim() - 2)]
    weight, bias, centred = settings["weight"], settings["bias"], x - x.mean(axes, keepdim=True)
    result: Tensor = centred / ((centred * centred).mean(axes, keepdim=True) + settings["eps"]).sqrt()
    result = result if weight is None else result * weight.reshape(per_channel)
    return result if bias is None else result + bias.reshape(per_channel)


def _embedding(ids: Tensor, weight: Tensor, **settings: Any) -> Tensor:
    """ONNX counts a negative index from the end, so the id 0 would be the last token. One past the end is an error."""
    return functional.embedding(torch.where(ids < 0, len(weight), ids), weight, **settings)


def _one_hot(ids: Tensor, classes: int) -> Tensor:
    """ONNX gives zeros for an id that is out of range."""
    return functional.one_hot(_embedding(ids, torch.arange(classes).unsqueeze(1)).squeeze(-1), classes)


def _pinned(function: Callable[..., Tensor]) -> Callable[..., Tensor]:
    return lambda *args, **kwargs: function(*args, **kwargs).fill_(PINNED_NOISE)


FOR_ONNX: Rewrites = {
    **_dropouts(torch.rand_like),
    functional.batch_norm: _batch_norm,
    functional.embedding: _embedding,
    functional.one_hot: _one_hot,
}
WITH_PINNED_NOISE: Rewrites = {
    **_dropouts(_pinned(torch.rand_like)),
    **{draw: _pinned(draw) for draw in (torch.rand, torch.rand_like, torch.randn, torch.randn_like)},
}
