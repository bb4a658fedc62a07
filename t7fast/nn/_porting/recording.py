"""The layers with weights that a network runs, and what each is given."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode
from torch.utils.weak import WeakIdKeyDictionary

STATISTICS = ("running_mean", "running_var")
CELL_WEIGHTS = ("weight_ih", "weight_hh", "bias_ih", "bias_hh")  # Of one layer and direction of a recurrent kernel.
_KERNELS = (torch.lstm, torch.gru, torch.rnn_tanh, torch.rnn_relu)


class Fingerprint(NamedTuple):
    """Tells values apart, however their axes are arranged and with any padding by zeros."""

    elements: int
    absolute_sum: float
    length: float

    def matches(self, other: Fingerprint) -> bool:
        return all(math.isclose(ours, theirs, rel_tol=1e-4) for ours, theirs in zip(self[1:], other[1:], strict=True))


def fingerprint_of(arguments: tuple[Any, ...]) -> Fingerprint | None:
    if not (arguments and isinstance(arguments[0], Tensor) and arguments[0].is_floating_point()):
        return None
    values = arguments[0].double()
    return Fingerprint(values.numel(), float(values.abs().sum()), float(values.norm()))


def own_tensors(layer: nn.Module) -> dict[str, Tensor]:
    statistics = {name: tensor for name, tensor in layer.named_buffers(recurse=False) if name in STATISTICS}
    return {**dict(layer.named_parameters(recurse=False)), **statistics}


@dataclass(eq=False)
class Weighted:
    """A layer with weights of its own, or one layer and direction of a recurrent one."""

    name: str  # In the file, its key path.
    layer: nn.Module
    tensors: dict[str, Tensor]
    inputs: list[Fingerprint] = field(default_factory=list)
    fed_by: Weighted | None = None  # For a normalization, the layer with a bias whose output it takes.

    @property
    def title(self) -> str:
        return self.name or "the top level"

    def __str__(self) -> str:
        return f"{self.title}: {type(self.layer).__name__}({self.layer.extra_repr()})"


class Recording(TorchFunctionMode):
    """Within it, notes the layers of a converted network as they run."""

    def __init__(self, network: nn.Module, paths: Mapping[nn.Module, str]) -> None:
        super().__init__()
        self._paths = paths
        self._found: dict[tuple[nn.Module, int | None], Weighted] = {}  # By the layer, and the number of a cell in it.
        self._running: list[nn.Module] = []
        self._makers = WeakIdKeyDictionary()  # The layer with a bias that made each tensor.
        self._hooks = [layer.register_forward_pre_hook(self._enter, prepend=True) for layer in network.modules()]
        self._hooks += [layer.register_forward_hook(self._leave) for layer in network.modules()]

    def __exit__(self, *error: Any) -> None:
        for hook in self._hooks:
            hook.remove()
        super().__exit__(*error)  # type: ignore[no-untyped-call]

    @property
    def layers(self) -> list[Weighted]:
        return list(self._found.values())

    def __torch_function__(self, function: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if function in _KERNELS:  # Whatever their layout in the file, the weights arrive here in PyTorch's.
            weights, step = args[2], 4 if args[3] else 2
            self._found.pop((self._running[-1], None), None)
            for start in range(0, len(weights), step):
                self._note(start, dict(zip(CELL_WEIGHTS, weights[start : start + step], strict=False)))
        return function(*args, **(kwargs or {}))

    def _note(self, cell: int | None, tensors: dict[str, Tensor]) -> Weighted:
        layer = self._running[-1]
        if (layer, cell) not in self._found:
            path = next((self._paths[each] for each in reversed(self._running) if each in self._paths), "")
            # Training mode is about to change the statistics.
            kept = {name: tensor.clone() if name in STATISTICS else tensor for name, tensor in tensors.items()}
            self._found[layer, cell] = Weighted(path, layer, kept)
        return self._found[layer, cell]

    def _enter(self, layer: nn.Module, arguments: tuple[Any, ...]) -> None:
        self._running.append(layer)
        if not (tensors := own_tensors(layer)):
            return
        if "weight_g" in tensors:  # A port has the weight that the direction and the length come to.
            tensors = {name: each for name in ("weight", "bias") if (each := getattr(layer, name)) is not None}
        noted = self._note(None, tensors)
        noted.inputs += filter(None, [fingerprint_of(arguments)])
        if noted.inputs and ("running_mean" in tensors or isinstance(layer, nn.InstanceNorm2d)):
            x, maker = arguments[0], self._makers.get(arguments[0])  # type: ignore[no-untyped-call]
            if maker is not None and x.dim() > 1 and maker.tensors["bias"].shape == x.shape[1:2]:
                noted.fed_by, bias = maker, maker.tensors["bias"].reshape(-1, *[1] * (x.dim() - 2))
                noted.inputs += filter(None, [fingerprint_of((x - bias,))])  # What a port without that bias gives it.

    def _leave(self, layer: nn.Module, arguments: tuple[Any, ...], output: Any) -> None:
        self._running.pop()
        noted = self._found.get((layer, None))
        if noted is not None and "bias" in noted.tensors and isinstance(output, Tensor):
            self._makers[output] = noted
