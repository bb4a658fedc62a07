"""A network's state dict, without torch."""

from typing import Any

import numpy as np

from ..._base.errors import T7Error
from ..._base.printing import printable
from ..._objects.instances import TorchObject, typename
from .fields import Array, Layer
from .problems import MALFORMED, malformation
from .structure import Unwrapper, children
from .weights import own_weights, view_key


def collect_state(model: Layer) -> dict[str, Array]:
    state: dict[str, Array] = {}
    copies: dict[tuple[Any, ...], tuple[Array, Array]] = {}  # Holds each original, so that its address stays its own.
    unwrap = Unwrapper()
    pending: list[tuple[Layer, str, tuple[int, ...]]] = [(model, "", ())]
    while pending:
        layer, prefix, ancestors = pending.pop()
        try:
            layer = unwrap(layer)[0]
            if not isinstance(layer, TorchObject) or id(layer) in ancestors:
                continue
            weights, inside = own_weights(layer), children(layer)
        except MALFORMED as error:
            place = printable(prefix.removesuffix(".")) or "the top level"
            raise T7Error(f"cannot read the {printable(typename(layer))} at {place}: {malformation(error)}.") from None
        for name, weight in weights.items():
            if view_key(weight) not in copies:
                copies[view_key(weight)] = weight, np.array(weight, order="C")
            state[prefix + name] = copies[view_key(weight)][1]
        pending += [(child, f"{prefix}{name}.", (*ancestors, id(layer))) for name, child in reversed(inside.items())]
    return state
