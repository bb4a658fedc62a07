"""Traces a network, writes it, and checks that what was written computes what the network does."""

import io
import logging
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, redirect_stderr, redirect_stdout
from typing import Any

import torch
from torch import Tensor

from ..._base.errors import MissingExtraError, T7Error
from ..._base.text import printable
from .formats import SideFile, written_onnx, written_pt2
from .shapes import Shapes, as_traced, enlarged, names_in, spell
from .tracing import Runner, _trace, accepts, find_inputs, runner_of, trace

# As a share of an output's largest value. Runtimes add in different orders, and deep networks magnify that.
TOLERANCE = 1e-3


def export_program(
    module: torch.nn.Module, shapes: Shapes, suffix: str, target: str, side_file: SideFile, is_fixed: bool
) -> list[str]:
    """Returns notes for the user. It takes the module over, and changes it."""
    is_onnx = suffix == ".onnx"
    module = module.float() if is_onnx else module
    run = runner_of(module)
    with _quiet(), torch.no_grad():
        with _explained(f"the network does not take an input of the shape {spell(shapes)}"):
            inputs = find_inputs(module, shapes)
        with _explained(f"cannot export the network to {suffix}"):
            program, found = (_trace if is_fixed else trace)(module, inputs, shapes)
            notes = [] if is_fixed else _notes_on_axes(shapes, found)
            if inputs.takes_ids:
                notes.append("token ids count from 1, as in Torch7")
            # The second size shows a size from the trace that has stayed in the export.
            trials = [inputs.make(each) for each in ([found, enlarged(found)] if names_in(found) else [found])]
            trials = [trial for trial in trials if accepts(run, trial)] or [inputs.make(as_traced(found))]
            with (written_onnx if is_onnx else written_pt2)(program, found, target, side_file) as export:
                for trial in trials:
                    notes += compare(run, export, trial, shares_noise=not is_onnx)
    return list(dict.fromkeys(notes))


def _notes_on_axes(wanted: Shapes, found: Shapes) -> list[str]:
    if fixed := [name for name in names_in(wanted) if name not in names_in(found)]:
        return [f"the network fixes {', '.join(fixed)}, so the export takes {spell(found, with_names=True)}"]
    if not names_in(found):
        return [f"no batch axis was found that the network lets vary, so the export takes only {spell(found)}"]
    if not names_in(wanted) and any(shape[0].name is None for shape in found):
        return [f"the network fixes a first axis, so the export takes {spell(found, with_names=True)}"]
    return []


@contextmanager
def _explained(failure: str) -> Iterator[None]:
    """The exporters and the runtime have many classes of error, and wrap the cause in pages of advice."""
    try:
        yield
    except (T7Error, MissingExtraError, OSError, MemoryError):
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
def _quiet() -> Iterator[None]:
    """The exporters log, warn and print about their own insides."""
    disabled = logging.root.manager.disable
    logging.disable()
    try:
        with warnings.catch_warnings(action="ignore"), redirect_stdout(io.StringIO()), redirect_stderr(io.StringIO()):
            yield
    finally:
        logging.disable(disabled)


class Mismatch(Exception):
    """How an export differs from its module."""


def flattened(value: Any) -> list[Tensor]:
    """The tensors of nested tables, depth first, as torch's exporters order them."""
    if isinstance(value, dict):
        value = list(value.values())
    if isinstance(value, list | tuple):
        return [tensor for item in value for tensor in flattened(item)]
    return [torch.as_tensor(value)]


def outputs_of(run: Runner, inputs: list[Tensor], seed: int = 0) -> list[Tensor]:
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(seed)
        return flattened(run(inputs))


def compare(module: Runner, export: Runner, inputs: list[Tensor], shares_noise: bool) -> list[str]:
    """Raises Mismatch, or returns notes on what could not be compared."""
    expected, got = outputs_of(module, inputs), outputs_of(export, inputs)
    if len(got) != len(expected):
        raise Mismatch(f"it has {len(got)} outputs, and the network {len(expected)}")
    again: Sequence[Tensor] = expected if shares_noise else outputs_of(module, inputs, seed=1)
    notes = []
    for number, (ours, theirs, repeated) in enumerate(zip(expected, got, again, strict=True)):
        # Given a batch of one, Torch7's View drops the batch axis. An export keeps it.
        if ours.squeeze().shape != theirs.squeeze().shape:
            raise Mismatch(f"output {number} has the shape {tuple(theirs.shape)}, not {tuple(ours.shape)}")
        if not torch.allclose(ours, repeated, rtol=0, atol=0, equal_nan=True):
            notes.append(f"output {number} is random, so only its shape was compared with the network's")
        else:
            _compare_values(ours.squeeze().double(), theirs.squeeze().double(), number)
            if not ours.isfinite().any():
                notes.append(f"output {number} has no finite value on a random input, in the network as in the export")
    return notes


def _compare_values(expected: Tensor, got: Tensor, number: int) -> None:
    finite = expected[expected.isfinite()]
    scale = float(finite.abs().max()) if finite.numel() else 0.0
    differs = ~torch.isclose(got, expected, rtol=0, atol=TOLERANCE * scale + 1e-6, equal_nan=True)
    if differs.any():
        worst = float((got - expected)[differs].abs().max())
        raise Mismatch(f"output {number} is off by {worst:.3g}, where its values reach {scale:.3g}")
