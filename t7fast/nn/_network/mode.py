"""Whether a network is meant to run in training mode."""

from itertools import islice

from ..._base.errors import T7Error, option
from ..._base.text import printable
from ..._objects.instances import typename
from .catalogue import facts_of
from .catalogue.facts import Flow
from .fields import Layer, flag
from .structure import Structure

_KEEPING_VALUES = (Flow.SAME, Flow.SAME_VALUES, Flow.VIEW, Flow.STRIDED_VIEW, Flow.ITEM)


def require_evident_mode(structure: Structure, model: Layer, path: str) -> None:
    """Refuse a generator that was saved in training mode. Any other network is meant for evaluation."""
    layers = [use.layer for use in structure.uses(model)]
    if (
        any("FullConvolution" in typename(layer) for layer in layers)
        and any(
            typename(layer).endswith(("BatchNormalization", "Dropout")) and flag(layer, "train") for layer in layers
        )
        and _ends_in_tanh(layers)
    ):
        where = f" at {printable(path, 200)}" if path else ""
        raise T7Error(
            f"the network{where} is a generator that was saved in training mode, and its images depend on the mode. "
            f"Pass {option('mode', 'train')} to use each batch's own statistics and dropout, as the scripts of pix2pix "
            f"and DCGAN do, or {option('mode', 'eval')} if its authors call evaluate().",
            None,
            path,
        )


def _ends_in_tanh(layers: list[Layer]) -> bool:
    computing = (
        layer for layer in reversed(layers) if facts_of(layer).flow not in _KEEPING_VALUES and "modules" not in layer
    )
    return any(typename(layer).endswith(".Tanh") for layer in islice(computing, 1))
