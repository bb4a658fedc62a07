"""Holds an export to the outputs of its network."""

from collections.abc import Sequence

import torch
from torch import Tensor

from ...nn._porting.proof import MISFIT, flattened
from .axes import trials
from .rewriting import Rewrites, Rewriting
from .shapes import Shapes
from .tracing import Inputs, Runner, runner_of

# As a share of an output's largest value. Runtimes add in different orders, and deep networks magnify that.
TOLERANCE = 1e-3


class Mismatch(Exception):
    """How an export differs from its module, and the dynamic axes along which it does, if it fits the given shape."""

    def __init__(self, difference: str, axes: Sequence[str] = ()) -> None:
        super().__init__(difference)
        self.axes = axes


class Reference:
    """The outputs of a network on made-up inputs. It runs once for each shape, however many exports are tried."""

    def __init__(self, module: torch.nn.Module, inputs: Inputs, rewrites: Rewrites) -> None:
        self._run, self._inputs, self._rewrites = runner_of(module), inputs, rewrites
        self._outputs: dict[tuple[tuple[int, ...], ...], list[Tensor] | Exception] = {}

    def accepts(self, shapes: Shapes) -> bool:
        return not isinstance(self._outcome(shapes), Exception)

    def check(self, export: Runner, shapes: Shapes) -> list[str]:
        """Raises Mismatch, or returns notes on what could not be compared."""
        (_, start), *others = trials(shapes, self.accepts)
        notes, failed = self._compare(export, start), list[str]()
        for varied, trial in others:
            if not set(varied) & set(failed):
                try:
                    self._compare(export, trial)
                except Exception:  # Each runtime has its own classes of error.
                    failed.append(varied[-1])
        if failed:
            raise Mismatch(f"it does at another size of {', '.join(failed)}", failed)
        return notes

    def _compare(self, export: Runner, shapes: Shapes) -> list[str]:
        if isinstance(expected := self._outcome(shapes), Exception):
            raise expected
        return compare(expected, outputs_of(export, self._inputs.make(shapes)))

    def _outcome(self, shapes: Shapes) -> list[Tensor] | Exception:
        key = tuple(tuple(axis.size for axis in shape) for shape in shapes)
        if key not in self._outputs:
            given = self._inputs.make(shapes)
            try:
                with Rewriting(self._rewrites):
                    self._outputs[key] = outputs_of(self._run, given)
            except MISFIT as error:
                self._outputs[key] = error.with_traceback(None)
        return self._outputs[key]


def outputs_of(run: Runner, inputs: list[Tensor]) -> list[Tensor]:
    """torch draws the same noise at each call."""
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(0)
        return flattened(run(inputs))


def compare(expected: list[Tensor], got: list[Tensor]) -> list[str]:
    """Raises Mismatch, or returns notes on what could not be compared."""
    if len(got) != len(expected):
        raise Mismatch(f"it has {len(got)} outputs, and the network {len(expected)}")
    notes = []
    for number, (ours, theirs) in enumerate(zip(expected, got, strict=True)):
        # Given a batch of one, Torch7's View drops the batch axis. An export keeps it.
        if ours.squeeze().shape != theirs.squeeze().shape:
            raise Mismatch(f"output {number} has the shape {tuple(theirs.shape)}, not {tuple(ours.shape)}")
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
