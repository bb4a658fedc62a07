"""NumPy's operators and reductions, for lazy tensors and columns."""

import math
import operator
from collections.abc import Callable, Iterator
from typing import Any, NoReturn

import numpy as np

from .reductions import reduce

DLPACK_CPU = 1, 0  # The kind of device, and its number.


def _forward(operation: Callable[..., Any]) -> Callable[..., Any]:
    return lambda self, *other: operation(np.asarray(self), *other)


def _both_ways(operation: Callable[[Any, Any], Any]) -> tuple[Callable[..., Any], Callable[..., Any]]:
    return _forward(operation), lambda self, other: operation(other, np.asarray(self))


def _reduction(name: str) -> Callable[..., Any]:
    def method(self: Any, *arguments: Any, **options: Any) -> Any:
        return reduce(self, name, arguments, options)

    method.__name__ = method.__qualname__ = name
    method.__doc__ = f"As `numpy.ndarray.{name}`. Over all the elements, it reads a block at a time."
    return method


class ArrayMethods:
    """Needs `shape`, `dtype`, `len`, indexing and `__array__`, through which NumPy's ufuncs already take it."""

    __slots__ = ()
    __hash__ = None  # type: ignore[assignment]

    @property
    def ndim(self: Any) -> int:
        return len(self.shape)

    @property
    def size(self: Any) -> int:
        return int(math.prod(self.shape))

    @property
    def nbytes(self: Any) -> int:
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
        return np.asarray(self).__dlpack__(**options)

    def __dlpack_device__(self) -> tuple[int, int]:
        return DLPACK_CPU

    def _refuse_writing(self, other: object) -> NoReturn:
        """Without it, Python would bind the name to a new array, and the caller could think that it had written."""
        raise TypeError(f"a {type(self).__name__} cannot be changed in place; write x = x + y, or read it with [:]")

    __iadd__ = __isub__ = __imul__ = __imatmul__ = __itruediv__ = __ifloordiv__ = __imod__ = _refuse_writing
    __ipow__ = __ilshift__ = __irshift__ = __iand__ = __ior__ = __ixor__ = _refuse_writing

    __eq__, __ne__ = _forward(operator.eq), _forward(operator.ne)
    __lt__, __le__ = _forward(operator.lt), _forward(operator.le)
    __gt__, __ge__ = _forward(operator.gt), _forward(operator.ge)
    __neg__, __pos__ = _forward(operator.neg), _forward(operator.pos)
    __abs__, __invert__ = _forward(operator.abs), _forward(operator.invert)
    __add__, __radd__ = _both_ways(operator.add)
    __sub__, __rsub__ = _both_ways(operator.sub)
    __mul__, __rmul__ = _both_ways(operator.mul)
    __matmul__, __rmatmul__ = _both_ways(operator.matmul)
    __truediv__, __rtruediv__ = _both_ways(operator.truediv)
    __floordiv__, __rfloordiv__ = _both_ways(operator.floordiv)
    __mod__, __rmod__ = _both_ways(operator.mod)
    __divmod__, __rdivmod__ = _both_ways(divmod)
    __pow__, __rpow__ = _both_ways(operator.pow)
    __lshift__, __rlshift__ = _both_ways(operator.lshift)
    __rshift__, __rrshift__ = _both_ways(operator.rshift)
    __and__, __rand__ = _both_ways(operator.and_)
    __or__, __ror__ = _both_ways(operator.or_)
    __xor__, __rxor__ = _both_ways(operator.xor)

    min, max = _reduction("min"), _reduction("max")
    argmin, argmax = _reduction("argmin"), _reduction("argmax")
    any, all = _reduction("any"), _reduction("all")
    sum, prod = _reduction("sum"), _reduction("prod")
    mean, var, std = _reduction("mean"), _reduction("var"), _reduction("std")
