"""Makes up inputs that a network accepts. A file does not say which of them are token ids."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

from .shapes import Shapes


def as_argument(items: Sequence[Any]) -> Any:
    """Several inputs are one Lua table."""
    return items[0] if len(items) == 1 else list(items)


class _IdWatch(TorchFunctionMode):
    """Notes the elements of the inputs that layers turn into integers, and how large those may be."""

    def __init__(self, inputs: list[Tensor]) -> None:
        super().__init__()
        self._inputs = inputs
        self.are_ids = [torch.zeros_like(each, dtype=torch.bool) for each in inputs]
        self.counts: list[int] = []

    def __torch_function__(self, function: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = function(*args, **(kwargs or {}))
        if function is Tensor.long and args[0].requires_grad:
            # The gradient leads back to the inputs through any slicing and copying.
            gradients = torch.autograd.grad(args[0].sum(), self._inputs, retain_graph=True, materialize_grads=True)
            for are_ids, gradient in zip(self.are_ids, gradients, strict=True):
                are_ids.logical_or_(gradient != 0)
        elif function is torch.nn.functional.embedding:
            self.counts.append(len(args[1]))
        elif function is torch.nn.functional.one_hot:
            self.counts.append(result.shape[-1])
        return result


class Inputs:
    """Raises what the network raises, if it does not take these shapes."""

    def __init__(self, module: torch.nn.Module, shapes: Shapes) -> None:
        stored = (tensor.dtype for tensor in (*module.parameters(), *module.buffers()) if tensor.is_floating_point())
        dtype = next(stored, torch.float32)
        ones = [torch.ones([axis.size for axis in shape], dtype=dtype, requires_grad=True) for shape in shapes]
        with torch.enable_grad(), _IdWatch(ones) as watch:
            module(as_argument([each.clone() for each in ones]))
        self._has_ids = [bool(are_ids.any()) for are_ids in watch.are_ids]
        self._dtypes = [torch.int64 if are_ids.all() else dtype for are_ids in watch.are_ids]
        self._last_id = max(min(watch.counts, default=1) - 1, 1)  # One row may be for the id 0.

    @property
    def takes_ids(self) -> bool:
        return any(self._has_ids)

    def make(self, shapes: Shapes) -> list[Tensor]:
        """Numbers from 0 to 1, which have roots and logarithms; and ids from 1."""
        generator, made = torch.Generator().manual_seed(0), []
        for shape, has_ids, dtype in zip(shapes, self._has_ids, self._dtypes, strict=True):
            values = torch.rand([axis.size for axis in shape], generator=generator)
            made.append(((values * self._last_id).floor() + 1 if has_ids else values).to(dtype))
        return made
