"""Whether an export computes what its module does."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from .inputs import as_argument

# As a share of an output's largest value. Runtimes add in different orders, and deep networks magnify that.
TOLERANCE = 1e-3

Runner = Callable[[list[Tensor]], Any]


class Mismatch(Exception):
    """How an export differs from its module."""


def flattened(value: Any) -> list[Tensor]:
    """The tensors of nested tables, depth first, as torch's exporters order them."""
    if isinstance(value, dict):
        value = list(value.values())
    if isinstance(value, list | tuple):
        return [tensor for item in value for tensor in flattened(item)]
    return [torch.as_tensor(value)]


def runner_of(module: Callable[[Any], Any]) -> Runner:
    return lambda inputs: module(as_argument([each.clone() for each in inputs]))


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
