"""Finds where torch's own layer will do for one of t7fast's, by watching the network run.

Torch7's layers take more kinds of input than PyTorch's. What one network gives a layer is nearly always one kind.
"""

from collections import defaultdict
from collections.abc import Callable
from math import prod
from typing import Any, Self

from torch import Tensor, nn

from ...nn._layers.activation import LogSoftmax, Softmax, Softmin
from ...nn._layers.convolution import sized_by_second_input
from ...nn._layers.normalization import TrainingBatchNorm2d, batch_of_one
from ...nn._layers.shape import View

# Without one of these hooks, a layer refuses the inputs that the hook would have adapted.
_ADAPTERS: tuple[Callable[[Any, Any], Any], ...] = (batch_of_one, sized_by_second_input)


class Observation:
    """What each module was given inside a `with` block."""

    def __init__(self, network: nn.Module) -> None:
        self._shapes: defaultdict[nn.Module, set[tuple[int, ...]]] = defaultdict(set)
        self._adapted: set[nn.Module] = set()
        self._layers = [module for module in network.modules() if not module._modules]

    def __enter__(self) -> Self:
        self._hooks = [layer.register_forward_pre_hook(self._note, prepend=True) for layer in self._layers]
        return self

    def __exit__(self, *error: object) -> None:
        for hook in self._hooks:
            hook.remove()

    def _note(self, module: nn.Module, arguments: tuple[Any, ...]) -> None:
        if arguments and isinstance(arguments[0], Tensor):
            self._shapes[module].add(tuple(arguments[0].shape))
        if any(hook(module, arguments) for hook in _ADAPTERS if hook in module._forward_pre_hooks.values()):
            self._adapted.add(module)

    def idle_hooks(self, module: Any) -> list[Any]:
        return list(_ADAPTERS) if module in self._shapes and module not in self._adapted else []

    def class_for(self, module: Any) -> type[Any]:
        """Its own, or the standard one that it extends, if that lacks nothing for such inputs."""
        if (
            type(module) is TrainingBatchNorm2d
            and min((prod(each[-2:]) for each in self._shapes.get(module, ())), default=0) > 1
        ):
            return nn.BatchNorm2d
        return type(module)

    def stand_in(self, module: Any) -> nn.Module | None:
        """A standard layer that computes the same for such inputs, both for a batch and for one sample."""
        shapes = self._shapes.get(module)
        if not shapes or module._forward_pre_hooks or module._forward_hooks:
            return None
        kind, ranks = type(module), set(map(len, shapes))
        if kind in (Softmax, LogSoftmax, Softmin) and (ranks <= {1, 2} or ranks <= {3, 4}):
            standard: nn.Module = kind.__bases__[0](dim=-1 if ranks <= {1, 2} else -3)
            return standard
        if kind is View and (dims := module.sample_dims) and ranks <= {dims, dims + 1}:
            flattens = all(module.size in ((-1,), (prod(shape[-dims:]),)) for shape in shapes)
            return nn.Flatten(-dims) if flattens else None
        return None
