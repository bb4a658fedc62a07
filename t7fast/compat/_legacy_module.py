"""Modules with the interface of `torch.legacy.nn`. Each forward pass converts their fields as they are then."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from functools import cache, partial
from typing import Any, Self

import torch

from .._base.printing import printable
from .._format.classes import lineage
from .._objects.hierarchy import pickled_state
from .._objects.instances import TorchObject, fields, typename
from .._objects.walk import objects_in
from ..nn._layers.conversion import Conversion
from ..nn._layers.linear import LookupTable
from ..nn._network.fields import flag
from ..nn._network.limits import Repeats, WeightAllowance

_GRADIENTS = {"weight": "gradWeight", "bias": "gradBias"}


class LegacyObject(TorchObject):
    """An instance that is not a known module."""

    __slots__ = ()

    def torch_typename(self) -> str:
        return typename(self)

    @property
    def _typename(self) -> str:
        return typename(self)

    @property
    def _obj(self) -> dict[Any, Any]:
        return fields(self)

    def __reduce__(self) -> tuple[Any, ...]:
        return _blank, (typename(self), isinstance(self, LegacyModule)), pickled_state(self)


class LegacyModule(LegacyObject):
    __slots__ = ()

    def forward(self, input: Any) -> Any:
        conversion = Conversion(copy_weights=False)
        module = conversion.run(self)
        for layer, part in reversed(conversion.converted.values()):
            part.train(flag(layer, "train"))
            part.register_forward_hook(partial(_keep_output, layer))
            if isinstance(part, LookupTable):
                part.first_id = 0  # PyTorch's port of nn counted from 0.
        with torch.no_grad():
            return module(input)

    updateOutput = forward

    def listModules(self) -> list[LegacyObject]:
        found: list[LegacyObject] = []
        pending, repeats = [self], Repeats()
        while pending:
            found.append(pending.pop())
            for child in reversed(fields(found[-1]).get("modules") or []):
                repeats.visit(child)
                pending.append(child)
        return found

    def apply(self, callback: Callable[[Any], object]) -> None:
        for module in self.listModules():
            callback(module)

    def training(self) -> Self:
        self.apply(lambda module: fields(module).update(train=True))
        return self

    def evaluate(self) -> Self:
        self.apply(lambda module: fields(module).update(train=False))
        return self

    def parameters(self) -> tuple[list[torch.Tensor], list[torch.Tensor]] | None:
        """The weights and their gradients, as two lists; None if there are none."""
        tables = [fields(module) for module in self.listModules()]
        _check_copies(table.get(name) for table in tables for name in _GRADIENTS)
        pairs = [pair for table in tables for pair in _own_parameters(table)]
        return ([weight for weight, _ in pairs], [gradient for _, gradient in pairs]) if pairs else None

    def float(self) -> Self:
        return self._cast(torch.float32, "torch.FloatTensor")

    def double(self) -> Self:
        return self._cast(torch.float64, "torch.DoubleTensor")

    def type(self, name: str) -> Self:
        casts = {"torch.FloatTensor": self.float, "torch.DoubleTensor": self.double}
        return casts.get(name, self.cuda)()

    def cpu(self) -> Self:
        return self

    def cuda(self, *arguments: Any) -> Self:
        raise NotImplementedError("load_lua's modules only run forward, on the CPU; pass one to t7fast.nn.to_torch")

    backward = cuda

    def clearState(self) -> Self:
        self.apply(lambda module: fields(module).update(output=torch.empty(0)))
        return self

    def _cast(self, dtype: torch.dtype, type_name: str) -> Self:
        converted: dict[tuple[Any, ...], tuple[torch.Tensor, torch.Tensor]] = {}  # So that tied weights stay tied.
        tables = {id(fields(each)): fields(each) for each in objects_in(self) if isinstance(each, TorchObject)}.values()
        floats = (value for table in tables for value in table.values() if _is_float_tensor(value))
        _check_copies(value for value in floats if value.dtype != dtype)
        for table in tables:
            for key, value in table.items():
                if _is_float_tensor(value):
                    identity = (value.data_ptr(), value.shape, value.stride()) if value.numel() else (id(value),)
                    if identity not in converted:
                        converted[identity] = value, value.to(dtype)
                    table[key] = converted[identity][1]
            table.update({"_type": type_name} if "_type" in table else {})
        return self


class LegacyContainer(LegacyModule):
    """Positions count from 0."""

    __slots__ = ()

    def get(self, index: int) -> Any:
        return self.modules[index]

    def size(self) -> int:
        return len(self.modules)

    def __len__(self) -> int:
        return len(self.modules)

    def add(self, module: LegacyModule) -> Self:
        self.modules.append(module)
        return self

    def insert(self, module: LegacyModule, index: int) -> None:
        self.modules.insert(index, module)

    def remove(self, index: int = -1) -> None:
        del self.modules[index]


def _is_float_tensor(value: Any) -> bool:
    return isinstance(value, torch.Tensor) and value.is_floating_point()


def _check_copies(values: Iterable[Any]) -> None:
    """Refuse tensors whose copies would be far larger than their storages."""
    tensors = (value for value in values if isinstance(value, torch.Tensor) and value.numel())
    WeightAllowance().add(
        tensor.detach().numpy() for tensor in tensors if tensor.is_cpu and tensor.dtype != torch.bfloat16
    )


def _keep_output(layer: TorchObject, module: torch.nn.Module, arguments: Any, output: Any) -> None:
    layer["output"] = output


def _own_parameters(table: dict[Any, Any]) -> Iterator[tuple[torch.Tensor, torch.Tensor]]:
    for name, gradient in _GRADIENTS.items():
        if isinstance(table.get(name), torch.Tensor):
            if table.get(gradient) is None or table[gradient].shape != table[name].shape:  # Often dropped for size.
                table[gradient] = torch.zeros_like(table[name])
            yield table[name], table[gradient]


@cache
def legacy_class(name: str, is_module: bool) -> type[LegacyObject]:
    """Named as in `torch.legacy.nn`, since old code tells layers apart by `type(layer).__name__`."""
    base = LegacyContainer if "nn.Container" in lineage(name) else LegacyModule if is_module else LegacyObject
    return type(
        printable(name.rpartition(".")[2]) if is_module else "TorchObject",
        (base,),
        {"__slots__": (), "__t7_name__": name},
    )


def _blank(name: str, is_module: bool) -> LegacyObject:
    return object.__new__(legacy_class(name, is_module))
