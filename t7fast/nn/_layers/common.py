"""What the families share."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from .._network.fields import Layer, get, is_array
from .._network.weights import own_weights

META = "meta"  # Weights on this device take no memory and no random numbers until the real ones are bound.


class Configured(torch.nn.Module):
    """A module that keeps its keyword arguments as attributes, and shows them."""

    def __init__(self, **settings: Any) -> None:
        super().__init__()
        self._setting_names = tuple(settings)
        for name, value in settings.items():
            setattr(self, name, value)

    def extra_repr(self) -> str:
        values = ((name, getattr(self, name)) for name in self._setting_names)
        return ", ".join(
            f"{name}={value}" for name, value in values if value is not None and not torch.is_tensor(value)
        )


class OutputType(Configured):
    """For a layer with no weights to take a dtype from. The buffer `like` follows `module.to(dtype)`."""

    like: Tensor

    def __init__(self, dtype: torch.dtype = torch.float32, **settings: Any) -> None:
        super().__init__(**settings)
        self.register_buffer("like", torch.empty(0, dtype=dtype), persistent=False)


def output_dtype(layer: Layer) -> torch.dtype:
    output = get(layer, "output")
    return torch.from_numpy(np.empty(0, np.asarray(output).dtype)).dtype if is_array(output) else torch.float32


def placeholder(layer: Layer, name: str) -> torch.nn.Parameter:
    return torch.nn.Parameter(torch.empty(own_weights(layer)[name].shape, device=META))


def is_captured() -> bool:
    """Whether a graph is being recorded, which keeps no hook on a tensor."""
    return bool(torch.jit.is_tracing() or torch.compiler.is_exporting())  # type: ignore[attr-defined, no-untyped-call]


def in_batch(function: Callable[[Tensor], Tensor], x: Tensor, sample_dims: int) -> Tensor:
    """Apply a function of batches to a batch or to a single sample."""
    return function(x.unsqueeze(0)).squeeze(0) if x.dim() == sample_dims else function(x)


def joined(parts: Sequence[Tensor], axis: int) -> Tensor:
    """Torch7 copies each part into its place in the first one's shape, so only the numbers of elements must fit."""
    before, after = parts[0].shape[:axis], parts[0].shape[axis + 1 :]
    return torch.cat([part.reshape(*before, part.shape[axis], *after) for part in parts], axis)


def axis_of(x: Tensor, dimension: int, sample_dims: int | None = None) -> int:
    """Torch7 counts dimensions from 1, and with `sample_dims` it does not count a batch's."""
    if dimension < 0:
        return x.dim() + dimension
    return dimension - 1 + (sample_dims is not None and x.dim() == sample_dims + 1)
