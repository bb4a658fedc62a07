"""Carries out what `_network/training.py` plans for a layer."""

from typing import Self

from torch import nn

from ..._base.errors import T7Error
from .._network.fields import Unsupported
from .._network.training import Training


class FixedMode(nn.Module):
    """Stays in one mode, whatever `train()` and `eval()` ask for."""

    trains = False

    def train(self, mode: bool = True) -> Self:
        return super().train(self.trains)


class FixedModeLayer(FixedMode, nn.Sequential):
    """Holds a layer that has no weights."""


class FixedModeBatchNorm1d(FixedMode, nn.BatchNorm1d):
    pass


class FixedModeBatchNorm2d(FixedMode, nn.BatchNorm2d):
    pass


class FixedModeBatchNorm3d(FixedMode, nn.BatchNorm3d):
    pass


_FIXED_KINDS: dict[type, type[FixedMode]] = {
    nn.BatchNorm1d: FixedModeBatchNorm1d,
    nn.BatchNorm2d: FixedModeBatchNorm2d,
    nn.BatchNorm3d: FixedModeBatchNorm3d,
}


class Untrainable(nn.Identity):
    """Refuses to be switched to training mode."""

    def __init__(self, reason: str) -> None:
        super().__init__()
        self.reason = reason

    def train(self, mode: bool = True) -> Self:
        if mode and not self.training:
            raise T7Error(self.reason)
        return super().train(mode)


def with_fixed_mode(module: nn.Module, plan: Training) -> nn.Module:
    """Where that takes a wrapper, which would change the names of weights, the other mode is noted as unknown."""
    if plan.fixed_mode is None:
        return module
    if type(module) in _FIXED_KINDS:
        module.__class__ = _FIXED_KINDS[type(module)]
    elif not module.state_dict():
        module = FixedModeLayer(module)
    else:
        method = "evaluate" if plan.fixed_mode else "training"
        reason = (
            f"an empty {method} keeps it in one mode. Delete that field before converting, and set its mode yourself"
        )
        if plan.fixed_mode:
            plan.unknown_evaluation = reason
        else:
            plan.unknown_training = reason
        return module
    vars(module)["trains"] = plan.fixed_mode
    return module


def require_known_mode(plan: Training, trains: bool) -> None:
    if reason := plan.unknown_training if trains else plan.unknown_evaluation:
        raise Unsupported(reason)


def refuse_training(module: nn.Module, reason: str) -> None:
    """A container would run a further child, so the refusal goes into its first layer."""
    parts = (part for part in module.modules() if not isinstance(part, nn.Sequential | nn.ModuleList))
    next(parts, module).add_module("untrainable", Untrainable(reason))
