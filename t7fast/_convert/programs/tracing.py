"""Traces a module on made-up inputs, with those of the named axes dynamic that torch finds free."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.export import Dim, ExportedProgram
from torch.overrides import TorchFunctionMode

from ...nn._porting.proof import MISFIT
from .shapes import Shapes, as_traced, keeping, with_leading_axes_named

Runner = Callable[[list[Tensor]], Any]


def as_argument(items: Sequence[Any]) -> Any:
    """Several inputs are one Lua table."""
    return items[0] if len(items) == 1 else list(items)


def runner_of(module: Callable[[Any], Any]) -> Runner:
    return lambda inputs: module(as_argument([each.clone() for each in inputs]))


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
    """Makes up inputs that a network accepts. A file does not say which of them are token ids.

    It raises what the network raises, if that does not take these shapes.
    """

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


def find_inputs(module: torch.nn.Module, shapes: Shapes) -> Inputs:
    try:
        return Inputs(module, shapes)
    except MISFIT as error:
        try:  # After a View, a batch of one is a sample, which batch normalization refuses.
            return Inputs(module, as_traced(keeping(with_leading_axes_named(shapes), ["axis0"])))
        except MISFIT:
            raise error from None


def trace(module: torch.nn.Module, inputs: Inputs, shapes: Shapes) -> tuple[ExportedProgram, Shapes]:
    """The program, and the shapes with only its dynamic axes named."""
    wanted = [{at: Dim.AUTO for at, axis in enumerate(shape) if axis.name} for shape in shapes]
    example = as_argument(inputs.make(as_traced(shapes)))
    program = torch.export.export(module, (example,), dynamic_shapes=(as_argument(wanted),))
    found = [
        tuple(
            axis if isinstance(size, torch.SymInt) and not size.node.expr.is_number else axis._replace(name=None)
            for axis, size in zip(shape, sizes, strict=True)
        )
        for shape, sizes in zip(shapes, _input_sizes(program), strict=True)
    ]
    # An axis of 1 that turns out to be fixed, such as the steps of an unrolled loop, has been fixed at 2.
    is_as_given = [[axis.size for axis in shape] for shape in as_traced(found)] == [
        [axis.size for axis in shape] for shape in as_traced(shapes)
    ]
    return (program, found) if is_as_given else trace(module, inputs, found)


def with_fixed_axes(program: ExportedProgram, inputs: Inputs, shapes: Shapes) -> ExportedProgram:
    return torch.export.export(program.module(), (as_argument(inputs.make(shapes)),))


def _input_sizes(program: ExportedProgram) -> list[Any]:
    nodes = {node.name: node for node in program.graph.nodes}
    return [nodes[str(name)].meta["val"].shape for name in program.graph_signature.user_inputs]
