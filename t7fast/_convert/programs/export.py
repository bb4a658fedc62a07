"""Traces a network, writes it, and checks that what was written computes what the network does."""

import copy
import functools
import io
import logging
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stderr, redirect_stdout

import torch

from ..._base.errors import MissingExtraError, T7Error
from ..._base.text import printable
from .axes import wanted_axes
from .checking import Mismatch, Reference
from .formats import SideFile, written_onnx, written_pt2
from .rewriting import FOR_ONNX, WITH_PINNED_NOISE, Rewriting
from .shapes import Shapes, keeping, names_in, renamed, spell
from .tracing import find_inputs, trace, with_fixed_axes

_NOT_THE_EXPORTERS = (T7Error, MissingExtraError, OSError, MemoryError)


def export_program(
    module: torch.nn.Module, shapes: Shapes, suffix: str, target: str, side_file: SideFile, is_fixed: bool
) -> list[str]:
    """Returns notes for the user. It takes the module over, and changes it."""
    is_onnx, side_file = suffix == ".onnx", functools.cache(side_file)
    _stop_tracking_statistics(module)
    traced = _in_floats(module) if is_onnx else module
    with quiet(), torch.no_grad():
        with explained(f"the network does not take an input of the shape {spell(shapes)}"):
            inputs = find_inputs(traced, shapes)
            stored = inputs if traced is module else find_inputs(module, shapes)
        with explained(f"cannot export the network to {suffix}"):
            reference = Reference(module, stored, WITH_PINNED_NOISE if is_onnx else {})
            found = wanted_axes(shapes, reference.accepts)
            if is_fixed:  # A batch of one is traced as any other, or Torch7's View would drop its axis.
                found = keeping(found, [axis.name for shape in found for axis in shape if axis.name and axis.size == 1])
            while True:  # Each failure fixes an axis.
                try:
                    with Rewriting(FOR_ONNX if is_onnx else {}):
                        program, found = trace(traced, inputs, found)
                    if is_fixed and names_in(found):
                        program = with_fixed_axes(program, inputs, shapes)
                    named = shapes if is_fixed else _as_shown(found, shapes)
                    with (written_onnx if is_onnx else written_pt2)(program, named, target, side_file) as export:
                        notes = reference.check(export, shapes if is_fixed else found)
                    break
                except Exception as error:
                    if isinstance(error, _NOT_THE_EXPORTERS) or not (names := names_in(found)):
                        raise
                    blamed = (error.axes if isinstance(error, Mismatch) else []) or names[-1:]
                    found = keeping(found, set(names) - set(blamed))
    if inputs.takes_ids:
        notes.append("token ids count from 1, as in Torch7")
    return notes if is_fixed else _notes_on_axes(shapes, named) + notes


def _in_floats(module: torch.nn.Module) -> torch.nn.Module:
    """A network of doubles is kept as it is, for the check to show whether floats are enough."""
    has_doubles = any(tensor.dtype == torch.float64 for tensor in (*module.parameters(), *module.buffers()))
    return (copy.deepcopy(module) if has_doubles else module).float()


def _stop_tracking_statistics(module: torch.nn.Module) -> None:
    """In training mode the running statistics are only written, and an export must not change as it is used."""
    for layer in module.modules():
        if layer.training and getattr(layer, "track_running_stats", False):
            vars(layer)["track_running_stats"] = False


def _as_shown(found: Shapes, given: Shapes) -> Shapes:
    """Where the user named no axis, a lone dynamic one is the batch."""
    names = names_in(found)
    return renamed(found, {names[0]: "batch"}) if len(names) == 1 and not names_in(given) else found


def _notes_on_axes(wanted: Shapes, found: Shapes) -> list[str]:
    if fixed := [name for name in names_in(wanted) if name not in names_in(found)]:
        return [f"the network fixes {', '.join(fixed)}, so the export takes {spell(found, with_names=True)}"]
    if not names_in(found):
        return [f"no batch axis was found that the network lets vary, so the export takes only {spell(found)}"]
    if not names_in(wanted) and any(shape[0].name is None for shape in found):
        return [f"the network fixes a first axis, so the export takes {spell(found, with_names=True)}"]
    return []


@contextmanager
def explained(failure: str) -> Iterator[None]:
    """The exporters and the runtime have many classes of error, and wrap the cause in pages of advice."""
    try:
        yield
    except _NOT_THE_EXPORTERS:
        raise
    except Mismatch as error:
        raise T7Error(f"{failure}: the export differs from the network: {error}.") from None
    except Exception as error:
        cause: BaseException = error
        while cause.__cause__ is not None:
            cause = cause.__cause__
        reason = str(cause).strip().partition("\n")[0] or type(cause).__name__
        raise T7Error(f"{failure}: {printable(reason, 500)}") from error


@contextmanager
def quiet() -> Iterator[None]:
    """The exporters log, warn and print about their own insides."""
    disabled = logging.root.manager.disable
    logging.disable()
    try:
        with warnings.catch_warnings(action="ignore"), redirect_stdout(io.StringIO()), redirect_stderr(io.StringIO()):
            yield
    finally:
        logging.disable(disabled)
