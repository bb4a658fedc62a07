"""A network's state dict, without torch."""

from typing import Any

import numpy as np

from .._errors import T7Error
from .._objects import TorchObject, typename
from .._paths import printable
from ._fields import Array, Layer
from ._registry import USER_CONVERTERS
from ._structure import Unwrapper, children
from ._weights import layout_of, own_weights

# What reading a layer raises when its fields are missing or of the wrong kind.
MALFORMED = (LookupError, AttributeError, TypeError, ValueError, ArithmeticError, RuntimeError)


def malformation(error: BaseException) -> str:
    if isinstance(error, RecursionError):
        return "it is nested too deeply, or contains itself"
    return (
        f"it lacks the field {error}" if isinstance(error, KeyError) else f"its fields do not fit its class ({error})"
    )


def collect_state(model: Layer) -> dict[str, Array]:
    state: dict[str, Array] = {}
    copies: dict[tuple[Any, ...], tuple[Array, Array]] = {}  # Holds each original, so that its address stays its own.
    unwrap = Unwrapper(USER_CONVERTERS)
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
            if layout_of(weight) not in copies:
                copies[layout_of(weight)] = weight, np.array(weight, order="C")
            state[prefix + name] = copies[layout_of(weight)][1]
        pending += [(child, f"{prefix}{name}.", (*ancestors, id(layer))) for name, child in reversed(inside.items())]
    return state
