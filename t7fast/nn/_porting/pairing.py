"""Pairs the layers of the user's module with the file's, and works out the weights of each."""

from collections.abc import Iterable
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from ..._base.errors import T7Error
from ..._base.text import printable
from .recording import CELL_WEIGHTS, STATISTICS, Weighted, fingerprint_of, own_tensors

_SHOWN = 4  # Lines in each list of an error.


class Pairing:
    """Fills each layer of a module just before it first runs, so that the next one gets its true input.

    It leaves hooks on the module.
    """

    def __init__(self, module: nn.Module, theirs: list[Weighted]) -> None:
        self._theirs = theirs
        self._ours = {layer: _parts(name, layer) for name, layer in module.named_modules() if own_tensors(layer)}
        self._module = module
        self.pairs: dict[Weighted, Weighted] = {}  # The file's layer for each of the module's.
        self._values: dict[int, Tensor] = {}  # By the id of the module's tensor.
        self._lost_biases: list[Weighted] = []  # The file's layers whose partners have no bias.
        for layer, parts in self._ours.items():
            layer.register_forward_pre_hook(partial(self._fill, parts))

    def state(self) -> dict[str, Tensor]:
        """The entries for the module's state dict, once it has run. It raises if any layer was left out."""
        ours, theirs = self._unpaired()
        if ours:
            raise self.error(f"{ours[0].title} did not run on the example, so it has no partner")
        if theirs:
            raise self.error(f"it has no layer for {theirs[0].title}")
        for our, their in self.pairs.items():
            absorbed = any(each.fed_by is their for each in self.pairs.values())
            if their in self._lost_biases and not absorbed:
                raise self.error(f"{our.title} has no bias, and no normalization follows that could take it over", our)
        tensors = self._module.state_dict(keep_vars=True)
        return {name: self._values[id(tensor)] for name, tensor in tensors.items() if id(tensor) in self._values}

    def first_with_another_input(self) -> Weighted | None:
        for our, their in self.pairs.items():
            is_comparable = our.inputs and any(each.elements == our.inputs[0].elements for each in their.inputs)
            if is_comparable and not _gets_the_same(our, their):
                return our
        return None

    def error(self, problem: str, last: Weighted | None = None) -> T7Error:
        """Shows the pairs that lead up to `last`, or the latest ones, and what is left on each side."""
        paired = list(self.pairs)
        paired = paired if last is None else paired[: paired.index(last) + 1]
        lines = [f"the module differs from the file's network: {problem}."]
        if paired:
            lines += ["The last pairs up to there, each with the file's layer below the module's:"]
            lines += [line for our in paired[-_SHOWN:] for line in (f"  {our}", f"    {self.pairs[our]}")]
        for side, left in zip(("module", "file"), self._unpaired(), strict=True):
            if left:
                lines += [f"Without a partner in the {side}:", *(f"  {each}" for each in left[:_SHOWN])]
                lines += [f"  and {len(left) - _SHOWN} more"] * (len(left) > _SHOWN)
        return T7Error("\n".join(printable(line, 400) for line in lines))

    def _unpaired(self) -> tuple[list[Weighted], list[Weighted]]:
        """One layer that runs twice may stand for two of the file's with equal weights."""
        taken = set(self.pairs.values())
        ours = [part for parts in self._ours.values() for part in parts if part not in self.pairs]
        return ours, [each for each in self._theirs if each not in taken and not any(_equal(each, t) for t in taken)]

    def _fill(self, parts: list[Weighted], layer: nn.Module, arguments: tuple[Any, ...]) -> None:
        for our in (part for part in parts if part not in self.pairs):
            our.inputs += filter(None, [fingerprint_of(arguments)])
            their, names = self._partner(our)
            self.pairs[our] = their
            if any(their.tensors[name].any() for name in _spare_biases(their, names.values())):
                self._lost_biases.append(their)
            for name, tensor in our.tensors.items():
                value = self._value(name, our, their, names)
                self._values[id(tensor)] = tensor.copy_(value.reshape(tensor.shape)).clone()

    def _partner(self, our: Weighted) -> tuple[Weighted, dict[str, str]]:
        """The next layer that fits and gets the same input, or a shared one that does, or else the next that fits."""
        taken = set(self.pairs.values())
        fitting = {their: names for their in self._theirs if (names := _fitting_names(our, their))}
        free = [their for their in fitting if their not in taken]
        shared = [their for their in fitting if their in taken and len(their.inputs) > 1 + bool(their.fed_by)]
        if candidates := [their for their in (*free, *shared) if _gets_the_same(our, their)] or free:
            return candidates[0], fitting[candidates[0]]
        raise self.error(f"none of the layers that are left in the file has weights that fit {our.title}")

    def _value(self, name: str, our: Weighted, their: Weighted, names: dict[str, str]) -> Tensor:
        if name not in names:  # What the file's layer does without is neutral.
            return torch.full_like(our.tensors[name], name in ("weight", "running_var"))
        value = their.tensors[names[name]].detach()
        if name == "running_mean" and their.fed_by is not None and their.fed_by in self._lost_biases:
            return value - their.fed_by.tensors["bias"]
        if name == "running_var":  # Only the sum of the two is ever used.
            shift: float = getattr(their.layer, "eps", 0) - getattr(our.layer, "eps", getattr(their.layer, "eps", 0))
            return value + shift
        return value


