from collections.abc import Sequence
from typing import Any, Self, final

import numpy as np
from numpy.typing import NDArray

from .._decode.arrays import Arrays
from .._sources.memory import Memory
from .arithmetic import Scales

__all__ = ["Gather", "Located"]

@final
class Located:
    def __new__(cls, part_count: int) -> Self: ...
    @property
    def dtype(self) -> np.dtype[Any]: ...
    @staticmethod
    def of_tensor(arrays: Arrays, number: int, axis: int, windows: tuple[tuple[int, int], ...]) -> Located | None: ...
    @staticmethod
    def of_array(array: NDArray[Any], memory: Memory | None = None) -> Located | None: ...
    @staticmethod
    def end_to_end(shards: list[Located], counts: list[int]) -> Located: ...
    def take(self, positions: NDArray[np.int64], scales: Scales | None = None) -> NDArray[Any]: ...

@final
class Gather:
    def __new__(cls, fields: Sequence[Located], scales: Sequence[Scales | None], epoch_size: int) -> Self: ...
    def take(self, positions: NDArray[np.int64]) -> list[Any]: ...
    def take_one(self, position: int) -> list[Any]: ...
