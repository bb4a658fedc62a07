"""How Torch7 trained each layer, where the file replaced the methods that do it.

A container calls its children's methods, so an empty method of its own also cuts off theirs.
"""

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from ..._format.classes import lineage
from ..._objects.instances import typename
from ..._objects.values import describe
from .additions import Additions
from .catalogue import facts_of
from .catalogue.facts import Flow
from .fields import MALFORMED, USER_CONVERTERS, Layer, array, flag
from .limits import TooLarge
from .structure import Structure
from .weights import memory_key

_READS_MODE = re.compile(r"Drop|BatchNorm|RReLU|WhiteNoise|ShakeShake|AuxiliaryLoss|LSTM|GRU|RNN|Recurr|Sequencer")
# Their `backward` never calls their `accGradParameters`, though nngraph does.
_HAS_OWN_BACKWARD = re.compile(r"nn\.(Sequential|Concat|GPU|DataParallel)|BatchNorm|LSTM|GRU|RNN|Recur|Sequencer|Model")
_TAKES_IDS = re.compile(r"LookupTable|Embedding|OneHot")
_SIDE_BY_SIDE = (Flow.BRANCHES, Flow.JOINED_BRANCHES, Flow.ITEMWISE, Flow.MAPPED)


@dataclass
class Training:
    frozen: bool = False  # Its weights stay as they are.
    fixed_mode: bool | None = None  # Whether it is in training mode, if that never changes.
    unknown_step: str = ""  # Why Torch7's step cannot be taken.
    unknown_training: str = ""  # Why even its forward pass is not known, in training mode.
    unknown_evaluation: str = ""


class _Field(NamedTuple):
    holder: Layer
    name: str
    is_empty: bool = False

    def reason(self, layer: Layer) -> str:
        whose = "its" if layer is self.holder else f"the enclosing {describe(self.holder)}'s"
        return (
            f"what Torch7 did depends on {whose} field {self.name}. Delete that field before converting, and freeze "
            "any weights with requires_grad_(False); or supply a converter with t7fast.nn.register"
        )


@dataclass
class _Scope:
    """What holds for a layer, and for all that is inside it."""

    key: int = 0  # The id of the layer that is converted for it.
    frozen: bool = False
    update: _Field | None = None  # Changes how weights are updated, in a way that is not known.
    training: _Field | None = None
    evaluate: _Field | None = None
    follows_weights: bool = False  # A layer that trains needs the gradient of its input.
    chains: bool = False  # Its children may feed one another.
    trained_before: int = 0


def plan_training(structure: Structure, model: Layer) -> dict[int, Training]:
    """By the id of each layer inside its wrappers."""
    plans: dict[int, Training] = {}
    scopes, trained = [_Scope()], 0
    frozen_weights: dict[tuple[Any, ...], bool] = {}
    for layer, depth, name in structure.uses(model):
        del scopes[depth + 1 :]
        outer = scopes[-1]
        scopes.append(outer)
        try:
            additions = structure.additions(layer)
            scope = scopes[-1] = _enter(outer, layer, additions, trained)
            scope.key = outer.key if name is None else id(structure.unwrap(layer)[0])
        except TooLarge:
            raise
        except MALFORMED:  # The conversion meets the same fault, and reports it with its path.
            continue
        plan = plans.setdefault(scope.key, Training())
        plan.frozen |= scope.frozen
        if _READS_MODE.search(typename(layer)):
            _plan_mode(plan, scope, layer)
        if typename(layer) in USER_CONVERTERS:
            scope.update = None
        elif scope.follows_weights and (field := _gradient_field(layer, additions)):
            plan.unknown_step = field.reason(layer)
        for weight in _weights(layer):
            trained += not scope.frozen
            if frozen_weights.setdefault(weight, scope.frozen) != scope.frozen:
                plan.unknown_step = "it shares weights with another layer, and only one of the two is frozen"
            elif scope.update and not scope.frozen:
                plan.unknown_step = scope.update.reason(layer)
    return plans


def _enter(outer: _Scope, layer: Layer, additions: Additions, trained: int) -> _Scope:
    methods, facts = additions.methods, facts_of(layer)
    own = {name: _Field(layer, name, is_empty) for name, is_empty in methods.items()}
    updates = [own[name] for name in own if name not in ("training", "evaluate") and "GradInput" not in name]
    updates += [_Field(layer, name) for name in additions.training_fields]
    return replace(
        outer,
        frozen=outer.frozen or facts.fixed or _freezes(layer, methods),
        update=updates[0] if updates else outer.update,
        training=outer.training or own.get("training"),
        evaluate=outer.evaluate or own.get("evaluate"),
        follows_weights=outer.follows_weights or (outer.chains and trained > outer.trained_before),
        chains=facts.flow not in _SIDE_BY_SIDE,
        trained_before=trained,
    )


def _freezes(layer: Layer, methods: dict[str, bool]) -> bool:
    if methods.get("parameters") or methods.get("updateParameters"):
        return True
    return methods.get("accGradParameters", False) and (
        methods.get("backward") or not any(map(_HAS_OWN_BACKWARD.search, lineage(typename(layer))))
    )


def _gradient_field(layer: Layer, additions: Additions) -> _Field | None:
    """One that may change the gradient of the layer's input."""
    names = [name for name in additions.methods if name == "backward" or "GradInput" in name]
    names += [name for name in additions.training_fields if "grad" in name.lower()]
    return _Field(layer, names[0]) if names and not _TAKES_IDS.search(typename(layer)) else None


def _plan_mode(plan: Training, scope: _Scope, layer: Layer) -> None:
    """A layer stays in the mode that it was saved in if the method that would switch it is empty."""
    trains = flag(layer, "train", default=True)
    switch = scope.evaluate if trains else scope.training
    if switch and switch.is_empty:
        plan.fixed_mode = trains
    if typename(layer) in USER_CONVERTERS:
        return
    if scope.training and not scope.training.is_empty:
        plan.unknown_training = scope.training.reason(layer)
    if trains and switch and not switch.is_empty:
        plan.unknown_evaluation = switch.reason(layer)


def _weights(layer: Layer) -> Iterator[tuple[Any, ...]]:
    with suppress(*MALFORMED):
        yield from (
            memory_key(weight) for name in ("weight", "bias", "v") if (weight := array(layer, name)) is not None
        )
