"""What makes lazy tensors and columns behave as arrays: NumPy's operators, and reductions a piece at a time."""

import math
from collections.abc import Callable, Iterator
from functools import partial
from typing import TYPE_CHECKING, Any, NoReturn

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin
from numpy.typing import NDArray

from .._base.pieces import pieces

DLPACK_CPU = 1, 0  # The kind of device, and its number.
PIECE_SIZE = 1 << 20  # In elements.

Pieces = Iterator[NDArray[Any]]


def is_byte_mask(index: NDArray[Any]) -> bool:
    """Whether it may be a mask of Torch7's only kind, which NumPy would take for the rows 0 and 1."""
    return index.dtype.char == "B" and index.ndim == 1 and len(index) > 0 and index.max() <= 1


def refuse_byte_mask(index: NDArray[Any], length: int) -> None:
    if is_byte_mask(index) and len(index) == length > 2:
        raise TypeError(
            "the index is a byte of 0 or 1 for each row, which Torch7 takes as a mask and NumPy as positions. "
            "Say which, with astype(bool) or astype(int)"
        )


def _reduction(name: str) -> Callable[..., Any]:
    def method(self: Any, *arguments: Any, **options: Any) -> Any:
        return _reduce(self, name, arguments, options)

    method.__name__ = method.__qualname__ = name
    method.__doc__ = f"Compute `numpy.ndarray.{name}`. Over all the elements, it reads a piece at a time."
    return method


class ArrayMethods(NDArrayOperatorsMixin):
    """Needs `shape`, `dtype`, `len`, indexing and `__array__`, through which NumPy's ufuncs already take it."""

    __slots__ = ()
    __hash__ = None  # type: ignore[assignment]

    if TYPE_CHECKING:  # NumPy's stubs demand it, though the operators need only `__array__`.
        __array_ufunc__: Any

    @property
    def ndim(self: Any) -> int:
        """The number of axes."""
        return len(self.shape)

    @property
    def size(self: Any) -> int:
        """The number of elements."""
        return int(math.prod(self.shape))

    @property
    def nbytes(self: Any) -> int:
        """The bytes that the elements take once they are read."""
        return int(self.size * self.dtype.itemsize)

    def __iter__(self: Any) -> Iterator[Any]:
        return map(self.__getitem__, range(len(self)))

    def __contains__(self, value: object) -> bool:
        """Among the elements. Python would compare it with each row, which has no one truth value."""
        return value in np.asarray(self)

    def __dlpack__(self, *, copy: bool | None = None, **options: Any) -> Any:
        """`torch.tensor` asks for this, never for `__array__`, and otherwise reads one element at a time."""
        if copy is False:
            raise BufferError(f"reading a {type(self).__name__} makes a copy")
        np.empty(0).__dlpack__(**options)  # Before 2.1, NumPy refuses max_version, and torch then asks again.
        return np.asarray(self).__dlpack__(**options)

    def __dlpack_device__(self) -> tuple[int, int]:
        return DLPACK_CPU

    def _refuse_writing(self, other: object) -> NoReturn:
        """Without it, Python would bind the name to a new array, and the caller could think that it had written."""
        raise TypeError(f"a {type(self).__name__} cannot be changed in place; write x = x + y, or read it with [:]")

    __iadd__ = __isub__ = __imul__ = __imatmul__ = __itruediv__ = __ifloordiv__ = __imod__ = _refuse_writing
    __ipow__ = __ilshift__ = __irshift__ = __iand__ = __ior__ = __ixor__ = _refuse_writing

    # An array answers these two even where the ufunc has no loop, as for a string.

    def __eq__(self, other: object) -> Any:
        return np.asarray(self) == other

    def __ne__(self, other: object) -> Any:
        return np.asarray(self) != other

    min, max = _reduction("min"), _reduction("max")
    argmin, argmax = _reduction("argmin"), _reduction("argmax")
    any, all = _reduction("any"), _reduction("all")
    sum, prod = _reduction("sum"), _reduction("prod")
    mean, var, std = _reduction("mean"), _reduction("var"), _reduction("std")


