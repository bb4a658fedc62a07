"""Gives converted modules their weights, in one dtype, and keeps tied ones tied."""

from functools import reduce
from typing import Any

import numpy as np
import torch

from .._network.fields import Array, Unsupported
from .._network.weights import memory_key, view_key


class Binder:
    def __init__(self, copy_weights: bool) -> None:
        self.copies_weights = copy_weights
        # Holds each original too, so that its address stays its own.
        self._tensors: dict[tuple[Any, ...], tuple[Array, torch.Tensor]] = {}

    def bind(self, module: torch.nn.Module, weights: dict[str, Array]) -> None:
        for name, weight in weights.items():
            placeholder = getattr(module, name, None)
            if isinstance(placeholder, torch.Tensor) and placeholder.shape != weight.shape:
                raise Unsupported(
                    f"its {name} has the shape {weight.shape}, where {tuple(placeholder.shape)} would fit"
                )
            tensor = self._tensor(weight, isinstance(placeholder, torch.nn.Parameter))
            setattr(module, name, tensor) if hasattr(module, name) else module.register_buffer(name, tensor)
        for name, tensor in [*module.named_parameters(recurse=False), *module.named_buffers(recurse=False)]:
            if tensor.is_meta:
                raise Unsupported(f"its {name} is missing or empty")

    def _tensor(self, weight: Array, is_parameter: bool) -> torch.Tensor:
        """One tensor for each weight, however many layers use it. A transposed use is a view on the same memory."""
        view, memory = (view_key(weight), is_parameter), memory_key(weight)
        if view not in self._tensors:
            if not self.copies_weights:
                tensor = torch.from_numpy(weight)
            elif memory in self._tensors:
                original, first = self._tensors[memory]
                strides = {
                    old: new
                    for old, new, size in zip(original.strides, first.stride(), first.shape, strict=True)
                    if size > 1
                }
                tensor = first.detach().as_strided(weight.shape, [strides.get(stride, 1) for stride in weight.strides])
            else:
                tensor = _aligned_copy(weight)
            self._tensors[view] = weight, torch.nn.Parameter(tensor) if is_parameter else tensor
            self._tensors.setdefault(memory, self._tensors[view])
        return self._tensors[view][1]


def widen(module: torch.nn.Module) -> None:
    """Where the weights have several dtypes, give them the widest. Unlike `module.to`, it keeps transposed ties."""
    dtypes = {tensor.dtype for tensor in [*module.parameters(), *module.buffers()] if tensor.numel()}
    dtypes = {dtype for dtype in dtypes if dtype.is_floating_point}
    if len(dtypes) < 2:
        return
    widest = reduce(torch.promote_types, dtypes)
    storages: dict[int, tuple[torch.Tensor, torch.Tensor]] = {}  # Holds the old one too, for its address.
    for tensor in [*module.parameters(), *module.buffers()]:
        if tensor.is_floating_point() and tensor.dtype != widest:
            old = tensor.new_empty(0).set_(tensor.untyped_storage())
            if old.data_ptr() not in storages:
                storages[old.data_ptr()] = old, old.to(widest)
            tensor.data = storages[old.data_ptr()][1].as_strided(tensor.shape, tensor.stride(), tensor.storage_offset())


def _aligned_copy(weight: Array) -> torch.Tensor:
    """In torch's own memory. A mapped array is usually unaligned, which torch cannot be given."""
    tensor = torch.empty(weight.shape, dtype=torch.from_numpy(np.empty(0, weight.dtype)).dtype, device="cpu")
    tensor.numpy()[...] = weight
    return tensor
