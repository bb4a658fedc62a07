"""Containers. Their modules are named 0, 1, 2 and so on, as in `torch.nn.Sequential`."""

from collections.abc import Iterable, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import torch
from torch import Tensor, nn

from ..._objects.instances import typename
from .._network.carried import open_states
from .._network.fields import Layer, Unsupported, get
from .._network.graph import GRAPH_INPUT, GraphNode, graph_nodes
from .._network.overwriting import Duty, Guard
from .common import in_batch, joined
from .overwriting import copied, with_duty
from .registry import Context, converts
from .tables import as_table


def _modules(layer: Layer, context: Context) -> list[nn.Module]:
    return [module for name, module in context.convert_children(layer).items() if name.isdecimal()]


def only_module(layer: Layer, context: Context) -> nn.Module:
    modules = _modules(layer, context)
    if len(modules) != 1:
        raise Unsupported(f"it holds {len(modules)} modules, where its class has one")
    return modules[0]


def _saving_copies(guards: Iterable[Guard]) -> AbstractContextManager[Any]:
    """Has autograd keep copies while a value is overwritten more than once. Only stored pickles ask for it."""
    if not any(guard.is_rewritten for guard in guards) or torch.compiler.is_compiling():
        return nullcontext()
    return torch.autograd.graph.saved_tensors_hooks(lambda tensor: tensor.detach().clone(), lambda copy: copy)


class Container(nn.ModuleList):
    """Modules that `forward` calls by their positions. Any keyword becomes an attribute."""

    runs_every_module = False  # However many there are. Then any edit is allowed. Not exported.

    def __init__(self, modules: Iterable[nn.Module] = (), **settings: Any) -> None:
        super().__init__()
        for position, module in enumerate(modules):
            super().add_module(str(position), module)
        vars(self).update(settings)

    def add_module(self, name: str, module: nn.Module | None) -> None:  # Not exported.
        if name not in self._modules:
            self._check_resizable()
        super().add_module(name, module)

    def insert(self, index: int, module: nn.Module) -> None:  # Not exported.
        self._check_resizable()
        super().insert(index, module)

    def __delitem__(self, index: int | slice) -> None:  # Not exported.
        self._check_resizable()
        super().__delitem__(index)

    def _check_resizable(self) -> None:  # Not exported.
        if not self.runs_every_module:
            raise TypeError(
                f"a {type(self).__name__} calls its modules by position, so none can be added or removed. Replace one, "
                "as in model[2] = torch.nn.Identity(), or add a head with torch.nn.Sequential(model, head)"
            )

    def __getitem__(self, index: Any) -> Any:  # Not exported.
        # A part of a container is only a list of modules, not a smaller container.
        return nn.ModuleList(list(self)[index]) if isinstance(index, slice) else super().__getitem__(index)


@converts("nn.Sequential", "nn.SpatialLPPooling", "nn.Maxout", "nn.LayerNormalization")
def sequential(layer: Layer, context: Context) -> nn.Module:
    return nn.Sequential(*_modules(layer, context))


class ConcatTable(Container):
    runs_every_module = True  # Not exported.
    guard: Guard | None = None  # Only stored pickles set it. Not exported.

    def forward(self, x: Any) -> Any:
        if self.guard:
            x = copied(x) if self.guard.copy_first else x
            with _saving_copies([self.guard]):
                return [branch(copied(x) if at in self.guard.bystanders else x) for at, branch in enumerate(self)]
        return [branch(x) for branch in self]


def guarded(module: ConcatTable, layer: Layer, context: Context) -> nn.Module:
    """If a branch overwrites the input, they all get one copy of it."""
    return with_duty(module, Duty.COPY_INPUT if context.overwriting.guard(layer).copy_first else Duty.NONE)


class Concat(ConcatTable):
    axis: int

    def forward(self, x: Any) -> Tensor:
        return joined(super().forward(x), self.axis)