def _reduce(tensor: Any, name: str, arguments: tuple[Any, ...], options: dict[str, Any]) -> Any:
    """What the array's method of this name gives, to within rounding."""
    in_pieces, known_options = _IN_PIECES[name]
    given = {option: value for option, value in options.items() if value is not None}
    axis = arguments[0] if arguments else given.pop("axis", None)
    is_whole = axis is None or (tensor.ndim == 1 and type(axis) is int and axis in (0, -1))
    is_plain = len(arguments) <= 1 and given.keys() <= known_options and tensor.dtype != object
    if is_whole and is_plain and tensor.size > PIECE_SIZE:
        dtype = getattr(np.zeros(1, tensor.dtype), name)(**{key: given[key] for key in given.keys() & {"dtype"}}).dtype
        given.pop("dtype", None)
        if dtype.kind in "fc" or name not in ("mean", "var", "std"):  # A mean in integers rounds at each of its steps.
            parts = (piece for _, piece in pieces(tensor, lambda size: None, PIECE_SIZE * tensor.dtype.itemsize))
            return dtype.type(in_pieces(parts, np.float32 if dtype == np.float16 else dtype, **given))
    return getattr(np.asarray(tensor), name)(*arguments, **options)


# Each of these gets the pieces, and the type to work in: NumPy works on halves as floats, and rounds at the end.


def _of_each_piece(name: str, parts: Pieces, dtype: Any) -> Any:
    return getattr(np.array([getattr(piece, name)() for piece in parts]), name)()


def _position(name: str, parts: Pieces, dtype: Any) -> Any:
    positions, extremes, passed = [], [], 0
    for piece in parts:
        position = getattr(piece, name)()
        positions.append(passed + position)
        extremes.append(piece.flat[position])
        passed += piece.size
    return positions[getattr(np.array(extremes), name)()]


def _product(parts: Pieces, dtype: Any) -> Any:
    product: Any = 1
    for piece in parts:
        product = piece.prod(dtype=dtype, initial=product)
    return product


def _sum(parts: Pieces, dtype: Any) -> Any:
    return np.sum([piece.sum(dtype=dtype) for piece in parts], dtype=dtype)


def _mean(parts: Pieces, dtype: Any) -> Any:
    sums, sizes = zip(*[(piece.sum(dtype=dtype), piece.size) for piece in parts], strict=True)
    return np.sum(sums, dtype=np.result_type(dtype, np.float64)) / sum(sizes)


def _variance(parts: Pieces, dtype: Any, ddof: float = 0) -> Any:
    """In one pass: the squares within each piece, plus those between the pieces' means."""
    figures, shift = [], None
    for piece in parts:
        shift = piece.flat[0] if shift is None else shift  # A large common offset would drown the means' differences.
        offsets = np.subtract(piece, shift, dtype=np.result_type(piece.dtype, dtype, np.float64))
        offsets -= (mean := offsets.mean())
        reals = offsets.view(offsets.real.dtype)
        figures.append((offsets.size, mean, np.square(reals, out=reals).sum()))
    sizes, means, within = map(np.array, zip(*figures, strict=True))
    between = np.abs(means - np.average(means, weights=sizes)) ** 2
    return np.sum(within + sizes * between) / max(sizes.sum() - ddof, 0)


def _deviation(parts: Pieces, dtype: Any, ddof: float = 0) -> Any:
    return np.sqrt(_variance(parts, dtype, ddof))


_IN_PIECES: dict[str, tuple[Callable[..., Any], set[str]]] = {
    **{name: (partial(_of_each_piece, name), set()) for name in ("min", "max", "any", "all")},
    **{name: (partial(_position, name), set()) for name in ("argmin", "argmax")},
    "prod": (_product, {"dtype"}),
    "sum": (_sum, {"dtype"}),
    "mean": (_mean, {"dtype"}),
    "var": (_variance, {"dtype", "ddof"}),
    "std": (_deviation, {"dtype", "ddof"}),
}
