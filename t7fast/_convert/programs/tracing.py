"""Traces a module, with those of the wanted axes dynamic that the network allows."""

from typing import Any

import torch
from torch.export import Dim, ExportedProgram

from .comparison import Runner, runner_of
from .inputs import Inputs, as_argument
from .shapes import Shapes, as_traced, batches_by_size, enlarged, keeping, names_in, renamed, with_leading_axes_named

# What a layer raises when its input does not fit.
MISFIT = (RuntimeError, ValueError, LookupError, TypeError, AttributeError, AssertionError)


def accepts(run: Runner, inputs: list[torch.Tensor]) -> bool:
    try:
        run(inputs)
    except MISFIT:
        return False
    return True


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
    if names_in(shapes):
        return _trace(module, inputs, shapes)
    shapes, run = with_leading_axes_named(shapes), runner_of(module)
    free = [name for name in names_in(shapes) if accepts(run, inputs.make(enlarged(keeping(shapes, [name]))))]
    others = (guess for guess in batches_by_size(shapes) if accepts(run, inputs.make(enlarged(guess))))
    program, shapes = _trace(module, inputs, keeping(shapes, free) if free else next(others, keeping(shapes, [])))
    names = names_in(shapes)
    return program, renamed(shapes, {names[0]: "batch"}) if len(names) == 1 else shapes


def _trace(module: torch.nn.Module, inputs: Inputs, shapes: Shapes) -> tuple[ExportedProgram, Shapes]:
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
    return (program, found) if is_as_given else _trace(module, inputs, found)


def _input_sizes(program: ExportedProgram) -> list[Any]:
    nodes = {node.name: node for node in program.graph.nodes}
    return [nodes[str(name)].meta["val"].shape for name in program.graph_signature.user_inputs]
