"""Which axes of an export may be dynamic, and the sizes that prove it."""

from collections.abc import Callable, Iterator
from math import prod

from .shapes import Resize, Shapes, as_traced, batches_by_size, keeping, names_in, resized, with_leading_axes_named

Accepts = Callable[[Shapes], bool]  # Whether the network takes inputs of these shapes.

# Strides absorb a small change of size. A network that lets an axis vary takes one of these large ones, even if it
# needs a multiple of its strides, or a certain remainder.
_LARGE: list[Resize] = [lambda size: 2 * size, lambda size: 2 * size + 1, lambda size: size + (1 << size.bit_length())]
# These leave other remainders: the next size, and the power of two below.
_NEAR: list[Resize] = [lambda size: max(size, 2) + 1, lambda size: 1 << max(size - 1, 2).bit_length() - 1]
# An axis can be shorter than the strides, so that even doubling shows nothing. These are tried on small inputs.
_FAR: list[Resize] = [lambda size: size + 256, lambda size: size + 257]
_SMALL_INPUT = 100_000  # Elements, once it is resized.


def wanted_axes(shapes: Shapes, accepts: Accepts) -> Shapes:
    """Keeps the names of the axes that the network lets vary. Without any names, it tries the leading axes."""
    for guess in [shapes] if names_in(shapes) else [with_leading_axes_named(shapes), *batches_by_size(shapes)]:
        start, names = _start(guess, accepts), names_in(guess)
        free = [name for name in names if _enlarged(start, [name], accepts)]
        if names_in(shapes) and free != names and _enlarged(start, names, accepts):
            return guess  # Some vary only together, such as the sides of an image that must be square.
        if free:
            return keeping(guess, free)
    return keeping(shapes, [])


def trials(shapes: Shapes, accepts: Accepts) -> Iterator[tuple[list[str], Shapes]]:
    """The shapes at which an export must agree with the network, each after the names of the axes that it varies."""
    start, names = _start(shapes, accepts), names_in(shapes)
    yield [], start
    for varied in [[name] for name in names] + [names] * (len(names) > 1):
        others = [resized(start, varied, resize) for resize in _NEAR]
        others += [far for resize in _FAR if _elements(far := resized(start, varied, resize)) <= _SMALL_INPUT]
        for trial in [*_enlarged(start, varied, accepts), *filter(accepts, others)]:
            yield varied, trial


def _start(shapes: Shapes, accepts: Accepts) -> Shapes:
    """After a View, a batch of one is a sample, which some layers refuse."""
    return shapes if accepts(shapes) else as_traced(shapes)


def _enlarged(start: Shapes, names: list[str], accepts: Accepts) -> list[Shapes]:
    """The first far larger input that the network takes, if there is one."""
    return next(([shapes] for resize in _LARGE if accepts(shapes := resized(start, names, resize))), [])


def _elements(shapes: Shapes) -> int:
    return sum(prod(axis.size for axis in shape) for shape in shapes)
