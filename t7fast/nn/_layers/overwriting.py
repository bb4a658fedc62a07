"""Carries out the duties that `_network/overwriting.py` gives to layers."""

import math
from typing import Any

import torch
from torch import Tensor, nn

from .._network.overwriting import Duty


def copied(value: Any) -> Any:
    """Contiguous, as in Torch7, so that reshaping it gives a view."""
    if isinstance(value, Tensor):
        return value.clone(memory_format=torch.contiguous_format)
    if isinstance(value, dict):
        return {key: copied(item) for key, item in value.items()}
    return [copied(item) for item in value] if isinstance(value, list | tuple) else value


def copy_input(module: nn.Module, arguments: tuple[Any, ...]) -> tuple[Any, ...]:
    return tuple(copied(arguments))


def copy_output(module: nn.Module, arguments: tuple[Any, ...], output: Any) -> Any:
    return copied(output)


def _distinct(x: Tensor) -> Tensor:
    """A view with only the first of any replicas."""
    return x[tuple(slice(None) if stride else slice(1) for stride in x.stride())]


class InPlace(nn.Module):
    """Overwrites its input with a layer's output. The layer works on a copy, which autograd is free to keep.

    Replicas lie in one place, which Torch7 overwrote once for each of them.
    """

    overwrites = True

    def __init__(self, layer: nn.Module) -> None:
        super().__init__()
        self.layer = layer

    def forward(self, x: Any) -> Tensor:
        target: Tensor = x if isinstance(x, Tensor) else x[0]
        repeated = [axis for axis, stride in enumerate(target.stride()) if not stride]
        if isinstance(x, Tensor):
            values = copied(_distinct(x))
            for _ in range(math.prod(x.shape[axis] for axis in repeated)):
                values = self.layer(values)
            _distinct(x).copy_(values)
            return x
        for item in x[1:]:  # One at a time, as CAddTable does, since a later item may be the first again.
            addend = item.reshape_as(target).sum(repeated, keepdim=True) if repeated else item
            _distinct(target).copy_(self.layer(copied([_distinct(target), addend])))
        return target


class SameMemory(InPlace):
    """For a layer that changes only the gradient. Other readers of its input share only the values."""

    def forward(self, x: Any) -> Tensor:
        output: Tensor = _distinct(x).detach().copy_(self.layer(copied(_distinct(x))))
        return output.expand_as(x)


def with_duty(module: nn.Module, duty: Duty) -> nn.Module:
    if Duty.OVERWRITE in duty and not module.state_dict():  # The wrapper would change the names of any weights.
        module = SameMemory(module) if Duty.KEEP_GRADIENT_APART in duty else InPlace(module)
    if Duty.COPY_INPUT in duty:
        module.register_forward_pre_hook(copy_input, prepend=True)
    if Duty.COPY_OUTPUT in duty:
        module.register_forward_hook(copy_output)
    return module
