"""Which layers are inside which, and under what names. `state_dict` and `to_torch` both follow this."""

import copy
from typing import Any

import numpy as np

from .._objects import TorchObject, fields, typename
from .._paths import spell_key
from ._fields import Layer, get, is_known, is_module, numbered
from ._graph import graph_modules

# Each computes what its first module does. A DataParallelTable's other modules are replicas.
WRAPPERS = (
    "nn.DataParallelTable",
    "nn.GPU",
    "nn.Serial",
    "nn.WeightNorm",
    "nn.Decorator",
    "nn.NaN",
    "nn.Profile",
)

# Layers with modules among their fields, and those of them that are not mere scratch or references.
_CHILD_FIELDS = {
    "nn.SpatialSubtractiveNormalization": ("meanestimator",),
    "nn.SpatialDivisiveNormalization": ("meanestimator", "stdestimator", "thresholder"),
    "nn.SpatialContrastiveNormalization": ("normalizer",),
    "nn.InstanceNormalization": (),
    "nn.SpatialMaxUnpooling": (),
    "nn.CReLU": (),
    "cudnn.VolumetricSoftMax": (),
    "cudnn.VolumetricLogSoftMax": (),
}


def children(layer: Layer) -> dict[str, Layer]:
    """By their names in the state dict: positions from 0 for a container's modules, and otherwise field names."""
    name = typename(layer)
    if name in _CHILD_FIELDS:
        return {field: layer[field] for field in _CHILD_FIELDS[name] if is_module(get(layer, field))}
    members = graph_modules(layer) if name == "nn.gModule" else _members(layer)
    found = {str(position): member for position, member in enumerate(members)}
    return found if members and is_known(layer) else found | _modules_in_fields(layer, members)


def _members(layer: Layer) -> list[Any]:
    modules = get(layer, "modules")
    members = numbered(modules) if isinstance(modules, list | dict) else []
    if not members and typename(layer) in (*WRAPPERS, "nn.MapTable", "nn.Bottle", "nn.Inception"):
        return [layer["module"]] if "module" in layer else []
    return members


def _modules_in_fields(layer: Layer, members: list[Any]) -> dict[str, Layer]:
    """What a layer of the user's own may hold. One that is also inside another of them is named only there."""
    found: dict[str, Layer] = {}
    for key, value in fields(layer).items():
        name = spell_key(key)
        named = (
            {f"{name}.{position}": item for position, item in enumerate(value)}
            if isinstance(value, list)
            else {name: value}
        )
        found |= {name: item for name, item in named.items() if is_module(item)}
    inside = {id(member) for member in members}
    pending = [*members, *found.values()]
    while pending:
        holder = pending.pop()
        nested = (
            [each for each in _members(holder) if id(each) not in inside] if isinstance(holder, TorchObject) else []
        )
        inside.update(map(id, nested))
        pending += nested
    return {name: found[name] for name in sorted(found) if id(found[name]) not in inside}


class Unwrapper:
    """Looks through wrappers. Asked twice about one, it gives the same layer."""

    def __init__(self, keep: Any = ()) -> None:
        self._keep = keep
        self._inner: dict[int, tuple[Layer, Layer]] = {}

    def __call__(self, layer: Any) -> tuple[Any, int]:
        """The layer inside, and how many wrappers were around it."""
        if not isinstance(layer, TorchObject) or typename(layer) not in WRAPPERS or typename(layer) in self._keep:
            return layer, 0
        if not (members := _members(layer)):
            return layer, 0
        inner, depth = self(members[0])
        if typename(layer) == "nn.WeightNorm":
            if id(layer) not in self._inner:
                self._inner[id(layer)] = layer, _with_normalized_weight(inner, layer)
            inner = self._inner[id(layer)][1]
        return inner, depth + 1


def _with_normalized_weight(inner: Layer, wrapper: Layer) -> Layer:
    """Newer files store only the direction `v` and the length `g` of each row."""
    direction, length = np.asarray(wrapper["v"]), np.asarray(wrapper["g"]).reshape(-1, 1)
    rows = direction.reshape(len(length), -1).astype(np.float64)
    rows *= length / np.sqrt((rows**2).sum(1, keepdims=True) + 1e-4)
    weight = np.moveaxis(rows.reshape(np.asarray(wrapper["viewOut"]).tolist()), 0, get(wrapper, "outputDim", 1) - 1)
    result = copy.copy(inner)
    result["weight"] = weight.astype(direction.dtype)
    return result