def _parts(name: str, layer: nn.Module) -> list[Weighted]:
    tensors = own_tensors(layer)
    if not isinstance(layer, nn.RNNBase):
        return [Weighted(name, layer, tensors)]
    cells = [key.removeprefix("weight_ih_") for key in tensors if key.startswith("weight_ih_")]  # Such as l0_reverse.
    return [
        Weighted(
            f"{name}.{cell}".lstrip(".") if len(cells) > 1 else name,
            layer,
            {key: tensors[f"{key}_{cell}"] for key in (*CELL_WEIGHTS, "weight_hr") if f"{key}_{cell}" in tensors},
        )
        for cell in cells
    ]


def _fitting_names(our: Weighted, their: Weighted) -> dict[str, str]:
    """The file's tensor for each of the module's that has one. It is empty if the layers do not fit."""
    names = {name: name for name in our.tensors if name in their.tensors}
    ours, theirs = ([name for name in each.tensors if name not in (*names, *STATISTICS)] for each in (our, their))
    if len(ours) == len(theirs):  # A class of the user's may call them scale and shift.
        names |= dict(zip(ours, theirs, strict=True))
    elif any(not name.startswith("bias") for name in theirs + ours * ("running_mean" not in names)):
        return {}
    fits = all(_fits(our.tensors[name].shape, their.tensors[other].shape) for name, other in names.items())
    return names if fits else {}


def _fits(ours: torch.Size, theirs: torch.Size) -> bool:
    """Axes of one do not count, and a Linear fits a convolution whose kernel covers its input."""
    if [size for size in ours if size != 1] == [size for size in theirs if size != 1]:
        return True
    is_flattened = min(len(ours), len(theirs)) == 2 < max(len(ours), len(theirs))
    return is_flattened and ours[0] == theirs[0] and ours.numel() == theirs.numel()


def _spare_biases(their: Weighted, used: Iterable[str]) -> set[str]:
    return {name for name in their.tensors if name.startswith("bias")} - set(used)


def _gets_the_same(our: Weighted, their: Weighted) -> bool:
    return any(ours.matches(theirs) for ours in our.inputs for theirs in their.inputs)


def _equal(first: Weighted, second: Weighted) -> bool:
    return first.tensors.keys() == second.tensors.keys() and all(
        torch.equal(tensor, second.tensors[name]) for name, tensor in first.tensors.items()
    )
