"""Lets a large nngraph network pickle and deep-copy, both of which recurse along its chain of nodes."""

from typing import Any

from ._classes import blank_instance
from ._objects import Key, TorchObject

MAX_NESTED_NODES = 32
GRAPH_CLASSES = ("graph.Graph", "graph.Node", "graph.Edge", "nngraph.Node")

# An item is (None, value), or (position of a part, whether it is wrapped in a Key).
Item = tuple[int | None, Any]


def flattened_if_deep(instance: TorchObject) -> Any:
    """The instance's fields, or something that unpickles as them."""
    nodes = getattr(instance, "forwardnodes", None)
    is_deep = isinstance(nodes, list) and len(nodes) > MAX_NESTED_NODES
    return _Flattened(instance.__t7_fields__) if is_deep else instance.__t7_fields__


class _Flattened:
    """The tables and nodes of a graph as a flat list. Layers and tensors go as they are, and so stay shared."""

    def __init__(self, fields: dict[Any, Any]) -> None:
        self._parts: list[Any] = [fields]
        self._positions = {id(fields): 0}

    def _item(self, value: Any) -> Item:
        part = value.value if isinstance(value, Key) else value
        if type(part) not in (dict, list) and getattr(type(part), "__t7_name__", None) not in GRAPH_CLASSES:
            return None, value
        if self._positions.setdefault(id(part), len(self._parts)) == len(self._parts):
            self._parts.append(part)
        return self._positions[id(part)], part is not value

    def __reduce__(self) -> tuple[Any, ...]:
        described = []
        for part in self._parts:  # It grows as parts are met.
            if isinstance(part, TorchObject):
                contents = [part.__t7_version__, part.__t7_fields__, part.__t7_extras__]
            else:
                contents = [each for pair in part.items() for each in pair] if isinstance(part, dict) else part
            described.append((getattr(type(part), "__t7_name__", type(part)), [self._item(each) for each in contents]))
        return rebuild, (described,)


def rebuild(described: list[tuple[Any, list[Item]]]) -> Any:
    """Pickles name this function, so it has to stay here."""
    parts = [blank_instance(kind) if isinstance(kind, str) else kind() for kind, _ in described]
    for part, (_, items) in zip(parts, described, strict=True):
        values: Any = [extra if at is None else Key(parts[at]) if extra else parts[at] for at, extra in items]
        if isinstance(part, TorchObject):
            part.__setstate__(values)
        elif isinstance(part, dict):
            part.update(zip(values[::2], values[1::2], strict=True))
        else:
            part.extend(values)
    return parts[0]
