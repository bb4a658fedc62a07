"""Which layers are inside which, and under what names. `state_dict` and `to_torch` both follow this."""

from typing import Any

from ..._base.key_paths import spell_key
from ..._objects.instances import TorchObject, fields, typename
from .catalogue import entry_of
from .catalogue.entry import Flow
from .fields import Layer, get, is_known, is_module
from .graph import graph_modules
from .user_converters import USER_CONVERTERS


def children(layer: Layer) -> dict[str, Layer]:
    """By their names in the state dict: positions from 0 for a container's modules, and otherwise field names."""
    entry = entry_of(layer)
    if entry.child_fields is not None:
        return {field: layer[field] for field in entry.child_fields if is_module(get(layer, field))}
    members = graph_modules(layer) if entry.flow_of(layer) is Flow.GRAPH else entry.members(layer)
    found = {str(position): member for position, member in enumerate(members)}
    return found if members and is_known(layer) else found | _modules_in_fields(layer, members)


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
        held = entry_of(holder).members(holder) if isinstance(holder, TorchObject) else []
        nested = [each for each in held if id(each) not in inside]
        inside.update(map(id, nested))
        pending += nested
    return {name: found[name] for name in sorted(found) if id(found[name]) not in inside}


class Unwrapper:
    """Looks through wrappers, except those that the user has given a converter."""

    def __init__(self) -> None:
        # Unwrapping may make a new layer, and a wrapper that is used twice must give the same one both times.
        # Holds each wrapper too, so that its id stays its own.
        self._unwrapped: dict[int, tuple[Layer, Layer]] = {}

    def __call__(self, layer: Any) -> tuple[Any, int]:
        """The layer inside, and how many wrappers were around it."""
        if not isinstance(layer, TorchObject) or typename(layer) in USER_CONVERTERS:
            return layer, 0
        entry = entry_of(layer)
        if entry.unwrap is None or not (members := entry.members(layer)):
            return layer, 0
        inner, depth = self(members[0])
        if id(layer) not in self._unwrapped:
            self._unwrapped[id(layer)] = layer, entry.unwrap(layer, inner)
        return self._unwrapped[id(layer)][1], depth + 1
