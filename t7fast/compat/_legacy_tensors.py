"""What the modules of `load_lua` do to all their tensors at once."""

from collections.abc import Iterable
from typing import Any

import torch

from .._objects.instances import TorchObject, fields
from .._objects.walk import objects_in
from ..nn._network.limits import WeightAllowance
from ..nn._network.weights import memory_key


def check_copies(values: Iterable[Any]) -> None:
    """Refuse tensors whose copies would be far larger than their storages."""
    tensors = (value for value in values if isinstance(value, torch.Tensor) and value.numel())
    WeightAllowance().add(
        tensor.detach().numpy() for tensor in tensors if tensor.is_cpu and tensor.dtype != torch.bfloat16
    )


def cast(module: TorchObject, dtype: torch.dtype, type_name: str) -> None:
    converted: dict[tuple[Any, ...], tuple[torch.Tensor, torch.Tensor]] = {}  # So that tied weights stay tied.
    tables = {id(fields(each)): fields(each) for each in objects_in(module) if isinstance(each, TorchObject)}.values()
    floats = (value for table in tables for value in table.values() if _is_float_tensor(value))
    check_copies(value for value in floats if value.dtype != dtype)
    for table in tables:
        for key, value in table.items():
            if _is_float_tensor(value):
                identity = (value.data_ptr(), value.shape, value.stride()) if value.numel() else (id(value),)
                if identity not in converted:
                    converted[identity] = value, value.to(dtype)
                table[key] = converted[identity][1]
        table.update({"_type": type_name} if "_type" in table else {})


def _is_float_tensor(value: Any) -> bool:
    return isinstance(value, torch.Tensor) and value.is_floating_point()


def flatten(weights: list[torch.Tensor], gradients: list[torch.Tensor]) -> tuple[torch.Tensor, torch.Tensor]:
    """Move the weights into one vector, and the gradients to the same places in another. Tied ones share a place."""
    if len({weight.dtype for weight in weights}) > 1:
        raise TypeError("the weights have several dtypes; call float() or double() first")
    offsets: dict[tuple[Any, ...], int] = {}
    places, length = [], 0
    for weight in weights:
        if (key := memory_key(weight.detach().numpy())) not in offsets:
            offsets[key] = length
            length += weight.numel()
        # These strides keep the order of the axes in memory, so that a transposed use stays one.
        places.append((weight.shape, torch.empty_like(weight, device="meta").stride(), offsets[key]))
    vectors = torch.empty(length, dtype=weights[0].dtype), torch.empty(length, dtype=weights[0].dtype)
    for vector, tensors in zip(vectors, (weights, gradients), strict=True):
        for tensor, place in zip(tensors, places, strict=True):
            tensor.data = vector.as_strided(*place).copy_(tensor.detach())
    return vectors
