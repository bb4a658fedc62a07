from typing import Any

import numpy as np
from numpy.typing import NDArray

__all__ = ["TYPES", "BadNumber", "as_integers", "normalized"]

TYPES: frozenset[np.dtype[Any]]

class BadNumber(Exception): ...

def as_integers(batch: NDArray[Any], shift: int, low: int, high: int) -> NDArray[np.int64]: ...
def normalized(batch: NDArray[Any], scales: NDArray[np.float64], as_doubles: bool) -> NDArray[Any]: ...
