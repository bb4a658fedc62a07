"""Pairs each class in the catalogue with its built-in converter."""

from collections.abc import Callable
from typing import Protocol

from torch import nn

from .._network.evidence import Evidence
from .._network.fields import Layer
from .._network.overwriting import Overwriting


class Context(Protocol):
    """What a converter may ask of the conversion that calls it. A layer asked for twice gives the same module."""

    overwriting: Overwriting
    evidence: Evidence
    mode: str | None  # This and the next are as the user gave them.
    instance_norm: str | None

    def convert_children(self, layer: Layer) -> dict[str, nn.Module]:
        """The modules for the children of the layer being converted, by their names in the state dict."""

    def convert_part(self, layer: Layer) -> nn.Module:
        """The module for any layer that the one being converted holds or refers to."""


Converter = Callable[[Layer, Context], nn.Module]

BUILT_IN_CONVERTERS: dict[str, Converter] = {}  # By the catalogue's keys.


def converts(*keys: str) -> Callable[[Converter], Converter]:
    """Register a built-in converter. It makes its weights on the meta device, and the real ones are bound later."""

    def add(converter: Converter) -> Converter:
        BUILT_IN_CONVERTERS.update(dict.fromkeys(keys, converter))
        return converter

    return add


def converts_to(kind: Callable[[], nn.Module], *keys: str) -> None:
    """For layers that have no settings."""
    converts(*keys)(lambda layer, context: kind())
