"""Carries out the duties that `_network/overwriting.py` gives to layers."""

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


def _write_into(target: Tensor, values: Tensor) -> Tensor:
    distinct = tuple(slice(None) if stride else slice(1) for stride in target.stride())  # Replicate repeats elements.
    target[distinct] = values[distinct]
    return target


class InPlace(nn.Module):
    """Overwrites its input with a layer's output. The layer works on a copy, which autograd is free to keep."""

    def __init__(self, layer: nn.Module) -> None:
        super().__init__()
        self.layer = layer

    def forward(self, x: Any) -> Tensor:
        if isinstance(x, Tensor):
            return _write_into(x, self.layer(copied(x)))
        total: Tensor = x[0]
        for item in x[1:]:  # One at a time, as CAddTable does, since a later item may be the first again.
            _write_into(total, self.layer(copied([total, item])))
        return total


def with_duty(module: nn.Module, duty: Duty) -> nn.Module:
    if Duty.OVERWRITE in duty and not module.state_dict():  # The wrapper would change the names of any weights.
        module = InPlace(module)
    if Duty.COPY_INPUT in duty:
        module.register_forward_pre_hook(copy_input, prepend=True)
    if Duty.COPY_OUTPUT in duty:
        module.register_forward_hook(copy_output)
    return module
