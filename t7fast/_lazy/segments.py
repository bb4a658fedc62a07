"""Runs of a tensor's rows, as a ragged column."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from .._columns.places import Place
from .column import Column
from .padding import padded
from .reader import Reader
from .rows import Rows
from .survey import Survey

if TYPE_CHECKING:
    from numpy.typing import ArrayLike, NDArray


def whole_numbers(given: ArrayLike, name: str) -> NDArray[np.int64]:
    """A new array of int64. Torch7's default tensor is of doubles, so offsets and ids often are."""
    array = np.asarray(given)
    if array.ndim != 1 or array.dtype.kind not in "iuf":
        raise TypeError(f"{name} must be a flat sequence of integers, not {array.dtype} of shape {array.shape}")
    with np.errstate(invalid="ignore"):
        numbers = array.astype(np.int64)
    if (is_wrong := (numbers != array) | (numbers < 0)).any():
        place = int(is_wrong.argmax())
        raise ValueError(f"{name} must be whole numbers from 0, but {name}[{place}] is {array[place]}")
    return numbers


@dataclass(frozen=True)
class _Runs(Rows):
    count: int = 0

    def spelled(self, *row: str) -> str:
        return f"segments of {super().spelled().removesuffix('*').removesuffix('/') or 'the top level'}"

    def keys(self, positions: slice = slice(None)) -> list[Any]:
        return list(range(self.count)[positions])


class Segments(Column):
    """Its index is that of a column whose rows are tensors, so the same code reads them."""

    def __init__(self, tensor: Any, starts: ArrayLike, lengths: ArrayLike) -> None:
        """`tensor` is a LazyTensor, whose module imports this one."""
        starts, lengths = whole_numbers(starts, "starts"), whole_numbers(lengths, "lengths")
        if len(starts) != len(lengths):
            raise ValueError(f"there are {len(starts):,} starts, but {len(lengths):,} lengths")
        if (is_outside := lengths > len(tensor) - starts).any():
            run = int(is_outside.argmax())
            raise ValueError(
                f"segment {run} has {lengths[run]:,} rows from row {starts[run]:,} on, but the tensor has only "
                f"{len(tensor):,}. Starts count from 0, so subtract 1 from Torch7's"
            )
        handle, number = tensor.__t7_handle__, tensor.__t7_number__
        super().__init__(_Runs(handle, number, True, lambda handle, offset: tensor, count=len(starts)))
        self._tensor, self._starts, self._run_lengths = tensor, starts, lengths

    @property
    def _survey(self) -> Survey:
        if self._surveyed is None:
            with self._rows as reader:
                survey = self._new_survey(reader)
            self._surveyed = survey
        return self._surveyed

    def _new_survey(self, reader: Reader) -> Survey:
        tensor = self._tensor
        place = Place("element", tensor.dtype)
        for size in (*reversed(tensor.shape[1:]), None):
            place = Place("list", size=size, item=place)
        survey = Survey(reader, place, None, {"first_offset": -1, "first_missing_row": None, "is_all_missing": False})
        first = None if tensor._windows else reader.gatherer.offset_of_elements(tensor.__t7_number__)
        self._is_indexed = first is not None
        row_size = tensor.nbytes // max(len(tensor), 1)
        survey.index = np.stack([(first or 0) + self._starts * row_size, self._run_lengths], axis=1)
        return survey

    def _read(self, positions: ArrayLike, decodes: bool = True) -> Any:
        if self._survey and self._is_indexed:
            return super()._read(positions)
        rows = np.asarray(positions, np.int64)
        runs = zip(self._starts[rows].tolist(), self._run_lengths[rows].tolist(), strict=True)
        return [self._tensor[start : start + length] for start, length in runs]

    def _padded(self, rows: ArrayLike | slice, value: Any, dtype: np.dtype[Any], decodes: bool = True) -> NDArray[Any]:
        if self._survey and self._is_indexed:
            return super()._padded(rows, value, dtype)
        runs = self._read(self._positions(rows))
        return padded(runs, dtype, value) if runs else np.empty((0, 0, *self._tensor.shape[1:]), dtype)

    def _wide_tensor(self, row: int) -> None:
        return None

    def __arrow_c_array__(self, requested_schema: object = None) -> Any:
        from .arrow import pa

        array = pa.array(np.concatenate([np.empty(0, self.dtype), *(run.ravel() for run in self[:])]))
        for size in reversed(self._tensor.shape[1:]):
            array = pa.FixedSizeListArray.from_arrays(array, size)
        bounds = np.concatenate([[0], self._run_lengths.cumsum()])
        kind = pa.LargeListArray if bounds[-1] >= 2**31 else pa.ListArray
        return kind.from_arrays(bounds, array).__arrow_c_array__(requested_schema)

    def __reduce__(self) -> tuple[Any, ...]:
        return Segments, (self._tensor, self._starts, self._run_lengths)

    def __dask_tokenize__(self) -> tuple[Any, ...]:
        return self._tensor.__dask_tokenize__(), self._starts, self._run_lengths
