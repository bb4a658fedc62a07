"""Export to .npy and .csv, which hold one array and no names."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._base.errors import T7Error
from .._base.pieces import Progress, pieces
from .._base.text import name_of_value
from .._lazy.column import Column
from .._lazy.file import File
from .._objects.values import describe, is_tensor
from .flat import write_array
from .packing import packed
from .plan import Capacity, plan
from .selection import Part, advice, keys_of
from .tree import Losses

NPY = Capacity(".npy")
CSV = Capacity(".csv", tensor_size=lambda tensor: 2 * int(tensor.size))  # A digit and a separator.
CSV_PIECE_BYTES = 256 << 10  # As Python's numbers and text, an element takes about 100 bytes.


def write_npy(file: File, parts: Sequence[Part], target: str, losses: Losses, progress: Progress) -> None:
    (part,) = parts
    array = _accepted(file, part, _for_npy)
    plan(array, target, NPY)
    if isinstance(array, Column):
        losses.add(".npy has no place for the keys, which are 1, 2, 3... in the order of the rows of", [part.path])
    with open(target, "wb") as output:
        write_array(output, array, progress)


def write_csv(file: File, parts: Sequence[Part], target: str, losses: Losses, progress: Progress) -> None:
    (part,) = parts
    array, keys = _accepted(file, part, _for_csv)
    plan(array, target, CSV)
    with open(target, "w", encoding="ascii", newline="\n") as output:
        if keys:  # The header keeps a reader from taking the keys for values.
            output.write(",".join(keys))
            output.writelines(f",{name}" for name in (range(array.shape[1]) if array.ndim == 2 else ["value"]))
            output.write("\n")
        output.writelines(_lines(array, list(keys.values()), progress))


def _lines(array: Any, keys: list[NDArray[Any]], progress: Progress) -> Iterator[str]:
    """A float's digits are those of the equal double, so that it is exact whichever type it is read as."""
    for (rows, *within), piece in pieces(array, progress, CSV_PIECE_BYTES):
        if within:  # A part of one long row.
            start = [each[rows].item() for each in keys] if within[0].start == 0 else []
            yield ",".join(map(repr, start + piece.tolist())) + ("," if within[0].stop < array.shape[1] else "\n")
            continue
        lines = piece.reshape(len(piece), -1).tolist()
        for each in reversed(keys):
            lines = [[key, *line] for key, line in zip(each[rows].tolist(), lines, strict=True)]
        yield "".join([",".join(map(repr, line)) + "\n" for line in lines])


def _accepted(file: File, part: Part, accept: Callable[[Part], Any]) -> Any:
    if isinstance(part.value, Column):
        part.value._require_every_row()
    try:
        return accept(part)
    except _Unfit as error:
        raise T7Error(f"{error}. {advice(file, part, accept, 'an .npz')}", path=part.path) from None


class _Unfit(T7Error):
    """The format has no place for this value, which is whole."""


def _for_npy(part: Part) -> Any:
    array = _array_of(part, ".npy holds one array of numbers")
    keys = list(keys_of(array).values()) if isinstance(array, Column) else []
    if keys and not np.array_equal(keys, [np.arange(1, len(array) + 1)]):
        raise _Unfit(f".npy has no place for the keys of {name_of_value(part.path)}")
    return array


def _for_csv(part: Part) -> tuple[Any, dict[str, NDArray[Any]]]:
    holds = ".csv holds a vector or a matrix of real numbers"
    array = _array_of(part, holds)
    if array.ndim > 2 or array.dtype.kind not in "iuf" or 0 in array.shape[1:]:
        raise _Unfit(f"{holds}, and {name_of_value(part.path)} is {describe(array)}")
    keys = keys_of(array) if isinstance(array, Column) else {}
    if any(each.dtype == object for each in keys.values()):
        raise _Unfit(f"{holds}, and the keys of {name_of_value(part.path)} are no numbers")
    return array, keys


def _array_of(part: Part, holds: str) -> Any:
    value = part.value
    if isinstance(value, Column) and not (value._is_array and value.dtype != object and None not in value.shape):
        raise _Unfit(f"{holds}, which the rows of {name_of_value(part.path)} do not make")
    if (array := value if is_tensor(value) else packed(value)) is None:
        raise _Unfit(f"{holds}, and {name_of_value(part.path)} is {describe(value)}")
    return array
