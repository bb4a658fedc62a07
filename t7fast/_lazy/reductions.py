"""NumPy's reductions over all the elements of a large tensor or column, a block at a time."""

import math
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

BLOCK_SIZE = 1 << 20  # In elements.

Read = Callable[[int, int], NDArray[Any]]  # The elements between two positions, in row-major order.


def reduce(tensor: Any, name: str, arguments: tuple[Any, ...], options: dict[str, Any]) -> Any:
    """What the array's method of this name gives."""
    in_blocks, known_options = _IN_BLOCKS[name]
    given = {option: value for option, value in options.items() if value is not None}
    axis = arguments[0] if arguments else given.pop("axis", None)
    is_whole = axis is None or (tensor.ndim == 1 and type(axis) is int and axis in (0, -1))
    is_plain = len(arguments) <= 1 and given.keys() <= known_options and tensor.dtype != object
    if is_whole and is_plain and tensor.size > BLOCK_SIZE:
        return in_blocks(partial(_elements, tensor, ()), tensor.size, **given)
    return getattr(np.asarray(tensor), name)(*arguments, **options)


def _elements(tensor: Any, outer: tuple[int, ...], start: int, stop: int) -> NDArray[Any]:
    row_size = math.prod(tensor.shape[len(outer) + 1 :])
    first, end = start // row_size, -(-stop // row_size)
    if row_size <= BLOCK_SIZE // 8:
        rows: NDArray[Any] = tensor[(*outer, slice(first, end)) if outer else slice(first, end)]
        return rows.reshape(-1)[start - first * row_size : stop - first * row_size]
    parts = [
        _elements(tensor, (*outer, row), max(start - row * row_size, 0), min(stop - row * row_size, row_size))
        for row in range(first, end)
    ]
    return np.concatenate(parts)


def _blocks(read: Read, size: int) -> Iterator[NDArray[Any]]:
    return (read(start, min(start + BLOCK_SIZE, size)) for start in range(0, size, BLOCK_SIZE))


def _of_each_block(name: str, read: Read, size: int) -> Any:
    return getattr(np.array([getattr(block, name)() for block in _blocks(read, size)]), name)()


def _position(name: str, read: Read, size: int) -> Any:
    positions, extremes = [], []
    for block in _blocks(read, size):
        positions.append(getattr(block, name)())
        extremes.append(block[positions[-1]])
    best = getattr(np.array(extremes), name)()
    return best * BLOCK_SIZE + positions[best]


def _working_type(dtype: np.dtype[Any]) -> np.dtype[Any]:
    """NumPy adds and multiplies halves as floats, and rounds at the end."""
    return np.dtype(np.float32) if dtype == np.float16 else dtype


def _product(read: Read, size: int, dtype: Any = None) -> Any:
    dtype = read(0, 1).prod(dtype=dtype).dtype
    product: Any = 1
    for block in _blocks(read, size):
        product = block.prod(dtype=_working_type(dtype), initial=product)
    return dtype.type(product)


def _sum(read: Read, size: int, dtype: Any = None) -> Any:
    """Halves the elements where NumPy's pairwise summation does, so that it rounds in the same way."""
    dtype = read(0, 1).sum(dtype=dtype).dtype
    unrolled = 4 if dtype.kind == "c" else 8

    def between(start: int, stop: int) -> Any:
        if stop - start <= BLOCK_SIZE:
            return read(start, stop).sum(dtype=_working_type(dtype))
        middle = start + (stop - start) // 2 // unrolled * unrolled
        return np.add(between(start, middle), between(middle, stop))

    return dtype.type(between(0, size))


def _divided(total: Any, count: float) -> Any:
    return total.dtype.type(total / np.float64(count))


def _type_of_means(read: Read, dtype: Any) -> Any:
    return np.float64 if dtype is None and read(0, 1).dtype.kind in "biu" else dtype


def _mean(read: Read, size: int, dtype: Any = None) -> Any:
    if dtype is None and read(0, 1).dtype == np.float16:
        return np.float16(_sum(read, size, np.float32) / np.float64(size))
    return _divided(_sum(read, size, _type_of_means(read, dtype)), size)


def _variance(read: Read, size: int, dtype: Any = None, ddof: float = 0) -> Any:
    dtype = _type_of_means(read, dtype)
    mean = np.array([_divided(_sum(read, size, dtype), size)])

    def squares(start: int, stop: int) -> Any:
        offsets = read(start, stop) - mean
        return offsets.real**2 + offsets.imag**2 if offsets.dtype.kind == "c" else np.square(offsets, out=offsets)

    return _divided(_sum(squares, size, dtype), max(size - ddof, 0))


def _deviation(read: Read, size: int, dtype: Any = None, ddof: float = 0) -> Any:
    variance = _variance(read, size, dtype, ddof)
    return variance.dtype.type(np.sqrt(variance))


_IN_BLOCKS: dict[str, tuple[Callable[..., Any], set[str]]] = {
    **{name: (partial(_of_each_block, name), set()) for name in ("min", "max", "any", "all")},
    **{name: (partial(_position, name), set()) for name in ("argmin", "argmax")},
    "prod": (_product, {"dtype"}),
    "sum": (_sum, {"dtype"}),
    "mean": (_mean, {"dtype"}),
    "var": (_variance, {"dtype", "ddof"}),
    "std": (_deviation, {"dtype", "ddof"}),
}
