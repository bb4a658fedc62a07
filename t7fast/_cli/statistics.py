"""The part of `t7fast ls` that reads tensors, a piece at a time, for their extremes, mean and count of NaN."""

import math
from collections.abc import Iterator
from contextlib import nullcontext
from fractions import Fraction
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._base.pieces import pieces
from .._base.progress import ProgressBar
from .._convert.plan import excess_of
from .._lazy.tensor import LazyTensor
from .._objects.listing import Node
from .._objects.values import is_contiguous, is_tensor


class _Tally:
    """Of real numbers, none of which is NaN."""

    def __init__(self) -> None:
        self.low: Any = None
        self.high: Any = None
        self.count = 0
        self._total = Fraction()

    def add(self, values: NDArray[Any]) -> None:
        if values.size:
            low, high = values.min().item(), values.max().item()
            self.low, self.high = (min(self.low, low), max(self.high, high)) if self.count else (low, high)
            self.count += values.size
            self._total += _sum(values) if math.isfinite(low) and math.isfinite(high) else 0

    @property
    def mean(self) -> float | None:
        if not self.count:
            return None
        if math.isinf(self.low) or math.isinf(self.high):
            return float(self.low + self.high)
        return float(min(max(self._total / self.count, self.low), self.high))  # Rounding may have passed them.


def _sum(values: NDArray[Any]) -> Fraction | int:
    """Of a piece of finite numbers. It is exact for integers, and never overflows."""
    if values.dtype.kind != "f":
        if values.itemsize < 8:
            return int(values.sum(dtype=np.int64))
        return (int((values >> 32).sum()) << 32) + int((values & 0xFFFFFFFF).sum())
    with np.errstate(all="ignore"):
        total = float(values.sum(dtype=np.float64))
        return Fraction(total) if math.isfinite(total) else Fraction(float((values / 2**32).sum())) * 2**32


def _numbers_in(piece: NDArray[Any]) -> NDArray[Any]:
    if piece.dtype.kind in "fc" and (is_nan := np.isnan(piece)).any():
        return np.asarray(piece[~is_nan])
    return piece.view(np.uint8) if piece.dtype == bool else piece


def _in_stored_order(tensor: Any) -> Any:
    """The same elements without the repeats of expanded axes, in the order that is quickest to read."""
    if not isinstance(tensor, LazyTensor) or is_contiguous(tensor):
        return tensor
    view = tensor.__t7_handle__.reader.gatherer.stored_view(tensor.__t7_number__)
    view = view[tuple(slice(None if stride else 1) for stride in view.strides)]
    return view.transpose(np.argsort(view.strides)[::-1])


def _measure(tensor: Any, input_size: int) -> dict[str, Any] | None:
    """None if its elements overlap so much that reading them would take out of all proportion to the file."""
    distinct = _in_stored_order(tensor)
    if excess_of(distinct.nbytes, input_size):
        return None
    real, imaginary = _Tally(), _Tally()
    with ProgressBar(distinct.nbytes) as bar:
        for _, piece in pieces(distinct, bar.update) if distinct.size else ():
            values = _numbers_in(piece)
            real.add(values.real)
            if values.dtype.kind == "c":
                imaginary.add(values.imag)
    nans = (distinct.size - real.count) * (tensor.size // max(distinct.size, 1))
    if tensor.dtype.kind == "c":
        return {"min": None, "max": None, "mean": [real.mean, imaginary.mean] if real.count else None, "nan": nans}
    return {"min": real.low, "max": real.high, "mean": real.mean, "nan": nans}


def _as_text(figures: dict[str, Any] | None, tensor: Any) -> str:
    if figures is None:
        return "overlaps itself too much for statistics"
    parts = []
    for name in ("min", "max", "mean"):
        if (figure := figures[name]) is not None:
            figure = complex(*figure) if isinstance(figure, list) else figure
            parts.append(f"{name} {figure}" if isinstance(figure, int) else f"{name} {figure:.6g}")
    if tensor.dtype.kind in "fc" and tensor.size > 0:
        parts.append(f"{figures['nan']:,} NaN")
    return ", ".join(parts)


def with_statistics(listed: Iterator[Node], input_size: int) -> Iterator[Node]:
    known: dict[int, tuple[Any, dict[str, Any] | None]] = {}  # Holds each tensor, so that its id stays its own.
    for node in listed:
        if not is_tensor(tensor := node.value):
            yield node
            continue
        if id(tensor) not in known:
            with tensor.__t7_handle__.reader if isinstance(tensor, LazyTensor) else nullcontext():
                known[id(tensor)] = tensor, _measure(tensor, input_size)
        figures = known[id(tensor)][1]
        yield node._replace(remark=_as_text(figures, tensor), details={"stats": figures})
