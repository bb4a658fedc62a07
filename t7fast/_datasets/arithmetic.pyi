from typing import Any, Self, final

import numpy as np
from numpy.typing import NDArray

__all__ = ["TYPES", "BadNumber", "Scales", "as_integers", "normalized"]

TYPES: frozenset[np.dtype[Any]]

class BadNumber(Exception): ...

@final
class Scales:
    def __new__(cls, pairs: NDArray[np.float64], as_doubles: bool) -> Self: ...
    def __len__(self) -> int: ...

def as_integers(batch: NDArray[Any], shift: int, low: int, high: int) -> NDArray[np.int64]: ...
def normalized(batch: NDArray[Any], scales: Scales) -> NDArray[Any]: ...
