from collections.abc import Callable
from typing import Self, final

import numpy as np
from numpy.typing import NDArray

from .arrays import Arrays
from .places import Place, Problem
from .row_reader import RowReader

__all__ = ["Schema"]

@final
class Schema(RowReader):
    def __new__(cls, arrays: Arrays, allocate: Callable[[int], object] = ...) -> Self: ...
    @property
    def problem(self) -> Problem | None: ...
    @property
    def first_missing(self) -> Problem | None: ...
    def survey(self, offsets: NDArray[np.int64], budget: int = 0) -> int: ...
    def keep(self, offsets: NDArray[np.int64], first: int, budget: int) -> int: ...
    def root(self, with_values: bool = False) -> Place: ...
