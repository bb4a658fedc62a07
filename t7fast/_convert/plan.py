"""Works out what an export would take, and refuses one that is out of bounds before anything is written."""

import math
import os
from collections.abc import Callable
from operator import attrgetter
from typing import Any, NamedTuple

from .._base.errors import T7Error
from .._base.space import require_space
from .._base.text import byte_size, name_of_value
from .._lazy.base import Lazy
from .._lazy.column import Column
from .._objects.values import is_tensor
from .selection import Selection
from .tree import Node, Tree

# A view or a shared table costs a few bytes in the input however large it is, and a key is stored once however
# many paths run through it. Each limit is an allowance in bytes, plus a multiple of the input's size.
OUTPUT_ALLOWANCE, OUTPUT_GROWTH = 10**9, 1000
PATHS_ALLOWANCE, PATHS_GROWTH = 10**7, 100


class Capacity(NamedTuple):
    """What a format can hold, and at what cost."""

    name: str
    max_depth: float = math.inf
    max_path: float = math.inf  # In bytes.
    has_links: bool = False
    is_nested_text: bool = False  # Names are then plain, and not joined into paths; a tensor's axes are levels.
    tensor_size: Callable[[Any], int] = attrgetter("nbytes")


def plan(root: Any, target: str, capacity: Capacity) -> Tree:
    """The surveyed tree of `root`. Sizes are lower bounds, so what fits is never refused for lack of space."""
    has_paths = not capacity.is_nested_text
    tree = Tree(root, escaped=has_paths, linked=capacity.has_links, packs=has_paths)
    input_size = _input_size(root)
    size = paths = 0
    for kind, node, value, home in tree.survey():
        is_array = kind == "leaf" and is_tensor(value)
        depth = node.depth + (value.ndim if is_array and capacity.is_nested_text else 0)
        if depth > capacity.max_depth:
            raise _refusal(node, capacity, f"it is nested more than {capacity.max_depth} deep")
        if kind != "enter" and node.length > capacity.max_path:
            raise _refusal(node, capacity, f"its path is longer than {capacity.max_path:,} bytes")
        if capacity.has_links or (kind != "enter" and not capacity.is_nested_text):
            paths += node.length
        if home is not None:
            paths += home.length
        if paths > PATHS_ALLOWANCE + PATHS_GROWTH * input_size:
            limit = f"{byte_size(PATHS_ALLOWANCE)} plus {PATHS_GROWTH} times the input"
            raise _refusal(node, capacity, f"the key paths would add up to more than the limit of {limit}")
        size += 0 if node.name.isdigit() else len(node.name)  # JSON does not write a list's positions.
        if node.class_name and (home is None or home.class_name != node.class_name):
            size += len(node.class_name) if capacity.has_links or capacity.is_nested_text else 0
        size += capacity.tensor_size(value) if is_array else len(value) if isinstance(value, str | bytes) else 0
        if reason := excess_of(size, input_size):
            raise _refusal(node, capacity, reason)
    require_room(target, size)
    return tree


def _input_size(root: Any) -> float:
    if isinstance(root, Selection):
        return root.input_size
    if isinstance(root, Column):
        return root._rows.handle.size
    return root.__t7_handle__.size if isinstance(root, Lazy) else math.inf


def excess_of(size: int, input_size: float) -> str:
    """Why an output of this size is refused, if it is."""
    if size <= OUTPUT_ALLOWANCE + OUTPUT_GROWTH * input_size:
        return ""
    limit = f"{byte_size(OUTPUT_ALLOWANCE)} plus {OUTPUT_GROWTH:,} times the input"
    return (
        f"with views and shared values in full, the output would be {byte_size(size)} or more, and the limit is {limit}"
    )


def require_room(target: str, size: int) -> None:
    if os.path.isfile(target):  # A pipe or a device takes no space.
        require_space(os.path.dirname(os.path.realpath(target)), size, "the output")


def _refusal(node: Node, capacity: Capacity, reason: str) -> T7Error:
    path = "/".join(node)
    advice = " Use --key to export a part of the file." if node.depth else ""
    return T7Error(f"cannot export {name_of_value(path)} to {capacity.name}: {reason}.{advice}", path=path)
