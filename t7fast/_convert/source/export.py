"""Writes a network's source and weights, and checks that they give the network again."""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from types import ModuleType
from typing import Any

import torch
from torch import nn

from ..._base.errors import T7Error
from ..._base.text import printable
from ..._objects.instances import typename
from ..._objects.values import describe
from ...nn._layers.conversion import child_path
from ...nn._layers.sequencers import Sequencer
from ...nn._network.carried import carry_state
from ...nn._network.fields import USER_CONVERTERS
from ...nn._network.search import find_model
from ...nn._network.structure import Structure
from ..plan import require_room
from ..programs.checking import Mismatch, Reference, compare, outputs_of
from ..programs.export import explained, quiet
from ..programs.shapes import Shapes, as_traced, keeping, spell, with_leading_axes_named
from ..programs.tracing import find_inputs, runner_of
from ..weights import save_with_torch
from .spelling import Unwritable
from .standard import Observation
from .tables import Nested, arranged, shapes_in
from .text import source_of


def export_source(source: Any, module: nn.Module, given: Nested, target: str, weights_target: str) -> list[str]:
    """Returns notes for the user. `module` is the conversion of `source`, and is taken over."""
    shapes, network = shapes_in(given), _Caller(module, given, carry_state)
    with quiet(), torch.no_grad():
        _save_weights(module, weights_target)  # Before a run can change its statistics.
        with explained(f"the network does not take an input of the shape {spell(shapes)}"), _left_as_it_was(module):
            inputs = find_inputs(network, shapes)
            if not Reference(network, inputs, {}).accepts(shapes):
                shapes = as_traced(keeping(with_leading_axes_named(shapes), ["axis0"]))
        with explained("cannot export the network to .py"):
            example = inputs.make(shapes)
            with Observation(module) as seen, _left_as_it_was(module):
                for part in module.modules():
                    if isinstance(part, Sequencer):
                        part.fuses = False  # So that it draws its noise in the same order as its copy.
                expected = outputs_of(runner_of(network), example)
            try:
                text = source_of(module, seen, _described(given, shapes), inputs.takes_ids)
            except Unwritable as error:
                raise _refusal(source, error) from None
            with open(target, "w", encoding="utf-8", newline="\n") as file:
                file.write(text)
                file.flush()
                os.fsync(file.fileno())  # A full disk must show before the weights are put in place.
            written = _imported(text)
            with torch.random.fork_rng(devices=[]):
                loaded = _Caller(written.load(weights_target), given, getattr(written, "carry_state", nullcontext))
            _compare_weights(module, loaded.network)
            notes = compare(expected, outputs_of(runner_of(loaded), example))
    return ["token ids count from 1, as in Torch7", *notes] if inputs.takes_ids else notes


@contextmanager
def _left_as_it_was(network: nn.Module) -> Iterator[None]:
    """What a layer keeps of a call, such as a dropout mask, is no setting."""
    attributes = [(part, dict(vars(part))) for part in network.modules()]
    yield
    for part, before in attributes:
        part.__dict__ = before


class _Caller(nn.Module):
    """Takes its inputs as the other exports do, and gives them to a network in its tables, to start a sequence."""

    def __init__(self, network: nn.Module, nested: Nested, carrying: Callable[[], AbstractContextManager[Any]]) -> None:
        super().__init__()
        self.network, self._nested, self._carrying = network, nested, carrying

    def forward(self, inputs: Any) -> Any:
        with self._carrying():
            return self.network(arranged(self._nested, iter(inputs if isinstance(inputs, list) else [inputs])))


def _imported(text: str) -> ModuleType:
    written = ModuleType("exported")
    exec(compile(text, "the source", "exec"), vars(written))
    return written


def _compare_weights(module: nn.Module, loaded: nn.Module) -> None:
    wanted, found = _layout(module), _layout(loaded)
    for name in wanted | found:
        if found.get(name) != wanted.get(name):
            raise Mismatch(f"{printable(name)} has another dtype, or is tied or frozen otherwise")


def _save_weights(module: nn.Module, target: str) -> None:
    state = dict(module.state_dict())
    require_room(target, sum({tensor.data_ptr(): tensor.nbytes for tensor in state.values()}.values()))
    with open(target, "wb") as file:
        save_with_torch(torch.save, state, file)


def _layout(module: nn.Module) -> dict[str, Any]:
    """What a forward pass does not show of each weight."""
    firsts: dict[Any, str] = {}
    return {
        name: (
            tensor.dtype,
            tensor.requires_grad,
            firsts.setdefault(id(tensor), name),
            tensor.numel() and firsts.setdefault(("memory", tensor.untyped_storage().data_ptr()), name),
        )
        for name, tensor in sorted(module.state_dict(keep_vars=True).items())
    }


def _described(given: Nested, shapes: Shapes) -> str:
    sizes = arranged(given, (tuple(axis.size for axis in shape) for shape in shapes))
    return f"a list of the shapes {sizes}" if isinstance(sizes, list) else f"a tensor of the shape {sizes}"


def _refusal(source: Any, error: Unwritable) -> T7Error:
    layer, path = _layer_at(source, error.names or ())
    return T7Error(
        f"cannot write {printable(path, 200) or 'the top level'}: {describe(layer)} as source: "
        f"{printable(str(error), 200)}. A converter's module can be written out if it is made only of torch.nn's own "
        "layers, with no hooks. A .pt2 export takes any module.",
        None,
        path,
    )


def _layer_at(source: Any, names: Sequence[str]) -> tuple[Any, str]:
    """The Torch7 layer that a module came from, and its path. A registered converter may name its parts freely."""
    structure, (layer, path) = Structure(), find_model(source)
    for name in [*names, None]:
        layer, wrappers = structure.unwrap(layer)
        path = "/".join(filter(None, [path, *["modules/0"] * wrappers]))
        if name is None or typename(layer) in USER_CONVERTERS or name not in structure.children(layer):
            break
        layer, path = structure.children(layer)[name], child_path(path, name)
    return layer, path
