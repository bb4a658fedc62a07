"""Modules with the interface of `torch.legacy.nn`. Each forward pass converts their fields as they are then."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import cache, partial
from typing import Any, Self

import torch

from .._base.text import printable
from .._format.classes import lineage
from .._objects.hierarchy import pickled_state
from .._objects.instances import TorchObject, fields, typename
from .._objects.values import entries, is_marked_as_storage, mark_as_storage
from .._objects.walk import objects_in
from ..nn._layers.conversion import Conversion
from ..nn._layers.linear import LookupTable
from ..nn._layers.tables import Index
from ..nn._network.carried import carry_state, open_states
from ..nn._network.fields import flag, get, listed_modules, numbered
from ..nn._network.limits import Repeats, WeightAllowance
from ..nn._network.structure import Structure
from ..nn._network.weights import memory_key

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
        return _blank, (typename(self), isinstance(self, LegacyModule)), state_with_storages(self, _blank_node)

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        super().__setstate__(state[:3])
        for storage in state[3:]:
            mark_as_storage(storage)


def state_with_storages(instance: TorchObject, make_instance: Callable[[str], TorchObject]) -> tuple[Any, ...]:
    """The state to pickle, and then those of its tensors that stand for storages, which a tensor does not show."""
    return *pickled_state(instance, make_instance), *filter(is_marked_as_storage, fields(instance).values())


class LegacyModule(LegacyObject):
    __slots__ = ()

    def forward(self, input: Any) -> Any:
        return self.updateOutput(input)

    def updateOutput(self, input: Any) -> Any:
        conversion = Conversion(copy_weights=False)
        module = conversion.run(self)
        for layer, part in reversed(conversion.converted.values()):
            part.train(flag(layer, "train"))
            part.register_forward_hook(partial(_keep_output, layer))
            if isinstance(part, LookupTable | Index) and typename(layer) in ("nn.LookupTable", "nn.Index"):
                part.first_id = 0  # PyTorch's port of nn counted from 0.
        with torch.no_grad(), _states_by_layer(conversion):
            return _run_beside(input, module)

    def listModules(self) -> list[LegacyObject]:
        return [module for module, _ in _placed_modules(self, None)]

    def apply(self, callback: Callable[[Any], object]) -> None:
        for module in self.listModules():
            callback(module)

    def findModules(self, cls: Any, container: Any = None) -> tuple[list[Any], list[Any]]:
        """The instances of `cls`, and the container of each."""
        found = [(module, holder) for module, holder in _placed_modules(self, container) if isinstance(module, cls)]
        return [module for module, _ in found], [holder for _, holder in found]

    def replace(self, callback: Callable[[Any], Any]) -> Any:
        """Put `callback(module)` in the place of each module inside, and return `callback(self)`."""
        self.listModules()  # It refuses a network that is past the limits.
        return _replaced(self, callback)

    def training(self) -> Self:
        _set_training(self, True)
        return self

    def evaluate(self) -> Self:
        _set_training(self, False)
        return self

    def parameters(self) -> tuple[list[torch.Tensor], list[torch.Tensor]] | None:
        """The weights and their gradients, as two lists; None if there are none."""
        tables = [fields(module) for module in self.listModules()]
        check_copies(table.get(name) for table in tables for name in _GRADIENTS)
        pairs = [pair for table in tables for pair in _own_parameters(table)]
        return ([weight for weight, _ in pairs], [gradient for _, gradient in pairs]) if pairs else None

    def flattenParameters(self) -> tuple[torch.Tensor, torch.Tensor] | None:
        """Make the weights views of one vector and the gradients views of another, and return the two."""
        parameters = self.parameters()
        return None if parameters is None else flatten(*parameters)

    def zeroGradParameters(self) -> None:
        for gradient in (self.parameters() or ([], []))[1]:
            gradient.zero_()

    def float(self) -> Self:
        cast(self, torch.float32, "torch.FloatTensor")
        return self

    def double(self) -> Self:
        cast(self, torch.float64, "torch.DoubleTensor")
        return self

    def type(self, name: str | None = None) -> Any:
        """Cast to the named type of tensor. With no name, give the present one."""
        if name is None:  # Files from before March 2016 do not record it.
            tensors = (each for each in objects_in(self) if isinstance(each, torch.Tensor) and each.is_floating_point())
            return fields(self).get("_type") or next(tensors, torch.empty(0)).type()
        casts = {"torch.FloatTensor": self.float, "torch.DoubleTensor": self.double}
        casts |= dict.fromkeys(["torch.cuda.FloatTensor", "torch.CudaTensor"], self.cuda)
        if name not in casts:
            raise NotImplementedError(f"load_lua's modules cannot become {name}; pass one to t7fast.nn.to_torch")
        return casts[name]()

    def cpu(self) -> Self:
        return self

    def cuda(self, *arguments: Any) -> Self:
        """It only casts to float32, since `forward` takes the weights to the device of its input."""
        return self.float()

    def backward(self, *arguments: Any) -> Any:
        raise NotImplementedError("load_lua's modules only run forward; to train one, pass it to t7fast.nn.to_torch")

    def clearState(self) -> Self:
        self.apply(lambda module: fields(module).update(output=torch.empty(0)))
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

    def applyToModules(self, function: Callable[[Any], object]) -> None:
        for module in self.modules:
            function(module)

    def insert(self, module: LegacyModule, index: int) -> None:
        self.modules.insert(index, module)

    def remove(self, index: int = -1) -> None:
        del self.modules[index]


def _placed_modules(root: LegacyObject, container: Any) -> list[tuple[LegacyObject, Any]]:
    """Each use of a module, depth first, with its container."""
    found: list[tuple[LegacyObject, Any]] = []
    pending, repeats = [(root, container)], Repeats()
    while pending:
        found.append(pending.pop())
        for child in reversed(listed_modules(found[-1][0])):
            repeats.visit(child)
            pending.append((child, found[-1][0]))
    return found


def _replaced(module: LegacyObject, callback: Callable[[Any], Any]) -> Any:
    replacement = callback(module)
    if children := listed_modules(module):
        first = 0 if isinstance(module["modules"], list) else 1  # Without the list heuristic, it is a Lua table.
        replacements = {}
        for position, child in enumerate(children, first):
            replacements[id(child)] = module["modules"][position] = _replaced(child, callback)
        # Some containers run the module in a field, and a graph runs those in its nodes.
        for table in fields(module), *(node["data"] for node in numbered(get(module, "forwardnodes", []))):
            for key, value in list(entries(table)):
                if id(value) in replacements:
                    table[key] = replacements[id(value)]
    return replacement


def _set_training(root: LegacyModule, is_training: bool) -> None:
    """Also of the layers that run but are not listed in `modules`, such as those of an old graph."""
    for module in *root.listModules(), *(use.layer for use in Structure().uses(root)):
        fields(module).update(train=is_training)


@contextmanager
def _states_by_layer(conversion: Conversion) -> Iterator[None]:
    """Each call has new torch modules, so `carry_state` keeps their states under the layers that they come from."""
    if (kept := open_states()) is None:
        yield
        return
    layers = {part: layer for layer, part in reversed(conversion.converted.values())}
    with carry_state({part: kept[layer] for part, layer in layers.items() if layer in kept}) as states:
        yield
    kept.update({layers[part]: state for part, state in states.items() if part in layers})


def _run_beside(input: Any, module: torch.nn.Module) -> Any:
    """Run on the input's device. The fields stay in main memory, so statistics learned there are copied back."""
    tensors = (each for each in objects_in(input) if isinstance(each, torch.Tensor))
    device = next(tensors, torch.empty(0)).device
    learning = [(part, dict(part.named_buffers(recurse=False))) for part in module.modules() if part.training]
    output = module.to(device)(input)
    for part, buffers in learning:
        for name, original in buffers.items():
            if (moved := part.get_buffer(name)).device != original.device:
                original.copy_(moved)
    return output


def _keep_output(layer: TorchObject, module: torch.nn.Module, arguments: Any, output: Any) -> None:
    layer["output"] = output


def _own_parameters(table: dict[Any, Any]) -> Iterator[tuple[torch.Tensor, torch.Tensor]]:
    for name, gradient in _GRADIENTS.items():
        if isinstance(table.get(name), torch.Tensor):
            if table.get(gradient) is None or table[gradient].shape != table[name].shape:  # Often dropped for size.
                table[gradient] = torch.zeros_like(table[name])
            yield table[name], table[gradient]


@cache
def _stored_class(name: str, is_module: bool) -> type[LegacyObject]:
    """The class of an instance in a stored pickle from the former `compat.load_lua`, with Torch7's attributes."""
    base = LegacyContainer if "nn.Container" in lineage(name) else LegacyModule if is_module else LegacyObject
    return type(
        printable(name.rpartition(".")[2]) if is_module else "TorchObject",
        (base,),
        {"__slots__": (), "__t7_name__": name},
    )


def _blank(name: str, is_module: bool) -> LegacyObject:
    return object.__new__(_stored_class(name, is_module))


def _blank_node(name: str) -> LegacyObject:
    """Stored pickles name this function and `_blank`."""
    return _blank(name, is_module=False)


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
