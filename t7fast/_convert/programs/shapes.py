"""The shapes of a network's inputs, as the user gives them."""

import re
from collections.abc import Callable, Container, Iterable, Mapping
from typing import NamedTuple


class Axis(NamedTuple):
    size: int
    name: str | None = None  # Axes of one name are to be dynamic, and change together.


Shapes = list[tuple[Axis, ...]]  # One for each input.
Resize = Callable[[int], int]


def parse_shape(text: str) -> tuple[Axis, ...]:
    matches = [re.fullmatch(r"\s*(?:([A-Za-z_]\w*)=)?([1-9]\d{0,8})\s*", part, re.ASCII) for part in text.split(",")]
    if not all(matches):
        raise ValueError(f"{text!r} is not a shape such as 1,3,224,224 or batch=1,3,height=224,width=224")
    return tuple(Axis(int(match[2]), match[1]) for match in matches if match)


def names_in(shapes: Shapes) -> list[str]:
    return list(dict.fromkeys(axis.name for shape in shapes for axis in shape if axis.name))


def with_leading_axes_named(shapes: Shapes) -> Shapes:
    """The batch comes first, or second after the steps of a sequence. Only running the network tells which."""
    return [tuple(Axis(axis.size, f"axis{at}" if at < 2 else None) for at, axis in enumerate(s)) for s in shapes]


def batches_by_size(shapes: Shapes) -> list[Shapes]:
    """Guesses for inputs whose batches lie on different axes, such as a sequence and its first state."""
    sizes = dict.fromkeys(axis.size for axis in shapes[0][:2])
    return [
        [tuple(Axis(a.size, "batch" if at < 2 and a.size == size else None) for at, a in enumerate(s)) for s in shapes]
        for size in sizes
    ]


def renamed(shapes: Shapes, names: Mapping[str, str]) -> Shapes:
    """An axis whose name is not among `names` becomes fixed."""
    return [tuple(Axis(axis.size, names.get(axis.name or "")) for axis in shape) for shape in shapes]


def keeping(shapes: Shapes, names: Iterable[str]) -> Shapes:
    return renamed(shapes, {name: name for name in names})


def as_traced(shapes: Shapes) -> Shapes:
    """torch takes a size of 1 for a constant, and so do layers that tell a batch from a sample by its size."""
    return [tuple(Axis(max(size, 2) if name else size, name) for size, name in shape) for shape in shapes]


def resized(shapes: Shapes, names: Container[str | None], resize: Resize) -> Shapes:
    return [tuple(Axis(resize(size) if name in names else size, name) for size, name in shape) for shape in shapes]


def spell(shapes: Shapes, with_names: bool = False) -> str:
    return " and ".join(",".join((with_names and name) or str(size) for size, name in shape) for shape in shapes)
