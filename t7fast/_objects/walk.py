"""Goes through everything inside a value."""

from collections.abc import Iterator
from typing import Any

from .._base.key_paths import join_path, spell_key
from .keys import plain_key
from .values import SCALAR_TYPES, entries


def walk(value: Any) -> Iterator[tuple[str, Any]]:
    """Yield `(path, value)` once for each table, tensor, storage, function and instance, depth first."""
    seen: dict[int, Any] = {}  # Holds each object, so that its id stays its own.
    pending = [("", value)]
    while pending:
        path, value = pending.pop()
        if isinstance(value, SCALAR_TYPES) or id(value) in seen:
            continue
        seen[id(value)] = value
        yield path, value
        children = []
        for stored, child in entries(value):
            key = plain_key(stored)
            if not isinstance(child, SCALAR_TYPES):
                children.append((join_path(path, spell_key(key)), child))
            if not isinstance(key, SCALAR_TYPES):
                children.append((join_path(path, "<key>"), key))
        pending += reversed(children)