class DepthConcat(ConcatTable):
    """Centres the smaller outputs among zeros."""

    axis: int

    def forward(self, x: Any) -> Tensor:
        outputs, padded = super().forward(x), []
        outputs = [output.reshape(output.shape[: outputs[0].dim()]) for output in outputs]
        largest = [max(sizes) for sizes in zip(*(output.shape for output in outputs), strict=True)]
        for output in outputs:
            gaps = [0 if axis == self.axis else largest[axis] - size for axis, size in enumerate(output.shape)]
            padded.append(
                nn.functional.pad(output, [side for gap in reversed(gaps) for side in (gap // 2, gap - gap // 2)])
            )
        return torch.cat(padded, self.axis)


@converts("nn.ConcatTable")
def concat_table(layer: Layer, context: Context) -> nn.Module:
    return guarded(ConcatTable(_modules(layer, context)), layer, context)


@converts("nn.Concat", "nn.DepthConcat")
def concat(layer: Layer, context: Context) -> nn.Module:
    kind = Concat if typename(layer) == "nn.Concat" else DepthConcat
    return guarded(kind(_modules(layer, context), axis=layer["dimension"] - 1), layer, context)


class ParallelTable(Container):
    runs_every_module = True  # Not exported.

    def forward(self, inputs: Any) -> list[Any]:
        return [module(inputs[position]) for position, module in enumerate(self)]


class MapTable(Container):
    """Torch7 clones the first module for each further item, and a file holds the clones made so far."""

    def forward(self, inputs: Any) -> list[Any]:
        outputs = [
            self[position if position < len(self) else 0](item) for position, item in enumerate(as_table(inputs))
        ]
        if len(inputs) > len(self) and any(part in (open_states() or ()) for part in self[0].modules()):
            raise ValueError(f"this MapTable can carry the states of {len(self)} items, and was given {len(inputs)}")
        return outputs


class Inception(Container):
    def forward(self, x: Tensor) -> Tensor:
        return in_batch(self[0], x, 3)


@converts("nn.ParallelTable", "nn.MapTable", "nn.Inception")
def plain_container(layer: Layer, context: Context) -> nn.Module:
    kinds = {"nn.ParallelTable": ParallelTable, "nn.MapTable": MapTable, "nn.Inception": Inception}
    return kinds[typename(layer)](_modules(layer, context))


class Parallel(Container):
    axes: tuple[int, int]

    def forward(self, x: Tensor) -> Tensor:
        along, across = self.axes
        return joined([self[position](x.select(along, position)) for position in range(x.shape[along])], across)


@converts("nn.Parallel")
def parallel(layer: Layer, context: Context) -> nn.Module:
    return Parallel(_modules(layer, context), axes=(layer["inputDimension"] - 1, layer["outputDimension"] - 1))


class Bottle(Container):
    """Folds any extra leading dimensions into the batch."""

    input_dims: int

    def forward(self, x: Tensor) -> Any:
        leading = x.dim() - self.input_dims + 1
        return self[0](x.flatten(0, leading - 1)).unflatten(0, x.shape[:leading]) if leading > 1 else self[0](x)


@converts("nn.Bottle")
def bottle(layer: Layer, context: Context) -> nn.Module:
    return Bottle(_modules(layer, context), input_dims=get(layer, "nInputDim", 2))


class DenseConnection(Container):
    """DenseNet's layer: it appends new planes to a list of all those so far."""

    def forward(self, x: Any) -> list[Tensor]:
        planes = [x] if isinstance(x, Tensor) else list(x)
        return [*planes, self[1](self[0](torch.cat(planes, 1)))]


@converts("nn.DenseConnectLayerCustom")
def dense_connection(layer: Layer, context: Context) -> nn.Module:
    return DenseConnection(_modules(layer, context))


class Graph(Container):
    """An nngraph network. With several inputs or outputs, it takes or gives a list."""

    # Stored pickles fix these names.
    steps: Sequence[GraphNode]
    guards: dict[int, Guard]
    last_readers: dict[int, int]
    output_step: int
    input_count: int

    def forward(self, x: Any) -> Any:
        if self.input_count > 1 and len(as_table(x)) != self.input_count:
            raise ValueError(f"this graph takes a list of {self.input_count} inputs, not of {len(x)}")
        with _saving_copies(self.guards.values()):
            return self._evaluate(x)

    def _evaluate(self, x: Any) -> Any:
        values = {GRAPH_INPUT: copied(x) if self.guards[GRAPH_INPUT].copy_first else x}
        for position, node in enumerate(self.steps):
            inputs = [
                copied(values[each]) if position in self.guards[each].bystanders else values[each]
                for each in node.sources
            ]
            value = inputs[0] if len(inputs) == 1 else inputs
            if node.pick is not None:
                value = value[node.pick]
            elif node.module is not None:
                value = self[node.module](value)
            values[position] = copied(value) if self.guards[position].copy_first else value
            for source in set(node.sources):
                if self.last_readers[source] == position and source != self.output_step:
                    del values[source]
        return values[self.output_step]


@converts("nn.gModule")
def graph(layer: Layer, context: Context) -> nn.Module:
    nodes, output_position = graph_nodes(layer)
    return Graph(
        _modules(layer, context),
        steps=nodes,
        guards={GRAPH_INPUT: context.overwriting.guard(layer), **dict.fromkeys(range(len(nodes)), Guard())},
        last_readers={source: position for position, node in enumerate(nodes) for source in node.sources},
        output_step=output_position,
        input_count=get(layer, "nInputs", 1),
    )
